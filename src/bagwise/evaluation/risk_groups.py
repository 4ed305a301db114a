"""Thirds of the people by their held-out risk: how long each survives, and whether they differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import stats

from bagwise._arrays.types import Codes, Floats, Mask
from bagwise.evaluation.intervals import LEVEL, Figure
from bagwise.evaluation.study import Study
from bagwise.solvers.hazards import risk_sets, step_at

_NAMES = "low", "middle", "high"


@dataclass(frozen=True)
class RiskGroups:
    """One entry for each person. `thirds` is 0, 1 or 2, from the lowest risk up."""

    event: Mask
    time: Floats
    thirds: Codes

    @classmethod
    def of(cls, study: Study) -> Self:
        """Average each person's risks over their bags and the repeats, and cut at the tertiles."""
        people = study.per_person
        risks = people.answers["prediction"]
        thirds = np.searchsorted(np.quantile(risks, [1 / 3, 2 / 3]), risks)
        return cls(people.truth["event"], people.truth["time"], thirds)

    def members(self) -> dict[str, Mask]:
        """Mark the people of each third. Tied risks can leave one empty."""
        return {_NAMES[third]: self.thirds == third for third in np.unique(self.thirds)}

    def log_rank(self) -> float:
        """Return the p-value of the log-rank test that the thirds survive alike; NaN if none.

        It is 1 unless higher risks have more events. On noise, cross-validation often reverses the
        thirds, and that would pass for a finding.
        """
        _, events, at_risk = risk_sets(self.event, self.time, np.ones(len(self.time)))
        members = list(self.members().values())
        shares = np.array([risk_sets(self.event, self.time, 1.0 * m)[2] for m in members]) / at_risk
        excess = np.array([self.event[m].sum() for m in members]) - shares @ events
        spread = events * (at_risk - events) / np.maximum(at_risk - 1, 1)
        covariance = np.diag(shares @ spread) - (shares * spread) @ shares.T
        if (freedom := np.linalg.matrix_rank(covariance, tol=1e-9)) == 0:
            return np.nan
        if excess @ np.unique(self.thirds) <= 0:
            return 1.0
        inverse = np.linalg.pinv(covariance, rcond=1e-9, hermitian=True)
        return float(stats.chi2.sf(excess @ inverse @ excess, freedom))

    def survival(self, members: Mask, times: Sequence[float]) -> list[Figure]:
        """Return Kaplan and Meier's estimates, with Greenwood's intervals on the log-log scale.

        Past the last of these people's times nothing is known, unless none of them was left.
        """
        own, wanted = self.time[members], np.asarray(times, float)
        steps, events, at_risk = risk_sets(self.event[members], own, np.ones(len(own)))
        with np.errstate(divide="ignore", invalid="ignore"):  # at shares of 0 and 1
            logs = step_at(steps, np.cumsum(np.log1p(-events / at_risk)), wanted)
            variances = step_at(steps, np.cumsum(events / at_risk / (at_risk - events)), wanted)
            logs[(wanted > own.max()) & np.isfinite(logs)] = np.nan
            reach = np.exp(stats.norm.ppf((1 + LEVEL) / 2) * np.sqrt(variances) / -logs)
        ends = np.exp([logs, logs * reach, logs / reach]).T
        return [Figure(*each) for each in ends.tolist()]
