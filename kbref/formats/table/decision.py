"""A decision table, whatever kind of file it stands in: its columns, its rows and its hit policy."""

import math
import re
import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

from kbref.errors import InputError, InputWarning, suggestion
from kbref.formats.table.accepted import ANYTHING, Accepted, Edge
from kbref.formats.table.boxes import Box, Measure, Opaque, Subject, box_of, overlap
from kbref.formats.table.spelling import Notation
from kbref.logic.columns import folded
from kbref.logic.conditions import TRUE, All, Condition, Name, atoms, conjunction
from kbref.logic.expressions import Expression, Number
from kbref.logic.words import NUMBER

NULL = "NULL"
# Among the indexes of a row's cells, that of its answer.
ANSWER = -1
# A label, or arithmetic.
Answer = str | Expression
# Under "unique" and "any" the lowest rank answers, and rows of one rank must not both hold, or must agree.
Policy = Literal["first", "last", "unique", "any", "sum"]
_LETTERS = {"u": "unique", "a": "any", "f": "first", "p": "priority", "c": "collect", "r": "rule order"}
_LETTERS |= {"o": "output order", "c+": "collect sum", "c<": "collect min", "c>": "collect max", "c#": "collect count"}


class CellReader(Protocol):
    def test(self, cell: str) -> Condition: ...


@dataclass(frozen=True, eq=False)
class Input:
    """A column of conditions. `about` has what its cells may test."""

    header: str
    reader: CellReader
    notation: Notation
    about: frozenset[Measure]
    is_whole: bool = False


@dataclass(frozen=True)
class Row:
    """`worked_out` has the indexes of its cells that cannot change, as they are formulas or feed one."""

    line: int
    place: str
    cells: tuple[str, ...]
    tests: tuple[Condition, ...]
    answer: Answer
    answer_cell: str
    id: str | None = None
    rank: tuple[float, ...] = ()
    worked_out: frozenset[int] = frozenset()
    note: str = ""

    @cached_property
    def body(self) -> All:
        return conjunction(self.tests)


@dataclass(frozen=True, eq=False)
class Decision:
    """One output of a table. Without a `default`, the labels in the data say what it is.

    `new_input` makes a column for a name, in a table that can gain one. `headers` has all that it has.
    """

    output: str
    policy: Policy
    inputs: tuple[Input, ...]
    rows: tuple[Row, ...]
    default: Answer | None = None
    new_input: Callable[[str], Input] | None = None
    headers: tuple[str, ...] = ()
    is_hemmed_in: bool = False

    @cached_property
    def flags(self) -> frozenset[Hashable]:
        return flags_in(row.body for row in self.rows)

    @cached_property
    def ranked(self) -> list[int]:
        """The rows in an order in which the first that holds answers, down to any that always holds."""
        order = list(range(len(self.rows)))[:: -1 if self.policy == "last" else 1]
        if self.policy in ("unique", "any"):
            first = {row.answer: at for at, row in reversed(list(enumerate(self.rows)))}
            order.sort(key=lambda at: (self.rows[at].rank, first[self.rows[at].answer]))
        ends = [at for at, row in enumerate(order, 1) if self.rows[row].body == TRUE and self.policy != "sum"]
        return order[: min(ends, default=None)]

    @property
    def default_row(self) -> int | None:
        return next((at for at in self.ranked[-1:] if self.rows[at].body == TRUE and self.policy != "sum"), None)

    @property
    def tested(self) -> list[int]:
        return [at for at in self.ranked if at != self.default_row]

    @property
    def otherwise(self) -> Answer | None:
        return self.default if self.default_row is None else self.rows[self.default_row].answer

    def checked(self) -> "Decision":
        """Refuses rows that hold together and disagree, where the hit policy does not say which answers."""
        for at in sorted(set(range(len(self.rows))).difference(self.ranked)):
            if self.rows[at].answer != self.otherwise:
                _warn(f"{self.rows[at].place}: this row is left out, since one that always holds goes before it")
                break
        if self.policy not in ("unique", "any"):
            return self
        whole = {measure for own in self.inputs if own.is_whole for measure in own.about}
        boxes = [_on_whole_numbers(box_of(row.body, self.flags), whole) for row in self.rows]
        index, doubts = Overlaps(boxes), []
        for at, row in enumerate(self.rows):
            for other in index.of(boxes[at]):
                earlier = self.rows[other]
                if other >= at or earlier.rank != row.rank:
                    continue
                both = f"{row.place}: this row and that of line {earlier.line}"
                if earlier.answer == row.answer:
                    doubts += [f"{both} overlap, which the hit policy unique forbids"] * (self.policy == "unique")
                elif any(isinstance(subject, Opaque) for subject in overlap(boxes[at], boxes[other]) or ()):
                    doubts.append(f"{both} are taken never to hold together, as they give different answers")
                else:
                    raise InputError(
                        f"{both} can hold together and give different answers, and the table does not say which "
                        "wins; narrow one of them, or have the first row that holds answer"
                    )
        for doubt in doubts[:1]:
            _warn(doubt)
        return self


class Overlaps:
    """Finds the boxes that share a row with another, by testing each distinct cell once."""

    def __init__(self, boxes: Sequence[Box]) -> None:
        self._count = len(boxes)
        self._holders: dict[Subject, dict[Accepted, int]] = {}
        self._apart: dict[tuple[Subject, Accepted], int] = {}
        for at, box in enumerate(boxes):
            for subject, accepted in box.items():
                own = self._holders.setdefault(subject, {})
                own[accepted] = own.get(accepted, 0) | 1 << at

    def of(self, box: Box) -> list[int]:
        apart = 0
        for cell in box.items():
            if cell not in self._apart:
                others = self._holders.get(cell[0], {}).items()
                self._apart[cell] = sum(rows for accepted, rows in others if not accepted & cell[1])
            apart |= self._apart[cell]
        return [at for at in range(self._count) if not apart >> at & 1]


class Source(NamedTuple):
    """A decision before its cells are read. `names` has what the user or another table may call it."""

    title: str
    names: tuple[str, ...]
    variables: tuple[str, ...]  # under which other tables read it
    reads: tuple[str, ...]  # the text of its inputs, and the names of the decisions that it requires
    read: Callable[[], Decision | Expression]


def chosen(sources: Sequence[Source], file: str, rule: str | None, target: str | None) -> Source:
    """The one that `rule` names, or else the label column does, or else the only one that no other reads."""
    if not sources:
        raise InputError(f"{file} holds no decision table")

    def called(name: str) -> list[Source]:
        return [source for source in sources if folded(name) in map(folded, (source.title, *source.names))]

    if rule is not None and not called(rule):
        hint = suggestion(rule, (source.title for source in sources))
        raise InputError(f"{file} has no decision {rule!r}{hint or f'; it has {_titles(sources)}'}")
    found = called(rule) if rule is not None else list(sources)
    found = [source for source in found if target and source in called(target)] or found
    read = {folded(name) for source in sources for name in source.reads}
    found = [source for source in found if read.isdisjoint(map(folded, (*source.variables, *source.names)))] or found
    if len(found) > 1:
        raise InputError(f"{file} decides several things; choose with --rule among {_titles(found)}")
    return found[0]


def hit_policy(text: str) -> str | None:
    """DMN's name for it in lower case, from that name or its letter."""
    words = " ".join(re.findall(r"[a-z]+|[+<>#]", text.lower()))
    words = {"collect +": "c+", "collect <": "c<", "collect >": "c>", "collect #": "c#"}.get(words, words)
    return words if words in _LETTERS.values() else _LETTERS.get(words.replace(" ", ""))


def under_policy(decision: Decision, stated: str, place: str) -> Decision:
    """`stated` is one of DMN's hit policies. Under "priority" the rows come with their ranks."""
    rows = decision.rows
    if stated in ("collect", "rule order", "output order"):
        raise InputError(
            f"{place}: the hit policy {stated!r} gives a list, and rules give one answer; "
            "kbref reads unique, first, any, priority, and collect with sum, min, max or count"
        )
    if stated.startswith("collect"):
        for row in rows if stated != "collect count" else ():
            if not isinstance(amount(row.answer), Expression if stated == "collect sum" else Number):
                raise InputError(f"{row.place}: under the hit policy {stated!r}, each answer must be a number")
        if stated in ("collect sum", "collect count") and decision.default not in (None, NULL, "0"):
            raise InputError(f"{place}: a sum with a default other than 0 cannot be read")
    if stated == "collect count":
        if len({row.answer for row in rows}) < len(rows):
            raise InputError(
                f"{place}: rows share an answer, and engines differ on whether 'collect count' counts it once"
            )
        rows = tuple(replace(row, answer="1", worked_out=row.worked_out | {ANSWER}) for row in rows)
    if stated in ("collect min", "collect max"):
        rows = tuple(replace(row, rank=(float(str(row.answer)) * (-1 if "max" in stated else 1),)) for row in rows)
    policies: dict[str, Policy] = {"first": "first", "unique": "unique", "collect sum": "sum", "collect count": "sum"}
    return replace(decision, policy=policies.get(stated, "any"), rows=rows).checked()


def priority(answers: Sequence[Answer], allowed: Sequence[Sequence[str]]) -> tuple[float, ...]:
    """A row's rank: the places of its outputs in their lists of values, from the left, for those that have one."""
    if not any(allowed):
        raise InputError(
            "the hit policy 'priority' needs the list of an output's values, from the highest priority down"
        )
    for answer, values in zip(answers, allowed, strict=True):
        if values and answer not in values:
            raise InputError(f"{str(answer)!r} has no priority, as it is not among {', '.join(values)}")
    return tuple(values.index(answer) for answer, values in zip(answers, allowed, strict=True) if values)


def amount(answer: Answer) -> Expression | None:
    if isinstance(answer, Expression):
        return answer
    return Number(float(answer)) if re.fullmatch(rf"[+-]?{NUMBER}", answer) and math.isfinite(float(answer)) else None


def flags_in(conditions: Iterable[Condition]) -> frozenset[Hashable]:
    return frozenset(folded(atom.name) for one in conditions for atom in atoms(one) if isinstance(atom, Name))


def _on_whole_numbers(box: Box, whole: Set[Measure]) -> Box:
    """There `< 5` and `> 4` share no value."""

    def rounded(accepted: Accepted) -> Accepted:
        edges = [Edge(math.ceil(edge.at), edge.bound, edge.is_after) for edge in accepted.edges]
        return replace(accepted, edges=tuple(edge for edge in dict.fromkeys(edges) if edges.count(edge) % 2)) & ANYTHING

    return {subject: rounded(accepted) if subject in whole else accepted for subject, accepted in box.items()}


def _titles(sources: Iterable[Source]) -> str:
    return ", ".join(repr(source.title) for source in sources)


def _warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=3)
