"""From a score to a probability."""

import numpy as np

from kbref.logic.risks import Curve

MOST_STEPS = 50


def probabilities(curve: Curve, scores: np.ndarray) -> np.ndarray:
    """NaN where the score is unknown."""
    with np.errstate(all="ignore"):
        return 1 / (1 + np.exp(-(curve.intercept + curve.slope * scores)))


def fit_curve(scores: np.ndarray, is_case: np.ndarray, weights: np.ndarray | None = None) -> Curve:
    """Platt's logistic fit, whose softened labels keep it finite where the score separates the rows.

    A risk rises with its score, so one that points the other way gets a flat curve. Unknown scores are left out.
    """
    known = np.isfinite(scores)
    weights = np.ones(len(scores)) if weights is None else weights
    totals, which = np.unique(scores[known], return_inverse=True)
    rows, cases = (np.bincount(which, part[known], len(totals)) for part in (weights, weights * is_case))
    yes, no = cases.sum(), rows.sum() - cases.sum()
    hits = cases * (yes + 1) / (yes + 2) + (rows - cases) / (no + 2)
    flat = Curve(float(np.log((yes + 0.5) / (no + 0.5))), 0.0)
    if np.count_nonzero(rows) < 2:
        return flat
    centre = np.average(totals, weights=rows)
    spread = np.sqrt(np.average((totals - centre) ** 2, weights=rows))
    inputs, fitted = np.stack([np.ones(len(totals)), (totals - centre) / spread]), np.array(flat)

    def loss(at: np.ndarray) -> float:
        return float(rows @ np.logaddexp(0, at @ inputs) - hits @ (at @ inputs))

    for _ in range(MOST_STEPS):
        chances = probabilities(Curve(0, 1), fitted @ inputs)
        curvature = (inputs * rows * chances * (1 - chances)) @ inputs.T + 1e-9 * np.eye(2)
        step = np.linalg.solve(curvature, inputs @ (hits - rows * chances))
        while loss(fitted + step) > loss(fitted) and np.abs(step).max() > 1e-9:
            step /= 2
        fitted = fitted + step
        if np.abs(step).max() < 1e-7:
            break
    slope = float(fitted[1] / spread)
    return Curve(float(fitted[0] - slope * centre), slope) if slope > 0 else flat
