"""Keeps an earlier class line from taking over the rows of a locked rule, on every possible row.

With `:- class(approve, good).` ahead of `:- class(decline, barred).` and `barred ::- sanctioned.`, a wider `good`
would approve sanctioned people. So `good` may only narrow, or gain rules that end in `not barred`.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property, lru_cache

from kbref.analysis.reasoner import Reasoner, follows, supposing
from kbref.diff import diff_concept
from kbref.logic.conditions import All, Name, Not, conjunction
from kbref.logic.directives import Directive
from kbref.logic.edits import added_rules
from kbref.logic.rules import NEVER, Rule, RuleBase


class Shadowing:
    def __init__(self, given: RuleBase) -> None:
        self._given = given

    @cached_property
    def locked_after(self) -> dict[str, list[Rule]]:
        """For the concept of a class line, the locked rules of later lines that give another answer."""
        found: dict[str, list[Rule]] = {}
        locked: list[tuple[str, Rule]] = []
        for label, head in reversed(self._given.classes):
            if later := [rule for other, rule in locked if other != label and rule.head != head]:
                found[head] = later
            locked += [(label, rule) for rule in self._given.concepts[head] if self._is_locked(rule)]
        return found

    def guarded(self, head: str, rules: Sequence[Rule]) -> tuple[Rule, ...]:
        """A head's rules, where each new one gives way to the locked rules of later lines."""
        if head not in self.locked_after:
            return tuple(rules)
        new = added_rules(diff_concept(self._given.concepts[head], rules))
        return tuple(
            replace(rule, body=conjunction([rule.body, *self._missing_guards(rule)])) if rule in new else rule
            for rule in rules
        )

    def spares_locked_rules(self, revised: RuleBase) -> bool:
        @cache
        def is_no_wider(head: str, positive: bool) -> bool:
            """Whether a concept is true (or, if not `positive`, false) only where it was before."""
            if head not in revised.concepts:
                return True
            if head not in self._given.concepts:
                return False
            if head in cyclic:
                return all(revised.concepts[part] == self._given.concepts.get(part) for part in revised.below([head]))
            old, new = self._given.concepts[head], revised.concepts[head]
            inner, outer = (new, old) if positive else (old, new)
            return all(is_within(rule, outer, positive) for rule in inner)

        def is_within(rule: Rule, others: Sequence[Rule], positive: bool) -> bool:
            is_implied = rule in others or any(self.relation(rule.body, other.body)[0] for other in others)
            return is_implied and all(is_no_wider(name, sign == positive) for name, sign in rule.signed_names)

        cyclic = {head for cycle in revised.cycles for head in cycle}
        return all(
            not self._missing_guards(rule) or is_within(rule, self._given.concepts[head], True)
            for head in self.locked_after
            for rule in revised.concepts[head]
        )

    def _is_locked(self, rule: Rule) -> bool:
        """A rule that only passes on a concept with a locked rule, as `barred :- sanctioned.` does, counts too."""
        match rule.body.members:
            case [Name(name)] if name in self._given.concepts and not self._given.cycles:
                return rule.locked or any(map(self._is_locked, self._given.concepts[name]))
        return rule.locked and rule.body != NEVER

    def _missing_guards(self, rule: Rule) -> list[Not]:
        """`not HEAD` for each head with a locked rule that could fire together with this one."""
        overlapping = (other for other in self.locked_after[rule.head] if not self.relation(rule.body, other.body)[1])
        guards = dict.fromkeys(Not(Name(other.head)) for other in overlapping)
        return [guard for guard in guards if guard not in rule.body.members]

    def relation(self, first: All, second: All) -> tuple[bool, bool]:
        """Whether the first body is known to imply the second, and whether they are known to exclude each other."""
        return _relation(first, second, tuple(line for line in self._given.directives if line.word != "combine"))


@lru_cache(maxsize=1 << 12)
def _relation(first: All, second: All, directives: tuple[Directive, ...]) -> tuple[bool, bool]:
    one, other = Reasoner(RuleBase((Rule("", first), Rule("", second)), directives)).rules("")
    known = supposing([one])
    return known is None or follows(other, known), supposing([one, other]) is None
