"""Decode documents and cut them into passages."""

import os
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

MAX_BYTES = 50_000_000
_LONGEST_TITLE = 300

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
"""The letters of Thai, Lao, Burmese, Khmer, Japanese and Chinese, which do not space words."""

_PARAGRAPH = re.compile(r"\S(?:.*\S)?(?:[^\S\n]*\n[^\S\n]*\S(?:.*\S)?)*")
# Where to cut a long passage, best first: after a sentence, a line, or a word.
_BREAKS = [re.compile(p) for p in (r"[.!?][\"'”’)]*\s+|[。！？]", r"\n", r"\s")]


def read_document(path: str | os.PathLike[str], encoding: str | None = None) -> str:
    """Return a file's text, with line ends as ``\\n`` and without a byte-order mark.

    The spans in ``Bags.origins`` are characters of this text. The default encoding is UTF-8.
    """
    file = Path(path)
    try:
        if file.stat().st_size > MAX_BYTES:
            raise ValueError(f"Cannot use {file}: it is over {MAX_BYTES // 10**6} MB; cut it up.")
        text = file.read_text(encoding or "utf-8")
    except OSError as error:
        raise ValueError(f"Cannot use {file}: {error.strerror}.") from error
    except LookupError as error:
        raise ValueError(
            f"There is no text encoding {encoding!r}. Give one such as utf-8 or cp1252."
        ) from error
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise ValueError(
            f"Cannot use {file}: it is not {encoding or 'utf-8'} text. "
            "If it is text, give its `encoding`, such as cp1252."
        )
    return text.removeprefix("\ufeff")


def title_of(text: str) -> str:
    """Return a document's first line, shortened if it is too long for a title."""
    line = text.lstrip()[: _LONGEST_TITLE + 1].partition("\n")[0].rstrip()
    return line if len(line) <= _LONGEST_TITLE else f"{line[:_LONGEST_TITLE]}…"


def count_paragraphs(text: str, limit: int) -> int:
    """Count the runs of text between blank lines, stopping at `limit`."""
    return sum(1 for _ in islice(_PARAGRAPH.finditer(text), limit))


def passage_spans(text: str, fits: Callable[[str], bool]) -> list[tuple[int, int]]:
    """Return the start and end of each paragraph, halving any until its parts pass `fits`.

    Only white space is left out.
    """
    return [
        span
        for paragraph in _PARAGRAPH.finditer(text)
        for span in _halve(text, *paragraph.span(), fits)
    ]


def _halve(
    text: str, start: int, end: int, fits: Callable[[str], bool]
) -> Iterator[tuple[int, int]]:
    passage = text[start:end].lstrip()
    start = end - len(passage)
    passage = passage.rstrip()
    end = start + len(passage)
    if len(passage) == 1 or (passage and fits(passage)):
        yield start, end
    elif passage:
        cut = start + _middle_break(passage)
        yield from _halve(text, start, cut, fits)
        yield from _halve(text, cut, end, fits)


def _middle_break(passage: str) -> int:
    middle, reach = len(passage) // 2, min(len(passage) // 4, 1000)
    for pattern in _BREAKS:
        if cuts := [m.end() for m in pattern.finditer(passage, middle - reach, middle + reach)]:
            return min(cuts, key=lambda cut: abs(cut - middle))
    return middle
