"""A planted theory as the SQL that a person would write for a clean table named `data`: no casts, no care for blanks.

People write it in two ways, and the engine plans them differently, so both are timed.
"""

from collections.abc import Callable

from benchmarks.theories import COMPARISONS, LEVELS, TOP, Condition, Rule, Theory

# Gives the SQL that stands for a concept, or for a yes/no column.
Spelling = Callable[[str], str]


def one_case(theory: Theory) -> str:
    """A WHEN for each top rule, with the concepts written out in place."""

    def in_place(name: str) -> str:
        return _any_rule(theory[name], in_place) if name in theory else name

    return f"SELECT {_answer(theory, in_place)} FROM data"


def named_concepts(theory: Theory) -> str:
    """A WITH clause for each layer, in which each concept is a column."""

    def columns(layer: str) -> str:
        return ", ".join(
            f"{_any_rule(rules, str)} AS {head}" for head, rules in theory.items() if head.startswith(layer)
        )

    layers = f"low AS (SELECT *, {columns('low')} FROM data), mid AS (SELECT *, {columns('mid')} FROM low)"
    return f"WITH {layers} SELECT {_answer(theory, str)} FROM mid"


def _answer(theory: Theory, spell: Spelling) -> str:
    whens = " ".join(f"WHEN {_rule(rule, spell)} THEN 'yes'" for rule in theory[TOP])
    return f"CASE {whens} ELSE 'no' END AS prediction"


def _any_rule(rules: tuple[Rule, ...], spell: Spelling) -> str:
    return f"({' OR '.join(_rule(rule, spell) for rule in rules)})"


def _rule(rule: Rule, spell: Spelling) -> str:
    parts = [_condition(condition, spell) for condition in rule.conditions]
    if rule.spare:
        return f"{' + '.join(f'({part})::INT' for part in parts)} >= {len(parts) - rule.spare}"
    return " AND ".join(parts)


def _condition(condition: Condition, spell: Spelling) -> str:
    if isinstance(condition.value, tuple):
        return f"{condition.name} IN ({', '.join(repr(LEVELS[code]) for code in condition.value)})"
    if condition.test in COMPARISONS:
        return str(condition)
    return spell(condition.name) if condition.test == "is" else f"NOT {spell(condition.name)}"
