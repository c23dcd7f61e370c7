"""What the owner says that imported rules are for, which their source cannot tell."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from kbref.errors import InputError
from kbref.logic.conditions import as_cut
from kbref.logic.directives import Directive
from kbref.logic.expressions import Named
from kbref.logic.naming import listed
from kbref.logic.rules import RuleBase
from kbref.syntax.native import Reading

_ACTION = re.compile(
    r"^:- class\((approve|accept|allow|refer|review|escalate|decline|reject|deny|block)[,)]", re.I | re.M
)


@dataclass(frozen=True)
class Purpose:
    target: str | None = None
    actions: tuple[str, ...] = ()
    risk: str | None = None
    estimate: bool = False

    def __post_init__(self) -> None:
        if self.actions and not self.risk:
            raise InputError("--actions needs --risk LABEL, the outcome that the later actions guard against")
        if len(self.actions) == 1:
            raise InputError("--actions needs two or more, from the lowest risk up")
        if self.estimate and self.risk:
            raise InputError("give --estimate or --risk, not both")

    @staticmethod
    def of(target: str | None, actions: Sequence[object], risk: object, estimate: bool = False) -> "Purpose":
        """From Python, where a label may be a number or a truth value."""

        def label(value: object) -> str:
            return str(value).lower() if isinstance(value, bool) else str(value)

        names = listed(actions) if isinstance(actions, str) else actions
        return Purpose(target, tuple(map(label, names)), None if risk is None else label(risk), estimate)

    @staticmethod
    def read(reading: Reading) -> "Purpose":
        return Purpose(reading.target, reading.actions, reading.risk, reading.estimate)

    def reading(self, rule: str | None, conditions: Sequence[str] | None = None) -> Reading:
        tested = None if conditions is None else tuple(conditions)
        return Reading(rule, None, self.target, tested, self.actions, self.risk, self.estimate)

    def stated(self, rules: RuleBase) -> RuleBase:
        """With the lines for the actions and the risk, ahead of the class lines."""
        lines = []
        if self.actions:
            given = [label for label, *_ in rules.said("class")]
            if stray := [label for label in dict.fromkeys(given) if label not in self.actions]:
                raise InputError(f"--actions must list every answer, and lacks {', '.join(stray)}")
            if not given:
                raise InputError("--actions needs a CASE or a table whose answers are those actions")
            lines.append(Directive("actions", self.actions))
        if self.risk and self.risk not in rules.risks:
            lines.append(Directive("risk", (self.risk, *self._score(rules))))
        kept = [line for line in rules.directives if not (self.actions and line.word == "actions")]
        at = sum(line.word == "target" for line in kept[:1])
        return rules.with_only_directives([*kept[:at], *lines, *kept[at:]]) if lines else rules

    def _score(self, rules: RuleBase) -> list[str]:
        """The one value that the answers compare, if they show that the risk rises with it."""
        order = self.actions or (rules.default, self.risk)
        rises: dict[str, set[bool]] = {}
        for label, head in rules.classes or [(self.risk, head) for head in rules.roots]:
            cuts = (as_cut(member) for rule in rules.concepts.get(head, ()) for member in rule.body.members)
            for measure, sign, _ in filter(None, cuts):
                if isinstance(measure, Named) and label in order and rules.default in order and label != rules.default:
                    is_riskier = order.index(label) > order.index(rules.default)
                    rises.setdefault(measure.name, set()).add((sign[0] == ">") == is_riskier)
        return list(rises) if list(rises.values()) == [{True}] else []


def actions_hint(text: str) -> str | None:
    """For a rule file whose answers are named like actions, and which has no line that says so."""
    if len(set(_ACTION.findall(text))) < 2 or ":- actions(" in text:
        return None
    return (
        "hint: these answers look like actions. To refine them against an outcome, import with "
        "--actions LOWEST_RISK,...,HIGHEST_RISK --risk LABEL --target OUTCOME_COLUMN"
    )
