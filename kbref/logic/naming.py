"""Readable names for concepts that kbref adds, and lists of names that callers give."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count

from kbref.logic.columns import folded
from kbref.logic.conditions import Condition, atoms, unsigned
from kbref.logic.rules import Rule, RuleBase


def listed(names: Sequence[str]) -> list[str]:
    """One name may be given without a list around it."""
    return [names] if isinstance(names, str) else list(names)


def unique_ids(rules: Sequence[Rule]) -> list[Rule]:
    """Where rules share the id R12, the later ones become R12.2, R12.3 and so on."""
    stated, given, found = {rule.id for rule in rules}, set[str | None](), []
    for rule in rules:
        if rule.id is not None and rule.id in given:
            names = (f"{rule.id}.{number}" for number in count(2))
            rule = replace(rule, id=next(name for name in names if name not in stated and name not in given))
        given.add(rule.id)
        found.append(rule)
    return found


def name_for(conditions: Sequence[Condition], joiner: str, rules: RuleBase, columns: Iterable[str]) -> str:
    """A name such as `high_bill_and_plan_basic`, from a concept's leading conditions."""
    phrases = dict.fromkeys(map(_phrase, conditions[:2]))
    return unused_name(f"_{joiner}_".join(phrases), rules, columns)


def unused_name(words: str, rules: RuleBase, columns: Iterable[str]) -> str:
    stem = re.sub(r"[^\w-]+", "_", words).strip("_-")[:60].rstrip("_-")
    stem = stem if stem[:1].isalpha() else f"is_{stem}".rstrip("_")
    taken = {folded(name) for name in (*rules.concepts, *rules.definitions, *columns)}
    return next(name for number in count(1) if folded(name := stem if number == 1 else f"{stem}_{number}") not in taken)


def _phrase(condition: Condition) -> str:
    atom = next(atoms(condition), None)
    return atom.phrase(unsigned(condition)[1]) if atom else "always"
