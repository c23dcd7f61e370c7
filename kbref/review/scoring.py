"""Scores a rule file on a data file of any size, by the file's own weights, metric and limits."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kbref.analysis.number_scores import NumberScores
from kbref.data.dataset import UNLABELLED, Dataset
from kbref.data.source import ReadOptions
from kbref.errors import InputError
from kbref.evaluate.actions import Volumes
from kbref.evaluate.evaluation import Evaluation
from kbref.evaluate.labels import read_labels, without_labels
from kbref.evaluate.scores import Scores
from kbref.evaluate.streaming import evaluations
from kbref.evaluate.target import Target
from kbref.evaluate.weights import row_weights
from kbref.logic.limits import Limits
from kbref.logic.rules import RuleBase
from kbref.objective.constraints import Constraints
from kbref.objective.objective import Objective
from kbref.review.limits import unmet_limits
from kbref.syntax.document import Document


def score_file(document: Document, path: Path, options: ReadOptions, target: Target, is_gate: bool) -> dict[str, Any]:
    """What `kbref eval --json` prints. A gate must not pass on unweighted rows, so it needs the weight column."""
    limits, answers, numbers = Limits.of(document.rules.directives), _Answers(), None
    labelled = scored = 0
    for evaluation in evaluations(document, path, options, target, strict=True):
        rules, table = evaluation.rules, evaluation.facts.table
        if is_gate and limits.weight:
            table.column(limits.weight)
        labels, weights = target.require(document, table), row_weights(table, limits.weight)
        dataset = without_labels(rules, table)
        if not labels.missing().all():
            dataset = read_labels(rules, table, labels, is_sequel=bool(labelled))
        dataset = replace(dataset, weights=weights)
        labelled, scored = labelled + int(dataset.class_sizes.sum()), scored + int(dataset.is_scored.sum())
        numbers = (numbers or NumberScores(rules)).add(evaluation, dataset)
        if rules.answer_heads:
            answers.add(evaluation, dataset)
    if numbers is None or not scored:
        raise InputError(f"{path}: no row has a label{' and a weight above 0' * bool(labelled)}")
    found: dict[str, Any] = (
        answers.as_json(rules, limits, dataset) if rules.answer_heads else {"rows": labelled, "rates": []}
    )
    unmet = unmet_limits(rules, limits, found["rates"], Constraints(rules, limits, dataset).sign)
    return found | numbers.as_json() | {"unmet_limits": unmet}


class _Answers:
    """The scores of the answers, added up over batches."""

    def __init__(self) -> None:
        self._total: Scores | None = None
        self._volumes: Volumes | None = None
        self._without_label, self._weight, self._rows = np.zeros(1), 0.0, 0

    def add(self, evaluation: Evaluation, dataset: Dataset) -> None:
        answers = evaluation.answers
        scores = Scores.of(dataset, answers.labels, answers.in_doubt, evaluation.probabilities)
        self._total = self._total + scores if self._total else scores
        if dataset.actions:
            volumes = Volumes.of(dataset, evaluation)
            self._volumes = self._volumes + volumes if self._volumes else volumes
        unlabelled = dataset.row_weights * (dataset.labels == UNLABELLED)
        self._without_label = self._without_label + np.bincount(
            answers.labels, unlabelled, len(evaluation.rules.labels)
        )
        self._weight, self._rows = self._weight + dataset.row_weights.sum(), self._rows + len(dataset)

    def as_json(self, rules: RuleBase, limits: Limits, last: Dataset) -> dict[str, Any]:
        assert self._total is not None
        # Weights are scaled to a mean of 1, as in every other command.
        scale, volumes = self._rows / self._weight, self._volumes
        total = replace(self._total, matrix=self._total.matrix * scale)
        unlabelled = np.pad(self._without_label * scale, (0, len(total.classes) - len(self._without_label)))
        found = np.vstack([total.matrix, unlabelled])
        objective = Objective.of(limits, rules, replace(last, classes=tuple(total.classes)))
        policy = {"actions": {"risk": last.classes[last.risk], "given": volumes.as_json()}} if volumes else {}
        own = {"metric": objective.name, "score": objective.score(found)}
        return total.as_json() | policy | own | {"rates": objective.rates_reached(found, total.classes)}
