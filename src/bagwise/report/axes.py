"""What the plots share: new axes, and users' labels drawn as plain text."""

from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

_MAX_LABEL_LENGTH = 36


def new_axes(width: float, height: float) -> Axes:
    """Return axes on a figure of their own, which pyplot does not keep alive."""
    return Figure((width, height), layout="constrained").add_subplot()


def use_colours_of(ax: Axes, drawn: Iterable[str], among: Iterable[str]) -> Axes:
    """Give the next lines the colours that they have in a plot of all those `among`."""
    everyone = list(among)
    ax.set_prop_cycle(color=[to_hex(f"C{everyone.index(name)}") for name in drawn])
    return ax


def add_legend(ax: Axes, handles: Sequence[Any], names: Iterable[str], **place: Any) -> None:
    """Add a legend in which ``$`` is a dollar sign and not the start of a formula."""
    legend = ax.legend(handles, map(shortened, names), frameon=False, fontsize="small", **place)
    for text in legend.get_texts():
        text.set_parse_math(False)


def shortened(name: str) -> str:
    """Cut the middle out of a label too long for a plot."""
    half = _MAX_LABEL_LENGTH // 2
    return name if len(name) <= _MAX_LABEL_LENGTH else f"{name[:half]}…{name[1 - half :]}"
