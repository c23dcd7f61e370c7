"""Leaves out the edits that the labels do not bear out one by one. Such edits would seldom recur on other rows."""

from dataclasses import replace

import numpy as np

from kbref.data.dataset import UNLABELLED
from kbref.evaluate.bits import unpack
from kbref.evaluate.evaluation import Answers
from kbref.objective.chance import Flips, variances_at_par
from kbref.search.versions import Move, Standing, State
from kbref.settings import tuning


def pruned(state: State, is_modelled: bool = False) -> State:
    """Edits that a model has chosen need less evidence, since they were not picked for doing well on these labels."""
    while True:
        undone = (move for move in map(state.undoing, state.all_edits) if move and state.keeps_shares(move))
        margins = {move: _margin(state, move, move.answers, is_modelled) for move in undone}
        if min(margins.values(), default=0) >= 0:
            break
        state = state.after(min(margins, key=margins.__getitem__))
    # Edits that keep a policy's shares only together cannot be undone one by one.
    if state.judge.objective.shares and state.all_edits:
        given = State.given(state.judge)
        return given if _margin(state, given, given.evaluation.answers, is_modelled) < 0 else state
    return state


def beats_chance(state: State) -> bool:
    """Whether a version as a whole does more than flipping as many rows at random would."""
    judge = state.judge
    credit = judge.objective.beyond_chance(judge.given, state.tally, state.flips, judge.constraints.dataset.row_weight)
    return credit >= judge.prices.place + judge.prices.column


def is_telling(state: State, move: Move) -> bool:
    """Whether the rows that a move flips differ from the others by more than its price. Luck can meet a rate too."""
    dataset = state.judge.constraints.dataset
    contrast = Flips.of(dataset, state.evaluation.answers, move.answers).contrast(state.tally) / dataset.row_weight
    return tuning().evidence.contrast_credit * contrast >= move.price - state.price


def _margin(state: State, simpler: Standing, before: Answers, is_modelled: bool) -> float:
    """By how many nats a version clears its bar over a simpler one, whose answers are `before`, at that one's noise."""
    judge, settings, dataset = state.judge, tuning().evidence, state.judge.constraints.dataset
    sharpness, doubt = judge.noise(judge.loss(simpler.tally))
    scale, after = sharpness * judge.scale, state.evaluation.answers
    gain = scale * (state.value - simpler.value)
    if is_modelled:
        return gain - tuning().brevity.least_evidence
    flips = Flips.of(dataset, before, after)
    gain = min(gain, judge.objective.beyond_chance(simpler.tally, state.tally, flips, dataset.row_weight))
    rows = np.flatnonzero(unpack(after.differing(before), len(dataset)))
    labels, old, new = dataset.labels[rows], before.labels[rows], after.labels[rows]
    weights = np.ones(len(rows)) if dataset.weights is None else dataset.weights[rows]
    by_row = (state.utilities[labels, new] - state.utilities[labels, old]) * weights
    variances = [by_row @ by_row]
    # A policy's gains are lopsided: rows without a case vary next to nothing, and a few with one far too much. So their
    # spread is averaged with what it would be if both actions did equally well.
    if dataset.actions:
        at_par = variances_at_par(state.tally, state.utilities, dataset.risk)
        variances.append(at_par[old, new] @ (weights**2 * (labels != UNLABELLED)))
    spread = scale * np.sqrt(np.array(variances) * dataset.design_effect).mean()
    bar = float(replace(judge.prices, doubt=doubt).hurdle(state.price - simpler.price, spread))
    # On much data nearly anything is significant, so an edit must also be worth a reader's time, or be clear-cut.
    if gain < settings.clear_cut * scale * np.abs(by_row).sum():
        share = settings.least_share_of_loss * 2 / max(2, len(state.rules.labels))
        bar = max(bar, share * sharpness * judge.loss(simpler.tally))
    return gain - bar
