"""Learn a `BestInstance` by MILBLE's objective: positive instances against whole other bags."""

from functools import partial

import numpy as np

from bagwise._arrays.types import Mask
from bagwise.bags import Bags
from bagwise.core.member import Fit, Learner
from bagwise.core.members.best_instance import BestInstance, InstanceFeatures, InstanceModels
from bagwise.core.members.sides import Sides
from bagwise.core.training import Training
from bagwise.embedding.scaling import Scaler
from bagwise.pairwise import pooled_instance_kernel
from bagwise.solvers.bilevel_descent import BilevelProblem, bilevel_descent

_N_LANDMARKS = 200
_COST, _TARGET, _WEIGHT_PENALTY = 30.0, 0.0, 1.0
_MOST_STEPS, _TOLERANCE = 30, 1e-4


def _fit(training: Training) -> Fit | None:
    scaler = Scaler.from_moments(training.moments)
    return BestInstance.fit(Sides.of(training), partial(_learn, scaler, training.rng()))


BILEVEL = Learner("best instance", _fit)


def _learn(
    scaler: Scaler, rng: np.random.Generator, bags: Bags, n_positive: int, trains: Mask
) -> InstanceModels:
    positive, others = bags[:n_positive], scaler.transform(bags[n_positive:])
    rows = rng.permutation(positive.n_instances)[:_N_LANDMARKS]
    features = InstanceFeatures(scaler, scaler.transform_instances(positive.instances[rows]))
    instances = features.of(positive.instances)
    means = pooled_instance_kernel(others, features.landmarks, [1.0])[0, 0]
    centre = means.mean(axis=0)
    scale = float(np.sqrt(means.var(axis=0).sum())) or 1.0
    instances, means = (instances - centre) / scale, (means - centre) / scale
    coefs = []
    for in_model in trains:
        sides = np.split(in_model, [n_positive])
        of_positive, of_others = (_COST * side / max(side.sum(), 1) for side in sides)
        # A held-out bag must not be recognised by its own instances.
        in_use = in_model[positive.bag_index[rows]]
        problem = BilevelProblem(
            instances,
            positive.offsets,
            means,
            of_positive,
            of_others,
            in_use,
            _TARGET,
            _WEIGHT_PENALTY,
        )
        solution = bilevel_descent(problem, _MOST_STEPS, _TOLERANCE)
        coefs.append(solution.coef / scale)
    return InstanceModels(features, np.transpose(coefs), centre @ coefs[-1] - solution.intercept)
