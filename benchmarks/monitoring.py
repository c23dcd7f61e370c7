"""How often `monitor` cries wolf, and what it finds, as the tables of docs/monitoring.md.

`python -m benchmarks.monitoring [quiet] [examples] [faults]`. All tables but the examples' are generated.
"""

import sys
import warnings
from dataclasses import dataclass, replace
from functools import cache
from statistics import NormalDist

import numpy as np
import pyarrow as pa

from benchmarks.revising import header, row
from kbref import InputWarning, Theory, example_files, example_names
from kbref.data.files import read_table

FIRST_DAY = np.datetime64("2025-01-06")
BACKGROUND = 0.02


@dataclass(frozen=True)
class World:
    """Rule N fires where two normal columns are high. Its rows are cases at the rate `precision`.

    Rows come in `copies`, which share all their cells. `shift` moves every column by so many standard deviations.
    From the week `since`, the first rule's precision is multiplied by `decay`, and its column is blank at `blanks`.
    """

    rows: int = 2_000
    rules: int = 5
    fires: float = 0.05
    precision: float = 0.8
    weeks: int = 0
    copies: int = 1
    weighted: bool = False
    shift: float = 0.0
    decay: float = 1.0
    blanks: float = 0.0
    since: int = 0

    @property
    def pairs(self) -> list[tuple[int, int]]:
        columns = 2 * self.rules if self.rules <= 10 else int(np.sqrt(2 * self.rules)) + 2
        every = [(one, other) for one in range(columns) for other in range(one + 1, columns)]
        return [(2 * at, 2 * at + 1) for at in range(self.rules)] if self.rules <= 10 else every[: self.rules]

    @property
    def cut(self) -> float:
        return round(NormalDist().inv_cdf(1 - self.fires**0.5), 2)

    def table(self, random: np.random.Generator) -> pa.Table:
        size, pairs = self.rows // self.copies, self.pairs
        cells = random.normal(self.shift, 1, (1 + max(other for _, other in pairs), size))
        week = random.integers(0, self.weeks or 1, size)
        firing = np.array([(cells[one] > self.cut) & (cells[other] > self.cut) for one, other in pairs])
        chance = np.where(firing.any(0), self.precision, BACKGROUND)
        chance[firing[0] & (week >= self.since)] *= self.decay
        cells[0, (random.random(size) < self.blanks) & (week >= self.since)] = np.nan
        columns = {f"x{at}": own for at, own in enumerate(cells)} | {"y": random.random(size) < chance}
        columns |= {"day": FIRST_DAY + 7 * week, "customer": np.arange(size), "w": random.lognormal(0, 1, size)}
        return pa.table({name: own.repeat(self.copies) for name, own in columns.items()})

    def alerts(self, seed: int) -> list[dict]:
        random = np.random.default_rng(seed)
        baseline = replace(self, shift=0, decay=1, blanks=0).table(random)
        periods = {"time": "day", "period": "week"} if self.weeks else {}
        return _theory(self).monitor(self.table(random), baseline, **periods).alerts


@cache
def _theory(world: World) -> Theory:
    lines = [":- target(y). :- class(true, flagged). :- class(false)."]
    lines += [":- group(customer)."] * (world.copies > 1) + [":- weight(w)."] * world.weighted
    # The true precision lies on this limit, which is where a false alarm is likeliest.
    lines += [f":- min_precision({world.precision})."] * (world.decay == 1 and not world.shift)
    tests = (f"x{one} > {world.cut}, x{other} > {world.cut}" for one, other in world.pairs)
    return Theory.parse("\n".join([*lines, *(f"[R{at}] flagged :- {test}." for at, test in enumerate(tests))]))


QUIET = {
    "5 rules, 300 rows": (World(300), 200),
    "5 rules, 2,000 rows": (World(), 400),
    "5 rules, 10,000 rows in 52 weeks": (World(10_000, weeks=52), 200),
    "200 rules, 5,000 rows": (World(5_000, 200, 0.01), 60),
    "200 rules, 5,000 rows in 52 weeks": (World(5_000, 200, 0.01, weeks=52), 40),
    "4,000 rows in groups of 10 copies": (World(4_000, copies=10), 200),
    "2,000 rows with uneven weights": (World(weighted=True), 200),
    "500,000 rows, all columns shifted by 0.03 SD, one precision by 3%": (World(500_000, shift=0.03, decay=0.97), 10),
}
FAULTS = {
    "precision halves from 80%, on 50 rows": World(1_000, decay=0.5),
    "precision halves from 80%, on 100 rows": World(decay=0.5),
    "precision halves from 40%, on 100 rows": World(precision=0.4, decay=0.5),
    "precision halves from 40%, on 300 rows": World(6_000, precision=0.4, decay=0.5),
    "precision halves from 80%, on 100 rows, among 200 rules": World(10_000, 200, 0.01, decay=0.5),
    "precision halves from 80%, in the last 6 of 52 weeks (60 rows)": World(10_000, weeks=52, decay=0.5, since=46),
    "a column goes blank, 100 rows": World(100, blanks=1),
    "a tenth of a column goes blank, 300 rows": World(300, blanks=0.1),
    "a column goes blank in the last of 52 weeks (40 rows)": World(2_000, weeks=52, blanks=1, since=51),
}
EXAMPLE_RUNS, FAULT_RUNS = 40, 40


def quiet() -> None:
    header("nothing that matters has changed", "runs", "with any alert")
    for name, (world, runs) in QUIET.items():
        row(name, [(runs, sum(bool(world.alerts(seed)) for seed in range(runs)))], 0)


def examples() -> None:
    header("random halves of", "runs", "with any alert")
    for name in example_names():
        rules, data = example_files(name)
        theory, table = Theory.load(rules), read_table(data)
        orders = (np.random.default_rng(seed).permutation(len(table)) for seed in range(EXAMPLE_RUNS))
        found = sum(bool(theory.monitor(table.take(order[::2]), table.take(order[1::2])).alerts) for order in orders)
        row(name, [(EXAMPLE_RUNS, found)], 0)


def faults() -> None:
    header("fault", f"found and named, of {FAULT_RUNS} runs")
    for name, world in FAULTS.items():
        wanted = {"kind": "blank", "column": "x0"} if world.blanks else {"kind": "precision", "id": "R0"}
        runs = (world.alerts(seed) for seed in range(FAULT_RUNS))
        row(name, [(sum(any(wanted.items() <= alert.items() for alert in alerts) for alerts in runs),)], 0)


if __name__ == "__main__":
    warnings.simplefilter("ignore", InputWarning)
    for section in sys.argv[1:] or ("quiet", "examples", "faults"):
        {"quiet": quiet, "examples": examples, "faults": faults}[section]()
