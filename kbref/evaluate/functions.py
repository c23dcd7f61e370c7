"""Arithmetic and functions on columns of numbers. NaN is the unknown, and spreads through all but `coalesce`."""

from collections.abc import Callable
from functools import reduce

import numpy as np

MILLISECONDS = 86_400_000


def _divided(dividend: np.ndarray, divisor: np.ndarray) -> np.ndarray:
    quotient = dividend / divisor
    quotient[divisor == 0] = np.nan
    return quotient


def _rounded(values: np.ndarray, digits: np.ndarray | int = 0) -> np.ndarray:
    """A half goes away from zero, as on paper. 2.675 is stored a hair short of itself, which must not count."""
    scale = 10.0**digits
    return np.sign(values) * np.floor(np.abs(values) * scale + (0.5 + 1e-9)) / scale + 0.0


def _milliseconds(days: np.ndarray) -> np.ndarray:
    """A time is stored as a fraction of a day, so 13:00 may lie a hair before the hour."""
    return np.rint(days * MILLISECONDS)


def _month(days: np.ndarray) -> np.ndarray:
    known = np.isfinite(days)
    whole = (_milliseconds(np.where(known, days, 0)) // MILLISECONDS).astype("datetime64[D]")
    return np.where(known, whole.astype("datetime64[M]").astype(np.int64) % 12 + 1, np.nan)


OPERATIONS: dict[str, Callable[..., np.ndarray]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": _divided,
    "abs": np.abs,
    "min": lambda *parts: reduce(np.minimum, parts),
    "max": lambda *parts: reduce(np.maximum, parts),
    "log": lambda values: np.log(np.where(values > 0, values, np.nan)),
    "round": _rounded,
    "coalesce": lambda *parts: reduce(lambda found, other: np.where(np.isnan(found), other, found), parts),
    "hour": lambda days: _milliseconds(days) // 3_600_000 % 24,
    # 1 January 1970 was a Thursday, and Monday is 1.
    "weekday": lambda days: (_milliseconds(days) // MILLISECONDS + 3) % 7 + 1,
    "month": _month,
}
