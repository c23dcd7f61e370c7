"""Refinement as a scikit-learn classifier."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from kbref.data.column import Column
from kbref.data.dataset import UNLABELLED, Dataset
from kbref.data.frames import column_from_values, table_from_frame
from kbref.data.table import Table
from kbref.errors import InputError, suggestion
from kbref.evaluate.binding import bind
from kbref.evaluate.evaluation import Evaluation
from kbref.evaluate.graded import leaning
from kbref.evaluate.labels import read_labels, typed_labels
from kbref.evaluate.scores import tally_of
from kbref.evaluate.target import Target
from kbref.logic.directives import Directive
from kbref.logic.limits import LIMIT_WORDS, Limits, MetricFunction
from kbref.objective.objective import Objective
from kbref.refine.fit import fit_all
from kbref.refine.job import Options
from kbref.refine.prepare import prepare
from kbref.refine.workers import Workers
from kbref.revision import Revision
from kbref.syntax.document import Document
from kbref.syntax.printer import format_directive
from kbref.theory import Theory


class RuleRefiner(ClassifierMixin, BaseEstimator):
    """Corrects `rules` (text, a Path or a Theory; None starts from none) against labelled rows.

    `metric` is a name or a function of (y_true, y_pred) to maximise. `limits` maps the words of limit
    directives to their arguments: `{"min_recall": 0.8, "forbid": ["age"], "cost": [("yes", "no", 5)]}`.
    After `fit`, `theory_` holds the revised rules and `revision_` the edits with their evidence.
    """

    def __init__(
        self,
        rules: str | Path | Theory | None = None,
        *,
        positive: Any = None,
        method: str | None = None,
        metric: str | MetricFunction | None = None,
        max_edits: int | None = None,
        limits: Mapping[str, Any] | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.rules = rules
        self.positive = positive
        self.method = method
        self.metric = metric
        self.max_edits = max_edits
        self.limits = limits
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "RuleRefiner":
        table = _table(X)
        name = getattr(y, "name", None)
        labels = _labels(y, table, name if isinstance(name, str) and name else None)
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        if weights is not None and weights.shape != (len(table),):
            raise InputError(f"sample_weight has shape {weights.shape}, but X has {len(table)} rows")
        document = Theory.of(self.rules or "").document
        named = labels.name if isinstance(name, str) and name and not document.rules.said("target") else None
        if named and _is_derived(labels, table, document):
            named = None
        job = prepare(document, table, self._options(named), labels, weights)
        self.revision_ = Revision(job, fit_all(job), Workers(self.n_jobs or 1))
        self.theory_ = Theory(self.revision_.after)
        self.n_features_in_ = len(table.names)
        if not isinstance(X, np.ndarray | list):
            self.feature_names_in_ = np.array(table.names, object)
        self._learn_answers(labels, job.dataset)
        return self

    def predict(self, X: Any) -> np.ndarray:
        evaluation = self._evaluate(X)
        if evaluation.rules.actions:
            return typed_labels(evaluation.rules.labels)[evaluation.answers.labels]
        answers = self._answers[evaluation.answers.labels]
        return answers.astype(self.classes_.dtype) if np.isin(evaluation.answers.labels, self._order).all() else answers

    def predict_proba(self, X: Any) -> np.ndarray:
        """The record, on the training rows, of the rule that decides each row; or what strengths give."""
        evaluation = self._evaluate(X)
        if evaluation.probabilities is not None:
            chances = _graded_probabilities(evaluation, len(self._answers))[:, self._order] + 1e-12
        else:
            chances = self._records[_record_numbers(evaluation, len(self._answers))][:, self._order]
        return chances / chances.sum(1, keepdims=True)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. scikit-learn's own cannot compare an answer such as `review` with labels that are numbers.

        A policy has no accuracy, so it gives the metric that was maximised: AUC, or minus the cost per row.
        """
        check_is_fitted(self)
        if (rules := self.theory_.rules).actions:
            evaluation = self._evaluate(X)
            table, weights = evaluation.facts.table, None if sample_weight is None else np.asarray(sample_weight, float)
            dataset = read_labels(rules, table, _labels(y, table, None), is_sequel=True).weighted(weights)
            limits = Limits.asked(rules.directives, self._options(None).limits)
            return Objective.of(limits, rules, dataset).score(tally_of(dataset, evaluation.answers.labels))
        return float(np.average(self.predict(X) == column_or_1d(y), weights=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A revision holds the training rows, which must not travel with a saved model."""
        return {name: value for name, value in super().__getstate__().items() if name != "revision_"}

    def _options(self, target: str | None) -> Options:
        limits = {
            **(self.limits or {}),
            "max_edits": self.max_edits if self.max_edits is not None else (self.limits or {}).get("max_edits"),
        }
        if self.metric is not None and not callable(self.metric):
            limits["metric"] = self.metric
        seed = self.random_state or 0
        seed = int(seed if isinstance(seed, int | np.integer) else check_random_state(seed).randint(2**31))
        positive = None if self.positive is None else _spelled(self.positive)
        metric = self.metric if callable(self.metric) else None
        return Options(Target(target, positive), _directives(limits), metric, method=self.method, seed=seed)

    def _learn_answers(self, y: Column, dataset: Dataset) -> None:
        """The rules' labels as the values that `y` spells them with, and each rule's record."""
        evaluation = Evaluation.of(self.theory_.rules.live, dataset.table)
        first_rows = np.zeros(len(dataset.classes) + 1, np.intp)
        first_rows[dataset.labels] = np.arange(len(dataset))
        present = dataset.class_sizes > 0
        found = y.take(first_rows[:-1]).cells().to_pylist()
        spelled = [
            value if is_there else label for value, is_there, label in zip(found, present, dataset.classes, strict=True)
        ]
        self._answers = _typed(spelled)
        # An answer that no row has as its label, such as the one for unknown, is no class to scikit-learn.
        self._order = sorted(
            np.flatnonzero(present).tolist(), key=lambda at: (isinstance(spelled[at], str), spelled[at])
        )
        self.classes_ = _typed([spelled[at] for at in self._order])

        classes, rules = len(spelled), evaluation.deciding_rules()[1]
        label_of = {head: dataset.classes.index(label) for label, head in reversed(evaluation.rules.classes)}
        answers = np.array([*range(classes), *(label_of[rule.head] for rule in rules)])
        known = dataset.labels != UNLABELLED
        cells = _record_numbers(evaluation, classes)[known] * classes + dataset.labels[known]
        records = (
            np.bincount(cells, dataset.row_weights[known], len(answers) * classes).reshape(-1, classes) + 1 / classes
        )
        records /= records.sum(1, keepdims=True)
        # A rule that is mostly wrong still gives its answer, so that stays ahead, by less the worse the rule.
        # In a policy the answers are actions, whose probabilities are never asked for.
        own = np.eye(classes, dtype=bool)[answers]
        rival = np.where(own, 0, records).max(1)
        records[own] = np.maximum(records[own], rival * (1 + 0.01 * records[own] / rival))
        self._records = records

    def _evaluate(self, X: Any) -> Evaluation:
        check_is_fitted(self)
        table = _table(X)
        if isinstance(X, np.ndarray | list) and len(table.names) != self.n_features_in_ and "x0" in table.names:
            raise InputError(
                f"X has {len(table.names)} features, but RuleRefiner is expecting "
                f"{self.n_features_in_} features as input"
            )
        rules = self.theory_.rules.live
        return Evaluation.of(rules, bind(self.theory_.document, table, rules=rules))


def _typed(labels: list[Any]) -> np.ndarray:
    is_of_one_type = len(set(map(type, labels))) == 1 and not isinstance(labels[0], str)
    return np.array(labels, None if is_of_one_type else object)


def _graded_probabilities(evaluation: Evaluation, classes: int) -> np.ndarray:
    """Weighed by any cutoff, and with ties broken, so that the largest is the answer."""
    assert evaluation.probabilities is not None
    rules, answers = evaluation.rules, np.eye(classes)[evaluation.answers.labels]
    chances = np.pad(leaning(evaluation.probabilities, rules), ((0, 0), (0, classes - len(rules.labels))))
    if rules.setting("unknown") is not None:
        chances[evaluation.answers.in_doubt] = 0
    chances += 1e-9 * answers
    return chances / chances.sum(1, keepdims=True)


def _record_numbers(evaluation: Evaluation, classes: int) -> np.ndarray:
    """Rows that no rule decides are filed by their answer; the rules follow."""
    deciding, _ = evaluation.deciding_rules()
    return np.where(deciding < 0, evaluation.answers.labels, deciding + classes).astype(np.intp)


def _table(X: Any) -> Table:
    is_records = isinstance(X, list) and X and isinstance(X[0], Mapping)
    if issparse(X) or not (
        is_records or isinstance(X, Mapping | Table) or hasattr(X, "columns") or hasattr(X, "schema")
    ):
        X = check_array(X, dtype=None, ensure_all_finite=False)
    return table_from_frame(X)


def _labels(y: Any, table: Table, name: str | None) -> Column:
    if y is None:
        raise InputError("RuleRefiner requires y to be passed, but the target y is None")
    if not hasattr(y, "name") and not hasattr(y, "to_pylist"):
        y = column_or_1d(np.asarray(y, object if isinstance(y, list | tuple) else None), warn=True)
    column = column_from_values(name or "y", y)
    if len(column) != len(table):
        raise InputError(f"X has {len(table)} rows, but y has {len(column)}")
    if column.type.kind == "number" and np.any(column.numbers()[~column.missing()] % 1 != 0):
        raise InputError("Unknown label type: y is continuous, and rules answer with classes")
    return column


def _is_derived(labels: Column, table: Table, document: Document) -> bool:
    """Whether `y` merely kept the name of a column that the rules read, as `frame.age > 60` does."""
    found = table.find(labels.name)
    is_read = found is not None and found in map(table.find, document.rules.columns)
    return is_read and not table.column(labels.name).cells().equals(labels.cells())


def _spelled(value: Any) -> str:
    return str(value) if isinstance(value, str) else column_from_values("value", [value]).categories()[1][0]


def _directives(limits: Mapping[str, Any]) -> tuple[Directive, ...]:
    """A list of tuples gives one directive each; any other list gives the arguments of one."""
    found = []
    for word, value in limits.items():
        if word not in LIMIT_WORDS:
            raise InputError(f"unknown limit {word!r}{suggestion(word, LIMIT_WORDS)}")
        values = list(value) if isinstance(value, list | tuple | set) else [] if value is None else [value]
        for arguments in values if values and all(isinstance(part, list | tuple) for part in values) else [values]:
            if arguments:
                found.append(Directive(word, tuple(map(_spelled, arguments))))
    return Document.parse("\n".join(map(format_directive, found)), "limits").rules.directives
