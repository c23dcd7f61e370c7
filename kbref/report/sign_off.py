"""The page's first screen: the decisions to make, what they gain and cost, and what its script needs."""

from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from kbref.analysis.forecasting import Forecaster
from kbref.data.dataset import Dataset
from kbref.evaluate.actions import numbered_answers
from kbref.evaluate.evaluation import Evaluation
from kbref.evaluate.scores import Costs
from kbref.logic.edits import Edit, decisions
from kbref.logic.rules import RuleBase
from kbref.refine.held_out import HeldOut
from kbref.report.impact import Impact, Line, Outputs
from kbref.report.plain import Told, told
from kbref.report.subsets import Versions
from kbref.syntax.document import Document

# Every choice among ten decisions is scored. A large table gets fewer, to keep the page quick to write.
MOST_CHOICES, MOST_ROWS_SCORED = 1_024, 40_000_000
MOST_DECISIONS = 100
# Fitting a curve and ranking the rows costs about this many times as much as counting answers.
RANKING_COST = 10


class Compared(NamedTuple):
    """The figures of two versions on the same `rows`."""

    lines: Sequence[Line]
    before: Sequence[float]
    after: Sequence[float]
    rows: int = 0
    legend: str = ""

    @staticmethod
    def of(impact: Impact, before: Sequence[float], after: Sequence[float]) -> "Compared":
        return Compared(impact.lines, before, after, len(impact.dataset), impact.legend)

    @property
    def changes(self) -> list[float]:
        return [line.change(*pair) for line, *pair in zip(self.lines, self.before, self.after, strict=True)]

    def phrases(self, better: int) -> list[str]:
        """For the leading figures that gain (1), that lose (-1), or that only move (0)."""
        found = ((line, change) for line, change in zip(self.lines, self.changes, strict=True) if line.leads and change)
        return [line.phrase(change) for line, change in found if line.better * (1 if change > 0 else -1) == better]

    @property
    def brief(self) -> str:
        found = (pair for pair in zip(self.lines, self.changes, strict=True) if not pair[0].is_change)
        return "; ".join(f"{line.words} {line.shown(change, '+')}" for line, change in found if line.leads and change)


class Choice(NamedTuple):
    """Edits that stand or fall together, and what they add to all the others."""

    edits: list[Told]
    adds: Compared | None


@dataclass(frozen=True)
class SignOff:
    """`overall` is for the whole revision. `ticked` is the same on the rows that score each choice.

    A key of `by_choice` has a 1 for each decision that is accepted.
    """

    choices: list[Choice]
    overall: Compared | None = None
    ticked: Compared | None = None
    by_choice: dict[str, list[float]] = field(default_factory=dict)
    is_complete: bool = True

    def for_script(self) -> dict[str, Any]:
        lines = self.ticked.lines if self.ticked else ()
        return {"lines": [line._asdict() for line in lines], "figures": self.by_choice, "is_complete": self.is_complete}


class Scoring(NamedTuple):
    """A version of the `given` rules is scored on the rows of `dataset`, with any curve fitted on `fitting`."""

    given: RuleBase
    dataset: Dataset
    fitting: Dataset


def sign_off(
    old: Document,
    revised: RuleBase,
    edits: Sequence[Edit],
    needs: Sequence[Set[int]],
    scored: HeldOut | None = None,
    costs: Costs = (),
    scoring: Scoring | None = None,
) -> SignOff:
    groups = decisions(needs)
    said = [[told(old, edits[index], index + 1) for index in together] for together in groups]
    if scored is None or not edits:
        return SignOff([Choice(own, None) for own in said])
    numbers = [own for own in scored.numbers if revised.estimate or own.gauge.label in revised.scores]
    given, after = (
        Outputs(scored.answers.get(side), {own.gauge.label: own.stated(side) for own in numbers})
        for side in ("given", "revised")
    )
    impact = Impact(scored.dataset, revised, costs, given)
    overall = Compared.of(impact, impact.values(given), impact.values(after))
    if scoring is None or len(groups) > MOST_DECISIONS:
        return SignOff([Choice(own, None) for own in said], overall)
    versions = Versions(Evaluation.of(scoring.given, scoring.dataset.table), edits, groups)
    impact, figures, is_complete = _by_choice(impact, versions, scoring)
    every = "1" * len(groups)
    others = (figures[f"{every[:at]}0{every[at + 1 :]}"] for at in range(len(groups)))
    choices = [
        Choice(own, Compared(impact.lines, rest, figures[every])) for own, rest in zip(said, others, strict=True)
    ]
    ticked = Compared.of(impact, figures["0" * len(groups)], figures[every])
    return SignOff(choices, overall, ticked, figures, is_complete)


def _by_choice(whole: Impact, versions: Versions, scoring: Scoring) -> tuple[Impact, dict[str, list[float]], bool]:
    """The figures of `whole` under each choice that is scored, and whether those tell all the others."""
    start, count, forecaster = versions.given, len(versions.decisions), Forecaster(scoring.given, scoring.fitting)

    def outputs(chosen: Collection[int]) -> Outputs:
        rules = whole.rules if len(chosen) == count else versions.rules(chosen)
        stated = {label: forecaster.stated(rules, label, start.facts) for label in whole.given.stated}
        if whole.given.answers is None:
            return Outputs(None, stated)
        return Outputs(numbered_answers(scoring.dataset, Evaluation(rules, start.facts, start)), stated)

    impact = replace(whole, dataset=scoring.dataset, given=outputs(()))
    rows = max(len(scoring.dataset), len(scoring.fitting)) * (RANKING_COST if whole.given.stated else 1)
    plan = versions.plan(min(MOST_CHOICES, MOST_ROWS_SCORED // rows), not whole.given.stated)
    figures = {
        "".join(str(int(at in chosen)) for at in range(count)): impact.values(outputs(chosen))
        for chosen in plan.choices
    }
    return impact, figures, plan.is_complete
