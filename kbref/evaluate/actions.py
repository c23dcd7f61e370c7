"""What a policy does, as plain data: the volume and outcome rate of each action, each rule and each move."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kbref.data.dataset import UNLABELLED, Dataset
from kbref.evaluate.bits import unpack
from kbref.evaluate.evaluation import Evaluation
from kbref.logic.rules import NEVER, Rule
from kbref.syntax.printer import format_rule


@dataclass(frozen=True, eq=False)
class Volumes:
    """One version of a policy on some rows. Each array has a line of `_sums` for each action or rule.

    A rule `fires` wherever its conditions hold, and `decides` where it is also the first to give the answer.
    """

    names: Sequence[str]
    actions: np.ndarray
    rules: Sequence[tuple[Rule, str | None]]
    fires: np.ndarray
    decides: np.ndarray

    @staticmethod
    def of(dataset: Dataset, evaluation: Evaluation) -> "Volumes":
        rules, amounts = evaluation.rules, _amounts(dataset)
        firing = [(rule, bits) for rule, bits in evaluation.firing() if rule.head in rules.live.concepts]
        by_rule = {rule: bits for rule, bits in firing if rule.body != NEVER}
        action_of = {head: label for label, head in reversed(rules.classes)}
        listed = [rule for rule in dict.fromkeys(rules.rules) if rule in by_rule]
        deciding, deciders = evaluation.deciding_rules()
        decided = _sums(amounts, deciding + 1, len(deciders) + 1)[1:]
        decides = dict(zip(reversed(deciders), decided[::-1], strict=True))
        return Volumes(
            _names(dataset),
            _sums(amounts, numbered_answers(dataset, evaluation), len(dataset.actions))[list(dataset.actions)],
            [(rule, action_of.get(rule.head)) for rule in listed],
            np.array([amounts @ unpack(by_rule[rule], len(dataset)) for rule in listed]),
            np.array([decides.get(rule, np.zeros(len(amounts))) for rule in listed]),
        )

    def __add__(self, other: "Volumes") -> "Volumes":
        sums = {name: getattr(self, name) + getattr(other, name) for name in ("actions", "fires", "decides")}
        return replace(self, **sums)

    def as_json(self) -> dict[str, Any]:
        whole = self.actions.sum(0)
        return {
            "actions": _by_action(self.names, self.actions),
            "rules": [
                {"head": rule.head, "id": rule.id, "rule": format_rule(rule, wrap=False), "action": action}
                | _volume(fires, whole)
                | {"decides": None if action is None else _volume(decides, whole)}
                for (rule, action), fires, decides in zip(self.rules, self.fires, self.decides, strict=True)
            ],
        }


def numbered_answers(dataset: Dataset, evaluation: Evaluation) -> np.ndarray:
    """As indexes into the dataset's classes, which may come from another version of the rules."""
    return np.array([dataset.classes.index(label) for label in evaluation.rules.labels])[evaluation.answers.labels]


def rules_compared(dataset: Dataset, given: Evaluation, revised: Evaluation) -> dict[str, Any]:
    """Two versions by action and by rule, and the moves between them."""
    return {
        "risk": dataset.classes[dataset.risk],
        "given": Volumes.of(dataset, given).as_json(),
        "revised": Volumes.of(dataset, revised).as_json(),
        "moves": moves(dataset, numbered_answers(dataset, given), numbered_answers(dataset, revised)),
    }


def answers_compared(dataset: Dataset, given: np.ndarray, revised: np.ndarray) -> dict[str, Any]:
    """The same without the rules, for answers that several fits gave."""
    amounts, order = _amounts(dataset), list(dataset.actions)
    sides = {
        side: {"actions": _by_action(_names(dataset), _sums(amounts, answers, len(order))[order])}
        for side, answers in (("given", given), ("revised", revised))
    }
    return {"risk": dataset.classes[dataset.risk], **sides, "moves": moves(dataset, given, revised)}


def moves(dataset: Dataset, old: np.ndarray, new: np.ndarray) -> list[dict[str, Any]]:
    """The rows that go from one action to another, for each pair that has any."""
    count = len(dataset.actions)
    sums = _sums(_amounts(dataset), old.astype(np.intp) * count + new, count**2)
    return [
        {"from": dataset.classes[start], "to": dataset.classes[end]} | _volume(sums[start * count + end], sums.sum(0))
        for start in dataset.actions
        for end in dataset.actions
        if start != end and sums[start * count + end, 0]
    ]


def _names(dataset: Dataset) -> list[str]:
    return [dataset.classes[index] for index in dataset.actions]


def _amounts(dataset: Dataset) -> np.ndarray:
    """Rows across. Down: 1, whether it has an outcome, and whether that is the risk; then the same by weight."""
    plain = np.array([np.ones(len(dataset)), dataset.labels != UNLABELLED, dataset.labels == dataset.risk])
    return np.vstack([plain, plain * dataset.row_weights])


def _sums(amounts: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    return np.array([np.bincount(groups, line, count) for line in amounts]).T


def _by_action(names: Sequence[str], sums: np.ndarray) -> list[dict[str, Any]]:
    return [{"action": name} | _volume(own, sums.sum(0)) for name, own in zip(names, sums, strict=True)]


def _volume(sums: np.ndarray, whole: np.ndarray) -> dict[str, Any]:
    """Counts are of plain rows. The share and the outcome rate go by their weights."""
    rows, known, cases, weight, known_weight, case_weight = map(float, sums)
    return {
        "rows": int(rows),
        "share": weight / float(whole[3] or 1),
        "with_outcome": int(known),
        "cases": int(cases),
        "rate": case_weight / known_weight if known_weight else None,
    }


def marked_rules(found: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """From `rules_compared`, the rules of both versions by head, marked "-" if gone, "+" if new, and else " "."""
    given, revised = ({rule["rule"]: rule for rule in found[side]["rules"]} for side in ("given", "revised"))
    marked = [("-", rule) for text, rule in given.items() if text not in revised]
    marked += [(" " if text in given else "+", rule) for text, rule in revised.items()]
    heads = list(dict.fromkeys(rule["head"] for rule in (*revised.values(), *given.values())))
    return sorted(marked, key=lambda pair: heads.index(pair[1]["head"]))
