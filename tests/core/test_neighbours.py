"""The scores by instances' neighbours, against a search by brute force."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from bagwise import Bags
from bagwise.core import neighbours
from bagwise.core.neighbours import InstanceNeighbours
from bagwise.embedding.sample import Sample
from bagwise.embedding.scaling import Moments


def search(bags, families, weights):
    training = SimpleNamespace(
        bags=SimpleNamespace(sample=Sample.of(bags)),
        moments=Moments.of(bags),
        plan=SimpleNamespace(families=families),
        rng=lambda: np.random.default_rng(0),
    )
    return InstanceNeighbours.of(training, weights)


@pytest.mark.parametrize("n_bags", [6, 30], ids=["too few neighbours", "enough"])
def test_the_score_is_a_soft_maximum_of_means_over_other_families(n_bags):
    rng = np.random.default_rng(0)
    bags = Bags([rng.normal(size=(size, 3)) for size in rng.integers(2, 8, n_bags)])
    families, (weights, values) = np.arange(n_bags) // 2, rng.uniform(0.5, 2, (2, n_bags))
    owners, means = bags.bag_index, []
    for distances, owner in zip(cdist(bags.instances, bags.instances), owners, strict=True):
        sources = owners[np.argsort(distances)]
        sources = sources[families[sources] != families[owner]][:40]
        means.append(np.average(values[sources], weights=weights[sources]))
    terms = np.exp(4 * np.array(means) / np.std(means))
    expected = np.log(np.bincount(owners, terms) / bags.sizes)
    np.testing.assert_allclose(search(bags, families, weights).score(values), expected, rtol=1e-5)


@pytest.mark.parametrize("most_pairs", [2**27, 2**21], ids=["all searched", "a sample"])
def test_two_instances_with_their_like_in_marked_bags_raise_a_bag(most_pairs, monkeypatch):
    monkeypatch.setattr(neighbours, "_MOST_PAIRS", most_pairs)
    instances, positions = np.random.default_rng(1).normal(size=(100, 25, 4)), np.arange(100)
    instances[:30, :2, 0] += 7
    scores = search(Bags(instances), positions, np.ones(100)).score(1.0 * (positions < 30))
    assert scores[:30].min() > scores[30:].max()
