"""One refinement in four steps: prepare, fit, validate, result. Each step gives plain data to the next."""

from kbref.data.table import Table
from kbref.refine.condition_path import check_path, condition_path
from kbref.refine.fit import fit_all
from kbref.refine.job import Options
from kbref.refine.prepare import prepare
from kbref.refine.result import Result, result_of
from kbref.refine.tradeoffs import picked, trade_offs
from kbref.refine.validate import validate
from kbref.refine.workers import Workers
from kbref.syntax.document import Document


def refine(rules: Document, table: Table, options: Options, test: Table | None, workers: Workers) -> Result:
    """Corrects the rules against the table's labelled rows, and gathers the evidence for each change."""
    job = prepare(rules, table, options, test=test)
    if options.path:
        check_path(options)
    choices = trade_offs(job, workers) if options.pareto or options.pick else []
    job = picked(choices, options.pick) if options.pick else job
    fitted = fit_all(job)
    validation = validate(job, fitted, workers)
    path = condition_path(job, fitted, validation.held_out, workers) if options.path else None
    return result_of(job, fitted, validation, choices, path)
