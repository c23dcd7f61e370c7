"""The cells of a decision table, by column, and what its headers and titles say about it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from kbref.data import excel
from kbref.data.delimited import read_delimited
from kbref.data.excel import Position
from kbref.errors import InputError, suggestion
from kbref.formats.table.cells import is_open, unquoted
from kbref.formats.table.decision import hit_policy
from kbref.formats.table.feel import Scope
from kbref.formats.table.grid import CONCEPT, OWN_HEADERS
from kbref.formats.table.placement import NUMBERED
from kbref.formats.table.sheets import Grid
from kbref.logic.columns import folded

_ROLES = {
    "input": re.compile(r"(if|and|when|conditions?|inputs?)( \d+)?"),
    "output": re.compile(r"(then|actions?|outputs?)( \d+)?"),
    "note": re.compile(r"annotations?|notes?"),
}
_TYPES = ("number", "string", "boolean", "integer", "double", "long", "date", "text")
_REMARK = re.compile(r"(\S+\s+){2}\S|\w[\w ]*: |\*")
_STATED_HIT = re.compile(r"hit[ _-]?policy\W*(\w.*)|^\W*((?:collect|rule order|output order)\b.*)", re.I)


@dataclass(frozen=True, eq=False)
class SheetColumn:
    """`allowed` is its list of values, from a row below the header."""

    at: int
    header: str
    cells: Sequence[str]
    allowed: str = ""

    @cached_property
    def words(self) -> str:
        """The header in the form that the lists of usual names have."""
        return " ".join(re.findall(r"[^\W_]+|[#+<>]", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.header))).lower()

    @cached_property
    def values(self) -> list[str]:
        return [cell for cell in self.cells if not is_open(cell)]

    @property
    def counts_rows(self) -> bool:
        """Whether it holds 1, 2, 3 or R1, R2, R3."""
        found = [NUMBERED.fullmatch(cell) for cell in self.cells]
        steps = {(match[1], int(match[2]) - row) if match else None for row, match in enumerate(found)}
        return len(steps) == 1 and None not in steps

    @property
    def is_numbered(self) -> bool:
        """Whether it holds what such a count becomes, as rows come and go."""
        found = [match for cell in self.cells if (match := NUMBERED.fullmatch(cell))]
        numbers, stems = {int(match[2]) for match in found}, {match[1] for match in found}
        is_distinct = len(numbers) == len(self.cells) and len(stems) == 1
        return is_distinct and (stems != {""} or max(numbers) - min(numbers) < 3 * len(numbers) + 10)


@dataclass(frozen=True, eq=False)
class DecisionTable:
    """`header` and `rules` are rows of the grid, and a column's `at` counts from `left`; or the other way round, if
    it `is_turned`. `roles` says by `at` which columns are an "input" or an "output", where the table marks them.
    A table in DMN's notation has the `scope` of its FEEL, and the names in its workbook's `glossary`, if any.
    """

    grid: Grid
    columns: list[SheetColumn]
    header: int
    rules: list[int]
    left: int = 0
    policy: str = "first"
    roles: Mapping[int, str] = field(default_factory=dict)
    scope: Scope | None = None
    is_turned: bool = False
    glossary: tuple[str, ...] = ()

    @staticmethod
    def read(grid: Grid) -> "DecisionTable":
        """The one table of a CSV file, or of the sheet that the options choose."""
        table = _of_text(grid) if grid.sheet is None else _of_sheet(grid)
        table = table.keeping([at for at in range(len(table.rules)) if any(one.cells[at] for one in table.columns)])
        for header in OWN_HEADERS:
            if sum(column.header == header for column in table.columns) > 1:
                raise InputError(f"{table.name} has two columns named {header}")
        table = table if table.is_exported else _above_footer(table)
        for (top, first), (bottom, last) in table.grid.merged:
            is_in_rules = bottom > table.header and top <= table.rules[-1]
            if is_in_rules and last > first and not is_open(table.grid.cell(top, first)):
                raise InputError(
                    f"{table.name}:{top + 1}: unmerge the cells that span several columns, and fill in each"
                )
        return table if table.is_exported else _checked(_with_policy(_below_roles(table)))

    @property
    def name(self) -> str:
        return self.grid.source.name

    @cached_property
    def places(self) -> list[str]:
        if self.is_turned:
            return [f"{self.grid.place(self.left)}: column {at + 1}" for at in self.rules]
        return [self.grid.place(at) for at in self.rules]

    @property
    def is_exported(self) -> bool:
        return self.own(CONCEPT) is not None

    @property
    def is_lettered(self) -> bool:
        """Among the headers A, B and C, the first is no hit policy."""
        return [column.header for column in self.columns[:2]] == ["A", "B"]

    def position(self, rule: int, column: SheetColumn) -> Position:
        return (self.left + column.at, rule) if self.is_turned else (rule, self.left + column.at)

    def keeping(self, rows: Sequence[int]) -> "DecisionTable":
        if not rows:
            raise InputError(f"{self.name} has no row below its header")
        columns = [replace(column, cells=[column.cells[at] for at in rows]) for column in self.columns]
        return replace(self, columns=columns, rules=[self.rules[at] for at in rows])

    def with_allowed_values(self) -> "DecisionTable":
        """Its first row lists the values of its columns."""
        columns = [replace(column, allowed=column.cells[0]) for column in self.columns]
        return replace(self, columns=columns).keeping(range(1, len(self.rules)))

    def own(self, header: str) -> SheetColumn | None:
        """One of the columns that an export adds, such as `(concept)`."""
        return next((column for column in self.columns if column.header == header), None)

    def called(self, name: str) -> list[SheetColumn]:
        return [one for one in self.columns if folded(name) in (folded(one.header), folded(unquoted(one.header)))]

    def named(self, name: str) -> list[SheetColumn]:
        if not (found := self.called(name)):
            hint = suggestion(name, (column.header for column in self.columns))
            raise InputError(f"{self.name} has no column {name!r}{hint}")
        return found


def _of_text(grid: Grid) -> DecisionTable:
    rows, by_line = [], {line: at for at, line in enumerate(grid.lines)}
    for batch in read_delimited(grid.source):
        texts = zip(*(array.to_pylist() for array in batch.arrays), strict=True)
        rows += [(int(batch.place(at).rpartition(":")[2]), cells) for at, cells in enumerate(texts)]
    if stray := [line for line, _ in rows if line not in by_line]:
        raise InputError(f"{grid.source.name}:{stray[0]}: a quote above this line is out of place")
    rules = [by_line[line] for line, _ in rows]
    columns = [SheetColumn(at, name, [cells[at].strip() for _, cells in rows]) for at, name in enumerate(batch.headers)]
    header = max((at for at in range(rules[0] if rules else 0) if any(grid.rows[at])), default=-1)
    return DecisionTable(grid, columns, header, rules)


def _of_sheet(any_grid: Grid) -> DecisionTable:
    source = any_grid.source
    sheet = excel.read_sheet(source, keep_errors=True)
    grid, start, left = Grid.of_sheet(source, sheet.name, sheet.rows, sheet.merged), sheet.layout.start, sheet.left
    headers = [*sheet.layout.headers, *[""] * (len(sheet.rows[0]) - left - len(sheet.layout.headers))]
    columns = [SheetColumn(at, name, [row[left + at] for row in grid.rows[start:]]) for at, name in enumerate(headers)]
    return DecisionTable(grid, columns, start - 1, list(range(start, len(grid.rows))), left)


def _above_footer(table: DecisionTable) -> DecisionTable:
    """Below an empty row may come remarks, such as who approved the table. They start at its left edge."""
    lines, end = [table.grid.lines[at] for at in table.rules], len(table.rules)
    for at in range(end - 1, 0, -1):
        first, *others = (column.cells[at] for column in table.columns)
        if not _REMARK.match(first) or first in table.columns[0].cells[:at] or set(others) - {"", first}:
            break
        end = at if lines[at] > lines[at - 1] + 1 else end
    return table.keeping(range(end))


def _below_roles(table: DecisionTable) -> DecisionTable:
    """The names of the columns may stand below a row such as IF, AND, THEN, and above a row of types."""
    names = [column.words for column in table.columns]
    if (roles := _roles(names)) and list(filter(None, names)) != ["condition", "action"]:
        columns = [replace(column, header=column.cells[0]) for column in table.columns]
        if names == ["input", "output"] or not all(re.fullmatch(r"[^\W\d][^<>=,]*|#|", one.header) for one in columns):
            raise InputError(f"{table.places[0]}: keep one row of headers, with the names of the data's columns")
        table = replace(table, columns=columns, header=table.rules[0], roles=roles).keeping(range(1, len(table.rules)))
    else:
        above = [table.grid.cell(table.header - 1, table.left + column.at).lower() for column in table.columns]
        table = replace(table, roles=_roles(above))
    top = [column.cells[0].lower() for column in table.columns if column.cells[0]]
    return table.keeping(range(1, len(table.rules))) if len(top) > 1 and set(top) <= set(_TYPES) else table


def _roles(names: Sequence[str]) -> dict[int, str]:
    """Empty for a row of another kind. A blank goes on from its left, as in merged cells."""
    marks = [next((role for role, words in _ROLES.items() if words.fullmatch(name)), name) for name in names]
    if not {"input", "output"} <= set(marks) <= {*_ROLES, ""}:
        return {}
    return {at: next(filter(None, reversed(marks[: at + 1])), "") for at in range(len(marks))}


def _with_policy(table: DecisionTable) -> DecisionTable:
    """From a title, a column, or DMN's letter above the numbers of the rows."""
    titles = [" ".join(row) for row in table.grid.rows[: max(table.header, 0)]]
    headers = [column.header for column in table.columns]
    stated = [found[1] or found[2] for line in (*titles, *headers) if (found := _STATED_HIT.search(line))]
    stated += [cell for column in table.columns if column.words == "hit policy" for cell in column.cells if cell]
    if hit_policy((first := table.columns[0]).header) and not table.is_lettered:
        below = replace(first, cells=first.cells[1:])
        if first.cells[0] in ("", first.header) and below.is_numbered:
            table = table.with_allowed_values()
        if table.columns[0].is_numbered or not any(first.cells):
            stated.append(first.header)
    policies = set()
    for text in (text.strip(",; ") for text in stated if not text.isdigit()):
        policies.add(policy := hit_policy(text) or hit_policy(re.split(r"\W", text)[0]))
        if policy in (None, "collect", "rule order", "output order") or len(policies) > 1:
            raise InputError(
                f"{table.name}: a table of the kind {text!r} cannot be imported; kbref reads one of the hit policies "
                "unique, first, any, priority, and collect with sum, min, max or count"
            )
    if first.header in stated:
        # The column of the rules' numbers goes by that name, and not by the letter.
        table = replace(table, columns=[replace(table.columns[0], header="#"), *table.columns[1:]])
    return replace(table, policy=next(iter(policies), None) or "first")


def _checked(table: DecisionTable) -> DecisionTable:
    numbered = [column for column in table.columns if re.fullmatch(r"(r|rule|case)? ?\d+", column.words)]
    if len(numbered) * 2 > len(table.columns) and table.columns[0] not in numbered:
        raise InputError(f"{table.name} has a rule in each column; turn the table, so that each rule is a row")
    for row, place in enumerate(table.places):
        if all(folded(column.cells[row]) == folded(column.header) for column in table.columns):
            raise InputError(f"{place}: the header comes again; import one table at a time")
    return table
