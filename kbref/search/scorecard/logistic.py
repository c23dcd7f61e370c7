"""Logistic regression by Newton's method. scikit-learn takes longer to import than a score takes to build."""

from typing import NamedTuple

import numpy as np

# The precision of a prior that says next to nothing.
WIDE = 0.01
# In nats.
CLOSE_ENOUGH = 0.02


class Labels(NamedTuple):
    """For each row, its label or its chance of being a case, and how many independent rows it counts for."""

    risks: np.ndarray
    weights: np.ndarray

    @property
    def base(self) -> float:
        """The log odds of a case."""
        return float(np.log((self.weights @ self.risks + 0.5) / (self.weights @ (1 - self.risks) + 0.5)))

    @property
    def rarer(self) -> float:
        """The rows of the smaller class."""
        return float(min(self.weights @ self.risks, self.weights @ (1 - self.risks)))

    def losses(self, odds: np.ndarray) -> np.ndarray:
        """In nats for each row, from its log odds."""
        return self.weights * (np.maximum(odds, 0) + np.log1p(np.exp(-np.abs(odds))) - self.risks * odds)

    def loss(self, odds: np.ndarray) -> float:
        return float(self.losses(odds).sum())


class Posterior(NamedTuple):
    """`loss` includes the penalty."""

    weights: np.ndarray
    loss: float
    curvature: np.ndarray
    precisions: np.ndarray

    @property
    def evidence(self) -> float:
        """The log of the labels' probability under the prior."""
        return float(np.log(self.precisions).sum() - np.linalg.slogdet(self.curvature)[1]) / 2 - self.loss


def chances(odds: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(odds / 2)) / 2


def fit_logistic(
    inputs: np.ndarray,
    labels: Labels,
    precisions: np.ndarray,
    means: np.ndarray | float = 0.0,
    start: np.ndarray | None = None,
    steps: int = 30,
) -> Posterior:
    """`inputs` has rows across, and its first line is all ones. Each weight has a normal prior."""

    def loss_at(weights: np.ndarray) -> float:
        return labels.loss(weights.astype(inputs.dtype) @ inputs) + float(precisions @ (weights - means) ** 2) / 2

    weights = np.append(labels.base, np.zeros(len(inputs) - 1)) if start is None else start
    loss = loss_at(weights)
    for _ in range(steps):
        risks = chances(weights.astype(inputs.dtype) @ inputs)
        scaled = inputs * np.sqrt(labels.weights * risks * (1 - risks)).astype(inputs.dtype)
        curvature = scaled @ scaled.T + np.diag(precisions)
        slope = inputs @ (labels.weights * (labels.risks - risks)).astype(inputs.dtype) - precisions * (weights - means)
        step = np.linalg.solve(curvature, slope)
        while (lower := loss_at(weights + step)) > loss and step @ slope > CLOSE_ENOUGH / 10:
            step /= 2
        weights, loss = weights + step, lower
        if step @ slope < CLOSE_ENOUGH:
            break
    return Posterior(weights, loss, curvature, precisions)
