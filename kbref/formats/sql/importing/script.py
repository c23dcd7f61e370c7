"""A SQL file as tokens and statements, in which each node can be traced to its text."""

import logging
import warnings
from bisect import bisect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import final

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokens import Token, TokenType

from kbref.errors import InputError, InputWarning
from kbref.formats.sql.importing.jinja import masked
from kbref.formats.sql.importing.spans import Span, Spans
from kbref.formats.sql.importing.values import ORIGINAL, REFERENCE, TEMPLATED, Refused, Untranslatable

LONGEST_TEXT = 2_000_000
_BEFORE_ITEM = {TokenType.COMMA, TokenType.SELECT, TokenType.DISTINCT, TokenType.SEMICOLON}
_BEFORE_ITEM |= {TokenType.WHERE, TokenType.ON, TokenType.HAVING, TokenType.GROUP_BY, TokenType.ORDER_BY}
_AFTER_ITEM = _BEFORE_ITEM - {TokenType.DISTINCT} | {TokenType.FROM, TokenType.UNION}


@final
class Script:
    """Its statements are never changed. A copy of a node still knows its original."""

    def __init__(self, text: str, dialect: str, name: str) -> None:
        if len(text) > LONGEST_TEXT:
            raise InputError(f"{name}: SQL may have {LONGEST_TEXT:,} characters at most")
        self.text, self.dialect, self.name = text, dialect, name
        self._masked, self._dialect = masked(text), Dialect.get_or_raise(dialect)
        self._line_ends = [at for at, character in enumerate(text) if character == "\n"]
        try:
            self.tokens = self._dialect.tokenize(self._masked.code)
        except SqlglotError:
            raise InputError(f"{name}: not {dialect} SQL; a quote or a comment may be left open") from None
        self.spans = Spans(self.tokens, self._expression)
        self.has_query = any(token.token_type == TokenType.SELECT for token in self.tokens)
        self.statements = self._statements()
        if (case := self.spans.faulty_case()) is not None:
            raise InputError(f"{name}:{self.line_at(self.tokens[case].start)}: each WHEN of this CASE needs a THEN")
        self._nodes = [node for statement in self.statements for node in statement.dfs()]
        for number, node in enumerate(self._nodes):
            node.meta[ORIGINAL] = number
            if self._masked.values and isinstance(node, exp.Identifier | exp.Literal) and "start" in node.meta:
                own = range(node.meta["start"], node.meta["end"] + 1)
                node.meta[TEMPLATED] = any(tag.start in own for tag in self._masked.values)

    def original(self, node: exp.Expr) -> exp.Expr | None:
        return self._nodes[node.meta[ORIGINAL]] if ORIGINAL in node.meta else None

    def written(self, node: exp.Expr) -> exp.Expr | None:
        """What stands in the text where the node is used: for a computed column, its name."""
        return self._nodes[node.meta[REFERENCE]] if REFERENCE in node.meta else self.original(node)

    def span(self, node: exp.Expr | None) -> Span | None:
        """Of the tokens of the node's original."""
        original = None if node is None else self.original(node)
        return None if original is None else self.spans.of(original)

    def offsets(self, span: Span) -> tuple[int, int]:
        return self.tokens[span.first].start, self.tokens[span.last].end + 1

    def words(self, span: Span) -> str:
        """On one line, and without comments."""
        pieces, end = [], self.tokens[span.first].start
        for token in self.tokens[span.first : span.last + 1]:
            pieces += [" " * (token.start > end), self.text[max(end, token.start) : (end := token.end + 1)]]
        return "".join(pieces)

    def line_at(self, offset: int) -> int:
        return bisect(self._line_ends, offset - 1) + 1

    def start(self, node: exp.Expr) -> int:
        """The offset of a node, or one near it."""
        if isinstance(node, exp.Case) and (span := self.span(node)):
            return self.tokens[span.first].start
        starts = [part.meta["start"] for part in node.dfs() if "start" in part.meta]
        return min(starts) if starts else self.start(node.parent) if node.parent else 0

    def line(self, node: exp.Expr) -> int:
        written = self.written(node)
        return self.line_at(self.start(node if written is None else written))

    def shown(self, node: exp.Expr) -> str:
        span = self.span(node)
        words = " ".join((self.words(span) if span else node.sql(comments=False)).split())
        return words if len(words) <= 100 else words[:97] + "..."

    def error(self, fault: Untranslatable) -> InputError:
        return InputError(
            f"{self.name}:{self.line(fault.node)}: cannot import `{self.shown(fault.node)}`: {fault.reason}"
        )

    def require_fixed(self, node: exp.Expr) -> None:
        if self._masked.controls and (span := self.span(node)):
            for tag in (tag for tag in self._masked.controls if tag.start in range(*self.offsets(span))):
                words = " ".join(self.text[tag.start : tag.stop].split())
                raise Refused(node, f"it depends on {words}, and Jinja is never run; give dbt's compiled SQL")

    def _statements(self) -> list[exp.Expr]:
        tokens = self.tokens
        if tokens and tokens[0].token_type == TokenType.WHERE:
            tokens = [Token(TokenType.SELECT, "SELECT"), Token(TokenType.FALSE, "FALSE"), *tokens]
        try:
            found = self._parsed(tokens)
        except ParseError as error:
            fault = error.errors[0] if error.errors else {}
            line, near = fault.get("line", 1), fault.get("highlight")
            for tag in (tag for tag in self._masked.values if self._masked.code[tag.start : tag.stop] == near):
                line, near = self.line_at(tag.start), self.text[tag.start : tag.stop]
            message = f"{self.name}:{line}: not {self.dialect} SQL near {near!r}"
            if not (self.has_query and (items := list(self._items()))):
                raise InputError(message) from None
            warnings.warn(f"{message}, so each CASE is read without the query around it", InputWarning, stacklevel=2)
            return items
        is_script = self.has_query or any(isinstance(one, exp.Update | exp.Delete) for one in found)
        if not found or (len(found) > 1 and not is_script):
            raise InputError(f"{self.name} holds {len(found)} statements; give one")
        # Without AS, a stray word at the end, as in `x > 5 kg`, would pass for a name.
        is_stray = isinstance(found[0], exp.Alias) and not isinstance(found[0].this, exp.Case)
        if is_stray and all(token.token_type != TokenType.ALIAS for token in tokens):
            raise InputError(f"{self.name}:{tokens[-1].line}: not {self.dialect} SQL near {found[0].alias!r}")
        # sqlglot passes over a statement that it does not know, such as some forms of CREATE.
        is_passed_over = any(isinstance(one, exp.Command) for one in found)
        return list(self._items()) if is_passed_over and not any(one.find(exp.Case) for one in found) else found

    def _items(self) -> Iterator[exp.Expr]:
        """Each column that holds a CASE, or else the CASE alone."""
        done = -1
        for at, token in enumerate(self.tokens):
            if token.token_type == TokenType.CASE and at > done and at in self.spans.partners:
                for span in (self._item(at), Span(at, self.spans.partners[at])):
                    try:
                        yield from self._parsed(self.tokens[span.first : span.last + 1])
                    except ParseError:
                        continue
                    done = span.last
                    break

    def _item(self, at: int) -> Span:
        """From a token out to the commas of its SELECT, through the brackets of any functions."""
        kinds, spans = [token.token_type for token in self.tokens], self.spans
        while (outer := spans.outer[at]) is not None and kinds[outer + 1] not in (TokenType.SELECT, TokenType.WITH):
            at = outer
        first, last = at, spans.partners.get(at, at)
        while first - 1 not in (-1, outer) and kinds[first - 1] not in _BEFORE_ITEM:
            first = min(first - 1, spans.partners.get(first - 1, first))
        while (
            last + 1 < len(kinds) and kinds[last + 1] not in _AFTER_ITEM and spans.partners.get(last + 1, last) >= last
        ):
            last = spans.partners.get(last + 1, last + 1)
        return Span(first, last)

    def _parsed(self, tokens: list[Token]) -> list[exp.Expr]:
        with _quiet():
            found = self._dialect.parser().parse(tokens, self._masked.code)
        return [statement for statement in found if statement and not isinstance(statement, exp.Semicolon)]

    def _expression(self, span: Span) -> exp.Expr | None:
        try:
            tokens = self.tokens[span.first : span.last + 1]
            return self._dialect.parser().parse_into(exp.Condition, tokens, self._masked.code)[0]
        except ParseError:
            return None


@contextmanager
def _quiet() -> Iterator[None]:
    """sqlglot logs each statement that it passes over, such as a GRANT."""
    logger = logging.getLogger("sqlglot")
    was, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was
