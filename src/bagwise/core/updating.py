"""The one way in which a default classifier learns more, or takes teaching back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from bagwise._arrays.labels import join_labels
from bagwise._arrays.types import Columns, Floats, Positions
from bagwise._runtime.messages import warn
from bagwise._splitting.identity import Identities
from bagwise.bags import Bags
from bagwise.core.bag_size import Probes
from bagwise.core.class_head import ClassHead
from bagwise.core.cost import check_cost
from bagwise.core.head import Targets
from bagwise.core.member import Learner
from bagwise.core.retained import Retained
from bagwise.core.revision import revised
from bagwise.core.survey import survey
from bagwise.core.training import Training
from bagwise.embedding import plan
from bagwise.parameters import check_parameters


def remembers_labels(model: Any) -> bool:
    """Raise an AttributeError for a model whose file is too old to be updated or adapted."""
    if vars(model).get("retained_", True) is None:
        raise AttributeError("This model's file does not hold its bags' labels. Fit it again.")
    return True


class UpdatableHead(ClassHead):
    """A classifier that needs only itself and the new bags for an update.

    If it kept its training bags, it is fitted afresh. If not, each member is fitted again on what
    it kept of them, and the first fit's reduction and scaling stay.
    """

    retained_: Retained

    @available_if(remembers_labels)
    def partial_fit(
        self,
        bags: Any,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from further bags, of known or new classes, and recalibrate.

        The earlier training bags are not needed. A bag that the model already holds, with the same
        instances, takes its new label. A failure changes nothing.

        Parameters
        ----------
        bags : Bags, list of 2-D arrays, or 3-D array
            The further bags, with the same features as the training bags.
        y : array of shape (n_bags,)
            Their classes. One that the model does not know is added to ``classes_``.
        groups : array of shape (n_bags,), optional
            The patient or other source of each bag. Bags of one group are held out together, so
            that the model is not rewarded for recognising the patient. The default is
            ``bags.groups``.
        sample_weight : array of shape (n_bags,), optional
            How much each bag counts, on the scale of the earlier weights. The default is 1.

        Returns
        -------
        self
        """
        if not hasattr(self, "stack_"):
            return self.fit(bags, y, groups, sample_weight)
        with self._all_or_nothing():
            check_parameters(self, self._constraints)
            checked = self._check_bags(bags)
            checked = checked if groups is None else checked.replace(groups=groups)
            added, given, weights, blank = self._weighed(checked, y, sample_weight)
            if len(blank):
                warn(f"{len(blank):,} of {len(checked):,} bags have no label and were left out.")
            old = self.retained_
            staying, identities = old.identities.updated(added, self.n_bags_seen_)
            labels = join_labels(self.classes_[old.codes[staying]], given)
            self.n_bags_seen_ += len(added)
            self._relearn(staying, added, identities, labels, weights)
        return self

    @available_if(remembers_labels)
    def taught(self) -> Columns:
        """Return the ``bag`` ids and ``label`` of the training bags that the model holds.

        Returns
        -------
        dict of str to ndarray
        """
        check_is_fitted(self, "stack_")
        return {"bag": self.retained_.identities.ids, "label": self.classes_[self.retained_.codes]}

    @available_if(remembers_labels)
    def revise(
        self,
        *,
        forget: Iterable[Any] = (),
        rename: Mapping[Any, Any] | None = None,
        drop: Iterable[Any] = (),
    ) -> Self:
        """Take back what the model was taught, and recalibrate. A failure changes nothing.

        Parameters
        ----------
        forget : ids of training bags, default=()
            The bags to unlearn, such as those that had a wrong label. `taught` lists the ids.
        rename : mapping from classes to new names, optional
            A class that gets another's name merges with it.
        drop : classes, default=()
            Their bags are forgotten.

        Returns
        -------
        self
        """
        check_is_fitted(self, "stack_")
        with self._all_or_nothing():
            old = self.retained_
            labels = self.classes_[old.codes]
            staying, labels = revised(old.identities.ids, labels, forget, rename or {}, drop)
            width = self.folding_.width if self.folding_ else self.n_features_in_
            nothing = Bags(np.zeros((1, 1, width), np.float32))[:0]
            self._relearn(staying, nothing, old.identities[staying], labels, np.empty(0), rename)
        return self

    def describe_retained(self) -> str:
        """Say what a model file keeps of the training data.

        Returns
        -------
        str
        """
        labels = " For updates, it also holds the bags' labels." if self.retained_ else ""
        return super().describe_retained() + labels

    def _holds_instances(self) -> bool:
        return super()._holds_instances() or bool(self.retained_ and self.retained_.bags)

    def _relearn(
        self,
        staying: Positions,
        added: Bags,
        identities: Identities,
        labels: NDArray[Any],
        weights: Floats,
        rename: Mapping[Any, Any] | None = None,
    ) -> None:
        """Fit on the retained bags that are `staying`, followed by the `added` ones."""
        self._drop_adaptation()
        self._rename_settings(rename or {}, labels)
        targets = self._targets(labels, np.append(self.retained_.weights[staying], weights))
        wanted = self._learners()
        training, learners = self._training_with(staying, added, identities, targets, wanted)
        if len(self.classes_) == 1 and len(learners) < len(wanted):
            raise ValueError("This model kept too little to be left with one class. Fit it again.")
        self._fit_stack(training, targets, learners)

    def _training_with(
        self,
        staying: Positions,
        added: Bags,
        identities: Identities,
        targets: Targets,
        learners: Sequence[Learner],
        *,
        calibrates: bool = True,
    ) -> tuple[Training, Sequence[Learner]]:
        """Prepare a fit on the `staying` and `added` bags, by those `learners` that can do it."""
        old, members = self.retained_, self.stack_.members
        covariates = {
            name: np.append(values[staying], added.covariates.get(name, values[:0]))
            for name, values in old.covariates.items()
        }
        if old.bags is None:
            learners = [
                replace(each, fit=members[each.name].update)
                for each in learners
                if each.name in members
            ]
            pools = any(learner.uses_pooled for learner in learners)
            training = self._extended_training(
                staying, added, identities, targets, pools, calibrates
            )
            return replace(training, covariates=covariates), learners
        parts = [old.bags[staying], added.replace(groups=None, sites=None, covariates=None)]
        bags = Bags.concatenate(parts) if len(added) else parts[0]
        # With their families for groups, the bags are reserved as in a fresh fit.
        bags = bags.replace(groups=identities.families(), covariates=covariates)
        return self._survey(bags, targets, learners, identities, calibrates=calibrates), learners

    def _extended_training(
        self,
        staying: Positions,
        added: Bags,
        identities: Identities,
        targets: Targets,
        pools: bool,
        calibrates: bool,
    ) -> Training:
        """Survey the added bags. They get landmarks by their share of the bags or classes.

        A batch, which `calibrates` nothing, gets none: they would set it apart from the others.
        """
        old, n_old, strata = self.retained_, len(staying), targets.strata
        rng = np.random.default_rng(self.random_state).spawn(1)[0]
        new_strata = 1 - len(np.unique(strata[:n_old])) / len(np.unique(strata))
        usual = plan.count_landmarks(added, self.landmarks) or plan.N_LANDMARKS
        n_landmarks = int(np.ceil(max(new_strata, len(added) / len(strata)) * usual * calibrates))
        if len(added):
            n_outputs, reduction = len(self.classes_), self.stack_.reduction
            check_cost(added, max(n_landmarks, 1), n_outputs, pools=pools, reduction=reduction)
        reserved = plan.reserve(added, strata[n_old:], rng, always=True)
        reserved = (
            np.append(old.reserved[staying], reserved & old.reserved[staying].any()) & calibrates
        )
        probed = plan.calibrating(reserved)[: None if calibrates else 0]
        probes = Probes.draw(added.sizes, probed[probed >= n_old] - n_old, rng)
        found = survey(added, self.stack_.reduction, probes, pools=pools)
        if calibrates and len(added):
            self._usual_bags = None  # the earlier bags' means are gone, so it cannot be widened
        families, settings = identities.families(), self._settings(added, targets, n_landmarks)
        settings["keeps_summaries"] = True
        return Training(
            bags=found.bags,
            probes=found.probes,
            parents=probes.parents + n_old,
            identities=identities,
            sizes=np.append(old.sizes[staying], added.sizes),
            covariates={},
            plan=plan.Plan.draw(n_landmarks, families, strata, reserved, plan.N_ANCHORS, rng),
            staying=staying,
            n_earlier=len(old.codes),
            **settings,
        )
