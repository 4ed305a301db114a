"""Simulate searches on labelled data, to see how much reading they save."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from time import process_time
from typing import Any

import numpy as np

from bagwise._arrays.types import Columns, Mask, Positions
from bagwise._runtime.messages import BagwiseWarning, track
from bagwise.bags import Bags
from bagwise.screening.screening import Screening

RECALL = 0.95
N_KNOWN = 2  # of each kind, at the start
_SMALLEST_ROUND, _MOST_ROUNDS = 25, 200


@dataclass(frozen=True)
class Search:
    """One simulated search. `is_hit` follows the order of reading, and has every bag."""

    seed: int
    is_hit: Mask
    n_read_at_stop: int
    seconds_a_round: float

    @property
    def measures(self) -> dict[str, float]:
        """Shares of the bags read and of the hits found. The known bags count as read."""
        found = np.cumsum(self.is_hit)
        read = (1 + int(np.searchsorted(found, math.ceil(RECALL * found[-1])))) / len(found)
        found_at_stop = float(found[self.n_read_at_stop - 1] / found[-1])
        return {
            "read_to_find_95": read,
            "work_saved": RECALL - read,
            "read_at_stop": self.n_read_at_stop / len(found),
            "found_at_stop": found_at_stop,
            "stop_reached_95": float(found_at_stop >= RECALL),
            "seconds_a_round": self.seconds_a_round,
        }


def round_size(n_bags: int) -> int:
    """Return how many bags are read between two rankings."""
    return max(_SMALLEST_ROUND, n_bags // _MOST_ROUNDS)


def known_at_start(truth: Mask, seed: int) -> Positions:
    """Draw the positions of the hits and the rejections with which a search begins."""
    rng = np.random.default_rng(seed)
    sides = [np.flatnonzero(side) for side in (truth, ~truth)]
    if min(map(len, sides)) <= N_KNOWN:
        raise ValueError(
            f"A simulated search needs more than {N_KNOWN} hits and {N_KNOWN} other bags, but "
            f"this data has {len(sides[0]):,} and {len(sides[1]):,}."
        )
    return np.concatenate([rng.choice(side, N_KNOWN, replace=False) for side in sides])


def simulate_searches(
    bags: Bags, truth: Mask, seeds: range, estimator: Any = None
) -> Iterator[Search]:
    """For each seed, read from the top until every hit is found and the advice is to stop."""
    screening = Screening(bags, estimator=estimator)
    for seed in track(seeds, "Simulating searches"):
        screening.forget(np.arange(len(bags)))
        with warnings.catch_warnings(action="ignore", category=BagwiseWarning):  # of few hits
            search = _search(screening, truth, seed)
        yield search


def _search(screening: Screening, truth: Mask, seed: int) -> Search:
    read, stop, seconds = known_at_start(truth, seed), 0, []
    while True:
        started = process_time()
        screening.record(read, truth[read])
        ranking = screening.ranking()
        seconds.append(process_time() - started)
        if ranking.can_stop and not stop:
            stop = len(read)
        if stop and not truth[ranking.positions].any():
            order = np.append(read, ranking.positions)
            return Search(seed, truth[order], stop, float(np.mean(seconds)))
        read = np.append(read, ranking.positions[: round_size(len(truth))])


Searches = Mapping[tuple[str, str], Sequence[Search]]
"""The repeats of a search, by the names of the data and of the method."""


def search_table(searches: Searches) -> Columns:
    """Return a row for each search."""
    rows = [
        _names(key, search) | {"seed": search.seed} | search.measures
        for key, repeats in searches.items()
        for search in repeats
    ]
    return _columns(rows)


def summary_table(searches: Searches) -> Columns:
    """Return a row of means for each data set and method."""
    return _columns([_names(key, own[0]) | _means(own) for key, own in searches.items()])


def describe(searches: Searches) -> str:
    """Say for each method what reading it took, and how well the advice to stop did."""
    methods, lines = list(dict.fromkeys(method for _, method in searches)), []
    for method in methods:
        own = [
            search for key, repeats in searches.items() if key[1] == method for search in repeats
        ]
        means, subject = _means(own), f"With {method}, finding" if methods[1:] else "Finding"
        lines.append(
            f"{subject} {RECALL:.0%} of the hits took {means['read_to_find_95']:.1%} of the "
            f"reading, where a random order takes about {RECALL:.0%}. The advice to stop came "
            f"after {means['read_at_stop']:.0%}, with {means['found_at_stop']:.1%} of the hits "
            f"found; {round(means['stop_reached_95'] * len(own))} of the {len(own)} searches had "
            f"found {RECALL:.0%} by then."
        )
    return "\n".join(lines)


def _names(key: tuple[str, str], search: Search) -> dict[str, Any]:
    counts = {"records": len(search.is_hit), "hits": int(search.is_hit.sum())}
    return {"data": key[0], "method": key[1]} | counts


def _means(searches: Sequence[Search]) -> dict[str, float]:
    measures = _columns([search.measures for search in searches])
    return {name: float(values.mean()) for name, values in measures.items()}


def _columns(rows: Sequence[Mapping[str, Any]]) -> Columns:
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    return {name: v.round(4) if v.dtype.kind == "f" else v for name, v in columns.items()}
