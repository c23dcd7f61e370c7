"""A SQL file as RULES."""

from collections.abc import Sequence

from kbref.errors import InputError
from kbref.formats.shared.purpose import Purpose
from kbref.formats.sql.importing import import_sql
from kbref.logic.edits import Edit
from kbref.logic.rules import RuleBase
from kbref.syntax.native import NativeFile, Reading


class SqlFile(NativeFile):
    def holds(self, edit: Edit) -> bool:
        return True

    def patched(self, edits: Sequence[Edit], revised: RuleBase) -> bytes:
        raise InputError("SQL takes no edits in place")


def read(file: str, content: bytes, reading: Reading) -> SqlFile:
    text = content.decode("utf-8-sig")
    return SqlFile(
        file, content, reading, text, import_sql(text, Purpose.read(reading), reading.dialect or "duckdb"), {}
    )
