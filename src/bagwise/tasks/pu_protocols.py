"""The positive-unlabelled protocols: one that copies no bag, and the MILBLE paper's."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from sklearn.base import clone

from bagwise._arrays.types import Columns, Mask, Positions
from bagwise.bags import Bags
from bagwise.metrics import final_estimator
from bagwise.tasks.dataset import Dataset
from bagwise.tasks.outcome import Fold
from bagwise.tasks.protocol import Protocol, Split, take_bags
from bagwise.tasks.pu import PUTask
from bagwise.tasks.scoring.pu import ESTIMATED
from bagwise.tasks.splits import pu_split, pu_split_with_copies


@dataclass(frozen=True, kw_only=True)
class PUProtocol(Protocol):
    """Hide most labels of a labelled data set, and see whether the positives are found.

    Up to 20 positives are labelled and up to 180 bags are unlabelled; up to 100 + 100 of the rest
    test. No bag is copied. A method with a ``prior`` parameter is told the true prior.

    Parameters
    ----------
    priors : tuple of float, default=(0.2, 0.4, 0.6, 0.8)
        The shares of positives among the unlabelled bags to try. Choose ones near that of your job.
    estimate_prior : bool, default=True
        Also fit such a method without the prior, and measure the error of its estimate.
        False halves the time.
    repeats : int, default=3
        How many splits to make for each prior. Raise it for steadier figures.
    random_state : int, default=0
        The first repeat's seed.
    """

    task = PUTask()
    case_name = case_title = "prior"
    averages_splits = True

    priors: tuple[float, ...] = (0.2, 0.4, 0.6, 0.8)
    estimate_prior: bool = True
    repeats: int = 3

    def describe(self) -> str:
        priors = ", then ".join(f"{prior:g}" for prior in self.priors)
        return (
            "The model is fitted to up to 20 bags that are labelled positive and up to 180 without "
            "a label, and tested on up to 200 others. The prior, which is the share of positives "
            f"among the unlabelled bags, is {priors}.{self.describe_repeats()}"
        )

    def truth(self, dataset: Dataset, split: Split) -> Mask:
        """Mark the test bags that are positive."""
        return dataset.is_positive[self.test_positions(dataset, split)]

    def _splits(self, dataset: Dataset, seed: int) -> Iterator[Split]:
        if not self.priors or not all(0 < prior < 1 for prior in self.priors):
            raise ValueError(f"priors must lie between 0 and 1; got {self.priors}.")
        for prior in dict.fromkeys(self.priors):
            rng = np.random.default_rng([seed, round(prior * 1000)])
            labelled, unlabelled, test = self._draw(dataset, prior, rng)
            train = np.concatenate([labelled, unlabelled])
            yield Split(train, test, seed, f"{prior:g}", len(labelled))

    def _draw(
        self, dataset: Dataset, prior: float, rng: np.random.Generator
    ) -> tuple[Positions, Positions, Positions]:
        return pu_split(dataset.is_positive, dataset.families, prior, rng)

    def fold(self, dataset: Dataset, split: Split) -> Fold:
        """Take the bags of a split. The targets are 1 for labelled bags and 0 for the others."""
        train, test = take_bags(dataset.bags, split.train, split.test)
        return _pu_fold(train, test, dataset.is_positive, split)

    def measuring_options(self) -> dict[str, Any]:
        """Return the settings that change an outcome although the split is the same."""
        return {"estimate_prior": self.estimate_prior}

    def check_settable(self, parameters: Iterable[str]) -> None:
        """Refuse to fix or vary the prior."""
        if _prior_parameters(parameters):
            raise ValueError(
                "The protocol tells each method the true prior, so it cannot be set. To choose "
                "the shares of positives to try, use `priors`."
            )

    def assess(self, estimator: Any, fold: Fold, fit: Callable[[Any], Any]) -> dict[str, Columns]:
        """Answer with the prior given, then with it estimated."""
        prior = float(fold.train_labels[fold.targets == 0].mean())
        names = _prior_parameters(estimator.get_params())
        told = fit(clone(estimator).set_params(**dict.fromkeys(names, prior)))
        answers = self.scoring.answers(told, fold.test, fold.targets)
        if names and self.estimate_prior:
            untold = fit(clone(estimator).set_params(**dict.fromkeys(names)))
            error = abs(float(final_estimator(untold)[0].prior_) - prior)
            predicted = self.scoring.answers(untold, fold.test, fold.targets)["prediction"]
            answers[f"prediction{ESTIMATED}"] = predicted
            answers["prior_error"] = np.full(len(predicted), error)
        return {"": answers | fold.facts}


@dataclass(frozen=True, kw_only=True)
class MILBLEProtocol(PUProtocol):
    """The PU protocol of Tang et al., "Multi-instance PU learning with bi-level embedding".

    Noisy copies of bags bring any data set up to 20 + 180 training and 100 + 100 test bags.
    The copies are made before splitting, so a test bag may have a twin in training, which makes the
    scores optimistic. The measure ``test_twins`` counts those bags.

    Parameters
    ----------
    noise : {"relative", "absolute"}, default="relative"
        "relative" is the noise in the code of Bao et al., whom the paper follows: a standard
        deviation of 0.01 times the bag's maximum of each feature, on non-zero entries only.
        "absolute" is what the paper states: variance 0.01 everywhere, whatever the features' scale.
    priors : tuple of float, default=(0.2, 0.4, 0.6, 0.8)
    estimate_prior : bool, default=True
    repeats : int, default=20
    random_state : int, default=0
        These four are as for `PUProtocol`.
    """

    noise: Literal["relative", "absolute"] = "relative"
    repeats: int = 20

    def describe(self) -> str:
        copied = "Bags are copied with noise before splitting, which makes the figures optimistic."
        return f"{copied} {super().describe()}"

    def _draw(
        self, dataset: Dataset, prior: float, rng: np.random.Generator
    ) -> tuple[Positions, Positions, Positions]:
        if self.noise not in ("relative", "absolute"):
            raise ValueError(f"noise must be 'relative' or 'absolute'; got {self.noise!r}.")
        if dataset.bags.groups is not None:
            raise ValueError(
                "the MILBLE paper's protocol puts copies of a bag on both sides of a split, so it "
                "cannot keep groups apart. Use the protocol pu."
            )
        return pu_split_with_copies(dataset.is_positive, prior, rng)

    def test_positions(self, dataset: Dataset, split: Split) -> Positions:
        """Return the position of each test bag, or of the bag that it is a copy of."""
        return split.test % len(dataset.bags)

    def fold(self, dataset: Dataset, split: Split) -> Fold:
        """Take the bags of a split, adding noise to the copies."""
        n_bags = len(dataset.bags)
        sources = replace(split, train=split.train % n_bags, test=split.test % n_bags)
        train_sources, train_order = np.unique(sources.train, return_inverse=True)
        test_sources, test_order = np.unique(sources.test, return_inverse=True)
        train, test = take_bags(dataset.bags, train_sources, test_sources)

        rng = np.random.default_rng([split.seed, *split.test])
        train = self._with_copies(train, train_order, split.train >= n_bags, rng)
        test = self._with_copies(test, test_order, split.test >= n_bags, rng)
        fold = _pu_fold(train, test, dataset.is_positive, sources)
        return replace(fold, facts={"has_twin": 1.0 * np.isin(sources.test, sources.train)})

    def measuring_options(self) -> dict[str, Any]:
        """Return the settings that change an outcome although the split is the same."""
        return super().measuring_options() | {"noise": self.noise}

    def _with_copies(
        self, bags: Bags, order: Positions, is_copy: np.ndarray, rng: np.random.Generator
    ) -> Bags:
        arrays = [bags[int(position)] for position in order]
        for position in np.flatnonzero(is_copy):
            bag = arrays[position]
            spread = 0.1 if self.noise == "absolute" else 0.01 * bag.max(axis=0) * (bag != 0)
            arrays[position] = (bag + spread * rng.standard_normal(bag.shape)).astype(bag.dtype)
        return Bags(arrays, feature_names=bags.feature_names)


def _prior_parameters(names: Iterable[str]) -> list[str]:
    """Pick out the parameters that hold a prior, in an estimator or in one of its parts."""
    return [name for name in names if name.split("__")[-1] == "prior"]


def _pu_fold(train: Bags, test: Bags, is_positive: np.ndarray, split: Split) -> Fold:
    targets = (np.arange(len(train)) < split.n_labelled).astype(int)
    return Fold(train, targets, test, is_positive[split.train], is_positive[split.test])
