"""Learn from labelled bags and an unlabelled batch together, which may hide a new class.

The training bags are all of known classes, and the batch is a mixture. That is the problem of
positive and unlabelled bags. A held-out score does not depend on the bag's own target, so training
bags and the batch's known bags score alike, and whatever sets some batch bags apart is new.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit, softmax
from scipy.stats import rankdata

from bagwise._arrays.types import Codes, Floats, Mask
from bagwise.core.conformal import Conformal, discoveries
from bagwise.core.held_out import HeldOut
from bagwise.core.neighbours import InstanceNeighbours
from bagwise.core.sites import SiteAllowance
from bagwise.core.training import Training

_FIRM_QUANTILE = 0.35
_SOFTNESS = 0.07
_NEIGHBOUR_ROUNDS, _OWN_NOVELTY_WEIGHT = 3, 0.7
_TRUST_SLOPE, _TRUST_MARGIN = 8.0, 0.25
_TYPICAL_SHARE, _SHIFTED_AUC, _SHIFTED_Z = 0.6, 0.62, 3.0
_FEWEST_TYPICAL = 4
_LOWEST_KNOWN_PVALUE, _ODD_MEAN = 0.1, 0.35
_CLEAR_RATE, _FEWEST_CLEAR = 0.1, 5


@dataclass(frozen=True)
class BatchProblem:
    """The training bags followed by the batch. Every array has a row for each of them.

    Attributes
    ----------
    training : Training
    kernel : ndarray
        To the anchors.
    codes : ndarray of shape (n_training_bags,)
    first_scores, first_novelty : ndarray
        What the model made of each bag alone: held out, for a training bag.
    is_reference : ndarray of bool
        The training bags that score as a new bag of their class would.
    at_new_site : ndarray of bool
        These batch bags are scored without their whole site, so that only what other sites show
        too can count as new.
    is_cautious : bool
        Whether only bags that look novel by themselves may be guessed to be new.
    """

    training: Training
    kernel: Floats
    codes: Codes
    first_scores: Floats
    first_novelty: Floats
    is_reference: Mask
    at_new_site: Mask
    is_cautious: bool = False

    @cached_property
    def in_batch(self) -> Mask:
        """Marks the batch."""
        return np.arange(len(self.kernel)) >= len(self.codes)

    @cached_property
    def class_weights(self) -> Floats:
        """How many times as many firm bags of each class the batch has as the training bags do.

        Without these weights, a batch that is mostly of one known class would look new.
        """
        own = self.first_scores[np.arange(len(self.codes)), self.codes]
        bars = [np.quantile(own[self.codes == c], _FIRM_QUANTILE) for c in np.unique(self.codes)]
        is_firm = self.first_scores > bars
        return (is_firm[self.in_batch].sum(axis=0) + 1) / (is_firm[~self.in_batch].sum(axis=0) + 1)

    @cached_property
    def weights(self) -> Floats:
        """Each bag's weight, under which the training bags mirror the batch's known bags."""
        return np.append(self.class_weights[self.codes], np.ones(self.in_batch.sum()))

    @cached_property
    def contrast(self) -> Floats:
        """A novelty score that treats the training bags and the batch alike.

        It adds to the first novelty how far a bag's neighbours are both novel and in the batch.
        """
        held_out = self._regress((self.in_batch - 0.5) * self._quantiles(self.first_novelty) ** 2)
        crowding = self.comparable(held_out.bags[:, 0], held_out.without_site[:, 0])
        return self._standardised(crowding) + self._standardised(self.first_novelty)

    @cached_property
    def starting_novelty(self) -> Floats:
        """`contrast`, plus how far a few of a bag's instances have their like only in the batch.

        That needs the training bags' instances. At a new site, every instance would stand out.
        """
        if len(self.training.bags) < len(self.kernel) or self.at_new_site.any() or self.is_cautious:
            return self._standardised(self.contrast)
        neighbours = InstanceNeighbours.of(self.training, self.weights)
        own = _OWN_NOVELTY_WEIGHT * self._standardised(self.first_novelty)
        suspicion: Floats = np.ones(len(own))
        for _ in range(_NEIGHBOUR_ROUNDS):
            crowding = self._standardised(neighbours.score(self.in_batch * suspicion))
            suspicion = self._quantiles(crowding + own) ** 2
        return self._standardised(self._standardised(self.contrast) + crowding)

    @cached_property
    def looks_novel(self) -> Mask:
        """Marks the bags that, judged alone, are more novel than most training bags."""
        usual = np.quantile(self.first_novelty[self.is_reference], 1 - _LOWEST_KNOWN_PVALUE)
        return self.first_novelty > usual

    @cached_property
    def has_no_other_site(self) -> Mask:
        """Marks the batch bags of a new site so large that little is left when it is held out."""
        sites = self.training.identities.sites[self.in_batch]
        _, site_of, counts = np.unique(sites, return_inverse=True, return_counts=True)
        return self.at_new_site[self.in_batch] & (counts[site_of] > len(sites) / 3)

    def is_shifted(self) -> bool:
        """Tell whether even the batch's least novel bags can be told from training bags.

        A new class leaves those alone. A new site or scanner moves them too, in most classes.
        """
        classes = self.first_scores.argmax(axis=1)
        held_out = self._regress(self.in_batch - 0.5)
        scores = self.comparable(held_out.bags[:, 0], held_out.without_site[:, 0])
        is_typical = self.first_novelty < np.quantile(
            self.first_novelty[self.is_reference], _TYPICAL_SHARE
        )
        is_typical &= self.in_batch | self.is_reference
        aucs, counts = [], []
        for is_own in classes == np.unique(self.codes)[:, None]:
            rows = is_own & is_typical
            sides = self.in_batch[rows], ~self.in_batch[rows]
            n_batch, n_training = (len(set(self.training.plan.families[rows][s])) for s in sides)
            if min(n_batch, n_training) > 1:
                ranks = rankdata(scores[rows])
                aucs.append((ranks[sides[0]].mean() - ranks[sides[1]].mean()) / len(ranks) + 0.5)
                counts.append(n_batch * n_training / (n_batch + n_training))
        if sum(counts) < _FEWEST_TYPICAL:
            # This test cannot tell a shift from a faint new class, so it is only a last resort.
            pvalues = self.pvalues(self.first_novelty, self.first_novelty, classes)
            if known_bags_look_odd(pvalues[self.in_batch]):
                return True
        if not aucs:
            return False
        auc = np.average(aucs, weights=counts)
        return bool(auc > _SHIFTED_AUC and (auc - 0.5) * np.sqrt(12 * sum(counts)) > _SHIFTED_Z)

    def sites_explain_the_novelty(self) -> bool:
        """Tell whether most of the batch is from new sites, and they share nothing clearly new."""
        if self.at_new_site[self.in_batch].mean() <= 0.5:
            return False
        pvalues = self.pvalues(self.contrast, self.contrast, self.first_scores.argmax(axis=1))
        return discoveries(pvalues[self.in_batch], _CLEAR_RATE).sum() < _FEWEST_CLEAR

    def comparable(self, usual: Floats, without_site: Floats) -> Floats:
        """Put the scores of bags at new sites on the scale of the other bags' `usual` scores."""
        if not (self.at_new_site.any() and len(without_site)):
            return usual
        allowance = self.site_allowance(usual, without_site, float(without_site.max()) + 1e-9)
        return allowance.apply(np.where(self.at_new_site, without_site, usual), self.at_new_site)

    def site_allowance(self, usual: Floats, without_site: Floats, highest: float) -> SiteAllowance:
        """Measure on the reference bags how much more novel a bag looks without its site."""
        assert self.training.held_out_sites is not None
        rows, sites = self.is_reference, self.training.held_out_sites
        return SiteAllowance.fit(usual[rows], without_site[rows], sites[rows], highest)

    def own_scores(self, held_out: HeldOut) -> Floats:
        """Return each bag's scores without its family or, at a new site, without that site."""
        if not len(held_out.without_site):
            return held_out.bags
        return np.where(self.at_new_site[:, None], held_out.without_site, held_out.bags)

    def chances_of_new(self, novelty: Floats) -> Floats:
        """Return the share of batch bags at each `novelty` that training bags cannot match."""
        rows = np.flatnonzero(self.in_batch | self.is_reference)
        rows = rows[np.argsort(novelty[rows])]
        scale = self.weights[~self.in_batch].sum() / self.weights[self.is_reference].sum()
        weights = np.where(self.in_batch, 1, scale * self.weights)
        of_batch = isotonic_regression(self.in_batch[rows], weights=weights[rows]).x
        chances = (2 - 1 / np.interp(novelty, novelty[rows], of_batch).clip(1e-6)).clip(0, 1)
        return chances * self.looks_novel if self.is_cautious else chances

    def trusted_chances(self, novelty: Floats, scores: Floats) -> Floats:
        """Return `chances_of_new`, but low for a bag that a known class clearly claims.

        The starting novelty counts as much as `novelty`, so that a wrong guess cannot grow alone.
        """
        chances = self.chances_of_new(self._standardised(novelty) + self.starting_novelty)
        lead = scores[:, -1] - scores[:, :-1].max(axis=1)
        return np.minimum(chances, expit(_TRUST_SLOPE * (lead + _TRUST_MARGIN)))

    def targets(self, class_scores: Floats, chances: Floats) -> Floats:
        """Return a column for each class and one for anything new; the batch's rows are guesses."""
        targets = np.c_[softmax(class_scores / _SOFTNESS, axis=1) * (1 - chances[:, None]), chances]
        targets[~self.in_batch] = np.eye(targets.shape[1])[self.codes]
        return targets

    def smoothed(self, targets: Floats) -> HeldOut:
        """Return the held-out scores of a ridge on the one kernel, which is quick to repeat."""
        training = replace(self.training, targets=targets)
        return training.kernel_ridge(self.kernel.copy(), self.kernel[:0])[1]

    def pvalues(self, novelty: Floats, of_bags: Floats, classes: Codes) -> Floats:
        """Return the chance that a known bag of this batch is as novel as each score `of_bags`.

        `classes` are those bags' likeliest ones. This is a weighted conformal p-value
        (Tibshirani, Barber, Candès and Ramdas, 2019), in which a family counts for less.
        """
        scores, weights = novelty[self.is_reference], self.weights[self.is_reference]
        families = self.training.plan.families[self.is_reference]
        own = (
            Conformal.fit(scores, families, len(scores)).design_effect * self.class_weights[classes]
        )
        order = np.argsort(scores)
        as_high = np.append(weights[order][::-1].cumsum()[::-1], 0)
        return (as_high[np.searchsorted(scores[order], of_bags)] + own) / (weights.sum() + own)

    def _regress(self, values: Floats) -> HeldOut:
        training = replace(
            self.training,
            targets=values[:, None],
            weights=self.weights,
            penalties=(1.0,),
        )
        return training.kernel_ridge(self.kernel.copy(), self.kernel[:0])[1]

    def _quantiles(self, values: Floats) -> Floats:
        order, quantiles = np.argsort(values), np.empty(len(values))
        quantiles[order] = np.cumsum(self.weights[order]) / self.weights.sum()
        return quantiles

    def _standardised(self, values: Floats) -> Floats:
        return values / (values[self.in_batch | self.is_reference].std() + 1e-9)


def known_bags_look_odd(pvalues: Floats) -> bool:
    """Tell whether most bags pass for known, but only just. Their p-values should be even."""
    passing = (pvalues[pvalues > _LOWEST_KNOWN_PVALUE] - _LOWEST_KNOWN_PVALUE) / (
        1 - _LOWEST_KNOWN_PVALUE
    )
    if len(passing) <= len(pvalues) / 2:
        return False
    z = (0.5 - passing.mean()) * np.sqrt(12 * len(passing))
    return bool(passing.mean() < _ODD_MEAN and z > _SHIFTED_Z)


def novelty_of(class_scores: Floats, outputs: Floats, new_weight: float) -> Floats:
    """Add to the usual novelty the new output, and all that no output claims of a far bag."""
    unclaimed = np.maximum(1 - 2 * outputs.sum(axis=1), 0)
    return 1 - class_scores.max(axis=1) + new_weight * (outputs[:, -1] + unclaimed)
