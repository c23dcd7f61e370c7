"""A decision table in a CSV file or a workbook, as RULES or to be imported."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from kbref.data.source import InputFile, ReadOptions
from kbref.errors import InputError, InputWarning
from kbref.formats.shared.purpose import Purpose
from kbref.formats.table import delimited, drools, notation
from kbref.formats.table.decision import Decision, Source, chosen
from kbref.formats.table.exported import Exported
from kbref.formats.table.layout import DecisionTable, SheetColumn
from kbref.formats.table.owned import TableFile
from kbref.formats.table.placement import Placement, SheetEdit
from kbref.formats.table.plain import as_decision, chosen_answer
from kbref.formats.table.revising import Changes
from kbref.formats.table.sheets import Grid, grids
from kbref.formats.table.translation import translated
from kbref.logic.columns import folded
from kbref.logic.edits import Edit
from kbref.logic.rules import RuleBase
from kbref.syntax.document import Document
from kbref.syntax.native import NativeFile, Reading

_Read = Callable[[], tuple[Decision, Placement]]


@dataclass(frozen=True, eq=False)
class SheetFile(TableFile):
    grid: Grid = field(repr=False)
    placement: Placement = field(repr=False)

    def changed(self, changes: Mapping[Decision, Changes]) -> bytes:
        decision = self.translation.decision
        return _edited(self.content, self.grid, self.placement.edit(decision, changes[decision]))


@dataclass(frozen=True, eq=False)
class ExportedFile(NativeFile):
    exported: Exported = field(repr=False)

    def holds(self, edit: Edit) -> bool:
        return self.exported.holds(edit)

    def patched(self, edits: Sequence[Edit], revised: RuleBase) -> bytes:
        edit = self.exported.edit(Document.parse(self.as_rules).rules, edits)
        return _edited(self.content, self.exported.table.grid, edit)


def read(file: str, content: bytes, reading: Reading) -> NativeFile:
    options = ReadOptions(encoding=reading.encoding, decimal=reading.decimal)
    return opened(InputFile.holding(file, content, options), reading, content)


def opened(source: InputFile, reading: Reading, content: bytes = b"") -> NativeFile:
    """`reading.rule` names a table, an output or a sheet."""
    found, rule, purpose = grids(source), reading.rule, Purpose.read(reading)
    if not found:
        raise InputError(f"{source.name} has no visible sheet")
    tables = _marked_tables(found, reading)
    if sheet := source.options.sheet:
        on_sheet = [
            grid for at, grid in enumerate(found, 1) if folded(str(sheet)) in (folded(grid.sheet or ""), str(at))
        ]
        offered = [one for one, (grid, _) in tables.items() if grid in on_sheet]
    else:
        offered = list(tables)
    if offered:
        picked = chosen(offered, source.name, rule, reading.target)
        grid, (decision, placement) = tables[picked][0], tables[picked][1]()
        others = [one for one in tables if one.reads != picked.reads]
    else:
        if rule and any(folded(rule) == folded(grid.sheet or "") for grid in found):
            source, rule = replace(source, options=replace(source.options, sheet=rule)), None
        table = _only_table(replace(found[0], source=source), is_imported=not content)
        grid, others = table.grid, []
        if table.is_exported:
            exported = Exported.read(table, purpose, reading.conditions)
            lines = {name: [grid.lines[table.rules[at]] for at in own] for name, own in exported.rows.items()}
            return ExportedFile(source.name, content, reading, _text(grid), exported.text, lines, exported)
        decision, placement = as_decision(table, chosen_answer(table, rule, reading.target), reading.conditions)
    made = translated(decision, purpose, source.name, others)
    return SheetFile(source.name, content, reading, _text(grid), made.text, made.lines, made, grid, placement)


def _only_table(grid: Grid, is_imported: bool) -> DecisionTable:
    """Beside DATA, --sheet is about the data, so the hint for choosing another sheet names --rule."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InputWarning)
        table = DecisionTable.read(grid)
    for one in caught:
        warnings.warn(str(one.message).replace("--sheet", "--sheet" if is_imported else "--rule"), one.category, 2)
    return table


def _marked_tables(found: Sequence[Grid], reading: Reading) -> dict[Source, tuple[Grid, _Read]]:
    """Each output of the tables that mark their own extent, and their inputs and outputs."""
    tables: dict[Source, tuple[Grid, _Read]] = {}

    def offer(grid: Grid, name: str, outputs: Mapping[str, _Read], reads: Sequence[str], is_read: bool) -> None:
        for output, read in outputs.items():
            title = f"{name}.{output}" if len(outputs) > 1 else name
            names = (name, output, f"{name}.{output}", grid.sheet or name)
            tables[Source(title, names, (output,) * is_read, tuple(reads), partial(_first, read))] = grid, read

    for grid in found:
        for own in drools.tables_in(grid):
            offer(grid, own.name, {name: partial(own.read, at) for at, name in own.outputs.items()}, (), False)
    for name, table in notation.tables_in(found, reading.rule is not None):
        inputs, outputs = (
            [one for one in table.columns if table.roles.get(one.at) == role] for role in ("input", "output")
        )
        readers = {one.header: partial(_in_notation, table, one, reading.conditions) for one in outputs}
        offer(table.grid, name, dict(readers), [one.header for one in inputs], True)
    return tables


def _first(read: _Read) -> Decision:
    return read()[0]


def _in_notation(table: DecisionTable, answer: SheetColumn, named: Sequence[str] | None) -> tuple[Decision, Placement]:
    if table.called("Execute"):
        raise InputError(f"{table.places[0]}: the column Execute runs other tables, which may change any output")
    return as_decision(table, answer, named)


def _text(grid: Grid) -> str:
    if grid.sheet is None:
        with grid.source.text() as text:
            return "\n".join(line.rstrip("\r\n") for line in text)
    return "\n".join(" | ".join(" ".join(cell.split()) for cell in row).rstrip(" |") for row in grid.rows)


def _edited(content: bytes, grid: Grid, edit: SheetEdit) -> bytes:
    name, encoding = grid.source.name, grid.source.options.encoding
    if grid.sheet is not None:
        if grid.source.suffix not in (".xlsx", ".xlsm"):
            raise InputError(f"kbref writes no {grid.source.suffix} workbook; save it as .xlsx")
        from kbref.formats.table.xlsx.package import Package

        return Package(name, content).patched(grid.sheet, edit, grid.rows)
    text = content.decode(encoding)
    try:
        if text.encode(encoding) != content:
            raise InputError(f"its bytes would change if it were saved as {encoding}; save it as UTF-8")
        return delimited.patched(text, str(grid.separator), edit).encode(encoding)
    except UnicodeEncodeError as error:
        raise InputError(f"{encoding} has no character {error.object[error.start]!r}") from None
