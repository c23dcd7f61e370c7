"""Scores from a confusion matrix: actual labels down, answers across.

Each takes a stack of matrices too, which gives slopes and bootstrap intervals in one call. scikit-learn's
versions take rows instead, and cost a second to import.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kbref.data.dataset import UNLABELLED, Dataset
from kbref.errors import InputError
from kbref.evaluate.calibration import Calibration
from kbref.evaluate.labels import find_action, find_label

# The cost of giving an answer (second) to a row with a label (first).
Costs = Sequence[tuple[str, str, float]]


def tally(labels: np.ndarray, answers: np.ndarray, weights: np.ndarray | None, classes: int) -> np.ndarray:
    """A confusion matrix with one more row, the last, for rows without a label."""
    cells = np.bincount((labels.astype(np.intp) - UNLABELLED) * classes + answers, weights, (classes + 1) * classes)
    return np.roll(cells, -classes).reshape(-1, classes).astype(float)


def tally_of(dataset: Dataset, answers: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Of all rows, or of some. Where the rows have chances, it is the tally to expect."""
    classes, weights = len(dataset.classes), None if dataset.weights is None else dataset.weights[rows]
    if dataset.chances is None:
        return tally(dataset.labels[rows], answers[rows], weights, classes)
    given = np.eye(classes)[answers[rows]]
    found = dataset.chances[rows].T @ (given if weights is None else given * weights[:, None])
    return np.vstack([found, np.zeros(classes)])


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Zero where the whole is."""
    return part / np.where(whole > 0, whole, np.inf)


def recall(matrix: np.ndarray) -> np.ndarray:
    return ratio(matrix.diagonal(0, -2, -1), matrix.sum(-1))


def precision(matrix: np.ndarray) -> np.ndarray:
    return ratio(matrix.diagonal(0, -2, -1), matrix.sum(-2))


def f_scores(matrix: np.ndarray, beta: float = 1.0) -> np.ndarray:
    return ratio((1 + beta**2) * matrix.diagonal(0, -2, -1), beta**2 * matrix.sum(-1) + matrix.sum(-2))


def accuracy(matrix: np.ndarray) -> np.ndarray:
    return ratio(matrix.diagonal(0, -2, -1).sum(-1), matrix.sum((-2, -1)))


def balanced_accuracy(matrix: np.ndarray) -> np.ndarray:
    return ratio(recall(matrix).sum(-1), (matrix.sum(-1) > 0).sum(-1))


def macro_f1(matrix: np.ndarray) -> np.ndarray:
    """The mean over the labels that occur. An answer that is no label, such as `review`, is only a miss."""
    return ratio(f_scores(matrix).sum(-1), (matrix.sum(-1) > 0).sum(-1))


def by_risk(matrix: np.ndarray, label: int, actions: Sequence[int] = ()) -> tuple[np.ndarray, np.ndarray]:
    """For each answer from the lowest risk up, the rows that have this label and those that have another.

    Actions come in their own order. Other answers go by their rate of the label, but its own is last whatever its
    rate, or rules that say the opposite of the truth would score as well as true ones.
    """
    cases, rows = matrix[..., label, :], matrix.sum(-2)
    if actions:
        return cases[..., list(actions)], (rows - cases)[..., list(actions)]
    order = np.argsort(ratio(cases, rows) + 2 * (np.arange(rows.shape[-1]) == label))
    return np.take_along_axis(cases, order, -1), np.take_along_axis(rows - cases, order, -1)


def auc(cases: np.ndarray, others: np.ndarray) -> np.ndarray:
    """From `by_risk`: the chance that a case ranks above another row, with a tie counted as half."""
    lead = 2 * np.cumsum(others, -1) - others - others.sum(-1, keepdims=True)
    return (1 + ratio((cases * lead).sum(-1), cases.sum(-1) * others.sum(-1))) / 2


def average_precision(cases: np.ndarray, others: np.ndarray) -> np.ndarray:
    caught, alerts = (np.cumsum(part[..., ::-1], -1) for part in (cases, cases + others))
    return ratio((cases[..., ::-1] * ratio(caught, alerts)).sum(-1), cases.sum(-1))


def log_loss(cases: np.ndarray, others: np.ndarray) -> np.ndarray:
    """With each answer's outcome rate as its risk. Answers that rank worse than chance all get the overall rate."""
    rows = cases + others
    overall = ratio(cases.sum(-1), rows.sum(-1))[..., None]
    risks = np.where(auc(cases, others)[..., None] < 0.5, overall, ratio(cases, rows)).clip(1e-12, 1 - 1e-12)
    return -ratio((cases * np.log(risks) + others * np.log1p(-risks)).sum(-1), rows.sum(-1))


def wilson(hits: np.ndarray, rows: np.ndarray, z: float) -> np.ndarray:
    """The end of Wilson's interval for a share that lies `z` standard errors above it, or below if `z` is negative."""
    spread = np.sqrt(np.maximum(ratio(hits * (rows - hits), rows), 0) + z**2 / 4)
    return (hits + z**2 / 2 + z * spread) / (rows + z**2)


def cost_matrix(stated: Costs, classes: Sequence[str], actions: Sequence[int] = ()) -> np.ndarray:
    """Actual labels down and answers across. An error with no stated cost costs 1.

    No action is an error in itself, so in a policy a pair with no stated cost is free.
    """
    costs = (1 - np.eye(len(classes))) * (not actions)
    for actual, answer, cost in stated:
        if actions:
            outcome = len(actions) + find_label(actual, classes[len(actions) :], "cost", "outcomes")
            costs[outcome, find_action(answer, classes, actions, "cost")] = cost
        else:
            costs[find_label(actual, classes, "cost"), find_label(answer, classes, "cost")] = cost
    return costs


@dataclass(frozen=True, eq=False)
class Scores:
    """`matrix` counts rows by their weight; `rows` and `undecided` count them plainly. `actions` are the dataset's."""

    classes: Sequence[str]
    matrix: np.ndarray
    rows: int
    undecided: int = 0
    calibration: Calibration | None = None
    actions: tuple[int, ...] = ()
    risks: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def of(
        dataset: Dataset,
        answers: np.ndarray,
        undecided: np.ndarray | None = None,
        probabilities: np.ndarray | None = None,
    ) -> "Scores":
        calibration = None if probabilities is None or dataset.actions else Calibration.of(dataset, probabilities)
        labelled = dataset.labels != UNLABELLED
        unknown = 0 if undecided is None else int(np.count_nonzero(undecided & labelled))
        matrix, rows = tally_of(dataset, answers)[:-1], int(np.count_nonzero(labelled))
        return Scores(dataset.classes, matrix, rows, unknown, calibration, dataset.actions)

    def __add__(self, other: "Scores") -> "Scores":
        """Two batches may differ in the labels that the rules never answer."""
        first = len(self.actions)
        classes = [*self.classes[:first], *dict.fromkeys([*self.classes[first:], *other.classes[first:]])]
        matrix = np.zeros((len(classes), len(classes)))
        for part in (self, other):
            at = [*range(first), *(classes.index(label, first) for label in part.classes[first:])]
            matrix[np.ix_(at, at)] += part.matrix
        calibration = self.calibration + other.calibration if self.calibration and other.calibration else None
        rows, undecided = self.rows + other.rows, self.undecided + other.undecided
        return Scores(classes, matrix, rows, undecided, calibration, self.actions)

    @property
    def accuracy(self) -> float:
        return float(accuracy(self._of_labels("accuracy")))

    @property
    def macro_f1(self) -> float:
        return float(macro_f1(self._of_labels("macro-F1")))

    def _of_labels(self, score: str) -> np.ndarray:
        if self.actions:
            raise InputError(f"an action is neither right nor wrong, so a policy has no {score}; see as_json()")
        return self.matrix

    def _by_action(self) -> dict[str, Any]:
        cases, others = by_risk(self.matrix, len(self.actions), self.actions)
        names, rows = [self.classes[index] for index in self.actions], cases + others
        return {
            "risk": self.classes[len(self.actions)],
            "auc_of_actions": float(auc(cases, others)),
            "by_action": {
                name: {"rows": _plain(own), "share": float(own / (rows.sum() or 1)), "rate": hit / own if own else None}
                for name, own, hit in zip(names, rows.tolist(), cases.tolist(), strict=True)
            },
        }

    def as_json(self) -> dict[str, Any]:
        return self._of_answers() | ({"risks": self.risks} if self.risks else {})

    def _of_answers(self) -> dict[str, Any]:
        if self.actions:
            return {"rows": self.rows, "undecided": self.undecided} | self._by_action()
        columns = {
            "rows": self.matrix.sum(1),
            "answered": self.matrix.sum(0),
            "correct": self.matrix.diagonal(),
            "precision": precision(self.matrix),
            "recall": recall(self.matrix),
            "f1": f_scores(self.matrix),
        }
        return {
            "rows": self.rows,
            "undecided": self.undecided,
            "accuracy": self.accuracy,
            "macro_f1": self.macro_f1,
            "balanced_accuracy": float(balanced_accuracy(self.matrix)),
            "classes": {
                label: {name: _plain(values[index]) for name, values in columns.items()}
                for index, label in enumerate(self.classes)
            },
            "labels": list(self.classes),
            "confusion": [[_plain(cell) for cell in row] for row in self.matrix],
        } | ({"calibration": self.calibration.as_json()} if self.calibration else {})


def _plain(value: float) -> int | float:
    return int(value) if value == int(value) else float(value)
