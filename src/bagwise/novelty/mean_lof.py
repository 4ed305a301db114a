"""The local outlier factor of each bag's mean."""

from bagwise._arrays.types import Codes, Floats
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.embedding.pooling import pool_bags
from bagwise.embedding.scaling import SCALING_RULE, Scaler
from bagwise.novelty.detector import Detector
from bagwise.novelty.local_outliers import LocalDensities
from bagwise.parameters import COUNT, parameterised


@stored("MeanLOF", "scaler_ densities_")
@parameterised
class MeanLOF(Detector):
    """Call a bag novel if the mean of its instances is an outlier among the training bags.

    The score is the local outlier factor (LOF), which says how much sparser the training means are
    around the bag than around its neighbours. A few unusual instances barely move a large bag's
    mean, so use `IMLOF` to catch those.

    Parameters
    ----------
    n_neighbors : int, default=20
        How many training bags each density is measured on. More give steadier scores. Keep it below
        the size of the smallest class, whose bags may otherwise look like outliers.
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
    IMLOF : The same factor, of single instances.

    References
    ----------
    Breunig, Kriegel, Ng and Sander (2000). LOF: identifying density-based local outliers. SIGMOD.

    Examples
    --------
    >>> from bagwise import MeanLOF, datasets
    >>> zeros, _ = datasets.make_digit_bags(25, digits=(0,))
    >>> sevens, _ = datasets.make_digit_bags(10, digits=(7,), background=(1, 4))
    >>> bool(MeanLOF().fit(zeros).is_novel(sevens).mean() > 0.5)
    True
    """

    n_neighbors: int = 20
    false_novel_rate: float = 0.05
    scaling: str = "auto"

    _constraints = Detector._constraints | {"n_neighbors": COUNT, "scaling": SCALING_RULE}
    tuning_grid = {"n_neighbors": [5, 20], "false_novel_rate": [0.05, 0.1, 0.2]}

    def _fit(self, bags: Bags, codes: Codes, families: Codes) -> Floats:
        self.scaler_ = Scaler.fit(bags, self.scaling)
        self.densities_, factors = LocalDensities.fit(self._means(bags), families, self.n_neighbors)
        return factors

    def _novelty(self, bags: Bags) -> Floats:
        return self.densities_.outlier_factors(self._means(bags))

    def _means(self, bags: Bags) -> Floats:
        return self.scaler_.transform_instances(pool_bags(bags, ("mean",)))
