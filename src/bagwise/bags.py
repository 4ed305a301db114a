"""The container that every method works on."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from operator import getitem
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bagwise._arrays.covariates import as_covariates, as_fitted, join_covariates
from bagwise._arrays.fingerprints import fingerprint_bags
from bagwise._arrays.instances import (
    as_instance_matrix,
    as_stored_matrix,
    check_finite,
    check_sizes,
    column_order,
    stack_bags,
    stack_rows,
)
from bagwise._arrays.labels import is_missing
from bagwise.limits import check_memory

Loader = Callable[[], ArrayLike]

# A block is small enough that copies of it, and its distances to a model, stay cheap.
BLOCK_VALUES = 2**23
BLOCK_BAGS = 2048

# Keys of `provenance` that must agree for features to be comparable, and what they name.
FEATURE_MAKERS = {"extractor": "encoder", "tiling": "patch size"}

_LAZY_ADVICE = "The default methods read a few bags at a time."


class Bags:
    """A data set of bags, each of which is a matrix with one row per instance.

    A bag is one thing with one label, such as a slide or a document, and its instances are its
    parts, such as patches or passages. Estimators also take a plain list of 2-D arrays. Use this
    class to add ids, groups or other facts about the bags.

    ``bags[i]`` is a read-only 2-D array. Indexing by a slice, mask or positions gives `Bags`, so
    scikit-learn's splitters keep the ids and groups.

    Parameters
    ----------
    bags : list of 2-D arrays (dense or sparse), or a 3-D array
        One matrix for each bag. They may differ in their number of rows, but must have the same
        columns. Large sparse bags stay sparse, and are made dense a few at a time.
    ids : array of shape (n_bags,), optional
        A name for each bag, which results and messages use. It is kept as text. The default is each
        bag's position.
    feature_names : sequence of str, optional
        A name for each column. When both the training bags and later ones have names, columns are
        matched by name, so their order does not matter.
    groups : array of shape (n_bags,), optional
        Which bags have one source, such as a patient. Bags of one group are never split between
        training and testing. Give it whenever bags are related, or accuracy will be overrated.
    origins : mapping of str to array of shape (n_instances,), optional
        Where each instance came from, so that reports can show it: a ``row`` of a table, ``x`` and
        ``y`` on a slide, a box in a picture, or a span of text.
    encoder : optional
        The encoder that made these bags from raw data. A model fitted on them remembers it.
    provenance : mapping of str to plain values, optional
        Notes on how the bags were made and read, which `read_bags` fills in. A model remembers
        them, and refuses bags whose features were made in another way.
    covariates : mapping of str to array of shape (n_bags,), data frame or 2-D array, optional
        Numbers or categories for a whole bag, such as age or stage. The default estimators learn
        from them too, and then need them of every new bag.
    sites : array of shape (n_bags,), optional
        Where each bag was made, such as its hospital or scanner. A model that knows the sites
        can tell a new site from a new class.
    """

    offsets: NDArray[np.int64]
    n_features: int
    _matrix: Any  # dense, sparse, or None where there are loaders
    _loaders: Sequence[Loader]
    _is_detached = False

    def __init__(
        self,
        bags: Iterable[Any],
        *,
        ids: ArrayLike | None = None,
        feature_names: Iterable[str] | None = None,
        groups: ArrayLike | None = None,
        origins: Mapping[str, ArrayLike] | None = None,
        encoder: Any = None,
        provenance: Mapping[str, Any] | None = None,
        covariates: Any = None,
        sites: ArrayLike | None = None,
    ) -> None:
        matrix, sizes, column_names = stack_bags(bags, ids)
        names = column_names if feature_names is None else feature_names
        self._hold(matrix, (), sizes, matrix.shape[1])
        self._describe(ids, names, groups, origins, encoder, provenance, covariates, sites)
        check_finite(matrix, self.offsets, self.ids, self.feature_names)

    @classmethod
    def from_matrix(cls, instances: ArrayLike, offsets: ArrayLike, **description: Any) -> Bags:
        """Wrap one matrix in which bag i is rows ``offsets[i]:offsets[i + 1]``, without a copy.

        The keywords, such as `ids` and `groups`, are those of `Bags`.
        """
        matrix = as_stored_matrix(instances, "The instance matrix")
        bounds = np.asarray(offsets)
        valid = bounds.ndim == 1 and len(bounds) > 0 and bounds.dtype.kind in "iu"
        if not valid or bounds[0] != 0 or bounds[-1] != matrix.shape[0]:
            raise ValueError(
                "offsets must be whole numbers that rise from 0 to the "
                f"{matrix.shape[0]} instances."
            )
        sizes: NDArray[Any] = np.diff(bounds.astype(np.int64))
        bags = cls.__new__(cls)._hold(matrix, (), sizes, matrix.shape[1])._describe(**description)
        check_sizes(sizes, bags.ids)
        check_finite(matrix, bags.offsets, bags.ids, bags.feature_names)
        return bags

    @classmethod
    def from_loaders(
        cls, loaders: Sequence[Loader], sizes: ArrayLike, n_features: int, **description: Any
    ) -> Bags:
        """Make bags that are read only when needed: ``loaders[i]()`` returns bag i.

        Use it for data that does not fit in memory. `sizes` gives the number of rows of each bag,
        and the keywords are those of `Bags`. Such bags are called lazy.
        """
        counts = np.asarray(sizes, dtype=np.int64)
        bags = cls.__new__(cls)._hold(None, loaders, counts, n_features)._describe(**description)
        check_sizes(counts, bags.ids)
        return bags

    @classmethod
    def from_frame(cls, frame: Any, **columns: Any) -> Bags:
        """Make bags from a pandas or polars table with one row per instance.

        Columns are found by name, or set by the keywords of `read_bags`, which also takes a frame
        and returns the labels too.
        """
        from bagwise.reading.read import announce, read_contents  # polars is slow to import

        contents = read_contents(frame, **columns)
        announce(contents, needs_labels=False)
        return contents.bags

    @classmethod
    def concatenate(cls, parts: Sequence[Bags]) -> Bags:
        """Join several `Bags`, in memory unless one is lazy. Named columns are matched by name.

        Where only some parts have groups, each other bag gets a group of its own. Sites are kept
        if every part has them.
        """
        names = next((part.feature_names for part in parts if part.feature_names), None)
        if len(widths := {part.n_features for part in parts}) != 1:
            raise ValueError(
                f"The parts must have one number of features to be joined, not {sorted(widths)}."
            )
        for key, what in FEATURE_MAKERS.items():
            if len(makers := {part.provenance.get(key) for part in parts} - {None}) > 1:
                raise ValueError(
                    f"The parts come from different {what}s: {sorted(map(str, makers))}. Their "
                    "features cannot be compared, so extract them all in the same way."
                )
        parts = [part.with_features(names) if names else part for part in parts]
        first, has_groups = parts[0], any(part.groups is not None for part in parts)
        has_sites = all(part.sites is not None for part in parts)
        shared_origins = [key for key in first.origins if all(key in p.origins for p in parts)]
        sizes = np.concatenate([part.sizes for part in parts])
        description = {
            "ids": np.concatenate([part.ids for part in parts]),
            "feature_names": names,
            "groups": np.concatenate([p._named_groups() for p in parts]) if has_groups else None,
            "sites": np.concatenate([np.asarray(p.sites) for p in parts]) if has_sites else None,
            "origins": {k: np.concatenate([p.origins[k] for p in parts]) for k in shared_origins},
            "encoder": first.encoder,
            "provenance": first.provenance,
            "covariates": join_covariates([p.covariates for p in parts], [*map(len, parts)]),
        }
        if all(part.sparse is not None for part in parts):
            instances = stack_rows([part.sparse for part in parts])
        elif any(part.is_lazy for part in parts):
            loaders = [part._loader(i) for part in parts for i in range(len(part))]
            return cls.from_loaders(loaders, sizes, first.n_features, **description)
        else:
            instances = stack_rows([part.instances for part in parts])
        return cls.from_matrix(instances, _offsets_of(sizes), **description)

    @property
    def shape(self) -> tuple[int]:
        """``(n_bags,)``."""
        return (len(self),)

    @property
    def sizes(self) -> NDArray[np.int64]:
        """The number of instances in each bag."""
        return np.diff(self.offsets)

    @property
    def n_instances(self) -> int:
        """The number of instances in all bags."""
        return int(self.offsets[-1])

    @property
    def bag_index(self) -> NDArray[np.int64]:
        """For each instance, the position of its bag."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @property
    def is_lazy(self) -> bool:
        """Whether the instances are read from files, or made dense, on each use."""
        return not isinstance(self._matrix, np.ndarray)

    @property
    def sparse(self) -> Any:
        """All instances as a ``csr_array`` if they are kept so, and else None."""
        return self._matrix if self.is_lazy else None

    @property
    def instances(self) -> NDArray[Any]:
        """All instances as one read-only matrix. Lazy bags are read anew: prefer `blocks`."""
        if self._matrix is not None:
            return _dense(self._matrix)
        if len(self) == 1:
            return self._read(0)
        check_memory(
            8 * self.n_instances * self.n_features,
            f"Holding all {self.n_instances:,} instances at once",
            _LAZY_ADVICE,
        )
        return np.concatenate(list(self) or [np.empty((0, self.n_features))])

    def load(self) -> Bags:
        """Return these bags held in memory."""
        return self.with_instances(self.instances) if self.is_lazy else self

    def detached(self) -> Bags:
        """Return a copy of the instances alone, without ids or groups, for a model to keep."""
        if self._is_detached:
            return self
        bags = Bags.from_matrix(np.array(self.instances), self.offsets)
        bags._is_detached = True
        return bags

    def block_slices(self, max_values: int = BLOCK_VALUES) -> list[slice]:
        """Cut into runs of whole bags of at most `max_values` numbers (or one larger bag)."""
        max_rows = max_values // self.n_features
        bounds = [0]
        while (start := bounds[-1]) < len(self):
            stop = int(np.searchsorted(self.offsets, self.offsets[start] + max_rows, "right")) - 1
            bounds.append(min(max(stop, start + 1), start + BLOCK_BAGS))
        return [slice(start, stop) for start, stop in pairwise(bounds)]

    def blocks(self, max_values: int = BLOCK_VALUES) -> Iterator[Bags]:
        """Yield consecutive runs of whole bags, each held in memory."""
        return (self[run].load() for run in self.block_slices(max_values))

    def split(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        """Cut an array with one entry per instance into one array per bag."""
        return [values[start:stop] for start, stop in pairwise(self.offsets)]

    def take_instances(self, rows: ArrayLike) -> NDArray[Any]:
        """Return ``instances[rows]``, reading lazy bags one at a time."""
        wanted = np.asarray(rows, dtype=np.int64)
        if self._matrix is not None:
            return _dense(self._matrix[wanted])
        order = np.argsort(wanted)
        by_bag = np.split(wanted[order], np.searchsorted(wanted[order], self.offsets[1:-1]))
        found = [self[i][own - self.offsets[i]] for i, own in enumerate(by_bag) if len(own)]
        return np.concatenate(found or [np.empty((0, self.n_features))])[np.argsort(order)]

    def sample_instances(self, n: int, rng: np.random.Generator) -> NDArray[Any]:
        """Draw `n` instances uniformly without replacement, or all if there are no more."""
        rows = rng.choice(self.n_instances, min(n, self.n_instances), replace=False)
        return self.take_instances(np.sort(rows))

    def with_instances(self, instances: Any) -> Bags:
        """Return the same bags with `instances` as their rows, which are not checked for NaN."""
        if instances.ndim != 2 or instances.shape[0] != self.n_instances:
            raise ValueError(
                f"The matrix must have {self.n_instances} rows, one for each instance, but has "
                f"shape {instances.shape}."
            )
        names = self.feature_names if instances.shape[1] == self.n_features else None
        bags = Bags.__new__(Bags)._hold(instances, (), self.sizes, instances.shape[1])
        return bags._describe(**self._description(feature_names=names))

    def map_instances(self, function: Callable[[NDArray[Any]], Any], n_features: int) -> Bags:
        """Pass the rows through `function`; lazy bags stay lazy. The features lose their names."""
        if not self.is_lazy:
            return self.with_instances(function(self._matrix)).replace(feature_names=None)
        loaders = [partial(_apply, function, self._loader(i)) for i in range(len(self))]
        bags = Bags.__new__(Bags)._hold(None, loaders, self.sizes, n_features)
        return bags._describe(**self._description(feature_names=None))

    def take_features(self, columns: Sequence[int]) -> Bags:
        """Return the bags with these columns only, in this order."""
        if list(columns) == list(range(self.n_features)):
            return self
        names = self.feature_names and [self.feature_names[column] for column in columns]
        if self.sparse is not None:
            return self.with_instances(self.sparse[:, columns]).replace(feature_names=names)
        taken = self.map_instances(partial(np.take, indices=columns, axis=1), len(columns))
        return taken.replace(feature_names=names)

    def with_features(self, names: Sequence[str]) -> Bags:
        """Return the bags with the columns of these names; as they are, if they have no names."""
        if self.feature_names in (None, tuple(names)):
            return self
        order = column_order(self.feature_names or (), names, "The data")
        return self.take_features(order).replace(feature_names=names)

    def suited_to(self, model: Any) -> Bags:
        """Return the bags with a fitted model's columns, or refuse features of another kind."""
        recorded, bags = getattr(model, "provenance_", {}), self
        if (kinds := recorded.get("covariates", {})) or self.covariates:
            bags = self.replace(covariates=as_fitted(self.covariates, kinds, self.ids))
        for key, what in FEATURE_MAKERS.items():
            own, fitted = self.provenance.get(key), recorded.get(key)
            if own and fitted and own != fitted:
                raise ValueError(
                    f"These features come from the {what} {own!r}, but the model was fitted on "
                    f"features from {fitted!r}. Extract them again with that one."
                )
        if "options" in self.provenance:  # they were read from a file
            own, fitted = _transform_of(self.provenance), _transform_of(recorded)
            if own != fitted:
                raise ValueError(
                    f"These bags were read with the `transform` {own}, but the model's training "
                    f"data with {fitted}. Read them with read_bags(..., model=model)."
                )
        names = tuple(getattr(model, "feature_names_in_", ()))
        if names and self.feature_names not in (None, names):
            if model.encoder_ is not None and self.encoder is not None:
                raise ValueError(
                    "These bags come from another encoder, or another fit of it, than the training "
                    "bags. Give the raw files, or encode them with the model's `encoder_`."
                )
            return bags.with_features(names)
        if self.n_features != model.n_features_in_:
            raise ValueError(
                f"These bags have {self.n_features} features, but the model was fitted on "
                f"{model.n_features_in_}. Give them the same features as in training."
            )
        return bags

    def replace(self, **description: Any) -> Bags:
        """Return these bags with other values for any of the keywords of `Bags`."""
        bags = Bags.__new__(Bags)._hold(self._matrix, self._loaders, self.sizes, self.n_features)
        return bags._describe(**self._description(**description))

    def _description(self, **changes: Any) -> dict[str, Any]:
        keys = "ids feature_names groups sites origins encoder provenance covariates"
        return {key: getattr(self, key) for key in keys.split()} | changes

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (self[position] for position in range(len(self)))

    @overload
    def __getitem__(self, key: int | np.integer[Any]) -> NDArray[Any]: ...
    @overload
    def __getitem__(self, key: slice | Sequence[Any] | NDArray[Any]) -> Bags: ...
    def __getitem__(self, key: Any) -> NDArray[Any] | Bags:
        if isinstance(key, tuple) and len(key) == 2 and key[1] is Ellipsis:
            key = key[0]  # how scikit-learn selects a fold
        if not isinstance(key, int | np.integer):
            chosen = range(len(self))[key] if isinstance(key, slice) else np.arange(len(self))[key]
            return self._select(np.asarray(chosen, np.int64))
        position = range(len(self))[key]
        if self._matrix is None:
            return self._read(position)
        return _dense(self._matrix[self.offsets[position] : self.offsets[position + 1]])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if len(np.unique(self.sizes)) > 1 and dtype != np.dtype(object):
            raise ValueError(
                "Bags of different sizes are not one array. To use a scikit-learn transformer on "
                "their instances, wrap it: bagwise.preprocessing.PerInstance(StandardScaler())."
            )
        return np.array(list(self), dtype)

    def __repr__(self) -> str:
        return f"Bags({len(self)} bags, {self.n_instances} instances, {self.n_features} features)"

    def _select(self, positions: NDArray[np.int64]) -> Bags:
        starts = self.offsets[positions]
        sizes = self.offsets[positions + 1] - starts
        offsets = _offsets_of(sizes)
        rows: slice | NDArray[np.int64]
        if len(positions) and (np.diff(positions) == 1).all():
            rows = slice(starts[0], starts[0] + offsets[-1])  # a view, not a copy
        else:
            rows = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], sizes)
        matrix = None if self._matrix is None else self._matrix[rows]
        loaders = [self._loaders[i] for i in positions] if self._matrix is None else ()
        bags = Bags.__new__(Bags)._hold(matrix, loaders, sizes, self.n_features)
        chosen = {
            "ids": self.ids[positions],
            "groups": None if self.groups is None else self.groups[positions],
            "sites": None if self.sites is None else self.sites[positions],
            "origins": {key: values[rows] for key, values in self.origins.items()},
            "covariates": {name: values[positions] for name, values in self.covariates.items()},
        }
        return bags._describe(**self._description(**chosen))

    def _loader(self, position: int) -> Loader:
        # A selection of one, so that a loader sent to a worker does not carry the other bags.
        return partial(getitem, self[position : position + 1], 0)

    def _named_groups(self) -> NDArray[np.str_]:
        if self.groups is not None:
            return self.groups
        hashes = [fingerprint_bags(block.instances, block.offsets) for block in self.blocks()]
        return np.concatenate([np.empty(0, np.uint64), *hashes]).astype(str)

    def _read(self, position: int) -> NDArray[Any]:
        name = f"Bag {str(self.ids[position])!r}"
        matrix = as_instance_matrix(self._loaders[position](), name)
        expected = (int(self.offsets[position + 1] - self.offsets[position]), self.n_features)
        if matrix.shape != expected:
            raise ValueError(
                f"{name} now has shape {matrix.shape}, but had {expected} when listed. If its file "
                "has changed, read the data again."
            )
        check_finite(matrix, np.array([0, len(matrix)]), self.ids[[position]], self.feature_names)
        return matrix

    def _hold(
        self,
        matrix: Any,
        loaders: Sequence[Loader],
        sizes: NDArray[np.int64],
        n_features: int,
    ) -> Bags:
        if isinstance(matrix, np.ndarray):
            matrix = matrix.view()  # so that the caller's own array stays writable
            matrix.flags.writeable = False
        self._matrix, self._loaders = matrix, loaders
        self.offsets, self.n_features = _offsets_of(sizes), int(n_features)
        return self

    def _describe(
        self,
        ids: ArrayLike | None = None,
        feature_names: Iterable[str] | None = None,
        groups: ArrayLike | None = None,
        origins: Mapping[str, ArrayLike] | None = None,
        encoder: Any = None,
        provenance: Mapping[str, Any] | None = None,
        covariates: Any = None,
        sites: ArrayLike | None = None,
    ) -> Bags:
        n_bags = len(self)
        positions = np.arange(n_bags).astype(f"U{len(str(n_bags))}") if ids is None else ids
        self.ids = _one_each(positions, n_bags, "ids", "bags").astype(str, copy=False)
        self.groups = _name_of_each(groups, self.ids, "group")
        self.sites = _name_of_each(sites, self.ids, "site")
        self.feature_names = None if feature_names is None else tuple(map(str, feature_names))
        if self.feature_names is not None and len(self.feature_names) != self.n_features:
            raise ValueError(
                f"There are {len(self.feature_names)} feature_names for {self.n_features} features."
            )
        self.origins = {
            key: _one_each(values, self.n_instances, f"origins[{key!r}]", "instances")
            for key, values in (origins or {}).items()
        }
        self.encoder, self.provenance = encoder, dict(provenance or {})
        self.covariates = as_covariates(covariates, self.ids)
        return self


def as_bags(bags: Any) -> Bags:
    """Accept `Bags`, a list of 2-D arrays (dense or sparse) or a 3-D array."""
    return bags if isinstance(bags, Bags) else Bags(bags)


def without_copy(bags: Any) -> Any:
    """Wrap a large list of arrays as lazy bags, for one call that reads a few at a time."""
    is_list_of_arrays = isinstance(bags, list | tuple) and all(
        isinstance(bag, np.ndarray) and bag.ndim == 2 and bag.shape[1] == bags[0].shape[1]
        for bag in bags
    )
    if not is_list_of_arrays or sum(bag.size for bag in bags) <= 8 * BLOCK_VALUES:
        return bags
    loaders = [partial(np.asarray, bag) for bag in bags]
    return Bags.from_loaders(loaders, [len(bag) for bag in bags], bags[0].shape[1])


def _transform_of(provenance: Mapping[str, Any]) -> str:
    options = provenance.get("options", {})
    return " ".join(map(str, [*options.get("transform", ["none"]), *options.get("cofactor", ())]))


def _dense(matrix: Any) -> NDArray[Any]:
    if isinstance(matrix, np.ndarray):
        return matrix
    what = f"Making {matrix.shape[0]:,} sparse instances dense"
    check_memory(2 * matrix.dtype.itemsize * math.prod(matrix.shape), what, _LAZY_ADVICE)
    return matrix.toarray()


def _apply(function: Callable[[NDArray[Any]], Any], loader: Loader) -> Any:
    return function(np.asarray(loader()))


def _offsets_of(sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def _one_each(values: ArrayLike, expected: int, name: str, unit: str) -> NDArray[Any]:
    array = np.asarray(values)
    if array.shape != (expected,):
        raise ValueError(
            f"{name} needs one entry for each of {expected} {unit}, but has shape {array.shape}."
        )
    return array


def _name_of_each(
    names: ArrayLike | None, ids: NDArray[np.str_], kind: str
) -> NDArray[np.str_] | None:
    """Return each bag's group or site as text."""
    if names is None:
        return None
    given = _one_each(names, len(ids), f"{kind}s", "bags")
    if (missing := is_missing(given)).any():
        raise ValueError(f"Bag {str(ids[missing][0])!r} has no {kind}; each needs one.")
    return given.astype(str, copy=False)
