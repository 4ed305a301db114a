"""Score a fitted model's predictions against the labels that came with the bags."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.targets import has_target
from bagwise._arrays.types import Columns, Mask
from bagwise._splitting.folds import number_families
from bagwise.bags import Bags
from bagwise.evaluation.findings import chance_warning
from bagwise.evaluation.study import Study
from bagwise.evaluation.tables import Entry, as_text, figure_tables
from bagwise.io.contents import Contents
from bagwise.reading.subsets import is_test
from bagwise.tasks import task_of
from bagwise.tasks.dataset import Dataset
from bagwise.tasks.predictions import last_step, prediction_table


def score_predictions(model: Any, contents: Contents, table: Columns) -> str:
    """Return the figures of the labelled bags, as text, or "" if none can be scored."""
    # Where a model learned from positives alone, a bag without that label is no known negative.
    if contents.y is None or task_of(model).needs_positive:
        return ""
    scored, which = has_target(contents.y), "labelled bags"
    if (marked := scored & is_test(contents)).any():
        scored, which = marked, "labelled bags marked test"
    texts = []
    trained = model.was_trained_on(contents.bags)
    if n_trained := int((scored & trained).sum()):
        texts.append(
            f"\n{n_trained:,} of the {scored.sum():,} {which} trained this model, so they are not "
            "scored: a model does better on what it has learned than on new bags. For held-out "
            "figures, run bagwise evaluate."
        )
        scored, which = scored & ~trained, f"other {which}"
    if not scored.any():
        return "".join(texts)
    study = _study(model, contents.bags, contents.y, table, scored)
    units = "no groups" if study.groups is None else f"{study.n_families:,} groups"
    texts.append(
        f"\nScored on the {scored.sum():,} {which} ({units}). The figures hold only if these come "
        "from other people or sources than the training bags."
    )
    texts += filter(None, [chance_warning(study)])
    views = {"bag": study, "group": study.per_group}
    entries = [Entry({}, "the model", per, each) for per, each in views.items() if each]
    return "\n".join([*texts, *map(as_text, figure_tables(entries))])


def study_of_model(model: Any, bags: Any, y: Any, positive: Any = None) -> Study:
    """Return the study of a fitted bagwise model's answers for bags whose true labels are `y`."""
    if bags is None or y is None:
        raise ValueError("To plot a fitted model, also give test `bags` and their labels `y`.")
    data = Dataset("the test bags", bags, y, positive=positive)
    model, bags = last_step(model, data.bags)
    task, table = task_of(model), prediction_table(model, bags)
    labels = task.checked(data.labels, data.bags)
    if task.needs_positive:
        labels = data.is_positive
    elif positive is not None:
        positive = str(data.labels[data.is_positive][0])
    return _study(model, bags, labels, table, np.ones(len(bags), bool), positive)


def _study(
    model: Any,
    bags: Bags,
    y: NDArray[Any],
    table: Columns,
    scored: Mask,
    positive: str | None = None,
) -> Study:
    task, rows = task_of(model), np.arange(len(bags))
    truth, answers = task.scorable(model, y, table)
    scoring = task.scoring.fitted_to(task.all_targets(model, truth[scored]), positive)
    families = number_families(rows, bags.groups)
    return Study(scoring, truth, answers, rows, families, bags.groups, 0 * rows)[scored]
