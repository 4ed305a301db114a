"""Put one bag's row of a prediction table into the words and pictures of its card."""

from typing import Any

import numpy as np

from bagwise._arrays.types import Columns
from bagwise._runtime.messages import significant
from bagwise.pu.ranking import UNDECIDED
from bagwise.tasks.scoring.numbers import COVERAGE

_CURVE_POINTS = 60
_MOST_LABELS = 8


def describe_card(
    model: Any, table: Columns, position: int, why: dict[str, Any], rank: int | None = None
) -> dict[str, Any]:
    """Return all that ``card.html`` shows of one row of `table`. `why` is the bag's evidence."""
    row = {name: values[[position]].tolist()[0] for name, values in table.items()}
    card = {"position": position, "id": row["bag"], "why": why, "answer": "", "facts": []}
    card |= {"chances": [], "curve": None, "byline": ""}
    if model is not None:
        describe = {"regression": _number, "survival": _survival, "multilabel": _labels}
        card |= describe.get(model.task, _class)(model, row)
    if rank is not None:
        card["facts"] = [f"rank {rank:,}", *card["facts"]]
    return card | {"similar": [v for name, v in row.items() if name.startswith("similar_") and v]}


def take_rows(table: Columns, rows: Any) -> Columns:
    """Return some rows of a table."""
    return {name: values[rows] for name, values in table.items()}


def class_chances(table: Columns) -> Columns:
    """Return each class's or label's probabilities, by its name."""
    prefix = "probability_"
    return {name.removeprefix(prefix): v for name, v in table.items() if name.startswith(prefix)}


def percent(share: float) -> str:
    """Write a probability, which is never quite 0 or 1."""
    return "under 1%" if share < 0.01 else "over 99%" if share > 0.99 else f"{share:.0%}"


def _class(model: Any, row: dict[str, Any]) -> dict[str, Any]:
    answer, facts = str(row["prediction"]), []
    if "nearest_class" in row and row["nearest_class"] != row["prediction"]:
        facts.append(f"nearest class {row['nearest_class']}")
    elif (chance := row.get("probability", row.get("nearest_class_probability"))) is not None:
        subject = model.positive_label_ if model.task == "pu" else answer
        facts.append(f"probability of {subject}: {percent(chance)}")
    elif "score" in row:
        facts.append(f"score {row['score']:.3g}")
    if "novelty_score" in row:
        facts.append(f"novelty {row['novelty_score']:.3g}")
    return {"answer": "" if model.task == "pu" and answer == UNDECIDED else answer, "facts": facts}


def _number(model: Any, row: dict[str, Any]) -> dict[str, Any]:
    interval = f"{COVERAGE:.0%} interval {significant(row['low'])} to {significant(row['high'])}"
    if not np.isfinite(row["low"]):
        interval = "too little training data for an interval"
    return {"answer": significant(row["prediction"]), "facts": [interval]}


def _survival(model: Any, row: dict[str, Any]) -> dict[str, Any]:
    times = np.linspace(0, model.last_time_, _CURVE_POINTS)
    own, usual = model.survival_at(np.array([row["prediction"], 0.0]), times)
    median, end = row["median_time"], significant(times[-1])
    hazard = np.exp(np.clip(row["prediction"], -50, 50))

    def points(chances: Any) -> str:
        across = np.linspace(0, 100, len(chances))
        return " ".join(
            f"{x:.1f},{100 - 100 * y:.1f}" for x, y in zip(across, chances, strict=True)
        )

    return {
        "answer": f"median time {significant(median) if np.isfinite(median) else f'over {end}'}",
        "facts": [f"{significant(hazard, 2)} times the usual risk"],
        "curve": {"own": points(own), "usual": points(usual), "end": end},
    }


def _labels(model: Any, row: dict[str, Any]) -> dict[str, Any]:
    chances: list[tuple[str, Any]] = sorted(class_chances(row).items(), key=lambda each: -each[1])
    count = max(_MOST_LABELS, sum(chance > 0.5 for _, chance in chances))
    return {
        "answer": str(row["prediction"]) or "no label",
        "facts": [],
        "chances": [(name, chance, percent(chance)) for name, chance in chances[:count]],
    }
