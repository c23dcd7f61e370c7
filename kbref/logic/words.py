"""The spellings that the parser and the printer share."""

import re

# `\w` leaves out the combining marks that many scripts write inside words.
NAME_PART = r"[\w\u0300-\u036f\u0483-\u1cff\u1dc0-\u1dff\u200c\u200d\u3099\u309a]"
NAME = rf"[^\W\d]{NAME_PART}*+(?:-+{NAME_PART}+)*+"
NUMBER = r"(?>(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"
INFINITY = "(?i:inf|infinity)"
QUOTED = r"""(?:"(?:[^"]|"")*+"|'(?:[^']|'')*+')"""
DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
STRENGTH = rf"[+-]?{NUMBER}\s*::(?!-)"
BARE_ID = r"[\w./#+-]+"
KEYWORDS = frozenset(["not", "of", "in", "true", "false", "missing", "abs", "col"])
_BARE_NAME = re.compile(NAME)
_BARE_NUMBER = re.compile(rf"-?{NUMBER}")


def format_name(name: str) -> str:
    if _BARE_NAME.fullmatch(name) and name not in KEYWORDS:
        return name
    return quoted(name)


def quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def format_value(value: str) -> str:
    return value if _BARE_NUMBER.fullmatch(value) else format_name(value)


def format_id(text: str) -> str:
    return f"[{text if re.fullmatch(BARE_ID, text) else quoted(text)}]"


def format_number(value: float) -> str:
    return str(int(value)) if abs(value) < 1e15 and value == int(value) else repr(float(value))


def unquoted(text: str) -> str:
    return text[1:-1].replace(text[0] * 2, text[0]) if text[0] in "\"'" else text
