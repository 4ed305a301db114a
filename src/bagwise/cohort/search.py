"""Test every candidate population, and choose a few strong ones that do not overlap."""

from dataclasses import dataclass

import numpy as np

from bagwise._arrays.types import Codes, Floats, Mask
from bagwise._splitting.folds import thin_strata
from bagwise.bags import Bags
from bagwise.cohort.candidates import Candidates, Pilot
from bagwise.cohort.portrait import Portrait
from bagwise.cohort.significance import LEVEL, Associations, Design, PermutationTest
from bagwise.embedding.pooling import pool_bags

MOST_BAGS_TESTED = 2048

_NEARLY_AS_STRONG, _MIRROR_STRENGTH = 0.95, 0.85
_SHARE_THAT_IS_NEW = 0.7
_TRIES_PER_POPULATION = 3


@dataclass(frozen=True)
class Finding:
    """A chosen candidate and its outcome. Its members leave out those of earlier findings."""

    candidate: int
    outcome: int
    members: Mask
    portrait: Portrait


@dataclass(frozen=True)
class Tested:
    """The outcome of a search under one design.

    Attributes
    ----------
    pvalue : float
        Of there being any signal.
    lowest_pvalue : float
        The least that the design allows.
    pvalues : ndarray of shape (n_outcomes, n_candidates)
        Corrected for the search, and never below `pvalue`: no signal, no population.
    """

    pvalue: float
    lowest_pvalue: float
    pvalues: Floats
    associations: Associations

    def pvalue_of(self, finding: Finding) -> float:
        """Return the corrected p-value of a finding's candidate."""
        return float(self.pvalues[finding.outcome, finding.candidate])


class Search:
    """The candidates of one cohort, counted in the bags that are tested: all, or a sample."""

    def __init__(
        self, bags: Bags, evidence: Floats, strata: Codes, rng: np.random.Generator
    ) -> None:
        self._bags, self._rng = bags, rng
        self.tested_bags = thin_strata(strata, np.ones(len(bags)), MOST_BAGS_TESTED, rng)[0]
        self.pilot = Pilot.draw(bags, rng)
        self.candidates = Candidates.fit(bags, self.pilot, evidence, len(self.tested_bags), rng)
        self._counts = self.candidates.count(np.ones(bags.n_instances, bool), self.tested_bags)

    def test(self, design: Design, n_permutations: int) -> Tested:
        """Test the candidates, and the cohort as a whole, against shuffled labels."""
        test = PermutationTest(design[self.tested_bags], n_permutations, self._rng)
        shares = self._counts.root_shares()
        found = test.associations(shares, is_cross_trained=self.candidates.is_evidence)
        features = self.candidates.instances.values[:, : self.candidates.n_features]
        pooled = pool_bags(Bags.from_matrix(features, self._bags.offsets)[self.tested_bags])
        views = [pooled, shares[:, : len(self.candidates.unions)]]
        pvalue = test.signal_pvalue(views, found)
        return Tested(pvalue, test.lowest_pvalue(), np.maximum(found.pvalues, pvalue), found)

    def choose(self, tested: Tested, is_high: Mask, most: int) -> list[Finding]:
        """Return the significant findings, best first; or else the one that comes nearest.

        `is_high` is, for each outcome, a mask of its bags. After each choice the members are
        taken out and the rest counted again. That removes the candidates which overlap it, and
        those whose share moved only because shares sum to 1.
        """
        pvalues, strengths = tested.pvalues, tested.associations.strengths
        is_open = (pvalues <= max(LEVEL, pvalues.min())) & (strengths > 0)
        most = most if pvalues.min() <= LEVEL else 1
        numbers = np.flatnonzero(is_open.any(axis=0))
        is_open, found = is_open[:, numbers], tested.associations[numbers]
        counts, is_free = self._counts[numbers], np.ones(self._bags.n_instances, bool)
        fewest = _SHARE_THAT_IS_NEW * counts.members.sum(axis=0)
        enrichment = self._enrichment(counts.members, is_high)
        is_evidence = self.candidates.is_evidence[numbers]

        def best_of(allowed: Mask) -> Finding:
            # A population and its absence are equally strong. The one that is nearly confined to
            # its outcome is the finding, and is also the purer of two that overlap.
            floor = _NEARLY_AS_STRONG * found.strengths[allowed].max()
            is_near = allowed & (found.strengths >= floor)
            outcome, at = divmod(int(np.argmax(is_near * enrichment)), len(numbers))
            members = self.candidates.members(numbers[at]) & is_free
            portrait = Portrait.of(members, ~is_high[:, outcome], self._bags, self.pilot, self._rng)
            return Finding(int(numbers[at]), outcome, members, portrait)

        findings: list[Finding] = []
        for _ in range(_TRIES_PER_POPULATION * most):
            if not is_open.any() or len(findings) == most:
                break
            best = best_of(is_open)
            # "Low in one class" is also "high in the other", which is how a marker is reported.
            rivals = is_open & (
                found.strengths >= _MIRROR_STRENGTH * found.strengths[is_open].max()
            )
            rivals[best.outcome] = False
            feature, is_raised = best.portrait.marker
            if not is_raised and rivals.any():
                mirror = best_of(rivals)
                best = mirror if mirror.portrait.marker == (feature, True) else best

            is_open[:, numbers == best.candidate] = False
            may_split = self.candidates.is_evidence[best.candidate]
            may_split &= (is_open[best.outcome] & ~is_evidence).any()
            if may_split and best.portrait.is_two_populations(self._rng):
                is_open[best.outcome] &= ~is_evidence  # clusters and states find each by itself
                continue
            if not any(self._repeats(best, earlier) for earlier in findings):
                findings.append(best)
            is_free &= ~best.members
            counts -= self.candidates.count(best.members, self.tested_bags)[numbers]
            found = found.measured_again(counts.root_shares())
            is_open &= (counts.members.sum(axis=0) >= fewest) & (found.pvalues <= LEVEL)
        return findings

    def _enrichment(self, members: Floats, is_high: Mask) -> Floats:
        """Return how many times as common each candidate is in each outcome as in the others."""
        sizes, sides = self._bags.sizes[self.tested_bags], is_high[self.tested_bags].T
        shares, slight = members / sizes[:, None], 2 / sizes.sum()
        inside, outside = (
            side @ shares / np.maximum(side.sum(axis=1, keepdims=True), 1) + slight
            for side in (sides, ~sides)
        )
        return np.asarray(inside / outside)

    def _repeats(self, finding: Finding, earlier: Finding) -> bool:
        """Tell whether a finding is an earlier one widened, or its mirror image.

        A mirror image is much the same kind of instance, set apart by the same feature.
        """
        if self.candidates.members(finding.candidate)[earlier.members].mean() > 0.5:
            return True
        clusters, new, old = self.candidates.instances.clusters, finding.portrait, earlier.portrait
        around = clusters[np.append(old.rows, old.look_alikes)]
        has_same_marker = abs(new.effects[old.marker[0]]) >= abs(new.effects).max() / 2
        return bool(has_same_marker and np.isin(clusters[new.rows], around).mean() > 0.5)
