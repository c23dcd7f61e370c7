"""What a revision maximises: a metric, less a penalty for falling short of a rate. Both are read off a tally."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kbref.data.dataset import Dataset
from kbref.evaluate.evaluation import Evaluation
from kbref.evaluate.scores import tally_of
from kbref.logic.limits import Limits
from kbref.logic.rules import RuleBase
from kbref.objective.chance import Flips, random_flips
from kbref.objective.metrics import Metric, metric_for
from kbref.objective.rates import Rate
from kbref.objective.shares import Shares
from kbref.settings import tuning


@dataclass(frozen=True, eq=False)
class Objective:
    """`penalty_weight` is how much of the metric one unit of shortfall on a rate costs.

    `frozen` is the part of every tally that no edit can change: the rows without outcomes.
    A policy has `shares` to keep, and gives only the first `answers` of the classes; the rest are outcomes.
    """

    name: str
    metric: Metric
    rates: tuple[Rate, ...] = ()
    frozen: np.ndarray | float = 0.0
    penalty_weight: float = 0.0
    shares: Shares | None = None
    answers: int | None = None

    @staticmethod
    def of(limits: Limits, rules: RuleBase, dataset: Dataset) -> "Objective":
        rates = tuple(Rate.of(limit, rules, dataset) for limit in limits.rates)
        objective = Objective(*metric_for(limits, rules, dataset), rates)

        def tally(rows: Dataset) -> np.ndarray:
            return tally_of(rows, Evaluation.of(rules.live, rows.table).answers.labels)

        if dataset.frozen is not None:
            objective = replace(objective, frozen=tally(dataset.take(np.flatnonzero(dataset.frozen))))
        if not dataset.actions:
            return objective
        return replace(objective, shares=Shares.of(limits, dataset, tally(dataset), rates), answers=len(rules.labels))

    def score(self, found: np.ndarray) -> float:
        """The metric alone."""
        return float(self.metric(found[:-1]))

    def by_chance(self, before: np.ndarray, flips: Flips) -> float:
        """The metric to expect if as many rows were flipped at random."""
        return self.score(before + random_flips(before - self.frozen, flips.flows))

    def beyond_chance(self, before: np.ndarray, after: np.ndarray, flips: Flips, row_weight: float) -> float:
        """The most nats that a change may be credited with, given what flipping as many rows at random would gain."""
        by_chance = self.by_chance(before, flips)
        if by_chance <= self.score(before):
            return np.inf
        is_ahead, settings = self.score(after) > by_chance, tuning().evidence
        credit = settings.contrast_credit * flips.contrast(before - self.frozen) / row_weight if is_ahead else 0.0
        # A policy's gain is weighed in standard errors, not in nats, so rows that clearly differ earn all of it.
        return np.inf if self.shares and credit > tuning().policies.clear_contrast else credit

    def rates_reached(self, found: np.ndarray, classes: Sequence[str]) -> list[dict[str, Any]]:
        return [rate.as_json(classes) | {"reached": float(rate.measured(found))} for rate in self.rates]

    def shortfall(self, found: np.ndarray) -> float:
        return sum(max(0.0, -float(rate.slack(found))) for rate in self.rates)

    def excess(self, found: np.ndarray) -> float:
        """How far the actions of a policy are from the shares that they must keep."""
        return float(self.shares.excess(found)) if self.shares else 0.0

    def value(self, found: np.ndarray) -> float:
        drift = self.shares.pull * self.excess(found) if self.shares else 0.0
        return self.score(found) - self.penalty_weight * self.shortfall(found) - drift

    def best_score(self, found: np.ndarray) -> float:
        """The metric if every row had the answer that suits its label best."""
        sizes, answers = found[:-1].sum(1), np.arange(found.shape[1])
        if self.shares:
            answers = replace(self, rates=(), shares=replace(self.shares, pull=0)).utilities(found)[:-1].argmax(1)
        return float(self.metric(sizes[:, None] * np.eye(len(sizes))[answers]))

    def utilities(self, found: np.ndarray) -> np.ndarray:
        """For each label and answer, the slope of the value in one more such row."""
        answers = self.answers or found.shape[1]
        pressed = [rate for rate in self.rates if rate.slack(found) < tuning().evidence.rate_slack]
        # A class that is never answered would make false alarms look free.
        found, sizes = found.copy(), found[:-1].sum(1)
        if not self.shares:
            np.fill_diagonal(found, np.maximum(found.diagonal(), np.maximum(sizes / 4, sizes > 0)))
        step = max(1.0, sizes[sizes > 0].min() / 200)
        slopes = np.zeros((len(found), answers))
        for label in np.flatnonzero(found.sum(1)):
            stack = np.repeat(found[None], answers, axis=0)
            stack[:, label] += step * np.eye(answers, found.shape[1])
            values = self.metric(stack[:, :-1]) + self.penalty_weight * sum(rate.slack(stack) for rate in pressed)
            values = values - self.shares.pull * self.shares.excess(stack) if self.shares else values
            values = values - step * self.shares.shadow[:answers] / sizes.sum() if self.shares else values
            slopes[label] = (values - values.max()) / step
        return slopes


def row_value(utilities: np.ndarray) -> float:
    """What mending one row is typically worth."""
    losses = -np.sort(utilities[:-1], axis=1)[:, (utilities.shape[1] - 1) // 2]
    return float(np.median(losses[losses > 0])) if losses.any() else float(-utilities.min()) or 1.0


def evidence_scale(found: np.ndarray, utilities: np.ndarray) -> float:
    """The nats of evidence that mending a typical row stands for.

    It is the t at which exp(t * gain) has mean 1 when a random row gets a random other answer. A blind
    edit then reaches e nats with a chance below exp(-e), so the best of K needs ln K.
    """
    labels, answers = np.nonzero(found)
    classes = utilities.shape[1]
    unit = row_value(utilities)
    gains = np.clip((utilities[labels] - utilities[labels, answers][:, None]) / unit, -20, 20)
    scales = np.geomspace(*tuning().evidence.row_evidence, 48)
    shares = found[labels, answers] / found.sum()

    def is_too_high(scale: float) -> bool:
        return bool(shares @ (np.exp(scale * gains).sum(1) - 1) / (classes - 1) > 1)

    # The mean is convex in t, and 1 at 0.
    return scales[max(0, bisect_left(scales, True, key=is_too_high) - 1)]
