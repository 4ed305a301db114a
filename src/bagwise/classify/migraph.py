"""miGraph: a kernel between bags that discounts clumps of similar instances."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.spatial.distance import pdist, squareform

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Codes, Floats
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.base import ClosedSetEstimator
from bagwise.classify.kernel_expansion import KernelExpansion
from bagwise.classify.per_class import scores_for_codes
from bagwise.classify.quadratic import MEAN_SQUARED_DISTANCE, UNIT_SCALING, check_size
from bagwise.embedding.scaling import Scaler
from bagwise.pairwise import bag_kernels, self_kernels, squared_distances
from bagwise.parameters import POSITIVE, parameterised
from bagwise.solvers.svm import KernelSVM, per_class

_CHUNK_VALUES = 2**22
_SMALL_BAG = 64  # up to here, setting up the tiled product costs more than it saves


@stored("MiGraph", "scaler_ gamma_ scorers_ intercepts_")
@parameterised
class MiGraph(ClosedSetEstimator):
    """An SVM that compares bags by all pairs of their instances (Zhou, Sun and Li 2009).

    Two bags are alike if their instances are. A clump of similar instances within a bag counts
    about as much as one instance, so that repeated background does not drown the rest.

    The kernel is ``K(A, B) = Σ_ab w_a w_b exp(-γ‖a - b‖²)``, normalised so that ``K(A, A) = 1``,
    where w is one over the number of an instance's neighbours in its own bag. The `instance_scores`
    of a bag are its instances' terms in the SVM's sum: they add up to its score less the intercept.

    Parameters
    ----------
    C : float, default=10.0
        The cost of a training error. Larger values follow the training bags more closely; lower it
        if the model overfits or labels are noisy.
    gamma : float, default=2.0
        How fast the similarity of two instances falls with their distance. Raise it to pick out
        finer differences, and lower it if the model overfits. Its unit is 1 / the mean squared
        distance between training instances, so values from scikit-learn do not carry over.
    scaling : {"auto", "centred", "floored"}, default="auto"
        How features are put on one scale, so that raw values work. "centred" keeps their relative
        sizes, and suits features in one unit. "floored" evens out their spreads, and suits mixed
        units. "auto" chooses by how far the spreads differ.

    See Also
    --------
    BagClassifier : The default when every class is known.
    OVRMIL : The same SVM, which may also answer "novel".

    Notes
    -----
    Two instances are neighbours when their Euclidean distance is below the mean distance in their
    bag. The paper thresholds a Gaussian distance.

    References
    ----------
    Zhou, Sun and Li (2009). Multi-instance learning by treating instances as non-i.i.d. samples.
    ICML.

    Examples
    --------
    >>> from bagwise import MiGraph, datasets
    >>> bags, y = datasets.make_digit_bags(40, digits=(0, 1))
    >>> model = MiGraph().fit(bags[:30], y[:30])
    >>> model.score(bags[30:], y[30:]) >= 0.8
    True
    """

    C: float = 10.0
    gamma: float = 2.0
    scaling: str = "auto"

    _constraints = {"C": POSITIVE, "gamma": POSITIVE, "scaling": UNIT_SCALING}
    tuning_grid = [{"scaling": ["auto"]}, {"scaling": ["floored"], "gamma": [0.25, 1.0, 2.0, 4.0]}]

    def _fit(self, bags: Bags, codes: Codes) -> None:
        check_size(self, bags, 24 * len(bags) ** 2)
        self.scaler_ = Scaler.fit(bags, self.scaling)
        scaled = self.scaler_.transform(bags)
        self.gamma_ = self.gamma / MEAN_SQUARED_DISTANCE
        weights = clump_weights(scaled)
        kernel = bag_kernels(scaled, None, [self.gamma_], weights)[0, 0]
        norms = np.sqrt(kernel.diagonal())
        machines = KernelSVM.fit(kernel / np.outer(norms, norms), codes, C=self.C)
        # The SVM is linear in the bags' feature-space means, so it is also a sum over instances.
        per_bag = np.zeros((len(bags), len(machines.intercepts)))
        per_bag[machines.support] = machines.coefficients / norms[machines.support, None]
        coefficients = weights[:, None] * per_bag[bags.bag_index]
        self.scorers_ = KernelExpansion.compact(
            scaled.instances, coefficients, np.zeros_like(machines.intercepts), self.gamma_
        )
        self.intercepts_ = machines.intercepts

    def _class_scores(self, bags: Bags) -> Floats:
        return per_class(np.add.reduceat(self._terms(bags), bags.offsets[:-1]) + self.intercepts_)

    def _instance_scores(self, bags: Bags, codes: Codes) -> Floats:
        return scores_for_codes(per_class(self._terms(bags)), bags, codes)

    def _terms(self, bags: Bags) -> Floats:
        scaled = self.scaler_.transform(bags)
        weights = clump_weights(scaled)
        norms = np.sqrt(self_kernels(scaled, [self.gamma_], weights)[0, 0])
        return self.scorers_.scores(scaled.instances) * (weights / norms[bags.bag_index])[:, None]


def migraph_kernels(scaled: Bags, gammas: Sequence[float]) -> Floats:
    """Return the normalised kernels of scaled bags, shape (len(gammas), n_bags, n_bags).

    `gammas` are in the units of `MiGraph`, and share one pass over the instances.
    """
    exponents = [gamma / MEAN_SQUARED_DISTANCE for gamma in gammas]
    kernels = bag_kernels(scaled, None, exponents, clump_weights(scaled))[:, 0]
    norms = np.sqrt(kernels.diagonal(axis1=1, axis2=2))
    return kernels / norms[:, :, None] / norms[:, None, :]


def clump_weights(bags: Bags) -> Floats:
    """Weigh each instance by 1 / its number of links; the weights of a bag sum to 1.

    An instance is linked to itself and to those nearer than the mean distance within its bag.
    """
    return np.concatenate([_weights_in(bag) for bag in bags])


def _weights_in(bag: Floats) -> Floats:
    size = len(bag)
    if size <= 2:
        return np.full(size, 1 / size)
    step = _CHUNK_VALUES // size

    def distances() -> Iterator[Floats]:
        return (np.sqrt(squared_distances(bag[rows], bag)) for rows in row_runs(size, step))

    # The distances are needed twice; those of a large bag are too many to keep.
    kept = None
    if step >= size:
        kept = [squareform(pdist(bag))] if size <= _SMALL_BAG else list(distances())
    total = sum(strip.sum(dtype=np.float64) for strip in kept or distances())
    # Just under the mean, so that rounding cannot decide among equidistant instances.
    reach = (1 - 1e-3) * total / (size * (size - 1))
    links = np.concatenate([(strip < reach).sum(axis=1) for strip in kept or distances()])
    weights = 1 / np.maximum(links, 1)
    return weights / weights.sum()
