"""DL2: a loss over numbers that is zero just where a concept holds, and a search for inputs where it does not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import final

import torch
from torch import Tensor, nn

from kbref.errors import InputError
from kbref.logic.conditions import OPPOSITE, Compare, Lacking, Name
from kbref.logic.expressions import Cell, Number
from kbref.logic.gates import Literal, Node, any_of
from kbref.losses.formula import Formula
from kbref.losses.gates import GateBatch, Gates, multiplied
from kbref.losses.inputs import Rules, as_comparisons, as_rows, distinct_names, gaps_of, like, reduced
from kbref.losses.numbers import Numbers
from kbref.network.arithmetic import Measured
from kbref.syntax.document import Document
from kbref.theory import Theory


@dataclass(frozen=True, eq=False)
class Counterexamples:
    """Inputs on which the concept does not hold, worst first, with their losses and the start that led to each."""

    inputs: Tensor
    losses: Tensor
    starts: Tensor

    def __len__(self) -> int:
        return len(self.inputs)


@final
class DL2Loss(nn.Module):
    """`x <= y` costs `max(x - y, 0)`; an AND adds its parts' costs, and an OR multiplies them.

    The input has one column of numbers per name. `tie` is what a strict comparison costs at equality, and what
    a condition costs that is unknown.
    """

    def __init__(
        self, theory: Rules, concept: str, names: Sequence[str], *, tie: float = 1.0, reduction: str = "mean"
    ) -> None:
        super().__init__()
        if not tie > 0:
            raise InputError(f"tie must be above 0, not {tie}")
        document = Theory.of(theory).document.plain(type(self).__name__)
        self.names, self.tie, self.reduction = distinct_names(names), tie, reduction
        goals = [Literal(Name(document.rules.require_concept(concept)), positive) for positive in (True, False)]
        self.sides = nn.ModuleList(_Costs(_Comparisons(document, self.names), tie, [goal]) for goal in goals)

    def forward(self, values: Tensor) -> Tensor:
        return reduced(like(self._costs(values, holding=True)[:, None], values)[..., 0], self.reduction)

    def search(
        self,
        values_of: Callable[[Tensor], Tensor],
        low: Tensor,
        high: Tensor,
        *,
        starts: int = 256,
        steps: int = 100,
        seed: int = 0,
    ) -> Counterexamples:
        """Looks between `low` and `high` for inputs that break the concept, by projected gradient steps.

        `values_of` takes a batch of inputs to their named values. Bounds of one dimension are a box, searched from
        `starts` random points; with more, each row is a box of its own. Finding none is no proof that there is none.
        """
        low, high = torch.broadcast_tensors(torch.as_tensor(low).detach(), torch.as_tensor(high).detach())
        width = (high - low) * 1.0
        if not low.dim() or not (width.isfinite() & (width >= 0)).all():
            raise InputError("low and high must be finite vectors or batches, with low <= high throughout")
        shape = (starts, len(low)) if low.dim() == 1 else low.shape
        point = low + width * torch.rand(shape, generator=torch.Generator().manual_seed(seed)).to(width)
        worst, losses = point.clone(), point.new_zeros(len(point))
        for step in range(steps + 1):
            with torch.enable_grad():
                values = values_of(point.requires_grad_())
                broken = self._costs(values, holding=True)
                # The opposite's loss leads to a counterexample, and the concept's own to a worse one.
                aim = (self._costs(values, holding=False) - broken).sum()
                slope = torch.autograd.grad(aim, point, materialize_grads=True)[0] if aim.requires_grad else 0 * point
            point, broken = point.detach(), broken.detach().to(losses)
            worse = broken > losses
            worst[worse], losses[worse] = point[worse], broken[worse]
            stride = 0.1 * (1 - step / (steps + 1))
            point = (point - stride * width * slope.detach().nan_to_num().sign()).clamp(low, high)
        found = losses.argsort(descending=True)[: int((losses > 0).sum())]
        return Counterexamples(worst[found], losses[found], found)

    def _costs(self, values: Tensor, holding: bool) -> Tensor:
        """Each row's distance from where the concept holds or, if not `holding`, fails."""
        return self.sides[not holding](as_rows(values, self.names).T)[0]


@dataclass(frozen=True)
class _Comparisons:
    """Every condition as comparisons of numbers."""

    document: Document
    given: Sequence[str]

    def stated(self, literal: Literal) -> "Node | None":
        if isinstance(literal.atom, Name):
            return Literal(Compare(Cell(literal.atom.name), ">=", Number(0.5)), literal.positive)
        return as_comparisons(literal)

    def computed(self, literal: Literal) -> Node:
        if not isinstance(literal.atom, Compare | Lacking):
            message = f"DL2 compares numbers, and {literal.atom} does not; use a 0/1 column for it"
            raise InputError(message, self.document.place_of(literal.atom))
        return literal

    def unproven(self, leaf: Literal) -> Node:
        return any_of([Literal(leaf.atom, not leaf.positive), *map(Literal, gaps_of(leaf.atom))])


@final
class _Costs(nn.Module):
    """From (names, rows) to (goals, rows): each goal's cost or, with `as_truths`, 1 where it has none."""

    def __init__(self, reading: _Comparisons, tie: float, goals: Sequence[Node], as_truths: bool = False) -> None:
        super().__init__()
        formula = Formula.of(reading.document.rules, goals, reading)
        self.leaves, self.tie, self.as_truths = formula.leaves, tie, as_truths
        self.gates = Gates(formula, _cost, len(self.leaves), range(len(self.leaves)))
        branches = partial(_Costs, reading, tie, as_truths=True)
        self.numbers = Numbers(reading.document, [leaf.atom for leaf in self.leaves], reading.given, branches)

    def forward(self, columns: Tensor) -> Tensor:
        measures = zip(self.leaves, self.numbers(columns), strict=True)
        costs = self.gates(torch.stack([self._leaf(*pair) for pair in measures]) if self.leaves else columns[:0])
        return (costs == 0).to(costs.dtype) if self.as_truths else costs

    def _leaf(self, leaf: Literal, measures: Sequence[Measured]) -> Tensor:
        if not isinstance(leaf.atom, Compare):
            return self.tie * (measures[0].known == leaf.positive).to(measures[0].values.dtype)
        (left, left_known), (right, right_known) = measures
        sign = leaf.atom.operator if leaf.positive else OPPOSITE[leaf.atom.operator]
        cost = (left - right if "<" in sign else right - left).relu()
        known = left_known & right_known
        return cost.where(known if "=" in sign else known & (left != right), self.tie)


def _cost(batch: GateBatch, parts: Tensor) -> Tensor:
    """An M-of-N costs the sum of its cheapest parts, as many as reach M."""
    if batch.is_and:
        return parts.sum(0)
    if batch.is_or:
        # Many small factors must not round to zero, which would say that the OR holds.
        return multiplied(parts) + torch.finfo(parts.dtype).tiny * (parts > 0).all(0).to(parts.dtype)
    ranked, used = batch.best(parts, descending=False)
    return ranked.where(used, 0).sum(0)
