"""Every expression of a rule file, with its line and the branches that lead to it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from kbref.logic.conditions import atoms
from kbref.logic.expressions import Expression
from kbref.logic.rules import Rule
from kbref.logic.values import Cases, Definition
from kbref.syntax.document import Document
from kbref.syntax.grammar import Span, Statement

# A `cases`, and the index of the branch that a row must take.
Turn = tuple[Cases, int]


class Site(NamedTuple):
    """`head` is the value or concept that it belongs to. `lines` has the line of each operand or branch."""

    head: str
    expression: Expression
    line: int
    lines: list[int]
    way: tuple[Turn, ...]


def sites(document: Document) -> Iterator[Site]:
    def within(head: str, found: Statement, part: Expression, span: Span, way: tuple[Turn, ...]) -> Iterator[Site]:
        members = span.members or [Span(span.start, span.end)] * len(part.operands)
        line, *lines = (document.line(replace(found, start=own.start)) for own in (span, *members))
        yield Site(head, part, line, lines, way)
        for at, (operand, member) in enumerate(zip(part.operands, members, strict=True)):
            if not isinstance(part, Cases):
                yield from within(head, found, operand, member, way)
                continue
            whole, test = Span(member.start, member.end), part.branches[at].condition
            for measure in (measure for atom in (atoms(test) if test else ()) for measure in atom.measures):
                yield from within(head, found, measure, whole, way)
            yield from within(head, found, operand, member.members[1] if member.members else whole, (*way, (part, at)))

    for found in document.statements:
        if isinstance(meaning := found.meaning, Definition) and found.body:
            yield from within(meaning.name, found, meaning.expression, found.body, ())
        elif isinstance(meaning, Rule):
            for measure in (measure for atom in meaning.atoms for measure in atom.measures if measure.operands):
                yield from within(meaning.head, found, measure, Span(found.start, found.end), ())
