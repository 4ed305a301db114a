"""Find the files behind bags: photographs, documents, thumbnails and training data."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from bagwise.bags import Bags
from bagwise.encoders.files import SUFFIXES, list_files, of_kind
from bagwise.encoders.originals import Original, originals_of
from bagwise.encoders.sources import is_table
from bagwise.encoders.text_encoders import TfidfEncoder, passages_only


def raw_files(
    sources: Sequence[Path], kind: Any, model: Any, reading: Mapping[str, Any]
) -> dict[str, Original]:
    """Map ids to photographs or documents. An id that two sources have becomes ``SOURCE/id``.

    A table of documents is read as `read_bags` would, with `model` and the keywords in `reading`.
    """
    if kind not in ("photographs", "documents"):
        return {}
    found: dict[str, Mapping[str, Original]] = {}
    for place, source in zip(source_names(sources), sources, strict=True):
        try:
            if kind == "documents" and is_table(source):
                found[place] = _table_texts(source, model, reading)
            else:
                found[place] = of_kind(list_files(source), kind)
        except (ValueError, OSError):  # it has moved, or the model was fitted on another computer
            continue
    counts = Counter(name for files in found.values() for name in files)
    return {
        name if counts[name] == 1 else f"{place}/{name}": file
        for place, files in found.items()
        for name, file in files.items()
    }


def source_names(sources: Sequence[Path]) -> list[str]:
    """Call each file or folder by its name, or by its whole path if another has that name."""
    counts = Counter(path.name for path in sources)
    return [path.name if counts[path.name] == 1 else path.as_posix() for path in sources]


def _table_texts(table: Path, model: Any, reading: Mapping[str, Any]) -> dict[str, Original]:
    from bagwise.reading.read import read_contents

    for keywords in (reading, {}):  # the training table may not be saved as the batch is
        with suppress(ValueError), passages_only():
            bags = read_contents(table, **keywords, encoder=TfidfEncoder(), model=model).bags
            return dict(zip(bags.ids.tolist(), originals_of(bags) or (), strict=False))
    return {}


def thumbnail_files(folder: Path | None) -> dict[str, Path]:
    """Map slides' names, with and without their folders, to the pictures that are named so."""
    if folder is None:
        return {}
    if not (pictures := of_kind(list_files(folder), "photographs")):
        raise ValueError(f"{folder} holds no thumbnails ({', '.join(SUFFIXES['photographs'])}).")
    stems = Counter(file.stem for file in pictures.values())
    by_stem = {file.stem: file for file in pictures.values() if stems[file.stem] == 1}
    return by_stem | {name.rpartition(".")[0]: file for name, file in pictures.items()}


def training_sources(model: Any) -> list[Path]:
    """Return where the bags that `model` was fitted on, and those of its updates, were read."""
    provenance = getattr(model, "provenance_", {})
    paths = [provenance.get("source"), *provenance.get("later_sources", ())]
    return list(dict.fromkeys(Path(path) for path in paths if isinstance(path, str)))


def training_bags(model: Any, sources: Sequence[Path | Bags], ids: list[str]) -> list[Bags]:
    """Read the bags of these ids again, one `Bags` for each that exactly one source has."""
    from bagwise.reading.read import read_contents
    from bagwise.reading.sources import holds_features

    found = []
    for source in sources:
        if isinstance(source, Path) and not holds_features(source):
            continue
        try:
            with warnings.catch_warnings(action="ignore"):
                bags = (
                    source if isinstance(source, Bags) else read_contents(source, model=model).bags
                )
            bags = bags.suited_to(model)
        except (ValueError, OSError, MemoryError):  # the page then gives their names alone
            continue
        wanted = set(ids)
        found += [bags[[at]] for at, name in enumerate(bags.ids.tolist()) if name in wanted]
    counts = Counter(str(bag.ids[0]) for bag in found)
    return [bag for bag in found if counts[str(bag.ids[0])] == 1]
