"""``bagwise find``."""

import warnings
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bagwise.catalogue import METHODS
from bagwise.cli.data_options import DataOptions, with_data_options
from bagwise.cli.options import (
    Data,
    Instances,
    Prior,
    Report,
    Seed,
    Settings,
    TableOutput,
    Thumbnails,
    ThumbnailScale,
    configure,
)
from bagwise.cli.output import check_outputs, say, write_table
from bagwise.cli.scheduler import Scheduler, use_cluster

if TYPE_CHECKING:
    from bagwise.bags import Bags
    from bagwise.io.contents import Contents
    from bagwise.pu.ranking import Ranking

_METHOD_NAMES = ", ".join(
    name for name, method in METHODS.items() if method.task in ("pu", "closed")
)


@with_data_options
def find(
    data: Data,
    positive: Annotated[
        str, typer.Option(metavar="LABEL", help="The label of the hits that you already know.")
    ],
    negative: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="The label of those that you have read and rejected."),
    ] = None,
    output: TableOutput = None,
    method: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help=f"How to rank. auto suits the data. For comparison there are: {_METHOD_NAMES}.",
        ),
    ] = "auto",
    prior: Prior = None,
    instances: Instances = None,
    report: Report = None,
    thumbnails: Thumbnails = None,
    thumbnail_scale: ThumbnailScale = None,
    settings: Settings = None,
    seed: Seed = 0,
    scheduler: Scheduler = None,
    *,
    data_options: DataOptions,
) -> None:
    """Find more like these: rank what has no label by how much it is like the known hits.

    A hit is a bag of the kind that you seek, such as a relevant paper. Label at least one, in DATA
    or in a table given as --labels.
    """
    check_outputs(output, instances, report, inputs=[data, *data_options.files])
    import numpy as np

    from bagwise.cli.instance_table import check_explains, write_instances
    from bagwise.cli.next_step import find_step
    from bagwise.encoders.text_encoders import with_embedding
    from bagwise.screening.records import references
    from bagwise.screening.screening import Screening
    from bagwise.tasks.pu import PUTask

    task = PUTask()
    model = configure(task.make(method), settings, seed)
    is_default = method.lower() == "auto" and not settings
    if instances:
        check_explains(model)
    with use_cluster(scheduler):
        contents = read_for_search(data, data_options, needs_features=not is_default)
        if contents.y is None:
            raise ValueError(
                f"{data} has no labels, and a search starts from at least one hit. Give --labels a "
                f"table with the columns bag and label, and a row for each hit, such as "
                f"{contents.bags.ids[0]},{positive}. Or run bagwise review with the same options, "
                "and look a hit up in its page."
            )
        target, rejected = task.target_and_negatives(contents.y, positive, negative)
        say(target.remark)
        contents = replace(contents, bags=with_embedding(contents.bags))
        screening = Screening(
            contents.bags,
            estimator=None if is_default else model,
            prior=prior,
            label=target.name,
            random_state=seed,
        )
        screening.record(np.flatnonzero(target.values), True)
        screening.record(np.flatnonzero(rejected.values) if rejected else [], False)
        ranking = screening.ranking()
        if not len(ranking.positions):
            raise ValueError("Everything has been checked, so nothing is left to rank.")
        say(ranking.summary)
        say(ranking.model.describe_evidence())
        table = ranking.table
        if "similar_1" not in table:
            table = table | screening.nearest_hits(ranking.positions)
        titles = references(contents.bags, contents.records)
        write_table(table | {name: v[ranking.positions] for name, v in titles.items()}, output)
        if instances:
            order = np.argsort(ranking.positions)
            ranked = contents.bags[ranking.positions[order]]
            write_instances(instances, ranking.model, ranked, table["prediction"][order])
        if report:
            from bagwise.report import write_report

            again = {
                "method": None if method == "auto" else method,
                "settings": settings,
                "seed": seed or None,
                "report": report,
                "output": output,
                "thumbnails": thumbnails,
                "thumbnail_scale": thumbnail_scale,
            }
            rejection = rejected.name if rejected else None
            write_report(
                report,
                ranking.model,
                contents.bags[ranking.positions],
                table=table,
                finding=describe_search(ranking, contents.bags),
                source=data,
                thumbnails=thumbnails,
                thumbnail_scale=thumbnail_scale,
                next_step=find_step(data, data_options, contents, target.name, rejection, **again),
            )


def read_for_search(data: Path, options: DataOptions, needs_features: bool = False) -> "Contents":
    """Read DATA. Unless `needs_features`, documents are cut into passages but not yet encoded."""
    from bagwise.encoders.text_encoders import passages_only

    with warnings.catch_warnings(), nullcontext() if needs_features else passages_only():
        warnings.filterwarnings("ignore", ".*ha(s|ve) (an empty|no) label")  # those are ranked
        return options.read(data)


def describe_search(ranking: "Ranking", bags: "Bags") -> str:
    """Open a search's page. It takes the rejections itself, so it need not ask for them."""
    from bagwise.screening.records import noun_of

    progress, noun = ranking.progress, noun_of(bags)
    found = f"{progress.n_hits:,} hit{'' if progress.n_hits == 1 else 's'} so far."
    if not getattr(ranking.model, "separable_", True):
        found += " They cannot yet be told from the rest, so this ranking may be chance."
    bound = progress.bound(noun) if progress.n_rejected else ""
    return f"{found} {progress.advice(noun)} {bound}".strip()
