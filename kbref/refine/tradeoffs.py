"""The revisions that trade recall, precision and the number of edits."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from kbref.analysis.ranking import ranked_steps, tally_with, worth_of
from kbref.errors import InputError
from kbref.evaluate.labels import find_label
from kbref.evaluate.scores import precision, recall
from kbref.logic.edits import apply_edits
from kbref.objective.breaches import broken_limits
from kbref.objective.constraints import Constraints
from kbref.refine.fit import fit
from kbref.refine.job import Job
from kbref.refine.prepare import with_limits
from kbref.refine.validate import cross_validate
from kbref.refine.workers import Workers

# The F-beta scores to refine under, from favouring precision to favouring recall.
BETAS = (0.3, 0.6, 1, 2, 4)


class TradeOff(NamedTuple):
    """The held-out recall and precision of a procedure, and the job that runs it."""

    recall: float
    precision: float
    edits: int
    job: Job


def trade_offs(job: Job, workers: Workers) -> list[TradeOff]:
    """Those that no other beats on recall, precision and edits at once, by rising recall."""
    given, sought, limits = job.start.rules, job.options.target.positive, job.limits
    if sought is None and len({label for label, _ in given.classes}) > 1:
        raise InputError("there are several classes; name the one to trade recall and precision for with --positive")
    label = find_label(sought, job.dataset.classes, "--positive") if sought else 0
    constraints, found = Constraints(given, limits, job.dataset), []
    for beta in BETAS:
        leaning = with_limits(job, replace(limits, metric=f"f{beta}", cost=()))
        held_out = cross_validate(leaning, workers)
        for edits in ranked_steps(
            given, fit(leaning).edits, worth_of(constraints.given, job.dataset, leaning.objective.score)
        ):
            is_barred = broken_limits(apply_edits(given, edits), limits, constraints.sign)
            if not is_barred and not job.objective.shortfall(tally_with(constraints.given, edits, job.dataset)):
                matrix = held_out.tally_with(len(edits))[:-1]
                shortened = replace(leaning, options=replace(job.options, first_edits=len(edits)))
                found.append(
                    TradeOff(float(recall(matrix)[label]), float(precision(matrix)[label]), len(edits), shortened)
                )
    kept: list[TradeOff] = []
    for one in sorted(found, key=lambda one: (one.edits, -one.recall, -one.precision)):
        if not any(other.recall >= one.recall and other.precision >= one.precision for other in kept):
            kept.append(one)
    return sorted(kept, key=lambda one: one[:3])


def picked(choices: Sequence[TradeOff], number: int) -> Job:
    if number > len(choices):
        raise InputError(f"--pick {number}: there are only {len(choices)} options")
    return choices[number - 1].job
