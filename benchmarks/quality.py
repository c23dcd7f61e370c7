"""How good the revisions are, as the tables of docs/benchmarks.md: `python -m benchmarks.quality [SECTION ...]`.

The defaults were chosen on planted seeds from 1000 up, on other draws of the splice rows, and on
`tables.DEVELOPMENT`.
"""

import sys
from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks import tables
from benchmarks.peers import ensemble_risk
from benchmarks.planted import KINDS, OTHER_KINDS, plant
from benchmarks.revising import PEERS, Case, header, row
from kbref import LimitError, RuleNetwork, Theory

SPLICE_SPLITS, PLANTED_RUNS, RECALL_RUNS = range(5), range(100, 120), range(10)
SPLICE_ROWS, PLANTED_ROWS = (100, 900), (300, 1_000)
FAULTS = 4
# Two swaps already reach most of a theory's upper rules, so four faults of one such kind do not fit.
OTHER_FAULTS, OTHER_ROWS, OTHER_RUNS = 2, 1_000, range(100, 106)
TABLE_SPLITS, TEST_ROWS = {100: range(4), 1_000: range(2)}, 4_000
CLASS_TABLES, CLASS_ROWS, CLASS_SPLITS = ("landsat", "segment", *tables.CLASSES_HELD_OUT), 1_000, range(3)
SOYBEAN_FOLDS = 5
RECALL = 0.8
RECALL_TABLES = {"spambase": 1_000, "income": 3_000, "page_blocks": 3_000, "red_wine": 1_000}


def splice_cases(rows: int) -> list[Case]:
    rules, frame, target = tables.load("splice")
    frame = frame.drop_duplicates("sequence")
    return [Case.drawn(Theory.load(rules), frame, target, rows, seed, "accuracy") for seed in SPLICE_SPLITS]


def planted_cases(rows: int, faults: int, runs: range = PLANTED_RUNS, kinds: Sequence[str] = KINDS) -> Iterator[Case]:
    for seed in runs:
        made = plant(seed, rows, faults, kinds=kinds)
        theory = Theory.parse(made.given_rules)
        yield Case(theory, made.train, made.labels, made.test, made.test_labels, faulty_heads=made.faulty_heads)


def planted_lines() -> Iterator[tuple[str, Iterator[Case]]]:
    for faults in (FAULTS, 0):
        for rows in PLANTED_ROWS:
            yield f"{faults} faults, {rows:,} rows", planted_cases(rows, faults)
    for kind in OTHER_KINDS:
        yield (
            f"{OTHER_FAULTS} times {kind}, {OTHER_ROWS:,} rows",
            planted_cases(OTHER_ROWS, OTHER_FAULTS, OTHER_RUNS, [kind]),
        )


def drawn_cases(name: str, rows: int, splits: range) -> list[Case]:
    rules, frame, target = tables.load(name)
    return [Case.drawn(Theory.load(rules), frame, target, rows, seed, "macro_f1", TEST_ROWS) for seed in splits]


def table_cases(rows: int) -> Iterator[tuple[str, list[Case]]]:
    return ((name, drawn_cases(name, rows, TABLE_SPLITS[rows])) for name in tables.HELD_OUT)


def class_cases() -> Iterator[tuple[str, list[Case]]]:
    rules, frame, target = tables.load("soybean")
    yield "soybean, error %", Case.folds(Theory.load(rules), frame, target, SOYBEAN_FOLDS, "accuracy")
    for name in CLASS_TABLES:
        yield f"{name}, macro-F1 %", drawn_cases(name, CLASS_ROWS, CLASS_SPLITS)


def splice() -> None:
    def figures(case: Case) -> list[float]:
        found = case.revised()
        return [*case.comparisons(), case.figure_of(found.theory), len(found.edits), found.theory.rules.size]

    header("error %", "as given", *PEERS, "kbref", "edits", "conditions in all")
    for rows in SPLICE_ROWS:
        row(f"{rows} rows", map(figures, splice_cases(rows)))


def planted() -> None:
    def figures(case: Case) -> list[float]:
        found = case.revised()
        heads = {edit.head for edit in found.edits}
        share = len(case.faulty_heads & heads) / len(case.faulty_heads) if case.faulty_heads else np.nan
        return [
            *case.comparisons(),
            case.figure_of(found.theory),
            len(found.edits),
            found.touched,
            100 * share,
            found.seconds,
        ]

    names = "edits", "conditions touched", "faulty concepts edited %", "CPU s"
    header("error %", "as given", *PEERS, "kbref", *names)
    for name, cases in planted_lines():
        row(name, map(figures, cases), 2)


def real_tables() -> None:
    def figures(case: Case) -> list[float]:
        found = case.revised()
        return [*case.comparisons(), case.figure_of(found.theory), found.touched, found.touched, found.concepts_kept]

    for rows in TABLE_SPLITS:
        header(
            f"macro-F1 % from {rows:,} rows",
            "as given",
            *PEERS,
            "kbref",
            "conditions touched",
            "most",
            "concepts in use %",
        )
        lines = [row(name, map(figures, cases), most=[-2]) for name, cases in table_cases(rows)]
        row("**all**", lines, most=[-2])


def classes() -> None:
    def figures(case: Case) -> list[float]:
        found = case.revised()
        each = found.touched / len(np.unique(case.labels))
        return [*case.comparisons(), case.figure_of(found.theory), each, each, found.concepts_kept]

    header("", "as given", *PEERS, "kbref", "conditions touched for each class", "most", "concepts in use %")
    for name, cases in class_cases():
        row(name, map(figures, cases), most=[-2])


def recall() -> None:
    def figures(case: Case) -> list[float] | None:
        label = case.theory.rules.labels[0]
        try:
            found = case.revised(limits={"min_recall": [(RECALL, label)]})
        except LimitError:
            return None
        alerts, sought = found.theory.predict(case.test).astype(str) == label, case.truth == label
        train, test = case.features
        risk = ensemble_risk(train, case.labels == label, test)
        reached = alerts[sought].mean()
        needed = [np.mean(risk >= np.quantile(risk[sought], 1 - floor)) for floor in (reached, RECALL)]
        return [100 * share for share in (reached >= RECALL, reached, alerts.mean(), *needed)]

    names = "floor held in % of runs", "recall %", "alert rate %", "the ensemble's at that recall", f"at {RECALL:.0%}"
    header(f"`--min-recall {RECALL}`", *names)
    for name, rows in RECALL_TABLES.items():
        rules, frame, target = tables.load(name)
        runs = [figures(Case.drawn(Theory.load(rules), frame, target, rows, seed, "macro_f1")) for seed in RECALL_RUNS]
        refused = f", {runs.count(None)} runs refused" if None in runs else ""
        row(f"{name}, {rows:,} rows{refused}", [run for run in runs if run] or [[np.nan] * len(names)])


def extractors() -> None:
    """What is lost in reading a network as rules."""

    def figures(case: Case) -> list[float]:
        networks = [RuleNetwork.train(case.theory, case.train, case.labels, extractor=way) for way in ("mofn", "tree")]
        read = [(case.figure_of(network.theory), network.theory.rules.size) for network in networks]
        return [case.figure(networks[0].predict(case.test)), *read[0], *read[1]]

    header("splice, error %", "the network", "read by `mofn`", "conditions", "read by `tree`", "conditions")
    for rows in SPLICE_ROWS:
        row(f"{rows} rows", map(figures, splice_cases(rows)))


SECTIONS = {
    "splice": splice,
    "planted": planted,
    "tables": real_tables,
    "classes": classes,
    "recall": recall,
    "extractors": extractors,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - SECTIONS.keys():
        sys.exit(f"no section {min(unknown)!r}; use {', '.join(SECTIONS)}")
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
