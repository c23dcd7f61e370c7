"""A revision, for use from Python."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from kbref.analysis.effects import new_columns
from kbref.files import write_text
from kbref.refine.condition_path import ConditionPath, check_path, condition_path
from kbref.refine.fit import Fitted
from kbref.refine.held_out import HeldOut
from kbref.refine.job import Job
from kbref.refine.result import Result, as_json, result_of
from kbref.refine.validate import validate
from kbref.refine.workers import Workers
from kbref.review.saving import revision_json
from kbref.syntax.wording import counted


class Revision:
    """The edits of a fit. The held-out evidence takes several more fits, which run once, when it is first needed."""

    def __init__(self, job: Job, fitted: Fitted, workers: Workers) -> None:
        self._job, self._fitted, self._workers = job, fitted, workers
        self.before, self.after, self.edits = job.given, fitted.document, fitted.edits
        self.new_columns = new_columns(job.start.rules, self.after.rules, job.dataset.table)

    @property
    def held_out(self) -> HeldOut:
        return self._result.validation.held_out

    def condition_path(self) -> ConditionPath:
        """What `kbref refine --path` lists. It takes further fits, once; `as_json` and `report` then include it."""
        check_path(self._job.options)
        path = self._result.condition_path or condition_path(self._job, self._fitted, self.held_out, self._workers)
        self._result = replace(self._result, condition_path=path)
        return path

    def as_json(self) -> dict[str, Any]:
        """What `kbref refine --json` prints."""
        return as_json(self._result)

    def save(self, path: str | Path) -> None:
        """As JSON for `kbref apply`, without any row."""
        write_text(path, revision_json(self._result))

    def report(self, path: str | Path, rows: bool = False) -> None:
        """Writes the page for sign-off. With `rows` it lists those whose answer changes."""
        from kbref.report.page import Origin, revision_page

        write_text(path, revision_page(self._result, Origin(), rows))

    def _repr_html_(self) -> str:
        from kbref.report.notebook import revision_html

        return revision_html(self._job, self._fitted, self._result.verdict if "_result" in vars(self) else None)

    def __repr__(self) -> str:
        return f"<Revision of {self.before.file}: {counted(len(self.edits), 'edit')}>"

    @cached_property
    def _result(self) -> Result:
        return result_of(self._job, self._fitted, validate(self._job, self._fitted, self._workers))
