"""The cells of a frame of one row, as Python values, without the cost of making columns."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa


class Row(NamedTuple):
    """`cell` takes a position. A float32 stays one, since it is not read as the same float64 would be."""

    headers: tuple[Any, ...]
    cell: Callable[[int], Any]


def is_record(frame: Any) -> bool:
    """Whether this is a dict of single cells, and not one of columns."""
    return isinstance(frame, Mapping) and bool(frame) and all(map(_is_single, set(map(type, frame.values()))))


def one_row(frame: Any) -> Row | None:
    """None for any other number of rows, and for the rarer containers."""
    if type(frame) is list and len(frame) == 1 and isinstance(frame[0], dict):
        return Row(tuple(frame[0]), list(frame[0].values()).__getitem__)
    if isinstance(frame, dict):
        cells = list(frame.values())
        if set(map(type, cells)) == {list} and set(map(len, cells)) == {1}:
            return Row(tuple(frame), lambda at: cells[at][0])
        return Row(tuple(frame), cells.__getitem__) if is_record(frame) else None
    shape: Any = getattr(frame, "shape", ())
    if len(shape) != 2 or type(shape[0]) is not int or shape[0] != 1:
        return None
    # pandas' public ways to a row take several times as long as the rules, and widen a float32.
    if hasattr(frame, "_get_column_array"):
        return Row(tuple(frame.columns.tolist()), partial(_pandas_cell, frame))
    if isinstance(frame, pa.Table | pa.RecordBatch):
        return Row(tuple(frame.column_names), lambda at: _arrow_cell(frame.column(at)[0]))
    if hasattr(frame, "collect_schema") and hasattr(frame, "row"):
        is_narrow = {"Float32", "Float16"} & {type(kind).__name__ for kind in frame.dtypes}
        return one_row(frame.to_arrow()) if is_narrow else Row(tuple(frame.columns), frame.row(0).__getitem__)
    return Row(tuple(f"x{at}" for at in range(shape[1])), frame[0].__getitem__) if type(frame) is np.ndarray else None


def _is_single(kind: type) -> bool:
    return not hasattr(kind, "__len__") or issubclass(kind, str)


def _pandas_cell(frame: Any, at: int) -> Any:
    column = frame._get_column_array(at)
    cell = column[0]
    # A column on Arrow gives a Python float for any width.
    is_widened = type(cell) is float and cell == cell and column.dtype != object
    return _arrow_cell(pa.array(column)[0]) if is_widened else cell


def _arrow_cell(scalar: pa.Scalar) -> Any:
    scalar = scalar.value if isinstance(scalar, pa.DictionaryScalar) else scalar
    if scalar.is_valid and isinstance(scalar, pa.FloatScalar | pa.HalfFloatScalar):
        return scalar.type.to_pandas_dtype()(scalar.as_py())
    return scalar.as_py()
