"""What similar rows say of each row, by kernel ridge regression. It sees interactions that a sum of points misses."""

from collections.abc import Sequence

import numpy as np

from kbref.evaluate.evaluation import Evaluation
from kbref.logic.conditions import Condition, Name, as_cut
from kbref.search.scorecard.teacher import known_truth, trend
from kbref.settings import tuning

# A test that flips then moves a row about as far as a typical step in a number does.
TEST_STEP = 1.4


def neighbours_opinion(
    rows: Evaluation, tests: Sequence[Condition], labels: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """For each row and class, a number that rises with its chance, and does not rest on the row's own label.

    `labels` are those of the first rows, as ones and zeros with the classes across.
    """
    settings, real = tuning().beliefs, len(labels)
    measures = dict.fromkeys(cut[0] for test in tests if (cut := as_cut(test)))
    plain = [*(test for test in tests if not as_cut(test)), *map(Name, rows.concepts)]
    lines = [trend(rows.facts.values(measure), real) for measure in measures]
    places = np.array([*lines, *(TEST_STEP * known_truth(test, rows, real) for test in plain)], np.float32).T
    places -= places[:real].mean(0)
    targets = (labels - labels.mean(0)).astype(np.float32)
    # A column counts for more in the distance the more it tells alone.
    explained = (places[:real].T @ targets / real) ** 2 / np.outer(places[:real].var(0), targets.var(0)).clip(1e-9)
    places *= (explained.max(1) + 2 / real) ** 0.25
    known = np.sort(random.permutation(real)[: settings.neighbours])
    squares = (places * places).sum(1)
    distances = squares[:, None] + squares[known] - 2 * places @ places[known].T
    likeness = np.exp(distances * np.float32(-settings.decay / max(distances[known].mean(), 1e-9)))
    inverse = np.linalg.inv(likeness[known] + settings.ridge * np.eye(len(known), dtype=np.float32))
    weights = inverse @ targets[known]
    opinion = likeness @ weights
    # Leave-one-out in closed form.
    opinion[known] = targets[known] - weights / inverse.diagonal()[:, None]
    return np.asarray(opinion)
