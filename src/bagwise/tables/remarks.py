"""What a reader assumed or changed on the way, in words."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from os import PathLike
from typing import Any


@dataclass
class Remarks:
    """What to tell the user of one read. Nothing is decided by what stands here."""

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


def counted(count: int, one: str, many: str = "") -> str:
    """Put a count before the words that agree with it: ``1 bag``, ``2 bags``."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def listed_faults(faults: dict[str, str], n_files: int) -> str:
    """Say what is wrong with each file. Files with the same fault share a line."""
    names: dict[str, list[str]] = {}
    for name, fault in sorted(faults.items()):
        names.setdefault(fault, []).append(name)
    lines = [f"{', '.join(own)}: {fault}" for fault, own in names.items()]
    heading = [f"{len(faults):,} of the {n_files:,} files cannot be used:"] * (len(faults) > 1)
    return "\n  ".join(heading + lines)


@contextmanager
def naming(source: Any) -> Iterator[None]:
    """Put a file's name before any complaint about it."""
    try:
        yield
    except ValueError as error:
        if not isinstance(source, str | PathLike):
            raise
        raise ValueError(f"{source}: {error}") from None
