"""Where the marks of the page's plots go. The templates draw them as SVG."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

LEFT, RIGHT, TOP, BOTTOM = 48, 424, 40, 172


class Tick(NamedTuple):
    at: float
    text: str


class Scale(NamedTuple):
    """Takes values from `low` to `high` to pixels from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        return round(self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start), 1)

    def marks(self, about: int, least_step: float = 0) -> list[float]:
        step = max(round_step((self.high - self.low) / about), least_step)
        first, last = math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9)
        return [float(f"{count * step:.14g}") for count in range(first, last + 1)]


class Lines(NamedTuple):
    """`series` has, by name, each point's pixels, and then those of any interval's ends."""

    series: dict[str, list[tuple[float, ...]]]
    across: list[Tick]
    up: list[Tick]


def round_step(least: float) -> float:
    """1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least * (1 - 1e-9))


def score_lines(edits: Sequence[int], series: dict[str, list[float]], is_share: bool) -> Lines:
    values = np.concatenate(list(series.values()))
    step = round_step(max(np.ptp(values) / 4, 0.005 if is_share else np.abs(values).max() / 200 or 1))
    low, high = math.floor(values.min() / step) * step, math.ceil(values.max() / step) * step
    across = Scale(0, max(*edits, 1), LEFT, RIGHT)
    up = Scale(min(low, high - step), high, BOTTOM, TOP / 3)
    return Lines(
        {
            name: [(across(count), up(score)) for count, score in zip(edits, scores, strict=True)]
            for name, scores in series.items()
        },
        [Tick(across(count), f"{count:g}") for count in across.marks(8, 1)],
        [Tick(up(score), f"{100 * score:g}%" if is_share else f"{score:g}") for score in up.marks(6, step)],
    )


def calibration_lines(fifths: dict[str, list[dict[str, Any]]]) -> Lines | None:
    """From the calibration table of each version."""
    top = max((max(line["stated"], line["interval"][1]) for lines in fifths.values() for line in lines), default=0)
    if not top:
        return None
    step = round_step(top / 5)
    across, up = (Scale(0, math.ceil(top / step) * step, *ends) for ends in ((LEFT, RIGHT), (BOTTOM, TOP)))
    return Lines(
        {
            name: [
                (across(line["stated"]), up(line["observed"]), *(up(end) for end in line["interval"])) for line in lines
            ]
            for name, lines in fifths.items()
        },
        *([Tick(scale(risk), f"{100 * risk:g}%") for risk in scale.marks(10, step)] for scale in (across, up)),
    )
