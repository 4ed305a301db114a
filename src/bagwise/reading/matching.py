"""Match the ids that a table writes to those that the bags have."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from bagwise._arrays.labels import spelling_key

# Only these are cut from an id, because ids contain other dots.
FILE_SUFFIX = re.compile(
    r"(?i)(\.ome)?\.(svs|ndpi|mrxs|scn|czi|vsi|bif|dcm|qptiff|tiff?|h5|h5ad|hdf5|npy|pth?|jpe?g|png"
    r"|bmp|gif|webp|txt|md|csv|tsv|parquet|jsonl|fcs|lmd)$"
)


class BagFinder:
    """Match an id as written, else without its file suffix, else by the file's name alone."""

    def __init__(self, ids: Sequence[str]) -> None:
        self.ids, self._exact = ids, set(ids)

    @cached_property
    def _indexes(self) -> list[dict[str, list[str]]]:
        indexes: list[dict[str, list[str]]] = [defaultdict(list) for _ in range(3)]
        for id_ in dict.fromkeys(self.ids):
            for index, form in zip(indexes, _forms(id_), strict=True):
                index[form].append(id_)
        return indexes

    def candidates(self, id_: str) -> list[str]:
        """Return the bags that `id_` fits best. "a/1.jpg" does not fit "b/1.jpg"."""
        if id_ in self._exact:
            return [id_]
        for index, form in zip(self._indexes, _forms(id_), strict=True):
            if fitting := [bag for bag in index.get(form, ()) if _folders_agree(bag, id_)]:
                return fitting
        return []

    def by_id(self, cells: Iterable[str]) -> dict[str, str]:
        """Map each cell that can mean only one bag to that bag."""
        found = {cell: self.candidates(cell) for cell in cells}
        matched = {cell: bags[0] for cell, bags in found.items() if len(bags) == 1}
        if rest := [cell for cell, bags in found.items() if not bags]:
            taken = set(matched.values())
            loose = _unique_by(_loose_form, (id_ for id_ in self.ids if id_ not in taken))
            matched |= {cell: loose[key] for cell in rest if (key := _loose_form(cell)) in loose}
        return matched

    def by_start(self, cells: Iterable[str]) -> list[str]:
        """Return for each bag the cell with which its id starts, or "". P1 does not start P10."""
        find = matcher(cells)
        return [next(filter(None, map(find, _starts(id_))), "") for id_ in self.ids]


def matcher(cells: Iterable[str]) -> Callable[[str], str]:
    """Make a function that finds a cell as written, or else in another case or punctuation."""
    exact = set(cells)
    loose = _unique_by(_loose_form, exact)
    return lambda text: text if text in exact else loose.get(_loose_form(text), "")


def without_suffix(id_: str) -> str:
    """Cut a suffix such as .svs."""
    return _forms(id_)[1]


def _loose_form(id_: str) -> str:
    """R turns the dashes and spaces of names into dots, and people vary the letter case."""
    return re.sub(
        r"[^\w/]|_", ".", spelling_key(re.sub(r"(?<=\S) (?=\S)", ".", without_suffix(id_)))
    )


def _unique_by(key: Callable[[str], str], texts: Iterable[str]) -> dict[str, str]:
    found = defaultdict(list)
    for text in texts:
        found[key(text)].append(text)
    return {form: own[0] for form, own in found.items() if len(own) == 1}


def _starts(id_: str) -> Iterator[str]:
    """Yield the starts of a file's name, then of its folders', longest first."""
    for part in reversed(without_suffix(id_).split("/")):
        ends = [found.start() for found in re.finditer(r"(?<=[^\W_])([\W_]|$)", part)]
        yield from (part[:end] for end in reversed(ends))


def _forms(id_: str) -> tuple[str, str, str]:
    path = unicodedata.normalize("NFC", id_)
    stem = FILE_SUFFIX.sub("", path.replace("\\", "/"))
    return path, stem, stem.rpartition("/")[2]


def _folders_agree(one: str, other: str) -> bool:
    shorter, longer = sorted((f"/{without_suffix(one)}", f"/{without_suffix(other)}"), key=len)
    return longer.endswith(shorter)
