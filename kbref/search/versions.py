"""Versions of a rule base, and the exact worth of going from one to another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kbref.data.dataset import UNLABELLED
from kbref.diff import diff_concept
from kbref.evaluate.bits import count
from kbref.evaluate.evaluation import Answers, Evaluation
from kbref.evaluate.scores import tally_of
from kbref.logic.edits import Edit, edited_concept
from kbref.logic.rules import NEVER, Rule, RuleBase
from kbref.logic.tidy import tidy_rule
from kbref.objective.chance import Flips, variances_at_par
from kbref.objective.constraints import Constraints
from kbref.objective.objective import Objective, evidence_scale, row_value
from kbref.objective.prices import Prices
from kbref.settings import tuning

Changes = Mapping[str, Sequence[Rule]]
EditsByHead = Mapping[str, Sequence[Edit]]


@dataclass(frozen=True, eq=False)
class Judge:
    """The limits, the objective and the prices that every version is judged by."""

    constraints: Constraints
    objective: Objective
    prices: Prices

    @staticmethod
    def of(constraints: Constraints, objective: Objective) -> "Judge":
        return Judge(constraints, objective, Prices(constraints.original, constraints.dataset))

    def state(self, rules: RuleBase) -> "State":
        evaluation = Evaluation(rules, self.constraints.facts, self.constraints.given)
        found = tally_of(self.constraints.dataset, evaluation.answers.labels)
        return State(self, evaluation, self.edits(rules.concepts), found)

    def edits(self, changes: Changes) -> dict[str, list[Edit]]:
        given = self.constraints.original.concepts
        return {head: diff_concept(given.get(head, ()), rules) for head, rules in changes.items()}

    def price(self, edits: EditsByHead) -> float:
        return sum(self.prices.of(edit) for own in edits.values() for edit in own)

    def tidied(self, head: str, rules: Sequence[Rule]) -> tuple[Rule, ...]:
        """The owner's own rules stay as they are."""
        given = self.constraints.original.concepts.get(head, ())
        untouched = set(map(id, given))
        tidied = [rule if id(rule) in untouched or rule in given else tidy_rule(rule) for rule in rules]
        return self.constraints.shadowing.guarded(head, [rule for rule in tidied if rule.body != NEVER]) or (
            Rule(head, NEVER),
        )


@dataclass(frozen=True, eq=False)
class Move:
    """`worth` is the gain in nats beyond the hurdle; `price` is that of all the edits afterwards."""

    changes: Changes
    edits: EditsByHead
    flipped: np.ndarray
    tally: np.ndarray
    price: float
    worth: float


@dataclass(frozen=True, eq=False)
class State:
    """A version of the rules, with its edits by head and its standing on the rows."""

    judge: Judge
    evaluation: Evaluation
    edits: EditsByHead
    tally: np.ndarray

    @property
    def rules(self) -> RuleBase:
        return self.evaluation.rules

    @property
    def all_edits(self) -> list[Edit]:
        return [edit for own in self.edits.values() for edit in own]

    @cached_property
    def value(self) -> float:
        return self.judge.objective.value(self.tally)

    @cached_property
    def shortfall(self) -> float:
        return self.judge.objective.shortfall(self.tally)

    @cached_property
    def excess(self) -> float:
        return self.judge.objective.excess(self.tally)

    def keeps_shares(self, move: Move) -> bool:
        return self.judge.objective.excess(move.tally) <= self.excess

    @cached_property
    def price(self) -> float:
        return self.judge.price(self.edits)

    @cached_property
    def utilities(self) -> np.ndarray:
        return self.judge.objective.utilities(self.tally)

    @cached_property
    def evidence(self) -> float:
        """Nats per mended row. Rules that are often wrong probably do have faults, so their rows count for more."""
        settings, strict = tuning().evidence, evidence_scale(self.tally, self.utilities)
        return max(strict, min(strict * settings.lenience, settings.lenient_row_evidence))

    @cached_property
    def scale(self) -> float:
        """Nats per unit of value."""
        dataset = self.judge.constraints.dataset
        if dataset.actions:
            given = [action for action in dataset.actions if action < len(self.variances)]
            stake = np.sqrt(self.variances[given[:-1], given[1:]].mean()) if given[1:] else 0.0
            return tuning().policies.row_evidence / float(stake or row_value(self.utilities)) / dataset.row_weight
        return (
            max(self.evidence, tuning().evidence.least_row_evidence)
            / row_value(self.utilities)
            / self.judge.constraints.dataset.row_weight
        )

    @cached_property
    def variances(self) -> np.ndarray:
        return variances_at_par(self.tally, self.utilities, self.judge.constraints.dataset.risk)

    @cached_property
    def nats(self) -> np.ndarray:
        """The worth of each answer (across) to a row of each label (down), by which edits are proposed.

        Giving an answer for the first time raises macro-F1 whichever rows get it, so that part is taken off.
        """
        found, utilities = self.tally[:-1, : self.utilities.shape[1]], self.utilities[:-1]
        by_chance = (found.sum(1) @ utilities - np.sum(found * utilities)) / found.sum()
        nats = self.utilities.copy()
        nats[:-1] -= np.maximum(by_chance, 0) * (found.sum(0) == 0)
        return nats * self.scale

    @cached_property
    def prices(self) -> Prices:
        return replace(self.judge.prices, doubt=max(1, tuning().evidence.least_row_evidence / self.evidence))

    @cached_property
    def loss(self) -> float:
        """How far the value is from that of answers that are all right, in nats."""
        objective = self.judge.objective
        return self.scale * (objective.best_score(self.tally) - objective.score(self.tally))

    def under(self, objective: Objective) -> "State":
        return replace(self, judge=replace(self.judge, objective=objective))

    def worth_of(self, other: "State") -> float:
        """The gain beyond the hurdle, in nats, of going to another version."""
        return self._judged({}, other.edits, other.evaluation.answers).worth

    def move(self, changes: Changes) -> Move | None:
        """None where the limits rule the changes out, or they do not fit this version."""
        changes = {head: self.judge.tidied(head, rules) for head, rules in changes.items()}
        if not self._fits(changes):
            return None
        changes = self._without_silent_rules(changes)
        edits = {**self.edits, **self.judge.edits(changes)}
        for head in self._orphans(changes):
            edits.pop(head, None)
        if not self.judge.constraints.allows([edit for own in edits.values() for edit in own]):
            return None
        answers = self.evaluation.answers_with(changes)
        return None if self.judge.constraints.safeguards.breached(answers) else self._judged(changes, edits, answers)

    def undoing(self, edit: Edit) -> Move | None:
        others = [other for other in self.edits[edit.head] if other is not edit]
        return self.move(
            {edit.head: edited_concept(self.judge.constraints.original.concepts.get(edit.head, ()), others)}
        )

    def rules_after(self, move: Move) -> RuleBase:
        rules = self.rules.with_concepts(move.changes)
        return RuleBase(tuple(rule for rule in rules.rules if rule.head in move.edits), rules.directives, rules.values)

    def after(self, move: Move) -> "State":
        evaluation = Evaluation(self.rules_after(move), self.evaluation.facts, self.evaluation)
        return State(self.judge, evaluation, move.edits, move.tally)

    def _judged(self, changes: Changes, edits: EditsByHead, answers: Answers) -> Move:
        dataset, objective, before = self.judge.constraints.dataset, self.judge.objective, self.evaluation.answers
        flips = Flips.of(dataset, before, answers)
        found = self.tally + flips.tally(flips.new) - flips.tally(flips.old)
        by_row = (self.utilities[flips.labels, flips.new] - self.utilities[flips.labels, flips.old]) * self.scale
        by_row = by_row if flips.weights is None else by_row * flips.weights
        gain, price = self.scale * (objective.value(found) - self.value), self.judge.price(edits)
        rise, settings = price - self.price, tuning().evidence
        # An edit is credited only with what it gains beyond chance, when it is made and when it is undone.
        # Dropping an edited rule lowers the price too, but undoes nothing.
        if rise < 0 and _drops(edits) <= _drops(self.edits):
            gain = max(gain, -objective.beyond_chance(found, self.tally, flips.reversed()))
        elif gain > 0:
            gain = min(gain, objective.beyond_chance(self.tally, found, flips))
        hurdle = float(self.prices.hurdle(rise, self._spread(flips, by_row)))
        if abs(rise) > settings.whole_edit_price and abs(gain) < settings.clear_cut * np.abs(by_row).sum():
            hurdle = np.sign(rise) * max(abs(hurdle), settings.least_share_of_loss * self.loss)
        if rise < 0 and sum(map(len, edits.values())) >= len(self.all_edits):
            # Trimming an edit earns back only its price, or one edit could be refunded piece by piece.
            hurdle = rise
        if objective.penalty_weight and objective.shortfall(found) > self.shortfall:
            hurdle = np.inf
        return Move(changes, edits, answers.differing(before), found, price, gain - hurdle - 1e-6)

    def _spread(self, flips: Flips, by_row: np.ndarray) -> float:
        """The standard error of a gain.

        A policy's gains are lopsided: rows without a case vary next to nothing, and a few with one far too much. So
        their spread is averaged with what it would be if both actions did equally well.
        """
        dataset = self.judge.constraints.dataset
        seen = float(np.sqrt(by_row @ by_row * dataset.design_effect))
        if not dataset.actions:
            return seen
        weights = (flips.labels != UNLABELLED) * (1 if flips.weights is None else flips.weights**2)
        at_par = np.sqrt(self.variances[flips.old, flips.new] @ weights * dataset.design_effect)
        return (seen + self.scale * float(at_par)) / 2

    def _without_silent_rules(self, changes: Changes) -> Changes:
        """An edit that leaves a rule firing on no row, or on a stray one, drops that rule, and is judged as a drop."""
        *new, head = changes
        rules, given = changes[head], set(self.judge.constraints.original.concepts.get(head, ()))
        if not new:
            truths = self.evaluation.truths_of(head, rules)
            stray = int(self.evaluation.facts.rows >= tuning().evidence.rows_for_a_stray)
            rules = [
                rule for rule, truth in zip(rules, truths, strict=True) if rule in given or count(truth.holds) > stray
            ]
        return {**changes, head: tuple(rules) or (Rule(head, NEVER),)}

    def _fits(self, changes: Changes) -> bool:
        """Whether changes, perhaps made for an earlier version, need no concept that is gone and close no cycle."""
        *new, head = changes
        concepts = self.rules.concepts
        names = {name for rules in changes.values() for rule in rules for name in rule.names}
        if head not in concepts or not concepts.keys().isdisjoint(new) or names & self.rules.above([head]):
            return False
        return all(name in concepts or name in new or self.evaluation.facts.table.find(name) for name in names)

    def _orphans(self, changes: Changes) -> set[str]:
        """The added concepts that nothing would use after these changes."""
        given = self.judge.constraints.original.concepts
        if not (added := (self.rules.concepts.keys() | changes.keys()) - given.keys()):
            return set()
        return added - self.rules.with_concepts(changes).below(given)


def _drops(edits: EditsByHead) -> int:
    return sum(edit.kind == "drop_rule" for own in edits.values() for edit in own)
