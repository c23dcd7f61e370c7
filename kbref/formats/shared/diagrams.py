"""Reduced binary decision diagrams: two conditions get one number just where they agree on all inputs."""

from collections.abc import Sequence
from typing import final

# About two seconds of work.
MOST_STEPS = 500_000


class TooLarge(Exception):
    pass


@final
class Diagrams:
    """0 is false and 1 is true. Any other number is a variable's level, with the diagrams where it holds and fails."""

    def __init__(self) -> None:
        self._nodes: list[tuple[float, int, int]] = [(float("inf"), 0, 0), (float("inf"), 1, 1)]
        self._numbers: dict[tuple[float, int, int], int] = {}
        self._choices: dict[tuple[int, int, int], int] = {}

    def variable(self) -> int:
        return self._node(len(self._nodes), 1, 0)

    def choice(self, test: int, then: int, otherwise: int) -> int:
        if test < 2 or then == otherwise:
            return then if test else otherwise
        if (key := (test, then, otherwise)) not in self._choices:
            if len(self._choices) > MOST_STEPS:
                raise TooLarge
            level = min(self._nodes[part][0] for part in key)
            sides = [self._nodes[part][1:] if self._nodes[part][0] == level else (part, part) for part in key]
            self._choices[key] = self._node(level, *(self.choice(*side) for side in zip(*sides, strict=True)))
        return self._choices[key]

    def at_least(self, threshold: int, inputs: Sequence[tuple[int, int]]) -> int:
        """Where the (weight, diagram) pairs that hold weigh `threshold` or more."""
        left, needs = sum(weight for weight, _ in inputs), [{threshold}]
        for weight, _ in inputs:
            left -= weight
            needs.append({rest for need in needs[-1] for rest in (need, need - weight) if 0 < rest <= left})
        reached: dict[int, int] = {}
        for (weight, part), own in zip(reversed(inputs), reversed(needs[:-1]), strict=True):
            reached = {
                need: self.choice(part, *(reached.get(rest, int(rest <= 0)) for rest in (need - weight, need)))
                for need in own
            }
        return reached.get(threshold, int(threshold <= 0))

    def _node(self, level: float, holds: int, fails: int) -> int:
        if holds == fails:
            return holds
        if (node := (level, holds, fails)) not in self._numbers:
            self._numbers[node] = len(self._nodes)
            self._nodes.append(node)
        return self._numbers[node]
