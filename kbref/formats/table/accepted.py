"""The set of values that one cell accepts."""

import math
import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from kbref.logic.expressions import Number
from kbref.logic.words import format_number


@dataclass(frozen=True)
class Edge:
    """A place on the number line: just before `bound`, or just after it. `at` is the first number above."""

    at: float
    bound: Number = field(compare=False)
    is_after: bool = field(compare=False)

    @staticmethod
    def of(bound: Number, is_after: bool) -> "Edge":
        if (day := bound.whole_day) is not None:
            return Edge(day + is_after, bound, is_after)
        return Edge(math.nextafter(bound.value, math.inf) if is_after else bound.value, bound, is_after)

    @property
    def text(self) -> str:
        return self.bound.label or format_number(self.bound.value)


@dataclass(frozen=True)
class Word:
    """A value that is no number. The key of the yes in a yes/no column is True."""

    key: str | bool
    text: str = field(compare=False)


YES = Word(True, "true")


@dataclass(frozen=True)
class Accepted:
    """`rest` holds for the lowest numbers and for unnamed words. Each edge flips it, and so does being in `words`."""

    rest: bool = False
    edges: tuple[Edge, ...] = ()
    words: tuple[Word, ...] = ()
    missing: bool = False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Accepted) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def _key(self) -> Hashable:
        return self.rest, self.edges, frozenset(self.words), self.missing

    def __bool__(self) -> bool:
        return bool(self.rest or self.edges or self.words or self.missing)

    def __and__(self, other: "Accepted") -> "Accepted":
        return self._joined(other, operator.and_)

    def __or__(self, other: "Accepted") -> "Accepted":
        return self._joined(other, operator.or_)

    def __invert__(self) -> "Accepted":
        return Accepted(not self.rest, self.edges, self.words, not self.missing)

    def with_missing(self, missing: bool) -> "Accepted":
        return Accepted(self.rest, self.edges, self.words, missing)

    @property
    def spans(self) -> list[tuple[Edge | None, Edge | None]]:
        """The stretches of numbers. None is an open end."""
        ends = [*[None] * self.rest, *self.edges, None]
        return list(zip(ends[::2], ends[1::2], strict=False))

    @property
    def is_list(self) -> bool:
        """Whether it names single values, be they the ones that it accepts or the ones that it does not."""
        return len(self.edges) % 2 == 0 and all(map(is_point, self.edges[::2], self.edges[1::2]))

    @property
    def values(self) -> list[str]:
        """Those of a list."""
        return [*(word.text for word in self.words), *(edge.text for edge in self.edges[::2])]

    def _joined(self, other: "Accepted", join: Callable[[bool, bool], bool]) -> "Accepted":
        rest = inside = join(self.rest, other.rest)
        sides, edges = [self.rest, other.rest], []
        ours, theirs = ({edge.at: edge for edge in own.edges} for own in (self, other))
        for at, edge in sorted((theirs | ours).items()):
            sides = [sides[0] != (at in ours), sides[1] != (at in theirs)]
            if join(*sides) != inside:
                edges.append(edge)
                inside = not inside
        words = [
            word
            for word in dict.fromkeys(self.words + other.words)
            if join(self.rest != (word in self.words), other.rest != (word in other.words)) != rest
        ]
        return Accepted(rest, tuple(edges), tuple(words), join(self.missing, other.missing))


NOTHING, ANYTHING = Accepted(), ~Accepted()
HOLDS, FAILS = Accepted(words=(YES,)), Accepted(True, words=(YES,))


def is_point(low: Edge | None, high: Edge | None) -> bool:
    return bool(low and high and low.text == high.text)
