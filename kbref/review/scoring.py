"""Scores a rule file on a data file of any size, by the file's own weights, metric and limits."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kbref.data.dataset import UNLABELLED
from kbref.data.source import ReadOptions
from kbref.errors import InputError
from kbref.evaluate.actions import Volumes
from kbref.evaluate.labels import read_labels, without_labels
from kbref.evaluate.scores import Scores
from kbref.evaluate.streaming import evaluations
from kbref.evaluate.target import Target
from kbref.evaluate.weights import row_weights
from kbref.logic.limits import Limits
from kbref.objective.constraints import Constraints
from kbref.objective.objective import Objective
from kbref.review.limits import unmet_limits
from kbref.syntax.document import Document


def score_file(document: Document, path: Path, options: ReadOptions, target: Target, is_gate: bool) -> dict[str, Any]:
    """What `kbref eval --json` prints. A gate must not pass on unweighted rows, so it needs the weight column."""
    limits = Limits.of(document.rules.directives)
    total: Scores | None = None
    volumes: Volumes | None = None
    without_label, weight, rows = np.zeros(1), 0.0, 0
    for evaluation in evaluations(document, path, options, target, strict=True):
        rules, table, answers = evaluation.rules, evaluation.facts.table, evaluation.answers
        if is_gate and limits.weight:
            table.column(limits.weight)
        labels, weights = target.require(document, table), row_weights(table, limits.weight)
        dataset = without_labels(rules, table)
        if not labels.missing().all():
            dataset = read_labels(rules, table, labels, is_sequel=bool(total and total.rows))
        dataset = replace(dataset, weights=weights)
        scores = Scores.of(dataset, answers.labels, answers.in_doubt, evaluation.probabilities)
        total = scores if total is None else total + scores
        if dataset.actions:
            volumes = volumes + Volumes.of(dataset, evaluation) if volumes else Volumes.of(dataset, evaluation)
        unlabelled = dataset.row_weights * (dataset.labels == UNLABELLED)
        without_label = without_label + np.bincount(answers.labels, unlabelled, len(rules.labels))
        weight, rows = weight + dataset.row_weights.sum(), rows + len(table)
    if total is None or not total.matrix.any():
        raise InputError(f"{path}: no row has a label{' and a weight above 0' * bool(total and total.rows)}")
    # Weights are scaled to a mean of 1, as in every other command.
    total = replace(total, matrix=total.matrix * (rows / weight))
    found = np.vstack(
        [total.matrix, np.pad(without_label * rows / weight, (0, len(total.classes) - len(without_label)))]
    )
    objective = Objective.of(limits, rules, replace(dataset, classes=tuple(total.classes)))
    rates = objective.rates_reached(found, total.classes)
    policy = {"actions": {"risk": dataset.classes[dataset.risk], "given": volumes.as_json()}} if volumes else {}
    return (
        total.as_json()
        | policy
        | {
            "metric": objective.name,
            "score": objective.score(found),
            "rates": rates,
            "unmet_limits": unmet_limits(rules, limits, rates, Constraints(rules, limits, dataset).sign),
        }
    )
