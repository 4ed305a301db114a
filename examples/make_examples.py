"""Write the example tables. They are made up: water samples, with one row per imaged particle."""

import csv
from pathlib import Path

import numpy as np

FEATURES = ("size", "roundness", "brightness", "texture", "symmetry")
DEBRIS = (3, 3, 3, 3, 3)
ORGANISMS = {
    "diatom": (3, 3, 8, 3, 7),
    "ciliate": (3, 8, 3, 7, 3),
    "copepod": (9, 3, 3, 3, 3),
    "rotifer": (7, 7, 7, 1, 1),
}


def write(name, prefix, kinds, labels, rng):
    """Each sample holds two or three of its organism among some debris."""
    with (Path(__file__).parent / name).open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["bag", *["label"] * bool(labels), *FEATURES])
        for number, kind in enumerate(kinds):
            centres = [ORGANISMS[kind]] * rng.integers(2, 4) + [DEBRIS] * rng.integers(2, 4)
            for row in rng.permutation(rng.normal(centres, 0.7)).round(1):
                table.writerow([f"{prefix}{number + 1:02}", *labels[number : number + 1], *row])


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    known = ["diatom", "ciliate", "copepod"] * 20
    write("train.csv", "lake-", known, known, rng)
    write("new.csv", "pond-", list(ORGANISMS) * 12, [], rng)
    marked = [kind if kind == "diatom" and i < 30 else "" for i, kind in enumerate(known)]
    write("few_labels.csv", "river-", known, marked, rng)
