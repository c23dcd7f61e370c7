"""Expressions as tensors, with the evaluator's meaning, and with finite gradients where a number is unknown."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from operator import add, and_, mul, sub
from typing import NamedTuple

import torch
from torch import Tensor

from kbref.evaluate import functions
from kbref.logic.expressions import CALENDAR, Expression
from kbref.logic.values import Cases


class Measured(NamedTuple):
    """Numbers, with zero in place of those that are not `known`. A NaN would spoil the gradient of every row."""

    values: Tensor
    known: Tensor

    @staticmethod
    def of(values: Tensor, known: Tensor | None = None) -> "Measured":
        known = ~values.isnan() if known is None else known & ~values.isnan()
        return Measured(values.where(known, 0), known)


def measure(
    expression: Expression, leaf: Callable[[Expression], Measured], reached: Callable[[Cases], Sequence[Tensor]]
) -> Measured:
    """`leaf` gives cells, constants and named values.

    `reached` gives, for each condition of a `cases`, the chance that it or an earlier one holds. The `cases` is then
    the mean of its branches, and is unknown where an unknown one is the likelier.
    """

    def part(inner: Expression) -> Measured:
        if not isinstance(inner, Cases):
            return leaf(inner)
        branches = [value.fold(part, OPERATIONS) for value in (*(value for _, value in inner.tested), inner.otherwise)]
        return _mean(branches, reached(inner)) if inner.tested else branches[0]

    return expression.fold(part, OPERATIONS)


def _mean(branches: Sequence[Measured], reached: Sequence[Tensor]) -> Measured:
    chances = [reached[0], *(after - before for before, after in pairwise(reached)), 1 - reached[-1]]
    total = share = torch.zeros_like(reached[0])
    for chance, (values, known) in zip(chances, branches, strict=True):
        # An infinite branch that is not taken adds nothing.
        total = total + chance * values.where(values.isfinite() | (chance > 0), 0)
        share = share + chance * known
    return Measured.of(total / share.clamp(min=0.5), share > 0.5)


def _spreading(operation: Callable[..., Tensor]) -> Callable[..., Measured]:
    """Unknown where any of its operands is."""
    return lambda *parts: Measured.of(
        operation(*(part.values for part in parts)), reduce(and_, (part.known for part in parts))
    )


def _divided(dividend: Measured, divisor: Measured) -> Measured:
    return Measured.of(
        dividend.values / divisor.values.where(divisor.values != 0, 1), dividend.known & (divisor.values != 0)
    )


def _rounded(values: Tensor, digits: Tensor | int = 0) -> Tensor:
    """The gradient is that of the number before rounding. The true one is zero, and would teach nothing."""
    scale = 10.0**digits
    rounded = values.sign() * (values.abs() * scale + (0.5 + 1e-9)).floor() / scale
    return rounded.detach() + (values - values.detach()).nan_to_num()


def _either(first: Measured, second: Measured) -> Measured:
    return Measured(first.values.where(first.known, second.values), first.known | second.known)


def _calendar(word: str) -> Callable[[Tensor], Tensor]:
    return lambda days: torch.as_tensor(functions.OPERATIONS[word](days.detach().cpu().double().numpy())).to(days)


OPERATIONS: dict[str, Callable[..., Measured]] = {
    "+": _spreading(add),
    "-": _spreading(sub),
    "*": _spreading(mul),
    "/": _divided,
    "abs": _spreading(torch.abs),
    "min": _spreading(lambda *parts: reduce(torch.minimum, parts)),
    "max": _spreading(lambda *parts: reduce(torch.maximum, parts)),
    "log": lambda part: Measured(part.values.where(part.values > 0, 1).log(), part.values > 0),
    "round": _spreading(_rounded),
    "coalesce": lambda *parts: reduce(_either, parts),
    **{word: _spreading(_calendar(word)) for word in CALENDAR},
}
