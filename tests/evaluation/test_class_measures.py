import numpy as np
import pytest

from bagwise.tasks.scoring.base import Key
from bagwise.tasks.scoring.classes import ClassScoring


def test_probabilities_are_judged_on_bags_of_known_classes():
    truth = np.array(["a", "b", "novel", "novel"])
    chances = np.array([0.9, 0.3, 0.5, 1.0])
    answers = {"prediction": truth, "probability_a": chances, "probability_b": 1 - chances}
    figures = ClassScoring(("a", "b"), "b").figures(truth, answers, np.ones((1, 4)))
    assert figures[Key("brier")] == pytest.approx((0.1**2 + 0.3**2) / 2)
    assert figures[Key("calibration_error")] == pytest.approx((0.1 + 0.3) / 2)
