"""Rewrite the tables and plots of docs/results.md and papers.md from the files in results/.

Only the regions between ``<!-- table NAME -->`` and ``<!-- end -->`` change, so reread the page's
verdicts after a run. This needs no data sets.
"""

import re
from pathlib import Path

import numpy as np
import polars as pl
from accuracy import RESULTS, SUITES

from bagwise import report
from bagwise.catalogue import METHODS
from bagwise.evaluation import friedman_test, paired_test
from bagwise.evaluation.results import MEAN

DOCS = Path(__file__).parent.parent / "docs"

AS_PUBLISHED = "mien --set false_novel_rate=None"

# Wei et al., "Multi-instance learning with emerging novel class". Table 2: Protein1, Protein2.
PUBLISHED_NOVEL = {
    "mien": (63.6, 68.8),
    "ovr-mil": (58.5, 62.3),
    "mimlnc": (53.0, 58.6),
    "i-mlof": (51.6, 54.8),
    "oc-mil": (48.8, 54.5),
    "iforest": (47.9, 51.1),
    "lof": (41.1, 45.6),
}
# Tables 3 to 6: the mean of the two protein sets, and of the classes of Text, COREL and NYU-v1.
PUBLISHED_DETECTORS = {
    AS_PUBLISHED: (66.2, 81.6, 85.7, 87.9),
    f"{AS_PUBLISHED} --set key_detector=mi-svm": (65.1, 81.3, 85.5, 87.3),
    f"{AS_PUBLISHED} --set key_detector=em-dd": (65.0, 80.9, 85.4, 87.0),
}
# Table 7.
PUBLISHED_CLASSIC = {
    "mi-svm": (87.4, 83.6, 82.2, 58.2, 78.9),
    "miboosting": (83.7, 79.0, 82.7, 63.8, 78.4),
    "mifv": (90.9, 88.4, 85.2, 62.1, 80.6),
    "migraph": (88.9, 90.3, 86.9, 61.6, 80.1),
    AS_PUBLISHED: (88.3, 88.1, 84.9, 61.0, 80.0),
}
MILBLE_RIVALS = ["milble", "pu-skc", "citation-knn", "mildm", "ki-svm", "ki-svm-bag"]


class Suite:
    """The recorded runs of one suite, each under the words that follow ``--method``."""

    def __init__(self, name):
        self.protocol, tasks = SUITES[name]
        self.sets = [task.partition(":")[0] for task in tasks]
        runs = {}
        for path in RESULTS.glob(f"{name}_*.csv"):
            run = pl.read_csv(path, schema_overrides={self.protocol.case_name: pl.String})
            command = run["command"].drop_nulls()[0]
            runs[re.search(r"--method (.*?)( --prior-given)? --repeats", command)[1]] = run
        order = [*METHODS, "do-it-yourself", "largest-norm"]
        if getattr(self.protocol, "adapt", False):  # a row for each way of answering
            parts = (run.partition_by("method") for run in runs.values())
            runs = {part["method"][0]: part for each in parts for part in each}
        self.runs = dict(sorted(runs.items(), key=lambda r: (order.index(r[0].split()[0]), r[0])))

    def per_set(self, variant, measure=None):
        """Return a measure for each set, with NaN where it was not taken."""
        rows = self.runs[variant].filter(pl.col("command").is_not_null()).to_dicts()
        values = {row["data"]: row.get(measure or self.protocol.scoring.headline) for row in rows}
        return np.array([values.get(name) for name in self.sets], dtype=float)

    def per_case(self, variant):
        """Return the rows for single hidden classes or priors."""
        return self.runs[variant].filter(pl.col(self.protocol.case_name) != MEAN)

    def mean(self, variant, measure=None):
        return self.per_set(variant, measure).mean() if variant in self.runs else np.nan

    def complete(self, variants=None):
        """List those of the variants that have a result on every set."""
        return [name for name in variants or self.runs if not np.isnan(self.mean(name))]

    def repeats(self, variant):
        return "/".join(map(str, self.runs[variant]["repeats"].unique().sort()))


def markdown(header, rows):
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def numbers(values, scale=100, digits=1):
    return ["" if np.isnan(value) else f"{scale * value:.{digits}f}" for value in values]


def by_set(suite, variants=None, extra=(), measure=None):
    rows = [
        [
            f"`{name}`",
            *numbers([*suite.per_set(name, measure), suite.mean(name, measure)]),
            suite.repeats(name),
        ]
        for name in variants or suite.runs
        if name in suite.runs
    ]
    rows += [[name, *numbers([*values, np.mean(values)]), ""] for name, values in extra]
    return markdown(["Method", *suite.sets, "Mean", "Repeats"], rows)


def by_measure(suite, headings, variants=None):
    rows = [
        [
            f"`{name}`",
            *numbers([suite.mean(name, measure) for measure in headings]),
            *numbers([suite.mean(name, "fit_cpu_seconds")], scale=1, digits=2),
        ]
        for name in suite.complete(variants)
    ]
    return markdown(["Method", *headings.values(), "CPU seconds a fit"], rows)


def published(figures, headings):
    rows = [[f"`{name}`", *numbers(values, scale=1)] for name, values in figures.items()]
    return markdown(["Published", *headings], rows)


def duels(suite, champion, rivals, cases):
    """Compare one method with each rival, counting single cases and testing over whole sets."""
    rows = []
    for rival in suite.complete(rivals) if suite.complete([champion]) else []:
        ours, theirs = (
            suite.per_case(m)[suite.protocol.scoring.headline] for m in (champion, rival)
        )
        test = paired_test(suite.per_set(champion), suite.per_set(rival))
        won = [f"{test.wins} of {len(suite.sets)}", f"{(ours > theirs).sum()} of {len(ours)}"]
        rows.append([f"`{rival}`", f"{100 * test.difference:+.1f}", *won, f"{test.pvalue:.3f}"])
    return markdown([f"`{champion}` against", "Lead", "Sets won", f"{cases} won", "p"], rows)


def by_prior(suite):
    priors = [f"{prior:g}" for prior in suite.protocol.priors]
    measures = {"balanced_accuracy": "Bal.", "auc": "AUC", "f1": "F1"}
    rows = []
    for name in suite.complete():
        means = suite.per_case(name).group_by("prior").agg(pl.mean(*measures)).sort("prior")
        rows.append([f"`{name}`", *numbers([v for measure in measures for v in means[measure]])])
    return markdown(["Method", *(f"{m} {p}" for m in measures.values() for p in priors)], rows)


def against_table_7(classic):
    rows = []
    for name, figures in PUBLISHED_CLASSIC.items():
        target = np.mean(figures) / 100
        ours = [classic.mean(name), classic.mean(f"{name} --tune")]
        gaps = [
            "not run" if np.isnan(mean) else f"{100 * mean:.1f} ({100 * (mean - target):+.1f})"
            for mean in ours
        ]
        rows.append([f"`{name}`", *numbers([*figures, 100 * target], scale=1), *gaps])
    return markdown(["Published", *classic.sets, "Mean", "Ours, untuned", "Ours, tuned"], rows)


def tables(novel, pu, milble, copies, classic):
    whole = [name for name in novel.runs if name.count("--set") < 2]
    others = [name for name in whole if " " not in name and name != "mien"]
    silent = np.fmax.reduce([novel.per_set(name, "never_rejects_f1") for name in whole])
    rejection = {
        "novelty_auroc": "Novelty AUROC",
        "novel_recall": "Novel recall",
        "false_novel_rate": "False-novel rate",
        "never_rejects_f1": "F1 if it never rejects",
    }
    decisions = {
        "balanced_accuracy": "Balanced accuracy",
        "balanced_accuracy_prior_estimated": "The same, prior estimated",
        "prior_error": "Error of the prior",
    }
    twins = [("Test bags with a twin", copies.per_set(m, "test_twins") / 200) for m in copies.runs]
    rejected = [name for name in classic.runs if classic.mean(name, "called_novel") > 0]
    shares = [(f"`{name}`", classic.per_set(name, "called_novel")) for name in rejected]
    published_shares = ("Published", np.array([0, 0.002, 0.007, 0.161, 0.009]))
    return {
        "novel": by_set(novel, whole, extra=[("never rejects", silent)]),
        "novel-rejection": by_measure(novel, rejection),
        "adapt-rejection": by_measure(Suite("adapt"), rejection),
        "cohorts": by_set(Suite("cohorts"), measure="auc"),
        "novel-published": published(PUBLISHED_NOVEL, ["Protein1", "Protein2"]),
        "novel-duels": duels(novel, AS_PUBLISHED, others, "Hidden classes"),
        "detectors": by_set(novel, PUBLISHED_DETECTORS),
        "detectors-published": published(
            PUBLISHED_DETECTORS, ["Proteins", "Text", "COREL", "NYU-v1"]
        ),
        "pu-decisions": by_measure(pu, decisions),
        "milble-priors": by_prior(milble),
        "milble-duels": duels(milble, "milble", MILBLE_RIVALS[1:], "Sets and priors"),
        "milble-copies": by_set(copies, extra=twins[:1]),
        "milble-copies-measures": by_measure(copies, {"accuracy": "Accuracy", "f1": "F1"}),
        "classic-published": against_table_7(classic),
        "classic-novel": markdown(
            ["Called novel", *classic.sets],
            [[name, *numbers(values)] for name, values in [*shares, published_shares]],
        ),
    }


def save(axes, name):
    (DOCS / "images").mkdir(exist_ok=True)
    axes.figure.savefig(DOCS / "images" / f"{name}.png", dpi=80, bbox_inches="tight")


def draw_ranks(suite, variants, name):
    if len(methods := suite.complete(variants)) > 1:
        scores = np.transpose([suite.per_set(method) for method in methods])
        test = friedman_test(scores, methods, alpha=0.1)  # the level of the MIEN paper
        save(report.plot_critical_difference(test), name)
        print(f"{name}: Friedman's p = {test.pvalue:.2g}; {test.mean_ranks}")


def draw_hidden_classes(novel, data):
    runs = {m: novel.per_case(m).filter(data=data) for m in novel.complete() if " " not in m}
    classes = next(iter(runs.values()))["novel_class"].to_list()
    scores = {method: 100 * run["macro_f1"].to_numpy() for method, run in runs.items()}
    axes = report.plot_class_bars(classes, scores, "Macro-F1")
    axes.set_xlabel(f"Hidden class of {data}")
    save(axes, "results_hidden_classes")


def main():
    novel, milble = Suite("novel"), Suite("milble")
    filled = {name: by_set(Suite(name)) for name in SUITES}
    filled |= tables(novel, Suite("pu"), milble, Suite("milble-copies"), Suite("classic"))
    for page in (DOCS / "results.md", RESULTS.parent / "papers.md"):
        text = re.sub(
            r"(<!-- table (\S+) -->\n).*?(<!-- end -->)",
            lambda region: f"{region[1]}\n{filled[region[2]]}\n\n{region[3]}",
            page.read_text(encoding="utf-8"),
            flags=re.DOTALL,
        )
        page.write_text(text, encoding="utf-8")
    draw_ranks(novel, ["open-set", *PUBLISHED_NOVEL, "do-it-yourself"], "results_novel_ranks")
    draw_ranks(milble, ["pu", *MILBLE_RIVALS], "results_pu_ranks")
    draw_hidden_classes(novel, "corel_blobs")


if __name__ == "__main__":
    main()
