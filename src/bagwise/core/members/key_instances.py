"""The member that learns which instances matter.

Each output has a function of one instance, linear in Nyström features, and a bag scores by the
soft maximum of that function. One key can then decide, however much else the bag holds.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bagwise._arrays.rounding import rounded_to_fit
from bagwise._arrays.types import Floats, Positions
from bagwise._runtime.stored import stored
from bagwise._splitting.folds import deal_folds
from bagwise.core.member import Fit, Learner, Member
from bagwise.core.members.instance_scorer import InstanceScorer, PresenceScorer, train_scorer
from bagwise.core.members.link import Link, TwoSidedLink, logistic_targets
from bagwise.core.training import Training
from bagwise.embedding.reduction import ReducedBags
from bagwise.embedding.sample import Sample
from bagwise.embedding.scaling import Scaler

# A narrow kernel tells keys from their like, and a wide one finds faint keys far from landmarks.
_GAMMAS = {"centred": 1.0, "standardised": 0.4}
_N_FOLDS = 5
_MOST_OUTPUTS = 64
_KEPT_VALUES = 2**20


@stored("KeyInstances", "view scorer link faintest=min_similarity sketch=kept n_folds")
@dataclass(frozen=True)
class KeyInstances(Member):
    """Five scorers for each output, each trained without a fifth of the bags.

    Attributes
    ----------
    view : str
        The scaling rule.
    scorer : InstanceScorer
        Its columns go by fold, then by output.
    link : Link or TwoSidedLink
        From the mean of the five logits to the targets.
    min_similarity : float
        Scores fade to 0 for a bag whose mean kernel to a nearest landmark is below this.
    kept : Sample or None
        Scaled instances of the retained training bags, for an update that does not have them.
    """

    view: str
    scorer: InstanceScorer
    link: Link | TwoSidedLink
    min_similarity: float
    kept: Sample | None
    n_folds: int = _N_FOLDS

    @classmethod
    def fit(cls, training: Training, view: str) -> Fit | None:
        """Learn in one view of the features."""
        return cls._fit(training, view, Scaler.from_moments(training.moments, view), None)

    def update(self, training: Training) -> Fit | None:
        if self.kept is None:
            return None
        return self._fit(training, self.view, self.scorer.scaler, self.kept[training.staying])

    @classmethod
    def _fit(cls, training: Training, view: str, scaler: Scaler, old: Sample | None) -> Fit | None:
        sides = logistic_targets(training.targets)
        n_bags, n_outputs = sides.shape
        if n_outputs > _MOST_OUTPUTS:
            return None
        together = (
            training.plan.families if training.held_out_sites is None else training.held_out_sites
        )
        folds = deal_folds(training.strata, together, _N_FOLDS, training.rng())
        trains = folds[:, None] != np.arange(_N_FOLDS)
        scorer, trained_on = train_scorer(training, sides, trains, scaler, _GAMMAS[view], old)

        summary = training.of_bags_and_probes(scorer.summarise)
        if old is not None:
            summary = np.vstack(
                [scorer.summarise_scaled(old, training.sizes[: len(old)]), *summary]
            )
        by_fold = summary[:, :-1].reshape(len(summary), _N_FOLDS, n_outputs)
        logits = by_fold[np.arange(len(summary)), folds[training.source_rows]]
        link: Link | TwoSidedLink
        if sides is training.targets:
            link = Link.fit(logits[:n_bags], sides, training.is_exclusive, training.weights)
            retained = sides[training.plan.retained]
            scorer = PresenceScorer.of(scorer, trained_on, retained, int(training.sizes.max()))
        else:
            link = TwoSidedLink.fit(logits[:n_bags], training.targets)
        min_similarity = max(0.25 * float(np.quantile(summary[:n_bags, -1], 0.02)), 1e-6)
        kept = _for_updates(scorer, trained_on, training) if training.keeps_summaries else None
        member = cls(view, scorer, link, min_similarity, kept)
        return Fit(member, training.held_out(link.apply(logits) * member._presence(summary)))

    def scores(self, block: ReducedBags) -> Floats:
        summary = self.scorer.summarise(block)
        return self.link.apply(self._mean_of_folds(summary[:, :-1])) * self._presence(summary)

    def instance_scores(self, block: ReducedBags, contrasts: Floats) -> Floats:
        """Share out each output by the instances' parts in its soft maximum."""
        logits, attention = map(self._mean_of_folds, self.scorer.attend(block.whole))
        return self.link.share_out(logits, attention, contrasts, block.whole)

    def kept_sample(self, positions: Positions) -> Sample:
        """Return what is kept of some retained bags, unscaled."""
        assert self.kept is not None
        sample, scaler = self.kept[positions], self.scorer.scaler
        unscaled = sample.bags.instances * scaler.scale + scaler.centre
        return replace(sample, bags=sample.bags.with_instances(unscaled))

    def _presence(self, summary: Floats) -> Floats:
        return np.minimum(summary[:, -1:] / self.min_similarity, 1)

    def _mean_of_folds(self, values: Floats) -> Floats:
        return values.reshape(len(values), self.n_folds, -1).mean(axis=1)


KEY_INSTANCES = tuple(
    Learner(f"key instances, {view}", partial(KeyInstances.fit, view=view), is_flexible=True)
    for view in _GAMMAS
)


def _for_updates(scorer: InstanceScorer, scaled: Sample, training: Training) -> Sample:
    most = max(2, _KEPT_VALUES // (len(scaled) * scaled.bags.n_features))
    thinned = scaled.thinned(scorer.importance(scaled), most, training.rng())
    instances = thinned.bags.instances.clip(-6e4, 6e4).astype(np.float16)
    # With under four bits a number, an update could tell old instances from new by their rounding.
    rounded = rounded_to_fit(instances, max(_KEPT_VALUES, instances.size / 2))
    return replace(thinned, bags=thinned.bags.with_instances(rounded.astype(np.float32)))
