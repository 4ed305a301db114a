"""miFV: bags as Fisher vectors."""

import warnings

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from bagwise._arrays.types import Floats
from bagwise._runtime.stored import stored
from bagwise.classify.codebook import CodebookClassifier

_VARIANCE_FLOOR = 1e-4  # as a share of the features' mean variance


@stored("MiFV", "proportions_ means_ deviations_")
class MiFV(CodebookClassifier):
    """A linear SVM on one summary of each bag, its Fisher vector (Wei, Wu and Zhou 2017).

    A Gaussian mixture is fitted to the training instances, and a bag is described by how its own
    instances depart from that mixture. This is fast, and suits large data. An instance's score is
    the score that it would get as a bag of one.

    With responsibilities r_jk and ``u_jk = (x_j - μ_k) / σ_k``, the vector holds
    ``Σ_j r_jk u_jk / √π_k`` and ``Σ_j r_jk (u_jk² - 1) / √(2π_k)`` for each component k.

    Parameters
    ----------
    n_components : int, default=2
        The number of Gaussians. More can tell more kinds of instance apart, but lengthen the
        vector, and so need more training bags.
    variance : float, optional
        First reduce the features by PCA, keeping this share of their variance, such as 0.95. Try it
        if features are many or correlated. By default there is no PCA.
    C : float, default=0.05
        The SVM's cost of a training error, with each entry of the vector scaled to [0, 1]. Larger
        values follow the training bags more closely; lower it if the model overfits or labels are
        noisy.
    scaling : {"auto", "centred", "floored", "zscore"}, default="auto"
        How features are put on one scale, so that raw values work. "centred" keeps their relative
        sizes, and suits features in one unit. "floored" evens out their spreads, and suits mixed
        units. "auto" chooses by how far the spreads differ. "zscore" gives each a standard
        deviation of 1.
    random_state : int or None, default=0
        Seeds the fit of the mixture.

    Attributes
    ----------
    proportions_ : ndarray of shape (n_components,)
        The weight of each Gaussian in the mixture.
    means_, deviations_ : ndarray of shape (n_components, n_kept_features)
        The centre and the standard deviations of each Gaussian.

    See Also
    --------
    BagClassifier : The default when every class is known.
    MiVLAD : The same with k-means centres.

    Notes
    -----
    As in the authors' code, the vector leaves out the gradient of the mixing weights, and the
    default `C` belongs with the scaling to [0, 1].

    Features that are constant in training are dropped. On large data the mixture is fitted on a
    sample of about 17 million values.

    References
    ----------
    Wei, Wu and Zhou (2017). Scalable algorithms for multi-instance learning. IEEE Transactions on
    Neural Networks and Learning Systems 28(4).

    Examples
    --------
    >>> from bagwise import MiFV, datasets
    >>> bags, y = datasets.make_digit_bags(40, digits=(0, 1))
    >>> model = MiFV().fit(bags[:30], y[:30])
    >>> model.score(bags[30:], y[30:]) >= 0.8
    True
    """

    def _fit_codebook(self, sample: Floats, rng: np.random.Generator) -> None:
        mixture = GaussianMixture(
            min(self.n_components, len(sample) // 2),
            covariance_type="diag",
            reg_covar=_VARIANCE_FLOOR * (sample.var(axis=0).mean() or 1.0),
            random_state=rng.integers(2**31),
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # a rough codebook serves as well
            mixture.fit(sample)
        self.proportions_, self.means_ = mixture.weights_, mixture.means_
        self.deviations_ = np.sqrt(mixture.covariances_)

    def _encode(self, X: Floats) -> Floats:
        offsets = (X[:, None] - self.means_) / self.deviations_
        squares = offsets**2
        log_heights = np.log(self.proportions_) - np.log(self.deviations_).sum(axis=1)
        responsibilities = softmax(log_heights - squares.sum(axis=2) / 2, axis=1)
        gradients = np.concatenate([offsets, (squares - 1) / np.sqrt(2)], axis=2)
        gradients *= (responsibilities / np.sqrt(self.proportions_))[:, :, None]
        return gradients.reshape(len(X), -1)
