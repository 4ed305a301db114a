"""Which method is better, in a table of tests and in words."""

import numpy as np
import polars as pl

from bagwise.evaluation.results import MEAN, Results
from bagwise.evaluation.statistics import holm_correction
from bagwise.evaluation.wording import in_words, number, pvalue

ALPHA = 0.05


def against_the_best(results: Results) -> pl.DataFrame:
    """Test the best method against each other one, on each data set and then over all of them.

    ``holm_pvalue`` allows for every pair that could have been tested, since the best method was
    picked from the same results; in a data set's row, also for the other data sets.
    """
    ranked = results.ranked_methods()
    completed = ~np.isnan(results.scores(results.measure))
    columns = {method: completed[:, results.methods.index(method)] for method in ranked}
    rows = [
        {"best": ranked[0], "against": other} | row
        for other in ranked[1:]
        if (columns[ranked[0]] & columns[other]).any()
        for row in results.compare(ranked[0], other, results.measure).to_dicts()
    ]
    n_pairs = _n_pairs(results)
    for is_overall, n_tests in ((True, n_pairs), (False, n_pairs * len(results.datasets))):
        family = [row for row in rows if (row["data"] == MEAN) == is_overall]
        pvalues = [row["pvalue"] for row in family] + [1.0] * (n_tests - len(family))
        for row, adjusted in zip(family, holm_correction(pvalues).tolist(), strict=False):
            row["holm_pvalue"] = adjusted
    return pl.DataFrame(rows, infer_schema_length=None)


def verdict(results: Results) -> str:
    """Answer "is it better?" from the rows of `against_the_best`."""
    tests = against_the_best(results)
    if not len(tests):
        return ""
    measure = results.protocol.scoring.measures[results.measure]
    is_clear, lead = pl.col("holm_pvalue") < ALPHA, pl.col("difference") * measure.sign
    tests = tests.with_columns(ahead=is_clear & (lead > 0), behind=is_clear & (lead < 0))
    best, heading = tests["best"][0], measure.heading
    overall = tests.unique("against", keep="last", maintain_order=True)
    beaten, texts = overall.filter("ahead"), []
    if len(beaten):
        texts.append(
            f"{best} is better than {in_words(beaten['against'])} in {heading} ({_bound(beaten)})."
        )
    unclear = []
    for row in overall.filter(~pl.col("ahead")).to_dicts():
        by_set = tests.filter(pl.col("data") != MEAN, against=row["against"])
        if row["data"] == MEAN and (by_set["ahead"] | by_set["behind"]).any():
            texts.append(_set_by_set(results, by_set, heading))
        else:
            unclear.append((row, by_set))
    if tied := [row["against"] for row, own in unclear if (own["difference"] == 0).all()]:
        texts.insert(0, f"{in_words([best, *tied])} tie on {heading}.")
    elif unclear:
        closest, by_set = unclear[0]
        pair = f"{best} and {closest['against']}"
        if closest["data"] == MEAN:
            reason = f"on each of the {len(by_set)} data sets, the gap in {heading} between {pair}"
            reason += " could be chance"
        else:
            reason = f"{pair} differ by {number(abs(closest['difference']))} in {heading}, which "
            reason += f"could be chance (p = {pvalue(closest['holm_pvalue'])})"
        texts.insert(0, f"No method is clearly the best: {reason}.")
    return " ".join(texts)


def can_rank(results: Results) -> bool:
    """Tell whether there are the two methods and two data sets that mean ranks need."""
    scored = ~np.isnan(results.scores(results.measure))
    return len(results.methods) > 1 and scored.any(axis=1).sum() > 1


def ranking(results: Results) -> str:
    """State the mean ranks. They pass no verdict: that is `verdict`'s alone."""
    test = results.friedman(results.measure)
    ranks = ", ".join(f"{method} {rank:.2f}" for method, rank in test.mean_ranks.items())
    return (
        f"Mean ranks over {test.n_datasets} data sets, where 1 is the best: {ranks} "
        f"(Friedman's p = {pvalue(test.pvalue)})."
    )


def _set_by_set(results: Results, tests: pl.DataFrame, heading: str) -> str:
    """Say where one method beats another, when the test over all the data sets does not."""
    best, other, n_sets = tests["best"][0], tests["against"][0], len(tests)
    names = "trained_on" if "trained_on" in tests.columns else "data"
    ahead, behind = tests.filter("ahead"), tests.filter("behind")
    if len(ahead) == n_sets:
        where = [f"better than {other} on each of these {n_sets} data sets ({_bound(ahead)})"]
    else:
        where = [
            f"{word} than {other} on {in_words(rows[names])} ({_bound(rows)})"
            for word, rows in (("better", ahead), ("worse", behind))
            if len(rows)
        ]
    # Even a win on every data set cannot bring Wilcoxon's p-value below this.
    if _n_pairs(results) * 2.0 ** (1 - n_sets) >= ALPHA:
        limit = f"{n_sets} data sets are too few to say which is better in general."
    else:
        limit = "Over all the data sets, the difference could be chance."
    return f"In {heading}, {best} is {', and '.join(where)}. {limit}"


def _bound(tests: pl.DataFrame) -> str:
    return f"p {'=' if len(tests) == 1 else '≤'} {pvalue(tests['holm_pvalue'].to_numpy().max())}"


def _n_pairs(results: Results) -> int:
    n_methods = len(results.ranked_methods())
    return n_methods * (n_methods - 1) // 2
