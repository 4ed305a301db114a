import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC, LinearSVC

from bagwise.solvers.svm import GaussianSVM, LinearSVM


def blobs(n_classes):
    X, codes = make_blobs([30, 15, 20][:n_classes], n_features=4, cluster_std=6, random_state=0)
    return X / 5, codes


def as_columns(scores):
    return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores


@pytest.mark.parametrize("n_classes", [2, 3])
def test_gaussian_svm_matches_scikit_learn(n_classes):
    X, codes = blobs(n_classes)
    gamma = 1.5 / cdist(X, X, "sqeuclidean").mean()
    reference = SVC(C=3, gamma=gamma, tol=1e-6)
    expected = OneVsRestClassifier(reference).fit(X, codes).decision_function(X + 0.1)
    model = GaussianSVM.fit(X, codes, C=3, relative_gamma=1.5)
    assert_allclose(model.scores(X + 0.1), as_columns(expected), atol=5e-3)
    assert len(model.support_vectors) < len(X)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_linear_svm_matches_the_dual_solver(n_classes, fit_intercept):
    X, codes = blobs(n_classes)
    reference = LinearSVC(C=0.1, dual=True, fit_intercept=fit_intercept, random_state=0)
    expected = reference.fit(X, codes).decision_function(X)
    model = LinearSVM.fit(X, codes, C=0.1, fit_intercept=fit_intercept)
    assert_allclose(model.scores(X), as_columns(expected), atol=1e-3)
