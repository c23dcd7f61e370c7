"""Planted faults in named values: `python -m benchmarks.planted_values scores bands tariffs control`.

The defaults were chosen with `--tuning`, which has other seeds and other tariffs than the published run.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.random import Generator, default_rng
from sklearn.linear_model import LogisticRegression

from benchmarks import formulas
from benchmarks.formulas import FAULTS, Formula
from benchmarks.revising import header, row
from kbref import InputWarning, RuleRefiner, RuleRegressor, Theory

ROWS, TEST_ROWS = 1_000, 5_000
# The nats by which 1,000 rows are expected to favour the truth over a fault. Picking one edit of many costs 4 to 9.
CLEAR, FAINT = (20.0, 400.0), (8.0, 20.0)
# Faults are found when the revision closes this share of the gap to the truth, on new rows.
CLOSED = 0.75
TARIFFS = {True: (formulas.taxi, formulas.parcel, formulas.power), False: (formulas.rental, formulas.cleaning)}
NOISES = ("even", "growing", "heavy tails", "typos")


@dataclass
class World:
    """A true formula and its noise. Each kind of world says how rows are labelled, and what a version loses on them."""

    truth: Formula
    random: Generator

    @cached_property
    def test(self) -> pd.DataFrame:
        return self.truth.rows(self.random, TEST_ROWS)

    @cached_property
    def true_values(self) -> np.ndarray:
        return self.values(self.theory(self.truth), self.test)

    def values(self, theory: Theory, rows: pd.DataFrame) -> np.ndarray:
        return theory.values(rows)["value"]

    def theory(self, formula: Formula) -> Theory:
        raise NotImplementedError

    def labels(self, values: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def gap(self, theory: Theory) -> float:
        """The nats by which `ROWS` rows are expected to favour the truth."""
        raise NotImplementedError

    def errors(self, theories: Sequence[Theory], train: pd.DataFrame, labels: np.ndarray) -> list[float]:
        """On new rows: of each theory, and then of LightGBM, which gets the first one's value as a column."""
        raise NotImplementedError

    def features(self, theory: Theory, train: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        rows = pd.concat([train, self.test], ignore_index=True)
        both = np.column_stack([pd.get_dummies(rows).to_numpy(float), self.values(theory, rows)])
        return both[: len(train)], both[len(train) :]

    def planted(self, kinds: Sequence[str], size: tuple[float, float]) -> tuple[Formula, list[str]] | None:
        """Each fault is in a piece of its own, and has this size both alone and on top of the others."""
        given, names, gap = self.truth, [], 0.0
        for kind in kinds:
            for name in self.random.permutation([name for name in given.pieces if name not in names] * 3).tolist():
                faulty = given.faulty(kind, name, self.random)
                if faulty and self.is_sensible(faulty):
                    pieces = {**self.truth.pieces, name: faulty.pieces[name]}
                    spare = self.truth.spare ^ (faulty.spare ^ given.spare)
                    alone = self.gap(self.theory(Formula(given.frame, pieces, spare, given.rows)))
                    if size[0] <= alone <= size[1] and (wider := self.gap(self.theory(faulty))) >= gap + size[0]:
                        given, names, gap = faulty, [*names, name], wider
                        break
            else:
                return None
        return given, names

    def is_sensible(self, formula: Formula) -> bool:
        """No owner writes tiers out of order, or an item of no points."""
        for piece in formula.pieces.values() if formula.is_whole else ():
            points, cuts = list(piece.constants.values()), [cut for cut, _ in piece.cuts.values()]
            is_ordered = len(cuts) < 2 or (cuts[0] != cuts[1] and (cuts[0] > cuts[1]) == (">" in piece.text))
            if min(points) < 1 or points != sorted(set(points), reverse=True) or not is_ordered:
                return False
        return True


class Risks(World):
    """The log odds rise with the score, by 1.8 for each standard deviation, which gives an AUC of about 0.85."""

    def theory(self, formula: Formula) -> Theory:
        return Theory.parse(":- target(label).\n:- risk(yes, value).\n" + str(formula).replace("0 + ", "", 1))

    def chances(self, values: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(0.8 - 1.8 * (values - self.true_values.mean()) / self.true_values.std()))

    def labels(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.random.random(len(values)) < self.chances(values), "yes", "no")

    def log_loss(self, stated: np.ndarray) -> float:
        chances = self.chances(self.true_values)
        return float(-np.mean(chances * np.log(stated) + (1 - chances) * np.log1p(-stated)))

    def gap(self, theory: Theory) -> float:
        values, chances = self.values(theory, self.test), self.chances(self.true_values)
        totals, which = np.unique(values, return_inverse=True)
        weights = np.concatenate([np.bincount(which, 1 - chances), np.bincount(which, chances)])
        curve = LogisticRegression(C=1e6).fit(np.tile(totals, 2)[:, None], np.repeat([0, 1], len(totals)), weights)
        return ROWS * (self.log_loss(curve.predict_proba(values[:, None])[:, 1]) - self.log_loss(chances))

    def errors(self, theories: Sequence[Theory], train: pd.DataFrame, labels: np.ndarray) -> list[float]:
        stated = []
        for theory in theories:
            curve = LogisticRegression(C=1e6).fit(self.values(theory, train)[:, None], labels)
            stated.append(curve.predict_proba(self.values(theory, self.test)[:, None])[:, 1])
        known, new = self.features(theories[0], train)
        stated.append(LGBMClassifier(**BOOSTING).fit(known, labels).predict_proba(new)[:, 1])
        return [100 * self.log_loss(own) for own in stated]


class Bands(World):
    """No risk line: the label says whether the score reaches a band, and one in 20 is flipped."""

    FLIPS = 0.05

    @cached_property
    def band(self) -> int:
        return int(np.quantile(self.truth_alone(), 0.65)) + 1

    def truth_alone(self) -> np.ndarray:
        return self.values(Theory.parse(f":- estimate(value).\n{self.truth}"), self.test)

    def theory(self, formula: Formula) -> Theory:
        lines = f":- target(label).\n:- class(yes, hit).\n:- class(no).\nhit :- value >= {self.band}.\n"
        return Theory.parse(lines + str(formula).replace("0 + ", "", 1))

    def labels(self, values: np.ndarray) -> np.ndarray:
        return np.where((values >= self.band) ^ (self.random.random(len(values)) < self.FLIPS), "yes", "no")

    def wrong(self, answers: np.ndarray) -> float:
        return float(np.mean((answers == "yes") != (self.true_values >= self.band)))

    def gap(self, theory: Theory) -> float:
        return ROWS * self.wrong(theory.predict(self.test)) * (1 - 2 * self.FLIPS) * np.log(1 / self.FLIPS - 1)

    def errors(self, theories: Sequence[Theory], train: pd.DataFrame, labels: np.ndarray) -> list[float]:
        known, new = self.features(theories[0], train)
        boosted = LGBMClassifier(**BOOSTING).fit(known, labels).predict(new)
        return [100 * self.wrong(answers) for answers in (*(own.predict(self.test) for own in theories), boosted)]


class Amounts(World):
    """The noise is a tenth of the typical amount, or of each row's own. Typos multiply one amount in 100 by ten."""

    @cached_property
    def noise(self) -> str:
        return NOISES[self.random.integers(len(NOISES))]

    def theory(self, formula: Formula) -> Theory:
        return Theory.parse(f":- target(label).\n:- estimate(value).\n{formula}")

    def spread(self, values: np.ndarray) -> np.ndarray:
        return 0.1 * (np.abs(values) if self.noise == "growing" else np.full(len(values), np.median(self.true_values)))

    def labels(self, values: np.ndarray) -> np.ndarray:
        random, rows = self.random, len(values)
        draws = random.standard_t(3, rows) / 3**0.5 if self.noise == "heavy tails" else random.normal(size=rows)
        typos = np.where((self.noise == "typos") & (random.random(rows) < 0.01), 10, 1)
        return ((values + self.spread(values) * draws) * typos).round(2)

    def gap(self, theory: Theory) -> float:
        misses = (self.values(theory, self.test) - self.true_values) / self.spread(self.true_values)
        return ROWS * float(np.mean(misses**2)) / 2

    def errors(self, theories: Sequence[Theory], train: pd.DataFrame, labels: np.ndarray) -> list[float]:
        """The distance from the true amounts, in percent of their mean. LightGBM learns the given one's residuals."""
        (known, new), loss = self.features(theories[0], train), "l1" if self.noise == "typos" else "l2"
        boosted = new[:, -1] + LGBMRegressor(objective=loss, **BOOSTING).fit(known, labels - known[:, -1]).predict(new)
        estimates = [*(self.values(theory, self.test) for theory in theories), boosted]
        return [100 * np.sqrt(np.mean((own - self.true_values) ** 2)) / self.true_values.mean() for own in estimates]


# Small trees and a slow rate, which beat the defaults on 1,000 rows.
BOOSTING = {"num_leaves": 6, "learning_rate": 0.04, "n_estimators": 120, "n_jobs": 1, "verbose": -1}


def revised(given: Theory, train: pd.DataFrame, labels: np.ndarray, method: str) -> tuple[Theory, float]:
    start = time.process_time()
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        model = (RuleRegressor if given.rules.estimate else RuleRefiner)(given, method=method).fit(train, labels)
    return model.theory_, time.process_time() - start


def run(world: World, given: Formula, faults: list[str], method: str) -> list[float]:
    truth, theory = world.theory(world.truth), world.theory(given)
    train = world.truth.rows(world.random, ROWS)
    labels = world.labels(world.values(truth, train))
    result, seconds = revised(theory, train, labels, method)
    edits = sum(edit.kind != "change_setting" for edit in theory.diff(result))
    is_found = edits <= len(faults) + 1 and world.gap(result) <= (1 - CLOSED) * world.gap(theory)
    return [100 * (is_found if faults else not edits), edits, *world.errors([theory, result], train, labels), seconds]


def table(title: str, world_of: Callable[[Generator], World], options: argparse.Namespace) -> None:
    def runs(kinds: Sequence[str] | int, size: tuple[float, float], line: int) -> Iterator[list[float]]:
        for attempt in count():
            world = world_of(default_rng([not options.tuning, line, attempt]))
            chosen = world.random.choice(FAULTS, kinds).tolist() if isinstance(kinds, int) else kinds
            if found := world.planted(chosen, size):
                yield run(world, *found, options.method)

    def printed(name: str, kinds: Sequence[str] | int, size: tuple[float, float], line: int) -> np.ndarray:
        return row(name, islice(runs(kinds, size, line), options.runs))

    header(title, "right %", "edits", "error as given", "kbref", "LightGBM", "CPU s")
    clear = {**{kind: [kind] for kind in FAULTS}, "two faults": 2, "three faults": 3}
    row("all of the above", [printed(name, kinds, CLEAR, line) for line, (name, kinds) in enumerate(clear.items())])
    printed("one faint fault", 1, FAINT, len(clear))
    printed("no fault: left alone", 0, CLEAR, len(clear) + 1)


def control(options: argparse.Namespace) -> None:
    """A run is right if each gain comes within a tenth of the true one."""
    true = np.array(formulas.GAINS)

    def gains(text: str, seed: int) -> list[float]:
        log = formulas.heater_log(default_rng([not options.tuning, seed]), ROWS)
        given = Theory.parse(f":- estimate(valve).\n{formulas.CONTROLLER.format(text)}")
        result, _ = revised(given, log.drop(columns="opening"), log.opening.to_numpy(), options.method)
        found = formulas.gains_of(result)
        return [100 * np.allclose(found, true, rtol=0.1), len(given.diff(result)), *found]

    header(f"controller, true gains {formulas.GAINS}", "right %", "edits", "P", "I", "D")
    for text in formulas.WRONG_CONTROLLERS:
        row(f"`{text}`", (gains(text, seed) for seed in range(options.runs)), digits=2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=["scores", "bands", "tariffs", "control"])
    parser.add_argument("--method", default="edit")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--tuning", action="store_true")
    options = parser.parse_args()
    tariffs = TARIFFS[options.tuning]
    worlds: dict[str, Callable[[Generator], World]] = {
        "scores": lambda random: Risks(formulas.score(random), random),
        "bands": lambda random: Bands(formulas.score(random), random),
        "tariffs": lambda random: Amounts(tariffs[random.integers(len(tariffs))](random), random),
    }
    for name in options.tables:
        if name == "control":
            control(options)
        else:
            table(name, worlds[name], options)
