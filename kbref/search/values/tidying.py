"""Spells the edited parts of a value as its owner would, without changing the number of any row."""

import math
from collections.abc import Iterator

import numpy as np

from kbref.logic.conditions import Compare
from kbref.logic.expressions import Arithmetic, Number
from kbref.logic.values import Addend, Cases, addends, is_sum, sum_of
from kbref.search.values.knobs import Knobs, are_tiers, constants, thresholds
from kbref.search.values.reshaping import Swaps, without_branch, without_term
from kbref.search.values.trace import Trace

# On whole numbers, each operator says the same as this other one with its threshold moved by this much.
TWINS = {">": (">=", 1), ">=": (">", -1), "<": ("<=", -1), "<=": ("<", 1)}


def tidied(trace: Trace, knobs: Knobs) -> Trace:
    for tidying in (_without_idle_parts, _with_plain_signs, _with_rounder_twins):
        for swaps in filter(None, tidying(trace, knobs)):
            # A score may lose what all rows got alike.
            if np.ptp((plainer := trace.of(trace.swapped(swaps))).output - trace.output) < 1e-9:
                return tidied(plainer, knobs)
    return trace


def roundness(threshold: Number, spread: float) -> float:
    """In nats: the log of the coarsest step, of 10, 5, 1, 0.5 and so on, of which it is a multiple."""
    if threshold.label or not spread:
        return 0.0
    top = math.ceil(math.log10(spread))
    steps = [factor * 10.0**power for power in range(top, top - 12, -1) for factor in (1, 0.5)]
    fits = (step for step in steps if abs(math.remainder(threshold.value / step, 1)) < 1e-6)
    return math.log(min(next(fits, steps[-1]), spread))


def _without_idle_parts(trace: Trace, knobs: Knobs) -> Iterator[Swaps | None]:
    """A term whose factor came to 0 is dropped, and so is a branch that gives what the next one would."""
    for at in knobs.free(trace, constants):
        user, number = trace.users[at][0], trace.parts[at]
        part = trace.parts[user]
        if isinstance(part, Cases):
            for index, (test, value) in enumerate(part.tested):
                after = part.tested[index + 1 :]
                is_next = after and are_tiers(test, after[0][0]) and value == after[0][1]
                is_last = value == part.otherwise and not any(are_tiers(test, other) for other, _ in after)
                if (is_next or is_last) and value == number:
                    yield without_branch(trace, user, index, knobs.is_score)
        elif number.value == 0 and isinstance(part, Arithmetic):
            yield without_term(trace, at if part.is_sum else user)
            if isinstance(cases := trace.parts[outer := trace.users[user][0]], Cases) and len(cases.branches) == 1:
                yield without_term(trace, outer)


def _with_plain_signs(trace: Trace, knobs: Knobs) -> Iterator[Swaps]:
    """`a - 2 * b` for `a + -2 * b`."""
    for at in knobs.free(trace, constants):
        if trace.number(at) >= 0 or len(trace.users[at]) > 1:
            continue
        term, user = at, trace.users[at][0]
        plain = size = Number(-trace.number(at))
        if isinstance(product := trace.parts[user], Arithmetic) and not product.is_sum:
            factors = [size if one is trace.parts[at] else one for one in product.operands]
            term, user, plain = user, trace.users[user][0], product.with_operands(factors)  # type: ignore[assignment]
        if is_sum(trace.parts[user]) and (index := trace.inputs[user].index(term)):
            terms = addends(trace.parts[user])
            terms[index] = Addend("+" if terms[index].sign == "-" else "-", plain)
            yield {user: sum_of(terms)}


def _with_rounder_twins(trace: Trace, knobs: Knobs) -> Iterator[Swaps]:
    """`age >= 65` for a new `age > 64`, where the column has whole numbers."""
    for at in knobs.free(trace, thresholds):
        number, test = trace.parts[at], trace.parts[user := trace.users[at][0]]
        if test.right is number and not (knobs.origin(number) or number.label):
            (operator, step), values = TWINS[test.operator], trace.values[trace.inputs[user][0]]
            twin = Number(number.value + step)
            is_whole = not np.nansum(values % 1) and np.nanmax(values) - np.nanmin(values) > 20
            if is_whole and twin.value % 5 == 0 and knobs.cut_room(trace, [at]).nearest(twin.value) == twin.value:
                yield {user: Compare(test.left, operator, twin)}
