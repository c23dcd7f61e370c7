"""A column's cells as they are stored, and what they look like when no type is declared."""

import time
import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kbref.data import arrays, dates, spellings
from kbref.data.arrays import Numerals, from_numpy, from_texts, spread, to_numpy
from kbref.data.spellings import Notation, Reading
from kbref.data.views import Views
from kbref.errors import InputError, InputWarning
from kbref.logic.columns import ColumnType, Kind
from kbref.logic.scalars import MISSING_MARKERS, RIVAL_FORMATS, TRUTH, short_years
from kbref.logic.words import format_name

# Most answers about a column show in its first rows, which spares a pass over the others.
ROWS_PROBED = 2_000
NUMBER, TEXT = ColumnType("number"), ColumnType("text")
_AMBIGUOUS_NUMBER = "is a different number with a decimal comma and a decimal point; say which with --decimal"


def row_place(row: int) -> str:
    return f"row {row}"


@dataclass(frozen=True, eq=False)
class Cells:
    name: str
    stored: pa.Array | Numerals
    place: Callable[[int], str] = row_place
    notation: Notation = field(default_factory=Notation)
    markers: frozenset[str] = MISSING_MARKERS
    _views: Views = field(default_factory=Views, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.stored.numbers if isinstance(self.stored, Numerals) else self.stored)

    @cached_property
    def array(self) -> pa.Array:
        return self.stored.texts() if isinstance(self.stored, Numerals) else self.stored

    @cached_property
    def plain(self) -> np.ndarray | None:
        """The texts as numbers, if the reader has those and they are beyond doubt. That spares finding `words`."""
        if not isinstance(self.stored, Numerals) or self.markers != MISSING_MARKERS or self._may_have_commas:
            return None
        return self.stored.numbers

    @property
    def native(self) -> np.ndarray | None:
        """The cells as float64, unless they are stored as text or would lose digits."""
        return self._views.get("native", self._as_floats)

    def _as_floats(self) -> np.ndarray | None:
        if isinstance(self.stored, Numerals):
            return None
        array = self.array
        if pa.types.is_dictionary(array.type):
            entries = Cells(self.name, array.dictionary).native
            return None if entries is None else spread(entries, _indices(array), np.nan)
        if self.holds_dates or pa.types.is_duration(array.type):
            return dates.days_of_times(array)
        if array.type == pa.float32():
            return spellings.widened(to_numpy(array, np.nan))
        if pa.types.is_decimal(array.type) or (pa.types.is_integer(array.type) and array.type.bit_width == 64):
            ends = pc.min_max(array).as_py()
            if max(abs(ends["min"] or 0), abs(ends["max"] or 0)) >= 2**53 and not getattr(array.type, "scale", 0):
                return None
        if pa.types.is_decimal(array.type):
            # Through its digits, which gives the nearest float64.
            return to_numpy(array.cast(arrays.TEXT).cast(pa.float64()), np.nan)
        if pa.types.is_floating(array.type) or pa.types.is_integer(array.type) or array.type == pa.bool_():
            is_whole = not array.null_count and not pa.types.is_floating(array.type)
            return to_numpy(array).astype(float) if is_whole else to_numpy(array.cast(pa.float64()), np.nan)
        return None

    @property
    def _stored_type(self) -> pa.DataType:
        return self.array.type.value_type if pa.types.is_dictionary(self.array.type) else self.array.type

    @property
    def holds_booleans(self) -> bool:
        return not isinstance(self.stored, Numerals) and self.stored.type == pa.bool_()

    @property
    def holds_dates(self) -> bool:
        return pa.types.is_date(self._stored_type) or pa.types.is_timestamp(self._stored_type)

    @cached_property
    def words(self) -> tuple[np.ndarray, pa.Array]:
        """Each row's index into the trimmed texts that occur (-1 if missing), and those texts, which may repeat."""
        array = self.array
        if not pa.types.is_dictionary(array.type):
            plain = pa.types.is_integer(array.type) or array.type in (pa.float64(), pa.bool_())
            array = array if plain else arrays.as_text(array)
            array = array.dictionary_encode() if arrays.is_repetitive(array) else array
        if pa.types.is_dictionary(array.type):
            slots, texts = _indices(array), arrays.as_text(array.dictionary)
        else:
            slots, texts = np.arange(len(array)), arrays.as_text(array)
        texts = spellings.tidied(texts)
        occurs = np.zeros(len(texts) + 1, bool)
        occurs[slots[:ROWS_PROBED]] = True
        if not occurs[:-1].all():
            occurs[slots] = True
        marked = to_numpy(pc.is_in(texts, from_texts(list(self.markers))))
        kept = occurs[:-1] & to_numpy(texts.is_valid()) & ~marked
        moved = np.where(kept, np.cumsum(kept) - 1, -1).astype(arrays.code_type(len(texts)))
        return spread(moved, slots, -1), texts.filter(from_numpy(kept))

    @cached_property
    def missing(self) -> np.ndarray:
        if self.holds_booleans:
            gaps = to_numpy(self.array.is_null())
        else:
            numbers = self.plain if self.native is None else self.native
            gaps = self.words[0] < 0 if numbers is None else np.isnan(numbers)
        return gaps if gaps.any() else arrays.nowhere(len(gaps))

    @cached_property
    def has_gaps(self) -> bool:
        return bool(self.missing.any())

    @cached_property
    def inferred(self) -> ColumnType:
        """The type that all cells fit. It guides what `refine` tries and declares, but changes no rule's answer."""
        if not isinstance(self.stored, Numerals) and self._stored_type == pa.bool_():
            return ColumnType("yes/no")
        if self.native is not None:
            return ColumnType("date") if self.holds_dates else _number_type(self.native)
        slots, texts = self.words
        if not len(texts):
            return TEXT
        # A look at the first texts spares most columns of words any parsing.
        if dates.look_like_dates(texts):
            best = self._date_readings[0]
            if best.misfits:
                return self._text_despite(best, "date")
            form = "" if _disagree(self._date_readings) else dates.with_time(best.style, pc.min(texts).as_py())
            return ColumnType("date", (form,) if form else ())
        first = {text.lower() for text in texts[:50].to_pylist()}
        if first <= TRUTH.keys() and not first <= {"0", "1"}:
            distinct = texts.dictionary_encode()
            rows = np.bincount(slots[slots >= 0] if self.has_gaps else slots, minlength=len(texts))
            counts = np.bincount(to_numpy(distinct.indices), rows).astype(int).tolist()
            if pair := spellings.yes_no_spellings(dict(zip(distinct.dictionary.to_pylist(), counts, strict=True))):
                return ColumnType("yes/no", pair)
        if arrays.matches(texts[:50], r"(?i)^(\W*\d|\W?inf)").mean() >= 0.5:
            best = self._number_readings[0]
            if best.misfits:
                return self._text_despite(best, "number")
            return TEXT if spellings.codes_among(texts, best.values).any() else _number_type(best.values)
        return TEXT

    def _text_despite(self, reading: Reading, kind: Kind) -> ColumnType:
        """Text, with a warning if only a few cells make it so."""
        stray = spread(np.isnan(reading.values), self.words[0], False)
        if stray.sum() <= max(1, 0.05 * len(stray)) and len(reading.values) - reading.misfits > 3:
            problem = f"is not a {kind}, so the column is read as text; mend the cell or declare the type"
            warnings.warn(str(self.fault(int(stray.argmax()), problem)), InputWarning, stacklevel=2)
        return TEXT

    @cached_property
    def _number_readings(self) -> list[Reading]:
        """The readings that fit the most texts, among those that earlier batches of the file allow."""
        readings = _best(self._read_numbers(self.notation.styles.get((self.name, "number"), ".,")))
        return [reading for reading in readings if reading.style == self.notation.likely_decimal] or readings

    def _read_numbers(self, marks: Collection[str]) -> list[Reading]:
        """A reading for each decimal mark that is in question."""
        texts, notation = self.words[1], self.notation
        marks = notation.decimal or marks
        written = arrays.text_bytes(texts)
        has_comma, has_point = ((written == ord(mark)).any() for mark in ",.")
        if not has_comma and not has_point:
            return [Reading("", spellings.read_numbers(texts, ".").values)]
        if "." in marks and not (has_comma or notation.doubt_points or notation.likely_decimal == ","):
            point = spellings.read_numbers(texts, ".")
            if not point.misfits:
                return [point]
        return [spellings.read_numbers(texts, mark) for mark in marks]

    @cached_property
    def _date_readings(self) -> list[Reading]:
        formats = self.notation.styles.get((self.name, "date"), RIVAL_FORMATS)
        return _best(dates.read_dates(self.words[1], tuple(formats)))

    def numbers(self) -> np.ndarray:
        """Raises at a cell that is no number."""
        if self.native is not None:
            return self.native
        if self.plain is not None:
            if (self.name, "number") not in self.notation.styles and (np.floor(self.plain) < self.plain).any():
                self.notation.styles[self.name, "number"] = ["."]
            return self.plain
        readings = self._number_readings
        if readings[0].misfits:
            # A boolean that was saved as text is still 1 or 0.
            place = to_numpy(pc.index_in(pc.ascii_lower(self.words[1]), from_texts(["false", "true"])), -1)
            readings = [Reading(one.style, np.where(place < 0, one.values, place)) for one in readings]
        self._refuse(spellings.second_currency(self.words[1]), "is not a number in the currency of the rows above")
        if readings[0].style == ",":
            self._refuse(self._doubtful_numbers, _AMBIGUOUS_NUMBER)
        return self._settle("number", readings, "is not a number", _AMBIGUOUS_NUMBER)

    @cached_property
    def _rival_numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """Each text as a number with a decimal point and with a comma. Where only one fits, both have it."""
        texts = self.words[1]
        point = spellings.read_numbers(texts, ".").values
        if not (arrays.text_bytes(texts) == ord(",")).any() and not self._may_have_commas:
            return point, point
        comma = spellings.read_numbers(texts, ",").values
        return np.where(np.isnan(point), comma, point), np.where(np.isnan(comma), point, comma)

    @property
    def _may_have_commas(self) -> bool:
        notation = self.notation
        styles = notation.styles.get((self.name, "number"), ())
        return notation.doubt_points or "," in (notation.decimal, notation.likely_decimal, *styles)

    @cached_property
    def _mark(self) -> str | None:
        """The decimal mark, if the user gave it or the column or the file shows it."""
        notation = self.notation
        earlier = list(notation.styles.get((self.name, "number"), ()))
        shown = earlier[0] if len(earlier) == 1 else spellings.evident_decimal(self.words[1])
        return notation.decimal or shown or notation.likely_decimal

    @cached_property
    def _doubtful_numbers(self) -> np.ndarray:
        """The texts such as 1,234 that the other cells do not settle.

        1.234 alone is a little over one. So other cells with decimal commas cast doubt on it, but cannot overrule that.
        """
        point, comma = self._rival_numbers
        differs = (point != comma) & ~np.isnan(point)
        if not differs.any() or self.notation.decimal or self._mark == ".":
            return np.zeros(len(point), bool)
        is_plain = (np.abs(point) < np.abs(comma)) & (not self.notation.doubt_points)
        return differs & (is_plain if self._mark else ~is_plain)

    def some_numbers(self, codes: bool = False) -> np.ndarray:
        """The number of each cell that is one, and NaN for the others. `codes` takes 007 for a number."""
        if self.native is not None:
            return np.full(len(self.array), np.nan) if self.holds_dates else self.native
        point, comma = self._rival_numbers
        values = comma if point is not comma and self._mark == "," else point
        unfit = self._doubtful_numbers | (not codes and spellings.codes_among(self.words[1], values))
        return spread(np.where(unfit, np.nan, values), self.words[0], np.nan)

    def refuse_doubts(self, numbers: Sequence[float] | None = None) -> None:
        """Raises at a cell that has two readings as a number; given `numbers`, only if one reading is among them."""
        if self.native is None and (doubtful := self._doubtful_numbers).any():
            matters = numbers is None or np.isin(self._rival_numbers, numbers).any(0)
            self._refuse(doubtful & matters, _AMBIGUOUS_NUMBER)

    def days(self, details: Sequence[str]) -> np.ndarray:
        """Raises at a cell that is no date. `details` are those of a declared type."""
        if self.holds_dates and self.native is not None:
            return self.native
        if details:
            reading = dates.read_dates(self.words[1], details[:1], short_years(details))[0]
            self._check_century(Reading(details[0], reading.values), len(details) > 1)
            return self.per_row(reading.values, f"is not a date in the format {details[0]}")
        self._check_century(self._date_readings[0])
        lines = " or ".join(self._line(f'"{reading.style}"') for reading in self._date_readings)
        ambiguous = f"may have the day or the month first; add the line {lines} to the rules"
        return self._settle("date", self._date_readings, "is not a date", ambiguous)

    def some_days(self) -> np.ndarray:
        """The day number of each cell that is a date, and NaN for the others."""
        if self.native is not None:
            return self.native if self.holds_dates else np.full(len(self.array), np.nan)
        slots, texts = self.words
        values, shaped = np.full(len(texts), np.nan), dates.shaped_like_dates(texts)
        readings = dates.read_dates(texts.filter(from_numpy(shaped)), RIVAL_FORMATS) if shaped.any() else []
        if readings:
            rivals = np.array([reading.values for reading in readings])
            values[shaped] = np.fmax.reduce(rivals)
            if (np.fmin.reduce(rivals) < values[shaped]).any() or np.isinf(values).any():
                # The other dates may settle the order of day and month.
                rows = np.flatnonzero(~spread(np.isnan(values), slots, True))
                part = replace(self, stored=self.array.take(from_numpy(rows)), place=lambda row: self.place(rows[row]))
                found = np.full(len(slots), np.nan)
                found[rows] = part.days(())
                return found
        return spread(values, slots, np.nan)

    def _check_century(self, reading: Reading, is_stated: bool = False) -> None:
        line = self._line(f'"{reading.style}", 1930')
        self._refuse(np.isinf(reading.values), f"may lie in either century; give the earliest year, as in {line}")
        ahead = reading.values > time.time() / 86_400 + 1
        if "%y" in reading.style and not is_stated and ahead.any():
            problem = f"is read as a date in the future; if it is none, give the earliest year, as in {line}"
            warnings.warn(str(self._first(ahead, problem)), InputWarning, stacklevel=2)

    def _line(self, arguments: str) -> str:
        return f"`:- column({format_name(self.name)}, date({arguments})).`"

    def _settle(self, kind: Kind, readings: list[Reading], misfit: str, ambiguous: str) -> np.ndarray:
        """The values on which the readings agree. Later batches of the file are held to their styles."""
        if (self.name, kind) in self.notation.styles:
            misfit += " as earlier rows write it"
        values = self.per_row(readings[0].values, misfit)
        if _disagree(readings):
            raise self._first(readings[0].values != readings[1].values, ambiguous)
        styles = [reading.style for reading in readings if reading.style in (".", ",", *RIVAL_FORMATS)]
        if styles:
            self.notation.styles[self.name, kind] = styles
        return values

    def per_row(self, values: np.ndarray, problem: str) -> np.ndarray:
        """Spread one value for each of the texts over the rows. A NaN is a cell with the problem."""
        self._refuse(np.isnan(values), problem)
        return spread(values, self.words[0], np.nan)

    def _refuse(self, texts: np.ndarray, problem: str) -> None:
        if texts.any():
            raise self._first(texts, problem)

    def _first(self, texts: np.ndarray, problem: str) -> InputError:
        """The fault of the first row that holds one of the chosen texts."""
        return self.fault(int(spread(texts, self.words[0], False).argmax()), problem)

    def fault(self, row: int, problem: str) -> InputError:
        cell = str(self.array[row].as_py()).strip().replace(arrays.STORED_POINT, ".")
        shown = cell if len(cell) <= 70 else cell[:67] + "..."
        return InputError(f"{self.place(row)}: {shown!r} in column {self.name!r} {problem}")


def _indices(array: pa.DictionaryArray) -> np.ndarray:
    indices = array.indices
    return to_numpy(indices if pa.types.is_signed_integer(indices.type) else indices.cast(pa.int64()), -1)


def _number_type(values: np.ndarray) -> ColumnType:
    if all(((part == 0) | (part == 1) | np.isnan(part)).all() for part in (values[:100], values)):
        return NUMBER if np.isnan(values).all() else ColumnType("yes/no", ("1", "0"))
    return NUMBER


def _best(readings: list[Reading]) -> list[Reading]:
    fewest = min(reading.misfits for reading in readings)
    return [reading for reading in readings if reading.misfits == fewest]


def _disagree(readings: list[Reading]) -> bool:
    return any((reading.values != readings[0].values).any() for reading in readings[1:])
