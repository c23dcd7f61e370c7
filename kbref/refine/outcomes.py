"""The parts of a table that have no outcomes, such as declined applicants and blocked payments."""

import warnings
from collections.abc import Iterator

import numpy as np

from kbref.data.column import Column
from kbref.data.dataset import UNLABELLED, Dataset
from kbref.errors import InputWarning
from kbref.evaluate.bits import unpack
from kbref.evaluate.evaluation import Evaluation
from kbref.logic.limits import Limits
from kbref.logic.rules import RuleBase
from kbref.objective.safeguards import lacks_labels
from kbref.settings import tuning


def frozen_rows(rules: RuleBase, dataset: Dataset, limits: Limits) -> np.ndarray | None:
    """The rows of each rule, answer or stretch of a column that has next to no labels; None if there are none.

    Labels that are missing here and there are no such part: the rows around them speak for them.
    """
    known = dataset.labels != UNLABELLED
    if known.all():
        return None
    evaluation, share, frozen = Evaluation.of(rules.live, dataset.table), known.mean(), np.zeros(len(known), bool)
    settings, answers, default = tuning().evidence, evaluation.answers.labels, rules.labels.index(str(rules.default))
    for bits in (*evaluation.answers.given, *(rows for _, rows in evaluation.firing())):
        rows = unpack(bits, len(known))
        size, labels = int(np.count_nonzero(rows)), int(np.count_nonzero(rows & known))
        is_sparse = labels * (len(known) - size) < settings.sparse_labels * size * (known.sum() - labels)
        # Sparse labels where the rules act are overrides, which somebody picked. Where the rules do not act, labels
        # that mostly bear them out are an audit sample, and count.
        is_audit = np.count_nonzero(rows & (answers == default) & dataset.right[dataset.labels, default]) > labels / 2
        is_telling = share * size >= settings.few_labels
        frozen |= rows & (lacks_labels(labels, share * size) or (is_sparse and is_telling and not is_audit))
    # An edit could only spare a stretch of a column that the rules do not read by a condition on that column, and
    # would then expire if the stretch is the newest rows. Only a cap or a share tempts an edit to single one out.
    is_capped = "max_alert_rate" in limits.stated() or bool(dataset.actions)
    for name in dataset.usable:
        column = dataset.table.column(name)
        is_exposed = name in rules.columns or (is_capped and column.type.kind != "date")
        for rows in _beyond_the_labels(column, known) if is_exposed else ():
            frozen |= rows & (share * np.count_nonzero(rows) >= settings.few_labels)
    fired = answers != default
    if fired.any() and not fired.all() and known[~fired].mean() < known[fired].mean() / 2:
        warnings.warn(
            f"labels exist mostly where the rules fired ({known[fired].mean():.0%} of those rows, against "
            f"{known[~fired].mean():.0%} of the others), so recall says little about the cases that they miss",
            InputWarning,
            stacklevel=2,
        )
    return frozen if frozen.any() else None


def without_outcomes(dataset: Dataset) -> np.ndarray:
    """The frozen rows, but for the few that do have a label."""
    return (dataset.labels == UNLABELLED) & (False if dataset.frozen is None else dataset.frozen)


def _beyond_the_labels(column: Column, known: np.ndarray) -> Iterator[np.ndarray]:
    """Rows unlike any labelled one. An earlier policy, which is not in the rule file, may have turned them away."""
    missing = column.missing()
    if not (missing & known).any():
        yield missing
    if column.type.has_order:
        values = column.numbers()
        yield values < values[known & ~missing].min(initial=np.inf)
        yield values > values[known & ~missing].max(initial=-np.inf)
    else:
        codes, levels = column.categories()
        rows, labels = (np.bincount(codes[part], minlength=len(levels)) for part in (~missing, ~missing & known))
        yield from (codes == code for code in np.flatnonzero((labels == 0) & (rows >= tuning().evidence.few_labels)))
