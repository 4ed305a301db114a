"""Simulate the share of known bags that OpenSetClassifier calls novel, beside the promised share.

    python benchmarks/false_novel_rate.py [--runs 100]

Every run draws new classes, training bags and test bags; with patients, test patients are new too.
"""

import argparse
import warnings

import numpy as np

from bagwise import Bags, BagwiseWarning, OpenSetClassifier

N_FEATURES = 20
RATES = ("auto", 0.1, 0.05)

# Each is (patients in each class, bags per patient, how alike a patient's bags are, parameters).
SCENARIOS = {
    "4 classes of 30 bags": ([30] * 4, 1, 0, {}),
    "2 classes of 40 bags": ([40] * 2, 1, 0, {}),
    "3 classes of 10 bags": ([10] * 3, 1, 0, {}),
    "classes of 60, 30 and 10 bags": ([60, 30, 10], 1, 0, {}),
    "36 patients, 4 similar bags each": ([12] * 3, 4, 0.5, {}),
    "36 patients, 4 near copies each": ([12] * 3, 4, 0.99, {}),
    "4 classes of 45 bags, 128 landmarks": ([45] * 4, 1, 0, {"landmarks": 128}),
    "3 classes of 30 bags, 128 landmarks": ([30] * 3, 1, 0, {"landmarks": 128}),
}


def draw(centres, patients, per_patient, likeness, rng):
    """Make bags of two keys near their class's centre and four background instances."""
    classes = np.repeat(np.arange(len(centres)), patients)
    shared = rng.normal(size=(len(classes), 1, 6, N_FEATURES))
    own = rng.normal(size=(len(classes), per_patient, 6, N_FEATURES))
    instances = np.sqrt(likeness) * shared + np.sqrt(1 - likeness) * own
    instances[:, :, :2] += centres[classes, None, None]
    groups = np.repeat(np.arange(len(classes)), per_patient)
    return Bags(instances.reshape(-1, 6, N_FEATURES), groups=groups), classes[groups]


def run(patients, per_patient, likeness, parameters, seed):
    """Return the false-novel rate for each of RATES; NaN where the rate is refused."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(len(patients), N_FEATURES))
    model = OpenSetClassifier(**parameters).fit(
        *draw(centres, patients, per_patient, likeness, rng)
    )
    test, _ = draw(centres, np.multiply(patients, 400 // sum(patients)), 1, likeness, rng)
    novelty, measured = model.novelty_score(test), []
    for rate in RATES:
        try:
            measured.append(np.mean(novelty > model.set_false_novel_rate(rate).threshold_))
        except ValueError:
            measured.append(np.nan)
    return measured


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    runs = parser.parse_args().runs
    warnings.simplefilter("ignore", BagwiseWarning)
    print(f"{'percent called novel':42}", *(f"{rate!s:>11}" for rate in RATES), " refused")
    for name, scenario in SCENARIOS.items():
        measured = 100 * np.array([run(*scenario, seed) for seed in range(runs)])
        means, errors = np.nanmean(measured, 0), np.nanstd(measured, 0) / np.sqrt(runs)
        cells = (f"{mean:5.1f} ± {error:3.1f}" for mean, error in zip(means, errors, strict=True))
        print(f"{name:42}", *cells, f"{np.isnan(measured).sum():8}", flush=True)


if __name__ == "__main__":
    main()
