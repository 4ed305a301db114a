"""Citation-kNN."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.types import Codes, Floats
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.base import ClosedSetEstimator
from bagwise.classify.per_class import scores_for_codes
from bagwise.classify.quadratic import UNIT_SCALING, check_size
from bagwise.embedding.scaling import Scaler
from bagwise.pairwise import bag_distances, nearest_neighbors
from bagwise.pairwise.distances import METRICS
from bagwise.parameters import COUNT, NONE, one_of, parameterised, whole_number

# Distances this close, relative to their size, count as equal: they are worked out in float32.
_ROUNDING = 1e-4


@stored("CitationKNN", "scaler_ bags_ codes_ n_references_ citing_radii_")
@parameterised
class CitationKNN(ClosedSetEstimator):
    """Nearest-neighbour voting for bags (Wang and Zucker 2000).

    Two kinds of training bag vote on a new bag: its nearest neighbours, called references, and
    those that would count the new bag among their own nearest, called citers. A class's score is
    its share of the votes, and the class of the nearest bag gets an extra half vote to settle ties.
    An instance's score is how much nearer it is to the class's training instances than to any other
    class's.

    Parameters
    ----------
    n_references : int, default=2
        How many of the nearest training bags vote (the paper's R). Raise it if labels are noisy;
        large values favour large classes.
    n_citers : int, optional
        A training bag also votes if the new bag would be among this many of its nearest (the
        paper's C). More lets more distant bags vote, and 0 gives plain k-nearest neighbours. The
        default is ``n_references + 2``.
    metric : {"min", "chamfer", "hausdorff"}, default="min"
        The distance between two bags; see `bagwise.pairwise.bag_distances`. The paper's "min" is
        that of their closest two instances. It fails when bags of different classes have similar
        background instances, so try "chamfer" then.
    scaling : {"auto", "centred", "floored"}, default="auto"
        How features are put on one scale, so that raw values work. "centred" keeps their relative
        sizes, and suits features in one unit. "floored" evens out their spreads, and suits mixed
        units. "auto" chooses by how far the spreads differ.

    See Also
    --------
    BagClassifier : The default when every class is known.

    Notes
    -----
    The paper gives a tie to the negative class. Bags at equal distance share a vote.

    References
    ----------
    Wang and Zucker (2000). Solving the multiple-instance problem: a lazy learning approach. ICML.

    Examples
    --------
    >>> from bagwise import CitationKNN, datasets
    >>> bags, y = datasets.make_digit_bags(40, digits=(0, 1))
    >>> model = CitationKNN(metric="chamfer").fit(bags[:30], y[:30])
    >>> model.score(bags[30:], y[30:]) >= 0.8
    True
    """

    n_references: int = 2
    n_citers: int | None = None
    metric: str = "min"
    scaling: str = "auto"

    _constraints = {
        "n_references": COUNT,
        "n_citers": whole_number(0) | NONE,
        "metric": one_of(*METRICS),
        "scaling": UNIT_SCALING,
    }
    tuning_grid = {"n_references": [1, 2, 3, 5, 7]}

    def _fit(self, bags: Bags, codes: Codes) -> None:
        check_size(self, bags, 16 * len(bags) ** 2)
        self.scaler_ = Scaler.fit(bags, self.scaling)
        instances = self.scaler_.transform_instances(bags.instances)
        self.bags_, self.codes_ = Bags.from_matrix(instances, bags.offsets), codes
        self.n_references_ = min(self.n_references, len(bags))
        n_citers = self.n_references + 2 if self.n_citers is None else self.n_citers
        distances = bag_distances(self.bags_, metric=self.metric)
        np.fill_diagonal(distances, 0)  # each bag is its own neighbour number 0
        self.citing_radii_ = _kth_smallest(distances, min(n_citers, len(bags) - 1))

    def _class_scores(self, bags: Bags) -> Floats:
        distances = bag_distances(self.scaler_.transform(bags), self.bags_, self.metric)
        votes = (
            _nearest_votes(distances, self.n_references_)
            + (distances < self.citing_radii_ * (1 - _ROUNDING))
            + _nearest_votes(distances, 1) / 2
        )
        by_class = votes @ np.eye(len(self.classes_))[self.codes_]
        return by_class / by_class.sum(axis=1, keepdims=True)

    def _instance_scores(self, bags: Bags, codes: Codes) -> Floats:
        X = self.scaler_.transform_instances(bags.instances)
        by_class = (self.bags_[self.codes_ == code] for code in range(len(self.classes_)))
        distances = np.sqrt(np.hstack([nearest_neighbors(X, c.instances, 1)[0] for c in by_class]))
        own = scores_for_codes(distances, bags, codes)
        distances[np.arange(len(X)), codes.repeat(bags.sizes)] = np.inf
        return distances.min(axis=1) - own


def _nearest_votes(distances: Floats, k: int) -> Floats:
    """Give a vote to each of the k nearest bags; those tied for the last places share them."""
    last = _kth_smallest(distances, k - 1)[:, None]
    tied = np.abs(distances - last) <= _ROUNDING * last
    certain = (distances < last) & ~tied
    return certain + tied * ((k - certain.sum(axis=1)) / tied.sum(axis=1))[:, None]


def _kth_smallest(distances: Floats, k: int) -> NDArray[Any]:
    return np.partition(distances, k, axis=1)[:, k].copy()
