"""Which of a model's two classes is red in heat maps. It depends on the model alone."""

from typing import Any

import numpy as np

from bagwise.tasks.scoring.positive_class import named_finding

_MOST_BAGS_PER_CLASS = 20


def default_red_class(model: Any) -> Any:
    """Return the class that is named as the finding, or else has instances of its own.

    If neither tells, it is the second class.
    """
    classes = model.classes_.tolist()
    if (position := named_finding(classes)) is None:
        position = _class_with_own_instances(model)
    return classes[1 if position is None else position]


def _class_with_own_instances(model: Any) -> int | None:
    """A tumour slide has patches that no normal slide has, but it has normal patches too.

    So the best patch for the finding tells the training slides apart, and the best patch for the
    other class does not.
    """
    retained = getattr(model, "retained_", None)
    if getattr(retained, "bags", None) is None:
        return None
    assert retained is not None
    members = [np.flatnonzero(retained.codes == code)[:_MOST_BAGS_PER_CLASS] for code in (0, 1)]
    if not all(map(len, members)):
        return None
    bags = retained.bags[np.concatenate(members)]
    for_second = bags.split(model.stack_.instance_scores(bags, np.tile([-1.0, 1], (len(bags), 1))))
    best = np.array([(-scores.min(), scores.max()) for scores in for_second])
    first, second = (each.mean(axis=0) for each in np.split(best, [len(members[0])]))
    return int(second[1] - first[1] >= first[0] - second[0])
