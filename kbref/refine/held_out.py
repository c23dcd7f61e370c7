"""Scores on rows that neither training nor the choice of edits saw, with their intervals."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import Any

import numpy as np

from kbref.analysis.forecasting import Forecaster
from kbref.data.dataset import UNLABELLED, Dataset
from kbref.errors import InputError
from kbref.evaluate import scores
from kbref.evaluate.evaluation import Evaluation
from kbref.evaluate.facts import Facts
from kbref.evaluate.forecasts import Gauge
from kbref.evaluate.scores import Scores, tally, tally_of
from kbref.logic.edits import Edit
from kbref.logic.rules import RuleBase
from kbref.objective.chance import flip_counts, random_flips
from kbref.objective.objective import Objective
from kbref.refine.held_numbers import HeldNumbers, Stated
from kbref.refine.outcomes import without_outcomes
from kbref.refine.resampling import CONFIDENCE, RESAMPLES, interval, lots_and_draws

# The bootstrap keeps this many cells of confusion matrices at most, but never draws fewer resamples than this.
MOST_CELLS, LEAST_RESAMPLES = 4_000_000, 50


@dataclass(frozen=True, eq=False)
class Trial:
    """One fit's edits, and its answers on other rows. Each map has "given" and "revised"; `answers` may have "network".

    `path` has, by number of edits, the answers under the most useful ones.
    `numbers` has the estimates, or the risks of each label. A file that gives only numbers has no answers.
    """

    edits: Sequence[Edit]
    answers: dict[str, np.ndarray]
    undecided: dict[str, np.ndarray]
    probabilities: dict[str, np.ndarray]
    path: dict[int, np.ndarray] = field(default_factory=dict)
    numbers: dict[str | None, Stated] = field(default_factory=dict)

    def with_numbers(
        self, forecaster: Forecaster, versions: Mapping[str | int, RuleBase], gauges: Sequence[Gauge], facts: Facts
    ) -> "Trial":
        """What each of the versions states on the rows of `facts`."""
        ready = {name: forecaster.calibrated(rules) for name, rules in versions.items()} if gauges else {}
        numbers: dict[str | None, Stated] = {
            label: {name: forecaster.stated(rules, label, facts) for name, rules in ready.items()}
            for label, _ in gauges
        }
        return replace(self, numbers=numbers)

    @staticmethod
    def of(edits: Sequence[Edit], given: Evaluation, revised: Evaluation) -> "Trial":
        sides = {"given": given, "revised": revised} if given.rules.answer_heads and revised.rules.answer_heads else {}
        return Trial(
            edits,
            {name: side.answers.labels for name, side in sides.items()},
            {name: side.answers.in_doubt for name, side in sides.items()},
            {name: side.probabilities for name, side in sides.items() if side.probabilities is not None},
        )


@dataclass(frozen=True, eq=False)
class HeldOut:
    """`dataset` and `answers` hold the rows of all the trials, one after another.

    `resampled` has each version's confusion matrices under a bootstrap. `numbers` has the same for each risk or
    estimate, and the `lead` is the one of them, if any, by which the revision is judged before its answers.
    """

    description: str
    dataset: Dataset
    trials: Sequence[Trial]
    objective: Objective
    answers: dict[str, np.ndarray]
    resampled: dict[str, np.ndarray]
    numbers: Sequence[HeldNumbers] = ()
    lead: HeldNumbers | None = None

    @staticmethod
    def of(
        description: str,
        dataset: Dataset,
        trials: Sequence[Trial],
        groups: np.ndarray,
        objective: Objective,
        gauges: Sequence[Gauge] = (),
        lead: Gauge | None = None,
    ) -> "HeldOut":
        """Rows with one of the `groups` are not independent, and are resampled together."""
        answers = _joined([trial.answers for trial in trials])
        description += ", rows with outcomes only" * bool(without_outcomes(dataset).any())
        numbers = [
            HeldNumbers(
                lead if lead and lead.label == gauge.label else gauge,
                dataset,
                [trial.numbers[gauge.label] for trial in trials],
                groups,
            )
            for gauge in gauges
        ]
        first = next((own for own in numbers if own.gauge == lead), None)
        if first and np.isnan(first.actual).all():
            raise InputError(
                f"{dataset.table.source}: the rules give a number on none of the rows that could score them"
            )
        return HeldOut(
            description, dataset, trials, objective, answers, _bootstrap(dataset, answers, groups), numbers, first
        )

    def scores(self, name: str) -> Scores:
        """Of "given", "revised" or, where every trial had one, "network"."""
        undecided = _joined([trial.undecided for trial in self.trials]).get(name)
        chances = _joined([trial.probabilities for trial in self.trials]).get(name)
        return Scores.of(self.dataset, self.answers[name], undecided, chances)

    def tally(self, name: str) -> np.ndarray:
        return tally_of(self.dataset, self.answers[name])

    def value(self, name: str) -> float:
        """By the metric that the revision is judged by."""
        return self.lead.value(name) if self.lead else self.objective.score(self.tally(name))

    def value_with(self, edits: int) -> float:
        return self.lead.value(edits) if self.lead else self.objective.score(self.tally_with(edits))

    def tally_with(self, edits: int) -> np.ndarray:
        """Each trial keeps as many of its own most useful edits as this allows."""
        answers = [trial.path[max(count for count in trial.path if count <= edits)] for trial in self.trials]
        return tally_of(self.dataset, np.concatenate(answers))

    @property
    def fidelity(self) -> float | None:
        """The share of rows on which the revised rules answer as the network does."""
        return float(np.mean(self.answers["network"] == self.answers["revised"])) if "network" in self.answers else None

    def interval(self, name: str, statistic: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The two ends for a statistic of a stack of confusion matrices."""
        return interval(statistic(self.resampled[name]))

    def subgroups(self, name: str) -> dict[str, dict[str, Any]]:
        """For each value of a column, the scores as given and as revised."""
        codes, levels = self.dataset.table.column(name).categories()
        found = {}
        for code in np.unique(codes[self.dataset.labels != UNLABELLED]):
            rows = np.flatnonzero(codes == code)
            found[levels[code] if code >= 0 else "(missing)"] = {
                side: (Scores.of(self.dataset.take(rows), self.answers[side][rows]).as_json() if self.answers else {})
                | (self.lead.figures(side, rows) if self.lead else {})
                for side in ("given", "revised")
            }
        return found

    def as_json(self) -> dict[str, Any]:
        """Under a lead, its figures stand in front, and those of the answers alone are under "answers"."""
        own = self._of_answers() if self.answers else {}
        risks = {found.gauge.label: found.as_json() for found in self.numbers if found.gauge.label is not None}
        if self.lead:
            lead, rows = self.lead.as_json(), int(np.count_nonzero(without_outcomes(self.dataset)))
            sides = {side: own.get(side, {}) | lead[side] for side in ("given", "revised")}
            plain = {"from": self.description, "fidelity": None, "rows_without_outcomes": rows}
            own = plain | lead | sides | ({"answers": own} if own else {})
        return own | ({"risks": risks} if risks else {})

    def _of_answers(self) -> dict[str, Any]:
        result: dict[str, Any] = {"from": self.description, "metric": self.objective.name, "fidelity": self.fidelity}
        for name in self.answers:
            result[name] = self.scores(name).as_json() | {
                "score": self.objective.score(self.tally(name)),
                "interval": self._score_interval(name, self.objective.metric),
            }
            if not self.dataset.actions:
                result[name]["accuracy_interval"] = self._score_interval(name, scores.accuracy)
        dataset, given, classes = self.dataset, self.answers["given"], len(self.dataset.classes)
        known = dataset.row_weights * (dataset.labels != UNLABELLED)
        flips = flip_counts(given, self.answers["revised"], known, classes)
        by_chance = random_flips(self.tally("given")[:-1], flips)
        # Leaving out the rows without outcomes would overstate the change, so there the rules count as right.
        assumed = np.bincount(given, dataset.row_weights * without_outcomes(dataset), classes)
        right = np.diag(assumed * (dataset.class_sizes > 0))
        rows = int(np.count_nonzero(without_outcomes(dataset)))
        return (
            result | self._gain(right) | {"beyond_chance": self._gain(right, by_chance), "rows_without_outcomes": rows}
        )

    def _gain(self, both: np.ndarray, head_start: np.ndarray | float = 0) -> dict[str, Any]:
        """The change in the metric, after adding `both` to both confusion matrices and `head_start` to the first."""

        def change(given: np.ndarray, revised: np.ndarray) -> np.ndarray:
            metric = self.objective.metric
            return metric(revised + both) - metric(np.maximum(given + both + head_start, 0))

        return {
            "gain": float(change(self.tally("given")[:-1], self.tally("revised")[:-1])),
            "gain_interval": interval(change(self.resampled["given"], self.resampled["revised"])).tolist(),
        }

    def _score_interval(self, name: str, statistic: Callable[[np.ndarray], np.ndarray]) -> list[float]:
        """A full score on a few rows is as uncertain as any other, though no resample of them shows it."""
        ends, score = self.interval(name, statistic), statistic(self.tally(name)[:-1])
        if score == 1:
            ends = widened(score, ends, self.dataset.class_sizes.sum())[1:]
        return ends.tolist()


def widened(shares: np.ndarray, ends: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Shares with their bootstrap intervals, made as wide as Wilson's: a bootstrap of 14 out of 14 shows no doubt."""
    z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
    low, high = (scores.wilson(shares * rows, rows, sign * z) for sign in (-1, 1))
    return np.stack([shares, np.minimum(ends[0], low).clip(0), np.maximum(ends[1], high).clip(max=1)], -1)


def _joined(parts: Sequence[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    names = [name for name in ("given", "network", "revised") if all(name in part for part in parts)]
    return {name: np.concatenate([part[name] for part in parts]) for name in names}


def _bootstrap(dataset: Dataset, answers: dict[str, np.ndarray], groups: np.ndarray) -> dict[str, np.ndarray]:
    classes, weights = len(dataset.classes), dataset.row_weights
    lots, draws = lots_and_draws(groups, max(LEAST_RESAMPLES, min(RESAMPLES, MOST_CELLS // classes**2)))
    members = np.split(np.argsort(lots, kind="stable"), np.cumsum(np.bincount(lots))[:-1])
    return {
        name: np.tensordot(
            draws, [tally(dataset.labels[rows], own[rows], weights[rows], classes)[:-1] for rows in members], 1
        )
        for name, own in answers.items()
    }
