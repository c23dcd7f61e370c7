"""Estimates what a change to a value would gain, from the slopes of the loss, so that few need be tried."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kbref.logic.conditions import Condition
from kbref.logic.expressions import Number
from kbref.logic.values import Cases
from kbref.search.values.knobs import constants, is_arithmetic
from kbref.search.values.losses import Loss
from kbref.search.values.materials import Materials
from kbref.search.values.reshaping import Swaps
from kbref.search.values.trace import Trace, unshared
from kbref.search.values.tuner import Tuner
from kbref.settings import tuning


class Proposal(NamedTuple):
    """`worth` is the estimated gain less a rough price."""

    worth: float
    swaps: Swaps


class Screen:
    """`basis` has the changes to the output that cost nothing: those of the free numbers, and of a score's curve."""

    def __init__(self, trace: Trace, loss: Loss, tuner: Tuner, materials: Materials) -> None:
        self.trace, self.loss, self.tuner, self.materials = trace, loss, tuner, materials
        self.knobs, self.prices = tuner.knobs, materials.pool.prices
        self._pull, self._curvature = loss.scouting(trace.output)
        self.basis = tuner.basis(trace, loss, tuner.knobs.free(trace, constants))
        self._pull = self._pull - self._curvature * (self.basis @ (self._pull @ self.basis))
        self.total = loss.total(trace.output)
        self.number_price = self.prices.place + tuning().values.number_price

    @cached_property
    def cases(self) -> list[tuple[int, Cases]]:
        trace = self.trace
        return [
            (at, part) for at, part in enumerate(trace.parts) if isinstance(part, Cases) and is_arithmetic(trace, at)
        ]

    def may_grow(self, at: int) -> bool:
        """A new item counts as one edit, so under a cap on edits it would come to hold all the others."""
        trace, knobs = self.trace, self.knobs
        values = cases.operands if isinstance(cases := trace.parts[at], Cases) else ()
        is_new = values and all(isinstance(value, Number) and not knobs.origin(value) for value in values)
        return knobs.constraints.limits.max_edits is None or not is_new

    def best_tests(
        self,
        change: np.ndarray,
        among: set[object] | None = None,
        barred: set[object] | None = None,
        is_narrowing: bool = False,
    ) -> Iterator[tuple[float, float, Condition]]:
        """The conditions under which a multiple of this change gains most beyond their price, with the multiple.

        In narrowing, the change is made whole, and where the condition does not hold.
        """
        pool, rows = self.materials.pool, np.flatnonzero(change)
        if not (pool.conditions and len(rows)):
            return
        size = float(np.sqrt(self._curvature @ change**2)) or 1.0
        weighted = self._curvature[rows] * change[rows] / size
        lines = np.vstack(
            [self._pull[rows] * change[rows] / size, weighted * change[rows] / size, self.basis[rows].T * weighted]
        )
        if is_narrowing:
            now = self.trace.output
            lines[0] = (self.loss.rows(now) - self.loss.rows(now + change))[rows]
        totals = pool.totals(lines.astype(np.float32), rows).astype(float)
        if is_narrowing:
            gains = moves = lines[0].sum() - totals[0]
        else:
            curvatures = totals[1] - (totals[2:] ** 2).sum(0)
            moves = np.where(curvatures > 1e-3 * totals[1] + 1e-9, totals[0] / np.maximum(curvatures, 1e-9), 0.0)
            gains = moves * totals[0] / 2
        worth = gains - pool.costs
        is_known = np.array([one in (among or barred or ()) for one in self.materials.subjects], bool)
        if among:
            is_own_kind = is_known & self.materials.is_listed
            worth = np.where(is_own_kind, worth + self.prices.column, worth if self._is_factor(change) else -np.inf)
        elif barred and self.knobs.is_score:
            worth[is_known] = -np.inf
        # `cases(not member: -5)` says the same as `cases(member: 5)`, and reads worse.
        worth = worth - tuning().values.odd_place_price * (self.materials.is_negated + (moves < 0) / 2)
        seen = set[int]()
        for best in np.argsort(-worth)[:12]:
            if worth[best] > 0 and pool.subjects[best] not in seen and len(seen) < 2:
                seen.add(pool.subjects[best])
                yield float(worth[best]), float(moves[best] / size), unshared(pool.conditions[best])

    def _is_factor(self, slope: np.ndarray) -> bool:
        """Whether a change by this slope is more than adding the same to each row."""
        return bool(np.ptp(slope[slope != 0]) > 1e-3 * np.abs(slope).max())

    def _beyond_basis(self, columns: np.ndarray) -> np.ndarray:
        return np.asarray(columns - self.basis @ ((self.basis.T * self._curvature) @ columns))

    def tested_each(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each column, the gain of adding its best multiple to the output, and that multiple."""
        whole, pulls = self._curvature @ columns**2, self._pull @ columns
        curvatures = whole - (((self.basis.T * self._curvature) @ columns) ** 2).sum(0)
        moves = np.where(curvatures > 1e-7 * whole, pulls / np.maximum(curvatures, 1e-300), 0.0)
        return moves * pulls / 2, moves

    def tested(self, column: np.ndarray, low: float = -np.inf, high: float = np.inf) -> tuple[float, float]:
        (gain,), (move,) = self.tested_each(column)
        share = float(np.clip(move, low, high) / move) if move else 0.0
        return float(gain) * share * (2 - share), float(move) * share

    def jointly(self, slopes: Sequence[np.ndarray]) -> float:
        roots = np.sqrt(self._curvature) + 1e-150
        columns = self._beyond_basis(np.column_stack(slopes)) * roots[:, None]
        columns /= np.sqrt(self._curvature @ np.column_stack(slopes) ** 2) + 1e-150
        pulls = (self._pull / roots) @ columns
        return float(pulls @ np.linalg.solve(columns.T @ columns + 1e-7 * np.eye(len(pulls)), pulls)) / 2

    def gain_of(self, changed: Trace) -> float:
        """With what the curve of a score, or the free numbers of an estimate, can make up for."""
        loss, now, then = self.loss, self.trace.output, changed.output
        if not np.isfinite(then).all():
            return -np.inf
        if self.knobs.is_score:
            return self.total - loss.total(then)
        made_up = (loss.scouting(then)[0] - loss.scouting(now)[0]) @ self.basis
        return float(np.sum(loss.rows(now) - loss.rows(then)) + made_up @ made_up / 2)
