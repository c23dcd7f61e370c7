"""The methods of refinement and learning from data alone, on the same folds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from kbref.data.table import Table
from kbref.errors import InputError, LimitError
from kbref.evaluate.scores import accuracy, macro_f1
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
from kbref.progress import progress
from kbref.refine.job import Job, Options
from kbref.refine.prepare import prepare
from kbref.refine.splits import split
from kbref.refine.workers import Workers
from kbref.syntax.document import Document


def compare(
    document: Document, table: Table, options: Options, methods: Sequence[str], workers: Workers
) -> dict[str, Any]:
    jobs, refusals = {}, {}
    for method in methods:
        try:
            jobs[method] = prepare(document, table, replace(options, method=method))
        except InputError as error:
            refusals[method] = str(error)
    if not jobs:
        raise InputError("\n".join(dict.fromkeys(refusals.values())))
    job = next(iter(jobs.values()))
    description, folds, _ = split(job)
    learners = ["plain_network", "tree", best_booster(), f"{best_booster()}_balanced"]
    learners = learners if answers_with_labels(job) else [best_booster()]
    rows = {"given": _summary(job, [as_given(job, fold) for fold in folds])}
    with progress("Comparing", len(methods) + len(learners)) as advance:
        for method in methods:
            if method in jobs:
                attempts = workers.run(method, [partial(_refined_or_refusal, jobs[method], fold) for fold in folds])
                if reasons := [found for found in attempts if isinstance(found, str)]:
                    refusals[method] = reasons[0]
                else:
                    rows[method] = _summary(job, [found for found in attempts if isinstance(found, Attempt)])
            advance()
        for learner in learners:
            tasks = [partial(from_data, learner, job, fold) for fold in folds]
            rows[learner] = _summary(job, workers.run(LEARNERS[learner].title, tasks))
            advance()
    return {
        "from": description,
        "metric": metric_name(job),
        "given": rows["given"],
        "methods": {method: rows.get(method) or {"refused": refusals[method]} for method in methods},
        "baselines": {learner: rows[learner] for learner in learners},
    }


def _refined_or_refusal(job: Job, fold: Fold) -> Attempt | str:
    # Loading torch would count against whichever method came first.
    import_module("kbref.methods.kbann")
    try:
        return refined(job, fold)
    except (InputError, LimitError) as error:
        return str(error)


def _summary(job: Job, attempts: list[Attempt]) -> dict[str, Any]:
    """Scores are of all the folds' rows together; the rest are means."""
    seconds = [attempt.seconds for attempt in attempts if attempt.seconds is not None]
    whole = matrix_of(job, attempts) if answers_with_labels(job) else None
    return {
        "score": score_of(job, attempts),
        "fold_scores": [score_of(job, [own]) for own in attempts if job.dataset.is_scored[own.fold[1]].any()],
        "error": None if whole is None else 1 - float(accuracy(whole)),
        "macro_f1": None if whole is None else float(macro_f1(whole)),
        **mean_sizes(attempts),
        "seconds": float(np.mean(seconds)) if seconds else None,
    }
