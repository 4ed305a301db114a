"""``bagwise evaluate``: measure methods on labelled data under a protocol."""

import hashlib
import shutil
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from bagwise._runtime.messages import warn
from bagwise.cli.data_options import DataOptions, with_data_options
from bagwise.cli.evaluate_data import read_cohort, read_datasets
from bagwise.cli.flags import with_flags
from bagwise.cli.options import (
    FalseNovelRate,
    Report,
    Seed,
    Sensitivity,
    Settings,
    TableOutput,
    configure,
    parse_shares,
    parse_value,
    text_table,
)
from bagwise.cli.output import check_outputs, say, write_table
from bagwise.cli.scheduler import Scheduler, use_cluster

if TYPE_CHECKING:
    import polars as pl

    from bagwise.evaluation import Dataset, Protocol, Results
    from bagwise.tasks.task import Task

_PROTOCOL, _RUNNING = "Options of one protocol", "Long runs"


@with_data_options
def evaluate(
    data: Annotated[
        list[Path],
        typer.Argument(metavar="DATA...", help="One or more files or folders of labelled bags."),
    ],
    *,
    protocol: Annotated[
        Literal["cv", "split", "novel", "pu", "milble", "screening"] | None,
        typer.Option(
            metavar="NAME",
            help="How bags are kept back for testing. cv (the default): each part of the data is "
            "tested in turn, by a model of the rest. split: follow the data's own split, fold or "
            "site column. novel: hide each class in turn, to see whether it is called novel. pu: "
            "label only a few positives, to see whether the others are found. milble: as pu, but "
            "on noisy copies of bags, as in the MILBLE paper. screening: simulate a literature "
            "search that reads from the top of the ranking, to see how much reading it saves.",
        ),
    ] = None,
    test: Annotated[
        Path | None,
        typer.Option(metavar="COHORT", help="Train on all of DATA, and test on these other bags."),
    ] = None,
    test_labels: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The labels of --test, if they are not in --labels."),
    ] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A method to measure; repeat it to compare several. The default suits the labels. "
            "bagwise fit --help lists the names.",
        ),
    ] = None,
    output: TableOutput = None,
    report: Report = None,
    splits: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            callback=text_table,
            help="Also write this table, with the figures of each split: each division of the bags "
            "into training and test.",
        ),
    ] = None,
    predictions: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            callback=text_table,
            help="Also write this table, with each tested bag's answer.",
        ),
    ] = None,
    measure: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Judge methods by this column of the table, such as auc."
        ),
    ] = None,
    positive: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LABEL",
            help="The class to find, under pu, milble or screening. With two classes, curves "
            "and sensitivity are for this one. Give it once, or once for each DATA.",
        ),
    ] = None,
    times: Annotated[
        list[float] | None,
        typer.Option(
            "--times",
            metavar="TIME",
            help="For survival: a time at which to give each risk group's survival; repeatable.",
        ),
    ] = None,
    adapt: Annotated[
        bool,
        typer.Option(
            "--adapt",
            rich_help_panel=_PROTOCOL,
            help="For novel: also let each model learn from the test bags as one unlabelled "
            "batch, and report those answers in rows of their own.",
        ),
    ] = False,
    prior: Annotated[
        list[float] | None,
        typer.Option(
            rich_help_panel=_PROTOCOL,
            metavar="SHARE",
            help="For pu and milble: the share of positives among the unlabelled bags; "
            "repeatable (default: 0.2, 0.4, 0.6 and 0.8).",
        ),
    ] = None,
    noise: Annotated[
        Literal["relative", "absolute"] | None,
        typer.Option(
            metavar="KIND",
            rich_help_panel=_PROTOCOL,
            help="For milble: the noise on copies is relative (the default), which grows with "
            "the features, or absolute.",
        ),
    ] = None,
    folds: Annotated[
        int | None,
        typer.Option(
            min=2,
            metavar="N",
            rich_help_panel=_PROTOCOL,
            help="For cv: how many parts the data has (default: 10).",
        ),
    ] = None,
    repeats: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="How often to split the data anew (default: 1 for cv, 2 for novel, 3 for pu "
            "and screening, 20 for milble).",
        ),
    ] = None,
    no_confounders: Annotated[
        bool,
        typer.Option(
            "--no-confounders",
            help="Do not test whether the site, an unused column or the bag size predicts the "
            "label by itself. That test can fit the best method up to 15 more times.",
        ),
    ] = False,
    tune: Annotated[
        bool,
        typer.Option(
            "--tune",
            help="Try several values of each method's parameters, and keep the best. Only training "
            "bags take part in the choice.",
        ),
    ] = False,
    grid: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=A,B,...",
            help="Run the method with each of these values of a parameter; repeatable.",
        ),
    ] = None,
    settings: Settings = None,
    false_novel_rate: FalseNovelRate = None,
    sensitivity: Sensitivity = None,
    seed: Seed = 0,
    jobs: Annotated[
        int | None,
        typer.Option(
            rich_help_panel=_RUNNING,
            metavar="N",
            help="How many splits to run at once, on one core each; -1 uses all.",
        ),
    ] = None,
    scheduler: Scheduler = None,
    checkpoint: Annotated[
        Path | None,
        typer.Option(
            rich_help_panel=_RUNNING,
            metavar="FOLDER",
            help="Keep finished splits in this folder for later runs to reuse.",
        ),
    ] = None,
    data_options: DataOptions,
) -> None:
    """Measure how well methods answer for bags that they have not seen, and compare them.

    If it is interrupted, the same command carries on where it stopped.
    """
    inputs = [*data, test, test_labels, *data_options.files]
    check_outputs(output, report, splits, predictions, inputs=inputs)
    if protocol == "screening":
        from bagwise.cli.simulate import evaluate_screening

        unused = {
            "test": test,
            "test_labels": test_labels,
            "predictions": predictions,
            "measure": measure,
            "times": times,
            "adapt": adapt,
            "priors": prior,
            "noise": noise,
            "folds": folds,
            "tune": tune,
            "grid": grid,
            "false_novel_rate": false_novel_rate,
            "sensitivity": sensitivity,
            "jobs": jobs,
            "scheduler": scheduler,
            "checkpoint": checkpoint,
        }
        if given := [name for name, value in unused.items() if value]:
            raise ValueError(f"`{given[0]}` does not apply to --protocol screening.")
        evaluate_screening(
            data,
            data_options,
            positives=positive or [],
            methods=method or ["auto"],
            settings=settings,
            repeats=repeats,
            seed=seed,
            output=output,
            splits=splits,
            report=report,
        )
        return
    from bagwise import evaluation
    from bagwise.evaluation.confounders import ConfounderWarning
    from bagwise.tasks import TASKS
    from bagwise.tasks.designs import Design

    if test and protocol not in (None, "cv", "split"):
        raise ValueError(f"--test does not apply to --protocol {protocol}.")
    if test_labels and not test:
        raise ValueError("--test-labels names the labels of a test cohort, so it needs --test.")
    if test and (protocol == "cv" or folds or repeats):
        warn("With --test, all of DATA trains once, so no folds or repeats are made.")
    if protocol is None:
        protocol = "split" if "split_column" in data_options.reading and not test else "cv"
    plan = _protocol(
        protocol, seed, repeats=repeats, folds=folds, priors=prior, noise=noise, adapt=adapt
    )
    settings = settings or []
    if false_novel_rate is not None:
        settings = [*settings, f"false_novel_rate={false_novel_rate}"]
    if sensitivity:
        settings = [*settings, f"sensitivity={parse_shares(sensitivity)}"]
    methods = method or ["auto"]
    if isinstance(plan, Design):
        data_options = data_options.for_methods(methods)
    fixed, axes = list(map(_parameter, settings)), _grid_axes(grid or [])
    if positive and protocol == "novel":
        raise ValueError(f"--positive does not apply to --protocol {protocol}.")

    run = [[path.resolve() for path in data], test, plan, methods, settings, grid, tune]
    with ExitStack() as stack:
        stack.enter_context(use_cluster(scheduler))
        read = data_options.read_training if test else data_options.read_labelled
        datasets, task = read_datasets(data, positive or [], read)
        if task and isinstance(plan, Design):
            plan = replace(plan, task=TASKS[task])
        elif task:
            raise ValueError(
                f"--protocol {protocol} is for classes, not for {task}. Use cv or split."
            )
        data_options = replace(data_options, reading=data_options.reading | {"task": task})
        estimators = _estimators(methods, plan.task, settings, seed)
        if adapt and not any(hasattr(each, "adapt") for each in estimators.values()):
            raise ValueError("--adapt needs a method that can adapt, such as the default one.")
        if task and positive:
            raise ValueError(f"--positive names a class, so it does not apply to {task}.")
        if test:
            cohort = read_cohort(test, test_labels, datasets, data_options)
            plan = evaluation.ExternalCohort(cohort=cohort, task=plan.task, random_state=seed)
        elif protocol != "split" and any(dataset.split is not None for dataset in datasets):
            warn(
                "The data marks its own training and test bags, or folds. They are not followed "
                "here; to follow them, give --protocol split."
            )
        if times:
            _check_times(times, plan, datasets)
        folder = stack.enter_context(_checkpoint_folder(checkpoint, run))
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore", ConfounderWarning)  # the summary begins with them
        results = evaluation.evaluate(
            estimators,
            datasets,
            plan,
            measure=measure,
            tune=tune,
            fixed=fixed,
            grid=axes,
            check_confounders=not no_confounders,
            n_jobs=jobs,
            checkpoint=folder,
        )
        if not results.records:
            raise ValueError("Every method failed. The notes above say why.")
        write_table(_columns(results.table()), output)
        if splits:
            write_table(_columns(results.splits()), splits)
        if predictions:
            write_table({c.name: c.to_numpy() for c in results.predictions()}, predictions)
        if report:
            from bagwise.report.evaluation_page import write_evaluation_report

            write_evaluation_report(report, results, times, wording=with_flags)
    _summarise(results, times)


def _protocol(name: str, seed: int, **options: Any) -> "Protocol":
    from bagwise.evaluation import PROTOCOLS

    given: dict[str, Any] = {
        key: tuple(v) if isinstance(v, list) else v for key, v in options.items() if v
    }
    if unused := given.keys() - {field.name for field in fields(PROTOCOLS[name])}:
        raise ValueError(f"`{min(unused)}` does not apply to --protocol {name}.")
    return PROTOCOLS[name](random_state=seed, **given)


def _estimators(methods: list[str], task: "Task", settings: list[str], seed: int) -> dict[str, Any]:
    """Build each method, and give it those of the settings that it has."""
    names = [task.default_method if name == "auto" else name for name in methods]
    estimators = {name: task.make(name) for name in names}
    anywhere = {name for estimator in estimators.values() for name in estimator.get_params()}
    for name, estimator in estimators.items():
        # A setting that no method has is passed on too, for `configure` to refuse.
        lacking = (anywhere - estimator.get_params().keys()) & set(map(_parameter, settings))
        configure(estimator, [s for s in settings if _parameter(s) not in lacking], seed)
        if lacking:
            warn(f"{name} has no parameter {' or '.join(sorted(lacking))}, and runs without it.")
    return estimators


def _check_times(times: list[float], plan: "Protocol", datasets: list["Dataset"]) -> None:
    """Refuse times that cannot be used, before any method is fitted."""
    from bagwise.tasks.scoring.survival import checked_times

    plan.task.at_times(times)
    for dataset in datasets:
        checked_times(times, plan.tested(dataset).labels["time"].max())


def _parameter(setting: str) -> str:
    return setting.partition("=")[0]


def _grid_axes(texts: list[str]) -> dict[str, list[Any]]:
    axes: dict[str, list[Any]] = {}
    for text in texts:
        name, _, values = text.partition("=")
        if not (name and values):
            raise ValueError(f"--grid {text} must be NAME=A,B,..., such as C=1,10,100.")
        axes.setdefault(name, []).extend(parse_value(value.strip()) for value in values.split(","))
    return axes


@contextmanager
def _checkpoint_folder(chosen: Path | None, run: Any) -> Iterator[Path | None]:
    """Yield the user's folder, or else one in the cache that is removed once the run is done."""
    if chosen:
        yield chosen
        return
    from bagwise.encoders.cache import cache_folder

    folder = cache_folder() / "evaluate" / hashlib.sha256(repr(run).encode()).hexdigest()[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        warn(f"This run cannot resume if interrupted: {error}. Name a folder with --checkpoint.")
        yield None
        return
    try:
        yield folder
    except KeyboardInterrupt:
        say("Interrupted. Run the same command again to resume.")
        raise
    shutil.rmtree(folder, ignore_errors=True)


def _columns(table: "pl.DataFrame") -> dict[str, Any]:
    rounded = (column.round_sig_figs(6) if column.dtype.is_float() else column for column in table)
    return {column.name: column.to_numpy() for column in rounded}


def _summarise(results: "Results", times: list[float] | None) -> None:
    from bagwise.evaluation import findings, tables, verdict

    if results.n_reused:
        say(f"Resumed: {results.n_reused} splits were already done.")
    say(findings.headline(results))
    say(findings.design(results))
    if not results.ranked_methods():
        return
    say(tables.as_text(tables.main_table(results), whole=True))
    if len(results.datasets) == 1 or times:
        for table in tables.detail_tables(results, results.ranked_methods()[:1], times):
            say(tables.as_text(table))
    if confounders := tables.confounder_table(results):
        say(tables.as_text(confounders))
    if comparisons := tables.comparison_table(results):
        say(tables.as_text(comparisons, whole=True))
    if verdict.can_rank(results):
        say(verdict.ranking(results))
