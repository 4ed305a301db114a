"""Measure `explain_cohort` on planted populations, noise, annotated instances and flipped labels.

python benchmarks/explaining.py planted noise speed
python benchmarks/explaining.py keys flips --data FOLDER
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bagwise import Bags, BagwiseWarning, explain_cohort

N_TYPES, N_MARKERS = 6, 20
CHANGES = {
    "rare": "2% of an ill donor's cells are of one type, with a marker raised by 3",
    "share": "one type, with a marker of its own, is 2.5 times as common",
    "state": "a marker is raised by 1 in all cells of one type",
    "part": "a marker is raised by 2.5 in a quarter of the cells of one type",
}


def cohort(change: str, seed: int, n_donors: int = 48, n_cells: int = 300):
    """Return bags, labels, the planted marker, and the cells that were changed.

    Cells scatter by 1 around their type. Each donor has a mix of types, and a shift of 0.3.
    """
    rng = np.random.default_rng(seed)
    is_ill, marker = np.arange(n_donors) % 2 == 1, int(rng.integers(N_MARKERS))
    centres = 1.5 * rng.normal(size=(N_TYPES, N_MARKERS))
    if change == "share":
        centres[0] = centres[1:].mean(axis=0) + 4 * (np.arange(N_MARKERS) == marker)
    bags, planted = [], []
    for ill in is_ill:
        mix = rng.gamma(10, size=N_TYPES) * np.where(np.arange(N_TYPES), 1, 0.6)
        mix[0] *= 2.5 if ill and change == "share" else 1
        types = rng.choice(N_TYPES, n_cells, p=mix / mix.sum())
        chance = rng.random(n_cells)
        is_planted, rise = {
            "rare": (ill & (chance < 0.02), 3),
            "share": (types == 0, 0),
            "state": (types == 1, 1 * ill),
            "part": (ill & (types == 1) & (chance < 0.25), 2.5),
        }.get(change, (chance < 0, 0))
        types[is_planted & (change == "rare")] = 1
        cells = centres[types] + 0.3 * rng.normal(size=N_MARKERS)
        cells += rng.normal(size=cells.shape)
        cells[is_planted, marker] += rise
        bags.append(cells.astype(np.float32))
        planted.append(is_planted)
    names = [f"m{number}" for number in range(N_MARKERS)]
    labels = np.where(is_ill, "ill", "well")
    return Bags(bags, feature_names=names), labels, names[marker], np.concatenate(planted)


def planted(n_cohorts: int, _: Path) -> Iterator[str]:
    """How often the planted marker is first in a significant first population."""
    for change, words in CHANGES.items():
        hits, purities = 0, []
        for seed in range(n_cohorts):
            bags, labels, marker, truth = cohort(change, seed)
            found = explain_cohort(bags, labels, check_confounders=False)
            best = found.populations[0]
            hits += best.is_significant and best.features[0] == marker
            if best.is_significant:
                purities.append(truth[np.concatenate(found.membership) == 1].mean())
        yield f"{words}: {hits} of {n_cohorts}; median purity {np.median(purities):.0%}"


def noise(n_cohorts: int, _: Path) -> Iterator[str]:
    """How often a signal or a population is significant where labels are unrelated to cells."""
    for design in ("independent donors", "three samples a donor", "sites that predict the label"):
        signals = populations = 0
        for seed in range(1000, 1000 + n_cohorts):
            bags, labels, _, _ = cohort("none", seed, *((16, 900) if "three" in design else ()))
            if "three" in design:
                bags = Bags(bags.instances.reshape(48, 300, -1), groups=np.arange(48) // 3)
                labels = labels.repeat(3)
            if "sites" in design:
                sites = (labels == "ill") ^ (np.arange(48) < 12)
                bags = Bags(
                    [bag + site for bag, site in zip(bags, sites, strict=True)], sites=sites
                )
            found = explain_cohort(bags, labels, check_confounders=False)
            signals += found.pvalue <= 0.05
            populations += found.populations[0].is_significant
        yield f"{design}: a signal in {signals} of {n_cohorts}, a population in {populations}"


def keys(n_cohorts: int, folder: Path) -> Iterator[str]:
    """What the first population is made of, where instances are annotated."""
    for name in ("kather_tumour", "colon"):
        with np.load(folder / f"{name}.npz") as file:
            bags, labels = Bags.from_matrix(file["X"], file["offsets"]), file["y"]
            notes = {"kind": file["instance_y"]}
        for seed in range(min(n_cohorts, 5)):
            found = explain_cohort(
                bags, labels, annotations=notes, check_confounders=False, random_state=seed
            )
            best = found.populations[0]
            words = [
                f"{m.purity:.0%} {m.value}, and {m.coverage:.0%} of those" for m in best.matches
            ]
            yield f"{name}, seed {seed}: p = {best.pvalue:.3f}; {''.join(words)}"


def flips(n_cohorts: int, folder: Path) -> Iterator[str]:
    """The share of 4% wrong labels that are among the most doubtful 7%."""
    with np.load(folder / "tcga_types.npz") as file:
        bags = Bags.from_matrix(file["X"], file["offsets"])
        classes, codes = np.unique(file["y"], return_inverse=True)
    for seed in range(min(n_cohorts, 3)):
        rng, given = np.random.default_rng(seed), codes.copy()
        flipped = rng.choice(len(bags), round(0.04 * len(bags)), replace=False)
        given[flipped] += rng.integers(1, len(classes), len(flipped))
        found = explain_cohort(bags, classes[given % len(classes)], check_confounders=False)
        top = found.doubtful_labels[: round(0.07 * len(bags))]
        yield f"seed {seed}: {np.isin(flipped, top).mean():.0%}"


def speed(*_: object) -> Iterator[str]:
    """Processor seconds for a million instances of 20 features, with the confounder check."""
    for n_donors in (100, 10_000):
        bags, labels, marker, _ = cohort("rare", 0, n_donors, 1_000_000 // n_donors)
        start = time.process_time()
        best = explain_cohort(bags, labels).populations[0]
        seconds = time.process_time() - start
        yield f"{n_donors:,} bags: {seconds:.0f} s; {best.features[0]} is first, {marker} planted"


if __name__ == "__main__":
    parts = {part.__name__: part for part in (planted, noise, keys, flips, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--cohorts", type=int, default=20)
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore", BagwiseWarning)
    for name in options.parts:
        for line in parts[name](options.cohorts, options.data):
            print(f"{name}: {line}", flush=True)
