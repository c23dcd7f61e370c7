"""How a Theory and a Revision show in a notebook."""

from kbref.analysis.effects import edit_effects, new_columns
from kbref.evaluate.facts import Facts
from kbref.refine.fit import Fitted
from kbref.refine.job import Job
from kbref.refine.verdict import Verdict
from kbref.report.changes import changes
from kbref.report.graphs import Graph
from kbref.report.markup import render
from kbref.syntax.document import Document


def theory_html(document: Document) -> str:
    return render("theory.html", document=document, graph=Graph.of(document.rules) if document.rules.rests_on else None)


def revision_html(job: Job, fitted: Fitted, verdict: Verdict | None) -> str:
    """There is no verdict until the held-out scores have been asked for."""
    given, dataset = job.start.rules, job.dataset
    return render(
        "revision.html",
        file=job.given.file,
        verdict=verdict,
        rows=int(dataset.class_sizes.sum()),
        new_columns=new_columns(given, fitted.document.rules, dataset.table),
        effects=edit_effects(given, fitted.edits, Facts(dataset.table, given), dataset, job.limits),
        changes=changes(job.shown, fitted.edits, fitted.document),
    )
