"""The numbers of a value that may be turned, and how far."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from kbref.logic.conditions import Compare, Condition, as_cut
from kbref.logic.expressions import Arithmetic, Call, Expression, Named, Number
from kbref.logic.rules import Rule
from kbref.logic.values import ZERO, Cases, Definition, addends, is_sum
from kbref.objective.constraints import Constraints
from kbref.search.values.trace import Trace
from kbref.settings import tuning

STEPS = (100, 50, 10, 5, 1, 0.5, 0.25, 0.1, 0.05, 0.01, 0.005, 0.001)


class Room(NamedTuple):
    """Where a number may lie. With a `step`, it is a multiple of that."""

    low: float = -math.inf
    high: float = math.inf
    step: float | None = None

    def nearest(self, value: float) -> float:
        return min(max(value, self.low), self.high)


class Knobs:
    """A number is free once it has been edited: it is then tuned again at no further price.

    In a score, unlike in an estimate, points keep the owner's step and side.
    """

    def __init__(self, given: Trace, constraints: Constraints, is_score: bool) -> None:
        self.given, self.constraints, self.is_score = given, constraints, is_score
        self._origins: dict[int, tuple[Number, Number]] = {}
        self._steps: dict[tuple[str, bool], tuple[float | None, float]] = {}

    def is_free(self, number: Number) -> bool:
        return self.given.place(number) is None and number is not ZERO

    def free(self, trace: Trace, kind: Callable[[Trace], Iterator[int]]) -> list[int]:
        return [at for at in kind(trace) if self.is_free(trace.parts[at])]

    def origin(self, number: Number) -> Number | None:
        """The owner's number that this one stands for; None in a new term."""
        return self._origins.get(id(number), (None, None))[1] if self.is_free(number) else number

    def turned(self, number: Number, new: Number) -> Number:
        if origin := self.origin(number):
            self._origins[id(new)] = new, origin
        return new

    def all_freed(self, trace: Trace) -> dict[int, Any]:
        """Free copies of the owner's constants, but for divisors, which are mostly units. None in a large value."""
        places = [at for at in constants(trace) if not (self.is_free(trace.parts[at]) or _is_divisor(trace, at))]
        freed = {at: self.turned(trace.parts[at], Number(trace.number(at))) for at in places if trace.slope(at).any()}
        return freed if len(freed) <= tuning().values.most_fitted_together else {}

    def constant_room(self, trace: Trace, at: int) -> Room:
        number, user = trace.parts[at], trace.parts[trace.users[at][0]]
        if is_knee(trace, at):
            return self._knee_room(trace, at)
        if not self.is_score:
            return Room()
        step, largest = self.step(owner_name(trace, at), _holds_points(user))
        most = tuning().values.most_growth * largest if step else math.inf
        if not step and isinstance(user, Cases) and (spread := float(self.given.output.std())):
            # The scale of a score is free, so huge new points would silence the owner's terms without dropping them.
            most = float(f"{tuning().values.most_growth * max(largest, spread):.1g}")
        low, high, origin = -most, most, self.origin(number)
        if origin and isinstance(user, Cases):
            for other in _compared_with(user, number):
                was = self.origin(other)
                if was and origin.value != was.value and not self.is_free(other):
                    is_above = origin.value > was.value
                    low, high = (max(low, was.value), high) if is_above else (low, min(high, was.value))
        elif origin and isinstance(user, Arithmetic) and not user.is_sum:
            low, high = (0.0, high) if origin.value > 0 else (low, 0.0) if origin.value else (low, high)
        return Room(low, high, step)

    def _knee_room(self, trace: Trace, at: int) -> Room:
        """Among the rows. Below them all, `max(km - 10, 0)` would only be a rate and a fee in disguise."""
        user, origin, tail = trace.users[at][0], self.origin(trace.parts[at]), tuning().values.knee_tail
        measure, sign = trace.inputs[user][0], 1 if trace.parts[user].rest[0][0] == "-" else -1
        bounds = self.constraints.bounds(owner_name(trace, at), trace.parts[measure])
        knees = np.nanquantile(trace.values[measure], [tail, 1 - tail]).clip(*bounds)
        edges = [*(sign * knees).tolist(), *([origin.value] if origin else [])]
        return Room(min(edges), max(edges))

    def cut_room(self, trace: Trace, places: list[int]) -> Room:
        """Within the stated range, between the other tiers of its `cases`, and short of the other end of its window."""
        low, high = -math.inf, math.inf
        for at, test in [(one, user) for one in places for user in trace.users[one]]:
            measure, own = cut_of(trace.parts[test])[0], trace.parts[at].value
            least, most = self.constraints.bounds(owner_name(trace, at), measure)
            low, high = max(low, least), min(high, most)
            others = list(_neighbours(trace, test))
            low = max([low, *(math.nextafter(other, math.inf) for other in others if other < own)])
            high = min([high, *(math.nextafter(other, -math.inf) for other in others if other > own)])
        return Room(low, high)

    def step(self, name: str, of_points: bool) -> tuple[float | None, float]:
        """The step in which the owner counts the points, or else the factors, of a value; and the largest of them."""
        if (name, of_points) not in self._steps:
            trace = self.given
            users = {at: trace.parts[trace.users[at][0]] for at in constants(trace) if trace.number(at)}
            alike = [at for at, user in users.items() if _holds_points(user) == of_points and not is_sum(user)]
            # A total of named items counts as they do.
            own = [at for at in alike if owner_name(trace, at) == name] or alike * of_points
            sizes = [abs(trace.number(at)) for at in own]
            largest = max(sizes, default=0.0)
            step = next(
                (step for step in STEPS if all(abs(size / step - round(size / step)) < 1e-9 for size in sizes)), 0
            )
            is_counted = largest and step and (of_points or step >= 1)
            if is_counted and (step >= 1 or largest <= tuning().values.most_steps * step):
                self._steps[name, of_points] = (step if of_points else 1), largest
            else:
                self._steps[name, of_points] = None, largest
        return self._steps[name, of_points]


def owner_name(trace: Trace, at: int) -> str:
    owner = trace.owners[at]
    return owner.head if isinstance(owner, Rule) else owner.name if owner else ""


def item_of(trace: Trace, at: int) -> int:
    """The nearest `cases` that rests on a place, or else the place itself."""
    return next((one for one in trace.above([at]) if isinstance(trace.parts[one], Cases)), at)


def is_open(trace: Trace, at: int) -> bool:
    """Whether a place lies in a value or a rule that is not locked."""
    return bool((owner := trace.owners[at]) and not owner.locked)


def is_arithmetic(trace: Trace, at: int) -> bool:
    """Whether a place is an expression of an open value, outside the conditions of its `cases`."""
    while isinstance(trace.parts[at], Expression) and trace.users[at]:
        at = trace.users[at][0]
    return isinstance(trace.parts[at], Definition) and is_open(trace, at)


def thresholds(trace: Trace) -> Iterator[int]:
    for at in _numbers(trace):
        tests = [trace.parts[user] for user in trace.users[at]]
        if all(isinstance(test, Compare) and cut_of(test)[2] is trace.parts[at] for test in tests):
            yield at


def constants(trace: Trace) -> Iterator[int]:
    """Not the digits of `round`. A constant may be a threshold too, as in `cases(km > 10: km - 10)`."""
    for at in _numbers(trace):
        users = [user for user in trace.users[at] if not isinstance(trace.parts[user], Compare)]
        if users and trace.parts[at].label is None:
            user = trace.parts[users[0]]
            is_digits = isinstance(user, Call) and user.word == "round"
            if not is_digits and (isinstance(user, Definition) or is_arithmetic(trace, users[0])):
                yield at


def cut_of(test: Compare) -> tuple[Expression, str, Number]:
    cut = as_cut(test)
    assert cut
    return cut


def bends(trace: Trace, at: int) -> bool:
    """Whether the slope of the output in a constant may mislead, as that of a cap which no row reaches."""
    above = (trace.parts[user] for user in trace.above([at]))
    return any(isinstance(part, Compare) or getattr(part, "word", "") in ("min", "max", "abs") for part in above)


def is_oddly_placed(trace: Trace, at: int) -> bool:
    """Whether a constant is a divisor, or the `else` of its `cases`."""
    number, user = trace.parts[at], trace.parts[trace.users[at][0]]
    if isinstance(user, Cases):
        return user.otherwise is number
    return isinstance(user, Arithmetic) and any(sign == "/" and part is number for sign, part in user.rest)


def ties(trace: Trace, places: list[int]) -> list[list[int]]:
    """Sets of equal numbers that may well be one: those set against the same measure, and all that are equal."""
    groups: dict[object, list[int]] = {}
    for at in places:
        number, user = trace.parts[at], trace.parts[trace.users[at][0]]
        beside = frozenset(getattr(user, "reads", ()))
        if isinstance(user, Compare | Call) or (is_sum(user) and len(user.operands) == 2):
            groups.setdefault((number.value, beside), []).append(at)
        if not isinstance(user, Compare) and abs(number.value) not in (0, 1):
            groups.setdefault(number.value, []).append(at)
    return [list(group) for group in dict.fromkeys(map(tuple, groups.values())) if len(group) > 1]


def are_tiers(first: Condition, second: Condition) -> bool:
    """Whether two conditions cut one measure on the same side."""
    cuts = as_cut(first), as_cut(second)
    return bool(cuts[0] and cuts[1] and cuts[0][0] == cuts[1][0] and cuts[0][1][0] == cuts[1][1][0])


def is_knee(trace: Trace, at: int) -> bool:
    """Whether a constant is the 10 of `max(km - 10, 0)`."""
    user = trace.users[at][0]
    if not (is_sum(trace.parts[user]) and trace.inputs[user][1:] == [at]):
        return False
    outer = trace.parts[trace.users[user][0]]
    return isinstance(outer, Call) and outer.word == "max" and ZERO in outer.operands


def _neighbours(trace: Trace, test: int) -> Iterator[float]:
    """The thresholds that a test may not pass, or a tier would be idle, or `hour >= 22` or `hour < 6` always true."""
    measure, operator, number = cut_of(trace.parts[test])
    owner = trace.owners[test]
    for part in (trace.parts[user] for user in trace.above([test])):
        if isinstance(part, Cases):
            cuts = [cut for condition, _ in part.tested if (cut := as_cut(condition)) and cut[0] == measure]
            yield from [cut[2].value for cut in cuts] * any(cut[2] is number for cut in cuts)
    beside = [trace.parts[one] for user in trace.users[test] for one in trace.inputs[user]]
    if isinstance(owner, Rule):
        beside += [rule.atoms[0] for rule in trace.rules.concepts[owner.head] if len(rule.atoms) == 1]
    for cut in (as_cut(part) for part in beside if isinstance(part, Compare)):
        if cut and cut[0] == measure and cut[1][0] != operator[0]:
            yield cut[2].value


def offset_of(trace: Trace, at: int) -> int | None:
    """The constant, if any, that moves the output just as one in the sum at this place would."""
    slope = trace.slope(at)
    return next((one for one in constants(trace) if np.allclose(trace.slope(one), slope, atol=1e-4)), None)


def takes_columns(total: Expression) -> bool:
    """Whether a sum has any term but items of points. A score that has none gains none."""

    def is_item(term: Expression) -> bool:
        return all(map(is_item, term.operands)) if term.word == "coalesce" else isinstance(term, Cases | Number | Named)

    return not all(is_item(term) for _, term in addends(total))


def _holds_points(part: object) -> bool:
    return isinstance(part, Cases) or (isinstance(part, Call) and part.word == "coalesce")


def _is_divisor(trace: Trace, at: int) -> bool:
    return is_oddly_placed(trace, at) and not isinstance(trace.parts[trace.users[at][0]], Cases)


def _numbers(trace: Trace) -> Iterator[int]:
    for at, part in enumerate(trace.parts):
        if isinstance(part, Number) and part is not ZERO and math.isfinite(part.value) and is_open(trace, at):
            yield at


def _compared_with(cases: Cases, number: Number) -> list[Number]:
    """The values of a `cases` that one of them must stay above or below: the other tiers, and the `else`."""
    own = next(condition for condition, value in cases.branches if value is number)
    others = [value for condition, value in cases.tested if own is None or are_tiers(own, condition)]
    return [value for value in (*others, cases.otherwise) if isinstance(value, Number) and value is not number]
