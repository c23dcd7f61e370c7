"""What the quality benchmarks share: one revision, scored on other rows."""

import time
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

from benchmarks import peers
from kbref import InputWarning, RuleFeatures, RuleRefiner, Theory
from kbref.logic.edits import Edit

PEERS = ("LightGBM", "LightGBM, balanced", "ensemble")


@dataclass(frozen=True)
class Revised:
    given: Theory
    theory: Theory
    edits: list[Edit]
    seconds: float

    @property
    def touched(self) -> int:
        return sum(edit.conditions for edit in self.edits)

    @property
    def concepts_kept(self) -> float:
        """The percentage of the owner's concepts, those that answer aside, on which the answers still rest."""
        given = self.given.rules
        own = given.live.concepts.keys() - set(given.answer_heads)
        return 100 * len(own & self.theory.rules.live.concepts.keys()) / len(own) if own else np.nan


@dataclass(frozen=True)
class Case:
    """`metric` is "accuracy" or "macro_f1". `faulty_heads` are the concepts in which faults were planted."""

    theory: Theory
    train: pd.DataFrame
    labels: np.ndarray
    test: pd.DataFrame
    truth: np.ndarray
    metric: str = "accuracy"
    faulty_heads: frozenset[str] = frozenset()

    @staticmethod
    def drawn(
        theory: Theory, frame: pd.DataFrame, target: str, rows: int, seed: int, metric: str, test_rows: int = 10_000
    ) -> "Case":
        """Trains on `rows` rows, at most two thirds of the table, and tests on up to `test_rows` others."""
        order = np.random.default_rng(seed).permutation(len(frame))
        rows = min(rows, len(frame) * 2 // 3)
        return Case.split(theory, frame, target, order[:rows], order[rows : rows + test_rows], metric)

    @staticmethod
    def folds(theory: Theory, frame: pd.DataFrame, target: str, folds: int, metric: str) -> list["Case"]:
        splits = KFold(folds, shuffle=True, random_state=0).split(frame)
        return [Case.split(theory, frame, target, train, test, metric) for train, test in splits]

    @staticmethod
    def split(
        theory: Theory, frame: pd.DataFrame, target: str, train: np.ndarray, test: np.ndarray, metric: str
    ) -> "Case":
        labels, cells = frame[target].astype(str).to_numpy(), frame.drop(columns=target)
        return Case(theory, cells.iloc[train], labels[train], cells.iloc[test], labels[test], metric)

    def figure(self, answers: np.ndarray) -> float:
        """In percent: the error where the metric is accuracy, and else the metric itself."""
        score = 100 * peers.METRICS[self.metric](self.truth, answers.astype(str))
        return 100 - score if self.metric == "accuracy" else score

    def figure_of(self, theory: Theory) -> float:
        return self.figure(theory.predict(self.test))

    def comparisons(self) -> list[float]:
        """The figure of the rules as given, and then of each of PEERS."""
        train, test = self.features
        boosted = [peers.lightgbm(train, self.labels, test, balanced) for balanced in (False, True)]
        answers = [*boosted, peers.ensemble(train, self.labels, test, self.metric)]
        return [self.figure_of(self.theory), *map(self.figure, answers)]

    @cached_property
    def features(self) -> tuple[np.ndarray, np.ndarray]:
        """The training and test rows for a peer, with a column for each of the rules' concepts.

        Text, and each letter of a sequence, gets a column for each value. LightGBM's own handling of categories
        barely splits a hundred rows.
        """
        rows = pd.concat([self.train, self.test], ignore_index=True)
        concepts = RuleFeatures(self.theory, nearness=False, keep=False, unknown=np.nan).fit_transform(rows)
        if self.theory.rules.sequence:
            rows = pd.DataFrame(map(list, rows[self.theory.rules.sequence[0]]))
        both = np.hstack([pd.get_dummies(rows).to_numpy(float), concepts.sort_index(axis=1).to_numpy(float)])
        return both[: len(self.train)], both[len(self.train) :]

    def revised(self, **parameters: Any) -> Revised:
        start = time.process_time()
        with warnings.catch_warnings(action="ignore", category=InputWarning):
            theory = RuleRefiner(self.theory, **parameters).fit(self.train, self.labels).theory_
        seconds = time.process_time() - start
        return Revised(self.theory, theory, self.theory.diff(theory), seconds)


def header(*names: str) -> None:
    print("\n| " + " | ".join(names) + " |\n" + "|---" * len(names) + "|")


def row(name: str, runs: Iterable[Sequence[float]], digits: int = 1, most: Sequence[int] = ()) -> np.ndarray:
    """Prints the mean of each figure over the runs, or the largest for those at the indexes `most`.

    NaN marks a figure that does not apply.
    """
    figures = np.array(list(runs), dtype=float)
    means = figures.mean(axis=0)
    means[list(most)] = figures.max(axis=0)[list(most)]
    cells = ("" if np.isnan(mean) else f"{mean:.{digits}f}" for mean in means)
    print(f"| {name} | {' | '.join(cells)} |", flush=True)
    return means
