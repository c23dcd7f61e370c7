"""References such as `$B$2:C9`, moved as rows and columns come and go."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from openpyxl.utils import column_index_from_string, get_column_letter

from kbref.data.excel import Position
from kbref.errors import InputError
from kbref.formats.table.placement import Axis

_COLUMN, _ROW = r"\$?[A-Z]{1,3}", r"\$?\d+"
_AREA = rf"{_COLUMN}{_ROW}(?::{_COLUMN}{_ROW})?|{_COLUMN}:{_COLUMN}|{_ROW}:{_ROW}"
# Text and the names of a table's columns are passed over.
_IN_FORMULA = re.compile(
    rf""""(?:[^"]|"")*"|\[[^\]]*\]|(?<![\w.\]!:$'])(?:(?P<sheet>'(?:[^']|'')+'|[\w.]+)!)?(?P<area>{_AREA})(?![\w(.!\[])"""
    r"|'(?:[^']|'')+'"
)
_CORNER = re.compile(r"(\$?)([A-Z]*)(\$?)(\d*)")
_SIZE = 1_048_576, 16_384

Area = tuple[Position, Position]


def address(at: Position) -> str:
    return f"{get_column_letter(at[1] + 1)}{at[0] + 1}"


def area_of(text: str) -> Area:
    """A whole row or column reaches to the sheet's end."""
    first, last = (_CORNER.match(corner) for corner in (text.split(":") * 2)[:2])
    assert first and last
    rows = int(first[4] or 1) - 1, int(last[4] or _SIZE[0]) - 1
    columns = column_index_from_string(first[2] or "A") - 1, column_index_from_string(last[2] or "XFD") - 1
    return (min(rows), min(columns)), (max(rows), max(columns))


def areas_in(formula: str, sheet: str, is_own: bool) -> Iterator[Area]:
    """Those of this sheet. `is_own` says that the formula stands in it."""
    return (area_of(found["area"]) for found in _IN_FORMULA.finditer(formula) if _is_of(found, sheet, is_own))


@dataclass(frozen=True)
class Shift:
    sheet: str
    rows: Axis
    columns: Axis

    def __bool__(self) -> bool:
        return bool(self.rows or self.columns)

    def position(self, at: Position) -> Position | None:
        is_gone = at[0] in self.rows.dropped or at[1] in self.columns.dropped
        return None if is_gone else (self.rows.moved(at[0]), self.columns.moved(at[1]))

    def area(self, text: str, grows: bool | None) -> str | None:
        """None if nothing is left of it. With `grows` as None, only what spans several rows or columns does."""
        first, last = area_of(text)
        spans = [
            axis.span(low, high, high > low if grows is None else grows)
            for axis, low, high in zip((self.rows, self.columns), first, last, strict=True)
        ]
        if not (spans[0] and spans[1]):
            return None
        corners = []
        for corner, row, column in zip((text.split(":") * 2)[:2], spans[0], spans[1], strict=True):
            found = _CORNER.match(corner)
            assert found
            letters = found[2] and get_column_letter(min(column + 1, _SIZE[1]))
            corners.append(f"{found[1]}{letters}{found[3]}{found[4] and min(row + 1, _SIZE[0])}")
        return ":".join(corners if ":" in text else dict.fromkeys(corners))

    def areas(self, text: str, grows: bool) -> str:
        return " ".join(filter(None, (self.area(one, grows) for one in text.split())))

    def formula(self, text: str, is_own: bool, place: str | None = None) -> str:
        """With a `place`, one that would lose a cell is refused. Without, it takes the next cell."""

        def moved(found: re.Match[str]) -> str:
            if not _is_of(found, self.sheet, is_own):
                return found[0]
            if (area := self.area(found["area"], None)) is None and place:
                raise InputError(f"the formula in {place} reads {found['area']}, which an edit would remove")
            kept = Shift(
                self.sheet, *(Axis(axis.added, axis.dropped - own) for axis, own in self._within(found["area"]))
            )
            return found[0].removesuffix(found["area"]) + (area or kept.area(found["area"], None) or found["area"])

        return _IN_FORMULA.sub(moved, text)

    def _within(self, text: str) -> Iterator[tuple[Axis, set[int]]]:
        for axis, low, high in zip((self.rows, self.columns), *area_of(text), strict=True):
            yield axis, {at for at in axis.dropped if low <= at <= high}


def _is_of(found: re.Match[str], sheet: str, is_own: bool) -> bool:
    # ZZZ1 lies beyond the last column, so it is a name.
    if not found["area"] or area_of(found["area"])[1][1] >= _SIZE[1]:
        return False
    if not found["sheet"]:
        return is_own
    name = found["sheet"][1:-1].replace("''", "'") if found["sheet"][0] == "'" else found["sheet"]
    return name.casefold() == sheet.casefold()
