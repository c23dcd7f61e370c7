"""The bootstrap behind every held-out interval."""

import numpy as np

RESAMPLES = 1_000
CONFIDENCE = 0.95


def lots_and_draws(groups: np.ndarray, most: int = RESAMPLES) -> tuple[np.ndarray, np.ndarray]:
    """Each row's lot, and how often each resample (down) draws each lot (across).

    Groups are dealt into a bounded number of lots, and the lots are resampled, so that a large table is quick.
    """
    random, groups = np.random.default_rng(0), np.unique(groups, return_inverse=True)[1]
    lots = random.permutation(groups.max() + 1)[groups] % most
    count = lots.max() + 1
    return lots, random.multinomial(count, np.full(count, 1 / count), most)


def interval(values: np.ndarray) -> np.ndarray:
    return np.nanquantile(values, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0)
