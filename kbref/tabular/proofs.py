"""Which rules each row's answer rests on."""

from collections.abc import Callable, Iterable

import numpy as np

from kbref.evaluate.bits import unpack
from kbref.evaluate.evaluation import Evaluation
from kbref.logic.answers import answer_gates
from kbref.logic.fold import both_sides, literal_of
from kbref.logic.gates import Gate, Literal, Node, any_of
from kbref.logic.rules import RuleBase


def passed_down(
    rules: RuleBase, goal: Node, rows: np.ndarray, share: Callable[[Gate[Node], np.ndarray], Iterable[np.ndarray]]
) -> dict[Literal, np.ndarray]:
    """The rows that reach each literal when they are passed from the goal down through the concepts.

    `share` takes a gate and a mask of the rows that reached it, and gives a mask for each of its parts.
    """
    reached: dict[Literal, np.ndarray] = {}

    def descend(node: Node, rows: np.ndarray) -> None:
        if isinstance(node, Literal):
            reached[node] = reached[node] | rows if node in reached else rows
        elif node.parts and rows.any():
            for part, own in zip(node.parts, share(node, rows), strict=True):
                descend(part, own)

    descend(goal, rows)
    for side in both_sides(reversed(list(rules.levels))):
        if literal_of(side) in reached:
            descend(rules.gate(*side), reached[literal_of(side)])
    return reached


def rules_in_proofs(evaluation: Evaluation) -> dict[str, list[np.ndarray]]:
    """By head and rule, the rows where the rule holds and either leads to the answer or blocks another answer."""
    rules, nowhere = evaluation.rules, np.zeros(evaluation.facts.rows, bool)

    def holding(gate: Gate[Node], rows: np.ndarray) -> list[np.ndarray]:
        return [rows & evaluation.rows(part) if weight else nowhere for weight, part in gate.inputs]

    reached = passed_down(rules, any_of(answer_gates(rules).values()), ~nowhere, holding)
    # A concept counts toward a named value wherever it holds.
    reached |= {literal_of((head, True)): ~nowhere for head in rules.derived}
    return {
        head: [reached.get(literal_of((head, True)), nowhere) & unpack(truth.holds, len(nowhere)) for truth in truths]
        for head, truths in evaluation.rule_truths.items()
    }
