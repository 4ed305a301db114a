"""The file that holds a review's decisions."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

_APPLICATION_ID = 0x42616757  # "BagW"
_FIRST_SCHEMA = f"""
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE decisions (
    step INTEGER NOT NULL,
    key TEXT NOT NULL,
    name TEXT NOT NULL,
    title TEXT NOT NULL,
    label TEXT NOT NULL,
    time TEXT NOT NULL,
    undone INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX by_step ON decisions (step);
CREATE INDEX by_key ON decisions (key);
PRAGMA application_id = {_APPLICATION_ID};
"""
# A file of format n has had the first n of these. Add to them, and never change one.
_MIGRATIONS = (_FIRST_SCHEMA, "ALTER TABLE decisions ADD COLUMN doi TEXT NOT NULL DEFAULT '';")
_STANDING = "SELECT key, name, title, label, doi FROM decisions WHERE NOT undone"


class Decision(NamedTuple):
    """A label for the bag whose content has this `key`. An empty label clears an earlier one."""

    key: str
    name: str
    title: str
    label: str
    doi: str = ""


class DecisionFile:
    """An SQLite log of decisions, to which rows are only added. Use it from one thread at a time.

    A step is what one action decided, such as all members of a new class. `current` maps each key
    to its latest decision that was not undone, in the order in which the keys were first decided.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.exists():
            path.touch(mode=0o600)  # it holds the token of the page
        try:
            self._database = sqlite3.connect(path, check_same_thread=False)
            self._prepare()
            rows = self._database.execute(f"{_STANDING} ORDER BY rowid")
            self.current = {row[0]: Decision(*row) for row in rows}
        except sqlite3.Error as error:
            raise ValueError(f"Cannot use {path} for a review's decisions: {error}.") from error

    def add(self, decisions: Iterable[Decision]) -> None:
        """Store one step. When this returns, it is on the disk."""
        added, now = list(decisions), datetime.now(UTC).isoformat(timespec="seconds")
        with self._writing() as database:
            (step,) = database.execute("SELECT 1 + ifnull(max(step), 0) FROM decisions").fetchone()
            database.executemany(
                "INSERT INTO decisions (step, time, key, name, title, label, doi) "
                "VALUES (?, ?, ?, ?, ?, ?, ?)",
                [(step, now, *decision) for decision in added],
            )
        self.current |= {decision.key: decision for decision in added}

    def undo(self) -> list[Decision]:
        """Take back the latest step that still stands, and return what it had decided."""
        latest = "(SELECT step FROM decisions WHERE NOT undone ORDER BY step DESC LIMIT 1)"
        with self._writing() as database:
            rows = database.execute(f"{_STANDING} AND step = {latest}")
            undone = [Decision(*row) for row in rows]
            database.execute(f"UPDATE decisions SET undone = 1 WHERE step = {latest}")
        for key, *_ in undone:
            found = self._database.execute(f"{_STANDING} AND key = ? ORDER BY rowid DESC", [key])
            if row := found.fetchone():
                self.current[key] = Decision(*row)
            else:
                del self.current[key]
        return undone

    def setting(self, name: str, default: Any = None) -> Any:
        """Return what `keep` stored under `name`."""
        row = self._database.execute("SELECT value FROM settings WHERE name = ?", [name]).fetchone()
        return json.loads(row[0]) if row else default

    def keep(self, **settings: Any) -> None:
        """Store plain values."""
        rows = [(name, json.dumps(value)) for name, value in settings.items()]
        with self._writing() as database:
            database.executemany("INSERT OR REPLACE INTO settings VALUES (?, ?)", rows)

    def close(self) -> None:
        """Let go of the file."""
        self._database.close()

    def _prepare(self) -> None:
        def ask(question: str) -> int:
            return self._database.execute(question).fetchone()[0]

        self._database.execute("PRAGMA synchronous = EXTRA")
        has_tables = ask("SELECT count(*) FROM sqlite_master")
        if has_tables and ask("PRAGMA application_id") != _APPLICATION_ID:
            raise sqlite3.DatabaseError("it is another program's database")
        if (version := ask("PRAGMA user_version")) > len(_MIGRATIONS):
            raise sqlite3.DatabaseError("a later release of bagwise wrote it, so upgrade bagwise")
        for number, script in enumerate(_MIGRATIONS[version:], start=version + 1):
            self._database.executescript(f"BEGIN; {script} PRAGMA user_version = {number}; COMMIT;")

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._database:
                yield self._database
        except sqlite3.Error as error:
            raise OSError(f"{self.path} could not be written: {error}.") from error
