"""Rows as 64-bit numbers, to find those that occur twice."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np

from kbref.data.column import Column
from kbref.data.table import Table
from kbref.logic.columns import folded


def row_hashes(table: Table, columns: Iterable[str]) -> np.ndarray:
    """The same for a row whichever file format it came in, and whatever other rows came with it.

    Saved networks hold these, so they must never change.
    """
    return combined((_cell_hashes(table.column(name)) for name in columns), len(table))


def combined(columns: Iterable[np.ndarray], rows: int) -> np.ndarray:
    key = np.zeros(rows, np.uint64)
    for cells in columns:
        key ^= key >> np.uint64(29)
        key ^= cells.astype(np.uint64, copy=False)
        key *= np.uint64(0x9E3779B97F4A7C15)
    return key


def _cell_hashes(column: Column) -> np.ndarray:
    if column.type.kind in ("text", "ordered"):
        codes, levels = column.categories()
        digests = b"".join(blake2b(folded(level).encode(), digest_size=8).digest() for level in (*levels, ""))
        cells = np.frombuffer(digests, "<u8")[codes]
    else:
        # Single precision, since text files often round the last digits.
        with np.errstate(over="ignore"):
            cells = (column.numbers().astype(np.float32) + 0).view(np.uint32).astype(np.uint64)
    return np.where(column.missing(), np.uint64(2**64 - 1), cells)
