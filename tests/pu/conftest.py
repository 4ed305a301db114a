from types import SimpleNamespace

import numpy as np
import pytest

from bagwise import Bags


@pytest.fixture(scope="session")
def planted():
    """Make bags of noise. In a positive bag, the first `n_keys` instances are shifted."""

    def planted(n_labelled=15, n_unlabelled=80, prior=0.25, shift=6.0, size=6, n_keys=2, seed=0):
        positions = np.arange(n_labelled + n_unlabelled)
        truth = positions < n_labelled + round(prior * n_unlabelled)
        instances = np.random.default_rng(seed).normal(size=(len(truth), size, 6))
        instances[truth, :n_keys, 0] += shift
        return SimpleNamespace(bags=Bags(instances), marks=positions < n_labelled, truth=truth)

    return planted
