"""New conditions, written as a person would write them."""

from dataclasses import replace

from kbref.data.table import Table
from kbref.logic.conditions import (
    All,
    AtLeast,
    Condition,
    Group,
    Name,
    Not,
    OneOf,
    as_cut,
    conjunction,
    negation,
    with_terms,
)
from kbref.logic.edits import added_rules
from kbref.logic.rules import NEVER, Rule
from kbref.search.versions import State

# Each comparison is a small proof.
MOST_RULES_COMPARED = 50


def phrased(state: State) -> State:
    return _in_positive_forms(_without_covered_rules(_in_empty_concepts(state)))


def _in_empty_concepts(state: State) -> State:
    """An invented concept that has ousted one which the owner left empty is that concept, and takes its name."""
    given = state.judge.constraints.original
    for empty in (head for head, own in given.concepts.items() if own == (Rule(head, NEVER),)):
        for new in (
            sorted(state.rules.concepts.keys() - given.concepts.keys()) if not state.rules.used_by[empty] else ()
        ):
            renamed = [
                rule.with_atom(Name(new), Name(empty)) if new in rule.names else rule for rule in state.rules.rules
            ]
            filled = {empty: [replace(rule, head=empty) for rule in state.rules.concepts[new]]}
            if set(state.rules.used_by[new]) == set(given.used_by[empty]) and new not in state.rules.derived:
                other = State.of(state.judge, replace(state.rules, rules=tuple(renamed)).with_concepts(filled))
                if other.is_allowed:
                    state = other
                    break
    return state


def _without_covered_rules(state: State) -> State:
    """A new rule that takes in an older one stands in its place, and so reads as an edit of it."""
    relation = state.judge.constraints.shadowing.relation
    for new in added_rules(state.all_edits):
        own = state.rules.concepts.get(new.head, ())
        for old in own if new in own and len(own) <= MOST_RULES_COMPARED else ():
            if old != new and not old.locked and relation(old.body, new.body)[0]:
                rules = [replace(old, body=new.body) if rule is old else rule for rule in own if rule != new]
                move = state.move({new.head: rules})
                if move and not move.flipped.any() and move.touched <= max(state.touched, state.judge.budget):
                    state = state.after(move)
                    break
    return state


def _in_positive_forms(state: State) -> State:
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
