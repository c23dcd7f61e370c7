"""Random three-layer theories over random columns.

A theory is built in blocks of about 20 rules under one top concept. The first block carries most of
the answer and holds the faults; further blocks are ever narrower, like the long tail of a real rule
base. (Spread evenly over thousands of rules, no single fault could change 2% of the answers.)

Nothing here imports kbref, so the evaluator below is a second opinion on the product's.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.random import Generator

TOP = "flagged"
CHUNK_ROWS = 50_000
LEVELS = ("amber", "blue", "coral", "green", "ivory", "lilac", "olive", "red")
COMPARISONS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}


@dataclass(frozen=True)
class Condition:
    """`name` is a column or a concept; `test` is a comparison, "in", "is" or "not".

    With a `term`, the comparison is of the column plus (1) or minus (-1) a second one.
    """

    name: str
    test: str
    value: float | tuple[int, ...] = 0
    term: tuple[int, str] | None = None

    def __str__(self) -> str:
        if isinstance(self.value, tuple):
            levels = ", ".join(LEVELS[code] for code in self.value)
            return f"{self.name} in ({levels})" if len(self.value) > 1 else f"{self.name} = {levels}"
        if self.test in COMPARISONS:
            term = f" {'+' if self.term[0] > 0 else '-'} {self.term[1]}" if self.term else ""
            return f"{self.name}{term} {self.test} {self.value:.10g}"
        return self.name if self.test == "is" else f"not {self.name}"


@dataclass(frozen=True)
class Rule:
    conditions: tuple[Condition, ...]
    spare: int = 0  # how many conditions may fail: none in an AND

    def __str__(self) -> str:
        body = ", ".join(map(str, self.conditions))
        return f"{len(self.conditions) - self.spare} of ({body})" if self.spare else body


Theory = dict[str, tuple[Rule, ...]]  # by head; a concept comes before those that use it
Cells = dict[str, np.ndarray]  # floats throughout, so that NaN can mark a missing cell


class Column:
    """One independent random column, and the conditions that can be put on it."""

    def __init__(self, index: int, rng: Generator) -> None:
        self.kind = ("amount", "group", "amount", "count", "flag", "amount")[index % 6]
        self.name = f"{self.kind}_{index}"
        self.shape = rng.choice(["normal", "lognormal", "uniform", "exponential"])
        self.scale = 10 ** rng.uniform(-1, 4)
        self.mean = rng.uniform(2, 12)
        self.shares = rng.dirichlet(np.full(2 if self.kind == "flag" else rng.integers(3, 9), 6.0))
        self.digits = 1 - math.floor(math.log10(self.scale)) if self.kind == "amount" else 0
        self.ordered = np.sort(self.draw(rng, 2000))

    def draw(self, rng: Generator, rows: int) -> np.ndarray:
        if self.kind == "amount":
            centre = self.mean - 2 if self.shape == "normal" else 0
            return ((getattr(rng, self.shape)(size=rows) + centre) * self.scale).round(self.digits + 2)
        if self.kind == "count":
            return rng.poisson(self.mean, rows).astype(np.float32)
        return rng.choice(len(self.shares), rows, p=self.shares).astype(np.float32)

    def condition(self, rng: Generator, share: float) -> Condition:
        """A condition that holds on roughly this share of the rows."""
        if self.kind == "flag":
            return Condition(self.name, "is" if (self.shares[1] > 0.5) == (share > 0.5) else "not")
        if self.kind == "group":
            order = rng.permutation(len(self.shares))
            size = 1 + np.abs(self.shares[order].cumsum()[:-1] - share).argmin()
            return Condition(self.name, "in", tuple(sorted(order[:size].tolist())))
        above = rng.random() < 0.5
        cut = round(float(self.ordered[int(1999 * (1 - share if above else share))]), self.digits)
        if self.kind == "count":
            return Condition(self.name, ">=", max(cut, 1)) if above else Condition(self.name, "<=", cut)
        return Condition(self.name, ">" if above else "<", cut)

    def share(self, condition: Condition) -> float:
        """Of the rows on which a condition on this column alone holds."""
        return Evaluator({self.name: self.ordered}).fires({TOP: (Rule((condition,)),)}).bit_count() / len(self.ordered)

    def typed(self, cells: np.ndarray, nullable: bool) -> pd.Series:
        if self.kind == "group":
            codes = np.nan_to_num(cells, nan=-1).astype(np.int8)
            return pd.Series(pd.Categorical.from_codes(codes, LEVELS[: len(self.shares)]))
        types = {"count": ("int32", "Int32"), "flag": ("bool", "boolean"), "amount": ("float64",) * 2}
        return pd.Series(cells, copy=False).astype(types[self.kind][nullable])


class Evaluator:
    """SQL's three values as two sets of rows, sure and possible, each the bits of one integer."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self.rows = len(next(iter(cells.values())))
        self.everyone = (1 << self.rows) - 1
        self.known = {name: pack(~np.isnan(values)) for name, values in cells.items()}
        self.leaves: dict[Condition, tuple[int, int]] = {}

    def fires(self, theory: Theory) -> int:
        """The rows on which the top concept is true."""
        concepts: dict[str, tuple[int, int]] = {}
        for head, rules in theory.items():
            bodies = [
                self._at_least(len(r.conditions) - r.spare, [self._truth(c, concepts) for c in r.conditions])
                for r in rules
            ]
            concepts[head] = self._at_least(1, bodies)
        return concepts[TOP][0]

    def _at_least(self, need: int, parts: list[tuple[int, int]]) -> tuple[int, int]:
        sure, possible = ([self.everyone] + [0] * need for _ in range(2))
        for part_sure, part_possible in parts:
            for count in range(need, 0, -1):
                sure[count] |= sure[count - 1] & part_sure
                possible[count] |= possible[count - 1] & part_possible
        return sure[need], possible[need]

    def _truth(self, condition: Condition, concepts: dict[str, tuple[int, int]]) -> tuple[int, int]:
        if condition.name in concepts:
            sure, possible = concepts[condition.name]
            negated = condition.test == "not"
            return (self.everyone ^ possible, self.everyone ^ sure) if negated else (sure, possible)
        if condition not in self.leaves:
            values, known = self.cells[condition.name], self.known[condition.name]
            if condition.term:
                sign, other = condition.term
                values, known = values + sign * self.cells[other], known & self.known[other]
            if isinstance(condition.value, tuple):
                holds = np.isin(values, np.float32(condition.value))
            elif condition.test in COMPARISONS:
                holds = COMPARISONS[condition.test](values, condition.value)
            else:
                holds = values == float(condition.test == "is")
            sure = pack(holds)
            self.leaves[condition] = sure, sure | (self.everyone ^ known)
        return self.leaves[condition]


def pack(mask: np.ndarray) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def fires_in_chunks(theory: Theory, cells: Cells) -> np.ndarray:
    """One boolean per row, in bounded memory however many rules there are."""
    answers = np.zeros(len(next(iter(cells.values()))), dtype=bool)
    for start in range(0, len(answers), CHUNK_ROWS):
        span = slice(start, start + CHUNK_ROWS)
        chunk = Evaluator({name: values[span] for name, values in cells.items()})
        bits = np.frombuffer(chunk.fires(theory).to_bytes(chunk.rows // 8 + 1, "little"), np.uint8)
        answers[span] = np.unpackbits(bits, count=chunk.rows, bitorder="little")
    return answers


def draw_cells(rng: Generator, columns: list[Column], rows: int, missing: float) -> Cells:
    cells = {column.name: column.draw(rng, rows) for column in columns}
    if missing:
        for values in cells.values():
            values[rng.random(rows) < missing] = np.nan
    return cells


def pick(rng: Generator, options):
    return options[rng.integers(len(options))]


def column_conditions(rng: Generator, columns: list[Column], size: int, share: float) -> list[Condition]:
    """Conditions on distinct columns, each holding on roughly this share of the rows."""
    chosen = rng.choice(len(columns), size, replace=False)
    return [columns[i].condition(rng, min(share * rng.uniform(0.85, 1.15), 0.85)) for i in chosen]


def random_rule(rng: Generator, columns: list[Column], concepts: list[str], share: float) -> Rule:
    """A rule on these concepts and a few columns, aiming at this share; concepts hold on about half."""
    used = [Condition(name, "not" if rng.random() < 0.25 else "is") for name in concepts]
    if share >= 0.45 and rng.random() < 0.7:
        size = max(rng.integers(3, 6), len(used))
        return Rule((*used, *column_conditions(rng, columns, size - len(used), 0.45)), spare=size // 2)
    left = share * 2 ** len(used)
    size = int(left < 0.9 or len(used) == 1) if used else rng.integers(2, 4)
    return Rule((*used, *column_conditions(rng, columns, size, left ** (1 / max(size, 1)))))


def random_block(rng: Generator, columns: list[Column], rules: int, suffix: str) -> Theory:
    """Exactly this many rules in three layers, with every concept used by the layer above."""
    top, middle = max(1, round(0.15 * rules)), max(2, round(0.33 * rules))
    block: Theory = {}
    below: list[str] = []
    for layer, size in (("low", rules - top - middle), ("mid", middle), (TOP, top)):
        heads = [TOP] if layer == TOP else [f"{layer}_{suffix}{i + 1}" for i in range(round(0.6 * size))]
        owners = heads + [pick(rng, heads) for _ in range(size - len(heads))]
        dealt = rng.permutation(below).tolist()
        for slot, head in enumerate(owners):
            concepts = dealt[slot::size]
            if below:
                wanted = 2 if layer == TOP else rng.integers(1, 3)
                concepts += rng.choice(below, min(wanted, len(below)), replace=False).tolist()
                concepts = list(dict.fromkeys(concepts))[: max(wanted, len(dealt[slot::size]))]
            share = 1 - (0.6 if layer == TOP else 0.5) ** (1 / owners.count(head))
            block[head] = (*block.get(head, ()), random_rule(rng, columns, concepts, share))
        below = heads
    return block


def with_sums(rng: Generator, columns: list[Column], block: Theory) -> Theory:
    """Half of the comparisons become ones of a sum or a difference, which hold on as many rows."""
    named = {column.name: column for column in columns}

    def summed(old: Condition) -> Condition:
        if old.test not in COMPARISONS or rng.random() < 0.5:
            return old
        column = named[old.name]
        # Both columns must matter, so they need a like spread.
        alike = (other for other in columns if other.kind == column.kind and other is not column)
        other = min(alike, key=lambda other: abs(math.log(other.ordered.std() / column.ordered.std())), default=None)
        if other is None:
            return old
        sign, share = pick(rng, (-1, 1)), column.share(old)
        totals = column.ordered + sign * rng.permutation(other.ordered)
        cut = np.quantile(totals, 1 - share if old.test.startswith(">") else share)
        return replace(old, value=round(float(cut), column.digits), term=(sign, other.name))

    return {
        head: tuple(replace(rule, conditions=tuple(map(summed, rule.conditions))) for rule in rules)
        for head, rules in block.items()
    }


def random_tail(rng: Generator, columns: list[Column], sizes: list[int]) -> Theory:
    """The blocks after the first, each gated so that the k-th reaches 1/k as many rows."""
    amounts = [column for column in columns if column.kind == "amount"]
    harmonic = sum(1 / k for k in range(1, len(sizes) + 1))
    tail: Theory = {}
    top: list[Rule] = []
    for k, size in enumerate(sizes, 1):
        block = random_block(rng, columns, size, f"{k + 1}_")
        share = 0.4 / (harmonic * k)
        gates = 1 if share > 0.05 else 2 if share > 0.003 else 3
        for rule in block.pop(TOP):
            free = [c for c in amounts if all(c.name != old.name for old in rule.conditions)]
            top.append(Rule((*rule.conditions, *column_conditions(rng, free, gates, share ** (1 / gates)))))
        tail |= block
    return tail | {TOP: tuple(top)}
