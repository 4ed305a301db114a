"""TF-IDF of words and of pairs of words, keeping every one that two texts share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.preprocessing import normalize

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Codes, Floats
from bagwise.encoders.documents import UNSPACED

# In a script without spaces each letter is a word, so that pairs are the usual letter bigrams.
_WORD = rf"[{UNSPACED}]|[\w--[{UNSPACED}]]{{2,}}"
_STEM_LETTERS = 6  # "randomised" and "randomly" become one word, with no need to know the language
_PAIR_WEIGHT = 0.5
_TEXTS_AT_ONCE = 4096
_HASH_BITS = (16, 24)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class WordWeights:
    """The vocabulary of some texts, and the weight of each term: a word or a pair of words.

    A term is known by its hash, which is many times quicker than a dictionary of strings.

    Attributes
    ----------
    columns : ndarray of shape (n_hashes,)
        Each hash's column, or -1 for a term that no two texts share.
    weights : ndarray of shape (n_hashes,)
        Each hash's inverse document frequency.
    """

    columns: Codes
    weights: Floats

    @classmethod
    def fit_transform(cls, texts: Sequence[str]) -> tuple[Self, sparse.csr_array]:
        """Learn the weights from `texts`, and return them with a row for each text."""
        bits = int(np.clip(sum(map(len, texts)).bit_length(), *_HASH_BITS))
        counts = [_count_terms(texts[run], bits) for run in row_runs(len(texts), _TEXTS_AT_ONCE)]
        frequencies = np.zeros(2 ** (bits + 1), np.float32)
        for each in counts:
            np.add.at(frequencies, each.indices, np.float32(1))
        weights = 1 + np.log((1 + len(texts)) / (1 + frequencies))
        weights[2**bits :] *= _PAIR_WEIGHT
        is_shared = frequencies > 1
        fitted = cls(np.where(is_shared, np.cumsum(is_shared, dtype=np.int32) - 1, -1), weights)
        n_columns = max(int(is_shared.sum()), 1)
        return fitted, sparse.vstack([fitted._weigh(each, n_columns) for each in counts], "csr")

    def transform(self, texts: Sequence[str], n_columns: int) -> sparse.csr_array:
        """Return a row for each of some further texts."""
        return self._weigh(_count_terms(texts, len(self.columns).bit_length() - 2), n_columns)

    def _weigh(self, counts: sparse.csr_array, n_columns: int) -> sparse.csr_array:
        columns = self.columns[counts.indices]
        kept = columns >= 0
        values = (1 + np.log(counts.data[kept])) * self.weights[counts.indices[kept]]
        starts = np.append(0, np.cumsum(kept))[counts.indptr].astype(np.int32)
        shape = counts.shape[0], n_columns
        return normalize(sparse.csr_array((values, columns[kept], starts), shape), copy=False)


def _count_terms(texts: Sequence[str], bits: int) -> sparse.csr_array:
    """Count words in the first ``2**bits`` columns, and pairs in as many more."""
    lowered = pl.Series(texts, dtype=pl.String).str.normalize("NFKC").str.to_lowercase()
    words = lowered.str.extract_all(_WORD)
    rows = np.repeat(np.arange(len(texts), dtype=np.int32), words.list.len().to_numpy())
    hashes = words.explode().drop_nulls().str.slice(0, _STEM_LETTERS).hash().to_numpy()
    is_pair = rows[:-1] == rows[1:]
    pairs = ((hashes[:-1] * _MIXER + hashes[1:]) * _MIXER)[is_pair]
    columns = np.concatenate([hashes * _MIXER >> 64 - bits, (pairs >> 64 - bits) + 2**bits])
    places = np.concatenate([rows, rows[1:][is_pair]]), columns.astype(np.int32)
    ones = np.ones(len(columns), np.float32)
    return sparse.coo_array((ones, places), (len(texts), 2 ** (bits + 1))).tocsr()
