"""Error against the number of training rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import t as student

from kbref.errors import InputError, LimitError
from kbref.evaluate.scores import accuracy
from kbref.experiments.attempts import (
    Attempt,
    Fold,
    answers_with_labels,
    as_given,
    from_data,
    matrix_of,
    mean_sizes,
    metric_name,
    refined,
    score_of,
)
from kbref.experiments.learners import LEARNERS, best_booster
from kbref.figures import Shown
from kbref.refine.job import Job
from kbref.refine.resampling import CONFIDENCE
from kbref.refine.splits import split
from kbref.refine.workers import Workers

SIZES = (30, 100, 300, 1_000, 3_000)
MOST_TEST_ROWS = 20_000


def curve(job: Job, sizes: Sequence[int], repeats: int, workers: Workers) -> dict[str, Any]:
    """With no `sizes`, the usual ones that the data allows."""
    folds = repeated_folds(job, repeats)
    most = min(len(rows) for rows, _ in folds)
    sizes = sorted(set(sizes)) or [*(size for size in SIZES[:-1] if size * 1.25 < most), min(most, SIZES[-1])]
    if sizes[-1] > most:
        raise InputError(f"--sizes: only {most:,} labelled rows are left to train on once some are held out")
    learner = best_booster()
    tasks = [partial(_attempts, job, learner, (rows[:size], test)) for size in sizes for rows, test in folds]
    results = workers.run("Learning curve", tasks)
    points = []
    for index, size in enumerate(sizes):
        runs = results[index * repeats : (index + 1) * repeats]
        points.append({"rows": size} | {name: _summary(job, [run[name] for run in runs]) for name in runs[0]})
    return {
        "method": job.options.method_name,
        "learner": learner,
        "metric": metric_name(job),
        "shows": "error" if answers_with_labels(job) else "score",
        "repeats": repeats,
        "confidence": CONFIDENCE,
        "series": {
            "given": "rules as given",
            "data": f"data alone ({LEARNERS[learner].title})",
            "revised": f"rules refined ({job.options.method_name})",
        },
        "points": points,
    }


def repeated_folds(job: Job, repeats: int) -> list[Fold]:
    """The folds of `refine`, dealt again when they run out. Any first few training rows are a fair sample."""
    labels, random = job.dataset.labels, np.random.default_rng(job.options.seed)
    is_scored = job.dataset.is_scored
    folds: list[Fold] = []
    while len(folds) < repeats:
        dealt = split(replace(job, options=replace(job.options, seed=job.options.seed + len(folds)))).folds
        known = [[random.permutation(rows[is_scored[rows]]) for rows in fold] for fold in dealt]
        usable = [(rows, test) for rows, test in known if len(rows) and len(test)]
        if not usable:
            raise InputError(f"{job.dataset.table.source}: too few rows have a label to hold some out")
        folds += [(_interleaved(rows, labels[rows]), test[:MOST_TEST_ROWS]) for rows, test in usable]
    return folds[:repeats]


def _interleaved(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """One row of each class first, then the classes in proportion."""
    place = np.zeros(len(rows))
    for label in np.unique(labels):
        own = labels == label
        place[own] = np.arange(own.sum()) / own.sum()
    return rows[np.argsort(place, kind="stable")]


def _attempts(job: Job, learner: str, fold: Fold) -> dict[str, Attempt]:
    try:
        return {"given": as_given(job, fold), "data": from_data(learner, job, fold), "revised": refined(job, fold)}
    except LimitError as error:
        raise LimitError(f"with {len(fold[0]):,} training rows: {error}") from None


def _summary(job: Job, attempts: list[Attempt]) -> dict[str, Any]:
    """The interval is of the error or, where answers are neither right nor wrong, of the score."""
    scores = np.array([score_of(job, [attempt]) for attempt in attempts])
    found = {"score": float(scores.mean()), **mean_sizes(attempts)}
    if not answers_with_labels(job):
        # A cost is negated, and has no bound where some outcomes earn money.
        bounds = (-np.inf, np.inf if scores.max() > 0 else 0) if Shown(metric_name(job)).is_cost else (0, 1)
        return found | {"interval": _interval(scores).clip(*bounds).tolist()}
    errors = 1 - accuracy(np.array([matrix_of(job, [attempt]) for attempt in attempts]))
    interval = _interval(errors).clip(0, 1).tolist()
    return {"error": float(errors.mean()), "interval": interval, "errors": errors.tolist()} | found


def _interval(runs: np.ndarray) -> np.ndarray:
    reach = student.ppf((1 + CONFIDENCE) / 2, len(runs) - 1) * runs.std(ddof=1) / np.sqrt(len(runs))
    return np.array([runs.mean() - reach, runs.mean() + reach])
