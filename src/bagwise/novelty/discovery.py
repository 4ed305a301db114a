"""Group the novel bags of a batch into candidate classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bagwise._arrays.types import Codes, Floats, Mask, Positions
from bagwise._runtime.messages import warn
from bagwise._splitting.identity import families_of
from bagwise._splitting.usual_bags import already_checked
from bagwise.bags import Bags
from bagwise.base import Ability, OpenSetEstimator
from bagwise.core.adapting import AdaptableHead
from bagwise.core.conformal import discoveries
from bagwise.novelty.assessment import NoveltyAssessment, assess_novelty, check_open_set
from bagwise.novelty.lookalikes import BatchContext, Lookalike
from bagwise.novelty.novel_likeness import embed_by_novelty, most_novel_instances
from bagwise.novelty.open_set import OpenSetClassifier
from bagwise.novelty.shift import subtract_offset
from bagwise.pairwise import (
    nearest_neighbors,
)
from bagwise.parameters import COUNT, NONE
from bagwise.solvers.spectral_clusters import spectral_clusters

SMALLEST_GROUP = 5
_DISCOVERY_RATE = 0.25
_N_TYPICAL = 5
_N_NEIGHBOURS = 10
_MIN_NOVEL_NEIGHBOURS = 0.3  # the share of a novel bag's neighbours that must be novel too
_MOST_CLUSTERED = 1000  # further bags join the group of their nearest clustered bag


@dataclass(frozen=True)
class CandidateClass:
    """A group of novel bags that resemble one another.

    Attributes
    ----------
    size : int
    members : ndarray of shape (size,)
        Their positions in the batch, those nearest the group's centre first.
    typical_bags : ndarray of shape (n_typical,)
        The first five of them.
    key_instances : ndarray of shape (n_typical, 2)
        Each typical bag's position, and the position in it of its most novel instance.
    """

    size: int
    typical_bags: Positions
    key_instances: Positions
    members: Positions


@dataclass(frozen=True)
class Discovery:
    """What `discover_classes` found: groups of novel bags, each of which may be a new class.

    Attributes
    ----------
    labels : ndarray of shape (n_bags,)
        For each bag, the position of its candidate class in `groups`, or -1 if it is in none.
    groups : tuple of CandidateClass
        The candidate classes, the largest first.
    novelty : ndarray of shape (n_bags,)
        The model's novelty scores.
    assessment : NoveltyAssessment
        Whether the batch holds more novel bags than chance explains.
    summary : str
        The finding, in a few sentences.
    lookalikes : tuple of Lookalike
        Groups of novel bags that are better explained by a new site, or by a known class that has
        changed. They are not among `groups`.
    adapted : fitted estimator or None
        The model after it has learned from the batch by ``adapt``. None if it cannot adapt, or if
        an offset was first removed from the batch.
    """

    labels: Positions
    groups: tuple[CandidateClass, ...]
    novelty: Floats
    assessment: NoveltyAssessment
    summary: str
    lookalikes: tuple[Lookalike, ...] = ()
    adapted: Any = None

    @property
    def names(self) -> list[str]:
        """What tables and pages call the groups."""
        return [f"candidate {number + 1}" for number in range(len(self.groups))]


def discover_classes(
    model: OpenSetEstimator, bags: Any, *, n_groups: int | None = None, random_state: int = 0
) -> Discovery:
    """Cluster the bags that `model` calls novel into candidates for new classes.

    Look at each candidate's typical bags, give it a name, and teach it with ``partial_fit``. The
    number of candidates is chosen from the data, and each needs at least five bags.

    A model that can ``adapt`` first learns from the batch. If there are no more novel bags than
    chance explains, only those that stand well apart from the rest are clustered. A novel bag whose
    neighbours are nearly all of known classes is taken for a false alarm. If all features of the
    batch are offset, as at a new site, only bags that stay novel without the offset are clustered.
    A cluster that coincides with a new site, or has taken the place of a known class, is reported
    under ``lookalikes`` and is not a candidate.

    Parameters
    ----------
    model : fitted open-set estimator
        One that can answer "novel", such as `OpenSetClassifier`.
    bags : Bags, list of 2-D arrays, 3-D array, or list of Bags
        The new, unlabelled bags. A list of several batches, oldest first, is searched as one, which
        finds a class that has only a few bags in each.
    n_groups : int, optional
        Split all the novel bags into this many candidates, and skip the checks above. Set it if you
        know how many new classes there are, or to see clusters that the checks would drop.
    random_state : int, default=0
        Seeds the sampling of bags and instances for the clustering.

    Returns
    -------
    Discovery
    """
    check_open_set(model)
    if not (rule := COUNT | NONE).accepts(n_groups):
        raise ValueError(f"`n_groups` must be {rule.wording}, not {n_groups!r}.")
    batch, periods = _pooled(model, bags)
    flagged = _flag(model, batch, n_groups)
    with already_checked():
        groups, lookalikes = _group(model, flagged, periods, n_groups, random_state)
    labels = np.full(len(batch), -1)
    for number, group in enumerate(groups):
        labels[group.members] = number
    return Discovery(
        labels,
        tuple(groups),
        flagged.novelty,
        flagged.assessment,
        _summarise(flagged, groups, lookalikes),
        tuple(lookalikes),
        None if flagged.assessment.shift and not n_groups else flagged.adapted,
    )


def _pooled(model: OpenSetEstimator, bags: Any) -> tuple[Bags, Codes]:
    """Join a list of batches into one. Also returns which of them each bag came in."""
    if not (isinstance(bags, list | tuple) and bags and all(isinstance(b, Bags) for b in bags)):
        batch = model._check_bags(bags)
        return batch, np.zeros(len(batch), int)
    if len({each.sites is None for each in bags}) > 1:
        warn(
            "Only some of the batches have sites, so the sites are not used. To use them, give "
            "sites for every batch."
        )
    batch = model._check_bags(Bags.concatenate(bags) if len(bags) > 1 else bags[0])
    return batch, np.repeat(np.arange(len(bags)), [len(each) for each in bags])


@dataclass(frozen=True)
class _Flagged:
    """The bags to group. `batch` and `class_scores` are without a shift, and `novelty` with it."""

    batch: Bags
    class_scores: Floats
    novelty: Floats
    is_novel: Mask
    assessment: NoveltyAssessment
    adapted: Any


def _flag(model: OpenSetEstimator, batch: Bags, n_groups: int | None) -> _Flagged:
    """Choose the bags that are novel enough to be grouped."""
    class_scores, novelty = model.class_and_novelty_scores(batch)
    assessment = assess_novelty(model, batch, novelty=novelty)
    if n_groups and n_groups > assessment.n_novel:
        raise ValueError(
            f"`n_groups` is {n_groups}, but only {assessment.n_novel} bags look novel. Ask for no "
            "more candidates than that."
        )
    net_novelty = novelty
    if assessment.shift and not n_groups:
        batch = subtract_offset(batch, assessment.shift.offset)
        class_scores, net_novelty = model.class_scores(batch), assessment.shift.novelty
    is_novel, adapted, n_sure = net_novelty > model.threshold_, None, 0
    if isinstance(model, AdaptableHead) and model.can(Ability.ADAPT):
        adapted = model.adapt(batch)
        n_sure = int(discoveries(adapted.batch_details()["pvalue"], _DISCOVERY_RATE).sum())
        answers = adapted.transduction_ == model.novel_label_
        is_novel = answers if answers.sum() >= (n_groups or 0) else is_novel
    if not n_groups and n_sure < SMALLEST_GROUP:
        is_novel &= _is_credible(net_novelty, assessment)
    return _Flagged(batch, class_scores, novelty, is_novel, assessment, adapted)


def _group(
    model: OpenSetEstimator,
    flagged: _Flagged,
    periods: Codes,
    n_groups: int | None,
    random_state: int,
) -> tuple[list[CandidateClass], list[Lookalike]]:
    """Cluster the flagged bags, and set aside the clusters that something else explains."""
    batch, is_novel, adapted = flagged.batch, flagged.is_novel, flagged.adapted
    if not n_groups and is_novel.sum() < SMALLEST_GROUP:
        return [], []
    rng, explainer = np.random.default_rng(random_state), adapted or model
    vectors, families = embed_by_novelty(explainer, batch, is_novel, rng), families_of(batch)
    describe = partial(_describe, explainer, batch, vectors)
    if n_groups:
        clusters = _cluster(vectors, np.flatnonzero(is_novel), families, n_groups, rng)
        return list(map(describe, clusters)), []
    at_new_site = np.zeros(len(batch), bool)
    if isinstance(model, OpenSetClassifier):
        at_new_site = model.at_new_site(batch)
    is_shifted = bool(adapted and adapted.adaptation_.is_shifted)
    context = BatchContext(
        model, batch, flagged.class_scores, is_novel, at_new_site, periods, is_shifted
    )
    groups, lookalikes = [], []
    for rows in _cluster(
        vectors, _with_novel_neighbours(vectors, is_novel, families), families, None, rng
    ):
        if len(rows) < SMALLEST_GROUP:
            continue
        if lookalike := context.explain(rows):
            lookalikes.append(lookalike)
        else:
            groups.append(describe(rows))
    return groups, lookalikes


def _is_credible(novelty: Floats, assessment: NoveltyAssessment) -> Mask:
    """Select every bag, or only those that stand apart if chance explains the novel count."""
    net = assessment.without_shift or assessment
    is_credible = np.ones(len(novelty), bool)
    if net.found is False:
        is_credible[np.argsort(-novelty)[net.n_apart :]] = False
    return is_credible


def _with_novel_neighbours(vectors: Floats, is_novel: Mask, families: Positions) -> Positions:
    """Return the novel bags that have several novel ones among their nearest neighbours."""
    novel = np.flatnonzero(is_novel)
    n_neighbours = min(_N_NEIGHBOURS, len(novel) - 1)
    distances, near = nearest_neighbors(
        vectors[novel], vectors, n_neighbours, (families[novel], families)
    )
    return novel[np.mean(is_novel[near] & np.isfinite(distances), axis=1) >= _MIN_NOVEL_NEIGHBOURS]


def _cluster(
    vectors: Floats,
    chosen: Positions,
    families: Positions,
    n_groups: int | None,
    rng: np.random.Generator,
) -> list[Positions]:
    """Split `chosen` into clusters, the largest first."""
    if not len(chosen):
        return []
    in_sample = rng.permutation(len(chosen)) < _MOST_CLUSTERED
    sample, rest = chosen[in_sample], chosen[~in_sample]
    labels = np.empty(len(chosen), np.int64)
    labels[in_sample] = spectral_clusters(vectors[sample], families[sample], n_groups)
    if len(rest):
        nearest = nearest_neighbors(vectors[rest], vectors[sample], 1)[1][:, 0]
        labels[~in_sample] = labels[in_sample][nearest]
    return sorted((chosen[labels == label] for label in np.unique(labels)), key=len, reverse=True)


def _describe(
    model: OpenSetEstimator, batch: Bags, vectors: Floats, rows: Positions
) -> CandidateClass:
    from_centre = np.linalg.norm(vectors[rows] - vectors[rows].mean(axis=0), axis=1)
    members = rows[np.argsort(from_centre, kind="stable")]
    typical = members[:_N_TYPICAL]
    keys = [order[0] for order in most_novel_instances(model, batch[typical])]
    return CandidateClass(len(rows), typical, np.column_stack([typical, keys]), members)


def _summarise(
    flagged: _Flagged, groups: Sequence[CandidateClass], lookalikes: Sequence[Lookalike]
) -> str:
    assessment, sentences = flagged.assessment, []
    net = assessment.without_shift or assessment
    if groups:
        *larger, last = (f"{group.size:,}" for group in groups)
        sentences.append(
            f"{len(groups)} candidate classes hold {', '.join(larger)} and {last} bags."
            if larger
            else f"One candidate class holds {last} bags."
        )
    if lookalikes:
        sentences += [each.summary for each in lookalikes]
        sentences.append("Such bags form no candidate class. To group them anyway, set `n_groups`.")
    if not sentences and (net.n_apart if net.found is False else net.n_novel):
        sentences.append(
            f"No candidate class was found: one needs {SMALLEST_GROUP} similar bags that are not "
            "all copies or of one group. To group the novel bags anyway, set `n_groups`."
        )
    start = assessment.summary
    if (adapted := flagged.adapted) and not assessment.shift:
        n_together = int(np.sum(adapted.transduction_ == adapted.novel_label_))
        if n_together != assessment.n_novel:
            start = assessment.beside_batch_answers(n_together)
    return " ".join([start, *sentences])
