"""A decision table as rules: an owner's own, or one that `grid` wrote."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from kbref.data.source import InputFile, ReadOptions
from kbref.errors import InputError, located
from kbref.formats.shared.draft import Case, as_text, with_cases
from kbref.formats.shared.purpose import Purpose
from kbref.formats.table.cells import DITTO, SHEET_ERROR, ConditionReader, is_open, is_plain, parsed, unquoted
from kbref.formats.table.grid import ALSO, ANSWER, ANYTHING, CONCEPT, ID, LOCKED, SETTING, VALUE
from kbref.formats.table.layout import DecisionTable, SheetColumn
from kbref.formats.table.roles import answer_column, confirm, find_conditions
from kbref.logic.columns import folded
from kbref.logic.conditions import TRUE, Compare, Condition, OneOf, atoms, conjunction
from kbref.logic.directives import Directive
from kbref.logic.rules import Rule, RuleBase
from kbref.logic.values import Definition
from kbref.logic.words import DATE, NUMBER, QUOTED

_BOUND = re.compile(r"\b(min|max|minimum|maximum|from|to|lower|upper|low|high|over|under|above|below|least|most)\b")


def read(path: Path, purpose: Purpose, options: ReadOptions, conditions: Sequence[str] | None) -> str:
    """The text of a rule file. `conditions` names the columns that are tested, where the table leaves that open."""
    table = DecisionTable.read(InputFile.at(path, options))
    if table.is_exported and options.decimal == ",":
        raise InputError(f"{table.name} is an exported table, whose numbers have a decimal point; leave out --decimal")
    if purpose.estimate:
        raise InputError("--estimate is only for SQL")
    target = purpose.target
    # A policy's table has no column for the outcome, which is the target.
    is_outcome = purpose.actions and folded(target or "") not in (folded(unquoted(one.header)) for one in table.columns)
    answer = answer_column(table, None if is_outcome else target)
    if answer and answer.header != ANSWER and not purpose.actions:
        target = unquoted(answer.header)
    rules, directives, default = list[Rule](), list[Directive](), None
    cases, values = list[Case](), list[Definition]()
    for row, body in enumerate(_bodies(table, answer, options.decimal, conditions)):
        own = {column.header: column.cells[row] for column in table.columns}
        head, setting, label = own.get(CONCEPT), own.get(SETTING), answer.cells[row] if answer else ""
        value = own.get(VALUE)
        if (also := table.own(ALSO)) and own[ALSO].lower() not in ANYTHING:
            with _at_cell(table, row, also):
                body = conjunction([body, parsed(f"rule :- {own[ALSO]}.", Rule).body])
        if options.decimal == "," and re.fullmatch(r"-?\d+,\d+", label):
            label = label.replace(",", ".")
        with located(table.places[row]):
            if sum(map(bool, (head, label, setting, value))) != 1 or ((setting or value) and body != TRUE):
                raise InputError("a row needs one answer, one concept, or a value or a setting alone")
            if (locked := folded(own.get(LOCKED, ""))) not in (("", "no", "yes") if head else ("", "no")):
                raise InputError(f"write yes or no under {LOCKED}, in a row that has a concept")
            if head:
                name = unquoted(own[ID]) if own.get(ID) else None
                rules.append(Rule(_constant(head, table), conjunction([body]), locked == "yes", id=name))
            elif value:
                values.append(parsed(f"{value.removesuffix('.')}.", Definition))
            elif setting:
                directives.append(parsed(f":- {setting.removeprefix(':-').removesuffix('.')}.", Directive))
            elif default is not None:
                raise InputError("this row can never answer, since an earlier one has no condition")
            elif body == TRUE:
                default = _constant(label, table)
            else:
                cases.append((_constant(label, table), body))
    kept = tuple(line for line in directives if not (target and line.word == "target"))
    base = RuleBase(tuple(rules), kept, tuple(values))
    return as_text(purpose.stated(with_cases(base, cases, default, target)), path.name)


def _bodies(
    table: DecisionTable, answer: SheetColumn | None, decimal: str | None, named: Sequence[str] | None
) -> list[Condition]:
    """Each row's conditions, from the columns that hold any."""
    concepts = {unquoted(head) for column in table.columns if column.header == CONCEPT for head in column.cells}
    doubt_points = table.separator == ";" and not table.is_exported

    def reader(column: SheetColumn) -> ConditionReader:
        name = unquoted(column.header)
        return ConditionReader(name, decimal, doubt_points, name in concepts, table.is_exported)

    if named is None:
        kept, doubtful = find_conditions(table, answer, [one for one in table.columns if _has_test(one, reader(one))])
    else:
        kept, doubtful = sorted({one for name in named for one in table.named(name)}, key=lambda one: one.at), []
    if answer in kept:
        raise InputError(f"{table.name}: --conditions names the column of the answers; choose that with --target")
    # A faulty cell is named first, since mending it may settle what the other columns are.
    readers = {column: reader(column) for column in kept if column not in doubtful}
    tests = [_tests(table, row, readers) for row in range(len(table.places))]
    if named is None:
        confirm(table, answer, kept, doubtful)
    if not table.is_exported:
        for column, own in zip(kept, zip(*tests, strict=True), strict=True):
            _check_column(table, column, own, is_named=named is not None)
        _check_blanks(table, kept, tests)
    return [conjunction(row) for row in tests]


def _check_blanks(table: DecisionTable, columns: Sequence[SheetColumn], tests: Sequence[Sequence[Condition]]) -> None:
    """Saved as text, merged cells turn into blanks that stand for "as above". Rows then seem to come twice."""
    first: dict[tuple[Condition, ...], int] = {}
    for row, conditions in enumerate(map(tuple, tests)):
        if first.setdefault(conditions, row) < row and not all(column.cells[row] for column in columns):
            raise InputError(
                f"{table.places[row]}: this row can never answer, since an earlier one has the same conditions; "
                "a blank means any value, so fill in those that mean the cell above"
            )


def _has_test(column: SheetColumn, reader: ConditionReader) -> bool:
    for cell in set(column.cells):
        with suppress(InputError):
            if (test := reader.test(cell)) != TRUE and not is_plain(test):
                return True
    return False


def _tests(table: DecisionTable, row: int, readers: dict[SheetColumn, ConditionReader]) -> list[Condition]:
    # Only alone does "otherwise" say what it leaves out: all that the rows above have answered.
    if not table.is_exported and all(is_open(column.cells[row]) for column in readers):
        return [TRUE] * len(readers)
    tests: list[Condition] = []
    for column, reader in readers.items():
        with _at_cell(table, row, column):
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
        with _at_cell(table, row, column):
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


def _at_cell(table: DecisionTable, row: int, column: SheetColumn) -> AbstractContextManager[None]:
    return located(f"{table.places[row]}: {column.cells[row][:70]!r} under {column.header!r}")


def _constant(cell: str, table: DecisionTable) -> str:
    """An answer or a concept's name."""
    is_computed = SHEET_ERROR.fullmatch(cell) or re.match(r"=|.*\w\s*\*\s*\w", cell)
    if not re.fullmatch(QUOTED, cell) and (is_computed or (DITTO.fullmatch(cell) and not table.is_exported)):
        raise InputError(f'an answer is a constant, and {cell[:70]!r} seems to be none; write it out, or in "quotes"')
    return unquoted(cell)
