"""Rows of a text file or a sheet that are not data: empty ones, and a total at the foot."""

import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kbref.data.arrays import from_numpy, is_text, to_numpy
from kbref.data.source import RawRows
from kbref.errors import InputWarning

_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.I)


def without_spacers(batches: Iterable[RawRows]) -> Iterator[RawRows]:
    """An empty row is a spacer if some column is never empty otherwise. Else it is a row of missing values."""
    drop: bool | None = None
    for batch in batches:
        empty = np.ones(len(batch), bool)
        for array in batch.arrays:
            empty &= _blank(array)
            if not empty.any():
                break
        if empty.any() and drop is None:
            # Decided once for the file. In a single column, an empty cell is the only way to write a gap.
            drop = len(batch.arrays) > 1 and any(not (_blank(array) & ~empty).any() for array in batch.arrays)
        if drop and empty.any():
            batch = _keep(batch, np.flatnonzero(~empty))
        yield batch
    _warn_of_total(batch)


def _blank(array: pa.Array) -> np.ndarray:
    if not is_text(array.type):
        return to_numpy(array.is_null())
    return (to_numpy(pc.binary_length(array)) == 0) | to_numpy(pc.utf8_is_space(array))


def _keep(batch: RawRows, rows: np.ndarray) -> RawRows:
    place, indices = batch.place, from_numpy(rows)
    arrays = [array.take(indices) for array in batch.arrays]
    return replace(batch, arrays=arrays, place=lambda row: place(int(rows[row])), quick=None)


def _warn_of_total(batch: RawRows) -> None:
    if len(batch) < 3:
        return
    word = next((str(cell) for array in batch.arrays if (cell := array[-1].as_py())), "")
    if _TOTAL.fullmatch(word):
        message = f"{batch.place(len(batch) - 1)}: the last row starts with {word!r} and is read as data"
        warnings.warn(f"{message}; delete it if it is a total", InputWarning, stacklevel=2)
