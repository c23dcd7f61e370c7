"""Changes to the shape of a value. Each gives new parts by their places in a trace, or None if it cannot be made."""

from kbref.logic.expressions import Expression, Number
from kbref.logic.values import ZERO, Addend, Cases, addends, is_sum, sum_of
from kbref.search.values.trace import Part, Trace

Swaps = dict[int, Part]


def with_term(trace: Trace, at: int, term: Expression) -> Swaps:
    own = trace.parts[at]
    return {at: term if own == ZERO else sum_of([*addends(own), Addend("+", term)])}


def without_term(trace: Trace, at: int) -> Swaps | None:
    user = trace.users[at][0]
    if not is_sum(trace.parts[user]):
        return None
    return {user: sum_of(term for term in addends(trace.parts[user]) if term.expression is not trace.parts[at])}


def without_branch(trace: Trace, at: int, index: int, is_score: bool) -> Swaps | None:
    """With its last branch goes the whole `cases`. What every row would get from it stays, except in a score."""
    cases = trace.parts[at]
    if len(cases.tested) > 1:
        return {at: Cases(cases.branches[:index] + cases.branches[index + 1 :])}
    is_nothing = cases.otherwise == ZERO or (is_score and isinstance(cases.otherwise, Number))
    return (is_nothing and without_term(trace, at)) or {at: cases.otherwise}
