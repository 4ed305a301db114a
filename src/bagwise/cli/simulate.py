"""``bagwise evaluate --protocol screening``."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bagwise.cli.data_options import DataOptions
from bagwise.cli.find import read_for_search
from bagwise.cli.options import configure
from bagwise.cli.output import say, write_table

if TYPE_CHECKING:
    from bagwise._arrays.types import Mask
    from bagwise.bags import Bags

_REPEATS = 3
_USUAL_HITS = ("1", "true", "yes", "include", "included", "relevant", "positive")


def evaluate_screening(
    data: Sequence[Path],
    data_options: DataOptions,
    *,
    positives: Sequence[str],
    methods: Sequence[str],
    settings: list[str] | None,
    repeats: int | None,
    seed: int,
    output: Path | None,
    splits: Path | None,
    report: Path | None,
) -> None:
    """Simulate searches of each labelled DATA, and write how much reading they took."""
    from bagwise.screening.simulation import (
        describe,
        search_table,
        simulate_searches,
        summary_table,
    )
    from bagwise.tasks.pu import PUTask

    if len(positives) not in (0, 1, len(data)):
        raise ValueError("Give --positive once, or once for each DATA.")
    estimators: dict[str, Any] = {
        name: configure(PUTask().make(name), settings, seed) if name != "auto" or settings else None
        for name in methods
    }
    needs_features = any(each is not None for each in estimators.values())
    are_distinct = len({path.stem for path in data}) == len(data)
    seeds, searches = range(seed, seed + (repeats or _REPEATS)), {}
    for at, path in enumerate(data):
        positive = positives[at % len(positives)] if positives else None
        bags, truth = _labelled(path, data_options, positive, needs_features)
        for method, estimator in estimators.items():
            name = path.stem if are_distinct else str(path)
            searches[name, method] = list(simulate_searches(bags, truth, seeds, estimator))
    write_table(summary_table(searches), output)
    if splits:
        write_table(search_table(searches), splits)
    say(describe(searches))
    if report:
        from bagwise.report.screening_page import write_screening_report

        write_screening_report(report, searches)


def _labelled(
    path: Path, options: DataOptions, positive: str | None, needs_features: bool
) -> tuple["Bags", "Mask"]:
    """Return the bags that have a label, and which of them are hits."""
    from bagwise._arrays.labels import is_missing, spelling_key
    from bagwise.encoders.text_encoders import with_embedding
    from bagwise.tasks.pu import PUTask

    contents = read_for_search(path, options, needs_features)
    if contents.y is None or contents.task:
        raise ValueError(
            f"A simulated search needs each record of {path} labelled as a hit or not."
        )
    if (is_blank := is_missing(contents.y)).any():
        say(f"{is_blank.sum():,} records of {path} have no label, and are left out.")
        contents = contents.take(~is_blank)
    assert contents.y is not None
    if positive is None:
        labels = {spelling_key(label) for label in contents.y.tolist()}
        usual = labels.intersection(_USUAL_HITS)
        if len(labels) != 2 or len(usual) != 1:
            raise ValueError(f"Say which label of {path} marks a hit, with --positive LABEL.")
        [positive] = usual
        say(f"Took the label {positive!r} to mark a hit in {path}; --positive chooses another.")
    return with_embedding(contents.bags), PUTask().target(contents.y, positive).values
