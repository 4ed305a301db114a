"""A live search: the queue is ranked again, in the background, after every decision."""

import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np

from bagwise._arrays.types import Columns, Positions
from bagwise.bags import Bags
from bagwise.encoders.text_encoders import awaits_embedding, with_embedding
from bagwise.io.contents import Contents
from bagwise.pu.ranking import Ranking
from bagwise.report.answers import describe_card, take_rows
from bagwise.report.gallery import Gallery
from bagwise.report.next_step import in_one_spelling, other_labels
from bagwise.review.decisions import DecisionFile
from bagwise.review.records import Records
from bagwise.review.session import Session
from bagwise.screening.screening import Screening

HIT, REJECTED, UNREAD = "hit", "rejected", "unread"
_SHORT_WAIT = 0.15  # seconds that a reader does not notice
_FIRST_WAIT = 5
_QUESTIONS_AT_ONCE = 3


@dataclass(frozen=True)
class _Ranked:
    """A finished ranking, with the bags that it was made of and the seconds that it took."""

    ranking: Ranking
    bags: Bags
    seconds: float


class SearchSession(Session):
    """Screen `contents` for hits. `gallery` draws the records, and needs no model yet."""

    def __init__(
        self,
        contents: Contents,
        file: DecisionFile,
        positive: str,
        negative: str | None,
        gallery: Gallery,
    ) -> None:
        records = Records.of(contents.bags, contents.records)
        are_papers = any(contents.records.get("title", ()))
        super().__init__(records.following(file.current) if are_papers else records, file)
        self._bags, self._gallery = contents.bags, gallery
        self._positive, self._negative = positive, negative or file.setting("negative")
        file.keep(negative=self._negative)
        verdicts = [positive, self._negative or f"not {positive}"]
        given = np.full(len(self._bags), "") if contents.y is None else contents.y
        answered = file.setting("meanings", {})
        self._words = in_one_spelling(given, [*answered, *verdicts])
        self._questions = other_labels(self._words, verdicts)
        self._meanings: dict[str, str] = answered | {positive: HIT, verdicts[1]: REJECTED}

        self._changed = threading.Condition(self.lock)
        self._latest: _Ranked | None = None
        self._screening: Screening | None = None
        self._wanted = self._done = self._n_encoded = 0
        self._is_closed, self._is_encoding = False, awaits_embedding(self._bags)
        self._problems: dict[str, str] = {}
        self._encoder = threading.Thread(target=self._encode, daemon=True)
        self._relabel(self.records.columns["key"].tolist())
        threading.Thread(target=self._keep_ranking, daemon=True).start()
        self.wait(_FIRST_WAIT)
        if self._is_encoding:
            self._encoder.start()

    def wait(self, seconds: float) -> None:
        """Wait at most so long for a ranking that has every decision."""
        with self._changed:
            self._changed.wait_for(lambda: self._done == self._wanted, seconds)

    def state(self) -> dict[str, Any]:
        """Where a ranking is quick, the next record comes from the newest one."""
        if self._latest and self._latest.seconds < _SHORT_WAIT:
            self.wait(_SHORT_WAIT)
        return super().state()

    def set_meaning(self, label: str, meaning: str) -> None:
        """Note that a label of the data marks a hit, a rejection, or an unread record."""
        if label not in self._questions or meaning not in (HIT, REJECTED, UNREAD):
            raise ValueError("The data has no such label. Reload the page.")
        with self.lock:
            self.file.keep(meanings=self.file.setting("meanings", {}) | {label: meaning})
            self._meanings[label] = meaning
            self._relabel(self.records.columns["key"].tolist())

    def word_for(self, label: str) -> str:
        """Several words for a rejection are reasons, of which none holds for all."""
        words = [word for word in self._questions if self._meanings.get(word) == REJECTED]
        rejection = self._negative or (words[0] if len(words) == 1 else f"not {self._positive}")
        return {HIT: self._positive, REJECTED: rejection}.get(label, "")

    def ranked(self) -> Positions:
        is_unread = self.labels == ""
        order = self._latest.ranking.positions if self._latest else np.flatnonzero(is_unread)
        is_missing = is_unread.copy()  # a decision was taken back after that ranking
        is_missing[order] = False
        return np.append(np.flatnonzero(is_missing), order[is_unread[order]])

    def scores(self) -> Columns:
        self.wait(60)
        scores = np.full(len(self.records), np.nan)
        if latest := self._latest:
            scores[latest.ranking.positions] = latest.ranking.table["score"]
        return {"score": scores}

    def card(self, position: int) -> tuple[dict[str, Any], dict[str, Any]]:
        """Scores and ranks are left out, as they would sway the reader."""
        latest = self._latest
        bags, model = (latest.bags, latest.ranking.model) if latest else (self._bags, None)
        gallery, bag = self._gallery.for_model(model), bags[[position]]
        score = np.array([1.0 if self.labels[position] == HIT else 0.0])  # it sets a map's depth
        table: Columns = {"bag": bag.ids, "prediction": np.array([""]), "score": score}
        if latest and len(rows := np.flatnonzero(latest.ranking.positions == position)):
            table = take_rows(latest.ranking.table, rows)
            if "similar_1" not in table and self._screening:
                table |= self._screening.nearest_hits([position])
        card = describe_card(None, table, 0, gallery.of_bags(bag, table, {})[0])
        hits = np.flatnonzero(self.labels == HIT)
        return card, gallery.of_hits(bags[hits[np.isin(bags.ids[hits], card["similar"])]], {})

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        if self._encoder.is_alive():  # ending the process inside torch would abort it
            self._encoder.join()
        super().close()

    def _state(self) -> dict[str, Any]:
        is_hit, noun = self.labels[self.decided()] == HIT, self.records.noun
        progress = self._latest.ranking.progress if self._latest else None
        notes = list(self._problems.values())
        if self._is_encoding:
            notes.append(
                f"A language model is reading the {noun}s ({self._n_encoded:,} of "
                f"{len(self.records):,}). Until it has finished, they are ranked on their words."
            )
        if not is_hit.any():
            notes.append(f"“Look up” finds a {noun} by its name or its words.")
        if self._latest and not getattr(self._latest.ranking.model, "separable_", True):
            notes.append("The hits cannot yet be told from the rest, so the order may be chance.")
        answered = [label for label in self._questions if label in self._meanings]
        waiting = [label for label in self._questions if label not in self._meanings]
        return {
            "mode": "search",
            "read": len(is_hit),
            "hitsAt": (1 + np.flatnonzero(is_hit)).tolist(),
            "canStop": bool(progress and progress.can_stop),
            "advice": progress.advice(noun) if progress else "The first ranking is being prepared.",
            "bound": progress.bound(noun) if progress and progress.n_rejected else "",
            "questions": [
                {
                    "label": label,
                    "count": self._questions[label],
                    "meaning": self._meanings.get(label),
                }
                for label in answered + waiting[:_QUESTIONS_AT_ONCE]
            ],
            "notes": notes,
            "busy": self._is_encoding or self._done != self._wanted,
        }

    def _checked(self, label: str) -> str:
        if label not in (HIT, REJECTED):
            raise ValueError(f"In a search, a label is {HIT!r} or {REJECTED!r}.")
        return label

    def _label_in_data(self, position: int) -> str:
        meaning = self._meanings.get(self._words[position], UNREAD)
        return "" if meaning == UNREAD else meaning

    def _relabel(self, keys: Sequence[str]) -> None:
        with self._changed:
            super()._relabel(keys)
            self._wanted += 1
            self._changed.notify_all()

    def _keep_ranking(self) -> None:
        """Decisions that arrive during a ranking all go into the next one."""
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._is_closed or self._done != self._wanted)
                if self._is_closed:
                    return
                wanted, labels, bags = self._wanted, self.labels.copy(), self._bags
            try:
                latest, problem = self._rank(bags, labels), ""
            except Exception as error:  # the review must go on, in the order that it has
                latest, problem = None, f"The ranking could not be renewed: {error}"
            with self._changed:
                self._latest, self._done = latest or self._latest, wanted
                self._problems.pop("ranking", None)
                self._problems |= {"ranking": problem} if problem else {}
                self._changed.notify_all()

    def _rank(self, bags: Bags, labels: Any) -> _Ranked:
        screening = self._screening = self._screening or Screening(bags, label=self._positive)
        if screening.bags is not bags:
            screening.use_features(bags)
        started = perf_counter()
        screening.is_hit, screening.is_rejected = labels == HIT, labels == REJECTED
        return _Ranked(screening.ranking(), bags, perf_counter() - started)

    def _encode(self) -> None:
        def report(count: int) -> None:
            if self._is_closed:
                raise CancelledError
            self._n_encoded = count

        try:
            self._bags = with_embedding(self._bags, report)
        except CancelledError:
            return
        except Exception as error:
            self._problems["encoder"] = f"The ranking uses the words alone. {error}"
        with self.lock:
            self._is_encoding = False
            self._relabel([])
