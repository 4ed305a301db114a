"""Learn a `BestInstance` by searching for the kind of instance that every positive bag holds.

Gradient descent seldom finds a rare key from twenty bags, so the key is searched for:

1. Guesses are the positive instances that other positive bags come nearer to than the rest do.
2. Each guess picks its best match in every positive bag.
3. A kernel discriminant tells those matches from the instances of the other bags.
4. The discriminants are averaged, by how well their best instances tell the sides apart.

Every fold does all four without its own bags.
"""

from functools import partial

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.special import softmax

from bagwise._arrays.types import Codes, Floats, Mask
from bagwise.bags import Bags
from bagwise.core.member import Fit, Learner
from bagwise.core.members.best_instance import BestInstance, InstanceFeatures, InstanceModels
from bagwise.core.members.sides import Sides, welch
from bagwise.core.training import Training
from bagwise.embedding.scaling import SCALINGS, Scaler
from bagwise.pairwise import nearest_squared_distances

_N_CANDIDATES = 4096
_N_GUESSES = 32
_N_BACKGROUND = 2048
_N_LANDMARKS, _LANDMARKS_PER_INSTANCE = (128, 512), 24  # short bags hide no rare kind
_PENALTY = 0.003
_CONTRAST_VOTE, _SEPARATION_VOTE = 2.0, 15.0


def _fit(training: Training, view: str) -> Fit | None:
    scaler = Scaler.from_moments(training.moments, view)
    return BestInstance.fit(Sides.of(training), partial(_search, scaler, training.rng()))


KEY_SEARCH, STANDARDISED_KEY_SEARCH = (
    Learner(f"key search, {view}", partial(_fit, view=view), is_flexible=True) for view in SCALINGS
)


def _search(
    scaler: Scaler, rng: np.random.Generator, bags: Bags, n_positive: int, trains: Mask
) -> InstanceModels:
    is_positive = np.arange(len(bags)) < n_positive
    background = _Background(bags[n_positive:], scaler, trains[:, n_positive:], rng)
    features = background.features
    guesses = _guess(bags, is_positive, trains, scaler, rng)
    starts = background.discriminants(np.array([features.of(each) for each in guesses]))
    matches, own_parts = _match(bags[:n_positive], trains[:, :n_positive], starts, background)
    coefs = background.discriminants(matches)

    best = features.best(coefs.reshape(-1, coefs.shape[-1]).T, bags).reshape(-1, *coefs.shape[:2])
    best[:n_positive] -= own_parts
    votes = np.array(
        [
            _votes(best[p, model], best[u, model], background.scores(model, coefs[model]))
            for model, (p, u) in _sides(trains, is_positive)
        ]
    )
    averaged = np.einsum("mg,mgl->lm", votes, coefs)
    middle = (votes[-1] @ matches[-1] / votes[-1].sum() + background.means[-1]) / 2
    return InstanceModels(features, averaged, float(middle @ averaged[:, -1]))


class _Background:
    """For each model, the mean and covariance of the features of its other bags' instances."""

    def __init__(self, bags: Bags, scaler: Scaler, trains: Mask, rng: np.random.Generator) -> None:
        instances, owners = _sample(bags, _N_BACKGROUND, rng)
        n_landmarks = int(np.clip(_LANDMARKS_PER_INSTANCE * np.median(bags.sizes), *_N_LANDMARKS))
        n_landmarks = min(n_landmarks, -(-len(instances) // 2))
        self.features = InstanceFeatures(
            scaler, scaler.transform_instances(instances[:n_landmarks])
        )
        rows = self.features.of(instances).astype(np.float64)
        self._rows, self._trains = rows.astype(np.float32), trains[:, owners]
        metric = rows[:n_landmarks] + 1e-3 * np.eye(n_landmarks)
        centre = rows.mean(axis=0)
        rows -= centre
        products = rows.T @ rows
        variance = np.trace(np.linalg.solve(metric, products)) / len(rows)
        metric *= _PENALTY * max(variance, 1e-6)

        self.means, self._factors = [], []
        for in_use in trains:
            held_out = rows[~in_use[owners]]
            count = max(len(rows) - len(held_out), 1)
            mean = -held_out.sum(axis=0) / count
            system = (products - held_out.T @ held_out) / count - np.outer(mean, mean) + metric
            columns = np.flatnonzero(in_use[owners[:n_landmarks]])
            self.means.append(centre + mean)
            self._factors.append((columns, np.linalg.cholesky(system[columns][:, columns])))

    def discriminants(self, targets: Floats) -> Floats:
        """Return what tells each of `targets` (n_models, n_guesses, n_landmarks) from the rest."""
        coefs = np.zeros(targets.shape, np.float32)
        for model, (columns, factor) in enumerate(self._factors):
            gaps = (targets[model] - self.means[model])[:, columns]
            if len(columns):
                coefs[model][:, columns] = cho_solve((factor, True), gaps.T, check_finite=False).T
        return coefs

    def scores(self, model: int, coefs: Floats) -> Floats:
        """Score the model's own background instances under each row of `coefs`."""
        in_use = self._trains[model]
        return (self._rows @ coefs.T)[in_use if in_use.any() else ~in_use]

    def leverage(self, rows: Floats) -> Floats:
        """Return how far above the mean each row scores under its own discriminant."""
        gaps = (rows - self.means[-1]).T
        whitened = solve_triangular(self._factors[-1][1], gaps, lower=True, check_finite=False)
        return np.asarray(np.square(whitened).sum(axis=0))


def _guess(
    bags: Bags, is_positive: Mask, trains: Mask, scaler: Scaler, rng: np.random.Generator
) -> list[Floats]:
    """Return each model's likeliest keys, unscaled."""
    candidates, owners = _sample(bags[is_positive], _N_CANDIDATES, rng)
    points = scaler.transform_instances(candidates)
    table = np.sqrt(nearest_squared_distances(scaler.transform(bags), points))
    # A candidate's own bag stands in as an average one of the others, for it is at no distance.
    own = (owners, np.arange(len(owners)))
    guesses = []
    for _, (positive, others) in _sides(trains, is_positive):
        table[own] = 0
        table[own] = table[positive].sum(axis=0) / max(positive.sum() - 1, 1)
        usable = np.flatnonzero(positive[owners])
        merit = welch(-table[positive], -table[others])[usable]
        order = usable[np.argsort(-merit, kind="stable")]
        # Bags take turns, so that the guesses are not all of one kind.
        by_bag = np.argsort(owners[order], kind="stable")
        grouped = owners[order[by_bag]]
        turns = np.arange(len(order)) - np.searchsorted(grouped, grouped)
        order = order[by_bag[np.lexsort((by_bag, turns))]]
        guesses.append(candidates[np.resize(order if len(order) else 0, _N_GUESSES)])
    return guesses


def _match(
    positive: Bags, trains: Mask, starts: Floats, background: _Background
) -> tuple[Floats, Floats]:
    """Average the features of each start's best instance in each of its model's positive bags.

    Also returns, for each bag and start, how much the bag's own match will add to its score.
    """
    features, columns = background.features, starts.reshape(-1, starts.shape[-1]).T
    shares = trains / np.maximum(trains.sum(axis=1, keepdims=True), 1)
    matches, own_parts = np.zeros(starts.shape), []
    for bag, share in zip(positive, shares.T, strict=True):
        rows, which = np.unique(features.scores(bag, columns).argmax(axis=0), return_inverse=True)
        found, which = features.of(bag[rows]), which.reshape(starts.shape[:2])
        matches += share[:, None, None] * found[which]
        own_parts.append(share[:, None] * background.leverage(found)[which])
    return matches, np.array(own_parts)


def _votes(positive: Floats, others: Floats, background: Floats) -> Floats:
    """Weigh the discriminants, given their scores of best instances and of any instances.

    When many of the other bags are positive, the contrast between the sides is no more than chance
    gives some other guess. A true key also stands far out from the background in positive bags.
    """
    separation = (positive.mean(axis=0) - background.mean(axis=0)) / _deviation(background)
    merit = _CONTRAST_VOTE * welch(positive, others)
    merit += _SEPARATION_VOTE * np.log(np.maximum(separation, 0.1))
    return np.asarray(softmax(merit) / _deviation(others))


def _sides(trains: Mask, is_positive: Mask) -> list[tuple[int, tuple[Mask, Mask]]]:
    """Mark each model's two sides. One that its fold would leave empty is taken whole."""
    both = is_positive, ~is_positive
    marked = ([each & side if (each & side).any() else side for side in both] for each in trains)
    return [(model, (positive, others)) for model, (positive, others) in enumerate(marked)]


def _sample(bags: Bags, n: int, rng: np.random.Generator) -> tuple[Floats, Codes]:
    """Draw up to `n` instances in random order, and say which bag each is from."""
    rows = rng.choice(bags.n_instances, min(n, bags.n_instances), replace=False)
    return bags.take_instances(rows), np.searchsorted(bags.offsets, rows, "right") - 1


def _deviation(scores: Floats) -> Floats:
    deviation = scores.std(axis=0, dtype=np.float64)
    return np.where(deviation > 1e-6, deviation, 1.0)
