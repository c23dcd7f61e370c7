"""What all files of decision tables share as an owner's own file."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from kbref.formats.table.decision import Decision
from kbref.formats.table.revising import Changes, Reviser
from kbref.formats.table.translation import Translation
from kbref.logic.conditions import TRUE
from kbref.logic.edits import Edit
from kbref.logic.rules import RuleBase
from kbref.syntax.document import Document
from kbref.syntax.native import NativeFile


@dataclass(frozen=True, eq=False)
class TableFile(NativeFile):
    translation: Translation = field(repr=False)

    def holds(self, edit: Edit) -> bool:
        return not (edit.before or edit.after or edit.rewrite) or self._reviser.holds(edit)

    def patched(self, edits: Sequence[Edit], revised: RuleBase) -> bytes:
        return self.changed(self._reviser.changes(edits, revised.column_types))

    @property
    def shown(self) -> list[str]:
        """Each cell behind its header, since a row alone does not say what it tests."""
        lines = []
        for decision in dict.fromkeys([self.translation.decision, *self.translation.values.values()]):
            for row in decision.rows:
                cells = zip(decision.inputs, row.cells, row.tests, strict=True)
                tests = " | ".join(f"{column.header}: {cell}" for column, cell, test in cells if test != TRUE)
                lines.append(" ".join(f"{tests or 'otherwise'} -> {row.answer_cell}".split()))
        return lines

    @abstractmethod
    def changed(self, changes: Mapping[Decision, Changes]) -> bytes: ...

    @cached_property
    def _reviser(self) -> Reviser:
        return Reviser(self.translation, Document.parse(self.as_rules).rules)
