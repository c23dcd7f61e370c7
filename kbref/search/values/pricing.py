"""How much evidence the edits to a value need: the log of the number of edits like each."""

from collections.abc import Hashable, Sequence

from kbref.logic.canonical import subject
from kbref.logic.conditions import as_cut, atoms
from kbref.logic.edits import Edit
from kbref.logic.expressions import Number
from kbref.logic.rewrites import Step, expression_of, part_at
from kbref.logic.values import Branch, Cases
from kbref.objective.prices import Prices
from kbref.settings import tuning


def price_of(edits: Sequence[Edit], prices: Prices, least: float) -> float:
    """Each edit costs at least `least`, unless it only repeats another's change to the same number."""
    total, changes = 0.0, set()
    for edit in edits:
        change, price = _change_of_number(edit), _price(edit, prices)
        # What is over the least price still tells the simpler of two edits.
        total += tuning().values.tie_price if change in changes else max(price, least + price / 2)
        changes.update([change] * (change is not None))
    return total


def _change_of_number(edit: Edit) -> Hashable:
    """The new number itself, which tied places share."""
    if edit.kind == "move_threshold":
        return (cut := as_cut(edit.added[0])) and id(cut[2])
    steps = edit.rewrite.steps if edit.rewrite else ()
    return id(steps[0].new) if len(steps) == 1 and isinstance(steps[0].new, Number) else None


def _price(edit: Edit, prices: Prices) -> float:
    settings, evidence = tuning().values, tuning().evidence
    if edit.kind == "move_threshold":
        return prices.place + evidence.threshold_price
    if not (edit.rewrite and edit.rewrite.before):
        return prices.of(edit)
    whole, steps = edit.rewrite.before.expression, edit.rewrite.steps
    if all(step.new is None for step in steps):
        # Dropping a tier is moving its cut onto the next one.
        is_tier = isinstance(steps[0].old, Branch) and as_cut(edit.removed[0])
        return prices.place + evidence.sign_price + evidence.threshold_price * bool(is_tier)
    if edit.kind == "change_points":
        is_else = any(_is_else(part_at(whole, step.path[:-1]), step) for step in steps if step.path)
        further = settings.further_number_price * (len(steps) - 1)
        return prices.place + settings.number_price + further + settings.odd_place_price * is_else
    (step,) = steps
    tested = {subject(atom) for test in edit.removed for atom in atoms(test)}
    if isinstance(step.new, Branch) and isinstance(cases := part_at(whole, step.path), Cases):
        tested |= {subject(atom) for test, _ in cases.tested for atom in atoms(test)}
    price, known = prices.place, len(tested)
    for atom in edit.new_atoms:
        price += prices.detail(atom) + prices.column * (subject(atom) not in tested)
        tested.add(subject(atom))
    if isinstance(step.new, Branch) and step.old:
        return max(price, prices.place + evidence.threshold_price) + settings.narrowing_price * (len(tested) > known)
    old, new = (list(expression_of(part).parts()) if part else [] for part in (step.old, step.new))
    names, numbers = (
        [part for part in new if not part.operands and bool(part.reads) is reads] for reads in (True, False)
    )
    price += prices.column * sum(name not in old for name in names)
    return price + settings.number_price * sum(bool(number != Number(0.0)) for number in numbers if number not in old)


def _is_else(outer: object, step: Step) -> bool:
    return isinstance(outer, Cases) and outer.otherwise is step.old
