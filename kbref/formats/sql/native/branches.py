"""The text of a CASE or an IF with other tests, other results, and branches added or dropped."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from kbref.formats.sql.importing.patterns import plain_column
from kbref.formats.sql.importing.spans import Clause
from kbref.formats.sql.importing.values import branches
from kbref.formats.sql.native.printer import SUM, Printer, Sql, level_of
from kbref.formats.sql.native.tests import Tests
from kbref.formats.sql.native.text import Change, Text
from kbref.logic.conditions import FALSE, Condition, OneOf

# A moved threshold changes nothing else on its line.
MOST_DIGITS = 4


@dataclass
class Wanted:
    """By the index of a branch, of which the ELSE is the last. A branch whose test is FALSE is dropped.

    `results` has changes within a result, and `otherwise` an ELSE for a CASE that has none. New branches go before
    the one with their index.
    """

    tests: dict[int, Condition] = field(default_factory=dict)
    results: list[Change] = field(default_factory=list)
    added: dict[int, list[tuple[Condition, str]]] = field(default_factory=dict)
    otherwise: str | None = None


def case_text(printer: Printer, node: exp.Expr, wanted: Wanted, repeats: Sequence[exp.Expr] = ()) -> str:
    """`repeats` has the tests of another CASE, if those of this one are copies of them."""
    text, tests = printer.text, Tests(printer)
    old = repeats or [test for test, _ in branches(node) if test is not None]
    new = {at: printer.normal(test) for at, test in wanted.tests.items() if not tests.is_same(old[at], test)}
    added = {
        at: [(one, result) for test, result in own if (one := printer.normal(test)) != FALSE]
        for at, own in wanted.added.items()
    }
    if isinstance(node, exp.If):
        return _if_text(printer, node, new, Wanted(new, wanted.results, added, wanted.otherwise))
    text.retested += [(node, at) for at in new]
    span = text.span(node)
    clauses, (start, end) = text.script.spans.clauses(span), text.range(node)
    dropped = [at for at in new if new[at] == FALSE]
    if len(dropped) == len(old) and not any(added.values()):
        dropped.remove(0)  # a CASE needs a WHEN
    conditions = [
        *(test for at, test in new.items() if at not in dropped),
        *(test for own in added.values() for test, _ in own),
    ]
    column = plain_column(node.this) if node.this else None
    column = column if column and printer.is_plain(column[0], node.this) else None
    # `CASE plan WHEN 'gold'` keeps that form for as long as each test is one value of its column.
    is_listing = column and all(isinstance(one, OneOf) and one.column == column[0] for one in conditions)
    is_listing = bool(is_listing) and all(len(one.values) == 1 for at, one in new.items() if isinstance(one, OneOf))

    def spelled(test: Condition, indent: str) -> list[str]:
        if is_listing and isinstance(test, OneOf):
            return [printer.value(test.column, value) for value in test.values]
        return [printer.test(test, True, indent).text]

    changes, subject = [], ""
    if node.this and conditions and not is_listing:
        first, last = text.tokens[span.first + 1].start, text.tokens[clauses[0].keyword - 1].end + 1
        subject = Sql(text.between(first, last), level_of(node.this)).within(SUM) + text.operator("=")
        changes.append(text.erased(text.tokens[span.first].end + 1, last))
    for at, clause in enumerate(clauses[: len(old)]):
        assert clause.test is not None
        first, last = text.script.offsets(clause.test)
        if at in dropped:
            changes.append(_removal(text, clause))
        elif at in new:
            words = spelled(new[at], text.indent(first))[0] if node.this else tests.text(old[at], new[at]).text
            changes += [Change(first, last, words), *_padding(text, clauses, clause, words)]
        elif repeats and not node.this and text.is_revised(*text.written_range(old[at])):
            changes.append(Change(first, last, text.between(*text.written_range(old[at]))))
        elif subject:
            changes.append(Change(first, first, subject))
    for at, own in sorted(added.items()):
        model = clauses[max(at - 1, 0)]
        indent = text.indent(text.tokens[model.keyword].start)
        lines = [_when(text, clauses, model, words, result) for test, result in own for words in spelled(test, indent)]
        changes.append(_insertion(text, clauses, at, lines))
    if wanted.otherwise is not None:
        changes.append(_insertion(text, clauses, len(old), [f"{text.word('ELSE')} {wanted.otherwise}"]))
    gone = [text.script.offsets(clauses[at].result) for at in dropped]
    results = [one for one in wanted.results if not any(first <= one.start <= last for first, last in gone)]
    return text.between(start, end, [*results, *changes])


def _if_text(printer: Printer, node: exp.Expr, new: dict[int, Condition], wanted: Wanted) -> str:
    """It becomes a CASE only where it gains a branch with another result."""
    text = printer.text
    test, then = text.written_range(node.this), text.written_range(node.args["true"])
    otherwise = text.written_range(node.args["false"]) if node.args.get("false") else None
    words = Tests(printer).text(node.this, new[0]).text if new else text.between(*test)
    if not any(wanted.added.values()) and wanted.otherwise is None:
        return text.between(*text.range(node), [Change(*test, words), *wanted.results])

    def result(start: int, end: int) -> str:
        return text.between(start, end, [one for one in wanted.results if start <= one.start <= end])

    before, after = ([(printer.test(one).text, own) for one, own in wanted.added.get(at, ())] for at in (0, 1))
    whens = "".join(text.word("WHEN {} THEN {} ").format(*pair) for pair in (*before, (words, result(*then)), *after))
    last = result(*otherwise) if otherwise else wanted.otherwise or text.word("NULL")
    return text.word("CASE {}ELSE {} END").format(whens, last)


def _range(text: Text, clause: Clause) -> tuple[int, int]:
    return text.tokens[clause.keyword].start, text.tokens[clause.result.last].end + 1


def _removal(text: Text, clause: Clause) -> Change:
    """Beside a comment it leaves a note, or else the comment would seem to be about the next branch."""
    start, end = _range(text, clause)
    if text.has_comment(start, end):
        words = re.sub(
            r"(?<=\*)(?=/)|(?<=/)(?=\*)", " ", text.script.words(clause.result._replace(first=clause.keyword))
        )
        rest = text.erased(start, end)
        return Change(start, rest.end, f"/* Dropped: {words} */{rest.text}")
    if (line := text.rest_of_line(end)).strip() and text.starts_line(start):
        return Change(start, end + len(line) - len(line.lstrip()), "")
    return Change(len(text.raw[:start].rstrip(" \t").removesuffix("\n").removesuffix("\r")), end, "")


def _is_aligned(text: Text, clauses: list[Clause]) -> bool:
    """Whether spaces bring the THENs into one column, or into a few."""
    thens = [one.result.first - 1 for one in clauses if one.test]
    columns = {len(text.under(text.tokens[at].start)) for at in thens}
    return any(text.gap(at).startswith("  ") for at in thens) and len(columns) <= max(1, len(thens) // 3)


def _padding(text: Text, clauses: list[Clause], clause: Clause, words: str) -> list[Change]:
    """Keeps THEN in its column, where a test gains or loses more than a digit or two."""
    assert clause.test is not None
    (first, last), then = text.script.offsets(clause.test), text.tokens[clause.result.first - 1].start
    growth, is_one_line = len(words) - (last - first), "\n" not in text.raw[first:then] + words
    if (
        abs(growth) <= MOST_DIGITS
        or not is_one_line
        or text.raw[last:then].strip(" ")
        or not _is_aligned(text, clauses)
    ):
        return []
    return [Change(last, then, " " * max(1, then - last - growth))]


def _when(text: Text, clauses: list[Clause], model: Clause, test: str, result: str) -> str:
    """Laid out like its neighbour, with THEN in the column where the others have it."""
    then = model.result.first - 1
    opening = text.word("WHEN") + (text.gap(model.keyword + 1) or " ") + test
    if "\n" not in (gap := text.gap(then) or " "):
        width = len(text.under(text.tokens[then].start)) - len(text.under(text.tokens[model.keyword].start))
        gap = " " * max(1, (width - len(opening)) * (_is_aligned(text, clauses) and "\n" not in opening))
    return opening + gap + text.word("THEN") + (text.gap(then + 1) or " ") + result


def _insertion(text: Text, clauses: list[Clause], at: int, lines: list[str]) -> Change:
    """Behind the branch before, and behind its comment."""
    near = [*clauses[at - 1 :], *clauses] if at else clauses[:1]
    lead = next((gap for clause in near if "\n" in (gap := text.gap(clause.keyword))), " ")
    end = text.tokens[clauses[at - 1].result.last if at else clauses[0].keyword - 1].end + 1
    end = text.past_comment(end) if "\n" in lead else end
    return Change(end, end, "".join(lead + line for line in lines))
