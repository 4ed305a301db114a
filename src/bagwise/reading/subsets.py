"""Take some parts of the user's own split."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bagwise._arrays.targets import has_target
from bagwise._arrays.types import Mask
from bagwise._runtime.messages import warn
from bagwise.io.contents import Contents
from bagwise.tables.column_names import side_of
from bagwise.tables.remarks import Remarks, counted, quoted
from bagwise.tables.splits import use_of_each


def is_test(contents: Contents) -> Mask:
    """Mark the bags that the split sets aside for testing."""
    if contents.split is None:
        return np.zeros(len(contents.bags), bool)
    return use_of_each(contents.split) == "test"


def take_subset(contents: Contents, subset: Sequence[str], remarks: Remarks) -> Contents:
    """Keep the bags in these parts of the split, or all if no part is named."""
    if not subset:
        return contents
    if contents.split is None:
        raise ValueError("There is no split for `subset`. Name its column with `split_column`.")
    wanted = [side_of(str(part)) or str(part) for part in subset]
    # "test" takes every test set, and "train" the unmarked bags beside them.
    uses = use_of_each(contents.split)
    parts = sorted({*contents.split.tolist(), *uses.tolist()} - {"", "unused", "fold"})
    if unknown := [part for part in wanted if part not in parts]:
        raise ValueError(f"The split has no part {quoted(unknown)} for `subset`: {quoted(parts)}.")
    chosen = np.isin(contents.split, wanted) | np.isin(uses, [*{*wanted} - {*contents.split}])
    remarks.note(f"Kept the {chosen.sum():,} of {len(chosen):,} bags marked {quoted(wanted)}.")
    return _take(contents, chosen)


def without_test_bags(contents: Contents) -> Contents:
    """Leave out the bags that the split marks for testing, or for no use at all.

    A bag with neither a label nor a mark stays: it is only unlabelled.
    """
    groups, split = contents.bags.groups, contents.split
    if split is None:
        return contents
    uses = use_of_each(split)
    is_labelled = np.ones(len(split), bool) if contents.y is None else has_target(contents.y)
    is_unmarked = (split == "") & ((uses == "fold").any() | ~is_labelled | (split == "").all())
    held_out, left_out = uses == "test", np.isin(uses, ["test", "unused"]) & ~is_unmarked
    if not left_out.any():
        return contents
    if not (is_labelled & ~left_out).any():
        raise ValueError("No labelled bag is marked for training. `subset` chooses other parts.")
    marks = " or ".join(mark or "with a blank" for mark in np.unique(split[left_out]))
    some = counted(left_out.sum(), "bag")
    warn(f"Left out the {some} marked {marks}; `subset` chooses the parts to use.")
    if groups is not None and len(shared := np.intersect1d(groups[held_out], groups[~left_out])):
        warn(
            f"Group {quoted(shared)} has bags marked test and bags that are trained on, so a score "
            "on those test bags will be too high."
        )
    return _take(contents, ~left_out)


def _take(contents: Contents, chosen: Mask) -> Contents:
    """Keep some bags. A vocabulary or PCA just fitted on all is fitted on these alone."""
    kept = contents.take(chosen)
    if chosen.all() or getattr(kept.bags.encoder, "_inputs", None) is None:
        return kept
    from bagwise.encoders.splits import refit

    bags = refit(kept.bags, kept.bags[:1])[0]
    return replace(kept, bags=bags.replace(provenance=kept.bags.provenance))
