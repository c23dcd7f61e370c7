"""The comments of a statement. Those on a WHEN of the deciding CASE stay with its rule."""

from collections.abc import Sequence
from typing import final

from sqlglot import exp
from sqlglot.tokens import Token, TokenType

from kbref.formats.shared.draft import Remark


@final
class Comments:
    def __init__(self, tokens: Sequence[Token]) -> None:
        self._left = {at: token.comments for at, token in enumerate(tokens) if token.comments}
        # For the token after each THEN, by its place in the text: the tokens from its WHEN on.
        self._branches: dict[int, range] = {}
        opened = [0]
        for at, token in enumerate(tokens[:-1]):
            if token.token_type == TokenType.WHEN:
                opened.append(at)
            elif token.token_type == TokenType.THEN and opened:
                self._branches[tokens[at + 1].start] = range(opened.pop(), at + 2)

    def take(self, result: exp.Expr) -> Remark:
        """The comments on the branch that gives this answer."""
        above, *others = [self._left.pop(at, []) for at in self._branches.get(result.meta.get("start", -1), ())] or [[]]
        return Remark(above, [comment for own in others for comment in own])

    def left(self) -> list[str]:
        return [comment for own in self._left.values() for comment in own]
