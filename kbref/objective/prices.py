"""How much evidence an edit needs: the log of the number of edits like it, in nats."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kbref.data.dataset import Dataset
from kbref.logic.canonical import subject
from kbref.logic.conditions import Atom, Compare, Condition, Letter, OneOf, as_cut, atoms, unsigned
from kbref.logic.edits import Edit
from kbref.logic.expressions import Cell
from kbref.logic.rules import RuleBase
from kbref.settings import tuning


@dataclass(frozen=True, eq=False)
class Prices:
    """`doubt` is the factor by which gains overstate their evidence, where the rules are little better than chance."""

    original: RuleBase
    dataset: Dataset
    doubt: float = 1.0

    @cached_property
    def place(self) -> float:
        """Picking where to edit."""
        return math.log(self.original.size + tuning().evidence.spare_places)

    @cached_property
    def column(self) -> float:
        """Picking a column, a concept or a position."""
        choices = len(self.dataset.usable) + len(self.original.concepts)
        if self.original.sequence:
            choices += int(self.dataset.table.column(self.original.sequence[0]).lengths().max())
        return math.log(choices + 1)

    def detail(self, atom: Atom) -> float:
        """Picking the rest of a condition once its column is known."""
        prices = tuning().evidence
        if isinstance(atom, Compare):
            is_flag = isinstance(atom.left, Cell) and self.dataset.table.column(atom.left.column).type.kind == "yes/no"
            return prices.sign_price if is_flag else prices.threshold_price
        if isinstance(atom, OneOf):
            return prices.sign_price + prices.value_price + prices.further_value_price * (len(atom.values) - 1)
        return prices.sign_price + prices.value_price * isinstance(atom, Letter)

    def of(self, edit: Edit) -> float:
        prices, price = tuning().evidence, self.place
        present = {subject(atom) for member in edit.removed for atom in atoms(member)}
        for atom in edit.new_atoms:
            price += self.detail(atom) / 2 if subject(atom) in present else self.column + self.detail(atom)
        if edit.kind == "change_points":
            price += prices.points_price * len(edit.added)
        if edit.kind == "change_condition":
            price += prices.reversal_price if _reverses(edit.removed[0], edit.added[0]) else prices.sign_price
        return price + prices.count_price * (edit.kind == "change_count")

    def hurdle(self, price: float | np.ndarray, spread: float | np.ndarray) -> np.ndarray:
        """The gain that an edit must beat: its price, and more standard errors (`spread`) the higher that is.

        A negative price, as for undoing an edit, gives the loss that may be borne.
        """
        settings, cost = tuning().evidence, np.abs(price)
        # The best of exp(cost) blind edits is about this many standard errors up.
        luck = np.sqrt(2 * np.minimum(cost, 1e6))
        errors = (settings.base_errors + settings.share_of_luck * luck) * np.minimum(
            1, cost / settings.whole_edit_price
        )
        if self.dataset.actions:
            in_doubt = tuning().policies.share_of_luck * luck * spread
        else:
            in_doubt = np.minimum(self.doubt * cost, settings.share_of_luck_in_doubt * luck * spread)
        return np.sign(price) * np.maximum(np.maximum(cost, in_doubt), errors * spread)


def _reverses(old: Condition, new: Condition) -> bool:
    cut, new_cut = as_cut(old), as_cut(new)
    return cut[1][0] != new_cut[1][0] if cut and new_cut else unsigned(old)[1] != unsigned(new)[1]
