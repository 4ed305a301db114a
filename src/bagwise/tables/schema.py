"""What each column is for, and why."""

from dataclasses import dataclass, field
from typing import Any, Literal

from bagwise.tables.remarks import quoted

Role = Literal[
    "bag",  # names each row's bag
    "key",  # ties the rows of a table of labels to the bags
    "label",
    "time",
    "event",
    "covariate",
    "group",
    "site",
    "split",
    "text",  # is part of a document
    "origin",  # says where an instance came from
    "feature",  # is not listed, since there may be thousands
    "unused",
    "ignored",  # is unused because the user said so
]

GIVEN = "as you asked"
RECALLED = "as in the model's training data"
DECLARED = "as the file says"
NAMED = "guessed from its name"

_STATED_ROLES = ("bag", "key", "text", "label", "time", "event", "group", "site", "split")


def no_features(names: list[str]) -> str:
    """Begin a sentence whose rest says why a column is not learned from."""
    if len(names) == 1:
        return f"Column {quoted(names)} is not a feature:"
    return f"Columns {quoted(names)} are not features. For each,"


@dataclass(frozen=True)
class Assignment:
    """One role of one column. What is no column, such as the names of folders, is described."""

    role: Role
    name: str
    reason: str
    file: str = ""
    is_column: bool = True
    advice: str | None = None  # for a column that the user may have meant as a feature

    @property
    def is_guess(self) -> bool:
        """Whether neither the user, the model nor the file decided it."""
        return self.reason not in (GIVEN, RECALLED, DECLARED)

    def __str__(self) -> str:
        return (repr(self.name) if self.is_column else self.name) + (
            self.file and f" in {self.file}"
        )


@dataclass
class Schema:
    """How one source was read. Every column that has no role here is a feature.

    Attributes
    ----------
    assignments : list of Assignment
    options : dict of str to list
        The keywords of `read_bags` that would read another file in the same way, guesses included.
        This is what bags carry, and a model stores, as ``provenance["options"]``.
    """

    assignments: list[Assignment] = field(default_factory=list)
    options: dict[str, list[Any]] = field(default_factory=dict)

    def describe_source(self, role: Role, description: str, reason: str) -> None:
        """Record that a role is filled by something other than a column."""
        self.assignments.append(Assignment(role, description, reason, is_column=False))

    def reassign(self, name: str, role: Role, reason: str) -> None:
        """Give a column another role."""
        self.assignments = [a for a in self.assignments if a.name != name or a.role == "key"]
        self.assignments.append(Assignment(role, name, reason))

    def remember(self, keyword: str, *values: Any) -> None:
        """Record values of an option, with which a model will read new data."""
        self.options[keyword] = list(dict.fromkeys([*self.options.get(keyword, ()), *values]))

    def names(self, role: Role) -> list[str]:
        """List the columns that have a role."""
        found = (each.name for each in self.assignments if each.role == role and each.is_column)
        return list(dict.fromkeys(found))

    def describe_guesses(self) -> str:
        """State in one line the roles that were guessed, or return ""."""
        guesses = [each for each in self.assignments if each.is_guess]
        parts = [
            f"{'ids' if role == 'key' else role} = {', '.join(map(str, own))}"
            for role in _STATED_ROLES
            if (own := [each for each in guesses if each.role == role])
        ]
        return "; ".join(parts)

    def describe_left_out(self) -> list[str]:
        """Say which columns might have been features and ended with no role, and why."""
        sets: dict[str, list[str]] = {}
        for each in self.assignments:
            if each.advice is not None:
                sets.setdefault(each.reason + each.advice, []).append(each.name)
        return [f"{no_features(names)} {why}." for why, names in sets.items()]

    def describe(self) -> list[tuple[str, str]]:
        """Return a role and a sentence for each set of columns that has it for one reason."""
        sets: dict[tuple[Role, str, str, bool], list[str]] = {}
        for each in self.assignments:
            sets.setdefault((each.role, each.reason, each.file, each.is_column), []).append(
                each.name
            )
        order = [*_STATED_ROLES, "covariate", "origin", "unused", "ignored"]
        lines = [
            (
                str(role),
                f"{quoted(names, 40) if is_column else ', '.join(names)}"
                f"{file and f' in {file}'}: {reason}",
            )
            for (role, reason, file, is_column), names in sets.items()
        ]
        return sorted(lines, key=lambda line: order.index(line[0]))
