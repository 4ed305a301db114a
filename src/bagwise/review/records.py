"""The bags under review, as their reader knows them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from bagwise._arrays.types import Columns, Positions
from bagwise.bags import Bags
from bagwise.encoders.documents import title_of
from bagwise.encoders.originals import content_key, originals_of, texts_of
from bagwise.review.decisions import Decision
from bagwise.screening.records import content_keys, noun_of
from bagwise.tables.column_names import name_key

DETAILS = ("title", "doi", "authors", "year", "journal", "batch")


@dataclass(frozen=True)
class Records:
    """`columns` has each bag's ``key``, ``name``, ``text`` and ``original``, and the `DETAILS`."""

    noun: str
    columns: Columns

    @classmethod
    def of(cls, bags: Bags, details: Columns) -> Self:
        """Describe `bags`. `details` is `Contents.records`."""
        texts = texts_of(bags) or [""] * len(bags)
        given = {name: details.get(name, [""] * len(bags)) for name in DETAILS}
        titles = [own or title_of(text) for own, text in zip(given["title"], texts, strict=True)]
        own: dict[str, list[Any]]
        own = {"key": content_keys(bags), "name": bags.ids.tolist(), "text": texts, "title": titles}
        own["original"] = originals_of(bags) or [""] * len(bags)
        return cls(noun_of(bags), {name: np.array(v, object) for name, v in (given | own).items()})

    def __len__(self) -> int:
        return len(self.columns["key"])

    @cached_property
    def position_of(self) -> dict[str, int]:
        """Each record's position, by its key."""
        return {key: at for at, key in enumerate(self.columns["key"].tolist())}

    def following(self, decisions: Mapping[str, Decision]) -> Self:
        """Give each paper the key of its earlier decision, if it has the title and the id or DOI.

        Its own key changes when another database's wording takes its place, and copies of one text
        exchange theirs when they are sorted.
        """
        keys, names, titles, dois = (self.columns[n] for n in ("key", "name", "title", "doi"))
        keys, holder = keys.copy(), dict(self.position_of)
        astray = [
            each
            for key, each in decisions.items()
            if key not in holder or names[holder[key]] != each.name
        ]
        if not astray:
            return self
        papers = [
            (paper, at)
            for at, fields in enumerate(zip(names, dois, titles, strict=True))
            for paper in _identities(*fields)
        ]
        counts = Counter(paper for paper, _ in papers)
        places = {paper: at for paper, at in papers if counts[paper] == 1}
        for each in astray:
            found = (places.get(paper) for paper in _identities(each.name, each.doi, each.title))
            if (at := next((at for at in found if at is not None), None)) is None:
                continue
            own, other = keys[at], holder.get(each.key)
            if _content(own) == _content(each.key) or (other is None and own not in decisions):
                del holder[own]
                if other is not None:
                    keys[other], holder[own] = own, other
                keys[at], holder[each.key] = each.key, at
        return replace(self, columns=self.columns | {"key": keys})

    def check_unchanged(self, position: int) -> None:
        """Refuse a record whose file now holds something else, which a reader would judge."""
        original, key = self.columns["original"][position], self.columns["key"][position]
        if isinstance(original, Path) and content_key(original) != _content(key):
            raise ValueError(f"{original} has changed since this review was started.")

    def byline(self, position: int) -> str:
        """Return a record's authors, year, journal, DOI and batch, as far as they are known."""
        shown = ("authors", "year", "journal", "doi", "batch")
        authors, *rest = (self.columns[name][position] for name in shown)
        names = authors.split("; ")
        shortened = f"{'; '.join(names[:3])} and others" if len(names) > 4 else authors
        return " · ".join(filter(None, [shortened, *rest]))

    def matching(self, query: str, positions: Positions) -> Positions:
        """Keep those of `positions` whose name, text or details hold every word of `query`."""
        for word in query.split():
            pattern = "(?i)" + pl.escape_regex(word)
            positions = positions[self._searched[positions].str.contains(pattern).to_numpy()]
        return positions

    @cached_property
    def _searched(self) -> pl.Series:
        fields = [self.columns[name] for name in ("name", "text", "authors", "doi")]
        return pl.Series([" ".join(each) for each in zip(*fields, strict=True)], dtype=pl.String)


def _identities(name: str, doi: str, title: str) -> list[tuple[str, str]]:
    return [(own, name_key(title)) for own in dict.fromkeys([doi, name]) if own and title]


def _content(key: str) -> str:
    """Drop the number of a copy."""
    return key.partition("-")[0]
