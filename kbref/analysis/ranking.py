"""Edits in order of usefulness."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from kbref.analysis.forecasting import Forecaster
from kbref.data.dataset import Dataset
from kbref.evaluate.evaluation import Evaluation
from kbref.evaluate.forecasts import Gauge
from kbref.evaluate.scores import tally_of
from kbref.logic.edits import Edit, apply_edits, prerequisites
from kbref.logic.rules import RuleBase

MOST_STEPS = 20
MOST_RANKED = 60
# The score of the given rules with some edits made.
Worth = Callable[[Sequence[Edit]], float]


class PathStep(NamedTuple):
    """The score with this many of the most useful edits, whose numbers (from 1) are `numbers`."""

    edits: int
    conditions: int
    numbers: list[int]
    fitted: float


def tally_with(given: Evaluation, edits: Sequence[Edit], dataset: Dataset) -> np.ndarray:
    """Of the given rules with these edits made."""
    return tally_of(dataset, Evaluation(apply_edits(given.rules, edits), given.facts, given).answers.labels)


def worth_of(
    given: Evaluation, dataset: Dataset, score: Callable[[np.ndarray], float], lead: Gauge | None = None
) -> Worth:
    """By the `lead` gauge of a risk or an estimate; without one, by `score`, which takes a tally."""
    if lead is None:
        return lambda edits: score(tally_with(given, edits, dataset))
    forecaster = Forecaster(given.rules, dataset)
    return lambda edits: forecaster.score(apply_edits(given.rules, edits), lead)


def ranked_steps(rules: RuleBase, edits: Sequence[Edit], worth: Worth) -> list[list[Edit]]:
    """Growing sets of edits, from none to all. Each adds the one that helps most, with those that it needs.

    Past the most useful edits, and for a wholesale rewrite, the rest come in one step.
    """
    needs = prerequisites(rules, edits)
    # A new concept comes with the first edit that uses it, and never alone.
    only_serves = {other for index, own in enumerate(needs) for other in own if index not in needs[other]}
    steps: list[list[int]] = [[]]
    while len(steps) <= MOST_STEPS and len(edits) <= MOST_RANKED:
        left = set(range(len(edits))) - only_serves - set(steps[-1])
        options = [sorted({*steps[-1], index, *needs[index]}) for index in sorted(left)]
        if len(options) < 2:
            break
        steps.append(max(options, key=lambda chosen: worth([edits[at] for at in chosen])))
    return [[edits[index] for index in step] for step in steps] + [list(edits)] * (len(steps[-1]) < len(edits))


def score_path(rules: RuleBase, edits: Sequence[Edit], worth: Worth) -> list[PathStep]:
    numbers = {id(edit): number for number, edit in enumerate(edits, 1)}
    return [
        PathStep(
            len(step),
            sum(edit.conditions for edit in step),
            [numbers[id(edit)] for edit in step],
            worth(step),
        )
        for step in ranked_steps(rules, edits, worth)
    ]
