"""The comments of a statement. Those on a WHEN of the deciding CASE stay with its rule."""

from collections.abc import Sequence
from typing import final

from sqlglot import exp
from sqlglot.tokens import Token, TokenType

from kbref.formats.shared.draft import Remark, alternatives
from kbref.logic.conditions import Condition, conjunction
from kbref.logic.rules import RuleBase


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

    def remarks(self, rules: RuleBase, cases: Sequence[tuple[exp.Expr, Condition]]) -> list[Remark]:
        """One for each rule. `cases` has the SQL's answers, each with the condition that its rules were made of."""
        found: dict[Condition, range] = {}
        for result, condition in cases:
            for part in alternatives(condition)[:1]:
                found.setdefault(conjunction([part]), self._branches.get(result.meta.get("start", -1), range(0)))
        taken = ([self._left.pop(at, []) for at in found.get(rule.body, ())] or [[]] for rule in rules.rules)
        return [Remark(above, [comment for own in others for comment in own]) for above, *others in taken]

    def left(self) -> list[str]:
        return [comment for own in self._left.values() for comment in own]
