"""The fit that every default estimator shares: survey, members, mixture, calibration."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bagwise._arrays.types import Codes, Columns, Floats, Mask, Positions
from bagwise._runtime.devices import computing_on
from bagwise._runtime.messages import progress
from bagwise._runtime.threads import thread_map
from bagwise._splitting.identity import Identities
from bagwise.bags import Bags, without_copy
from bagwise.base import BagEstimator
from bagwise.blockwise import map_blocks
from bagwise.core.bag_size import Probes
from bagwise.core.cost import affordable_sample, check_cost, members_share_cores
from bagwise.core.covariates import Covariates
from bagwise.core.held_out import HeldOut
from bagwise.core.member import Fit, Learner
from bagwise.core.members.bag_kernels import BAG_KERNELS
from bagwise.core.members.key_instances import KEY_INSTANCES
from bagwise.core.members.pooled_ridge import POOLED_RANKS, POOLED_Z_SCORES
from bagwise.core.mixing import Mixture, mix_cautiously, shows_signal
from bagwise.core.stack import Stack
from bagwise.core.survey import fit_reduction, survey
from bagwise.core.training import Training
from bagwise.embedding import plan
from bagwise.embedding.folding import Folding, is_folded
from bagwise.embedding.reduction import Reduction
from bagwise.parameters import COUNT, parameterised

CLASS_LEARNERS = (BAG_KERNELS, POOLED_RANKS, POOLED_Z_SCORES, *KEY_INSTANCES)
"""The members that tell known classes apart."""

NO_SIGNAL = (
    "No signal was found: on bags that it had not seen, the model did no better than chance "
    "could. Do not trust its answers. More bags, or other features, may help."
)


@dataclass(frozen=True)
class Targets:
    """What a head asks its members to predict.

    Attributes
    ----------
    matrix : ndarray of shape (n_bags, n_outputs)
    strata : ndarray of shape (n_bags,)
        What folds and samples should spread evenly, such as the classes.
    weights : ndarray of shape (n_bags,)
    details : ndarray with a row for each bag
        Whatever else the head needs to know of each bag for its calibration.
    """

    matrix: Floats
    strata: Codes
    weights: Floats
    details: NDArray[Any]


@parameterised
class Head(BagEstimator):
    """An estimator that turns the scores of a stack of members into answers.

    A subclass lists its `learners`, turns its labels into `Targets` for `_learn`, and writes
    `_calibrate` and `_answers`.
    """

    device: str | None = None

    learners: ClassVar[tuple[Learner, ...]]
    _similarity: ClassVar[str] = BAG_KERNELS.name
    _stored = "stack_ folding_ found_signal_"
    if TYPE_CHECKING:  # not parameters of this class
        stack_: Stack = field(init=False)
        penalty: Any = field(init=False)
        landmarks: str | bool | int = field(init=False)
        random_state: int | None = field(init=False)

    @property
    def shares_(self) -> Floats:
        """Each member's part in the mixture, in the order of ``stack_.members``."""
        return self.stack_.weights

    def similar_bags(self, bags: Any, n: int = 3) -> NDArray[np.str_]:
        """Return the ids of the training bags most like each bag, best first.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
            Bags with the same features as the training bags.
        n : int, default=3
            How many training bags to name for each.

        Returns
        -------
        ndarray of str of shape (n_bags, n)
        """
        if not COUNT.accepts(n):
            raise ValueError(f"n must be {COUNT.wording}, not {n!r}.")
        return self._in_blocks(partial(self._similar_bags, n=n), bags)

    def similar_to_training_bags(self, bags: Any, positions: Positions) -> NDArray[np.str_]:
        """Return `similar_bags` for training bags, none of which is named as its own neighbour.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
            Some of the bags that the model was fitted on.
        positions : array of shape (n_bags,)
            Where each was among the training bags.

        Returns
        -------
        ndarray of str of shape (n_bags, 3)
        """
        blocks = map_blocks(self.stack_.scores_and_similar, self._check_bags(bags), positions)
        return np.concatenate([ids for _, ids in blocks])

    def describe_evidence(self) -> str:
        """Say whether there is a signal, and whether a few instances or the whole bag carry it.

        Returns
        -------
        str
        """
        if self.found_signal_ is False:
            return NO_SIGNAL
        keys = self._weight_of_single_instances()
        carrier = "A few key instances" if keys >= 0.5 else "The bag as a whole"
        text = (
            f"{carrier} carried the answer: {keys:.0%} of a score comes from looking for single "
            f"instances, and {1 - keys:.0%} from comparing whole bags."
        )
        return f"{text}\n{self._describe_covariates()}" if self.stack_.covariates else text

    def describe_retained(self) -> str:
        """Say what a model file keeps of the training data.

        Returns
        -------
        str
        """
        kept = "a bounded sample of the training instances, summaries of the bags"
        kept = "every training instance" if self._holds_instances() else kept
        return f"The file holds {kept}, and bag ids; it holds no group names."

    @final
    def _learn(self, bags: Bags, targets: Targets) -> None:
        """Fit on `bags`, which are read at most three times."""
        learners = self._learners()
        self._fit_stack(self._survey(bags, targets, learners), targets, learners)

    @final
    def _survey(
        self,
        bags: Bags,
        targets: Targets,
        learners: Sequence[Learner],
        identities: Identities | None = None,
        *,
        calibrates: bool = True,
    ) -> Training:
        """Reduce the bags and plan the fit, which reserves and probes some if it `calibrates`."""
        rng = np.random.default_rng(self.random_state).spawn(1)[0]
        n_landmarks = plan.count_landmarks(bags, self.landmarks)
        pools = any(learner.uses_pooled for learner in learners)
        check_cost(bags, n_landmarks, targets.matrix.shape[1], pools=pools)

        reserved = self._reserve(bags, targets, n_landmarks, rng) & calibrates
        reduction = Reduction()
        if n_landmarks and plan.is_large(bags):
            reduction = fit_reduction(bags, targets.strata, reserved, rng)
        probed = self._probed(targets, reserved, rng) if calibrates else np.arange(0)
        probes = Probes.draw(bags.sizes, probed, rng)
        found = survey(bags, reduction, probes, pools=pools)

        if calibrates:
            self._usual_bags = found.usual_bags
        identities = found.identities if identities is None else identities
        return Training(
            bags=found.bags,
            probes=found.probes,
            parents=probes.parents,
            identities=identities,
            sizes=bags.sizes,
            covariates=bags.covariates,
            plan=self._plan(n_landmarks, identities.families(), targets, reserved, rng),
            **self._settings(bags, targets, n_landmarks),
        )

    @final
    def _fit_stack(self, training: Training, targets: Targets, learners: Sequence[Learner]) -> None:
        """Fit the stack, and calibrate on its held-out scores."""
        self._check_families(training)
        self.stack_, held_out = self._stack(training, learners, self._mix)
        self._fingerprints = training.identities.fingerprints
        self.found_signal_ = shows_signal(held_out, training)
        self._calibrate(training, held_out, targets)

    @final
    def _stack(
        self,
        training: Training,
        learners: Sequence[Learner],
        mix: Callable[[Training, Mapping[Learner, Fit]], Mixture],
    ) -> tuple[Stack, HeldOut]:
        """Fit the members, mix them, and add any covariates."""
        with progress("Fitting the members", len(learners)) as advance:

            def fit_one(learner: Learner) -> Fit | None:
                fit = learner.fit(training)
                advance()
                return fit

            results = thread_map(fit_one, learners, pays=members_share_cores(training))
        fits = {learner: fit for learner, fit in zip(learners, results, strict=True) if fit}
        weights, explanation_weights, held_out = mix(training, fits)
        covariates = None
        if training.covariates:
            covariates, held_out = Covariates.fit(training, held_out, self._explained)
        stack = Stack(
            reduction=training.bags.reduction,
            members={learner.name: fit.member for learner, fit in fits.items()},
            weights=weights,
            explanation_weights=explanation_weights,
            similarity=self._similarity,
            ids=training.identities.ids[training.plan.retained],
            covariates=covariates,
        )
        return stack, held_out

    def _subsample(self, bags: Bags, targets: Targets) -> tuple[Bags, Targets]:
        """Thin very many bags to a sample that spares rare labels."""
        rows, weights = affordable_sample(targets.strata, targets.weights, self.random_state)
        if len(rows) == len(bags):
            return bags, targets
        matrix, strata, details = targets.matrix[rows], targets.strata[rows], targets.details[rows]
        return bags[rows], Targets(matrix, strata, weights / weights.mean(), details)

    def _calibrate(self, training: Training, held_out: HeldOut, targets: Targets) -> None:
        """Set what turns the stack's scores into answers."""
        raise NotImplementedError

    def _answers(self, scores: Floats, block: Bags) -> Columns:
        """Return the arrays of `details`, given the stack's scores of bags in memory."""
        raise NotImplementedError

    # The hooks from here to `_mix` have defaults, which suit most heads.

    def _learners(self) -> tuple[Learner, ...]:
        return self.learners

    def _reserve(
        self, bags: Bags, targets: Targets, n_landmarks: int, rng: np.random.Generator
    ) -> Mask:
        return plan.reserve(bags, targets.strata, rng) & (0 < n_landmarks < bags.n_instances)

    def _probed(self, targets: Targets, reserved: Mask, rng: np.random.Generator) -> Positions:
        """Return the bags of which parts may be scored, to learn what to allow for small bags."""
        return plan.calibrating(reserved)

    def _plan(
        self,
        n_landmarks: int,
        families: Codes,
        targets: Targets,
        reserved: Mask,
        rng: np.random.Generator,
    ) -> plan.Plan:
        n_anchors = plan.N_ANCHORS if n_landmarks else None
        return plan.Plan.draw(n_landmarks, families, targets.strata, reserved, n_anchors, rng)

    def _settings(self, bags: Bags, targets: Targets, n_landmarks: int) -> dict[str, Any]:
        """Return the fields of `Training` that come from the labels and the parameters."""
        return {
            "targets": targets.matrix,
            "strata": targets.strata,
            "weights": targets.weights,
            "penalties": (self.penalty,),
            "random_state": self.random_state,
        }

    def _check_families(self, training: Training) -> None:
        """Refuse or warn if too few bags can be held out."""

    def _mix(self, training: Training, fits: Mapping[Learner, Fit]) -> Mixture:
        return mix_cautiously(training, fits)

    def _explained(self, scores: Floats, targets: Floats) -> float:
        """Return the figure that `_describe_covariates` gives for held-out scores."""
        total = np.nansum((targets - np.nanmean(targets, axis=0)) ** 2) or 1.0
        return float(1 - np.nansum((targets - scores) ** 2) / total)

    def _weight_of_single_instances(self) -> float:
        return self.stack_.weight_of(*(learner.name for learner in KEY_INSTANCES))

    def _describe_covariates(self) -> str:
        assert self.stack_.covariates
        without, with_them = np.maximum(self.stack_.covariates.explained, 0)
        return (
            f"Held out, the instances explain {without:.0%} of the variance of the labels, and "
            f"with the covariates {with_them:.0%}."
        )

    def _holds_instances(self) -> bool:
        return self.stack_.members[self.stack_.similarity].holds_every_instance

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        with (
            super()._all_or_nothing(),
            computing_on(self.device, is_fitted=hasattr(self, "stack_")),
        ):
            yield

    def _start_fit(self, bags: Any, groups: ArrayLike | None = None) -> Bags:
        checked = super()._start_fit(without_copy(bags), groups)
        self.folding_ = Folding.fit(checked)
        return self.folding_.transform(checked) if self.folding_ else checked

    def _check_bags(self, bags: Any) -> Bags:
        if is_folded(bags):
            return bags
        checked = super()._check_bags(without_copy(bags))
        return self.folding_.transform(checked) if self.folding_ else checked

    def _scored_blocks(self, hook: Callable[[Bags], Any], bags: Any) -> list[Any]:
        with computing_on(self.device, is_fitted=True):
            return super()._scored_blocks(hook, bags)

    def _answer(self, bags: Any, name: str) -> NDArray[Any]:
        """Return one of the arrays of `details`, without the search for similar bags."""
        return self._in_blocks(partial(self._answer_block, name=name), bags)

    def _answer_block(self, block: Bags, name: str) -> NDArray[Any]:
        return self._answers(self.stack_.scores(block), block)[name]

    def _similar_bags(self, block: Bags, n: int) -> NDArray[np.str_]:
        return self.stack_.scores_and_similar(block, n=n)[1]

    def _details(self, block: Bags) -> Columns:
        scores, similar = self.stack_.scores_and_similar(block)
        return self._answers(scores, block) | {"similar": similar}
