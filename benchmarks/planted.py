"""Random theories with planted faults, and rows that the sound theory labels. Nothing here imports kbref."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmarks.theories import (
    COMPARISONS,
    TOP,
    Cells,
    Column,
    Condition,
    Evaluator,
    Rule,
    Theory,
    column_conditions,
    draw_cells,
    fires_in_chunks,
    pack,
    pick,
    random_block,
    random_tail,
    with_sums,
)

HEADER = f":- target(label).\n:- class(yes, {TOP}).\n:- class(no).\n"
BLOCK_RULES = 20
KINDS = (
    "threshold moved",
    "condition dropped",
    "spurious condition",
    "rule dropped",
    "spurious rule",
    "count changed",
    "value changed",
)
# Each of KINDS is undone by one of kbref's own edits. These are not.
OTHER_KINDS = ("wrong column", "concepts swapped", "wrong operator")
RARE_KINDS = ("threshold moved", "spurious rule")
# Shares of a probe sample, far enough inside the promised 2% and 0.03-0.1% to hold on new rows.
COMMON_REACH = (0.024, 1.0)
RARE_REACH = (0.0005, 0.00075)


@dataclass(frozen=True)
class Planted:
    """Labels are arrays of "yes" and "no"; a row on which the top concept is unknown is a "no"."""

    true_rules: str
    given_rules: str
    given: Theory
    faulty_heads: frozenset[str]
    faults: tuple[str, ...]
    train: pd.DataFrame
    labels: np.ndarray
    test: pd.DataFrame
    test_labels: np.ndarray


def damage(
    rng: Generator, columns: list[Column], rules: tuple[Rule, ...], kind: str, rare: bool
) -> tuple[tuple[Rule, ...], str] | None:
    """One head's rules with a fault of this kind and its description, or None where it does not fit."""
    index = rng.integers(len(rules))
    rule, before, after = rules[index], rules[:index], rules[index + 1 :]
    if kind == "rule dropped":
        return (before + after, f"[{rule}]") if len(rules) > 1 else None
    if kind == "spurious rule":
        share = rng.uniform(0.02, 0.1) if rare else rng.uniform(0.3, 0.6)
        extra = Rule(tuple(column_conditions(rng, columns, 2, share)))
        return (*before, extra, rule, *after), f"[{extra}]"
    conditions, spare = list(rule.conditions), rule.spare
    place = rng.integers(len(conditions))
    old = conditions[place]
    column = next((column for column in columns if column.name == old.name), None)
    if kind == "count changed" and spare:
        spare += pick(rng, (-1, 1))
    elif kind == "condition dropped" and not spare and len(conditions) > 1:
        del conditions[place]
    elif kind == "spurious condition" and not spare:
        free = [c for c in columns if all(c.name != used.name for used in conditions)]
        conditions.insert(place, *column_conditions(rng, free, 1, rng.uniform(0.3, 0.7)))
    elif kind == "threshold moved" and column and old.test in COMPARISONS:
        shift = rng.uniform(0.002, 0.02) if rare else rng.uniform(0.15, 0.45)
        rank = np.searchsorted(column.ordered, old.value) + int(2000 * shift) * pick(rng, (-1, 1))
        if not 100 <= rank <= 1900:
            return None
        conditions[place] = replace(old, value=round(float(column.ordered[rank]), column.digits + rare))
    elif kind == "value changed" and column and isinstance(old.value, tuple):
        others = [code for code in range(len(column.shares)) if code not in old.value]
        codes = {*old.value, pick(rng, others)} - {pick(rng, old.value)}
        conditions[place] = replace(old, value=tuple(sorted(codes)))
    elif kind == "wrong column" and column and (mistaken := mistakable(columns, column, old, rule)):
        conditions[place] = replace(old, name=pick(rng, mistaken).name)
    elif kind == "wrong operator" and old.term:
        conditions[place] = replace(old, term=(-old.term[0], old.term[1]))
    else:
        return None
    changed = Rule(tuple(conditions), spare)
    return (*before, changed, *after), f"[{rule}] became [{changed}]"


def mistakable(columns: list[Column], column: Column, condition: Condition, rule: Rule) -> list[Column]:
    """The other columns of its kind on which the very same test is plausible, being neither rare nor usual."""
    used = {condition.name for condition in rule.conditions}
    levels = max(condition.value) + 1 if isinstance(condition.value, tuple) else 0
    return [
        other
        for other in columns
        if other.kind == column.kind
        and other.name not in used
        and len(other.shares) >= levels
        and 0.1 <= other.share(replace(condition, name=other.name, term=None)) <= 0.9
    ]


def swap(rng: Generator, block: Theory, head: str) -> tuple[Theory, str] | None:
    """The rules that change when this concept and another of its layer stand for each other wherever they are used."""
    others = [other for other in block if other != head and other.split("_")[0] == head.split("_")[0]]
    if not others:
        return None
    other = pick(rng, others)
    names = {head: other, other: head}
    changed = {}
    for user, rules in block.items():
        swapped = tuple(
            replace(rule, conditions=tuple(replace(c, name=names.get(c.name, c.name)) for c in rule.conditions))
            for rule in rules
        )
        if [set(rule.conditions) for rule in swapped] != [set(rule.conditions) for rule in rules]:
            changed[user] = swapped
    return changed, f"with {other}"


class Planter:
    """Draws first blocks and faults until a probe sample shows that they keep the promises of `plant`."""

    def __init__(self, rng: Generator, columns: list[Column], tail: Theory, probe: Cells) -> None:
        self.rng, self.columns = rng, columns
        self.probe = Evaluator(probe)
        self.tail_fires = pack(fires_in_chunks(tail, probe))

    def gap(self, one: Theory, other: Theory) -> float:
        """The share of rows on which two first blocks lead to different answers."""
        differing = (self.probe.fires(one) ^ self.probe.fires(other)) & ~self.tail_fires
        return differing.bit_count() / self.probe.rows

    def is_sound(self, block: Theory) -> bool:
        """Fairly balanced, with an M-of-N and a negated concept, and with no idle rule."""
        rules = [rule for group in block.values() for rule in group]
        return (
            any(rule.spare for rule in rules)
            and any(c.test == "not" and c.name in block for rule in rules for c in rule.conditions)
            and 0.26 <= (self.probe.fires(block) | self.tail_fires).bit_count() / self.probe.rows <= 0.5
            and all(
                self.gap(block, block | {head: group[:i] + group[i + 1 :]}) >= 0.002
                for head, group in block.items()
                for i in range(len(group))
            )
        )

    def break_block(self, block: Theory, kinds: list[str], rare: bool) -> tuple[Theory, list[str]] | None:
        """The faulty heads' rules and a line on each; the last kind is the rare one, if any."""
        faulty: Theory = {}
        planted: list[tuple[Theory, tuple[float, float]]] = []
        notes = []
        for number, kind in enumerate(kinds, 1):
            is_rare = rare and number == len(kinds)
            reach = RARE_REACH if is_rare else COMMON_REACH
            for _ in range(300 if is_rare else 60):
                head = pick(self.rng, [head for head in block if head not in faulty])
                changed, note = self._fault(block, head, kind, is_rare) or ({}, "")
                is_apart = changed and faulty.keys().isdisjoint(changed)
                if is_apart and self._each_shows(block, faulty | changed, [(changed, reach), *planted]):
                    faulty |= changed
                    planted.append((changed, reach))
                    notes.append(f"{head}: {kind}{' (rare)' * is_rare}: {note}")
                    break
            else:
                return None
            if number == len(kinds) - rare:
                error = self.gap(block, block | faulty)
                if not min(0.0375 * number, 0.2) <= error <= min(0.05 * number, 0.35):
                    return None
        return faulty, notes

    def _fault(self, block: Theory, head: str, kind: str, rare: bool) -> tuple[Theory, str] | None:
        if kind == "concepts swapped":
            return swap(self.rng, block, head)
        fault = damage(self.rng, self.columns, block[head], kind, rare)
        return fault and ({head: fault[0]}, fault[1])

    def _each_shows(self, block: Theory, faulty: Theory, planted: list[tuple[Theory, tuple[float, float]]]) -> bool:
        broken = block | faulty
        return all(
            low <= self.gap(block, block | changed) <= high
            and low <= self.gap(broken, broken | {head: block[head] for head in changed}) <= high
            for changed, (low, high) in planted
        )

    def search(self, rules: int, faults: int, rare: bool, among: Sequence[str]) -> tuple[Theory, Theory, list[str]]:
        # Kinds are fixed first, so that those that are easy to plant do not crowd out the others.
        kinds = np.resize(self.rng.permutation(among), faults - rare).tolist()
        kinds += [pick(self.rng, RARE_KINDS)] * rare
        for _ in range(1000):
            block = random_block(self.rng, self.columns, rules, "")
            if "wrong operator" in kinds:
                block = with_sums(self.rng, self.columns, block)
            if len(block) >= faults and self.is_sound(block):
                for _ in range(8):
                    if found := self.break_block(block, kinds, rare):
                        return block, *found
        raise ValueError("found no such theory: ask for fewer faults or fewer missing cells")


def join(block: Theory, tail: Theory) -> Theory:
    lower = {head: rules for head, rules in (tail | block).items() if head != TOP}
    return lower | {TOP: block[TOP] + tail[TOP]}


def to_text(theory: Theory) -> str:
    groups = ("".join(f"{head} :- {rule}.\n" for rule in rules) for head, rules in reversed(theory.items()))
    return "\n".join((HEADER, *groups))


def plant(
    seed: int,
    rows: int,
    faults: int = 4,
    noise: float = 0.05,
    rules: int = 20,
    columns: int = 36,
    missing: float = 0.0,
    test_rows: int = 10_000,
    rare_fault: bool = False,
    kinds: Sequence[str] = KINDS,
) -> Planted:
    """A theory, a copy with faults in distinct heads, and rows to mend and to score it on.

    Each fault changes at least 2% of the answers, alone and beside the others; four together change
    15 to 20%. With `rare_fault`, one of them changes 0.03 to 0.1% instead. `noise` is the share of
    training labels flipped and `missing` the share of cells left empty, before labelling. The
    theory, the faults and the test rows do not depend on `rows` or `noise`.

    The faults take turns among `kinds`, from KINDS and OTHER_KINDS. A theory has sums only where an
    operator is to be wrong. The faulty heads of a swap are those that use the two concepts.
    """
    if rules < 8 or columns < 8 or faults < rare_fault:
        raise ValueError("needs at least 8 rules and 8 columns, and a fault if one is to be rare")
    if unknown := set(kinds) - {*KINDS, *OTHER_KINDS}:
        raise ValueError(f"no kind of fault is called {min(unknown)!r}")
    rng, probe_rng, train_rng, test_rng = np.random.default_rng(seed).spawn(4)
    schema = [Column(index, rng) for index in range(columns)]
    sizes = [len(part) for part in np.array_split(range(rules), max(1, rules // BLOCK_RULES))]
    tail = random_tail(rng, schema, sizes[1:])
    probe = draw_cells(probe_rng, schema, 200_000 if rare_fault else 20_000, missing)
    block, faulty, notes = Planter(rng, schema, tail, probe).search(sizes[0], faults, rare_fault, kinds)
    del probe
    truth, given = join(block, tail), join(block | faulty, tail)

    def sample(rng: Generator, size: int, flipped: float) -> tuple[pd.DataFrame, np.ndarray]:
        cells = draw_cells(rng, schema, size, missing)
        answers = fires_in_chunks(truth, cells) ^ (rng.random(size) < flipped)
        typed = {column.name: column.typed(cells.pop(column.name), missing > 0) for column in schema}
        return pd.DataFrame(typed, copy=False), np.where(answers, "yes", "no")

    return Planted(
        to_text(truth),
        to_text(given),
        given,
        frozenset(faulty),
        tuple(notes),
        *sample(train_rng, rows, noise),
        *sample(test_rng, test_rows, 0.0),
    )
