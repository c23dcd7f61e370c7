"""How good the scores of `--risk` are, as in docs/benchmarks.md: `python -m benchmarks.risk [SECTION ...]`.

The defaults were chosen on `tables.RISK_DEVELOPMENT`.
"""

import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.metrics import roc_auc_score

from benchmarks import peers, scorecards, tables
from benchmarks.planted import plant
from benchmarks.revising import Case, header, row
from kbref import InputWarning, RuleFeatures, RuleRefiner, Theory
from kbref.logic.conditions import Name, size
from kbref.logic.values import ZERO, conditions_in
from kbref.tabular.rows import evaluate

SPLITS = {100: range(4), 1_000: range(2)}
# Fewer cases than this among the training rows leave nothing to compare.
LEAST_CASES = 2
NOISE_COLUMNS, CHANCE_DRAWS = 4, 50
PEERS = ("ensemble", "FasterRisk", "optbinning")


class Scored(NamedTuple):
    """kbref's risks for the test rows, the conditions of its score, the names that those read, and its CPU seconds."""

    risks: np.ndarray
    conditions: int
    reads: set[str]
    seconds: float


class Run(NamedTuple):
    """`others` are the risks from PEERS."""

    is_case: np.ndarray
    scored: Scored
    others: list[np.ndarray]
    fasterrisk_seconds: float


def cases(names: Sequence[str], rows: int) -> Iterator[tuple[str, list[Case]]]:
    """Of each table that is at hand and has rows enough."""
    for name in names:
        try:
            rules, frame, target = tables.load(name)
        except FileNotFoundError:
            continue
        if len(frame) * 2 // 3 >= rows * 0.9:
            drawn = (Case.drawn(Theory.load(rules), frame, target, rows, seed, "macro_f1") for seed in SPLITS[rows])
            yield name, [case for case in drawn if np.sum(case.labels == label_of(case)) >= LEAST_CASES]


def label_of(case: Case) -> str:
    return case.theory.rules.labels[0]


def peer_risks(case: Case) -> tuple[list[np.ndarray], float]:
    """The risks from the ensemble, FasterRisk and optbinning, and FasterRisk's seconds.

    The last two also get a column for each condition of the rules.
    """
    rules, is_case, trained = case.theory.rules, case.labels == label_of(case), len(case.train)
    rows = pd.concat([case.train, case.test], ignore_index=True)
    given = evaluate(case.theory.document, rows, rules)
    known = np.array([given.truth_values(test) for test in dict.fromkeys([*map(Name, rules.concepts), *rules.atoms])]).T
    spread = np.hstack([pd.get_dummies(rows).to_numpy(float), known])
    texts = rows.select_dtypes(exclude="number").columns
    codes = rows.assign(**{name: rows[name].astype("category").cat.codes.replace(-1, np.nan) for name in texts})
    coded = np.hstack([codes.to_numpy(float), known])
    is_text = np.append(rows.columns.isin(texts), np.zeros(known.shape[1], bool))
    faster = scorecards.fasterrisk(spread[:trained], is_case, spread[trained:])
    binned = scorecards.optbinning(coded[:trained], is_case, coded[trained:], is_text)
    return [peers.ensemble_risk(case.features[0], is_case, case.features[1]), faster[:-1], binned[:-1]], faster[-1]


def unaided_risks(case: Case) -> np.ndarray:
    """From FasterRisk, given the table alone."""
    spread, trained = pd.get_dummies(pd.concat([case.train, case.test])).to_numpy(float), len(case.train)
    return scorecards.fasterrisk(spread[:trained], case.labels == label_of(case), spread[trained:])[:-1]


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return call(), time.process_time() - start


def scored(case: Case) -> Scored:
    label = label_of(case)
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        model, seconds = timed(lambda: RuleRefiner(case.theory, risk=label).fit(case.train, case.labels))
    rules = model.theory_.rules
    score = rules.definitions[rules.scores[label]].expression if rules.scores else ZERO
    risks = model.predict_proba(case.test)[:, list(model.classes_).index(label)]
    return Scored(risks, sum(map(size, conditions_in(score))), set(score.reads), seconds)


@cache
def runs(rows: int) -> dict[str, list[Run]]:
    return {
        name: [Run(case.truth == label_of(case), scored(case), *peer_risks(case)) for case in drawn]
        for name, drawn in cases(tables.RISK_HELD_OUT, rows)
    }


def auc(is_case: np.ndarray, risks: np.ndarray) -> float:
    return 100 * roc_auc_score(is_case, risks)


def ranking() -> None:
    def figures(run: Run) -> list[float]:
        return [*(auc(run.is_case, risks) for risks in (*run.others, run.scored.risks)), run.scored.conditions]

    for rows in SPLITS:
        header(f"AUC % from {rows:,} rows", *PEERS, "kbref", "conditions")
        row("**mean**", [row(name, map(figures, found)) for name, found in runs(rows).items()])


def unaided() -> None:
    header("AUC % from 100 rows", "FasterRisk without the rules")
    aucs = (
        np.mean([auc(case.truth == label_of(case), unaided_risks(case)) for case in drawn])
        for _, drawn in cases(tables.RISK_HELD_OUT, 100)
    )
    row("**mean**", [[mean] for mean in aucs])


def calibration() -> None:
    """Chance is what kbref's risks would show if they were exactly right, from outcomes drawn by them."""
    random = np.random.default_rng(0)

    def gaps(is_case: np.ndarray, risks: np.ndarray) -> list[float]:
        """The mean and the worst. The test rows are in random order, which splits ties fairly."""
        fifths = np.array_split(np.argsort(risks, kind="stable"), 5)
        found = [100 * abs(risks[fifth].mean() - is_case[fifth].mean()) for fifth in fifths]
        return [np.mean(found), max(found)]

    def figures(run: Run) -> np.ndarray:
        own = run.scored.risks
        by_chance = np.mean([gaps(random.random(len(own)) < own, own) for _ in range(CHANCE_DRAWS)], 0)
        return np.array([*(gaps(run.is_case, risks) for risks in (*run.others, own)), by_chance])

    means = np.array([np.mean([figures(run) for run in found], 0) for found in runs(1_000).values()])
    header("points off, from 1,000 rows", *PEERS, "kbref", "chance alone")
    row("mean of the fifths", means[..., 0])
    row("the same, on the worst table", [means[..., 0].max(0)])
    row("worst fifth", means[..., 1])


def noise() -> None:
    """Half of the added columns are two random words, and half random numbers."""

    def figures(case: Case, seed: int) -> list[float]:
        random, names = np.random.default_rng([seed, 1]), [f"noise_{at}" for at in range(NOISE_COLUMNS)]

        def widened(rows: pd.DataFrame) -> pd.DataFrame:
            words = {name: random.choice(["a", "b"], len(rows)) for name in names[::2]}
            return rows.assign(**words, **{name: random.normal(size=len(rows)) for name in names[1::2]})

        noisy = replace(case, train=widened(case.train), test=widened(case.test))
        found, shuffled = scored(noisy), scored(replace(noisy, labels=random.permutation(case.labels)))
        is_new = not shuffled.reads <= {*case.theory.rules.columns, *case.theory.rules.concepts}
        shares = len(found.reads.intersection(names)) / NOISE_COLUMNS, shuffled.conditions > 0, is_new
        return [100 * share for share in shares]

    header("%", "noise columns with points", "shuffled labels: any score", "with a new column")
    for rows in SPLITS:
        drawn = (case for _, found in cases(tables.RISK_HELD_OUT, rows) for case in found)
        row(f"{rows:,} rows", [figures(case, seed) for seed, case in enumerate(drawn)])


def speed() -> None:
    header("CPU s of one fit", "FasterRisk", "kbref", "times faster", "on the table of least gain")
    for rows in SPLITS:
        seconds = np.array(
            [
                np.mean([(run.fasterrisk_seconds, run.scored.seconds) for run in found], 0)
                for found in runs(rows).values()
            ]
        )
        faster, own = seconds.mean(0)
        row(f"{rows:,} rows", [[faster, own, faster / own, min(seconds[:, 0] / seconds[:, 1])]], 2)


def million() -> None:
    """LightGBM is given the rules as features, and making those is not timed."""
    made = plant(0, 1_000_000, 5)
    case = Case(Theory.parse(made.given_rules), made.train, made.labels, made.test, made.test_labels)
    found, label, features = scored(case), label_of(case), RuleFeatures(case.theory)
    extended, is_case = features.fit_transform(case.train), case.labels == label
    model, seconds = timed(lambda: LGBMClassifier(n_jobs=1, verbose=-1).fit(extended, is_case))
    boosted = model.predict_proba(features.transform(case.test))[:, 1]
    header("a million rows", "CPU s", "AUC %")
    row("LightGBM", [[seconds, auc(case.truth == label, boosted)]])
    row("kbref", [[found.seconds, auc(case.truth == label, found.risks)]])


SECTIONS = {
    "auc": ranking,
    "unaided": unaided,
    "calibration": calibration,
    "noise": noise,
    "speed": speed,
    "million": million,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - SECTIONS.keys():
        sys.exit(f"no section {min(unknown)!r}; use {', '.join(SECTIONS)}")
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
