"""SQL's conditions as those of rules.

Each translation holds on exactly the rows where the SQL is TRUE (or, asked for the other side, FALSE).
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import prod
from typing import final

from sqlglot import exp

from kbref.formats.shared.draft import all_of, either
from kbref.formats.sql.importing.certainty import defined, otherwise
from kbref.formats.sql.importing.dates import sunday_first
from kbref.formats.sql.importing.numbers import Numbers, is_number
from kbref.formats.sql.importing.patterns import pattern_test
from kbref.formats.sql.importing.values import (
    CHOICES,
    Untranslatable,
    branches,
    column_name,
    constant,
    may_be_coerced,
    results,
    whole,
)
from kbref.logic.columns import ColumnType, Kind
from kbref.logic.conditions import (
    COMPARISONS,
    FALSE,
    OPPOSITE,
    TRUE,
    Among,
    Compare,
    Condition,
    Missing,
    Name,
    OneOf,
    SameAs,
    signed,
    size,
)
from kbref.logic.expressions import Call, Expression, Number

# Each COALESCE or CASE in a comparison of text or dates multiplies its alternatives.
MOST_ALTERNATIVES = 256
# Conditions that may be made, counted at every level of nesting: at least, and for each character of SQL.
LEAST_BUDGET, BUDGET_PER_CHARACTER = 15_000, 10
_ORDERS: dict[type, str] = {exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}

_LOGICAL = (exp.Predicate, exp.Connector, exp.Not)


@final
class Translator:
    def __init__(self, dialect: str, characters: int, taken: Iterable[str]) -> None:
        """No named value gets one of the names in `taken`."""
        self._dialect = dialect
        self._budget = LEAST_BUDGET + BUDGET_PER_CHARACTER * characters
        self._kinds: dict[str, set[Kind]] = defaultdict(set)
        self.numbers = Numbers(dialect, self.where, self._spend, taken)
        self.caseless: dict[str, exp.Expr] = {}  # the columns whose case a test ignores, each with that test

    def types(self) -> dict[str, ColumnType]:
        """The columns that can only hold text, since they meet a constant such as 'a': their '1' is not 1.0."""
        texts = [column for column, kinds in self._kinds.items() if kinds == {"text"}]
        return {column: ColumnType("text") for column in texts if column not in self.numbers.columns}

    def where(self, node: exp.Expr, side: bool = True) -> Condition:
        condition = self._where(node.unnest(), side)
        self._spend(node, 1 + size(condition))
        return condition

    def _spend(self, node: exp.Expr, amount: int) -> None:
        self._budget -= amount
        if self._budget < 0:
            raise Untranslatable(node, "spelling out its handling of NULL takes too many conditions")

    def _where(self, node: exp.Expr, side: bool) -> Condition:
        if isinstance(node, exp.And | exp.Or):
            return (all_of if isinstance(node, exp.And) == side else either)(
                [self.where(part, side) for part in node.flatten()]
            )
        if isinstance(node, exp.Not):
            return self.where(node.this, not side)
        if isinstance(node, exp.Boolean | exp.Null):
            return TRUE if isinstance(node, exp.Boolean) and node.this == side else FALSE
        if (name := column_name(node)) is not None:
            self._kinds[name].add("yes/no")
            return signed(Name(name), side)
        if isinstance(node, CHOICES):
            return either(all_of([guard, self.where(result, side)]) for guard, result in self._guarded(node))
        if isinstance(node, exp.Is):
            return self._is(node, side != bool(node.args.get("negate")))
        if isinstance(node, exp.NullSafeEQ | exp.NullSafeNEQ):
            both = all_of(self._null(part) for part in (node.this, node.expression))
            same = either([both, self.where(node.this.eq(node.expression))])
            return same if isinstance(node, exp.NullSafeEQ) == side else otherwise(same)
        if found := pattern_test(node, self._dialect):
            self._kinds[found.like.column].add("text")
            self.caseless |= {found.like.column: node} if found.ignores_case else {}
            return signed(found.like, found.positive == side)
        if days := self._days(node, side):
            return days
        if isinstance(node, exp.Between) and not node.args.get("symmetric"):
            return self.where(exp.and_(node.this >= node.args["low"], node.this <= node.args["high"]), side)
        if isinstance(node, exp.In) and node.expressions:
            return self._in(node, side)
        if type(node) in (exp.EQ, exp.NEQ, *_ORDERS):
            return self._comparison(node, side)
        raise Untranslatable(node, "rules have no subquery" if node.find(exp.Select) not in (None, node) else None)

    def _guarded(self, node: exp.Expr) -> Iterator[tuple[Condition, exp.Expr]]:
        """Each result of a choice, with where it is the one chosen."""
        passed: list[Condition] = []
        for test, result in branches(node):
            holds = TRUE if test is None else self.where(test)
            yield all_of([*passed, holds]), result
            passed.append(otherwise(holds))

    def _is(self, node: exp.Is, side: bool) -> Condition:
        if isinstance(node.expression, exp.Null):
            holds = self._null(node.this)
        elif isinstance(node.expression, exp.Boolean):
            holds = self.where(node.this, node.expression.this)
        else:
            raise Untranslatable(node, "IS goes with NULL, TRUE or FALSE")
        return holds if side else otherwise(holds)

    def _null(self, node: exp.Expr) -> Condition:
        node = node.unnest()
        if (name := column_name(node)) is not None:
            return Missing(name)
        if isinstance(node, exp.Null) or constant(node):
            return TRUE if isinstance(node, exp.Null) else FALSE
        if isinstance(node, CHOICES) and not (is_number(node) and node.find(exp.Case, exp.If)):
            return either(all_of([guard, self._null(result)]) for guard, result in self._guarded(node))
        if isinstance(node, _LOGICAL):
            return all_of(otherwise(self.where(node, side)) for side in (True, False))
        return otherwise(all_of(defined(self.numbers.measure(node))))

    def _days(self, node: exp.Expr, side: bool) -> Condition | None:
        """A test of a day of the week that counts from Sunday, as the days that pass it, which count from Monday."""
        if type(node) not in (exp.In, exp.Between, exp.EQ, exp.NEQ, *_ORDERS):
            return None
        found = sunday_first(node.this.unnest(), self._dialect)
        if not found or any(whole(part) is None for part in node.iter_expressions() if part is not node.this):
            return None
        (date, sunday), test, days = found, node.copy(), []
        for day in range(1, 8):
            test.set("this", exp.Literal.number(day % 7 + sunday))
            days += [float(day)] if self.where(test, side) == TRUE else []
        return Among(Call("weekday", (self.numbers.measure(date),)), tuple(days)) if days else FALSE

    def _in(self, node: exp.In, side: bool) -> Condition:
        tests = [self.where(node.this.eq(value)) for value in node.expressions]
        values = [test for test in tests if isinstance(test, OneOf)]
        if len(values) == len(tests) and len({test.column for test in values}) == 1:
            return signed(OneOf(values[0].column, tuple(dict.fromkeys(test.values[0] for test in values))), side)
        numbers = [test for test in tests if isinstance(test, Among)]
        if len(numbers) == len(tests) and len({test.measure for test in numbers}) == 1:
            listed = dict.fromkeys(number for test in numbers for number in test.numbers)
            return signed(Among(numbers[0].measure, tuple(listed)), side)
        return either(tests) if side else all_of(self.where(node.this.eq(value), False) for value in node.expressions)

    def _comparison(self, node: exp.Expr, side: bool) -> Condition:
        left, right = node.this.unnest(), node.expression.unnest()
        for test, truth in ((left, right), (right, left)):
            if isinstance(truth, exp.Boolean) and type(node) not in _ORDERS:
                return self.where(test, (isinstance(node, exp.EQ) == side) == truth.this)
        if isinstance(left, _LOGICAL) or isinstance(right, _LOGICAL):
            raise Untranslatable(node, "a condition is compared only with TRUE or FALSE")
        if any(isinstance(part, exp.Null) for part in (left, right)):
            return FALSE
        if any(isinstance(part, CHOICES) for part in (left, right)) and not _compares_numbers(node):
            return self._split(node, side)
        if type(node) in _ORDERS:
            sign = _ORDERS[type(node)]
            return self._order(left, sign if side else OPPOSITE[sign], right)
        equal = isinstance(node, exp.EQ) == side
        left, right = (right, left) if constant(left) else (left, right)
        name, value = column_name(left), constant(right)
        if value and (other := constant(left)) and "text" in (value.kind, other.kind):
            if value.kind != other.kind:
                raise Untranslatable(node, "engines differ in how they compare text with other constants")
            return TRUE if (value == other) == equal else FALSE
        if name is not None and value and value.kind != "date":
            if value.text != value.text.strip():
                raise Untranslatable(node, "rules ignore the spaces around a value")
            if not may_be_coerced(right, self._dialect):
                self._kinds[name].add("number" if value.kind == "number" else "text")
            return signed(OneOf(name, (value.text,)), equal)
        if name is not None and (other_name := column_name(right)) is not None:
            return signed(SameAs(name, other_name), equal)
        if value and value.kind == "number" and (measure := self.numbers.measure(left)).reads:
            return signed(Among(measure, (float(value.text),)), equal)
        signs = (">=", "<=") if equal else ("<", ">")
        return (all_of if equal else either)([self._order(left, sign, right) for sign in signs])

    def _order(self, left: exp.Expr, sign: str, right: exp.Expr) -> Condition:
        first, second = self.numbers.measure(left), self.numbers.measure(right)
        if isinstance(first, Number) and isinstance(second, Number):
            return TRUE if COMPARISONS[sign](first.value, second.value) else FALSE
        # To SQL a date is its midnight, and to a rule its whole day. That differs on the date's later side.
        first, second = (_at_midnight(first), second) if sign in ("<", ">=") else (first, _at_midnight(second))
        return Compare(first, sign, second)

    def _split(self, node: exp.Expr, side: bool) -> Condition:
        """A comparison with a choice on one side, as one comparison for each result."""
        if prod(len(list(results(part))) for part in (node.this, node.expression)) > MOST_ALTERNATIVES:
            raise Untranslatable(node, f"its CASEs and COALESCEs give more than {MOST_ALTERNATIVES} alternatives")
        key, found = "this" if isinstance(node.this.unnest(), CHOICES) else "expression", []
        for guard, result in self._guarded(node.args[key].unnest()):
            chosen = node.copy()
            chosen.set(key, exp.paren(result))
            found.append(all_of([guard, self.where(chosen, side)]))
        return either(found)


def _compares_numbers(node: exp.Expr) -> bool:
    sides = node.this, node.expression
    kinds = {value.kind for side in sides for result in results(side) if (value := constant(result))}
    return kinds <= {"number"} and (type(node) in _ORDERS or any(map(is_number, sides)))


def _at_midnight(side: Expression) -> Expression:
    is_day = isinstance(side, Number) and side.label and ":" not in side.label
    return Number(side.value, f"{side.label} 00:00") if isinstance(side, Number) and is_day else side
