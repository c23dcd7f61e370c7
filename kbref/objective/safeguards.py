"""The rows whose answers a revision must leave alone, whatever form its edits take."""

from collections.abc import Iterable

import numpy as np

from kbref.data.dataset import UNLABELLED, Dataset
from kbref.evaluate.bits import count, pack, unpack
from kbref.evaluate.evaluation import Answers, Evaluation
from kbref.logic.edits import Edit, edited_concept
from kbref.logic.rules import NEVER, Rule
from kbref.objective.chance import flip_counts
from kbref.settings import tuning


class Safeguards:
    """Locked rules, and rules or conditions whose drop was rejected, must go on deciding their rows.

    `barred` has the edits that would drop them.
    """

    def __init__(self, given: Evaluation, dataset: Dataset, barred: Iterable[Edit]) -> None:
        self._given, self._dataset, rules = given.answers, dataset, given.rules
        self._frozen = None if dataset.frozen is None else pack(dataset.frozen)
        self._unlabelled = dataset.labels == UNLABELLED if len(dataset) > dataset.class_sizes.sum() else None
        self._decided = []
        for drop in barred:
            without = edited_concept(rules.concepts[drop.head], [drop]) or [Rule(drop.head, NEVER)]
            rows = given.answers_with({drop.head: without}).differing(self._given)
            # A locked definition that only ever holds a rule back, such as a stop codon, need not stay in use.
            if drop.before and drop.before.locked and drop.head not in rules.answer_heads:
                rows &= ~self._given.given[rules.labels.index(str(rules.default))]
            self._decided += [rows] * bool(rows.any())

    def breached(self, answers: Answers) -> int:
        """How many rows these answers change that they may not."""
        flipped = answers.differing(self._given)
        rows = 0 if self._frozen is None else count(flipped & self._frozen)
        rows += sum(self._silenced(decided, flipped) for decided in self._decided)
        return rows if self._unlabelled is None else rows + self._unsupported(answers, self._unlabelled)

    def _silenced(self, decided: np.ndarray, flipped: np.ndarray) -> int:
        """What must stay may lose the rows on which it is worse, but not a random part of them, nor all."""
        settings, lost, rows = tuning().evidence, count(decided & flipped), count(decided)
        if lost <= settings.incidental_share * rows:
            return 0
        if rows - lost < settings.incidental_share * rows:
            return lost
        is_right = self._dataset.right[self._dataset.labels, self._given.labels]
        on_lost, on_all = (is_right[unpack(bits, len(is_right))].mean() for bits in (decided & flipped, decided))
        error = np.sqrt(on_all * (1 - on_all) * (1 / lost - 1 / rows))
        return 0 if on_all - on_lost > settings.contrast_errors * error else lost

    def _unsupported(self, answers: Answers, unlabelled: np.ndarray) -> int:
        """The rows that go from one answer to another, where next to none of those that do so has a label."""
        classes, share = len(self._dataset.classes), 1 - unlabelled.mean()
        moved = np.flatnonzero(self._given.labels != answers.labels)
        old, new = self._given.labels[moved], answers.labels[moved]
        rows, labels = flip_counts(old, new, None, classes), flip_counts(old, new, ~unlabelled[moved], classes)
        is_telling = rows * share >= tuning().evidence.few_labels / 2
        return int(rows[is_telling & lacks_labels(labels, rows * share)].sum())


def lacks_labels(labels: np.ndarray | int, expected: np.ndarray | float) -> np.ndarray:
    """Whether a part of the table has too few labels for anything to be learned about it."""
    settings = tuning().evidence
    return np.asarray(labels < np.minimum(settings.few_labels, settings.least_share_of_labels * expected))
