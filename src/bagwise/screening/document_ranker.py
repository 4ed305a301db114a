"""Rank documents by a ridge regression on their words, titles, topics and embedding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from bagwise._arrays.types import Floats, Mask, Positions
from bagwise.bags import Bags
from bagwise.base import Ability
from bagwise.embedding.pooling import pool_bags
from bagwise.encoders.documents import title_of
from bagwise.encoders.originals import texts_of
from bagwise.encoders.text_encoders import TextEncoder, awaits_embedding
from bagwise.screening.words import WordWeights

# What each view adds to the similarity of two documents, beside 1 for all of their words.
_TITLE_WEIGHT, _TOPIC_WEIGHT = 0.3, 0.15
_EMBEDDING_WEIGHT, _TITLE_EMBEDDING_WEIGHT = 0.15, 0.1
_N_TOPICS, _MOST_FOR_TOPICS = 100, 4000
_PENALTY, _HITS_ALONE_WEIGHT = 1.0, 0.3
# The fit's time is cubic in the documents that it learns from.
_MOST_HITS, _MOST_REJECTED = 1000, 1500


def has_embedding(bags: Bags) -> bool:
    """Tell whether the features come from a language model, and so add to what the words say."""
    return isinstance(bags.encoder, TextEncoder) and not awaits_embedding(bags)


@dataclass(frozen=True)
class _Whitening:
    """Partial whitening of an embedding, so that a few broad themes do not dominate it."""

    centre: Floats
    matrix: Floats

    @classmethod
    def fit(cls, vectors: Floats) -> Self:
        centre = vectors.mean(axis=0)
        sample = vectors[_evenly(np.arange(len(vectors)), _MOST_FOR_TOPICS)] - centre
        _, lengths, directions = np.linalg.svd(sample, full_matrices=False)
        kept = lengths >= 1e-4 * lengths[0]
        return cls(centre, directions[kept].T / np.sqrt(lengths[kept] + 1e-12))

    def __call__(self, vectors: Floats) -> Floats:
        return normalize((vectors - self.centre) @ self.matrix)


class DocumentRanker:
    """Holds all that does not depend on the decisions, so that a fit takes milliseconds."""

    def __init__(self, bags: Bags, texts: Sequence[str]) -> None:
        self.vocabulary, words = WordWeights.fit_transform(texts)
        titles = WordWeights.fit_transform(list(map(title_of, texts)))[1]
        self.n_words = words.shape[1]
        self.terms = sparse.hstack([words, _TITLE_WEIGHT**0.5 * titles], "csr")
        self.dense = self.topics = _TOPIC_WEIGHT**0.5 * _topics(words)
        self.use_features(bags)

    def use_features(self, bags: Bags) -> None:
        """Take the embedding of these bags, if they have one."""
        self.whitening: _Whitening | None = None
        if has_embedding(bags):
            means = normalize(pool_bags(bags, ("mean",)).astype(np.float32))
            titles = normalize(bags.take_instances(bags.offsets[:-1]))  # the first passages
            self.whitening = _Whitening.fit(means)
            views = [
                _EMBEDDING_WEIGHT**0.5 * self.whitening(means),
                _TITLE_EMBEDDING_WEIGHT**0.5 * _Whitening.fit(titles)(titles),
            ]
            self.dense = np.hstack([self.topics, *views])
        self._learned: Positions = np.empty(0, np.int64)
        self._gram: Floats = np.empty((0, 0), np.float32)

    def fit(self, is_hit: Mask, is_rejected: Mask, label: str) -> tuple["PassageScorer", Floats]:
        """Return the model, and each document's score from a fit that did not know its decision.

        In the main fit a hit's target is 1, and a rejection's is 0, which is also the mean score of
        the unread. Rejections come from the top of the ranking, so a lower target would push down
        the very words that make a hit. A second fit, of the hits alone, keeps up what resembles
        any one of them, however many near misses were rejected.
        """
        learned = self._to_learn_from(is_hit, is_rejected)
        is_unread, hits = ~is_hit & ~is_rejected, is_hit[learned]
        unread_weights = (is_unread / max(is_unread.sum(), 1)).astype(np.float32)
        mean_terms, mean_dense = unread_weights @ self.terms, unread_weights @ self.dense
        terms, dense, gram = self.terms[learned], self.dense[learned], self._gram_of(learned)

        to_mean = terms @ mean_terms + dense @ mean_dense
        centred = gram - to_mean - to_mean[:, None]
        centred += mean_terms @ mean_terms + mean_dense @ mean_dense
        # All rejections together weigh no more than the hits.
        imbalance = max(1.0, np.sum(~hits) / hits.sum())
        dual, own_effect = _ridge(centred, hits, np.where(hits, 1, imbalance))
        term_weights, dense_weights = -dual.sum() * mean_terms, -dual.sum() * mean_dense
        alone, own_effect_alone = _ridge(gram[np.ix_(hits, hits)], hits[hits], 1)
        dual[hits] += _HITS_ALONE_WEIGHT * alone
        own_effect[hits] += _HITS_ALONE_WEIGHT * own_effect_alone

        term_weights += dual @ terms
        dense_weights += dual @ dense
        scores = (self.terms @ term_weights + self.dense @ dense_weights).astype(np.float64)
        scores -= unread_weights @ scores
        scores[learned] -= own_effect
        word_weights = term_weights[: self.n_words]
        scorer = PassageScorer(
            self.vocabulary,
            word_weights,
            float(mean_terms[: self.n_words] @ word_weights),
            self.whitening,
            _EMBEDDING_WEIGHT**0.5 * dense_weights[self.topics.shape[1] :],
            label,
        )
        return scorer, scores

    def similarities(self, rows: Positions, columns: Positions) -> Floats:
        """Return how alike each document of `rows` is to each of `columns`."""
        terms, dense = self.terms, self.dense
        return (terms[rows] @ terms[columns].T).toarray() + dense[rows] @ dense[columns].T

    def _to_learn_from(self, is_hit: Mask, is_rejected: Mask) -> Positions:
        """Past the limits, take hits evenly, and the rejections that look most like hits."""
        hits, rejected = np.flatnonzero(is_hit), np.flatnonzero(is_rejected)
        hits = _evenly(hits, _MOST_HITS)
        if len(rejected) > _MOST_REJECTED:
            likeness = self.terms[rejected] @ self.terms[hits].sum(axis=0)
            rejected = rejected[np.argsort(-likeness, kind="stable")[:_MOST_REJECTED]]
        return np.union1d(hits, rejected)

    def _gram_of(self, learned: Positions) -> Floats:
        """Compute only the rows that the last fit did not have."""
        is_old = np.isin(learned, self._learned)
        before = np.searchsorted(self._learned, learned[is_old])
        gram = np.empty((len(learned), len(learned)), np.float32)
        gram[np.ix_(is_old, is_old)] = self._gram[np.ix_(before, before)]
        gram[:, ~is_old] = self.similarities(learned, learned[~is_old])
        gram[~is_old] = gram[:, ~is_old].T
        self._learned, self._gram = learned, gram
        return gram


@dataclass(frozen=True)
class PassageScorer:
    """Explains a ranking of documents: it scores each passage as if that were a whole document."""

    task: ClassVar[str] = "pu"

    vocabulary: WordWeights
    word_weights: Floats
    usual_score: float
    whitening: _Whitening | None
    embedding_weights: Floats
    positive_label_: str

    def can(self, ability: Ability) -> bool:
        """Tell whether this model has `ability`, as estimators do."""
        return hasattr(self, ability)

    def describe_evidence(self) -> str:
        """Say what the ranking rests on."""
        both = "their words and on the language model's reading of them"
        return f"Records are ranked on {'their words' if self.whitening is None else both}."

    def instance_scores(self, bags: Bags, label: Any = None) -> list[Floats]:
        """Return one array for each document: each passage's evidence that it is a hit."""
        if (texts := texts_of(bags)) is None:
            raise ValueError("Give bags that were read from documents: their text is needed.")
        spans = zip(bags.bag_index, bags.origins["start"], bags.origins["end"], strict=True)
        passages = [texts[bag][start:end] for bag, start, end in spans]
        words = self.vocabulary.transform(passages, len(self.word_weights))
        scores = words @ self.word_weights - self.usual_score
        if self.whitening is not None and has_embedding(bags):
            embedding = self.whitening(normalize(bags.instances))
            scores += embedding @ self.embedding_weights[: embedding.shape[1]]
        return bags.split(scores)


def _ridge(gram: Floats, targets: Mask, penalties: Floats | float) -> tuple[Floats, Floats]:
    """Return the dual weights, and how far each row's score falls if it is left out of the fit."""
    gram[np.diag_indices_from(gram)] += _PENALTY * penalties
    root = lapack.strtri(linalg.cholesky(gram, check_finite=False), overwrite_c=True)[0]
    dual = root @ (targets.astype(np.float32) @ root)  # the inverse is root @ root.T
    return dual, dual * (1 / np.einsum("ij,ij->i", root, root) - _PENALTY * penalties)


def _topics(words: sparse.csr_array) -> Floats:
    """Project on the main directions of the words, which links documents that share none."""
    sample = words[_evenly(np.arange(words.shape[0]), _MOST_FOR_TOPICS)]
    used = np.flatnonzero(np.bincount(sample.indices) > 1)
    if not len(used):
        return np.zeros((words.shape[0], 1), np.float32)
    count = min(_N_TOPICS, sample.shape[0], len(used))
    directions = randomized_svd(sample[:, used], count, n_iter=2, random_state=0)[2]
    topics = words[:, used] @ directions.T
    return normalize(topics - topics.mean(axis=0))


def _evenly(positions: Positions, most: int) -> Positions:
    if len(positions) <= most:
        return positions
    return positions[np.linspace(0, len(positions) - 1, most).astype(np.int64)]
