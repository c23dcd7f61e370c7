"""dbt's Jinja, which is never run: it is masked, so that the SQL around it parses and keeps its offsets."""

import re
from hashlib import sha256
from typing import NamedTuple

_TAG = re.compile(r"\{#.*?#\}|\{%[-+]?\s*[a-z].*?%\}|\{\{[-+]?\s*[A-Za-z_('\"].*?\}\}", re.S)
_GIVES_NOTHING = re.compile(r"\{\{[-+]?\s*config\s*\(")


class Masked(NamedTuple):
    """`values` has the ranges of the tags that give text, and `controls` those of tags such as `if` and `for`."""

    code: str
    values: list[range]
    controls: list[range]


def masked(text: str) -> Masked:
    values, controls = [], []

    def mask(tag: re.Match[str]) -> str:
        if tag[0][1] == "{" and not _GIVES_NOTHING.match(tag[0]):
            values.append(range(*tag.span()))
            return f"j{sha256(tag[0].encode()).hexdigest()}"[: len(tag[0])].ljust(len(tag[0]), "_")
        controls.extend([range(*tag.span())] * (tag[0][1] == "%"))
        return re.sub(r"[^\r\n]", " ", tag[0])

    return Masked(_TAG.sub(mask, text.replace("\ufeff", " ", text.startswith("\ufeff"))), values, controls)
