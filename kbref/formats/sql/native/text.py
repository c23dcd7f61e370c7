"""The file's text, with the parts that have been revised so far, and the owner's habits in it."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple, final

from sqlglot import exp
from sqlglot.tokens import TokenType

from kbref.errors import InputError
from kbref.formats.sql.importing.script import Script
from kbref.formats.sql.importing.spans import Span
from kbref.formats.sql.importing.values import unwrapped

_KEYWORDS = (
    TokenType.WHEN,
    TokenType.AND,
    TokenType.OR,
    TokenType.SELECT,
    TokenType.WHERE,
    TokenType.NOT,
    TokenType.IN,
)
_COMPARISONS = (TokenType.EQ, TokenType.NEQ, TokenType.LT, TokenType.LTE, TokenType.GT, TokenType.GTE)
_COMMENT = re.compile(r"/\*.*?\*/|\{#.*?#\}|(?:--|//|#)[^\r\n]*", re.S)


class Change(NamedTuple):
    start: int
    end: int
    text: str


@final
class Text:
    def __init__(self, script: Script, root: exp.Expr) -> None:
        self.script, self.raw, self.tokens = script, script.text, script.tokens
        self.newline = "\r\n" if "\r\n" in self.raw else "\n"
        self.revised: dict[tuple[int, int], str] = {}
        # Each CASE with the index of a test that has changed; and what the owner should check, behind its line.
        self.retested: list[tuple[exp.Expr, int]] = []
        self.notes: list[str] = []
        span = self.span(root)
        self._near = [*self.tokens[span.first : span.last + 1], *self.tokens]

    def span(self, node: exp.Expr | None) -> Span:
        if (span := self.script.span(node)) is None:
            raise InputError(f"the place of `{node}` in the text was not found")
        return span

    def range(self, node: exp.Expr | None) -> tuple[int, int]:
        return self.script.offsets(self.span(node))

    def written_range(self, node: exp.Expr) -> tuple[int, int]:
        """For a computed column, that of its name."""
        return self.range(self.script.written(unwrapped(node)))

    def own(self, node: exp.Expr) -> str:
        """As the owner wrote it, on one line."""
        return self.script.words(self.span(node))

    def between(self, start: int, end: int, changes: Iterable[Change] = ()) -> str:
        """A stretch with these changes, and with the revised parts that they leave."""
        pieces, done = [], start
        for first, last, text in sorted(changes, key=lambda change: change[:2]):
            pieces += [self._current(done, first), self.with_comments(first, last, text)]
            done = max(done, last)
        return _joined([*pieces, self._current(done, end)])

    def is_revised(self, start: int, end: int) -> bool:
        return any(first < end and start < last for first, last in self.revised)

    def with_comments(self, start: int, end: int, text: str) -> str:
        """New text for a stretch, followed by those of the old comments that it lacks."""
        for comment, count in Counter(_COMMENT.findall(self._comments(start, end))).items():
            ending = "" if comment.endswith(("*/", "#}")) else self.newline + self.indent(end)
            text += f" {comment}{ending}" * (count - text.count(comment))
        return text

    def _current(self, start: int, end: int) -> str:
        pieces = []
        for first, last in sorted(self.revised, key=lambda part: (part[0], -part[1])):
            if start <= first and last <= end:
                pieces += [self.raw[start:first], self.revised[first, last]]
                start = last
        return _joined([*pieces, self.raw[start:end]])

    def removals(self, ranges: Sequence[tuple[int, int]], kept: Sequence[int]) -> list[Change]:
        """Of parts of a list. Each takes the AND, comma or plus before it along; at the start, the one behind it."""
        start, end = ranges[0][0], ranges[kept[0]][0]
        changes = [Change(start, end, self._comments(start, end).lstrip())] if kept[0] else []
        for at, following in zip(kept, [*kept[1:], len(ranges)], strict=True):
            changes += [self.erased(ranges[at][1], ranges[following - 1][1])] if following > at + 1 else []
        return changes

    def erased(self, start: int, end: int) -> Change:
        """Without the code of a stretch, which ends with a token. Its comments stay."""
        kept, rest = self._comments(start, end), self.rest_of_line(end)
        if not rest.strip():
            return Change(start, end, kept.rstrip())
        # A comment behind it keeps its own line, since it is not about what comes before.
        if "\n" in kept or ("\n" in self.raw[start:end] and _COMMENT.match(rest.lstrip())):
            return Change(start, end, kept.rstrip() + self.newline + self.indent(end)[: -1 if rest[0] == " " else None])
        return Change(start, end, kept.rstrip())

    def _comments(self, start: int, end: int) -> str:
        """Each with the white space round it."""
        inside = self.tokens[
            slice(*(bisect_left(self.tokens, at, key=lambda token: token.start) for at in (start, end)))
        ]
        edges = [start, *(at for token in inside for at in (token.start, token.end + 1)), end]
        gaps = (self.raw[first:last] for first, last in zip(edges[::2], edges[1::2], strict=True))
        return "".join(gap for gap in gaps if gap.strip())

    def line_start(self, offset: int) -> int:
        return self.raw.rfind("\n", 0, offset) + 1

    def rest_of_line(self, offset: int) -> str:
        end = self.raw.find("\n", offset)
        return self.raw[offset : len(self.raw) if end < 0 else end].removesuffix("\r")

    def starts_line(self, offset: int) -> bool:
        return not self.raw[self.line_start(offset) : offset].strip()

    def indent(self, offset: int) -> str:
        line = self.raw[self.line_start(offset) : offset + 1]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def under(self, offset: int) -> str:
        """What brings a new line to this column."""
        return re.sub(r"[^\t]", " ", self.raw[self.line_start(offset) : offset].lstrip("\ufeff"))

    def gap(self, token: int) -> str:
        """The white space before a token, as it would be without comments."""
        start = self.tokens[token].start
        before = self.raw[self.tokens[token - 1].end + 1 : start]
        return self.newline + self.indent(start) if "\n" in before else " " if before.strip() else before

    def past_comment(self, end: int) -> int:
        """The end of the line, if only a comment follows on it; else `end`."""
        rest = self.rest_of_line(end)
        return end + len(rest) if rest.strip() and not _COMMENT.sub("", rest).strip() else end

    def has_comment(self, start: int, end: int) -> bool:
        """On the lines of a stretch, or just above them."""
        above = self.raw[self.line_start(max(self.line_start(start) - 1, 0)) : self.line_start(start)].strip()
        is_headed = self.starts_line(start) and (bool(_COMMENT.match(above)) or above.endswith("*/"))
        return is_headed or self.past_comment(end) > end or bool(self._comments(start, end))

    def word(self, keywords: str) -> str:
        return keywords.lower() if self._is_lower else keywords

    def operator(self, sign: str) -> str:
        """With the spaces round it."""
        if sign == "<>":
            sign = next((token.text for token in self._near if token.token_type == TokenType.NEQ), sign)
        return sign if self._is_tight else f" {sign} "

    @cached_property
    def _is_lower(self) -> bool:
        return next((self.raw[token.start].islower() for token in self._near if token.token_type in _KEYWORDS), False)

    @cached_property
    def _is_tight(self) -> bool:
        signs = [token for token in self._near if token.token_type in _COMPARISONS]
        return bool(signs) and not any(self.raw[token.end + 1 : token.end + 2].isspace() for token in signs)


def _joined(pieces: Iterable[str]) -> str:
    """With a space where two words would run together, or two minus signs would start a comment."""
    found = [" "]
    for piece in filter(None, pieces):
        found += [" "] * bool(re.fullmatch(r"\w\w|[-=]-", found[-1][-1] + piece[0])) + [piece]
    return "".join(found[1:])
