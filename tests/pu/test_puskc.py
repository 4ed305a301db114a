import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from bagwise import PUSKC


@pytest.mark.filterwarnings("ignore:.*with so few that could be chance")
def test_the_authors_variant_minimises_their_objective_on_raw_features(planted):
    data = planted(10, 30, 0.3)
    model = PUSKC(prior=0.3, variant="authors", degree=2, penalty=1.0).fit(data.bags, data.marks)
    statistics = np.array([[*bag.min(axis=0), *bag.max(axis=0)] for bag in data.bags])
    kernel = (statistics @ statistics.T + 1) ** 2

    def objective(scorer):
        g = kernel @ scorer[:-1] + scorer[-1]
        losses = np.max([0 * g, (1 + g) / 2, g], axis=0)
        return scorer[:-1] @ scorer[:-1] / 2 - 0.3 * g[:10].mean() + losses[10:].mean()

    found = np.append(model.coef_, model.intercept_)
    scores = kernel @ model.coef_ + model.intercept_
    np.testing.assert_allclose(model.decision_function(data.bags), scores)
    assert objective(found) == pytest.approx(model.objective_history_[-1])
    assert min(objective(found * factor) for factor in (0.9, 1.1)) > objective(found)


def test_the_authors_search_picks_a_setting_that_works(planted):
    data, new = planted(), planted(seed=1)
    model = PUSKC(prior=0.25, variant="authors").fit(data.bags, data.marks)
    assert roc_auc_score(new.truth, model.decision_function(new.bags)) > 0.95
    assert np.mean(model.predict(new.bags) == new.truth) > 0.85


def test_too_many_bags_are_refused_with_a_method_that_scales(planted, monkeypatch):
    data = planted()
    monkeypatch.setenv("BAGWISE_MEMORY_GB", "0.0001")
    with pytest.raises(ValueError, match=r"95 bags.*PUClassifier"):
        PUSKC().fit(data.bags, data.marks)
