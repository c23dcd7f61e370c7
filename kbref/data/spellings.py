"""Texts and numbers as people write them, a column at a time. `logic.scalars` defines them for one cell."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kbref.data.arrays import from_numpy, from_texts, matches, text_bytes, to_numpy, with_point
from kbref.logic.scalars import (
    CODE,
    CURRENCY,
    FLOATED,
    PRICED,
    SPACES,
    TRUTH,
    WIDE_SPACES,
    YES_NO_PAIRS,
    loose,
    number_pattern,
)

_OPPOSITE = dict(YES_NO_PAIRS) | {no: yes for yes, no in YES_NO_PAIRS}
_FAMILIES = ({"y", "n", "yes", "no"}, {"t", "f", "true", "false"}, {"1", "0"})


def tidied(texts: pa.Array) -> pa.Array:
    """Without outer spaces, and with no-break spaces as plain ones."""
    if text_bytes(texts).max(initial=0) < 128:
        return pc.ascii_trim(texts, SPACES.removesuffix(WIDE_SPACES))
    return pc.replace_substring_regex(pc.utf8_trim(texts, SPACES), f"[{WIDE_SPACES}]", " ")


def loose_texts(texts: pa.Array, by_case: bool) -> pa.Array:
    """`loose` of each tidied text. Only those beyond ASCII need Python."""
    keys = texts if by_case else pc.ascii_lower(texts)
    if to_numpy(pc.ends_with(keys, ".0")).any():
        keys = pc.replace_substring_regex(keys, f"^{FLOATED}$", r"\1")
    wide = pc.invert(pc.string_is_ascii(texts))
    others = [loose(text, by_case) for text in texts.filter(wide).to_pylist()]
    return pc.replace_with_mask(keys, wide, from_texts(others)) if others else keys


def yes_no_spellings(counts: Mapping[str, int]) -> tuple[str, str] | None:
    """The commonest spellings of yes and of no, if these words are nothing else."""
    words = {loose(word) for word in counts}
    # A letter without its partner is more likely a code: n and t are none and two.
    lone = any(len(found := words & family) == 1 and len(found.pop()) == 1 for family in _FAMILIES)
    if lone or not words <= TRUTH.keys():
        return None
    if any(len({word for word in words if len(word) == 1 and TRUTH[word] == truth}) > 1 for truth in (0, 1)):
        return YES_NO_PAIRS[0]  # only a word matches both y and 1
    ranked = sorted(counts, key=lambda word: (-counts[word], word))
    first = ranked[0]
    opposite = _OPPOSITE[loose(first)]
    unseen = opposite.upper() if first.isupper() else opposite.title() if first.istitle() else opposite
    second = next((word for word in ranked if TRUTH[loose(word)] != TRUTH[loose(first)]), unseen)
    return (first, second) if TRUTH[loose(first)] else (second, first)


@dataclass(frozen=True)
class Reading:
    """Texts read as numbers or dates in one style: a decimal mark, or a date format."""

    style: str
    values: np.ndarray  # NaN where a text does not fit

    @property
    def misfits(self) -> int:
        return int(np.isnan(self.values).sum())


@dataclass(frozen=True)
class Notation:
    """What is known of how one file writes its cells. Its batches share it, and so cannot disagree."""

    decimal: str | None = None  # as the user gave it
    likely_decimal: str | None = None  # as the file's other columns show it
    doubt_points: bool = False  # where semicolons separate, 1.234 may well be a thousand
    styles: dict[tuple[str, str], Collection[str]] = field(default_factory=dict)  # by column and kind
    # For a column whose texts were packed as numbers, a way to read them again.
    unpack: dict[str, Callable[[], pa.Array]] = field(default_factory=dict)


def plain_numbers(texts: pa.Array) -> np.ndarray | None:
    """The quick way, for numbers as programs write them. NaN stands for null."""
    try:
        texts[:50].cast(pa.float64())  # a cast that fails is slow, so fail on a few
        return to_numpy(texts.cast(pa.float64()), np.nan)
    except pa.ArrowInvalid:
        return None


def read_numbers(texts: pa.Array, mark: str) -> Reading:
    texts = with_point(texts, mark)
    plain = plain_numbers(texts) if mark == "." else None
    if plain is not None:
        return Reading(mark, plain)
    texts = pc.utf8_normalize(texts, "NFKC") if _has_wide_digits(texts) else texts
    texts = pc.replace_substring_regex(texts, PRICED, r"\1") if matches(texts, CURRENCY).any() else texts
    fits = matches(texts, number_pattern(mark))
    numbers = texts.filter(from_numpy(fits))
    sizes = pc.replace_substring_regex(numbers, rf"^[+-]|-$|[^0-9a-zA-Z+\-{mark}]", "")
    signs = np.where(matches(numbers, r"^[(\-\x{2212}]|-$"), -1, 1)
    values = np.full(len(texts), np.nan)
    values[fits] = signs * to_numpy(pc.replace_substring(sizes, ",", ".").cast(pa.float64()))
    return Reading(mark, values)


def _has_wide_digits(texts: pa.Array) -> bool:
    return bool((text_bytes(texts) == 0xEF).any() and matches(texts, r"[\x{ff10}-\x{ff19}]").any())


def second_currency(texts: pa.Array) -> np.ndarray:
    """The amounts that are not in the currency of the first."""
    if text_bytes(texts).max(initial=0) < 128:
        return np.zeros(len(texts), bool)
    symbols = pc.extract_regex(texts, f"(?P<symbol>{CURRENCY})").flatten()[0]
    return to_numpy(symbols.dictionary_encode().indices) > 0


def codes_among(texts: pa.Array, values: np.ndarray) -> np.ndarray:
    """Where reading these digits as a number would lose some."""
    found = (values == np.floor(values)) & (to_numpy(pc.starts_with(texts, "0")) | (np.abs(values) >= 1e14))
    if found.any():
        found[found] = matches(texts.filter(from_numpy(found)), f"^{CODE}$")
    return found


def evident_decimal(texts: pa.Array) -> str | None:
    """The decimal mark of these cells, if some can be read only with it and none only with the other."""
    texts = pc.replace_substring_regex(texts, f" ?{CURRENCY} ?", "")
    point, comma = (matches(texts, number_pattern(mark)) for mark in ".,")
    only_point, only_comma = (point & ~comma).any(), (comma & ~point).any()
    return None if only_point == only_comma else "." if only_point else ","


def widened(values: np.ndarray) -> np.ndarray:
    """float32 as the decimals that people see, so that 0.1 is not above 0.1."""
    wide = values.astype(np.float64)
    with np.errstate(all="ignore"):
        places = np.nan_to_num(5 - np.floor(np.log10(np.abs(values)))).clip(0, 21).astype(np.intp)
        scale = (10.0 ** np.arange(22)).take(places)
        # Longer decimals need no rounding: they fall on the same side of any threshold that float32 holds.
        for factor in (10 * scale, scale):
            rounded = np.rint(values * factor) / factor
            wide = np.where(rounded.astype(np.float32) == values, rounded, wide)
    return wide
