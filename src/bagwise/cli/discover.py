"""``bagwise discover``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from bagwise.cli.batch import RemoveShift, collected_notes, shift_removed, without_overlap
from bagwise.cli.data_options import DataOptions, with_data_options
from bagwise.cli.flags import method_of
from bagwise.cli.next_step import update_step
from bagwise.cli.options import (
    FalseNovelRate,
    Model,
    Report,
    Seed,
    TableOutput,
    Thumbnails,
    ThumbnailScale,
    TrainingData,
)
from bagwise.cli.output import check_outputs, say, write_table


@with_data_options
def discover(
    model_file: Model,
    inputs: Annotated[
        list[Path],
        typer.Argument(
            metavar="DATA...",
            help="The new bags. Several batches, such as a file a day, are pooled: oldest first.",
        ),
    ],
    output: TableOutput = None,
    report: Report = None,
    training_data: TrainingData = None,
    thumbnails: Thumbnails = None,
    thumbnail_scale: ThumbnailScale = None,
    candidates: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Split all the novel bags into this many candidates (default: as many as "
            "stand out, which may be none).",
        ),
    ] = None,
    false_novel_rate: FalseNovelRate = None,
    remove_shift: RemoveShift = False,
    seed: Seed = 0,
    *,
    data_options: DataOptions,
) -> None:
    """Group the novel bags into candidate classes, for you to name.

    A bag is novel if it fits no class that the model knows. A candidate is a set of novel bags that
    resemble each other. Name it in the page of --report, or in the table's label column, and then
    teach the model with bagwise update.
    """
    check_outputs(output, report, inputs=[model_file, *inputs, training_data, *data_options.files])
    from bagwise.bags import Bags
    from bagwise.base import Ability
    from bagwise.cli.saved import open_model
    from bagwise.novelty.discovery import discover_classes
    from bagwise.report.next_step import command_line
    from bagwise.tables.remarks import counted
    from bagwise.tasks.predictions import discovery_table

    model = open_model(model_file, false_novel_rate)
    if not model.can(Ability.CALL_NOVEL):
        raise ValueError(
            f"This model, of the method {method_of(model)}, never calls a bag novel. Fit a model "
            "of classes, without --closed or --positive."
        )
    batches = [data_options.read(each, model=model).bags for each in inputs]
    if is_pooled := len(inputs) > 1:
        batches = without_overlap(batches, inputs)
    if remove_shift:
        batches = [shift_removed(model, each) for each in batches]
    with collected_notes() as notes:
        found = discover_classes(model, batches, n_groups=candidates, random_state=seed)
    bags, data = batches[0], inputs[0]
    if is_pooled:
        bags = Bags.concatenate(batches)
        if beside := report or (output if found.groups else None):
            # `update` takes one input, whose ids must be those of the table.
            data = _write_pooled(bags, beside, [model_file, *inputs, training_data])
            data_options, remove_shift = DataOptions({}, {}), False
    table = discovery_table(model, bags, found)
    write_table(table, output)
    say(found.summary)
    for name, group in zip(found.names, found.groups, strict=True):
        typical = ", ".join(bags.ids[group.typical_bags[:3]])
        say(f"  {name}: {group.size} bags, such as {typical}")
    is_loose = (table["prediction"] == model.novel_label_) & (found.labels < 0)
    if found.groups and is_loose.any():
        say(
            f"  in no candidate: {counted(is_loose.sum(), 'novel bag')}. Such a bag may belong to "
            "a candidate, to a known class or to neither, so judge it by itself."
        )
    step = update_step(model_file, data, data_options, remove_shift)
    if found.groups and report:
        say(f"Open {report} to name them.")
    elif found.groups and output:
        say(f"To teach them, type a name in the label column of {output} for each bag, then run:")
        say(f"  {command_line([*step.command, '--labels', str(output)])}")
    elif found.groups:
        say("To name them, run this again with --report PAGE.html, or with -o TABLE.csv.")
    if report:
        from bagwise.report.bag_page import write_report

        write_report(
            report,
            found.adapted or model,
            bags,
            table=table,
            discovery=found,
            notes=notes,
            source=inputs,
            training_data=training_data,
            thumbnails=thumbnails,
            thumbnail_scale=thumbnail_scale,
            next_step=step,
        )


def _write_pooled(bags: Any, beside: Path, inputs: list[Path | None]) -> Path:
    from bagwise.reading.write import write_bags

    path = beside.with_name(f"{beside.stem}-pooled.npz")
    check_outputs(path, inputs=inputs)
    write_bags(bags, None, path)
    say(f"The pooled bags are in {path}, to teach the model from.")
    return path
