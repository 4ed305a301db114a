"""Keep finished trials on disk, so that an interrupted run resumes.

An outcome is filed under a digest of all that it depends on: the bags and labels, the split, the
protocol, the estimator's parameters and its source code. A stale outcome is thus never found.
"""

import hashlib
import inspect
import json
import sys
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from types import FunctionType
from typing import Any
from uuid import uuid4

import joblib
import numpy as np

from bagwise._runtime.files import atomic_write
from bagwise.evaluation.trial import Trial
from bagwise.tasks.outcome import Outcome


class Checkpoint:
    """A folder with one small JSON file per finished trial. Several runs may share it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._digests: dict[int, str] = {}
        folder.mkdir(parents=True, exist_ok=True)
        _code_digest.cache_clear()  # a module may have been edited and reloaded since the last run

    def path(self, trial: Trial) -> Path:
        """Return the file that holds, or will hold, this trial's outcome."""
        if id(trial.dataset) not in self._digests:
            self._digests[id(trial.dataset)] = repr(_describe(trial.dataset.bags.encoder))
        if id(trial.estimator) not in self._digests:
            method = [trial.estimator, trial.candidates, type(trial.protocol), Trial]
            method += [type(trial.protocol.task), type(trial.protocol.scoring)]
            self._digests[id(trial.estimator)] = joblib.hash(_describe(method))
        split = trial.split
        parts = [
            trial.dataset.digest,
            self._digests[id(trial.dataset)],
            self._digests[id(trial.estimator)],
            trial.protocol.measuring_options(),
            [split.train.tolist(), split.test.tolist(), split.seed, split.n_labelled],
        ]
        return self.folder / f"{hashlib.sha256(repr(parts).encode()).hexdigest()[:32]}.json"


def load_outcome(path: Path) -> Outcome | None:
    """Return a stored outcome, or None if the trial has to be run."""
    try:
        return Outcome(**json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return None


def save_outcome(outcome: Outcome, path: Path) -> None:
    """Store an outcome, whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)  # a run that shared it may have tidied up
    with atomic_write(path) as file:
        file.write(json.dumps(asdict(outcome)).encode())


def _describe(value: Any) -> Any:
    """Reduce an estimator or parameter to plain values that change whenever it does."""
    if isinstance(value, type | FunctionType):
        return _describe_code(value)
    if isinstance(value, partial):
        return _describe([value.func, value.args, value.keywords])
    if hasattr(value, "get_params"):
        return _describe([type(value), value.get_params(deep=False)])
    if isinstance(value, dict):
        return {key: _describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [type(value).__name__, *map(_describe, value)]
    if value is None or isinstance(value, str | int | float):
        return value
    return [_describe(type(value)), joblib.hash(value)]


def _describe_code(code: type | FunctionType) -> list[Any]:
    if isinstance(code, type):
        owners = [base.__module__ for base in code.__mro__]
        return [code.__qualname__, *map(_code_digest, owners)]
    captured = inspect.getclosurevars(code)
    settings = {
        name: value
        for name, value in {**captured.globals, **captured.nonlocals}.items()
        if isinstance(value, str | int | float | tuple | np.ndarray)
    }
    # The line tells two lambdas of one file apart.
    where = [code.__qualname__, code.__code__.co_firstlineno, code.__code__.co_code.hex()]
    return [*where, _code_digest(code.__module__), _describe([settings, code.__defaults__])]


@cache
def _code_digest(module_name: str) -> str:
    """Identify a module's code: a library by its version, anything else by its source.

    The source includes every module that it imports from, directly or not, except libraries.
    """
    if _is_library(module_name):
        return str(getattr(sys.modules.get(module_name.partition(".")[0]), "__version__", ""))
    reached = [module_name]
    for name in reached:
        for value in list(vars(sys.modules[name]).values()) if name in sys.modules else []:
            home = str(getattr(value, "__name__" if inspect.ismodule(value) else "__module__", ""))
            if home not in reached and home in sys.modules and not _is_library(home):
                reached.append(home)
    try:
        return joblib.hash([inspect.getsource(sys.modules[name]) for name in sorted(reached)])
    except (OSError, TypeError, KeyError):
        return uuid4().hex  # typed at a prompt: nothing can show that it is unchanged


def _is_library(module_name: str) -> bool:
    package = module_name.partition(".")[0]
    folders = Path(getattr(sys.modules.get(module_name), "__file__", None) or "").parts
    installed = "site-packages" in folders or "dist-packages" in folders
    return package != "bagwise" and (installed or package in sys.stdlib_module_names)
