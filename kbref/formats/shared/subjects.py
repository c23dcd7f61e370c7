"""The tests of one column or value as diagrams that know what follows from what: `x < 3` is never `x >= 5`."""

import re
from collections.abc import Sequence
from math import isfinite
from typing import Any

from kbref.formats.shared.diagrams import Diagrams
from kbref.logic.matching import may_overlap
from kbref.logic.scalars import CODE, PLAIN_NUMBER, days_of, loose
from kbref.logic.words import DATE

# A way and a bound. That of "<" and ">" is (the number, negated for "<"; whether it is strict), that of "is" is
# (the value, whether it is to hold), and that of any other says whether it is to hold.
Test = tuple[str, Any]
# Just below a number, or just above it.
Edge = tuple[float, bool]


def subject_diagrams(diagrams: Diagrams, tests: Sequence[Test]) -> dict[Test, int]:
    def both(first: int, second: int, is_second: bool = True) -> int:
        return diagrams.choice(first, second if is_second else diagrams.choice(second, 0, 1), 0)

    known = diagrams.variable()
    cuts = {
        (way, bound): bound if way == ">" else (-bound[0], not bound[1]) for way, bound in tests if way in ("<", ">")
    }
    values = list(dict.fromkeys(bound[0] for way, bound in tests if way == "is"))
    points = {value: ends for value in values if cuts and (ends := _ends(value))}
    above, previous = dict[Edge, int](), 1
    for edge in sorted({*cuts.values(), *(end for ends in points.values() for end in ends)}):
        above[edge] = previous = both(previous, diagrams.variable())
    equal = {value: both(above[low], above[high], False) for value, (low, high) in points.items()}
    words = [value for value in values if value not in points]
    texts = list(map(str, words))
    are_apart, none_yet = len(set(map(loose, texts))) == len(texts) and not may_overlap(texts), 1
    for word in words:
        equal[word] = both(none_yet, own := diagrams.variable())
        none_yet = both(none_yet, own, False) if are_apart else 1
    others = {way: diagrams.variable() for way, _ in tests}
    found = {}
    for way, bound in tests:
        if way == "Missing":
            found[way, bound] = both(1, known, not bound)
        elif way == "is":
            found[way, bound] = both(known, equal[bound[0]], bound[1])
        elif (way, bound) in cuts:
            found[way, bound] = both(known, above[cuts[way, bound]], way == ">")
        else:
            found[way, bound] = both(known, others[way], bound is not False)
    return found


def _ends(value: str | float) -> tuple[Edge, Edge] | None:
    """Of a value in a column that is also compared, and so holds numbers or dates."""
    if isinstance(value, str) and re.fullmatch(DATE, value):
        return ((day, False), (day + 1, False)) if isfinite(day := days_of(value)) else None
    if isinstance(value, str) and (not re.fullmatch(PLAIN_NUMBER, value) or re.fullmatch(CODE, value)):
        return None
    return (float(value), False), (float(value), True)
