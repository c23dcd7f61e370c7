"""The cells of one sheet's XML, and that XML with an edit made."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby, product

from openpyxl.formula.translate import Translator

from kbref.data.excel import Position
from kbref.errors import InputError
from kbref.formats.shared.markup import Element, Markup, Splice, escaped
from kbref.formats.table.placement import SheetEdit
from kbref.formats.table.workbook import LONGEST_CELL
from kbref.formats.table.xlsx.references import Shift, address, area_of

_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?")


class SheetXml:
    def __init__(self, name: str, markup: Markup) -> None:
        self.name, self.markup = name, markup
        self.data = markup.root.find("sheetData") or markup.root
        self.rows: dict[int, Element] = {}
        self.cells: dict[int, dict[int, Element]] = {}
        at = -1
        for row in self.data.all("row"):
            at, column = int(row.get("r") or at + 2) - 1, -1
            self.rows[at], self.cells[at] = row, {}
            for cell in row.all("c"):
                column = area_of(cell.get("r"))[0][1] if cell.get("r") else column + 1
                self.cells[at][column] = cell

    @cached_property
    def formulas(self) -> dict[Position, str]:
        """Excel stores a formula that was filled down only once."""
        found, shared = {}, {}
        for row, cells in self.cells.items():
            for column, cell in cells.items():
                if (formula := cell.find("f")) is None:
                    continue
                found[row, column] = formula.text
                if formula.get("t") == "shared" and formula.text:
                    shared[formula.get("si")] = formula.text, (row, column)
                elif formula.get("t") == "shared" and formula.get("si") in shared:
                    found[row, column] = _copied(*shared[formula.get("si")], (row, column))
        return found

    def moved_formulas(self, shift: Shift) -> dict[Position, str]:
        """All of them if any changes, since those that share their text no longer can."""
        is_own = shift.sheet == self.name
        moved = {
            at: shift.formula(text, is_own, f"{self.name}!{address(at)}")
            for at, text in self.formulas.items()
            if not is_own or shift.position(at)
        }
        return moved if shift and (is_own or moved != self.formulas) else {}

    def with_formula(self, cell: Element, text: str, shift: Shift) -> Iterator[Splice]:
        formula = cell.find("f")
        assert formula
        if formula.get("t") == "shared":
            yield formula.start, formula.end, self.tagged("f", text)
        elif formula.text != text:
            yield self.markup.with_contents(formula, self.markup.encoded(escaped(text)))
        if formula.get("t") not in ("", "shared") and formula.get("ref") and shift.sheet == self.name:
            yield self.markup.with_attribute(formula, "ref", shift.areas(formula.get("ref"), False))

    def tagged(self, name: str, text: str, attributes: str = "") -> bytes:
        prefix = self.data.prefix
        return self.markup.encoded(f"<{prefix}{name}{attributes}>{escaped(text)}</{prefix}{name}>")


class SheetPatch:
    """`shown` has the text of each cell of the sheet as it was."""

    def __init__(self, sheet: SheetXml, edit: SheetEdit, shown: list[list[str]]) -> None:
        self._sheet, self._markup, self._shown = sheet, sheet.markup, shown
        self._shift, self._texts = Shift(sheet.name, edit.rows, edit.columns), dict(edit.texts)
        self._new_rows, self._new_columns = dict(edit.rows.new), dict(edit.columns.new)
        self._formulas = sheet.moved_formulas(self._shift)

    def splices(self) -> Iterator[Splice]:
        sheet, rows = self._sheet, self._shift.rows
        yield from self._merges()
        origins = {rows.moved(at): at for at in sheet.rows if at not in rows.dropped} | self._new_rows
        written: dict[int, set[int]] = {}
        for row, column in self._texts:
            written.setdefault(row, set()).add(column)
        lines = [self._row(at, origins.get(at), written.get(at, set())) for at in sorted({*origins, *written})]
        yield self._markup.with_contents(sheet.data, b"".join(lines))

    def _merges(self) -> Iterator[Splice]:
        """Merged cells stay so as far as they still agree, and the first of each stretch gets the text."""
        if (holder := self._markup.root.find("mergeCells")) is None:
            return
        areas: list[str] = []
        for merge in holder.all("mergeCell"):
            (top, left), _ = area_of(merge.get("ref"))
            if (moved := self._shift.area(merge.get("ref"), False)) is None:
                continue
            first, last = area_of(moved)
            inside = [at for at in self._texts if first[0] <= at[0] <= last[0] and first[1] <= at[1] <= last[1]]
            if not inside and self._shift.position((top, left)):
                # A heading takes in the new columns below it.
                is_heading = all(last[0] < row for row, _ in self._texts) and not self._shift.columns.dropped
                areas += [self._shift.area(merge.get("ref"), None) or moved if is_heading else moved] * (first != last)
                continue
            old = "".join(self._shown[top][left : left + 1]) if top < len(self._shown) else ""
            cells = list(product(range(first[0], last[0] + 1), range(first[1], last[1] + 1)))
            texts = {at: self._texts.get(at, old) for at in cells}
            is_line = first[0] == last[0] or first[1] == last[1] or len(set(texts.values())) == 1
            for _, stretch in groupby(cells, key=texts.__getitem__ if is_line else None):
                head, *rest = stretch
                self._texts |= {head: texts[head]} | dict.fromkeys(rest, "")
                areas += [f"{address(head)}:{address(rest[-1])}"] if rest else []
        if not areas:
            yield self._markup.without(holder)
        elif areas != [merge.get("ref") for merge in holder.children]:
            listed = "".join(f'<{holder.prefix}mergeCell ref="{area}"/>' for area in areas)
            yield self._markup.with_attribute(holder, "count", str(len(areas)))
            yield self._markup.with_contents(holder, listed.encode())

    def _row(self, at: int, origin: int | None, written: set[int]) -> bytes:
        markup, columns, prefix = self._markup, self._shift.columns, self._sheet.data.prefix
        row, own = self._sheet.rows.get(-1 if origin is None else origin), self._sheet.cells.get(origin or 0, {})
        own = own if row else {}
        is_new = at in self._new_rows
        if row and at == origin and not (written or columns or is_new or any(cell.find("f") for cell in own.values())):
            return markup.source(row)
        origins = {columns.moved(column): column for column in own if column not in columns.dropped} | self._new_columns
        cells = b"".join(
            self._cell((at, column), (origin or 0, origins.get(column, -1)), own.get(origins.get(column, -1)))
            for column in sorted({*origins, *written})
        )
        if row is None:
            return f'<{prefix}row r="{at + 1}">'.encode() + cells + f"</{prefix}row>".encode()
        stale = ["spans"] * bool(columns or written - own.keys()) + ["hidden"] * is_new
        splices = [markup.with_attribute(row, name, None) for name in stale if row.get(name)]
        return markup.source(
            row, [*splices, markup.with_attribute(row, "r", str(at + 1)), markup.with_contents(row, cells)]
        )

    def _cell(self, at: Position, origin: Position, old: Element | None) -> bytes:
        sheet, markup = self._sheet, self._markup
        style = f' s="{old.get("s")}"' if old and old.get("s") else ""
        opening, text = f'<{sheet.data.prefix}c r="{address(at)}"{style}', self._texts.get(at)
        is_copy = at[0] in self._new_rows or at[1] in self._new_columns
        if text is None and old and not is_copy:
            splices = sheet.with_formula(old, self._formulas[origin], self._shift) if origin in self._formulas else ()
            return markup.source(old, [markup.with_attribute(old, "r", address(at)), *splices])
        if text is None and origin in sheet.formulas and at[1] not in self._new_columns:
            model = self._shift.rows.moved(origin[0]), at[1]
            inner = sheet.tagged("f", _copied(self._shift.formula(sheet.formulas[origin], True), model, at))
        elif not text:
            return f"{opening}/>".encode()
        elif old and not old.find("f") and (old.find("v") or old.find("is")) and text == self._was(origin):
            return markup.source(old, [markup.with_attribute(old, "r", address(at))])
        else:
            kind, inner = self._value(text, old, origin)
            opening += f' t="{kind}"' * bool(kind)
        return f"{opening}>".encode() + inner + f"</{sheet.data.prefix}c>".encode()

    def _was(self, at: Position) -> str:
        return "".join(self._shown[at[0]][at[1] : at[1] + 1]) if at[0] < len(self._shown) else ""

    def _value(self, text: str, old: Element | None, origin: Position) -> tuple[str, bytes]:
        """A number or a truth value, unless the cell held such a one as text. Never a formula."""
        sheet, was = self._sheet, self._was(origin)
        is_text = old is not None and old.get("t") in ("s", "inlineStr", "str")
        if _NUMBER.fullmatch(text) and not (is_text and _NUMBER.fullmatch(was)):
            return "", sheet.tagged("v", text)
        if text in ("True", "False") and not (is_text and was in ("True", "False")):
            return "b", sheet.tagged("v", str(int(text == "True")))
        if len(text) > LONGEST_CELL:
            raise InputError(f"a cell cannot hold {text[:60]!r}, as it is too long")
        # Excel would read _x0041_ as the letter A.
        inner = sheet.tagged("t", re.sub(r"_(?=x[0-9A-Fa-f]{4}_)", "_x005F_", text), ' xml:space="preserve"')
        return "inlineStr", f"<{sheet.data.prefix}is>".encode() + inner + f"</{sheet.data.prefix}is>".encode()


def _copied(formula: str, origin: Position, to: Position) -> str:
    return str(Translator(f"={formula}", address(origin)).translate_formula(address(to)))[1:]
