"""What the library tells its user: warnings, progress, and how to install an extra.

Messages name parameters and estimators in backticks, which the command line turns into flags.
"""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from itertools import takewhile
from traceback import walk_stack
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")

_display: ContextVar["Progress | None"] = ContextVar("progress_display", default=None)


class BagwiseWarning(UserWarning):
    """Something about the data or the fit that the user should know."""


def warn(text: str) -> None:
    """Tell the user something. The command line prints it as a note."""
    packages = (
        frame.f_globals.get("__package__") or "" for frame, _ in walk_stack(sys._getframe())
    )
    inside = takewhile(lambda name: name.partition(".")[0] == "bagwise", packages)
    warnings.warn(text, BagwiseWarning, stacklevel=1 + len(list(inside)))  # the user's own line


def aligned(columns: Mapping[str, Iterable[Any]]) -> str:
    """Lay out a small table as lines of text."""
    cells = [[name, *map(str, values)] for name, values in columns.items()]
    first, *rest = (max(map(len, column)) for column in cells)
    rows = zip(*cells, strict=True)
    return "\n".join("  " + "  ".join([a.ljust(first), *map(str.rjust, b, rest)]) for a, *b in rows)


def significant(value: float, digits: int = 4) -> str:
    """Write a number with so many significant digits, but 29,280 and not 2.928e+04."""
    if min(10**digits, 1000) - 0.5 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def require_extra(module: str, extra: str) -> Any:
    """Import a module of an optional extra, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This needs {error.name}, which comes with bagwise's {extra!r} extra. "
            f'In your clone of bagwise, run: pip install ".[{extra}]"'
        ) from error


@contextmanager
def show_progress() -> Iterator[None]:
    """Draw progress bars on standard error, if it is a terminal, for the work done inside.

    Returns
    -------
    context manager
    """
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    display = Progress(console=console, transient=True, redirect_stdout=False)
    token = _display.set(display if console.is_terminal else None)
    try:
        yield
    finally:
        _display.reset(token)
        if display.live.is_started:
            display.stop()


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Callable[[], None]]:
    """Show a progress bar when inside `show_progress`; yield what advances it, from any thread."""
    display = _display.get()
    if display is None or total == 1:
        yield lambda: None
        return
    from rich.markup import escape

    task = display.add_task(escape(description), total=total)
    display.start()
    try:
        yield partial(display.advance, task)
    finally:
        display.remove_task(task)
        if not display.tasks:
            display.stop()


def track(steps: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield from `steps`, with a `progress` bar."""
    if total is None and isinstance(steps, Sized):
        total = len(steps)
    with progress(description, total) as advance:
        for step in steps:
            yield step
            advance()
