"""Everything that a fitted model says about each bag, as one table."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise.bags import Bags, as_bags
from bagwise.base import OpenSetEstimator, PUEstimator
from bagwise.blockwise import map_blocks
from bagwise.labels import NOVEL, decode_predictions
from bagwise.metrics import final_estimator

Table = dict[str, NDArray[Any]]


def prediction_table(model: Any, bags: Any) -> Table:
    """Return the columns that ``bagwise predict`` writes, ready for a data frame.

    They start with ``bag`` and ``prediction``; the rest depend on what the model offers.
    """
    model, bags = last_step(model, bags)
    details = _details(model, bags)
    table: Table = {"bag": bags.ids}
    if isinstance(model, PUEstimator):
        decision, label = details["decision"], getattr(model, "positive_label_", "positive")
        table |= {"prediction": name_decisions(decision, label), "score": decision}
        nearest = np.ones(len(bags), np.int64)
    elif isinstance(model, OpenSetEstimator):
        nearest, novelty = details["class_scores"].argmax(axis=1), details["novelty"]
        codes = np.where(novelty > model.threshold_, NOVEL, nearest)
        table["prediction"] = decode_predictions(model.classes_, codes, model.novel_label_)
        table |= {"nearest_class": model.classes_[nearest], "novelty_score": novelty}
    else:
        nearest = details["class_scores"].argmax(axis=1)
        table["prediction"] = model.classes_[nearest]
        table["score"] = details["class_scores"].max(axis=1)
    if "pvalue" in details:
        table["novelty_pvalue"] = details["pvalue"]
    if "probabilities" in details:
        name = "nearest_class_probability" if "nearest_class" in table else "probability"
        table[name] = details["probabilities"][np.arange(len(bags)), nearest]
    if "similar" in details:
        table |= {f"similar_{i}": ids for i, ids in enumerate(details["similar"].T, start=1)}
    return table


def _details(model: Any, bags: Bags) -> Table:
    """Gather a model's numbers: in one pass if it has a ``_details`` hook, as the defaults do."""
    if hasattr(model, "_details"):
        blocks = list(
            map_blocks(model._details, model._check_bags(bags), description="Scoring bags")
        )
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    if isinstance(model, PUEstimator):
        details = {"decision": model.decision_function(bags)}
    elif isinstance(model, OpenSetEstimator):
        class_scores, novelty = model.class_and_novelty_scores(bags)
        details = {"class_scores": class_scores, "novelty": novelty}
    else:
        details = {"class_scores": model.class_scores(bags)}
    if hasattr(model, "predict_proba"):
        details["probabilities"] = model.predict_proba(bags)
    return details


def name_decisions(decision: NDArray[Any], label: str) -> NDArray[Any]:
    """Return `label` where a PU decision is positive, and "not `label`" elsewhere."""
    return np.where(decision > 0, label, f"not {label}")


def last_step(model: Any, bags: Any) -> tuple[Any, Bags]:
    """Return the estimator at the end of a pipeline, and the bags as they reach it."""
    final, prepare = final_estimator(model)
    return final, as_bags(prepare(bags))


def summarise(model: Any, bags: Bags, table: Table) -> str:
    """Put a `prediction_table` into a sentence or two."""
    if isinstance(model, OpenSetEstimator):
        from bagwise.novelty.batch_test import assess_novelty

        return assess_novelty(model, novelty=table["novelty_score"], groups=bags.groups).summary
    if isinstance(model, PUEstimator):
        return f"{np.sum(table['score'] > 0):,} of {len(bags):,} bags look positive."
    names, counts = np.unique(table["prediction"], return_counts=True)
    largest = [f"{counts[i]:,} {names[i]}" for i in np.argsort(-counts, kind="stable")[:8]]
    return f"Of {len(bags):,} bags: {', '.join(largest)}{' and others' * (len(names) > 8)}."


def candidate_name(number: int) -> str:
    """Return the name under which a discovered group is shown."""
    return f"candidate {number + 1}"


def discovery_table(model: Any, bags: Bags, discovery: Any) -> Table:
    """Return `prediction_table` with each bag's ``candidate`` and an empty ``label`` to fill in."""
    table = prediction_table(model, bags)
    names = np.array([*map(candidate_name, range(len(discovery.groups))), ""])
    first = {name: table[name] for name in ("bag", "prediction")}
    return first | {"candidate": names[discovery.labels], "label": np.full(len(bags), "")} | table
