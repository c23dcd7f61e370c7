"""The conditions of a rule base that break a limit on its form: on columns, ranges or directions."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from kbref.logic.columns import folded
from kbref.logic.conditions import Atom, as_cut
from kbref.logic.expressions import Cell, Expression, SignOf
from kbref.logic.limits import Limits
from kbref.logic.rules import RuleBase
from kbref.logic.spelling import format_condition
from kbref.objective.directions import against_direction


class Breach(NamedTuple):
    """`limit` is the word of its directive."""

    limit: str
    head: str
    atom: Atom

    def __str__(self) -> str:
        return f"{self.limit} rules out `{format_condition(self.atom)}` in {self.head!r}"


def breaches(rules: RuleBase, limits: Limits, sign: SignOf) -> Iterator[Breach]:
    forbidden = set(map(folded, limits.forbid))
    places = ((rule.head, atom) for rule in rules.rules for atom in rule.atoms)
    for head, atom in dict.fromkeys(places) if forbidden or limits.range else ():
        if forbidden.intersection(map(folded, rules.columns_of(atom))):
            yield Breach("forbid", head, atom)
        elif cut := as_cut(atom):
            low, high = bounds(limits, head, cut[0])
            if not low <= cut[2].value <= high:
                yield Breach("range", head, atom)
    for head, atom in against_direction(rules, limits, sign):
        yield Breach("a monotone column", head, atom)


def broken_limits(rules: RuleBase, limits: Limits, sign: SignOf) -> list[str]:
    """In words, every way in which the rules' form breaks a limit."""
    broken = [str(breach) for breach in dict.fromkeys(breaches(rules, limits, sign))]
    if has_too_many_columns(rules, limits):
        broken.append(f"max_columns allows {limits.max_columns} columns, and the rules read {len(columns_read(rules))}")
    return broken


def bounds(limits: Limits, head: str, measure: Expression) -> tuple[float, float]:
    """Where a threshold may lie. A range names a column, or a concept for all thresholds in its rules."""
    column = folded(measure.column) if isinstance(measure, Cell) else None
    ranges = [(low, high) for name, low, high in limits.range if name == head or folded(name) == column]
    return max((low for low, _ in ranges), default=-math.inf), min((high for _, high in ranges), default=math.inf)


def columns_read(rules: RuleBase) -> set[str]:
    """Those that the answers rest on, each once however it is spelled."""
    return set(map(folded, rules.live.columns))


def has_too_many_columns(rules: RuleBase, limits: Limits) -> bool:
    return limits.max_columns is not None and len(columns_read(rules)) > limits.max_columns
