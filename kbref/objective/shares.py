"""The share of the rows that each action of a policy must keep."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kbref.data.dataset import Dataset
from kbref.evaluate.labels import find_action
from kbref.evaluate.scores import cost_matrix
from kbref.logic.limits import Limits
from kbref.objective.rates import Rate
from kbref.settings import tuning


@dataclass(frozen=True, eq=False)
class Shares:
    """Each action's share lies between `low` and `high`. `pull` is what a unit beyond them costs, in the metric.

    `shadow` is what one more row of each action is charged when edits are proposed.
    """

    low: np.ndarray
    high: np.ndarray
    shadow: np.ndarray
    pull: float = 0.0

    @staticmethod
    def of(limits: Limits, dataset: Dataset, given: np.ndarray, rates: Sequence[Rate]) -> "Shares":
        """`given` is the tally of the owner's rules.

        An action that nothing prices keeps its share. One that has costs only stays in use, unless they dominate it.
        """
        settings, now = tuning().policies, _shares(given, len(dataset.actions))
        is_kept = np.isin(np.arange(len(now)), unpriced(limits, dataset))
        least = np.minimum(settings.least_part_kept * now, settings.share_in_use)
        least[dominated(limits, dataset)] = 0
        low = np.where(is_kept, np.maximum(now - settings.share_tolerance, least), least)
        high = np.where(is_kept, now + settings.share_tolerance, 1)
        # A rate that the rules miss comes first, so its action and the others get the room that it needs.
        for rate in (rate for rate in rates if rate.slack(given) < 0):
            own, word = np.arange(len(now)) == rate.label, rate.limit.word
            if word == "min_recall":
                low, high = np.where(own, low, least), np.where(own, 1, high)
                continue
            room = settings.share_tolerance - float(rate.slack(given)) if word == "max_alert_rate" else 1
            floor = min(least[rate.label], settings.least_part_kept * rate.limit.rate)
            low, high = np.where(own, np.maximum(low - room, floor), low), np.where(own, high, high + room)
        return Shares(low, high, _shadow_prices(limits, dataset, given))

    def excess(self, found: np.ndarray) -> np.ndarray:
        """How far the actions lie outside their bounds, in a tally or in a stack of them."""
        shares = _shares(found, len(self.low))
        return np.asarray(np.abs(shares - shares.clip(self.low, self.high)).sum(-1))


def unpriced(limits: Limits, dataset: Dataset) -> list[int]:
    """The actions that no cost names and, where others have costs, no cap either. Free, they would take every row."""
    if not limits.cost:
        return list(dataset.actions)
    named = {name for _, name, _ in limits.cost} | {
        rate.label for rate in limits.rates if rate.word == "max_alert_rate"
    }
    priced = {find_action(name, dataset.classes, dataset.actions, "a limit") for name in named if name is not None}
    return [action for action in dataset.actions if action not in priced]


def _shadow_prices(limits: Limits, dataset: Dataset, given: np.ndarray) -> np.ndarray:
    """A free action would draw every edit, though its share is fixed.

    So it is charged what its rows would cost under the cheapest action that has a price.
    """
    prices, free = np.zeros(len(dataset.actions)), unpriced(limits, dataset)
    if priced := [action for action in dataset.actions if action not in free]:
        costs = cost_matrix(limits.cost, dataset.classes, dataset.actions)[:, priced]
        for action in free:
            prices[action] = (given[:-1, action] @ costs).min() / (given[:-1, action].sum() or 1)
    return prices


def dominated(limits: Limits, dataset: Dataset) -> list[int]:
    """The actions that are never the cheapest, whatever the chances of the outcomes."""
    free = unpriced(limits, dataset)
    priced = [action for action in dataset.actions if action not in free]
    if len(priced) < 2:
        return []
    costs = cost_matrix(limits.cost, dataset.classes, dataset.actions)[dataset.risk :]
    # Chances of the risk from 0 to 1, finer toward the ends, against each other outcome in turn.
    risk = 1 / (1 + np.exp(-np.linspace(-20, 20, 4001)))[:, None, None]
    expected = (risk * costs[0] + (1 - risk) * costs[1:]).reshape(-1, costs.shape[1])[:, priced]
    is_cheapest = (expected <= expected.min(1, keepdims=True, initial=np.inf)).any(0)
    return [action for action, wins in zip(priced, is_cheapest, strict=True) if not wins]


def remarks_on_costs(limits: Limits, dataset: Dataset) -> Iterator[str]:
    """What a policy's owner may not expect of the costs as they are stated."""
    for action in unpriced(limits, dataset) if limits.cost and dataset.actions else ():
        yield f"no cost names {dataset.classes[action]!r}, so it counts as free and keeps its share of the rows"
    for action in dominated(limits, dataset) if dataset.actions else ():
        yield (
            f"under these costs another action is cheaper than {dataset.classes[action]!r} at every risk, "
            "so refining may do away with it"
        )


def _shares(found: np.ndarray, actions: int) -> np.ndarray:
    answered = found.sum(-2)[..., :actions]
    return np.asarray(answered / answered.sum(-1, keepdims=True))
