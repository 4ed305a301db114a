"""The paragraph that ends an evaluation's page, which a paper can quote as it stands."""

from collections.abc import Iterator
from importlib.metadata import version
from platform import python_version

import numpy as np

from bagwise import __version__
from bagwise.evaluation.findings import design, group_word, positive_name
from bagwise.evaluation.intervals import LEVEL
from bagwise.evaluation.results import Results
from bagwise.evaluation.study import CROSS_TRAINING_WIDENING, GROUP, WITHIN_FOLD
from bagwise.evaluation.verdict import against_the_best
from bagwise.evaluation.wording import in_words
from bagwise.report.method_descriptions import describe_method
from bagwise.tasks.dataset import Dataset
from bagwise.tasks.scoring.classes import ClassScoring
from bagwise.tasks.scoring.survival import SurvivalScoring
from bagwise.tasks.task import Task

_TEST_NAMES = {
    "corrected t": "a paired t test over the splits with Nadeau and Bengio's correction",
    "bootstrap t": "a paired t test with the variances between splits and between resamples added",
    "permutation": "a paired permutation test that swaps the methods' answers",
    "Wilcoxon": "Wilcoxon's signed-rank test over the data sets",
}


def methods_paragraph(results: Results) -> str:
    """Describe the data, the methods, the splits and the statistics, as they were in this run."""
    sets = [dataset for dataset, _ in results.plans.values()]
    sets = list(dict.fromkeys([*sets, *map(results.tested, results.datasets)]))
    positives = {data: positive_name(results, data) for data in results.datasets}
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "scikit-learn"))
    texts = [
        "Each sample was a bag: a set of feature vectors, called instances, with one label.",
        *(_data(dataset, results.protocol.task, positives.get(dataset.name)) for dataset in sets),
        *_methods(results),
        design(results),
        *_statistics(results),
        f"The random seed was {results.protocol.random_state}. Software: bagwise {__version__}, "
        f"Python {python_version()}, {libraries}.",
    ]
    return " ".join(texts)


def _data(dataset: Dataset, task: Task, positive: str | None) -> str:
    bags, labels = dataset.bags, task.describe_targets(dataset.labels, dataset.bags)
    if task.needs_positive or isinstance(task.scoring, ClassScoring):
        counts = zip(*np.unique(dataset.labels, return_counts=True), strict=True)
        labels = in_words(f"{name} ({count:,} bags)" for name, count in counts)
    if positive is not None:
        labels += f", of which {positive} was the positive class"
    sites = "" if bags.sites is None else f" from {len(np.unique(bags.sites)):,} sites"
    text = (
        f"The data set {dataset.name} (SHA-256 {dataset.digest[:16]}) had {len(bags):,} bags"
        f"{sites}, with {bags.sizes.sum():,} instances of {bags.n_features:,} features. Its labels "
        f"were {labels}."
    )
    if bags.covariates:
        text += f" Each bag also had a value of {in_words(bags.covariates)}, used as a covariate."
    return text


def _methods(results: Results) -> Iterator[str]:
    for name, variant in results.variants.items():
        if name.endswith(" without covariates"):
            yield f"The method {name} was the same, fitted to the instances alone."
        else:
            yield describe_method(name, variant.estimator)
    if any(record.outcome.tuned for record in results.records):
        yield "Parameters were tuned on three inner folds of each split's training bags."


def _statistics(results: Results) -> Iterator[str]:
    scoring, studies = results.protocol.scoring, list(results.studies.values())
    if results.protocol.averages_splits:
        yield "Each measure was taken on each split's test bags, and averaged over the splits."
    else:
        yield "Each measure was taken on all the held-out predictions together."
    for name in dict.fromkeys([results.measure, scoring.signal]):
        if (measure := scoring.measures[name]).definition:
            yield f"The {measure.heading} is {measure.definition}."
    has_groups = [study.groups is not None for study in studies]
    units = "groups" if all(has_groups) else "bags"
    if any(has_groups) and not all(has_groups):
        units = "groups, or of the bags in the data sets that had none"
    counts = " or ".join(sorted({f"{study.n_resamples:,}" for study in studies}))
    yield f"The {LEVEL:.0%} intervals came from {counts} bootstrap resamples of the {units}."
    if any(
        measure.interval == "share" and measure.is_main for measure in scoring.measures.values()
    ):
        yield "For measures between 0 and 1, they were Wilson intervals with that variance."
    if any(len(splits) > 1 for _, splits in results.plans.values()):
        yield (
            "Since the splits shared training bags, standard errors were multiplied by "
            f"{CROSS_TRAINING_WIDENING}."
        )
    views = {per: data for data, method in results.studies for per in results.views(data, method)}
    if GROUP in views:
        word = group_word(results, views[GROUP])
        yield (
            f"Figures per {word} combined the answers for its bags, and left out any {word} whose "
            "bags differed in label."
        )
    if WITHIN_FOLD in views:
        yield "Figures within folds are weighted means of each held-out fold's own figure."
    if isinstance(scoring, SurvivalScoring):
        yield (
            "People were cut into thirds by their mean held-out risk, and the thirds were compared "
            "by Kaplan-Meier curves and a log-rank test, whose p-value was set to 1 unless higher "
            "risks had more events."
        )
    checks = [check for own in results.confounder_checks.values() for check in own]
    if names := dict.fromkeys(check.confounder.name for check in checks):
        flagged = dict.fromkeys(c.confounder.name for c in checks if c.confounder.predicts)
        yield (
            f"As a check for confounding, we cross-validated how well {in_words(names)} alone "
            "predicted the label."
        )
        if flagged:
            yield f"The prediction was clearly better than chance for {in_words(flagged)}."
        else:
            yield "No such prediction was clearly better than chance."
    if len(tests := against_the_best(results)):
        used = " and ".join(_TEST_NAMES[t] for t in tests["test"].unique(maintain_order=True))
        heading = scoring.measures[results.measure].heading
        yield f"Methods were compared on {heading} by {used}."
        yield "P-values were adjusted for the number of tests by Holm's method."
