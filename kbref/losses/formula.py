"""The rules as one numbered graph of simplified gates, in which equal parts are shared."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import gcd
from typing import Protocol, final

from kbref.logic.conditions import Compare, Name
from kbref.logic.fold import fold, literal_of, needed_sides
from kbref.logic.gates import Gate, Literal, Node, all_of, any_of, literals, weighted
from kbref.logic.rules import RuleBase
from kbref.losses.points import Scores

# The numbers of the gates that always and never hold, while a formula is being built.
_TRUE, _FALSE = 0, 1


class Reading(Protocol):
    """How the literals of rules are read off a tensor. The `given` concepts and named values are columns of it."""

    @property
    def given(self) -> Collection[str]: ...

    def stated(self, literal: Literal) -> "Node | None":
        """The literal in terms of others, if it has a column of its own or is made of simpler ones."""

    def computed(self, literal: Literal) -> Node:
        """The literal in terms of those that are worked out from numbers."""

    def unproven(self, leaf: Literal) -> Node:
        """What holds just where a leaf does not, even where that is unknown."""


@dataclass(frozen=True)
class Formula:
    """A gate's parts are the numbers of earlier nodes, and an AND or an OR has weights of 1."""

    nodes: tuple[Literal | Gate[int], ...]
    outputs: tuple[int, ...]

    @staticmethod
    def of(rules: RuleBase, goals: Sequence[Node], reading: Reading) -> "Formula":
        """With an output for each goal."""
        builder = _Builder(rules, reading)
        return builder.formula(builder.of(goals))

    @property
    def leaves(self) -> list[Literal]:
        return [node for node in self.nodes if isinstance(node, Literal)]


@final
class _Builder:
    def __init__(self, rules: RuleBase, reading: Reading) -> None:
        self._rules, self._reading = rules, reading
        self._nodes: list[Literal | Gate[int]] = [all_of(()), any_of(())]
        self._numbers = {node: number for number, node in enumerate(self._nodes)}
        self._literals: dict[Literal, int] = {}
        self._opposites: dict[int, int] = {}
        self._scores = Scores(rules, reading.given, self)

    def of(self, goals: Sequence[Node]) -> list[int]:
        rules, concepts = self._rules, self._rules.concepts
        named = [(atom.name, side) for goal in goals for atom, side in literals(goal) if isinstance(atom, Name)]
        asked = [side for side in named if side[0] in concepts and literal_of(side) not in self._literals]
        for side in needed_sides(rules, asked, self._reading.given) if asked else ():
            self._literals[literal_of(side)] = fold(rules.gate(*side), self._literal, self.add)
        return [fold(goal, self._literal, self.add) for goal in goals]

    def opposite(self, wanted: int) -> int:
        """The node that holds just where this one does not."""
        waiting = [wanted]
        while waiting:
            node = self._nodes[number := waiting[-1]]
            if number in self._opposites:
                waiting.pop()
            elif isinstance(node, Literal):
                self._opposites[number] = fold(self._reading.unproven(node), self.number, self.add)
            elif lacking := [part for part in node.parts if part not in self._opposites]:
                waiting += lacking
            else:
                parts = tuple(self._opposites[part] for part in node.parts)
                self._opposites[number] = self.add(Gate(node.failing_threshold, node.weights, parts))
        return self._opposites[wanted]

    def _literal(self, literal: Literal) -> int:
        if literal not in self._literals:
            atom, number = literal.atom, None
            if (stated := self._reading.stated(literal)) is not None:
                number = fold(stated, self._literal if isinstance(stated, Gate) else self.number, self.add)
            elif isinstance(atom, Compare) and (atom.left.is_derived or atom.right.is_derived):
                number = self._scores.comparison(atom, literal.positive)
            self._literals[literal] = (
                fold(self._reading.computed(literal), self.number, self.add) if number is None else number
            )
        return self._literals[literal]

    def number(self, node: Literal | Gate[int]) -> int:
        if node not in self._numbers:
            self._numbers[node] = len(self._nodes)
            self._nodes.append(node)
        return self._numbers[node]

    def add(self, gate: Gate[int]) -> int:
        """Numbers the gate, without its constant parts and with the smallest weights that mean the same."""
        needed = gate.threshold - sum(weight for weight, part in gate.inputs if part == _TRUE)
        gate = weighted(needed, ((min(weight, needed), part) for weight, part in gate.inputs if part > _FALSE))
        if gate.kind in ("true", "false"):
            return _TRUE if gate.kind == "true" else _FALSE
        if gate.kind == "and":
            return gate.parts[0] if len(gate.parts) == 1 else self.number(all_of(gate.parts))
        unit = gcd(*gate.weights)
        return self.number(Gate(-(-needed // unit), tuple(weight // unit for weight in gate.weights), gate.parts))

    def formula(self, outputs: Sequence[int]) -> Formula:
        """Only what the outputs use, depth first, so that leaves which are read together lie together."""
        kept: list[Literal | Gate[int]] = []
        places: dict[int, int] = {}
        stack = [(output, False) for output in reversed(outputs)]
        while stack:
            number, parts_placed = stack.pop()
            node = self._nodes[number]
            if number in places:
                continue
            if isinstance(node, Gate):
                if not parts_placed:
                    stack += [(number, True), *((part, False) for part in reversed(node.parts))]
                    continue
                node = node._replace(parts=tuple(places[part] for part in node.parts))
            places[number] = len(kept)
            kept.append(node)
        return Formula(tuple(kept), tuple(places[output] for output in outputs))
