"""The cells that a row needs so as to accept other values, spelled as the table spells its own."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from itertools import product

from kbref.errors import InputError
from kbref.formats.table.accepted import Accepted
from kbref.formats.table.boxes import Box, Measure, Subject, box_of, measure_of
from kbref.formats.table.decision import ANSWER, Answer, Decision, Input, amount
from kbref.formats.table.spelling import refilled, shape, spellings
from kbref.logic.columns import ColumnType, folded
from kbref.logic.conditions import conjunction
from kbref.logic.expressions import Cell, Number

Flags = frozenset[Hashable]
# The ways to share a row's tests among columns that test the same thing multiply.
MOST_WAYS = 256


class Rewriter:
    def __init__(self, decision: Decision) -> None:
        self._decision = decision
        self._spelled: dict[Hashable, str | None] = {}
        self._examples: dict[int, list[str]] = {}

    def cells(
        self,
        origin: int | None,
        model: int,
        box: Box,
        flags: Flags,
        types: Mapping[str, ColumnType],
        added: list[Input],
        barred: Collection[str],
    ) -> dict[int, str]:
        """The cells that differ from those of the row `model`. Any new column goes into `added`."""
        row = self._decision.rows[model]
        old = box_of(row.body, flags)
        changed = [measure_of(subject) for subject in old | box if old.get(subject) != box.get(subject)]
        yes_no = {folded(name): stored.details for name, stored in types.items() if stored.kind == "yes/no"}
        cells: dict[int, str] = {}
        for measure in dict.fromkeys(changed):
            if not any(measure in own.about for own in (*self._decision.inputs, *added)):
                added.append(self._new_input(measure, barred))
            inputs = dict(enumerate((*self._decision.inputs, *added)))
            about, own = {measure}, dict[int, Input]()
            while (more := {at: one for at, one in inputs.items() if one.about & about}) != own:
                about, own = about.union(*(one.about for one in more.values())), more
            wanted = {subject: accepted for subject, accepted in box.items() if measure_of(subject) in about}
            had = {at: box_of(row.tests[at], flags) if at < len(row.tests) else {} for at in own}
            for way in _ways(wanted, own, had):
                texts = {
                    at: self._cell(at, own[at], model, part, flags, yes_no.get(str(measure.key), ()))
                    for at, part in way.items()
                    if part != had[at]
                }
                if None not in texts.values():
                    cells |= {at: text or "" for at, text in texts.items()}
                    break
            else:
                raise InputError(f"no cell under {next(iter(own.values())).header!r} can hold the revised test")
        return cells

    def answer(self, model: int, answer: Answer) -> str:
        row, notation = self._decision.rows[model], self._decision.inputs[0].notation
        if not all(isinstance(amount(one), Number) for one in (answer, row.answer)) or ANSWER in row.worked_out:
            raise InputError("this row's answer cannot be changed so")
        return refilled(row.answer_cell.removeprefix("+"), [str(answer)], notation)

    def _new_input(self, measure: Measure, barred: Collection[str]) -> Input:
        decision, expression = self._decision, measure.expression
        is_free = measure.key not in {folded(name) for name in (*decision.headers, *barred)}
        if not (decision.new_input and isinstance(expression, Cell) and is_free):
            raise InputError(f"the table has no column for {expression}, and cannot gain one")
        return decision.new_input(expression.column)

    def _cell(self, at: int, column: Input, model: int, wanted: Box, flags: Flags, yes_no: Sequence[str]) -> str | None:
        own = self._decision.rows[model].cells[at : at + 1]
        key = column.header, at, own, frozenset(wanted.items()), flags, yes_no
        if key not in self._spelled:
            found = spellings(wanted, column.notation, [*own, *self._shapes(at, wanted)], yes_no)
            self._spelled[key] = next(
                (text for text in dict.fromkeys(found) if _means(column, text, wanted, flags)), None
            )
        return self._spelled[key]

    def _shapes(self, at: int, wanted: Box) -> list[str]:
        """A cell of each form in this column. A new column takes the signs of the others, and not their decimals."""
        decision = self._decision
        for index in range(len(decision.inputs)) if not self._examples else ():
            cells = [row.cells[index] for row in reversed(decision.rows)]
            notation = decision.inputs[index].notation
            self._examples[index] = [*{shape(cell, notation): cell for cell in cells}.values()][::-1]
        if at < len(decision.inputs) and (any(self._examples[at]) or not wanted):
            return self._examples[at]
        others = ((index, cell) for index, cells in self._examples.items() for cell in cells if not cell[:1].isalnum())
        return [shape(cell, decision.inputs[index].notation) for index, cell in others]


def _means(column: Input, text: str, wanted: Box, flags: Flags) -> bool:
    try:
        return box_of(conjunction([column.reader.test(text)]), flags) == wanted
    except InputError:
        return False


def _ways(wanted: Box, inputs: Mapping[int, Input], had: Mapping[int, Box]) -> Iterable[dict[int, Box]]:
    """What each of these columns might test, with the fewest changes first. A range may go into two."""
    if len(inputs) == 1:
        return [dict.fromkeys(inputs, wanted)]
    parts: list[tuple[Subject, Accepted]] = []
    for subject, accepted in wanted.items():
        is_range = len(accepted.edges) == 2 and not (accepted.rest or accepted.words or accepted.missing)
        if is_range and not accepted.is_list:
            parts += [(subject, Accepted(bool(side), (accepted.edges[side],))) for side in (0, 1)]
        else:
            parts.append((subject, accepted))
    ways = []
    choices = ([at for at, own in inputs.items() if measure_of(subject) in own.about] for subject, _ in parts)
    for _, places in zip(range(MOST_WAYS), product(*choices), strict=False):
        way: dict[int, Box] = {at: {} for at in inputs}
        for at, (subject, accepted) in zip(places, parts, strict=True):
            way[at][subject] = way[at].get(subject, accepted) & accepted
        ways.append(way)
    return sorted(ways, key=lambda way: sum(way[at] != had[at] for at in inputs))
