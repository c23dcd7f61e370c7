"""Rules as a decision table: a row for each rule, answer, value and setting, and a column for each thing tested."""

import csv
import io
import math
from collections import defaultdict

from kbref.formats.shared.plan import check_directives
from kbref.logic.conditions import Condition, Lacking, Missing, Name, OneOf, as_cut, conjunction, unsigned
from kbref.logic.expressions import Cell, Named
from kbref.logic.rules import Rule, RuleBase
from kbref.logic.words import format_name, format_value
from kbref.syntax.printer import format_body, format_definition, format_directive

OWN_HEADERS = ("(concept)", "(also)", "(locked)", "(answer)", "(value)", "(setting)", "(id)")
CONCEPT, ALSO, LOCKED, ANSWER, VALUE, SETTING, ID = OWN_HEADERS
ANYTHING = ("", "-", "*", "any")


def export(rules: RuleBase) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(grid(rules))
    return text.getvalue()


def grid(rules: RuleBase) -> list[list[str]]:
    """The header and the rows. Names and values are spelled as in a rule file, so none starts a formula."""
    check_directives(rules)
    rules.require_plain("a decision table")
    rows = [rule_row(rule) for rule in rules.rules]
    rows += [{format_name(head): "true", ANSWER: format_value(label)} for label, head in rules.classes]
    rows += [] if rules.default is None else [{ANSWER: format_value(rules.default)}]
    rows += [{VALUE: format_definition(definition)} for definition in rules.values]
    rows += [{SETTING: format_directive(line)} for line in rules.directives if line.word != "class"]
    used = dict.fromkeys(header for row in rows for header in row)
    tested = [header for header in used if header not in OWN_HEADERS]
    headers = [CONCEPT, *tested, *(header for header in OWN_HEADERS[1:] if header in used)]
    return [headers, *([row.get(header, "") for header in headers] for row in rows)]


def rule_row(rule: Rule) -> dict[str, str]:
    cells: dict[str, list[str]] = defaultdict(list)
    others = []
    for condition in rule.body.members:
        column, text = _cell(condition) or ("", "")
        earlier = cells[format_name(column)] if text else []
        if text and all(part[0] in "<>" for part in (*earlier, text) if earlier):
            earlier.append(text)
        else:
            others.append(condition)
    row = {CONCEPT: format_name(rule.head)} | {header: " and ".join(parts) for header, parts in cells.items()}
    if others:
        text = format_body(conjunction(others))
        row[ALSO] = f"({text})" if text[0] in "@-" or text.lower() in ANYTHING else text
    return row | ({LOCKED: "yes"} if rule.locked else {}) | ({ID: format_name(rule.id)} if rule.id else {})


def _cell(condition: Condition) -> tuple[str, str] | None:
    """The column that a condition tests alone, and its cell."""
    if (cut := as_cut(condition)) and isinstance(cut[0], Cell | Named) and math.isfinite(cut[2].value):
        return cut[0].reads[0], f"{cut[1]} {cut[2]}"
    atom, positive = unsigned(condition)
    sign = "" if positive else "not "
    match atom:
        case Name(name):
            return name, str(positive).lower()
        case Missing(column) | Lacking(Named(column)):
            return column, f"{sign}missing"
        case OneOf(column, values):
            return column, sign + ", ".join(map(_value, values))
    return None


def _value(value: str) -> str:
    has_meaning = value.lower() in (*ANYTHING, "true", "false", "missing", "not") and value.isalpha()
    return f'"{value}"' if has_meaning else format_value(value)
