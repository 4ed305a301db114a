"""``bagwise discover``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from bagwise.cli.batch import RemoveShift, collected_notes, shift_removed, without_overlap
from bagwise.cli.data_options import DataOptions, with_data_options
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
        int | None, typer.Option(min=1, help="How many new classes to find (default: chosen).")
    ] = None,
    false_novel_rate: FalseNovelRate = None,
    remove_shift: RemoveShift = False,
    seed: Seed = 0,
    *,
    data_options: DataOptions,
) -> None:
    """Group the novel bags into candidate classes, for you to name."""
    check_outputs(output, report, inputs=[model_file, *inputs, training_data, *data_options.files])
    from bagwise.bags import Bags
    from bagwise.base import Ability
    from bagwise.cli.saved import open_model
    from bagwise.novelty.discovery import discover_classes
    from bagwise.tasks.predictions import discovery_table

    model = open_model(model_file, false_novel_rate)
    if not model.can(Ability.CALL_NOVEL):
        raise ValueError(
            f"{type(model).__name__} never calls a bag novel. Fit a model of classes, without "
            "--closed or --positive."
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
    flags = ["--remove-shift"] if remove_shift else []  # or a new class would learn the site
    if found.groups and report:
        say(f"Open {report} to name them.")
    elif found.groups and output:
        say(f"To teach them, type a name in the label column of {output} for each bag, then run")
        say(f"bagwise update on {data} with {' '.join([*flags, '--labels'])} {output}.")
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
            next_step=update_step(model_file, data, data_options, remove_shift),
        )


def _write_pooled(bags: Any, beside: Path, inputs: list[Path | None]) -> Path:
    from bagwise.reading.write import write_bags

    path = beside.with_name(f"{beside.stem}-pooled.npz")
    check_outputs(path, inputs=inputs)
    write_bags(bags, None, path)
    say(f"The pooled bags are in {path}, to teach the model from.")
    return path
