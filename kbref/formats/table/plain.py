"""A table with a header above each column, as a decision: one that only people read, or one in DMN's notation."""

import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import partial

from kbref.errors import InputError, located
from kbref.formats.table import feel
from kbref.formats.table.boxes import Measure
from kbref.formats.table.cells import ConditionReader, is_open, unquoted
from kbref.formats.table.conditions import at_cell, cell_reader, conditions_of, constant
from kbref.formats.table.decision import ANSWER, NULL, Answer, Decision, Input, Row, priority, under_policy
from kbref.formats.table.feel_cells import FeelCells, feel_answer, feel_input
from kbref.formats.table.layout import DecisionTable, SheetColumn
from kbref.formats.table.placement import Further, Placement
from kbref.formats.table.roles import answer_column, holds_notes, id_column, is_notes
from kbref.formats.table.spelling import Notation
from kbref.logic.columns import folded
from kbref.logic.conditions import TRUE, OneOf
from kbref.logic.expressions import Cell


def chosen_answer(table: DecisionTable, rule: str | None, target: str | None) -> SheetColumn:
    """`target` may also be a column that only the data has."""
    name = rule or (target if target and table.called(target) else None)
    outputs = [one for one in table.columns if table.roles.get(one.at) == "output" and one.header]
    outputs = [one for one in outputs if not is_notes(one)] or outputs
    if name is None and len(outputs) > 1:
        raise InputError(f"{table.name}: choose with --rule among {', '.join(repr(one.header) for one in outputs)}")
    answer = outputs[0] if name is None and outputs else answer_column(table, name)
    assert answer
    # A misspelling of another header is no reason to answer from the last column.
    others = [folded(one.header) for one in table.columns if one is not answer]
    if name is None and target and (near := get_close_matches(folded(target), others, 1, 0.8)):
        raise InputError(f"{table.name} has no column {target!r}; did you mean {near[0]!r}? Else give --rule too")
    return answer


def as_decision(table: DecisionTable, answer: SheetColumn, named: Sequence[str] | None) -> tuple[Decision, Placement]:
    tested, tests = conditions_of(table, answer, named)
    # A column that no row uses yet may take a new condition.
    blank = [one for one in table.columns if one.at < answer.at and not any(one.cells) and not holds_notes(one)]
    columns = sorted({*tested, *(blank if named is None and not table.roles else ())}, key=lambda one: one.at)
    further = [one for one in table.columns if one not in columns and one is not answer]
    ids, outputs = id_column(further), [one for one in (answer, *further) if one is answer or _is_output(table, one)]
    notes = [one for one in further if one is not ids and holds_notes(one) and not one.is_numbered]
    cells = {**dict(enumerate(columns)), ANSWER: answer}
    fixed = table.grid.fixed(table.position(rule, one) for rule in table.rules for one in cells.values())
    rows: list[Row] = []
    for at, (rule, place) in enumerate(zip(table.rules, table.places, strict=True)):
        own = dict(zip(tested, tests[at], strict=True))
        if rows and table.policy == "first" and rows[-1].body == TRUE and not table.scope:
            raise InputError(f"{place}: this row can never answer, since an earlier one has no condition")
        row = Row(
            table.grid.lines[table.position(rule, table.columns[0])[0]],
            place,
            tuple(one.cells[at] for one in columns),
            tuple(own.get(one, TRUE) for one in columns),
            _answer(table, at, answer),
            answer.cells[at],
            " ".join(unquoted(ids.cells[at]).split()) or None if ids else None,
            _rank(table, at, sorted(outputs, key=lambda one: one.at)),
            frozenset(index for index, one in cells.items() if table.position(rule, one) in fixed),
            next((one.cells[at] for one in notes if not is_open(one.cells[at])), ""),
        )
        rows.append(row)
    if table.policy in ("unique", "any") and not table.scope and all(map(is_open, rows[-1].cells)):
        rows = [replace(row, rank=(row is rows[-1],)) for row in rows]
    across = [table.left + one.at for one in table.columns if one.header]
    grid = table.grid
    is_alone = not table.scope or _stands_alone(table)
    # In DMN's notation a double line closes the inputs, so a new one takes after the first.
    can_widen = is_alone and named is None and table.header >= 0 and len(columns) > bool(table.scope)
    decision = Decision(
        unquoted(answer.header),
        "first",
        tuple(_input(table, one) for one in columns),
        tuple(rows),
        NULL if table.scope else None,
        partial(_new_input, replace(table, columns=[])) if can_widen else None,
        tuple(unquoted(one.header) for one in table.columns),
        not is_alone if table.is_turned else grid.has_text_beside(table.rules, across),
    )
    placement = Placement(
        grid.sheet,
        table.header,
        table.rules,
        [table.left + one.at for one in columns],
        table.left + answer.at,
        {table.left + one.at: _further(table, one, ids) for one in further},
        0 if table.scope else -1,
        table.is_turned,
        frozenset(at[::-1] if table.is_turned else at for at in grid.formulas),
    )
    return under_policy(decision, table.policy, table.name), placement


def _input(table: DecisionTable, column: SheetColumn) -> Input:
    if isinstance(reader := cell_reader(table, column), FeelCells):
        return feel_input(column.header, reader, "")
    notation = Notation(decimal=table.grid.source.options.decimal or ".")
    return Input(column.header, reader, notation, frozenset([Measure.of(Cell(unquoted(column.header)))]))


def _new_input(table: DecisionTable, name: str) -> Input:
    if table.glossary and name not in table.glossary:
        raise InputError(f"the sheet 'Glossary' has no variable {name!r}")
    column = SheetColumn(1, name, ())
    if is_notes(column) or unquoted(name) != name:
        raise InputError(f"a column headed {name!r} would pass for notes")
    return _input(table, column)


def _answer(table: DecisionTable, row: int, column: SheetColumn) -> Answer:
    cell = column.cells[row]
    if table.grid.source.options.decimal == "," and re.fullmatch(r"-?\d+,\d+", cell):
        cell = cell.replace(",", ".")
    if table.scope and (cell.startswith('"') or cell in ("", "-", "null") or _computes(cell, table.scope)):
        with at_cell(table, row, column):
            return feel_answer(cell, table.scope)
    with located(table.places[row]):
        if not cell:
            raise InputError("a row needs one answer")
        return constant(cell.lower() if table.scope and cell in ("True", "False") else cell, table)


def _computes(cell: str, scope: feel.Scope) -> bool:
    return "(" in cell or any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", cell) for name in scope.names)


def _rank(table: DecisionTable, row: int, outputs: Sequence[SheetColumn]) -> tuple[float, ...]:
    if table.policy != "priority":
        return ()
    listed = [one for one in outputs if not is_open(one.allowed)]
    with located(table.places[row]):
        tests = [ConditionReader(one.header).test(one.allowed) for one in listed]
        allowed = [test.values if isinstance(test, OneOf) else () for test in tests]
        return priority([_answer(table, row, one) for one in listed], allowed)


def _is_output(table: DecisionTable, column: SheetColumn) -> bool:
    if table.roles:
        return table.roles.get(column.at) == "output" and bool(table.scope or not is_notes(column))
    return not holds_notes(column)


def _further(table: DecisionTable, column: SheetColumn, ids: SheetColumn | None) -> Further:
    if column is ids or (column.is_numbered and not _is_output(table, column)):
        return Further("id", column.header, column.cells)
    if _is_output(table, column) and any(column.cells):
        return Further("output", column.header, column.cells)
    return Further("note", column.header, column.cells)


def _stands_alone(table: DecisionTable) -> bool:
    """Whether the rows of its sheet, above and below it, hold nothing but its name."""
    rows = {table.position(rule, one)[0] for rule in (table.header, *table.rules) for one in table.columns}
    others = (row for at, row in enumerate(table.grid.rows) if not min(rows) <= at <= max(rows))
    return all(sum(map(bool, row)) < 2 for row in others)
