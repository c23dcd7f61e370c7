"""A score as a card: its items with their points, and the risk at each total."""

from typing import Any

import numpy as np

from kbref.data.dataset import Dataset
from kbref.evaluate.evaluation import Evaluation
from kbref.evaluate.forecasts import Outcomes
from kbref.evaluate.labels import observed
from kbref.logic.expressions import Expression, Named, Number
from kbref.logic.risks import curves
from kbref.logic.rules import RuleBase
from kbref.logic.values import Addend, Cases, addends
from kbref.logic.words import format_number


def totals_of(evaluation: Evaluation, dataset: Dataset, label: str) -> Outcomes:
    """The outcomes at each total of a label's score."""
    actual, totals = observed(dataset, label), evaluation.value(evaluation.rules.scores[label])
    known = ~np.isnan(actual + totals)
    # Sums of tenths differ in their last digits with the order of their terms.
    return Outcomes.of(actual[known], totals[known].round(9), dataset.row_weights[known])


def cards(evaluation: Evaluation, dataset: Dataset) -> dict[str, dict[str, Any]]:
    rules = evaluation.rules
    return {
        label: card(rules, label, totals_of(evaluation, dataset, label), dataset.row_weight) for label in rules.scores
    }


def card(rules: RuleBase, label: str, totals: Outcomes, row_weight: float = 1) -> dict[str, Any]:
    """Each of the `items` is a list of lines, of which the first that holds counts."""
    name = rules.scores[label]
    return {
        "score": name,
        "items": [_lines(term) for term in _items(rules, rules.definitions[name].expression)],
        "totals": totals.totals(curves(rules).get(label), row_weight),
    }


def _items(rules: RuleBase, expression: Expression) -> list[Addend]:
    """A score that adds up named parts shows the items of each."""
    waiting, found = addends(expression)[::-1], []
    while waiting:
        sign, term = waiting.pop()
        inner = addends(rules.definitions[term.name].expression) if isinstance(term, Named) else []
        if sign == "+" and inner and all(isinstance(part, Cases) for _, part in inner):
            waiting += inner[::-1]
        else:
            found.append(Addend(sign, term))
    return found


def _lines(term: Addend) -> list[dict[str, str]]:
    def points(value: Expression) -> str:
        if isinstance(value, Number):
            return format_number(value.value if term.sign == "+" else -value.value)
        return str(Addend(term.sign, value)).removeprefix("+ ")

    if not isinstance(term.expression, Cases):
        return [{"when": "always", "points": points(term.expression)}]
    return [
        {"when": "otherwise" if branch.condition is None else branch.label, "points": points(branch.value)}
        for branch in term.expression.branches
    ]
