"""Teach a fitted model of classes the labels that a person gave, or has taken back."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from bagwise._runtime.messages import BagwiseWarning
from bagwise.bags import Bags
from bagwise.base import Ability
from bagwise.encoders.originals import with_digests

WITHDRAWN = "(withdrawn)"
"""The label of a bag that the model is to forget, if it holds it."""


def teach(model: Any, bags: Bags, labels: NDArray[Any], sources: Iterable[Path]) -> None:
    """Learn the labelled bags, forget the `WITHDRAWN` ones, and note where they were read."""
    is_withdrawn = labels.astype(str) == WITHDRAWN
    if not is_withdrawn.all():
        model.partial_fit(bags[~is_withdrawn], labels[~is_withdrawn].tolist())
    if is_withdrawn.any():
        _forget(model, bags[is_withdrawn])
    known = model.provenance_
    later = [*known.get("later_sources", []), *(str(path.resolve()) for path in sources)]
    noted: dict[str, Any] = {"later_sources": list(dict.fromkeys(later))}
    if "original_marks" in known:
        added = with_digests(bags).provenance.get("original_marks", "")
        marks = f"{known['original_marks']} {added}"
        noted["original_marks"] = " ".join(dict.fromkeys(marks.split()))
    model.provenance_ = known | noted


def _forget(model: Any, bags: Bags) -> None:
    """Forget by content, as an id may be another file's too: relabel them, and drop that class."""
    if not model.can(Ability.REVISE):
        raise ValueError("This kind of model cannot forget what it was taught. Fit it again.")
    classes = model.classes_.tolist()
    spare = WITHDRAWN if isinstance(classes[0], str) else max(classes) + 1
    with warnings.catch_warnings(action="ignore", category=BagwiseWarning):  # of a tiny class
        model.partial_fit(bags, [spare] * len(bags))
    model.revise(drop=[spare])
