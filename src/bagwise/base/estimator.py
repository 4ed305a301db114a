"""What every estimator on bags shares: checking input, and scoring it in blocks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bagwise._arrays.covariates import in_one_spelling, kinds_of
from bagwise._arrays.types import Columns, Floats, Mask
from bagwise._runtime.messages import warn
from bagwise._runtime.threads import sharing_cores
from bagwise._splitting.folds import number_families
from bagwise._splitting.identity import fingerprints_of
from bagwise._splitting.usual_bags import UsualBags, measured_bags, rough_means
from bagwise.bags import Bags, as_bags
from bagwise.blockwise import map_blocks
from bagwise.parameters import NONE, Rule, check_parameters, whole_number


class Ability(StrEnum):
    """Something that only some estimators can do; ask with ``estimator.can(ability)``.

    An estimator declares an ability by having the method that is its value. ``EXPLAIN`` is
    ``instance_scores``, ``UPDATE`` is ``partial_fit``, ``GIVE_PROBABILITIES`` is ``predict_proba``,
    and so on: ``list(Ability)`` shows them all.
    """

    EXPLAIN = "instance_scores"
    UPDATE = "partial_fit"
    REVISE = "revise"
    GIVE_PROBABILITIES = "predict_proba"
    MOVE_THRESHOLD = "set_false_novel_rate"
    CALL_NOVEL = "is_novel"
    ADAPT = "adapt"
    GIVE_PVALUES = "novelty_pvalue"
    GIVE_SETS = "predict_set"
    USE_COVARIATES = "_fit_stack"


def explains(estimator: Any) -> bool:
    """Tell whether an estimator scores instances."""
    return hasattr(estimator, "_instance_scores")


def _with_distances(
    hook: Callable[[Bags], Any], usual: UsualBags, block: Bags
) -> tuple[Any, Floats]:
    return hook(block), usual.distances(rough_means(block))


def _fingerprints_and_means(block: Bags, is_measured: Mask) -> tuple[NDArray[np.uint64], Floats]:
    return fingerprints_of(block), rough_means(block, is_measured)


class BagEstimator(BaseEstimator):
    """What every estimator on bags shares.

    Attributes
    ----------
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only when the training bags had feature names.
    encoder_ : encoder or None
        What made the training bags from raw data.
    """

    task: ClassVar[str]
    """The name, in `bagwise.tasks`, of what it learns from and answers."""
    _stored = (
        "n_features_in_ feature_names_in_=_feature_names encoder_ provenance_ "
        "fingerprints_=_fingerprints usual_bags_=_usual_bags"
    )
    _constraints: ClassVar[dict[str, Rule]] = {}
    tuning_grid: ClassVar[Any] = {}
    """The values that ``--tune`` searches, as ``ParameterGrid`` takes them."""
    found_signal_: bool | None = None
    """Whether the fit did better than chance on held-out bags; None if it does not tell."""

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The names of the training bags' features."""
        if self._feature_names is None:
            raise AttributeError("The training bags had no feature names.")
        return self._feature_names

    def can(self, ability: Ability) -> bool:
        """Tell whether this estimator, with its present parameters, has `ability`.

        Parameters
        ----------
        ability : Ability
            For example ``Ability.EXPLAIN``, which asks whether there are ``instance_scores``.

        Returns
        -------
        bool
        """
        return hasattr(self, ability)

    def details(self, bags: Any) -> Columns:
        """Return all of the model's results for each bag, from one pass over the bags.

        This is quicker than calling several methods, each of which would read the bags again.

        Returns
        -------
        dict of str to ndarray
            Arrays with a row for each bag. Which there are depends on the estimator, for example
            "class_scores", "probabilities" and "novelty".
        """
        blocks = self._scored_blocks(self._details, bags)
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}

    def was_trained_on(self, bags: Any) -> Mask:
        """Tell which bags have the same instances as a training bag, whatever their ids.

        Use it to check that a test set does not overlap the training data.

        Returns
        -------
        ndarray of bool of shape (n_bags,)
        """
        checked = self._check_bags(bags)
        if not len(self._fingerprints):
            return np.zeros(len(checked), bool)
        return np.isin(fingerprints_of(checked), self._fingerprints)

    def describe_evidence(self) -> str:
        """Say whether a few instances or the whole bag carried the answer, if the fit can tell.

        Returns
        -------
        str
        """
        return ""

    def describe_retained(self) -> str:
        """Say what a model file keeps of the training data, if the estimator can tell.

        Returns
        -------
        str
        """
        return ""

    def _details(self, block: Bags) -> Columns:
        raise NotImplementedError

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Put the attributes back if the block fails. Inside it, rebind them; do not mutate."""
        before = dict(vars(self))
        try:
            with sharing_cores():
                yield
        except BaseException:
            self.__dict__ = before
            raise

    def _start_fit(self, bags: Any, groups: ArrayLike | None = None) -> Bags:
        """Check the parameters and training bags, and forget any earlier fit."""
        seed_rule = {"random_state": whole_number(0) | NONE} if "random_state" in vars(self) else {}
        check_parameters(self, seed_rule | self._constraints)
        checked = as_bags(bags) if groups is None else as_bags(bags).replace(groups=groups)
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.n_features_in_, self._fingerprints = checked.n_features, np.empty(0, np.uint64)
        self._usual_bags: UsualBags | None = None
        if checked.covariates and not self.can(Ability.USE_COVARIATES):
            warn(
                f"{type(self).__name__} does not use covariates, so they were ignored. To learn "
                "from them, use one of the default methods."
            )
            checked = checked.replace(covariates=None)
        self.encoder_ = checked.encoder and checked.encoder.without_inputs()
        self.provenance_ = {k: v for k, v in checked.provenance.items() if k != "covariates"}
        if checked.covariates:
            self.provenance_["covariates"] = kinds_of(checked.covariates)
            checked = checked.replace(covariates=in_one_spelling(checked.covariates))
        names = checked.feature_names
        self._feature_names = None if names is None else np.array(names, dtype=object)
        return checked

    def _check_bags(self, bags: Any) -> Bags:
        """Check bags given to a fitted model, and put their columns in the training order."""
        check_is_fitted(self, "n_features_in_")
        checked = as_bags(bags)
        if not len(checked):
            raise ValueError("There are no bags.")
        return checked.suited_to(self)

    def _in_blocks(self, hook: Callable[[Bags], NDArray[Any]], bags: Any) -> NDArray[Any]:
        """Check `bags`, call `hook` on one in-memory block at a time, and join the results."""
        return np.concatenate(self._scored_blocks(hook, bags))

    def _scored_blocks(self, hook: Callable[[Bags], Any], bags: Any) -> list[Any]:
        """Call `hook` on each block, and warn if the bags are unlike the training bags."""
        checked = self._check_bags(bags)
        if (usual := self._usual_bags) is None or self.can(Ability.CALL_NOVEL):
            return list(map_blocks(hook, checked, description="Scoring bags"))
        blocks = map_blocks(
            partial(_with_distances, hook, usual), checked, description="Scoring bags"
        )
        results, distances = zip(*blocks, strict=True)
        usual.check(np.concatenate(distances))
        return list(results)

    def _remember(self, bags: Bags) -> None:
        """Note which bags were trained on, and what is usual for them."""
        is_measured = measured_bags(len(bags))
        blocks = map_blocks(_fingerprints_and_means, bags, is_measured)
        self._fingerprints, means = map(np.concatenate, zip(*blocks, strict=True))
        families = number_families(self._fingerprints, bags.groups)
        self._usual_bags = UsualBags.fit(means, families[is_measured])

    def _per_instance(self, hook: Callable[[Bags], Floats], bags: Any) -> list[Floats]:
        checked = self._check_bags(bags)
        return checked.split(self._in_blocks(hook, checked))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags
