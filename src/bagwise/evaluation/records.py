"""What a method did on each split, and the study that those records make together."""

from dataclasses import dataclass

import numpy as np

from bagwise.evaluation.study import Study
from bagwise.tasks.dataset import Dataset
from bagwise.tasks.outcome import Outcome
from bagwise.tasks.protocol import Protocol, Split


@dataclass(frozen=True)
class Record:
    """What one method did on one split of one data set.

    `ending` says which of the outcome's sets of answers is meant, and ends the name in `method`.
    """

    data: str
    method: str
    split: Split
    outcome: Outcome
    ending: str = ""


def pool(protocol: Protocol, dataset: Dataset, records: list[Record]) -> Study:
    """Join one method's answers on all the splits of a data set."""
    tested = protocol.tested(dataset)
    scoring = protocol.scoring.fitted_to(dataset.labels, positive_class(dataset))
    positions = np.concatenate([protocol.test_positions(dataset, r.split) for r in records])
    sizes = [len(record.split.test) for record in records]
    given = [record.outcome.answers[record.ending] for record in records]
    answers = {
        name: np.concatenate(
            [
                own.get(name, [scoring.unanswered(name)] * size)
                for own, size in zip(given, sizes, strict=True)
            ]
        )
        for name in dict.fromkeys(name for own in given for name in own)
    }
    folds = np.repeat(np.arange(len(records)), sizes)
    return Study(
        scoring,
        np.concatenate([protocol.truth(dataset, record.split) for record in records]),
        answers,
        positions,
        tested.families[positions],
        None if tested.bags.groups is None else tested.bags.groups[positions],
        folds,
        protocol.random_state,
        strata=folds if protocol.averages_splits else None,
    )


def positive_class(dataset: Dataset) -> str | None:
    """Return the class that the user has called positive, as the labels spell it."""
    if dataset.positive is None:
        return None
    try:
        return str(dataset.labels[dataset.is_positive][0])
    except ValueError as error:
        raise ValueError(f"{dataset.name}: {error}") from None
