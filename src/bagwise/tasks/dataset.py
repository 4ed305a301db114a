"""A labelled set of bags to run experiments on."""

import hashlib
from collections.abc import Iterable, Mapping
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bagwise._arrays.covariates import kinds_of, require_values
from bagwise._arrays.labels import is_missing, spelling_key
from bagwise._arrays.targets import as_targets, has_target
from bagwise._arrays.types import Codes, Mask
from bagwise._runtime.messages import warn
from bagwise._splitting.identity import Identities
from bagwise.bags import Bags, as_bags
from bagwise.base import BagEstimator
from bagwise.io.merging import is_merged
from bagwise.tasks.scoring.classes import USUAL_POSITIVES

_MOST_NAMED = 8


class Dataset:
    """Bags with their true labels, under a name.

    Parameters
    ----------
    name : str
        What tables and plots call this data set.
    bags : Bags, list of 2-D arrays or 3-D array
        The samples, each with a row for each of its instances.
    labels : array of shape (n_bags,)
        Classes, amounts, survival times, or a matrix of several labels for each bag.
        Bags whose label is missing are left out, with a warning.
    groups : array of shape (n_bags,), optional
        Each bag's patient or other source, if several bags share one. No group is then on both
        sides of any split. Defaults to ``bags.groups``.
    positive : label, optional
        The class to find. The PU protocols need it, unless the labels are 0/1, -1/1 or booleans.
        In other designs with two classes, curves and average precision are for this class.
    split : array of shape (n_bags,), optional
        For `GivenSplit`: "train", "val" or "test", or each bag's fold or site.
    group_name : str, optional
        What summaries call the groups, such as "patient".
    columns : mapping of str to array of shape (n_bags,), optional
        Other facts about each bag, such as its batch or scanner. No method sees them. `evaluate`
        checks whether one of them predicts the label by itself.
    """

    def __init__(
        self,
        name: str,
        bags: Any,
        labels: ArrayLike | None,
        *,
        groups: ArrayLike | None = None,
        positive: Any = None,
        split: ArrayLike | None = None,
        group_name: str | None = None,
        columns: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        self.name = name
        self.positive = positive
        self.group_name = group_name
        self.bags: Bags = as_bags(bags) if groups is None else as_bags(bags).replace(groups=groups)
        if labels is None:
            raise ValueError(f"{name} has no labels to measure predictions against.")
        given, provenance = as_targets(labels, self.bags.ids, self.bags.provenance)
        self.bags = self.bags.replace(provenance=provenance)
        labelled = has_target(given)
        self.labels = given[labelled]
        if given.dtype.kind in "OU":
            self.labels = np.array(self.labels.tolist())
        self.split = None if split is None else _as_marks(split, len(self.bags))[labelled]
        self.columns = {
            column: _as_marks(cells, len(self.bags), column)[labelled]
            for column, cells in (columns or {}).items()
        }
        if not labelled.any():
            raise ValueError(f"No bag of {name} has a label, so none can be scored.")
        if not labelled.all():
            warn(f"{name}: {np.sum(~labelled)} bags with no label are left out.")
            self.bags = self.bags[np.flatnonzero(labelled)]
        require_values(self.bags.covariates, self.bags.ids)

    @cached_property
    def families(self) -> Codes:
        """Number the sets of bags that no split may cut: groups, joined by copies."""
        identities = Identities.of(self.bags)
        if n_copies := len(identities) - len(np.unique(identities.copies())):
            warn(
                f"{self.name}: {n_copies:,} of the {len(identities):,} bags are copies of others. "
                "A bag and its copies stay on one side of every split."
            )
        return identities.families()

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the instances, the labels, and all that a method sees beside them."""
        bags = self.bags
        groups = None if bags.groups is None else bags.groups.tolist()
        about: list[Any] = [bags.sizes.tolist(), bags.n_features, bags.feature_names, groups]
        about += [] if bags.sites is None else [bags.sites.tolist()]
        about += [(name, values.tolist()) for name, values in bags.covariates.items()]
        digest = hashlib.sha256(repr([*about, self.labels.tolist()]).encode())
        for block in bags.blocks():
            digest.update(np.ascontiguousarray(block.instances).data)
        return digest.hexdigest()

    def group_names(self) -> list[str]:
        """List the groups, which after merging are the bags themselves."""
        names = self.bags.ids if is_merged(self.bags) else self.bags.groups
        return [] if names is None else np.unique(names).astype(str).tolist()

    def describe_groups(self) -> str:
        """Say what the groups are, or that there are none."""
        if is_merged(self.bags):
            return f"Each of the {len(self.bags):,} bags was merged from all the bags of one group."
        if self.bags.groups is None:
            n_bags = len(self.bags)
            return f"There are no groups, so each of the {n_bags:,} bags counts as independent."
        source = f" ({self.group_name})" if self.group_name else ""
        return (
            f"The {len(self.bags):,} bags are in {len(np.unique(self.bags.groups)):,} groups"
            f"{source}, and no group is split between training and testing."
        )

    def with_targets(self, targets: NDArray[Any], bags: Bags | None = None) -> "Dataset":
        """Return a copy with other targets, and perhaps another description of the same bags."""
        other = copy(self)
        other.labels, other.bags = targets, self.bags if bags is None else bags
        vars(other).pop("digest", None)
        return other

    def blank_model(self) -> BagEstimator:
        """Return a model that knows only how these bags were made, for others to be suited to."""
        model = BagEstimator()
        model._start_fit(self.bags.replace(covariates=None))
        model.provenance_["covariates"] = kinds_of(self.bags.covariates)
        return model

    def aligned_with(self, training: "Dataset") -> Bags:
        """Return the bags with the columns of `training`, or refuse features of another kind."""
        return self.bags.suited_to(training.blank_model())

    def copied_from(self, training: "Dataset") -> Mask:
        """Mark the bags that are copies of bags in `training`."""
        own, others = Identities.of(self.aligned_with(training)), Identities.of(training.bags)
        return np.isin(own.fingerprints, others.ties)

    @property
    def is_positive(self) -> np.ndarray:
        """Mark the bags of the positive class."""
        classes = np.unique(self.labels).tolist()
        spellings = [spelling_key(str(label)) for label in classes]
        if self.positive in classes:
            return np.asarray(self.labels == self.positive)
        if self.positive is None:
            wanted = USUAL_POSITIVES.get(frozenset(spellings))
            problem = "say which class is positive with `positive`"
        else:
            wanted = spelling_key(str(self.positive))
            problem = f"no bag has the positive label {self.positive!r}"
        if wanted is None or spellings.count(wanted) != 1:
            raise ValueError(f"{problem}. The labels are: {', '.join(map(repr, classes[:20]))}.")
        return np.asarray(self.labels == classes[spellings.index(wanted)])


def spelled_like(labels: NDArray[Any], classes: NDArray[Any]) -> NDArray[np.str_]:
    """Return labels as text, each in the spelling of the class that it stands for, if any."""
    known = np.unique(classes).astype(str).tolist()
    loose = {spelling_key(name): name for name in known} | {name: name for name in known}
    texts, codes = np.unique(_as_marks(labels, len(labels)), return_inverse=True)
    return np.array([loose.get(t, loose.get(spelling_key(t), t)) for t in texts.tolist()])[codes]


def listed(names: Iterable[Any]) -> str:
    """Name the first few."""
    texts = list(map(str, names))
    rest = f" and {len(texts) - _MOST_NAMED:,} more" * (len(texts) > _MOST_NAMED)
    return ", ".join(texts[:_MOST_NAMED]) + rest


def _as_marks(values: ArrayLike, n_bags: int, name: str = "split") -> NDArray[np.str_]:
    given = np.asarray(values, dtype=object)
    if given.shape != (n_bags,):
        raise ValueError(f"{name} needs one entry for each of {n_bags} bags, not {given.shape}.")
    return np.where(is_missing(given), "", given).astype(str)
