"""The GeoJSON that ``--instances`` writes for a name that ends in ``.geojson``."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from bagwise.cli.output import say

PatchSize = Annotated[
    int | None,
    typer.Option(
        min=1,
        metavar="PIXELS",
        help="For --instances X.geojson: a patch's side on the full-size slide "
        "(default: as the files record it).",
    ),
]
SlideTable = Annotated[
    Path | None,
    typer.Option(
        exists=True,
        metavar="FILE",
        help="For --instances X.geojson: a table with the columns slide, mpp (microns per pixel), "
        "bounds_x and bounds_y, as OpenSlide reports them.",
    ),
]


def wants_heat_maps(
    instances: Path | None, patch_size: int | None, slide_table: Path | None = None
) -> bool:
    """Tell whether ``--instances`` names GeoJSON, and refuse that format's options otherwise."""
    wanted = instances is not None and instances.suffix.lower() == ".geojson"
    if (patch_size or slide_table) and not wanted:
        flag = "--patch-size" if patch_size else "--slide-table"
        raise ValueError(f"{flag} needs --instances OUT.geojson.")
    return wanted


def placed_on_slides(bags: Any, patch_size: int | None, slide_table: Path | None) -> Any:
    """Return the bags with QuPath's positions, or refuse those that cannot be drawn."""
    from bagwise.io.geojson import in_qupath_pixels, patch_boxes

    if slide_table:
        if patch_size and "patch_size_um" in bags.provenance:
            raise ValueError("With --slide-table, each slide's patch size follows from its mpp.")
        bags = in_qupath_pixels(bags, _read_slides(slide_table))
    patch_boxes(bags, patch_size)
    return bags


def _read_slides(path: Path) -> dict[str, dict[str, float]]:
    """The first column names the slides, with or without their files' suffix."""
    from bagwise.io.table_files import read_table
    from bagwise.tables.column_names import name_key
    from bagwise.tables.options import ReadOptions
    from bagwise.tables.remarks import Remarks
    from bagwise.tables.table import cell_text

    table, _ = read_table(path, ReadOptions(), Remarks(), as_text=True)
    wanted = {name_key(name): name for name in ("mpp", "bounds_x", "bounds_y")}
    pairs = zip(map(name_key, table.header), table.columns, strict=True)
    columns = {wanted[key]: cells for key, cells in pairs if key in wanted}
    if not columns:
        raise ValueError(f"{path} has none of the columns mpp, bounds_x and bounds_y.")
    slides: dict[str, dict[str, float]] = {}
    for row, name in enumerate(map(cell_text, table.columns[0])):
        texts = {column: cell_text(cells[row]).strip() for column, cells in columns.items()}
        try:
            slides[name] = {c: float(text.replace(",", ".")) for c, text in texts.items() if text}
        except ValueError:
            raise ValueError(f"In {path}, the row of {name!r} must hold numbers.") from None
    return {name.rpartition(".")[0]: row for name, row in slides.items()} | slides


def write_heat_maps(
    path: Path, bags: Any, columns: Mapping[str, Any], patch_size: int | None
) -> None:
    """Write the scores for QuPath, and say where they are."""
    import numpy as np

    from bagwise.io.geojson import write_geojson

    scores = {name: np.split(values, bags.offsets[1:-1]) for name, values in columns.items()}
    files = write_geojson(path, bags, scores, patch_size=patch_size)
    where = path if len(files) == 1 else f"a file for each of {len(files):,} slides, as {files[0]}"
    say(f"Wrote {where}. In QuPath, drag it onto its slide and open the measurement maps.")
    if bags.provenance.get("unit") != "px" and "x" in bags.origins:
        say("QuPath crops the margin of some formats, such as MRXS and SCN: see --slide-table.")
