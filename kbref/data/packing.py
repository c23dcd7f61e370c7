"""Joins the batches of a large file without holding every cell as text."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kbref.data.arrays import (
    STORED_POINT,
    as_text,
    code_type,
    from_numpy,
    from_texts,
    is_repetitive,
    is_text,
    joined,
    text_bytes,
    to_numpy,
)
from kbref.data.spellings import Notation, codes_among, plain_numbers, read_numbers, second_currency, tidied
from kbref.logic.scalars import MISSING_MARKERS


def packed(array: pa.Array, notation: Notation | None) -> pa.Array:
    """Repeated texts as codes and, given a notation, numbers that cannot be mistaken as float64."""
    if not is_text(array.type):
        return array
    if is_repetitive(array):
        return _narrow(array.dictionary_encode())
    return (_numbers(array, notation) if notation else None) or array


def _numbers(array: pa.Array, notation: Notation) -> pa.Array | None:
    is_usual = "," not in (notation.decimal, notation.likely_decimal) and not notation.doubt_points
    if is_usual and (plain := plain_numbers(array)) is not None and not np.isnan(plain).any():
        return None if codes_among(array, plain).any() else from_numpy(plain)
    texts = tidied(array)
    present = ~to_numpy(pc.is_in(texts, from_texts(list(MISSING_MARKERS)))) & to_numpy(texts.is_valid())
    texts = texts if present.all() else texts.filter(from_numpy(present))
    mark, has_points = notation.decimal or notation.likely_decimal, (text_bytes(texts) == ord(".")).any()
    if mark:
        doubtful = mark == "," and not (notation.decimal or notation.doubt_points) and has_points
        unfit = doubtful or read_numbers(texts[:50], mark).misfits or second_currency(texts).any()
        found = None if unfit else read_numbers(texts, mark).values
    else:
        found = None if notation.doubt_points and has_points else plain_numbers(texts)
    if found is None or np.isnan(found).any() or codes_among(texts, found).any():
        return None
    values = np.full(len(array), np.nan)
    values[present] = found
    return from_numpy(values)


def concatenated(parts: Sequence[pa.Array], packed_by: Notation | None, decimal: str | None = None) -> pa.Array | None:
    """One array from a column's parts, or None if some were packed as numbers and others are not numbers."""
    if packed_by:
        parts = [_as_numbers(part, packed_by) for part in parts]
        return None if any(part is None for part in parts) else pa.concat_arrays(parts)
    kinds = {part.type for part in parts} - {pa.null()}
    if all(map(pa.types.is_dictionary, kinds)) and len({kind.value_type for kind in kinds}) == 1:
        kind = pa.dictionary(pa.int32(), kinds.pop().value_type)
        return _narrow(joined(pa.chunked_array([part.cast(kind) for part in parts]).unify_dictionaries()))
    if kinds == {pa.int64(), pa.float64()}:
        return pa.concat_arrays([part.cast(pa.float64(), safe=False) for part in parts])
    if len(kinds) > 1:
        marks = [STORED_POINT if decimal == "," and pa.types.is_floating(part.type) else "." for part in parts]
        return pa.concat_arrays([pc.replace_substring(as_text(p), ".", m) for p, m in zip(parts, marks, strict=True)])
    kind = kinds.pop() if kinds else pa.null()
    return pa.concat_arrays([part.cast(kind) for part in parts])


def _as_numbers(part: pa.Array, notation: Notation) -> pa.Array | None:
    if pa.types.is_dictionary(part.type):
        entries = _as_numbers(part.dictionary, notation)
        return None if entries is None else entries.take(part.indices)
    return part if part.type == pa.float64() else _numbers(as_text(part), notation)


def _narrow(array: pa.DictionaryArray) -> pa.DictionaryArray:
    kind = pa.from_numpy_dtype(code_type(len(array.dictionary)))
    return array.cast(pa.dictionary(kind, array.type.value_type))
