"""The report: one HTML file, for a revision or for two versions of a rule file."""

import shlex
from collections.abc import Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kbref.analysis.cards import cards
from kbref.analysis.difference import Difference
from kbref.analysis.effects import Effect, new_columns
from kbref.evaluate.actions import marked_rules
from kbref.figures import Shown
from kbref.logic.edits import Edit, decisions, prerequisites
from kbref.logic.limits import LIMIT_WORDS
from kbref.refine.held_out import HeldOut
from kbref.refine.result import Result, as_json
from kbref.refine.verdict import Verdict, comparison_verdict
from kbref.report import provenance
from kbref.report.changes import changes, in_full
from kbref.report.markup import Graph, render
from kbref.report.plots import Lines, calibration_lines, score_lines
from kbref.report.tables import Confusion, Listing, large_groups
from kbref.report.thresholds import LEAST_ROWS, Histogram, threshold_plots
from kbref.review.judging import judge
from kbref.review.saving import revision_id
from kbref.syntax.document import Document
from kbref.syntax.printer import format_directive
from kbref.syntax.wording import summary


@dataclass(frozen=True)
class Origin:
    """How the page was asked for. `files` are the inputs beside the rules; `saved` is the revision's own file."""

    command: str | None = None
    files: Sequence[Path | None] = ()
    saved: Path | None = None


@dataclass(frozen=True)
class Page:
    """`evidence` has the keys of `refine --json`, or as many as apply. Only a revision has held-out figures."""

    is_revision: bool
    verdict: Verdict
    old: Document
    new: Document
    edits: Sequence[Edit]
    origin: Origin
    digests: list[tuple[str, str]]
    evidence: dict[str, Any] = field(default_factory=dict)
    effects: Sequence[Effect] = ()
    plots: dict[int, Histogram | None] = field(default_factory=dict)
    scored: HeldOut | None = None
    listing: Listing | None = None
    limits: Sequence[str] = ()
    logic: Sequence[str] = ()
    needs: Sequence[Set[int]] = ()
    apply: str | None = None

    def html(self) -> str:
        sides, scored = ("given", "revised"), self.scored
        scores = scored.as_json() if scored else {}
        least = 0 if self.listing else LEAST_ROWS
        numbers = [found.as_json() for found in scored.numbers] if scored else []
        fifths = [
            {side: [line for line in own[side].get("fifths", ()) if line["rows"] >= least] for side in sides}
            for own in numbers
        ]
        has_classes = scored and scored.answers and not scored.dataset.actions
        return render(
            "page.html",
            page=self,
            in_full=in_full(self.new),
            name=Path(self.old.file if self.is_revision else self.new.file).name,
            evidence=self.evidence,
            scores=scores,
            answers=scores.get("answers") if "label" in scores else scores,
            numbers=list(zip(numbers, map(calibration_lines, fifths), strict=True)),
            volumes=marked_rules(self.evidence["actions"]) if self.evidence.get("actions") else (),
            confusions={side: Confusion.of(scored, side) for side in sides} if scored and has_classes else {},
            changes=changes(self.old, self.edits, self.new),
            decisions={index: together for together in decisions(self.needs) for index in together},
            graph=Graph.of(self.new.rules, self.old.rules if self.edits else None),
            path=self._path(),
            subgroups={
                column: large_groups(groups, least) for column, groups in self.evidence.get("subgroups", {}).items()
            },
            versions=provenance.versions(),
            least_rows=LEAST_ROWS,
        )

    def _path(self) -> Lines | None:
        steps = self.evidence.get("path", ())
        if len(steps) < 2 or self.scored is None:
            return None
        sign = -1 if Shown(self.scored.as_json()["metric"]).is_cost else 1
        series = {key: [sign * step[key] for step in steps] for key in ("fitted", "held_out") if key in steps[0]}
        return score_lines([step["edits"] for step in steps], series, sign > 0)


def revision_page(result: Result, origin: Origin, rows: bool = False) -> str:
    job = result.job
    digests = provenance.file_digests(origin.files) or [
        ("the rows, as read", provenance.rows_digest(job.dataset, job.dataset.usable))
    ]
    lines = [line for line in (*job.given.rules.directives, *job.options.limits) if line.word in LIMIT_WORDS]
    lines = [line for line in lines if line.word != "rejected"]
    rejected = [f"rejected earlier: {edit.head}, {summary(edit)}" for edit in job.limits.reject]
    apply = ["kbref", "apply", job.given.file, str(origin.saved), "--id", revision_id(result)]
    return Page(
        True,
        result.verdict,
        job.shown,
        result.document,
        result.edits,
        origin,
        [(job.given.file, job.given.digest), *digests],
        as_json(result) | {"is_tested": job.test is not None, "data": Path(job.dataset.table.source).name},
        result.effects,
        threshold_plots(result.before, result.edits, job.dataset),
        result.validation.held_out,
        Listing.of(result.before, result.after, result.edits, job.dataset) if rows else None,
        [format_directive(line).removeprefix(":- ").removesuffix(".") for line in lines] + rejected,
        needs=result.needs,
        apply=shlex.join(apply) if origin.saved else None,
    ).html()


def comparison_page(found: Difference, origin: Origin, rows: bool = False, logic: Sequence[str] = ()) -> str:
    old, new, edits, compared = found.old, found.new, found.edits, found.on_rows
    digests = [(side.file, side.digest) for side in (old, new)] + provenance.file_digests(origin.files)
    evidence: dict[str, Any] = {"new_columns": new_columns(old.rules, new.rules)}
    page = Page(
        False, comparison_verdict(len(edits), None, None), old, new, edits, origin, digests, evidence, logic=logic
    )
    page = replace(page, needs=prerequisites(old.rules, edits))
    if compared is None:
        return page.html()
    table = compared.before.facts.table
    judged = None if compared.dataset is None else judge(compared, edits)
    scored = judged.scored if judged else None
    evidence = {
        "new_columns": new_columns(old.rules, new.rules, table),
        "rows": len(table) if scored is None else int(scored.dataset.class_sizes.sum()),
        "data": Path(table.source).name,
    }
    if judged:
        evidence |= {"catches": judged.catches, "path": [step._asdict() for step in judged.path]}
        evidence |= {"actions": compared.actions, "cards": cards(compared.after, judged.scored.dataset)}
    return replace(
        page,
        verdict=comparison_verdict(len(edits), scored.as_json() if scored else None, compared.overall.flipped),
        evidence=evidence,
        effects=compared.effects,
        plots=threshold_plots(compared.before, edits, scored.dataset if scored else None),
        scored=scored,
        listing=Listing.of(compared.before, compared.after, edits, compared.dataset) if rows else None,
    ).html()
