"""A search among fixed bags, which is prepared once and ranked after every decision."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bagwise._arrays.types import Columns, Floats, Mask, Positions
from bagwise._runtime.messages import warn
from bagwise.bags import Bags, as_bags
from bagwise.encoders.originals import texts_of
from bagwise.parameters import SHARE
from bagwise.pu.ranking import (
    MARK_REJECTIONS,
    UNDECIDED,
    UNLIKELY,
    Ranking,
    Similarities,
    nearest_hits,
    pooled_similarities,
    rank_unlabelled,
)
from bagwise.pu.stopping import Progress
from bagwise.screening.document_ranker import DocumentRanker


class Screening:
    """Find the relevant bags in a pile, while reading as few as possible.

    Record what you know, read the top of the ranking, record those decisions too, and go on until
    the ranking says that you can stop. A relevant bag is called a hit.

    Documents are ranked by their words, and by their embedding if a language model encoded them.
    They are prepared once, so each ranking takes a few hundredths of a second. Other bags are
    ranked by `PUClassifier`, which is fitted again each time.

    Parameters
    ----------
    bags : Bags, list of 2-D arrays, or 3-D array
        The whole pile, such as the records of a literature search. Documents must come straight
        from `read_bags` or an encoder, because a saved file of bags does not hold their words.
    estimator : PU estimator, optional
        Rank with this estimator for positive and unlabelled bags, such as ``MILBLE()``, in place of
        the default. It sees only the features, even of documents.
    prior : float, optional
        The share of hits among the unread bags, if you know it. The ranking's table then calls that
        top share hits.
    label : str, default="positive"
        What the ranking's table calls a hit.
    random_state : int, default=0
        Seeds the default `PUClassifier`, and any folds. The ranking of documents by their words
        does not depend on it.

    Attributes
    ----------
    is_hit, is_rejected : ndarray of bool of shape (n_bags,)
        The decisions so far.

    See Also
    --------
    PUClassifier : A model of the same decisions, which can also score new bags.

    Examples
    --------
    >>> from bagwise import Screening
    >>> from bagwise.encoders import TfidfEncoder
    >>> texts = ["Bees and pesticides", "Bank rates rise", "Pesticides harm bees", "Bank profits"]
    >>> search = Screening(TfidfEncoder().fit_transform(texts))
    >>> search.record([0], [True])
    >>> int(search.ranking().positions[0])
    2
    """

    def __init__(
        self,
        bags: Any,
        *,
        estimator: Any = None,
        prior: float | None = None,
        label: str = "positive",
        random_state: int | None = 0,
    ) -> None:
        self.bags, self.estimator, self.prior = as_bags(bags), estimator, prior
        self.label, self.random_state = label, random_state
        if prior is not None and not SHARE.accepts(prior):
            raise ValueError(f"`prior` must be {SHARE.wording}, not {prior!r}.")
        self.is_hit: Mask = np.zeros(len(self.bags), bool)
        self.is_rejected: Mask = np.zeros(len(self.bags), bool)
        self._documents: DocumentRanker | None = None
        self._similarities: Similarities | None = None
        if estimator is None and getattr(self.bags.encoder, "kind", None) == "documents":
            if texts := texts_of(self.bags):
                self._documents = DocumentRanker(self.bags, texts)
                self._similarities = self._documents.similarities
            else:
                warn(
                    "These bags no longer hold their documents' words, so only their features are "
                    "ranked. Give the documents themselves for a better and quicker ranking."
                )

    def record(self, positions: ArrayLike, is_hit: ArrayLike) -> None:
        """Record decisions. A later one replaces an earlier one on the same bag.

        Parameters
        ----------
        positions : int or array of int
            Where the bags are in `bags`, as `Ranking.positions` gives them.
        is_hit : bool or array of bool
            True for a hit and False for a rejection: one for each position, or one for all.
        """
        checked, decisions = self._checked(positions), np.asarray(is_hit)
        if decisions.shape not in ((), checked.shape) or not np.isin(decisions, (0, 1)).all():
            raise ValueError(
                f"is_hit must be True or False, once or for each of the {len(checked)} positions."
            )
        self.is_hit[checked] = decisions.astype(bool)
        self.is_rejected[checked] = ~decisions.astype(bool)

    def forget(self, positions: ArrayLike) -> None:
        """Take back the decisions on these bags, so that they are unread again.

        Parameters
        ----------
        positions : int or array of int
            Where the bags are in `bags`.
        """
        checked = self._checked(positions)
        self.is_hit[checked] = self.is_rejected[checked] = False

    def ranking(self) -> Ranking:
        """Rank the unread bags, best first. Before the first hit, they keep their order.

        Returns
        -------
        Ranking
        """
        unread = np.flatnonzero(~self.is_hit & ~self.is_rejected)
        model = None
        scores: Floats = np.zeros(len(self.bags))
        if self.is_hit.any() and len(unread):
            if self._documents is None:
                return rank_unlabelled(
                    self.bags,
                    self.is_hit,
                    negatives=self.is_rejected if self.is_rejected.any() else None,
                    estimator=self.estimator,
                    prior=self.prior,
                    label=self.label,
                    random_state=self.random_state,
                )
            model, scores = self._documents.fit(self.is_hit, self.is_rejected, self.label)
        positions = unread[np.argsort(-scores[unread], kind="stable")]
        progress = Progress.of(scores[self.is_hit], scores[self.is_rejected], scores[unread])
        predictions = np.full(len(positions), UNDECIDED)
        if self.prior is not None and model is not None:
            is_top = np.arange(len(positions)) < round(self.prior * len(positions))
            predictions = np.where(is_top, self.label, UNLIKELY)
        table = {"bag": self.bags.ids[positions], "prediction": predictions}
        closing = progress.bound() if self.is_rejected.any() or not model else MARK_REJECTIONS
        summary = f"{progress.advice()} {closing}".strip()
        return Ranking(table | {"score": scores[positions]}, positions, summary, model, progress)

    def nearest_hits(self, positions: ArrayLike) -> Columns:
        """Name the hits that are most like each of these bags.

        Parameters
        ----------
        positions : array of int
            Where the bags are in `bags`.

        Returns
        -------
        dict of str to ndarray
            The ids of up to three hits, under ``similar_1`` and so on.
        """
        self._similarities = self._similarities or pooled_similarities(self.bags)
        hits = np.flatnonzero(self.is_hit)
        return nearest_hits(self.bags, self._checked(positions), hits, self._similarities)

    def use_features(self, encoded: Bags) -> None:
        """Go on with the same documents, now that a slow encoder has finished with them.

        Parameters
        ----------
        encoded : Bags
            The same bags in the same order, with their final features.
        """
        if not np.array_equal(encoded.ids, self.bags.ids):
            raise ValueError(
                "The encoded bags have other ids. They must be the bags of this search, in the "
                "same order."
            )
        self.bags = encoded
        if self._documents is not None:
            self._documents.use_features(encoded)

    def _checked(self, positions: ArrayLike) -> Positions:
        given = np.atleast_1d(positions)
        is_valid = given.ndim == 1 and (given.dtype.kind in "iu" or not given.size)
        if not is_valid or ((given < 0) | (given >= len(self.bags))).any():
            raise ValueError(
                f"positions must be whole numbers from 0 to {len(self.bags) - 1}. For a mask, give "
                "np.flatnonzero(mask)."
            )
        return given.astype(np.int64)
