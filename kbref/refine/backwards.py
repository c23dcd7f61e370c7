"""Scores and policies that are declared the wrong way round, which no edit may put right."""

from collections.abc import Iterator

import numpy as np

from kbref.data.dataset import Dataset
from kbref.evaluate.evaluation import Evaluation
from kbref.evaluate.forecasts import Gauge
from kbref.evaluate.labels import observed
from kbref.logic.rules import RuleBase
from kbref.settings import tuning


def remarks_on_order(rules: RuleBase, dataset: Dataset) -> Iterator[str]:
    if not rules.risks:
        return
    evaluation = Evaluation.of(rules.live, dataset.table)
    for label, name in rules.scores.items():
        if auc := _backward_auc(dataset, label, evaluation.value(name)):
            yield (
                f"the risk of {label} falls as {name} rises (AUC {auc}), and refining never turns a score round; "
                f"name the other outcome in the risk line, or give it a value of its own, as in danger := -{name}."
            )
    if dataset.actions:
        label, ranks = next(iter(rules.risks)), np.argsort(dataset.actions)[evaluation.answers.labels]
        if auc := _backward_auc(dataset, label, ranks):
            yield (
                f"the risk of {label} falls from {rules.actions[0]} to {rules.actions[-1]} (AUC {auc}); "
                "list the actions from the lowest risk up, and name the outcome to avoid in the risk line"
            )


def _backward_auc(dataset: Dataset, label: str, ranks: np.ndarray) -> str | None:
    """The AUC in words, where it is clearly below one half by the Mann-Whitney test."""
    actual = observed(dataset, label)
    cases, others = (np.count_nonzero((actual == outcome) & ~np.isnan(ranks)) for outcome in (1, 0))
    if not (cases and others):
        return None
    auc = float(Gauge(label, "auc").sums(actual, ranks, dataset.row_weights).metrics()["auc"])
    error = np.sqrt((cases + others + 1) / (12 * cases * others))
    return f"{auc:.1%}" if 1 / 2 - auc > tuning().policies.backward_errors * error else None
