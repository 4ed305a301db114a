"""Measure a method on a suite of public data sets, and record the result in benchmarks/results/.

    python benchmarks/accuracy.py novel --method mien --set key_detector=em-dd
    python benchmarks/accuracy.py classic --method migraph --tune --repeats 10 --jobs -1

BAGWISE_DATA names the folder whose bags/ holds the data sets as .npz files; without it, they are
fetched. An interrupted run resumes. results_page.py turns the recorded results into pages.
"""

import argparse
import os
import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from rivals import LargestNorm, do_it_yourself

from bagwise import Bags
from bagwise._runtime.messages import show_progress
from bagwise.cli.options import configure
from bagwise.datasets.public import SETS, fetch_bags
from bagwise.evaluation import (
    CrossValidation,
    Dataset,
    MILBLEProtocol,
    NovelClassProtocol,
    PUProtocol,
    evaluate,
)
from bagwise.evaluation.results import MEAN
from bagwise.tasks import TASKS

RESULTS = Path(__file__).parent / "results"
CHECKPOINTS = Path(__file__).parent / ".fold_cache"

BY_CLASS = "(group_)?(sensitivity|specificity|auc|average_precision)_(?!sd$)"

NOVEL_SETS = ["corel_resnet", "corel_blobs", "reuters", "scene", "bbc", "birds", "needle"]
CLASSIC_SETS = ["musk1", "musk2", "elephant", "fox", "tiger"]
KEY_SETS = ["haystack", "haystack4", "news_hockey", "news_med", "news_electronics"]
STUDY_SETS = ["colon", "crc_cells", "kidney", "vowels", "trx"]
MORE_ADAPTED_SETS = ["haystack4", "kather_four", "tcga_types", "esc10"]
COHORT_SETS = [
    *("tcga_lung", "tcga_types", "tcga_breast", "kather_tumour"),
    *("crohn_flow", "melanoma_ici", "diabetes_imc"),
]
# A PU task is written set:positive class.
PU_TASKS = [
    *("musk1:1", "elephant:1", "fox:1", "tiger:1", "corel_blobs:horses", "corel_resnet:beach"),
    *("reuters:label4", "scene:mountains", "bbc:politics", "birds:CBCH", "needle:horses"),
    "news_hockey:1",
]
MILBLE_TASKS = [*PU_TASKS[:5], "news_hockey:1", "news_electronics:1", "news_med:1"]

SUITES = {
    "novel": (NovelClassProtocol(), NOVEL_SETS),
    "pu": (PUProtocol(), PU_TASKS),
    "milble": (PUProtocol(estimate_prior=False), MILBLE_TASKS),
    "milble-copies": (MILBLEProtocol(estimate_prior=False), MILBLE_TASKS),
    "novel-more": (NovelClassProtocol(repeats=1), ["haystack4", "vowels", "tumour_types"]),
    "adapt": (NovelClassProtocol(repeats=1, adapt=True), NOVEL_SETS),
    "adapt-more": (NovelClassProtocol(repeats=1, adapt=True), MORE_ADAPTED_SETS),
    "pu-keys": (PUProtocol(), ["haystack:trouser", "haystack4:bag"]),
    "pu-slides": (PUProtocol(), ["tcga_lung:LUSC", "tcga_types:STAD", "tcga_breast:ILC"]),
    "cohorts": (CrossValidation(folds=5), COHORT_SETS),
    "keys": (CrossValidation(folds=5), KEY_SETS),
    "studies": (CrossValidation(folds=5), STUDY_SETS),
    "classic": (CrossValidation(repeats=10), CLASSIC_SETS),
}


def load(task):
    """Read one data set, given as its name or as ``name:positive class``."""
    name, _, positive = task.partition(":")
    if "BAGWISE_DATA" not in os.environ:
        return Dataset(name, *fetch_bags(name), positive=positive or None)
    with np.load(Path(os.environ["BAGWISE_DATA"]) / "bags" / f"{name}.npz") as file:
        bags = Bags.from_matrix(file["X"], file["offsets"], groups=file.get("groups"))
        return Dataset(name, bags, file["y"], positive=positive or None)


def build(method, settings, job):
    """Make the estimator for a ``--method`` name or a rival's name, with ``--set`` applied."""
    rivals = {"do-it-yourself": do_it_yourself(job), "largest-norm": LargestNorm()}
    estimator = rivals[method] if method in rivals else TASKS[job].make(method)
    return configure(estimator, settings, seed=0)


def headlines(table):
    """Leave out the intervals, and the figures for single classes."""
    by_class = [name for name in table.columns if re.match(BY_CLASS, name)]
    return table.drop("^.*_(low|high)$", *by_class)


def record(table, path, order):
    """Write the rows to `path`, keeping those that it holds for other data sets."""
    table = table.with_columns(pl.col(pl.Float64).round(4)).cast(pl.String)
    if path.exists():
        earlier = pl.read_csv(path, infer_schema=False)
        others = earlier.filter(~pl.col("data").is_in(table["data"].to_list()))
        table = pl.concat([table, others], how="diagonal")
    table.sort(pl.col("data").cast(pl.Enum(order)), maintain_order=True).write_csv(path)


def show(summary):
    """Print a row per data set and their mean, with shares in percent."""
    measures = summary.drop("method", "status", "fit_seconds", strict=False)
    mean = measures.mean().with_columns(data=pl.lit("mean"))
    shares = pl.exclude("data", "fit_cpu_seconds", "test_twins")
    shown = pl.concat([measures, mean], how="vertical_relaxed").with_columns(shares * 100)
    style = {"tbl_rows": -1, "tbl_cols": -1, "tbl_width_chars": 250, "float_precision": 2}
    with pl.Config(**style, tbl_formatting="NOTHING", tbl_hide_column_data_types=True):
        print(shown)


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("suite", choices=SUITES)
    add("--method", required=True, help="a bagwise method, do-it-yourself or largest-norm")
    add("--set", action="append", default=[], metavar="PARAMETER=VALUE")
    add("--tune", action="store_true", help="search the method's grid inside the training bags")
    add(
        "--repeats",
        type=int,
        help="default: 2 novel, 3 pu and milble, 20 copies, 10 classic, else 1",
    )
    add("--data", action="append", default=[], metavar="SET", help="only these sets of the suite")
    add("--prior-given", action="store_true", help="pu: skip the fits that estimate the prior")
    add("--seed", type=int, default=0, help="first seed; only runs from seed 0 are recorded")
    add("--jobs", type=int, default=1)
    return parser.parse_args()


def main():
    options = parse_arguments()
    protocol, tasks = SUITES[options.suite]
    protocol = replace(
        protocol, repeats=options.repeats or protocol.repeats, random_state=options.seed
    )
    if options.prior_given and protocol.task.name == "pu":
        protocol = replace(protocol, estimate_prior=False)
    task_of = {task.partition(":")[0]: task for task in tasks}
    if "BAGWISE_DATA" not in os.environ:
        options.data = options.data or [name for name in task_of if name in SETS]
    if unknown := set(options.data) - set(task_of):
        raise SystemExit(f"{min(unknown)} is not in this suite: {', '.join(task_of)}.")

    variant = " ".join([options.method, *options.set, *["tuned"] * options.tune])
    with show_progress():
        results = evaluate(
            {variant: build(options.method, options.set, protocol.task.name)},
            [load(task_of[name]) for name in options.data or task_of],
            protocol,
            tune=options.tune,
            n_jobs=options.jobs,
            checkpoint=CHECKPOINTS,
            check_confounders=False,
        )
    show(headlines(results.summary()).filter(pl.col("method") != "never rejects"))
    if options.seed != 0:
        return

    command = ["python", "benchmarks/accuracy.py", options.suite, "--method", options.method]
    command += [word for setting in options.set for word in ("--set", setting)]
    command += ["--tune"] * options.tune + ["--prior-given"] * options.prior_given
    command += ["--repeats", str(protocol.repeats)]
    table = headlines(results.table()).filter(pl.col("method") != "never rejects")
    is_mean = pl.col(protocol.case_name) == MEAN if protocol.task.name != "closed" else pl.lit(True)
    table = table.drop("fit_seconds", strict=False).with_columns(
        repeats=protocol.repeats, command=pl.when(is_mean).then(pl.lit(shlex.join(command)))
    )
    path = RESULTS / f"{options.suite}_{re.sub(r'[^A-Za-z0-9_.=-]+', '_', variant)}.csv"
    record(table, path, list(task_of))
    print(f"Recorded in {path}")


if __name__ == "__main__":
    main()
