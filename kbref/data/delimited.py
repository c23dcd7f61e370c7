"""CSV and its relatives.

Arrow reads the rows. Python's csv module, which knows line numbers, reads the first few to find
the layout, and takes over where Arrow refuses a row, to pass over it if it is blank or to name it.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice

import pyarrow as pa

from kbref.data import source as sources
from kbref.data.arrays import from_texts, text_bytes
from kbref.data.blocks import Block, Parsing, read_blocks
from kbref.data.layout import HEAD_ROWS, Layout, find_layout, usual_width
from kbref.data.source import InputFile, RawRows
from kbref.errors import InputError

_SEPARATORS = "\t;|,"  # a tie goes to the one that is rarer inside cells
_LONGEST_CELL = 1 << 30


def read_delimited(source: InputFile) -> Iterator[RawRows]:
    lines, separator = first_lines(source)
    head = list(_records(lines, separator))
    layout = find_layout([cells for _, cells in head], source.options.columns, source.name)
    skipped = head[layout.start][0] - 1 if layout.start < len(head) else len(lines)
    # Arrow takes a quote after a space for text, and each of several spaces for a separator.
    padded = separator == " " or any(re.search(f'{re.escape(separator)} +"', line) for line in lines)
    body = _Body(source.as_utf8(), separator, skipped, layout)
    done = 0
    for arrays in body.arrays(padded):
        stored = arrays.stored if isinstance(arrays, Block) else None
        yield RawRows(layout.headers, arrays, partial(body.place, done), separator, stored)
        done += len(arrays[0])


def first_lines(source: InputFile) -> tuple[list[str], str]:
    """With the file's separator."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    with source.text() as text:
        lines = list(islice(text, HEAD_ROWS))
    if lines and "\0" in lines[0]:
        raise source.wrong_encoding()
    stated = re.fullmatch(r'"?sep=(.)"?\1*\s*', lines[0], re.I) if lines else None
    if stated:
        lines[0] = "\n"
    return lines, _given_separator(source) or (stated[1] if stated else _find_separator(lines))


def _given_separator(source: InputFile) -> str | None:
    given = source.options.separator
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(given or "", given)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n' or not separator.isascii()):
        raise InputError(f"--separator must be one character, 'tab' or 'space', not {given!r}")
    return separator


def _find_separator(lines: list[str]) -> str:
    def regular_rows(separator: str) -> int:
        # A tab beside a comma or a semicolon is padding.
        texts = [re.sub(r"([,;])\t+", r"\1", line) for line in lines] if separator == "\t" else lines
        rows = [cells for _, cells in _records(texts, separator) if "".join(cells).strip()]
        return usual_width(rows)[1]

    counts = {separator: regular_rows(separator) for separator in _SEPARATORS}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else ","


def _records(lines: Iterable[str], separator: str, first: int = 1) -> Iterator[tuple[int, list[str]]]:
    """Each row, blank or not, with the line on which it starts."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = first
    for cells in reader:
        yield line, cells
        line = first + reader.line_num


@dataclass(frozen=True)
class _Body:
    """The rows below the header."""

    source: InputFile
    separator: str
    skipped: int  # lines above the first row
    layout: Layout
    _lines: list[int] = field(default_factory=list)

    def arrays(self, padded: bool) -> Iterator[Sequence[pa.Array]]:
        done, named = 0, len(self.layout.headers)
        if not padded:
            with suppress(pa.ArrowInvalid):
                for block in read_blocks(self.source, Parsing(self.separator, self.layout.width), self.skipped):
                    if block.is_cut_short or any(text_bytes(extra).tobytes().strip() for extra in block[named:]):
                        break
                    if block.has_line_breaks:
                        self._check_quotes()
                    if block.rows:
                        yield block if named == len(block) else block[:named]
                    done += block.rows
                else:
                    if done:
                        return
        self._check_quotes()
        rows = islice(self._rows(), done, None)
        size = max(1, sources.BATCH_BYTES // 32 // named)
        while part := [cells for _, cells in islice(rows, size)]:
            yield [from_texts(column) for column in islice(zip(*part, strict=True), named)]
            done += len(part)
        if not done:
            yield [from_texts([])] * named

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """The rows that Arrow would give, and an error at the first ragged one."""
        width, named = self.layout.width, len(self.layout.headers)
        with self.source.text() as text:
            for line, cells in _records(islice(text, self.skipped, None), self.separator, self.skipped + 1):
                if len(cells) in (width, named) and not "".join(cells[named:]).strip():
                    yield line, cells[:named]
                elif "".join(cells).strip():
                    found = f"{len(cells)} cell{'s' * (len(cells) != 1)}"
                    raise InputError(
                        f"{self.source.name}:{line}: this row has {found}, but the table has {named} "
                        f"column{'s' * (named != 1)}: {self.separator.join(cells)[:70]!r}"
                    )

    def _check_quotes(self) -> None:
        if self._open_quote:
            raise InputError(f'{self.source.name}:{self._open_quote}: a quote (") opens a cell and is not closed')

    @cached_property
    def _open_quote(self) -> int | None:
        """The line of a quote that is never closed, and so would swallow the rows after it."""
        with self.source.text() as text:
            lines = islice(text, self.skipped, None)
            reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
            while True:
                start = reader.line_num + 1
                try:
                    next(reader)
                except StopIteration:
                    return None
                except csv.Error:
                    if reader.line_num > start:
                        return self.skipped + start

    def place(self, first: int, row: int) -> str:
        """Lines are counted only when one is asked for, and not much further than that."""
        row += first
        if row >= len(self._lines):
            self._lines.clear()
            with suppress(InputError, OSError):  # a later row's fault, or a file that has gone
                for line, _ in islice(self._rows(), 2 * row + 1000):
                    self._lines.append(line)
        return self.source.name + (f":{self._lines[row]}" if row < len(self._lines) else f", row {row + 1}")
