"""LIKE, and the tests of a piece of text that a pattern can stand for."""

import re
from collections.abc import Callable
from typing import NamedTuple

from sqlglot import exp

from kbref.formats.sql.importing.values import Untranslatable, column_name, is_templated, whole
from kbref.logic.conditions import Like

_ESCAPES = {"postgres": "\\", "bigquery": "\\"}
_FOLDS: dict[type, Callable[[str], str]] = {exp.Lower: str.lower, exp.Upper: str.upper}
_FARTHEST = 100


class PatternTest(NamedTuple):
    like: Like
    positive: bool = True
    ignores_case: bool = False


def plain_column(node: exp.Expr, text: str | None = None) -> tuple[str, bool] | None:
    """The column under any LOWER, UPPER and TRIM, which rules need not say; and whether its case is ignored.

    None also where `text`, which it is compared with, is not in the case that the function gives.
    """
    node, is_folded = node.unnest(), False
    while type(node) in _FOLDS or (isinstance(node, exp.Trim) and not node.expression):
        if type(node) in _FOLDS and not is_folded and text is not None and _FOLDS[type(node)](text) != text:
            return None
        node, is_folded = node.this.unnest(), is_folded or type(node) in _FOLDS
    return None if (name := column_name(node)) is None else (name, is_folded)


def pattern_test(node: exp.Expr, dialect: str) -> PatternTest | None:
    escape = _ESCAPES.get(dialect, "")
    if isinstance(node, exp.Escape):
        node, escape = node.this, _text(node.expression, node)
    if isinstance(node, exp.Like | exp.ILike):
        subject, pattern = node.this.unnest(), _text(node.expression, node)
        if escape:
            pattern = re.sub(f"{re.escape(escape)}(.)", lambda found: _literal(found[1], node), pattern, flags=re.S)
        is_caseless = isinstance(node, exp.ILike) or dialect == "sqlite"
        return _like(subject, pattern, node, not node.args.get("negate"), is_caseless)
    if isinstance(node, exp.StartsWith):
        return _like(node.this, _literal(_text(node.expression, node), node) + "%", node)
    piece = node.this.unnest() if isinstance(node, exp.EQ | exp.NEQ) else node
    fold = type(piece) if type(piece) in _FOLDS else None
    piece = piece.this.unnest() if fold else piece
    if isinstance(node, exp.EQ | exp.NEQ) and isinstance(piece, exp.Substring | exp.Left | exp.Right):
        text = _literal(_text(node.expression, node), node)
        start = whole(piece.args.get("start")) if isinstance(piece, exp.Substring) else 1
        if not start or not 0 < start <= _FARTHEST or whole(piece.args.get("length") or piece.expression) != len(text):
            raise Untranslatable(
                node, "a piece of text needs a fixed place, and the length of what it is compared with"
            )
        pattern = f"%{text}" if isinstance(piece, exp.Right) else f"{'_' * (start - 1)}{text}%"
        return _like(fold(this=piece.this.copy()) if fold else piece.this, pattern, node, isinstance(node, exp.EQ))
    return None


def _like(
    subject: exp.Expr, pattern: str, test: exp.Expr, positive: bool = True, is_caseless: bool = False
) -> PatternTest:
    if (found := plain_column(subject, None if is_caseless else pattern)) is None:
        raise Untranslatable(test, "a pattern is matched against a plain column")
    if pattern != pattern.strip():
        raise Untranslatable(test, "rules ignore the spaces around a value")
    return PatternTest(Like(found[0], pattern), positive, is_caseless or found[1])


def _text(node: exp.Expr, test: exp.Expr) -> str:
    if not node.unnest().is_string or is_templated(node.unnest()):
        raise Untranslatable(test, "a pattern is one constant text")
    return node.unnest().name


def _literal(text: str, test: exp.Expr) -> str:
    if set(text) & set("%_"):
        raise Untranslatable(test, "in a rule's pattern, % and _ never stand for themselves")
    return text
