"""Fits the free numbers of a value, and rounds them as far as the rows allow."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import Literal

import numpy as np

from kbref.logic.conditions import COMPARISONS
from kbref.logic.expressions import Number
from kbref.logic.values import Cases
from kbref.search.cuts import best_cut, constant
from kbref.search.values.knobs import Knobs, Room, constants, cut_of, is_oddly_placed, item_of, thresholds
from kbref.search.values.losses import Loss
from kbref.search.values.tidying import roundness, tidied
from kbref.search.values.trace import Trace
from kbref.settings import tuning

MOST_STEPS = 20
# A fit ends at a step that gains fewer nats than this.
SETTLED = 0.02
# The loss, in nats, of a row that would be left without a number.
UNKNOWN = 1e6
# Gains are divided by each of these, which brings ever rounder thresholds within reach.
EASES = (1, 2, 4)
# The most nats that a threshold may lose by going to a rounder number.
ROUNDING = 4.0


class Tuner:
    """`place` is the price of picking where to edit, which a number saves by going back to what it was."""

    def __init__(self, knobs: Knobs, place: float) -> None:
        self.knobs, self._place = knobs, place

    def tuned(self, trace: Trace, loss: Loss, settled: Trace | None = None) -> Trace:
        """The thresholds that `settled` has too are left where they are, unless they have a new tier beside them."""
        cuts = self.knobs.free(trace, thresholds)
        items = {item_of(trace, at) for at in cuts if not settled or settled.place(trace.parts[at]) is None}
        cuts = [at for at in cuts if item_of(trace, at) in items]
        free = self.knobs.free(trace, constants)
        rooms = {at: self.knobs.constant_room(trace, at) for at in free}
        fitted = _fitted(trace.having({at: rooms[at].nearest(trace.number(at)) for at in free}), loss, rooms)
        if not np.isfinite(fitted.output).all():
            return trace
        new: dict[int, Number] = {}
        for _ in range(2 if free and cuts else 1):
            for at in cuts:
                local = loss.at(fitted.output)
                if found := self.best_threshold(fitted, local, [at], self.basis(fitted, local, free), -ROUNDING):
                    new[at] = self.knobs.turned(trace.parts[at], found[0])
                    fitted = _fitted(fitted.having({at: found[0].value}), loss, rooms)
        new |= self._rounded(fitted, loss, rooms)
        return tidied(trace.of(trace.swapped(new)), self.knobs) if new else trace

    def basis(self, trace: Trace, loss: Loss, free: Sequence[int]) -> np.ndarray:
        """The changes to the output that cost nothing, across, each worth one unit of curvature and none alike."""
        columns = [*loss.absorbed(trace.output), *map(trace.slope, free)]
        if not columns:
            return np.zeros((trace.facts.rows, 0))
        stacked = np.column_stack(columns)
        curvature = (stacked.T * loss.scouting(trace.output)[1]) @ stacked
        sizes = np.sqrt(curvature.diagonal()) + 1e-150
        spreads, axes = np.linalg.eigh(curvature / np.outer(sizes, sizes))
        return np.asarray(stacked @ (axes[:, spreads > 1e-8] / np.sqrt(spreads[spreads > 1e-8]) / sizes[:, None]))

    def best_threshold(
        self, trace: Trace, loss: Loss, places: list[int], basis: np.ndarray, least: float
    ) -> tuple[Number, float] | None:
        """One threshold for these places, and about how many nats it gains. None if none gains `least`."""
        test = trace.users[places[0]][0]
        measure, operator, _ = cut_of(trace.parts[test])
        values = trace.values[next(at for at in trace.inputs[test] if at != places[0])]
        side: Literal["left", "right"] = "right" if operator in ("<=", ">") else "left"
        is_below = values <= trace.number(places[0]) if side == "right" else values < trace.number(places[0])
        below, above = (trace.having(dict.fromkeys(places, edge)).output for edge in (math.inf, -math.inf))
        now, turned = trace.output, np.where(is_below, above, below)
        rows = np.flatnonzero((turned != now) & np.isfinite(values))
        if not len(rows):
            return None
        rows, is_known = rows[np.argsort(values[rows])], np.isfinite(turned)
        turned = np.where(is_known, turned, now)
        gains = np.where(is_known, loss.rows(now) - loss.rows(turned), -UNKNOWN)[rows]
        # Where the free numbers can make up for part of a move, it gains that much more.
        pulls = (loss.scouting(turned)[0] - loss.scouting(now)[0])[rows, None] * basis[rows] * (loss.smooth is loss)
        start = np.count_nonzero(is_below[rows])
        summed = np.cumsum(np.vstack([np.zeros(1 + basis.shape[1]), np.column_stack([gains, pulls])]), axis=0)
        moved = (summed - summed[start]) * np.append(-np.ones(start), np.ones(len(rows) + 1 - start))[:, None]
        curve = moved[:, 0] + (moved[:, 1:] ** 2).sum(1) / 2
        if curve.max() <= least:
            return None
        room = self.knobs.cut_room(trace, places)
        # A cut lies among the rows: one past them all would drop its condition without saying so.
        bounds = max(room.low, float(np.nanmin(values))), min(room.high, float(np.nanmax(values)))
        ordered, spread, is_score = values[rows], float(np.nanstd(values)), self.knobs.is_score
        steps = [np.diff(curve) / ease for ease in EASES]
        # Over a long move, slopes overstate what a score's curve makes up for. So its cuts are judged exactly.
        steps += [np.diff(moved[:, 0]) / ease for ease in EASES[::2] if is_score]
        cuts = {best_cut(ordered, own, "<=" if side == "right" else "<", bounds) for own in steps}

        def gain(cut: float) -> float:
            if is_score:
                return loss.total(now) - loss.total(trace.having(dict.fromkeys(places, cut)).output)
            return float(curve[ordered.searchsorted(cut, side)])

        numbers = [constant(cut, measure, trace.facts.table) for cut in sorted(cut for cut in cuts if cut is not None)]
        options = [
            (number, found)
            for number in numbers
            if room.nearest(number.value) == number.value
            and 0 < np.count_nonzero(COMPARISONS[operator](values, number.value)) < np.isfinite(values).sum()
            and (found := gain(number.value)) > least
        ]
        return max(options, key=lambda option: option[1] + roundness(option[0], spread), default=None)

    def _rounded(self, trace: Trace, loss: Loss, rooms: dict[int, Room]) -> dict[int, Number]:
        """One at a time, with the others making up for it. Those that may well go back to what they were come first."""
        new: dict[int, Number] = {}
        rooms, loss = dict(rooms), loss.at(trace.output)
        while rooms:
            places = list(rooms)
            covariance = _covariance(trace, loss.smooth.at(trace.output), places)
            errors = dict(zip(places, np.sqrt(covariance.diagonal()), strict=True))
            savings = {at: self._saving(trace, at, [*rooms, *new]) for at in places}

            def doubt(at: int, trace: Trace = trace, errors: dict[int, float] = errors) -> tuple[bool, float]:
                origin, value = self.knobs.origin(trace.parts[at]), trace.number(at)
                score = abs(value - origin.value) / errors[at] if origin else math.inf
                return (
                    (False, score - is_oddly_placed(trace, at) / 10)
                    if score < 4
                    else (True, errors[at] / (abs(value) or 1))
                )

            at = min(places, key=doubt)
            room, value, least = rooms.pop(at), trace.number(at), loss.total(trace.output)
            following = covariance[places.index(at)] / errors[at] ** 2
            best = math.inf, value, trace
            for option, price in self._options(trace, at, room, errors[at], savings[at], loss.smooth is loss):
                expected = ((option - value) / errors[at]) ** 2 / 2
                if loss.smooth is loss and price + expected / 3 >= best[0]:
                    continue
                moved = {
                    other: rooms[other].nearest(trace.number(other) + share * (option - value))
                    for other, share in zip(places, following, strict=True)
                    if other != at
                }
                tried = trace.having({**moved, at: option})
                if rooms and expected < price + 20 and not loss.total(tried.output) - least < expected + 1:
                    tried = _fitted(tried, loss, rooms)
                best = min(best, (loss.total(tried.output) - least + price, option, tried), key=lambda found: found[0])
            origin, trace = self.knobs.origin(trace.parts[at]), best[2]
            is_back = origin and origin.value == best[1]
            if not (origin and is_back) or len(trace.users[at]) > 1:
                new[at] = self.knobs.turned(trace.parts[at], Number(best[1] + 0.0))
            else:
                new[at] = origin
        return new

    def _saving(self, trace: Trace, at: int, edited: Collection[int]) -> float:
        settings, user = tuning().values, trace.users[at][0]
        is_further = isinstance(trace.parts[user], Cases) and any(
            other != at and trace.users[other][0] == user for other in edited
        )
        return settings.further_number_price if is_further else self._place + settings.number_price

    def _options(
        self, trace: Trace, at: int, room: Room, error: float, saving: float, is_smooth: bool
    ) -> Iterator[tuple[float, float]]:
        """Numbers near the fitted one, each with a price for its digits."""
        value, origin = trace.number(at), self.knobs.origin(trace.parts[at])
        if origin and abs(value - origin.value) < 8 * error:
            yield origin.value, -saving
        if abs(value) < 5 * error and room.nearest(0.0) == 0 and not room.step:
            yield 0.0, -tuning().values.zero_credit
        if room.step:
            counts = range(
                math.floor(value / room.step) - (not is_smooth), math.ceil(value / room.step) + 1 + (not is_smooth)
            )
            near = sorted((round(count * room.step, 9) for count in counts), key=lambda option: abs(option - value))
            yield from ((option, 0.0) for option in near if room.nearest(option) == option)
            return
        size, seen = abs(value) or 1.0, set()
        steps = (factor * 10.0**power for power in range(math.floor(math.log10(size)), -300, -1) for factor in (1, 0.5))
        for level, step in enumerate(steps):
            for count in sorted(
                {math.floor(value / step), math.ceil(value / step)}, key=lambda count: abs(count * step - value)
            ):
                option = float(f"{count * step:.12g}")
                if (
                    option not in seen
                    and abs(option - value) < 5 * error + 1e-9 * size
                    and room.nearest(option) == option
                ):
                    seen.add(option)
                    yield option, level * tuning().values.step_price
            if step < max(min(error, size / 10), 1e-9 * size):
                return


def _normal_equations(
    columns: np.ndarray, pull: np.ndarray, curvature: np.ndarray, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of the curvature in the columns, and their pull."""
    matrix = (columns.T * curvature) @ columns
    sizes = np.sqrt(matrix.diagonal())
    sizes[sizes == 0] = 1e-6
    scales = np.outer(sizes, sizes)
    return np.linalg.inv(matrix / scales + ridge * np.eye(len(sizes))) / scales, pull @ columns


def _columns(trace: Trace, loss: Loss, places: Collection[int]) -> np.ndarray:
    return np.column_stack([*map(trace.slope, places), *loss.absorbed(trace.output)])


def _covariance(trace: Trace, loss: Loss, places: list[int]) -> np.ndarray:
    inverse, _ = _normal_equations(_columns(trace, loss, places), *loss.scouting(trace.output), 1e-10)
    return inverse[: len(places), : len(places)]


def _fitted(trace: Trace, loss: Loss, rooms: dict[int, Room]) -> Trace:
    """By steps of Gauss and Newton, each halved until it helps."""
    loss = loss.smooth
    least = loss.total(trace.output)
    for step in range(MOST_STEPS if rooms and math.isfinite(least) else 0):
        local = loss.at(trace.output) if loss.absorbed(trace.output) else loss
        columns, start, before = _columns(trace, local, rooms), trace, least
        for slopes in filter(None, [local.newton(start.output), local.bold(start.output) if step == 0 else None]):
            inverse, pull = _normal_equations(columns, *slopes, 1e-9)
            moves = inverse @ pull
            if step and pull @ moves < SETTLED and least > -len(columns):
                break
            for share in (1, 0.5, 0.15, 0.03):
                pairs = zip(rooms.items(), moves, strict=False)
                tried = start.having({at: room.nearest(start.number(at) + share * move) for (at, room), move in pairs})
                if (total := loss.total(tried.output)) < before:
                    trace, least = (tried, total) if total < least else (trace, least)
                    break
        if before - least < SETTLED:
            break
    return trace
