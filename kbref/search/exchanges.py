"""Edits to a policy that keep its shares only together: one sends rows to an action, and another takes some away."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from kbref.search.versions import Move, Standing, State
from kbref.settings import tuning

MovesFrom = Callable[[State], list[Move]]


def within_shares(
    state: State, moves: list[Move], moves_from: MovesFrom, unit: float
) -> tuple[State | None, list[Move]]:
    """The version after the best exchange, if that beats every single move; and the moves that keep the shares.

    `moves` has the best first. `unit` is the span of the metric.
    """
    if not state.judge.objective.shares:
        return None, moves
    kept = [move for move in moves if state.keeps_shares(move)]
    to_beat: Standing
    best, to_beat = None, kept[0] if kept else state
    for move in _varied(state, [move for move in moves if move.beats(to_beat)]):
        if (other := _made_up_for(state, move, moves_from, unit)) and other.beats(to_beat):
            best = to_beat = other
    return best, kept


def _varied(state: State, moves: Sequence[Move]) -> list[Move]:
    """The best for each pair of the action that grows most and the one that shrinks most, and then the others."""
    first: dict[tuple[int, int], Move] = {}
    for move in moves:
        change = np.sum(move.tally - state.tally, axis=0)
        first.setdefault((int(change.argmax()), int(change.argmin())), move)
    return list(dict.fromkeys([*first.values(), *moves]))[: tuning().policies.exchanges_tried]


def _made_up_for(state: State, first: Move, moves_from: MovesFrom, unit: float) -> State | None:
    """After a first move, the shares restored at the least loss, if a few more moves can do that without undoing it."""
    state, asked = state.after(first), state.judge.objective
    assert asked.shares
    for pull in tuning().policies.pulls:
        state = state.under(replace(asked, shares=replace(asked.shares, pull=pull * unit)))
        closer = [move for move in moves_from(state) if move.excess < state.excess]
        closer = [move for move in closer if (first.flipped & ~move.flipped).any()]
        state = state.after(closer[0]) if closer else state
        if not state.excess:
            return state.under(asked)
    return None
