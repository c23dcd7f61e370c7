"""Tables from pandas, polars and Arrow frames, and from plain Python and numpy values."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from kbref.data.arrays import TEXT, from_numpy, from_objects, joined
from kbref.data.column import Column
from kbref.data.table import Table, table_from_arrays
from kbref.errors import InputError

_SOURCE = "the data"


def table_from_frame(frame: Any) -> Table:
    """A column is converted only when it is asked for."""
    if isinstance(frame, Table):
        return frame
    if hasattr(frame, "iloc") and frame.ndim == 2:
        headers = [str(header) for header in frame.columns]
        return table_from_arrays(headers, lambda at: _array(frame.iloc[:, at]), len(frame), _SOURCE)
    if hasattr(frame, "collect_schema"):
        frame = frame.lazy().collect()
        return _from_columns(frame.columns, frame.get_columns())
    if isinstance(frame, Mapping):
        return _from_columns(list(frame), list(frame.values()))
    if hasattr(frame, "__arrow_c_stream__") and not hasattr(frame, "dtype"):
        frame = frame if isinstance(frame, pa.Table) else pa.table(frame)
        return _from_columns(frame.column_names, frame.columns)
    if isinstance(frame, Sequence) and frame and all(isinstance(row, Mapping) for row in frame):
        keys = list(dict.fromkeys(key for row in frame for key in row))
        return _from_columns(keys, [[row.get(key) for row in frame] for key in keys])
    grid = np.asarray(frame, dtype=object if isinstance(frame, Sequence) else None)
    if grid.dtype.names:
        return _from_columns(grid.dtype.names, [grid[name] for name in grid.dtype.names])
    if grid.ndim != 2:
        raise InputError(
            "the data must be a frame, a dict of columns, a list of dicts or a 2-D array, "
            f"not this {type(frame).__name__}"
        )
    headers = [f"x{at}" for at in range(grid.shape[1])]
    return table_from_arrays(headers, lambda at: _array(grid[:, at]), len(grid), _SOURCE)


def column_from_values(name: str, values: Any) -> Column:
    """A vector, such as the labels, or a table of one column."""
    if isinstance(values, Column):
        return values
    if getattr(values, "shape", ())[1:] == (1,):
        table = table_from_frame(values)
        values = table.column(table.names[0]).cells()
    table = _from_columns([name], [values])
    return table.column(table.names[0])


def _from_columns(keys: Sequence[Any], columns: Sequence[Any]) -> Table:
    headers = [str(key) for key in keys]
    for header, column in zip(headers, columns, strict=True):
        flat = hasattr(column, "__len__") and getattr(column, "ndim", 1) == 1
        if not flat or isinstance(column, str | bytes):
            raise InputError(f"column {header!r} must be a list or a vector, with one value for each row")
        if len(column) != len(columns[0]):
            raise InputError(f"column {header!r} has {len(column)} rows, but {headers[0]!r} has {len(columns[0])}")
    return table_from_arrays(headers, lambda at: _array(columns[at]), len(columns[0]) if columns else 0, _SOURCE)


def _array(values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values.cast(TEXT) if values.type == pa.string_view() else values
    if hasattr(values, "to_arrow"):
        with suppress(pa.ArrowException):
            if not values.dtype.is_object():
                return _array(values.to_arrow())
        return from_objects(values.to_list())
    dtype = getattr(values, "dtype", None)
    if dtype is None:
        return from_objects(list(values))
    if isinstance(dtype, np.dtype) and dtype.kind == "b" and (hasattr(values, "iloc") or type(values) is np.ndarray):
        return from_numpy(np.asarray(values))  # Arrow packs them one by one
    try:
        if dtype != np.dtype(object):
            # A NaN stays a NaN, which spares a pass over floats and a copy.
            plain = isinstance(dtype, np.dtype) and dtype.kind == "f"
            array = _without_gaps(values) or joined(pa.array(values, from_pandas=not plain))
            if not isinstance(getattr(array, "dictionary", array), pa.ExtensionArray):
                return _array(array)
    except (pa.ArrowException, TypeError, ValueError, OverflowError):
        pass
    return from_objects(np.asarray(values, dtype=object))


def _without_gaps(values: Any) -> pa.DictionaryArray | None:
    """A pandas column of categories, if no cell is missing. Arrow would take long to find that out."""
    if getattr(values.dtype, "name", "") != "category" or not hasattr(values, "cat") or not len(values):
        return None
    if (codes := values.array.codes).min() < 0:
        return None
    return pa.DictionaryArray.from_arrays(from_numpy(codes), joined(pa.array(values.iloc[:1])).dictionary, safe=False)
