"""How scores and limits are put into words."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

# Every metric is maximised, so a cost is negated. People are shown the cost itself.
COST = "minus cost per row"
LOG_LOSS = "minus log loss"
RISK_METRICS = {"auc": "AUC", "average_precision": "average precision", "log_loss": LOG_LOSS}
ESTIMATE_METRICS = {"rmse": "minus RMSE", "mae": "minus MAE", "poisson": "minus Poisson deviance"}
NUMBER_METRICS = RISK_METRICS | ESTIMATE_METRICS
# The headings of the figures for a risk or an estimate, in the order that they are shown.
NUMBER_COLUMNS = {key: name.removeprefix("minus ") for key, name in NUMBER_METRICS.items()}
NUMBER_COLUMNS |= {"brier": "Brier score", "bias": "mean error", "r2": "R²"}
RATE_WORDS = {
    "min_recall": "recall of at least",
    "min_precision": "precision of at least",
    "max_alert_rate": "alert rate of at most",
}
PERIODS = ("day", "week", "month", "quarter", "year")
# The kinds of check that `monitor` shows under each heading.
MONITOR_SECTIONS = {
    "Limits": ("limit",),
    "Answers": ("answer", "recall", "undecided", "value", "risk", "error", "bias"),
    "Rules": ("volume", "precision"),
    "Inputs": ("blank", "drift"),
}
METRIC_WORDS = {
    "macro-F1": "weighs missed cases against false alarms, counts every label alike, and is 100% at best",
    "accuracy": "is the share of rows that get the right answer",
    "balanced accuracy": "is the share of cases caught, averaged over the labels",
    "AUC": "is the chance that a case is ranked above another row, where 50% is guessing",
    "average precision": "is the share of cases among the rows ranked as high as a typical case",
    LOG_LOSS: "measures how surprising the outcomes are under the stated risks, and lower is better",
    "minus RMSE": "is the typical error, in the target's own units, with large errors counting more",
    "minus MAE": "is the average error, in the target's own units",
    "minus Poisson deviance": "is the error of an estimated count, and lower is better",
    COST: "prices each answer as you asked, and lower is better",
}


class Shown(NamedTuple):
    """Writes the values of one metric. A `sign` of "+" is for a change."""

    metric: str

    @property
    def is_cost(self) -> bool:
        return self.metric in (COST, LOG_LOSS, *ESTIMATE_METRICS.values())

    @property
    def name(self) -> str:
        return self.metric.removeprefix("minus ") if self.is_cost else self.metric

    def __call__(self, value: float, sign: str = "") -> str:
        return amount(-value, sign) if self.is_cost else points(value) if sign else f"{value:z.1%}"

    def span(self, ends: Sequence[float], sign: str = "", joint: str = "to") -> str:
        first, last = (self(end, sign) for end in sorted(ends, reverse=self.is_cost))
        return f"{first.removesuffix(' points')} {joint} {last}"


def points(change: float) -> str:
    """A change in a percentage."""
    # A verdict goes by the sign of a change, so a small one must not read as 0. Below 1e-9 it is rounding error.
    digits = -math.floor(math.log10(100 * abs(change))) if 1e-9 < abs(change) < 0.0005 else 1
    return f"{100 * change:+z.{digits}f} points"


def percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.1%}"


def amount(value: float, sign: str = "") -> str:
    """To four digits, but a large one whole."""
    return f"{value:{sign},.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:{sign}z.4g}"


def number_columns(versions: Collection[Mapping[str, Any]], metric: str | None) -> list[str]:
    """The keys of the figures that all these versions have. The Poisson deviance only suits those who ask for it."""
    keys = [key for key in NUMBER_COLUMNS if all(own.get(key) is not None for own in versions)]
    return [key for key in keys if key != "poisson" or metric == ESTIMATE_METRICS[key]]


def figure(key: str, value: float) -> str:
    """One of `NUMBER_COLUMNS`."""
    return percent(value) if key in ("auc", "average_precision", "r2") else amount(value)


def stretch(line: Mapping[str, float]) -> str:
    """The totals that a line of a risk table stands for."""
    return " to ".join(dict.fromkeys(amount(line[end]) for end in ("from", "to")))


def number_effect(moved: int, metric: str | None, gain: float | None) -> str:
    """What an edit does to a score or an estimate."""
    what = "estimate" if metric in ESTIMATE_METRICS.values() else "number" if metric is None else "risk"
    words = f"shifts the {what} on {moved:,} row{'s' * (moved != 1)}"
    return words if metric is None or gain is None else f"{words}: {Shown(metric).name} {Shown(metric)(gain, '+')}"


def plain_number(number: float | None) -> str:
    """With enough digits to check a sum by hand, but no trace of floating point."""
    return "unknown" if number is None else f"{number:z.{6 if abs(number) < 1e4 else 10}g}"


def saving(amount: float) -> str:
    """What an edit does to the total cost."""
    size = f"{abs(amount):,.0f}" if abs(amount) >= 1_000 else f"{abs(amount):.4g}"
    return f"{'lowers' if amount >= 0 else 'raises'} the total cost by {size}"
