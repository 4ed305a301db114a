"""Time and memory on large data of every shape: python benchmarks/scale.py [SHAPE...]

The files of "files-10m" take 4 GB of the temporary folder while it runs.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from timing import in_fresh_process, peak_gigabytes, planted_bags, quality, timed_fit

import bagwise


def as_list(n_bags, seed, _folder):
    bags, y = planted_bags([20] * n_bags, 200, n_classes=5, seed=seed)
    return list(bags), y


def in_files(n_bags, seed, folder):
    (folder := folder / str(seed)).mkdir()
    for start in range(0, n_bags, 50):
        bags, _ = planted_bags([1000] * 50, 200, n_classes=5, seed=[seed, start])
        for number, bag in enumerate(bags, start):
            np.save(folder / f"{number:05}.npy", bag.astype(np.float16))
    return bagwise.read_bags(folder)[0], np.arange(n_bags) % 5


def dense(smallest, largest, width, n_classes, n_bags, seed, _folder):
    sizes = np.random.default_rng(seed).integers(smallest, largest + 1, n_bags)
    return planted_bags(sizes, width, n_classes, seed=seed)


def sparse_counts(size, n_bags, seed, _folder):
    """60 of 20,000 counts a row; 5% of the rows of every other bag have 10 marker genes."""
    rng, y = np.random.default_rng(seed), np.arange(n_bags) % 2
    bags = []
    for label in y:
        columns = rng.integers(20_000, size=(size, 60))
        columns[: label * size // 20, :10] = np.arange(10)
        counts = rng.integers(1, 6, columns.size).astype(np.float32)
        rows = np.repeat(np.arange(size), 60)
        bags.append(sparse.csr_array((counts, (rows, columns.ravel())), (size, 20_000)))
    return bags, y


# The maker, and the numbers of training and of test bags.
SHAPES = {
    "list-100k": (as_list, 5_000, 500),
    "list-1m": (as_list, 50_000, 500),
    "files-1m": (in_files, 1_000, 50),
    "files-10m": (in_files, 10_000, 50),
    "tiny-bags": (partial(dense, 1, 3, 50, 5), 100_000, 2_000),
    "many-bags": (partial(dense, 5, 5, 300, 5), 6_000, 500),
    "wide-bags": (partial(dense, 5, 5, 1_024, 5), 6_000, 500),
    "many-classes": (partial(dense, 3, 3, 50, 1_000), 10_000, 1_000),
    "sparse": (partial(sparse_counts, 1_000), 50, 20),
    "cells": (partial(sparse_counts, 4_000), 50, 10),
    "cohort": (partial(dense, 1_000, 1_000, 128, 3), 180, 30),
}


def measure(name, shape):
    make, n_training, n_test = SHAPES[shape]
    model = getattr(bagwise, name)()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        fit = timed_fit(model, *make(n_training, 0, folder))
        peak = peak_gigabytes()
        bagwise.save_model(model, folder / "model")
        size = (folder / "model").stat().st_size / 1e6
        found = quality(model, *make(n_test, 1, folder))
    return f"{name}, {shape}: {fit}; peak {peak:.2f} GB; file {size:.1f} MB; {found}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(SHAPES))
    parser.add_argument("--estimator", default="OpenSetClassifier")
    options = parser.parse_args()
    for shape in options.shapes or SHAPES:
        print(in_fresh_process(measure, options.estimator, shape), flush=True)


if __name__ == "__main__":
    main()
