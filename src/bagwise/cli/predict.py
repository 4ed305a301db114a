"""``bagwise predict``."""

from typing import Annotated

import typer

from bagwise.cli import batch
from bagwise.cli.data_options import DataOptions, with_data_options
from bagwise.cli.heat_maps import (
    PatchSize,
    SlideTable,
    placed_on_slides,
    wants_heat_maps,
    write_heat_maps,
)
from bagwise.cli.next_step import update_step
from bagwise.cli.options import (
    Data,
    FalseNovelRate,
    Instances,
    Model,
    Report,
    TableOutput,
    Thumbnails,
    ThumbnailScale,
    TrainingData,
)
from bagwise.cli.output import check_outputs, say, write_table
from bagwise.cli.scheduler import Scheduler, use_cluster


@with_data_options
def predict(
    model_file: Model,
    data: Data,
    output: TableOutput = None,
    instances: Instances = None,
    patch_size: PatchSize = None,
    slide_table: SlideTable = None,
    explain: Annotated[
        str | None,
        typer.Option(
            metavar="CLASS",
            help="In --instances and --report, show the evidence for this class, in place of each "
            "bag's own answer.",
        ),
    ] = None,
    report: Report = None,
    training_data: TrainingData = None,
    thumbnails: Thumbnails = None,
    thumbnail_scale: ThumbnailScale = None,
    false_novel_rate: FalseNovelRate = None,
    times: Annotated[
        list[float] | None,
        typer.Option(
            metavar="TIME",
            help="For a survival model: give each bag's chance of no event by then; repeatable.",
        ),
    ] = None,
    adapt: batch.Adapt = False,
    false_discovery_rate: batch.FalseDiscoveryRate = None,
    coverage: batch.Coverage = None,
    remove_shift: batch.RemoveShift = False,
    scheduler: Scheduler = None,
    *,
    data_options: DataOptions,
) -> None:
    """Answer for each bag with a saved model: its class (or novel), labels, value or risk.

    A bag is novel if it fits no class that the model knows. If DATA has labels, the answers are
    compared with them.
    """
    inputs = [model_file, data, training_data, slide_table, *data_options.files]
    check_outputs(output, instances, report, inputs=inputs)
    as_geojson = wants_heat_maps(instances, patch_size, slide_table)
    from bagwise._splitting.usual_bags import already_checked
    from bagwise.cli.instance_table import check_explains, score_columns, write_instances
    from bagwise.cli.saved import open_model, spelled_as_known

    model = open_model(model_file, false_novel_rate)
    batch.check_batch_options(model, adapt, false_novel_rate, false_discovery_rate, coverage)
    if instances:
        check_explains(model)
    elif explain is not None and not report:
        raise ValueError("--explain needs --instances OUT or --report PAGE.")
    label = None if explain is None else spelled_as_known([explain], model)[0]
    with use_cluster(scheduler), batch.collected_notes() as notes:
        contents = data_options.read(data, model=model)
        bags = batch.shift_removed(model, contents.bags) if remove_shift else contents.bags
        if as_geojson:
            placed = placed_on_slides(bags, patch_size, slide_table)  # refuses before the work
        notes.clear()  # the page is about the answers, and not about how the file was read
        model, table, finding = batch.judge_batch(model, bags, adapt, false_discovery_rate, times)
        if coverage is not None:
            table |= batch.set_columns(model, bags, coverage)
        with already_checked():
            if instances and as_geojson:
                scores = score_columns(model, bags, table["prediction"], label)
                write_heat_maps(instances, placed, scores, patch_size)
            elif instances:
                write_instances(instances, model, bags, table["prediction"], label)
        write_table(table, output)
        say(finding)
        if contents.y is not None:
            from bagwise.evaluation.scoring import score_predictions

            say(score_predictions(model, contents, table))
        if report:
            from bagwise.report.bag_page import write_report

            write_report(
                report,
                model,
                bags,
                table=table,
                finding=finding,
                notes=notes,
                source=data,
                training_data=training_data,
                thumbnails=thumbnails,
                thumbnail_scale=thumbnail_scale,
                explain=label,
                next_step=update_step(model_file, data, data_options, remove_shift),
            )
