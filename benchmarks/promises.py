"""What the defaults promise, on bags of other sizes and on a rare class.

python benchmarks/promises.py [sizes] [rare]
"""

import sys
import warnings

import numpy as np
from accuracy import load

from bagwise import BagClassifier, BagwiseWarning, MIENMetric, OpenSetClassifier
from bagwise.evaluation import CrossValidation


def sizes():
    """Cut real test bags to their first instances, or to a random sample."""
    print(
        "| Set | Kept | Novel at 5%: first, sampled | The same for MIEN | Accuracy | Confidence |"
    )
    for name in ("bbc", "vowels", "birds", "scene"):
        data, rows, rng = load(name), [], np.random.default_rng(0)
        for split in CrossValidation(folds=2).splits(data):
            train = data.bags[split.train], data.labels[split.train]
            closed = BagClassifier().fit(*train)
            opened = OpenSetClassifier(false_novel_rate=0.05).fit(*train)
            mien = MIENMetric(false_novel_rate=0.05).fit(*train)
            for share in (1, 0.5, 0.25):
                cut = [bag[: max(1, round(share * len(bag)))] for bag in data.bags[split.test]]
                pairs = zip(data.bags[split.test], cut, strict=True)
                sampled = [rng.permutation(bag)[: len(part)] for bag, part in pairs]
                rates = [m.is_novel(each).mean() for m in (opened, mien) for each in (cut, sampled)]
                accuracy = closed.score(cut, data.labels[split.test])
                confidence = closed.predict_proba(cut).max(axis=1).mean()
                rows.append([share, *rates, accuracy, confidence])
        for row in np.reshape(rows, (2, 3, 7)).mean(axis=0):
            print(f"| {name} |", " | ".join(f"{each:.0%}" for each in row), "|", flush=True)


def rare():
    """Train on 200 bags of one class and 12 of another, 20 times."""

    def draw(counts, seed):
        y = np.repeat([0, 1], counts)
        return np.random.default_rng(seed).normal(size=(len(y), 4, 6)) + 0.4 * y[:, None, None], y

    test, truth = draw([500, 500], 99)
    print("| Model | Setting | Sensitivity | Specificity |")
    for kind in (BagClassifier, OpenSetClassifier):
        weights = [{"class_weight": value} for value in (None, "auto", "balanced")]
        for setting in [*weights, {"sensitivity": {1: 0.9}}]:
            models = (kind(**setting).fit(*draw([200, 12], seed)) for seed in range(20))
            right = np.mean([model.predict(test) == truth for model in models], axis=0)
            shares = f"{right[500:].mean():.0%} | {right[:500].mean():.0%}"
            print(f"| {kind.__name__} | {setting} | {shares} |", flush=True)


warnings.simplefilter("ignore", BagwiseWarning)
for check in (sizes, rare):
    if check.__name__ in sys.argv or len(sys.argv) == 1:
        check()
