"""Sheets in DMN's own notation, as pyDMNrules has it: a hit policy's letter, and a double line behind the inputs."""

import re
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count, takewhile

from kbref.data.excel import Position
from kbref.data.source import InputFile
from kbref.errors import InputError
from kbref.formats.table.decision import hit_policy
from kbref.formats.table.feel import Scope
from kbref.formats.table.layout import DecisionTable, SheetColumn
from kbref.formats.table.sheets import Grid

_LETTER = re.compile(r"[UAFPRO]|C[+<>#]?")
# The cells that have a double line on their right, and those that have one below.
Lines = tuple[set[Position], set[Position]]


def tables_in(grids: Sequence[Grid], is_chosen: bool) -> list[tuple[str, DecisionTable]]:
    """Each with its name. `is_chosen` says that the user picks one, whatever the workbook says of their order."""
    lines = _double_lines(grids[0].source)
    found = [table for grid in grids if grid.sheet in lines for table in _tables(grid, lines[str(grid.sheet)])]
    named = {grid.sheet: grid for grid in grids}
    if not found and lines and "Glossary" in named:
        raise InputError(f"{grids[0].source.name}: no table has a rule in each row or column; kbref reads no crosstab")
    if found and not is_chosen and (plan := named.get("Decision")):
        _check_plan(plan)
    names = [one.header for _, table in found for one in table.columns if table.roles.get(one.at)]
    glossary = tuple(_glossary(named["Glossary"])) if "Glossary" in named else ()
    scope = Scope((*names, *glossary), words_are_text=True)
    return [(name, replace(table, scope=scope, glossary=glossary)) for name, table in found]


def _tables(grid: Grid, lines: Lines) -> Iterator[tuple[str, DecisionTable]]:
    for row, cells in enumerate(grid.rows):
        for column, cell in enumerate(cells):
            # A blank corner stands for U.
            is_corner = _LETTER.fullmatch(cell) or (
                not cell and "1" in (grid.cell(row + 1, column), grid.cell(row, column + 1))
            )
            if is_corner and not grid.shown(row, column - 1) and grid.shown(row, column) == cell:
                yield from _by_rows(grid, row, column, lines) or _by_columns(grid, row, column, lines)


def _by_rows(grid: Grid, row: int, column: int, lines: Lines) -> list[tuple[str, DecisionTable]]:
    across = [column, *takewhile(lambda at: grid.cell(row, at), count(column + 1))]
    ends = [at for at in across[:-1] if (row, at) in lines[0]]
    above = [grid.cell(row - 1, at) for at in across[1:]]
    if not ends or sum(map(bool, above)) == len(above) or not (grid.cell(row, column) or grid.cell(row - 1, column)):
        return []
    rules = list(takewhile(lambda at: any(grid.shown(at, one) for one in across), count(row + 1)))
    if not _is_frame([grid.cell(row, at) for at in across[1:]], [grid.cell(at, column) for at in rules]):
        return []
    table = _table(grid, row, rules, across, ends, grid.shown, column)
    has_list = not grid.cell(row + 1, column) and (grid.cell(row + 2, column) or (row + 1, across[1]) in lines[1])
    return [(grid.cell(row - 1, column) or str(grid.sheet), table.with_allowed_values() if has_list else table)]


def _by_columns(grid: Grid, row: int, column: int, lines: Lines) -> list[tuple[str, DecisionTable]]:
    """The letter stands below the headers, beside the numbers of the rules."""
    down = [*reversed(list(takewhile(lambda at: grid.cell(at, column), count(row - 1, -1)))), row]
    has_name = not any(grid.cell(down[0], column + step) for step in (1, 2))
    name, down = (grid.cell(down[0], column), down[1:]) if has_name else (str(grid.sheet), down)
    if not (ends := [at for at in down[:-2] if (at, column) in lines[1]]):
        return []
    rules = list(takewhile(lambda at: any(grid.shown(one, at) for one in down), count(column + 1)))
    is_lone = not has_name and len(rules) < 2
    if is_lone or not _is_frame([grid.cell(at, column) for at in down[:-1]], [grid.cell(row, at) for at in rules]):
        return []
    table = _table(grid, column, rules, down, ends, lambda rule, at: grid.shown(at, rule), row)
    table = replace(table, is_turned=True)
    return [(name, table if grid.cell(row, column + 1) else table.with_allowed_values())]


def _is_frame(headers: Sequence[str], numbers: Sequence[str]) -> bool:
    """A letter in a table of another kind, such as a grade, has values beside it and below it."""
    are_names = all(re.match(r"[^\W\d]", header) for header in headers)
    return are_names and bool(numbers) and all(re.search(r"\d|^$", number) for number in numbers)


def _table(
    grid: Grid,
    header: int,
    rules: list[int],
    across: Sequence[int],
    ends: Sequence[int],
    cell: Callable[[int, int], str],
    corner: int,
) -> DecisionTable:
    columns = [SheetColumn(at - across[0], cell(header, at), [cell(rule, at) for rule in rules]) for at in across]
    kinds = ("input", "output", "")
    roles = {at - across[0]: kinds[min(sum(end < at for end in ends), 2)] for at in across if at != corner}
    # The column of the rules' numbers goes by that name, and not by the letter.
    columns[corner - across[0]] = replace(columns[corner - across[0]], header="#")
    policy = hit_policy(cell(header, corner) or "U")
    return DecisionTable(grid, columns, header, rules, across[0], str(policy), roles).keeping(range(len(rules)))


def _glossary(grid: Grid) -> Iterator[str]:
    for row, cells in enumerate(grid.rows):
        if "Business Concept" in cells:
            at = cells.index("Business Concept")
            for line in range(row + 1, len(grid.rows)):
                yield from (grid.cell(line, at - 1), f"{grid.shown(line, at)}.{grid.cell(line, at + 1)}")


def _check_plan(grid: Grid) -> None:
    for row, cells in enumerate(grid.rows):
        at = cells.index("Decisions") if "Decisions" in cells else 0
        tests = (grid.cell(line, one) for one in range(at) if cells[one] for line in range(row + 1, len(grid.rows)))
        if any(test not in ("", "-") for test in tests):
            raise InputError(
                f"{grid.place(row)}: the sheet 'Decision' runs some tables only on conditions; choose one with --rule"
            )


def _double_lines(source: InputFile) -> dict[str, Lines]:
    if source.suffix not in (".xlsx", ".xlsm") or not zipfile.is_zipfile(source.path):
        return {}
    with zipfile.ZipFile(source.path) as archive:
        if not any(name.endswith("styles.xml") and b'"double"' in archive.read(name) for name in archive.namelist()):
            return {}
    from openpyxl import load_workbook

    found: dict[str, Lines] = {}
    with open(source.path, "rb") as stream, warnings.catch_warnings(action="ignore"):
        try:
            for sheet in load_workbook(stream, read_only=True).worksheets:
                right, below = found[sheet.title] = set(), set()
                sheet.reset_dimensions()
                for cell in (cell for row in sheet for cell in row if cell.border):
                    row, column = cell.row - 1, cell.column - 1
                    sides = {side for side in ("left", "right", "top", "bottom") if _is_double(cell.border, side)}
                    right.update((row, column - (side == "left")) for side in sides & {"left", "right"})
                    below.update((row - (side == "top"), column) for side in sides & {"top", "bottom"})
        except Exception as error:  # openpyxl has no error class of its own
            raise InputError(f"{source.name} cannot be read as an .xlsx workbook: {error}") from None
    return found


def _is_double(border: object, side: str) -> bool:
    return getattr(getattr(border, side), "style", None) == "double"
