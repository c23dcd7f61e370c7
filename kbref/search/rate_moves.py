"""Moves of thresholds and counts toward a rate. The best one lies on the limit, where no slope points to it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from kbref.evaluate.bits import unpack
from kbref.evaluate.evaluation import Evaluation
from kbref.evaluate.scores import tally
from kbref.logic.conditions import (
    COMPARISONS,
    FALSE,
    TRUE,
    AtLeast,
    Atom,
    as_cut,
    conjunction,
    groups,
    with_group,
    with_threshold,
)
from kbref.logic.rules import Rule
from kbref.objective.constraints import Constraints
from kbref.objective.objective import Objective
from kbref.search.cuts import constant, quantile_cuts
from kbref.settings import tuning


@dataclass(frozen=True, eq=False)
class RateMoves:
    """`standing` is the evaluation's tally."""

    evaluation: Evaluation
    standing: np.ndarray
    objective: Objective
    constraints: Constraints

    def changes(self) -> Iterator[dict[str, tuple[Rule, ...]]]:
        """From the top rules down: each count a step either way, and each threshold at its best."""
        if not (self.objective.penalty_weight or (self.objective.shares and self.objective.shares.pull)):
            return
        rules = self.evaluation.rules.live
        top_first = (rule for head in reversed(list(rules.levels)) for rule in rules.concepts[head] if not rule.locked)
        for rule in islice(top_first, tuning().search.rules_tried_for_rates):
            for path, group in groups(rule.body):
                for step in (-1, 1) if isinstance(group, AtLeast) else ():
                    body = with_group(rule.body, path, AtLeast(group.count + step, group.terms))
                    yield self._replacing(rule, replace(rule, body=conjunction([body])))
            for atom in dict.fromkeys(rule.atoms):
                if turned := self._turned(rule, atom):
                    yield self._replacing(rule, turned)

    def _replacing(self, old: Rule, new: Rule) -> dict[str, tuple[Rule, ...]]:
        return {old.head: tuple(new if rule is old else rule for rule in self.evaluation.rules.concepts[old.head])}

    def _turned(self, rule: Rule, atom: Atom) -> Rule | None:
        if (cut := as_cut(atom)) is None:
            return None
        (measure, operator, _), evaluation, dataset = cut, self.evaluation, self.constraints.dataset
        sides = [evaluation.answers_with(self._replacing(rule, rule.with_atom(atom, fixed))) for fixed in (TRUE, FALSE)]
        values = evaluation.facts.values(measure)
        rows = np.flatnonzero(unpack(sides[0].differing(sides[1]), len(dataset)) & ~np.isnan(values))
        low, high = self.constraints.bounds(rule.head, measure)
        choices = [
            choice
            for choice in quantile_cuts(values[rows], tuning().search.thresholds_tried_for_rates)
            if low <= choice <= high
        ]
        if not choices:
            return None
        values, labels, weights = values[rows], dataset.labels[rows], dataset.row_weights[rows]
        if_true, if_false, now = (side.labels[rows] for side in (*sides, evaluation.answers))
        others = self.standing - tally(labels, now, weights, len(dataset.classes))

        def value(choice: float) -> float:
            answers = np.where(COMPARISONS[operator](values, choice), if_true, if_false)
            return self.objective.value(others + tally(labels, answers, weights, len(dataset.classes)))

        return rule.with_atom(atom, with_threshold(atom, constant(max(choices, key=value), measure, dataset.table)))
