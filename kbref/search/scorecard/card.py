"""From the chosen conditions to a sum of `cases`: their last cuts, their whole points, and their order."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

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


def card(chosen: Sequence[Option], rows: Evaluation, labels: Labels, tolerance: float) -> Expression:
    """The items with most points come first. `tolerance` is what smaller points may lose, in nats."""
    kept, fitted = positive_fit(truth_of(chosen, rows), range(len(chosen)), labels)
    found = [chosen[at] for at in kept]
    tiers = np.array([[one.item == item for one in found] for item in dict.fromkeys(one.item for one in found)])
    points = _whole_points(fitted, tiers, tolerance)
    items = []
    for marks in sorted(tiers, key=lambda marks: -points[marks].sum()):
        steps = [(found[at].condition, points[at]) for at in np.flatnonzero(marks & (points > 0))]
        if steps:
            items.append(Cases(tuple(_branches(sorted(steps, key=lambda step: rows.holds(step[0]).sum())))))
    return sum_of(Addend("+", item) for item in items)


def truth_of(offered: Sequence[Option], rows: Evaluation) -> np.ndarray:
    lines = [rows.holds(option.condition) for option in offered]
    return np.array(lines, np.float32).reshape(len(lines), rows.facts.rows)


def _branches(steps: Sequence[tuple[Condition, float]]) -> Iterator[Branch]:
    """The narrowest tier comes first, and has the points of the wider ones too. A value is listed once."""
    points, listed = sum(step for _, step in steps), set[str]()
    for condition, step in steps:
        if isinstance(condition, OneOf) and (new := tuple(one for one in condition.values if one not in listed)):
            condition = replace(condition, values=new)
            listed.update(new)
        yield Branch(condition, Number(float(points)))
        points -= step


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
