"""How often a fitted model breaks each rule."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from kbref.data.frames import column_from_values, table_from_frame
from kbref.data.table import Table
from kbref.errors import InputError
from kbref.evaluate.labels import require_labels, yes_label
from kbref.logic.answers import answer_gates
from kbref.logic.conditions import Name
from kbref.logic.directives import Directive
from kbref.logic.limits import Limits
from kbref.logic.naming import listed
from kbref.logic.rules import RuleBase
from kbref.syntax.document import Document
from kbref.syntax.printer import format_directive, format_rule
from kbref.tabular.proofs import rules_in_proofs
from kbref.tabular.rows import classifying, evaluate, label_indexes, rearranged
from kbref.theory import Theory

# A score that falls by less than this share of its size is taken as unchanged.
ROUNDING = 1e-6


@dataclass(frozen=True)
class Example:
    """`row` is a position in the data, from 0."""

    row: int
    detail: str


@dataclass(frozen=True)
class Violation:
    """Of the `rows` that a rule applies to, the model went against it on `broken`."""

    rule: str
    line: int | None
    rows: int
    broken: int
    examples: tuple[Example, ...]

    @property
    def rate(self) -> float:
        return self.broken / self.rows if self.rows else 0.0


class Violations(tuple[Violation, ...]):
    """Prints as a table."""

    def __str__(self) -> str:
        lines = [f"{'rate':>7} {'broken':>8} {'of':>8}  rule"]
        for found in self:
            rate = f"{found.rate:.2%}" if found.rows else "-"
            lines.append(f"{rate:>7} {found.broken:>8,} {found.rows:>8,}  {found.rule}")
            lines += [f"{'':29}row {example.row}: {example.detail}" for example in found.examples]
        return "\n".join(lines)


@dataclass(frozen=True, eq=False)
class _Check:
    rule: str
    line: int | None
    applies: np.ndarray
    wrong: np.ndarray
    detail: Callable[[int], str]

    def counted(self, examples: int) -> Violation:
        broken = np.flatnonzero(self.applies & self.wrong).tolist()
        shown = tuple(Example(row, self.detail(row)) for row in broken[:examples])
        return Violation(self.rule, self.line, int(self.applies.sum()), len(broken), shown)


def violations(
    theory: str | Path | Theory,
    model: Any,
    X: Any,
    *,
    require: Sequence[str] = (),
    outputs: Sequence[str] = ("prediction",),
    positive: str | None = None,
    examples: int = 3,
    seed: int = 0,
) -> Violations:
    """Checks a model, or a function of rows, against the rules, and the `increasing` and `decreasing` lines.

    By default the rules classify, and the model breaks one by answering otherwise on a row whose proof uses it.
    With `require`, those concepts must hold on every row instead, and read the model's answers as `outputs`.
    """
    document = Theory.of(theory).document.plain("violations")
    predict = getattr(model, "predict", model)
    if not callable(predict):
        raise InputError(f"the model must have a predict method or be a function, not this {type(model).__name__}")
    table = table_from_frame(X)
    if not len(table):
        raise InputError("the data has no rows")
    answers = np.asarray(predict(X))
    if answers.shape[:1] != (len(table),):
        raise InputError(f"there are {len(table)} rows, but the model's answers have the shape {answers.shape}")
    rules = None
    checks: list[_Check] = []
    if require:
        checks += _required(document, table, answers.reshape(len(table), -1), listed(require), listed(outputs))
    elif document.rules.answer_heads or document.rules.scores:
        labels = column_from_values("classes", getattr(model, "classes_", answers))
        rules = classifying(document, "violations without require=", labels, positive)
        checks += _classified(document, rules, table, answers)
    checks += _monotone(document, X, table, _scorer(model, rules), np.random.default_rng(seed))
    if not checks:
        require_labels(document.rules, "violations without require=")
        raise InputError(f"{document.file} has no rule, and no increasing or decreasing line, to check")
    return Violations(check.counted(examples) for check in checks)


def _directive_line(document: Document, word: str, fits: Callable[[tuple[str, ...]], bool]) -> int | None:
    found = (statement for statement, line in document.directives() if line.word == word and fits(line.texts))
    return next(map(document.line, found), None)


def _classified(document: Document, rules: RuleBase, table: Table, answers: np.ndarray) -> Iterator[_Check]:
    evaluation = evaluate(document, table, rules)
    expected = evaluation.answers.labels
    wrong = label_indexes(rules, column_from_values("the model's answers", answers)) != expected

    def detail(row: int) -> str:
        return f"the rules say {rules.labels[expected[row]]}, the model {answers.ravel()[row]}"

    used = rules_in_proofs(evaluation)
    for head, own in rules.concepts.items():
        # The rule by which a score answers is in no line of the file.
        lines = [document.line(statement) for statement in document.rule_statements.get(head, ())]
        for rule, line, rows in zip_longest(own, lines, used[head]):
            yield _Check(format_rule(rule, wrap=False), line, rows, wrong, detail)
    default = str(rules.default)
    rows = evaluation.rows(answer_gates(rules)[default])
    line = _directive_line(document, "class", lambda texts: len(texts) == 1)
    yield _Check(format_directive(Directive("class", (default,))), line, rows, wrong, detail)


def _required(
    document: Document, table: Table, answers: np.ndarray, concepts: list[str], outputs: list[str]
) -> Iterator[_Check]:
    rules = document.rules
    if answers.shape[1] != len(outputs):
        raise InputError(f"the model gives {answers.shape[1]} values for each row; name each in outputs=")
    needed = rules.only(map(rules.require_concept, concepts))
    given = {name: column_from_values(name, answers[:, at]) for at, name in enumerate(outputs)}
    names = {name: name for name in (*table.names, *given)}
    both = Table(names, table.source, len(table), lambda name: given[name] if name in given else table.column(name))
    evaluation = evaluate(document, both, needed)

    def detail(row: int) -> str:
        return ", ".join(f"{name} = {value}" for name, value in zip(outputs, answers[row], strict=True))

    for head in concepts:
        holds, fails = evaluation.holds(Name(head)), evaluation.holds(Name(head), positive=False)
        text = " ".join(format_rule(rule, wrap=False) for rule in rules.concepts[head])
        yield _Check(text, document.line(document.rule_statements[head][0]), holds | fails, fails, detail)


def _scorer(model: Any, rules: RuleBase | None) -> Callable[[Any], np.ndarray]:
    """A number for each row that rises with the answer. Earlier class lines are higher, and yes is above no."""
    predict = getattr(model, "predict", model)

    def heights(labels: Any) -> np.ndarray:
        if rules is None:
            return np.arange(len(labels))
        places = label_indexes(rules, column_from_values("the model's answers", labels)).astype(float)
        return places if yes_label(rules.labels) == rules.default else -places

    def score(rows: Any) -> np.ndarray:
        if hasattr(model, "predict_proba") and hasattr(model, "classes_"):
            return np.asarray(model.predict_proba(rows)) @ heights(model.classes_)
        answers = np.asarray(predict(rows))
        if rules is not None:
            return heights(answers)
        if answers.dtype.kind not in "biuf" or answers.size != len(answers):
            raise InputError("increasing and decreasing need one number for each row, or class lines to order labels")
        return answers.ravel().astype(float)

    return score


def _monotone(
    document: Document, X: Any, table: Table, score: Callable[[Any], np.ndarray], random: np.random.Generator
) -> Iterator[_Check]:
    """Each row is scored again with one cell taken from another row."""
    limits = Limits.of(document.rules.directives)
    lines = [("increasing", name) for name in limits.increasing] + [("decreasing", name) for name in limits.decreasing]
    if not lines:
        return
    table, own, before = table.declare(document.rules.column_types), np.arange(len(table)), score(X)

    def check(word: str, name: str) -> _Check:
        column, donors = table.column(name), random.permutation(len(table))
        moved = np.sign(np.nan_to_num(column.numbers()[donors] - column.numbers()))
        after = score(
            rearranged(X, {at: donors if known == column.name else own for at, known in enumerate(table.names)})
        )
        rise = (after - before) * moved * (1 if word == "increasing" else -1)

        def detail(row: int) -> str:
            old, new = column.cells()[row], column.cells()[int(donors[row])]
            return f"{name} from {old} to {new} takes the score from {before[row]:.4g} to {after[row]:.4g}"

        line = _directive_line(document, word, lambda texts: name in texts)
        wrong = rise < -ROUNDING * np.maximum(np.abs(before), np.abs(after))
        return _Check(format_directive(Directive(word, (name,))), line, moved != 0, wrong, detail)

    yield from (check(word, name) for word, name in lines)
