"""The table that ``--instances`` writes."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise.bags import Bags
from bagwise.base import Ability
from bagwise.cli.flags import method_of
from bagwise.cli.output import write_table


def check_explains(model: Any) -> None:
    """Refuse ``--instances`` for a method that gives no instance scores."""
    if not model.can(Ability.EXPLAIN):
        raise ValueError(
            f"--instances does not apply: the method {method_of(model)} scores only whole bags."
        )


def write_instances(
    path: Path, model: Any, bags: Bags, predictions: NDArray[Any], label: Any = None
) -> None:
    """Write each instance's bag, that bag's prediction, where it came from, and its scores."""
    owner = bags.bag_index
    columns = {
        "bag": bags.ids[owner],
        "prediction": predictions[owner],
        "instance": np.arange(bags.n_instances) - bags.offsets[owner],
    }
    write_table(columns | bags.origins | score_columns(model, bags, predictions, label), path)


def score_columns(
    model: Any, bags: Bags, predictions: NDArray[Any], label: Any
) -> dict[str, NDArray[Any]]:
    """Return ``score``, the evidence for `label` or else the prediction, and each class's own."""
    from bagwise.tasks import task_of

    owner = bags.bag_index
    labels = task_of(model).explained_labels(model)
    per_label = {f"score_{n}": np.concatenate(model.instance_scores(bags, n)) for n in labels}
    wanted = (predictions if label is None else np.full(len(bags), label)).astype(str)
    if set(wanted.tolist()) <= set(map(str, labels)):  # spares a pass over the bags
        is_wanted = [(wanted == str(name))[owner] for name in labels]
        scores = np.select(is_wanted, list(per_label.values()))
    else:
        scores = np.concatenate(model.instance_scores(bags, label))
    return {"score": scores} | per_label
