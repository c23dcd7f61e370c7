"""Rows that a model has answered, for rules to learn from. Beside the real rows there are made-up ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kbref.data.dataset import Dataset
from kbref.data.table import Table
from kbref.logic.rules import RuleBase
from kbref.objective.objective import Objective, row_value
from kbref.search.synthetic import mixed_rows
from kbref.settings import tuning

# From a table to each row's probability of each of the dataset's classes.
Oracle = Callable[[Table], np.ndarray]


@dataclass(frozen=True, eq=False)
class DistillationSet:
    """`dataset` has the model's answers as labels. `values` is what each answer is worth on each row, in rows.

    Each row is a variation on the row of `real` that `bases` names.
    """

    oracle: Oracle
    rules: RuleBase
    real: Dataset
    utilities: np.ndarray
    bases: np.ndarray
    dataset: Dataset
    probabilities: np.ndarray
    values: np.ndarray

    @staticmethod
    def of(oracle: Oracle, rules: RuleBase, real: Dataset, objective: Objective, seed: int) -> "DistillationSet":
        random, count = np.random.default_rng(seed), tuning().extraction.rows
        # Rare classes get more than their share of the rows, and less weight on each.
        chance = real.row_weights / np.sqrt(real.class_sizes)[real.labels]
        bases = random.choice(len(real), count, p=chance / chance.sum())
        # Made-up rows are no evidence, so the safety margin on a rate goes by the number of real ones.
        rates = tuple(replace(rate, row_weight=rate.row_weight * count / len(real)) for rate in objective.rates)
        return DistillationSet._asked(oracle, rules, real, bases, random, replace(objective, rates=rates))

    def topped_up(self, region: np.ndarray, least: int) -> "DistillationSet":
        """This set if it has enough rows in a region of it; else new queries, varied from the rows there."""
        if region.sum() >= least or not region.any():
            return self
        random = np.random.default_rng(np.flatnonzero(region)[:8])
        bases = random.choice(self.bases[region], 2 * least)
        return DistillationSet._asked(self.oracle, self.rules, self.real, bases, random, self.utilities)

    @staticmethod
    def _asked(
        oracle: Oracle,
        rules: RuleBase,
        real: Dataset,
        bases: np.ndarray,
        random: np.random.Generator,
        goal: Objective | np.ndarray,
    ) -> "DistillationSet":
        """`goal` is the utility of each answer for each label, or the objective to work those out from."""
        weights = np.sqrt(real.class_sizes)[real.labels[bases]]
        weights = (weights / weights.mean()).astype(np.float32)
        table = mixed_rows(rules, real, bases, random)
        probabilities = oracle(table).astype(np.float32)
        utilities = decision_utilities(probabilities, weights, goal) if isinstance(goal, Objective) else goal
        values = (weights[:, None] * (probabilities @ utilities)).astype(np.float32)
        answered = Dataset(table, values[:, : len(rules.labels)].argmax(1), real.classes, weights, real.usable)
        return DistillationSet(oracle, rules, real, utilities, bases, answered, probabilities, values)

    def value(self, answers: np.ndarray) -> float:
        return float(self.values[np.arange(len(answers)), answers].sum(dtype=float))


def decision_utilities(probabilities: np.ndarray, weights: np.ndarray, objective: Objective) -> np.ndarray:
    """The utilities under which a model with these probabilities does best by the objective."""
    classes = probabilities.shape[1]
    masses = (probabilities * weights[:, None]).T

    def expected(utilities: np.ndarray) -> np.ndarray:
        return np.vstack([masses @ np.eye(classes)[(probabilities @ utilities).argmax(1)], np.zeros(classes)])

    # The utilities depend on the answers, and the answers on the utilities. A few rounds settle both.
    utilities = np.eye(classes)
    for _ in range(3):
        slopes = objective.utilities(expected(utilities))
        utilities = slopes[:-1] / row_value(slopes)
    found = expected(utilities)
    # Then a missed rate is penalised ever more heavily, until it is met.
    for penalty_weight in np.geomspace(0.05, 50, 40):
        if not objective.shortfall(expected(utilities)):
            break
        slopes = replace(objective, penalty_weight=penalty_weight).utilities(found)
        utilities = slopes[:-1] / row_value(slopes)
    return utilities
