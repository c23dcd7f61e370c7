"""Drools' spreadsheets, in which each column has a template that its cells fill in.

Drools fires every row that holds, and the last to set a field has the last word. Within an activation group only the
first fires. The order is that of PRIORITY, or of the rows if the sheet is Sequential, and else open.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, takewhile

from kbref.errors import InputError, located
from kbref.formats.table import feel
from kbref.formats.table.boxes import measure_of
from kbref.formats.table.decision import ANSWER, NULL, Decision, Input, Policy, Row, amount
from kbref.formats.table.placement import Further, Placement
from kbref.formats.table.sheets import Grid
from kbref.formats.table.spelling import Notation
from kbref.logic.conditions import TRUE, Condition, atoms
from kbref.logic.words import NUMBER

_SLOT = r"\$(?:param|\d+)\b"
_VALUE = r"""(?:\(\w+\) ?)?(?:\w+\.(?:valueOf\()?)?["']?\$(?:param|1)["']?[dfL]?\)?"""
_SETS = re.compile(rf"""(?:\$?\w+\.)?(?:set(\w+)\(|put\("(\w+)", ?) ?{_VALUE} ?\)|\$?\w+\.(\w+) ?= ?{_VALUE}""")
_ADDS = re.compile(r"(?:\$?\w+\.)?set(\w+)\( ?(?:\$?\w+\.)?get\1\(\) ?\+ ?\$param ?\)")
# These bear on when rules run again, and not on the answer of one run.
_HARMLESS = ("NAME", "DESCRIPTION", "METADATA", "NO-LOOP", "LOCK-ON-ACTIVE")
_GROUPS = ("ACTIVATION-GROUP", "AGENDA-GROUP", "RULEFLOW-GROUP")


@dataclass(frozen=True)
class Template:
    """`weight >= $param`, `age >= $1, age < $2`, `weight >=`, `tier`, or a test that any text in a cell turns on."""

    text: str

    def test(self, cell: str) -> Condition:
        return feel.constraints(_without_java(self._filled(cell))) if cell else TRUE

    def _filled(self, cell: str) -> str:
        items = [item.strip() for item in re.split(r"(?<!\\),", cell)]
        if each := re.fullmatch(r"forall ?\((\|\||&&|,)\) ?\{(.*)\}", self.text):
            return f" {each[1]} ".join(each[2].replace("$", item) for item in items)
        if re.search(_SLOT, self.text):
            if max(map(int, re.findall(r"\$(\d+)", self.text)), default=0) > len(items):
                raise InputError(f"{self.text!r} takes more values")
            return re.sub(_SLOT, lambda slot: cell if slot[0] == "$param" else items[int(slot[0][1:]) - 1], self.text)
        is_literal = re.fullmatch(rf'-?{NUMBER}|"[^"]*"|null|(?i:true|false)', cell)
        value = cell if is_literal else '"' + re.sub(r'["\\]', r"\\\g<0>", cell) + '"'
        if re.fullmatch(r"[\w.]+", self.text):
            return f"{self.text} == {value}"
        return f"{self.text} {value}" if self.text.endswith(("<", ">", "=")) else self.text


@dataclass(frozen=True, eq=False)
class RuleTable:
    grid: Grid
    row: int
    left: int
    is_sequential: bool

    @property
    def name(self) -> str:
        return self.grid.cell(self.row, self.left)[len("RuleTable") :].strip() or str(self.grid.sheet or "table")

    @property
    def kinds(self) -> dict[int, str]:
        columns = takewhile(lambda at: self.grid.cell(self.row + 1, at), count(self.left))
        return {at: self.grid.cell(self.row + 1, at).upper() for at in columns}

    @property
    def outputs(self) -> dict[int, str]:
        """Each action's column, with the field that it sets, or else its description."""
        found = {}
        for at in (at for at, kind in self.kinds.items() if kind.startswith("ACTION")):
            action = _SETS.fullmatch(self._action(at)) or _ADDS.fullmatch(self._action(at))
            name = next(filter(None, action.groups())) if action else self.grid.cell(self.row + 4, at) or "action"
            found[at] = name[0].lower() + name[1:] if action else name
        return found

    def read(self, output: int) -> tuple[Decision, Placement]:
        grid, kinds, action = self.grid, self.kinds, self._action(output)
        if not (_SETS.fullmatch(action) or _ADDS.fullmatch(action)):
            raise InputError(f"{grid.place(self.row + 3)}: {action!r} must set one field to $param, or add that to it")
        rules = list(takewhile(lambda at: any(grid.shown(at, one) for one in kinds), count(self.row + 5)))
        grid.check_stored((at, one) for at in rules for one in kinds)
        policy, priorities = self._order(rules, is_sum=bool(_ADDS.fullmatch(action)))
        is_first = self._is_grouped(rules)
        rules = [at for at in rules if is_first or grid.shown(at, output)]
        columns = [at for at, kind in kinds.items() if kind.startswith("CONDITION")]
        if not (rules and columns):
            raise InputError(f"{grid.place(self.row)}: the table has no {'condition' if rules else 'rule'}")
        inputs, cells = tuple(self._input(at, rules) for at in columns), {**dict(enumerate(columns)), ANSWER: output}
        fixed = grid.fixed((at, one) for at in rules for one in cells.values())
        names, rows = [at for at, kind in kinds.items() if kind == "NAME"], []
        for at in rules:
            texts, label = tuple(grid.shown(at, one) for one in columns), grid.shown(at, output)
            tests = tuple(self._test(at, own, text) for own, text in zip(inputs, texts, strict=True))
            answer = label.lower() if label.lower() in ("true", "false") else label.strip('"') or NULL
            if policy == "sum" and amount(answer) is None:
                raise InputError(f"{grid.place(at)}: {label!r} is added to a sum, so it must be a number")
            row = Row(grid.lines[at], grid.place(at), texts, tests, answer, label, rank=priorities.get(at, ()))
            worked_out = frozenset(index for index, one in cells.items() if (at, one) in fixed)
            rows.append(replace(row, id=(names and grid.shown(at, names[0])) or None, worked_out=worked_out))
        further = {at: self._further(at, rules) for at in kinds if at not in cells.values()}
        is_hemmed_in = grid.has_text_beside(rules, list(kinds))
        decision = Decision(self.outputs[output], policy, inputs, tuple(rows), NULL, is_hemmed_in=is_hemmed_in)
        return decision.checked(), Placement(
            grid.sheet, self.row, rules, columns, output, further, formulas=grid.formulas
        )

    def _action(self, column: int) -> str:
        text = " ".join(self.grid.cell(self.row + 3, column).split())
        text = re.sub(r"^modify ?\(.*?\) ?\{ ?(.*?) ?\};?$", r"\1", text)
        return re.sub(r"; ?update\(\$?\w+\)", "", text).rstrip("; ")

    def _stated(self, kind: str, rules: list[int]) -> list[str]:
        columns = [at for at, own in self.kinds.items() if own == kind]
        return [self.grid.shown(at, columns[0]) for at in rules] if columns else []

    def _is_grouped(self, rules: list[int]) -> bool:
        return any(self._stated("ACTIVATION-GROUP", rules))

    def _order(self, rules: list[int], is_sum: bool) -> tuple[Policy, dict[int, tuple[float, ...]]]:
        place = self.grid.place(self.row + 1)
        for kind in self.kinds.values():
            stated = set(self._stated(kind, rules))
            if kind in _GROUPS and len(stated) > 1:
                raise InputError(f"{place}: all rows must have the same {kind}")
            if any(stated) and not kind.startswith(
                (*_HARMLESS, *_GROUPS, "CONDITION", "ACTION", "PRIORITY", "SALIENCE")
            ):
                raise InputError(f"{place}: rules have nothing like the column {kind}")
        is_first = self._is_grouped(rules)
        if is_sum and not is_first:
            return "sum", {}
        priorities = self._stated("PRIORITY", rules) or self._stated("SALIENCE", rules)
        if self.is_sequential and not any(priorities):
            return "first" if is_first else "last", {}
        if not all(re.fullmatch(r"(-?\d+)?", one) for one in priorities) or (
            self.is_sequential and not all(priorities)
        ):
            raise InputError(f"{place}: each priority must be a whole number")
        return "any", {
            at: (int(one or 0) * (-1 if is_first else 1),) for at, one in zip(rules, priorities, strict=False)
        }

    def _input(self, column: int, rules: list[int]) -> Input:
        grid = self.grid
        pattern, text = grid.shown(self.row + 2, column), " ".join(grid.cell(self.row + 3, column).split())
        if not pattern and (whole := re.fullmatch(r"((?:\$?\w+ ?: ?)?[A-Z][\w.]*|eval) ?\((.*)\)", text)):
            pattern, text = whole.groups()
        if not re.fullmatch(r"(\$?\w+ ?: ?)?[\w.]+( ?\(\))?|", pattern):
            raise InputError(f"{grid.place(self.row + 2)}: {pattern!r} must be one type, with its tests in the columns")
        column_input = Input(text, Template(text), Notation("", "null", is_feel=True), frozenset())
        cells = {grid.shown(at, column): at for at in rules}
        tests = [self._test(at, column_input, cell) for cell, at in cells.items()]
        return replace(column_input, about=frozenset(measure_of(atom) for test in tests for atom in atoms(test)))

    def _test(self, row: int, column: Input, cell: str) -> Condition:
        with located(f"{self.grid.place(row)}: {cell[:70]!r} under {column.header!r}"):
            return column.reader.test(cell)

    def _further(self, column: int, rules: list[int]) -> Further:
        kind, cells = self.kinds[column], [self.grid.shown(at, column) for at in rules]
        if column in self.outputs:
            return Further("output", self.outputs[column], cells)
        return Further("id" if kind == "NAME" else "note" if kind == "DESCRIPTION" else "setting", kind, cells)


def tables_in(grid: Grid) -> Iterator[RuleTable]:
    cells = [(row, at, cell.lower()) for row, texts in enumerate(grid.rows) for at, cell in enumerate(texts) if cell]
    is_sequential = any(cell == "sequential" and grid.cell(row, at + 1).lower() == "true" for row, at, cell in cells)
    for row, at, cell in cells:
        if cell.startswith("ruletable") and (table := RuleTable(grid, row, at, is_sequential)).outputs:
            yield table


def _without_java(text: str) -> str:
    """Bindings, getters and the capitals of a spreadsheet's TRUE, outside quotes."""

    def plain(code: str) -> str:
        code = re.sub(r"\$\w+ ?: ?|\bthis\.|\$\w+\.(?=\w)", "", code)
        code = re.sub(r"(?:\b\w+\.)?\b(?:get|is)([A-Z])(\w*)\(\)", lambda found: found[1].lower() + found[2], code)
        return re.sub(r"\b(True|False|TRUE|FALSE)\b", lambda found: found[0].lower(), code)

    text = re.sub(rf'([<>]=? ?)"(-?{NUMBER})"', r"\1\2", text)
    return "".join(part if at % 2 else plain(part) for at, part in enumerate(re.split(r'("(?:[^"\\]|\\.)*")', text)))
