"""All that `predict` gives for a row, as the concepts and named values of rules without strengths."""

from collections.abc import Callable
from typing import NamedTuple

from kbref.formats.shared.degrees import ONE, Degrees
from kbref.logic.conditions import Lacking, conjunction
from kbref.logic.expressions import Arithmetic, Call, Expression, Named, Number
from kbref.logic.risks import Curve, curves, with_bands
from kbref.logic.rules import Rule, RuleBase
from kbref.logic.values import Definition

# Beyond this, exp is an error to some engines, and the probability is 0 or 1 to 300 places.
MOST_EXPONENT = 700.0


class Outputs(NamedTuple):
    """The class lines of `rules`, if it has any, give the prediction. Its values may also call `exp` and `finite`."""

    rules: RuleBase
    numbers: dict[str, str]  # by column, the named value that fills it
    doubt: str | None  # the concept that holds on the undecided rows, where the class lines do not tell

    @property
    def columns(self) -> list[str]:
        first = ["prediction"] * bool(self.rules.classes or "prediction" in self.numbers)
        return list(dict.fromkeys([*first, "undecided", *self.numbers]))


def outputs(given: RuleBase, new_name: Callable[[str, str], str]) -> Outputs:
    rules, doubt, fitted = given.live, None, curves(given)
    values = {f"score_{label}": _finite(name) for label, name in rules.scores.items()}
    if rules.estimate:
        values["prediction"] = _finite(rules.estimate)
    numbers = {column: new_name("out", column) for column in values}
    if not rules.answer_heads:
        doubt = new_name("in", "doubt")
        lacking = [Rule(doubt, conjunction([Lacking(Named(name))])) for name in numbers.values()]
        rules = with_bands(rules) if len(fitted) == len(rules.scores) else rules
        rules = rules.with_concepts({doubt: lacking})
    elif rules.is_graded:
        degrees = Degrees(rules, new_name)
        rules, doubt = degrees.rules, degrees.doubt
        numbers |= {f"probability_{label}": value.name for label, value in degrees.probabilities.items()}
    for label, curve in fitted.items():
        values[f"probability_{label}"] = _probability(curve, Named(numbers[f"score_{label}"]))
        numbers[f"probability_{label}"] = new_name("risk", label)
    rules = rules.with_values({numbers[column]: Definition(numbers[column], own) for column, own in values.items()})
    needed = [*(head for _, head in rules.classes), *numbers.values(), *filter(None, [doubt])]
    return Outputs(rules.only(needed), numbers, doubt)


def _finite(name: str) -> Expression:
    return Call("finite", (Named(name),))


def _probability(curve: Curve, score: Expression) -> Expression:
    against = Arithmetic(Number(-curve.intercept), (("-", Arithmetic(score, (("*", Number(curve.slope)),))),))
    bounded = Call("max", (Call("min", (against, Number(MOST_EXPONENT))), Number(-MOST_EXPONENT)))
    return Arithmetic(ONE, (("/", Arithmetic(ONE, (("+", Call("exp", (bounded,))),))),))
