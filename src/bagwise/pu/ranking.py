"""Find more like these: rank the unlabelled bags of the training data itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler, normalize

from bagwise._arrays.labels import as_labels, encode_pu_labels
from bagwise._arrays.types import Codes, Columns, Floats, Mask
from bagwise.bags import Bags, as_bags
from bagwise.embedding.pooling import pool_bags
from bagwise.embedding.scaling import Scaler
from bagwise.pairwise import nearest_neighbors
from bagwise.parameters import SHARE
from bagwise.pu.folds import Folds
from bagwise.pu.held_out import (
    Assessment,
    HeldOutPUEstimator,
    assess,
    is_promising,
    rank_test,
    scores_by_refitting,
)
from bagwise.pu.negatives import as_negatives
from bagwise.pu.pu_classifier import PUClassifier
from bagwise.pu.stopping import Progress

# Nobody has read these bags, so neither word may be one that a reader gives to a rejected bag.
UNDECIDED, UNLIKELY = "undecided", "unlikely"
MARK_REJECTIONS = "Give those that you reject as `negatives`, to learn when you can stop."
Similarities = Callable[[Codes, Codes], Floats]

_N_NEIGHBOURS, _NEIGHBOUR_PULL = 5, 0.5
_N_SIMILAR = 3
_MOST_WITH_SIMILAR = 5000  # naming every bag's neighbours would take quadratic time


@dataclass(frozen=True)
class Ranking:
    """The unlabelled bags in order, the likeliest to be positive first.

    Attributes
    ----------
    table : dict of str to array
        A row for each bag, best first. Its columns, which ``bagwise find`` writes, include "bag"
        (the id), "prediction" and "score".
    positions : array of shape (n_unlabelled,)
        Where each row's bag is in the input.
    summary : str
        The finding, in a sentence or two.
    model : PU estimator
        Fitted on all the bags. Where `Screening` ranks documents by their words, it has only
        ``instance_scores``.
    progress : Progress
        The counts so far, and how many more bags to read.
    """

    table: dict[str, NDArray[Any]]
    positions: Codes
    summary: str
    model: Any
    progress: Progress

    @property
    def can_stop(self) -> bool:
        """Whether 95% of the positives have probably been found. It is a rule, and no guarantee."""
        return self.progress.can_stop

    @property
    def most_remaining(self) -> int:
        """A 95% upper bound on the positives in this ranking.

        It holds even if the known ones were found by reading down earlier rankings. Until there
        are as many rejections as positives, it is all of the bags.
        """
        return self.progress.most_remaining


def rank_unlabelled(
    bags: Any,
    y: ArrayLike,
    *,
    negatives: ArrayLike | None = None,
    estimator: Any = None,
    prior: float | None = None,
    label: str = "positive",
    random_state: int | None = 0,
) -> Ranking:
    """Find more bags like the known positives: rank the others, and say how many can be positive.

    Each bag is scored by a model that was not trained on it. The top bags are called positive, and
    the rest "unlikely", only if `prior` is given or a clear gap sets the top ones apart. Otherwise
    all are "undecided", and only their order counts.

    Parameters
    ----------
    bags : Bags, list of 2-D arrays, or 3-D array
        All the bags, known positives included.
    y : array of shape (n_bags,)
        1 or True for the known positives; 0, -1 or False for the rest.
    negatives : array of bool of shape (n_bags,), optional
        True for the bags that were checked and rejected. They teach the model, and are not ranked.
        For the advice on when to stop to hold, every checked bag must be given, either here or in
        `y`.
    estimator : PU estimator, optional
        The method that scores the bags, such as ``MILBLE()``. The default is `PUClassifier`. It is
        cloned, so yours is not changed.
    prior : float, optional
        The share of positives among the unlabelled bags, if you know it. That top share is then
        called positive. By default the estimator's own prior or estimate is used.
    label : str, default="positive"
        What the table calls a positive.
    random_state : int, default=0
        Seeds the default estimator, and the folds of one that has none of its own.

    Returns
    -------
    Ranking
    """
    if prior is not None and not SHARE.accepts(prior):
        raise ValueError(f"`prior` must be {SHARE.wording}, not {prior!r}.")
    checked = as_bags(bags)
    _, is_labelled = encode_pu_labels(as_labels(y, len(checked)))
    rejected = as_negatives(negatives, is_labelled)
    model = PUClassifier(random_state=random_state) if estimator is None else clone(estimator)
    if isinstance(model, HeldOutPUEstimator):
        prior = prior or model.prior
        model.set_params(prior=prior)
    folds = Folds.deal(checked, is_labelled, np.random.default_rng(random_state))
    found = _fit_and_assess(model, checked, y, folds, prior, rejected)
    model.positive_label_ = label

    unlabelled = np.flatnonzero(~is_labelled if rejected is None else ~is_labelled & ~rejected)
    ranking_scores = found.scores
    if rejected is not None and isinstance(model, PUClassifier):
        ranking_scores = _with_neighbours(model, checked, unlabelled)
    positions = unlabelled[np.argsort(-ranking_scores[unlabelled], kind="stable")]
    scores = ranking_scores[positions]
    auc, pvalue = rank_test(found.scores, is_labelled, folds.families)
    is_worth_reading = found.separable or (folds.complete and is_promising(auc, pvalue))
    is_decided = prior is not None or found.prior_interval[0] > 0
    predictions = np.full(len(positions), UNDECIDED)
    if is_decided:
        predictions = np.where(scores > 0, label, UNLIKELY)
    table = {"bag": checked.ids[positions], "prediction": predictions, "score": scores}
    if isinstance(model, PUClassifier):
        if is_decided or found.separable:
            # If there may be no positives at all, that is given even odds.
            table["probability"] = model.probabilities(scores)[:, 1] * (1 if is_decided else 0.5)
        table |= nearest_hits(checked, positions, np.flatnonzero(is_labelled))

    rejections = np.empty(0) if rejected is None else found.scores[rejected]
    progress = Progress.of(
        found.scores[is_labelled], rejections, found.scores[positions], folds.independence
    )
    summary = found.summary(len(positions), prior is not None)
    if is_worth_reading and not found.separable and prior is None:
        summary = (
            f"The known positives outrank {auc:.0%} of the other bags, so read from the top. They "
            "are too few to say how many more there are."
        )
    if rejected is None:
        summary += f" {progress.advice('bag')} {MARK_REJECTIONS}"
    else:
        finding = "" if found.separable and prior is None else summary
        summary = f"{finding} {progress.advice('bag')} {progress.bound('bag')}".strip()
    return Ranking(table, positions, summary, model, progress)


def _fit_and_assess(
    model: Any, bags: Bags, y: ArrayLike, folds: Folds, prior: float | None, rejected: Mask | None
) -> Assessment:
    """Fit `model`. Any but the default takes the rejected bags for unlabelled ones."""
    if isinstance(model, PUClassifier):
        return model.fit(bags, y, negatives=rejected).assessment
    model.fit(bags, y)
    if not isinstance(model, HeldOutPUEstimator):
        return assess(scores_by_refitting(model, bags, folds), folds, prior, rejected)
    if rejected is None:
        return model.assessment
    return assess(model.held_out_scores_, folds, prior, rejected)


def _with_neighbours(model: PUClassifier, bags: Bags, unlabelled: Codes) -> Floats:
    """Move the best bags' scores towards those of the bags with the most similar means.

    Late in a search, the positives left are unlike the hits, but near others. This suits only
    what the whole bag shows. The neighbours' scores are not held out, so no bound rests on them.
    """
    scores = model.held_out_scores_.copy()
    top = unlabelled[np.argsort(-scores[unlabelled], kind="stable")[:_MOST_WITH_SIMILAR]]
    pooled = pool_bags(bags, ("mean",))
    means = normalize(Scaler.fit(Bags([pooled])).transform_instances(pooled))
    count = min(_N_NEIGHBOURS, len(bags) - 1)
    nearest = nearest_neighbors(means[top], means, count, (top, np.arange(len(bags))))[1]
    pull = _NEIGHBOUR_PULL * (1 - model.instance_say_) ** 2
    scores[top] += pull * (scores[nearest].mean(axis=1) - scores[top])
    return scores


def nearest_hits(
    bags: Bags, positions: Codes, hits: Codes, similarities: Similarities | None = None
) -> Columns:
    """Return the columns ``similar_1`` and so on: the hits most like the bags at `positions`."""
    top, measure = positions[:_MOST_WITH_SIMILAR], similarities or pooled_similarities(bags)
    nearest = np.argsort(-measure(top, hits), axis=1, kind="stable")[:, :_N_SIMILAR]
    ids = np.pad(
        bags.ids[hits[nearest]], ((0, len(positions) - len(top)), (0, 0)), constant_values=""
    )
    return {f"similar_{number}": column for number, column in enumerate(ids.T, start=1)}


def pooled_similarities(bags: Bags) -> Similarities:
    """Compare bags by the cosine of their features' standardised means, maxima and minima."""
    pooled = normalize(StandardScaler().fit_transform(pool_bags(bags)))
    return lambda rows, columns: pooled[rows] @ pooled[columns].T
