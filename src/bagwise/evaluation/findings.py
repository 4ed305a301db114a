"""What the results of an evaluation amount to, in words."""

import numpy as np
import polars as pl

from bagwise.evaluation.results import NEVER_REJECTS, Results
from bagwise.evaluation.statistics import holm_correction

MEASURE_NAMES = {"macro_f1": "macro-F1", "auc": "AUC", "accuracy": "accuracy"}
_HEADINGS = MEASURE_NAMES | {
    "novel_class": "hidden class",
    "novelty_auroc": "novelty AUROC",
    "novel_recall": "novel recall",
    "false_novel_rate": "false-novel rate",
    "called_novel": "called novel",
    "balanced_accuracy": "balanced",
    "f1": "F1",
    "accuracy_prior_estimated": "accuracy*",
    "balanced_accuracy_prior_estimated": "balanced*",
    "f1_prior_estimated": "F1*",
    "prior_error": "prior error*",
    "test_twins": "test twins",
    "fit_seconds": "fit seconds",
}


def ranked_methods(results: Results) -> list[str]:
    """List the methods with any result, best first; fewer failures count before a higher mean."""
    scores = np.ma.masked_invalid(results.scores())
    counts, means = scores.count(axis=0), scores.mean(axis=0).filled(0)
    return [results.methods[j] for j in np.lexsort((-means, -counts)) if counts[j]]


def design(results: Results) -> str:
    """Say what was done, and what the star in a `readable` table means if there is one."""
    text = results.protocol.describe()
    if any("prior_error" in record.outcome.measures for record in results.records):
        text += " A measure marked * is taken with the prior estimated."
    return text


def headline(results: Results) -> str:
    """Say in a sentence or two which method did best, and how well."""
    ranked = ranked_methods(results)
    if not ranked:
        return "Every method failed."
    summary = results.summary()
    rows = summary.filter(pl.col("method") == ranked[0], pl.col("status") == "ok")
    mean = rows.mean().row(0, named=True)
    measure = results.protocol.headline
    where = rows["data"][0] if len(rows) == 1 else f"average over {len(rows)} data sets"
    text = f"{ranked[0]} reaches {MEASURE_NAMES[measure]} {mean[measure]:.3f} on {where}"
    if len(results.methods) > 1:
        text = f"The top score of {len(results.methods)} methods: {text}"

    if results.protocol.job == "novel":
        baseline = summary.filter(pl.col("method") == NEVER_REJECTS).join(rows, "data", "semi")
        if len(baseline):
            text += f", against {baseline[measure].to_numpy().mean():.3f} for never rejecting"
        return (
            f"{text}. It finds {mean['novel_recall']:.0%} of the novel bags, and wrongly calls "
            f"{mean['false_novel_rate']:.0%} of the known bags novel."
        )
    if mean.get("test_twins") is not None:
        return (
            f"{text}. That is optimistic: on average {mean['test_twins']:.0f} of the 200 "
            "test bags have a twin in training."
        )
    if mean.get("prior_error") is not None:
        return f"{text}. Its estimate of the prior is off by {mean['prior_error']:.2f} on average."
    if mean.get("called_novel"):
        return (
            f"{text}. It calls {mean['called_novel']:.1%} of the bags novel, which is wrong here."
        )
    return f"{text}."


def against_the_best(results: Results) -> pl.DataFrame:
    """Test the best method against each other one, over all the data sets that both completed.

    ``holm_pvalue`` allows for every pair that could have been tested, since the best method was
    picked from the same results.
    """
    ranked = ranked_methods(results)
    completed = ~np.isnan(results.scores())
    columns = {method: completed[:, results.methods.index(method)] for method in ranked}
    rows = [
        {"best": ranked[0], "against": other}
        | results.compare(ranked[0], other).row(-1, named=True)
        for other in ranked[1:]
        if (columns[ranked[0]] & columns[other]).any()
    ]
    if not rows:
        return pl.DataFrame()
    n_untested = len(ranked) * (len(ranked) - 1) // 2 - len(rows)
    adjusted = holm_correction([row["pvalue"] for row in rows] + [1.0] * n_untested)
    return pl.DataFrame(rows).drop("data").with_columns(holm_pvalue=adjusted[: len(rows)])


def can_rank(results: Results) -> bool:
    """Tell whether there are the two methods and two data sets that Friedman's test needs."""
    scored = ~np.isnan(results.scores())
    return len(results.methods) > 1 and scored.any(axis=1).sum() > 1


def ranking(results: Results) -> str:
    """State Friedman's test and Nemenyi's critical difference."""
    test = results.friedman()
    ranks = ", ".join(f"{method} {rank:.2f}" for method, rank in test.mean_ranks.items())
    verdict = "differ" if test.pvalue < test.alpha else "cannot be told apart"
    return (
        f"Mean ranks over {test.n_datasets} data sets: {ranks}. By Friedman's test the methods "
        f"{verdict} (p = {test.pvalue:.2g}); two differ at the {test.alpha:.0%} level if their "
        f"ranks are more than {test.critical_difference:.2f} apart."
    )


def readable(table: pl.DataFrame) -> pl.DataFrame:
    """Trim a table of results for reading: short headings, and no column that says nothing."""
    empty = [column.name for column in table if column.null_count() == len(column)]
    table = table.drop(*empty, "never_rejects_f1", "fit_cpu_seconds", strict=False)
    if (table["status"] == "ok").all():
        table = table.drop("status")
    else:
        table = table.with_columns(pl.col("status").str.extract("^([a-z]+)"))
    return table.rename(lambda name: "sd" if name.endswith("_sd") else _HEADINGS.get(name, name))
