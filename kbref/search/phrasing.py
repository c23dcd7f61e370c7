"""New conditions, written as a person would write them."""

from dataclasses import replace

from kbref.data.table import Table
from kbref.logic.conditions import (
    All,
    AtLeast,
    Condition,
    Group,
    Not,
    OneOf,
    as_cut,
    conjunction,
    negation,
    with_terms,
)
from kbref.logic.rules import Rule
from kbref.search.versions import State


def in_positive_forms(state: State) -> State:
    """`plan = yes` for `plan != no`, and `1 of (a, b, not c)` for `not (not a, not b, c)`. The owner's words stay."""
    given = state.judge.constraints.original
    for head in (head for head, edits in state.edits.items() if edits and head in state.rules.concepts):
        owners = {part for rule in given.concepts.get(head, ()) for part in _parts(rule.body)}
        rules = tuple(_plain_rule(rule, owners, state.evaluation.facts.table) for rule in state.rules.concepts[head])
        if rules != state.rules.concepts[head] and (move := state.move({head: rules})) and not move.flipped.any():
            state = state.after(move)
    return state


def _plain_rule(rule: Rule, owners: set[Condition], table: Table) -> Rule:
    def plain(condition: Condition) -> Condition:
        if condition in owners:
            return condition
        if isinstance(condition, Group):
            return with_terms(condition, tuple((points, plain(member)) for points, member in condition.terms))
        if isinstance(condition, Not) and isinstance(inner := condition.inner, OneOf):
            levels = table.column(inner.column).categories()[1]
            rest = tuple(level for level in levels if level not in inner.values)
            return OneOf(inner.column, rest) if 0 < len(rest) <= len(inner.values) else condition
        if isinstance(condition, Not) and isinstance(inner := condition.inner, All):
            members = [plain(member) for member in inner.members]
            if any(isinstance(member, Not) for member in members) or all(map(as_cut, members)):
                return AtLeast(1, tuple((1, plain(negation(member))) for member in members))
            return Not(All(tuple(members)))
        return condition

    return replace(rule, body=conjunction([plain(rule.body)]))


def _parts(condition: Condition) -> list[Condition]:
    inner = (
        [condition.inner] if isinstance(condition, Not) else condition.members if isinstance(condition, Group) else ()
    )
    return [condition, *(part for member in inner for part in _parts(member))]
