"""Rule distillation (Hu and others 2016): a student imitates its own answers as the rules would correct them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, final

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from kbref.data.dataset import UNLABELLED
from kbref.data.frames import column_from_values
from kbref.errors import InputError, suggestion
from kbref.logic.answers import answer_gates
from kbref.logic.conditions import Name
from kbref.losses.inputs import Rules, as_rows, distinct_names, reduced
from kbref.tabular.rows import classifying, evaluate, label_indexes
from kbref.theory import Theory


@final
class RuleDistillation(nn.Module):
    """Each class line is a rule: where its concept decides a row, the label is that line's.

    `classes` has the label of each logit. `confidence` weighs class concepts, 1 by default; `math.inf` is a hard rule.
    Rows that fall to the default class are left to the student.
    """

    def __init__(
        self,
        theory: Rules,
        classes: Sequence[Any],
        *,
        strength: float = 6.0,
        imitation: float = 0.5,
        confidence: Mapping[str, float] | None = None,
        positive: str | None = None,
    ) -> None:
        super().__init__()
        self.classes, self.strength, self.imitation = distinct_names(classes), strength, imitation
        self.confidence = dict(confidence or {})
        if not (0 < strength < math.inf and 0 <= imitation <= 1 and all(own >= 0 for own in self.confidence.values())):
            raise InputError("strength must be above 0, imitation between 0 and 1, and no confidence negative")
        self._document = Theory.of(theory).document.plain(type(self).__name__)
        labels = column_from_values("classes", list(classes))
        self._rules = classifying(self._document, type(self).__name__, labels, positive)
        self._indexes = label_indexes(self._rules, labels)
        for head in self.confidence:
            if head not in (heads := self._rules.answer_heads):
                raise InputError(f"confidence names {head!r}, which no class line does{suggestion(head, heads)}")
        for label, _ in self._rules.classes:
            if self._rules.labels.index(label) not in self._indexes:
                raise InputError(f"the rules answer {label!r}, which is not among the classes")

    def violations(self, rows: Any) -> Tensor:
        """(rows, classes): the confidence of the rules that each label would break. Work it out once, and index it."""
        evaluation = evaluate(self._document, rows, self._rules)
        broken = np.zeros((evaluation.facts.rows, len(self.classes)))
        answered = {label: evaluation.rows(gate) for label, gate in answer_gates(self._rules).items()}
        for label, head in self._rules.classes:
            decided = answered[label] & evaluation.holds(Name(head))
            others = self._indexes != self._rules.labels.index(label)
            broken[np.ix_(decided, others)] += self.confidence.get(head, 1.0)
        return torch.tensor(broken, dtype=torch.get_default_dtype())

    def teacher(self, logits: Tensor, violations: Tensor) -> Tensor:
        """The student's distribution times `exp(-strength * violations)`, normalised. It also serves to predict."""
        as_rows(logits, self.classes)
        if violations.shape != logits.shape:
            raise InputError(f"the violations have the shape {tuple(violations.shape)}, not {tuple(logits.shape)}")
        return (logits.detach() - self.strength * violations.to(logits)).softmax(-1)

    def forward(self, logits: Tensor, violations: Tensor, labels: Tensor | None = None) -> Tensor:
        """`labels` indexes the classes, with -1 for a row that has none."""
        loss = self.imitation * reduced(
            cross_entropy(logits, self.teacher(logits, violations), reduction="none"), "mean"
        )
        if labels is None:
            return loss
        known = labels != UNLABELLED
        return loss + (1 - self.imitation) * reduced(
            cross_entropy(logits[known], labels[known], reduction="none"), "mean"
        )
