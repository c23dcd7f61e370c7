"""Models that learn from the rows alone."""

import warnings
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import threadpool_limits

from kbref.data.dataset import Dataset
from kbref.data.table import Table
from kbref.evaluate.evaluation import Evaluation
from kbref.evaluate.labels import observed
from kbref.logic.conditions import AtLeast, Compare
from kbref.logic.rules import RuleBase
from kbref.search.candidates import candidate_conditions
from kbref.search.pool import truth_matrix

HIDDEN_UNITS = 24


class Learner(NamedTuple):
    """`make` takes the number of rows and a seed. One that `scales` needs numbers standardised and gaps filled."""

    title: str
    make: Callable[[int, int], Any]
    scales: bool = False


def boosting(rows: int, balanced: bool = False) -> Any:
    """LightGBM's defaults, but with leaves small enough to split a hundred rows."""
    from lightgbm import LGBMClassifier

    return LGBMClassifier(
        min_child_samples=_leaf_rows(rows), class_weight="balanced" if balanced else None, n_jobs=1, verbose=-1
    )


def _histogram_boosting(rows: int, seed: int, balanced: bool = False) -> HistGradientBoostingClassifier:
    return HistGradientBoostingClassifier(
        min_samples_leaf=_leaf_rows(rows),
        class_weight="balanced" if balanced else None,
        early_stopping=False,
        random_state=seed,
    )


def _leaf_rows(rows: int) -> int:
    return int(np.clip(rows // 20, 5, 20))


LEARNERS = {
    "plain_network": Learner(
        "plain network",
        lambda _, seed: MLPClassifier((HIDDEN_UNITS,), alpha=1.0, learning_rate_init=0.01, random_state=seed),
        scales=True,
    ),
    "tree": Learner("decision tree", lambda _, seed: DecisionTreeClassifier(criterion="entropy", random_state=seed)),
    "lightgbm": Learner("LightGBM", lambda rows, _: boosting(rows)),
    "lightgbm_balanced": Learner("LightGBM, balanced", lambda rows, _: boosting(rows, balanced=True)),
    "histogram_boosting": Learner("histogram boosting", _histogram_boosting),
    "histogram_boosting_balanced": Learner(
        "histogram boosting, balanced", lambda rows, seed: _histogram_boosting(rows, seed, balanced=True)
    ),
}


def best_booster() -> str:
    return "lightgbm" if find_spec("lightgbm") else "histogram_boosting"


def learned_answers(name: str, rules: RuleBase, training: Dataset, test: Table, seed: int) -> np.ndarray:
    """The rules only say how to read the columns."""
    learner = LEARNERS[name]
    seen, unseen, numbers = _features(rules, training, test)
    if not seen.shape[1] or np.count_nonzero(training.class_sizes) < 2:
        return np.full(len(test), training.class_sizes.argmax())
    if learner.scales and numbers:
        scaler = make_pipeline(SimpleImputer(), StandardScaler()).fit(seen[:, :numbers])
        for matrix in (seen, unseen):
            matrix[:, :numbers] = scaler.transform(matrix[:, :numbers])
    model = learner.make(len(training), seed)
    weights = {"sample_weight": training.weights} if has_fit_parameter(model, "sample_weight") else {}
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        # LightGBM names the columns of an array, and scikit-learn then misses those names.
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        # A small sample of many classes is no regression problem.
        warnings.filterwarnings("ignore", "The number of unique classes")
        return np.asarray(model.fit(seen, training.labels, **weights).predict(unseen))


def learned_numbers(
    name: str, rules: RuleBase, training: Dataset, label: str | None, test: Table, seed: int
) -> np.ndarray:
    """By one of the boosters: the risk of a label or, without one, the target itself."""
    (seen, unseen, _), actual = _features(rules, training, test), observed(training, label)
    if not seen.shape[1] or not np.ptp(actual):
        return np.full(len(test), actual.mean())
    model = LEARNERS[name].make(len(training), seed) if label else _regressor(name, len(training), seed)
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        model.fit(seen, actual, sample_weight=training.weights)
        return np.asarray(model.predict_proba(unseen)[:, 1] if label else model.predict(unseen))


def _regressor(name: str, rows: int, seed: int) -> Any:
    if name != "lightgbm":
        return HistGradientBoostingRegressor(min_samples_leaf=_leaf_rows(rows), early_stopping=False, random_state=seed)
    from lightgbm import LGBMRegressor

    return LGBMRegressor(min_child_samples=_leaf_rows(rows), n_jobs=1, verbose=-1)


def _features(rules: RuleBase, training: Dataset, test: Table) -> tuple[np.ndarray, np.ndarray, int]:
    """A matrix for each set of rows, and how many of its first columns are numbers; the others are 0 or 1."""
    columns = {name: training.table.column(name) for name in training.usable}
    ordered = [name for name, column in columns.items() if column.type.has_order and not column.missing().all()]
    flags = [found for found in candidate_conditions(rules, training, 0) if not isinstance(found, Compare | AtLeast)]

    def matrix(table: Table) -> np.ndarray:
        numbers = np.array([table.column(name).numbers() for name in ordered]).reshape(-1, len(table)).T
        # Trees work in float32.
        largest = float(np.finfo(np.float32).max)
        return np.hstack([numbers.clip(-largest, largest), truth_matrix(flags, Evaluation.of(rules, table))])

    return matrix(training.table), matrix(test), len(ordered)
