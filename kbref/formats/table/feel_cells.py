"""The cells of a table that a DMN engine runs."""

from dataclasses import dataclass

from kbref.errors import InputError
from kbref.formats.table import feel
from kbref.formats.table.boxes import Measure, measure_of
from kbref.formats.table.decision import NULL, Answer, CellReader, Input
from kbref.formats.table.feel_values import Truth, Value
from kbref.formats.table.spelling import Notation
from kbref.logic.conditions import Condition, atoms
from kbref.logic.expressions import Cell, Expression


@dataclass(frozen=True)
class FeelCells:
    """In a sheet, `otherwise` reads a cell that people would write and FEEL does not have."""

    subject: Value
    scope: feel.Scope
    otherwise: CellReader | None = None

    def test(self, cell: str) -> Condition:
        try:
            return feel.unary_tests(cell, self.subject, self.scope)
        except InputError:
            if self.otherwise is None:
                raise
            return self.otherwise.test(cell)


def feel_input(header: str, cells: FeelCells, kind: str) -> Input:
    """`kind` is the input's type, if it is stated."""
    if isinstance(subject := cells.subject, Truth):
        about = frozenset(map(measure_of, atoms(subject.holds)))
    else:
        about = frozenset([Measure.of(subject)] if isinstance(subject, Expression) else [])
    notation = Notation("-", "null", is_feel=True, has_bare_words=cells.scope.words_are_text, is_text=kind == "string")
    return Input(header, cells, notation, about, kind in ("integer", "long", "int"))


def feel_answer(cell: str, scope: feel.Scope) -> Answer:
    value = None if cell in ("", "-") else feel.expression(cell, scope)
    if isinstance(value, Cell) and value.column not in scope.names and "." not in value.column:
        if not scope.words_are_text:
            raise InputError(f'the file has no variable {value.column!r}; if that is text, put it in "quotes"')
        return value.column
    if (label := NULL if value is None else feel.constant(value)) is not None:
        return label
    if not isinstance(value, Expression):
        raise InputError("an answer is a constant, or arithmetic")
    return value
