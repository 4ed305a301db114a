import numpy as np

from bagwise.solvers.folds import assign_folds


def test_groups_stay_whole_and_labels_are_spread():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.arange(36) // 2)
    labels = groups % 2
    folds = assign_folds(labels, groups.astype(str), 3, rng)
    assert all(len(set(folds[groups == group])) == 1 for group in range(18))
    assert np.bincount(2 * folds + labels).tolist() == [6] * 6
