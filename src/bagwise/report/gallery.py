"""The evidence for a page's bags, and for their nearest training bags."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bagwise._arrays.types import Columns
from bagwise.bags import Bags
from bagwise.base import Ability
from bagwise.encoders.originals import Original, digest_of, originals_of
from bagwise.report import heat_maps
from bagwise.report.answers import percent
from bagwise.report.evidence import Evidence, evidence_for, plain_view
from bagwise.report.files import training_bags
from bagwise.report.red_class import default_red_class
from bagwise.tasks import task_of
from bagwise.tasks.closed import ClosedTask
from bagwise.tasks.predictions import prediction_table
from bagwise.tasks.scoring.positive_class import means_nothing_found

_NOVEL = "is unlike anything known"
_MOST_RESCORED = 300
_CHANCE_IF_NOT_CALLED = 0.1  # for methods that give no probability
_CHANGED = {"kind": "note", "text": "The file of this name has changed since the model learned it."}


@dataclass(frozen=True)
class Gallery:
    """Draws bags with one model's evidence, or plainly if there is none. See `write_report`."""

    model: Any
    thumbnails: Mapping[str, Path] = field(default_factory=dict)
    thumbnail_scale: float | None = None
    red_class: Any = None

    def for_model(self, model: Any) -> "Gallery":
        """Return a gallery like this one for another model."""
        return replace(self, model=model)

    def of_bags(self, bags: Bags, table: Columns, files: Mapping[str, Original]) -> list[Evidence]:
        """Return each bag's evidence, with the ``meaning`` of a high instance score.

        `table` holds these bags' predictions. `files` is for bags that have lost their originals.
        """
        singles = [bags[[at]] for at in range(len(bags))]
        if originals := originals_of(bags):
            files = dict(zip(bags.ids.tolist(), originals, strict=True))
        if self.model is None or not self.model.can(Ability.EXPLAIN):
            return [evidence_for(bag, None, files) for bag in singles]
        on_slides = "x" in bags.origins and not files
        views = [self._view(answer, on_slides) for answer in table["prediction"].tolist()]
        drawn: list[Evidence] = [{}] * len(bags)
        for view in dict.fromkeys(views):
            label, sign, meaning = view
            positions = [at for at, own in enumerate(views) if own == view]
            scores = self.model.instance_scores(bags[positions], label)
            for at, own in zip(positions, scores, strict=True):
                drawn[at] = evidence_for(singles[at], sign * own, files) | {"meaning": meaning}
                if "grid" in drawn[at]:
                    row = {name: values[at] for name, values in table.items()}
                    drawn[at] |= self._heat_map(drawn[at], singles[at], row, label, sign)
        return drawn

    def of_training(
        self,
        ids: list[str],
        files: Mapping[str, Original],
        sources: Sequence[Path | Bags],
        like: list[Evidence],
    ) -> dict[str, Evidence]:
        """Draw those training bags that can be found, and that are still what the model learned.

        Without `files`, they are drawn only if the bags in `like` have pictures.
        """
        if files:
            marks = getattr(self.model, "provenance_", {}).get("original_marks")
            views = {
                name: plain_view(files[name], self.model.encoder_)
                if marks is None or digest_of(name, files[name]) in marks
                else _CHANGED
                for name in ids
                if name in files
            }
            return {name: view for name, view in views.items() if view}
        if not {"heat_map", "glyphs"} & {each.get("kind") for each in like}:
            return {}
        if not (found := training_bags(self.model, sources, ids[:_MOST_RESCORED])):
            return {}
        bags = Bags.concatenate(found)
        table = prediction_table(self.model, bags)
        similar = np.array(
            [values for name, values in table.items() if name.startswith("similar_")]
        )
        is_same = (similar == bags.ids).any(axis=0)  # a training bag is among its own nearest
        drawn = zip(bags.ids.tolist(), self.of_bags(bags, table, {}), is_same, strict=True)
        return {
            name: why if same else _CHANGED for name, why, same in drawn if why["kind"] != "rows"
        }

    def of_hits(self, hits: Bags, files: Mapping[str, Original]) -> dict[str, Evidence]:
        """Draw the known hits of a search, which are among its own bags."""
        names = hits.ids.tolist()
        if originals := originals_of(hits):
            files = dict(zip(names, originals, strict=True))
        if files or not names:
            views = [
                plain_view(files[name], hits.encoder) if name in files else {} for name in names
            ]
        else:
            views = self.of_bags(hits, prediction_table(self.model, hits), {})
        pairs = zip(names, views, strict=True)
        return {name: view for name, view in pairs if view.get("kind", "rows") != "rows"}

    def thumbnail_of(self, name: str) -> Path | None:
        """Return the picture that is named like this slide, with or without its folder."""
        return self.thumbnails.get(name) or self.thumbnails.get(name.rpartition("/")[2])

    @cached_property
    def _default_red_class(self) -> Any:
        return default_red_class(self.model)

    def _heat_map(
        self, why: Evidence, bag: Bags, row: dict[str, Any], label: Any, sign: int
    ) -> Evidence:
        grid = why["grid"].from_centres() if bag.provenance.get("centred") else why["grid"]
        name = str(why.get("part", bag.ids[0]))
        stated, chance = self._chance(row, label)
        if chance is not None and sign < 0:
            chance = 1 - chance
        thumbnail, in_microns = self.thumbnail_of(name), bag.provenance.get("unit") == "um"
        drawn = heat_maps.draw(grid, chance, thumbnail, self.thumbnail_scale, in_microns)
        if self.thumbnails and thumbnail is None:
            drawn["remark"] = f"No thumbnail is named {name}."
        return drawn | {"chance": percent(chance) if stated and chance is not None else ""}

    def _chance(self, row: dict[str, Any], label: Any) -> tuple[bool, float | None]:
        """Return whether the model states one, and how likely `label` is for the whole bag."""
        if self.model.task == "pu":
            if "probability" in row:
                return True, row["probability"]
            return False, 1.0 if row["score"] > 0 else _CHANCE_IF_NOT_CALLED
        if f"probability_{label}" in row:
            return True, row[f"probability_{label}"]
        if label is None:
            return False, None
        return False, 1.0 if row["prediction"] == label else _CHANCE_IF_NOT_CALLED

    def _view(self, answer: Any, on_slides: bool) -> tuple[Any, int, str]:
        """Return the label to ask instance scores for, their sign, and what a high one means."""
        task = task_of(self.model)
        if not isinstance(task, ClosedTask):
            label = self.red_class if self.red_class in task.explained_labels(self.model) else None
            usual = getattr(self.model, "positive_label_", task.evidence_for)
            return label, 1, f"speaks for {usual if label is None else label}"
        classes = self.model.classes_.tolist()
        if self.red_class is not None:
            answer = self.red_class
        elif on_slides and answer in classes:
            if len(classes) == 2:
                answer = self._default_red_class
            elif means_nothing_found(answer):  # readers expect such a slide to look cold
                return answer, -1, f"speaks against {answer}"
        if answer in classes:
            return answer, 1, f"speaks for {answer}"
        if self.red_class is None and self.model.can(Ability.CALL_NOVEL):
            answer = self.model.novel_label_
        return answer, 1, _NOVEL  # the model refuses a label that is neither its class nor novel
