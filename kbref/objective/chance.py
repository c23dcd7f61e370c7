"""What chance alone would give, so that no edit is credited with it."""

import math
from dataclasses import dataclass

import numpy as np

from kbref.data.dataset import Dataset
from kbref.evaluate.bits import unpack
from kbref.evaluate.evaluation import Answers
from kbref.evaluate.scores import ratio, tally, tally_of


@dataclass(frozen=True, eq=False)
class Flips:
    """Rows whose answer changes: their tally under the old answers, and how many go from each answer to each other."""

    moved: np.ndarray
    flows: np.ndarray

    @staticmethod
    def of(dataset: Dataset, before: Answers, after: Answers, among: np.ndarray | None = None) -> "Flips":
        """`among` has the rows to look at, as bits."""
        differing = after.differing(before)
        rows = np.flatnonzero(unpack(differing if among is None else differing & among, len(dataset)))
        weights = None if dataset.weights is None else dataset.weights[rows]
        flows = flip_counts(before.labels[rows], after.labels[rows], weights, len(dataset.classes))
        return Flips(tally_of(dataset, before.labels, rows), flows)

    def exchanged(self, gone: "Flips", come: "Flips") -> "Flips":
        return Flips(self.moved - gone.moved + come.moved, self.flows - gone.flows + come.flows)

    def contrast(self, before: np.ndarray) -> float:
        """The evidence, in nats, that their labels differ from those of the other rows with the same old answer."""
        moved = np.maximum(self.moved[:-1], 0)
        stayed = np.maximum(before[:-1] - moved, 0)
        tables = (np.array([moved[:, old], stayed[:, old]]) for old in np.flatnonzero(moved.any(0)))
        return sum(map(log_likelihood_ratio, tables))


def flip_counts(old: np.ndarray, new: np.ndarray, weights: np.ndarray | None, classes: int) -> np.ndarray:
    """How many rows go from each answer (down) to each answer (across)."""
    return tally(old, new, weights, classes)[:-1]


def random_flips(before: np.ndarray, flips: np.ndarray) -> np.ndarray:
    """The change to expect in a tally, or in a stack of them, if the rows that flip were drawn at random.

    Macro-F1, for one, rises whenever the share of alerts moves toward the share of cases, whichever rows flip.
    Flipping all the rows of an answer is no draw, so that change is not put down to chance.
    """
    answered = before.sum(-2)
    drawn = np.where(flips >= answered[..., None] * (1 - 1e-9), 0, flips)
    shares = ratio(before, answered[..., None, :])
    return shares @ drawn - shares * drawn.sum(-1)[..., None, :]


def variances_at_par(found: np.ndarray, utilities: np.ndarray, risk: int) -> np.ndarray:
    """From one action (down) to another (across), the variance of a row's gain at the risk where both do as well.

    A gain that is either a or -b, with a mean of 0, has the variance ab.
    """
    sizes = found[risk + 1 : -1].sum(1)
    case, other = utilities[risk], ratio(sizes, sizes.sum()) @ utilities[risk + 1 : -1]
    return np.asarray(np.maximum(-(case - case[:, None]) * (other - other[:, None]), 0))


def log_likelihood_ratio(counts: np.ndarray) -> float:
    """The evidence, in nats, that the rows and columns of a table of counts are linked. It is half the G statistic."""
    expected = ratio(counts.sum(1, keepdims=True) * counts.sum(0), counts.sum())
    return float(counts[counts > 0] @ np.log(counts[counts > 0] / expected[counts > 0]))


def surprise(counts: np.ndarray) -> float:
    """Minus the log of the chance of so strong a link, by the G-test with Wilson and Hilferty's approximation."""
    freedom = max(1, math.prod(int(np.count_nonzero(counts.sum(axis))) - 1 for axis in (0, 1)))
    variance = 2 / (9 * freedom)
    z = (np.cbrt(2 * log_likelihood_ratio(counts) / freedom) - 1 + variance) / math.sqrt(variance)
    return -math.log(math.erfc(z / math.sqrt(2)) / 2) if z < 30 else z**2 / 2
