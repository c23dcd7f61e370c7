"""ASSERT's library of bugs: the edits that fit single people, grouped, and offered back to each of them."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache

from kbref.evaluate.evaluation import Evaluation
from kbref.evaluate.scores import tally_of
from kbref.logic.edits import Edit, apply_edits
from kbref.logic.likeness import likeness
from kbref.search.judge import Judge
from kbref.settings import tuning


@dataclass(frozen=True)
class Deviation:
    """One departure from the rules. `forms` has the edits that spell it, the commonest first."""

    forms: tuple[Edit, ...]
    people: tuple[int, ...]


def library(models: Sequence[Sequence[Edit]]) -> list[Deviation]:
    """From each person's edits; the most widely shared first."""
    found: dict[Hashable, dict[int, Edit]] = {}
    for person, edits in enumerate(models):
        for edit in edits:
            found.setdefault(likeness(edit), {})[person] = edit
    deviations = [
        Deviation(tuple(edit for edit, _ in Counter(own.values()).most_common()), tuple(own)) for own in found.values()
    ]
    return sorted(deviations, key=lambda deviation: -len(deviation.people))


def with_library(judge: Judge, own: Sequence[Edit], known: Sequence[Deviation], people: int) -> list[Edit]:
    """One person's edits, chosen again. The more people share a deviation, the less evidence it needs."""
    settings, constraints = tuning().logic_methods, judge.constraints
    rarity = {likeness(found.forms[0]): math.log(people / len(found.people)) for found in known}
    shared = [found for found in known[: settings.deviations_offered] if len(found.people) > 1]
    offered = list(dict.fromkeys([*(form for found in shared for form in found.forms[: settings.forms_offered]), *own]))
    prices = [
        min(settings.least_deviation_evidence + rarity[likeness(edit)], judge.prices.of(edit)) for edit in offered
    ]

    @cache
    def worth(chosen: frozenset[int]) -> float:
        edits = [offered[index] for index in sorted(chosen)]
        if _clash(edits) or (rules := apply_edits(constraints.original, edits)).cycles or not constraints.allows(edits):
            return -math.inf
        answers = Evaluation(rules.live, constraints.facts).answers
        if constraints.safeguards.breached(answers):
            return -math.inf
        value = judge.objective.value(tally_of(constraints.dataset, answers.labels))
        return judge.scale * value - sum(prices[index] for index in chosen)

    def climbed(chosen: frozenset[int]) -> frozenset[int]:
        """Adds or removes one edit at a time, while that helps."""
        while (best := max([chosen, *(chosen ^ {index} for index in range(len(offered)))], key=worth)) != chosen:
            chosen = best
        return chosen

    best = max(climbed(frozenset()), climbed(frozenset(map(offered.index, own))), key=worth)
    return [offered[index] for index in sorted(best)]


def _clash(edits: Sequence[Edit]) -> bool:
    """Whether two edits, made for different people, are one deviation or rewrite the same part of a rule."""
    parts: list[Hashable] = list(map(likeness, edits))
    for edit in edits:
        if patch := edit.patch:
            touched = [*patch.positions, *["count"] * (patch.count is not None)]
            parts += [(edit.head, edit.index, patch.path, part) for part in touched]
    return len(set(parts)) < len(parts)
