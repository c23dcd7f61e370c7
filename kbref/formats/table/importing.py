"""A decision table as a rule file."""

from collections.abc import Sequence
from pathlib import Path

from kbref.data.source import InputFile, ReadOptions
from kbref.errors import InputError
from kbref.formats.shared.purpose import Purpose
from kbref.formats.table.native import ExportedFile, opened


def read(path: Path, purpose: Purpose, options: ReadOptions, conditions: Sequence[str] | None, rule: str | None) -> str:
    """`conditions` names the columns that are tested, where the table leaves that open."""
    found = opened(InputFile.at(path, options), purpose.reading(rule, conditions))
    if isinstance(found, ExportedFile) and options.decimal == ",":
        raise InputError(f"{path} is an exported table, whose numbers have a decimal point; leave out --decimal")
    return found.as_rules
