"""``bagwise explain``."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bagwise.cli.data_options import DataOptions, with_data_options
from bagwise.cli.heat_maps import (
    PatchSize,
    SlideTable,
    placed_on_slides,
    wants_heat_maps,
    write_heat_maps,
)
from bagwise.cli.options import Data, Report, Seed, TableOutput, text_table
from bagwise.cli.output import check_outputs, say, write_table

if TYPE_CHECKING:
    from bagwise._arrays.types import Columns
    from bagwise.evaluation.explanation import Explanation
    from bagwise.io.contents import Contents

_MOST_ANNOTATION_VALUES = 200


def _membership_file(path: Path | None) -> Path | None:
    return path if path and path.suffix.lower() in (".geojson", ".h5ad") else text_table(path)


@with_data_options
def explain(
    data: Data,
    *,
    output: TableOutput = None,
    report: Report = None,
    figures: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", file_okay=False, help="Also write the figures, as PDF."),
    ] = None,
    bag_table: Annotated[
        Path | None,
        typer.Option(
            "--bag-table",
            metavar="FILE",
            callback=text_table,
            help="Also write this table, with how doubtful each bag's label is, and each "
            "population's share of the bag.",
        ),
    ] = None,
    instances: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            callback=_membership_file,
            help="Also write each instance's population: to a table, to .geojson for QuPath, or "
            "to obs in a .h5ad copy of DATA.",
        ),
    ] = None,
    annotation: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN",
            help="Say which values of this column, such as a cluster's number, each population "
            "holds, and do not learn from it. It may also be one of the origins that bagwise "
            "inspect lists. Repeatable (default: unused columns, such as the cell type).",
        ),
    ] = None,
    max_populations: Annotated[
        int, typer.Option(min=1, metavar="N", help="Report at most this many populations.")
    ] = 10,
    permutations: Annotated[
        int,
        typer.Option(
            min=99,
            metavar="N",
            help="How often to shuffle the labels, to see what chance gives. More shuffles allow "
            "smaller p-values.",
        ),
    ] = 999,
    no_confounders: Annotated[
        bool,
        typer.Option(
            "--no-confounders",
            help="Do not test whether the site, an unused column or the bag size predicts the "
            "label by itself. That test can fit the model up to 15 more times.",
        ),
    ] = False,
    patch_size: PatchSize = None,
    slide_table: SlideTable = None,
    seed: Seed = 0,
    data_options: DataOptions,
) -> None:
    """Say whether the instances predict the labels, which of them do, and what to doubt.

    The table has a row for each population: a set of similar instances, such as cells, whose share
    of a bag follows the label.
    """
    outputs = output, report, bag_table, instances
    check_outputs(*outputs, inputs=[data, slide_table, *data_options.files])
    if figures and figures.resolve() in [path.resolve() for path in outputs if path]:
        raise ValueError(f"{figures} is also another output of this command. Choose another name.")
    if figures and not figures.parent.is_dir():
        raise ValueError(f"Cannot make {figures}: there is no folder {figures.parent}.")
    is_geojson = wants_heat_maps(instances, patch_size, slide_table)
    is_h5ad = instances is not None and instances.suffix.lower() == ".h5ad"
    if is_h5ad and data.suffix.lower() != ".h5ad":
        raise ValueError(f"{instances} would be a copy of DATA, so DATA must be a .h5ad file too.")
    import warnings

    from bagwise.evaluation.confounders import ConfounderWarning
    from bagwise.evaluation.explaining import explain_cohort
    from bagwise.evaluation.explanation_findings import ShortageWarning
    from bagwise.tasks import TASKS

    options = data_options.for_methods([])
    if annotation:
        ignored = [*options.reading.get("ignore_columns", ()), *annotation]
        # A missing one is refused later, in the name of the option that was given.
        left_out = {"ignore_columns": ignored, "ignored_elsewhere": annotation}
        options = replace(options, reading=options.reading | left_out)
    contents = options.read_training(data)
    bags = placed_on_slides(contents.bags, patch_size, slide_table) if is_geojson else contents.bags
    with warnings.catch_warnings():
        for category in (ConfounderWarning, ShortageWarning):  # the summary begins with them
            warnings.simplefilter("ignore", category)
        found = explain_cohort(
            bags,
            TASKS["closed"].target(contents.y).values,
            task=contents.task or "classification",
            columns=contents.unused_columns,
            annotations=_annotations(data, contents, options, annotation or []),
            max_populations=max_populations,
            n_permutations=permutations,
            check_confounders=not no_confounders,
            random_state=seed,
        )
    say(str(found))
    write_table(found.population_table(), output)
    if bag_table:
        write_table(found.bag_table(), bag_table)
    if instances and is_h5ad:
        _write_obs(instances, data, found)
    elif instances and is_geojson:
        membership = found.instance_table()["population"]
        marks = {f"population {p.number}": membership == p.number for p in found.significant}
        write_heat_maps(instances, found.bags, {"population": membership} | marks, patch_size)
    elif instances:
        write_table(found.instance_table(), instances)
    if report or figures:
        from bagwise.report.explanation_page import write_explanation, write_figures

        if report:
            write_explanation(report, found)
        if figures:
            write_figures(figures, found)


def _annotations(
    data: Path, contents: "Contents", options: DataOptions, named: list[str]
) -> "Columns":
    """Return what is named, and the unused columns of a few values that vary within bags."""
    from bagwise.io.contents import Rows
    from bagwise.reading.sources import read_source
    from bagwise.tables.column_names import require_column
    from bagwise.tables.grouping import Coded
    from bagwise.tables.options import ReadOptions
    from bagwise.tables.remarks import Remarks, quoted

    unused = [name for name in contents.schema.names("unused") if name not in contents.bag_columns]
    source = None
    if (unused or named) and "row" in contents.bags.origins and contents.bags.encoder is None:
        source = read_source(data, ReadOptions(**options.reading), Remarks())
    origins = contents.bags.origins
    header = source.table.header if isinstance(source, Rows) else []
    kept = {name: origins[name] for name in named if name in origins and name not in header}
    named = [name for name in named if name not in kept]
    if not isinstance(source, Rows):
        if named:
            choices = f"The origins are {quoted(origins)}" if origins else "It has no origins"
            raise ValueError(
                f"{data} is no table with a row for each instance, so `annotation` can name only "
                f"an origin, and {named[0]!r} is none. {choices}."
            )
        return kept
    table, rows = source.table, origins["row"]
    places = [require_column(header, name, "annotation") for name in named]
    places += [
        at
        for at, cells in enumerate(table.columns)
        if table.name(at) in unused and cells.n_unique() <= _MOST_ANNOTATION_VALUES
    ]
    return kept | {
        table.name(at): Coded.from_cells(table.columns[at]).texts()[rows] for at in places
    }


def _write_obs(path: Path, data: Path, found: "Explanation") -> None:
    from bagwise._runtime.files import atomic_write
    from bagwise._runtime.messages import require_extra
    from bagwise.io.annotated import add_to_obs

    cells, column = require_extra("anndata", "anndata").read_h5ad(data), "population"
    while column in cells.obs:
        column = f"bagwise_{column}"
    add_to_obs(cells, found.bags, found.membership, column)
    names = {0: "none"} | {each.number: str(each.number) for each in found.significant}
    cells.obs[column] = cells.obs[column].map(names).astype("category")
    with atomic_write(path) as file:
        cells.write_h5ad(file.name)
    say(f"Wrote {path}, a copy of {data} with the column {column!r} in obs.")
