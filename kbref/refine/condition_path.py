"""Held-out score against conditions touched: the revisions that other caps on the conditions would give."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from kbref.errors import InputError, LimitError
from kbref.logic.edits import Edit
from kbref.methods import DEFAULT_METHOD, METHODS
from kbref.progress import progress
from kbref.refine.fit import Fitted, fit, meets_rates
from kbref.refine.held_out import HeldOut
from kbref.refine.job import Job, Options
from kbref.refine.prepare import with_limits
from kbref.refine.validate import Judged, held_out_of
from kbref.refine.workers import Workers
from kbref.search.judge import usual_budget

# The caps to refine under, as multiples of the usual budget.
MULTIPLES = (0.25, 0.5, 1, 2, 4)


class Length(NamedTuple):
    """One version of the rules. `gain` is over the rules as given, and `written` marks the run's own revision.

    `cap` is the `max_conditions` that gives it: None for the rules as given, and for a run that states none.
    """

    cap: int | None
    conditions: int
    edits: int
    score: float
    interval: list[float]
    gain: float
    gain_interval: list[float]
    written: bool

    @property
    def name(self) -> str:
        cap = "as given" if not self.edits else "default" if self.cap is None else str(self.cap)
        return cap + " (this run)" * self.written


@dataclass(frozen=True)
class ConditionPath:
    """`versions` are distinct, and rise in length from the rules as given.

    `caps` were tried, and under those in `unmet` the other limits cannot be met.
    """

    metric: str
    versions: list[Length]
    caps: list[int]
    unmet: list[int]

    @property
    def remarks(self) -> list[str]:
        """Why some of the caps have no line."""
        listed = {version.cap for version in self.versions}
        repeats = [cap for cap in self.caps if cap not in listed and cap not in self.unmet]
        reasons = ((repeats, "the rules are the same as on a line above"), (self.unmet, "the other limits are not met"))
        return [f"With N = {', '.join(map(str, caps))}, {reason}." for caps, reason in reasons if caps]

    def as_json(self) -> dict[str, Any]:
        versions = [version._asdict() | {"name": version.name} for version in self.versions]
        return vars(self) | {"versions": versions, "remarks": self.remarks}


def check_path(options: Options) -> None:
    if options.pick is not None:
        raise InputError("--path cannot be used with --pick, which fixes the length of the revision")
    if "max_conditions" in METHODS[name := options.method_name].refuses:
        raise InputError(f"method {name} cannot honour --path, which caps the conditions; method {DEFAULT_METHOD} can")


def condition_path(job: Job, fitted: Fitted, held_out: HeldOut, workers: Workers) -> ConditionPath:
    """`fitted` and `held_out` are the job's own. Every version is scored on the same rows, by the same metric."""
    own, judged = held_out.as_json(), Judged.of(job, fitted)
    versions = [Length(None, 0, 0, own["given"]["score"], own["given"]["interval"], 0.0, [0.0, 0.0], not fitted.edits)]
    if fitted.edits:
        versions.append(_length(job.limits.max_conditions, fitted.edits, own, written=True))
    usual = usual_budget(job.start.rules)
    caps, unmet, seen = [round(usual * multiple) for multiple in MULTIPLES], [], [[], fitted.edits]
    for cap in caps:
        capped = with_limits(job, replace(job.limits, max_conditions=cap))
        try:
            with progress(f"Refining with at most {cap} conditions"):
                found = fit(capped)
            if not meets_rates(capped, found):
                unmet.append(cap)
            elif found.edits not in seen:
                versions.append(_length(cap, found.edits, held_out_of(capped, found, workers, judged).as_json()))
                seen.append(found.edits)
        except LimitError:
            unmet.append(cap)
    return ConditionPath(own["metric"], sorted(versions, key=lambda one: (one.conditions, one.edits)), caps, unmet)


def _length(cap: int | None, edits: list[Edit], held: dict[str, Any], written: bool = False) -> Length:
    conditions, revised = sum(edit.conditions for edit in edits), held["revised"]
    figures = revised["score"], revised["interval"], held["gain"], held["gain_interval"]
    return Length(cap, conditions, len(edits), *figures, written)
