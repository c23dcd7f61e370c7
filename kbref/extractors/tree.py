"""TREPAN: a decision tree with M-of-N splits, grown best first on a model's answers, and written as rules."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from kbref.evaluate.evaluation import Evaluation
from kbref.logic.conditions import All, AtLeast, Condition, Lacking, Missing, Name, Not, atoms, conjunction, negation
from kbref.logic.expressions import Named
from kbref.logic.naming import name_for
from kbref.logic.rules import Rule, RuleBase
from kbref.logic.tidy import tidy_rule
from kbref.network.distillation import DistillationSet
from kbref.objective.constraints import Constraints
from kbref.objective.prices import Prices
from kbref.search.candidates import candidate_conditions, letter_classes
from kbref.search.pool import truth_matrix, usable_concepts, with_negations
from kbref.settings import tuning

if TYPE_CHECKING:
    from kbref.network.model import Network


@dataclass(eq=False)
class TreeNode:
    """`path` holds on the node's rows. `values` is what each answer is worth there, per row of the whole set."""

    path: tuple[Condition, ...]
    values: np.ndarray
    regret: float
    test: Condition | None = None
    children: list["TreeNode"] = field(default_factory=list)


def extract(network: "Network | None", distilled: DistillationSet, constraints: Constraints) -> RuleBase:
    """The network is asked only through the distillation set. Class heads get new rules; their locked ones stay."""
    grower, settings = _Grower(distilled, constraints), tuning().extraction
    root = grower.node(())
    leaves = [root]
    for _ in range(settings.tree_splits * max(1, len(constraints.original.labels) // 4)):
        if not leaves or (leaf := max(leaves, key=lambda node: node.regret)).regret < settings.split_gain:
            break
        leaves.remove(leaf)
        leaf.test = grower.best_test(leaf.path)
        if leaf.test is not None:
            leaf.children = [grower.node((*leaf.path, side)) for side in (leaf.test, negation(leaf.test))]
            leaves += leaf.children
    _prune(root)
    return _as_rules(root, constraints)


class _Grower:
    def __init__(self, distilled: DistillationSet, constraints: Constraints) -> None:
        self.distilled, self.rules = distilled, constraints.original
        self.evaluation = Evaluation.of(self.rules.live, distilled.dataset.table)
        rules = self.rules.live
        found = candidate_conditions(rules, constraints.dataset, tuning().extraction.cuts)
        found += map(Name, usable_concepts(rules, rules.answer_heads, Prices(rules, constraints.dataset)))
        own = dict.fromkeys(atom for rule in rules.rules for atom in rule.atoms if not isinstance(atom, Name))
        found += [atom for atom in own if set(rules.columns_of(atom)) <= set(constraints.dataset.usable)]
        found += letter_classes(found, "RY")
        # A row must go one way or the other, so a test must be decided on every row.
        decided = (self._decided(side) for side in with_negations(dict.fromkeys(found)))
        self.conditions = list(dict.fromkeys(filter(None, decided)))
        answerable = {label for label, head in rules.classes if not rules.is_locked(head)} | {rules.default}
        self.barred = np.array([0 if label in answerable else -np.inf for label in distilled.dataset.classes])

    def node(self, path: tuple[Condition, ...]) -> TreeNode:
        values = self.distilled.values[self.evaluation.holds(conjunction(path))] / len(self.distilled.values)
        totals = values.sum(0) + self.barred
        return TreeNode(path, totals, float((values + self.barred).max(1).sum() - totals.max()))

    def best_test(self, path: tuple[Condition, ...]) -> Condition | None:
        """Hill-climbs from the best single condition, adding a member to the set or to the set and the count."""
        settings = tuning().extraction
        distilled = self.distilled.topped_up(self.evaluation.holds(conjunction(path)), settings.tree_sample)
        evaluation = Evaluation.of(self.rules.live, distilled.dataset.table)
        rows = np.flatnonzero(evaluation.holds(conjunction(path)))
        truth = truth_matrix(self.conditions, evaluation)[rows].astype(np.float32)
        labels, weights = distilled.dataset.labels[rows], distilled.dataset.row_weights[rows]
        mass = np.eye(len(self.barred), dtype=np.float32)[labels] * weights[:, None]
        members: list[int] = []
        score, count, best = np.zeros(len(rows), np.float32), 1, 1e-6
        while len(members) < settings.tree_members and len(self.conditions):
            bars = (count, count + 1) if members else (1,)
            passing = (mass[score >= bar].sum(0) + ((mass.T * (score == bar - 1)) @ truth).T for bar in bars)
            gains = np.array([_gain(inside, mass.sum(0)) for inside in passing])
            gains[:, members] = 0
            step, member = np.unravel_index(gains.argmax(), gains.shape)
            if gains.max() <= best * (1 + settings.member_gain):
                break
            members.append(int(member))
            score, count, best = score + truth[:, member], bars[step], gains.max()
        if len(members) < 2:
            return self.conditions[members[0]] if members else None
        chosen = [self.conditions[member] for member in members]
        if sum(isinstance(member, Not) for member in chosen) > len(chosen) / 2:
            # The same split with its sides swapped reads better.
            chosen, count = [negation(member) for member in chosen], len(chosen) - count + 1
        return AtLeast(count, tuple((1, member) for member in chosen))

    def _decided(self, test: Condition) -> Condition | None:
        """The test, made false where it is unknown; None where that cannot be written."""
        values = [Lacking(Named(name)) for atom in atoms(test) for name in atom.reads if name in self.rules.definitions]
        cells = [Missing(name) for atom in atoms(test) for name in self.rules.columns_of(atom)]
        guarded = [conjunction([*map(Not, dict.fromkeys(gaps)), test]) for gaps in (values, cells) if gaps]
        holds = self.evaluation.holds
        return next((form for form in (test, *guarded) if (holds(form) | holds(form, positive=False)).all()), None)


def _gain(inside: np.ndarray, total: np.ndarray) -> np.ndarray:
    """The information gain of each split, from the class masses on its yes side."""

    def entropy(masses: np.ndarray) -> np.ndarray:
        masses = masses.clip(1e-9)
        return -(masses * np.log(masses / masses.sum(-1, keepdims=True))).sum(-1)

    return entropy(total) - entropy(inside) - entropy(total - inside)


def _prune(node: TreeNode) -> float:
    """Cuts the splits that do not pay, and returns the subtree's value less their price."""
    grown = sum(map(_prune, node.children)) - tuning().extraction.split_gain
    if node.children and grown > node.values.max():
        return grown
    node.test, node.children = None, []
    return float(node.values.max())


def _nodes(node: TreeNode) -> Iterator[TreeNode]:
    yield node
    for child in node.children:
        yield from _nodes(child)


def _unguarded(test: Condition) -> Condition:
    """Without the guards against missing values, which would only mislead in a name."""
    if isinstance(test, Not) and isinstance(test.inner, All):
        return negation(test.inner.members[-1])
    return test.members[-1] if isinstance(test, All) else test


def _as_rules(root: TreeNode, constraints: Constraints) -> RuleBase:
    """A rule for each leaf that does not give the default, and a named concept for each M-of-N split."""
    rules = constraints.original
    names: dict[Condition, Condition] = {}
    for node in _nodes(root):
        if isinstance(node.test, AtLeast) and node.test not in names:
            joiner = "or" if node.test.count == 1 else "and"
            members = [_unguarded(member) for member in node.test.members]
            name = name_for(members, joiner, rules, constraints.dataset.table.names)
            rules = rules.with_concepts({name: [tidy_rule(Rule(name, conjunction([node.test])))]})
            names |= {node.test: Name(name), negation(node.test): Not(Name(name))}
    heads = {label: head for label, head in reversed(rules.classes) if not rules.is_locked(head)}
    written = {head: [rule for rule in rules.concepts[head] if rule.locked] for head in rules.answer_heads}
    for leaf in _nodes(root):
        label = constraints.dataset.classes[int(leaf.values.argmax())]
        if not leaf.children and label != rules.default:
            body = conjunction(names.get(side, side) for side in leaf.path)
            written[heads[label]].append(tidy_rule(Rule(heads[label], body)))
    return rules.with_concepts(written)
