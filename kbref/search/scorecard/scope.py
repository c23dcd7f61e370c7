"""Which conditions a score may hold, by the owner's rules and limits."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

from kbref.data.dataset import Dataset
from kbref.logic.columns import folded
from kbref.logic.conditions import Condition, Name, as_cut, atoms, conjunction, negation, with_threshold
from kbref.logic.edits import Edit
from kbref.logic.expressions import BOTH, DOWN, UP, Expression, Signs
from kbref.logic.gates import literals, lower
from kbref.logic.likeness import repeats
from kbref.logic.rules import Rule
from kbref.objective.breaches import columns_read
from kbref.objective.constraints import Constraints
from kbref.objective.directions import score_effect
from kbref.search.candidates import candidate_conditions
from kbref.search.cuts import constant
from kbref.search.scorecard.leanings import Leanings

# Of a large rule base, the conditions nearest to the answers.
MOST_OWNERS = 200


@dataclass(frozen=True, eq=False)
class Scope:
    """`name` is that of the score."""

    constraints: Constraints
    leanings: Leanings
    name: str

    @cached_property
    def owners(self) -> list[Condition]:
        """The concepts, whole rules and tests that speak for the label."""
        rules, found = self.constraints.original, list[Condition]()
        for atom, positive in self.leanings.raising:
            found.append(atom if positive else negation(atom))
            own = rules.concepts.get(atom.name, ()) if positive and isinstance(atom, Name) else ()
            found += (rule.body for rule in own if len(own) > 1 and len(rule.body.members) > 1 and rule.is_for)
        return [condition for condition in dict.fromkeys(found) if self._can_read(condition)][:MOST_OWNERS]

    def tests(self, dataset: Dataset, cuts: int) -> list[Condition]:
        """Of the usable columns. A cut outside its range moves to the range's end."""
        found = []
        for test in candidate_conditions(self.constraints.original, dataset, cuts):
            if cut := as_cut(test):
                low, high = self.bounds(cut[0])
                if (within := min(max(cut[2].value, low), high)) != cut[2].value:
                    test = with_threshold(test, constant(within, cut[0], dataset.table))
            found.append(test)
        return list(filter(self._can_read, dict.fromkeys(found)))

    def allows(self, condition: Condition, is_owners: bool) -> bool:
        """Whether it may earn points, and not only be read."""
        slopes, directions = self.leanings.slopes(condition), self.leanings.directions
        if any(not ways <= self._monotone.get(folded(str(name)), BOTH) for name, ways in slopes.items()):
            return False
        edit = Edit("add_rule", self.name, after=Rule(self.name, conjunction([condition])))
        rejected = (other for other in self.constraints.limits.reject if other.head == self.name or not is_owners)
        if any(repeats(edit, other, self.constraints.original) for other in rejected):
            return False
        if cut := as_cut(condition):
            slopes = {cut[0].key: UP if cut[1][0] == ">" else DOWN}
        return is_owners or all(ways <= (directions.get(key) or BOTH) for key, ways in slopes.items())

    def bounds(self, measure: Expression) -> tuple[float, float]:
        return self.constraints.bounds(self.name, measure)

    def columns(self, condition: Condition) -> set[str]:
        """With those behind its concepts."""
        beneath = self.leanings.beneath(literals(lower(condition)))
        return {folded(name) for atom, _ in beneath for name in self.constraints.original.columns_of(atom)}

    def is_new(self, condition: Condition) -> bool:
        """Whether it reads a column that the owner's rules do not."""
        return not self.columns(condition) <= self.given

    @cached_property
    def given(self) -> set[str]:
        """The columns of the owner's rules."""
        return columns_read(self.constraints.original)

    def _can_read(self, condition: Condition) -> bool:
        rules = self.constraints.original
        # A concept with strengths holds by degrees.
        if rules.is_graded and any(name in rules.concepts for atom in atoms(condition) for name in atom.reads):
            return False
        # A value cannot rest on a cycle.
        if rules.cycles and not rules.beneath(name for atom in atoms(condition) for name in atom.reads).isdisjoint(
            head for cycle in rules.cycles for head in cycle
        ):
            return False
        for atom, _ in self.leanings.beneath(literals(lower(condition))):
            if (cut := as_cut(atom)) and not self.bounds(cut[0])[0] <= cut[2].value <= self.bounds(cut[0])[1]:
                return False
        return self.columns(condition) <= self._usable

    @cached_property
    def _usable(self) -> set[str]:
        return set(map(folded, self.constraints.dataset.usable))

    @cached_property
    def _monotone(self) -> dict[Hashable, Signs]:
        rules, limits, label = self.constraints.original, self.constraints.limits, self.leanings.label
        is_lowest = score_effect(rules, label) == DOWN
        ways = zip((limits.increasing, limits.decreasing), (DOWN, UP) if is_lowest else (UP, DOWN), strict=True)
        return {folded(name): way for names, way in ways for name in names}
