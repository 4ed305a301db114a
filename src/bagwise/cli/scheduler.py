"""``--scheduler ADDRESS``: run a command's parallel work on a dask cluster."""

from contextlib import AbstractContextManager, nullcontext
from typing import Annotated

import typer

Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS",
        help="Spread the work over other computers: the address of a dask cluster, "
        "such as tcp://host:8786.",
    ),
]


def use_cluster(scheduler: str | None) -> AbstractContextManager[None]:
    """Return a context in which work goes to the cluster, or stays here if none was named."""
    if scheduler is None:
        return nullcontext()
    from bagwise._runtime.dask_backend import use_cluster

    return use_cluster(scheduler)
