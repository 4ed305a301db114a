"""Open a saved model for a command, and match typed labels to its classes."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bagwise._arrays.labels import is_missing, spelling_key
from bagwise.base import Ability, BagEstimator
from bagwise.cli.flags import method_of
from bagwise.cli.model_summary import is_model_file
from bagwise.cli.output import say
from bagwise.persistence import load_model
from bagwise.tasks.teaching import WITHDRAWN

_DATA_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".npz", ".h5ad", ".ris")


def open_model(path: Path, false_novel_rate: float | None = None) -> Any:
    """Load one estimator, and give it another false-novel rate if asked."""
    if path.is_dir() or (path.suffix.lower() in _DATA_SUFFIXES and not is_model_file(path)):
        path.stat()
        raise ValueError(
            f"{path} is not a model. Give the file that bagwise fit saved as MODEL, before DATA."
        )
    model = load_model(path)
    if not isinstance(model, BagEstimator):
        name = type(model).__name__
        raise ValueError(f"{path} holds a {name}. Use it from Python, with bagwise.load_model.")
    if false_novel_rate is not None:
        if not model.can(Ability.MOVE_THRESHOLD):
            raise ValueError(f"--false-novel-rate does not apply to the method {method_of(model)}.")
        model.set_false_novel_rate(false_novel_rate)
    return model


def spelled_as_known(typed: ArrayLike, model: Any) -> NDArray[Any]:
    """Return labels as the model spells them: in its case and spacing, or as its numbers."""
    given = np.asarray(typed)
    if not hasattr(model, "classes_"):
        raise ValueError(f"This model has no classes, such as {given.tolist()[0]!r}.")
    known = model.classes_.tolist()
    exact = {str(name): name for name in known}
    loose = {spelling_key(text): name for text, name in exact.items()}
    spelled = np.full(len(given), None)
    for text in np.unique(given[~is_missing(given)].astype(str)).tolist():
        label = exact.get(text, loose.get(spelling_key(text), text))
        if str(label) != text:
            say(f"Note: {text!r} is taken as the model's class {label!r}.")
        if isinstance(label, str) and label != WITHDRAWN and not isinstance(known[0], str):
            if not label.removeprefix("-").isdecimal():
                raise ValueError(f"The model's classes are numbers, {known}, but {text!r} is not.")
            label = int(label)
        spelled[given.astype(str) == text] = label
    return spelled
