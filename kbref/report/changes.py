"""Each changed rule, before and after, with the edits that change it."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

from kbref.logic.edits import Edit, edited_rules, edited_values
from kbref.syntax.document import Document
from kbref.syntax.printer import format_definition, format_rule
from kbref.syntax.wording import sides, summary

# Runs of text, and whether each differs from the other side.
Marked = list[tuple[str, bool]]
# A neck, or words up to a comma, a bracket, a neck or the closing full stop.
_WORD = r'(?:"[^"]*"|(?!::?[-=] |\.$)[^\s,()"])+'
_PART = re.compile(rf"(::?[-=](?= )|{_WORD}(?: {_WORD})*)", re.MULTILINE)


class RuleChange(NamedTuple):
    """`edits` has each one's index and summary. `line` is where the old file has the rule."""

    head: str
    line: int | None
    before: Marked
    after: Marked
    edits: list[tuple[int, str]]


def changes(old: Document, edits: Sequence[Edit]) -> list[RuleChange]:
    def rule_of(index: int) -> object:
        edit = edits[index]
        return edit.head if edit.rewrite else index if edit.index is None else (edit.head, edit.index)

    found = []
    for _, run in groupby(range(len(edits)), key=rule_of):
        own = {index: edits[index] for index in run}
        first = edits[min(own)]
        (before, after), line = sides(first), None
        if first.index is not None:
            line = old.line(old.rule_statements[first.head][first.index])
            changed = edited_rules(old.rules.concepts[first.head], list(own.values()))[first.index]
            after = format_rule(changed) if changed else ""
        elif first.rewrite and first.rewrite.before:
            line = old.line(old.value_statements[first.head])
            value = edited_values(old.rules, own.values())[first.head]
            before, after = (format_definition(side) if side else "" for side in (first.rewrite.before, value))
        summaries = [(index, summary(edit)) for index, edit in own.items()]
        found.append(RuleChange(first.head, line, *_marked(before, after), summaries))
    return found


def _marked(before: str, after: str) -> tuple[Marked, Marked]:
    """Whole conditions are compared, since parts of two would match by chance."""
    if not (before and after):
        return [(before, True)] * bool(before), [(after, True)] * bool(after)
    old, new = (_PART.split(text) for text in (before, after))
    blocks = SequenceMatcher(None, old[1::2], new[1::2], autojunk=False).get_matching_blocks()

    def runs(side: int, pieces: list[str]) -> Marked:
        same = {block[side] + offset for block in blocks for offset in range(block.size)}
        return [(piece, at % 2 == 1 and at // 2 not in same) for at, piece in enumerate(pieces) if piece]

    return runs(0, old), runs(1, new)
