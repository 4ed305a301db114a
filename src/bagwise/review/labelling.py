"""A live review for a model of classes: label what it is least sure of, and teach it."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bagwise._arrays.labels import spelling_key
from bagwise._arrays.types import Columns, Positions
from bagwise._runtime.files import locked
from bagwise.bags import Bags
from bagwise.base import Ability
from bagwise.encoders.originals import Original, remember_originals
from bagwise.io.contents import Contents
from bagwise.novelty.discovery import discover_classes
from bagwise.persistence import load_model, replace_model
from bagwise.report.answers import class_chances, describe_card, take_rows
from bagwise.report.files import raw_files, source_names, training_sources
from bagwise.report.gallery import Gallery
from bagwise.report.page_wording import with_noun
from bagwise.review.decisions import DecisionFile
from bagwise.review.records import Records
from bagwise.review.session import Session
from bagwise.tasks.predictions import prediction_table
from bagwise.tasks.teaching import WITHDRAWN, teach

GROUP_SIZE = 24  # a name goes only to members that are on the screen
_LONGEST_LABEL = 200


@dataclass(frozen=True)
class _Answers:
    """What one model makes of the records. `groups` are its candidates for new classes."""

    model: Any
    table: Columns
    order: Positions
    is_novel: Any
    groups: list[Positions]
    training_files: Mapping[str, Original]


class LabellingSession(Session):
    """Review `batches`, by their paths, for the `model` that is saved at `model_path`."""

    def __init__(
        self,
        batches: Mapping[Path, Contents],
        file: DecisionFile,
        model: Any,
        model_path: Path,
        gallery: Gallery,
        training_data: Path | None = None,
    ) -> None:
        records, self._bags, self._batch_of = _joined(batches, model)
        super().__init__(records, file)
        self._paths, self._model_path = list(batches), model_path
        self._gallery, self._training_data = gallery, training_data
        self._ungrouped: set[int] = set()
        self._taught: dict[str, str] = file.setting("taught", {})
        if file.setting("model_digest") != _digest(model_path):
            # It was replaced, so it may hold any of these bags or none: offer them all again.
            self._taught = dict.fromkeys(self._taught, WITHDRAWN)
        self._relabel(list(file.current))
        self._answers = self._answer(model)

    def ranked(self) -> Positions:
        order = self._answers.order
        return order[self.labels[order] == ""]

    def scores(self) -> Columns:
        table = self._answers.table
        return {name: table[name] for name in table if name != "bag"}

    def row(self, position: int) -> dict[str, Any]:
        answers = self._answers
        answer = {"answer": str(answers.table["prediction"][position])}
        return super().row(position) | answer | {"isNovel": bool(answers.is_novel[position])}

    def card(self, position: int) -> tuple[dict[str, Any], dict[str, Any]]:
        answers = self._answers
        gallery, row = self._gallery.for_model(answers.model), take_rows(answers.table, [position])
        why = gallery.of_bags(self._bags[[position]], row, {})[0]
        card = describe_card(answers.model, row, 0, why)
        places = self._training_places(answers.model)
        return card, gallery.of_training(card["similar"], answers.training_files, places, [why])

    def ungroup(self, keys: Sequence[str]) -> None:
        """Take records out of their candidate class, so that they are reviewed one by one."""
        with self.lock:
            self._ungrouped.update(self.positions(keys))

    def teach(self) -> str:
        """Teach the saved model every label that it lacks, keep the previous one, and say so."""
        with locked(self._model_path):
            with self.lock:
                lessons = self._lessons()
            if not lessons:
                raise ValueError("The model has been taught every label already.")
            model = load_model(self._model_path)  # another command may have changed it
            if not model.can(Ability.UPDATE):
                raise ValueError(_CANNOT_LEARN)
            positions = np.array(list(lessons))
            labels = np.array([_as_class(label, model) for label in lessons.values()], object)
            sources = [self._paths[at] for at in np.unique(self._batch_of[positions])]
            before = set(model.classes_.tolist())
            teach(model, self._bags[positions], labels, sources)
            previous = replace_model(model, self._model_path)
            with self.lock:
                keys = self.records.columns["key"][positions].tolist()
                given = self._taught | dict(zip(keys, lessons.values(), strict=True))
                gone = {key for key in keys if given[key] == WITHDRAWN}
                self._taught = {key: label for key, label in given.items() if key not in gone}
                self.file.keep(taught=self._taught, model_digest=_digest(self._model_path))
        self._answers = self._answer(model)
        new = ", ".join(str(name) for name in model.classes_.tolist() if name not in before)
        counts = {"learned": len(keys) - len(gone), "forgotten": len(gone)}
        done = " and ".join(f"{verb} {count:,}" for verb, count in counts.items() if count)
        classes = f" New classes: {new}." if new else ""
        return f"The model has {done} of your labels.{classes} The previous one is now {previous}."

    def _state(self) -> dict[str, Any]:
        answers, is_open = self._answers, self.labels == ""
        groups = [
            [at for at in group[is_open[group]].tolist() if at not in self._ungrouped]
            for group in answers.groups
        ]
        groups = [group for group in groups if len(group) > 1]
        notes = [] if answers.model.can(Ability.UPDATE) else [_CANNOT_LEARN]
        if getattr(answers.model, "found_signal_", None) is False:
            notes.append(
                with_noun(answers.model.describe_evidence().splitlines()[0], self.records.noun)
            )
        return {
            "mode": "model",
            "classes": [str(name) for name in answers.model.classes_.tolist()],
            "novel": str(getattr(answers.model, "novel_label_", "")),
            "given": list(dict.fromkeys(self.labels[~is_open].tolist())),
            "read": int(np.sum(~is_open)),
            "novelLeft": int(np.sum(answers.is_novel & is_open)),
            "candidatesLeft": len(groups),
            "group": list(map(self.row, groups[0][:GROUP_SIZE])) if groups else [],
            "groupSize": len(groups[0]) if groups else 0,
            "untaught": len(self._lessons()) if answers.model.can(Ability.UPDATE) else 0,
            "notes": notes,
            "busy": False,
        }

    def _checked(self, label: str) -> str:
        """Take a label in the spelling of a class, or of an earlier label, that it matches."""
        model, text = self._answers.model, " ".join(label.split())
        reserved = map(spelling_key, ["", WITHDRAWN, str(getattr(model, "novel_label_", ""))])
        if spelling_key(text) in reserved or len(text) > _LONGEST_LABEL:
            raise ValueError(f"{text[:40]!r} cannot be the name of a class.")
        known = [*map(str, model.classes_.tolist()), *dict.fromkeys(self.labels.tolist())]
        alike = (name for name in known if spelling_key(name) == spelling_key(text))
        return str(_as_class(text if text in known else next(alike, text), model))

    def _lessons(self) -> dict[int, str]:
        """Return, by position, the labels that the model lacks and those that were taken back."""
        can_forget, lessons = self._answers.model.can(Ability.REVISE), {}
        for key in dict.fromkeys([*self.file.current, *self._taught]):
            at = self.records.position_of.get(key)
            if at is None or self.labels[at] == self._taught.get(key, ""):
                continue
            if self.labels[at] or can_forget:
                lessons[at] = self.labels[at] or WITHDRAWN
        return lessons

    def _training_places(self, model: Any) -> list[Path]:
        places = training_sources(model)
        return [self._training_data, *places[1:]] if self._training_data else places

    def _answer(self, model: Any) -> _Answers:
        """Order the records: the most novel first, then those nearest to two classes."""
        table = prediction_table(model, self._bags)
        chances = class_chances(table) or {n: v for n, v in table.items() if n.startswith("score_")}
        best = np.sort([*chances.values(), np.full(len(self._bags), -1e9)], axis=0)
        doubt, is_novel, groups = best[-2] - best[-1], np.zeros(len(self._bags), bool), []
        if model.can(Ability.CALL_NOVEL):
            is_novel = table["prediction"] == model.novel_label_
            # A bag just short of the threshold is as useful to label as one between two classes.
            ranks = [np.argsort(np.argsort(each)) for each in (doubt, table["novelty_score"])]
            doubt = np.where(is_novel, ranks[1] + len(is_novel), np.maximum(*ranks))
            groups = [group.members for group in discover_classes(model, self._bags).groups]
        kind = getattr(self._bags.encoder, "kind", None)
        files = raw_files(self._training_places(model), kind, model, {})
        return _Answers(model, table, np.argsort(-doubt, kind="stable"), is_novel, groups, files)


_CANNOT_LEARN = (
    "This model cannot be taught more. Export your labels, and run bagwise fit on all the data."
)


def _joined(batches: Mapping[Path, Contents], model: Any) -> tuple[Records, Bags, Positions]:
    """Join the batches, each record once. Also return the batch that each came from.

    Photographs and texts are looked up by id, so an id that two batches have gets its batch's name.
    """
    parts = [Records.of(contents.bags, contents.records) for contents in batches.values()]
    batch_of = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    each_bags = [contents.bags.suited_to(model) for contents in batches.values()]
    if len(parts) == 1:
        return parts[0], each_bags[0], batch_of
    columns = {n: np.concatenate([part.columns[n] for part in parts]) for n in parts[0].columns}
    columns["batch"] = np.array(source_names(list(batches)), object)[batch_of]
    firsts = np.sort(np.unique(columns["key"], return_index=True)[1])
    columns = take_rows(columns, firsts)
    counts = Counter(columns["name"].tolist())
    is_shared = np.array([counts[name] > 1 for name in columns["name"]])
    columns["name"][is_shared] = (columns["batch"] + "/" + columns["name"])[is_shared]
    bags = Bags.concatenate(each_bags)[firsts].replace(ids=columns["name"].astype(str))
    if all(columns["original"]):
        remember_originals(bags, columns["original"].tolist())
    return Records(parts[0].noun, columns), bags, batch_of[firsts]


def _as_class(label: str, model: Any) -> Any:
    """A model that was fitted from Python may have numbers as its classes."""
    classes = {str(name): name for name in model.classes_.tolist()}
    if label in classes or label == WITHDRAWN or isinstance(next(iter(classes.values())), str):
        return classes.get(label, label)
    if not label.removeprefix("-").isdecimal():
        raise ValueError(f"This model's classes are numbers, and {label!r} is not one.")
    return int(label)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
