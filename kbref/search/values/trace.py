"""A value on each row, with every step that leads to it, so that a change is worked out only from its place up."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial, reduce
from graphlib import TopologicalSorter
from typing import Any

import numpy as np

from kbref.evaluate.bits import at_least, pack, unpack
from kbref.evaluate.facts import Facts, Truth
from kbref.evaluate.functions import OPERATIONS
from kbref.logic.conditions import Atom, Compare, Condition, Name, OnMeasure, atoms, conjunction, map_atoms
from kbref.logic.expressions import Arithmetic, Expression, Named, Number
from kbref.logic.fold import fold
from kbref.logic.gates import lower
from kbref.logic.rules import Rule, RuleBase
from kbref.logic.values import ZERO, Branch, Cases, Definition

Part = Expression | Condition | Rule | Definition
# A longer sum is updated by the change in a term, and not added up again.
LONG_SUM = 16


class Trace:
    """The parts of `aim` and of all that it rests on, each after its `inputs`, with its numbers or truth in `values`.

    A part is known by its identity, so one `Number` that stands in two places is one constant.
    """

    def __init__(self, rules: RuleBase, aim: Expression, facts: Facts, earlier: "Trace | None" = None) -> None:
        self.rules, self.aim, self.facts = rules, aim, facts
        self.parts: list[Any] = []
        self.inputs: list[list[int]] = []
        self.users: list[list[int]] = []
        self.owners: list[Rule | Definition | None] = []
        self.values: list[Any] = []
        self._places: dict[int, int] = {}
        self._above: dict[tuple[int, ...], list[int]] = {}
        self._earlier = earlier
        self._order: Sequence[str] = earlier._order if earlier else _lowest_first(rules, aim)
        with np.errstate(all="ignore"):
            for name in self._order:
                for owner in rules.concepts.get(name) or [rules.definitions[name]]:
                    self._add(owner, owner)
            self.top = self._add(aim, None)
        self._earlier = None

    @property
    def output(self) -> np.ndarray:
        return np.asarray(self.values[self.top])

    def of(self, rules: RuleBase) -> "Trace":
        """The trace of another version, which shares this one's work."""
        return Trace(rules, self.aim, self.facts, self)

    def place(self, part: Part) -> int | None:
        return self._places.get(id(part))

    def number(self, at: int) -> float:
        return float(self.values[at][0])

    def having(self, changed: Mapping[int, Any], is_smooth: bool = False) -> "Trace":
        """With other values at some places. A smooth change passes through `round`, and turns no condition."""
        other = copy(self)
        values = other.values = list(self.values)
        for at, value in changed.items():
            values[at] = self._constant(value) if isinstance(value, float) else value
        with np.errstate(all="ignore"):
            for at in self.above(changed):
                part, inputs = self.parts[at], self.inputs[at]
                moved = [index for index, one in enumerate(inputs) if values[one] is not self.values[one]]
                if not moved or (is_smooth and isinstance(part, Atom)):
                    continue
                is_long_sum = len(inputs) > LONG_SUM and isinstance(part, Arithmetic) and part.is_sum
                if is_long_sum or (is_smooth and getattr(part, "word", "") == "round"):
                    for index in moved:
                        step = values[inputs[index]] - self.values[inputs[index]]
                        values[at] = OPERATIONS[part.rest[index - 1][0] if index else "+"](values[at], step)
                else:
                    values[at] = other._worked_out(part, inputs)
        return other

    def slope(self, at: int) -> np.ndarray:
        """By how much the output moves on each row, for one more at this place."""
        own = self.values[at]
        step = 1e-6 * (float(np.abs(own[np.isfinite(own)][:200]).max(initial=0)) or 1.0)
        with np.errstate(all="ignore"):
            slopes = (self.having({at: own + step}, is_smooth=True).output - self.output) / step
        return np.where(np.isfinite(slopes), slopes, 0.0)

    def holds(self, at: int) -> np.ndarray:
        return unpack(self.values[at].holds, self.facts.rows)

    def above(self, places: Iterable[int]) -> list[int]:
        """The places that rest on these, lowest first."""
        if (key := tuple(places)) not in self._above:
            found, waiting = set(key), list(key)
            while waiting:
                waiting += (new := [user for user in self.users[waiting.pop()] if user not in found])
                found.update(new)
            self._above[key] = sorted(found.difference(key))
        return self._above[key]

    def swapped(self, new: Mapping[int, Part]) -> RuleBase:
        """The rule base with other parts at some places."""
        parts: dict[int, Any] = dict(new)
        for at in self.above(new):
            if self.owners[at] and any(one in parts for one in self.inputs[at]):
                inner = [parts.get(one, self.parts[one]) for one in self.inputs[at]]
                if not isinstance(self.parts[at], Named | Name):
                    parts[at] = _with_inner(self.parts[at], inner)
        rules = self.rules.with_values({part.name: part for part in parts.values() if isinstance(part, Definition)})
        changed = {id(self.parts[at]): part for at, part in parts.items() if isinstance(part, Rule)}
        return replace(rules, rules=tuple(changed.get(id(rule), rule) for rule in rules.rules)) if changed else rules

    def _add(self, part: Part, owner: Rule | Definition | None) -> int:
        if id(part) in self._places:
            return self._places[id(part)]
        named: Sequence[Rule | Definition] = ()
        if isinstance(part, Named | Name):
            named = (
                [self.rules.definitions[part.name]]
                if isinstance(part, Named)
                else self.rules.concepts.get(part.name, ())
            )
        inputs = [self._add(one, one) for one in named] or [self._add(one, owner) for one in _inner(part)]
        at = self._places[id(part)] = len(self.parts)
        for one in inputs:
            self.users[one].append(at)
        self.parts.append(part)
        self.inputs.append(inputs)
        self.users.append([])
        self.owners.append(owner)
        earlier = self._earlier
        was = earlier.place(part) if earlier else None
        if earlier and was is not None and _same(inputs, self.values, earlier.inputs[was], earlier.values):
            self.values.append(earlier.values[was])
        else:
            self.values.append(self._worked_out(part, inputs))
        return at

    def _constant(self, value: float) -> np.ndarray:
        return np.ndarray(self.facts.rows, float, np.array([value], float), 0, (0,))

    def _worked_out(self, part: Part, inputs: list[int]) -> Any:
        own, facts = [self.values[at] for at in inputs], self.facts
        if isinstance(part, Number):
            return self._constant(part.value)
        if isinstance(part, Named | Definition):
            return own[0]
        if isinstance(part, Arithmetic):
            total = own[0]
            for (operator, _), operand in zip(part.rest, own[1:], strict=True):
                total = OPERATIONS[operator](total, operand)
            return total
        if isinstance(part, Cases):
            tests = len(own) - len(part.branches)
            total = own[-1] if len(part.branches) > tests else self._constant(0.0)
            for at in reversed(range(tests)):
                total = np.where(self.holds(inputs[at]), own[tests + at], total)
            return total
        if isinstance(part, Expression):
            return OPERATIONS[part.word](*own) if own else facts.values(part)
        if isinstance(part, Name) and own:
            fails = reduce(np.bitwise_and, [facts.side(truth, False) for truth in own])
            return Truth(reduce(np.bitwise_or, [truth.holds for truth in own]), fails)
        if isinstance(part, Atom):
            return _measured(part, own) if own else facts.truth(part)
        truths = {id(self.parts[at]): self.values[at] for at in inputs}
        condition, combine = part.body if isinstance(part, Rule) else part, partial(at_least, facts.everything)
        gates = lower(condition), lower(condition, False)
        return Truth(
            *(fold(gate, lambda use: facts.side(truths[id(use.atom)], use.positive), combine) for gate in gates)
        )


class _Measures:
    """Answers an atom's questions with numbers that are worked out already."""

    def __init__(self, atom: Atom, values: Sequence[np.ndarray]) -> None:
        self._values = dict(zip(map(id, atom.measures), values, strict=True))

    def values(self, expression: Expression) -> np.ndarray:
        return self._values[id(expression)]


def _measured(atom: Atom, values: Sequence[np.ndarray]) -> Truth:
    rows: Any = _Measures(atom, values)
    holds, gaps = atom.holds(rows), reduce(np.logical_or, map(np.isnan, values))
    return Truth(pack(holds)) if atom.is_always_known or not gaps.any() else Truth(pack(holds), pack(~holds & ~gaps))


def _same(inputs: list[int], values: list[Any], others: list[int], other_values: list[Any]) -> bool:
    pairs = zip(inputs, others, strict=False)
    return len(inputs) == len(others) and all(values[one] is other_values[other] for one, other in pairs)


def _lowest_first(rules: RuleBase, aim: Expression) -> list[str]:
    """Taking the names in this order spares a long chain any deep recursion."""
    needed = rules.beneath(aim.reads)
    return list(
        TopologicalSorter({name: used for name, used in rules.rests_on.items() if name in needed}).static_order()
    )


def _inner(part: Part) -> Sequence[Part]:
    """Of `cases`, the conditions and then the values."""
    if isinstance(part, Cases):
        return [*(condition for condition, _ in part.tested), *part.operands]
    if isinstance(part, Expression):
        return part.operands
    if isinstance(part, Definition):
        return [part.expression]
    if isinstance(part, Atom):
        return part.measures
    return list(atoms(part.body if isinstance(part, Rule) else part))


def _with_inner(part: Part, inner: list[Any]) -> Part:
    if isinstance(part, Cases):
        tests = len(inner) - len(part.branches)
        return Cases(tuple(map(Branch, [*inner[:tests], None], inner[tests:])))
    if isinstance(part, Expression):
        return part.with_operands(inner)
    if isinstance(part, Definition):
        return replace(part, expression=inner[0])
    if isinstance(part, Compare):
        return Compare(inner[0], part.operator, inner[1])
    if isinstance(part, Atom):
        assert isinstance(part, OnMeasure)
        return replace(part, measure=inner[0])
    waiting = iter(inner)
    if isinstance(part, Rule):
        return replace(part, body=conjunction([map_atoms(part.body, lambda _: next(waiting))]))
    return map_atoms(part, lambda _: next(waiting))


def unshared(part: Any) -> Any:
    """A copy with numbers of its own, which a trace then tells from the original's. `ZERO` is never tuned."""
    inner = _inner(part)
    return _with_inner(part, [unshared(one) for one in inner]) if inner else part if part is ZERO else copy(part)
