import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from bagwise import MIMLNC, metrics
from bagwise.datasets import make_digit_bags


def test_measures_match_scikit_learn_once_unseen_classes_are_renamed():
    rng = np.random.default_rng(0)
    known = ["a", "b", "c"]
    true = rng.choice([*known, "x", "y"], 300)
    predicted = rng.choice([*known, "unknown"], 300)
    novelty = rng.integers(0, 5, 300) + (true == "x")
    is_novel, called_novel = ~np.isin(true, known), predicted == "unknown"
    renamed = np.where(is_novel, "unknown", true)

    assert metrics.open_set_f1(true, predicted, known) == pytest.approx(
        f1_score(renamed, predicted, average="macro")
    )
    assert metrics.open_set_accuracy(true, predicted, known) == accuracy_score(renamed, predicted)
    assert metrics.novel_recall(true, predicted, known) == called_novel[is_novel].mean()
    assert metrics.false_novel_rate(true, predicted, known) == called_novel[~is_novel].mean()
    assert metrics.novelty_auroc(true, novelty, known) == pytest.approx(
        roc_auc_score(is_novel, novelty)
    )


@pytest.mark.parametrize(
    ("true", "predicted", "classes"),
    [
        ([-1, 1, 5], [-1, 1, -2], [-1, 1]),
        ([1, 2, 5], [1, 2, "novel"], [1, 2]),
        ([True, False, 7], np.array([1, 0, -1]), np.array([False, True])),
        (["a", "b", "c", ""], ["a", "b", "novel", "a"], ["a", "b"]),
    ],
)
def test_any_marker_and_label_type_scores_a_perfect_prediction_as_one(true, predicted, classes):
    assert metrics.open_set_confusion(true, predicted, classes).tolist() == np.eye(3).tolist()


def test_measures_without_novel_bags_are_nan_and_f1_ignores_the_absent_class():
    assert np.isnan(metrics.novel_recall([1, 2], [1, 2], [1, 2]))
    assert np.isnan(metrics.novelty_auroc([1, 2], [0.1, 0.2], [1, 2]))
    assert metrics.open_set_f1([1, 2], [1, 2], [1, 2]) == 1


@pytest.mark.parametrize(("true", "classes"), [([1, 2], ["1", "2"]), (["1", "2"], [1, 2])])
def test_labels_of_the_wrong_type_are_not_all_counted_as_novel(true, classes):
    with pytest.raises(ValueError, match="text"):
        metrics.open_set_f1(true, classes, classes)


def test_scorers_see_through_pipelines_and_searches():
    bags, y = make_digit_bags(45)
    train = np.flatnonzero((y != "two") & (np.arange(45) < 30))
    test = np.arange(30, 45)

    def halve(bags):
        return bags.with_instances(bags.instances[:, ::2])

    alone = MIMLNC().fit(halve(bags[train]), y[train])
    predicted, novelty = alone.predict(halve(bags[test])), alone.novelty_score(halve(bags[test]))
    expected = {
        "f1": metrics.open_set_f1(y[test], predicted, alone.classes_),
        "neg_false_novel_rate": -np.mean(predicted[y[test] != "two"] == "novel"),
        "novelty_auroc": roc_auc_score(y[test] == "two", novelty),
    }
    pipeline = make_pipeline(FunctionTransformer(halve), MIMLNC())
    search = GridSearchCV(pipeline, {}, cv=2, scoring=metrics.open_set_scorer())
    search.fit(bags[train], y[train])
    for measure, value in expected.items():
        scorer = metrics.open_set_scorer(measure)
        scores = cross_val_score(pipeline, bags, y, cv=[(train, test)], scoring=scorer)
        assert scores[0] == pytest.approx(value)
        assert scorer(search, bags[test], y[test]) == pytest.approx(value)


def test_an_unknown_measure_is_refused_with_the_choices():
    with pytest.raises(ValueError, match="novelty_auroc"):
        metrics.open_set_scorer("auc")
