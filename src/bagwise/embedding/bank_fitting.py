"""Fit or extend the kernel bank: exactly on small data, and with landmarks on large."""

from dataclasses import replace
from functools import partial
from operator import getitem
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise.bags import Bags
from bagwise.embedding.bank_sampling import Mask, choose_anchors, reserve_bags, sample_instances
from bagwise.embedding.exact_space import ExactSpace, Floats, Positions, TrainingCosines
from bagwise.embedding.kernel_bank import MEMBERS, KernelBank, TrainingKernels
from bagwise.embedding.landmark_space import LandmarkSpace, choose_landmarks
from bagwise.embedding.roster import Roster
from bagwise.embedding.views import fit_views
from bagwise.limits import check_memory
from bagwise.pairwise import nearest_neighbors
from bagwise.parameters import BOOLEAN, one_of, whole_number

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
    added: Roster,
    *,
    landmarks: str | bool | int,
    strata: NDArray[Any],
    random_state: int | None,
) -> tuple[KernelBank, TrainingKernels]:
    """Return a bank of the retained bags at the positions `staying`, followed by `bags`.

    `added` lists `bags`. A bank that kept its bags is fitted afresh. Another keeps its views and
    takes further landmarks from `bags`, in proportion to their share of the bags or of the classes.
    """
    rng, old = np.random.default_rng(random_state), bank.space
    roster = bank.roster[staying] + added
    if old.bags is not None:
        joined = _join(old.bags[staying], bags)
        roster = replace(roster, digests=Roster.of(joined).digests)  # to find reordered copies
        return _fit(joined, roster, landmarks, strata, True, rng)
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


def _median_gap(cosines: Floats) -> float:
    gaps = 1 - cosines[np.triu_indices_from(cosines, 1)]
    gaps = gaps[gaps > 1e-5]  # the rest are copies, to within rounding
    return float(np.median(gaps)) if gaps.size else 1.0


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
