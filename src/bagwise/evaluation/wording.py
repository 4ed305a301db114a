"""How numbers and figures are written."""

from collections.abc import Iterable
from math import isnan

from bagwise.evaluation.intervals import Figure
from bagwise.tasks.dataset import listed


def number(value: float, scale: float | None = None) -> str:
    """Write three decimals; fewer for a large number, and three significant digits for a tiny one.

    `scale` is the size of the numbers that it stands with, by default its own.
    """
    size = abs(value) if scale is None else scale
    if 0 < size < 0.01 or size >= 1e12:
        return f"{value:.3g}"
    return f"{value:z.{0 if size >= 1000 else 1 if size >= 100 else 3}f}"


def with_interval(figure: Figure, words: str = "") -> str:
    """Write a figure, with its interval if it has one."""
    if isnan(figure.low):
        return number(figure.value)
    value, low, high = (number(each, max(map(abs, figure))) for each in figure)
    return f"{value} ({words}{low} to {high})"


def pvalue(value: float) -> str:
    """Write a p-value with two significant digits."""
    return f"{value:.2g}"


def in_words(names: Iterable[str]) -> str:
    """Join names as a sentence would: a, b and c."""
    *others, last = names
    if not others or len(others) > 7:
        return listed([*others, last])
    return f"{', '.join(others)} and {last}"


def capitalised(text: str) -> str:
    """Begin with a capital, and leave the rest as it is."""
    return text[:1].upper() + text[1:]
