"""``--positive LABEL``: from a file's labels to PU marks, and the prior in words."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise.cli.output import say
from bagwise.labels import spelling_key


def require_labels(y: NDArray[Any] | None) -> NDArray[Any]:
    """Return `y`, or say how to give labels."""
    if y is None:
        raise ValueError("The data has no labels. Name them with --label-column or --labels.")
    return y


def mark_positives(y: NDArray[Any] | None, positive: str) -> tuple[NDArray[np.bool_], str]:
    """Mark the bags labelled `positive`, and say what is unlabelled.

    Returns the marks and the label as the file spells it.
    """
    texts = require_labels(y).astype(str)
    counts = Counter(texts.tolist())
    alike = [label for label in counts if spelling_key(label) == spelling_key(positive)]
    label = positive if positive in counts or len(alike) != 1 else alike[0]
    if label not in counts:
        raise ValueError(f"No bag is labelled {positive!r}. The labels are: {_listed(counts)}.")
    n_positive = counts.pop(label)
    say(f"{n_positive} bags labelled {label!r} are the known positives.")
    if counts:
        say(f"{counts.total()} bags are treated as unlabelled: {_listed(counts)}.")
    return texts == label, label


def describe_prior(model: Any, n_unlabelled: int) -> str:
    """Say how many of the unlabelled bags a fitted PU model takes to be positive."""
    if not hasattr(model, "prior"):
        return f"This method takes all {n_unlabelled} unlabelled bags to be negative."
    count = f"{model.prior_ * n_unlabelled:.0f} of the {n_unlabelled} unlabelled bags"
    if model.prior is not None:
        return f"With the prior you gave, {count} are positive."
    if not getattr(model, "separable_", True):
        return (
            "The known positives cannot be told from the unlabelled bags, so neither the ranking "
            "nor the number of positives can be trusted."
        )
    low, high = (bound * n_unlabelled for bound in model.prior_interval_)
    return f"About {count} are positive ({model.prior_:.0%}; plausibly {low:.0f} to {high:.0f})."


def _listed(counts: Counter[str], most: int = 12) -> str:
    shown = [f"{label or 'no label'} ({count})" for label, count in counts.most_common(most)]
    return ", ".join(shown) + (f" and {len(counts) - most} more" if len(counts) > most else "")
