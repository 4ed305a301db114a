"""Bags made from scikit-learn's bundled handwritten digits (Alpaydin and Kaynak, 1998)."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits

from bagwise.bags import Bags

NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def make_digit_bags(
    n_bags: int = 120,
    digits: Sequence[int] = (0, 1, 2),
    *,
    background: Sequence[int] = (8, 9),
    keys: tuple[int, int] = (2, 3),
    others: tuple[int, int] = (2, 4),
    half: Literal["first", "second"] | None = None,
    random_state: int = 0,
) -> tuple[Bags, NDArray[Any]]:
    """Make a small data set to try methods on, from scikit-learn's handwritten digits.

    Each bag holds a few 8 x 8 pictures. Some show the digit that is its label, and the others show
    background digits that occur in every class. Nothing is downloaded.

    Parameters
    ----------
    n_bags : int, default=120
        The number of bags. The classes take turns, so they are equally large.
    digits : sequence of int, default=(0, 1, 2)
        The classes, labelled by name: "zero", "one" and so on.
    background : sequence of int, default=(8, 9)
        Digits that occur in every class's bags. Any that is also a class is left out.
    keys : (int, int), default=(2, 3)
        The fewest and most pictures of the bag's own digit. Fewer make the task harder.
    others : (int, int), default=(2, 4)
        The fewest and most pictures of background digits. More make the task harder.
    half : {"first", "second"}, optional
        Draw from one half of the pictures only, so that training and test bags share none.
    random_state : int, default=0
        Seeds the choice of pictures. Another seed gives other bags.

    Returns
    -------
    bags : Bags
        Each instance is a picture's 64 pixel values. ``bags.origins["digit"]`` is what each picture
        shows.
    y : ndarray of str, shape (n_bags,)
        The name of each bag's digit.
    """
    background = [digit for digit in background if digit not in digits]
    if not background or not set(digits) | set(background) <= set(range(10)):
        raise ValueError(
            "digits and background must lie in 0-9, and background must have a digit that is not "
            "among the classes."
        )
    if half not in ("first", "second", None):
        raise ValueError(f'`half` must be "first", "second" or None, not {half!r}.')
    pixels, shown = load_digits(return_X_y=True)
    usable = np.arange(len(shown)) % 2 != {"first": 1, "second": 0, None: -1}[half]
    rng = np.random.default_rng(random_state)
    classes = np.resize(digits, n_bags)
    counts = [rng.integers(*each, size=n_bags, endpoint=True) for each in (keys, others)]
    owner = np.repeat(np.tile(np.arange(n_bags), 2), np.concatenate(counts))
    wanted = np.concatenate([np.repeat(classes, counts[0]), np.full(counts[1].sum(), -1)])
    pictures = np.empty(len(owner), np.int64)
    for digit in np.unique(wanted):
        pool = np.flatnonzero(usable & np.isin(shown, background if digit < 0 else digit))
        # Dealt like cards: no picture repeats until all have been used.
        pictures[wanted == digit] = np.resize(rng.permutation(pool), np.sum(wanted == digit))
    pictures = pictures[np.lexsort((rng.random(len(owner)), owner))]
    bags = Bags.from_matrix(
        pixels[pictures].astype(np.float32),
        np.concatenate([[0], np.cumsum(counts[0] + counts[1])]),
        ids=[f"bag-{number:03}" for number in range(n_bags)],
        feature_names=[f"pixel_{row}_{column}" for row in range(8) for column in range(8)],
        origins={"digit": shown[pictures]},
    )
    return bags, np.array(NAMES)[classes]
