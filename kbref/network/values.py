"""A score or a formula as a network, as Scott, Shavlik and Ray made one of a controller.

Its constants are weights, and its thresholds are the biases of units. As in `model`, the parameters say how far each
is from the owner's, so all zeros is the value as given.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kbref.evaluate.bits import unpack
from kbref.evaluate.evaluation import Evaluation
from kbref.logic.conditions import Atom, Name
from kbref.logic.expressions import CALENDAR, Expression, Named
from kbref.logic.fold import fold
from kbref.logic.gates import Gate, Literal, any_of, lower
from kbref.logic.rules import Rule
from kbref.logic.values import Cases, Definition
from kbref.network.arithmetic import Measured, measure
from kbref.network.inputs import SoftCut
from kbref.search.values.knobs import constants, thresholds
from kbref.search.values.trace import Trace
from kbref.settings import tuning


@dataclass(frozen=True)
class _Input(Expression):
    """Stands for the part at this place in the trace."""

    place: int


class Batch(NamedTuple):
    """Rows across. `numbers` and `truths` are the parts that no parameter moves, by their places in the trace.

    `distances` are from each cut, in spreads, and `known` says where the cut's measure is.
    """

    numbers: dict[int, Measured]
    truths: dict[tuple[int, bool], Tensor]
    distances: Tensor
    known: Tensor
    features: Tensor


class ValueNetwork:
    """`features` are the inputs of new links, rows across. They add to the sum at the place `linked`."""

    def __init__(self, trace: Trace, linked: int | None, features: np.ndarray) -> None:
        self.trace, self.linked, self.features = trace, linked, features
        self.weights = list(constants(trace))
        self.tests = [trace.users[at][0] for at in thresholds(trace)]
        self._evaluation = Evaluation(trace.rules.only(trace.aim.reads), trace.facts)
        self.cuts = [SoftCut.of(trace.parts[at], self._evaluation) for at in self.tests]
        self.sizes = len(self.weights), len(self.cuts), len(features)
        moving = {*self.weights, *self.tests}
        self._steps: list[int] = []
        for at, part in enumerate(trace.parts):
            # A comparison sees its measure as the owner gave it.
            is_fixed = (isinstance(part, Atom) and not isinstance(part, Name)) or getattr(part, "word", "") in CALENDAR
            if at not in moving and not is_fixed and not moving.isdisjoint(trace.inputs[at]):
                self._steps.append(at)
            if at == linked or self._steps[-1:] == [at]:
                moving.add(at)
        self._fixed = {one for at in self._steps for one in trace.inputs[at]} | {trace.top, linked or 0, *self.weights}
        self._fixed -= {*self._steps, *self.tests}

    def batch(self, rows: slice, device: torch.device) -> Batch:
        trace, facts, evaluation = self.trace, self.trace.facts, self._evaluation

        def tensor(values: np.ndarray) -> Tensor:
            return torch.tensor(values[..., rows].astype(np.float32), device=device)

        numbers, truths = {}, {}
        for at in self._fixed:
            if isinstance(trace.values[at], np.ndarray):
                numbers[at] = Measured.of(tensor(trace.values[at]))
            else:
                for side in (True, False):
                    truths[at, side] = tensor(unpack(facts.side(trace.values[at], side), facts.rows))
        distances = np.array([cut.distances(evaluation) for cut in self.cuts]).reshape(-1, facts.rows)
        known = np.array([evaluation.truth_values(cut.condition, -1) >= 0 for cut in self.cuts]).reshape(-1, facts.rows)
        return Batch(numbers, truths, tensor(distances), tensor(known), tensor(self.features))

    def output(self, moves: Tensor, shifts: Tensor, inflow: Tensor, batch: Batch) -> Tensor:
        """With each weight moved, each cut shifted toward holding on fewer rows, and the new links' inflow."""
        trace, numbers, truths = self.trace, dict(batch.numbers), dict(batch.truths)
        for at, move in zip(self.weights, moves.unbind(), strict=True):
            numbers[at] = Measured(numbers[at].values + move, numbers[at].known)
        holding = _unit((batch.distances - shifts) / tuning().network.cut_width) * batch.known
        for at, holds, fails in zip(self.tests, holding.unbind(), (batch.known - holding).unbind(), strict=True):
            truths[at, True], truths[at, False] = holds, fails
        for at in sorted({*self._steps, self.linked or 0}):
            if at not in numbers and (at, True) not in truths:
                self._work_out(at, numbers, truths, inflow)
            if at == self.linked:
                numbers[at] = Measured.of(numbers[at].values + inflow, numbers[at].known)
        return numbers[trace.top].values

    def _work_out(
        self, at: int, numbers: dict[int, Measured], truths: dict[tuple[int, bool], Tensor], like: Tensor
    ) -> None:
        trace, part, inputs = self.trace, self.trace.parts[at], self.trace.inputs[at]
        if isinstance(part, Named | Definition):
            numbers[at] = numbers[inputs[0]]
        elif isinstance(part, Expression):
            tests = len(inputs) - len(part.operands)
            own = {_Input(one): numbers[one] for one in inputs[tests:]}

            def leaf(inner: Expression) -> Measured:
                # The one constant that is no input is the 0 of a `cases` without `else`.
                return own[inner] if isinstance(inner, _Input) else Measured.of(torch.zeros_like(like))

            def reached(_: Cases) -> Sequence[Tensor]:
                return list(accumulate((truths[one, True] for one in inputs[:tests]), lambda a, b: a + b - a * b))

            numbers[at] = measure(part.with_operands(list(map(_Input, inputs[tests:]))), leaf, reached)
        else:
            places = {id(trace.parts[one]): one for one in inputs}

            def truth(use: Literal) -> Tensor:
                return truths[places[id(use.atom)], use.positive]

            for side in (True, False):
                if isinstance(part, Name):
                    truths[at, side] = _gate(like, any_of([truths[one, side] for one in inputs], side))
                else:
                    gate = lower(part.body if isinstance(part, Rule) else part, side)
                    truths[at, side] = fold(gate, truth, partial(_gate, like))


def _unit(net: Tensor) -> Tensor:
    """A step, with the gradient of a sigmoid. A sigmoid's blur would be an error that other weights make up for."""
    soft = net.sigmoid()
    return (net > 0).to(net.dtype) + (soft - soft.detach())


def _gate(like: Tensor, gate: Gate[Tensor]) -> Tensor:
    if len(gate.parts) == 1 and gate.kind == "and":
        return gate.parts[0]
    net = sum((weight * part for weight, part in gate.inputs), torch.zeros_like(like)) - gate.threshold + 0.5
    return _unit(net * tuning().network.locked_weight)
