"""A CSV file's cells as they are written, so that some can change and the rest stay byte for byte."""

import re
from dataclasses import dataclass

from kbref.formats.table.placement import SheetEdit

_LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass
class Record:
    line: int
    cells: list[str]
    ending: str

    @property
    def texts(self) -> list[str]:
        return [_text(cell) for cell in self.cells]


def records(text: str, separator: str) -> list[Record]:
    mark = re.escape(separator)
    cell = re.compile(rf'((?: *"(?:[^"]|"")*+")?[^{mark}\r\n]*)({mark}|\r\n|\r|\n|\Z)')
    found, cells, at, line = [], list[str](), 0, 1
    while (at < len(text) or cells) and (match := cell.match(text, at)):
        cells.append(match[1])
        at = match.end()
        if match[2] != separator:
            found.append(Record(line, cells, match[2]))
            line, cells = line + 1 + len(_LINE_END.findall("".join(cells))), []
    return found


def patched(text: str, separator: str, edit: SheetEdit) -> str:
    mark = "\ufeff" * text.startswith("\ufeff")
    old = records(text.removeprefix(mark), separator)
    newline = next((record.ending for record in old if record.ending), "\n")
    origins = {edit.rows.moved(at): at for at in range(len(old)) if at not in edit.rows.dropped} | dict(edit.rows.new)
    changed: dict[int, dict[int, str]] = {}
    for (row, column), new in edit.texts.items():
        changed.setdefault(row, {})[column] = new
    width = max(len(record.cells) for record in old)
    lines = []
    for row, origin in sorted(origins.items()):
        cells = list(old[origin].cells)
        is_quoted = all(cell.strip()[:1] == '"' for cell in cells if cell.strip())
        for at, model in sorted(edit.columns.new) if row in changed or len(cells) == width else ():
            cells.insert(at, _like(old[origin].cells[model], "", separator, False))
        for at, new in changed.get(row, {}).items():
            cells += [""] * (at + 1 - len(cells))
            cells[at] = cells[at] if _text(cells[at]) == new else _like(cells[at], new, separator, is_quoted)
        lines.append(separator.join(cells) + (old[origin].ending or newline))
    joined = "".join(lines)
    return mark + (joined if old[-1].ending else joined.removesuffix(newline))


def _text(cell: str) -> str:
    found = re.fullmatch(r' *"((?:[^"]|"")*)"(.*)', cell, re.S)
    return (found[1].replace('""', '"') + found[2] if found else cell).strip()


def _like(old: str, text: str, separator: str, is_row_quoted: bool) -> str:
    """With the old cell's padding, and in quotes if that had them without need."""

    def needs_quotes(text: str) -> bool:
        return bool(set(text) & {separator, '"', "\r", "\n"})

    core = old.strip(" ")
    is_quoted = (core[:1] == '"' and not needs_quotes(_text(old))) or (is_row_quoted and bool(text))
    new = '"' + text.replace('"', '""') + '"' if is_quoted or needs_quotes(text) else text
    lead = old[: len(old) - len(old.lstrip(" "))] if core else old[:1]
    return (lead + new).ljust(len(old) if old.endswith(" ") and not (new.endswith('"') and not lead) else 0)
