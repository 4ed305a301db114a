"""Put the library's messages into the words of a page."""

import re
from collections.abc import Iterable
from typing import Any

_QUOTED = r"""(?<!\w)(?:'[^'\n]*'|"[^"\n]*")"""
_BAG = r"(?<![\w./\\-])(?P<bag>[Bb]ag)(?=s?(?![\w/\\-]|\.\w))"  # not in a flag, a path or an id


def with_noun(text: str, noun: str, names: Iterable[Any] = ()) -> str:
    """Call each bag a `noun`, such as a slide. Quoted text and the user's `names` stay as given."""
    at_risk = sorted({str(name) for name in names if re.search(_BAG, str(name))}, key=len)
    kept = [_QUOTED, *(rf"(?<!\w){re.escape(name)}(?!\w)" for name in reversed(at_risk))]
    words = {"bag": noun, "Bag": noun.capitalize()}
    return re.sub("|".join([*kept, _BAG]), lambda found: words.get(found["bag"], found[0]), text)


def without_backticks(text: str) -> str:
    """Drop the backticks in which a message names a parameter, but none in quoted text."""
    return re.sub(rf"{_QUOTED}|`([^`\n]+)`", lambda found: found[1] or found[0], text)
