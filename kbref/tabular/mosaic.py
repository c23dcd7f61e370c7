"""New rows whose every cell, and every letter of a sequence, is taken from some real row."""

from typing import Any, final

import numpy as np

from kbref.data.column import Column
from kbref.data.frames import column_from_values
from kbref.data.table import Table
from kbref.evaluate.evaluation import Evaluation
from kbref.logic.conditions import Atom, Letter, letters_between
from kbref.logic.gates import Literal
from kbref.logic.rules import RuleBase
from kbref.tabular.rows import rearranged

MOST_ROWS_REMEMBERED = 100_000_000


@final
class Mosaic:
    """Builds new rows from `donors`, an array of (new rows, slots) that says which real row fills each slot.

    There is a slot for each column, then one for each letter. The sequence column's slot gives the length.
    """

    def __init__(self, real: Evaluation) -> None:
        self.real = real
        self._suitable: dict[Literal, np.ndarray] = {}
        table, sequence = real.facts.table, real.rules.sequence
        self.sequence = sequence and table.find(sequence[0])
        self._letters = np.empty((len(table), 0), "U1")
        if self.sequence:
            column = table.column(self.sequence)
            cells = column.cells().to_pylist()
            texts = np.array(["" if gap else cell.strip() for cell, gap in zip(cells, column.missing(), strict=True)])
            self._letters = texts.view("U1").reshape(len(table), -1)
        self.slots = len(table.names) + self._letters.shape[1]

    def slot(self, column: str) -> int:
        table = self.real.facts.table
        return table.names.index(table.column(column).name)

    def slots_of(self, atom: Atom) -> list[int]:
        rules = self.real.rules
        if isinstance(atom, Letter) and rules.sequence:
            return [len(self.real.facts.table.names) + letters_between(rules.sequence[1], atom.position)]
        slots = [self.slot(name) for name in rules.columns_of(atom)]
        # A named value may read any of the letters.
        reads_letters = self.sequence and atom.measures and self.slot(self.sequence) in slots
        return [*slots, *range(len(self.real.facts.table.names), self.slots)] if reads_letters else slots

    def redraw(self, donors: np.ndarray, rows: np.ndarray, literal: Literal, random: np.random.Generator) -> None:
        """Gives these rows the cells of real rows on which the literal holds, if there are any."""
        if (suitable := self._suitable.get(literal)) is None:
            suitable = np.flatnonzero(self.real.rows(literal)).astype(np.min_scalar_type(self.real.facts.rows))
            if len(self._suitable) * self.real.facts.rows < MOST_ROWS_REMEMBERED:
                self._suitable[literal] = suitable
        if len(suitable):
            donors[rows[:, None], self.slots_of(literal.atom)] = random.choice(suitable, (len(rows), 1))

    def evaluate(self, donors: np.ndarray, rules: RuleBase | None = None) -> Evaluation:
        """`rules` may be some of the real ones."""
        real = self.real.facts.table

        def make(name: str) -> Column:
            if name == self.sequence:
                return column_from_values(name, self._sequences(donors))
            return real.column(name).take(donors[:, self.slot(name)])

        return Evaluation.of(
            rules or self.real.rules, Table({name: name for name in real.names}, real.source, len(donors), make)
        )

    def rows(self, original: Any, donors: np.ndarray, without: str | None = None) -> Any:
        """In the container of `original`, the rows that `real` was made from."""
        names = enumerate(self.real.facts.table.names)
        picks = {at: self._sequences(donors) if name == self.sequence else donors[:, at] for at, name in names}
        return rearranged(original, {at: pick for at, pick in picks.items() if not without or at != self.slot(without)})

    def _sequences(self, donors: np.ndarray) -> list[Any]:
        width = self._letters.shape[1]
        own = self._letters[donors[:, self.slot(str(self.sequence))]]
        taken = self._letters[donors[:, self.slots - width :], np.arange(width)]
        letters = np.ascontiguousarray(np.where((own != "") & (taken != ""), taken, own))
        return [text or None for text in letters.view(f"U{width}")[:, 0].tolist()]
