"""``bagwise fit``."""

from typing import Annotated, Any

import typer

from bagwise.cli.cluster import Scheduler, use_cluster
from bagwise.cli.data_options import DataOptions, with_data_options
from bagwise.cli.options import Data, FalseNovelRate, ModelOutput, Prior, Seed, Settings, configure
from bagwise.cli.output import check_outputs, say
from bagwise.registry import METHODS, Job, find_method, make_estimator


@with_data_options
def fit(
    data: Data,
    output: ModelOutput,
    method: Annotated[str, typer.Option(help=f"auto, {', '.join(METHODS)}.")] = "auto",
    positive: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="These bags are positive, and all others unlabelled."),
    ] = None,
    closed: Annotated[
        bool, typer.Option("--closed", help="Every class is known: never answer 'novel'.")
    ] = False,
    false_novel_rate: FalseNovelRate = None,
    novel_label: Annotated[
        str | None, typer.Option(help="What to call novel bags (default: novel).")
    ] = None,
    prior: Prior = None,
    settings: Settings = None,
    seed: Seed = 0,
    scheduler: Scheduler = None,
    *,
    data_options: DataOptions,
) -> None:
    """Learn from labelled bags, and save the model."""
    check_outputs(output, inputs=[data, *data_options.files])
    model = configure(
        _choose(method, positive, closed),
        settings,
        seed,
        false_novel_rate=false_novel_rate,
        novel_label=novel_label,
        prior=prior,
    )
    from bagwise.cli.marks import describe_prior, mark_positives, require_labels
    from bagwise.cli.summaries import say_classes
    from bagwise.persistence import save_model

    with use_cluster(scheduler):
        contents = data_options.read(data)
        y = require_labels(contents.y)
        if positive is None:
            say_classes(model.fit(contents.bags, y), y)
        else:
            marks, label = mark_positives(y, positive)
            model.fit(contents.bags, marks).positive_label_ = label
            say(describe_prior(model, int((~marks).sum())))
    save_model(model, output)
    say(f"Saved {type(model).__name__} to {output}.")


def _choose(method: str, positive: str | None, closed: bool) -> Any:
    if positive is not None and closed:
        raise ValueError("--positive and --closed are different jobs; give one of them.")
    job: Job = "pu" if positive is not None else "closed" if closed else "novel"
    suited = find_method(method, job).job
    if suited == "pu" and job != "pu":
        raise ValueError(f"--method {method} needs --positive LABEL.")
    if suited == "novel" and closed:
        raise ValueError(f"--method {method} may answer 'novel', so it cannot go with --closed.")
    if suited == "closed" and job == "novel":
        say(f"Note: --method {method} knows only these classes, and never answers 'novel'.")
    return make_estimator(method, job)
