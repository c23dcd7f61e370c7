"""Whether a revised value keeps to the limits, once the bands above it have followed."""

from functools import cached_property

import numpy as np

from kbref.diff import diff
from kbref.evaluate.evaluation import Evaluation
from kbref.evaluate.labels import observed
from kbref.evaluate.scores import tally_of
from kbref.logic.edits import Edit
from kbref.logic.expressions import BOTH, Named
from kbref.logic.rules import RuleBase, reach
from kbref.logic.values import addends
from kbref.objective.constraints import Constraints
from kbref.objective.objective import Objective, row_value
from kbref.search.values.bands import Answered, Band, with_bands_at
from kbref.search.values.losses import Logistic, Loss
from kbref.search.values.trace import Trace
from kbref.settings import tuning


class Guard:
    """`given` traces the value on the rows that the search sees. What is judged here is judged on all rows."""

    def __init__(
        self, given: Trace, bands: list[Band], loss: Loss, constraints: Constraints, objective: Objective | None
    ) -> None:
        self._given, self._bands, self._loss, self._constraints = given, bands, loss, constraints
        rules, dataset = given.rules, constraints.dataset
        self._objective = None if rules.answers_by_risk else objective
        has_promises = constraints.limits.reject or any(rule.locked for rule in rules.rules)
        has_promises = has_promises or dataset.frozen is not None or len(dataset) > dataset.class_sizes.sum()
        self._watches_answers = bool(
            self._objective and objective and (has_promises or objective.rates or objective.shares)
        )

    def allows(self, trace: Trace, edits: list[Edit]) -> bool:
        """By their form."""
        original = self._constraints.original
        if not self._constraints.allows(edits if self._given.rules is original else diff(original, trace.rules)):
            return False
        return original.estimate is not None or all(self._keeps_directions(trace.rules, edit) for edit in edits)

    def accepts(self, trace: Trace, edits: list[Edit]) -> bool:
        """By what they do to the answers, and to the other scores."""
        if any(edit.head in self._shared for edit in edits) and self._harms_others(trace.rules):
            return False
        is_capped = isinstance(self._loss, Answered) and self._constraints.is_tight
        return not (self._watches_answers or is_capped) or self.finished(trace) is not None

    def keeps_numbers(self, trace: Trace) -> bool:
        """Whether every row that had a number still has one."""
        facts = self._constraints.facts
        if facts.rows == trace.facts.rows:
            return bool(np.isfinite(trace.output).all())
        return bool(np.isfinite(facts.under(trace.rules).values(trace.aim))[self.known].all())

    def finished(self, trace: Trace) -> RuleBase | None:
        """The rules with their bands in step; None if there is no such version within the limits."""
        if not self._objective or not (self._bands or self._watches_answers):
            return trace.rules
        moved = self._loss.placed(trace.output) if isinstance(self._loss, Answered) else {}
        best = self._standing(trace.rules, moved)
        for band in self._bands if best[0] < (0, 0, 0, 0) or not moved else ():
            tried = moved | {band: band.in_step(self._given.output, trace.output)}
            is_new = tried[band] != moved.get(band, band.threshold)
            if is_new and (standing := self._standing(trace.rules, tried)) > best:
                best, moved = standing, tried
        if best[0][-1] < 0 and isinstance(self._loss, Logistic) and all(band.room for band in self._bands):
            # Each total holds many rows, so no band may keep its share closely. The nearest total must then do.
            moved = {band: band.in_step(self._given.output, trace.output) for band in self._bands}
            is_kept = self._bands and not any(self._standing(trace.rules, moved)[0][:-1])
            return with_bands_at(trace.rules, moved) if is_kept else None
        return with_bands_at(trace.rules, moved) if best[0] == (0, 0, 0, 0) else None

    def _standing(self, rules: RuleBase, moved: dict[Band, float]) -> tuple[tuple[float, ...], float]:
        """How far a version is from each promise, as 0 or less; and its metric, less a little for each band moved."""
        assert self._objective
        constraints, objective, given = self._constraints, self._objective, self._given_tally
        rules = with_bands_at(rules, moved)
        answers = Evaluation(rules.live, constraints.facts).answers
        tally = tally_of(constraints.dataset, answers.labels)
        places = [(moved.get(band, band.threshold), band.is_strict) for band in self._bands]
        faults = (
            not constraints.allows(diff(constraints.original, rules)) or places != sorted(set(places)),
            constraints.safeguards.breached(answers),
            objective.shortfall(tally) - objective.shortfall(given),
            objective.excess(tally) - objective.excess(given),
        )
        rows = tuning().values.rows_for_a_band * sum(at != band.threshold for band, at in moved.items())
        price = rows * row_value(objective.utilities(given)) * constraints.dataset.row_weight
        return tuple(-max(float(fault), 0.0) for fault in faults), objective.value(tally) - price

    def _keeps_directions(self, rules: RuleBase, edit: Edit) -> bool:
        """Whether each name in the changed parts moves the value only in the ways that it did."""
        if not (edit.rewrite and edit.rewrite.before):
            return True
        old, new = edit.rewrite.before.expression, rules.definitions[edit.head].expression
        kept, sign = {id(term) for _, term in addends(old)}, self._constraints.sign
        names = {name for _, term in addends(new) if id(term) not in kept for name in term.reads}
        return all(new.slope(name, sign) <= (old.slope(name, sign) or BOTH) for name in names)

    def _harms_others(self, rules: RuleBase) -> bool:
        dataset, facts = self._constraints.dataset, self._constraints.facts
        for label, name in rules.scores.items():
            before, after = (facts.under(side).values(Named(name)) for side in (self._given.rules, rules))
            rows = np.isfinite(before) & dataset.is_scored
            loss = Logistic(observed(dataset, label)[rows], dataset.row_weights[rows] / dataset.row_weight)
            if loss.pays(after[rows], before[rows], tuning().candidates.indifference):
                return True
        return bool(self._objective and self._standing(rules, {})[1] < self._objective.value(self._given_tally))

    @cached_property
    def _shared(self) -> set[str]:
        """The names beneath the value that an answer or a score also rests on by another way."""
        rules, own = self._given.rules, set(self._given.aim.reads)
        starts = [name for name in (*rules.answer_heads, *rules.scores.values()) if name not in own]
        ways = {name: [part for part in parts if part not in own] for name, parts in rules.rests_on.items()}
        return reach(starts, ways)

    @cached_property
    def known(self) -> np.ndarray:
        return np.isfinite(self._constraints.facts.under(self._given.rules).values(self._given.aim))

    @cached_property
    def _given_tally(self) -> np.ndarray:
        answers = Evaluation(self._given.rules.live, self._constraints.facts).answers
        return tally_of(self._constraints.dataset, answers.labels)
