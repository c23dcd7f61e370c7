"""What RAPTURE and BANNER share: fit the strengths, grow the rules while that pays, and prune what does not."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from heapq import nlargest
from typing import NamedTuple

import numpy as np

from kbref.evaluate.bits import pack
from kbref.evaluate.evaluation import Evaluation
from kbref.evaluate.facts import Truth
from kbref.evaluate.graded import leaning
from kbref.evaluate.scores import tally_of
from kbref.logic.conditions import TRUE, All, atoms
from kbref.logic.directives import Directive
from kbref.logic.rules import NEVER, Rule, RuleBase
from kbref.objective.constraints import MOST_NEW_CONDITIONS, Constraints
from kbref.objective.objective import Objective
from kbref.objective.prices import Prices
from kbref.search.candidates import candidate_conditions
from kbref.search.growing import grow_conjunctions
from kbref.search.pool import Pool
from kbref.search.sites import PivotalRows
from kbref.search.strengths import Key, Model, key
from kbref.search.tuner import tuned_rule
from kbref.settings import tuning

MOST_ROUNDS = 20
# A fitted strength below this has faded to nothing.
FADED = 1e-5


class Amendment(NamedTuple):
    """Adds rules, the first in the place of `old` if there is one. `worth` estimates its gain beyond its `price`."""

    worth: float
    price: float
    new: tuple[Rule, ...]
    old: Key | None = None


@dataclass(frozen=True, eq=False)
class Suspect:
    """A concept that is blamed for a model's errors. `signs` says whether rules may be added for it and against it.

    In `crisp` and in the `pool`, a concept counts as true where its degree is at least one half.
    """

    head: str
    signs: tuple[int, ...]
    model: Model
    crisp: Evaluation
    pool: Pool
    constraints: Constraints

    def new_rules(self, strength: float, single: bool = False) -> Iterator[Amendment]:
        room = self.model.headroom(self.head) if strength > 0 else self.model.degrees[self.head, True]
        for worth, body in self.induced(self.model.gain(self.model.blame.degree[self.head], strength * room), single):
            price = self.pool.prices.place + self.pool.cost(body)
            yield Amendment(worth, price, (Rule(self.head, body, strength=strength),))

    def induced(self, gain: np.ndarray, single: bool) -> Iterator[tuple[float, All]]:
        """The best single condition, or the two best conjunctions, each with its gain beyond its price."""
        pivotal, prices = self.pivotal(gain), self.pool.prices
        if single or gain.clip(0).sum() >= prices.place + prices.column:
            longest, wanted = (1, 1) if single else (MOST_NEW_CONDITIONS, 2)
            for grown in grow_conjunctions(self.pool, pivotal.rows, gain, pivotal.stands_for, prices, longest)[:wanted]:
                body = tuned_rule(Rule(self.head, grown.body), list(atoms(grown.body)), pivotal, self.constraints).body
                yield float(gain @ self.crisp.holds(body)) - prices.place - self.pool.cost(body), body

    def pivotal(self, gain: np.ndarray) -> PivotalRows:
        """With strengths, every row has something at stake."""
        return PivotalRows(self.head, self.crisp, np.arange(len(gain)), gain, np.ones(len(gain)))


Amender = Callable[[Suspect], Iterable[Amendment]]


class GradedSearch:
    def __init__(self, constraints: Constraints, objective: Objective) -> None:
        self.constraints, self.objective, self.settings = constraints, objective, tuning().logic_methods
        self.given, self.dataset, self.facts = constraints.original, constraints.dataset, constraints.facts
        self.prices = Prices(self.given, self.dataset)
        conditions = candidate_conditions(self.given, self.dataset, tuning().candidates.cuts)
        self.pool = Pool.of(conditions, self.facts, self.prices)
        # The price that each added rule was admitted at, which it must still earn when the rules are pruned.
        self._paid: dict[Key, float] = {}

    def run(self, combination: str, leaky: Iterable[str], amend: Amender) -> RuleBase:
        """The `leaky` heads start with a leak for them and one against: a weak rule that always fires."""
        lines = [line for line in self.given.directives if line.word not in ("combine", "cutoff")]
        rules = self.given.with_only_directives([*lines, Directive("combine", (combination,))])
        leaks = [Rule(head, TRUE, strength=sign * self.settings.leak) for head in leaky for sign in self._signs(head)]
        model = self._model(_with_rules(rules, leaks)).fitted(self.settings.full_steps)
        for _ in range(MOST_ROUNDS):
            if (grown := self._grown(model, amend)) is None:
                break
            model = grown.fitted(self.settings.quick_steps)
        return self._with_cutoff(self._model(self._rounded(self._pruned(model))))

    def _signs(self, head: str) -> tuple[int, ...]:
        """A locked head gains no rule, and nothing may speak against a locked rule.

        A concept that a named value rests on cannot hold by degrees, and so counts as locked.
        """
        locked = [rule.locked or head in self.given.derived for rule in self.given.concepts.get(head, ())]
        return (1, -1) if not any(locked) else () if all(locked) else (1,)

    def _model(self, rules: RuleBase) -> Model:
        return Model.of(rules, self.facts, self.dataset)

    def _suspects(self, model: Model) -> Iterator[Suspect]:
        blame = {
            head: np.abs(slope).clip(0, self.settings.most_blame).sum() for head, slope in model.blame.degree.items()
        }
        heads = [head for head in blame if blame[head] and self._signs(head)]
        crisp = Evaluation(model.grading.rules, self.facts)
        crisp.concepts.update({head: Truth(pack(model.degrees[head, True] >= 0.5)) for head in blame})
        for head in nlargest(self.settings.suspects, heads, key=blame.__getitem__):
            pool = self.pool.with_concepts(crisp, [head])
            yield Suspect(head, self._signs(head), model, crisp, pool, self.constraints)

    def _grown(self, model: Model, amend: Amender) -> Model | None:
        """The model with the best amendment, and with those further ones that still pay after it."""
        offered = [amendment for suspect in self._suspects(model) for amendment in amend(suspect)]
        offered = [one for one in offered if one.worth + one.price > self.settings.least_gain]
        offered.sort(key=lambda one: -one.worth)
        # With many classes each may need its own amendment, so the best for each head is tried too.
        leaders = {one.new[0].head: one for one in reversed(offered) if one.worth > 0}
        tried = dict.fromkeys([*offered[: self.settings.amendments_tried], *leaders.values()])
        paying = {one: found for one in tried if (found := self._after(model, one))}
        grown = None
        for amendment in sorted(paying, key=lambda one: paying[one].loss + one.price):
            if found := self._after(grown, amendment) if grown else paying[amendment]:
                grown = found
                self._paid.update({key(rule): amendment.price for rule in amendment.new if not amendment.old})
        return grown

    def _after(self, model: Model, amendment: Amendment) -> Model | None:
        """The refitted model, if the amendment still applies and pays its price."""
        rules, added = model.rules, amendment.new
        if amendment.old:
            own = rules.concepts[amendment.old[0]]
            if amendment.old not in map(key, own):
                return None
            changed = [replace(rule, body=added[0].body) if key(rule) == amendment.old else rule for rule in own]
            rules, added = rules.with_concepts({amendment.old[0]: changed}), added[1:]
            if any(rule.head in rules.concepts for rule in added):
                return None
        rules = _with_rules(rules, added)
        if rules.cycles or rules == model.rules:
            return None
        found = self._model(rules).fitted(self.settings.quick_steps)
        return found if found.loss + amendment.price < model.loss else None

    def _pruned(self, model: Model) -> RuleBase:
        """Drops rules that do not pay, then puts strengths back to the owner's, the least missed first."""
        settings, given = self.settings, {key(rule): rule.strength for rule in self.given.rules}
        pinned: set[Key] = set()

        # Each of these two gives a rule's simpler strength, and the loss in nats that may be borne for it.
        def dropping(rule: Rule) -> tuple[float | None, float]:
            if key(rule) not in given and (key(rule) in self._paid or rule.body == TRUE):
                return None, self._paid.get(key(rule), self.prices.place)
            # The owner's rule, or an edited one, goes only if it has faded.
            return None, settings.faded_rule_price if abs(rule.strength) < settings.leak else -np.inf

        def restoring(rule: Rule) -> tuple[float | None, float]:
            return given.get(key(rule), 1.0 if rule.is_for else -1.0), settings.strength_price

        for simplify in (dropping, restoring):
            trials = [(rule, *simplify(rule)) for rule in model.rules.live.rules if model.may_change(rule)]
            trials = [trial for trial in trials if np.isfinite(trial[2])]
            losses = [self._with_strength(model, rule, strength).loss - price for rule, strength, price in trials]
            for index in np.argsort(losses, kind="stable"):
                rule, strength, price = trials[index]
                other = self._with_strength(model, rule, strength)
                if price < other.loss - model.loss < price + settings.past_refitting:
                    other = other.fitted(settings.quick_steps, {*pinned, key(rule)})
                if other.loss - model.loss <= price:
                    model = other
                    pinned.add(key(rule))
            model = model.fitted(settings.full_steps, pinned, holds_leaks=False)
        return model.rules

    def _with_strength(self, model: Model, rule: Rule, strength: float | None) -> Model:
        """Without the rule, if there is no strength."""
        own = model.rules.concepts[rule.head]
        if strength is None:
            kept = [other for other in own if key(other) != key(rule)]
            return self._model(model.rules.with_concepts({rule.head: kept}))
        sizes = np.where([key(other) == key(rule) for other in own], abs(strength), model.sizes[rule.head])
        return replace(model, sizes={**model.sizes, rule.head: sizes})

    def _rounded(self, rules: RuleBase) -> RuleBase:
        """Two digits for each fitted strength. A concept that nothing uses any more is as the owner had it."""
        given, as_given = self.given.concepts, set(self.given.rules)

        def rounded(rule: Rule) -> Rule:
            return rule if rule in as_given else replace(rule, strength=float(f"{rule.strength:.2g}"))

        def written(own: Iterable[Rule]) -> list[Rule]:
            return [rounded(rule) for rule in own if rule in as_given or abs(rule.strength) > FADED]

        rules = rules.with_concepts({head: written(own) for head, own in rules.concepts.items()})
        rules = rules.with_concepts({head: own for head, own in given.items() if head not in rules.live.concepts})
        kept = rules.below(given)
        return RuleBase(tuple(rule for rule in rules.rules if rule.head in kept), rules.directives, rules.values)

    def _with_cutoff(self, model: Model) -> RuleBase:
        """Likelihood knows nothing of the metric, so the cutoff is chosen by it. It moves only for a clear gain."""
        rules, objective, dataset = model.rules, self.objective, self.dataset
        versions = [rules.with_directives(line for line in self.given.directives if line.word == "cutoff")]
        versions += [rules.with_directives([Directive("cutoff", (str(at),))]) for at in self.settings.cutoffs]
        answers = [leaning(model.grades.probabilities, version).argmax(1) for version in versions]
        tallies = [tally_of(dataset, found) for found in answers]
        utilities = objective.utilities(tallies[0])

        def worth(index: int) -> float:
            by_row = utilities[dataset.labels, answers[index]] - utilities[dataset.labels, answers[0]]
            standard_error = np.sqrt(dataset.row_weights @ by_row**2)
            return objective.value(tallies[index]) - self.settings.cutoff_hurdle * standard_error

        return versions[max(range(len(versions)), key=worth)]


def _with_rules(rules: RuleBase, added: Iterable[Rule]) -> RuleBase:
    """A rule that is there already is not added again."""
    changed: dict[str, list[Rule]] = {}
    for rule in added:
        present = [other for other in rules.concepts.get(rule.head, ()) if other.locked or other.body != NEVER]
        own = changed.setdefault(rule.head, present)
        if key(rule) not in map(key, own):
            own.append(rule)
    return rules.with_concepts(changed)
