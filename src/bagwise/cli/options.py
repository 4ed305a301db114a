"""Arguments and options that several commands share."""

import re
from ast import literal_eval
from pathlib import Path
from typing import Annotated, Any

import typer

from bagwise.cli.flags import method_of
from bagwise.cli.output import check_page_name, table_format


def text_table(path: Path | None) -> Path | None:
    """Refuse, before the work, a name that promises a format which is not written."""
    table_format(path)
    return path


def _table_or_heat_maps(path: Path | None) -> Path | None:
    return path if path and path.suffix.lower() == ".geojson" else text_table(path)


Data = Annotated[
    Path,
    typer.Argument(
        metavar="DATA",
        help="The bags: a table with a row for each instance, a .npz or .h5ad file, an export of "
        "papers, or a folder of slide features, photographs or documents. Check how it is read "
        "with bagwise inspect.",
    ),
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A model that bagwise fit saved.")]
ModelOutput = Annotated[
    Path,
    typer.Option(
        "--output", "-o", metavar="MODEL", help="Where to save the model, as NAME.bagwise."
    ),
]
TableOutput = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        callback=text_table,
        help="The table to write: .csv, .tsv, .json or .parquet (default: CSV on standard output).",
    ),
]
Instances = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        callback=_table_or_heat_maps,
        help="Also write this table, which scores each instance as evidence for its bag's answer.",
    ),
]
Report = Annotated[
    Path | None,
    typer.Option(
        metavar="PAGE",
        callback=check_page_name,
        help="Also write this .html page, which shows the results and opens offline.",
    ),
]
_PAGE = "Pictures and texts in the page"
TrainingData = Annotated[
    Path | None,
    typer.Option(
        exists=True,
        metavar="DATA",
        rich_help_panel=_PAGE,
        help="Where the training data is, if it has moved. The page shows similar bags from it.",
    ),
]
Thumbnails = Annotated[
    Path | None,
    typer.Option(
        exists=True,
        metavar="FOLDER",
        rich_help_panel=_PAGE,
        help="Small pictures of the slides, named like the bags, to draw heat maps on.",
    ),
]
ThumbnailScale = Annotated[
    float | None,
    typer.Option(
        min=0.001,
        metavar="N",
        rich_help_panel=_PAGE,
        help="How many pixels of the slide one pixel of its thumbnail spans (default: worked out "
        "from where the tissue lies).",
    ),
]
Prior = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE",
        help="With --positive: the share of positives among the unlabelled bags, if you "
        "know it (default: estimated).",
    ),
]
FalseNovelRate = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE",
        help="The share of bags from known classes that may be wrongly called novel, such as "
        "0.05. A lower rate gives fewer false alarms, and misses more new bags.",
    ),
]
Seed = Annotated[
    int,
    typer.Option(
        min=0, metavar="N", help="Fixes every random choice, so that a run can be repeated."
    ),
]
Sensitivity = Annotated[
    list[str] | None,
    typer.Option(
        metavar="CLASS=SHARE",
        help="Find this share of a class's bags, as in tumour=0.95, at the cost of more false "
        "alarms. Repeatable.",
    ),
]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="Set a parameter of the method, as in C=100. Repeatable.",
    ),
]


def configure(estimator: Any, settings: list[str] | None, seed: int, **options: Any) -> Any:
    """Apply ``--seed``, ``--set`` and the options named after parameters, skipping any None."""
    known = estimator.get_params()
    chosen: dict[str, Any] = {name: seed for name in known if name.endswith("random_state")}
    for name, value in options.items():
        if value is not None and name not in known:
            raise ValueError(f"`{name}` does not apply to the method {method_of(estimator)}.")
        if value is not None:
            chosen[name] = value
    for setting in settings or []:
        name, has_value, text = setting.partition("=")
        if not has_value or name not in known:
            raise ValueError(
                f"--set {setting} must be NAME=VALUE, with one of the parameters of the method "
                f"{method_of(estimator)}: {', '.join(known)}."
            )
        chosen[name] = parse_value(text)
    return estimator.set_params(**chosen)


def parse_shares(texts: list[str] | None) -> dict[str, float] | None:
    """Read ``--sensitivity``, whose shares may be written 0.9, 0,9 or 90%."""
    shares = {}
    for text in texts or []:
        if not (found := re.fullmatch(r"(.+)= *(\d*[.,]?\d+) *(%?)", text)):
            raise ValueError("--sensitivity takes CLASS=SHARE, such as tumour=0.9.")
        shares[found[1]] = float(found[2].replace(",", ".")) / (100 if found[3] else 1)
    return shares or None


def parse_value(text: str) -> Any:
    """Read a number, True, False, None or a tuple; anything else stays text."""
    try:
        return literal_eval(
            text.capitalize() if text.lower() in ("true", "false", "none") else text
        )
    except (ValueError, SyntaxError):
        return text
