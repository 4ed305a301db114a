"""Read the data sets and the test cohort of ``bagwise evaluate``."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bagwise.cli.data_options import DataOptions

if TYPE_CHECKING:
    from bagwise.evaluation import Dataset
    from bagwise.io.contents import Contents

_OF_TRAINING = ("split_column", "subset")


def read_datasets(
    paths: list[Path], positives: list[str], read: Callable[[Path], "Contents"]
) -> tuple[list["Dataset"], str | None]:
    """Read the data sets, and the task that they share, unless it is classes."""
    if len(positives) not in (0, 1, len(paths)):
        raise ValueError(f"Give --positive once, or once for each of the {len(paths)} data sets.")
    stems = list(map(_stem, paths))
    datasets, tasks = [], {}
    for position, path in enumerate(paths):
        name = stems[position] if stems.count(stems[position]) == 1 else str(path)
        positive = positives[position % len(positives)] if positives else None
        contents = read(path)
        datasets.append(_dataset(name, contents, positive))
        tasks[contents.task] = name
    if len(tasks) > 1:
        kinds = " and ".join(f"{name} for {task or 'classes'}" for task, name in tasks.items())
        raise ValueError(f"The data sets are for different tasks: {kinds}. Choose with --task.")
    return datasets, next(iter(tasks))


def read_cohort(
    path: Path, labels: Path | None, training: list["Dataset"], options: DataOptions
) -> "Dataset":
    """Read the test cohort as a model of the training data would."""
    from bagwise.tasks.dataset import spelled_like

    reading = {name: value for name, value in options.reading.items() if name not in _OF_TRAINING}
    reading |= {"labels": labels} if labels else {}
    reading["ignored_elsewhere"] = reading.get("ignore_columns", ())  # the cohort may lack them
    contents = replace(options, reading=reading).read(path, training[0].blank_model())
    if contents.y is None:
        question = contents.label_question or "Give them with --test-labels."
        raise ValueError(f"The test cohort {path} has no labels. {question}")
    if training[0].labels.dtype.kind == "U":
        contents = replace(contents, y=spelled_like(contents.y, training[0].labels))
    is_taken = any(dataset.name == _stem(path) for dataset in training)
    return _dataset(str(path) if is_taken else _stem(path), contents)


def _dataset(name: str, contents: "Contents", positive: str | None = None) -> "Dataset":
    from bagwise.evaluation import Dataset

    about: dict[str, Any] = {"split": contents.split, "group_name": contents.group_column}
    about["columns"] = contents.unused_columns
    return Dataset(name, contents.bags, contents.y, positive=positive, **about)


def _stem(path: Path) -> str:
    return path.resolve().name if path.is_dir() else path.stem
