"""Takes a part out of a formula, and as little else as keeps it meaningful."""

from kbref.logic.conditions import Atom, Condition, atoms
from kbref.logic.expressions import Arithmetic, Expression
from kbref.logic.values import ZERO, Addend, Branch, Cases, addends, is_sum, sum_of, with_inner


def mentions(condition: Condition, part: Atom | Expression) -> bool:
    tests = list(with_inner(atoms(condition)))
    return part in tests or any(part == own for test in tests for measure in test.measures for own in measure.parts())


def pruned(expression: Expression, part: Atom | Expression) -> Expression | None:
    """Without the terms and branches that have the part. None where nothing is left, as of `a / b` without `b`."""
    if expression == part:
        return None
    if is_sum(expression):
        kept = _terms_without(expression, part, is_whole=False)
        return sum_of(kept) if any(term.reads for _, term in kept) or not expression.reads else None
    if isinstance(expression, Cases):
        kept_branches = [
            Branch(condition, pruned(value, part) or ZERO)
            for condition, value in expression.branches
            if condition is None or not mentions(condition, part)
        ]
        if any(condition is not None for condition, _ in kept_branches):
            return Cases(tuple(kept_branches))
        return kept_branches[0].value if kept_branches and kept_branches[0].value != ZERO else None
    operands = [found for operand in expression.operands if (found := pruned(operand, part))]
    return expression.with_operands(operands) if len(operands) == len(expression.operands) else None


def pruned_answer(expression: Expression, part: Atom | Expression) -> Expression:
    """The same for a score or an estimate, which must remain. A product there loses only the one factor."""
    return sum_of(_terms_without(expression, part, is_whole=True))


def _terms_without(expression: Expression, part: Atom | Expression, is_whole: bool) -> list[Addend]:
    """A term goes once it no longer depends on the row."""
    kept = []
    for sign, term in addends(expression):
        left = pruned(term, part) or (_factors_without(term, part) if is_whole and term != part else None)
        if left and (left.reads or not term.reads):
            kept.append(Addend(sign, left))
    return kept


def _factors_without(term: Expression, part: Atom | Expression) -> Expression | None:
    if not isinstance(term, Arithmetic) or term.is_sum:
        return None
    factors = [(sign, left) for sign, factor in (("*", term.first), *term.rest) if (left := pruned(factor, part))]
    if not factors or factors[0][0] == "/":
        return None
    return Arithmetic(factors[0][1], tuple(factors[1:])) if factors[1:] else factors[0][1]
