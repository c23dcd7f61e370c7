"""Which shares have moved by more than chance and by enough to matter, with one chance of a false alarm for all.

Each test is exact: Fisher's against the baseline, and the binomial against a limit. The chance is shared out by
weighted Bonferroni, which holds however the tests depend on each other.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import binom, hypergeom

from kbref.monitor.counting import Counted, Windows
from kbref.monitor.questions import EITHER, Question
from kbref.settings import tuning

# For these kinds a small share matters too, so a large enough ratio also counts as a change.
BY_RATIO = ("volume", "precision", "answer", "recall", "risk")


class Answer(NamedTuple):
    """`counted` is the share that moved most, and `alerts` the windows where it did so, the clearest first."""

    question: Question
    counted: Counted
    alerts: list[int]


def answered(asked: Sequence[tuple[Question, Sequence[Counted]]], windows: Windows) -> list[Answer]:
    settings = tuning().monitor
    testable = [[own for own in shares if _is_testable(question, own)] for question, shares in asked]
    family = {kind: at for at, (kinds, _) in enumerate(settings.shares) for kind in kinds}
    sizes = Counter(family[question.kind] for (question, _), tested in zip(asked, testable, strict=True) if tested)
    total = sum(settings.shares[at][1] for at in sizes)
    answers = []
    for (question, shares), tested in zip(asked, testable, strict=True):
        found = Answer(question, max(shares, key=lambda own: np.nan_to_num(_effect(own.rates)[0], nan=-1)), [])
        at, clearest = family[question.kind], 1.0
        for own in tested:
            chance = settings.false_alarms * settings.shares[at][1] / total / sizes[at] / len(tested)
            margins = _p_values(question, own) / (chance * windows.shares)
            if margins.min() < clearest:
                alerts = [int(index) for index in np.lexsort((-own.rows[1:], margins)) if margins[index] < 1]
                found, clearest = Answer(question, own, alerts), margins.min()
        answers.append(found)
    return answers


def _is_testable(question: Question, counted: Counted) -> bool:
    """This goes only by totals over both tables, which tell nothing of a change."""
    hits, rows = (part[:2] for part in counted.evidence())
    if question.limit is not None:
        return bool(rows[1])
    return bool(rows.all() and min(hits.sum(), (rows - hits).sum()) >= tuning().monitor.least_hits)


def _effect(rates: np.ndarray) -> np.ndarray:
    """Cohen's h of each window against the baseline."""
    angles = 2 * np.arcsin(np.sqrt(rates.clip(0, 1)))
    return np.abs(angles[1:] - angles[0])


def _p_values(question: Question, counted: Counted) -> np.ndarray:
    """For each window; 1 where the change is too small to matter, or goes the harmless way."""
    settings, (hits, rows), (old, new) = tuning().monitor, counted.evidence(), np.split(counted.rates, [1])
    change = new - (old if question.limit is None else question.limit)
    matters = (change * question.way >= 0) & (rows[1:] > 0)
    if question.limit is None:
        is_multiple = np.maximum(old, new) > settings.least_ratio * np.minimum(old, new)
        matters &= (_effect(counted.rates) >= settings.least_effect) | (is_multiple & (question.kind in BY_RATIO))
    found = np.ones(len(new))
    if matters.any():
        seen, among = hits[1:][matters], rows[1:][matters]
        law, given = (hypergeom, (among + rows[0], seen + hits[0], among))
        if question.limit is not None:
            law, given = binom, (among, question.limit)  # type: ignore[assignment]
        tail = np.where(change[matters] > 0, law.sf(seen - 1, *given), law.cdf(seen, *given))
        found[matters] = tail * (2 if question.way == EITHER else 1)
    return found
