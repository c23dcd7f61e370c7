"""How two versions of a rule file differ. The edits alone need neither numpy nor z3."""

from dataclasses import asdict, dataclass, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from kbref.diff import diff
from kbref.errors import missing_extra
from kbref.logic.edits import Edit
from kbref.syntax import wording
from kbref.syntax.document import Document

if TYPE_CHECKING:
    from kbref.analysis.comparison import Comparison
    from kbref.analysis.equivalence import Meanings
    from kbref.data.table import Table
    from kbref.evaluate.target import Target


@dataclass(frozen=True)
class Difference:
    """The edits, and where asked for, what they do to a table's rows and to every possible row."""

    old: Document
    new: Document
    edits: list[Edit]
    on_rows: "Comparison | None" = None
    meanings: "Meanings | None" = None

    @staticmethod
    def of(old: Document, new: Document) -> "Difference":
        return Difference(old, new, diff(old.rules, new.rules, by_ids=True))

    @property
    def conditions(self) -> int:
        return sum(edit.conditions for edit in self.edits)

    def on(self, table: "Table", target: "Target") -> "Difference":
        from kbref.analysis.comparison import compare_versions

        return replace(self, on_rows=compare_versions(self.old, self.new, self.edits, table, target))

    def proved(self, target: "Target", seconds: float) -> "Difference":
        old, new = self.old.plain("diff --logic"), self.new.plain("diff --logic")
        if find_spec("z3") is None:
            raise missing_extra("logic", "--logic")
        from kbref.analysis.comparison import answering
        from kbref.analysis.equivalence import compare

        return replace(self, meanings=compare(*answering(old, new, None, target), seconds))

    def as_json(self) -> dict[str, Any]:
        result: dict[str, Any] = {"edits": list(map(wording.as_json, self.edits)), "conditions": self.conditions}
        if rows := self.on_rows:
            for entry, effect in zip([*result["edits"], result], [*rows.effects, rows.overall], strict=True):
                entry.update(effect.as_json())
            result |= {"actions": actions} if (actions := rows.actions) else {}
        return result | ({"logic": asdict(self.meanings)} if self.meanings else {})
