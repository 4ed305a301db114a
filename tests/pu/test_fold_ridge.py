import numpy as np
import pytest
from sklearn.linear_model import Ridge

from bagwise.pu.fold_ridge import FoldRidge
from bagwise.pu.folds import Folds


@pytest.mark.parametrize("with_metric", [False, True])
def test_each_fold_equals_a_weighted_ridge_on_its_own_rows_and_columns(with_metric):
    rng = np.random.default_rng(0)
    features, marks, owners = (
        rng.normal(3, 1, (30, 5)),
        np.arange(30) < 6,
        np.array([0, 0, 1, 2, 8]),
    )
    folds = Folds(marks, np.arange(30), np.arange(30) % 3)
    scales = rng.uniform(0.5, 2, 5) if with_metric else np.ones(5)
    metric = np.diag(scales**2) if with_metric else None
    found = FoldRidge.fit(features, folds, owners, 0.3, metric)

    held_out = found.held_out_scores(features, folds.of_bag)
    for model in range(4):
        rows = folds.of_bag != model
        columns = rows[owners]
        scaled = (features / scales)[:, columns]
        variance = (features / scales if with_metric else scaled).var(axis=0).sum()
        weights = 1 / np.where(marks, np.sum(marks & rows), np.sum(~marks & rows))
        ridge = Ridge(0.3 * variance).fit(scaled[rows], 2.0 * marks[rows] - 1, weights[rows])
        expected = ridge.predict(scaled) - ridge.predict(scaled[rows & ~marks]).mean()
        np.testing.assert_allclose(
            features @ found.coefs[model] + found.intercepts[model], expected
        )
        np.testing.assert_allclose(held_out[~rows], expected[~rows])
