"""Judging a batch as a whole, which ``predict`` and ``discover`` share."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bagwise.cli.flags import method_of, with_flags
from bagwise.cli.output import say

if TYPE_CHECKING:
    from bagwise._arrays.types import Columns
    from bagwise.bags import Bags

Adapt = Annotated[
    bool,
    typer.Option(
        "--adapt",
        help="Learn from these bags together, without their labels, before answering. This finds "
        "more of a new class that several of them share. The model file does not change.",
    ),
]
FalseDiscoveryRate = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE",
        help="The share of the bags called novel that may be false alarms, such as 0.1. Use it "
        "when new classes are rare.",
    ),
]
Coverage = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE",
        help="Also list the classes that each bag could have, so that the list holds the true "
        "class for this share of bags, such as 0.9.",
    ),
]
RemoveShift = Annotated[
    bool,
    typer.Option(
        "--remove-shift",
        help="First take away an offset from the training data that all these bags share. Use it "
        "when they come from one new site or scanner.",
    ),
]


def shift_removed(model: Any, bags: "Bags") -> "Bags":
    """Return the bags without their common offset from the training data, and say so."""
    from bagwise.novelty.shift import remove_shift

    moved = remove_shift(model, bags)
    say("The whole batch was moved onto the training data: the offset between them was removed.")
    return moved


@contextmanager
def collected_notes() -> Iterator[list[str]]:
    """Print each warning once, however often the batch is scored, and list them for the page."""
    notes: list[str] = []
    show = warnings.showwarning

    def show_once(message: Warning | str, *details: Any, **named: Any) -> None:
        if (note := with_flags(str(message))) not in notes:
            notes.append(note)
            show(message, *details, **named)

    with warnings.catch_warnings():
        warnings.showwarning = show_once
        yield notes


def check_batch_options(
    model: Any,
    adapt: bool,
    false_novel_rate: float | None,
    false_discovery_rate: float | None,
    coverage: float | None,
) -> None:
    """Refuse, before the work, an option that is wrong or does not apply to `model`."""
    from bagwise.base import Ability
    from bagwise.parameters import SHARE

    for flag, share in (("--false-discovery-rate", false_discovery_rate), ("--coverage", coverage)):
        if share is not None and not SHARE.accepts(share):
            raise ValueError(f"{flag} must be {SHARE.wording}, not {share:g}.")
    if false_novel_rate is not None and false_discovery_rate is not None:
        raise ValueError(
            "--false-novel-rate and --false-discovery-rate are two ways to choose which bags are "
            "called novel. Give one of them."
        )
    name = method_of(model)
    if adapt and not model.can(Ability.ADAPT):
        raise ValueError(
            "--adapt needs a model of classes that this version fitted with the default method, "
            f"and this one's method is {name}. Leave out --adapt, or fit the model again."
        )
    if false_discovery_rate is not None and not model.can(Ability.GIVE_PVALUES):
        raise ValueError(
            "--false-discovery-rate needs a model that gives each bag a p-value for being novel, "
            f"and the method {name} gives none. Fit one without --method, --closed or --positive."
        )
    if coverage is not None and not model.can(Ability.GIVE_SETS):
        raise ValueError(
            "--coverage needs a model of classes that was fitted with the default method, and "
            f"this one's method is {name}."
        )


def judge_batch(
    model: Any,
    bags: "Bags",
    adapt: bool,
    false_discovery_rate: float | None,
    times: Sequence[float] | None,
) -> tuple[Any, "Columns", str]:
    """Return the model that answered, its table, and the finding in words."""
    import numpy as np

    from bagwise.tasks import task_of
    from bagwise.tasks.predictions import adapted_table, prediction_table

    table = prediction_table(model, bags, times)
    if not adapt and false_discovery_rate is None:
        return model, table, task_of(model).summary(model, bags, table)
    if adapt:
        answering = model.adapt(bags, false_discovery_rate)
        answers = adapted_table(answering, bags)
    else:
        is_novel = model.control_false_discoveries(table["novelty_pvalue"], false_discovery_rate)
        predictions = np.where(is_novel, model.novel_label_, table["nearest_class"])
        answering, answers = model, table | {"prediction": predictions}
    finding = task_of(model).batch_summary(model, bags, table, answers)
    if false_discovery_rate is not None:
        finding += (
            f" Of the bags that the table calls novel, on average at most "
            f"{100 * false_discovery_rate:g}% are false alarms."
        )
    return answering, answers, finding


def set_columns(model: Any, bags: "Bags", coverage: float) -> "Columns":
    """Return each bag's possible classes and their number, and say how many bags are unsure."""
    import numpy as np

    sets, names = model.predict_set(bags, coverage), model.classes_.astype(str)
    counts = sets.sum(axis=1)
    say(
        f"{np.sum(counts == 1):,} of {len(bags):,} bags have one possible class; have a person "
        f"judge the other {np.sum(counts != 1):,}. For each class, {100 * coverage:g}% of its "
        "bags are expected to have it in the column possible_classes."
    )
    listed = np.array(["; ".join(names[own]) for own in sets])
    return {"possible_classes": listed, "n_possible_classes": counts}


def without_overlap(batches: Sequence["Bags"], paths: Sequence[Path]) -> list["Bags"]:
    """Leave out bags that an earlier input had, and put its input's name before a shared id."""
    import numpy as np

    from bagwise._splitting.identity import fingerprints_of
    from bagwise.report.files import source_names

    counts = Counter(name for batch in batches for name in set(batch.ids.tolist()))
    seen: set[tuple[str, int]] = set()
    kept = []
    for place, batch in zip(source_names(paths), batches, strict=True):
        ids = batch.ids.tolist()
        is_shared = np.array([counts[name] > 1 for name in ids])
        if not is_shared.any():
            kept.append(batch)
            continue
        shared = batch[is_shared]
        keys = list(zip(shared.ids.tolist(), fingerprints_of(shared).tolist(), strict=True))
        is_new = ~is_shared
        is_new[is_shared] = [key not in seen for key in keys]
        seen.update(keys)
        if n_repeats := np.sum(~is_new):
            say(f"Note: {n_repeats:,} bags of {place} were in an earlier input, and count once.")
        named = batch.replace(ids=[f"{place}/{n}" if counts[n] > 1 else n for n in ids])
        kept += [named[is_new]] if is_new.any() else []
    return kept
