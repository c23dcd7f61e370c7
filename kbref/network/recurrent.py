"""The C-IL2P network: bipolar units, a hidden one for each rule and an output for each concept, fed back as input."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from kbref.data.dataset import Dataset
from kbref.data.table import Table
from kbref.evaluate.evaluation import Evaluation
from kbref.evaluate.facts import Facts
from kbref.logic.answers import label_probabilities
from kbref.logic.conditions import All, AtLeast, Condition, Name, signed
from kbref.logic.fold import fold
from kbref.logic.gates import Gate, Literal
from kbref.logic.rules import NEVER, Rule, RuleBase
from kbref.network.descent import ProximalAdam, descend
from kbref.search.candidates import candidate_conditions
from kbref.search.pool import truth_matrix
from kbref.settings import tuning

# A stratum is at rest once no activation moves by more than this.
SETTLED = 0.02


class Clause(NamedTuple):
    """A hidden unit. It stands for the head's rule with this index, or else for a group inside a rule."""

    head: str
    rule: int | None
    gate: Gate[Literal]
    locked: bool


class Stratum(NamedTuple):
    """The clauses and concepts of one depth, and the length of their longest cycle: 0 if they have none."""

    clauses: slice
    concepts: slice
    cycle: int


@dataclass(frozen=True, eq=False)
class Recurrent:
    """The columns of `hidden` are the `conditions`, the concepts and a constant. `open` marks those that may train.

    All weights are in multiples of `weight`, the least at which the network provably does the rules' inference.
    """

    rules: RuleBase
    conditions: Sequence[Condition]
    concepts: Sequence[str]
    clauses: Sequence[Clause]
    strata: Sequence[Stratum]
    weight: float
    hidden: Tensor
    output: Tensor
    open: Tensor
    is_soft: bool = False

    @staticmethod
    def of(rules: RuleBase, dataset: Dataset) -> "Recurrent":
        """The translation: one pass of the untrained network is one step of inference."""
        clauses = _clauses(rules)
        program = RuleBase(tuple(_as_rule(clause) for clause in clauses))
        depths, extras = program.depths, candidate_conditions(rules, dataset, tuning().network.cilp_cuts)
        clauses.sort(key=lambda clause: depths[clause.head])
        concepts = sorted(depths, key=depths.__getitem__)
        named = set(map(Name, concepts))
        own = [signed(*use) for clause in clauses for use in clause.gate.parts if use.atom not in named]
        conditions = list(dict.fromkeys([*extras, *own]))
        place = {part: at for at, part in enumerate([*conditions, *map(Name, concepts)])}
        widest = max(2, *(clause.gate.total for clause in clauses), *map(len, program.concepts.values()))
        # The least activation that counts as true.
        least = 1 - 0.5 / (widest + 1)
        weight = 2 * math.log((1 + least) / (1 - least)) / (widest * (least - 1) + least + 1)
        hidden, output = torch.zeros(len(clauses), len(place) + 1), torch.zeros(len(concepts), len(clauses) + 1)
        opened = torch.zeros_like(hidden, dtype=torch.bool)
        for row, clause in enumerate(clauses):
            for points, use in clause.gate.inputs:
                if use.atom in named:
                    hidden[row, place[use.atom]] += points if use.positive else -points
                else:
                    hidden[row, place[signed(*use)]] += points
            hidden[row, -1] = _bias(clause.gate.threshold, clause.gate.total, least)
            output[place[Name(clause.head)] - len(conditions), row] = 1
            if not clause.locked:
                lower = [place[Name(head)] for head in rules.concepts if depths[head] < depths[clause.head]]
                opened[row, [*range(len(extras)), *lower, -1]] = True
                opened[row] |= hidden[row] != 0
        output[:, -1] = _bias(1, output.sum(1), least)
        strata = [_stratum(program, clauses, depth) for depth in range(max(depths.values()) + 1)]
        return Recurrent(rules, conditions, concepts, clauses, strata, weight, hidden, output, opened)

    def read(self, table: Table) -> Tensor:
        """Conditions down and rows across: 1 where one is known to hold, else -1."""
        truth = truth_matrix(self.conditions, Evaluation(RuleBase(), Facts(table, self.rules)))
        return torch.from_numpy(truth.T * np.float32(2) - 1)

    def settle(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The activations of hidden and output units at rest. Each stratum starts from false, above settled ones."""
        count = len(self.conditions)
        from_rows = self.hidden[:, :count] @ inputs + self.hidden[:, -1:]
        hidden, settled = [], inputs[:0]
        for clauses, concepts, cycle in self.strata:
            links = self.hidden[clauses, count:-1]
            steady = from_rows[clauses] + links[:, : concepts.start] @ settled
            state = -torch.ones(concepts.stop - concepts.start, inputs.shape[1])
            for _ in range(max(1, cycle)):
                before, firing = state, self._activation(steady + links[:, concepts] @ state, cycle > 0)
                state = self._activation(
                    self.output[concepts, clauses] @ firing + self.output[concepts, -1:], cycle > 0
                )
                if (state - before).abs().max() < SETTLED:
                    break
            hidden.append(firing)
            settled = torch.cat([settled, state])
        return torch.cat(hidden), settled

    def chances(self, inputs: Tensor, classes: int) -> Tensor:
        """Labels down and rows across."""
        degrees = dict(zip(self.concepts, (self.settle(inputs)[1] + 1) / 2, strict=True))
        found = torch.stack(label_probabilities(self.rules, degrees.__getitem__))
        return pad(found, (0, 0, 0, classes - len(found)))

    def answers(self, table: Table, classes: int) -> np.ndarray:
        return self.chances(self.read(table), classes).T.numpy()

    def trained(self, dataset: Dataset) -> "Recurrent":
        """Backpropagation through the passes, under an L1 penalty for leaving the translation."""
        inputs, labels = self.read(dataset.table), torch.from_numpy(dataset.labels.astype(np.int64))[None]
        settings, weights = tuning().network, torch.tensor(dataset.row_weights, dtype=torch.float32)
        # A new link sees its input less the mean, so that it does not move the threshold.
        centres = torch.cat([inputs.mean(1), self.settle(inputs)[1].mean(1), torch.zeros(1)])
        l1 = torch.where(self.hidden == 0, settings.cilp_new_penalty, settings.cilp_own_penalty)
        l1[:, -1] = settings.cilp_own_penalty
        optimiser, rates = ProximalAdam(torch.zeros_like(self.hidden)), self.open * settings.cilp_rate

        def network(moved: Tensor) -> Recurrent:
            shift = pad(((moved * (self.hidden == 0)) @ centres)[:, None], (len(centres) - 1, 0))
            return replace(self, hidden=self.hidden + moved - shift, is_soft=True)

        def loss(moved: Tensor) -> Tensor:
            chances = network(moved).chances(inputs, len(dataset.classes)).gather(0, labels)[0]
            return -(weights @ (chances + settings.label_noise).log())

        def update(gradient: Tensor, step: int) -> None:
            optimiser.step(gradient, rates, step / settings.cilp_steps, l1 * math.sqrt(len(dataset)))

        descend(optimiser.parameters, [loss], update, range(settings.cilp_steps))
        return network(optimiser.parameters)

    def _activation(self, net: Tensor, is_cyclic: bool) -> Tensor:
        """Soft units in a cycle would talk each other into being true, so there only the gradient is soft."""
        soft = (net * tuning().network.cilp_weight / 2).tanh()
        if self.is_soft and not is_cyclic:
            return soft
        return soft + ((net * self.weight / 2).tanh() - soft).detach()


def _bias(threshold: int, total: int | Tensor, least: float) -> float | Tensor:
    """Midway between the weakest input that should turn a unit on and the strongest that should not."""
    return (1 + least) * (total + 1 - 2 * threshold) / 2


def _as_rule(clause: Clause) -> Rule:
    terms = tuple((points, signed(*use)) for points, use in clause.gate.inputs)
    return Rule(clause.head, All((AtLeast(clause.gate.threshold, terms),)))


def _clauses(rules: RuleBase) -> list[Clause]:
    """A group inside a rule becomes a concept of its own. Each unlocked head gets a spare rule, which is off."""
    clauses: list[Clause] = []

    def add(locked: bool, gate: Gate[Literal]) -> Literal:
        # No name from a file holds a null. A gate that only passes on one group needs no unit.
        if not (clauses and gate.kind == "and" and gate.parts == (Literal(Name(f"\0{len(clauses) - 1}")),)):
            gate = gate._replace(threshold=min(max(gate.threshold, 0), gate.total + 1))
            clauses.append(Clause(f"\0{len(clauses)}", None, gate, locked))
        return Literal(Name(clauses[-1].head))

    for head, own in rules.concepts.items():
        for index, rule in enumerate([*own, *[Rule(head, NEVER)] * (not rules.is_locked(head))]):
            fold(rule.gate(), lambda literal: literal, partial(add, rule.locked))
            clauses[-1] = clauses[-1]._replace(head=head, rule=index)
    return clauses


def _stratum(program: RuleBase, clauses: Sequence[Clause], depth: int) -> Stratum:
    depths = [program.depths[clause.head] for clause in clauses], sorted(program.depths.values())
    cycle = max((len(cycle) for cycle in program.cycles if program.depths[cycle[0]] == depth), default=0)
    own_clauses, own_concepts = (slice(bisect_left(found, depth), bisect_right(found, depth)) for found in depths)
    return Stratum(own_clauses, own_concepts, cycle)
