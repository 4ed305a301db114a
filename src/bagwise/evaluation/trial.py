"""One method on one split: the unit of work that is run in parallel and checkpointed."""

import time
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import parallel_config
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from bagwise.classify.quadratic import LongFitWarning
from bagwise.evaluation.tuning import fit_copy, tune
from bagwise.metrics import final_estimator
from bagwise.tasks.dataset import Dataset
from bagwise.tasks.outcome import Outcome
from bagwise.tasks.protocol import Protocol, Split


@dataclass(frozen=True, eq=False)
class Trial:
    """A method, a data set and a split. `candidates` are the settings that tuning chooses from."""

    method: str
    estimator: Any
    candidates: list[dict[str, Any]]
    dataset: Dataset
    protocol: Protocol
    split: Split

    def run(self) -> Outcome:
        """Fit and answer. Whatever the method raises or warns of is returned in the outcome."""
        caught: list[str] = []
        show = warnings.showwarning

        def keep(message: Warning | str, category: type[Warning], *place: Any, **_: Any) -> None:
            if category is LongFitWarning:  # of no use once the wait is over
                show(message, category, *place)
            else:
                caught.append(str(message))

        # One thread, in a serial run too: the order of floating-point sums, and with it the
        # result, is then the same for any number of jobs, and jobs do not compete for cores.
        with threadpool_limits(1), parallel_config(backend="sequential"), warnings.catch_warnings():
            warnings.showwarning = keep
            warnings.simplefilter("always", UserWarning)
            try:
                outcome = self._answer()
            except Exception as error:
                kind = "" if isinstance(error, ValueError) else f"{type(error).__name__}: "
                outcome = Outcome(error=f"{kind}{error}")
        outcome.warnings = list(dict.fromkeys(caught))
        return outcome

    def _answer(self) -> Outcome:
        fold = self.protocol.fold(self.dataset, self.split)
        fits: list[Outcome] = []

        def fit(estimator: Any) -> Any:
            start, cpu_start = time.perf_counter(), time.process_time()
            best = tune(
                estimator, self.candidates, fold.train, fold.targets, self.protocol, self.split.seed
            )
            chosen = clone(estimator).set_params(**best)
            model = fit_copy(chosen, fold.train, fold.targets, self.protocol.task)
            times = {
                "fit_seconds": time.perf_counter() - start,
                "fit_cpu_seconds": time.process_time() - cpu_start,
            }
            tuned = {name: str(value) for name, value in best.items()}
            fits.append(Outcome(times, tuned=tuned, objective_history=objective_history(model)))
            return model

        answers = self.protocol.assess(self.estimator, fold, fit)
        outcome = fits[0]
        outcome.answers = {
            ending: {name: column.tolist() for name, column in columns.items()}
            for ending, columns in answers.items()
        }
        return outcome


def objective_history(model: Any) -> list[float]:
    """Return a fitted model's history of its objective, if any; of one per class, the first."""
    history = getattr(final_estimator(model)[0], "objective_history_", [])
    if len(history) and np.ndim(history[0]):
        history = history[0]
    return [float(value) for value in history]
