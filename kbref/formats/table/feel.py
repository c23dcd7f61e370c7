"""Tests and expressions in DMN's FEEL, and in the spellings that GoRules and Drools have for the same things."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import isfinite

from kbref.errors import InputError
from kbref.formats.table.feel_values import (
    Range,
    Truth,
    Value,
    all_hold,
    any_holds,
    as_number,
    as_truth,
    equal_to,
    negated,
    of_equality,
    ordered,
)
from kbref.logic.conditions import (
    TRUE,
    Condition,
    Like,
    Not,
    OneOf,
)
from kbref.logic.expressions import Absolute, Arithmetic, Call, Cell, Number
from kbref.logic.words import DATE, NAME_PART, format_number

_KEYWORD = r"(?:and|or|not|in|between|true|false|null|if|then|else|instance|some|every|for|matches|memberOf)\b"
_WORD = rf"(?!{_KEYWORD})[^\W\d]{NAME_PART}*"
_TOKENS = (
    r"""(?P<text>@?"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
    r"|(?P<number>(?:\d+(?:_\d{3})*(?:\.\d+)?|\.\d+)(?:[eE][+-]?\d+)?(?!\w))"
    rf"|(?P<name>`[^`]+`|date and time|{_WORD}(?:(?:\.| +(?!{_KEYWORD}|contains\b)){NAME_PART}+)*)"
    rf"|(?P<sign>{_KEYWORD}|\.\.|[<>=!]=|&&|\|\||\*\*|\S)"
)
_SYNONYMS = {"==": "=", "&&": "and", "||": "or", "$": "?", "!": "not"}
_PATTERNS = {"contains": "%{}%", "starts with": "{}%", "startsWith": "{}%", "ends with": "%{}", "endsWith": "%{}"}
_MOMENT = re.compile(rf"{DATE}([ T]\d\d:\d\d(:\d\d)?)?")


@dataclass(frozen=True)
class Scope:
    """`names` are the variables that the file declares. In a sheet, any other bare word is text."""

    names: tuple[str, ...] = ()
    words_are_text: bool = False


def expression(text: str, scope: Scope) -> Value:
    parser = _Parser(text, scope, None)
    return parser.whole(parser.disjunction)


def unary_tests(text: str, subject: Value, scope: Scope) -> Condition:
    """Where a cell accepts the value of its column."""
    if text.strip() in ("", "-"):
        return TRUE
    parser = _Parser(text, scope, subject)
    return as_truth(parser.whole(parser.tests)).holds


def constraints(text: str) -> Condition:
    """Those of a Drools pattern, where a comma is an AND. A bare word is text where it is compared for equality."""
    parser = _Parser(text, Scope(words_are_text=True), None)
    return as_truth(parser.whole(lambda: all_hold(map(as_truth, parser.listed(parser.disjunction))))).holds


def constant(value: Value) -> str | None:
    """As a label or a value of a rule; None for anything but a constant."""
    if isinstance(value, Number):
        return value.label or format_number(value.value)
    return str(value).lower() if isinstance(value, bool) else value if isinstance(value, str) else None


def literals(text: str, scope: Scope) -> list[Value]:
    """The constants of a list such as "low", "high"."""
    parser = _Parser(text, scope, None)
    values = parser.whole(lambda: parser.listed(parser.compared))
    assert isinstance(values, list)
    return values


@lru_cache(maxsize=16)
def _lexer(names: tuple[str, ...]) -> re.Pattern[str]:
    """A declared name may hold spaces, signs and keywords, so it is looked for first."""
    odd = sorted((name for name in names if re.fullmatch(r"[^\W\d].*\W.*", name)), key=len, reverse=True)
    declared = "|".join(map(re.escape, odd)) or "(?!)"
    return re.compile(rf"(?P<declared>(?:{declared})(?!\w| +{_WORD})(?:\.{_WORD}(?: +{_WORD})*)*)|{_TOKENS}", re.S)


class _Parser:
    def __init__(self, text: str, scope: Scope, subject: Value) -> None:
        found = _lexer(scope.names).finditer(text)
        self._tokens = [(str(token.lastgroup), _SYNONYMS.get(token[0], token[0])) for token in found] + [("end", "")]
        self._at, self._scope, self._subject = 0, scope, subject

    def whole(self, part: Callable[[], Value]) -> Value:
        try:
            value = part()
        except RecursionError:
            raise InputError("it is nested too deeply") from None
        self._expect("")
        return value

    def listed(self, part: Callable[[], Value]) -> list[Value]:
        parts = [part()]
        while self._take(","):
            parts.append(part())
        return parts

    def tests(self) -> Truth:
        if [text for _, text in self._tokens[self._at : self._at + 2]] == ["not", "("]:
            self._at += 2
            inner = self.tests()
            self._expect(")")
            return negated(inner)
        return self._within(self._subject, self.listed(self.disjunction))

    def disjunction(self) -> Value:
        parts = [self._conjunction()]
        while self._take("or"):
            parts.append(self._conjunction())
        return parts[0] if len(parts) == 1 else any_holds(map(self._test, parts))

    def _conjunction(self) -> Value:
        parts = [self._comparison()]
        while self._take("and"):
            parts.append(self._comparison())
        return parts[0] if len(parts) == 1 else all_hold(map(self._test, parts))

    def _test(self, value: Value) -> Truth:
        return as_truth(value) if self._subject is None else self._within(self._subject, [value])

    def _comparison(self) -> Value:
        ahead = [text for _, text in self._tokens[self._at : self._at + 2]]
        is_implied = ahead[0] in ("<", "<=", ">", ">=", "=", "!=", "in", "between") or ahead == ["not", "in"]
        if not is_implied and self._take("not"):
            return negated(self._test(self._comparison()))
        left = self._own() if is_implied else self._sum()
        if sign := self._take("<", "<=", ">", ">="):
            return ordered(left, sign, self._sum())
        if sign := self._take("=", "!="):
            equal = self._within(left, [self.compared()])
            return equal if sign == "=" else negated(equal)
        if self._take("between"):
            low = self._sum()
            self._expect("and")
            return all_hold([ordered(left, ">=", low), ordered(left, "<=", self._sum())])
        is_negated = self._take("not")
        if not (self._expect("in") if is_negated else self._take("in")):
            return left
        outer, self._subject = self._subject, left
        inside = self._within(left, [self._sum()])
        self._subject = outer
        return negated(inside) if is_negated else inside

    def compared(self) -> Value:
        """What something is to equal."""
        return self._as_value(self._sum())

    def _as_value(self, value: Value) -> Value:
        if not isinstance(value, Cell) or value.column in self._scope.names:
            return value
        if self._scope.words_are_text and " " not in value.column:
            # Java spells a constant as Tier.GOLD.
            return re.sub(r"^([A-Z]\w*\.)+(?=[A-Z][A-Z_\d]+$)", "", value.column)
        if value.column.partition(".")[0] in self._scope.names:
            return value
        raise InputError(f'the file has no variable {value.column!r}; if that is text, put it in "quotes"')

    def _within(self, subject: Value, items: Sequence[Value]) -> Truth:
        """Whether the subject passes one of the items, which are tests, ranges, lists and values."""
        tests, values = [], []
        for item in map(self._as_value, items):
            if isinstance(item, Truth):
                tests.append(item)
            elif isinstance(item, list):
                tests.append(self._within(subject, item))
            elif isinstance(item, Range):
                tests.append(all_hold(ordered(subject, sign, bound) for sign, bound in item.bounds))
            elif isinstance(item, str | Number) and isinstance(subject, Cell):
                values.append(str(constant(item)))
            else:
                tests.append(equal_to(subject, item))
        if values and isinstance(subject, Cell):
            tests.insert(0, of_equality(OneOf(subject.column, tuple(values))))
        return any_holds(tests)

    def _sum(self, signs: str = "+-") -> Value:
        def operand() -> Value:
            return self._sum("*/") if signs == "+-" else self._operand()

        first, rest = operand(), []
        while sign := self._take(*signs):
            rest.append((sign, as_number(operand())))
        if rest and any(isinstance(part, Number) and part.label for part in (first, *dict(rest).values())):
            raise InputError("arithmetic on dates gives durations, which rules do not have")
        return Arithmetic(as_number(first), tuple(rest)) if rest else first

    def _operand(self) -> Value:
        kind, text = self._tokens[self._at]
        self._at += kind != "end"
        if kind == "text":
            return _date(_unescaped(text[2:-1])) if text[0] == "@" else _unescaped(text[1:-1])
        if kind == "number":
            if not isfinite(float(text)):
                raise InputError("this number is too large")
            return Number(float(text))
        if kind in ("name", "declared"):
            return self._call(text) if self._take("(") else Cell(" ".join(text.strip("`").split()))
        if text in ("true", "false", "null"):
            return None if text == "null" else text == "true"
        if text == "?":
            return self._own()
        if text == "-":
            inner = as_number(self._operand())
            return Number(-inner.value) if isinstance(inner, Number) else Arithmetic(Number(-1.0), (("*", inner),))
        if text in ("(", "[", "]"):
            return self._bracketed(text)
        raise InputError(f"kbref cannot read {text!r} here" if text else "a value is missing at its end")

    def _bracketed(self, opening: str) -> Value:
        items = self.listed(self.disjunction)
        if len(items) == 1 and self._take(".."):
            low, high = as_number(items[0]), as_number(self._sum())
            closing = self._expect("]", ")", "[")
            return Range(((">=" if opening == "[" else ">", low), ("<=" if closing == "]" else "<", high)))
        self._expect({"(": ")", "[": "]"}.get(opening, ".."))
        return items[0] if opening == "(" and len(items) == 1 else items

    def _call(self, name: str) -> Value:
        arguments = [] if self._tokens[self._at][1] == ")" else self.listed(self.disjunction)
        self._expect(")")
        match name, arguments:
            case "date" | "date and time" | "d", [str(text)]:
                return _date(text)
            case "abs", [inner]:
                return Absolute(as_number(inner))
            case "min" | "max", [_, _, *_]:
                return Call(name, tuple(map(as_number, arguments)))
            case "list contains", [list(items), item]:
                return self._within(item, items)
            case _, [Cell(column), str(text)] if name in _PATTERNS and not set(text) & set("%_"):
                like = Like(column, _PATTERNS[name].format(text))
                return Truth(like, Not(like))
        raise InputError(f"rules have no function like this {name}(...)")

    def _own(self) -> Value:
        if self._subject is None:
            raise InputError("this test does not say what it is about")
        return self._subject

    def _take(self, *signs: str) -> str | None:
        kind, text = self._tokens[self._at]
        if kind != "sign" or text not in signs:
            return None
        self._at += 1
        return text

    def _expect(self, *signs: str) -> str:
        text = self._tokens[self._at][1]
        if not (self._take(*signs) or (signs == ("",) and not text)):
            raise InputError(f"kbref cannot read {text!r} here" if text else f"{signs[0]!r} is missing at its end")
        return text


def _unescaped(text: str) -> str:
    def character(found: re.Match[str]) -> str:
        return chr(int(found[1], 16)) if found[1] else {"n": "\n", "t": "\t", "r": "\r"}.get(found[2], found[2])

    return re.sub(r"""\\(?:u([0-9a-fA-F]{4})|([ntr"'\\]))""", character, text)


def _date(text: str) -> Number:
    try:
        if _MOMENT.fullmatch(text):
            return Number.of_date(text)
    except ValueError:
        pass
    raise InputError(f"{text!r} is no date such as 2024-01-31 or 2024-01-31T08:00:00")
