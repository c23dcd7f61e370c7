"""The thresholds by which rules turn a value into answers, and the loss of a value that only those answers judge."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kbref.data.dataset import UNLABELLED, Dataset
from kbref.evaluate.evaluation import Evaluation
from kbref.evaluate.facts import Facts
from kbref.evaluate.scores import tally_of
from kbref.logic.conditions import FALSE, TRUE, Atom, Compare, Condition, as_cut, conjunction, map_atoms, with_threshold
from kbref.logic.expressions import Arithmetic, Expression, Number
from kbref.logic.rules import Rule, RuleBase
from kbref.objective.constraints import Constraints
from kbref.objective.objective import Objective, evidence_scale, row_value
from kbref.objective.prices import Prices
from kbref.search.cuts import best_cut
from kbref.search.values.losses import Logistic, Loss
from kbref.settings import tuning


class Band(NamedTuple):
    """The rows at the threshold lie above it unless it `is_strict`. `room` is None where it cannot move."""

    threshold: float
    is_strict: bool
    tests: tuple[Compare, ...]
    room: tuple[float, float] | None

    def above(self, values: np.ndarray, threshold: float | None = None) -> np.ndarray:
        threshold = self.threshold if threshold is None else threshold
        return values > threshold if self.is_strict else values >= threshold

    def best(self, values: np.ndarray, gains: np.ndarray) -> float:
        """`gains` says what each row adds by lying above the threshold."""
        found = self.room and best_cut(values, gains, ">" if self.is_strict else ">=", self.room)
        return found if isinstance(found, float) else self.threshold

    def in_step(self, before: np.ndarray, values: np.ndarray) -> float:
        """The threshold that leaves most nearly as many rows above it as before."""
        gains = np.where(np.argsort(np.argsort(-values)) < np.count_nonzero(self.above(before)), 1.0, -1.0)
        found = self.best(values, gains)
        return found if gains @ self.above(values, found) > gains @ self.above(values) else self.threshold


def measured(test: Compare) -> tuple[Expression, str, Number]:
    """Two measures are compared by their difference."""
    return as_cut(test) or (Arithmetic(test.left, (("-", test.right),)), test.operator, Number(0.0))


def bands_of(rules: RuleBase, aim: Expression, constraints: Constraints) -> list[Band]:
    """From the lowest up."""
    found: dict[tuple[float, bool], Band] = {}
    for rule in rules.live.rules:
        for test in rule.atoms:
            if isinstance(test, Compare) and (cut := measured(test))[0] == aim:
                key = cut[2].value, cut[1] in (">", "<=")
                band = found.get(key, Band(*key, (), (-np.inf, np.inf)))
                low, high = constraints.bounds(rule.head, aim)
                can_move = (
                    as_cut(test) and not (rule.locked or cut[2].label) and constraints.allows_kind("move_threshold")
                )
                room = (max(band.room[0], low), min(band.room[1], high)) if band.room and can_move else None
                found[key] = band._replace(tests=(*band.tests, test), room=room)
    return [found[key] for key in sorted(found)]


def with_bands_at(rules: RuleBase, moved: Mapping[Band, float]) -> RuleBase:
    changed = {band: at for band, at in moved.items() if at != band.threshold}
    return _with_tests(
        rules, {test: with_threshold(test, Number(at)) for band, at in changed.items() for test in band.tests}
    )


def _with_tests(rules: RuleBase, new: Mapping[Atom, Condition]) -> RuleBase:
    def changed(rule: Rule) -> Rule:
        return replace(rule, body=conjunction([map_atoms(rule.body, lambda atom: new.get(atom, atom))]))

    return replace(rules, rules=tuple(changed(rule) if new.keys() & rule.atoms else rule for rule in rules.rules))


class Answered(Loss):
    """What the answers lose, with each band where it does best if moving it there pays.

    Its slopes are those of a logistic loss on the band that would suit each row best.
    """

    def __init__(
        self, rules: RuleBase, bands: list[Band], dataset: Dataset, facts: Facts, objective: Objective, prices: Prices
    ) -> None:
        self._bands, self._objective, self._prices, self._dataset = bands, objective, prices, dataset
        self._answers = np.column_stack([_answers_between(rules, bands, at, facts) for at in range(len(bands) + 1)])
        self._thresholds = [band.threshold for band in bands]
        self._price = prices.place + tuning().evidence.count_price
        self._weigh(tally_of(dataset, Evaluation(rules, facts).answers.labels))
        is_labelled = dataset.labels != UNLABELLED
        # Where several bands would suit a row equally, its target is the middle of them.
        suits = self._worth >= self._worth.max(1, keepdims=True) - 1e-12
        self.target = suits @ np.linspace(0, 1, len(bands) + 1) / suits.sum(1)
        self.weights = (is_labelled & ~suits.all(1)) / prices.dataset.row_weight
        self._smooth = Logistic(self.target, self.weights)

    @property
    def smooth(self) -> Logistic:
        return self._smooth

    def at(self, values: np.ndarray) -> "Answered":
        other = copy(self)
        other._smooth, other._thresholds = self._smooth.at(values), list(self.placed(values).values())
        return other

    def placed(self, values: np.ndarray) -> dict[Band, float]:
        found = {}
        for band, gains in zip(self._bands, self._gains.T, strict=True):
            is_moved = self._best_gain(band, values, gains) > gains @ band.above(values)
            found[band] = band.best(values, gains * 1e3) if is_moved else band.threshold
        return found

    def rows(self, values: np.ndarray) -> np.ndarray:
        above = [band.above(values, at) for band, at in zip(self._bands, self._thresholds, strict=True)]
        return np.asarray(-(self._gains * np.column_stack(above)).sum(1))

    def total(self, values: np.ndarray) -> float:
        if not np.isfinite(values).all():
            return np.inf
        pairs = zip(self._bands, self._gains.T, strict=True)
        return -sum(
            max(float(gains @ band.above(values)), self._best_gain(band, values, gains)) for band, gains in pairs
        )

    def newton(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._smooth.newton(values)

    def absorbed(self, values: np.ndarray) -> list[np.ndarray]:
        return self._smooth.absorbed(values)

    def pays(self, before: np.ndarray, after: np.ndarray, price: float) -> bool:
        """Flipping answers at random can raise a metric, but cannot sort the rows better."""
        gains = self.at(before).rows(before) - self.at(after).rows(after)
        hurdle = float(self._prices.hurdle(price, np.sqrt(gains @ gains * self._dataset.design_effect)))
        sorts_better = self._smooth.pays(before, after, tuning().values.share_for_sorting * price)
        return sorts_better and super().pays(before, after, hurdle)

    def _weigh(self, tally: np.ndarray) -> None:
        settings, dataset, utilities = tuning().evidence, self._dataset, self._objective.utilities(tally)
        evidence = max(evidence_scale(tally, utilities), settings.least_row_evidence)
        nats = utilities * evidence / row_value(utilities) / self._prices.dataset.row_weight
        self._worth = nats[dataset.labels[:, None], self._answers] * dataset.row_weights[:, None]
        self._gains = np.diff(self._worth)
        self.least_gain = -settings.least_share_of_loss * float(np.sum(nats * tally[:, : nats.shape[1]]))

    def _best_gain(self, band: Band, values: np.ndarray, gains: np.ndarray) -> float:
        """Of the band in its best place, less the price of moving it."""
        if band.room is None:
            return -np.inf
        totals, which = np.unique(values, return_inverse=True)
        from_each = np.cumsum(np.bincount(which, gains)[::-1])[::-1]
        return float(from_each[(totals >= band.room[0]) & (totals <= band.room[1])].max(initial=-np.inf)) - self._price


def _answers_between(rules: RuleBase, bands: list[Band], passed: int, facts: Facts) -> np.ndarray:
    """Each row's answer if its value lay above this many of the bands."""
    forced: dict[Atom, Condition] = {
        test: TRUE if (measured(test)[1][0] == ">") == (at < passed) else FALSE
        for at, band in enumerate(bands)
        for test in band.tests
    }
    return Evaluation(_with_tests(rules, forced), facts).answers.labels
