"""The bank of eight bag kernels that the three default estimators share."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from operator import getitem
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise.bags import Bags
from bagwise.embedding.bank_sampling import Mask, choose_anchors, reserve_bags, sample_instances
from bagwise.embedding.exact_space import ExactSpace, Floats, Positions, TrainingCosines
from bagwise.embedding.landmark_space import LandmarkSpace, choose_landmarks
from bagwise.embedding.roster import Roster
from bagwise.embedding.views import GAMMAS, PER_VIEW, SCALINGS, WEIGHTINGS, fit_views, row_slices
from bagwise.limits import check_memory
from bagwise.pairwise import nearest_neighbors
from bagwise.parameters import BOOLEAN, one_of, whole_number
from bagwise.registry import storable

MEMBERS = tuple(product(SCALINGS, GAMMAS, WEIGHTINGS))
"""The (scaling, gamma, weighting) of each kernel, in the order of every members axis."""

LANDMARKS_RULE = one_of("auto") | BOOLEAN | whole_number(2)

EXACT_INSTANCES = 25_000
EXACT_BAGS = 2_500
N_LANDMARKS = 1024
N_ANCHORS = 1024
RETAINED_BAGS = 5_000
RETAINED_VALUES = 2**25

_SAMPLE_PER_LANDMARK = 8
_SAMPLE_SIZE = 1024
_UNITS_TO_RESERVE = 120


@dataclass(frozen=True)
class TrainingKernels:
    """What only a fit needs of the bank: the kernels between the training bags.

    Attributes
    ----------
    anchors : ndarray of int
        The training bags that kernels are measured against: all, in order, unless there are many.
    retained : ndarray of int
        The training bags that the bank remembers.
    units : ndarray of shape (n_bags,)
        Bags that share a number, being of one group or copies, must be held out together.
    witnesses : ndarray of int
        The bags whose held-out scores are like a new bag's: the reserved ones, if there are any.
    """

    anchors: Positions
    retained: Positions
    units: Positions
    witnesses: Positions
    bandwidths: Floats
    cosines: TrainingCosines

    def kernel(self, member: int) -> Floats:
        """Return one member's kernel, shape (n_bags, n_anchors); float32 unless it is square."""
        bags = np.arange(len(self.units))
        dtype = np.float64 if len(bags) == len(self.anchors) else np.float32
        kernel = np.empty((len(bags), len(self.anchors)), dtype)
        for rows in row_slices(len(bags)):
            cosines = self.cosines(member, bags[rows], self.anchors)
            kernel[rows] = _kernel(cosines, self.bandwidths[member])
        return kernel


@storable
@dataclass(frozen=True)
class KernelBank:
    """Kernels between bags, one for each of `MEMBERS`.

    With c the cosine between two bags' weighted mean embeddings under ``exp(-gamma ‖a - b‖²)``,
    a member is ``(exp(c / h) - 1) / (exp(1 / h) - 1)``: positive definite, 1 for equal bags and
    0 for bags far apart. Its bandwidth h is ``2 / sqrt(gamma)`` times the training median of
    ``1 - c``.

    Methods that take a `block` want bags in memory: call them through `map_blocks`. Their
    `weights`, of shape (n_members, n_anchors, n_outputs), are a linear model on the kernels, and
    their `shares`, of shape (n_members,), mix the members. A view with no weight costs nothing.

    Attributes
    ----------
    space : ExactSpace or LandmarkSpace
    roster : Roster
        The retained training bags.
    reserved : ndarray of bool
        Which of them gave nothing to the landmarks and anchors. Those that did are expressed
        better than a new bag is, so their held-out scores are too good.
    anchors : ndarray of int
        Positions in `roster`.
    bandwidths : ndarray of shape (n_members,)
    usual_distances : ndarray of shape (n_views,)
        Nine in ten known instances are within this distance of one from another bag.
    """

    space: ExactSpace | LandmarkSpace
    roster: Roster
    reserved: Mask
    anchors: Positions
    bandwidths: Floats
    usual_distances: Floats

    @property
    def uses_landmarks(self) -> bool:
        """Whether this is the linear-time form."""
        return isinstance(self.space, LandmarkSpace)

    def kernels(self, block: Bags) -> Floats:
        """Return every member's kernel to the anchors: shape (n_members, len(block), n_anchors)."""
        by_view = [self._view_kernels(index, block, self.anchors) for index in range(len(SCALINGS))]
        return np.concatenate(by_view)

    def scores(self, block: Bags, weights: Floats) -> Floats:
        """Return the linear model's outputs, shape (len(block), n_outputs)."""
        scores = np.zeros((len(block), weights.shape[2]))
        for index, members in _views_in_use(weights):
            scores += (self._view_kernels(index, block, self.anchors) @ weights[members]).sum(0)
        return scores

    def instance_scores(self, block: Bags, weights: Floats, outputs: Positions) -> Floats:
        """Share out among its instances the output that `outputs` names for each bag.

        An instance gets its weight's share of the output, plus the rate at which the output rises
        with the log of that weight. The rates sum to 0, so a bag's scores sum to its output.
        """
        scores = np.zeros(block.n_instances)
        for index, members in _views_in_use(weights):
            chosen = weights[members][:, :, outputs].swapaxes(1, 2)
            totals = np.empty((PER_VIEW, len(block)))
            slopes_of = partial(_slopes, chosen, self.bandwidths[members, None, None], totals)
            rates, instance_weights = self.space.influence(index, block, self.anchors, slopes_of)
            scores += (rates + instance_weights * totals[:, block.bag_index]).sum(axis=0)
        return scores

    def strangeness(self, block: Bags, shares: Floats) -> Floats:
        """Return how unlike every known instance each instance is; above 0 is unusually so."""
        strangeness = np.zeros(block.n_instances)
        for index, members in _views_in_use(shares):
            scaler = self.space.views[index].scaler
            known = scaler.transform_instances(self.space.known_instances)
            for rows in row_slices(block.n_instances):
                scaled = scaler.transform_instances(block.instances[rows])
                distances = np.sqrt(nearest_neighbors(scaled, known, 1)[0][:, 0])
                excess = distances - self.usual_distances[index]
                strangeness[rows] += shares[members].sum() * excess
        return strangeness

    def scores_and_similar(
        self, block: Bags, weights: Floats, shares: Floats, n: int
    ) -> tuple[Floats, NDArray[np.str_]]:
        """Return `scores` and, from the same pass, the ids of the `n` most similar bags."""
        everyone = np.arange(len(self.roster))
        scores = np.zeros((len(block), weights.shape[2]))
        similarity = np.zeros((len(block), len(everyone)))
        for index, members in _views_in_use(shares + weights.any(axis=(1, 2))):
            for rows in row_slices(len(block), 512):
                kernels = self._view_kernels(index, block[rows], everyone)
                scores[rows] += (kernels[..., self.anchors] @ weights[members]).sum(axis=0)
                similarity[rows] += np.tensordot(shares[members], kernels, 1)
        return scores, self.roster.ids[np.argsort(-similarity, axis=1, kind="stable")[:, :n]]

    def _view_kernels(self, index: int, block: Bags, columns: Positions) -> Floats:
        bandwidths = self.bandwidths.reshape(-1, PER_VIEW, 1, 1)[index]
        return _kernel(self.space.cosines(index, block, columns), bandwidths)


def fit_bank(
    bags: Bags,
    *,
    landmarks: str | bool | int = "auto",
    strata: NDArray[Any] | None = None,
    updatable: bool = False,
    random_state: int | None = 0,
) -> tuple[KernelBank, TrainingKernels]:
    """Fit the bank, which needs no labels.

    Parameters
    ----------
    bags : Bags
    landmarks : "auto", bool or int
        Whether to use landmarks, or how many. "auto" uses them above `EXACT_INSTANCES` instances
        or `EXACT_BAGS` bags.
    strata : ndarray of shape (n_bags,), optional
        Classes, so that small ones get anchors when not every bag can be one.
    updatable : bool
        Whether a bank with landmarks keeps the bags too, if they are at most `RETAINED_BAGS` and
        hold at most `RETAINED_VALUES` numbers.
    random_state : int or None
    """
    strata = np.zeros(len(bags)) if strata is None else strata
    rng = np.random.default_rng(random_state)
    return _fit(bags, Roster.of(bags), landmarks, strata, updatable, rng)


def extend_bank(
    bank: KernelBank,
    staying: Positions,
    bags: Bags,
    *,
    landmarks: str | bool | int,
    strata: NDArray[Any],
    random_state: int | None,
) -> tuple[KernelBank, TrainingKernels]:
    """Return a bank of the retained bags at the positions `staying`, followed by `bags`.

    A bank that kept its bags is fitted afresh. Another keeps its views and takes further landmarks
    from `bags`, in proportion to their share of the bags or of the classes.
    """
    rng, added, old = np.random.default_rng(random_state), Roster.of(bags), bank.space
    roster = bank.roster[staying] + added
    if old.bags is not None:
        return _fit(_join(old.bags[staying], bags), roster, landmarks, strata, True, rng)
    earlier, later = np.split(strata, [len(staying)])
    share = max(1 - len(np.unique(earlier)) / len(np.unique(strata)), len(bags) / len(roster))
    count = int(np.ceil(share * (_landmark_count(landmarks, bags) or N_LANDMARKS)))
    reserved = reserve_bags(added.units(), later, rng) & bank.reserved.any()
    sample = sample_instances(bags, reserved, _SAMPLE_PER_LANDMARK * count, rng)
    points = np.concatenate([old.landmarks, choose_landmarks(old.views, sample, count, rng)])
    space = LandmarkSpace.build(old.views, points, bags, old.vectors[:, staying])
    reserved = np.append(bank.reserved[staying], reserved)
    return _finish(space, space.training_cosines, roster, reserved, strata, rng)


def _fit(
    bags: Bags,
    roster: Roster,
    landmarks: str | bool | int,
    strata: NDArray[Any],
    updatable: bool,
    rng: np.random.Generator,
) -> tuple[KernelBank, TrainingKernels]:
    count, units = _landmark_count(landmarks, bags), roster.units()
    reserved = np.zeros(len(bags), bool)
    if not count:
        _check_exact_fits(bags)
    elif count < bags.n_instances and units.max() + 1 >= _UNITS_TO_RESERVE:
        reserved = reserve_bags(units, strata, rng)
    sample = sample_instances(bags, reserved, max(_SAMPLE_SIZE, _SAMPLE_PER_LANDMARK * count), rng)
    views = fit_views(bags, units, sample, rng)
    if not count:
        return _finish(*ExactSpace.fit(views, bags), roster, reserved, strata, rng)
    space = LandmarkSpace.build(views, choose_landmarks(views, sample, count, rng), bags)
    is_small = len(bags) <= RETAINED_BAGS and bags.n_instances * bags.n_features <= RETAINED_VALUES
    if updatable and is_small:
        space = replace(space, bags=Bags.from_matrix(bags.instances.copy(), bags.offsets))
    return _finish(space, space.training_cosines, roster, reserved, strata, rng)


def _finish(
    space: ExactSpace | LandmarkSpace,
    cosines: TrainingCosines,
    roster: Roster,
    reserved: Mask,
    strata: NDArray[Any],
    rng: np.random.Generator,
) -> tuple[KernelBank, TrainingKernels]:
    anchors = retained = np.arange(len(roster))
    if isinstance(space, LandmarkSpace) and len(roster) > EXACT_BAGS:
        anchors = choose_anchors(strata, reserved, N_ANCHORS, rng)
        others = rng.permutation(np.setdiff1d(retained, anchors))
        retained = np.union1d(anchors, others[: RETAINED_BAGS - len(anchors)])
        space = replace(space, vectors=space.vectors[:, retained])
    some = rng.permutation(len(roster))[:256]
    gaps = [_median_gap(cosines(member, some, some)) for member in range(len(MEMBERS))]
    bandwidths = 2 * np.array(gaps) / np.sqrt([gamma for _, gamma, _ in MEMBERS])
    positions, usual = np.searchsorted(retained, anchors), _usual_distances(space, rng)
    bank = KernelBank(space, roster[retained], reserved[retained], positions, bandwidths, usual)
    witnesses = np.flatnonzero(reserved) if reserved.any() else np.arange(len(roster))
    return bank, TrainingKernels(anchors, retained, roster.units(), witnesses, bandwidths, cosines)


def _kernel(cosines: Floats, bandwidth: Any) -> Floats:
    floor = np.exp(-1 / bandwidth)
    kernel = np.exp((np.minimum(cosines, 1) - 1) / bandwidth)
    kernel -= floor
    kernel /= 1 - floor
    return np.asarray(kernel)


def _slopes(weights: Floats, bandwidths: Floats, totals: Floats, cosines: Floats) -> Floats:
    """Differentiate each member's output by the cosines, and write the outputs to `totals`."""
    kernels, floor = _kernel(cosines, bandwidths), np.exp(-1 / bandwidths)
    totals[:] = (weights * kernels).sum(axis=2)
    return np.asarray(weights * (kernels + floor / (1 - floor)) / bandwidths)


def _median_gap(cosines: Floats) -> float:
    gaps = 1 - cosines[np.triu_indices_from(cosines, 1)]
    gaps = gaps[gaps > 1e-5]  # the rest are copies, to within rounding
    return float(np.median(gaps)) if gaps.size else 1.0


def _views_in_use(by_member: Floats) -> list[tuple[int, slice]]:
    views = enumerate(row_slices(len(MEMBERS), PER_VIEW))
    return [(index, members) for index, members in views if by_member[members].any()]


def _landmark_count(landmarks: str | bool | int, bags: Bags) -> int:
    if landmarks == "auto":
        landmarks = bags.n_instances > EXACT_INSTANCES or len(bags) > EXACT_BAGS
    return N_LANDMARKS if landmarks == 1 else int(landmarks)


def _check_exact_fits(bags: Bags) -> None:
    check_memory(
        8 * (len(MEMBERS) + 6) * len(bags) ** 2 + 20 * bags.n_instances * bags.n_features,
        f"Comparing every instance of {len(bags):,} bags with every other",
        'Leave landmarks="auto", which scales.',
    )


def _usual_distances(space: ExactSpace | LandmarkSpace, rng: np.random.Generator) -> Floats:
    owners = space.owners
    some, usual = rng.permutation(len(owners))[:128], []
    for view in space.views:
        known = view.scaler.transform_instances(space.known_instances)
        squared = nearest_neighbors(known[some], known, 1, owners=(owners[some], owners))[0]
        usual.append(np.sqrt(np.quantile(squared, 0.9)))
    return np.array(usual)


def _join(first: Bags, second: Bags) -> Bags:
    if not second.is_lazy:
        return Bags.concatenate([first, second])
    singles = [part[i : i + 1] for part in (first, second) for i in range(len(part))]
    loaders = [partial(getitem, single, 0) for single in singles]
    return Bags.from_loaders(loaders, np.append(first.sizes, second.sizes), first.n_features)
