import numpy as np
import pytest
from scipy.spatial.distance import cdist

from bagwise import MILBLE


@pytest.mark.parametrize("embedding", ["kernel", "minimax"])
def test_the_last_objective_is_the_documented_formula(embedding, planted):
    data = planted()
    model = MILBLE(prior=0.25, embedding=embedding).fit(data.bags, data.marks)
    bags = np.array(list(data.bags))
    bags -= bags.mean(axis=(0, 1))
    bags /= np.sqrt(bags.var(axis=(0, 1)).sum())
    if embedding == "kernel":
        mapped = np.exp(-np.array([cdist(bag, model.landmarks_, "sqeuclidean") for bag in bags]))
        unlabelled = mapped[15:].mean(axis=1)
    else:
        mapped = np.concatenate([bags, bags], axis=2)
        unlabelled = np.hstack([bags[15:].min(axis=1), bags[15:].max(axis=1)])

    scores, weights = (
        mapped @ model.coef_ + model.intercept_,
        model.instance_weights_.reshape(15, 6),
    )
    expected = (
        model.coef_ @ model.coef_ * unlabelled.var(axis=0).sum() / 2
        + 10 / 15 * np.sum(weights * np.maximum(1 - scores[:15], 0) ** 2 + weights**2)
        + 10 * np.mean(np.maximum(unlabelled @ model.coef_ + model.intercept_ + 0.5, 0) ** 2)
    )
    assert model.objective_history_[-1] == pytest.approx(expected, rel=1e-4)
    assert (np.diff(model.objective_history_) <= 0).all()
    best = scores.max(axis=1) - model.threshold_
    np.testing.assert_allclose(model.decision_function(data.bags), best, atol=1e-4)
    assert np.sum(best[15:] > 0) == 20


def test_the_weights_settle_on_the_keys(planted):
    data = planted()
    model = MILBLE(prior=0.25, weight_penalty=0.1).fit(data.bags, data.marks)
    weights = model.instance_weights_.reshape(15, 6)
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    assert weights[:, :2].sum(axis=1).mean() > 0.9


def test_an_embedding_too_large_for_memory_is_refused(planted, monkeypatch):
    data = planted()
    monkeypatch.setenv("BAGWISE_MEMORY_GB", "0.0001")
    with pytest.raises(ValueError, match="PUClassifier"):
        MILBLE().fit(data.bags, data.marks)
