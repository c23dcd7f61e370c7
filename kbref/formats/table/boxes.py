"""A row's conditions as a box: for each thing that it tests, the set of values that it accepts."""

import math
import operator
import re
from collections.abc import Hashable, Iterable, Iterator, Set
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

from kbref.formats.shared.draft import all_of, either
from kbref.formats.table.accepted import ANYTHING, FAILS, HOLDS, NOTHING, YES, Accepted, Edge, Word
from kbref.logic.columns import folded
from kbref.logic.conditions import (
    Among,
    Atom,
    Compare,
    Condition,
    Lacking,
    Missing,
    Name,
    Not,
    OneOf,
    as_cut,
    atoms,
    conjunction,
    negation,
    signed,
    unsigned,
)
from kbref.logic.expressions import Cell, Expression, Named, Number
from kbref.logic.fold import fold
from kbref.logic.gates import Gate, Literal, lower
from kbref.logic.scalars import CODE, TRUTH, loose
from kbref.logic.words import DATE, NUMBER


class Opaque(NamedTuple):
    """A condition that is no set of one thing's values, such as `x > limit`. It is taken as a yes or no."""

    condition: Condition


@dataclass(frozen=True)
class Measure:
    """A column, a named value or arithmetic, under any spelling of its name."""

    key: Hashable
    expression: Expression = field(compare=False)

    @staticmethod
    def of(expression: Expression) -> "Measure":
        is_name = isinstance(expression, Cell | Named)
        return Measure(folded(expression.reads[0]) if is_name else str(expression), expression)


Subject = Measure | Opaque
# A subject that is left out accepts anything.
Box = dict[Subject, Accepted]


def measure_of(subject: Subject | Atom) -> Measure:
    """What a cell would have as its column."""
    if isinstance(subject, Measure):
        return subject
    atom = subject if isinstance(subject, Atom) else next(atoms(subject.condition))
    cut = as_cut(atom)
    return Measure.of(cut[0] if cut else atom.measures[0] if atom.measures else Cell("".join(atom.columns[:1])))


def box_of(condition: Condition, flags: Set[Hashable] = frozenset()) -> Box:
    """`flags` has the keys of the yes/no columns, in which `yes`, `1` and `true` are one value."""
    box: Box = {}
    for member in conjunction([condition]).members:
        subject, accepted = _accepted(member, flags)
        box[subject] = box[subject] & accepted if subject in box else accepted
    return {subject: accepted for subject, accepted in box.items() if accepted != ANYTHING}


def overlap(first: Box, second: Box) -> Box | None:
    """None where they share no row."""
    both = first | second
    for subject, accepted in both.items():
        if not (shared := first.get(subject, accepted) & accepted):
            return None
        both[subject] = shared
    return both


def without(box: Box, hole: Box) -> list[Box]:
    """Boxes that share no row, and together hold the rows of `box` outside `hole`."""
    if overlap(box, hole) is None:
        return [box]
    pieces, left = [], dict(box)
    # A cut along what the row already tests leaves the pieces most like it.
    for subject in sorted(hole, key=lambda subject: subject not in box):
        if outside := left.get(subject, ANYTHING) & ~hole[subject]:
            pieces.append(left | {subject: outside})
        left[subject] = left.get(subject, ANYTHING) & hole[subject]
    return pieces


def merged(boxes: Iterable[Box]) -> list[Box]:
    """Two that differ in one measure alone become one."""
    found: list[Box] = []
    for box in boxes:
        for at, other in enumerate(found):
            apart = [one for one in other | box if other.get(one, ANYTHING) != box.get(one, ANYTHING)]
            if len(apart) == 1 and isinstance(apart[0], Measure) and apart[0] in box and apart[0] in other:
                found[at] = other | {apart[0]: other[apart[0]] | box[apart[0]]}
                break
        else:
            found.append(box)
    return [{subject: own for subject, own in box.items() if own != ANYTHING} for box in found]


def by_stretches(box: Box, like: Box) -> list[Box]:
    """A box for each stretch of numbers, where `like` has no more than one. Not all engines take a list of ranges."""
    for subject, accepted in box.items():
        was_single = len(like.get(subject, NOTHING).spans) < 2
        if was_single and len(accepted.spans) > 1 and not (accepted.is_list or accepted.words):
            parts = [Accepted(low is None, tuple(filter(None, (low, high)))) for low, high in accepted.spans]
            parts[-1] = parts[-1].with_missing(accepted.missing)
            return [piece for part in parts for piece in by_stretches(box | {subject: part}, like)]
    return [box]


def as_condition(measure: Measure, accepted: Accepted) -> Condition:
    """The plainest condition on a column that accepts just these values."""
    column = measure.expression.reads[0]
    if not (accepted.edges or accepted.words):
        known = [Not(Missing(column))] * accepted.rest
        return all_of([]) if accepted == ANYTHING else either([*known, *[Missing(column)] * accepted.missing])
    parts: list[Condition]
    if accepted.words == (YES,):
        parts = [signed(Name(column), not accepted.rest)]
    elif accepted.is_list:
        parts = [signed(OneOf(column, tuple(accepted.values)), not accepted.rest)]
    else:
        parts = [all_of(_bounds(measure.expression, *span)) for span in accepted.spans]
    return either([*parts, *[Missing(column)] * accepted.missing])


def simplified(condition: Condition) -> Condition:
    """A condition on one column in its plainest form; any other as it is."""
    match list(box_of(condition).items()):
        case [(Measure(expression=Cell()) as measure, accepted)] if accepted.is_list or not accepted.words:
            return as_condition(measure, accepted)
    return condition


def _bounds(expression: Expression, low: Edge | None, high: Edge | None) -> Iterator[Condition]:
    if low:
        yield Compare(expression, ">" if low.is_after else ">=", low.bound)
    if high:
        yield Compare(expression, "<=" if high.is_after else "<", high.bound)


def _accepted(member: Condition, flags: Set[Hashable]) -> tuple[Subject, Accepted]:
    measures = {measure_of(atom) for atom in atoms(member)}

    def combine(gate: Gate[Accepted | None]) -> Accepted | None:
        parts = [part for part in gate.parts if part is not None]
        if len(parts) < len(gate.parts) or gate.kind == "threshold":
            return None
        if gate.kind in ("true", "false"):
            return ANYTHING if gate.kind == "true" else NOTHING
        return reduce(operator.and_ if gate.kind == "and" else operator.or_, parts)

    accepted = fold(lower(member), lambda literal: _of_literal(literal, flags), combine)
    if accepted is not None and len(measures) < 2:
        return next(iter(measures), Measure.of(Cell(""))), accepted
    inner, positive = unsigned(member)
    if isinstance(inner, Compare) and "=" in inner.operator:
        return Opaque(negation(inner)), FAILS if positive else HOLDS
    return Opaque(inner), HOLDS if positive else FAILS


def _of_literal(literal: Literal, flags: Set[Hashable]) -> Accepted | None:
    atom = literal.atom
    if isinstance(atom, Missing | Lacking):
        return Accepted(missing=True) if literal.positive else Accepted(True)
    if cut := as_cut(atom):
        _, sign, bound = cut
        if math.isinf(bound.value):
            accepted = Accepted((sign[0] == "<") == (bound.value > 0))
        else:
            accepted = Accepted(sign[0] == "<", (Edge.of(bound, sign in ("<=", ">")),))
    elif isinstance(atom, OneOf):
        accepted = reduce(operator.or_, (_of_value(value, folded(atom.column) in flags) for value in atom.values))
    elif isinstance(atom, Among):
        accepted = reduce(operator.or_, (_point(Number(number)) for number in atom.numbers))
    elif isinstance(atom, Name):
        accepted = HOLDS
    else:
        return None
    return accepted if literal.positive else (~accepted).with_missing(False)


def _of_value(value: str, is_flag: bool) -> Accepted:
    if is_flag and loose(value) in TRUTH:
        return HOLDS if TRUTH[loose(value)] else FAILS
    if re.fullmatch(rf"-?{NUMBER}", value) and not re.fullmatch(CODE, value) and math.isfinite(float(value)):
        return _point(Number(float(value), value))
    if re.fullmatch(DATE, value):
        try:
            return _point(Number.of_date(value))
        except ValueError:
            pass
    return Accepted(words=(Word(loose(value, by_case=True), value),))


def _point(number: Number) -> Accepted:
    return Accepted(False, (Edge.of(number, False), Edge.of(number, True)))
