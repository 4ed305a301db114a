"""Place bags on a plane, for a picture."""

import numpy as np
from numpy.typing import NDArray
from sklearn.manifold import TSNE

from bagwise.bags import Bags
from bagwise.embedding.pooling import pool_bags
from bagwise.embedding.scaling import Scaler

_FEWEST_FOR_TSNE = 12


def map_bags(bags: Bags) -> NDArray[np.float64]:
    """Return coordinates of shape (n_bags, 2), on which bags of like contents lie close.

    t-SNE on the pooled instances: its time suits a few thousand bags.
    """
    pooled = Bags(pool_bags(bags)[:, None, :])
    vectors = Scaler.fit(pooled).transform(pooled).instances
    left, strengths, _ = np.linalg.svd(vectors, full_matrices=False)
    components = np.pad(left[:, :30] * strengths[:30], ((0, 0), (0, 1)))
    if len(bags) < _FEWEST_FOR_TSNE or not strengths[0]:
        return components[:, :2].astype(np.float64)
    tsne = TSNE(perplexity=min(30, len(bags) / 4), max_iter=400, angle=0.8, random_state=0)
    return tsne.fit_transform(components).astype(np.float64)
