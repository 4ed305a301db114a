import numpy as np
import pytest

from bagwise.tasks.scoring.base import Key
from bagwise.tasks.scoring.classes import ClassScoring


@pytest.mark.parametrize(
    ("common", "rare", "positive"),
    [
        ("case", "control", "case"),
        ("responder", "non-responder", "responder"),
        ("Melanoma", "naevus", "Melanoma"),
        ("1", "-1", "1"),
        ("True", "False", "True"),
        ("cat", "dog", "dog"),
        ("dog", "cat", "cat"),
        ("adenocarcinoma", "squamous carcinoma", "squamous carcinoma"),
    ],
)
def test_the_positive_class_is_the_finding_or_else_the_rarer(common, rare, positive):
    labels = np.array([common, common, rare])
    assert ClassScoring().fitted_to(labels).positive == positive
    assert ClassScoring().fitted_to(labels, rare).positive == rare


def test_probabilities_are_judged_on_bags_of_known_classes():
    truth = np.array(["a", "b", "novel", "novel"])
    chances = np.array([0.9, 0.3, 0.5, 1.0])
    answers = {"prediction": truth, "probability_a": chances, "probability_b": 1 - chances}
    figures = ClassScoring(("a", "b"), "b").figures(truth, answers, np.ones((1, 4)))
    assert figures[Key("brier")] == pytest.approx((0.1**2 + 0.3**2) / 2)
    assert figures[Key("calibration_error")] == pytest.approx((0.1 + 0.3) / 2)
