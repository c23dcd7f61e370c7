"""Floors on recall and precision, and caps on the alert rate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kbref.data.dataset import Dataset
from kbref.errors import InputError
from kbref.evaluate import scores
from kbref.evaluate.labels import find_action, find_label
from kbref.logic.limits import RateLimit
from kbref.logic.rules import RuleBase
from kbref.settings import tuning


@dataclass(frozen=True)
class Rate:
    """A limit on the answer `label`, which should catch the rows of the class `cases`: its own, or a policy's risk.

    `row_weight` is the weight that counts as one independent row.
    `optimism` is by how many rows the rules look better on the rows that they were chosen on.
    """

    limit: RateLimit
    label: int
    cases: int
    row_weight: float = 1.0
    optimism: float = 0.0

    @staticmethod
    def of(limit: RateLimit, rules: RuleBase, dataset: Dataset) -> "Rate":
        if limit.label is None and len({label for label, _ in rules.classes}) > 1:
            raise InputError(f"there are several classes, so {limit.word} needs one: LABEL={limit.rate:g}")
        if dataset.actions:
            label = 0 if limit.label is None else find_action(limit.label, dataset.classes, dataset.actions, limit.word)
            return Rate(limit, label, dataset.risk, dataset.row_weight)
        label = 0 if limit.label is None else find_label(limit.label, dataset.classes, limit.word)
        return Rate(limit, label, label, dataset.row_weight)

    def counts(self, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.limit.word == "max_alert_rate":
            return found[..., self.label].sum(-1), found.sum((-2, -1))
        among = found[..., self.cases, :] if self.limit.word == "min_recall" else found[..., :-1, self.label]
        return found[..., self.cases, self.label], among.sum(-1)

    def measured(self, found: np.ndarray) -> np.ndarray:
        return scores.ratio(*self.counts(found))

    def lead(self, fitted: np.ndarray, held_out: np.ndarray) -> float:
        """By how many rows a model does better on its own rows than on others."""
        gap = self.sign * (self.measured(fitted) - self.measured(held_out))
        return max(0.0, float(gap * self.counts(fitted)[1]))

    def assured(self, found: np.ndarray) -> np.ndarray:
        """The end of the Wilson interval that lies toward the limit."""
        hits, rows = (part / self.row_weight for part in self.counts(found))
        hits = np.clip(hits - self.sign * self.optimism, 0, rows)
        return scores.wilson(hits, rows, -self.sign * tuning().evidence.rate_margin)

    @property
    def sign(self) -> int:
        return -1 if self.limit.word == "max_alert_rate" else 1

    def slack(self, found: np.ndarray) -> np.ndarray:
        return self.sign * (self.assured(found) - self.limit.rate)

    def as_json(self, classes: Sequence[str]) -> dict[str, Any]:
        return {"limit": self.limit.word, "label": classes[self.label], "asked": self.limit.rate}


def is_met(word: str, asked: float, reached: float) -> bool:
    """As measured, with no margin but for rounding."""
    return (asked - reached if word == "max_alert_rate" else reached - asked) >= -1e-12
