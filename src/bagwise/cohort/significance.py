"""Permutation tests of what was measured in each bag against the bags' labels."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Codes, Floats, Mask, Positions
from bagwise._splitting.folds import number_families
from bagwise.cohort.permutations import pvalues_among, shuffles
from bagwise.limits import check_memory
from bagwise.solvers.kernel_ridge import fit_kernel_ridge

LEVEL = 0.05
_VALUES_AT_ONCE = 2**22
_PENALTY = 0.3
# A bag's label trains the models that measure other bags, and theirs train its own. Each pair of
# bags thus enters a cross-trained statistic twice, which can double its variance.
_CROSS_TRAINING = np.sqrt(2)


@dataclass(frozen=True)
class Design:
    """What is known of the bags of a study, apart from their instances.

    Attributes
    ----------
    targets : ndarray of shape (n_bags, n_outcomes)
        A column for each outcome that a population may go with, such as a class.
    families : ndarray of shape (n_bags,)
        Each counts as one bag.
    strata : ndarray of shape (n_bags,)
        Such as the sites. Only bags of one stratum are compared.
    amounts : ndarray of shape (n_bags, n_amounts)
        Such as age. What follows them in a straight line does not count.
    """

    targets: Floats
    families: Codes
    strata: Codes
    amounts: Floats

    def __getitem__(self, rows: Positions) -> Self:
        families, strata = number_families(self.families[rows]), number_families(self.strata[rows])
        return type(self)(self.targets[rows], families, strata, self.amounts[rows])

    def within(self, levels: Codes) -> Self:
        """Return the design that compares only bags that also share one of these `levels`."""
        strata = number_families(self.strata * (levels.max() + 1) + levels)
        return type(self)(self.targets, self.families, strata, self.amounts)

    @property
    def weights(self) -> Floats:
        """How much each bag counts."""
        return 1 / np.bincount(self.families)[self.families]

    def adjusted(self, measures: Floats) -> Floats:
        """Return columns of length 1, without what the strata and amounts explain of them.

        They are scaled by the roots of the weights. A column of which nothing is left is 0.
        """
        roots = np.sqrt(self.weights)[:, None]
        basis = roots * (self.strata[:, None] == np.arange(self.strata.max() + 1))
        basis /= np.linalg.norm(basis, axis=0)
        amounts = roots * (self.amounts - self.amounts.mean(axis=0))
        amounts /= np.linalg.norm(amounts, axis=0) + 1e-300
        axes, lengths, _ = np.linalg.svd(amounts - basis @ (basis.T @ amounts), full_matrices=False)
        basis = np.hstack([basis, axes[:, lengths > 1e-8]])
        left = roots * measures
        before = np.linalg.norm(left, axis=0)
        left -= basis @ (basis.T @ left)
        after = np.linalg.norm(left, axis=0)
        return (left / np.where(after > 1e-5 * before, after, np.inf)).astype(np.float32)


@dataclass(frozen=True)
class Associations:
    """How each of many measures follows each outcome.

    Attributes
    ----------
    test : PermutationTest
    strengths : ndarray of shape (n_outcomes, n_measures)
        In standard deviations of what shuffled labels give.
    centres, spreads : ndarray of shape (n_outcomes, n_measures)
        The mean and the deviation by which those were standardised.
    is_cross_trained : ndarray of shape (n_measures,)
        Whether a bag's measure comes from a model of the other bags' labels.
    best : ndarray of shape (1 + n_permutations,)
        The greatest strength of the other measures: under the true labels, and under each shuffle.
    """

    test: "PermutationTest"
    strengths: Floats
    centres: Floats
    spreads: Floats
    is_cross_trained: Mask
    best: Floats

    def __getitem__(self, measures: Positions) -> Self:
        tables = (each[:, measures] for each in (self.strengths, self.centres, self.spreads))
        strengths, centres, spreads = tables
        is_cross_trained = self.is_cross_trained[measures]
        return type(self)(self.test, strengths, centres, spreads, is_cross_trained, self.best)

    @property
    def pvalues(self) -> Floats:
        """How often a whole search of shuffled labels finds anything as strong as each.

        This is the single-step max-T method of Westfall and Young (1993).
        """
        return np.maximum(pvalues_among(self.comparable_strengths, self.best), 1 / len(self.best))

    @property
    def comparable_strengths(self) -> Floats:
        """The strengths, of which the cross-trained are lowered to compare with the others."""
        return self.strengths / np.where(self.is_cross_trained, _CROSS_TRAINING, 1)

    def measured_again(self, measures: Floats) -> Self:
        """Return the strengths of the same measures, after a change to their values."""
        return replace(self, strengths=(self.test.sums(measures) - self.centres) / self.spreads)


class PermutationTest:
    """One set of shuffles of the labels, against which any measures of the bags are tested."""

    def __init__(self, design: Design, n_permutations: int, rng: np.random.Generator) -> None:
        self.design = design
        n_bags, n_outcomes = design.targets.shape
        what = f"Shuffling {n_bags:,} labels of {n_outcomes:,} outcomes {n_permutations:,} times"
        check_memory(
            8.0 * (n_outcomes + 3) * n_bags * n_permutations, what, "Ask for fewer permutations."
        )
        sources = shuffles(design.targets, design.families, design.strata, n_permutations, rng)
        centred = design.targets - np.average(design.targets, axis=0, weights=design.weights)
        standard = (centred / (centred.std(axis=0) + 1e-12)).astype(np.float32)
        # Of shape (1 + n_permutations, n_outcomes, n_bags).
        self._targets = np.ascontiguousarray(standard[sources].swapaxes(1, 2))
        self._targets *= np.sqrt(design.weights, dtype=np.float32)

    def associations(self, measures: Floats, is_cross_trained: Mask) -> Associations:
        """Test every column of `measures`. No bag's values may depend on its own label."""
        n_shuffles, n_outcomes, n_bags = self._targets.shape
        flat = self._targets.reshape(-1, n_bags)
        best, parts = np.zeros(n_shuffles), []
        for run in row_runs(measures.shape[1], max(_VALUES_AT_ONCE // len(flat), 1)):
            sums = flat @ self.design.adjusted(measures[:, run])
            sums = sums.reshape(n_shuffles, n_outcomes, -1)
            centres, spreads = sums.mean(axis=0), sums.std(axis=0)
            # Most are 0 but for chance, which would break the tie between two swapped classes.
            centres[np.abs(centres) < 4 * spreads / np.sqrt(n_shuffles)] = 0
            spreads[spreads < 1e-3] = np.inf  # no shuffle moves it
            sums -= centres
            sums /= spreads
            best = np.maximum(best, sums.max(axis=(1, 2), initial=0, where=~is_cross_trained[run]))
            parts.append([sums[0].copy(), centres, spreads])
        strengths, centres, spreads = map(np.hstack, zip(*parts, strict=True))
        return Associations(self, strengths, centres, spreads, is_cross_trained, best)

    def sums(self, measures: Floats) -> Floats:
        """Return the statistic of each outcome and measure, under the true labels."""
        return self._targets[0] @ self.design.adjusted(measures)

    def lowest_pvalue(self) -> float:
        """Return the p-value of a measure that is the label itself: the best that any can get."""
        targets = self.design.targets
        return float(self.associations(targets, np.zeros(targets.shape[1], bool)).pvalues.min())

    def signal_pvalue(self, views: list[Floats], found: Associations) -> float:
        """Test whether the best single measure, or a model of whole bags, beats shuffled labels.

        The model is a kernel ridge on `views` of the bags, judged by its predictions for each
        family when that is held out. Those are linear in the labels, so that fitting it again to
        every shuffle is one product. The better of the two p-values is itself tested.
        """
        n_shuffles, _, n_bags = self._targets.shape
        kernel = np.mean([_kernel(self.design.adjusted(view)) for view in views], axis=0)
        identity = np.eye(n_bags)
        held_out = fit_kernel_ridge(kernel, identity, _PENALTY, [self.design.families]).held_out[0]
        operator = held_out.T.astype(np.float32)
        agreement = np.empty(n_shuffles)
        for run in row_runs(n_shuffles, max(_VALUES_AT_ONCE // self._targets[0].size, 1)):
            targets = self._targets[run].reshape(len(agreement[run]), -1)
            predicted = (targets.reshape(-1, n_bags) @ operator).reshape(targets.shape)
            lengths = np.linalg.norm(predicted, axis=1) + 1e-6
            agreement[run] = np.vecdot(predicted, targets) / lengths
        best = np.append(found.comparable_strengths.max(initial=0), found.best[1:])
        better = np.minimum(*(pvalues_among(each, each) for each in (agreement, best)))
        return float(np.mean(better <= better[0]))


def _kernel(rows: Floats) -> Floats:
    """Return a centred Gaussian kernel, as wide as the rows are usually apart."""
    products = (rows @ rows.T).astype(np.float64)
    distances = products.diagonal()[:, None] + products.diagonal() - 2 * products
    kernel = np.exp(-distances / (2 * distances.mean() + 1e-12))
    kernel -= kernel.mean(axis=0)
    return np.asarray(kernel - kernel.mean(axis=1, keepdims=True))
