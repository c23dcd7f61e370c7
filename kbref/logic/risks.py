"""The curve that turns a score into a probability, and the answers of a file that has only scores."""

from math import log
from typing import NamedTuple

from kbref.logic.conditions import All, Compare
from kbref.logic.directives import Directive
from kbref.logic.expressions import Named, Number
from kbref.logic.naming import unused_name
from kbref.logic.rules import NEVER, Rule, RuleBase
from kbref.logic.words import format_number

DIGITS = 4


class Curve(NamedTuple):
    """The probability is 1 / (1 + exp(-(intercept + slope * score)))."""

    intercept: float
    slope: float

    def directive(self, label: str) -> Directive:
        """The intercept keeps more digits where it is large, as it is for a score that starts far from 0."""
        intercept, slope = (
            round(self.intercept, DIGITS - 1),
            float(f"{self.slope:.{DIGITS + (abs(self.intercept) > 20) * 2}g}"),
        )
        return Directive("curve", (label, format_number(intercept), format_number(slope)))


def curves(rules: RuleBase) -> dict[str, Curve]:
    return {label: Curve(float(intercept), float(slope)) for label, intercept, slope in rules.said("curve")}


def with_curves(rules: RuleBase, new: dict[str, Curve]) -> RuleBase:
    kept = [line for line in rules.directives if line.word != "curve" or line.texts[0] not in new]
    return rules.with_only_directives([*kept, *(curve.directive(label) for label, curve in new.items())])


def with_bands(rules: RuleBase) -> RuleBase:
    """Where no rule gives an answer, each score gives its label from where the curve reaches the cutoff."""
    if not rules.answers_by_risk:
        return rules
    cutoff, known = float(rules.setting("cutoff") or 0.5), curves(rules)
    for label, name in rules.scores.items():
        head, body = unused_name(f"likely_{label}", rules, rules.columns), NEVER
        if (curve := known.get(label)) and curve.slope:
            least = Number((log(cutoff / (1 - cutoff)) - curve.intercept) / curve.slope)
            body = All((Compare(Named(name), ">=" if curve.slope > 0 else "<=", least),))
        elif curve and curve.intercept >= log(cutoff / (1 - cutoff)):
            body = All(())
        rules = rules.with_concepts({head: [Rule(head, body)]}).with_directives([Directive("class", (label, head))])
    return rules
