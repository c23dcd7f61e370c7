"""A comparison of scores as a threshold gate over their conditions, so that `score >= 7` has a probability.

`cases(a: 3, b: 2, else: 1)` is 1, plus 1 where a or b holds, plus 1 more where a does.
"""

from collections.abc import Collection, Sequence
from fractions import Fraction
from itertools import product
from math import isfinite, lcm
from typing import Protocol, final

from kbref.logic.conditions import OPPOSITE, Compare
from kbref.logic.expressions import Arithmetic, Expression, Named, Number
from kbref.logic.gates import Gate, Node, all_of, any_of, lower
from kbref.logic.rules import RuleBase
from kbref.logic.values import Cases, values_under

MOST_TERMS, MOST_WEIGHT = 1_000, 2**53
# The points for each node of a formula that holds. None for a number that is no such sum.
Points = dict[int, Fraction] | None


class Builder(Protocol):
    def of(self, goals: Sequence[Node]) -> list[int]: ...
    def add(self, gate: Gate[int]) -> int: ...
    def opposite(self, wanted: int) -> int: ...


@final
class Scores:
    def __init__(self, rules: RuleBase, given: Collection[str], builder: Builder) -> None:
        self._definitions = {name: own for name, own in rules.definitions.items() if name not in given}
        self._builder, self._always = builder, builder.add(all_of(()))
        self._named: dict[str, Points] = {}

    def comparison(self, atom: Compare, positive: bool) -> int | None:
        """None unless both sides are made of constants and `cases` alone, by + - * and division by a constant."""
        for name in values_under(atom.measures, self._definitions):
            if name not in self._named:
                self._named[name] = self._points(self._definitions[name].expression)
        sign = atom.operator if positive else OPPOSITE[atom.operator]
        high, low = atom.measures if ">" in sign else atom.measures[::-1]
        if (lead := self._points(Arithmetic(high, (("-", low),)))) is None:
            return None
        unit = lcm(*(points.denominator for points in lead.values()))
        weights = {node: int(points * unit) for node, points in lead.items()}
        if sum(map(abs, weights.values())) > MOST_WEIGHT:
            return None
        # Losing points for a condition is gaining them for its opposite, against a higher threshold.
        threshold = ("=" not in sign) - sum(weight for weight in weights.values() if weight < 0)
        parts = [node if weight > 0 else self._builder.opposite(node) for node, weight in weights.items()]
        return self._builder.add(Gate(threshold, tuple(map(abs, weights.values())), tuple(parts)))

    def _points(self, expression: Expression) -> Points:
        return expression.fold(self._leaf, {"+": _sum, "-": _difference, "*": self._product, "/": self._quotient})

    def _leaf(self, part: Expression) -> Points:
        if isinstance(part, Number) and isfinite(part.value):
            return {self._always: Fraction(repr(part.value))}
        if not isinstance(part, Cases):
            return self._named.get(part.name) if isinstance(part, Named) else None
        values = [self._points(value) for value in (*(value for _, value in part.tested), part.otherwise)]
        tests, total = self._builder.of([lower(condition) for condition, _ in part.tested]), values[-1]
        for at in range(len(tests)):
            reached = {self._builder.add(any_of(tests[: at + 1])): Fraction(1)}
            total = _sum(total, self._product(reached, _difference(values[at], values[at + 1])))
        return total

    def _product(self, first: Points, second: Points) -> Points:
        if (
            first is None
            or second is None
            or (min(len(first), len(second)) > 1 and len(first) * len(second) > MOST_TERMS)
        ):
            return None
        total: dict[int, Fraction] = {}
        for one, other in product(first, second):
            both = self._builder.add(all_of(sorted({one, other})))
            total[both] = total.get(both, 0) + first[one] * second[other]
        return total

    def _quotient(self, dividend: Points, divisor: Points) -> Points:
        is_constant = divisor is not None and divisor.keys() == {self._always} and divisor[self._always]
        return self._product(dividend, {self._always: 1 / divisor[self._always]}) if divisor and is_constant else None


def _sum(first: Points, second: Points, sign: int = 1) -> Points:
    if first is None or second is None:
        return None
    return {
        node: total for node in first | second if (total := first.get(node, Fraction()) + sign * second.get(node, 0))
    }


def _difference(first: Points, second: Points) -> Points:
    return _sum(first, second, -1)
