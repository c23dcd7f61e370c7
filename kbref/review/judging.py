"""A change made by hand, scored on labelled rows as a revision is."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kbref.analysis.comparison import Comparison
from kbref.analysis.effects import Catch, catches
from kbref.analysis.forecasting import Forecaster, gauges, leading_gauge
from kbref.analysis.ranking import PathStep, score_path, worth_of
from kbref.data.dataset import UNLABELLED
from kbref.errors import InputError
from kbref.evaluate.actions import numbered_answers
from kbref.logic.edits import Edit
from kbref.logic.limits import SCORING, Limits
from kbref.logic.rules import RuleBase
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
    trial = replace(Trial.of(edits, before, after), probabilities={})
    if trial.answers and not dataset.actions:
        classes = tuple(dict.fromkeys([*before.rules.labels, *dataset.classes]))
        places = np.array([*map(classes.index, dataset.classes), UNLABELLED])
        dataset = replace(dataset, labels=places[dataset.labels], classes=classes)
    answers = {side: numbered_answers(dataset, own) for side, own in zip(trial.answers, (before, after), strict=False)}
    scoring = Limits.of([line for line in after.rules.directives if line.word in SCORING])
    objective, found = Objective.of(scoring, after.rules, dataset), gauges(after.rules, scoring)
    lead = leading_gauge(before.rules, after.rules, edits, scoring) or (None if answers else next(iter(found), None))
    if not (answers or lead):
        raise InputError(
            "only the new file has rules that answer, and it has no score; they cannot be scored side by side"
        )
    versions: dict[str | int, RuleBase] = {"given": before.rules, "revised": after.rules}
    trial = replace(trial, answers=answers).with_numbers(
        Forecaster(before.rules, dataset), versions, found, before.facts
    )
    # An edit to a directive may change what the answers are, and then the steps cannot be compared.
    is_path = all(edit.before or edit.after or edit.rewrite for edit in edits)
    return Judgement(
        HeldOut.of(dataset.table.source, dataset, [trial], np.arange(len(dataset)), objective, found, lead),
        catches(before.rules, dataset, answers["given"], answers["revised"]) if answers else [],
        score_path(before.rules, edits, worth_of(before, dataset, objective.score, lead)) if is_path else [],
    )
