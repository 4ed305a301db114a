"""The parts of bags' ids that may name a patient, such as ``P7`` in ``P7_left.svs``."""

import numpy as np
import polars as pl

from bagwise.reading.matching import FILE_SUFFIX
from bagwise.tables.grouping import Coded
from bagwise.tables.table import Texts

_MOST_WORDS = 8
_MOST_LAST_DIGITS = 8  # a running number ends in all ten
_SAMPLED_ROOTS = 20  # a sample of 20 √n ids holds 200 pairs, if every id has one partner
_LAST_DIGIT = "all but the last digit"


def id_part(ids: Texts, rule: str) -> Texts:
    """Return the part of each id that a rule names, or "" where there is none."""
    return np.array(_cut(ids, [rule]).to_series().to_list())


def tying_parts(ids: Texts) -> dict[str, Texts]:
    """Return by rule each way in which a part of the ids ties bags: once, and as P7, not as 7."""
    n_sampled = min(len(ids), int(_SAMPLED_ROOTS * np.sqrt(len(ids))))
    sample = ids[np.random.default_rng(0).choice(len(ids), n_sampled, replace=False)]
    rules = [part.name for part in _cut(sample, list(_rules())) if 2 < part.n_unique() < n_sampled]
    endings = pl.Series(sample).str.replace(FILE_SUFFIX.pattern, "").str.tail(1)
    if _LAST_DIGIT in rules and endings.n_unique() > min(_MOST_LAST_DIGITS, len(ids) // 4):
        rules.remove(_LAST_DIGIT)
    found: dict[bytes, tuple[str, Texts]] = {}
    for part in _cut(ids, rules) if rules else ():
        coded = Coded.from_cells(part, verbatim=True)
        known = found.get(partition := coded.codes.tobytes())
        if known is None or (known[1][0].isdecimal() and not part[0].isdecimal()):
            found[partition] = part.name, coded.texts()
    return dict(found.values())


def is_start(rule: str) -> bool:
    """Whether a rule gives the start of each id."""
    return rule.startswith(("folder", "all but", "first"))


def _cut(ids: Texts, rules: list[str]) -> pl.DataFrame:
    paths = pl.Series(ids).str.replace(FILE_SUFFIX.pattern, "")
    words = paths.str.extract_all(r"[\W_]*(?:\p{L}+|\d+)")  # each with the marks before it
    known = _rules()
    return pl.DataFrame({"path": paths, "words": words}).select(known[r].alias(r) for r in rules)


def _rules() -> dict[str, pl.Expr]:
    """Name the ids' folders, starts, ends, single words and parts. A number is a word too."""
    path, words = pl.col("path"), pl.col("words")

    def span(start: int, length: int) -> pl.Expr:
        joined = words.list.slice(start, length).list.join("").str.replace(r"^[\W_]+", "")
        is_there = words.list.len() >= max(start + length, -start)
        return pl.when(is_there).then(joined).otherwise(pl.lit(""))

    rules = {
        "folder": path.str.replace(r"/?[^/]*$", ""),
        "all but the last part": path.str.replace(r"[\W_]*[^\W_]*$", ""),
    }
    for n in range(1, _MOST_WORDS + 1):
        words_of = f"{n} words" if n > 1 else "word"
        rules[f"first {words_of}"], rules[f"last {words_of}"] = span(0, n), span(-n, n)
        rules[f"word {n}"], rules[f"word {n} from the end"] = span(n - 1, 1), span(-n, 1)
    for n in range(1, _MOST_WORDS + 1):  # as S19-204 in HE_S19-204_A1
        rules[f"part {n}"] = path.str.split("_").list.get(n - 1, null_on_oob=True).fill_null("")
    return rules | {_LAST_DIGIT: path.str.replace(r"\d$", "")}
