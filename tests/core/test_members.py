"""The member contract: every member, alone, under every head."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import bagwise
from bagwise import BagClassifier, Bags, OpenSetClassifier, PUClassifier
from bagwise.core.member import Fit, Learner, Member

pytestmark = pytest.mark.filterwarnings("ignore::bagwise.BagwiseWarning")

LEARNERS = {*bagwise.BagRegressor.learners, *PUClassifier()._learners()}
HEADS = {
    BagClassifier: lambda y: y,
    OpenSetClassifier: lambda y: y,
    PUClassifier: lambda y: (y == 1) & (np.arange(len(y)) < 40),
    bagwise.BagRegressor: lambda y: y + np.arange(len(y)) / 500,
    bagwise.BagSurvival: lambda y: np.rec.fromarrays(
        [np.ones(len(y), bool), 2 - y + np.arange(len(y)) / 500], names="event,time"
    ),
    bagwise.MultiLabelClassifier: lambda y: np.c_[np.arange(len(y)) % 3 == 0, y],
}


def planted(n_bags, seed):
    """The first two instances of each bag of class 1 are keys."""
    X, y = np.random.default_rng(seed).normal(size=(n_bags, 6, 4)), np.arange(n_bags) % 2
    X[y == 1, :2, 0] += 5
    return Bags(X), y


@pytest.mark.parametrize("head", HEADS, ids=lambda head: head.__name__)
@pytest.mark.parametrize("learner", sorted(LEARNERS, key=repr), ids=lambda learner: learner.name)
def test_a_member_learns_explains_and_is_honest_under_any_head(learner, head):
    class Alone(head):
        def _learners(self):
            return (replace(learner, is_flexible=False),)

        def _calibrate(self, training, held_out, targets):
            self.held_out, self.n_probes = held_out, len(training.parents)
            super()._calibrate(training, held_out, targets)

    (bags, y), (test, truth) = planted(60, 0), planted(40, 1)
    model = Alone().fit(bags, HEADS[head](y))
    scores = model.stack_.scores(test)
    assert roc_auc_score(truth, scores[:, -1]) > 0.9
    assert roc_auc_score(y, model.held_out.bags[:, -1]) > 0.85
    assert model.held_out.probes.shape == (model.n_probes, scores.shape[1])
    assert len(model.held_out.without_class) == 60 * (head is OpenSetClassifier)

    contrasts = np.eye(scores.shape[1])[[-1] * 20]
    evidence = model.stack_.instance_scores(test[truth == 1], contrasts).reshape(20, 6)
    assert np.mean(evidence.argmax(axis=1) < 2) >= 0.65  # a third by chance

    shuffled = np.random.default_rng(2).permutation(y)
    on_noise = Alone().fit(bags, HEADS[head](shuffled)).held_out.bags[:, -1]
    assert roc_auc_score(shuffled, on_noise) < 0.72


@dataclass(frozen=True)
class BagSize(Member):
    """A whole member: least squares on the number of instances."""

    coef: np.ndarray

    @classmethod
    def fit(cls, training):
        X = np.vander(training.sizes, 2)
        hat = X @ np.linalg.pinv(X)
        residuals = (training.targets - hat @ training.targets) / (1 - hat.diagonal())[:, None]
        member = cls(np.linalg.pinv(X) @ training.targets)
        scores = np.vstack([training.targets - residuals, member.scores(training.probes)])
        return Fit(member, training.held_out(scores))

    def scores(self, block):
        return np.vander(block.sizes, 2) @ self.coef

    def instance_scores(self, block, contrasts):
        return (contrasts @ self.coef[0])[block.original.bag_index]


def test_a_new_member_takes_the_weight_that_it_earns_in_any_position():
    class WithSize(BagClassifier):
        learners = (Learner("size", BagSize.fit), *BagClassifier.learners)

    rng, y = np.random.default_rng(0), np.arange(120) % 2
    bags = Bags([rng.normal(size=(10 + label, 4)) for label in y])
    model = WithSize().fit(bags[:80], y[:80])
    assert model.stack_.weight_of("size") > 0.99
    assert model.score(bags[80:], y[80:]) == 1
    assert model.similar_bags(bags[:3], n=1).ravel().tolist() == ["0", "1", "2"]


@pytest.mark.parametrize("landmarks", [False, 24])
def test_a_closed_set_model_learns_a_class_and_forgets_it(landmarks, tmp_path):
    (bags, y), (more, _), (test, truth) = planted(40, 0), planted(12, 1), planted(20, 2)
    bagwise.save_model(BagClassifier(landmarks=landmarks).fit(bags, y), tmp_path / "model")
    model = bagwise.load_model(tmp_path / "model")
    model.partial_fit(more.with_instances(more.instances + 3 * np.eye(4)[1]), [2] * 12)
    assert list(model.stack_.members) == [learner.name for learner in model.learners]
    assert model.score(test.with_instances(test.instances + 3 * np.eye(4)[1]), [2] * 20) >= 0.95
    assert model.score(test, truth) >= 0.9
    assert model.revise(drop=[2]).classes_.tolist() == [0, 1]


def test_a_new_bag_with_a_held_id_is_numbered_and_can_be_forgotten():
    (bags, y), (more, labels) = planted(20, 0), planted(2, 1)
    model = BagClassifier().fit(bags.replace(ids=[f"s{n}" for n in range(20)]), y)
    with pytest.warns(bagwise.BagwiseWarning, match=r"'s3' is now 's3 \(2\)'"):
        model.partial_fit(more.replace(ids=["s3", "t"]), labels)
    assert model.revise(forget=["s3"]).taught()["bag"][-2:].tolist() == ["s3 (2)", "t"]


def test_on_noise_the_held_out_figure_is_chance_and_no_signal_is_found():
    y = np.arange(16) % 2
    draws = np.random.default_rng(0).normal(size=(30, 16, 10, 5))
    models = [BagClassifier().fit(noise, y) for noise in draws]
    assert np.mean([model.held_out_accuracy_ for model in models]) == pytest.approx(0.5, abs=0.06)
    said = [model.describe_evidence() for model in models]
    assert sum(text.startswith("No signal was found") for text in said) >= 27
    assert all("Guessing gives 50%" in text for text in said)
    assert BagClassifier().fit(*planted(16, 0)).found_signal_


@pytest.mark.parametrize("kind", [BagClassifier, PUClassifier, bagwise.MiGraph, bagwise.MILBLE])
def test_a_saved_model_knows_its_training_bags_in_any_order(kind, tmp_path):
    bags, y = planted(30, 0)
    bagwise.save_model(kind().fit(bags[:20], y[:20]), tmp_path / "model")
    found = bagwise.load_model(tmp_path / "model").was_trained_on([bag[::-1] for bag in bags])
    assert found.tolist() == [True] * 20 + [False] * 10
