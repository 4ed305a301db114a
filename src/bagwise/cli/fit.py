"""``bagwise fit``."""

from collections import Counter
from typing import Annotated, Any

import typer

from bagwise.catalogue import METHODS, find_method
from bagwise.cli.data_options import DataOptions, located, with_data_options
from bagwise.cli.flags import method_of
from bagwise.cli.model_summary import count_training
from bagwise.cli.options import (
    Data,
    FalseNovelRate,
    ModelOutput,
    Prior,
    Seed,
    Sensitivity,
    Settings,
    configure,
    parse_shares,
)
from bagwise.cli.output import check_model_name, check_outputs, say
from bagwise.cli.scheduler import Scheduler, use_cluster


@with_data_options
def fit(
    data: Data,
    output: ModelOutput,
    method: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help=f"How to learn. auto chooses the default for your labels. "
            f"For comparison there are: {', '.join(METHODS)}.",
        ),
    ] = "auto",
    positive: Annotated[
        str | None,
        typer.Option(
            metavar="LABEL",
            help="Learn to find more like the bags with this label; others count as unlabelled.",
        ),
    ] = None,
    closed: Annotated[
        bool,
        typer.Option(
            "--closed",
            help="Always answer one of the training classes. Without this, a bag that fits none "
            "of them is called novel.",
        ),
    ] = False,
    false_novel_rate: FalseNovelRate = None,
    sensitivity: Sensitivity = None,
    novel_label: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="What to call bags of no known class (default: novel)."),
    ] = None,
    prior: Prior = None,
    settings: Settings = None,
    seed: Seed = 0,
    scheduler: Scheduler = None,
    *,
    data_options: DataOptions,
) -> None:
    """Learn from labelled bags, and save the model.

    A bag is a set of rows, patches or passages that has one label as a whole.
    """
    check_outputs(output, inputs=[data, *data_options.files])
    check_model_name(output)
    of_classes = {
        "false_novel_rate": false_novel_rate,
        "novel_label": novel_label,
        "prior": prior,
        "sensitivity": parse_shares(sensitivity),
    }
    if positive is None and not closed:
        data_options = data_options.for_methods([method])

    def build(task_name: str | None) -> Any:
        chosen = _choose(method, positive, closed, task_name)
        device = data_options.device if "device" in chosen.get_params() else None
        return configure(chosen, settings, seed, device=device, **of_classes)

    # If the task is known, a wrong option is refused before a long read.
    model = None if data_options.task == "auto" else build(data_options.task)
    from bagwise.persistence import save_model
    from bagwise.tasks import task_of

    with use_cluster(scheduler):
        data = located(data)
        contents = data_options.read_training(data)
        model = build(contents.task) if model is None else model
        task = task_of(model)
        if positive is None and data_options.task != "classification":
            say(_doubt(contents))
        # The source is where a page finds the nearest training bags.
        source = {"source": str(data.resolve()), "training": count_training(contents)}
        bags = contents.bags.replace(provenance=contents.bags.provenance | source)
        target = task.target(contents.y, positive)
        task.checked(target.values, bags)
        say(target.remark)
        say(_describe_groups(contents))
        say(task.fit(model, bags, target))
        say(_describe_sites(model, bags))
        say(model.describe_evidence())
        say(_describe_unlabelled(model))
    save_model(model, output)
    say(f"Saved the model to {output}. Its method is {method_of(model)}.")
    say(model.describe_retained())


def _describe_groups(contents: Any) -> str:
    """Say what held-out figures keep together."""
    from bagwise.io.merging import is_merged

    if is_merged(contents.bags):
        return "Each bag is a whole group, such as a patient, merged."
    if contents.bags.groups is None:
        return "There are no groups, such as patients: each bag is taken to be independent."
    names = contents.schema.names("group")
    column = f" of column {names[0]!r}" if names else ""
    return (
        f"The {len(set(contents.bags.groups)):,} groups{column} are held out whole: no bag is "
        "scored by a model that has learned from its group."
    )


def _describe_sites(model: Any, bags: Any) -> str:
    """Say whether the promise about false alarms reaches to a site that the model has not seen."""
    from bagwise.base import Ability

    if bags.sites is None or not model.can(Ability.MOVE_THRESHOLD):
        return ""
    if getattr(model, "site_allowance_", None):
        return (
            "Sites were held out, to measure how much more novel a bag looks at a new site. Bags "
            "from other sites, or with none, get an allowance for that."
        )
    return (
        "At a new site, more bags may look novel. To allow for that, the default method needs "
        "three or more sites that share no group."
    )


def _describe_unlabelled(model: Any) -> str:
    """Say what the model made of the bags with a blank label."""
    answers = Counter(map(str, getattr(model, "transduction_", ())))
    if not answers:
        return ""
    counts = ", ".join(f"{count:,} {name}" for name, count in answers.most_common())
    return f"Its answers for the {answers.total():,} bags with no label: {counts}."


def _doubt(contents: Any) -> str:
    """Point out classes that could be amounts, such as grades."""
    from bagwise.tables.numbers import as_number

    labels = set() if contents.task or contents.y is None else set(contents.y.tolist()) - {""}
    if len(labels) < 3 or None in map(as_number, labels):
        return ""
    return (
        f"Note: the {len(labels):,} numbers are taken as classes, in no order. If they are amounts "
        "or grades, give --task regression."
    )


def _choose(method: str, positive: str | None, closed: bool, task_name: str | None) -> Any:
    from bagwise.base import Ability
    from bagwise.tasks import TASKS

    if task_name in TASKS:
        if positive is not None or closed:
            raise ValueError(f"--positive and --closed are for classes, not for {task_name}.")
        return TASKS[task_name].make(method)
    if positive is not None and closed:
        raise ValueError("--positive and --closed are different jobs; give one of them.")
    task = TASKS["pu" if positive is not None else "closed" if closed else "novel"]
    if positive is None and method.lower() != "auto" and not task.takes(find_method(method).task):
        own = find_method(method).task
        need = "--positive LABEL" if own == "pu" else f"--task {own}"
        raise ValueError(f"--method {method} needs {need}.")
    model = task.make(method)
    if closed and model.can(Ability.CALL_NOVEL):
        raise ValueError(f"--method {method} may answer 'novel', so it cannot go with --closed.")
    if not closed and model.task != task.name:
        say(f"Note: --method {method} knows only these classes, and never answers 'novel'.")
    return model
