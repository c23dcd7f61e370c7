"""Imported conditions, put together as a rule file."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from kbref.errors import InputError
from kbref.logic.conditions import (
    FALSE,
    TRUE,
    All,
    AtLeast,
    Condition,
    Group,
    Name,
    Not,
    atoms,
    conjunction,
    with_terms,
)
from kbref.logic.directives import Directive
from kbref.logic.expressions import Expression
from kbref.logic.naming import name_for, unused_name
from kbref.logic.rules import NEVER, Rule, RuleBase
from kbref.logic.values import Branch, Cases, Definition
from kbref.syntax.document import Document
from kbref.syntax.printer import format_rules

Case = tuple[str, Condition]


class Remark(NamedTuple):
    """The owner's comments on one rule."""

    above: Sequence[str] = ()
    beside: Sequence[str] = ()


def all_of(parts: Iterable[Condition]) -> Condition:
    members = conjunction(parts).members
    return FALSE if FALSE in members else members[0] if len(members) == 1 else All(tuple(dict.fromkeys(members)))


def either(parts: Iterable[Condition]) -> Condition:
    members = list(dict.fromkeys(member for part in parts for member in alternatives(part)))
    if TRUE in members:
        return TRUE
    return members[0] if len(members) == 1 else AtLeast(1, tuple((1, member) for member in members))


def alternatives(condition: Condition) -> tuple[Condition, ...]:
    if isinstance(condition, AtLeast) and condition.count == 1 and all(points == 1 for points, _ in condition.terms):
        return condition.members
    return (condition,)


def with_cases(
    rules: RuleBase, cases: Sequence[Case], default: str | None, target: str | None, taken: Iterable[str] = ()
) -> RuleBase:
    """Adds a concept and a class line for each run of cases with one label. The first case that holds answers."""
    columns = [*rules.columns, *_names(condition for _, condition in cases), *filter(None, [target]), *taken]
    lines = [Directive("target", (target,))] if target else []
    given = set(rules.concepts)
    for label, run in groupby(cases, key=lambda case: case[0]):
        conditions = [condition for _, condition in run]
        heads = [name for condition in conditions if (name := _concept(condition, given))]
        if len(heads) < len(conditions):
            heads = [unused_name(label, rules, columns)]
            rules = replace(rules, rules=(*rules.rules, *rules_for(heads[0], conditions)))
        lines += [Directive("class", (label, head)) for head in heads]
    return rules.with_directives(lines + ([] if default is None else [Directive("class", (default,))]))


def with_test(condition: Condition, target: str | None, taken: Iterable[str] = ()) -> RuleBase:
    """One concept, whose labels are left for the data to spell."""
    head = unused_name("matches", RuleBase(), [*_names([condition]), *filter(None, [target]), *taken])
    lines = [Directive("target", (target,))] if target else []
    return RuleBase(tuple(rules_for(head, [condition])), tuple(lines))


def with_named_alternatives(rules: RuleBase, columns: Iterable[str]) -> RuleBase:
    """Each OR inside a rule or a branch becomes a concept, which can then gain and lose rules."""
    heads: dict[Condition, str] = {}
    added: list[Rule] = []
    taken = [*columns, *(name for names in rules.said("target") for name in names)]

    def named(condition: Condition) -> Condition:
        if isinstance(condition, Not):
            return Not(named(condition.inner))
        if not isinstance(condition, Group):
            return condition
        if len(parts := alternatives(condition)) < 2:
            return with_terms(condition, ((points, named(member)) for points, member in condition.terms))
        if condition not in heads:
            head = heads[condition] = name_for(parts, "or", rules, [*taken, *heads.values()])
            added.extend([Rule(head, conjunction([named(part)])) for part in parts])
        return Name(heads[condition])

    def within(expression: Expression) -> Expression:
        expression = expression.with_operands([within(operand) for operand in expression.operands])
        if not isinstance(expression, Cases):
            return expression
        return Cases(tuple(Branch(test and named(test), value) for test, value in expression.branches))

    kept = [replace(rule, body=conjunction([named(rule.body)])) for rule in rules.rules]
    values = tuple(Definition(own.name, within(own.expression)) for own in rules.values)
    return RuleBase((*kept, *added), rules.directives, values)


def as_text(rules: RuleBase, source: str, comments: Iterable[str] = (), remarks: Sequence[Remark] = ()) -> str:
    """The rule file, which is known to parse. `remarks` go with the first rules."""
    if not (rules.rules or rules.values):
        raise InputError(f"{source} holds no condition, so there is no rule to import")
    text = _commented([f"Imported from {source}.", *comments]) + format_rules(rules)
    found = [one for one in Document.parse(text, f"{source} as rules").statements if isinstance(one.meaning, Rule)]
    pieces, done = [], 0
    for statement, (above, beside) in zip(found, remarks, strict=False):
        trailing = f"  % {words}" if (words := " ".join(" ".join(beside).split())) else ""
        pieces += [text[done : statement.start], _commented(above), text[statement.start : statement.end], trailing]
        done = statement.end
    return "".join(pieces) + text[done:]


def _commented(comments: Iterable[str]) -> str:
    lines = [line.strip() for comment in comments for line in comment.splitlines()]
    return "".join(f"% {line}\n" for line in lines if line)


def rules_for(head: str, conditions: Iterable[Condition]) -> list[Rule]:
    bodies = [conjunction([part]) for condition in conditions for part in alternatives(condition)]
    return [Rule(head, body) for body in bodies or [NEVER]]


def _concept(condition: Condition, concepts: set[str]) -> str | None:
    match conjunction([condition]).members:
        case (Name(name),) if name in concepts:
            return name
    return None


def _names(conditions: Iterable[Condition]) -> set[str]:
    return {name for condition in conditions for atom in atoms(condition) for name in atom.reads}
