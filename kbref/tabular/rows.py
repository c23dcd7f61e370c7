"""A user's rows: what the rules say of them, and new rows in the same kind of container."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from kbref.data.column import Column
from kbref.data.frames import table_from_frame
from kbref.errors import InputError
from kbref.evaluate.binding import bind
from kbref.evaluate.evaluation import Evaluation
from kbref.evaluate.labels import read_labels, require_labels
from kbref.evaluate.target import with_classes
from kbref.logic.risks import curves, with_bands
from kbref.logic.rules import RuleBase
from kbref.syntax.document import Document


def evaluate(document: Document, rows: Any, rules: RuleBase) -> Evaluation:
    return Evaluation.of(rules, bind(document, table_from_frame(rows), document.rules.setting("target"), rules))


def classifying(document: Document, purpose: str, labels: Column | None, positive: str | None) -> RuleBase:
    """The rules that answer, with their class lines. A score without any rule answers from where its curve says."""
    require_labels(document.rules, purpose)
    rules = with_classes(document, labels, positive)
    if rules.answers_by_risk and (lacking := [label for label in rules.scores if label not in curves(rules)]):
        raise InputError(f"{document.file}: {purpose} needs a curve for the score of {lacking[0]!r}; refine fits one")
    return with_bands(rules).live


def label_indexes(rules: RuleBase, labels: Column) -> np.ndarray:
    """Each label's place among those of the rules; past their end for one that they never give."""
    return read_labels(rules, table_from_frame({}), labels).labels


def rearranged(rows: Any, picks: Mapping[int, np.ndarray | list[Any]]) -> Any:
    """New rows in the same kind of container. `picks` has, by column position, row indexes or a list of cells."""

    def cells(column: Sequence[Any], pick: np.ndarray | list[Any]) -> Any:
        if isinstance(pick, list):
            return pick
        old = list(column)
        return [old[row] for row in pick]

    if (frame := _frame(rows)) is not None:
        columns = []
        for at, pick in picks.items():
            old = frame[:, at]
            if isinstance(pick, list):
                kind = old.dtype if old.dtype == nw.String else nw.String()
                columns.append(nw.new_series(old.name, pick, kind, backend=frame.implementation).to_frame())
            else:
                columns.append(nw.maybe_reset_index(old[pick].to_frame()))
        return nw.concat(columns, how="horizontal").to_native()
    if isinstance(rows, Mapping):
        keys = list(rows)
        return {keys[at]: cells(rows[keys[at]], pick) for at, pick in picks.items()}
    grid = _grid(rows)
    found = [np.array(pick, grid.dtype) if isinstance(pick, list) else grid[pick, at] for at, pick in picks.items()]
    return np.column_stack(found)


def extended(rows: Any, added: Mapping[str, np.ndarray], keep: bool = True) -> Any:
    """The rows with more columns or, unless `keep`, with those alone. A pandas frame keeps its index."""
    if (frame := _frame(rows)) is not None:
        new = nw.from_dict(dict(added), backend=frame.implementation)
        if (index := nw.maybe_get_index(frame)) is not None:
            new = nw.from_native(new.to_native().set_axis(index), eager_only=True)
            # scikit-learn refuses a frame whose headers are part numbers and part text.
            frame = nw.from_native(frame.to_native().rename(columns=str), eager_only=True)
        return (nw.concat([frame, new], how="horizontal") if keep else new).to_native()
    if isinstance(rows, Mapping):
        return {**(rows if keep else {}), **added}
    return np.column_stack([*([_grid(rows)] if keep else []), *added.values()])


def _frame(rows: Any) -> nw.DataFrame[Any] | None:
    frame = nw.from_native(rows, pass_through=True)
    return frame.collect() if isinstance(frame, nw.LazyFrame) else frame if isinstance(frame, nw.DataFrame) else None


def _grid(rows: Any) -> np.ndarray:
    grid = np.asarray(rows, dtype=object if isinstance(rows, Sequence) else None)
    if grid.ndim != 2:
        raise InputError("the rows must be a pandas, polars or Arrow frame, a dict of columns or a 2-D array")
    return grid
