"""Describe the bags of a batch so that those with the same novel content lie together."""

from functools import partial

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from bagwise._arrays.types import Floats, Mask, Positions
from bagwise.bags import Bags
from bagwise.base import Ability, OpenSetEstimator
from bagwise.blockwise import map_blocks
from bagwise.embedding.scaling import Scaler
from bagwise.pairwise import instance_kernel, nearest_squared_distances, pooled_instance_kernel

_KEY_BAGS, _KEYS_PER_BAG, _OTHER_LANDMARKS = 128, 2, 256
_N_COMPONENTS = 32
_GAMMA = 2.0


def embed_by_novelty(
    model: OpenSetEstimator, batch: Bags, is_novel: Mask, rng: np.random.Generator
) -> Floats:
    """Describe each bag by how near it comes to novel instances, and by all that it holds."""
    sources = np.sort(rng.permutation(np.flatnonzero(is_novel))[:_KEY_BAGS])
    ranked = most_novel_instances(model, batch[sources])
    rows = np.concatenate(
        [batch.offsets[i] + order[:_KEYS_PER_BAG] for i, order in zip(sources, ranked, strict=True)]
    )
    scaler = Scaler.fit(batch)
    keys = scaler.transform_instances(batch.take_instances(rows))
    others = scaler.transform_instances(batch.sample_instances(_OTHER_LANDMARKS, rng))
    landmarks = np.vstack([keys, others])
    values, directions = np.linalg.eigh(instance_kernel(landmarks, landmarks, _GAMMA, np.float64))
    nystrom = (directions / np.sqrt(values + 0.01)).astype(np.float32)
    measure = partial(_measure, scaler=scaler, keys=keys, landmarks=landmarks, nystrom=nystrom)
    blocks = map_blocks(measure, batch, description="Comparing bags")
    nearness, contents = (np.vstack(each) for each in zip(*blocks, strict=True))
    # A key's distance to its own bag is 0, which would set that bag apart from its like.
    own = batch.bag_index[rows], np.arange(len(rows))
    nearness[own] = nearness.max()
    nearness[own] = nearness.min(axis=0)
    nearness -= nearness.mean(axis=1, keepdims=True)
    vectors = np.hstack([_standardise(nearness), _standardise(contents)])
    left, strengths, _ = randomized_svd(vectors, _N_COMPONENTS, n_iter=3, random_state=0)
    return left * strengths


def _measure(
    block: Bags, scaler: Scaler, keys: Floats, landmarks: Floats, nystrom: Floats
) -> tuple[Floats, Floats]:
    scaled = scaler.transform(block)
    contents = pooled_instance_kernel(scaled, landmarks, [_GAMMA])[0, 0] @ nystrom
    return np.sqrt(nearest_squared_distances(scaled, keys)), normalize(contents)


def _standardise(vectors: Floats) -> Floats:
    centred = vectors - vectors.mean(axis=0)
    return centred / (np.median(np.linalg.norm(centred, axis=1)) or 1)


def most_novel_instances(model: OpenSetEstimator, bags: Bags) -> list[Positions]:
    """Rank each novel bag's instances by the model, or else by their distance from the mean."""
    if model.can(Ability.EXPLAIN):
        novelty = model.instance_scores(bags, model.novel_label_)
    else:
        scaler = Scaler.fit(bags)
        novelty = [np.linalg.norm(scaler.transform_instances(bag), axis=1) for bag in bags]
    return [np.argsort(-scores, kind="stable") for scores in novelty]
