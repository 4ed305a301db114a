"""miVLAD: bags as vectors of locally aggregated descriptors."""

import numpy as np

from bagwise._arrays.types import Floats
from bagwise._runtime.stored import stored
from bagwise.classify.codebook import CodebookClassifier
from bagwise.solvers.kmeans import kmeans


@stored("MiVLAD", "centres_")
class MiVLAD(CodebookClassifier):
    """A linear SVM on how a bag's instances lie around k-means centres (Wei, Wu and Zhou 2017).

    The training instances are clustered, and each bag becomes one vector. For each centre c_k it
    holds ``Σ (x - c_k)`` over the bag's instances nearest to that centre, and their number. This is
    fast, and suits large data. An instance's score is the score that it would get as a bag of one.

    Parameters
    ----------
    n_components : int, default=2
        The number of k-means centres. More can tell more kinds of instance apart, but lengthen the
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
        Seeds the clustering.

    Attributes
    ----------
    centres_ : ndarray of shape (n_components, n_kept_features)
        The k-means centres, in scaled features.

    See Also
    --------
    BagClassifier : The default when every class is known.
    MiFV : The same with a Gaussian mixture.

    Notes
    -----
    The paper's vector has no counts. They are added because the sums alone cannot tell classes
    apart when each has a centre of its own.

    Features that are constant in training are dropped. On large data the centres are fitted on a
    sample of about 17 million values.

    References
    ----------
    Wei, Wu and Zhou (2017). Scalable algorithms for multi-instance learning. IEEE Transactions on
    Neural Networks and Learning Systems 28(4).

    Examples
    --------
    >>> from bagwise import MiVLAD, datasets
    >>> bags, y = datasets.make_digit_bags(40, digits=(0, 1))
    >>> model = MiVLAD().fit(bags[:30], y[:30])
    >>> model.score(bags[30:], y[30:]) >= 0.8
    True
    """

    def _fit_codebook(self, sample: Floats, rng: np.random.Generator) -> None:
        # A centre for every instance would leave no residuals to learn from.
        n_centres = min(self.n_components, len(sample) // 2)
        self.centres_, _ = kmeans(sample, n_centres, rng, n_rounds=50)

    def _encode(self, X: Floats) -> Floats:
        residuals = X[:, None] - self.centres_
        nearest = np.square(residuals).sum(axis=2).argmin(axis=1)
        is_nearest = nearest[:, None] == np.arange(len(self.centres_))
        residuals[~is_nearest] = 0
        # Without the counts, a class with a centre of its own would sum to nothing but noise.
        return np.hstack([residuals.reshape(len(X), -1), is_nearest])
