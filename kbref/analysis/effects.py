"""What each edit does to the rows of a table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kbref.data.dataset import UNLABELLED, Dataset
from kbref.data.table import Table
from kbref.evaluate.actions import moves
from kbref.evaluate.evaluation import Answers, Evaluation
from kbref.evaluate.facts import Facts
from kbref.evaluate.scores import Costs, cost_matrix
from kbref.logic.edits import Edit, apply_edits, by_head, edited_concept
from kbref.logic.rules import NEVER, Rule, RuleBase


class Effect(NamedTuple):
    """Rows whose answer changes; with labels, those that become right or wrong; with costs, the total cost saved.

    An action is neither right nor wrong, so a policy has its `moves` from one action to another instead.
    """

    flipped: int
    mended: int | None = None
    broken: int | None = None
    saved: float | None = None
    moves: list[dict[str, Any]] | None = None

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value is not None}


class Catch(NamedTuple):
    """Cases of one class: how many the old rules caught, how many of those the new ones miss, and how many they add."""

    label: str
    caught: int
    lost: int
    gained: int


def effect(before: Evaluation, after: Evaluation, dataset: Dataset | None, costs: Costs = ()) -> Effect:
    return _effect((before.answers, before.rules), (after.answers, after.rules), dataset, costs)


def edit_effects(
    old: RuleBase, edits: Sequence[Edit], facts: Facts, dataset: Dataset | None, costs: Costs = ()
) -> list[Effect]:
    """Each edit's effect with all the others in place: the revised rules against them without it."""
    after, grouped = Evaluation(apply_edits(old, edits), facts), by_head(edits)
    effects = []
    for edit in edits:
        if old.extensions or not (edit.before or edit.after):
            rules = apply_edits(old, [other for other in edits if other is not edit])
            rules = rules.with_concepts({head: () for _, head in rules.classes if head not in rules.concepts})
            effects.append(effect(Evaluation(rules, facts), after, dataset, costs))
        else:
            others = [other for other in grouped[edit.head] if other is not edit]
            own = edited_concept(old.concepts.get(edit.head, ()), others) or [Rule(edit.head, NEVER)]
            without = after.answers_with({edit.head: own})
            effects.append(_effect((without, after.rules), (after.answers, after.rules), dataset, costs))
    return effects


def catches(rules: RuleBase, dataset: Dataset, before: np.ndarray, after: np.ndarray) -> list[Catch]:
    """For each class that has rules, from the answers before and after. The classes start with the rules' labels."""
    if dataset.actions:
        return []
    old, new = before == dataset.labels, after == dataset.labels
    counts = [
        np.bincount(dataset.labels[rows], minlength=len(dataset.classes)) for rows in (old, old & ~new, new & ~old)
    ]
    return [
        Catch(label, *(int(count[index]) for count in counts))
        for index, label in enumerate(rules.labels)
        if label in dict(rules.classes)
    ]


def new_columns(old: RuleBase, new: RuleBase, table: Table | None = None) -> list[str]:
    """Those that the new answers rest on, and the old ones did not."""
    find = table.find if table else str
    used = set(map(find, old.live.columns))
    return [name for name in new.live.columns if find(name) not in used]


def _effect(
    before: tuple[Answers, RuleBase], after: tuple[Answers, RuleBase], dataset: Dataset | None, costs: Costs
) -> Effect:
    """The two versions may number their labels differently, so both are put on one list."""
    labels = list(dataset.classes if dataset else ())
    labels += [label for label in dict.fromkeys([*before[1].labels, *after[1].labels]) if label not in labels]
    old, new = (
        np.array([labels.index(label) for label in rules.labels], np.int16)[answers.labels]
        for answers, rules in (before, after)
    )
    flipped = old != new
    if dataset is None:
        return Effect(int(flipped.sum()))
    rows = np.flatnonzero(flipped & (dataset.labels != UNLABELLED))
    actual, saved = dataset.labels[rows], None
    if costs:
        matrix = cost_matrix(costs, labels, dataset.actions)
        saved = float((matrix[actual, old[rows]] - matrix[actual, new[rows]]) @ dataset.row_weights[rows])
    if dataset.actions:
        return Effect(int(flipped.sum()), saved=saved, moves=moves(dataset, old, new))
    return Effect(int(flipped.sum()), int(np.sum(new[rows] == actual)), int(np.sum(old[rows] == actual)), saved)
