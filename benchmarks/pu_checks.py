"""PUClassifier beyond accuracy: python benchmarks/pu_checks.py [CHECK]...

The checks are interval, explanations, none, rare and chance; the default is all.
BAGWISE_DATA names the folder whose bags/ holds the data sets as .npz files.
"""

import os
import sys
import warnings
from functools import cache
from pathlib import Path

import numpy as np
from accuracy import PU_TASKS, load

from bagwise import MILBLE, PUSKC, PUClassifier
from bagwise._runtime.messages import BagwiseWarning
from bagwise.datasets import make_digit_bags
from bagwise.evaluation import PUProtocol

KEY_TASKS = ["haystack:trouser", "haystack4:bag"]


@cache
def fits(task):
    """List each split of the PU protocol, its fold, and a model that estimated the prior."""
    dataset, protocol = load(task), PUProtocol()
    folds = [(split, protocol.fold(dataset, split)) for split in protocol.splits(dataset)]
    return [(split, fold, PUClassifier().fit(fold.train, fold.targets)) for split, fold in folds]


def interval():
    """See how often the prior's interval covers it, where the marks are separable."""
    covered, widths = [], []
    every_fit = [each for task in [*PU_TASKS, *KEY_TASKS] for each in fits(task)]
    for _, fold, model in every_fit:
        if model.separable_:
            low, high = model.prior_interval_
            covered.append(low <= fold.train_labels[fold.targets == 0].mean() <= high)
            widths.append(high - low)
    print(
        f"Separable in {len(covered)} of {len(every_fit)} splits; there the "
        f"interval covers the prior in {np.mean(covered):.0%}, mean width {np.mean(widths):.2f}"
    )


def explanations():
    """Use the positive test bags that are called positive and have more than two instances."""
    rng = np.random.default_rng(0)
    for task in (*KEY_TASKS, "needle:horses", "birds:CBCH"):
        name, positive = task.split(":")
        with np.load(Path(os.environ["BAGWISE_DATA"], "bags", f"{name}.npz")) as file:
            kinds = file["instance_y"]  # the haystacks mark keys with 1, the others by class
            is_key = np.split(
                kinds == (1 if task in KEY_TASKS else positive), file["offsets"][1:-1]
            )
        rows = []
        for split, fold, model in fits(task):
            before, scores = model.decision_function(fold.test), model.instance_scores(fold.test)
            for i in np.flatnonzero(fold.test_labels & (before > 0) & (fold.test.sizes > 2)):
                bag, keys, order = fold.test[i], is_key[split.test[i]], np.argsort(-scores[i])
                after = model.decision_function([bag[order[2:]], rng.permutation(bag)[2:]])
                rows.append([keys[order[0]], keys.mean(), *(before[i] - after), model.separable_])
        rows = np.array(rows)
        hits, chance, top, random, _ = rows.mean(axis=0)
        print(
            f"{task}, {len(rows)} bags: top instance is a key in {hits:.0%} (chance {chance:.0%}, "
            f"separable fits {rows[rows[:, -1] > 0, 0].mean():.0%}); "
            f"removing two lowers the score by {top:.2f} (top) and {random:.2f} (random)"
        )


def none():
    """Mark 30 bags of each class in turn, beside 400 bags of the others, twice."""
    for name in ("scene", "reuters", "corel_blobs", "bbc"):
        data, counts, rng = load(name), [], np.random.default_rng(0)
        for label in np.repeat(np.unique(data.labels)[:5], 2):
            is_own = data.labels == label
            own, others = (rng.permutation(np.flatnonzero(side)) for side in (is_own, ~is_own))
            model = PUClassifier().fit(
                data.bags[np.r_[own[:30], others[:400]]], np.arange(430) < 30
            )
            counts.append(int(model.predict(data.bags[others[400:800]]).sum()))
        print(f"{name}: of 400 further negatives, called positive: {sorted(counts)}")


def rare():
    """Hide 0 or 40 bags of each digit among 2,000 bags of the others, and label 20."""
    bags, y = make_digit_bags(2460, digits=range(6))
    for n_hidden in (0, 40):
        counts = []
        for digit in np.unique(y):
            own, others = np.flatnonzero(y == digit), np.flatnonzero(y != digit)
            chosen = np.concatenate([own[: 20 + n_hidden], others[: 2000 - n_hidden]])
            called = (
                PUClassifier().fit(bags[chosen], np.arange(2020) < 20).held_out_scores_[20:] > 0
            )
            counts.append(f"{called.sum()} ({called[:n_hidden].sum()})")
        print(f"{n_hidden} hidden; called positive (rightly): {', '.join(counts)}")


def chance():
    """Mark 20 of 120 bags of noise, 100 times."""
    for kind in (PUClassifier, MILBLE, PUSKC):
        samples = (np.random.default_rng(seed).normal(size=(120, 4, 10)) for seed in range(100))
        share = np.mean([kind().fit(bags, np.arange(120) < 20).separable_ for bags in samples])
        print(f"{kind.__name__} calls random marks separable in {share:.1%} of runs")


def main():
    checks = {check.__name__: check for check in (interval, explanations, none, rare, chance)}
    if not set(sys.argv[1:]) <= set(checks):
        sys.exit(__doc__)
    warnings.simplefilter("ignore", BagwiseWarning)
    for name in sys.argv[1:] or checks:
        checks[name]()


if __name__ == "__main__":
    main()
