"""The fewest cells to change so that a row gets another answer. Each candidate is tried on the evaluator."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import comb

import numpy as np

from kbref.analysis.effort import Effort, fewest_steps
from kbref.analysis.variants import CellChange, Variants
from kbref.evaluate.evaluation import Evaluation
from kbref.logic.conditions import Name, as_cut
from kbref.logic.gates import Literal, Node, all_of

MOST_VARIANTS = 60_000
MOST_GOALS = 3
MOST_REPAIRS = 6
MOST_PUSHED = 4


@dataclass(frozen=True)
class Flip:
    """`exhaustive` says that every smaller set of the candidate changes was tried."""

    answer: str
    changes: tuple[CellChange, ...]
    exhaustive: bool


def smallest_flip(variants: Variants) -> Flip | None:
    """Tries all sets of one change, of two and so on while they are few; then plans a larger one from the rules."""
    changes = variants.changes()[:MOST_VARIANTS]
    start = variants.evaluation([()])
    size = 1
    while size <= len(changes) and comb(len(changes), size) <= MOST_VARIANTS:
        sets = [found for found in combinations(changes, size) if len({change.site for change in found}) == size]
        if flips := _flipping(variants, sets, start):
            return Flip(*min(flips, key=_cost), exhaustive=True)
        size += 1
    plans: list[_Found | None] = [*_pushed(variants, changes, start)]
    if not variants.rules.is_graded:
        effort = _effort(variants, (), changes)
        goals = [(len(steps), number, goal) for number, goal in enumerate(_goals(start)) if (steps := effort(goal))]
        plans += [_planned(variants, goal, effort, changes, start) for *_, goal in sorted(goals)[:MOST_GOALS]]
    if not any(plans):
        others = _flipping(variants, variants.toward_others(start.answers.labels[0]), start)
        plans = [_pruned(variants, found, start) for found in sorted(others, key=_cost)[:MOST_GOALS]]
    best = min(filter(None, plans), key=_cost, default=None)
    return Flip(*best, exhaustive=len(best[1]) <= size) if best else None


_Found = tuple[str, tuple[CellChange, ...]]


def _cost(found: _Found) -> tuple[int, float]:
    return len(found[1]), sum(change.distance for change in found[1])


def _flipping(variants: Variants, sets: Sequence[tuple[CellChange, ...]], start: Evaluation) -> list[_Found]:
    answers = variants.evaluation(sets).answers.labels if sets else np.zeros(0, int)
    flipped = np.flatnonzero(answers != start.answers.labels[0]).tolist()
    return [(variants.rules.labels[answers[at]], sets[at]) for at in flipped]


def _pushed(variants: Variants, changes: Sequence[CellChange], start: Evaluation) -> Iterator[_Found]:
    """Pushes each score, or probability, up and down: the changes that move it most alone are made first."""
    rules = variants.rules
    measures = [cut[0] for atom in rules.atoms if (cut := as_cut(atom)) and cut[0].is_derived]
    if not (measures or rules.is_graded):
        return
    tried = variants.evaluation([(), *((change,) for change in changes)])
    numbers = [tried.facts.values(measure) for measure in list(dict.fromkeys(measures))[:MOST_PUSHED]]
    numbers += [] if tried.probabilities is None else list(tried.probabilities.T[:MOST_PUSHED])
    for gains in (sign * (found[1:] - found[0]) for found in numbers for sign in (1, -1)):
        best: dict[object, CellChange] = {}
        for at in np.argsort(-gains.round(9), kind="stable")[: np.count_nonzero(gains > 0)]:
            best.setdefault(changes[at].site, changes[at])
        made = tuple(best.values())
        if flips := _flipping(variants, [made[: size + 1] for size in range(len(made))], start):
            yield _pruned(variants, flips[0], start)


def _goals(start: Evaluation) -> list[Node]:
    """The ways to another answer: make another class hold, or make the present one fail, or both if it comes first."""
    rules = start.rules
    answer = rules.labels[start.answers.labels[0]]
    all_decided = rules.setting("unknown") is not None
    goals: list[Node] = []
    must_fail: list[Node] = []
    for label, head in rules.classes:
        holds = bool(start.holds(Name(head))[0])
        if label != answer:
            goals.append(all_of([*must_fail, Literal(Name(head))]))
        if (label == answer and holds) or (all_decided and not holds):
            must_fail.append(Literal(Name(head), False))
    return [*goals, all_of(must_fail)]


def _effort(variants: Variants, made: Sequence[CellChange], changes: Sequence[CellChange]) -> Effort[CellChange]:
    tried = variants.evaluation([made, *((*made, change) for change in changes)])

    def for_leaf(leaf: Literal) -> frozenset[CellChange] | None:
        holds = tried.rows(leaf)
        first = int(holds.argmax())
        return frozenset([changes[first - 1]] if first else []) if holds[first] else None

    return fewest_steps(variants.rules, for_leaf)


def _planned(
    variants: Variants, goal: Node, effort: Effort[CellChange], changes: Sequence[CellChange], start: Evaluation
) -> _Found | None:
    """One change can undo what another did, so plan again from the changed row until the answer flips."""
    made: dict[object, CellChange] = {}
    for _ in range(MOST_REPAIRS):
        steps = effort(goal)
        if not steps:
            return None
        # Of two values for one cell, the farther is the likelier to serve both conditions.
        made |= {change.site: change for change in changes if change in steps}
        changes = [change for change in changes if change not in steps]
        if flips := _flipping(variants, [tuple(made.values())], start):
            return _pruned(variants, flips[0], start)
        effort = _effort(variants, tuple(made.values()), changes)
    return None


def _pruned(variants: Variants, found: _Found, start: Evaluation) -> _Found:
    while fewer := _flipping(variants, list(combinations(found[1], len(found[1]) - 1)), start):
        found = min(fewer, key=_cost)
    return found
