"""Read a score or a formula back from its network: the weights and cuts that moved, and the links that grew.

These are only proposals. The search in `search/values` rounds them, and keeps those that the rows support.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from kbref.logic.canonical import subject
from kbref.logic.conditions import Atom, Condition, OneOf, as_cut, atoms, with_threshold
from kbref.logic.expressions import Arithmetic, Expression, Number
from kbref.logic.values import Branch, Cases, Definition, addends, is_sum
from kbref.network.value_training import train_value
from kbref.network.values import ValueNetwork
from kbref.search.cuts import constant, roundest
from kbref.search.values.knobs import (
    Knobs,
    are_tiers,
    cut_of,
    is_arithmetic,
    offset_of,
    takes_columns,
    thresholds,
    ties,
)
from kbref.search.values.losses import Loss
from kbref.search.values.materials import Materials
from kbref.search.values.reshaping import Swaps, with_term
from kbref.search.values.screening import Proposal
from kbref.search.values.trace import Part, Trace, unshared
from kbref.search.values.tuner import Tuner
from kbref.settings import tuning


class Change(NamedTuple):
    """`size` is by how much it moves the output. `made` gives it for a version; nothing if that has it already."""

    size: float
    made: Callable[[Trace], Swaps]


class NetworkProposals:
    """Trains one network for each value that it is asked about."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._changes: dict[Trace, list[Change]] = {}

    def __call__(self, trace: Trace, loss: Loss, tuner: Tuner, materials: Materials) -> Iterator[list[Proposal]]:
        """The largest changes, alone and together; and then each of the others."""
        given = tuner.knobs.given
        if given not in self._changes:
            found = _changes(tuner.knobs, loss, materials, self._device)
            self._changes[given] = sorted((one for one in found if one.size > 0), key=lambda one: -one.size)
        left = [change for change in self._changes[given] if change.made(trace)][: tuning().network.most_changes]
        alone = [(change,) for change in left]
        for choices in (dict.fromkeys([*alone[:3], tuple(left[:2]), tuple(left)]), alone[3:]):
            yield [_together(trace, chosen) for chosen in choices if chosen]


def _together(trace: Trace, changes: Sequence[Change]) -> Proposal:
    version = trace
    for change in changes:
        version = version.of(version.swapped(change.made(version)))
    old: list[Part] = [*trace.rules.values, *trace.rules.rules]
    new: list[Part] = [*version.rules.values, *version.rules.rules]
    places = ((trace.place(before), after) for before, after in zip(old, new, strict=True) if before is not after)
    return Proposal(sum(change.size for change in changes), {at: after for at, after in places if at is not None})


def _changes(knobs: Knobs, loss: Loss, materials: Materials, device: str) -> Iterator[Change]:
    trace, pool = knobs.given, materials.pool
    linked = _outer_sum(trace, knobs.is_score)
    has_terms = linked is not None and (not knobs.is_score or takes_columns(trace.parts[linked]))
    kinds = materials.terms(knobs.is_score) if has_terms else []
    # Each test is followed by its negation, which a centred link does not need.
    tests = pool.truth.T[: None if linked is not None else 0 : 2]
    inputs = np.vstack([tests, *(kind.values.T for kind in kinds)]).astype(float)
    means, has_bias = inputs.mean(1), linked is not None and not knobs.is_score
    inputs -= means[:, None]
    network = ValueNetwork(trace, linked, np.vstack([inputs, np.ones((int(has_bias), trace.facts.rows))]))
    moves, shifts, links = train_value(network, loss, device)
    for places, number in _moved_numbers(network, knobs, moves, shifts):
        change = trace.having(dict.fromkeys(places, number.value)).output - trace.output
        yield Change(_size(change - knobs.is_score * np.nanmean(change)), partial(_renumbered, knobs, places, number))
    if linked is None:
        return
    slope, factors = trace.slope(linked), [own for kind in kinds for own in kind.factors]
    subjects = [*pool.subjects[::2], *(frozenset(name for one in own for name in one.reads) for own in factors)]
    for own in dict.fromkeys(subjects[at] for at in np.flatnonzero(links[: len(inputs)])):
        # Weight spreads over the like inputs of one column. The one that follows their sum best stands for them.
        members = [at for at, other in enumerate(subjects) if other == own]
        inflow, spreads = links[members] @ inputs[members], (inputs[members] ** 2).sum(1) + 1e-300
        best = int(((inputs[members] @ inflow) ** 2 / spreads).argmax())
        at, weight = members[best], float(inputs[members[best]] @ inflow / spreads[best])
        if at >= len(tests):
            term = Arithmetic(Number(weight), tuple(("*", one) for one in factors[at - len(tests)]))
            yield Change(_size(inflow * slope), partial(_with_term, knobs, term))
        else:
            sides = (pool.conditions[2 * at], weight), (pool.conditions[2 * at + 1], -weight)
            is_as_listed = weight > 0 or not as_cut(sides[0][0])
            yield Change(_size(inflow * slope), partial(_with_item, knobs, sides if is_as_listed else sides[::-1]))
            yield from _moves_to(knobs, sides[0][0], _size(inflow * slope))
    if has_bias:
        yield Change(_size((links[-1] - links[:-1] @ means) * slope), partial(_with_offset, knobs))


def _moved_numbers(
    network: ValueNetwork, knobs: Knobs, moves: np.ndarray, shifts: np.ndarray
) -> Iterator[tuple[list[int], Number]]:
    """The constants and thresholds that training moved, each with the places where it stands."""
    trace, places = network.trace, list(thresholds(network.trace))
    for at, move in zip(network.weights, moves.tolist(), strict=True):
        if move:
            yield [at], Number(knobs.constant_room(trace, at).nearest(trace.number(at) + move))
    for at, test, cut, shift in zip(places, network.tests, network.cuts, shifts, strict=True):
        measure, operator, _ = cut_of(trace.parts[test])
        group = next((group for group in ties(trace, places) if at in group), [at])
        middle = cut.ramp.middle + cut.ramp.spread * shift * (1 if operator[0] == ">" else -1)
        near = tuning().network.cut_width * cut.ramp.spread / 4
        number = constant(roundest(middle - near, middle + near), measure, trace.facts.table)
        if shift and knobs.cut_room(trace, group).nearest(number.value) == number.value:
            yield group, number


def _moves_to(knobs: Knobs, test: Condition, size: float) -> Iterator[Change]:
    """A link from a cut may also mean that the owner's cut on that column belongs there, too far off to slide to."""
    trace, cut = knobs.given, as_cut(test)
    for at in thresholds(trace):
        measure = cut_of(trace.parts[trace.users[at][0]])[0]
        if cut and cut[0] == measure and knobs.cut_room(trace, [at]).nearest(cut[2].value) == cut[2].value:
            yield Change(size, partial(_renumbered, knobs, [at], cut[2]))


def _size(change: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.nan_to_num(change, posinf=0, neginf=0) ** 2)))


def _outer_sum(trace: Trace, is_score: bool) -> int | None:
    """Where new terms go: the outermost open sum, or else the value as a whole."""
    places = [at for at, part in enumerate(trace.parts) if isinstance(part, Expression) and is_arithmetic(trace, at)]
    for at in reversed(places):
        part, user = trace.parts[at], trace.parts[trace.users[at][0]]
        is_whole = isinstance(user, Definition) and user.name in trace.aim.reads
        if is_sum(part) and (isinstance(user, Definition) or any(term.operands for term in part.operands)):
            return at
        if is_whole and (isinstance(part, Cases) or not (is_score or any(map(is_sum, part.parts())))):
            return at
    return None


def _renumbered(knobs: Knobs, places: Sequence[int], number: Number, trace: Trace) -> Swaps:
    old = [knobs.given.parts[at] for at in places]
    new = knobs.turned(old[0], unshared(number))
    return {at: new for at in map(trace.place, old) if at is not None}


def _with_term(knobs: Knobs, term: Arithmetic, trace: Trace) -> Swaps:
    at = _outer_sum(trace, knobs.is_score)
    if at is None or any(own.operands[1:] == term.operands[1:] for _, own in addends(trace.parts[at])):
        return {}
    return with_term(trace, at, unshared(term))


def _with_offset(knobs: Knobs, trace: Trace) -> Swaps:
    """Frees the constant of the sum, or adds one."""
    if (at := _outer_sum(trace, knobs.is_score)) is None:
        return {}
    if (place := offset_of(trace, at)) is None:
        return with_term(trace, at, Number(0.0))
    number = trace.parts[place]
    return {} if knobs.is_free(number) else {place: knobs.turned(number, Number(number.value))}


def _with_item(knobs: Knobs, sides: Sequence[tuple[Condition, float]], trace: Trace) -> Swaps:
    """A link from a test is a further branch where a `cases` tests its column, and else a new item."""
    if (linked := _outer_sum(trace, knobs.is_score)) is None:
        return {}
    own, is_taken = subject(next(atoms(sides[0][0]))), False
    for sign, cases in addends(trace.parts[linked]):
        if not isinstance(cases, Cases) or all(
            subject(atom) != own for test, _ in cases.tested for atom in atoms(test)
        ):
            continue
        is_taken = True
        for test, weight in sides:
            values = [*(value for _, value in cases.tested), cases.otherwise]
            if (index := _place_of(test, cases)) is not None and isinstance(after := values[index], Number):
                branch = Branch(
                    unshared(_spelled_alike(test, cases)), Number(after.value + (weight if sign == "+" else -weight))
                )
                return {trace.place(cases) or 0: Cases((*cases.branches[:index], branch, *cases.branches[index:]))}
    test, weight = sides[0]
    is_taken = is_taken or (
        knobs.is_score and any(subject(part) == own for part in trace.parts if isinstance(part, Atom))
    )
    return {} if is_taken else with_term(trace, linked, Cases((Branch(unshared(test), Number(weight)),)))


def _spelled_alike(test: Condition, cases: Cases) -> Condition:
    """A further tier takes the operator of the owner's."""
    tier = next((own for own, _ in cases.tested if are_tiers(own, test)), None)
    return with_threshold(tier, cut[2]) if tier and (cut := as_cut(test)) else test


def _place_of(test: Condition, cases: Cases) -> int | None:
    """Where a new branch keeps the tiers in order. None if it is no tier or further value of theirs."""
    tests = [own for own, _ in cases.tested]
    if isinstance(test, OneOf):
        return None if any(isinstance(own, OneOf) and test.values[0] in own.values for own in tests) else len(tests)
    tiers = {at: cut[2].value for at, own in enumerate(tests) if are_tiers(own, test) and (cut := as_cut(own))}
    if not (tiers and (cut := as_cut(test))) or cut[2].value in tiers.values():
        return None
    return next((at for at, old in tiers.items() if (old < cut[2].value) == (cut[1][0] == ">")), max(tiers) + 1)
