"""The head for bags labelled by class: probabilities, and a fair say for rare classes."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from bagwise._arrays.covariates import require_values
from bagwise._arrays.labels import as_labels, is_missing, spelling_key
from bagwise._arrays.types import Codes, Columns, Floats, Mask, Positions
from bagwise._runtime.messages import warn
from bagwise.bags import Bags
from bagwise.base import ClassEstimator
from bagwise.core.adaptation import Adaptation
from bagwise.core.conformal import Conformal
from bagwise.core.head import Head, Targets
from bagwise.core.held_out import HeldOut
from bagwise.core.member import Fit, Learner
from bagwise.core.mixing import Mixture, mix_cautiously
from bagwise.core.retained import Retained
from bagwise.core.temperature import Softmax, calibrated_errors
from bagwise.core.training import Training
from bagwise.embedding import plan
from bagwise.parameters import NONE, POSITIVE, SHARE, Rule, one_of

_MOST_INSTANCES_KEPT = 25_000
_FEWEST_RESERVED = 100

RARE_RATIO = 3
"""A class is rare if the largest has more than this many times its bags."""


def _by_class(rule: Rule) -> Rule:
    return Rule(
        f"a mapping from classes to {rule.wording}",
        lambda value: isinstance(value, Mapping) and all(map(rule.accepts, value.values())),
    )


class ClassHead(Head, ClassEstimator):
    """A head whose decisions add ``class_offsets_`` to the class scores; its probabilities do not.

    A subclass's ``_calibrate`` calls `_fit_probabilities`.
    """

    _stored = (
        "softmax_ class_offsets_ class_errors_ held_out_accuracy_ "
        "retained_ n_bags_seen_ adaptation_"
    )
    _constraints = {
        "penalty": POSITIVE,
        "landmarks": plan.LANDMARKS_RULE,
        "class_weight": one_of("auto", "balanced", None) | _by_class(POSITIVE),
        "sensitivity": _by_class(SHARE) | NONE,
    }
    tuning_grid = {"penalty": [0.03, 0.1, 0.3]}
    class_weight: Any
    sensitivity: Any
    adaptation_: Adaptation | None

    @property
    def temperature_(self) -> float:
        """What the class scores of a bag of the usual size are divided by, for the softmax."""
        return self.softmax_.temperature

    def fit(
        self,
        bags: Any,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from labelled bags, and `adapt` to those whose label is None, NaN or blank.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
            Each bag has a row for each instance, and all have the same features as columns.
        y : array of shape (n_bags,)
            Each bag's class, as text or a whole number.
        groups : array of shape (n_bags,), default=bags.groups
            The patient or other source of each bag. Bags of one group are held out together, so
            that the model is not rewarded for recognising the patient.
        sample_weight : array of shape (n_bags,), optional
            How much each bag counts beside the others. A bag of weight 0 is left out.

        Returns
        -------
        self
        """
        with self._all_or_nothing():
            checked = self._start_fit(bags, groups)
            labelled, given, weights, unlabelled = self._weighed(checked, y, sample_weight)
            self.n_bags_seen_ = len(labelled)
            self._learn(*self._subsample(labelled, self._targets(given, weights)))
            if len(unlabelled):
                self._learn_from_unlabelled(unlabelled)
        return self

    def predict_proba(self, bags: Any) -> Floats:
        """Return the probability of each of ``classes_``.

        They suppose the training bags' classes, in their proportions.

        Returns
        -------
        ndarray of shape (n_bags, n_classes)
        """
        return self._answer(bags, "probabilities")

    def predict_set(self, bags: Any, coverage: float = 0.9) -> Mask:
        """Return the set of classes that each bag could have. Hand those with several to a person.

        For each class, a share `coverage` of its new bags, from new groups, have it in their set.
        A class with too few training bags for that is in every set, and a warning says so. An
        empty set means a bag that is unlike every class.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
            Bags with the same features as the training bags.
        coverage : float, default=0.9
            The share of bags whose set must hold their true class. Raising it gives larger sets.

        Returns
        -------
        ndarray of bool of shape (n_bags, n_classes)
        """
        check_is_fitted(self, "stack_")
        if not SHARE.accepts(coverage):
            raise ValueError(f"`coverage` must be {SHARE.wording}, not {coverage!r}.")
        if self.class_errors_ is None:
            raise ValueError("This model's file is too old to give sets of classes. Fit it again.")
        for name, errors in zip(self.classes_.tolist(), self.class_errors_, strict=True):
            if not errors.can_promise(1 - coverage):
                warn(
                    f"A coverage of {coverage:g} needs {errors.bags_needed(1 - coverage):,} "
                    f"training bags of {name!r}, and there are {errors.n_training_bags:,}. So that "
                    "class is in every set."
                )
        bars = [errors.threshold(1 - coverage) for errors in self.class_errors_]
        return np.asarray(self._in_blocks(self._set_errors, bags) <= bars)

    def describe_evidence(self) -> str:
        """Say whether there is a signal, what carries it, and how the held-out bags fared.

        Returns
        -------
        str
        """
        assert self.held_out_accuracy_ is not None
        return (
            f"{super().describe_evidence()}\nWhen held out, {self.held_out_accuracy_.mean():.0%} "
            f"of the training bags got their class (the mean over classes). Guessing gives "
            f"{1 / len(self.classes_):.0%}."
        )

    def _targets(self, labels: NDArray[Any], weights: Floats) -> Targets:
        """Set the classes, and give each its own output."""
        codes = self._set_classes(labels)
        scale = np.full(len(codes), weights.mean())
        return Targets(np.eye(len(self.classes_))[codes], codes, weights / scale, scale)

    def _learn_from_unlabelled(self, bags: Bags) -> None:
        raise NotImplementedError

    def _mix(self, training: Training, fits: Mapping[Learner, Fit]) -> Mixture:
        return mix_cautiously(training, fits, calibrated_errors)

    def _answers(self, scores: Floats, block: Bags) -> Columns:
        adaptation = self.adaptation_
        outputs = adaptation.outputs(scores, block) if adaptation and adaptation.stack else scores
        return self._read_outputs(outputs, block)

    def _read_outputs(self, outputs: Floats, bags: Bags) -> Columns:
        """Return `_answers`, given a score for each class and any new output of an adaptation."""
        raise NotImplementedError

    def _final_scores(self, scores: Floats, sizes: Positions) -> Floats:
        """Turn the stack's scores into the class scores that decide."""
        return self._with_offsets(scores)

    def _class_scores(self, bags: Bags) -> Floats:
        return self._answer_block(bags, "class_scores")

    def _class_evidence(self, bags: Bags, contrasts: Floats) -> Floats:
        """Return each instance's part in its bag's class scores times its row of `contrasts`."""
        scores = self.stack_.instance_scores(bags, contrasts)
        if not (self.adaptation_ and self.adaptation_.stack):
            return scores
        adapted = self.adaptation_.stack.instance_scores(bags, np.pad(contrasts, ((0, 0), (0, 1))))
        return adapted + self.adaptation_.first_weight * (scores - adapted)

    def _drop_adaptation(self) -> None:
        if self.adaptation_:
            self.__dict__.update(self.adaptation_.replaced)
        self.adaptation_ = None

    def _retain(self, training: Training, held_out: HeldOut, targets: Targets) -> None:
        """Remember the bags, with their weights on the scale on which they were given."""
        self.retained_ = Retained.of(training, held_out, targets.weights * targets.details)
        self.adaptation_ = None

    def _settings(self, bags: Bags, targets: Targets, n_landmarks: int) -> dict[str, Any]:
        keeps_summaries = not self._keeps_bags(bags, n_landmarks)
        return super()._settings(bags, targets, n_landmarks) | {"keeps_summaries": keeps_summaries}

    def _keeps_bags(self, bags: Bags, n_landmarks: int) -> bool:
        """Tell whether the model holds every instance, so that an update equals a fresh fit."""
        is_modest = bags.n_instances <= _MOST_INSTANCES_KEPT and len(bags) <= plan.EXACT_BAGS
        return not n_landmarks or (self.landmarks == "auto" and is_modest)

    def _weighed(
        self, bags: Bags, y: ArrayLike, sample_weight: Any
    ) -> tuple[Bags, Any, Floats, Bags]:
        """Return the bags that count, with their labels and weights; then those with no label."""
        given = as_labels(y, len(bags))
        weights = np.ones(len(bags)) if sample_weight is None else np.asarray(sample_weight, float)
        is_valid = weights.shape == given.shape and np.isfinite(weights).all()
        if not is_valid or weights.min() < 0 or not weights.any():
            raise ValueError(
                f"`sample_weight` needs a number of at least 0 for each of the {len(bags)} bags, "
                "and not 0 for all."
            )
        if not weights.all():
            bags, given, weights = bags[weights > 0], given[weights > 0], weights[weights > 0]
        if not (is_blank := is_missing(given)).any() or is_blank.all():
            return *self._labelled(bags, given), weights, bags[:0]
        require_values(bags.covariates, bags.ids)
        return bags[~is_blank], given[~is_blank], weights[~is_blank], bags[is_blank]

    def _fit_probabilities(self, training: Training, held_out: HeldOut) -> None:
        """Set the probabilities, and raise the classes that `class_weight` favours."""
        scores, sizes = held_out.bags_and_probes, training.bag_and_probe_sizes
        codes, rows = training.strata, training.plan.calibrating
        counts = np.bincount(codes, training.weights)
        is_rare = counts.max() > RARE_RATIO * counts
        if is_rare.any():  # too few of its bags would be reserved
            rows = np.arange(len(codes))
        shown = np.append(rows, np.arange(len(codes), len(scores)))
        sources = np.append(rows, training.parents)
        self.softmax_ = Softmax.fit(
            scores[shown],
            codes[sources],
            training.weights[sources],
            sizes[shown],
            len(rows),
            is_rare,
        )
        weights = np.ones(len(counts))
        if isinstance(self.class_weight, Mapping):
            for code, weight in self._per_class("class_weight").items():
                weights[code] = weight
        elif self.class_weight is not None:
            ratio = RARE_RATIO if self.class_weight == "auto" else 1
            weights = np.maximum(1, counts.max() / counts / ratio)
        self.class_offsets_ = self.temperature_ * (
            self.softmax_.biases + np.log(weights / weights.min())
        )

    def _fit_class_errors(self, training: Training, held_out: HeldOut) -> None:
        """Record how far each class's held-out bags fall short of it, for `predict_set`."""
        errors, codes = self._errors_of(held_out.bags, training.sizes), training.strata
        by_class = []
        for code, is_own in enumerate(codes == np.arange(len(self.classes_))[:, None]):
            fair = is_own & training.plan.reserved
            rows = fair if fair.sum() >= _FEWEST_RESERVED else is_own
            families = training.plan.families[rows]
            by_class.append(Conformal.fit(errors[rows, code], families, int(is_own.sum())))
        self.class_errors_: tuple[Conformal, ...] | None = tuple(by_class)

    def _set_errors(self, block: Bags) -> Floats:
        return self._errors_of(self.stack_.scores(block), block.sizes)

    def _errors_of(self, scores: Floats, sizes: Positions) -> Floats:
        return 1 - self._final_scores(scores, sizes)

    def _with_offsets(self, scores: Floats) -> Floats:
        """A bag far from all others scores 0 throughout, and gets no offset."""
        return scores + self.class_offsets_ * _presence(scores)

    def _meet_sensitivity(
        self, held_out: Floats, training: Training, lowest: Any = -np.inf
    ) -> None:
        """Raise each class in `sensitivity` until that share of it wins, and reaches `lowest`."""
        for code, share in self._per_class("sensitivity").items():
            own, lifted = training.strata == code, self._with_offsets(held_out)
            rival = np.maximum(np.delete(lifted, code, axis=1).max(axis=1, initial=-1), lowest)
            needs = ((rival - lifted[:, code]) / np.maximum(_presence(held_out)[:, 0], 0.1))[own]
            needed = Conformal.fit(needs, training.plan.families[own], len(needs), needs.max())
            lift = max(0.0, needed.threshold(1 - share) + 1e-9)
            self.class_offsets_ = self.class_offsets_ + lift * (
                np.arange(len(self.class_offsets_)) == code
            )

    def _record_accuracy(self, is_right: Mask, codes: Codes) -> None:
        sizes = np.bincount(codes)
        self.held_out_accuracy_ = accuracy = np.bincount(codes, is_right) / sizes
        for code, share in self._per_class("sensitivity").items():
            name = self.classes_.tolist()[code]
            if (best := min(accuracy[code], sizes[code] / (sizes[code] + 1))) < share - 1e-9:
                warn(
                    f"The {sizes[code]} bags of {name!r} support a sensitivity of about "
                    f"{best:.0%}, not {share:.0%}. Add bags of it, or ask less of other classes."
                )

    def _rename_settings(self, rename: Mapping[Any, Any], labels: Any) -> None:
        """Let the settings per class follow the classes that remain among `labels`."""
        known, remaining = self.classes_.tolist(), set(labels.tolist())
        for parameter in ("class_weight", "sensitivity"):
            if isinstance(getattr(self, parameter), Mapping):
                values = self._per_class(parameter).items()
                moved = {rename.get(known[code], known[code]): value for code, value in values}
                setattr(self, parameter, {n: v for n, v in moved.items() if n in remaining})

    def _per_class(self, parameter: str) -> dict[int, float]:
        """Read a mapping from classes, which the command line gives as text, by their codes."""
        known = self.classes_.tolist()
        loose = {spelling_key(str(name)): code for code, name in enumerate(known)}
        found = {}
        for name, value in (getattr(self, parameter) or {}).items():
            code = known.index(name) if name in known else loose.get(spelling_key(str(name)))
            if code is None:
                raise ValueError(f"`{parameter}` names {name!r}, but the classes are {known}.")
            found[code] = value
        return found


def _presence(scores: Floats) -> Floats:
    return scores.sum(axis=1, keepdims=True).clip(0, 1)


def lead_contrasts(codes: Codes, n_classes: int) -> Floats:
    """Return the weights that give each class's lead over the mean of the other classes."""
    return (n_classes * (codes[:, None] == np.arange(n_classes)) - 1) / (n_classes - 1)


def count_families(codes: Codes, families: Codes) -> Codes:
    """Count the families that have a bag of each class."""
    return np.bincount(np.unique([codes, families], axis=1)[0])
