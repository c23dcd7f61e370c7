"""The meaning of rules with strengths: each concept holds to a degree from 0 to 1.

As with crisp rules there are two sides, the degrees to which a concept is known to hold and known to fail.
They add up to less than 1 just where missing values matter.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from typing import cast

import numpy as np

from kbref.errors import InputError
from kbref.evaluate.bits import unpack
from kbref.evaluate.facts import Facts
from kbref.logic.answers import first_to_hold, label_probabilities
from kbref.logic.conditions import Name
from kbref.logic.fold import Side, fold, needed_sides
from kbref.logic.gates import Gate, Literal, Node
from kbref.logic.rules import Rule, RuleBase

MOST_SUMS = 1_024


@dataclass(frozen=True, eq=False)
class Junction:
    """A gate on one table, with its conditions on columns already counted.

    What is left are the `parts` that rest on concepts, which must still bring `needed` points on each row.
    """

    needed: np.ndarray
    weights: tuple[int, ...]
    parts: tuple["Junction | Side", ...]
    independent: bool

    @staticmethod
    def of(gate: Gate[Node], rules: RuleBase, facts: Facts) -> "Junction":
        def leaf(literal: Literal) -> Junction | Side | np.ndarray:
            if isinstance(literal.atom, Name) and literal.atom.name in rules.concepts:
                return literal.atom.name, literal.positive
            return unpack(facts.side(facts.truth(literal.atom), literal.positive), facts.rows)

        def combine(gate: Gate[Junction | Side | np.ndarray]) -> Junction:
            needed = np.full(facts.rows, gate.threshold)
            parts: Counter[Junction | Side] = Counter()
            for weight, part in gate.inputs:
                if isinstance(part, np.ndarray):
                    needed -= weight * part
                elif isinstance(part, Junction) and not part.parts:
                    needed -= weight * (part.needed <= 0)
                else:
                    parts[part] += weight
            return Junction(needed, tuple(parts.values()), tuple(parts), rules.setting("combine") != "certainty")

        return cast(Junction, fold(gate, leaf, combine))

    def inputs(self, degrees: Mapping[Side, np.ndarray]) -> list[np.ndarray]:
        return [part.degree(degrees) if isinstance(part, Junction) else degrees[part] for part in self.parts]

    def degree(self, degrees: Mapping[Side, np.ndarray]) -> np.ndarray:
        return self.combined(self.inputs(degrees))

    def combined(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """The chance that independent inputs are enough. With certainty factors, the weakest of the best that are."""
        if not inputs:
            return self._met
        if self._needs_all:
            return self._met + self._open * reduce(np.multiply if self.independent else np.minimum, inputs)
        if not self.independent:
            scores = (sum(w * (other >= own) for w, other in zip(self.weights, inputs, strict=True)) for own in inputs)
            enough = (own * (score >= self.needed) for own, score in zip(inputs, scores, strict=True))
            return reduce(np.maximum, enough, self._met)
        chances, most = {0: np.ones(len(self.needed))}, int(self.needed.max())
        for weight, degree in zip(self.weights, inputs, strict=True):
            earlier, chances = chances, {points: chance * (1 - degree) for points, chance in chances.items()}
            for points, chance in earlier.items():
                reached = min(points + weight, most)
                chances[reached] = chances.get(reached, 0) + chance * degree
            if len(chances) > MOST_SUMS:
                raise InputError(
                    f"with strengths, the points of a group's concepts may make {MOST_SUMS:,} sums at most"
                )
        return reduce(np.add, (chance * (points >= self.needed) for points, chance in chances.items()))

    @cached_property
    def _met(self) -> np.ndarray:
        return (self.needed <= 0).astype(float)

    @cached_property
    def _open(self) -> np.ndarray:
        return (self.needed > 0) & (self.needed <= sum(self.weights))

    @cached_property
    def _needs_all(self) -> bool:
        return bool(np.all(self.needed[self._open] > sum(self.weights) - min(self.weights)))


class Grading:
    """Rules prepared for one table, to be run with any strengths. `Grades.in_doubt` needs `doubts`."""

    def __init__(self, rules: RuleBase, facts: Facts, doubts: bool = True) -> None:
        if rules.cycles:
            raise InputError("strengths and cycles cannot be used together")
        self.rules, self.facts = rules, facts
        goals = [*product(rules.answer_heads, (True, not doubts)), *product(rules.roots, [True])]
        goals += [(head, True) for head in rules.concepts if head in rules.derived]
        self.bodies = {
            (head, positive): [
                Junction.of(rule.gate(positive == rule.is_for), rules, facts) for rule in rules.concepts[head]
            ]
            for head, positive in needed_sides(rules, goals)
        }

    def run(self, strengths: Mapping[str, np.ndarray] | None = None) -> "Grades":
        """`strengths` has, by head, absolute strengths to use in place of its rules' own."""
        degrees: dict[Side, np.ndarray] = {}
        firing: dict[Side, np.ndarray] = {}
        for (head, positive), bodies in self.bodies.items():
            rules = self.rules.concepts[head]
            sizes = np.array(strengths[head] if strengths else [abs(rule.strength) for rule in rules])
            found = (body.degree(degrees) for body in bodies)
            firing[head, positive] = own = np.array(
                [part if positive == rule.is_for else 1 - part for rule, part in zip(rules, found, strict=True)]
            )
            silent, is_for = 1 - sizes[:, None] * own, np.array([rule.is_for for rule in rules])
            degree = (1 - silent[is_for].prod(0)) * silent[~is_for].prod(0)
            degrees[head, positive] = degree if positive else 1 - degree
        return Grades(self.rules, degrees, firing)


@dataclass(frozen=True, eq=False)
class Grades:
    """`firing` has the degree of each rule's body, with missing values counted against the side."""

    rules: RuleBase
    degrees: Mapping[Side, np.ndarray]
    firing: Mapping[Side, np.ndarray]

    @cached_property
    def chances(self) -> np.ndarray:
        """For each class line, and lastly the default, the chance that it is the first to hold; rows across."""
        return np.array(first_to_hold(self.degrees[head, True] for _, head in self.rules.classes))

    @cached_property
    def probabilities(self) -> np.ndarray:
        """Rows down, and the rule base's labels across."""
        return np.stack(label_probabilities(self.rules, lambda head: self.degrees[head, True]), axis=1)

    @cached_property
    def answers(self) -> np.ndarray:
        """As indexes into the rule base's labels, leaving aside the one for unknown."""
        return leaning(self.probabilities, self.rules).argmax(1)

    @property
    def in_doubt(self) -> np.ndarray:
        """The rows whose answer would differ if every missing value spoke for the classes."""
        at_best = label_probabilities(self.rules, lambda head: 1 - self.degrees[head, False])
        return leaning(np.stack(at_best, axis=1), self.rules).argmax(1) != self.answers

    def deciding_rules(self) -> tuple[np.ndarray, list[Rule]]:
        """For each row, the rule that speaks most strongly for its answer; -1 where none does."""
        rules, support = [], [np.zeros(len(self.answers))]
        for head in self.rules.answer_heads:
            labels = [self.rules.labels.index(label) for label, own in self.rules.classes if own == head]
            for rule, degree in zip(self.rules.concepts[head], self.firing[head, True], strict=True):
                rules.append(rule)
                support.append(rule.strength * degree * np.isin(self.answers, labels))
        return np.argmax(support, 0) - 1, rules


def leaning(probabilities: np.ndarray, rules: RuleBase) -> np.ndarray:
    """Scales the default label's probability by the odds of the cutoff, so that the largest is the answer."""
    cutoff = float(rules.setting("cutoff") or 0.5)
    # Rounding lets a degree that equals the cutoff on paper reach it.
    return np.round(probabilities * np.where(np.array(rules.labels) == rules.default, cutoff / (1 - cutoff), 1), 12)
