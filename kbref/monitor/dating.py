"""When a change happened. Only a few windows are tested, and the one that raises an alert may miss its start."""

from typing import Any

import numpy as np
from scipy.special import rel_entr

from kbref.monitor.counting import Windows
from kbref.monitor.testing import Answer
from kbref.settings import tuning


def dated(answer: Answer, periods: list[str], windows: Windows) -> tuple[str | None, dict[str, Any]]:
    """Words for the stretch of periods that stands out most, and its rows and share."""
    question, found, (window, *_) = answer
    tested = windows.names[window], found.at(window + 1)
    if not periods:
        return tested
    usual = found.rates[0] if question.limit is None else question.limit
    own = slice(2, 2 + len(periods))
    rows, weight, hits = (
        np.subtract.outer(sums := np.append(0, part[own].cumsum()), sums).T
        for part in (found.rows, found.weight, np.nan_to_num(found.rates) * found.weight)
    )
    rates = np.divide(hits, weight, out=np.full_like(hits, usual), where=rows > 0).clip(0, 1)
    # A baseline of 0% would make a single row infinitely surprising.
    floor = 1 / (found.rows[0] + 2)
    against = np.clip(usual, floor, 1 - floor)

    def surprise(rows: np.ndarray, rates: np.ndarray) -> np.ndarray:
        is_same_way = (rates - usual) * (found.rates[window + 1] - usual) > 0
        nats = rows * (rel_entr(rates, against) + rel_entr(1 - rates, 1 - against)) / found.design_effect
        return np.where(is_same_way & (rows > 0), nats, 0)

    nats = surprise(rows, rates)
    start, end = np.unravel_index(nats.argmax(), nats.shape)
    if nats.max() < surprise(found.rows, found.rates)[window + 1] + tuning().monitor.dating_margin:
        return tested
    first, last = periods[start], periods[end - 1]
    words = f"in {first}" if first == last else f"since {first}" if end == len(periods) else f"from {first} to {last}"
    return words, {"rows": int(rows[start, end]), "share": float(rates[start, end])}
