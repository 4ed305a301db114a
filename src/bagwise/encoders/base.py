"""What every encoder shares: inputs, parallel and cached extraction, and the fitted reduction."""

import copy
import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bagwise._arrays.runs import row_runs
from bagwise._runtime.messages import track
from bagwise._runtime.stored import KINDS
from bagwise._runtime.workers import run_tasks
from bagwise.bags import Bags
from bagwise.encoders.cache import Extract, FeatureCache, cache_folder
from bagwise.encoders.files import Kind, UnusableFile, find_files, refuse_all
from bagwise.encoders.originals import Original, remember_originals, with_digests
from bagwise.encoders.reduction import fit_projection, projection_folds
from bagwise.encoders.splits import bag_keys
from bagwise.parameters import Rule, check_parameters


# Bags are no table, so scikit-learn's `set_output` must leave them as they are.
class Encoder(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """The base of encoders, which turn photographs, documents or proteins into `Bags`.

    An encoder cuts each input into parts, called instances, and describes each part by a row of
    numbers. The parts of one input form a bag. In every method, ``X`` is a folder or file, a list
    of inputs, or a mapping from bag ids to inputs.

    A subclass writes ``_extract(items)``, which depends on no training data, and so can be cached
    and run anywhere. With `n_components`, its features are then reduced by a PCA fitted in `fit`.

    Attributes
    ----------
    n_features_out_ : int
        The number of features of each instance.
    mean_ : ndarray of shape (n_extracted,)
        The centre of the PCA, or None without `n_components`.
    components_ : ndarray of shape (n_features_out, n_extracted)
        The directions of the PCA, or None without `n_components`.
    preprocessing_ : int
        The version of the steps from an input to its features. A fitted encoder keeps using that
        version, so that a saved model gets the same features from later releases.
    """

    _stored = "n_features_out_ mean_ components_ preprocessing_"
    _preprocessing: ClassVar[int] = 1  # raise it when `_extract` changes what some input gives
    kind: ClassVar[Kind]
    _origin_names: ClassVar[tuple[str, ...]] = ("start", "end")
    _constraints: ClassVar[dict[str, Rule]] = {}
    _feature_settings: ClassVar[tuple[str, ...]]  # the attributes on which `_extract` depends
    _inputs_per_task: ClassVar[int] = 8
    _annotations: ClassVar[str | None] = None  # the parameter whose files describe given inputs

    n_components: int | None = None
    mean_: Any
    components_: Any
    preprocessing_: int
    cache: bool = False
    # On the encoder of training bags, for `refit`: each input by its bag's id and size, and
    # the encoder as it was before the fit.
    _inputs: dict[tuple[str, int], Any] | None = None
    _before_fit: "Encoder | None" = None
    _originals: dict[tuple[str, int], Original] | None = None  # see `remember_originals`

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(auto_wrap_output_keys=None, **options)

    @property
    def learns(self) -> bool:
        """Whether the features depend on the training data."""
        return self.n_components is not None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit on the inputs `X`; `y` is not used."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None, groups: ArrayLike | None = None) -> Bags:
        """Fit on the inputs `X` and return their bags; `y` is not used.

        With `n_components`, each bag is projected on directions found without it or the rest of
        its group, so that training bags look as new ones will. `transform` therefore gives the
        same inputs other values. `groups` has one entry for each input.
        """
        check_parameters(self, self._constraints)
        inputs = self.collect(X)
        if groups is not None and np.shape(groups) != (len(inputs),):
            raise ValueError(
                f"There are {len(inputs)} inputs, but groups has shape {np.shape(groups)}. Give "
                "one group for each input."
            )
        fitted = clone(self)
        fitted.preprocessing_ = self._preprocessing
        items = fitted._checked_items(inputs)
        items = fitted._pinned()._with_shared_settings(items, is_training=True)
        extracts = fitted._extract_all(items)
        instances, offsets = _join(extracts)
        features = instances
        fitted.mean_ = fitted.components_ = None
        if self.learns:
            folds = projection_folds([fitted._digest(item) for item in items], groups)
            features = fitted._learn(instances, np.repeat(folds, np.diff(offsets)))
        fitted.n_features_out_ = features.shape[1]
        for stale in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, stale)
        self.__dict__.update({name: v for name, v in vars(fitted).items() if name.endswith("_")})
        bags = self._as_bags(features, offsets, extracts, inputs)
        if self.learns:
            bags.encoder._inputs = dict(zip(bag_keys(bags), inputs.values(), strict=True))
            bags.encoder._before_fit = self.unfitted()
        return bags if groups is None else bags.replace(groups=groups)

    def transform(self, X: Any) -> Bags:
        """Return the bags of the inputs `X`. An encoder that learns nothing needs no `fit`."""
        if not self.learns and not hasattr(self, "n_features_out_"):
            return clone(self).fit_transform(X)
        check_is_fitted(self, "n_features_out_")
        check_parameters(self, self._constraints)
        inputs = self.collect(X)
        extracts = self._extract_all(
            self._with_shared_settings(self._checked_items(inputs), is_training=False)
        )
        instances, offsets = _join(extracts)
        features = self._apply(instances) if self.learns else instances
        self._warn_if_faulty(again=False)  # on loading, the files that tell may have been absent
        return self._as_bags(features, offsets, extracts, inputs)

    def unfitted(self) -> Self:
        """Return a clone that keeps to the same revision of any pretrained model."""
        return clone(self)

    def without_inputs(self) -> Self:
        """Return a copy that holds none of the texts or paths that it has encoded."""
        bare = copy.copy(self)
        bare._inputs = bare._before_fit = bare._originals = None
        return bare

    def set_output(self, *, transform: str | None = None) -> Self:
        """Change nothing: the output is always `Bags`. A `Pipeline` asks this of every step."""
        return self

    def collect(self, X: Any) -> dict[str, Any]:
        """Map each bag's id to its input, encoding nothing."""
        if isinstance(X, str | os.PathLike):
            return self._collect_files(find_files(Path(X), self.kind))
        if isinstance(X, Mapping):
            inputs = {str(name): each for name, each in X.items()}
        else:
            given = list(X)
            paths = [Path(each).as_posix() for each in given if self._is_path(each)]
            named = len(set(paths)) == len(given)
            inputs = dict(zip(paths if named else map(str, range(len(given))), given, strict=True))
        if not inputs:
            raise ValueError(f"There are no {self.kind} to encode.")
        return inputs

    def describe(self) -> str:
        """Say in one line how instances are made."""
        reduced = f", reduced by PCA to at most {self.n_components} features"
        return self._summary() + (reduced if self.learns else "")

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.str_]:
        """Return names that end in the column's number, and start with a digest of the encoder.

        Models match columns by name, so they refuse the bags of any other encoder or fit.
        """
        check_is_fitted(self, "n_features_out_")
        digest = hashlib.sha256(self._settings_digest(*self._revised_steps()).encode())
        if self.learns:
            digest.update(np.ascontiguousarray(self.components_, np.float32).data)
        prefix = f"{type(self).__name__}-{digest.hexdigest()[:8]}"
        return np.array([f"{prefix}_{column}" for column in range(self.n_features_out_)])

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the fitted encoder as plain arrays, for `encoder_from_arrays`."""
        state = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        arrays = {name: state.pop(name) for name in list(state) if np.ndim(state[name])}
        text = json.dumps({"class": type(self).__name__, "state": state}, default=_plain)
        return {"encoder": np.array(text)} | {f"encoder.{name}": a for name, a in arrays.items()}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        tags.requires_fit = self.learns
        return tags

    def _checked_items(self, inputs: dict[str, Any]) -> list[Any]:
        """Look at every input before the slow work starts, and name all that are bad at once."""
        if (name := self._annotations) and getattr(self, name) is True:
            raise ValueError(
                f"The training bags were made with {name}, so these {self.kind} need their own. "
                f"Call model.encoder_.set_params({name}=...) first."
            )
        prepare = self._preparer(list(inputs))
        items, problems = [], []
        for name, each in track(inputs.items(), f"Checking {self.kind}"):
            try:
                items.append(prepare(name, Path(each).absolute() if self._is_path(each) else each))
            except ValueError as error:
                problems.append(str(error) if self._is_path(each) else f"Bag {name!r}: {error}")
        if problems:
            self._refuse(problems, items)
        return items

    def _refuse(self, problems: list[str], others: list[Any]) -> None:
        """The run has failed, so read the other inputs in full, to name all that are bad."""
        n_inputs = len(problems) + len(others)
        for item in track(others, f"Looking for other bad {self.kind}"):
            try:
                self._read_in_full(item)
            except UnusableFile as error:
                problems.append(str(error))
        refuse_all(problems, n_inputs, self.kind)

    def _extract_all(self, items: list[Any]) -> list[Extract]:
        # Workers get paths and settings, never pixels or the fitted arrays.
        worker = copy.copy(self)
        worker.__dict__ = {
            name: value
            for name, value in vars(self).items()
            if not (name.startswith("_") or isinstance(value, np.ndarray))
        }
        tasks = [items[run] for run in row_runs(len(items), self._inputs_per_task)]
        results = run_tasks(partial(worker._extract_cached, task) for task in tasks)
        done = track(results, f"Encoding {len(items):,} {self.kind}", len(tasks))
        try:
            return [extract for result in done for extract in result]
        except UnusableFile:
            self._refuse([], items)
            raise

    def _extract_cached(self, items: list[Any]) -> list[Extract]:
        if not self.cache:
            return self._extract(items)
        name = f"{type(self).__name__}-{self.preprocessing_}-{self._settings_digest()}"
        cache = FeatureCache(cache_folder() / name)
        digests = [self._digest(item) for item in items]
        found = {digest: extract for digest in digests if (extract := cache.get(digest))}
        missing = {d: item for d, item in zip(digests, items, strict=True) if d not in found}
        if missing:
            for digest, extract in zip(missing, self._extract(list(missing.values())), strict=True):
                cache.put(digest, extract)
                found[digest] = extract
        return [found[digest] for digest in digests]

    def _digest(self, item: Any) -> str:
        return hashlib.sha256(self._content(item)).hexdigest()

    def _settings_digest(self, *more: Any) -> str:
        settings = [*(getattr(self, name) for name in self._feature_settings), *more]
        return hashlib.sha256(json.dumps(settings, default=_plain).encode()).hexdigest()[:16]

    def _as_bags(
        self,
        features: NDArray[Any],
        offsets: NDArray[Any],
        extracts: list[Extract],
        inputs: dict[str, Any],
    ) -> Bags:
        # A copy, so that fitting this encoder again does not change a model fitted on these bags.
        encoder = type(self).__new__(type(self))
        for name, value in vars(self).items():
            if not name.startswith("_"):
                setattr(encoder, name, _plain(value) if isinstance(value, os.PathLike) else value)
        # Another photograph or protein of the same name must not get the training one's regions.
        if self._annotations and getattr(self, self._annotations) is not None:
            setattr(encoder, self._annotations, True)
        places = np.concatenate([extract.places for extract in extracts])
        bags = Bags.from_matrix(
            features.astype(np.float32, copy=False),
            offsets,
            ids=list(inputs),
            feature_names=self.get_feature_names_out(),
            origins=dict(zip(self._origin_names, places.T, strict=True)),
            encoder=encoder,
        )
        given = [Path(each) if self._is_path(each) else each for each in inputs.values()]
        remember_originals(bags, given)
        return with_digests(bags)

    def _learn(self, instances: NDArray[Any], folds: NDArray[Any]) -> NDArray[Any]:
        self.mean_ = instances.mean(axis=0, dtype=np.float64).astype(np.float32)
        centred = instances - self.mean_
        self.components_, features = fit_projection(centred, folds, self.n_components or 0)
        return features

    def _apply(self, instances: NDArray[Any]) -> NDArray[Any]:
        return (instances - self.mean_) @ self.components_.T

    def _pinned(self) -> Self:
        """Record what, besides the parameters, fixes the features."""
        return self

    def _with_shared_settings(self, items: list[Any], *, is_training: bool) -> list[Any]:
        """Give the items what depends on all of them, or on those that were fitted on."""
        return items

    def _revised_steps(self) -> list[Any]:
        """Name what makes these features differ from the first preprocessing's, if anything.

        Only that goes into the feature names, so that a model accepts all bags that it can trust.
        """
        return []

    def _warn_if_faulty(self, *, again: bool) -> None:
        """Tell the user to refit if this encoder keeps to a preprocessing that went wrong."""

    def _read_in_full(self, item: Any) -> None:
        """Raise `UnusableFile` for damage that the `_preparer` is too quick to see."""

    def _is_path(self, given: Any) -> bool:
        return isinstance(given, os.PathLike)

    def _collect_files(self, files: dict[str, Path]) -> dict[str, Any]:
        return {name: path.absolute() for name, path in files.items()}

    def _preparer(self, ids: Sequence[str]) -> Callable[[str, Any], Any]:
        """Return a function that checks one bag's input and makes it an item for `_extract`."""
        raise NotImplementedError

    def _extract(self, items: list[Any]) -> list[Extract]:
        raise NotImplementedError

    def _content(self, item: Any) -> bytes:
        """Return all that the item's features depend on, to key the cache."""
        raise NotImplementedError

    def _summary(self) -> str:
        raise NotImplementedError


def encoder_from_arrays(arrays: Mapping[str, NDArray[Any]]) -> Encoder:
    """Rebuild what `Encoder.to_arrays` returned."""
    try:
        stored = json.loads(arrays["encoder"].item())
        cls = KINDS[stored["class"]].cls
        if not issubclass(cls, Encoder):
            raise TypeError(f"{cls.__name__} is no encoder")
        fitted_names = KINDS[stored["class"]].once_fitted
        state = {"preprocessing_": 1, "white_level": None} | stored["state"]  # 0.1.0 wrote neither
        state |= {name.partition(".")[2]: array for name, array in arrays.items()}
        encoder = cls(**{name: state[name] for name in cls().get_params()})
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"The file's encoder is damaged or unknown ({error}). Encode the raw files again."
        ) from error
    encoder.__dict__.update({name: state.get(name) for name in fitted_names})
    encoder._warn_if_faulty(again=True)
    return encoder


def _join(extracts: list[Extract]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    offsets = np.cumsum([0, *(len(extract.places) for extract in extracts)])
    return np.concatenate([extract.instances for extract in extracts]), offsets


def _plain(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value.item()
