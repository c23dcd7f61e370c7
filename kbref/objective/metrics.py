"""The metrics that a revision can maximise. Each takes a confusion matrix, or a stack of them."""

import re
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from kbref.analysis.forecasting import gauges
from kbref.data.dataset import Dataset
from kbref.errors import InputError
from kbref.evaluate import scores
from kbref.evaluate.labels import typed_labels
from kbref.figures import COST, ESTIMATE_METRICS, LOG_LOSS
from kbref.logic.limits import Limits, MetricFunction
from kbref.logic.rules import RuleBase

Metric = Callable[[np.ndarray], np.ndarray]
Ranking = Callable[[np.ndarray, np.ndarray], np.ndarray]
NAMED: dict[str, tuple[str, Metric]] = {
    "macro_f1": ("macro-F1", scores.macro_f1),
    "accuracy": ("accuracy", scores.accuracy),
    "balanced_accuracy": ("balanced accuracy", scores.balanced_accuracy),
}
# These judge how the answers rank the risks, so they suit actions too.
RANKING: dict[str, tuple[str, Ranking]] = {
    "auc": ("AUC", scores.auc),
    "average_precision": ("average precision", scores.average_precision),
    "log_loss": (LOG_LOSS, lambda cases, others: -scores.log_loss(cases, others)),
}
MOST_ROWS_FOR_FUNCTION = 20_000


def metric_for(limits: Limits, rules: RuleBase, dataset: Dataset) -> tuple[str, Metric]:
    """With its name. Higher is always better, so a cost is negated."""
    classes, actions = dataset.classes, dataset.actions
    if rules.estimate:
        return gauges(rules, limits)[0].name, _no_answers
    if limits.metric_name in ESTIMATE_METRICS:
        raise InputError(f"metric {limits.metric!r} is for a file that answers with a number: :- estimate(VALUE).")
    if limits.cost:
        return COST, partial(_saving, scores.cost_matrix(limits.cost, classes, actions))
    asked = limits.metric or ("auc" if actions else "macro_f1")
    name = getattr(asked, "__name__", "metric") if callable(asked) else asked.lower().replace("-", "_")
    sought = (
        [dataset.risk]
        if actions
        else [at for at, label in enumerate(classes) if label in (dict(rules.classes) or rules.scores)]
    )
    if name in RANKING and not callable(asked):
        return RANKING[name][0], partial(_ranked, name, sought, actions)
    if actions:
        raise InputError(f"metric {name!r} cannot score actions; give costs, or use one of {', '.join(RANKING)}")
    if callable(asked):
        return name, partial(_called, asked, typed_labels(classes))
    if name in NAMED:
        return NAMED[name]
    if beta := re.fullmatch(r"f_?(?:beta)?[_:=]?([0-9]*\.?[0-9]+)", name):
        return f"F{float(beta[1]):g}", partial(_f_beta, float(beta[1]), sought)
    raise InputError(f"unknown metric {limits.metric!r}; use {', '.join(NAMED | RANKING)}, or f2, f0.5 and so on")


def _no_answers(matrix: np.ndarray) -> np.ndarray:
    raise InputError("this needs rules that answer with a class, and not an estimate")


def _ranked(name: str, sought: list[int], actions: Sequence[int], matrix: np.ndarray) -> np.ndarray:
    return np.asarray(np.mean([RANKING[name][1](*scores.by_risk(matrix, label, actions)) for label in sought], axis=0))


def _f_beta(beta: float, sought: list[int], matrix: np.ndarray) -> np.ndarray:
    return scores.f_scores(matrix, beta)[..., sought].mean(-1)


def _saving(costs: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return -scores.ratio((matrix * costs).sum((-2, -1)), matrix.sum((-2, -1)))


def _called(function: MetricFunction, labels: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Calls `function(y_true, y_pred)` on rows that have this confusion matrix."""
    if matrix.ndim > 2:
        return np.array([_called(function, labels, part) for part in matrix])
    shrink = min(1.0, MOST_ROWS_FOR_FUNCTION / matrix.sum())
    cells = np.repeat(np.arange(matrix.size), np.rint(matrix * shrink).astype(int).ravel())
    return np.array(float(function(labels[cells // len(labels)], labels[cells % len(labels)])))
