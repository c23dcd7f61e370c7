"""Changes part of a statement's text, and keeps each comment beside what it is about."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from kbref.logic.words import QUOTED
from kbref.syntax.document import Document
from kbref.syntax.grammar import Statement

# Start, end and the text that takes their place.
Change = tuple[int, int, str]


def within_statement(document: Document, statement: Statement, changes: Sequence[Change]) -> Change:
    """The changes as one. A comment follows the first word of its line, or of the next if it has a line to itself."""
    assert statement.body
    text, code, start, body = document.text, document.code, statement.start, statement.body.start
    trailing = re.compile(r"[ \t]*%[^\r\n]*").match(text, statement.end)
    end = trailing.end() if trailing else statement.end
    pieces = list(text[start:end])
    after, above = defaultdict[int, list[str]](list), defaultdict[int, list[str]](list)
    for found in re.finditer(rf"{QUOTED}|(?P<own>\r?\n[ \t]*)?(?P<comment>[ \t]*%[^\r\n]*)|\r(?=\n)", text[start:end]):
        # Quoted text becomes one piece, since a line break in it ends no line.
        is_quoted = not found["comment"] and found[0] != "\r"
        pieces[found.start() : found.end()] = [found[0] * is_quoted] + [""] * (len(found[0]) - 1)
        if found["comment"]:
            line = start + found.end() if found["own"] else max(body, text.rfind("\n", 0, start + found.start()))
            word = re.compile(r"[^\s+*/,-]").search(code, line, end)
            (above if found["own"] else after)[word.start() - start if word else 0].append(found["comment"])
    dropped, inserted = [], defaultdict[int, str](str)
    for first, last, new in sorted(changes, key=lambda change: change[:2]):
        inserted[first - start] += new
        for at in range(first - start, last - start):
            pieces[at] = ""
            dropped += [] if new else [*above.pop(at, []), *after.pop(at, [])]
    lines, waiting = [""], ""
    for at, piece in enumerate(pieces):
        first_part, *more = _lines(inserted[at] + piece)
        lines[-1] += first_part
        if more:
            lines[-1], waiting = lines[-1] + waiting, ""
            lines += more
        lines[-1:-1] = [" " * (len(lines[-1]) - len(lines[-1].lstrip())) + comment for comment in above[at]]
        waiting += "".join(after[at])
    marked = "".join(f"{comment.strip()} (about a dropped part)\n" for comment in dropped)
    return start, end, marked + "\n".join(lines) + waiting


def _lines(text: str) -> list[str]:
    breaks = [found.start() for found in re.finditer(rf"{QUOTED}|\n", text) if found[0] == "\n"] if "\n" in text else []
    return [text[start + 1 : end] for start, end in pairwise([-1, *breaks, len(text)])]
