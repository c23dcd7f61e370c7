"""Risks and estimates on rows that the fit did not see, with their intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from kbref.data.dataset import Dataset
from kbref.evaluate.forecasts import Errors, Gauge, Outcomes
from kbref.evaluate.labels import observed
from kbref.evaluate.scores import ratio
from kbref.refine.resampling import interval, lots_and_draws

SIDES = ("given", "revised")
# One fit's numbers: as "given", as "revised", and by number of edits, under the most useful ones.
Stated = Mapping[str | int, np.ndarray]


@dataclass(frozen=True, eq=False)
class HeldNumbers:
    """`dataset` has the rows of all the `trials`, one after another. Each of the `groups` is resampled whole.

    Only rows on which both versions give a number are scored, so that neither gains by giving fewer.
    """

    gauge: Gauge
    dataset: Dataset
    trials: Sequence[Stated]
    groups: np.ndarray

    def stated(self, name: str | int) -> np.ndarray:
        def key(trial: Stated) -> str | int:
            return (
                name
                if name in SIDES
                else max(count for count in trial if isinstance(count, int) and count <= int(name))
            )

        return np.concatenate([trial[key(trial)] for trial in self.trials])

    @cached_property
    def actual(self) -> np.ndarray:
        is_unknown = np.isnan(self.stated("given") + self.stated("revised"))
        return np.where(is_unknown, np.nan, observed(self.dataset, self.gauge.label))

    def value(self, name: str | int) -> float:
        return float(self.gauge.score(self._metrics(name)))

    def figures(self, name: str, rows: np.ndarray | slice = slice(None)) -> dict[str, Any]:
        actual = np.full(len(self.actual), np.nan)
        actual[rows], stated = self.actual[rows], self.stated(name)
        is_lacking = np.isnan(stated[rows]) & self.dataset.is_scored[rows]
        found = self.gauge.sums(actual, stated, self.dataset.row_weights).as_json()
        found |= {"auc": float(self._metrics(name, actual)["auc"])} if "auc" in found else {}
        return {"rows": int(np.count_nonzero(~np.isnan(actual))), "unknown": int(is_lacking.sum())} | found

    def _metrics(
        self, name: str | int, actual: np.ndarray | None = None, bootstrap: tuple[np.ndarray, np.ndarray] | None = None
    ) -> dict[str, np.ndarray]:
        """The AUC compares only rows of one fold. Each fold has its own curve, and pooling them would lower it."""
        actual, stated, weights = self.actual if actual is None else actual, self.stated(name), self.dataset.row_weights

        def sums(rows: slice) -> Errors | Outcomes:
            found = self.gauge.sums(
                actual[rows], stated[rows], weights[rows], bootstrap[0][rows] if bootstrap else None
            )
            return found.resampled(bootstrap[1]) if bootstrap else found

        metrics = sums(slice(None)).metrics()
        if "auc" in metrics and len(self.trials) > 1:
            ends = pairwise(accumulate((len(trial["given"]) for trial in self.trials), initial=0))
            folds = [found for start, end in ends if isinstance(found := sums(slice(start, end)), Outcomes)]
            pairs = np.array([fold.counts.sum(-1).prod(-1) for fold in folds])
            leads = np.array([fold.ranking()["auc"] - 0.5 for fold in folds])
            metrics["auc"] = 0.5 + ratio((pairs * leads).sum(0), pairs.sum(0))
        return metrics

    def as_json(self) -> dict[str, Any]:
        return self._json

    @cached_property
    def _json(self) -> dict[str, Any]:
        bootstrap, gauge = lots_and_draws(self.groups), self.gauge
        resampled = {side: gauge.score(self._metrics(side, bootstrap=bootstrap)) for side in SIDES}
        sides = {
            side: self.figures(side) | {"score": self.value(side), "interval": interval(resampled[side]).tolist()}
            for side in SIDES
        }
        gain = self.value("revised") - self.value("given")
        spread = interval(resampled["revised"] - resampled["given"]).tolist()
        return {"label": gauge.label, "metric": gauge.name, **sides, "gain": gain, "gain_interval": spread}
