"""Whether the labels speak for a score at all, and for a column that the owner's rules do not read."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from kbref.search.scorecard.logistic import WIDE, Labels, Posterior, chances, fit_logistic
from kbref.settings import tuning


class Feature(NamedTuple):
    """`spread` and `mean` are its weight's prior. The spreads of one `group` are scaled together; of None, never."""

    values: np.ndarray
    spread: float
    group: Hashable = None
    mean: float = 0.0


def beats_chance(
    links: Sequence[float], counts: Sequence[Feature], features: Sequence[Feature], labels: Labels
) -> bool:
    """One condition does alone, allowing for how many were tried; or the owner's counts do, or all the features."""
    signal = tuning().evidence.signal
    if links and max(links) > signal + math.log(len(links)):
        return True
    needed = min(math.log(labels.rarer / tuning().scorecard.few_cases), signal)
    models = (counts, needed), (features, max(needed, tuning().scorecard.least_evidence))
    return any(_evidence(model, labels) > bar for model, bar in models if model)


def relevance(
    new: Sequence[Hashable],
    features: Sequence[Feature],
    counts: Sequence[Feature],
    fitted: Posterior,
    labels: Labels,
    share: float,
) -> dict[Hashable, float]:
    """The log odds that each of the `new` groups matters, beside the owner's `counts` or beside all `features`.

    The first alone misses a column that another masks, and the second misses columns that stand in for each other.
    """
    settings, gains = tuning().scorecard, np.zeros(len(new))
    base, covariance = _evidence(counts, labels), np.linalg.inv(fitted.curvature)
    for number, key in enumerate(new):
        at = np.flatnonzero([False, *(feature.group == key for feature in features)])
        own = [one._replace(spread=one.spread / share * settings.new_share) for one in features if one.group == key]
        # Savage and Dickey's ratio, with this prior in place of the learned one.
        precision, prior = np.linalg.inv(covariance[np.ix_(at, at)]), np.array([one.spread**-2 for one in own])
        slope, curvature = precision @ fitted.weights[at], precision + np.diag(prior - fitted.precisions[at])
        beside_all = slope @ np.linalg.solve(curvature, slope) - np.linalg.slogdet(curvature / prior)[1]
        gains[number] = max(_evidence([*counts, *own], labels) - base, beside_all / 2)
    # Among many idle columns some look good by luck, so the odds that a column matters are learned too.
    odds = 0.0
    for _ in range(settings.updates):
        useful = chances(gains + odds).sum()
        odds = math.log((useful + 1) / (len(new) - useful + 1))
    return dict(zip(new, (gains + odds).tolist(), strict=True))


def new_column_bar(labels: Labels, has_rules: bool) -> float:
    """The log odds that a new column needs. Few cases leave the owner's columns to go by, if there are any."""
    settings = tuning().scorecard
    plenty = labels.rarer / settings.few_cases
    if has_rules:
        return settings.new_evidence + 1 / plenty
    return min(max(math.log(plenty), 0), settings.new_evidence)


def design(features: Sequence[Feature], real: int, rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The inputs for so many rows, and the precisions and means of their priors. The intercept comes first."""
    inputs = np.array([np.ones(rows), *(feature.values[:rows] for feature in features)], np.float32)
    inputs[1:] -= inputs[1:, :real].mean(1, keepdims=True)
    precisions = np.array([WIDE, *(feature.spread**-2 for feature in features)])
    return inputs, precisions, np.array([0, *(feature.mean for feature in features)])


def _evidence(features: Sequence[Feature], labels: Labels) -> float:
    """The log of the Bayes factor against chance."""
    inputs, precisions, means = design(features, len(labels.risks), len(labels.risks))
    chance = fit_logistic(inputs[:1], labels, precisions[:1])
    return fit_logistic(inputs, labels, precisions, means).evidence - chance.evidence
