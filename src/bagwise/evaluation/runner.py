"""Run methods on data sets under a protocol."""

import os
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from joblib import cpu_count
from sklearn.base import RegressorMixin, clone
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from bagwise._runtime.messages import track, warn
from bagwise._runtime.workers import run_tasks
from bagwise.base import Ability, BagEstimator
from bagwise.catalogue import METHODS
from bagwise.evaluation.checkpoint import Checkpoint, load_outcome, save_outcome
from bagwise.evaluation.confounder_checks import confounder_checks
from bagwise.evaluation.confounders import ConfounderWarning
from bagwise.evaluation.findings import cautions
from bagwise.evaluation.records import Record, pool, positive_class
from bagwise.evaluation.results import Results, Variant
from bagwise.evaluation.study import Study
from bagwise.evaluation.trial import Trial
from bagwise.evaluation.tuning import tuning_candidates
from bagwise.tasks import PROTOCOLS, TASKS
from bagwise.tasks.dataset import Dataset
from bagwise.tasks.designs import Design, ExternalCohort, SplitterProtocol
from bagwise.tasks.outcome import Outcome
from bagwise.tasks.protocol import Protocol, Split
from bagwise.tasks.scoring.base import Scoring
from bagwise.tasks.task import Task


def evaluate(
    methods: Any,
    datasets: Any,
    protocol: Any = None,
    *,
    test: Any = None,
    measure: str | None = None,
    tune: bool = False,
    fixed: Collection[str] = (),
    grid: Mapping[str, Sequence[Any]] | None = None,
    check_confounders: bool = True,
    n_jobs: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Results:
    """Measure every method on the same splits of every data set.

    A method that raises an error on a data set is reported as failed there, and the rest go on.
    If the bags have covariates, each method that uses them is also run without.

    Parameters
    ----------
    methods : estimator or ``--method`` name, a list of those, or a dict from names to those
        Any scikit-learn classifier that takes bags will do, a `Pipeline` included.
    datasets : Dataset or ``(bags, labels)``, a list of those, or a dict from names to those
        The labelled data. A `Dataset` can also carry groups, a split and a positive class.
    protocol : {"cv", "split", "novel", "pu", "milble"}, Protocol or scikit-learn splitter, optional
        How bags are kept back for testing. The default, "cv", cross-validates. "split" follows the
        data's own split, "novel" hides each class in turn, and "pu" and "milble" hide most labels.
    test : Dataset or ``(bags, labels)``, optional
        An external cohort to test on, in place of a protocol.
    measure : str, optional
        What the summary and the page judge methods by, such as "auc". The default is accuracy, or
        balanced accuracy if a class has over three times the bags of another.
    tune : bool, default=False
        Search each estimator's ``tuning_grid`` inside the training bags of each split. It is
        scored by accuracy (balanced, for uneven classes); under "novel" by macro-F1, each inner
        fold hiding one more class; and under "pu" by the AUC of labelled against unlabelled bags.
        A `GridSearchCV` of your own gets the groups; splits hidden in other wrappers do not.
    fixed : collection of str, default=()
        Parameters that tuning must not change. It never changes one that you set away from its
        default, so name here only those that should keep their default.
    grid : dict of str to list, optional
        Run each method once per combination of these parameter values, for `Results.grid_scores`.
    check_confounders : bool, default=True
        Test whether the site, a covariate, one of a `Dataset`'s ``columns`` or the bag size
        predicts the label by itself. If one does, a warning says so, and the best method is fitted
        up to five more times with that fact's values held out; see `Results.confounders`. This is
        not done under "novel", "pu" and "milble".
    n_jobs : int, optional
        How many splits run at once, each on one thread; -1 means one per core. The results do not
        depend on it. The default is one, or what ``joblib.parallel_config`` says.
    checkpoint : path, optional
        A folder in which finished splits are kept. A later call reuses those whose bags, labels,
        split, parameters and code are unchanged.

    Returns
    -------
    Results
    """
    protocol = _protocol(protocol, test, methods)
    _check_measure(measure, protocol.scoring)
    protocol.check_settable([*fixed, *(grid or {})])
    if n_jobs == 0:
        raise ValueError("The number of jobs cannot be 0. Use -1 for one per core.")
    variants = _variants(_named_estimators(methods, protocol.task), grid or {})
    candidates: dict[str, list[dict[str, Any]]] = {
        name: tuning_candidates(each.estimator, keep=[*fixed, *each.setting]) if tune else [{}]
        for name, each in variants.items()
    }
    if tune and (untuned := [name for name, options in candidates.items() if len(options) == 1]):
        warn(f"There is nothing to tune in {', '.join(untuned)}, so the parameters stay as set.")
    sources = [_suited(dataset, protocol.task) for dataset in _datasets(datasets)]
    if isinstance(protocol, ExternalCohort):
        protocol = replace(protocol, cohort=_suited(protocol.cohort, protocol.task))
    bare = {d.name: d.with_targets(d.labels, d.bags.replace(covariates=None)) for d in sources}
    twins = {
        f"{name} without covariates": name
        for name, each in variants.items()
        if any(dataset.bags.covariates for dataset in sources) and _uses_covariates(each.estimator)
    }
    variants |= {twin: Variant(variants[name].estimator, twin) for twin, name in twins.items()}
    candidates |= {twin: candidates[name] for twin, name in twins.items()}
    with warnings.catch_warnings(record=True) as caught:  # so that the page has them too
        warnings.simplefilter("always")
        plans = [(dataset, protocol.splits(dataset)) for dataset in sources]
        for dataset in sources:
            _check_positive(dataset, protocol)
    remarks = list(dict.fromkeys(str(each.message) for each in caught))
    for remark in remarks:
        warn(remark)

    def trials_of(dataset: Dataset, name: str, splits: list[Split]) -> list[Trial]:
        seen = bare[dataset.name] if name in twins else dataset
        estimator = variants[name].estimator
        return [Trial(name, estimator, candidates[name], seen, protocol, each) for each in splits]

    def run_again(dataset: Dataset, name: str, splits: list[Split]) -> Study | None:
        records = _run(trials_of(dataset, name, splits), n_jobs, checkpoint)[0]
        has_failed = any(record.outcome.error is not None for record in records)
        return None if has_failed else pool(protocol, dataset, records)

    trials = [t for d, splits in plans for name in variants for t in trials_of(d, name, splits)]
    records, n_reused = _run(trials, n_jobs, checkpoint)
    results = Results(protocol, plans, variants, records, remarks, measure, n_reused)
    for note in results.notes()[len(remarks) :]:
        warn(note)
    if check_confounders and isinstance(protocol, Design):
        results.confounder_checks = confounder_checks(results, run_again)
        for caution in cautions(results):
            warnings.warn(caution, ConfounderWarning, stacklevel=2)
    return results


def _protocol(given: Any, test: Any, methods: Any) -> Protocol:
    """Make the protocol. A design takes on the task of estimators that its own cannot use."""
    if test is not None:
        if given is not None:
            raise ValueError("Give a protocol or `test`, not both.")
        given = ExternalCohort(cohort=test if isinstance(test, Dataset) else Dataset("test", *test))
    elif given is None or (isinstance(given, str) and given in PROTOCOLS):
        given = PROTOCOLS[given or "cv"]()
    elif hasattr(given, "get_n_splits"):
        given = SplitterProtocol(splitter=given)
    if not isinstance(given, Protocol):
        raise ValueError(
            f"There is no protocol {given!r}. Choose from {', '.join(PROTOCOLS)}, or give "
            "an object such as CrossValidation() or a scikit-learn splitter."
        )
    for method in _named(methods).values() if isinstance(given, Design) else []:
        task = TASKS.get(_declared_task(method))
        if task and not task.needs_positive and not given.task.takes(task.name):
            return replace(given, task=task)  # type: ignore[call-arg]
    return given


def _declared_task(method: Any) -> str:
    if isinstance(method, str):
        return METHODS[method].task if method in METHODS else ""
    if isinstance(method, Pipeline):
        return _declared_task(method[-1])
    declared = getattr(method, "task", "") or getattr(getattr(method, "estimator", 0), "task", "")
    if not declared and isinstance(method, RegressorMixin):
        return "regression"
    return str(declared)


def _suited(dataset: Dataset, task: Task) -> Dataset:
    targets = task.checked(dataset.labels, dataset.bags)
    return dataset if targets is dataset.labels else dataset.with_targets(targets)


def _uses_covariates(estimator: Any) -> bool:
    last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    return isinstance(last, BagEstimator) and last.can(Ability.USE_COVARIATES)


def _check_positive(dataset: Dataset, protocol: Protocol) -> None:
    """Refuse a positive class that no bag has, before any method is fitted."""
    if protocol.task.needs_positive or positive_class(dataset) is None:
        return
    if protocol.scoring.fitted_to(dataset.labels).positive is None or protocol.averages_splits:
        warn(
            f"{dataset.name}: `positive` is not used here. It chooses between two classes, or "
            "names the class to find under the protocols pu and milble."
        )


def _check_measure(measure: str | None, scoring: Scoring) -> None:
    known = [name for name, each in scoring.measures.items() if each.can_judge]
    if measure is not None and measure not in known:
        raise ValueError(f"There is no measure {measure!r}. Choose from: {', '.join(known)}.")


def _run(
    trials: list[Trial], n_jobs: int | None, folder: str | os.PathLike[str] | None
) -> tuple[list[Record], int]:
    """Return the records of the trials, in their order, and how many came from the checkpoint."""
    paths = [] if folder is None else list(map(Checkpoint(Path(folder)).path, trials))
    outcomes = {i: stored for i, path in enumerate(paths) if (stored := load_outcome(path))}
    n_reused = len(outcomes)
    waiting = [position for position in range(len(trials)) if position not in outcomes]
    failed: set[tuple[str, str]] = set()

    def tasks() -> Iterator[Any]:
        for position in waiting:
            if (trials[position].dataset.name, trials[position].method) not in failed:
                yield partial(_run_one, position, trials[position])

    n_jobs = None if n_jobs is None else min(n_jobs, cpu_count())
    finished = run_tasks(tasks(), n_jobs, ordered=False)
    try:
        for position, outcome in track(finished, "Evaluating", len(waiting)):
            outcomes[position] = outcome
            if outcome.error is not None:
                failed.add((trials[position].dataset.name, trials[position].method))
            elif paths:  # a failure is not kept, as its cause may be gone by the next run
                save_outcome(outcome, paths[position])
    except BrokenExecutor as error:
        raise ChildProcessError(
            "A worker process died, perhaps for lack of memory. Run again with fewer jobs."
        ) from error
    records = [
        Record(trial.dataset.name, trial.method, trial.split, outcomes[position])
        for position, trial in enumerate(trials)
        if position in outcomes  # a method's other splits are skipped once it has failed
    ]
    return records, n_reused


def _run_one(position: int, trial: Trial) -> tuple[int, Outcome]:
    return position, trial.run()


def _named(methods: Any) -> dict[str, Any]:
    if not isinstance(methods, Mapping):
        listed = methods if isinstance(methods, list | tuple) else [methods]
        names = [method if isinstance(method, str) else type(method).__name__ for method in listed]
        methods = dict(zip(_distinct(names), listed, strict=True))
    if not methods:
        raise ValueError("There are no methods to evaluate.")
    return dict(methods)


def _named_estimators(methods: Any, task: Task) -> dict[str, Any]:
    return {
        name: task.make(method) if isinstance(method, str) else _checked(name, method)
        for name, method in _named(methods).items()
    }


def _checked(name: str, estimator: Any) -> Any:
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        raise ValueError(f"Method {name!r} must be an estimator object or a method's name.")
    return estimator


def _variants(estimators: dict[str, Any], grid: Mapping[str, Sequence[Any]]) -> dict[str, Variant]:
    """Map each row's name to its estimator, the method it comes from and its place in the grid."""
    if not grid:
        return {name: Variant(estimator, name) for name, estimator in estimators.items()}
    variants = {}
    for name, estimator in estimators.items():
        if unknown := grid.keys() - estimator.get_params().keys():
            known = ", ".join(estimator.get_params())
            raise ValueError(f"{name} has no parameter {min(unknown)!r} to vary. It has: {known}.")
        for setting in ParameterGrid(dict(grid)):
            values = ", ".join(f"{key}={setting[key]}" for key in grid)
            variant = clone(estimator).set_params(**setting)
            variants[f"{name}({values})"] = Variant(
                variant, name, {key: setting[key] for key in grid}
            )
    return variants


def _datasets(datasets: Any) -> list[Dataset]:
    if isinstance(datasets, Mapping):
        named = list(datasets.items())
    else:
        alone = isinstance(datasets, Dataset) or (
            isinstance(datasets, tuple) and not isinstance(datasets[0], Dataset | tuple)
        )
        listed = [datasets] if alone else list(datasets)
        names = [data.name if isinstance(data, Dataset) else "data" for data in listed]
        named = list(zip(_distinct(names), listed, strict=True))
    if not named:
        raise ValueError("There are no data sets to evaluate on.")
    return [_dataset(name, data) for name, data in named]


def _dataset(name: str, data: Any) -> Dataset:
    if isinstance(data, Dataset):
        renamed = copy(data)
        renamed.name = name
        return renamed
    if isinstance(data, tuple) and len(data) == 2:
        return Dataset(name, *data)
    raise ValueError(
        f"A data set is a Dataset or a pair (bags, labels), not {type(data).__name__}."
    )


def _distinct(names: list[str]) -> list[str]:
    """Number the names that occur more than once."""
    return [
        name if names.count(name) == 1 else f"{name} {names[: position + 1].count(name)}"
        for position, name in enumerate(names)
    ]
