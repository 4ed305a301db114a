"""Which of two classes a reader is looking for, as far as their names say."""

import re
from collections.abc import Sequence
from typing import Any

_NOTHING_FOUND = re.compile(
    r"\b(normal|negative|neg|controls?|ctrl|healthy|benign|unremarkable|unaffected|uninfected|"
    r"no|not|non\w*|without|free|absent|false|wt|wild ?type)\b|^(0|-1)(\.0)?$",
    re.IGNORECASE,
)
_SOMETHING_FOUND = re.compile(
    r"tumou?r|cancer|(carcin|melan|lymph|sarc|gli|aden|blast)oma|malignan|metasta|lesion|disease|"
    r"\b(positive|pos|cases?|abnormal|infected|mutant|mutated|defect\w*|present|yes|true)\b",
    re.IGNORECASE,
)


def means_nothing_found(name: Any) -> bool:
    """Tell whether a class has a name such as "normal" or "non-cancer"."""
    return bool(_NOTHING_FOUND.search(_as_words(name)))


def named_finding(classes: Sequence[Any]) -> int | None:
    """Return which of two classes is named as the finding, or None if the names do not tell."""
    for is_finding in (
        [not means_nothing_found(name) for name in classes],
        [bool(_SOMETHING_FOUND.search(_as_words(name))) for name in classes],
    ):
        if sum(is_finding) == 1:
            return is_finding.index(True)
    return None


def _as_words(name: Any) -> str:
    return str(name).replace("_", " ")
