"""Make one class of the several ways in which people spell it."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from bagwise._arrays.labels import spelling_key
from bagwise.tables.options import ReadOptions
from bagwise.tables.remarks import Remarks, quoted
from bagwise.tables.table import Texts

# How R, pandas, Weka, KEEL, databases and clinical registries spell "no value". "None", "Na", "-"
# and a bare "unknown" can be classes.
_MISSING = re.compile(
    r"NA|NaN|nan|NULL|null|\?|'?--+|(?i:#?n/a|n\.a\.|<na>|<null>|\[(unknown|discrepancy|pending|completed)\]"
    r"|\[?not[ _](available|applicable|evaluated|reported|allowed to collect)\]?)"
)
SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|NAME\?|[A-Z]{3,8}!)")
_WHOLE_NUMBER = re.compile(r"[+-]?\d+(\.0*)?")


def is_missing_mark(cell: str) -> bool:
    """Whether a cell says that it has no value."""
    return _MISSING.fullmatch(cell) is not None


def unify_labels(
    labels: Sequence[str], counts: Sequence[int], options: ReadOptions, remarks: Remarks
) -> list[str]:
    """Return the class of each label, or "" if it is missing. `counts` says how often each occurs.

    Among labels that differ only in case, spaces, a closing period or Unicode form, the model's
    own spelling wins, then the most frequent.
    """
    if options.exact_labels:
        return list(labels)
    way_out = "`exact_labels` keeps labels as they are written"
    if missing := sorted(set(filter(is_missing_mark, labels)).difference(options.model_classes)):
        remarks.warn(f"Took the label {quoted(missing)} to mean no label; {way_out}.")
    cleaned = ["" if label in missing else unicodedata.normalize("NFC", label) for label in labels]
    if all(_WHOLE_NUMBER.fullmatch(label) for label in cleaned if label):
        # pandas saves whole numbers as 1.0 if some are missing, and C4.5 ends rows with a period.
        cleaned = [label.partition(".")[0] for label in cleaned]
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for label, count in zip(cleaned, counts, strict=True):
        spellings[_key(label)][label] += count
    known = {_key(name): name for name in options.model_classes}
    chosen = {}
    for key, seen in spellings.items():
        winner = known.get(key) or seen.most_common(1)[0][0]
        for label in seen:
            chosen[label] = label if label in options.model_classes else winner if key else ""
        if key and (others := [label for label in seen if chosen[label] != label]):
            remarks.warn(f"Took the label {quoted(others)} to mean {winner!r}; {way_out}.")
    return [chosen[label] for label in cleaned]


def spelled_alike(names: Texts) -> Texts:
    """Blank the marks for "missing", and write ``P7`` and ``p7``, or ``7`` and ``7.0``, alike."""
    values, codes = np.unique(names, return_inverse=True)
    first: dict[str, str] = {}
    spelled = [
        "" if is_missing_mark(value) else first.setdefault(spelling_key(value), value)
        for value in values.astype(str).tolist()
    ]
    return np.array(spelled, dtype=str)[codes]


def without_missing_marks(cells: Texts) -> Texts:
    """Blank the cells such as ``NA``."""
    distinct, codes = np.unique(cells, return_inverse=True)
    return np.array(["" if is_missing_mark(cell) else cell for cell in distinct.tolist()])[codes]


def _key(label: str) -> str:
    text = unicodedata.normalize("NFKC", label).casefold()
    visible = (c for c in text if not c.isspace() and unicodedata.category(c) not in ("Cc", "Cf"))
    return re.sub(r"^\+(?=\d)", "", "".join(visible)).removesuffix(".")
