"""The least score that a rule file must reach, for `eval --fail-under`."""

from dataclasses import dataclass
from typing import Any

from kbref.errors import InputError
from kbref.evaluate.labels import find_label

OVERALL = ("macro_f1", "accuracy", "balanced_accuracy", "auc", "average_precision", "r2")
BY_CLASS = ("recall", "precision", "f1")


@dataclass(frozen=True)
class Floor:
    score: str
    label: str | None
    least: float

    @staticmethod
    def parse(text: str) -> "Floor":
        """From `0.8`, `accuracy=80%` or `recall:yes=0.8`."""
        subject, _, amount = text.rpartition("=")
        score, _, label = subject.partition(":")
        score = score.strip().lower().replace("-", "_") or OVERALL[0]
        if score not in (BY_CLASS if label else OVERALL):
            known = ", ".join([*OVERALL, *(f"{name}:LABEL" for name in BY_CLASS)])
            raise InputError(f"--fail-under: unknown score {subject!r}; use one of {known}")
        try:
            least = float(f"{amount[:-1]}e-2" if amount.endswith("%") else amount)
        except ValueError:
            least = -1
        if not 0 <= least <= 1:
            raise InputError(f"--fail-under: {amount!r} is not a rate; write one from 0 to 1, such as 0.8 or 80%")
        return Floor(score, label or None, least)

    def shortfall(self, scores: dict[str, Any]) -> str | None:
        """In words, if these scores (`Scores.as_json()`) fall short."""
        name = self.score
        risks = scores.get("risks", {})
        if name in ("auc", "average_precision") and risks:
            # Of several scores, the weakest.
            scores = min(risks.values(), key=lambda own: own[self.score])
        elif "by_action" in scores:
            scores = {"auc": scores["auc_of_actions"]}
        if scores.get("labels" if self.label else name) is None:
            known = [own for own in OVERALL if scores.get(own) is not None] + ["auc", "average_precision"] * bool(risks)
            raise InputError(f"--fail-under: these rules have no {name}; use one of {', '.join(dict.fromkeys(known))}")
        if self.label is not None:
            label = scores["labels"][find_label(self.label, scores["labels"], "--fail-under")]
            name, scores = f"{self.score} of {label!r}", scores["classes"][label]
        # A mean of exact shares can come out a rounding error short.
        if scores[self.score] >= self.least - 1e-12:
            return None
        return f"{name} is {scores[self.score]:.6g}, under the {self.least:g} that --fail-under asks for"
