"""Which concepts, rules and named values a drawing shows, and which it folds."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from kbref.analysis.layers import resting_on
from kbref.draw.cards import Item, marked_value
from kbref.draw.marks import Mark, MarkedRule, marked_rules
from kbref.errors import InputError, suggestion
from kbref.logic.rules import RuleBase

MOST_RULES = 300
MOST_BOXES = 300
MOST_ITEMS = 100
# Past this many rules, a comparison folds what did not change.
FEW_RULES = 40
Row = TypeVar("Row", MarkedRule, Item)


@dataclass(frozen=True)
class Box:
    """A concept, or a named `value` with its `items`.

    `hides_changes` says that something changed in or under the `folded` rules or items.
    """

    head: str
    mark: Mark
    rules: Sequence[MarkedRule]
    folded: int
    hides_changes: bool
    value: Item | None = None
    items: Sequence[Item] = ()


def boxes(new: RuleBase, old: RuleBase, focus: str | None, depth: int | None) -> dict[str, Box]:
    """Opens concepts from the answers downwards, those with changes first, until the drawing is full."""
    values = {
        name: marked_value(old.definitions.get(name), new.definitions.get(name))
        for name in {**new.definitions, **old.definitions}
        if name not in new.concepts
    }
    marked = {
        head: marked_rules(old.concepts.get(head, ()), new.concepts.get(head, ()))
        for head in {**new.concepts, **old.concepts}
        if head not in values
    }
    known = {*marked, *values}
    if focus is not None and focus not in known:
        raise InputError(f"--focus: no rule has the head {focus!r}{suggestion(focus, sorted(known))}")
    edited = {head for head, rules in marked.items() if any(rule.mark is not Mark.SAME for rule in rules)}
    edited |= {name for name, value in values.items() if value.touched}
    affected = resting_on(new, edited) | resting_on(old, edited)

    def matters(row: MarkedRule | Item) -> bool:
        return row.touched or not affected.isdisjoint(row.names)

    def chosen(rows: Sequence[Row], level: int, most: int, only_changes: bool) -> tuple[list[Row], bool]:
        wanted = [row for row in rows if matters(row) or not only_changes] if level <= (depth or level) else []
        kept = set(map(id, sorted(wanted, key=lambda row: (not row.touched, not matters(row)))[:most]))
        return [row for row in rows if id(row) in kept], any(matters(row) for row in rows if id(row) not in kept)

    gone = [head for head in _tops(old) if head not in new.rests_on]
    tops = list(dict.fromkeys([*_tops(new), *gone])) if focus is None else [focus]
    tops.sort(key=lambda head: head not in affected)
    in_view = sum(len(marked.get(head, ())) for head in new.beneath(tops))
    only_changes = depth is None and not affected.isdisjoint(tops[:1]) and in_view > FEW_RULES
    waiting = deque((head, 1) for head in tops[: MOST_BOXES // 2])
    seen = {head for head, _ in waiting}
    found, room = {}, MOST_RULES
    while waiting:
        head, level = waiting.popleft()
        mark = Mark.CHANGED if head in edited else Mark.SAME
        mark = Mark.ADDED if head not in old.rests_on else Mark.DROPPED if head not in new.rests_on else mark
        if value := values.get(head):
            items, hides_changes = chosen(value.rows, level, min(room, MOST_ITEMS), False)
            box = Box(head, mark, (), len(value.rows) - len(items), hides_changes, value, items)
        else:
            rules, hides_changes = chosen(marked[head], level, room, only_changes)
            box = Box(head, mark, rules, len(marked[head]) - len(rules), hides_changes)
        found[head] = box
        room -= len(box.rules) + len(box.items)
        named = [name for row in box.rules or box.items for name in row.names]
        parts = dict.fromkeys(name for name in named if name in known and name not in seen)
        for name in sorted(parts, key=lambda name: name not in affected)[: MOST_BOXES - len(seen)]:
            seen.add(name)
            waiting.append((name, level + 1))
    return found


def _tops(rules: RuleBase) -> list[str]:
    """What gives an answer or a risk, and what nothing uses."""
    used = {part for parts in rules.rests_on.values() for part in parts}
    unused = (name for name in rules.definitions if name not in used)
    return [*rules.answer_heads, *rules.scores.values(), *filter(None, [rules.estimate]), *rules.roots, *unused]
