"""What the work done in a page is for: the table that it saves, and the command that takes it."""

import hashlib
import os
import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.labels import spelling_key
from bagwise.bags import Bags


@dataclass(frozen=True)
class NextStep:
    """The command that a page offers, and what its table of labels holds.

    Attributes
    ----------
    command : sequence of str
        Its words. The page adds ``--labels`` and the name of the saved table.
    verdicts : (str, str), default=None
        In a search, the labels of a hit and of a rejected bag. None means that bags get classes.
    bags : Bags, default=None
        All that the table lists, if that is more than the page shows.
    labels : ndarray of str, default=None
        What `bags` are labelled already.
    with_groups : bool, default=False
        Whether the table must give the groups, because the data does not.
    split : ndarray of str, default=None
        Likewise, each of `bags`' part of a split.
    empty_columns : sequence of str, default=()
        Further columns of the table, for options of the command that name them.
    reading : mapping, default={}
        The keywords of `read_bags` with which the data was read, to find a table's texts again.
    scope : str, default=""
        Names the search or the model that the decisions are for. Pages of one scope share the
        decisions that the browser keeps. The default is the command.
    wording : callable, default=str
        Rewrites the page's finding, so that it names the command's options and not Python's.
    """

    command: Sequence[str]
    verdicts: tuple[str, str] | None = None
    bags: Bags | None = None
    labels: NDArray[Any] | None = None
    with_groups: bool = False
    split: NDArray[Any] | None = None
    empty_columns: Sequence[str] = ()
    reading: Mapping[str, Any] = field(default_factory=dict)
    scope: str = ""
    wording: Callable[[str], str] = str

    def for_script(self, row_ids: list[str], shown: Bags) -> dict[str, Any]:
        """Return the command and the table's columns. `row_ids` are those of the page's rows."""
        bags = shown if self.bags is None else self.bags
        ids = bags.ids.tolist()
        row_of = dict(zip(row_ids, range(len(row_ids)), strict=True))
        owners, groups = np.arange(len(bags)), bags.groups
        if "part" in bags.origins:  # labels are read before bags are merged, so they name the parts
            parts = dict(zip(bags.origins["part"].tolist(), bags.bag_index.tolist(), strict=True))
            owners, groups = np.array(list(parts.values())), bags.ids
        columns = {"bag": list(parts) if "part" in bags.origins else ids, "label": []}
        if self.with_groups and groups is not None:
            columns["group_id"] = groups[owners].tolist()
        if self.split is not None:
            columns["split"] = self.split[owners].astype(str).tolist()
        columns |= {name: [""] * len(owners) for name in self.empty_columns if name not in columns}
        label_of = dict(zip(ids, self._earlier_labels(), strict=False))
        earlier = [label_of.get(name, "") for name in row_ids]
        unexplained = other_labels(earlier, self.verdicts) if self.verdicts else {}
        scope = self.scope or command_line(self.command)
        return {
            "scope": hashlib.sha256(scope.encode(errors="replace")).hexdigest()[:24],
            "command": command_line(self.command),
            "verdicts": self.verdicts,
            "earlier": earlier,
            "questions": [
                {"label": label, "count": count, "command": self._rejecting(label)}
                for label, count in unexplained.items()
            ],
            "columns": list(columns.items()),
            "rows": [row_of[ids[owner]] for owner in owners.tolist()],
        }

    def _earlier_labels(self) -> list[str]:
        return [] if self.labels is None else in_one_spelling(self.labels, self.verdicts or ())

    def _rejecting(self, label: str) -> str:
        """Return the command with `label` as the word for a rejection."""
        words = list(self.command)
        if "--negative" in words:
            words[words.index("--negative") + 1] = label
        return command_line(words)


def in_one_spelling(labels: NDArray[Any], verdicts: Sequence[str]) -> list[str]:
    """Spell labels that differ only in letter case or spaces alike, and as in `verdicts`."""
    spellings = {spelling_key(word): word for word in verdicts}
    texts = labels.astype(str).tolist()
    usual = {text: spellings.setdefault(spelling_key(text), text) for text in dict.fromkeys(texts)}
    return [usual[text] for text in texts]


def other_labels(labels: Iterable[str], verdicts: Sequence[str]) -> dict[str, int]:
    """Count a search's labels that are neither its hit nor its rejection, the commonest first."""
    others = Counter(label for label in labels if label and label not in verdicts)
    return dict(others.most_common())


def command_line(words: Sequence[str]) -> str:
    """Join words so that this system's shell reads each back as it is."""
    if os.name != "nt":
        return shlex.join(words)
    # PowerShell takes curly quotes for straight ones.
    return " ".join(
        word
        if re.fullmatch(r"[\w.:/\\-]+", word)
        else "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"
        for word in words
    )
