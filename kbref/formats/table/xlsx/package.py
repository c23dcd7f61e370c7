"""The parts of a workbook, and how each follows when a sheet gains or loses rows and columns."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterable, Iterator
from functools import cached_property

from kbref.errors import InputError
from kbref.formats.shared.markup import Element, Markup, Splice, escaped, spliced
from kbref.formats.table.placement import SheetEdit
from kbref.formats.table.xlsx.cells import SheetPatch, SheetXml
from kbref.formats.table.xlsx.references import Area, Shift, address, area_of, areas_in

_FORMULAS = ("f", "formula", "formula1", "formula2", "definedName", "calculatedColumnFormula")
# These are about one cell each, and no pattern for a new one.
_SINGLE = ("comment", "threadedComment", "hyperlink")


class Package:
    def __init__(self, file: str, content: bytes) -> None:
        self._file, self._archive = file, zipfile.ZipFile(io.BytesIO(content))
        self._changed: dict[str, bytes | None] = {}
        self._book = next(path for kind, path in self._related("").values() if kind == "officeDocument")

    def read_by_formulas(self, sheet: str) -> list[Area]:
        found = ((text, own.name == sheet) for own in self._sheets.values() for text in own.formulas.values())
        return [area for text, is_own in found for area in areas_in(text, sheet, is_own)]

    def patched(self, sheet: str, edit: SheetEdit, shown: list[list[str]]) -> bytes:
        if any(name.startswith("_xmlsignatures/") for name in self._archive.namelist()):
            raise InputError("the workbook is signed, and any change would break its signature")
        shift = Shift(sheet, edit.rows, edit.columns)
        for path, own in self._sheets.items():
            splices = list(self._moved(own.markup, shift, own.name == sheet)) if shift else []
            if own.name == sheet:
                splices += SheetPatch(own, edit, shown).splices()
                self._move_attached(path, shift, edit)
            else:
                for (row, column), text in own.moved_formulas(shift).items():
                    splices += own.with_formula(own.cells[row][column], text, shift)
            self._change(path, own.markup, splices)
        for path in self._archive.namelist() if shift else ():
            if re.search(r"/(charts/chart|pivotCacheDefinition)[^/]*\.xml$", path):
                self._change(path, markup := self._markup(path), self._moved(markup, shift, False))
        book = self._markup(self._book)
        self._change(self._book, book, [*self._moved(book, shift, False), *self._recalculation(book, shift)])
        return self._saved()

    @cached_property
    def _sheets(self) -> dict[str, SheetXml]:
        related, listed = self._related(self._book), self._markup(self._book).root.find("sheets")
        found = {one.get("name"): related.get(one.get("id"), ("", "")) for one in (listed.children if listed else ())}
        return {path: SheetXml(name, self._markup(path)) for name, (kind, path) in found.items() if kind == "worksheet"}

    def _markup(self, path: str) -> Markup:
        return Markup.parse(self._archive.read(path), f"{self._file} ({path})")

    def _related(self, path: str) -> dict[str, tuple[str, str]]:
        """By id, the kind and the path of each part that this one links to."""
        if _links_of(path) not in self._archive.namelist():
            return {}
        found = {}
        for link in self._markup(_links_of(path)).root.children:
            target = posixpath.normpath(posixpath.join(posixpath.dirname(path), link.get("Target"))).lstrip("/")
            if target in self._archive.namelist():
                found[link.get("Id")] = link.get("Type").rpartition("/")[2], target
        return found

    def _change(self, path: str, markup: Markup, splices: Iterable[Splice]) -> None:
        self._changed[path] = spliced(markup.content, splices)

    def _move_attached(self, sheet: str, shift: Shift, edit: SheetEdit) -> None:
        for kind, path in self._related(sheet).values() if shift else ():
            if kind == "vmlDrawing":
                self._changed[path] = _moved_notes(self._archive.read(path), shift)
            elif kind in ("comments", "threadedComment", "drawing", "table", "pivotTable"):
                markup = self._markup(path)
                self._change(path, markup, [*self._moved(markup, shift, True), *_table_columns(markup, shift, edit)])

    def _moved(self, markup: Markup, shift: Shift, is_own: bool, parent: Element | None = None) -> Iterator[Splice]:
        """Every reference outside the cells: formats, validations, names, notes, anchors, widths and breaks."""
        holder, gone = parent or markup.root, list[Element]()
        for element in holder.children if parent else [holder]:
            if element.name in ("sheetData", "mergeCells", "sheetViews"):
                continue
            is_here = is_own or (element.name == "worksheetSource" and element.get("sheet") == shift.sheet)
            name = next((name for name in ("ref", "sqref") if element.get(name) and is_here), "")
            inner = element.find("sqref") if is_own else None
            old = element.get(name) if name else inner.text if inner else ""
            new = shift.areas(old, grows=element.name not in _SINGLE)
            if old and not new:
                gone.append(element)
                continue
            if new != old:
                yield markup.with_contents(inner, new.encode()) if inner else markup.with_attribute(element, name, new)
            if element.name in _FORMULAS and (text := shift.formula(element.text, is_own)) != element.text:
                yield markup.with_contents(element, markup.encoded(escaped(text)))
            yield from _moved_numbers(markup, element, shift) if is_own else ()
            yield from self._moved(markup, shift, is_own, element) if element.children else ()
        if gone and len(gone) == len(holder.children) and holder is not markup.root and holder.name != "commentList":
            yield markup.without(holder)
        elif gone:
            yield from map(markup.without, gone)
            if holder.get("count"):
                yield markup.with_attribute(holder, "count", str(len(holder.children) - len(gone)))

    def _recalculation(self, book: Markup, shift: Shift) -> Iterator[Splice]:
        """Stored results may be out of date, so the spreadsheet is told to work them out when it opens."""
        if not any(sheet.formulas for sheet in self._sheets.values()):
            return
        if stated := book.root.find("calcPr"):
            yield book.with_attribute(stated, "fullCalcOnLoad", "1")
        else:
            ahead = ("sheets", "functionGroups", "externalReferences", "definedNames")
            last = [child for child in book.root.children if child.name in ahead][-1]
            yield last.end, last.end, f'<{last.prefix}calcPr fullCalcOnLoad="1"/>'.encode()
        # The chain lists cells by their old places, and Excel builds it anew.
        for kind, path in self._related(self._book).values() if shift else ():
            if kind == "calcChain":
                self._changed[path] = None
                for index, name in ((_links_of(self._book), "Target"), ("[Content_Types].xml", "PartName")):
                    markup = self._markup(index)
                    entries = [one for one in markup.root.children if one.get(name).endswith(posixpath.basename(path))]
                    self._change(index, markup, map(markup.without, entries))

    def _saved(self) -> bytes:
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for about in self._archive.infolist():
                content = (
                    self._changed[about.filename] if about.filename in self._changed else self._archive.read(about)
                )
                if content is not None:
                    archive.writestr(zipfile.ZipInfo(about.filename, about.date_time), content, about.compress_type)
        return file.getvalue()


def _links_of(path: str) -> str:
    return posixpath.join(posixpath.dirname(path), "_rels", f"{posixpath.basename(path)}.rels")


def _moved_numbers(markup: Markup, element: Element, shift: Shift) -> Iterator[Splice]:
    """Places that are given as plain numbers."""
    if element.name in ("from", "to"):
        for part, axis in ((element.find("row"), shift.rows), (element.find("col"), shift.columns)):
            if part and axis:
                yield markup.with_contents(part, str(axis.moved(int(part.text))).encode())
    elif element.name in ("rowBreaks", "colBreaks"):
        axis = shift.rows if element.name == "rowBreaks" else shift.columns
        yield from (
            markup.with_attribute(one, "id", str(axis.moved(int(one.get("id") or 0)))) for one in element.children
        )
    elif element.name == "col" and element.get("min") and shift.columns:
        if (span := shift.columns.span(int(element.get("min")) - 1, int(element.get("max")) - 1, True)) is None:
            yield markup.without(element)
        for name, at in zip(("min", "max"), span or (), strict=False):
            yield markup.with_attribute(element, name, str(min(at + 1, area_of("XFD:XFD")[1][1] + 1)))
    elif element.name == "autoFilter" and shift.columns and element.get("ref"):
        left = area_of(element.get("ref"))[0][1]
        for one in element.all("filterColumn"):
            moved = shift.columns.moved(left + int(one.get("colId"))) - shift.columns.moved(left)
            yield markup.with_attribute(one, "colId", str(moved))


def _table_columns(markup: Markup, shift: Shift, edit: SheetEdit) -> Iterator[Splice]:
    """What Excel calls a table lists its columns, each under the text of its header."""
    if (holder := markup.root.find("tableColumns")) is None or not shift.columns:
        return
    (top, left), (_, right) = area_of(markup.root.get("ref"))
    added = [(at, model) for at, model in shift.columns.new if left <= model <= right]
    number = max(int(column.get("id")) for column in holder.children)
    for count, (at, model) in enumerate(added, 1):
        name = edit.texts.get((shift.rows.moved(top), at))
        if not name or shift.columns.dropped:
            raise InputError(f"the Excel table at {address((top, left))} cannot gain or lose this column")
        text = f'<{holder.prefix}tableColumn id="{number + count}" name="{escaped(name, True)}"/>'
        yield (end := holder.children[model - left].end), end, markup.encoded(text)
    if any(left <= at <= right for at in shift.columns.dropped):
        raise InputError(f"the Excel table at {address((top, left))} cannot lose a column")
    yield markup.with_attribute(holder, "count", str(len(holder.children) + len(added)))


def _moved_notes(content: bytes, shift: Shift) -> bytes:
    """The boxes of notes are in VML, which need not be well-formed XML."""

    def shape(found: re.Match[bytes]) -> bytes:
        text = found[0]
        for name, axis, corners in ((b"Row", shift.rows, (2, 6)), (b"Column", shift.columns, (0, 4))):
            if own := re.search(rb"(?<=:%b>)\d+(?=<)" % name, text):
                if int(own[0]) in axis.dropped:
                    return b""
                text = b"%b%d%b" % (text[: own.start()], axis.moved(int(own[0])), text[own.end() :])
            if anchor := re.search(rb"(?<=:Anchor>)[\s\d,]+(?=<)", text):
                numbers = [
                    axis.moved(int(one)) if at in corners else int(one) for at, one in enumerate(anchor[0].split(b","))
                ]
                text = text[: anchor.start()] + b", ".join(b"%d" % one for one in numbers) + text[anchor.end() :]
        return text

    return re.sub(rb"<(\w+):shape\s.*?</\1:shape>", shape, content, flags=re.S)
