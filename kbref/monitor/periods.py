"""Splits the new rows by time."""

from typing import NamedTuple

import numpy as np

from kbref.data.column import Column
from kbref.errors import InputError
from kbref.figures import PERIODS, plain_number
from kbref.settings import tuning

MOST_PERIODS = 1_000
FURTHEST_DAY = 3_000_000


class Periods(NamedTuple):
    """`of_rows` indexes `names`, which run from the earliest. A row without a time has the index past the last."""

    names: list[str]
    of_rows: np.ndarray

    @staticmethod
    def of(column: Column, unit: str | None = None) -> "Periods":
        if unit is not None and unit not in PERIODS:
            raise InputError(f"unknown period {unit!r}; use one of {', '.join(PERIODS)}")
        if column.missing().all():
            raise InputError(f"column {column.name!r} holds no time")
        if column.type.kind == "date":
            found = _of_dates(column.numbers(), unit)
        elif unit is not None:
            raise InputError(f"a period of a {unit} needs dates, and column {column.name!r} holds none")
        else:
            found = _of_values(column)
        if len(found.names) > MOST_PERIODS:
            raise InputError(
                f"column {column.name!r} gives {len(found.names):,} periods; {MOST_PERIODS:,} are the most"
            )
        return found


def _of_dates(days: np.ndarray, unit: str | None) -> Periods:
    known = np.abs(days) < FURTHEST_DAY
    dates, which = np.unique(np.floor(days[known]).astype(np.int64).astype("datetime64[D]"), return_inverse=True)
    for each in [unit] if unit else PERIODS:
        starts, places = np.unique(_starts(dates, each), return_inverse=True)
        if len(starts) <= tuning().monitor.most_periods:
            break
    of_rows = np.full(len(days), len(starts))
    of_rows[known] = places[which]
    return Periods([_name(start, each) for start in starts], of_rows)


def _starts(dates: np.ndarray, unit: str) -> np.ndarray:
    if unit == "week":
        # Day 0 was a Thursday, and a week starts on Monday.
        return np.asarray(dates - (dates.astype(np.int64) + 3) % 7)
    starts = dates.astype(f"datetime64[{'M' if unit in ('month', 'quarter') else unit[0].upper()}]")
    return starts - starts.astype(np.int64) % 3 if unit == "quarter" else starts


def _name(start: np.datetime64, unit: str) -> str:
    if unit == "quarter":
        return f"{start.astype('datetime64[Y]')} Q{start.astype(np.int64) % 12 // 3 + 1}"
    return f"week of {start}" if unit == "week" else str(start)


def _of_values(column: Column) -> Periods:
    """Each value is a period, as with 2025-03 or a batch number. Many numbers are split into equal stretches."""
    codes, levels = column.categories()
    most = tuning().monitor.most_periods
    if column.type.kind != "number":
        return Periods(list(levels), np.where(codes < 0, len(levels), codes))
    numbers = column.numbers()
    known = np.isfinite(numbers)
    starts = np.unique(numbers[known])
    prefix = "from " * (len(starts) > 2 * most)
    if prefix:
        starts = np.unique(np.quantile(numbers[known], np.arange(most // 2) / (most // 2), method="lower"))
    of_rows = np.where(known, np.searchsorted(starts, numbers, "right") - 1, len(starts))
    return Periods([prefix + plain_number(start) for start in starts], of_rows)
