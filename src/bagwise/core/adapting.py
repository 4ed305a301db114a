"""Let a default classifier learn from a batch of unlabelled bags."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from bagwise._arrays.types import Columns, Floats, Mask, Positions
from bagwise._runtime.messages import warn
from bagwise._splitting.identity import Identities
from bagwise._splitting.usual_bags import measured_bags, rough_means
from bagwise.bags import Bags
from bagwise.blockwise import map_blocks
from bagwise.core.adaptation import NEW_WEIGHT, Adaptation, blend
from bagwise.core.batch import BatchProblem, novelty_of
from bagwise.core.head import CLASS_LEARNERS, Targets
from bagwise.core.held_out import HeldOut
from bagwise.core.member import Learner
from bagwise.core.members.bag_kernels import BAG_KERNELS, BagKernels
from bagwise.core.members.key_instances import KEY_INSTANCES
from bagwise.core.mixing import mix_cautiously
from bagwise.core.sites import is_unseen
from bagwise.core.stack import Stack
from bagwise.core.training import Training
from bagwise.core.updating import UpdatableHead, remembers_labels
from bagwise.embedding.plan import calibrating
from bagwise.parameters import NONE, SHARE, check_parameters

FEWEST_LEARNED, _MOST_LEARNED = 5, 4000
_KERNEL_ROUNDS, _MOST_STACK_ROUNDS = 3, 3
_KEYS_MATTER = 0.25
_FIRST_WEIGHT, _FIRST_WEIGHT_OF_ONE_CLASS = 0.1, 0.5


@dataclass(frozen=True)
class BatchFit:
    """What came of the batch bags at `rows`. `held_out` covers the training bags and then those."""

    rows: Positions
    problem: BatchProblem
    stack: Stack
    held_out: HeldOut


class AdaptableHead(UpdatableHead):
    """A classifier that guesses the labels of a batch, learns from them, and guesses again."""

    _seeks_new_classes: ClassVar[bool] = False
    _batch_details: Columns

    @property
    def transduction_(self) -> NDArray[Any]:
        """The answers for the batch that the model was adapted to."""
        if self.adaptation_ is None:
            raise AttributeError("Only a model that `adapt` returns has answers for a batch.")
        return self.adaptation_.answers

    @available_if(remembers_labels)
    def adapt(self, batch: Any, false_discovery_rate: float | None = None) -> Self:
        """Learn from a batch of unlabelled bags, and answer for them. This model does not change.

        Bags that resemble one another then settle one another's answers, so a new class that
        several bags show is found far more surely than by `predict`. The training bags are not
        needed. Adapting again, or teaching the model, starts from the model as it was before.

        Parameters
        ----------
        batch : Bags, list of 2-D arrays, or 3-D array
            Give their groups and sites, if they have any.
        false_discovery_rate : float, optional
            For a model that can answer "novel": the share of the bags called novel that may, on
            average, be false alarms. Use it when new classes are rare.

        Returns
        -------
        estimator
            A fitted model for later bags. Its ``transduction_`` holds the batch's answers.
        """
        check_is_fitted(self, "stack_")
        check_parameters(self, self._constraints)
        if not (rule := SHARE | NONE).accepts(false_discovery_rate):
            raise ValueError(
                f"`false_discovery_rate` must be {rule.wording}, not {false_discovery_rate!r}."
            )
        if false_discovery_rate and not self._seeks_new_classes:
            raise ValueError(
                f"`false_discovery_rate` is about bags called novel, and a {type(self).__name__} "
                "calls none so."
            )
        model = copy.copy(self)
        with model._all_or_nothing():
            model._drop_adaptation()
            model.__dict__.pop("_batch_details", None)
            if hasattr(batch, "__len__") and not len(batch):
                warn("The batch has no bags, so the model has learned nothing from it.")
                model.adaptation_ = Adaptation(None, 1.0, self.classes_[:0], np.empty(0), False, {})
            else:
                model._adapt(model._check_bags(batch), false_discovery_rate)
        return model

    def batch_details(self) -> Columns:
        """Return what `details` does, for the batch, with each bag judged without its own guess.

        Returns
        -------
        dict of str to ndarray
        """
        if self.adaptation_ is None or not hasattr(self, "_batch_details"):
            raise ValueError("Only a model that `adapt` has just returned has its batch's details.")
        return self._batch_details

    def describe_retained(self) -> str:
        """Say what a model file keeps of the training data, and of a batch that it learned from.

        Returns
        -------
        str
        """
        text = super().describe_retained()
        if self.adaptation_ and self.adaptation_.stack:
            text += (
                f" It has adapted to {len(self.adaptation_.answers):,} bags with no label, and "
                "holds instances and ids of those too."
            )
        return text

    def _learn_from_unlabelled(self, bags: Bags) -> None:
        warn(
            f"{len(bags):,} of {len(bags) + self.n_bags_seen_:,} bags have no label, so the model "
            "adapts to them as a batch."
        )
        self._adapt(bags, None)

    def _adapt(self, batch: Bags, false_discovery_rate: float | None) -> None:
        if self.retained_.held_out is None:  # a file of an earlier format
            self.revise()
        blocks = self._scored_blocks(self.stack_.scores_and_similar, batch)
        first_scores, similar = map(np.concatenate, zip(*blocks, strict=True))
        batch_fit = self._fit_batch(batch, first_scores)
        weight = self._first_weight()
        first_details, outputs = self._answers(first_scores, batch), first_scores
        replaced: dict[str, Any] = {}
        if batch_fit:
            outputs = np.empty((len(batch), len(self.classes_) + 1))
            outputs[batch_fit.rows] = batch_fit.problem.own_scores(batch_fit.held_out)[
                batch_fit.problem.in_batch
            ]
            if len(rest := np.setdiff1d(np.arange(len(batch)), batch_fit.rows)):
                of_rest = self._in_blocks(batch_fit.stack.scores, batch[rest])
                outputs[rest] = blend(first_scores[rest], of_rest, weight)
            replaced = self._recalibrate(batch_fit)
        details = self._read_outputs(outputs, batch) | {"similar": similar}
        answers = self._answer_batch(
            details, first_details, outputs, batch_fit, false_discovery_rate
        )
        stack, is_shifted = (
            (batch_fit.stack, batch_fit.problem.is_cautious) if batch_fit else (None, False)
        )
        self.adaptation_ = Adaptation(
            stack, weight, answers, details.get("novelty"), is_shifted, replaced
        )
        self._batch_details = details

    def _fit_batch(self, batch: Bags, first_scores: Floats) -> BatchFit | None:
        """Learn from the batch, unless it has too few new bags or would mislead."""
        identities = Identities.of(batch)
        rows = self._rows_to_learn(identities)
        if len(rows) < FEWEST_LEARNED or self._would_mislead(batch):
            return None
        learned = batch if len(rows) == len(batch) else batch[rows]
        training, learners, kernel = self._join_batch(learned, identities[rows])
        old = self.retained_
        assert old.held_out is not None
        first = [np.vstack([each, first_scores[rows]]) for each in old.held_out[[0, -1]]]
        final, positions = self._final_scores(first[0], training.sizes), np.arange(len(kernel))
        at_new_site = is_unseen(training.identities.sites, old.identities.sites)
        at_new_site &= positions >= len(old.codes)
        problem = BatchProblem(
            training=training,
            kernel=kernel,
            codes=old.codes,
            first_scores=final,
            first_novelty=self._first_novelty(final, at_new_site),
            is_reference=np.isin(positions, calibrating(old.reserved)),
            at_new_site=at_new_site,
        )
        problem = replace(problem, is_cautious=self._seeks_new_classes and _may_be_sites(problem))
        return BatchFit(rows, problem, *self._self_train(problem, first, learners))

    def _join_batch(
        self, batch: Bags, identities: Identities
    ) -> tuple[Training, Sequence[Learner], Floats]:
        """Prepare fits on the training bags and the batch. Also returns one kernel over both."""
        old, n_classes = self.retained_, len(self.classes_)
        strata = np.append(old.codes, np.full(len(batch), n_classes))
        weights = np.append(old.weights / old.weights.mean(), np.ones(len(batch)))
        targets = Targets(np.eye(n_classes + 1)[strata], strata, weights, weights)
        everyone, identities = np.arange(len(old.codes)), old.identities.followed_by(identities)
        training, learners = self._training_with(
            everyone, batch, identities, targets, CLASS_LEARNERS, calibrates=False
        )
        training = replace(training, holds_out_classes=False, keeps_summaries=False)
        # The bank needs no labels, so every round shares it.
        bank, kernel = (
            BagKernels.embed(training) if old.bags else self._kernels().embed_further(training)
        )
        learners = [
            replace(each, fit=lambda own: BagKernels.regress(own, bank, kernel))
            if each.name == BAG_KERNELS.name
            else each
            for each in learners
        ]
        mixture = (self._kernels().kernel_weights + 1 / len(bank.bandwidths)) / 2
        parts = (weight * kernel(k) for k, weight in enumerate(mixture.tolist()))
        return training, learners, reduce(np.add, parts)

    def _would_mislead(self, batch: Bags) -> bool:
        """A model that must name a class would only grow sure of its errors on such a batch."""
        if self._seeks_new_classes or (usual := self._usual_bags) is None:
            return False
        means = np.concatenate(list(map_blocks(rough_means, batch[measured_bags(len(batch))])))
        if is_unlike := usual.are_unlike(usual.distances(means)):
            warn("Learning from so different a batch would mislead, so each bag is judged alone.")
        return is_unlike

    def _rows_to_learn(self, batch: Identities) -> Positions:
        """Leave out repeats of training bags, and take a sample of a very large batch."""
        is_repeat = np.isin(batch.fingerprints, self.retained_.identities.fingerprints)
        rows = np.flatnonzero(~is_repeat)
        if is_repeat.any():
            warn(
                f"{is_repeat.sum():,} of the batch's {len(batch):,} bags are training bags of the "
                "model, so it learns nothing new from them."
            )
        if 0 < len(rows) < FEWEST_LEARNED:
            warn(f"A batch needs {FEWEST_LEARNED} new bags to learn from; each is judged alone.")
        return np.sort(np.random.default_rng(self.random_state).permutation(rows)[:_MOST_LEARNED])

    def _self_train(
        self, problem: BatchProblem, first: Sequence[Floats], learners: Sequence[Learner]
    ) -> tuple[Stack, HeldOut]:
        """Renew the guesses by quick rounds on one kernel, and then by fitting all members.

        `first` has the model's own scores, with each bag's family and with its site held out.
        """
        training, seeks, weight = problem.training, self._seeks_new_classes, self._first_weight()

        nothing_new = np.zeros(len(problem.kernel))

        def blended(held_out: HeldOut, first_weight: float) -> HeldOut:
            at_sites = held_out.without_site
            at_sites = blend(first[1], at_sites, first_weight) if len(at_sites) else at_sites
            return replace(
                held_out, bags=blend(first[0], held_out.bags, first_weight), without_site=at_sites
            )

        def guess(held_out: HeldOut) -> Floats:
            outputs = problem.own_scores(held_out)
            novelty = problem.comparable(*self._novelties(held_out, training))
            chances = problem.trusted_chances(novelty, outputs) if seeks else nothing_new
            return problem.targets(self._final_scores(outputs[:, :-1], training.sizes), chances)

        chances = problem.chances_of_new(problem.starting_novelty) if seeks else nothing_new
        targets = first_targets = problem.targets(problem.first_scores, chances)
        # The kernel cannot stand in for the key instances, so they keep their first say.
        unmatched = max(weight, 1 - self.stack_.weight_of(BAG_KERNELS.name))
        for _ in range(_KERNEL_ROUNDS):
            targets = guess(blended(problem.smoothed(targets), unmatched))
        targets = targets + _weight_of_keys(self.stack_) * (first_targets - targets)
        for _ in range(_MOST_STACK_ROUNDS):
            # Guessed classes must not choose among the members, which would then only agree.
            judged = np.where(
                problem.in_batch[:, None] & (np.arange(targets.shape[1]) < len(self.classes_)),
                np.nan,
                targets,
            )
            own = replace(training, targets=targets, judged_targets=judged)
            stack, held_out = self._stack(own, learners, mix_cautiously)
            held_out = blended(held_out, weight)
            if _weight_of_keys(stack) < _KEYS_MATTER:
                break
            targets = guess(held_out)
        return stack, held_out

    def _novelties(self, held_out: HeldOut, training: Training) -> tuple[Floats, Floats]:
        """Return the novelty of adapted outputs, with families and with sites held out."""
        usual, without_site = (
            novelty_of(
                self._final_scores(each[:, :-1], training.sizes[: len(each)]), each, NEW_WEIGHT
            )
            for each in (held_out.bags, held_out.without_site)
        )
        return usual, without_site

    def _first_weight(self) -> float:
        return _FIRST_WEIGHT if len(self.classes_) > 1 else _FIRST_WEIGHT_OF_ONE_CLASS

    def _kernels(self) -> BagKernels:
        member = self.stack_.members[BAG_KERNELS.name]
        assert isinstance(member, BagKernels)
        return member

    def _first_novelty(self, class_scores: Floats, at_new_site: Mask) -> Floats:
        return 1 - class_scores.max(axis=1)

    def _recalibrate(self, batch_fit: BatchFit) -> dict[str, Any]:
        """Set attributes anew for the adapted scores, and return their earlier values."""
        return {}

    def _answer_batch(
        self,
        details: Columns,
        first_details: Columns,
        outputs: Floats,
        batch_fit: BatchFit | None,
        false_discovery_rate: float | None,
    ) -> NDArray[Any]:
        """Return the batch's answers. It may also change their `details` to agree with them."""
        return np.asarray(self.classes_[details["class_scores"].argmax(axis=1)])


def _weight_of_keys(stack: Stack) -> float:
    return stack.weight_of(*(each.name for each in KEY_INSTANCES))


def _may_be_sites(problem: BatchProblem) -> bool:
    """Tell whether new sites, named or not, could account for what is new in the batch."""
    if not problem.is_shifted():
        return problem.sites_explain_the_novelty()
    warn(
        "Even the batch's most typical bags differ from the training bags, as if they came from a "
        "new site or scanner. The model could mistake that for a new class, so it calls a bag "
        "novel only if it also looks novel alone. If the bags have sites, give them for the "
        "training bags and the batch (`site_column`); for a single new site, try `remove_shift`."
    )
    return True
