"""OC-MIL: the key instances of a class lie in one subspace, but for sparse errors."""

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.types import Codes, Floats
from bagwise._runtime.messages import track
from bagwise._runtime.stored import stored
from bagwise._splitting.folds import deal_folds
from bagwise.bags import Bags
from bagwise.embedding.scaling import SCALING_RULE, Scaler
from bagwise.limits import check_memory
from bagwise.novelty.detector import SCALABLE_ADVICE, Detector
from bagwise.parameters import SHARE, parameterised
from bagwise.solvers.segments import argmax_per_bag

_N_FOLDS = 3
_MAX_ROUNDS = 300
_ROUNDS_WITHOUT_CHANGE = 5


@stored("OCMIL", "scaler_ subspaces_")
@parameterised
class OCMIL(Detector):
    """Call a bag novel if none of its instances fits a known class's subspace (Wang et al. 2012).

    For each class it selects one instance from each bag, such that the selected instances lie in
    one low-dimensional subspace but for sparse errors (robust PCA). The paper stops there, so the
    scoring rule is a reconstruction. An instance's novelty is its distance, at unit length, from
    the nearest class's subspace, and a bag's is that of its least novel instance.

    Parameters
    ----------
    energy : float, default=0.9
        The share of the selected instances' sum of squares that a subspace must capture. Higher
        values give it more dimensions, so that it fits more varied instances, novel ones too. It
        has at most half as many dimensions as there are features or bags.
    false_novel_rate : float, default=0.05
        The share of bags from known classes that may be called novel by mistake. Raise it to catch
        more novel bags, and lower it for fewer false alarms.
    scaling : {"auto", "centred", "floored", "zscore"}, default="auto"
        How features are put on one scale, so that raw values work. "centred" keeps their relative
        sizes, and suits features in one unit. "floored" evens out their spreads, and suits mixed
        units. "auto" chooses by how far the spreads differ. "zscore" gives each a standard
        deviation of 1.
    random_state : int or None, default=0
        Shuffles the three folds that set the threshold.

    Attributes
    ----------
    subspaces_ : list of ndarray of shape (n_features, rank)
        For each class, the directions that span its subspace, as columns.

    See Also
    --------
    DetectThenClassify : Also names the bags that are not novel.

    References
    ----------
    Wang, Zhang, Ma, Bai, Liu and Tu (2012). One-class multiple instance learning via robust PCA for
    common object discovery. ACCV.

    Examples
    --------
    >>> from bagwise import OCMIL, datasets
    >>> zeros, _ = datasets.make_digit_bags(25, digits=(0,))
    >>> sevens, _ = datasets.make_digit_bags(10, digits=(7,), background=(1, 4))
    >>> detector = OCMIL().fit(zeros)
    >>> bool(detector.novelty_score(sevens).mean() > detector.novelty_score(zeros).mean())
    True
    """

    energy: float = 0.9
    false_novel_rate: float = 0.05
    scaling: str = "auto"
    random_state: int | None = 0

    _constraints = Detector._constraints | {"energy": SHARE, "scaling": SCALING_RULE}
    tuning_grid = {"energy": [0.5, 0.9], "false_novel_rate": [0.05, 0.1, 0.2]}

    def _check_size(self, bags: Bags) -> None:
        n_bytes = 40 * bags.n_instances * bags.n_features
        check_memory(n_bytes, f"OCMIL on {bags.n_instances:,} instances", SCALABLE_ADVICE)

    def _fit(self, bags: Bags, codes: Codes, families: Codes) -> Floats:
        self.scaler_ = Scaler.fit(bags, self.scaling)
        unit = self._at_unit_length(bags)
        spans = {code: _key_directions(unit[codes == code]) for code in np.unique(codes)}
        ranks = {code: self._rank(values) for code, (values, _) in spans.items()}
        self.subspaces_ = [directions[:, : ranks[code]] for code, (_, directions) in spans.items()]

        # The selection is repeated too: keys chosen together lie closer to each other's subspace.
        held_out = np.empty(len(bags))
        folds = deal_folds(codes, families, _N_FOLDS, self.random_state)
        for fold in track(folds == np.unique(folds)[:, None], "Setting the threshold"):
            subspaces = [
                _key_directions(unit[~fold & (codes == code)])[1][:, : ranks[code]]
                for code in np.unique(codes[~fold])
            ]
            judged = unit[fold]
            residuals = _residuals(judged.instances, subspaces)
            held_out[fold] = np.minimum.reduceat(residuals, judged.offsets[:-1])
        return held_out

    def _novelty(self, bags: Bags) -> Floats:
        return np.minimum.reduceat(self._instance_novelty(bags), bags.offsets[:-1])

    def _instance_novelty(self, bags: Bags) -> Floats:
        return _residuals(self._at_unit_length(bags).instances, self.subspaces_)

    def _at_unit_length(self, bags: Bags) -> Bags:
        scaled = self.scaler_.transform_instances(bags.instances, np.float64)
        norms = np.linalg.norm(scaled, axis=1, keepdims=True)
        return bags.with_instances(scaled / np.where(norms > 0, norms, 1))

    def _rank(self, singular_values: Floats) -> int:
        energies = np.cumsum(singular_values**2)
        needed = int(np.searchsorted(energies, self.energy * energies[-1])) + 1
        return min(needed, max(1, len(energies) // 2))


def _key_directions(bags: Bags) -> tuple[Floats, Floats]:
    """Return the singular values of the selected instances, and their directions as columns."""
    keys = bags.instances[bags.offsets[:-1] + select_low_rank(bags)]
    _, values, directions = np.linalg.svd(keys, full_matrices=False)
    return values, directions.T


def select_low_rank(bags: Bags) -> NDArray[np.int64]:
    """Choose an instance of each bag, whose rows have unit length, and return its position.

    Minimises ``‖A‖_* + ‖E‖₁ / √d`` subject to ``diag(z) X = A + E``, with z summing to 1 in each
    bag, by the inexact augmented Lagrangian method. It stops when the largest z of every bag has
    stayed in place for a while and the constraint nearly holds.
    """
    instances, owners = bags.instances.astype(np.float32), bags.bag_index
    positions, unchanged = np.zeros(len(bags), dtype=np.int64), 0
    selected = instances / bags.sizes[owners, None].astype(np.float32)
    if bags.sizes.max() == 1 or not instances.any():
        return positions
    errors, multipliers = np.zeros_like(instances), np.zeros_like(instances)
    slack = float(np.linalg.norm(selected, 2)) / 1.25  # 1/μ
    for _ in range(_MAX_ROUNDS):
        low_rank = _shrink_singular_values(selected - errors + slack * multipliers, slack)
        errors = selected - low_rank + slack * multipliers
        limit = slack / bags.n_features**0.5
        errors -= errors.clip(-limit, limit)
        fits = np.einsum("ij,ij->i", instances, low_rank + errors - slack * multipliers)
        selection_weights = fits + ((1 - np.bincount(owners, fits)) / bags.sizes)[owners]
        selected = instances * selection_weights[:, None].astype(np.float32)
        gap = selected - low_rank - errors
        multipliers += gap / slack
        slack /= 1.2

        best = argmax_per_bag(selection_weights, bags.sizes) - bags.offsets[:-1]
        positions, unchanged = best, (unchanged + 1 if np.array_equal(best, positions) else 0)
        error = np.linalg.norm(gap) / np.linalg.norm(selected)
        if error < 1e-4 or (error < 0.05 and unchanged >= _ROUNDS_WITHOUT_CHANGE):
            break
    return positions


def _shrink_singular_values(matrix: Floats, amount: float) -> Floats:
    """Work through the smaller Gram matrix, which is far cheaper than an SVD."""
    if len(matrix) < matrix.shape[1]:
        return _shrink_singular_values(matrix.T, amount).T
    squares, vectors = np.linalg.eigh(matrix.T @ matrix)
    kept = squares > amount**2
    vectors = vectors[:, kept]
    return np.asarray(matrix @ (vectors * (1 - amount / np.sqrt(squares[kept]))) @ vectors.T)


def _residuals(instances: Floats, subspaces: list[Floats]) -> Floats:
    explained = np.max([((instances @ basis) ** 2).sum(axis=1) for basis in subspaces], axis=0)
    return np.asarray(np.sqrt(np.maximum(1 - explained, 0)))
