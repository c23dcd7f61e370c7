"""What each column of a decision table is for: a condition, the answer, or neither."""

import re
import shlex
import warnings
from collections.abc import Sequence

from kbref.errors import InputError, InputWarning
from kbref.formats.table.cells import is_anything, is_open
from kbref.formats.table.grid import ANSWER, OWN_HEADERS
from kbref.formats.table.layout import DecisionTable, SheetColumn
from kbref.logic.columns import folded

# Headers of columns that are written for the reader. The second kind may also name a column of data.
_NOTES = re.compile(
    r"(\w+ )?(notes?|comments?|remarks?|annotations?|explanation|rationale|justification)( \d)?|why|hit policy"
    r"|reason ?(code|id)s?"
    r"|(rule|row|line) ?(id|no|nr|number|name|description|#)?|#|no|nr|bemerkung(en)?|kommentar|commentaires?"
)
_PERHAPS_NOTES = re.compile(
    r"(\w+ )?(id|name|description|desc|reason|ref|reference|source|owner|author|priority|salience|order|seq|step"
    r"|scenario|case|title|label|message|details?|example|info|version|enabled|updated|added|by)"
)
_IDS = (r"(rule|row) ?(id|code|no|nr|number|#)?|id|#|no|nr", r"reason ?(code|id)s?", "rule ?name", "reason")
_SENTENCE = re.compile(r"(?!not )\w+ [a-z]+ [a-z]")
_PHRASE = re.compile(r"(?!not )[^\"',<>]*[^\s\"',<>] +\w")  # several words, unquoted

Columns = Sequence[SheetColumn]


def answer_column(table: DecisionTable, target: str | None) -> SheetColumn | None:
    """The column `(answer)`, or `target`, or else the last one that holds no notes."""
    if table.own(ANSWER) or table.is_exported:
        return table.own(ANSWER)
    if target is not None:
        first, *more = table.named(target)
        if more:
            raise InputError(f"{table.name} has two columns named {target!r}")
        return first
    named = [column for column in table.columns if column.header]
    last = ([column for column in named[1:] if not _NOTES.fullmatch(column.words)] or named)[-1]
    if any(re.match(r"[<>]=?\s*-?[\d.]+$", cell) for cell in last.cells):
        raise InputError(f"{table.name}: {last.header!r} holds tests; name the answers with --target")
    return last


def find_conditions(table: DecisionTable, answer: SheetColumn | None, tests: Columns) -> tuple[Columns, Columns]:
    """The columns that seem to be conditions, and those, among them or not, of which that is in doubt.

    `tests` are the columns with a cell that is evidently a test, such as `> 5`.
    """
    used = _used(table, answer)
    if answer is None or table.is_exported:
        # An export tests what stands between its own columns, under whatever name.
        own = [column.at for column in table.columns if column.header in OWN_HEADERS]
        inside = [one for one in used if own[0] < one.at and (one.at < own[-1] or len(own) == 1)]
        kept = [one for one in used if not is_notes(one) or (one in inside and not _has_prose(one))]
        return kept, [one for one in kept if one not in inside and one not in tests]
    notes = list(filter(is_notes, used))
    rest = [one for one in used if one not in notes]
    kept = [one for one in rest if one.at < answer.at] or rest
    doubtful = [one for one in notes if one in tests or (one.at < answer.at and _may_be_tested(one))]
    doubtful += [one for one in rest if one not in kept and (one in tests or not _is_output(one, kept))]
    doubtful += [one for one in kept if one not in tests and _may_be_no_condition(one, kept, answer)]
    return kept, doubtful + [one for one in used if one not in kept and not _follows(answer, kept)]


def confirm(table: DecisionTable, answer: SheetColumn | None, kept: Columns, doubtful: Columns) -> None:
    """Asks about the first column that may be either, and else tells what is left out."""
    names = {one: repr(one.header) if one.header else f"column {one.at + 1}" for one in _used(table, answer)}

    def option(columns: Columns) -> str:
        return shlex.quote(",".join(f'"{one.header}"' if "," in one.header else one.header for one in columns))

    if doubtful:
        with_it = option([one for one in names if one in kept or one is doubtful[0]])
        without = option([one for one in kept if one is not doubtful[0]])
        raise InputError(
            f"{table.name}: {names[doubtful[0]]} may be a condition, or else notes or a further output. If it is a "
            f"condition, give --conditions {with_it}" + f"; if not, --conditions {without}" * (without != "''")
        )
    ids = id_column([one for one in names if one not in kept])
    if listed := ", ".join(name for one, name in names.items() if one not in kept and one is not ids):
        message = f"{table.name}: left out {listed}, as notes or further outputs; --conditions chooses otherwise"
        warnings.warn(message, InputWarning, stacklevel=2)


def id_column(left_out: Columns) -> SheetColumn | None:
    """Of the columns that are left out, the one that names the rules: by an id, a reason, or else a row's number."""
    found = [one for words in _IDS for one in left_out if re.fullmatch(words, one.words) and any(one.cells)]
    found += filter(_is_row_number, left_out)
    return min(found, key=lambda one: one.is_numbered and one.cells[0].strip(".").isdigit(), default=None)


def holds_notes(column: SheetColumn) -> bool:
    """Whether a column that is left out is about each row, and no output that goes with its answer."""
    return is_notes(column) or bool(_PERHAPS_NOTES.fullmatch(column.words) or not column.header)


def _used(table: DecisionTable, answer: SheetColumn | None) -> Columns:
    return [one for one in table.columns if one is not answer and one.header not in OWN_HEADERS and any(one.cells)]


def _follows(column: SheetColumn, others: Columns) -> bool:
    """Whether rows that agree in the other columns agree in this one, as they do in an output."""
    keys = list(
        zip(*(["" if is_anything(cell) else folded(cell) for cell in one.cells] for one in others), strict=True)
    )
    return bool(others) and len(set(keys)) == len(set(zip(keys, column.cells, strict=True)))


def _has_prose(column: SheetColumn) -> bool:
    return any(map(_PHRASE.match, column.values))


def is_notes(column: SheetColumn) -> bool:
    if column.words in ("description", "desc"):
        return _has_prose(column) and len(set(column.values)) == len(column.cells)
    return _is_row_number(column) or bool(_NOTES.fullmatch(column.words))


def _is_row_number(column: SheetColumn) -> bool:
    return column.at == 0 and column.is_numbered and column.words in ("", "id")


def _may_be_tested(column: SheetColumn) -> bool:
    """Under a header such as `credit note`, single words that recur, or yes and no, may be values of the data."""
    words = {value.lower() for value in column.values}
    is_data = len(words) < len(column.values) or bool(words & {"yes", "no", "y", "n", "true", "false"})
    return is_data and not _has_prose(column) and column.words != "hit policy"


def _is_remark(column: SheetColumn) -> bool:
    return bool(_PERHAPS_NOTES.fullmatch(column.words) or not column.header) and _has_prose(column)


def _is_output(column: SheetColumn, conditions: Columns) -> bool:
    """Behind the answer, an output fills every row, and notes are phrases. Else it may be a condition."""
    return _follows(column, conditions) and (len(column.values) == len(column.cells) or _is_remark(column))


def _may_be_no_condition(column: SheetColumn, conditions: Columns, answer: SheetColumn) -> bool:
    """Plain values that the other columns already tell apart may be an output, a rule's name or a note."""
    others, cells = [other for other in conditions if other is not column], column.cells
    if not _follows(column, others):
        return False
    if len(column.values) < len(cells):
        return any(map(_SENTENCE.match, cells)) or _is_remark(column)
    is_beside_answer = not any(min(column.at, answer.at) < other.at < max(column.at, answer.at) for other in others)
    reads_as_names = all(map(_PHRASE.match, cells)) or all(is_open(other.cells[-1]) for other in others)
    names_rows = column.counts_rows or (len(set(cells)) == len(cells) and reads_as_names)
    return is_beside_answer or names_rows or bool(_PERHAPS_NOTES.fullmatch(column.words))
