"""The text of a sheet or a CSV file, cell by cell, before it is known where a table lies in it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from kbref.data import excel
from kbref.data.arrays import spelled
from kbref.data.delimited import first_lines
from kbref.data.excel import Position
from kbref.data.source import InputFile
from kbref.errors import InputError
from kbref.formats.table.delimited import records


@dataclass(frozen=True, eq=False)
class Grid:
    """`lines` has the line on which each row starts. A CSV file has a `separator`, and no `sheet`."""

    source: InputFile
    sheet: str | None
    rows: list[list[str]]
    lines: Sequence[int]
    separator: str | None = None
    merged: list[tuple[Position, Position]] = field(default_factory=list)

    @staticmethod
    def of_sheet(
        source: InputFile, name: str, rows: list[list[Any]], merged: list[tuple[Position, Position]]
    ) -> "Grid":
        """Stored numbers are spelled with the mark that `--decimal` gives."""
        mark = source.options.decimal or "."
        texts = [
            [spelled(one).replace(".", mark if isinstance(one, float) else ".").strip() for one in row] for row in rows
        ]
        return Grid(source, name, texts, range(1, len(rows) + 1), None, merged)

    def cell(self, row: int, column: int) -> str:
        """As stored, so of merged cells only the first has any text."""
        return self.rows[row][column] if 0 <= row < len(self.rows) and 0 <= column < len(self.rows[row]) else ""

    def shown(self, row: int, column: int) -> str:
        return self.cell(*self._firsts.get((row, column), (row, column)))

    def place(self, row: int) -> str:
        return f"{self.source.name}:{self.lines[row]}"

    def has_text_beside(self, rows: Iterable[int], columns: Sequence[int]) -> bool:
        """In these rows, beyond the cells that adjoin these columns."""
        used = {at for row in rows for at, cell in enumerate(self.rows[row]) if cell}
        low, high = min(columns), max(columns)
        while low - 1 in used or high + 1 in used:
            low, high = low - (low - 1 in used), high + (high + 1 in used)
        return any(not low <= at <= high for at in used)

    def check_stored(self, cells: Iterable[Position]) -> None:
        """Programs that write workbooks store nothing, or 0, for a formula that they cannot work out."""
        for row, column in sorted(self.formulas.intersection(cells)):
            if self.cell(row, column) in ("", "0"):
                raise InputError(
                    f"{self.source.name}:{row + 1}: column {column + 1} holds a formula with no stored value, or with "
                    "0; open the workbook, and paste the cell as a value"
                )

    def fixed(self, cells: Iterable[Position]) -> frozenset[Position]:
        """Those of a table's cells that are formulas, or that a formula reads, which might change one in turn."""
        own = frozenset(cells)
        if not (worked_out := own & self.formulas) or self.source.suffix == ".ods":
            return worked_out
        from kbref.formats.table.xlsx.package import Package

        areas = set(Package(self.source.name, self.source.bytes().read()).read_by_formulas(str(self.sheet)))
        return worked_out.union(
            at for at in own for low, high in areas if low[0] <= at[0] <= high[0] and low[1] <= at[1] <= high[1]
        )

    @cached_property
    def formulas(self) -> frozenset[Position]:
        return frozenset(() if self.sheet is None else excel.formulas(self.source, self.sheet))

    @cached_property
    def _firsts(self) -> dict[Position, Position]:
        return {
            (row, column): first
            for first, last in self.merged
            for row in range(first[0], min(last[0] + 1, len(self.rows)))
            for column in range(first[1], min(last[1] + 1, len(self.rows[0])))
        }


def grids(source: InputFile) -> list[Grid]:
    if source.suffix in excel.SUFFIXES:
        return [Grid.of_sheet(source, name, *cells) for name, cells in excel.all_sheets(source).items()]
    _, separator = first_lines(source)
    with source.text() as text:
        found = records(text.read().removeprefix("\ufeff"), separator)
    return [Grid(source, None, [record.texts for record in found], [record.line for record in found], separator)]
