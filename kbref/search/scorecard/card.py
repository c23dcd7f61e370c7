"""From the chosen conditions to a sum of `cases`: their last cuts, their whole points, and their order."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kbref.evaluate.evaluation import Evaluation
from kbref.logic.conditions import Compare, Condition, OneOf, as_cut
from kbref.logic.expressions import Expression, Number
from kbref.logic.values import Addend, Branch, Cases, sum_of
from kbref.search.cuts import best_cut, constant
from kbref.search.scorecard.logistic import Labels, Posterior
from kbref.search.scorecard.options import Option
from kbref.search.scorecard.scope import Scope
from kbref.search.scorecard.selection import positive_fit
from kbref.settings import tuning

SMALL_COUNT = 10


class Step(NamedTuple):
    """A tier, and the points that it adds to those of the next wider one."""

    option: Option
    points: float


def with_best_cuts(
    chosen: Sequence[Option],
    offered: Sequence[Option],
    scope: Scope,
    rows: Evaluation,
    labels: Labels,
    tolerance: float,
) -> list[Option]:
    """Each cut moves off the grid where the rows call for it, and to the owner's own where they cannot tell."""
    kept, fitted = positive_fit(truth_of(chosen, rows), range(len(chosen)), labels)
    found, indifference = [chosen[at] for at in kept], tuning().candidates.indifference
    odds = fitted.weights[0] + fitted.weights[1:] @ truth_of(found, rows)
    for at, (option, weight) in enumerate(zip(found, fitted.weights[1:], strict=True)):
        if not (cut := as_cut(scope.leanings.plain(option.condition))):
            continue
        rest = odds - weight * rows.holds(option.condition)
        gains = labels.losses(rest) - labels.losses(rest + weight)
        bonuses = {option: -indifference}
        operator = ">" if cut[1][0] == ">" else "<="
        if (
            best := best_cut(
                rows.facts.values(cut[0]), gains * max(1, indifference / tolerance), operator, scope.bounds(cut[0])
            )
        ) is not None:
            moved = Compare(cut[0], operator, constant(best, cut[0], rows.facts.table))
            if scope.allows(moved, False):
                bonuses[option._replace(condition=moved, is_owners=False)] = 0
        own = (other for other in offered if other.is_owners and other.item == option.item)
        bonuses |= {other: indifference for other in own if other == option or other not in found}
        found[at] = max(bonuses, key=lambda other: gains @ rows.holds(other.condition) + bonuses[other])
        odds = rest + weight * rows.holds(found[at].condition)
    return list(dict.fromkeys(found))


def card(chosen: Sequence[Option], scope: Scope, rows: Evaluation, labels: Labels, tolerance: float) -> Expression:
    """`tolerance` is what smaller points may lose, in nats."""
    kept, fitted = positive_fit(truth_of(chosen, rows), range(len(chosen)), labels)
    found = [chosen[at] for at in kept]
    tiers = np.array([[one.item == item for one in found] for item in dict.fromkeys(one.item for one in found)])
    points = _whole_points(fitted, tiers, tolerance)
    items = [[Step(found[at], points[at]) for at in np.flatnonzero(marks & (points > 0))] for marks in tiers]
    return sum_of(Addend("+", _cases(steps, scope, rows)) for steps in _in_order(list(filter(None, items)), scope))


def truth_of(offered: Sequence[Option], rows: Evaluation) -> np.ndarray:
    lines = [rows.holds(option.condition) for option in offered]
    return np.array(lines, np.float32).reshape(len(lines), rows.facts.rows)


def _in_order(items: Sequence[list[Step]], scope: Scope) -> list[list[Step]]:
    """The owner's conditions, new ones on the owner's columns, and then new columns; within each, most points first.

    Items on the same columns stay together.
    """

    def rank(steps: Sequence[Step]) -> tuple[bool, bool, float]:
        is_owners = any(step.option.is_owners for step in steps)
        return not is_owners, scope.is_new(steps[0].option.condition), -sum(step.points for step in steps)

    groups: dict[frozenset[str], list[list[Step]]] = {}
    for steps in sorted(items, key=rank):
        groups.setdefault(frozenset(scope.columns(steps[0].option.condition)), []).append(steps)
    return [steps for group in groups.values() for steps in group]


def _cases(steps: Sequence[Step], scope: Scope, rows: Evaluation) -> Cases:
    """The narrowest tier comes first, and has the points of the wider ones too. A value is listed once."""
    points, listed, branches = sum(step.points for step in steps), set[str](), []
    operators = {cut[1] for step in steps if (cut := as_cut(scope.leanings.plain(step.option.condition)))}
    for option, more in sorted(steps, key=lambda step: rows.holds(step.option.condition).sum()):
        condition = option.condition
        if isinstance(condition, OneOf) and (new := tuple(one for one in condition.values if one not in listed)):
            condition = replace(condition, values=new)
            listed.update(new)
        elif len(operators) > 1 and not option.is_owners:
            condition = _respelled(condition, scope, rows)
        branches.append(Branch(condition, Number(float(points))))
        points -= more
    return Cases(tuple(branches))


def _respelled(condition: Condition, scope: Scope, rows: Evaluation) -> Condition:
    """Beside the owner's `nodes >= 1`, a small count reads better as `nodes >= 2` than as `nodes > 1`."""
    cut = as_cut(condition)
    if not cut or cut[1] not in (">", "<=") or cut[2].value not in range(SMALL_COUNT):
        return condition
    after = constant(cut[2].value + 1, cut[0], rows.facts.table)
    other = Compare(cut[0], ">=" if cut[1] == ">" else "<", after)
    is_count = not np.nansum(rows.facts.values(cut[0]) % 1) and after.value > cut[2].value
    return other if is_count and after.value <= scope.bounds(cut[0])[1] else condition


def _whole_points(fitted: Posterior, tiers: np.ndarray, tolerance: float) -> np.ndarray:
    """`tiers` has a line for each item, which marks its conditions."""
    weights, full = fitted.weights[1:], fitted.curvature
    curvature = full[1:, 1:] - np.outer(full[0, 1:], full[0, 1:]) / full[0, 0]
    steps = np.vstack([np.zeros(len(weights)), np.eye(len(weights)), -np.eye(len(weights))])

    def gains(points: np.ndarray) -> np.ndarray:
        """Of each line of points, at its best slope."""
        return (points @ curvature @ weights) ** 2 / np.maximum((points @ curvature * points).sum(1), 1e-12) / 2

    found = []
    for top in np.arange(1, tuning().scorecard.most_points + 0.1, 0.25):
        points = np.round(weights * top / (tiers @ weights).max())
        if (most := max((tiers @ points).max(), 1)) > tuning().scorecard.most_points:
            continue
        while True:
            near = points + steps
            near = near[(near.min(1) >= 0) & ((near @ tiers.T).max(1) <= most)]
            if (rises := gains(near)).max() <= rises[0] * (1 + 1e-9):
                break
            points = near[rises.argmax()]
        found.append((rises[0], points))
    needed = max(gain for gain, _ in found) - tolerance
    return min((points for gain, points in found if gain >= needed), key=np.sum)
