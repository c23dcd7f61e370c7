"""dbt's Jinja, which is never run: it is masked, so that the SQL around it parses and keeps its offsets."""

import re
from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

_TAG = re.compile(r"\{#.*?#\}|\{%[-+]?\s*[a-z].*?%\}|\{\{[-+]?\s*[A-Za-z_('\"].*?\}\}", re.S)
_TEXT_TYPE = re.compile(r"\{\{-?\s*(\w+\.)?type_string\(\)\s*-?\}\}")
_CONDITIONAL = re.compile(r"\{%[-+]?\s*(if|elif|else|endif|for|endfor)\b")
_GIVES_NOTHING = re.compile(r"\{\{[-+]?\s*config\s*\(")


class Masked(NamedTuple):
    """`values` has the ranges of the tags that give text, and `controls` those of tags such as `if` and `for`."""

    code: str
    values: list[range]
    controls: list[range]


def masked(text: str) -> Masked:
    values, controls = [], []

    def mask(tag: re.Match[str]) -> str:
        if _TEXT_TYPE.fullmatch(tag[0]):
            return "text".ljust(len(tag[0]))
        if tag[0][1] == "{" and not _GIVES_NOTHING.match(tag[0]):
            values.append(range(*tag.span()))
            return f"j{sha256(tag[0].encode()).hexdigest()}"[: len(tag[0])].ljust(len(tag[0]), "_")
        controls.extend([range(*tag.span())] * (tag[0][1] == "%"))
        return _blank(tag[0])

    code = _TAG.sub(mask, text.replace("\ufeff", " ", text.startswith("\ufeff")))
    # An `if` and its `else` are seldom SQL one after the other. An `else` with a CASE stays, for that to be found.
    for start, end in _alternatives(text, controls):
        if not re.search(r"\bcase\b", code[start:end], re.I):
            code = code[:start] + _blank(code[start:end]) + code[end:]
    return Masked(code, values, controls)


def _alternatives(text: str, controls: list[range]) -> Iterator[tuple[int, int]]:
    """From each first `elif` or `else` to the end of its block."""
    opened: list[int | None] = []
    for tag in controls:
        word = found[1] if (found := _CONDITIONAL.match(text, tag.start)) else ""
        if word in ("if", "for"):
            opened.append(None)
        elif opened and word in ("elif", "else"):
            opened[-1] = opened[-1] or tag.stop
        elif opened and word and (start := opened.pop()):
            yield start, tag.start


def _blank(text: str) -> str:
    return re.sub(r"[^\r\n]", " ", text)
