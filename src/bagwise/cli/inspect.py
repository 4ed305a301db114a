"""``bagwise inspect``: show what was read, and what was assumed."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bagwise._runtime.messages import track
from bagwise.cli.data_options import DataOptions, with_data_options
from bagwise.cli.flags import flag_of
from bagwise.cli.model_summary import describe_model, is_model_file
from bagwise.cli.output import show
from bagwise.tables.remarks import counted, quoted

if TYPE_CHECKING:
    from bagwise.io.contents import Contents

_MAX_CLASSES_SHOWN = 50


@with_data_options
def inspect(
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="Any data that bagwise reads, or a saved model.")
    ],
    *,
    data_options: DataOptions,
) -> None:
    """Show how DATA is read, and why each column has its role. Of a model, show what it is.

    A bag is a set of instances with one label, such as a slide and its patches. Features are the
    numbers that describe each instance. The bags of a group, such as one patient's slides, are
    never split between training and testing.
    """
    if is_model_file(data):
        if given := [*data_options.reading, *data_options.encoder]:
            raise ValueError(f"{flag_of(given[0])} is for reading data, and {data} is a model.")
        show("\n".join(describe_model(data)))
        return
    contents = data_options.for_methods([]).read_quietly(data)
    for line in _describe(contents):
        show(line.replace("\n", "\\n"))
    if contents.bags.is_lazy and contents.bags.sparse is None:
        for _ in track(contents.bags, "Checking every file's values", len(contents.bags)):
            pass  # reading a bad file names all bad files


def _describe(contents: "Contents") -> Iterator[str]:
    import numpy as np

    bags, sizes = contents.bags, contents.bags.sizes
    yield f"Format:    {contents.format}"
    yield f"Bags:      {len(bags)} ({quoted(bags.ids, 4)})"
    yield (
        f"Instances: {bags.n_instances} (per bag: min {sizes.min()}, "
        f"median {np.median(sizes):g}, max {sizes.max()})"
    )
    is_named = bags.feature_names and bags.encoder is None
    names = f" ({quoted(bags.feature_names or (), 6)})" if is_named else ""
    yield f"Features:  {bags.n_features}{names}"
    if not bags.is_lazy:
        lowest, highest = bags.instances.min(axis=0), bags.instances.max(axis=0)
        n_constant = int((lowest == highest).sum())
        constant = f"; {counted(n_constant, 'feature')} with one value" if n_constant else ""
        yield f"Values:    {lowest.min():g} to {highest.max():g}{constant}"
    column = "".join(f" (column {name!r})" for name in contents.schema.names("group")[:1])
    yield f"Groups:    {'none' if bags.groups is None else len(set(bags.groups))}{column}"
    if bags.sites is not None:
        yield f"Sites:     {len(set(bags.sites))} ({quoted(dict.fromkeys(bags.sites), 4)})"
    if contents.split is not None:
        parts = sorted(Counter(contents.split.tolist()).most_common(_MAX_CLASSES_SHOWN))
        yield f"Split:     {', '.join(f'{n} in {part!r}' for part, n in parts)}"
    if bags.covariates:
        yield f"Covariates: {', '.join(bags.covariates)}"
    if bags.origins:
        yield f"Origins:   {', '.join(bags.origins)}"
    yield from _describe_labels(contents)
    if roles := contents.schema.describe():
        yield "Columns:"
        yield from (f"  {role:<10} {text}" for role, text in roles)
    for title, texts in (("Assumed", contents.notes), ("Check", contents.warnings)):
        if texts:
            yield f"{title}:"
            yield from (f"  - {text}" for text in texts)


def _describe_labels(contents: "Contents") -> Iterator[str]:
    from bagwise.tables.table import cell_text

    if contents.y is None:
        yield f"Labels:    {contents.label_question or 'none'}"
        return
    if contents.task:
        from bagwise.tasks import TASKS

        yield f"Labels:    {TASKS[contents.task].describe_targets(contents.y, contents.bags)}"
        return
    counts = Counter(cell_text(label) for label in contents.y.tolist())
    n_missing = counts.pop("", 0)
    missing = f"; {counted(n_missing, 'bag has', 'bags have')} no label" if n_missing else ""
    yield f"Labels:    {counted(len(counts), 'class', 'classes')}{missing}"
    shown = sorted(counts.most_common(_MAX_CLASSES_SHOWN))
    width = max((len(name) for name, _ in shown), default=0)
    yield from (f"  {name:<{width}}  {count:>6}" for name, count in shown)
    if len(counts) > len(shown):
        yield f"  and {len(counts) - len(shown)} smaller classes"
