"""Whether a concept became wider or narrower, and a value can differ, by z3. The evaluator confirms every example."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import z3

from kbref.analysis.formulas import Formulas, Undecided
from kbref.analysis.layers import resting_on
from kbref.analysis.proof import truth_of
from kbref.analysis.symbols import Case, Row
from kbref.data.frames import table_from_frame
from kbref.evaluate.evaluation import Evaluation
from kbref.figures import plain_number
from kbref.logic.canonical import canonical
from kbref.logic.columns import ColumnType
from kbref.logic.conditions import Atom, Letter, Name
from kbref.logic.risks import with_bands
from kbref.logic.rules import RuleBase
from kbref.logic.values import with_inner

VERDICTS = {(False, False): "equivalent", (True, False): "wider", (False, True): "narrower", (True, True): "neither"}
# Seconds to look for an example that is easier to read, once one is known to exist.
POLISH = 1.0
_Test = Callable[[Evaluation, Evaluation], object]


@dataclass(frozen=True)
class ConceptChange:
    """`gained` holds only in the new rules, `lost` only in the old. `doubt` turns false to or from unknown."""

    head: str
    verdict: str
    gained: Case | None = None
    lost: Case | None = None
    doubt: Case | None = None
    reason: str | None = None


@dataclass(frozen=True)
class AnswerChange:
    """`verdict` is same, differ or unknown."""

    verdict: str
    case: Case | None = None
    before: str | None = None
    after: str | None = None
    reason: str | None = None


@dataclass(frozen=True)
class ValueChange:
    """`verdict` is same, differ, unknown, added or dropped. On the case, None is an unknown number."""

    name: str
    verdict: str
    case: Case | None = None
    before: float | None = None
    after: float | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Meanings:
    concepts: list[ConceptChange]
    answers: AnswerChange
    values: list[ValueChange]


def compare(old: RuleBase, new: RuleBase, seconds: float) -> Meanings:
    """Both have their class lines. Covers what was edited, and the classes, scores and estimate that rest on that."""
    prover = _Prover(with_bands(old), with_bands(new), seconds)
    tops = {name for rules in (old, new) for name in (*rules.answer_heads, *rules.scores.values(), rules.estimate)}
    shown = prover.changed | (prover.affected & tops)
    heads = [head for head in {**old.levels, **new.levels} if head in shown]
    # By its name in the new version, a value's name in the old.
    names = {name: name for name in {**old.definitions, **new.definitions} if name in shown}
    names |= {name: was for label, name in new.scores.items() if (was := old.scores.get(label, name)) != name}
    left = len(heads) + len(names) + 1
    values = [prover.value(was, name, left - done) for done, (name, was) in enumerate(names.items())]
    verdicts = [prover.verdict(head, left - done) for done, head in enumerate(heads, len(names))]
    return Meanings(verdicts, prover.answers(), values)


def _changed(old: RuleBase, new: RuleBase, row: Row) -> set[str]:
    def tests(rules: RuleBase, name: str) -> Iterable[Atom]:
        if name in rules.definitions:
            return rules.definitions[name].atoms
        return with_inner(atom for rule in rules.concepts.get(name, ()) for atom in rule.atoms)

    def meaning(rules: RuleBase, name: str) -> object:
        reads_letters = rules.sequence and any(isinstance(atom, Letter) for atom in tests(rules, name))
        bodies = {canonical(rule.body) for rule in rules.concepts.get(name, ())}
        expression = name in rules.definitions and rules.definitions[name].expression
        return bodies, expression, reads_letters and rules.sequence

    def is_retyped(name: str) -> bool:
        read = (column for atom in tests(old, name) for column in old.own_columns(atom))
        return retyped and any(row.key(column) in row.unclear for column in read)

    retyped = old.column_types != new.column_types
    names = {*old.rests_on, *new.rests_on}
    return {name for name in names if meaning(old, name) != meaning(new, name) or is_retyped(name)}


class _Prover:
    def __init__(self, old: RuleBase, new: RuleBase, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds
        self._versions = old, new
        self._row = Row(self._versions)
        self.changed = _changed(old, new, self._row)
        self.affected = resting_on(old, self.changed) | resting_on(new, self.changed)
        self._formulas = [Formulas(rules, self._row, self.changed, self._deadline) for rules in self._versions]

    def value(self, was: str, name: str, questions_left: int) -> ValueChange:
        old, new = self._versions
        if was not in old.definitions or name not in new.definitions:
            return ValueChange(name, "added" if name in new.definitions else "dropped")

        def differ(one: Evaluation, other: Evaluation) -> bool:
            return _number(one, was) != _number(other, name)

        try:
            parts = self._prepared([was], [name])
            before, after = self._formulas[0].values[was], self._formulas[1].values[name]
            goal = z3.Or(before.known != after.known, z3.And(before.known, before.number != after.number))
            case = self._example(goal, parts, self._until(questions_left), differ)
        except Undecided as why:
            return ValueChange(name, "unknown", reason=str(why))
        if case is None:
            return ValueChange(name, "same")
        one, other = (self._evaluated(part, case) for part in parts)
        return ValueChange(name, "differ", case, _number(one, was), _number(other, name))

    def _until(self, questions_left: int) -> float:
        """One hard question must not use up the time of all the others."""
        return time.monotonic() + (self._deadline - time.monotonic()) / min(questions_left, 3)

    def verdict(self, head: str, questions_left: int) -> ConceptChange:
        old, new = self._versions
        if head not in old.concepts or head not in new.concepts:
            return ConceptChange(head, "added" if head in new.concepts else "dropped")
        until = self._until(questions_left)

        def example(goal: z3.BoolRef, fits: Callable[[bool | None, bool | None], object]) -> Case | None:
            return self._example(goal, parts, until, lambda *both: fits(*(truth_of(one, Name(head)) for one in both)))

        gained = doubt = None
        try:
            parts = self._prepared([head], [head])
            (held, failed), (holds, fails) = (formulas.sides[Name(head)] for formulas in self._formulas)
            gained = example(z3.And(holds, z3.Not(held)), lambda was, now: now and not was)
            lost = example(z3.And(held, z3.Not(holds)), lambda was, now: was and not now)
            if gained is None and lost is None:
                doubt = example(failed != fails, lambda was, now: {was, now} == {False, None})
        except Undecided as why:
            return ConceptChange(head, "unknown", gained, reason=str(why))
        return ConceptChange(head, VERDICTS[gained is not None, lost is not None], gained, lost, doubt)

    def answers(self) -> AnswerChange:
        old, new = self._versions
        if old.estimate and new.estimate:
            found = self.value(old.estimate, new.estimate, 1)
            before, after = (None if found.case is None else plain_number(side) for side in (found.before, found.after))
            return AnswerChange(found.verdict, found.case, before, after, found.reason)
        if old.estimate or new.estimate:
            return AnswerChange("differ", reason="one version answers with a number, and the other with a label")
        same_lines = all(old.said(word) == new.said(word) for word in ("class", "unknown"))
        if same_lines and self.affected.isdisjoint(old.answer_heads):
            return AnswerChange("same")
        labels = list(dict.fromkeys(old.labels + new.labels))
        try:
            parts = self._prepared(old.answer_heads, new.answer_heads)
            goal = self._answer(0, labels) != self._answer(1, labels)
            case = self._example(goal, parts, self._deadline, lambda one, other: _label(one) != _label(other))
        except Undecided as why:
            return AnswerChange("unknown", reason=str(why))
        if case is None:
            return AnswerChange("same")
        return AnswerChange("differ", case, *(_label(self._evaluated(part, case)) for part in parts))

    def _answer(self, version: int, labels: list[str]) -> z3.ArithRef:
        rules = self._versions[version]
        assert rules.default is not None
        answer, undecided = z3.IntVal(labels.index(rules.default)), z3.BoolVal(False)
        for label, heads in reversed(rules.decisions):
            holds, fails = zip(*(self._formulas[version].sides[Name(head)] for head in heads), strict=True)
            answer = z3.If(z3.Or(holds), labels.index(label), answer)
            undecided = z3.And(z3.Not(z3.Or(holds)), z3.Or(z3.Not(z3.And(fails)), undecided))
        unknown = rules.setting("unknown")
        return answer if unknown is None else z3.If(undecided, labels.index(unknown), answer)

    def _prepared(self, *names: Sequence[str]) -> list[RuleBase]:
        """Writes the formulas of these concepts or values, by version. Returns the rules that they rest on."""
        for version, wanted in enumerate(names):
            self._formulas[version].write(wanted, self._formulas[1 - version], self.affected)
        return [rules.only(wanted) for rules, wanted in zip(self._versions, names, strict=True)]

    def _example(self, goal: z3.BoolRef, parts: Sequence[RuleBase], until: float, confirms: _Test) -> Case | None:
        """The plainest row that meets the goal, or None if there is none."""
        row = self._row
        columns = list(dict.fromkeys(row.key(name) for part in parts for name in part.columns))
        if unclear := row.unclear.intersection(columns):
            raise Undecided(f"the rules do not settle the type of column {min(unclear)!r}")
        facts = [goal, *row.possible(columns)]
        first = _solved(facts, until)
        if first is None:
            return None
        complete, whole, cents = row.complete(columns), row.rounded(columns, 0), row.rounded(columns, 2)
        plainest = complete + whole + row.unsigned(columns)
        tried = [plainest, complete + whole, complete + cents, complete, whole, cents, []]
        samples = row.samples()
        for wishes in [samples + wishes for wishes in tried if samples] + tried:
            try:
                model = _solved(facts + wishes, min(until, time.monotonic() + POLISH)) if wishes else first
            except Undecided:
                continue
            if model is not None:
                case = row.case(model, columns)
                if confirms(*(self._evaluated(part, case) for part in parts)):
                    return case
        cause = "rounding, log, month or like" if samples else "rounding"
        raise Undecided(f"the solver's example does not hold up on a real row, as with {cause}")

    def _evaluated(self, rules: RuleBase, case: Case) -> Evaluation:
        types = {name: stored for name in case if (stored := self._row.declared(name))}
        types |= {name: ColumnType("date") for name, stored in types.items() if stored.kind == "date"}
        table = table_from_frame({name: [value] for name, value in case.items()} or {"row": [1]})
        return Evaluation.of(rules, table.declare(types, rules.named_values))


def _solved(facts: list[z3.BoolRef], until: float) -> z3.ModelRef | None:
    left = until - time.monotonic()
    if left <= 0:
        raise Undecided("out of time")
    solver = z3.Solver()
    solver.set(timeout=int(1000 * left) + 1)
    solver.add(facts)
    result = solver.check()
    if result == z3.unknown:
        if "keyboard" in solver.reason_unknown():
            raise KeyboardInterrupt
        raise Undecided("out of time" if time.monotonic() >= until else "the arithmetic is too hard for the solver")
    return solver.model() if result == z3.sat else None


def _number(evaluation: Evaluation, name: str) -> float | None:
    """To 12 digits, so that a sum in another order is no example of a difference."""
    number = float(evaluation.value(name)[0])
    return None if math.isnan(number) else float(f"{number:.12g}")


def _label(evaluation: Evaluation) -> str:
    return evaluation.rules.labels[evaluation.answers.labels[0]]
