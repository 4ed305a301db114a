"""Slide files larger than the memory used: python benchmarks/slides.py FOLDER [ESTIMATOR...]

Writes 200 training and 40 test slides of 5,000 x 1,024 to FOLDER (5.7 GB), unless they are there.
On each side one slide has 100,000 patches. Only 1% of a slide's patches show its class.
"""

import sys
from pathlib import Path

import numpy as np
from scale import fit_and_check
from timing import in_fresh_process, peak_gigabytes

import bagwise

WIDTH, N_TISSUES, N_CLASSES, KEY_SHARE = 1024, 12, 3, 0.01


def write_slides(folder, n_slides, seed):
    """Each slide mixes the common tissues in shares of its own, which say nothing of its class."""
    centres = np.random.default_rng(99).standard_normal((N_TISSUES + N_CLASSES, WIDTH), "f4")
    rng = np.random.default_rng(seed)
    folder.mkdir(parents=True)
    for number in range(n_slides):
        size = 100_000 if number == 0 else 5_000
        kinds = rng.choice(N_TISSUES, size, p=rng.dirichlet(np.ones(N_TISSUES)))
        kinds[rng.choice(size, int(KEY_SHARE * size), replace=False)] = (
            N_TISSUES + number % N_CLASSES
        )
        np.save(
            folder / f"{number:03}.npy", centres[kinds] + rng.standard_normal((size, WIDTH), "f4")
        )


def measure(name, folder):
    train, test = (bagwise.read_bags(folder / side)[0] for side in ("train", "test"))
    y, truth = (bags.ids.astype(int) % N_CLASSES for bags in (train, test))
    seconds, quality = fit_and_check(getattr(bagwise, name)(), train, y, test, truth)
    peak = peak_gigabytes()
    return f"{name}: fit {seconds:.0f} CPU seconds; {quality}; peak with predict {peak:.2f} GB"


def main():
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    for seed, (side, n_slides) in enumerate({"train": 200, "test": 40}.items()):
        if not (folder / side).exists():
            in_fresh_process(write_slides, folder / side, n_slides, seed)
    for name in sys.argv[2:] or ("OpenSetClassifier", "BagClassifier", "PUClassifier"):
        print(in_fresh_process(measure, name, folder), flush=True)


if __name__ == "__main__":
    main()
