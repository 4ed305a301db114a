"""The options that every command which reads DATA shares."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from bagwise.catalogue import find_method
from bagwise.cli.encoder_options import build_encoder
from bagwise.cli.output import say

if TYPE_CHECKING:
    from bagwise.io.contents import Contents


def _option(help_text: str, *names: str, **more: Any) -> Any:
    panel = "Reading DATA"
    return typer.Option(*names, help=help_text, rich_help_panel=panel, show_default=False, **more)


def _column(help_text: str, *names: str) -> Any:
    return _option(help_text, *names, metavar="COLUMN")


def _reading_options(
    *,
    labels: Annotated[
        list[Path] | None,
        _option(
            "A separate table with a row of labels for each bag or patient. Repeatable.",
            metavar="FILE",
        ),
    ] = None,
    labels_sheet: Annotated[
        list[str] | None, _option("The sheet of that table's workbook. Repeatable.", metavar="NAME")
    ] = None,
    labels_encoding: Annotated[
        str | None, _option("That table's text encoding, if not the data's.", metavar="NAME")
    ] = None,
    bag_column: Annotated[
        str | None,
        _column(
            "The column that says which bag, such as a slide, each row belongs to. "
            "Give its name, or its number from 1."
        ),
    ] = None,
    label_column: Annotated[
        list[str] | None,
        _column("The column to predict. Repeat it if each label has its own column of 0 and 1."),
    ] = None,
    task: Annotated[
        Literal["classification", "regression", "survival", "multilabel"] | None,
        _option(
            "What the labels are: classification (classes), regression (amounts), survival (times "
            "to an event) or multilabel (several for each bag). The default is one of the first "
            "two, judged by the values.",
            metavar="TASK",
        ),
    ] = None,
    time_column: Annotated[
        str | None, _column("The column with the time to an event, or to the last follow-up.")
    ] = None,
    event_column: Annotated[
        str | None,
        _column(
            "The column with 1 if the event happened and 0 if not. "
            "If another value marks the event, give it as in status=dead."
        ),
    ] = None,
    covariates: Annotated[
        list[str] | None,
        _column(
            "A fact about the whole bag to learn from, such as age. Repeatable.", "--covariate"
        ),
    ] = None,
    group_column: Annotated[
        str | None,
        _column(
            "The column that names each bag's patient, or other source. "
            "One source's bags are never split between training and testing."
        ),
    ] = None,
    site_column: Annotated[
        str | None,
        _column("The column that says where each bag was made, such as its hospital or scanner."),
    ] = None,
    split_column: Annotated[
        str | None,
        _column("The column with your own split of the bags: train and test, folds, or sites."),
    ] = None,
    subset: Annotated[
        list[str] | None,
        _option("Read only this part of the split, such as test. Repeatable.", metavar="PART"),
    ] = None,
    ignore_columns: Annotated[
        list[str] | None, _column("Do not use this column at all. Repeatable.", "--ignore-column")
    ] = None,
    keep_columns: Annotated[
        list[str] | None,
        _column(
            "Learn from this column, though it would be left out. Repeatable.", "--keep-column"
        ),
    ] = None,
    transform: Annotated[
        Literal["arcsinh", "log-normalise", "none"] | None,
        _option(
            "Rescale the features: arcsinh (the default for a cytometer's FCS files), "
            "log-normalise (the default for counts of genes) or none.",
            metavar="KIND",
        ),
    ] = None,
    cofactor: Annotated[
        float | None,
        _option(
            "Divide by this before arcsinh (default: 150 for flow cytometry, else 5).", metavar="N"
        ),
    ] = None,
    drop_incomplete: Annotated[
        bool, _option("Leave out the rows that have an empty or NaN feature.", "--drop-incomplete")
    ] = False,
    encoding: Annotated[
        str, _option("The encoding of text files, such as cp1252 (default: utf-8).", metavar="NAME")
    ] = "utf-8",
    decimal: Annotated[
        str | None,
        _option(
            "The decimal mark, a point or a comma. It settles what 1,234 means.", metavar="MARK"
        ),
    ] = None,
    header: Annotated[
        bool | None,
        _option("Whether the table has a row of column names (default: judged from its cells)."),
    ] = None,
    sheet: Annotated[str | None, _option("The sheet of a workbook.", metavar="NAME")] = None,
    exact_labels: Annotated[
        bool, _option("Keep apart labels that differ only in case or spaces.", "--exact-labels")
    ] = False,
    single_label: Annotated[
        bool, _option("Where some bags have several labels, leave those out.", "--single-label")
    ] = False,
    merge_groups: Annotated[
        bool | None, _option("Make one bag of each group, such as all of a patient's slides.")
    ] = None,
    features_key: Annotated[
        str | None,
        _option("The name of the features in a .h5, .pt, .h5ad or .mat file.", metavar="NAME"),
    ] = None,
    transpose: Annotated[
        bool | None, _option("Whether the bags of a MATLAB file have an instance in each column.")
    ] = None,
) -> None:
    """Declares, in its signature, the keywords of `read_bags` as command-line options."""


def located(path: Path) -> Path:
    """Return where DATA is. The name of a public data set stands for its file in the cache."""
    if path.exists():
        return path
    from bagwise.datasets.public import SETS, fetch_file

    return fetch_file(str(path)) if str(path) in SETS else path


@dataclass(frozen=True)
class DataOptions:
    """The values that the user gave, as keywords of `read_bags` and of `build_encoder`."""

    reading: dict[str, Any]
    encoder: dict[str, Any]

    @property
    def device(self) -> str | None:
        """Where methods compute. Apple's GPU, which has no float64, serves only encoders."""
        device = self.encoder.get("device")
        return None if device == "mps" else device

    @property
    def files(self) -> list[Path]:
        """The further inputs that options name, such as the table of ``--labels``."""
        values = [*self.reading.get("labels", ()), *self.encoder.values()]
        return [value for value in values if isinstance(value, Path)]

    @property
    def task(self) -> str | None:
        """The task that the options state or imply."""
        from bagwise.tables.options import ReadOptions

        return ReadOptions(**self.reading).task

    def for_methods(self, names: list[str]) -> "DataOptions":
        """Unless the user has stated the task, let the methods do so, or else the labels."""
        tasks = [find_method(name).task for name in names if name.lower() != "auto"]
        task = next(iter(tasks), "auto")
        if self.task or task in ("novel", "closed", "pu"):
            return self
        return replace(self, reading=self.reading | {"task": task})

    def read(self, path: Path, model: Any = None) -> "Contents":
        """Read DATA, as `model` needs it if one is given, and print the guesses and warnings.

        Classes are always text, as they are typed on the command line.
        """
        import numpy as np

        from bagwise.reading.read import announce
        from bagwise.tables.table import cell_text

        contents = self.read_quietly(path, model)
        if guesses := contents.schema.describe_guesses():
            say(f"Guessed for {path.name or path}: {guesses}. To see why, run bagwise inspect.")
        announce(contents, needs_labels=model is None)
        if contents.y is None or contents.y.dtype.kind == "U" or contents.task:
            return contents
        return replace(contents, y=np.array([cell_text(label) for label in contents.y.tolist()]))

    def read_labelled(self, path: Path, model: Any = None) -> "Contents":
        """Like `read`, but say how to label a folder's files if they have no labels."""
        contents = self.read(path, model)
        if contents.y is None and path.is_dir() and not self.files and not contents.label_question:
            raise ValueError(
                f"The files in {path} have no labels. Put those of each class in a subfolder of "
                "that name, or give --labels a table with the columns bag and label. Its bags "
                f"have ids such as {str(contents.bags.ids[0])!r}."
            )
        return contents

    def read_training(self, path: Path, model: Any = None) -> "Contents":
        """Also leave out the bags that are marked test, unless ``--subset`` chooses."""
        from bagwise.reading.subsets import without_test_bags

        contents = self.read_labelled(path, model)
        return contents if "subset" in self.reading else without_test_bags(contents)

    def read_quietly(self, path: Path, model: Any = None) -> "Contents":
        """Read DATA and leave it to the caller to show the warnings."""
        from bagwise.reading.read import read_contents
        from bagwise.reading.sources import holds_features

        path = located(path)
        _refuse_mix_ups(path, model)
        encoder, fitted = None, getattr(model, "encoder_", None)
        if self.encoder or not holds_features(path):  # choosing an encoder loads scikit-learn
            encoder = build_encoder(path, fitted, **self.encoder)
        return read_contents(path, **self.reading, encoder=encoder, model=model)


def _refuse_mix_ups(path: Path, model: Any) -> None:
    """Refuse, as DATA, a model or the table of answers that one gave."""
    from bagwise.io.delimited import ascii_head

    if path.is_file() and path.suffix.lower() == ".bagwise":
        raise ValueError(f"{path} is a model, and DATA must be a file or folder of bags.")
    if model is None or not path.is_file() or path.suffix.lower() not in (".csv", ".tsv"):
        return
    if re.match(r"\W*bag\W+prediction\W+candidate\W+label\b", ascii_head(path)):
        raise ValueError(
            f"{path} is a table that discover wrote, which has the bags' names but not their "
            f"features. Give the bags themselves as DATA, and this table as --labels {path}."
        )


def with_data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command all these options, which it receives as its ``data_options`` parameter."""
    reading, encoding = _keyword_parameters(_reading_options), _keyword_parameters(build_encoder)

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        given = DataOptions(_take_given(arguments, reading), _take_given(arguments, encoding))
        from bagwise._runtime.devices import computing_on

        with computing_on(given.device):
            command(**arguments, data_options=given)

    signature = inspect.signature(command, eval_str=True)
    own = [parameter for name, parameter in signature.parameters.items() if name != "data_options"]
    parameters = [*own, *reading, *encoding]
    wrapper.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def _keyword_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    parameters = inspect.signature(function).parameters.values()
    return [parameter for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]


def _take_given(arguments: dict[str, Any], parameters: list[inspect.Parameter]) -> dict[str, Any]:
    """Remove these parameters from `arguments`, and return those that the user set."""
    values = [(parameter, arguments.pop(parameter.name)) for parameter in parameters]
    return {parameter.name: value for parameter, value in values if value != parameter.default}
