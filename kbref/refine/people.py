"""ASSERT: revise the rules to fit each person's decisions, and find the deviations that many share."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from kbref.diff import diff
from kbref.errors import InputError, InputWarning
from kbref.evaluate.evaluation import Evaluation
from kbref.files import check_outputs, write_together
from kbref.formats.native import content_for
from kbref.logic.edits import Edit, apply_edits
from kbref.objective.constraints import Constraints
from kbref.problem import Problem
from kbref.refine.fit import fit, written
from kbref.refine.job import Job
from kbref.refine.splits import split
from kbref.refine.workers import Workers
from kbref.search.compliance import complying
from kbref.search.deviations import Deviation, library, with_library
from kbref.search.judge import Judge
from kbref.syntax import wording
from kbref.syntax.splice import with_edits

# The library holds edits that stand alone, so these are the methods that invent no concepts.
BY_METHODS = ("neither", "either")
MOST_PEOPLE = 2_000


@dataclass(frozen=True, eq=False)
class People:
    """`codes` has each row's index into `names`, or -1 where the row is not used."""

    job: Job
    column: str
    names: Sequence[str]
    codes: np.ndarray

    @staticmethod
    def of(job: Job) -> "People":
        column = str(job.options.by)
        table, method = job.dataset.table, job.options.method_name
        codes, levels = table.column(column).categories()
        if method not in BY_METHODS:
            raise InputError(f"--by works with method {' or '.join(BY_METHODS)}, not {method}")
        for role, name in (("target", job.start.rules.setting("target")), ("group", job.limits.group)):
            if name and table.find(name) == table.find(column):
                raise InputError(f"--by {column} names the {role} column; it needs the one that says who decided")
        counts = job.dataset.is_scored
        present = np.unique(codes[counts & (codes >= 0)])
        if not 0 < len(present) <= MOST_PEOPLE:
            raise InputError(f"column {column!r} names {len(present):,} people; --by takes 1 to {MOST_PEOPLE:,}")
        if nameless := int(np.count_nonzero(counts & (codes < 0))):
            message = f"leaving out {wording.counted(nameless, 'row')} with no value in {column!r}"
            warnings.warn(message, InputWarning, stacklevel=2)
        # What the limits force on the rules is nobody's deviation.
        kept = complying(Constraints(job.start.rules, job.limits, job.dataset), job.objective)
        job = replace(job, start=with_edits(job.start, diff(job.start.rules, kept)))
        own = np.where(counts & (codes >= 0), np.searchsorted(present, codes), -1)
        return People(job, column, [levels[code] for code in present], own)

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes + 1)[1:]

    def files(self, folder: Path, inputs: Sequence[Path | None]) -> list[Path]:
        """One for each person. Names from the data stay inside the folder, and differ even where case is ignored."""
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is not a folder, and each person's rules would go there")
        taken: dict[str, Path] = {}
        for name in self.names:
            stem = re.sub(r"[^\w-]+", "_", name)[:50]
            numbered = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
            free = next(found for found in numbered if found.casefold() not in taken)
            path = taken[free.casefold()] = folder / f"{free}.kb"
            if folder.exists():
                check_outputs([path], inputs)
        return list(taken.values())

    def models(self, rows: np.ndarray, workers: Workers) -> list[list[Edit]]:
        """Each person's edits from these rows: first alone, then with the library of everyone's."""
        shares = self._shares(rows)
        alone = workers.run("Each person", [partial(_alone, self.job, own) for own in shares])
        known = library(alone)
        tasks = [partial(_informed, self.job, *own, known, len(shares)) for own in zip(shares, alone, strict=True)]
        return workers.run("Shared deviations", tasks)

    def agreement(self, models: Sequence[Sequence[Edit]], rows: np.ndarray) -> np.ndarray:
        """For each person: on how many of these rows their model decides as they did, and how many they have."""
        counts = np.zeros((len(self.names), 2), int)
        for person, (edits, own) in enumerate(zip(models, self._shares(rows), strict=True)):
            if len(own):
                dataset = self.job.dataset.take(own)
                answers = Evaluation.of(apply_edits(self.job.start.rules, edits).live, dataset.table).answers.labels
                counts[person] = np.count_nonzero(answers == dataset.labels), len(own)
        return counts

    def _shares(self, rows: np.ndarray) -> list[np.ndarray]:
        ordered = rows[np.argsort(self.codes[rows], kind="stable")]
        return np.split(ordered, np.searchsorted(self.codes[ordered], range(len(self.names))))[1:]


@dataclass(frozen=True, eq=False)
class Survey:
    """`given` and `held_out` are agreements on the held-out rows: of the given rules, and of each person's own."""

    people: People
    models: Sequence[Sequence[Edit]]
    description: str
    given: np.ndarray
    held_out: np.ndarray

    @staticmethod
    def of(people: People, workers: Workers) -> "Survey":
        description, folds, _ = split(people.job)
        models = people.models(np.arange(len(people.codes)), workers)
        given = people.agreement([()] * len(models), np.concatenate([test for _, test in folds]))
        held_out = np.sum([people.agreement(people.models(train, workers), test) for train, test in folds], axis=0)
        return Survey(people, models, description, given, held_out)

    def save(self, common: Path, files: Sequence[Path]) -> None:
        """Writes each person's rules, and those with the deviations that most share."""
        edits = dict(zip(files, self.models, strict=True)) | {common: self.common}
        job, texts = self.people.job, {}
        for path, own in edits.items():
            revised = with_edits(job.start, own)
            texts[path] = content_for(written(job, revised) if revised.native else revised, path)
        files[0].parent.mkdir(exist_ok=True)
        write_together(texts)

    @property
    def common(self) -> list[Edit]:
        """The deviations of more than half of the people."""
        shared = [found.forms[0] for found in library(self.models) if 2 * len(found.people) > len(self.models)]
        limits, touched = self.people.job.limits, np.cumsum([edit.conditions for edit in shared])
        most = None if limits.max_conditions is None else np.count_nonzero(touched <= limits.max_conditions)
        return shared[: limits.max_edits][:most]

    def as_json(self, files: Sequence[Path]) -> dict[str, Any]:
        names, rows = self.people.names, self.people.sizes
        return {
            "method": self.people.job.options.method_name,
            "by": self.people.column,
            "deviations": [
                wording.as_json(found.forms[0])
                | {"people": [names[person] for person in found.people], "share": len(found.people) / len(names)}
                for found in library(self.models)
            ],
            "people": {
                name: {
                    "rows": int(rows[person]),
                    "edits": [wording.as_json(edit) for edit in self.models[person]],
                    "held_out": {"given": _share(self.given[person]), "revised": _share(self.held_out[person])},
                    "file": str(files[person]),
                }
                for person, name in enumerate(names)
            },
            "held_out": {
                "from": self.description,
                "given": _share(self.given.sum(0)),
                "revised": _share(self.held_out.sum(0)),
            },
        }


def _alone(job: Job, rows: np.ndarray) -> list[Edit]:
    return fit(job, rows).edits if len(rows) else []


def _informed(job: Job, rows: np.ndarray, own: list[Edit], known: Sequence[Deviation], people: int) -> list[Edit]:
    if not len(rows):
        return []
    problem = Problem(job.start.rules, job.dataset.take(rows), job.limits)
    return with_library(Judge.of(problem.constraints, problem.objective), own, known, people)


def _share(counts: np.ndarray) -> float | None:
    return float(counts[0] / counts[1]) if counts[1] else None
