"""An isolation forest on each bag's mean."""

import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from bagwise._arrays.types import Codes, Floats
from bagwise._runtime.stored import stored
from bagwise._splitting.folds import deal_folds
from bagwise.bags import Bags
from bagwise.embedding.pooling import pool_bags
from bagwise.embedding.scaling import Scaler
from bagwise.novelty.detector import Detector
from bagwise.parameters import COUNT, parameterised
from bagwise.solvers.trees import Forest

_POINTS_PER_TREE = 256
_N_FOLDS = 4


@stored("MeanIsolationForest", "scaler_ forest_")
@parameterised
class MeanIsolationForest(Detector):
    """Call a bag novel if an isolation forest finds its mean unusual (Liu et al. 2008).

    Each bag is reduced to the mean of its instances. A mean is unusual if a few random splits are
    enough to separate it from the training means.

    Parameters
    ----------
    n_trees : int, default=100
        The number of random trees. More give steadier scores, and take longer in proportion.
    false_novel_rate : float, default=0.05
        The share of bags from known classes that may be called novel by mistake. Raise it to catch
        more novel bags, and lower it for fewer false alarms.
    random_state : int or None, default=0
        Seeds the trees, and the four folds that set the threshold.

    See Also
    --------
    DetectThenClassify : Also names the bags that are not novel.
    MeanLOF : Another detector on bag means.

    References
    ----------
    Liu, Ting and Zhou (2008). Isolation forest. ICDM.

    Examples
    --------
    >>> from bagwise import MeanIsolationForest, datasets
    >>> zeros, _ = datasets.make_digit_bags(25, digits=(0,))
    >>> sevens, _ = datasets.make_digit_bags(10, digits=(7,), background=(1, 4))
    >>> bool(MeanIsolationForest().fit(zeros).is_novel(sevens).mean() > 0.5)
    True
    """

    n_trees: int = 100
    false_novel_rate: float = 0.05
    random_state: int | None = 0

    _constraints = Detector._constraints | {"n_trees": COUNT}
    tuning_grid = {"false_novel_rate": [0.05, 0.1, 0.2]}

    def _fit(self, bags: Bags, codes: Codes, families: Codes) -> Floats:
        rng = np.random.default_rng(self.random_state)
        self.scaler_ = Scaler.fit(bags, "zscore")  # the trees work in float32
        means = self._means(bags)
        self.forest_ = self._grow(means, rng)
        held_out = np.empty(len(bags))
        folds = deal_folds(codes, families, _N_FOLDS, rng)
        for fold in folds == np.unique(folds)[:, None]:
            held_out[fold] = _anomaly_scores(self._grow(means[~fold], rng), means[fold])
        return held_out

    def _novelty(self, bags: Bags) -> Floats:
        return _anomaly_scores(self.forest_, self._means(bags))

    def _means(self, bags: Bags) -> Floats:
        return self.scaler_.transform_instances(pool_bags(bags, ("mean",)))

    def _grow(self, points: Floats, rng: np.random.Generator) -> Forest:
        """Grow random trees whose nodes hold their path length over that of a typical point."""
        size = min(_POINTS_PER_TREE, len(points))
        depth, typical = max(1, int(np.ceil(np.log2(size)))), _search_length(max(size, 2))
        trees, lengths = [], []
        with config_context(skip_parameter_validation=True):
            for seed in rng.integers(2**31, size=self.n_trees):
                tree = ExtraTreeRegressor(max_features=1, max_depth=depth, random_state=seed)
                # With one candidate split the target plays no part, but it must not be constant.
                drawn = points[rng.choice(len(points), size, replace=False)]
                nodes = tree.fit(drawn, rng.random(size), check_input=False).tree_
                unbuilt = _search_length(nodes.n_node_samples)
                trees.append(tree)
                lengths.append((nodes.compute_node_depths() - 1 + unbuilt) / typical)
        return Forest.from_trees(trees, lengths)


def _anomaly_scores(forest: Forest, points: Floats) -> Floats:
    return np.asarray(2 ** -forest.predict(points)[:, 0])


def _search_length(n_points: Codes | int) -> Floats:
    """Return the mean length of a failed search in a binary search tree of so many points."""
    n = np.asarray(n_points, dtype=np.float64)
    harmonic = np.log(np.maximum(n - 1, 1)) + np.euler_gamma
    return np.where(n > 2, 2 * harmonic - 2 * (n - 1) / n, n - 1)
