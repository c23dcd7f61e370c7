"""Many tests of one long column at once. Testing it for each atom in turn would wait mostly for memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np

from kbref.data.arrays import threads
from kbref.data.table import Table
from kbref.evaluate.bits import Bits, pack
from kbref.logic.conditions import Atom, Compare, OneOf
from kbref.logic.expressions import Cell, Number

# With fewer rows or atoms than this, there is little to gain.
LEAST_ROWS = 50_000
LEAST_ATOMS = 3
# These many numbers stay in a core's cache while they meet every threshold.
STRETCH = 1 << 15
_COMPARISONS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}


def holding(table: Table, atoms: Iterable[Atom]) -> Iterator[tuple[Atom, Bits]]:
    """`pack(atom.holds(...))` for those of the atoms that are quicker together."""
    cuts: dict[str, list[Compare]] = defaultdict(list)
    lists: dict[str, list[OneOf]] = defaultdict(list)
    for atom in atoms:
        if isinstance(atom, Compare) and isinstance(atom.left, Cell) and isinstance(atom.right, Number):
            cuts[atom.left.column].append(atom)
        elif isinstance(atom, OneOf):
            lists[atom.column].append(atom)
    cuts = {name: own for name, own in cuts.items() if len(own) >= LEAST_ATOMS}
    named = {name: {value: None for atom in own for value in atom.values} for name, own in lists.items()}
    lists = {name: own for name, own in lists.items() if len(named[name]) < 2 * len(own)}
    if not cuts and not lists:
        return
    sizes = [*map(len, cuts.values()), *map(len, lists.values())]
    room = iter(np.split(room_for(sum(sizes), len(table)), np.cumsum(sizes)))
    with ThreadPoolExecutor(threads()) as pool:
        jobs = [pool.submit(_compared, table.column(name).numbers(), own, next(room)) for name, own in cuts.items()]
        for (name, listed), found in zip(lists.items(), room, strict=False):
            rows = {value: pack(table.column(name).equals([value])) for value in named[name]}
            for atom, bits in zip(listed, found, strict=True):
                bits[:] = reduce(np.bitwise_or, [rows[value] for value in atom.values])
                yield atom, bits
        for job in jobs:
            yield from job.result()


def room_for(sets: int, rows: int) -> np.ndarray:
    """One large array gets large pages of memory. Many small ones take longer to get than to fill."""
    return np.empty((sets, -(-rows // 64)), np.uint64)


def _compared(numbers: np.ndarray, atoms: Sequence[Compare], found: np.ndarray) -> list[tuple[Atom, Bits]]:
    atoms = sorted(atoms, key=lambda atom: atom.operator)
    operators = [atom.operator for atom in atoms]
    thresholds = np.array([[atom.right.value] for atom in atoms if isinstance(atom.right, Number)], float)
    spans = {one: slice(at := operators.index(one), at + operators.count(one)) for one in set(operators)}
    for start in range(0, len(numbers), STRETCH):
        stretch, words = numbers[start : start + STRETCH], slice(start // 64, (start + STRETCH) // 64)
        holds = np.empty((len(atoms), len(stretch)), bool)
        for operator, span in spans.items():
            _COMPARISONS[operator](stretch, thresholds[span], out=holds[span])
        found[:, words] = pack(holds)
    return list(zip(atoms, found, strict=True))
