"""What a reader returns: the bags, their labels, and what it assumed on the way."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from bagwise.bags import Bags


@dataclass(frozen=True)
class Contents:
    """Everything read from one file or folder.

    Attributes
    ----------
    bags : Bags
    y : ndarray of shape (n_bags,), or None if there are no labels
        A missing text label is "".
    format : str
        The kind of input, in words.
    notes : tuple of str
        Routine assumptions, which ``bagwise inspect`` shows.
    warnings : tuple of str
        What the user must be told whatever they run, such as a column that was dropped.
    label_question : str, optional
        Why `y` is None although the file has labels, and the options that settle it.
    """

    bags: Bags
    y: NDArray[Any] | None
    format: str
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    label_question: str | None = None


@dataclass
class Remarks:
    """The `Contents.notes` and `Contents.warnings` gathered during one read."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        """Record a routine assumption."""
        self.notes.append(text)

    def warn(self, text: str) -> None:
        """Record something that changes the result and that the user did not ask for."""
        self.warnings.append(text)

    def warn_about_each(self, text: str, names: list[str], limit: int = 100) -> None:
        """Warn with a list of names. One too long for a terminal is given whole in the notes."""
        if len(names) > limit:
            self.note(f"{text}: {quoted(names, len(names))}.")
            self.warn(f"{text}: {quoted(names, 10)} (bagwise inspect names them all).")
        elif names:
            self.warn(f"{text}: {quoted(names, limit)}.")


def quoted(names: Iterable[Any], limit: int = 8) -> str:
    """List names for a message: ``'a', 'b' and 3 more``."""
    texts = [repr(str(name)) for name in names]
    rest = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest
