"""A change made by hand, scored on labelled rows as a revision is."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kbref.analysis.comparison import Comparison
from kbref.analysis.effects import Catch, catches
from kbref.analysis.ranking import PathStep, score_path
from kbref.data.dataset import UNLABELLED
from kbref.evaluate.actions import numbered_answers
from kbref.logic.edits import Edit
from kbref.logic.limits import SCORING, Limits
from kbref.objective.objective import Objective
from kbref.refine.held_out import HeldOut, Trial


class Judgement(NamedTuple):
    """Whether the author of the edits had seen the rows is not known, so `scored` is not to be called held out."""

    scored: HeldOut
    catches: list[Catch]
    path: list[PathStep]


def judge(compared: Comparison, edits: Sequence[Edit]) -> Judgement:
    before, after, dataset = compared.before, compared.after, compared.dataset
    assert dataset is not None
    # Both versions' answers go on one list of classes, which starts with the old rules' labels.
    if not dataset.actions:
        classes = tuple(dict.fromkeys([*before.rules.labels, *dataset.classes]))
        places = np.array([*map(classes.index, dataset.classes), UNLABELLED])
        dataset = replace(dataset, labels=places[dataset.labels], classes=classes)
    answers = {"given": numbered_answers(dataset, before), "revised": numbered_answers(dataset, after)}
    trial = replace(Trial.of(edits, before, after), answers=answers, probabilities={})
    scoring = Limits.of([line for line in after.rules.directives if line.word in SCORING])
    objective = Objective.of(scoring, after.rules, dataset)
    # An edit to a directive may change what the answers are, and then the steps cannot be compared.
    is_path = all(edit.before or edit.after for edit in edits)
    return Judgement(
        HeldOut.of(dataset.table.source, dataset, [trial], np.arange(len(dataset)), objective),
        catches(before.rules, dataset, answers["given"], answers["revised"]),
        score_path(before, edits, dataset, objective.score) if is_path else [],
    )
