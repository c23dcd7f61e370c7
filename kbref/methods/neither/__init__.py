"""NEITHER: repair the proofs of wrong rows, best benefit for its size first; induce where a repair breaks others."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from kbref.logic.conditions import TRUE, Compare, OneOf, atoms, conjunction
from kbref.logic.rules import NEVER, Rule
from kbref.methods.neither.repairs import Repair, Repairer, repaired
from kbref.problem import Problem, Refinement
from kbref.search.growing import grow_conjunctions
from kbref.search.judge import Judge
from kbref.search.pruning import pruned
from kbref.search.sampler import CandidateSampler
from kbref.search.sites import PivotalRows
from kbref.search.tuner import with_tuned_atoms
from kbref.search.versions import State
from kbref.settings import tuning

MOST_ROUNDS = 100
# The rules of one head.
Rules = tuple[Rule, ...]


def refine(problem: Problem, counts: bool = True) -> Refinement:
    state = State.given(Judge.of(problem.constraints, problem.objective))
    random, sampler = np.random.default_rng(problem.seed), None
    for _ in range(MOST_ROUNDS):
        if sampler is None or sampler.is_sample:
            sampler = CandidateSampler(state.evaluation, state.prices, problem.constraints, random)
        versions = _versions(state, _repairs(state, counts, random), sampler)
        better = (other for other in versions if other and other.beats(state))
        if (best := max(better, key=partial(_benefit_for_size, state), default=None)) is None:
            break
        state = best
    return Refinement(pruned(state).rules)


def _benefit_for_size(state: State, other: State) -> float:
    added = other.price - state.price
    return (other.value - state.value) / max(added, state.prices.place) if added > 0 else math.inf


def _repairs(state: State, counts: bool, random: np.random.Generator) -> Counter[Repair]:
    """The repairs for some of the wrong rows, each with how many of those rows it mends."""
    dataset, repairer = state.judge.constraints.dataset, Repairer(state.evaluation, counts)
    wrong = np.flatnonzero((state.evaluation.answers.labels != dataset.labels) & (dataset.row_weights > 0))
    rows = random.permutation(wrong)[: tuning().logic_methods.rows_examined]
    return Counter(repair for row in rows for repair in repairer.repairs(row, dataset.classes[dataset.labels[row]]))


def _versions(state: State, repairs: Counter[Repair], sampler: CandidateSampler) -> Iterator[State | None]:
    """The commonest repairs as they are, then with induced conditions, then each earlier edit undone."""
    settings, concepts = tuning().logic_methods, state.rules.concepts
    for repair, _ in repairs.most_common(settings.repairs_tried):
        yield _after(state, {head: repaired(concepts[head], repair) for head in sorted({step.head for step in repair})})
    by_rule: Counter[tuple[str, int, Repair]] = Counter()
    for repair, rows in repairs.items():
        for head, index in sorted({(step.head, step.rule) for step in repair}):
            by_rule[head, index, frozenset(step for step in repair if (step.head, step.rule) == (head, index))] += rows
    commonest = [part for part, _ in by_rule.most_common(settings.repairs_induced)]
    for head in dict.fromkeys(head for head, _, _ in commonest):
        induced = _induced(state, head, [(index, steps) for own, index, steps in commonest if own == head], sampler)
        yield from (_after(state, {head: rules}) for rules in dict.fromkeys(induced))
    yield from (state.after(move) for move in map(state.undoing, state.all_edits) if move)


def _after(state: State, changes: dict[str, Rules]) -> State | None:
    """The version with these rules, if the limits allow it. A move changes one head, so this takes one for each."""
    for head, rules in changes.items():
        if (move := state.move({head: rules})) is None:
            return None
        state = state.after(move)
    return state


def _induced(state: State, head: str, repairs: list[tuple[int, Repair]], sampler: CandidateSampler) -> Iterator[Rules]:
    """A head's rules, with conditions that tell the rows which a repair mends from those which it breaks."""
    constraints, utilities, own = (
        state.judge.constraints,
        state.utilities * state.scale,
        state.rules.concepts[head],
    )
    everyone = PivotalRows.of(head, state.evaluation, constraints.dataset, utilities)
    sample = sampler.pivotal_rows(head, state.evaluation, utilities)
    pool = sampler.pool.with_concepts(sample.evaluation, [head])

    def narrowed(before: Rules, start: Rule, after: Rules = ()) -> Iterator[Rules]:
        firing = sample.firing([start, *before, *after])
        gain = sample.gain * (firing[0] & ~firing[1:].any(0))
        found = grow_conjunctions(pool, sample.rows, gain, sample.stands_for, state.prices)
        # Beside the two best conjunctions, always try the best single condition.
        for grown in [grown for grown in found if len(grown.members) == 1][:1] + found[:2]:
            rules = (*before, replace(start, body=conjunction([start.body, grown.body])), *after)
            yield with_tuned_atoms(rules, len(before), list(atoms(grown.body)), everyone, constraints)

    present = tuple(rule for rule in own if rule.body != NEVER)
    yield from narrowed(present, Rule(head, TRUE))
    for index, steps in repairs:
        if len(changed := repaired(own, steps)) == len(own):
            if (sample.firing([changed[index]]) > sample.firing([own[index]])).any():
                yield from narrowed(present, changed[index])
            yield from narrowed(own[:index], changed[index], own[index + 1 :])
    for index in dict.fromkeys(index for index, _ in repairs):
        yield from narrowed(own[:index], own[index], own[index + 1 :])
        # A threshold or a set of values may move, in place of being dropped.
        movable = [atom for atom in own[index].atoms if isinstance(atom, Compare | OneOf)]
        yield from (with_tuned_atoms(own, index, [atom], everyone, constraints) for atom in movable)
