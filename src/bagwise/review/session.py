"""What every live review does: hold labels, list and show records, and store each decision."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bagwise._arrays.types import Columns, Positions
from bagwise.review.decisions import Decision, DecisionFile
from bagwise.review.records import Records

PAGE_ROWS = 50


class Session(ABC):
    """One review. Its public methods may be called from any thread."""

    def __init__(self, records: Records, file: DecisionFile) -> None:
        self.records, self.file = records, file
        self.lock = threading.RLock()
        self.labels = np.full(len(records), "", object)
        self._skipped: dict[int, None] = {}

    @abstractmethod
    def ranked(self) -> Positions:
        """Return the records that have no label, in the order in which to see them."""

    @abstractmethod
    def card(self, position: int) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return what ``card.html`` shows of a record, and the views of its neighbours."""

    @abstractmethod
    def scores(self) -> Columns:
        """Return the columns that an exported ranking has, with a row for every record."""

    @abstractmethod
    def _state(self) -> dict[str, Any]:
        """Return what the page shows of this kind of review."""

    @abstractmethod
    def _checked(self, label: str) -> str:
        """Return a label as it is to be stored, or refuse it."""

    def word_for(self, label: str) -> str:
        """Return how an exported table spells a label."""
        return label

    def close(self) -> None:
        """End any work in the background, and let go of the file."""
        with self.lock:
            self.file.close()

    def state(self) -> dict[str, Any]:
        """Return all that the page shows, but for the record itself."""
        with self.lock:
            queue = self.queue()
            absent = sum(
                bool(decision.label) and key not in self.records.position_of
                for key, decision in self.file.current.items()
            )
            return self._state() | {
                "noun": self.records.noun,
                "count": len(self.records),
                "left": len(queue),
                "next": self.row(int(queue[0])) if len(queue) else None,
                "absent": absent,
                "canUndo": bool(self.file.current),
            }

    def queue(self) -> Positions:
        """Return the ranking, with the skipped records at its end."""
        ranked, skipped = self.ranked(), np.array(list(self._skipped), np.int64)
        return np.append(ranked[~np.isin(ranked, skipped)], skipped[self.labels[skipped] == ""])

    def decided(self) -> Positions:
        """Return the records that have a label, in the order in which they got one."""
        found = (self.records.position_of.get(key) for key in self.file.current)
        own = np.array([at for at in found if at is not None], np.int64)
        order = np.append(np.setdiff1d(np.flatnonzero(self.labels != ""), own), own)
        return order[self.labels[order] != ""]

    def row(self, position: int) -> dict[str, Any]:
        """Describe one record for a list."""
        row = {name: self.records.columns[name][position] for name in ("key", "name", "title")}
        return row | {"label": self.labels[position]}

    def listing(self, view: str, query: str, label: str, first: int) -> dict[str, Any]:
        """Return a page of the ``history``, latest first, or of ``all`` records, best first."""
        with self.lock:
            positions = self.decided()[::-1]
            if view != "history":
                positions = np.append(self.ranked(), positions)
        positions = self.records.matching(query, positions)
        if label:
            positions = positions[self.labels[positions] == label]
        rows = list(map(self.row, positions[first : first + PAGE_ROWS].tolist()))
        return {"rows": rows, "total": len(positions), "pageRows": PAGE_ROWS}

    def decide(self, labels: Mapping[str, str]) -> None:
        """Store labels by key, as one step. An empty label takes an earlier one back."""
        with self.lock:
            names, titles, dois = (self.records.columns[n] for n in ("name", "title", "doi"))
            decisions = [
                Decision(key, names[at], titles[at], label and self._checked(label), dois[at])
                for (key, label), at in zip(
                    labels.items(), self.positions(list(labels)), strict=True
                )
            ]
            self.file.add(decisions)
            self._relabel(list(labels))

    def undo(self) -> dict[str, Any] | None:
        """Take back the last step, and return the record that it was about, if it was one."""
        with self.lock:
            keys = [decision.key for decision in self.file.undo()]
            self._relabel(keys)
            at = self.records.position_of.get(keys[0]) if len(keys) == 1 else None
            return None if at is None else self.row(at)

    def skip(self, keys: Sequence[str]) -> None:
        """Move records to the end of the queue, for as long as this session lasts."""
        with self.lock:
            for position in self.positions(keys):
                self._skipped.pop(position, None)
                self._skipped[position] = None

    def positions(self, keys: Sequence[str]) -> list[int]:
        """Return where these records are, or refuse a key that the data does not have."""
        if any(key not in self.records.position_of for key in keys):
            raise ValueError(f"That {self.records.noun} is no longer in the data. Reload the page.")
        return [self.records.position_of[key] for key in keys]

    def _relabel(self, keys: Sequence[str]) -> None:
        """Bring the labels of these keys up to date with the file."""
        for key in keys:
            if (at := self.records.position_of.get(key)) is not None:
                decision = self.file.current.get(key)
                self.labels[at] = decision.label if decision else self._label_in_data(at)

    def _label_in_data(self, position: int) -> str:
        return ""
