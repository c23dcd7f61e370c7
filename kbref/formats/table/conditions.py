"""Which columns of a table are tested, and what each of their cells asks."""

import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress

from kbref.errors import InputError, located
from kbref.formats.table.cells import DITTO, SHEET_ERROR, ConditionReader, is_bin, is_open, is_plain, unquoted
from kbref.formats.table.decision import CellReader
from kbref.formats.table.feel_cells import FeelCells
from kbref.formats.table.grid import CONCEPT
from kbref.formats.table.layout import DecisionTable, SheetColumn
from kbref.formats.table.roles import confirm, find_conditions, holds_notes
from kbref.logic.conditions import TRUE, Compare, Condition, OneOf, atoms
from kbref.logic.expressions import Cell
from kbref.logic.words import DATE, NUMBER, QUOTED

_BOUND = re.compile(r"\b(min|max|minimum|maximum|from|to|lower|upper|low|high|over|under|above|below|least|most)\b")


def cell_reader(table: DecisionTable, column: SheetColumn) -> CellReader:
    name, decimal = unquoted(column.header), None if table.is_exported else table.grid.source.options.decimal
    concepts = table.own(CONCEPT)
    plain = ConditionReader(
        name,
        decimal,
        doubt_points=table.grid.separator == ";" and not table.is_exported,
        is_concept=bool(concepts and name in map(unquoted, concepts.cells)),
        is_exported=table.is_exported,
        has_bins=any(map(is_bin, column.cells)),
    )
    return FeelCells(Cell(name), table.scope, plain) if table.scope and decimal != "," else plain


def conditions_of(
    table: DecisionTable, answer: SheetColumn | None, named: Sequence[str] | None
) -> tuple[Sequence[SheetColumn], list[list[Condition]]]:
    """The columns that are tested, and each row's tests. `named` has the former, where the user gave them."""
    is_guessed, doubtful = named is None and not table.roles, list[SheetColumn]()
    if named is not None:
        kept = sorted({one for name in named for one in table.named(name)}, key=lambda one: one.at)
    elif table.roles:
        kept = [one for one in table.columns if table.roles.get(one.at) == "input" and one.header]
    else:
        behind = [one for one in table.columns if answer and one.at > answer.at]
        evident = [one for one in table.columns if _has_test(one, cell_reader(table, one), one in behind)]
        kept, doubtful = map(list, find_conditions(table, answer, evident))
    if answer in kept:
        raise InputError(f"{table.name}: --conditions names the column of the answers; choose that with --target")
    read = [one for one in table.columns if one in kept or not (answer and (one.at > answer.at or holds_notes(one)))]
    lines = range(table.header, max(table.rules) + 2)
    table.grid.check_stored(table.position(at, one) for at in lines for one in (*read, answer) if one)
    # A faulty cell is named first, since mending it may settle what the other columns are.
    readers = {column: cell_reader(table, column) for column in kept if column not in doubtful}
    tests = [_tests(table, row, readers) for row in range(len(table.places))]
    if is_guessed:
        confirm(table, answer, kept, doubtful)
    if not (table.is_exported or table.scope):
        for column, own in zip(kept, zip(*tests, strict=True), strict=True):
            _check_column(table, column, own, is_named=named is not None)
        if table.policy == "first":
            _check_blanks(table, kept, tests)
    return kept, tests


def _check_blanks(table: DecisionTable, columns: Sequence[SheetColumn], tests: Sequence[Sequence[Condition]]) -> None:
    """Saved as text, merged cells turn into blanks that stand for "as above". Rows then seem to come twice."""
    first: dict[tuple[Condition, ...], int] = {}
    for row, conditions in enumerate(map(tuple, tests)):
        if first.setdefault(conditions, row) < row and not all(column.cells[row] for column in columns):
            raise InputError(
                f"{table.places[row]}: this row can never answer, since an earlier one has the same conditions; "
                "a blank means any value, so fill in those that mean the cell above"
            )


def _has_test(column: SheetColumn, reader: CellReader, is_behind_answer: bool) -> bool:
    """An output may well be `none`."""
    for cell in {cell for cell in column.cells if not (is_behind_answer and cell.lower() in ("none", "null"))}:
        with suppress(InputError):
            if (test := reader.test(cell)) != TRUE and not is_plain(test):
                return True
    return False


def _tests(table: DecisionTable, row: int, readers: Mapping[SheetColumn, CellReader]) -> list[Condition]:
    # Only alone does "otherwise" say what it leaves out: all that the rows above have answered.
    if not table.is_exported and all(is_open(column.cells[row]) for column in readers):
        return [TRUE] * len(readers)
    tests: list[Condition] = []
    for column, reader in readers.items():
        with at_cell(table, row, column):
            tests.append(reader.test(column.cells[row]) if column.cells[row] else TRUE)
            if tests[-1] != TRUE and not column.header:
                raise InputError("its column has no header")
    return tests


def _check_column(table: DecisionTable, column: SheetColumn, tests: Sequence[Condition], is_named: bool) -> None:
    """Refuses cells that read well alone, but whose column shows that they mean something else."""
    header, cells = column.header, column.cells
    if not re.fullmatch(QUOTED, header) and (re.search(r"[<>=≤≥]", header) or SHEET_ERROR.fullmatch(header)):
        raise InputError(f"{table.name}: the header {header!r} must name a column; write its test in the cells")
    found = [atom for test in tests for atom in atoms(test)]
    is_ordered = any(isinstance(atom, Compare) for atom in found)
    is_bound = sum(one.header == header for one in table.columns) > 1 or (not is_named and _BOUND.search(column.words))
    has_dates = any(re.search(DATE, cell) for cell in cells)
    is_ticked = {value.lower() for atom in found if isinstance(atom, OneOf) for value in atom.values} == {"x"}
    for row, (cell, test) in enumerate(zip(cells, tests, strict=True)):
        values = [value for atom in atoms(test) if isinstance(atom, OneOf) for value in atom.values]
        if not values or cell[-1] in "\"'":
            continue
        is_quantity = all(re.fullmatch(rf"-?{NUMBER}|{DATE}.*", value) for value in values)
        with at_cell(table, row, column):
            if is_ordered and not is_quantity:
                raise InputError('this word stands among comparisons; write one too, or put a level in "quotes"')
            if has_dates and re.fullmatch(NUMBER, cell):
                raise InputError("this number stands among dates; write a date as 2024-01-31")
            if is_ticked:
                raise InputError('write true for a tick, - for any value, or "x" in quotes for that letter')
            if is_bound and is_quantity and not cell.startswith("="):
                raise InputError(
                    "this may be a bound; write >= 18 and < 65 under the name of the data's column, or = 18"
                )


def at_cell(table: DecisionTable, row: int, column: SheetColumn) -> AbstractContextManager[None]:
    return located(f"{table.places[row]}: {column.cells[row][:70]!r} under {column.header!r}")


def constant(cell: str, table: DecisionTable) -> str:
    """An answer or a concept's name."""
    is_computed = SHEET_ERROR.fullmatch(cell) or re.match(r"=|.*\w\s*\*\s*\w", cell)
    if not re.fullmatch(QUOTED, cell) and (is_computed or (DITTO.fullmatch(cell) and not table.is_exported)):
        raise InputError(f'an answer is a constant, and {cell[:70]!r} seems to be none; write it out, or in "quotes"')
    return unquoted(cell)
