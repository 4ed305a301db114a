"""What ``fit`` and ``update`` say about the model they have made."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise.cli.output import say, say_table


def say_classes(model: Any, y: NDArray[Any], counted: str = "bags") -> None:
    """Print each class's count in `y`, with the held-out figures that the model has."""
    columns = {"class": model.classes_, counted: [np.sum(y == name) for name in model.classes_]}
    if hasattr(model, "held_out_accuracy_"):
        shares = model.held_out_accuracy_
        columns["held-out accuracy"] = ["-" if np.isnan(s) else f"{s:.0%}" for s in shares]
    say_table(columns)
    if (rate := getattr(model, "expected_false_novel_rate_", None)) is not None:
        say(f"Expected false-novel rate: {rate:.1%} of bags from these classes will look novel.")
