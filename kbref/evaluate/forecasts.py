"""How near a stated number, an estimate or a risk, comes to what was observed.

`Errors` and `Outcomes` are sums, so batches add up. With a leading axis they hold many resamples at once.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from kbref.evaluate import scores
from kbref.evaluate.calibration import LEAST_CHANCE
from kbref.evaluate.risk import probabilities
from kbref.figures import NUMBER_METRICS, Shown
from kbref.logic.risks import Curve

# Past this many distinct values, near ones are pooled: in the scores, and in their intervals.
MOST_LEVELS, MOST_LEVELS_RESAMPLED = 100_000, 200
MOST_TOTALS_LISTED = 50
FIFTHS = 5
Z = 1.96


@dataclass(frozen=True, eq=False)
class Errors:
    """Of an estimate. `sums` has the weight, and then the weighted sum of each column that `of` lists."""

    sums: np.ndarray

    @staticmethod
    def of(actual: np.ndarray, stated: np.ndarray, weights: np.ndarray, lots: np.ndarray | None = None) -> "Errors":
        errors, rate = stated - actual, np.maximum(stated, LEAST_CHANCE)
        with np.errstate(all="ignore"):
            deviance = 2 * (np.where(actual == 0, 0, actual * np.log(actual / rate)) - actual + rate)
        columns = 1, errors, np.abs(errors), errors**2, deviance, actual, actual**2
        if lots is None:
            return Errors(np.array([np.sum(weights * column) for column in columns]))
        return Errors(np.stack([np.bincount(lots, weights * column) for column in columns], -1))

    def __add__(self, other: "Errors") -> "Errors":
        return Errors(self.sums + other.sums)

    def resampled(self, draws: np.ndarray) -> "Errors":
        return Errors(draws[:, : len(self.sums)] @ self.sums)

    def metrics(self) -> dict[str, np.ndarray]:
        """The Poisson deviance is NaN where a target is negative."""
        weight, *sums = np.moveaxis(self.sums, -1, 0)
        with np.errstate(all="ignore"):
            bias, mae, squared, deviance, mean, square = (part / weight for part in sums)
            explained = 1 - squared / (square - mean**2)
        return {"rmse": np.sqrt(squared), "mae": mae, "poisson": deviance, "bias": bias, "r2": explained}

    @property
    def rmse(self) -> float:
        return float(self.metrics()["rmse"])

    @property
    def mae(self) -> float:
        return float(self.metrics()["mae"])

    def as_json(self) -> dict[str, Any]:
        return _plain(self.metrics())


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Of a risk or a score. For each of the rising `levels`, `counts` has the cases and then the other rows."""

    levels: np.ndarray
    counts: np.ndarray

    @staticmethod
    def of(actual: np.ndarray, stated: np.ndarray, weights: np.ndarray, lots: np.ndarray | None = None) -> "Outcomes":
        levels, which = np.unique(stated, return_inverse=True)
        if lots is not None and len(levels) > MOST_LEVELS_RESAMPLED:
            which = np.unique(which * MOST_LEVELS_RESAMPLED // len(levels), return_inverse=True)[1]
            levels = np.bincount(which, stated) / np.bincount(which)
        shape = (2, len(levels)) if lots is None else (lots.max(initial=0) + 1, 2, len(levels))
        cells = ((0 if lots is None else 2 * lots) + (actual == 0)) * len(levels) + which
        return Outcomes(levels, np.bincount(cells, weights, np.prod(shape)).reshape(shape))

    def __add__(self, other: "Outcomes") -> "Outcomes":
        levels, counts = np.concatenate([self.levels, other.levels]), np.hstack([self.counts, other.counts])
        if len(levels) > MOST_LEVELS:
            fraction, exponent = np.frexp(levels)
            levels = np.ldexp(fraction.round(4), exponent)
        return Outcomes.of(np.repeat([1, 0], len(levels)), np.tile(levels, 2), counts.ravel())

    def resampled(self, draws: np.ndarray) -> "Outcomes":
        return Outcomes(self.levels, np.tensordot(draws[:, : len(self.counts)], self.counts, 1))

    def under(self, curve: Curve) -> "Outcomes":
        """From a score's totals to its risks."""
        return Outcomes.of(
            np.repeat([1, 0], len(self.levels)), np.tile(probabilities(curve, self.levels), 2), self.counts.ravel()
        )

    def ranking(self) -> dict[str, np.ndarray]:
        """The scores that need only the order of the levels."""
        cases, others = np.moveaxis(self.counts, -2, 0)
        return {"auc": scores.auc(cases, others), "average_precision": scores.average_precision(cases, others)}

    def metrics(self) -> dict[str, np.ndarray]:
        (cases, others), risks = np.moveaxis(self.counts, -2, 0), self.levels.clip(LEAST_CHANCE, 1 - LEAST_CHANCE)
        rows = self.counts.sum((-2, -1))
        return self.ranking() | {
            "brier": scores.ratio(cases @ (1 - risks) ** 2 + others @ risks**2, rows),
            "log_loss": -scores.ratio(cases @ np.log(risks) + others @ np.log1p(-risks), rows),
        }

    def as_json(self) -> dict[str, Any]:
        """`fifths` is the calibration table: equal risks stay together, so it may have fewer than five lines."""
        return _plain(self.metrics()) | {"fifths": self.table(self._shares(FIFTHS), self.levels)}

    def totals(self, curve: Curve | None, row_weight: float = 1) -> list[dict[str, Any]]:
        """For a score, the risk at each total. Where they are too many, in tenths of the rows."""
        edges = self._shares(10) if len(self.levels) > MOST_TOTALS_LISTED else list(range(len(self.levels) + 1))
        return self.table(edges, curve and probabilities(curve, self.levels), row_weight)

    def table(self, edges: list[int], risks: np.ndarray | None, row_weight: float = 1) -> list[dict[str, Any]]:
        lines = []
        for start, end in pairwise(edges):
            each = self.counts[:, start:end].sum(0)
            cases, rows = self.counts[0, start:end].sum(), each.sum()
            if rows:
                ends = [float(scores.wilson(cases / row_weight, rows / row_weight, z).clip(0, 1)) for z in (-Z, Z)]
                stated = None if risks is None else float(each @ risks[start:end] / rows)
                figures = {
                    "from": self.levels[start],
                    "to": self.levels[end - 1],
                    "rows": rows,
                    "observed": cases / rows,
                }
                lines.append(_plain(figures) | {"stated": stated, "interval": ends})
        return lines

    def _shares(self, parts: int) -> list[int]:
        """Indexes into the levels that cut the rows into about equal parts."""
        rows = self.counts.sum(0)
        part = ((rows.cumsum() - rows / 2) / (rows.sum() or 1) * parts).astype(int)
        return [0, *(np.flatnonzero(np.diff(part)) + 1).tolist(), len(rows)]


class Gauge(NamedTuple):
    """One metric, for the risk of a label or, without one, for the estimate."""

    label: str | None
    metric: str

    def sums(
        self, actual: np.ndarray, stated: np.ndarray, weights: np.ndarray, lots: np.ndarray | None = None
    ) -> Errors | Outcomes:
        """Rows where either number is unknown are left out."""
        known = ~np.isnan(actual + stated)
        kind = Errors if self.label is None else Outcomes
        return kind.of(actual[known], stated[known], weights[known], None if lots is None else lots[known])

    @property
    def name(self) -> str:
        return NUMBER_METRICS[self.metric]

    def score(self, metrics: dict[str, np.ndarray]) -> np.ndarray:
        """Higher is always better, so an error is negated."""
        return metrics[self.metric] * (-1 if Shown(self.name).is_cost else 1)


def _plain(figures: dict[str, Any]) -> dict[str, Any]:
    return {name: float(value) if np.isfinite(value) else None for name, value in figures.items()}
