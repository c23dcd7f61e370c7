"""LIKE, and the tests of a piece of text that a pattern can stand for."""

import re
from typing import NamedTuple

from sqlglot import exp

from kbref.formats.sql.importing.values import Untranslatable, column_name, whole
from kbref.logic.conditions import Like

_ESCAPES = {"postgres": "\\", "bigquery": "\\"}
_FOLDS = {exp.Lower: str.lower, exp.Upper: str.upper}
_FARTHEST = 100


class PatternTest(NamedTuple):
    like: Like
    positive: bool = True
    ignores_case: bool = False


def pattern_test(node: exp.Expr, dialect: str) -> PatternTest | None:
    escape = _ESCAPES.get(dialect, "")
    if isinstance(node, exp.Escape):
        node, escape = node.this, _text(node.expression, node)
    if isinstance(node, exp.Like | exp.ILike):
        subject, pattern = node.this.unnest(), _text(node.expression, node)
        if escape:
            pattern = re.sub(f"{re.escape(escape)}(.)", lambda found: _literal(found[1], node), pattern, flags=re.S)
        is_folded = type(subject) in _FOLDS and _FOLDS[type(subject)](pattern) == pattern
        ignores_case = is_folded or isinstance(node, exp.ILike) or dialect == "sqlite"
        like = _like(subject.this if is_folded else subject, pattern, node)
        return PatternTest(like, not node.args.get("negate"), ignores_case)
    if isinstance(node, exp.StartsWith):
        return PatternTest(_like(node.this, _literal(_text(node.expression, node), node) + "%", node))
    if isinstance(node, exp.EQ | exp.NEQ) and isinstance(
        piece := node.this.unnest(), exp.Substring | exp.Left | exp.Right
    ):
        text = _literal(_text(node.expression, node), node)
        start = whole(piece.args.get("start")) if isinstance(piece, exp.Substring) else 1
        if not start or not 0 < start <= _FARTHEST or whole(piece.args.get("length") or piece.expression) != len(text):
            raise Untranslatable(
                node, "a piece of text needs a fixed place, and the length of what it is compared with"
            )
        pattern = f"%{text}" if isinstance(piece, exp.Right) else f"{'_' * (start - 1)}{text}%"
        return PatternTest(_like(piece.this, pattern, node), isinstance(node, exp.EQ))
    return None


def _like(subject: exp.Expr, pattern: str, test: exp.Expr) -> Like:
    if (column := column_name(subject)) is None:
        raise Untranslatable(test, "a pattern is matched against a plain column")
    if pattern != pattern.strip():
        raise Untranslatable(test, "rules ignore the spaces around a value")
    return Like(column, pattern)


def _text(node: exp.Expr, test: exp.Expr) -> str:
    if not node.unnest().is_string:
        raise Untranslatable(test, "a pattern is one constant text")
    return node.unnest().name


def _literal(text: str, test: exp.Expr) -> str:
    if set(text) & set("%_"):
        raise Untranslatable(test, "in a rule's pattern, % and _ never stand for themselves")
    return text
