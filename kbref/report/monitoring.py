"""The page of `monitor`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kbref.figures import MONITOR_SECTIONS
from kbref.report import provenance
from kbref.report.markup import render_page
from kbref.report.plots import Scale
from kbref.report.thresholds import LEAST_ROWS
from kbref.syntax.document import Document

WIDTH, HEIGHT, MARGIN = 150, 36, 4
# A trend spans at least this much, so that noise in a steady share looks flat.
LEAST_SPAN = 0.05


class Trend(NamedTuple):
    """In pixels: the baseline's level, and each period's point with whether it raised an alert."""

    baseline: float | None
    points: list[tuple[float, float, bool]]


def monitoring_page(document: Document, found: dict[str, Any]) -> str:
    """`found` is what `monitor --json` prints."""
    checks = [check | {"trend": _trend(check["baseline"]["share"], check["periods"])} for check in found["checks"]]
    sections = {title: [own for own in checks if own["kind"] in kinds] for title, kinds in MONITOR_SECTIONS.items()}
    return render_page(
        "monitoring.html",
        name=Path(document.file).name,
        digest=document.digest,
        found=found,
        files={side: Path(found[side]["file"]).name for side in ("baseline", "new")},
        sections={title: own for title, own in sections.items() if own},
        versions=provenance.versions(),
        least_rows=LEAST_ROWS,
        size=(WIDTH, HEIGHT),
    )


def _trend(baseline: float | None, periods: Sequence[dict[str, Any]]) -> Trend | None:
    shown = {at: own for at, own in enumerate(periods) if own["rows"] >= LEAST_ROWS}
    if len(shown) < 2:
        return None
    top = max(LEAST_SPAN, baseline or 0, *(own["share"] for own in shown.values()))
    across, up = Scale(0, len(periods) - 1, MARGIN, WIDTH - MARGIN), Scale(0, top, HEIGHT - MARGIN, MARGIN)
    points = [(across(at), up(own["share"]), own["alert"]) for at, own in shown.items()]
    return Trend(None if baseline is None else up(baseline), points)
