"""Other tools that build scorecards. Each gives its risks for the test rows, and then the CPU seconds of its fit."""

import time
import warnings

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from benchmarks.cache import cached
from benchmarks.installs import install_fasterrisk, install_optbinning

CONDITIONS, BINS = 12, 3


@cached
def fasterrisk(train: np.ndarray, is_case: np.ndarray, test: np.ndarray) -> np.ndarray:
    """With its defaults, on each column cut at its deciles."""
    install_fasterrisk()
    from fasterrisk.fasterrisk import RiskScoreClassifier, RiskScoreOptimizer

    both, tests = np.vstack([train, test]), []
    for column in both.T:
        if len(known := column[: len(train)][~np.isnan(column[: len(train)])]):
            cuts = np.unique([known.min(), *np.quantile(known, np.arange(1, 10) / 10, method="lower")])
            tests += [*(column > cut for cut in cuts), np.isnan(column)]
    truth = np.array([holds for holds in tests if 0 < holds[: len(train)].sum() < len(train)], float).T
    start = time.process_time()
    with np.errstate(all="ignore"):
        optimizer = RiskScoreOptimizer(truth[: len(train)], 2.0 * is_case - 1, min(CONDITIONS, truth.shape[1]))
        optimizer.optimize()
        best = RiskScoreClassifier(*optimizer.get_models(0))
    seconds = time.process_time() - start
    return np.append(best.predict_prob(truth[len(train) :]), seconds)


@cached
def optbinning(train: np.ndarray, is_case: np.ndarray, test: np.ndarray, is_text: np.ndarray) -> np.ndarray:
    """A logistic regression on weights of evidence, whose columns enter stepwise. Its points are not rounded.

    Each bin of a column but one counts as a condition. A bin for missing cells is free.
    """
    install_optbinning()
    from optbinning import OptimalBinning

    start, labels, binned = time.process_time(), is_case.astype(int), {}
    with warnings.catch_warnings(action="ignore"):
        for at, column in enumerate(train.T):
            binning = OptimalBinning(dtype="categorical" if is_text[at] else "numerical", max_n_bins=BINS)
            if conditions := max(0, len(binning.fit(column, labels).splits) - is_text[at]):
                evidence = [binning.transform(rows[:, at], metric_missing="empirical") for rows in (train, test)]
                binned[at] = conditions, *evidence

    def evidence_of(columns: list[int], part: int = 1) -> np.ndarray:
        return np.array([binned[at][part] for at in columns]).T

    def fitted(columns: list[int]) -> LogisticRegression:
        return LogisticRegression().fit(evidence_of(columns), labels)

    def loss(columns: list[int]) -> float:
        return log_loss(labels, fitted(columns).predict_proba(evidence_of(columns)))

    chosen, room = [], CONDITIONS
    while left := [at for at in binned if at not in chosen and binned[at][0] <= room]:
        chosen.append(min(left, key=lambda at: loss([*chosen, at])))
        room -= binned[chosen[-1]][0]
    risks = fitted(chosen).predict_proba(evidence_of(chosen, 2))[:, 1] if chosen else np.full(len(test), labels.mean())
    return np.append(risks, time.process_time() - start)
