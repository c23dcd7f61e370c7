"""Rules with strengths as arithmetic on named values, which every export can write. `evaluate.graded` is the model."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import final

from kbref.errors import InputError
from kbref.evaluate.graded import MOST_SUMS
from kbref.logic.conditions import Among, AtLeast, Compare, Condition, Name, Not, Term, conjunction, signed
from kbref.logic.directives import Directive
from kbref.logic.expressions import Arithmetic, Call, Expression, Named, Number
from kbref.logic.fold import Side, fold, needed_sides
from kbref.logic.gates import Gate, Literal
from kbref.logic.rules import Rule, RuleBase
from kbref.logic.values import ZERO, Branch, Cases, Definition

ONE = Number(1.0)
# What rests on no strength stays a condition.
Degree = Expression | Condition


@final
class Degrees:
    """`rules` has no strengths and gives the same answers. `doubt` is its concept for the undecided rows."""

    def __init__(self, rules: RuleBase, new_name: Callable[[str, str], str]) -> None:
        self._given, self._new_name = rules, new_name
        self._independent = rules.setting("combine") != "certainty"
        self._graded = rules.above(rule.head for rule in rules.rules if rule.strength != 1)
        self._values = list(rules.values)
        self._sides: dict[Side, Named] = {}
        for side in needed_sides(rules, product(rules.answer_heads, (True, False))):
            if side[0] in self._graded:
                self._sides[side] = self._named("degree" if side[1] else "degree_not", side[0], self._concept(*side))
        self.probabilities = self._probabilities("probability", lambda head: _number(self._side(head, True)))
        at_best = self._probabilities("at_best", lambda head: _rest(_number(self._side(head, False))))
        choice, other = self._choice("", self.probabilities), self._choice("at best", at_best)
        self.doubt = new_name("in", "doubt")
        added = [Rule(self.doubt, conjunction([Not(Among(_chain("-", [choice, other]), (0.0,)))]))]
        lines = [Directive("class", (label, self.doubt)) for (label,) in rules.said("unknown")]
        for at, label in enumerate(rules.labels, 1):
            if label != rules.default:
                added.append(Rule(new_name("gives", label), conjunction([Among(choice, (float(at),))])))
                lines.append(Directive("class", (label, added[-1].head)))
        lines += [line for line in rules.directives if line.word not in ("class", "unknown", "combine")]
        self.rules = replace(
            rules,
            rules=(*(rule for rule in rules.rules if rule.head not in self._graded), *added),
            directives=(*lines, Directive("class", (str(rules.default),))),
            values=tuple(self._values),
        )

    def _named(self, prefix: str, words: str, expression: Expression) -> Named:
        self._values.append(Definition(self._new_name(prefix, words), expression))
        return Named(self._values[-1].name)

    def _side(self, head: str, positive: bool) -> Degree:
        return self._sides[head, positive] if head in self._graded else signed(Name(head), positive)

    def _concept(self, head: str, positive: bool) -> Expression:
        def leaf(literal: Literal) -> Degree:
            atom = literal.atom
            return self._side(atom.name, literal.positive) if isinstance(atom, Name) else signed(atom, literal.positive)

        silent: dict[bool, list[Expression]] = {True: [], False: []}
        for rule in self._given.concepts[head]:
            body = _number(fold(rule.gate(positive == rule.is_for), leaf, lambda gate: self._gate(head, gate)))
            firing = body if positive == rule.is_for else _rest(body)
            silent[rule.is_for].append(_rest(_product([Number(abs(rule.strength)), firing])))
        degree = _product([_rest(_product(silent[True])), *silent[False]])
        return degree if positive else _rest(degree)

    def _gate(self, head: str, gate: Gate[Degree]) -> Degree:
        tests = tuple((weight, part) for weight, part in gate.inputs if not isinstance(part, Expression))
        # A concept that is named twice is one event, while two groups count as independent.
        weights = Counter[Expression]()
        for weight, part in gate.inputs:
            if isinstance(part, Expression):
                weights[part] += weight
        if not weights or gate.kind in ("true", "false"):
            return AtLeast(gate.threshold, tests) if not weights else AtLeast(int(gate.kind == "false"), ())
        degree = self._joined(head, gate, weights, tests)
        # Inside a rule, a group of one concept must not pass for that concept.
        return self._named("part", head, degree) if gate.path else degree

    def _joined(
        self, head: str, gate: Gate[Degree], weights: Counter[Expression], tests: tuple[Term, ...]
    ) -> Expression:
        parts = list(weights)
        if gate.kind == "and":
            degree = _product(parts) if self._independent else _extreme("min", parts)
            return _when(conjunction(test for _, test in tests), degree) if tests else degree
        if gate.kind == "or":
            degree = _rest(_product(map(_rest, parts))) if self._independent else _extreme("max", parts)
            return _when(AtLeast(1, tests), ONE, degree) if tests else degree
        points = self._named("points", head, _sum(_when(test, Number(float(weight))) for weight, test in tests))
        return (self._enough if self._independent else self._weakest)(head, weights, points, gate.threshold)

    def _enough(self, head: str, weights: Counter[Expression], points: Named, needed: int) -> Expression:
        """The chance that independent parts bring the points up to those needed."""
        chances: dict[int, Expression] = {0: ONE}
        for part, weight in weights.items():
            ways = {total: [_product([chance, _rest(part)])] for total, chance in chances.items()}
            for total, chance in chances.items():
                ways.setdefault(min(total + weight, needed), []).append(_product([chance, part]))
            if len(ways) > MOST_SUMS:
                raise InputError(f"with strengths, the points of {head!r} may make {MOST_SUMS:,} sums at most")
            chances = {total: self._named("chance", f"{total} {head}", _sum(own)) for total, own in ways.items()}
        return _sum(_when(_reaches(points, needed - total), chance) for total, chance in chances.items())

    def _weakest(self, head: str, weights: Counter[Expression], points: Named, needed: int) -> Expression:
        """The weakest of the strongest parts that bring the points up to those needed."""
        found = [_when(_reaches(points, needed), ONE)]
        for part in weights:
            beside = (_when(Compare(other, ">=", part), Number(float(weight))) for other, weight in weights.items())
            found.append(_when(_reaches(_sum([points, *beside]), needed), part))
        return _extreme("max", found)

    def _probabilities(self, prefix: str, degree: Callable[[str], Expression]) -> dict[str, Named]:
        ways: dict[str | None, list[Expression]] = {label: [] for label in self._given.labels}
        waiting: Expression = ONE
        for label, head in self._given.classes:
            ways[label].append(_product([waiting, degree(head)]))
            waiting = self._named(f"{prefix}_past", head, _product([waiting, _rest(degree(head))]))
        ways[self._given.default].append(waiting)
        return {label: self._named(prefix, label, _sum(ways[label])) for label in self._given.labels}

    def _choice(self, words: str, probabilities: dict[str, Named]) -> Named:
        """The number of the first label that leans most, with the default scaled by the odds of the cutoff."""
        cutoff, leanings = float(self._given.setting("cutoff") or 0.5), []
        for label, chance in probabilities.items():
            odds = Number(cutoff / (1 - cutoff)) if label == self._given.default else ONE
            rounded = Call("round", (_product([chance, odds]), Number(12.0)))
            leanings.append(self._named("leaning", f"{label} {words}", rounded))
        most = self._named("leaning", f"most {words}", _extreme("max", leanings))
        firsts = (Branch(Compare(own, ">=", most), Number(float(at))) for at, own in enumerate(leanings, 1))
        return self._named("label", f"number {words}", Cases(tuple(firsts)))


def _number(degree: Degree) -> Expression:
    return degree if isinstance(degree, Expression) else _when(degree, ONE)


def _when(condition: Condition, value: Expression, other: Expression = ZERO) -> Expression:
    return Cases((Branch(condition, value), Branch(None, other)))


def _reaches(points: Expression, needed: int) -> Condition:
    return Compare(points, ">=", Number(float(needed)))


def _chain(operator: str, parts: Sequence[Expression]) -> Expression:
    return Arithmetic(parts[0], tuple((operator, part) for part in parts[1:])) if parts[1:] else parts[0]


def _sum(parts: Iterable[Expression]) -> Expression:
    return _chain("+", list(parts) or [ZERO])


def _product(parts: Iterable[Expression]) -> Expression:
    return _chain("*", [part for part in parts if part != ONE] or [ONE])


def _rest(degree: Expression) -> Expression:
    """1 less the degree."""
    is_rest = isinstance(degree, Arithmetic) and degree.first == ONE and [sign for sign, _ in degree.rest] == ["-"]
    return degree.operands[1] if is_rest else _chain("-", [ONE, degree])


def _extreme(word: str, parts: Sequence[Expression]) -> Expression:
    return Call(word, tuple(parts)) if parts[1:] else parts[0]
