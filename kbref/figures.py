"""How scores and limits are put into words."""

import math
from collections.abc import Sequence
from typing import NamedTuple

# Every metric is maximised, so a cost is negated. People are shown the cost itself.
COST = "minus cost per row"
LOG_LOSS = "minus log loss"
RATE_WORDS = {
    "min_recall": "recall of at least",
    "min_precision": "precision of at least",
    "max_alert_rate": "alert rate of at most",
}
METRIC_WORDS = {
    "macro-F1": "weighs missed cases against false alarms, counts every label alike, and is 100% at best",
    "accuracy": "is the share of rows that get the right answer",
    "balanced accuracy": "is the share of cases caught, averaged over the labels",
    "AUC": "is the chance that a case is ranked above another row, where 50% is guessing",
    "average precision": "is the share of cases among the rows ranked as high as a typical case",
    LOG_LOSS: "measures how surprising the outcomes are under the stated risks, and lower is better",
    COST: "prices each answer as you asked, and lower is better",
}


class Shown(NamedTuple):
    """Writes the values of one metric. A `sign` of "+" is for a change."""

    metric: str

    @property
    def is_cost(self) -> bool:
        return self.metric in (COST, LOG_LOSS)

    @property
    def name(self) -> str:
        return self.metric.removeprefix("minus ") if self.is_cost else self.metric

    def __call__(self, value: float, sign: str = "") -> str:
        # A verdict goes by the sign of a change, so a small one must not read as 0. Below 1e-9 it is rounding error.
        digits = -math.floor(math.log10(100 * abs(value))) if sign and 1e-9 < abs(value) < 0.0005 else 1
        return f"{-value:{sign}z.4g}" if self.is_cost else f"{value:{sign}z.{digits}%}"

    def span(self, ends: Sequence[float], sign: str = "", joint: str = "to") -> str:
        return f" {joint} ".join(self(end, sign) for end in sorted(ends, reverse=self.is_cost))


def percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.1%}"


def saving(amount: float) -> str:
    """What an edit does to the total cost."""
    size = f"{abs(amount):,.0f}" if abs(amount) >= 1_000 else f"{abs(amount):.4g}"
    return f"{'lowers' if amount >= 0 else 'raises'} the total cost by {size}"
