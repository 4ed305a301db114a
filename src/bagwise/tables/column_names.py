"""The names that people give to the columns of a table of bags."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from bagwise.tables.remarks import quoted


def _with_id_endings(*stems: str) -> tuple[str, ...]:
    return tuple(stem + ending for stem in stems for ending in ("", "id", "ids", "name"))


# Each list is in order of preference, in the spelling of `name_key`.
PERSON = _with_id_endings("patient", "case", "subject", "donor")
GROUP = (*PERSON, "group", "groups", "groupid")
# These may name patients, but also the arms of a study, or kinds of thing.
VAGUE_GROUP = ("group", "groups", "case", "subject", "animal", "mouse", "individual")
FEW_VALUES = 5
BAG = (
    *_with_id_endings("bag", "slide", "molecule", "image", "document", "doc", "sample", "file"),
    *("bags", "bagindex", "bagnumber", "origident", "imagenumber"),
    *PERSON,
    "id",
)
LABEL = ("label", "labels", "baglabel", "baglabels", "class", "classlabel", "classname", "target")
OCCASIONAL_LABEL = (
    *("y", "outcome", "diagnosis", "category", "truelabel", "groundtruth"),
    *(stem + ending for stem in ("label", "class", "target") for ending in ("name", "id")),
    *(
        start + stem
        for stem in ("included", "include", "inclusion", "relevant", "decision")
        for start in ("", "is", "label", "final", "screening")
    ),
)
SPLIT = ("split", "splits", "datasplit", "fold", "folds", "foldid", "cvfold", "kfold", "testfold")
SITE = tuple(
    start + stem + ending
    for stem in ("site", "hospital", "centre", "center", "institution", "clinic", "lab", "scanner")
    for start in ("", "study", "source", "tissuesource", "medical", "clinical")
    for ending in ("", "s", "id", "name", "code")
)
TITLE = (
    *(
        start + "title"
        for start in ("", "primary", "article", "document", "study", "paper", "item")
    ),
    *("titleprimary", "headline", "ti", "displayname"),
)
ABSTRACT = ("abstract", "abstractnote", "abstracttext", "paperabstract", "ab")
BODY = (*ABSTRACT, "summary", "text", "fulltext", "body", "content")
ORIGIN_PREFIX = "origin_"

# How QuPath, CellProfiler, scikit-image and others name a position, and its unit.
_COORDINATE = re.compile(
    r"(.*(?:centroid|(?:location|areashape)center)|coord|pos|position|cell|center|centre"
    r"|tile|patch|spot|global|spatial)(?P<last>[xyz])(?:global|local)?(?:μm|um|px|m)?"
    r"|(?:cell)?(?P<first>[xyz])(?:(?:coord|coordinate|centroid|pos|position|location)(?:μm|um|px)?"
    r"|μm|um|px)"
)
# What those programs and cytometers record beside their measurements.
_INSTRUMENT = re.compile(
    r"(?i)(.*_)?(Metadata_.*|(Image|Object)Number|Number_Object_Number|Location_.*"
    r"|AreaShape_BoundingBox(Min|Max)imum_.|(File|Path)Name_.*|ExecutionTime_.*|Group_(Index|Number))"
    r"|(\w+_)?Parent_\w+|Object ID|(centroid|bbox)-\d|(?-i:[XY](Min|Max))"
    r"|array_(row|col)|pxl_(row|col)_in_fullres"
    r"|HDR-T|Time|Event.?(#|number|length)|File.?(num|number)|Sample.?(num|number)"
)
_INDEX = re.compile(r"|unnamed\d*|indexlevel\d+|index|idx")
_BOOKKEEPING = re.compile(
    r"is(train|val|test)|(row|inst|instance|patch|tile|conformation|bag|slide)"
    r"(id|idx|index|no|nr|num|number|name)?"
)
_PERSON_ID = re.compile(
    r"(?i)(^|[^a-z])(patient|case|subject|donor|participant|individual|animal|mouse)"
    r"[\W_]*((submitter|unique)[\W_]*)?(u?u?id|identifier|barcode|code|number|num|no|nr|name)?\W*$"
)
_SIDES = re.compile(
    r"(is|in)?((?P<train>train(ing)?|trn)|(?P<val>val|valid|validation|dev|tuning)"
    r"|(?P<test>test(ing)?|tst|holdout|heldout))(set|data|cohort|split)?"
)
_ANSWERS = re.compile(
    r"(label|class|target)\d+|(inst|instance|patch|tile|true)(labels?|class|y)"
    r"|(is|in)?(annotated|annotation)|(is|in)roi"
)


@lru_cache(maxsize=2**16)
def name_key(name: str) -> str:
    """Reduce a name to its letters and digits, so that ``Bag ID`` and ``bag_id`` are the same."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def origin_of(name: str) -> str | None:
    """Return the key of `Bags.origins` that a column of this name holds, if any."""
    if name.startswith(ORIGIN_PREFIX):
        return name.removeprefix(ORIGIN_PREFIX)
    if position := _COORDINATE.fullmatch(name_key(name)):
        return position["last"] or position["first"]
    # A unit or a channel may follow, as in "Time [s]" and "Clock (HDR-T)".
    parts = {name, *re.split(r"::|[][()]", name)}
    return name if any(_INSTRUMENT.fullmatch(part.strip()) for part in parts) else None


def side_of(word: str) -> str | None:
    """Return "train", "val" or "test" if a cell or a name means one of them."""
    found = _SIDES.fullmatch(name_key(word))
    return found and next(side for side, text in found.groupdict().items() if text)


def is_person_id(name: str) -> bool:
    """Whether a name says that a column identifies patients, as ``bcr_patient_barcode`` does."""
    found = _PERSON_ID.search(name)
    return bool(found and (found[5] or not found[1]))  # "is_case" identifies nobody


def is_index(name: str) -> bool:
    """Whether this is what pandas or R calls the column of row numbers."""
    return _INDEX.fullmatch(name_key(name)) is not None


def is_answer(name: str) -> bool:
    """Whether a column of this name holds labels, or something made from them."""
    key = name_key(name)
    return bool(_ANSWERS.fullmatch(key) or key in LABEL or re.match(r"(?i)label[\W_]", name))


def is_bookkeeping(name: str) -> bool:
    """Whether a column of this name usually identifies rows, or holds labels."""
    key = name_key(name)
    is_id = key in BAG + GROUP + SPLIT or re.search(r"(?i:[\W_]id)$|[a-z](ID|Id)$", name)
    return bool(is_id or is_index(name) or is_answer(name) or _BOOKKEEPING.fullmatch(key))


def loose_name(name: str) -> str:
    """Make ``Mean Area`` and ``mean_area`` the same, but not ``CD4+`` and ``CD4-``."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFC", name).casefold())


def find_column(
    names: Sequence[str], wanted: str | int | None, by_number: bool = True
) -> int | None:
    """Find a column by its exact name, its name in another spelling, or its number from 1."""
    if wanted is None:
        return None
    if isinstance(wanted, str):
        if wanted in names:
            return names.index(wanted)
        keys = [name_key(name) for name in names]
        if name_key(wanted) and name_key(wanted) in keys:
            return keys.index(name_key(wanted))
    if by_number and str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    return None


def require_column(names: Sequence[str], wanted: str | int, keyword: str) -> int:
    """Find the column that an option asks for, or say what the choices are."""
    if (position := find_column(names, wanted)) is not None:
        return position
    choices = f"The columns are {quoted(names, 12)}"
    if not any(names):
        choices = f"The columns have no names: give a number from 1 to {len(names)}"
    raise ValueError(f"There is no column {wanted!r} for `{keyword}`. {choices}.")


def columns_named(names: Sequence[str], candidates: Sequence[str]) -> list[int]:
    """List the columns that have one of the candidate names, the most preferred first."""
    keys = map(name_key, names)
    found = [(candidates.index(key), at) for at, key in enumerate(keys) if key in candidates]
    return [position for _, position in sorted(found)]
