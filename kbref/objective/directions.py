"""Proves from the rules' structure that more of a column never moves the answer the wrong way."""

from collections.abc import Iterator

from kbref.evaluate.labels import yes_label
from kbref.logic.columns import folded
from kbref.logic.conditions import Atom, Name
from kbref.logic.expressions import BOTH, DOWN, NONE, UP, SignOf, Signs, times
from kbref.logic.gates import literals
from kbref.logic.limits import Limits
from kbref.logic.rules import RuleBase

LEVELS = ("none", "low", "mild", "mid", "medium", "moderate", "high", "severe", "critical")


def against_direction(rules: RuleBase, limits: Limits, sign: SignOf) -> Iterator[tuple[str, Atom]]:
    """The atoms, with their heads, through which a monotone column could move the answer the wrong way.

    `sign` gives the signs that a factor of a product takes.
    """
    wanted = {folded(name): UP for name in limits.increasing} | {folded(name): DOWN for name in limits.decreasing}
    if not wanted:
        return
    effects = _class_effects(rules)
    for head in reversed(list(rules.depths)):
        for rule in rules.concepts[head] if head in effects else ():
            for atom, positive in literals(rule.gate(rule.is_for)):
                effect = times(effects[head], UP if positive else DOWN)
                if isinstance(atom, Name) and atom.name in rules.concepts:
                    effects[atom.name] = effects.get(atom.name, NONE) | effect
                for name in rules.columns_of(atom):
                    if not times(effect, atom.slope(name, sign)) <= wanted.get(folded(name), BOTH):
                        yield head, atom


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
    labels = [
        str(rules.default),
        *reversed(dict.fromkeys(label for label, _ in rules.classes if label != rules.default)),
    ]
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
