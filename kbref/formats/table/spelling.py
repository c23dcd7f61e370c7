"""Ways to write a cell, from the most like its neighbours down. The caller keeps the first that reads back right."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

from kbref.formats.table.accepted import HOLDS, YES, Accepted, Edge, is_point
from kbref.formats.table.boxes import Box, Measure, Opaque
from kbref.logic.conditions import Compare, negation
from kbref.logic.words import DATE, NUMBER

_MOMENT = rf"{DATE}(?:[ T]\d\d:\d\d(?::\d\d)?)?"
_AMOUNT = r"(?<![\w-])-?(?:\d{1,3}(?:[_,]\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)"
_COMMA_AMOUNT = r"(?<![\w-])-?(?:\d{1,3}(?:\.\d{3})+|\d+)(?:,\d+)?"
_YES_NO = (("yes", "no"), ("y", "n"), ("1", "0"), ("true", "false"))


@dataclass(frozen=True)
class Notation:
    """What a kind of table asks of a cell. The defaults are those of a table that only people read."""

    anything: str = "-"
    missing: str = "missing"
    is_feel: bool = False
    has_bare_words: bool = True
    is_text: bool = False  # digits need quotes too
    decimal: str = "."


def shape(cell: str, notation: Notation) -> str:
    """A cell without its numbers and dates."""
    return _constants(notation).sub("0", cell)


def spellings(wanted: Box, notation: Notation, examples: Sequence[str], yes_no: Sequence[str] = ()) -> Iterator[str]:
    """`examples` are other cells, the one to be replaced first. `yes_no` is how the data spells a yes/no column."""
    if not wanted:
        yield from (cell for cell in examples if cell.lower() in ("", "-", "*", "any"))
        yield notation.anything
        return
    edges = [edge for subject, accepted in wanted.items() if isinstance(subject, Measure) for edge in accepted.edges]
    bounds = list(dict.fromkeys(edge.text for edge in edges))
    style = _Style(notation, examples)
    written = [
        style.forms(own, yes_no) if isinstance(one, Measure) else _opaque(one, own) for one, own in wanted.items()
    ]
    fresh = written[0] if len(written) == 1 else [" and ".join(forms[0] for forms in written if forms)]
    if not all(accepted.is_list and len(accepted.values) > 1 for accepted in wanted.values()):
        yield from (refilled(cell, bounds, notation) for cell in examples)
    yield from fresh
    # A template takes the constants alone.
    yield ", ".join(number_like(bound, "", notation) for bound in bounds)


def number_like(number: str, example: str, notation: Notation) -> str:
    """With the example's decimals and groups of digits. A date stays as it is."""
    if not re.fullmatch(rf"-?{NUMBER}", number):
        return number
    digits, _, decimals = example.partition(notation.decimal)
    value, group = Decimal(number), re.search(r"[_,.]", digits)
    places = max(len(decimals) if decimals.isdigit() else 0, -int(value.normalize().as_tuple().exponent))
    text = f"{value:{',' if group else ''}.{places}f}"
    return text.translate({ord(","): group[0] if group else "", ord("."): notation.decimal})


def _constants(notation: Notation) -> re.Pattern[str]:
    return re.compile(f"{_MOMENT}|{_COMMA_AMOUNT if notation.decimal == ',' else _AMOUNT}")


def refilled(cell: str, bounds: Sequence[str], notation: Notation) -> str:
    """The cell with other numbers or dates, if it has as many."""
    if len(_constants(notation).findall(cell)) != len(bounds):
        return cell
    new = iter(bounds)
    return _constants(notation).sub(lambda old: number_like(next(new), old[0], notation), cell)


def _opaque(subject: Opaque, accepted: Accepted) -> list[str]:
    test = subject.condition if accepted == HOLDS else negation(subject.condition)
    return [f"{test.operator} {test.right}"] if isinstance(test, Compare) else []


class _Style:
    """The habits that a column's cells show."""

    def __init__(self, notation: Notation, examples: Sequence[str]) -> None:
        self._notation, self._examples = notation, examples
        self._gap = "" if self._first(r"^[<>]=?( ?)(?!=)", " ") == "" else " "
        self._comma = self._first(r"""(?:["']|[^\W\d])(, ?)\S""", ", ")
        self._quote = self._first(r"""^(?:not ?\(|[!=]= ?|\[)?(["'])""", "")
        self._is_bracketed = bool(self._first(r"""^(\[)["']""", ""))
        self._range = self._first(r"^[\[(][^,]+(, ?)[^,]+\)$", self._first(r"^\([^,]+(, ?)[^,]+\]$", ""))
        self._amount = next((found[0] for cell in examples if (found := _constants(notation).search(cell))), "")

    def _first(self, pattern: str, otherwise: str) -> str:
        return next((found[1] for cell in self._examples if (found := re.search(pattern, cell))), otherwise)

    def forms(self, accepted: Accepted, yes_no: Sequence[str]) -> list[str]:
        """As what it accepts, and as what it does not. Notations differ on whether a negation accepts a gap."""
        gap = self._notation.missing
        if accepted.words == (YES,):
            return [self._comma.join([word, *[gap] * accepted.missing]) for word in self._flags(accepted, yes_no)]
        is_negated = accepted.rest and accepted.is_list
        items = self._items(~accepted if is_negated else accepted)
        if not is_negated:
            listed = self._comma.join([*items, *[gap] * accepted.missing])
            return [f"[{listed}]"] * (self._is_bracketed and accepted.is_list) + [listed, ", ".join(items)]
        signed = [f"!={self._gap}{items[0]}"] if len(items) == 1 and not self._notation.is_feel else []
        negated = [*signed, f"not({self._comma.join(items or [gap])})"]
        return [*negated, f"not({self._comma.join([*items, gap])})", f"{gap}, {negated[0]}"]

    def _flags(self, accepted: Accepted, yes_no: Sequence[str]) -> Iterator[str]:
        for cell in self._examples:
            bare = cell.strip("\"'")
            if pair := next((pair for pair in _YES_NO if bare.lower() in pair), None):
                word = pair[accepted.rest]
                yield cell.replace(bare, word.upper() if bare.isupper() else word.title() if bare.istitle() else word)
        if len(yes_no) == 2 and yes_no[0].lower() != "true":
            yield self.value(yes_no[accepted.rest])
        yield "false" if accepted.rest else "true"

    def _items(self, accepted: Accepted) -> list[str]:
        words = [word.text for word in accepted.words]
        spans = [low.text if low and is_point(low, high) else (low, high) for low, high in accepted.spans]
        # Values that the old cell names keep their places.
        old = self._examples[0] if self._examples else ""
        values = sorted([*words, *(one for one in spans if isinstance(one, str))], key=lambda one: _place(one, old))
        return [*map(self.value, values), *(self._span(*span) for span in spans if not isinstance(span, str))]

    def _span(self, low: Edge | None, high: Edge | None) -> str:
        if self._range or (low and high):
            opening = f"{'[('[low.is_after]}{self._bound(low.text)}" if low else "(-inf"
            closing = f"{self._bound(high.text)}{')]'[high.is_after]}" if high else "inf)"
            return f"{opening}{self._range or '..'}{closing}"
        if low:
            return f"{'>' if low.is_after else '>='}{self._gap}{self._bound(low.text)}"
        return f"{'<=' if high.is_after else '<'}{self._gap}{self._bound(high.text)}" if high else ""

    def _bound(self, text: str) -> str:
        if self._notation.is_feel and re.fullmatch(_MOMENT, text):
            has_time = len(text) > len("2024-01-31")
            return f'date and time("{(text.replace(" ", "T") + ":00")[:19]}")' if has_time else f'date("{text}")'
        return number_like(text, self._amount, self._notation)

    def value(self, text: str) -> str:
        is_quantity = re.fullmatch(rf"-?(?!0\d){NUMBER}|{_MOMENT}", text)
        if is_quantity and not (self._notation.is_text or self._quote):
            return text if text.isdigit() else self._bound(text)
        # No other text stands bare, so none can start a formula.
        is_word = re.fullmatch(r"[^\W\d][\w -]*\w|[^\W\d]", text)
        return text if is_word and self._notation.has_bare_words and not self._quote else self.quoted(text)

    def quoted(self, text: str) -> str:
        quote = self._quote or '"'
        if not self._notation.is_feel:
            return quote + text.replace(quote, quote * 2) + quote
        escaped = re.sub(rf"[\\{quote}]", r"\\\g<0>", text)
        return quote + re.sub(r"[\x00-\x1f]", lambda found: f"\\u{ord(found[0]):04x}", escaped) + quote


def _place(value: str, cell: str) -> int:
    found = re.search(rf"(?<!\w){re.escape(value)}(?!\w)", cell)
    return found.start() if found else len(cell)
