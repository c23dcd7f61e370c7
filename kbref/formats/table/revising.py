"""Edits to a table's rules as changes to its cells and rows, under its own hit policy."""

import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import NamedTuple

from kbref.errors import InputError, InputWarning, located
from kbref.formats.table.boxes import Box, box_of, by_stretches, merged, without
from kbref.formats.table.decision import ANSWER, NULL, Answer, Decision, Input, Overlaps, flags_in
from kbref.formats.table.rewriting import Rewriter
from kbref.formats.table.translation import Translation
from kbref.logic.columns import ColumnType, folded
from kbref.logic.conditions import TRUE, Atom, Condition, Lacking, Missing, Name, atoms, map_atoms
from kbref.logic.edits import Edit, added_rules, by_head, edited_rules, edited_values
from kbref.logic.expressions import Expression, Number
from kbref.logic.rules import NEVER, RuleBase
from kbref.logic.values import UNKNOWN, ZERO, Cases, addends
from kbref.logic.words import format_number

# Under unique, an edit splits the rows that it cuts across. One that adds more rows than this is past reviewing.
MOST_NEW_ROWS = 4
# Several edits may cut one row, and their pieces multiply.
MOST_PIECES = 32


class NewRow(NamedTuple):
    """It goes below the row `after`, and looks like the row `model`. A piece is split off from that row."""

    after: int
    model: int
    cells: dict[int, str]
    is_piece: bool


@dataclass
class Changes:
    """`cells` has new text by row and input. New inputs are numbered on from the table's own."""

    cells: dict[int, dict[int, str]] = field(default_factory=dict)
    dropped: set[int] = field(default_factory=set)
    added: list[NewRow] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)


def further_output(decision: Decision, new: NewRow, header: str, cells: Sequence[str]) -> str:
    """A new row's cell in another output, of which the data says nothing: the one that goes with its answer, if any."""
    follows = len({(row.answer, cell) for row, cell in zip(decision.rows, cells, strict=True)})
    is_copied = follows == len({row.answer for row in decision.rows}) or len(decision.rows[new.model].rank) > 1
    if not new.is_piece:
        made = f"has this row's {header!r}" if is_copied else f"has no {header!r}"
        message = f"{decision.rows[new.model].place}: the new row beside this one {made}; check that cell"
        warnings.warn(message, InputWarning, stacklevel=2)
    return cells[new.model] if is_copied or new.is_piece else ""


class _Entry(NamedTuple):
    """A row as it is to be: `origin` is the one that it was, and `body` is None if it is to go."""

    origin: int | None
    answer: Answer
    body: Condition | None


class Reviser:
    def __init__(self, translation: Translation, given: RuleBase) -> None:
        self._translation, self._given = translation, given
        self._rewriters = {one: Rewriter(one) for one in (translation.decision, *translation.values.values())}
        self._indexes: dict[Hashable, tuple[list[Box], Overlaps]] = {}
        self._held: dict[Edit, bool] = {}

    def holds(self, edit: Edit) -> bool:
        if edit not in self._held:
            try:
                added = [row for own in self.changes([edit], {}).values() for row in own.added]
                self._held[edit] = len(added) <= MOST_NEW_ROWS or bool(
                    edit.rewrite and not any(row.is_piece for row in added)
                )
            except InputError:
                self._held[edit] = False
        return self._held[edit]

    def changes(self, edits: Sequence[Edit], types: Mapping[str, ColumnType]) -> dict[Decision, Changes]:
        made, wanted = self._translation, dict[Decision, list[_Entry]]()
        if heads := by_head(edits):
            if not heads.keys() <= made.heads.keys() or any(edit.kind == "change_setting" for edit in edits):
                raise InputError("a table has no place for a further concept, a strength or a lock")
            wanted[made.decision] = [entry for head in made.heads for entry in self._run(head, heads.get(head, []))]
        for name, definition in edited_values(self._given, edits).items():
            if definition is None or name not in made.values:
                raise InputError("a table has no place for a further named value")
            wanted[made.values[name]] = self._aligned(name, definition.expression)
        return {decision: self._planned(decision, entries, types) for decision, entries in wanted.items()}

    def _run(self, head: str, edits: Sequence[Edit]) -> Iterator[_Entry]:
        rows, own = self._translation.decision.rows, self._translation.heads[head]
        given = self._given.concepts[head]
        for at, old, rule in zip(own, given, edited_rules(given, edits) if edits else given, strict=True):
            body = rows[at].body if rule is old else self._plain(rule.body) if rule and rule.body != NEVER else None
            yield _Entry(at, rows[at].answer, body)
        for rule in added_rules(edits):
            yield _Entry(None, rows[own[0]].answer, self._plain(rule.body))

    def _plain(self, body: Condition) -> Condition:
        """In terms of the table's inputs."""
        coded = self._translation.coded
        numbered = {name for meaning in coded.values() for atom in atoms(meaning) for name in atom.reads}

        def plain(atom: Atom) -> Condition:
            if isinstance(atom, Name) and atom.name in coded:
                return coded[atom.name]
            for name in () if isinstance(atom, Lacking | Missing) else atom.reads:
                if name in self._given.concepts or name in numbered:
                    raise InputError(f"a cell cannot test {name!r}")
            return atom

        return map_atoms(body, plain)

    def _aligned(self, name: str, expression: Expression) -> list[_Entry]:
        """A named value's terms or branches, each with the row that it was."""
        decision = self._translation.values[name]
        old, new = (_cases(one, decision) for one in (self._given.definitions[name].expression, expression))
        origins: list[int | None] = [*decision.tested]
        if decision.policy != "sum":
            origins.append(decision.default_row)
        if len(old) != len(origins):
            raise InputError("a row that gives a sum cannot be revised")
        entries = []
        for _, start, end, first, last in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
            for at, case in _paired(old, range(start, end), new[first:last]):
                origin = None if at is None else origins[at]
                row = None if origin is None else decision.rows[origin]
                if at is not None and case == old[at]:
                    entries += [_Entry(origin, row.answer, row.body)] if row else []
                elif case:
                    is_same = row and at is not None and case[1] == old[at][1]
                    entries.append(
                        _Entry(origin, row.answer if row and is_same else _answer(case[1]), self._plain(case[0]))
                    )
                elif row:
                    entries.append(_Entry(origin, row.answer, None))
        return entries

    def _planned(self, decision: Decision, entries: list[_Entry], types: Mapping[str, ColumnType]) -> Changes:
        rows, changes = decision.rows, Changes()
        kept = [entry for entry in entries if entry.body is not None]
        touched = [
            one for one in kept if one.origin is None or one[1:] != (rows[one.origin].answer, rows[one.origin].body)
        ]
        flags = decision.flags | flags_in(entry.body for entry in touched if entry.body)
        flags |= {folded(name) for name, stored in types.items() if stored.kind == "yes/no"}
        if (decision, flags) not in self._indexes:
            boxes = [box_of(row.body, flags) for row in rows]
            self._indexes[decision, flags] = boxes, Overlaps(boxes)
        if all(entry.body == TRUE for entry in kept):
            raise InputError("no row would be left with a condition")
        layout = _Layout(decision, entries, touched, flags, *self._indexes[decision, flags])
        rewriter, barred = self._rewriters[decision], self._given.definitions.keys()
        for at, entry in enumerate(entries):
            model, pieces = layout.models[at], layout.pieces(at)
            if pieces is None:
                continue
            if entry.origin is not None and not pieces:
                changes.dropped.add(entry.origin)
            for count, box in enumerate(pieces):
                with located(rows[model].place):
                    cells = rewriter.cells(entry.origin, model, box, flags, types, changes.inputs, barred)
                    cells |= (
                        {} if entry.answer == rows[model].answer else {ANSWER: rewriter.answer(model, entry.answer)}
                    )
                if entry.origin is not None and not count:
                    changes.cells[entry.origin] = cells
                    if rows[model].worked_out.intersection(cells):
                        raise InputError(f"{rows[model].place}: the cell to be changed is worked out")
                else:
                    changes.added.append(NewRow(layout.after(at), model, cells, entry.origin is not None))
        if decision.is_hemmed_in and (changes.added or changes.dropped):
            raise InputError("other cells stand beside the table, so it cannot gain or lose a row")
        if decision.policy == "last":
            changes.added.reverse()
        return changes


class _Layout:
    """Where the entries stand, and what is left of each once it gives way to those that rank before it."""

    def __init__(
        self,
        decision: Decision,
        entries: list[_Entry],
        touched: list[_Entry],
        flags: frozenset[Hashable],
        boxes: list[Box],
        index: Overlaps,
    ) -> None:
        self._decision, self._entries, self._old = decision, entries, boxes
        self._places = {entry.origin: at for at, entry in enumerate(entries) if entry.origin is not None}
        self.models: list[int] = []
        for entry in entries:
            near = self.models[-1] if self.models else decision.ranked[0]
            self.models.append(near if entry.origin is None else entry.origin)
        self._new = {at: box_of(one.body, flags) for at, one in enumerate(entries) if one.body and one in touched}
        self._holes: dict[int, set[int]] = {}
        is_ranked = len({row.rank for row in decision.rows}) > 1
        for at, box in self._new.items():
            if is_ranked and entries[at].answer != decision.rows[self.models[at]].answer:
                raise InputError("another answer would give the row another rank")
            is_last = at == len(entries) - 1 and decision.default_row in (None, entries[at].origin)
            if not box and (is_ranked or decision.policy in ("first", "last")) and not is_last:
                raise InputError("a row without conditions would hide those behind it")
            if decision.policy in ("unique", "any"):
                others = {self._places[row] for row in index.of(box) if row in self._places} | self._new.keys()
                origin = entries[at].origin
                met = set() if origin is None else set(index.of(boxes[origin]))
                for other in others - {at}:
                    if self._clash(at, other, did_overlap=entries[other].origin in met):
                        self._holes.setdefault(max(at, other), set()).add(min(at, other))

    def _clash(self, first: int, second: int, did_overlap: bool) -> bool:
        one, other = self._entries[first], self._entries[second]
        if other.body is None or len({self._decision.rows[self.models[at]].rank for at in (first, second)}) > 1:
            return False
        return one.answer != other.answer or (self._decision.policy == "unique" and not did_overlap)

    def _box(self, at: int) -> Box:
        return self._new[at] if at in self._new else self._old[self.models[at]]

    def pieces(self, at: int) -> list[Box] | None:
        """None for a row that stays as it is."""
        if self._entries[at].body is None:
            return []
        if at not in self._new and at not in self._holes:
            return None
        pieces = [self._box(at)]
        for other in sorted(self._holes.get(at, ())):
            pieces = merged(part for piece in pieces for part in without(piece, self._box(other)))
            if len(pieces) > MOST_PIECES:
                raise InputError("to keep clear of its neighbours, a row would have to be split into too many")
        if at not in self._new and pieces == [self._box(at)]:
            return None
        return [part for piece in pieces if all(piece.values()) for part in by_stretches(piece, self._box(at))]

    def after(self, at: int) -> int:
        is_ahead = all(entry.origin is None for entry in self._entries[: at + 1])
        return self.models[at] - (is_ahead != (self._decision.policy == "last"))


_Case = tuple[Condition, Expression]


def _cases(expression: Expression, decision: Decision) -> list[_Case]:
    """What each row is to hold. The last of a table that takes one row is for where none holds."""
    if decision.policy != "sum":
        if not isinstance(expression, Cases):
            raise InputError("the table gives the number of one row, and cannot add to it")
        return [*expression.tested, (TRUE, expression.otherwise)]
    found: list[_Case] = []
    for sign, term in addends(expression):
        if isinstance(term, Cases) and (len(term.tested) != 1 or term.otherwise != ZERO):
            raise InputError("each row of the table adds its number by itself")
        condition, value = term.tested[0] if isinstance(term, Cases) else (TRUE, term)
        if sign == "-" and not isinstance(value, Number):
            raise InputError("a row can only add")
        found.append((condition, Number(-value.value) if sign == "-" and isinstance(value, Number) else value))
    return found


def _paired(old: Sequence[_Case], places: range, new: Sequence[_Case]) -> Iterator[tuple[int | None, _Case | None]]:
    """In order, a row keeps its place for a case that tests the same columns. One that has none such goes."""

    def reads(case: _Case) -> set[str]:
        return {name for atom in atoms(case[0]) for name in atom.reads} or {""}

    left = list(new)
    for at in places:
        found = next((index for index, case in enumerate(left) if reads(case) & reads(old[at])), None)
        yield from zip_longest((), left[: found or 0])
        yield at, None if found is None else left[found]
        left = left if found is None else left[found + 1 :]
    yield from zip_longest((), left)


def _answer(value: Expression) -> Answer:
    if not isinstance(value, Number) and value != UNKNOWN:
        raise InputError("a new answer must be a number")
    return format_number(value.value) if isinstance(value, Number) else NULL
