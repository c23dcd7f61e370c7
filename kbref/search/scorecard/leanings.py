"""What the owner's rules say of a risk: which of their conditions raise it, and which way each column acts."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property

from kbref.logic.conditions import Atom, Condition, Name, as_cut, negation, signed, unsigned
from kbref.logic.expressions import DOWN, NONE, UP, SignOf, Signs, times
from kbref.logic.gates import Literal, literals, lower
from kbref.logic.rules import RuleBase


@dataclass(frozen=True, eq=False)
class Leanings:
    """`sign` gives the signs that a factor of a product takes."""

    rules: RuleBase
    label: str
    sign: SignOf

    @cached_property
    def raising(self) -> list[Literal]:
        """The concepts and tests that speak for the label, from the answers down. Some may be there with both signs."""
        rules = self.rules
        if rules.actions:
            way = 1 if self.label in rules.risks else -1
            ranks = {action: way * rank for rank, action in enumerate(rules.actions)}
        else:
            ranks = {self.label: 1}
        answers = [ranks.get(answer or "", 0) for answer in (*(label for label, _ in rules.classes), rules.default)]
        # A concept that starts to hold takes rows from the lines after its own.
        return self.beneath(
            Literal(Name(head), answers[at] > later)
            for at, (_, head) in enumerate(rules.classes)
            for later in answers[at + 1 :]
            if later != answers[at]
        )

    @cached_property
    def directions(self) -> dict[Hashable, Signs]:
        """How the risk moves with each measure that the rules cut, by its key, and with any other name they read."""
        cut: dict[Hashable, Signs] = {}
        for literal in self.raising:
            if found := as_cut(signed(*literal)):
                cut[found[0].key] = cut.get(found[0].key, NONE) | (UP if found[1][0] == ">" else DOWN)
        return self._slopes(self.raising) | cut

    def slopes(self, condition: Condition) -> dict[Hashable, Signs]:
        """By each name that a condition rests on, the ways in which more of it can move the condition."""
        return self._slopes(literals(lower(condition)))

    def plain(self, condition: Condition) -> Condition:
        """The test that a concept only gives a name to; and any other condition as it is."""
        inner, positive = unsigned(condition)
        own = self.rules.concepts.get(inner.name, ()) if isinstance(inner, Name) else ()
        if len(own) == 1 and len(members := own[0].body.members) == 1 and isinstance(unsigned(members[0])[0], Atom):
            return members[0] if positive else negation(members[0])
        return condition

    def beneath(self, start: Iterable[Literal]) -> list[Literal]:
        """These literals, and all that speak for them."""
        found = dict.fromkeys(start)
        waiting = list(found)
        for literal in waiting:
            for part in self._parts(literal):
                if part not in found:
                    found[part] = None
                    waiting.append(part)
        return waiting

    def _parts(self, literal: Literal) -> Iterable[Literal]:
        atom, positive = literal
        for rule in self.rules.concepts.get(atom.name, ()) if isinstance(atom, Name) else ():
            yield from literals(rule.gate(rule.is_for == positive))

    def _slopes(self, found: Iterable[Literal]) -> dict[Hashable, Signs]:
        slopes: dict[Hashable, Signs] = {}
        waiting = [(name, atom.slope(name, self.sign), positive) for atom, positive in found for name in atom.reads]
        while waiting:
            name, ways, positive = waiting.pop()
            new = times(ways, UP if positive else DOWN) - slopes.get(name, NONE)
            slopes[name] = slopes.get(name, NONE) | new
            for way in new:
                if name in self.rules.definitions:
                    value = self.rules.definitions[name].expression
                    waiting += ((part, value.slope(part, self.sign), way > 0) for part in set(value.reads))
                for atom, holds in self._parts(Literal(Name(name), way > 0)):
                    waiting += ((part, atom.slope(part, self.sign), holds) for part in atom.reads)
        return slopes
