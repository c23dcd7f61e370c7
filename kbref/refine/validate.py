"""Step 3: repeat the whole fit on folds, and score each on the rows that it did not see."""

import gc
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from kbref.analysis.forecasting import Forecaster, gauges, leading_gauge
from kbref.analysis.ranking import ranked_steps, worth_of
from kbref.data.dataset import Dataset
from kbref.evaluate.binding import bind
from kbref.evaluate.evaluation import Evaluation
from kbref.evaluate.forecasts import Gauge
from kbref.logic.edits import apply_edits
from kbref.logic.rules import RuleBase
from kbref.objective.objective import Objective
from kbref.refine.fit import Fitted, fit
from kbref.refine.held_out import HeldOut, Trial
from kbref.refine.job import Job
from kbref.refine.prepare import with_limits
from kbref.refine.splits import case_groups, unseen_split
from kbref.refine.workers import Workers

MANY_ROWS = 500_000


class Judged(NamedTuple):
    """The risks or the estimate to score beside the answers, and the one of them, if any, that comes first."""

    gauges: Sequence[Gauge] = ()
    lead: Gauge | None = None

    @staticmethod
    def of(job: Job, fitted: Fitted) -> "Judged":
        given, revised = job.start.rules, fitted.document.rules
        return Judged(gauges(revised, job.limits), leading_gauge(given, revised, fitted.edits, job.limits))


ANSWERS_ONLY = Judged()


class LimitCost(NamedTuple):
    """Held-out scores on the same folds."""

    limit: str
    score_with: float
    score_without: float


@dataclass(frozen=True, eq=False)
class Validation:
    """`held_out` is on the test file if there is one, and else the same as `reruns`."""

    held_out: HeldOut
    reruns: HeldOut
    limit_costs: list[LimitCost]


def validate(job: Job, fitted: Fitted, workers: Workers) -> Validation:
    judged = Judged.of(job, fitted)
    reruns = cross_validate(job, workers, judged)
    costs = []
    for word in job.limits.constraints() if job.options.limit_costs else ():
        free = cross_validate(with_limits(job, job.limits.without(word)), workers, judged)
        costs.append(LimitCost(word, reruns.value("revised"), free.value("revised")))
    return Validation(reruns if job.test is None else held_out_of(job, fitted, workers, judged), reruns, costs)


def held_out_of(job: Job, fitted: Fitted, workers: Workers, judged: Judged) -> HeldOut:
    """On the test file if there is one, and else on folds."""
    if job.test is None:
        return cross_validate(job, workers, judged)
    test = replace(job.test, table=bind(fitted.document, job.test.table))
    trial, objective = _trial(job, fitted, job.dataset, test, judged), Objective.of(job.limits, job.start.rules, test)
    return HeldOut.of(test.table.source, test, [trial], case_groups(job, test), objective, *judged)


def cross_validate(job: Job, workers: Workers, judged: Judged = ANSWERS_ONLY) -> HeldOut:
    job, (description, folds, groups) = unseen_split(job)
    trials = workers.run("Held-out scores", [partial(_rerun, job, train, test, judged) for train, test in folds])
    rows = np.concatenate([test for _, test in folds])
    return HeldOut.of(description, job.dataset.take(rows), trials, groups[rows], job.objective, *judged)


def _rerun(job: Job, train: np.ndarray, test: np.ndarray, judged: Judged) -> Trial:
    _release_searches(job)
    fitted = fit(job, train)
    _release_searches(job)
    return _trial(job, fitted, job.dataset.take(train), job.dataset.take(test), judged)


def _trial(job: Job, fitted: Fitted, trained_on: Dataset, test: Dataset, judged: Judged) -> Trial:
    start, network = job.start.rules, fitted.refinement.network
    given = Evaluation.of(start.live, test.table)
    trial = Trial.of(fitted.edits, given, Evaluation(fitted.document.rules.live, given.facts))
    worth = worth_of(Evaluation.of(start, trained_on.table), trained_on, job.objective.score, judged.lead)
    steps = {len(step): apply_edits(start, step) for step in ranked_steps(start, fitted.edits, worth)}
    versions: dict[str | int, RuleBase] = {"given": start, "revised": fitted.document.rules}
    versions |= {count: rules for count, rules in steps.items() if judged.lead}
    trial = trial.with_numbers(Forecaster(start, trained_on), versions, judged.gauges, given.facts)
    if not trial.answers:
        return trial
    return replace(
        trial,
        answers=trial.answers | ({"network": network(test.table).argmax(1)} if network else {}),
        path={count: Evaluation(rules.live, given.facts).answers.labels for count, rules in steps.items()},
    )


def _release_searches(job: Job) -> None:
    """A finished search keeps its copy of the rows in reference cycles, which would wait long to be collected."""
    if len(job.dataset) >= MANY_ROWS:
        gc.collect()
