"""The tokens that a node was parsed from. sqlglot notes the place of names and constants only."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, final

from sqlglot import exp
from sqlglot.tokens import Token, TokenType

_CLOSERS = {TokenType.L_PAREN: TokenType.R_PAREN, TokenType.L_BRACKET: TokenType.R_BRACKET}
_CLOSERS |= {TokenType.CASE: TokenType.END}
_STOPS = {TokenType.COMMA, TokenType.WHEN, TokenType.THEN, TokenType.ELSE, TokenType.SELECT, TokenType.SEMICOLON}
_INFIX = (exp.And, exp.Or, exp.Add, exp.Sub, exp.Mul, exp.Div)
# Keywords that a node may have outside its names, constants and brackets, as in `IS NOT DISTINCT FROM NULL`.
MOST_KEYWORDS = 7


class Span(NamedTuple):
    """Indexes of tokens, both included."""

    first: int
    last: int


class Clause(NamedTuple):
    """A WHEN with its THEN, or an ELSE, which has no test."""

    keyword: int
    test: Span | None
    result: Span


@final
class Spans:
    """`partners` pairs each bracket, CASE and END with its other half. `outer` has the one that each token is in."""

    def __init__(self, tokens: Sequence[Token], parse: Callable[[Span], exp.Expr | None]) -> None:
        self._kinds, self._parse = [token.token_type for token in tokens], parse
        self._starting = {token.start: at for at, token in enumerate(tokens)}
        self._found: dict[int, Span | None] = {}
        self._clauses: dict[Span, list[Clause]] = {}
        self.partners: dict[int, int] = {}
        self.outer: list[int | None] = []
        opened: list[int] = []
        for at, kind in enumerate(self._kinds):
            is_name = at > 0 and self._kinds[at - 1] in (TokenType.DOT, TokenType.ALIAS) and kind != TokenType.L_PAREN
            if opened and kind == _CLOSERS[self._kinds[opened[-1]]] and not is_name:
                self.partners |= {at: opened[-1], opened.pop(): at}
            self.outer.append(opened[-1] if opened else None)
            opened += [at] * (kind in _CLOSERS and not is_name)

    def of(self, node: exp.Expr) -> Span | None:
        """None for a node that has no text of its own, like the IN of `x NOT IN (1, 2)`."""
        if id(node) not in self._found:
            self._found[id(node)] = self._find(node)
        return self._found[id(node)]

    def faulty_case(self) -> int | None:
        """sqlglot lets a THEN be left out."""
        counts = Counter(zip(self.outer, self._kinds, strict=True))
        cases = (at for at in self.partners if self._kinds[at] == TokenType.CASE)
        return next((at for at in cases if counts[at, TokenType.WHEN] != counts[at, TokenType.THEN]), None)

    def clauses(self, case: Span) -> list[Clause]:
        if case in self._clauses:
            return self._clauses[case]
        words = (TokenType.WHEN, TokenType.THEN, TokenType.ELSE)
        marks = [at for at in range(*case) if self.outer[at] == case.first and self._kinds[at] in words] + [case.last]
        found = self._clauses[case] = []
        for index, at in enumerate(marks[:-1]):
            own = Span(at + 1, marks[index + 1] - 1)
            if self._kinds[at] == TokenType.WHEN:
                found.append(Clause(at, own, Span(marks[index + 1] + 1, marks[index + 2] - 1)))
            elif self._kinds[at] == TokenType.ELSE:
                found.append(Clause(at, None, own))
        return found

    def _find(self, node: exp.Expr) -> Span | None:
        parent = node.parent
        if isinstance(parent, exp.Case) and node.arg_key == "default" and (case := self.of(parent)):
            return self.clauses(case)[-1].result
        if parent and parent.arg_key == "ifs" and parent.parent and (case := self.of(parent.parent)):
            clause = self.clauses(case)[parent.index or 0]
            return clause.test if node.arg_key == "this" else clause.result
        if isinstance(node, _INFIX):
            # A long chain nests to the left, too deeply for recursion.
            first = node
            while isinstance(first, _INFIX):
                first = first.this
            left, right = self.of(first), self.of(node.expression)
            if left and right and left.last < right.first:
                return Span(left.first, right.last)
        if isinstance(node, exp.Select | exp.Alias | exp.Where) or node.arg_key == "ifs":
            return None
        marked = [self._starting[start] for part in node.dfs() if (start := part.meta.get("start")) in self._starting]
        if not marked:
            return self._unmarked(node)
        if isinstance(node, exp.Literal | exp.Column):
            return Span(min(marked), max(marked))
        return next((span for span in self._around(min(marked), max(marked)) if self._parse(span) == node), None)

    def _around(self, first: int, last: int) -> Iterator[Span]:
        """Ever wider stretches in which each bracket has its partner."""
        while self.outer[first] != self.outer[last]:
            left, right = self.outer[first], self.outer[last]
            if right is not None and (left is None or right > left):
                last = self.partners.get(right, last)
                if self.outer[last] == right:
                    return
            elif left is not None:
                first = left
        for _ in range(MOST_KEYWORDS):
            starts, ends = list(self._steps(first, -1)), list(self._steps(last, 1))
            for _, start, end in sorted((end - start, start, end) for start in starts for end in ends):
                yield Span(start, end)
            if (outer := self.outer[first]) is None:
                return
            first = last = outer

    def _steps(self, at: int, way: int) -> Iterator[int]:
        """The places where a node may start or end, going one way from a token and staying in its bracket."""
        level = self.outer[at]
        for _ in range(MOST_KEYWORDS):
            at = at if (self.partners.get(at, at) - at) * way < 0 else self.partners.get(at, at)
            yield at
            at += way
            if not 0 <= at < len(self._kinds) or self.outer[at] != level or self._kinds[at] in _STOPS:
                return

    def _unmarked(self, node: exp.Expr) -> Span | None:
        """Such as NULL or CURRENT_DATE. It is looked for in its parent, where its like are counted."""
        parent = node.parent
        while isinstance(parent, _INFIX) or (parent is not None and not self.of(parent)):
            parent = parent.parent if parent else None
        within = (parent and self.of(parent)) or Span(0, len(self._kinds) - 1)
        earlier = [one is node for one in (parent or node.root()).dfs() if one == node].index(True)
        stretches = (Span(at, end) for at in range(within.first, within.last + 1) for end in self._steps(at, 1))
        found = [span for span in stretches if self._is_balanced(span) and self._parse(span) == node]
        return found[earlier] if earlier < len(found) else None

    def _is_balanced(self, span: Span) -> bool:
        return self.partners.get(span.first, span.first) >= span.first
