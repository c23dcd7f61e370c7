"""Where a decision stands in a sheet, and what its changes do to that sheet's rows, columns and cells."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kbref.data.excel import Position
from kbref.formats.table.decision import ANSWER, Decision
from kbref.formats.table.revising import Changes, further_output
from kbref.logic.words import quoted

NUMBERED = re.compile(r"(\D*?)(\d{1,9})(\.?)")


@dataclass
class Axis:
    """Rows or columns, from 0. Each that is added goes behind one, and looks like another: (after, model)."""

    added: list[tuple[int, int]] = field(default_factory=list)
    dropped: set[int] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.added or self.dropped)

    def moved(self, at: int) -> int:
        """For one that is dropped, where the next one comes."""
        return at + sum(after < at for after, _ in self.added) - sum(gone < at for gone in self.dropped)

    @property
    def new(self) -> list[tuple[int, int]]:
        """The place of each added one, with its model."""
        afters = [after for after, _ in self.added]
        return [
            (self.moved(after + 1) - afters[at:].count(after), model) for at, (after, model) in enumerate(self.added)
        ]

    def span(self, first: int, last: int, grows: bool) -> tuple[int, int] | None:
        """What becomes of a stretch. One that `grows` takes in those added at its ends that look like its own."""
        start = self.moved(first)
        end = self.moved(last) - (last in self.dropped)
        own = [at for at, model in self.new if first <= model <= last and grows]
        places = [*own, start, end] if start <= end else own
        return (min(places), max(places)) if places else None


@dataclass
class SheetEdit:
    """`texts` goes by the new places. Any other cell of an added row is its model's, and of an added column blank."""

    rows: Axis = field(default_factory=Axis)
    columns: Axis = field(default_factory=Axis)
    texts: dict[Position, str] = field(default_factory=dict)


class Further(NamedTuple):
    """A column that is neither a condition nor the answer. A `setting` is the same in a row and in its copy."""

    role: Literal["id", "note", "output", "setting"]
    header: str
    cells: Sequence[str]


@dataclass(frozen=True)
class Placement:
    """`header` and `rules` are rows of the sheet, and the rest columns; or the other way round, if it `is_turned`.

    A new input goes behind the input `model`, and looks like it.
    """

    sheet: str | None
    header: int
    rules: Sequence[int]
    inputs: Sequence[int]
    answer: int
    further: Mapping[int, Further]
    model: int = -1
    is_turned: bool = False
    formulas: frozenset[Position] = frozenset()

    def edit(self, decision: Decision, changes: Changes) -> SheetEdit:
        rows = Axis(dropped={self.rules[at] for at in changes.dropped})
        for new in changes.added:
            rows.added.append((self.rules[new.after] if new.after >= 0 else self.rules[0] - 1, self.rules[new.model]))
        columns = Axis([(self.inputs[self.model],) * 2] * len(changes.inputs))
        fresh = [at for at, _ in columns.new]
        places = dict(enumerate([*map(columns.moved, self.inputs), *fresh])) | {ANSWER: columns.moved(self.answer)}
        blank = next(
            (cell for row in decision.rows for cell in row.cells if cell.lower() in ("", "-", "*", "any")), "-"
        )
        blanks = dict.fromkeys(range(len(self.inputs), len(places) - 1), blank)
        texts = {
            (rows.moved(self.header), at): _header(own.header) for at, own in zip(fresh, changes.inputs, strict=True)
        }
        for at, row in enumerate(self.rules):
            cells = {} if at in changes.dropped else blanks | changes.cells.get(at, {})
            texts |= {(rows.moved(row), places[column]): text for column, text in cells.items()}
        ids = {at: list(own.cells) for at, own in self.further.items()}
        for (row, _), new in zip(rows.new, changes.added, strict=True):
            model = decision.rows[new.model]
            cells = dict(enumerate(model.cells)) | {ANSWER: model.answer_cell} | blanks | new.cells
            texts |= {(row, places[column]): text for column, text in cells.items()}
            for at, (role, header, own) in self.further.items():
                if (self.rules[new.model], at) in self.formulas:
                    continue
                if role == "id":
                    ids[at].append(text := _next_id(ids[at], own[new.model]))
                elif role == "output":
                    text = further_output(decision, new, header, own)
                else:
                    text = own[new.model] if role == "setting" or new.is_piece else ""
                texts[row, columns.moved(at)] = text
        if self.is_turned:
            return SheetEdit(columns, rows, {(column, row): text for (row, column), text in texts.items()})
        return SheetEdit(rows, columns, texts)


def _next_id(ids: Sequence[str], model: str) -> str:
    """The number after the highest in the model's series, so that no row's id changes. Names are left to the owner."""
    found = [match for one in ids if (match := NUMBERED.fullmatch(one))]
    if not found or len(found) * 2 < sum(map(bool, ids)):
        return ""
    series = [match for match in found if (own := NUMBERED.fullmatch(model)) and own[1] == match[1]]
    last = max(series or found, key=lambda match: int(match[2]))
    return f"{last[1]}{int(last[2]) + 1:0{len(last[2])}}{last[3]}"


def _header(name: str) -> str:
    """In quotes where it might start a formula, or be taken for a test."""
    return name if re.fullmatch(r"\w[^<>=≤≥\n]*", name) else quoted(name)
