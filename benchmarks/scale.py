"""Time and memory from 100,000 to 1,000,000 instances: python benchmarks/scale.py [ESTIMATOR...]"""

import sys
import time

import numpy as np
from sklearn.metrics import roc_auc_score
from timing import in_fresh_process, peak_gigabytes, planted_bags

import bagwise
from bagwise.base import PUEstimator

ESTIMATORS = ("OpenSetClassifier", "BagClassifier", "PUClassifier", "MIENMetric", "MILBLE")


def fit_and_check(model, train, y, test, truth):
    """Return the fit's CPU seconds and how good it is. For PU, half of class 0 is marked."""
    is_pu = isinstance(model, PUEstimator)
    marks = (y == 0) & (np.cumsum(y == 0) % 2 == 0)
    start = time.process_time()
    model.fit(train, marks if is_pu else y)
    seconds = time.process_time() - start
    if is_pu:
        return seconds, f"AUC {roc_auc_score(truth == 0, model.decision_function(test)):.3f}"
    return seconds, f"accuracy {np.mean(model.class_scores(test).argmax(axis=1) == truth):.3f}"


def measure(name, n_bags):
    train, y = planted_bags([20] * n_bags, 200, n_classes=5)
    test, truth = planted_bags([20] * 500, 200, n_classes=5, seed=1)
    seconds, quality = fit_and_check(getattr(bagwise, name)(), train, y, test, truth)
    return seconds, quality, peak_gigabytes(), train.instances.nbytes / 1e9


def main():
    for name in sys.argv[1:] or ESTIMATORS:
        small = in_fresh_process(measure, name, 5_000)[0]
        large, quality, peak, data = in_fresh_process(measure, name, 50_000)
        print(
            f"{name}: {small:.1f}, then {large:.1f} CPU seconds ({large / small:.1f} times); "
            f"{quality}; peak {peak:.2f} GB with {data:.2f} GB of data",
            flush=True,
        )


if __name__ == "__main__":
    main()
