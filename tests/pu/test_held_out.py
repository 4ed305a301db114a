"""What all three PU estimators promise about their out-of-fold scores."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from bagwise import MILBLE, PUSKC, PUClassifier
from bagwise._runtime.messages import BagwiseWarning
from bagwise._splitting.folds import deal_pu_folds
from bagwise.pu.folds import Folds

each_estimator = pytest.mark.parametrize("kind", [PUClassifier, MILBLE, PUSKC])


@each_estimator
def test_hidden_positives_are_ranked_first_and_counted(kind, planted):
    data = planted()
    model = kind().fit(data.bags, data.marks)
    assert model.separable_
    assert roc_auc_score(data.truth[15:], model.held_out_scores_[15:]) > 0.95
    assert model.prior_ == pytest.approx(0.25, abs=0.08)
    assert model.prior_interval_[0] < 0.25 < model.prior_interval_[1]
    new = planted(seed=1)
    assert np.mean(model.predict(new.bags) == new.truth) > 0.88


@each_estimator
def test_a_given_prior_sets_how_many_are_called(kind, planted):
    data = planted()
    model = kind(prior=0.1).fit(data.bags, data.marks)
    assert model.prior_ == 0.1
    assert np.sum(model.held_out_scores_[15:] > 0) == 8


@each_estimator
@pytest.mark.filterwarnings("ignore:The labelled positives cannot be told")
@pytest.mark.filterwarnings("ignore:.*with so few that could be chance")
def test_random_marks_seldom_look_separable(kind, planted):
    samples = (planted(8, 30, shift=0, size=3, seed=seed) for seed in range(20))
    assert sum(kind().fit(data.bags, data.marks).separable_ for data in samples) <= 3


@each_estimator
@pytest.mark.parametrize("noise", [0.0, 0.01])
def test_copies_within_a_patient_are_not_mistaken_for_signal(kind, noise, planted):
    data = planted(6, 24, shift=0, size=2)
    patients = np.repeat(np.arange(30), 4)
    copies = np.array(list(data.bags))[patients]
    copies += np.random.default_rng(0).normal(0, noise, copies.shape)
    groups = patients if noise else None  # exact copies are recognised without groups
    with pytest.warns(BagwiseWarning, match="could be chance"):
        model = kind().fit(copies, data.marks[patients], groups)
    assert not model.separable_
    assert model.prior_interval_ == (0, 1)
    if noise:
        assert kind().fit(copies, data.marks[patients]).separable_


@pytest.mark.parametrize("kind", [PUClassifier, PUSKC])
def test_one_labelled_bag_still_ranks_and_says_that_it_is_unchecked(kind, planted):
    data = planted(n_labelled=1)
    with pytest.warns(BagwiseWarning, match="cannot be held out"):
        model = kind().fit(data.bags, data.marks)
    assert roc_auc_score(data.truth[1:], model.held_out_scores_[1:]) > 0.9


@each_estimator
@pytest.mark.parametrize(
    "instances", [np.ones((6, 2, 3)), np.arange(12.0).reshape(2, 2, 3)], ids=["alike", "two"]
)
def test_data_with_nothing_to_learn_gives_finite_scores_and_a_warning(kind, instances):
    with pytest.warns(BagwiseWarning):
        model = kind().fit(instances, np.arange(len(instances)) % 2)
    assert np.isfinite(model.decision_function(instances + 1)).all()


@pytest.mark.parametrize("sides_apart", [False, True])
def test_folds_keep_mixed_groups_whole(sides_apart):
    rng = np.random.default_rng(0)
    groups, marks = rng.integers(20, size=100), np.arange(100) < 8
    folds = Folds(marks, groups, deal_pu_folds(marks, groups, 5, rng, apart=sides_apart))
    assert folds.complete
    for training in folds.training_masks():
        assert not set(groups[training]) & set(groups[~training])
        assert marks[training].any()


@each_estimator
@pytest.mark.parametrize("n_hidden", [0, 1, 2, 3])
def test_new_positives_are_called_however_few_were_hidden(kind, planted, n_hidden):
    data, new = planted(prior=n_hidden / 80, n_keys=6), planted(n_keys=6, seed=1)
    assert np.mean(kind().fit(data.bags, data.marks).predict(new.bags) == new.truth) > 0.97


@each_estimator
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.filterwarnings("ignore::bagwise.BagwiseWarning")
def test_unlabelled_bags_that_all_tie_are_not_called_positive(kind, seed):
    bags = (
        np.random.default_rng(seed).poisson(3, (100, 5, 4)) * (np.arange(100) < 20)[:, None, None]
    )
    assert not kind().fit(bags, np.arange(100) < 20).predict(bags[20:]).any()
