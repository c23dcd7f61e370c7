"""The probability, or the fuzzy truth, of some gates."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import final

import torch
from torch import Tensor, nn

from kbref.errors import InputError, suggestion
from kbref.logic.columns import folded
from kbref.logic.conditions import COMPARISONS, Atom, Compare
from kbref.logic.gates import Node
from kbref.losses.circuit import Circuit
from kbref.losses.formula import Formula
from kbref.losses.gates import T_NORMS, Gates
from kbref.losses.inputs import ModelOutputs
from kbref.losses.numbers import Numbers
from kbref.network.arithmetic import Measured

# The gap between a comparison's sides that adds 1 to its logit: one for all, or one for each column or named value.
Softness = float | Mapping[str, float]


@final
class Truths(nn.Module):
    """From (names, rows) to (goals, rows). Conditions on numbers are worked out first, and become further columns."""

    chosen: Tensor
    is_number: Tensor

    def __init__(
        self, inputs: ModelOutputs, logic: str, logits: bool, softness: Softness, seconds: float, goals: Sequence[Node]
    ) -> None:
        super().__init__()
        formula = Formula.of(inputs.document.rules, goals, inputs)
        self.logits = logits
        self.atoms = list(dict.fromkeys(leaf.atom for leaf in formula.leaves if leaf.atom not in inputs.columns))
        self.widths = _widths(self.atoms, softness, [*inputs.names, *inputs.document.rules.definitions])
        branches = partial(Truths, inputs, logic, logits, softness, seconds)
        self.numbers = Numbers(inputs.document, self.atoms, inputs.names, branches, inputs.numbers if logits else None)
        is_number = torch.tensor([at in inputs.numbers for at in range(len(inputs.names))])
        self.register_buffer("is_number", is_number[:, None] if inputs.numbers else None, persistent=False)
        inputs = inputs.plus(self.atoms)
        self.register_buffer("chosen", inputs.choice_matrix().any(dim=0)[:, None], persistent=False)
        if logic == "exact":
            self.body: Circuit | Gates = Circuit(formula, inputs, seconds)
        else:
            reads = [column + (0 if same else len(inputs.names)) for column, same in map(inputs.side, formula.leaves)]
            self.body = Gates(formula, T_NORMS[logic], 2 * len(inputs.names), reads)

    def forward(self, given: Tensor, log: bool = False) -> Tensor:
        columns = given if self.is_number is None else given.masked_fill(self.is_number, 0.5)
        if self.atoms:
            computed = torch.stack(list(map(_logit, self.atoms, self.numbers(given), self.widths)))
            columns = torch.cat([columns, computed if self.logits else computed.sigmoid()])
        if isinstance(self.body, Circuit):
            with torch.autocast(columns.device.type, enabled=False):
                return self.body(columns, self.logits, log)
        if self.logits:
            columns = torch.where(self.chosen, columns.clamp(max=0).exp(), columns.sigmoid())
        truths = self.body(torch.cat([columns, 1 - columns]))
        return truths.clamp(min=torch.finfo(truths.dtype).tiny).log() if log else truths


def _logit(atom: Atom, measures: Sequence[Measured], width: float) -> Tensor:
    """Of `missing`, or of a comparison by > or >=."""
    left, right = measures[0].values, measures[-1].values
    if isinstance(atom, Compare) and width:
        return (left - right).nan_to_num() / width
    holds = COMPARISONS[atom.operator](left, right) if isinstance(atom, Compare) else ~measures[0].known
    return torch.where(holds, torch.inf, -torch.inf).to(left)


def _widths(atoms: Sequence[Atom], softness: Softness, names: Sequence[str]) -> list[float]:
    named = softness if isinstance(softness, Mapping) else dict.fromkeys(names, softness)
    for name, width in named.items():
        if name not in names:
            raise InputError(f"softness is given for {name!r}, which is not among the names{suggestion(name, names)}")
        if not 0 <= width < torch.inf:
            raise InputError(f"softness must be a finite number of at least 0, not {width}")
    by_fold = {folded(name): width for name, width in named.items()}
    return [max((by_fold.get(folded(name), 0.0) for name in atom.reads), default=0.0) for atom in atoms]
