"""The exact search: take the moves that the data supports, and undo those that it does not."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from kbref.logic.conditions import Compare, Letter, OneOf
from kbref.logic.rules import RuleBase
from kbref.objective.constraints import Constraints
from kbref.objective.objective import Objective
from kbref.search.exchanges import within_shares
from kbref.search.proposals import Proposal
from kbref.search.rate_moves import RateMoves
from kbref.search.sampler import CandidateSampler
from kbref.search.shortlist import BestSoFar, Shortlist
from kbref.search.sites import PivotalRows
from kbref.search.tuner import with_tuned_atoms
from kbref.search.versions import Changes, Judge, Move, State
from kbref.settings import tuning

MOST_ROUNDS = 200


class Search:
    def __init__(self, constraints: Constraints, objective: Objective, seed: int) -> None:
        self.judge = Judge.of(constraints, objective)
        self.given = self.judge.state(constraints.original)
        self._rows = len(constraints.dataset)
        self._random = np.random.default_rng(seed)
        self._sampler: CandidateSampler | None = None
        self._shortlist = Shortlist(constraints.original)
        # Penalties are tuned to a metric that spans about 1, but a policy's costs come in the owner's own unit.
        spans = np.ptp(self.given.utilities, axis=1) if objective.shares else None
        self._unit = 1.0 if spans is None else float(self.given.tally.sum(1) @ spans) / 2 or 1.0

    def run(self) -> State:
        return self.finished(self.first_pass())

    def first_pass(self) -> State:
        return self._climbed(self.given)

    def finished(self, state: State) -> State:
        """Looks for a simpler way to the same gain, and then meets the rates."""
        if self._rows <= tuning().search.most_rows_reconsidered:
            state = self._reconsidered(self._or_thresholds_first(state))
        state = _centred(state)
        state = self.meeting_rates(state) if self.judge.objective.rates else state
        # A policy that cannot meet both its rates and its shares is better left as it was, if it met them then.
        is_astray = self.judge.objective.shares and (state.shortfall or state.excess) and not self.given.shortfall
        return self.given if is_astray else state

    def meeting_rates(self, state: State) -> State:
        """Raises the penalty until the rates are met. Each edit overstates them here, so it widens the margin."""
        asked = self.judge.objective
        for penalty_weight in tuning().search.penalty_weights:
            added = tuning().evidence.rate_optimism * state.price
            rates = tuple(replace(rate, optimism=rate.optimism + added) for rate in asked.rates)
            state = state.under(replace(asked, rates=rates, penalty_weight=penalty_weight * self._unit))
            if state.shortfall:
                state = self._climbed(state, thorough=False)
        return self._forced(state).under(asked)

    def _climbed(self, state: State, barred: RuleBase | None = None, thorough: bool = True) -> State:
        """Takes the best moves until none is worth its price. It never returns to a version, or goes to `barred`.

        If `thorough`, it looks harder before it gives up.
        """
        visited = {frozenset(state.rules.rules), frozenset(barred.rules if barred else ())}
        is_stalled = False
        for _ in range(MOST_ROUNDS):
            moves = [move for move in self._moves(state, is_stalled) if move.worth > 0]
            moves = [move for move in moves if frozenset(state.rules_after(move).rules) not in visited]
            exchanged, moves = within_shares(state, moves, partial(self._moves, thorough=False), self._unit)
            if exchanged and frozenset(exchanged.rules.rules) not in visited:
                state, is_stalled = exchanged, False
            elif moves:
                reached, is_stalled = _after_independent(state, moves), False
                state = state.after(moves[0]) if frozenset(reached.rules.rules) in visited else reached
            elif is_stalled or not thorough:
                break
            else:
                is_stalled = True
            visited.add(frozenset(state.rules.rules))
        return state

    def _or_thresholds_first(self, state: State) -> State:
        """Wrong thresholds hide one another, and then dropping a rule looks as good as mending it."""
        constraints = self.judge.constraints
        if not constraints.allows_kind("move_threshold") or not state.all_edits:
            return state
        narrow = replace(constraints, limits=replace(constraints.limits, only_edits=("move_threshold",)))
        moved = self._climbed(replace(self.given, judge=replace(self.judge, constraints=narrow)), thorough=False)
        if all(edit in state.edits[edit.head] for edit in moved.all_edits):
            return state
        is_large = self._shortlist.is_needed
        other = self._climbed(replace(moved, judge=self.judge), thorough=not is_large)
        if state.worth_of(other) <= 0:
            return state
        return self._climbed(other) if is_large else other

    def _reconsidered(self, state: State) -> State:
        """An early edit can patch what a later one should have mended, so try doing without each."""
        for edit in state.all_edits[: tuning().search.proposals_verified]:
            same = next((own for own in state.all_edits if own == edit), None)
            if same and (undone := state.undoing(same)) and state.keeps_shares(undone):
                other = self._climbed(state.after(undone), state.rules, thorough=False)
                if state.worth_of(other) > 0:
                    state = other
        return state

    def _forced(self, state: State) -> State:
        """Meets the rates with edits that the data does not support by themselves, at the least loss."""
        objective, scale = state.judge.objective, state.scale
        for _ in range(tuning().search.proposals_verified):
            moves = self._moves(state, True) if state.shortfall else []
            closer = [move for move in moves if objective.shortfall(move.tally) < state.shortfall]
            if not closer:
                break
            state = state.after(max(closer, key=lambda move: scale * objective.value(move.tally) - move.price))
        return state

    def _moves(self, state: State, thorough: bool) -> list[Move]:
        constraints, objective, shortlist = state.judge.constraints, state.judge.objective, self._shortlist
        if self._sampler is None or (thorough and self._rows > tuning().search.least_rows_resampled):
            self._sampler = CandidateSampler(state.evaluation, self.judge.prices, constraints, self._random)
        most = tuning().search.proposals_verified * (tuning().search.more_under_limits if constraints.is_tight else 1)
        least = (
            -np.inf
            if state.shortfall or state.excess
            else -tuning().search.most_gained_by_tuning * (not self._sampler.is_sample)
        )
        places = None if thorough or objective.penalty_weight else shortlist.places(state.rules)
        best = BestSoFar(tuning().candidates.proposals_noted if shortlist.is_needed and places is None else most, least)
        found = self._sampler.proposals(state.evaluation, state.nats, state.prices, constraints, best, places, thorough)
        for rule, proposal in found if shortlist.is_needed else ():
            shortlist.note(proposal.head, rule)
        for_rates = RateMoves(state.evaluation, state.tally, objective, constraints).changes()
        built = _built(state, [proposal for _, proposal in found[:most]])
        moves = [*map(state.undoing, state.all_edits), *map(state.move, (*for_rates, *built))]
        return sorted((move for move in moves if move), key=lambda move: -move.worth)


def _built(state: State, proposals: Iterable[Proposal]) -> Iterator[Changes]:
    """Each proposal with its thresholds and values tuned on all rows."""
    constraints = state.judge.constraints
    pivotal: dict[str, PivotalRows] = {}
    for proposal in proposals:
        head, rules = proposal.head, proposal.rules()
        if loose := [atom for atom in proposal.loose if isinstance(atom, Compare | OneOf | Letter)]:
            if head not in pivotal:
                pivotal[head] = PivotalRows.of(head, state.evaluation, constraints.dataset, state.nats)
            rules = with_tuned_atoms(rules, proposal.index, loose, pivotal[head], constraints)
        yield {rule.head: proposal.new_concept for rule in proposal.new_concept} | {head: rules}


def _after_independent(state: State, moves: Sequence[Move]) -> State:
    """The best move, and those further ones that flip other rows and are still worth it."""
    touched, heads = moves[0].flipped, set(moves[0].changes)
    state = state.after(moves[0])
    for move in moves[1:]:
        is_apart = not (touched & move.flipped).any() and heads.isdisjoint(move.changes)
        if is_apart and (again := state.move(move.changes)) and again.worth > 0 and state.keeps_shares(again):
            state = state.after(again)
        touched, heads = touched | move.flipped, heads | set(move.changes)
    return state


def _centred(state: State) -> State:
    """A threshold set while other faults stood may lie at one end of its range, so set each again."""
    for head, own in state.edits.items():
        cuts = [atom for edit in own for atom in edit.new_atoms if isinstance(atom, Compare)]
        for rule in state.rules.concepts.get(head, ()):
            rules, loose = state.rules.concepts.get(head, ()), tuple(atom for atom in rule.atoms if atom in cuts)
            if not loose or rule not in rules:
                continue
            proposal = Proposal(0.0, head, partial(tuple, rules), rules.index(rule), loose)
            move = state.move(next(_built(state, [proposal])))
            if move and move.price <= state.price and state.keeps_shares(move):
                loss = state.scale * (state.value - state.judge.objective.value(move.tally))
                state = state.after(move) if loss <= tuning().candidates.indifference else state
    return state
