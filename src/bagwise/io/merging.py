"""Merge the bags of each group, such as the slides of one case, into one bag."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bagwise._arrays.targets import has_target
from bagwise.bags import Bags
from bagwise.io.contents import Contents
from bagwise.tables.grouping import Coded, Grouping
from bagwise.tables.remarks import Remarks


def merge_groups(contents: Contents, remarks: Remarks) -> Contents:
    """Return one bag per group, named after it. The origin ``part`` holds the former ids."""
    bags, y = contents.bags, contents.y
    if bags.groups is None:
        raise ValueError(
            "There are no groups for `merge_groups` to merge. Add a column such as "
            "case_id, or name one with `group_column`. If the model was fitted on merged groups, "
            "`merge_groups=False` takes each bag as it is."
        )
    groups = _coded(bags.groups)
    grouping = Grouping(groups, lambda position: repr(str(bags.ids[position])))
    y = None if y is None else _shared(grouping, y, "label")
    ordered = bags[grouping.rows]
    bounds = np.concatenate([[0], np.cumsum(grouping.sizes)])
    # Python strings are shared between instances, where fixed-width text would be copied.
    parts = np.repeat(ordered.ids.astype(object), ordered.sizes)
    description: dict[str, Any] = {
        "ids": grouping.ids,
        "sites": None if ordered.sites is None else ordered.sites[bounds[:-1]],
        "feature_names": bags.feature_names,
        "origins": ordered.origins | {"part": parts},
        "encoder": bags.encoder,
        "provenance": bags.provenance,
        "covariates": {n: _shared(grouping, values, n) for n, values in bags.covariates.items()},
    }
    if bags.is_lazy and bags.sparse is None:
        bare = ordered.replace(origins=None)
        loaders = [partial(_load_together, bare[a:b]) for a, b in pairwise(bounds)]
        sizes = np.diff(ordered.offsets[bounds])
        merged = Bags.from_loaders(loaders, sizes, bags.n_features, **description)
    else:
        matrix = ordered.instances if bags.sparse is None else ordered.sparse
        merged = Bags.from_matrix(matrix, ordered.offsets[bounds], **description)
    remarks.note(f"Merged {len(bags):,} bags into {len(merged):,}, one for each group.")
    coded = {name: _coded(cells) for name, cells in contents.bag_columns.items()}
    columns = {n: grouping.one_per_bag(c, n) for n, c in coded.items() if grouping.agrees(c)}
    split = contents.split
    if split is not None:
        split = grouping.one_per_bag(_coded(split), "part of the split")
    return replace(contents, bags=merged, y=y, bag_columns=columns, split=split, records={})


def _shared(grouping: Grouping, values: NDArray[Any], what: str) -> NDArray[Any]:
    """Return the one value of each group's bags, in its own type."""
    texts = values
    if values.dtype.names or values.ndim > 1:
        texts = np.where(has_target(values), list(map(str, values.tolist())), "")
    coded = _coded(texts)
    position_of = dict(zip(coded.texts().tolist(), range(len(values)), strict=True))
    return values[[position_of[text] for text in grouping.one_per_bag(coded, what).tolist()]]


def is_merged(bags: Bags) -> bool:
    """Whether each bag is a whole group already."""
    return bags.groups is None and bool(bags.provenance.get("options", {}).get("merge_groups"))


def _coded(cells: NDArray[Any]) -> Coded:
    return Coded.from_cells(pl.Series(cells), verbatim=True)


def _load_together(parts: Bags) -> NDArray[Any]:
    return parts.instances
