"""The protocol that hides each class in turn."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bagwise._arrays.types import Codes, Columns, Positions
from bagwise._runtime.messages import warn
from bagwise.metrics import final_estimator
from bagwise.tasks.dataset import Dataset
from bagwise.tasks.novel import NovelTask
from bagwise.tasks.outcome import Fold
from bagwise.tasks.protocol import Protocol, Split
from bagwise.tasks.scoring.base import Targets
from bagwise.tasks.scoring.novelty import NoveltyScoring
from bagwise.tasks.splits import novel_class_split

ADAPTED = " (adapted)"


@dataclass(frozen=True, kw_only=True)
class NovelClassProtocol(Protocol):
    """Each class is novel in turn: half of each other class trains, and all other bags test.

    This is the protocol of Wei et al., "Multi-instance learning with emerging novel class".
    Beside macro-F1 it measures what the same model scores when it never rejects, since with many
    classes a high F1 needs no sense of novelty at all.

    Parameters
    ----------
    adapt : bool, default=False
        Also give each fitted model all the test bags at once, without their labels, to ``adapt``
        to. Those answers get rows of their own, named "METHOD (adapted)", since the paper's
        protocol judges each bag alone.
    repeats : int, default=2
        How often each class is hidden, with other training bags. Raise it for steadier figures.
    random_state : int, default=0
        The first repeat's seed.
    """

    task = NovelTask()
    case_name = "novel_class"
    case_title = "hidden class"
    averages_splits = True

    adapt: bool = False
    repeats: int = 2

    @property
    def scoring(self) -> NoveltyScoring:
        """How the answers are measured."""
        return NoveltyScoring()

    def describe(self) -> str:
        """Say in a sentence what is done."""
        text = (
            "Each class in turn is hidden from training, to see whether it is called novel. The "
            "model is fitted to half of each other class, and tested on all remaining bags."
            f"{self.describe_repeats()}"
        )
        if self.adapt:
            text += (
                f' In the rows marked "{ADAPTED.strip()}", the same fitted model first learned '
                "from all the test bags together, without their labels; compare only the other "
                "rows with methods that judge each bag alone."
            )
        return text

    def truth(self, dataset: Dataset, split: Split) -> Targets:
        """Return the test bags' labels, and whether each is novel."""
        return self.scoring.truth(dataset.labels[split.test], dataset.labels[split.train])

    def assess(self, estimator: Any, fold: Fold, fit: Callable[[Any], Any]) -> dict[str, Columns]:
        """Answer bag by bag and then, if that is wanted, after adapting to the test bags."""
        model = fit(estimator)
        answers = {"": self.scoring.answers(model, fold.test, fold.targets)}
        if self.adapt and hasattr(final_estimator(model)[0], "adapt"):
            answers[ADAPTED] = self.scoring.adapted_answers(model, fold.test, fold.targets)
        elif self.adapt:
            warn("it cannot adapt to a batch, so it only answers bag by bag.")
        return answers

    def measuring_options(self) -> dict[str, Any]:
        """Return the settings that change an outcome although the split is the same."""
        return {"adapt": self.adapt}

    def _splits(self, dataset: Dataset, seed: int) -> Iterator[Split]:
        classes, sizes = np.unique(dataset.labels, return_counts=True)
        if sizes.min() < 2:
            raise ValueError(
                f"class {classes[sizes.argmin()].item()!r} has one bag, and needs one to train on "
                "and one to test. Add bags of it, or leave it out."
            )
        for position, label in enumerate(classes):
            is_novel, rng = dataset.labels == label, np.random.default_rng([seed, position])
            train, test = novel_class_split(dataset.labels, dataset.families, is_novel, rng)
            if not is_novel[test].any():
                raise ValueError(
                    f"class {label.item()!r} cannot be tested as novel: each of its bags shares a "
                    "group with training bags. Leave that class out, or use the protocol cv."
                )
            yield Split(train, test, seed, str(label))

    def inner_folds(
        self, targets: np.ndarray, families: Codes, seed: int
    ) -> list[tuple[Positions, Positions]]:
        """Divide the training bags for tuning; each fold hides a class, if two then remain."""
        folds = super().inner_folds(targets, families, seed)
        hidden = np.random.default_rng(seed).permutation(np.unique(targets))
        if len(hidden) < 3:
            return folds
        return [
            (train[targets[train] != label], test)
            for (train, test), label in zip(folds, hidden, strict=False)
        ]
