"""Find documents that are nearly the same, as one paper is in two databases."""

import numpy as np
import polars as pl

from bagwise._arrays.types import Positions

_WORD = (
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[\w&&[^\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]+"
)
_MIN_SHARED = 0.8  # of the shorter document's runs of three words
_MIN_PHRASES = 5  # two papers may well share a shorter title
_MOST_COPIES = 20  # a phrase that more documents have is a common one


def find_near_copies(texts: list[str]) -> Positions:
    """Return for each text the position of the first one that it nearly repeats, or its own."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    words = pl.Series(texts).str.to_lowercase().str.extract_all(_WORD)
    owners = np.repeat(np.arange(len(texts)), words.list.len().to_numpy())
    hashes = words.explode().drop_nulls().hash().to_numpy()
    is_within = owners[:-2] == owners[2:]
    phrases = (hashes[:-2] * np.uint64(31) + hashes[1:-1]) * np.uint64(1_000_003) + hashes[2:]
    codes = np.unique(phrases[is_within], return_inverse=True)[1]
    shape = len(texts), codes.max(initial=0) + 1
    has = coo_array((np.ones(len(codes), bool), (owners[2:][is_within], codes)), shape).tocsr()
    sizes, n_owners = np.diff(has.indptr), np.bincount(has.indices, minlength=shape[1])
    rare = has[:, np.flatnonzero((n_owners > 1) & (n_owners <= _MOST_COPIES))].astype(np.int32)
    shared = (rare @ rare.T).tocoo()
    shorter = np.minimum(sizes[shared.row], sizes[shared.col])
    is_copy = (shared.data >= _MIN_SHARED * shorter) & (shorter >= _MIN_PHRASES)
    links = coo_array(
        (shared.data[is_copy], (shared.row[is_copy], shared.col[is_copy])), shared.shape
    )
    sets = connected_components(links, directed=False)[1]
    return np.unique(sets, return_index=True)[1][sets]
