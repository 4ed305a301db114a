"""Simulate real systematic reviews: python benchmarks/screening.py [--seeds 10] [SET]...

BAGWISE_DATA names the folder whose screening/ holds a table of title, abstract and label for each
review. ASReview's default model runs beside ours, from the same starts, if it is installed.
"""

import argparse
import os
import warnings
from contextlib import chdir
from importlib.util import find_spec
from pathlib import Path
from tempfile import gettempdir
from time import process_time

import numpy as np

from bagwise import BagwiseWarning, Screening, read_bags
from bagwise.encoders.originals import texts_of
from bagwise.screening.simulation import Search, known_at_start, round_size, simulate_searches

SETS = ["nsaids", "triptans", "adhd", "ppi", "kitchenham", "nudging"]


def asreview_searches(bags, truth, seeds):
    """Drive ASReview's own learning cycle through the same rounds. It gives no advice to stop."""
    import pandas as pd

    with chdir(gettempdir()):  # importing it writes a cache into the working folder
        from asreview import ActiveLearningCycle
        from asreview.models.models import get_ai_config

        cycle = ActiveLearningCycle.from_meta(get_ai_config()["value"])
    records = [text.partition("\n\n")[::2] for text in texts_of(bags)]
    features = cycle.transform(pd.DataFrame(records, columns=["title", "abstract"]))
    for seed in seeds:
        read, started, rounds = known_at_start(truth, seed), process_time(), 0
        while truth[unread := np.setdiff1d(np.arange(len(truth)), read)].any():
            order = cycle.fit(features[read], truth[read].astype(int)).rank(features[unread])
            read, rounds = np.append(read, unread[order[: round_size(len(truth))]]), rounds + 1
        seconds = (process_time() - started) / rounds
        yield Search(seed, truth[np.append(read, unread)], len(truth), seconds)


def promises(bags, truth, seeds):
    """Check the strict bound in every round, and the depth that round one advises."""
    screening, measures = Screening(bags), []
    for seed in seeds:
        screening.forget(np.arange(len(bags)))
        read, holds, first = known_at_start(truth, seed), [], None
        while True:
            screening.record(read, truth[read])
            ranking = screening.ranking()
            first, left = first or ranking, truth[ranking.positions].sum()
            holds.append(ranking.most_remaining >= left)
            if not ranking.progress.read_to_be_sure:
                break
            read = ranking.positions[: round_size(len(truth))]
        depth = first.progress.read_next
        measures.append(
            {
                "bound holds in every round": all(holds),
                "read until the bound shows 95%": 1 - len(ranking.positions) / len(truth),
                "depth advised in round one": depth / len(truth),
                "hits within it": truth[first.positions[:depth]].sum() / (truth.sum() - 2),
            }
        )
    return measures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--promises", action="store_true", help="also check the strict bound")
    options = parser.parse_args()
    warnings.simplefilter("ignore", BagwiseWarning)
    seeds, runs = range(options.first_seed, options.first_seed + options.seeds), {}
    for name in options.sets:
        path = Path(os.environ["BAGWISE_DATA"], "screening", f"{name}.csv")
        (words, labels), (embedded, _) = read_bags(path, encoder="tfidf"), read_bags(path)
        truth = np.isin(labels, ["include", "1"])
        searches = {
            "default": simulate_searches(embedded, truth, seeds),
            "tfidf": simulate_searches(words, truth, seeds),
        }
        if find_spec("asreview"):
            searches["ASReview"] = asreview_searches(words, truth, seeds)
        for method, own in searches.items():
            runs.setdefault(method, []).append([search.measures for search in own])
        if options.promises:
            runs.setdefault("default's bound", []).append(promises(embedded, truth, seeds[:3]))
    print("| | |", " | ".join(options.sets), "| Mean |")
    for method, by_set in runs.items():
        for measure in by_set[0][0]:
            if "stop" in measure and method == "ASReview":
                continue
            means = [np.mean([run[measure] for run in own]) for own in by_set]
            form = "{:.3f}" if measure == "seconds_a_round" else "{:.1%}"
            cells = " | ".join(map(form.format, [*means, np.mean(means)]))
            print(f"| {method} | {measure.replace('_', ' ')} | {cells} |")


if __name__ == "__main__":
    main()
