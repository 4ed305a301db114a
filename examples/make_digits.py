"""Write bags of real handwritten digits (Alpaydin and Kaynak, 1998) into the current folder.

known.csv has labelled bags of 0, 1 and 2. batch.csv has unlabelled bags of those and of 4 and 6,
and truth.csv has their labels. The two files of bags share no picture.
"""

import polars as pl

import bagwise
from bagwise.datasets import make_digit_bags

FILLER = (3, 5, 7, 8, 9)


def write(bags, y, name):
    """Leave out what each picture shows, which a user with new bags would not know."""
    ids = [f"{name}-{number:03}" for number in range(len(bags))]
    plain = bagwise.Bags(list(bags), ids=ids, feature_names=bags.feature_names)
    bagwise.write_bags(plain, y, f"{name}.csv")
    return ids


if __name__ == "__main__":
    write(*make_digit_bags(60, (0, 1, 2), background=FILLER, half="first"), "known")
    batch, truth = make_digit_bags(125, (0, 1, 2, 4, 6), background=FILLER, half="second")
    pl.DataFrame({"bag": write(batch, None, "batch"), "label": truth}).write_csv("truth.csv")
