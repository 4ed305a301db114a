"""`adapt` on awkward batches and at new hospitals: python benchmarks/batches.py [CHECK]...

The checks are awkward and hospitals; the default is both.
BAGWISE_DATA names the folder whose bags/ holds the data sets as .npz files.
"""

import os
import sys
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from accuracy import load

from bagwise import OpenSetClassifier, discover_classes
from bagwise._runtime.messages import BagwiseWarning
from bagwise.evaluation import NovelClassProtocol
from bagwise.metrics import open_set_f1

SETS = ["corel_blobs", "reuters", "scene", "bbc", "birds", "needle"]
HIDDEN_CLASSES, HOSPITAL_RUNS = 2, 6


def print_means(rows):
    for name, runs in rows.items():
        print(f"| {name} |", " | ".join(f"{100 * mean:.0f}" for mean in np.mean(runs, axis=0)), "|")


def awkward_batches(data, split, rng):
    """Yield each case's name, its model, and the positions of its batch."""
    y, train, test = data.labels, split.train, split.test
    model = OpenSetClassifier().fit(data.bags[train], y[train])
    is_known = np.isin(y[test], model.classes_)
    known, new = rng.permutation(test[is_known]), rng.permutation(test[~is_known])
    yield "Nothing new", model, known
    is_kept = (y[known] == rng.choice(model.classes_)) | (rng.random(len(known)) < 0.05)
    yield "Nothing new, and mostly one class", model, known[is_kept]
    yield "30 bags, 6 of them new", model, np.r_[known[:24], new[:6]]
    few = np.concatenate([rng.permutation(train[y[train] == name])[:8] for name in model.classes_])
    yield "The model has 8 bags a class", OpenSetClassifier().fit(data.bags[few], y[few]), test


def awkward():
    """Print the accuracy and the false-novel rate, bag by bag and then after adapting."""
    rows, rng = defaultdict(list), np.random.default_rng(0)
    for data in map(load, SETS):
        for split in list(NovelClassProtocol(repeats=1).splits(data))[:HIDDEN_CLASSES]:
            for name, model, batch in awkward_batches(data, split, rng):
                bags, is_known = data.bags[batch], np.isin(data.labels[batch], model.classes_)
                truth, row = np.where(is_known, data.labels[batch], "novel"), []
                for answers in (model.predict(bags), model.adapt(bags).transduction_):
                    row += [np.mean(answers == truth), np.mean(answers[is_known] == "novel")]
                rows[name].append(row)
    print_means(rows)


def hospitals():
    """Hide a class and a third of the hospitals; print false-novel rate, novel recall and F1."""
    data, rows, n_offered = load("tcga_types"), defaultdict(list), 0
    with np.load(Path(os.environ["BAGWISE_DATA"], "bags", "tcga_types.npz")) as file:
        sites = file["column_site"]
    bags, y, names = data.bags.replace(sites=sites), data.labels, np.unique(sites)
    for run, hidden in enumerate(np.unique(y)[:HOSPITAL_RUNS]):
        is_new = np.isin(sites, np.random.default_rng(run).permutation(names)[: len(names) // 3])
        is_test = is_new | (y == hidden)
        model = OpenSetClassifier(false_novel_rate=0.1).fit(bags[~is_test], y[~is_test])
        batch, truth = bags[is_test], y[is_test]
        ways = {"Bag by bag": model.predict(batch), "Adapted": model.adapt(batch).transduction_}
        for name, answers in ways.items():
            shares = [
                np.mean(answers[(truth == hidden) == is_hidden] == "novel") for is_hidden in (0, 1)
            ]
            rows[name].append([*shares, open_set_f1(truth, answers, model.classes_)])
        n_offered += bool(discover_classes(model, batch[truth != hidden]).groups)
    print_means(rows)
    print(f"Without the hidden class, discover offers a class in {n_offered} of {HOSPITAL_RUNS}.")


def main():
    checks = {check.__name__: check for check in (awkward, hospitals)}
    if not set(sys.argv[1:]) <= set(checks):
        sys.exit(__doc__)
    warnings.simplefilter("ignore", BagwiseWarning)
    for name in sys.argv[1:] or checks:
        checks[name]()


if __name__ == "__main__":
    main()
