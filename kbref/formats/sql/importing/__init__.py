"""Read a SQL condition, a CASE expression, a number, or a SELECT that holds one of them."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokens import Token, TokenType

from kbref.errors import InputError
from kbref.formats.shared.draft import Remark, all_of, as_text, with_cases, with_named_alternatives, with_test
from kbref.formats.shared.purpose import Purpose
from kbref.formats.sql.dialects import engine_of
from kbref.formats.sql.importing.comments import Comments
from kbref.formats.sql.importing.conditions import Translator
from kbref.formats.sql.importing.numbers import UNKNOWN, is_number
from kbref.formats.sql.importing.selects import Logic, deciding
from kbref.formats.sql.importing.values import Untranslatable, branches, constant, results
from kbref.formats.sql.query import NULL_LABEL
from kbref.logic.conditions import TRUE, Condition
from kbref.logic.directives import Directive
from kbref.logic.rules import RuleBase, column_directive

LONGEST_TEXT = 2_000_000
EXACT_NOTE = "To compare text as this SQL did, by case and with only NULL missing, export with --exact."
NULL_NOTE = f"{UNKNOWN} is unknown, and stands for NULL. A CASE with no ELSE gives that."


def read(path: Path, purpose: Purpose, dialect: str = "duckdb") -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8; save the file in that encoding") from None
    return import_sql(text, purpose, dialect, path.name)


def import_sql(text: str, purpose: Purpose, dialect: str = "duckdb", source: str = "SQL") -> str:
    """The text of a rule file. The target also chooses among the computed columns of a SELECT."""
    if len(text) > LONGEST_TEXT:
        raise InputError(f"{source}: SQL may have {LONGEST_TEXT:,} characters at most")
    engine = engine_of(dialect)
    try:
        statement, tokens = _parse(text, dialect, source)
        logic, comments = deciding(statement, purpose.target, engine), Comments(tokens)
        # The column that a policy or a score fills is not the outcome.
        target = purpose.target or (None if purpose.actions else logic.alias)
        columns = [column.name for column in logic.node.find_all(exp.Column)]
        translator = Translator(dialect, len(text), [*columns, *filter(None, [target])])
        rules, remarks = _rules(logic, target, purpose, translator, comments)
        rules = with_named_alternatives(replace(rules, values=translator.numbers.definitions), columns)
        types = [column_directive(*entry) for entry in translator.types().items() if entry[0] in rules.columns]
        rules = rules.with_directives(types)
        for column, test in translator.caseless.items():
            if column in rules.stated_types and rules.stated_types[column].by_case:
                raise Untranslatable(test, "this ignores the column's case, and other tests tell values apart by it")
    except Untranslatable as error:
        raise InputError(f"{source}{error.describe(dialect)}") from None
    except RecursionError:
        raise InputError(f"{source}: the SQL is nested too deeply") from None
    if (target := rules.setting("target")) and target.lower() in map(str.lower, rules.columns):
        raise InputError(f"{source}: the SQL tests {target!r}, so that cannot hold its answers; give another --target")
    notes = [EXACT_NOTE] if types and not translator.caseless else []
    notes += [NULL_NOTE] if any(UNKNOWN in own.expression.parts() for own in rules.values) else []
    return as_text(purpose.stated(rules), source, [*notes, *comments.left()], remarks)


def _rules(
    logic: Logic, target: str | None, purpose: Purpose, translator: Translator, comments: Comments
) -> tuple[RuleBase, list[Remark]]:
    """Without their named values. The remarks go with the first rules."""
    node = logic.node
    is_choice = isinstance(node, exp.Case | exp.If)
    has_labels = is_choice and all(isinstance(one, exp.Null) or constant(one) for one in results(node))
    if is_number(node) and not logic.is_filter and (purpose.estimate or not has_labels):
        if purpose.risk:
            target = purpose.target
        is_free = logic.alias and logic.alias.lower() != (target or "").lower()
        words = logic.alias if is_free else "score" if purpose.risk else f"{target or ''} estimate"
        name = translator.numbers.named(node, str(words))
        line = Directive("risk", (purpose.risk, name)) if purpose.risk else Directive("estimate", (name,))
        return RuleBase((), (Directive("target", (target,)), line) if target else (line,)), []
    if purpose.estimate:
        raise Untranslatable(node, "--estimate needs a number")
    if logic.is_filter or not is_choice:
        return with_test(translator.where(node), target), []
    *cases, (default, _) = _cases(node, TRUE, translator)
    rules = with_cases(
        RuleBase(), [(_label(result), condition) for result, condition in cases], _label(default), target
    )
    return rules, comments.remarks(rules, cases)


def _parse(text: str, dialect: str, source: str) -> tuple[exp.Expr, list[Token]]:
    try:
        tokens = sqlglot.tokenize(text, dialect)
        is_clause = bool(tokens) and tokens[0].token_type == TokenType.WHERE
        found = sqlglot.parse(f"SELECT * {text}" if is_clause else text, dialect)
    except ParseError as error:
        fault = error.errors[0] if error.errors else {}
        line, near = fault.get("line", 1), fault.get("highlight")
        raise InputError(f"{source}:{line}: not {dialect} SQL near {near!r}") from None
    except SqlglotError:
        raise InputError(f"{source}: not {dialect} SQL; a quote or a comment may be left open") from None
    statements = [statement for statement in found if statement and not isinstance(statement, exp.Semicolon)]
    if len(statements) != 1:
        raise InputError(f"{source} holds {len(statements)} statements; give one")
    # Without AS, a stray word at the end, as in `x > 5 kg`, would pass for a name.
    is_stray = isinstance(statements[0], exp.Alias) and not isinstance(statements[0].this, exp.Case)
    if is_stray and all(token.token_type != TokenType.ALIAS for token in tokens):
        raise InputError(f"{source}:{tokens[-1].line}: not {dialect} SQL near {statements[0].alias!r}")
    return statements[0], tokens


def _cases(node: exp.Expr, outer: Condition, translator: Translator) -> Iterator[tuple[exp.Expr, Condition]]:
    """Each answer with its condition, in order. The last has none but `outer`."""
    for test, result in branches(node):
        condition = outer if test is None else all_of([outer, translator.where(test)])
        if isinstance(result, exp.Case | exp.If):
            yield from _cases(result, condition, translator)
        else:
            yield result, condition


def _label(node: exp.Expr) -> str:
    if isinstance(node, exp.Null):
        return NULL_LABEL
    value = constant(node)
    if value is None or value.text == NULL_LABEL:
        raise Untranslatable(
            node, f"an answer is a constant, other than the text {NULL_LABEL!r}, or else all are numbers"
        )
    return value.text
