"""``bagwise update``."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from bagwise._runtime.files import locked
from bagwise.cli.batch import RemoveShift, shift_removed
from bagwise.cli.data_options import DataOptions, with_data_options
from bagwise.cli.flags import method_of
from bagwise.cli.options import Model, ModelOutput
from bagwise.cli.output import check_model_name, check_outputs, say


def _repeatable(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=f"{text}; repeatable.", show_default=False)


@with_data_options
def update(
    model_file: Model,
    output: ModelOutput,
    data: Annotated[
        Path | None,
        typer.Argument(
            metavar="[DATA]",
            help="The bags to learn. Their labels may be in --labels, such as the table of "
            "discover.",
        ),
    ] = None,
    forget: Annotated[list[str] | None, _repeatable("BAG", "Forget the bag with this id")] = None,
    rename: Annotated[
        list[str] | None, _repeatable("OLD=NEW", "Rename a class, or merge it into another")
    ] = None,
    drop: Annotated[list[str] | None, _repeatable("CLASS", "Forget this class")] = None,
    remove_shift: RemoveShift = False,
    *,
    data_options: DataOptions,
) -> None:
    """Teach a saved model new bags and classes, or take teaching back. It needs no earlier data."""
    check_outputs(output, inputs=[data, *data_options.files])
    check_outputs(Path(f"{output}.previous"), inputs=[model_file])
    check_model_name(output)
    if not (data or forget or rename or drop):
        raise ValueError("Give DATA to learn, or --forget, --rename or --drop.")
    from bagwise.base import Ability
    from bagwise.cli.saved import open_model
    from bagwise.persistence import replace_model

    with locked(output):
        model = open_model(model_file)
        if not model.can(Ability.UPDATE):
            raise ValueError(
                f"This model, of the method {method_of(model)}, cannot be updated. Fit it again on "
                "all the bags. Models of classes can be updated, if this version fitted them with "
                "the default method or --method mien."
            )
        before, names = _held(model), {}
        adaptation = getattr(model, "adaptation_", None)
        if forget or rename or drop:
            names = _revise(model, forget or [], rename or [], drop or [])
        if data:
            _teach(model, data, data_options, remove_shift)
        _say_changes(_say_renamed(before, names), _held(model))
        if adaptation and adaptation.stack:
            say(
                f"Note: what the model had learned from {len(adaptation.answers):,} bags with no "
                "label is dropped. To learn from a batch again, give predict --adapt."
            )
        previous = replace_model(model, output)
    kept = f" The model that it replaced is now {previous}." if previous else ""
    say(f"Saved the model to {output}.{kept}")


def _revise(model: Any, forget: list[str], rename: list[str], drop: list[str]) -> dict[str, str]:
    """Take teaching back, and return the new name of each renamed class."""
    from bagwise.base import Ability
    from bagwise.cli.saved import spelled_as_known

    if not model.can(Ability.REVISE):
        raise ValueError(
            f"The method {method_of(model)} cannot forget or rename. Fit the model again."
        )
    names = {}
    for text in rename:
        cuts = [at for at, character in enumerate(text) if character == "="]
        if not cuts:
            raise ValueError(f"--rename {text} must be OLD=NEW.")
        at = next((at for at in cuts if text[:at] in map(str, model.classes_)), cuts[0])
        old, new = spelled_as_known([text[:at], text[at + 1 :].strip()], model)
        # A name that differs only in case or spaces is meant as typed.
        names[old] = text[at + 1 :].strip() if new == old and isinstance(old, str) else new
    model.revise(forget=forget, rename=names, drop=spelled_as_known(drop, model) if drop else ())
    return {str(old): str(new) for old, new in names.items() if old != new}


def _say_renamed(held: Counter[str], names: dict[str, str]) -> Counter[str]:
    """Say what was renamed or merged, and count the same bags under their new names."""
    counts: Counter[str] = Counter()
    for name, count in held.items():
        counts[names.get(name, name)] += count
    for old, new in names.items():
        is_alone = counts[new] == held[old]
        say(f"Renamed {old} to {new}." if is_alone else f"Merged {old} into {new}.")
    return counts


def _teach(model: Any, data: Path, data_options: DataOptions, remove_shift: bool) -> None:
    from bagwise._arrays.labels import is_missing
    from bagwise.cli.saved import spelled_as_known
    from bagwise.tasks import task_of
    from bagwise.tasks.teaching import teach

    task, contents = task_of(model), data_options.read_training(data, model=model)
    y = spelled_as_known(task.target(contents.y).values, model)
    if (is_blank := is_missing(y)).all():
        raise ValueError("No bag has a label. Type class names into the table's label column.")
    bags = shift_removed(model, contents.bags) if remove_shift else contents.bags
    if is_blank.any():
        say(
            f"{is_blank.sum():,} bags have no label and teach nothing. One that was taught earlier "
            f"stays until you --forget it{_still_held(model, bags[is_blank])}."
        )
    teach(model, bags[~is_blank], y[~is_blank], [data])
    say(task.describe_classes(model, y, "bags given"))


def _still_held(model: Any, bags: Any) -> str:
    """Name those of `bags` that the model holds. An id alone may be another file's bag."""
    import numpy as np

    from bagwise._splitting.identity import Identities
    from bagwise.base import Ability
    from bagwise.tables.remarks import quoted

    if not model.can(Ability.REVISE):
        return ""
    held = model.retained_.identities
    if not (is_named := np.isin(bags.ids, held.ids)).any():
        return ""
    given = Identities.of(bags[is_named])
    ids = given.ids[np.isin(given.fingerprints, held.fingerprints)]
    return f": the model still holds {quoted(ids.tolist(), 20)}" if len(ids) else ""


def _held(model: Any) -> Counter[str]:
    """Count the training bags of each class that the model holds; 0 if it does not tell."""
    from bagwise.base import Ability

    labels = model.taught()["label"].tolist() if model.can(Ability.REVISE) else []
    counts = Counter(map(str, labels))
    return Counter({str(name): counts[str(name)] for name in model.classes_})


def _say_changes(old: Counter[str], new: Counter[str]) -> None:
    for title, names in (("New classes", new.keys() - old), ("Classes removed", old.keys() - new)):
        if names:
            say(f"{title}: {', '.join(sorted(names))}.")
    for name in sorted({*old, *new}):
        if old[name] != new[name]:
            say(f"  {name}: {new[name]:,} bags (was {old[name]:,})")
