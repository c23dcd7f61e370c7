"""Proves from the rules' structure that more of a column never moves the answer the wrong way."""

from collections.abc import Iterator

from kbref.evaluate.labels import yes_label
from kbref.logic.columns import folded
from kbref.logic.conditions import Atom
from kbref.logic.expressions import BOTH, DOWN, NONE, UP, Expression, SignOf, Signs, times
from kbref.logic.gates import literals
from kbref.logic.limits import Limits
from kbref.logic.rules import RuleBase
from kbref.logic.values import addends

LEVELS = ("none", "low", "mild", "mid", "medium", "moderate", "high", "severe", "critical")


def against_direction(rules: RuleBase, limits: Limits, sign: SignOf) -> Iterator[tuple[str, Atom | Expression]]:
    """The atoms and terms, with their heads, through which a monotone column could move the answer the wrong way.

    `sign` gives the signs that a factor of a product takes.
    """
    wanted = {folded(name): UP for name in limits.increasing} | {folded(name): DOWN for name in limits.decreasing}
    if not wanted:
        return
    starts = [*_class_effects(rules).items(), *((name, score_effect(rules, own)) for own, name in rules.scores.items())]
    starts += [(rules.estimate, UP)] if rules.estimate else []
    # Each concept or value, with a way in which more of it moves the answer.
    waiting = list(dict.fromkeys((head, way) for head, ways in starts for way in sorted(ways)))
    seen = set(waiting)
    for head, way in waiting:
        for part, positive in _parts(rules, head):
            for name in dict.fromkeys(part.reads):
                effect = times(Signs([way if positive else -way]), part.slope(name, sign))
                if name in rules.rests_on:
                    waiting += (new := sorted({(name, own) for own in effect} - seen))
                    seen.update(new)
                elif not effect <= wanted.get(folded(name), BOTH):
                    yield head, part


def score_effect(rules: RuleBase, label: str) -> Signs:
    """Which way the answer moves with a label's score. That of the lowest answer falls where the answer rises."""
    if rules.actions:
        return UP if label in rules.risks else DOWN
    return DOWN if label == _lowest_first(rules)[0] else UP


def _parts(rules: RuleBase, head: str) -> Iterator[tuple[Atom | Expression, bool]]:
    """The tests of a concept or the terms of a value, and whether each counts for it."""
    if head in rules.definitions:
        yield from ((term, sign == "+") for sign, term in addends(rules.definitions[head].expression))
    for rule in rules.concepts.get(head, ()):
        yield from literals(rule.gate(rule.is_for))


def _class_effects(rules: RuleBase) -> dict[str, Signs]:
    """Which way the answer moves when a class's concept starts to hold, and takes a row from a later line."""
    lowest_first = _lowest_first(rules)
    ranks = [lowest_first.index(label) for label in (*(label for label, _ in rules.classes), str(rules.default))]
    effects: dict[str, Signs] = {}
    for at, (_, head) in enumerate(rules.classes):
        moves = Signs(1 if ranks[at] > later else -1 for later in ranks[at + 1 :] if later != ranks[at])
        effects[head] = effects.get(head, NONE) | moves
    return effects


def _lowest_first(rules: RuleBase) -> list[str]:
    """The answers in their declared or evident order. Failing that, the default and then the lines from the last up."""
    named = [*(label for label, _ in rules.classes), *(rules.scores if rules.answers_by_risk else ())]
    labels = [str(rules.default), *reversed(dict.fromkeys(label for label in named if label != rules.default))]
    if rules.actions:
        return list(dict.fromkeys([*rules.actions, *labels]))
    declared = rules.column_types.get(rules.setting("target") or "")
    for order in (declared.details if declared and declared.kind == "ordered" else (), LEVELS):
        ranks = {folded(label): rank for rank, label in enumerate(order)}
        if all(folded(label) in ranks for label in labels):
            return sorted(labels, key=lambda label: ranks[folded(label)])
    if yes := yes_label(labels):
        return sorted(labels, key=lambda label: label == yes)
    if all(label.isdecimal() for label in labels):
        # A default of 3 beside 1 and 2 means that 1 is the highest priority.
        return sorted(labels, key=int, reverse=max(labels, key=int) == rules.default)
    return labels
