"""Fit the strengths of rules to the labels, by backpropagation through their graded meaning."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import Bounds, minimize

from kbref.data.dataset import Dataset
from kbref.evaluate.facts import Facts
from kbref.evaluate.graded import Grades, Grading, Junction
from kbref.logic.conditions import TRUE, All
from kbref.logic.fold import Side
from kbref.logic.gates import lower_group
from kbref.logic.rules import NEVER, Rule, RuleBase
from kbref.settings import tuning

# Strengths stay above zero, so that a rule against its head keeps its sign.
WEAKEST = 1e-6
# What tells one rule from another while its strength changes.
Key = tuple[str, All, bool, bool]


def key(rule: Rule) -> Key:
    return rule.head, rule.body, rule.is_for, rule.locked


@dataclass(frozen=True, eq=False)
class Slopes:
    """By head, how each row's log-likelihood changes with the head's degree and with each rule's body.

    `sizes` has the slope in the size of each rule's strength, summed over the rows.
    """

    degree: Mapping[str, np.ndarray]
    bodies: Mapping[str, np.ndarray]
    sizes: Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Model:
    """Rules with strengths on the labelled rows. `sizes` stands in for the strengths while they are being fitted."""

    grading: Grading
    dataset: Dataset
    sizes: Mapping[str, np.ndarray]

    @staticmethod
    def of(rules: RuleBase, facts: Facts, dataset: Dataset) -> "Model":
        sizes = {head: np.array([abs(rule.strength) for rule in own]) for head, own in rules.concepts.items()}
        return Model(Grading(rules, facts, doubts=False), dataset, sizes)

    @cached_property
    def rules(self) -> RuleBase:
        rules = self.grading.rules
        return rules.with_concepts(
            {
                head: [
                    replace(rule, strength=float(size if rule.is_for else -size))
                    for rule, size in zip(own, self.sizes[head], strict=True)
                ]
                for head, own in rules.concepts.items()
            }
        )

    @cached_property
    def grades(self) -> Grades:
        return self.grading.run(self.sizes)

    @cached_property
    def loss(self) -> float:
        """Minus the log-likelihood, in nats."""
        return -float(self.dataset.row_weights @ np.log(self._chance))

    def may_change(self, rule: Rule) -> bool:
        return not (rule.locked or rule.body == NEVER or rule.head in self.grading.rules.derived)

    def fitted(self, steps: int, pinned: Collection[Key] = (), holds_leaks: bool = True) -> "Model":
        """With the best strengths for all rules but the locked and the `pinned` ones. Leaks may be held weak."""
        heads = list(dict.fromkeys(head for head, _ in self.grading.bodies))
        rules = [rule for head in heads for rule in self.grading.rules.concepts[head]]
        free = np.array([self.may_change(rule) and key(rule) not in pinned for rule in rules])
        start = np.concatenate([self.sizes[head] for head in heads])
        ends = np.cumsum([len(self.sizes[head]) for head in heads])[:-1]
        # L-BFGS first takes a step of length 1, which would jump to the bounds. So it works in smaller units.
        unit = 0.05

        def at(point: np.ndarray) -> Model:
            flat = start.copy()
            flat[free] = (point * unit).clip(WEAKEST, 1)
            return replace(self, sizes={**self.sizes, **dict(zip(heads, np.split(flat, ends), strict=True))})

        def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
            model = at(point)
            slopes = model.slopes(secant=False).sizes
            return model.loss, -unit * np.concatenate([slopes[head] for head in heads])[free]

        if not free.any():
            return self
        is_leak = [rule.body == TRUE and rule.head not in self.grading.rules.answer_heads for rule in rules]
        widest = np.maximum(start, tuning().logic_methods.widest_leak if holds_leaks else 1)
        bounds = Bounds(WEAKEST / unit, np.where(is_leak, widest, 1)[free] / unit)
        options = {"maxiter": steps, "maxfun": steps + 5, "ftol": 1e-3 / steps}
        # Not the networks' Adam: for as many gradients it gains 4 to 17% less here, and torch takes 1.3 s to load.
        found = minimize(
            loss_and_gradient, start[free] / unit, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        return min(at(found.x), self, key=lambda model: model.loss)

    @cached_property
    def blame(self) -> Slopes:
        """Slopes between a degree of 0 and of 1. Unlike the gradient, they reach every input of a minimum."""
        return self.slopes(secant=True)

    def gain(self, slope: np.ndarray, change: np.ndarray) -> np.ndarray:
        """What each row gains, in nats, by a change to a degree. Its likelihood is near linear in any one degree."""
        return self.dataset.row_weights * np.log(np.maximum(1 + slope * change, tuning().logic_methods.least_chance))

    @cached_property
    def degrees(self) -> Mapping[Side, np.ndarray]:
        """Both sides of each concept, one taken as the other's complement where the answers do not need it."""
        found = self.grades.degrees
        return {(head, not positive): 1 - degree for (head, positive), degree in found.items()} | dict(found)

    def degree_of(self, body: All) -> np.ndarray:
        return Junction.of(lower_group(body), self.grading.rules, self.grading.facts).degree(self.degrees)

    def headroom(self, head: str) -> np.ndarray:
        """How far one more rule for this head could raise its degree."""
        firing = self.grades.firing.get((head, True), self.grades.firing.get((head, False)))
        return (1 - self.sizes[head][:, None] * firing).prod(0)

    @cached_property
    def _matches(self) -> np.ndarray:
        """For each class line and the default, the rows with its label."""
        rules = self.grading.rules
        lines = [*(label for label, _ in rules.classes), str(rules.default)]
        return np.array([rules.labels.index(label) for label in lines])[:, None] == self.dataset.labels

    @cached_property
    def _chance(self) -> np.ndarray:
        least = tuning().logic_methods.least_chance
        return least + (1 - least) * (self.grades.chances * self._matches).sum(0)

    def slopes(self, secant: bool) -> Slopes:
        """Backpropagates from the class lines down through the concepts."""
        rules, grades = self.grading.rules, self.grades
        flowing: dict[Side, np.ndarray] = defaultdict(lambda: np.zeros(len(self.dataset)))
        # `reached` is the chance that no earlier class line holds, and `later` that the later ones give the label.
        reached, later = np.cumsum(grades.chances[::-1], 0)[::-1], self._matches[-1].astype(float)
        for line, (_, head) in reversed(list(enumerate(rules.classes))):
            better = self._matches[line] - later
            flowing[head, True] += reached[line] * better * (1 - tuning().logic_methods.least_chance) / self._chance
            later = later + grades.degrees[head, True] * better
        degree: dict[str, np.ndarray] = {}
        bodies: dict[str, np.ndarray] = {}
        sizes: dict[str, np.ndarray] = {}
        for (head, positive), junctions in reversed(self.grading.bodies.items()):
            slope, firing = flowing[head, positive] * (1 if positive else -1), grades.firing[head, positive]
            is_for = np.array([rule.is_for for rule in rules.concepts[head]])
            # A head's degree is (1 - the product of `silent` for it) times the product of `silent` against it.
            silent = 1 - self.sizes[head][:, None] * firing
            in_effect = np.empty_like(silent)
            in_effect[is_for] = _products_of_others(silent[is_for]) * (slope * silent[~is_for].prod(0))
            in_effect[~is_for] = _products_of_others(silent[~is_for]) * (slope * (silent[is_for].prod(0) - 1))
            in_body = in_effect * self.sizes[head][:, None]
            degree[head], bodies[head] = degree.get(head, 0) + slope, bodies.get(head, 0) + in_body
            sizes[head] = sizes.get(head, 0) + (in_effect * firing) @ self.dataset.row_weights
            for junction, own, sign in zip(junctions, in_body, is_for == positive, strict=True):
                if junction.parts:
                    _pass_down(junction, own if sign else -own, grades.degrees, flowing, secant)
        return Slopes(degree, bodies, sizes)


def _pass_down(
    junction: Junction, slope: np.ndarray, degrees: Mapping[Side, np.ndarray], to: dict[Side, np.ndarray], secant: bool
) -> None:
    """Adds to `to` the slope in each concept under a junction, found by turning that input off and then on.

    Under noisy-OR a junction is linear in each input. Under certainty factors it follows the input between the two.
    """
    inputs = junction.inputs(degrees)
    for at, part in enumerate(junction.parts):
        off, on = (junction.combined([*inputs[:at], np.full(len(slope), end), *inputs[at + 1 :]]) for end in (0.0, 1.0))
        own = slope * (
            on - off if secant or junction.independent else (off <= inputs[at]) & (inputs[at] <= on) & (off < on)
        )
        if isinstance(part, Junction):
            _pass_down(part, own, degrees, to, secant)
        else:
            to[part] += own


def _products_of_others(factors: np.ndarray) -> np.ndarray:
    """For each line of factors, the product of all the other lines."""
    factors = np.maximum(factors, 1e-12)
    return factors.prod(0) / factors
