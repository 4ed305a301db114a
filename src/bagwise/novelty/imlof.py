"""I-MLOF: the local outlier factors of a bag's instances."""

import numpy as np

from bagwise._arrays.types import Codes, Floats
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.classify.quadratic import check_size
from bagwise.embedding.scaling import SCALING_RULE, Scaler
from bagwise.novelty.detector import SCALABLE_ADVICE, Detector
from bagwise.novelty.local_outliers import LocalDensities
from bagwise.parameters import COUNT, one_of, parameterised


@stored("IMLOF", "scaler_ densities_")
@parameterised
class IMLOF(Detector):
    """Call a bag novel if it holds an outlying instance (I-MLOF; Wu et al. 2010).

    Each instance gets a local outlier factor (LOF), which says how much sparser the training
    instances are around it than around its neighbours. Instances of one bag or group do not count
    as neighbours. This is a reconstruction, made without the method's paper or code.

    Parameters
    ----------
    n_neighbors : int, default=20
        How many training instances each density is measured on. More give steadier scores, but can
        make a small cluster of normal instances look like outliers.
    pooling : {"max", "mean"}, default="max"
        How the instances' factors make the bag's. With "max", one odd instance is enough. Use
        "mean" if known bags often hold a stray instance.
    false_novel_rate : float, default=0.05
        The share of bags from known classes that may be called novel by mistake. Raise it to catch
        more novel bags, and lower it for fewer false alarms.
    scaling : {"auto", "centred", "floored", "zscore"}, default="auto"
        How features are put on one scale, so that raw values work. "centred" keeps their relative
        sizes, and suits features in one unit. "floored" evens out their spreads, and suits mixed
        units. "auto" chooses by how far the spreads differ. "zscore" gives each a standard
        deviation of 1.

    See Also
    --------
    DetectThenClassify : Also names the bags that are not novel.
    MeanLOF : The same factor, of bag means.

    References
    ----------
    Wu, Gao, Hu, Li and Zhu (2010). Identifying multi-instance outliers. SDM.

    Examples
    --------
    >>> from bagwise import IMLOF, datasets
    >>> zeros, _ = datasets.make_digit_bags(25, digits=(0,))
    >>> sevens, _ = datasets.make_digit_bags(10, digits=(7,), background=(1, 4))
    >>> bool(IMLOF().fit(zeros).is_novel(sevens).mean() > 0.5)
    True
    """

    n_neighbors: int = 20
    pooling: str = "max"
    false_novel_rate: float = 0.05
    scaling: str = "auto"

    _constraints = Detector._constraints | {
        "n_neighbors": COUNT,
        "pooling": one_of("max", "mean"),
        "scaling": SCALING_RULE,
    }
    tuning_grid = {"pooling": ["max", "mean"], "false_novel_rate": [0.05, 0.1, 0.2]}

    def _check_size(self, bags: Bags) -> None:
        check_size(self, bags, 40 * self.n_neighbors * bags.n_instances, SCALABLE_ADVICE)

    def _fit(self, bags: Bags, codes: Codes, families: Codes) -> Floats:
        self.scaler_ = Scaler.fit(bags, self.scaling)
        self.densities_, factors = LocalDensities.fit(
            self.scaler_.transform_instances(bags.instances),
            families[bags.bag_index],
            self.n_neighbors,
        )
        return self._pool(factors, bags)

    def _novelty(self, bags: Bags) -> Floats:
        return self._pool(self._instance_novelty(bags), bags)

    def _instance_novelty(self, bags: Bags) -> Floats:
        return self.densities_.outlier_factors(self.scaler_.transform_instances(bags.instances))

    def _pool(self, factors: Floats, bags: Bags) -> Floats:
        if self.pooling == "max":
            return np.maximum.reduceat(factors, bags.offsets[:-1])
        return np.asarray(np.add.reduceat(factors, bags.offsets[:-1]) / bags.sizes)
