import numpy as np
import pytest


@pytest.fixture
def articles():
    """Make up texts from 300 words. Every tenth is a hit, and has some of eight rare ones."""

    def make(count):
        rng, truth = np.random.default_rng(0), np.arange(count) % 10 == 0
        texts = [
            f"Paper {at}\n\n"
            + " ".join([*(f"w{n}" for n in rng.integers(300, size=30))])
            + " ".join(["", *(f"rare{n}" for n in rng.permutation(8)[: 6 * is_hit])])
            for at, is_hit in enumerate(truth)
        ]
        return texts, truth

    return make
