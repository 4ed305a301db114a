import numpy as np
import pytest
from sklearn.linear_model import Ridge

from bagwise.solvers.fold_ridge import fit_fold_ridges


@pytest.mark.parametrize("n_columns", [5, 50])
@pytest.mark.parametrize(("with_metric", "centred"), [(False, True), (True, False)])
def test_each_fold_equals_a_weighted_ridge_on_its_own_rows_and_columns(
    n_columns, with_metric, centred
):
    rng = np.random.default_rng(0)
    features, targets = rng.normal(3, 1, (30, n_columns)), rng.random((30, 2))
    weights = (np.arange(30) % 3 != np.arange(4)[:, None]) * rng.random(30)
    in_use = weights[:, rng.integers(30, size=n_columns)] > 0
    scales = rng.uniform(0.5, 2, n_columns) if with_metric else np.ones(n_columns)
    metric = np.diag(scales**2) if with_metric else None
    found = fit_fold_ridges(features, targets, weights, in_use, 0.3, metric=metric, centred=centred)
    for model, columns in enumerate(in_use):
        rows = weights[model] > 0
        scaled = (features / scales)[rows][:, columns]
        ridge = Ridge(0.3 * scaled.var(axis=0).sum(), fit_intercept=centred)
        ridge.fit(scaled, targets[rows], weights[model, rows])
        np.testing.assert_allclose(found[columns, model], (ridge.coef_ / scales[columns]).T)
        assert not found[~columns, model].any()
