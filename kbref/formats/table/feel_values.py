"""What an expression in FEEL stands for.

FEEL compares a null with `=` as false and with `<` as null. So `not("a")` accepts a missing cell, and `not(< 5)`
does not. Each test is therefore kept as two conditions: where it is true, and where it is false.
"""

from collections.abc import Iterable
from typing import NamedTuple

from kbref.errors import InputError
from kbref.formats.shared.draft import all_of, either
from kbref.formats.table.boxes import simplified
from kbref.logic.conditions import (
    FALSE,
    TRUE,
    Among,
    Compare,
    Condition,
    Missing,
    Name,
    Not,
    OneOf,
    SameAs,
    negation,
)
from kbref.logic.expressions import Cell, Expression, Number


class Truth(NamedTuple):
    holds: Condition
    fails: Condition


class Range(NamedTuple):
    bounds: tuple[tuple[str, Expression], ...]


Value = Expression | Truth | Range | str | bool | None | list["Value"]


def as_number(value: Value) -> Expression:
    if not isinstance(value, Expression):
        raise InputError("only numbers and dates have an order and arithmetic in rules")
    return value


def as_truth(value: Value) -> Truth:
    if isinstance(value, Cell):
        return Truth(Name(value.column), Not(Name(value.column)))
    if isinstance(value, bool):
        return Truth(TRUE, FALSE) if value else Truth(FALSE, TRUE)
    if not isinstance(value, Truth):
        raise InputError("this is no test")
    return value


def all_hold(tests: Iterable[Truth]) -> Truth:
    holds, fails = zip(*tests, strict=True)
    return Truth(all_of(holds), either(fails))


def any_holds(tests: Iterable[Truth]) -> Truth:
    holds, fails = zip(*tests, strict=True)
    return Truth(either(holds), all_of(fails))


def negated(test: Truth) -> Truth:
    return Truth(simplified(test.fails), test.holds)


def ordered(left: Value, sign: str, right: Value) -> Truth:
    test = Compare(as_number(left), sign, as_number(right))
    if not test.reads:
        raise InputError("this compares two constants")
    return Truth(test, negation(test))


def of_equality(test: Condition, columns: Iterable[str] = ()) -> Truth:
    read = columns or (test.columns if isinstance(test, OneOf | Among) else ())
    return Truth(test, either([negation(test), *map(Missing, read)]))


def equal_to(subject: Value, value: Value) -> Truth:
    match subject, value:
        case Truth(holds, fails), bool():
            return Truth(holds, fails) if value else Truth(fails, holds)
        case Cell(column), None:
            return Truth(Missing(column), Not(Missing(column)))
        case Cell(column), bool():
            return of_equality(Name(column) if value else Not(Name(column)), [column])
        case Cell(column), Cell(other):
            same, gaps = SameAs(column, other), (Missing(column), Missing(other))
            one_gap = [all_of([gap, Not(rest)]) for gap, rest in (gaps, gaps[::-1])]
            return Truth(either([same, all_of(gaps)]), either([Not(same), *one_gap]))
        case Expression() as measure, Number(number) if measure.reads:
            return of_equality(Among(measure, (number,)))
    raise InputError("rules cannot compare these two things for equality")
