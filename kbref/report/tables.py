"""The page's tables of answers: confusion matrices with intervals and, only on request, rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from kbref.data.dataset import UNLABELLED, Dataset
from kbref.evaluate import scores
from kbref.evaluate.evaluation import Evaluation
from kbref.logic.edits import Edit, by_value
from kbref.refine.held_out import HeldOut, widened

# With more classes, a matrix has counts alone; with yet more, it gives way to a list of the commonest mistakes.
MOST_WITH_INTERVALS, MOST_IN_MATRIX = 4, 25
MOST_MISTAKES = 15
MOST_ROWS, MOST_COLUMNS, LONGEST_CELL = 200, 8, 80


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


class Confusion(NamedTuple):
    """Actual labels down, answers across. A rate is None where no row bears on it."""

    labels: Sequence[str]
    cells: list[list[Estimate]]
    recall: list[Estimate | None]
    precision: list[Estimate | None]

    @staticmethod
    def of(scored: HeldOut, side: str) -> "Confusion":
        matrix = scored.tally(side)[:-1]
        total = matrix.sum()

        def rates(statistic: Callable[[np.ndarray], np.ndarray], among: np.ndarray) -> list[Estimate | None]:
            found = widened(statistic(matrix), scored.interval(side, statistic), among)
            return [Estimate(*three) if rows else None for three, rows in zip(found.tolist(), among, strict=True)]

        counts = widened(matrix / total, scored.interval(side, lambda stack: stack) / total, total) * total
        cells = [[Estimate(*three) for three in row] for row in counts.tolist()]
        return Confusion(
            scored.dataset.classes, cells, rates(scores.recall, matrix.sum(1)), rates(scores.precision, matrix.sum(0))
        )

    @property
    def layout(self) -> str:
        size = len(self.labels)
        return "intervals" if size <= MOST_WITH_INTERVALS else "counts" if size <= MOST_IN_MATRIX else "mistakes"

    @property
    def mistakes(self) -> list[tuple[str, str, Estimate]]:
        found = [
            (actual, answer, cell)
            for actual, row in zip(self.labels, self.cells, strict=True)
            for answer, cell in zip(self.labels, row, strict=True)
            if cell.value and actual != answer
        ]
        return sorted(found, key=lambda mistake: -mistake[2].value)[:MOST_MISTAKES]


def large_groups(groups: dict[str, Any], least: int) -> dict[str, Any]:
    """Without the small subgroups, nor so few of them that the totals would give their rows away."""
    hidden, kept = 0, dict(groups)
    for rows, value in sorted((found["given"]["rows"], value) for value, found in groups.items()):
        if rows < least or 0 < hidden < least:
            hidden += rows
            del kept[value]
    return kept


class Listing(NamedTuple):
    """Some of the `total` rows whose answer changes."""

    total: int
    header: list[str]
    rows: list[list[str]]

    @staticmethod
    def of(before: Evaluation, after: Evaluation, edits: Sequence[Edit], dataset: Dataset | None) -> "Listing":
        """Those that were right come first. The columns are those that the edited rules read."""
        table = before.facts.table
        old, new = _answers(before, after), _answers(after, after)
        flipped = np.flatnonzero(old != new)
        answers = {"answer before": old, "answer after": new}
        if dataset is not None:
            known = (
                np.array(dataset.classes, object)[dataset.labels]
                if dataset.amounts is None
                else dataset.amounts.astype(object)
            )
            actual = np.where(dataset.labels == UNLABELLED, "", known)
            flipped = flipped[np.argsort(old[flipped] != actual[flipped], kind="stable")]
            answers = {"actual": actual, **answers}
        shown = flipped[:MOST_ROWS]
        names = _columns(before, after, edits)
        cells = [
            [table.column(table.names[0]).place(int(row)).removeprefix(table.source).lstrip(":, ") for row in shown],
            *(found[shown] for found in answers.values()),
            *(table.column(name).take(shown).cells().to_pylist() for name in names),
        ]
        rows = [["" if cell is None else str(cell)[:LONGEST_CELL] for cell in row] for row in zip(*cells, strict=True)]
        return Listing(len(flipped), ["where", *answers, *names], rows)


def _answers(side: Evaluation, revised: Evaluation) -> np.ndarray:
    """Where the revised file gives only a number, that is the answer."""
    if revised.rules.answer_heads:
        return np.array(side.rules.labels, object)[side.answers.labels]
    name = side.rules.estimate or next(iter(side.rules.scores.values()), None)
    values, which = np.unique(side.value(name) if name else np.full(side.facts.rows, np.nan), return_inverse=True)
    return np.array(["" if np.isnan(value) else f"{value:.10g}" for value in values], object)[which]


def _columns(before: Evaluation, after: Evaluation, edits: Sequence[Edit]) -> list[str]:
    names = [
        name
        for edit in edits
        for side, rule in ((after, edit.after), (before, edit.before))
        for atom in (rule.atoms if rule else ())
        for name in side.rules.columns_of(atom)
    ]
    names += [
        name
        for side in (after, before)
        for name in side.rules.only(by_value(edits).keys() & side.rules.definitions).columns
    ]
    return [name for name in dict.fromkeys(names) if before.facts.table.find(name)][:MOST_COLUMNS]
