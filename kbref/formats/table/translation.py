"""A decision, with those that it reads, as rules; and which row each rule comes from."""

import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from kbref.errors import InputError, InputWarning
from kbref.formats.shared.draft import Remark, as_text, either
from kbref.formats.shared.purpose import Purpose
from kbref.formats.table.decision import NULL, Answer, Decision, Source, amount
from kbref.logic.columns import folded
from kbref.logic.conditions import TRUE, Among, Atom, Condition, Missing, Name, OneOf, atoms, conjunction, map_atoms
from kbref.logic.directives import Directive
from kbref.logic.expressions import Expression, Named, Number
from kbref.logic.naming import unique_ids, unused_name
from kbref.logic.rules import Rule, RuleBase
from kbref.logic.values import UNKNOWN, Addend, Branch, Cases, Definition, sum_of


@dataclass
class Translation:
    """`heads` has the rows of `decision` behind each head's rules, and `values` the table behind each named value.

    A table with labels that another one reads becomes a value that numbers them, and a concept for each label.
    `coded` says what each such concept stands for.
    """

    decision: Decision
    text: str = ""
    heads: dict[str, list[int]] = field(default_factory=dict)
    values: dict[str, Decision] = field(default_factory=dict)
    coded: dict[str, Condition] = field(default_factory=dict)
    lines: dict[str, list[int]] = field(default_factory=dict)


def translated(
    decision: Decision, purpose: Purpose, file: str, others: Sequence[Source] = (), revises_others: bool = False
) -> Translation:
    """`others` are the file's further decisions, which this one may read."""
    builder = _Builder(Translation(decision), others, revises_others)
    answers = [*(row.answer for row in decision.rows), *filter(None, [decision.default])]
    is_numeric = all(answer == NULL or amount(answer) for answer in answers)
    is_score = bool(purpose.risk) and not purpose.actions and is_numeric and purpose.risk not in answers
    if purpose.estimate or is_score or decision.policy == "sum" or not all(isinstance(one, str) for one in answers):
        lines = builder.number(purpose)
    else:
        lines = builder.classes(purpose.target or (None if purpose.actions else decision.output))
    rules = RuleBase(tuple(unique_ids(builder.rules)), tuple(lines), tuple(builder.definitions))
    if (target := rules.setting("target")) and folded(target) in map(folded, rules.columns):
        raise InputError(f"{file}: the table tests {target!r}, so that cannot hold its answers; give another --target")
    notes = {head: (decision.rows[at].note for at in own) for head, own in builder.made.heads.items()}
    remarks = [Remark(beside=[next(notes[rule.head])] if rule.head in notes else ()) for rule in rules.rules]
    return replace(builder.made, text=as_text(purpose.stated(rules), Path(file).name, builder.notes, remarks))


class _Builder:
    def __init__(self, made: Translation, others: Sequence[Source], revises_others: bool) -> None:
        self.made, self._others, self._revises_others = made, others, revises_others
        self.rules: list[Rule] = []
        self.definitions: list[Definition] = []
        self.notes: list[str] = []
        self._codes: dict[str, list[str]] = {}
        self._seen: dict[str, bool] = {}  # whether each name is done with
        self._taken = {name for row in made.decision.rows for atom in atoms(row.body) for name in atom.reads}

    def classes(self, target: str | None) -> list[Directive]:
        decision = self.made.decision
        self._taken |= {target} if target else set()
        bodies = {at: self._resolved(decision.rows[at].body) for at in decision.tested}
        lines = [Directive("target", (target,))] if target else []
        for label, run in groupby(decision.tested, key=lambda at: str(decision.rows[at].answer)):
            head = self._name(label)
            own = self.made.heads[head] = list(run)
            self.made.lines[head] = [decision.rows[at].line for at in own]
            self.rules += [Rule(head, conjunction([bodies[at]]), id=decision.rows[at].id) for at in own]
            lines.append(Directive("class", (label, head)))
        # A table with a single answer says where that holds, and the data names the other label.
        is_open = decision.default_row is None and decision.default == NULL and len(self.made.heads) == 1
        if decision.otherwise is not None and not is_open:
            lines.append(Directive("class", (str(decision.otherwise),)))
        return lines

    def number(self, purpose: Purpose) -> list[Directive]:
        decision, target = self.made.decision, purpose.target
        if purpose.actions:
            raise InputError("--actions needs a table whose answers are those actions, and this one gives a number")
        expression = self._expression(decision, _amount)
        target = target or (decision.output if purpose.estimate else None)
        self._taken |= {target} if target else set()
        is_free = folded(decision.output) != folded(target or "")
        name = self._name(decision.output if is_free else "score" if purpose.risk else f"{target} estimate")
        self._define(name, expression, decision, is_locked=False)
        line = Directive("risk", (purpose.risk, name)) if purpose.risk else Directive("estimate", (name,))
        return [Directive("target", (target,)), line] if target else [line]

    def _name(self, words: str) -> str:
        self._taken.add(name := unused_name(words, RuleBase(), self._taken))
        return name

    def _define(self, name: str, expression: Expression, decision: Decision | None, is_locked: bool) -> None:
        self.definitions.append(Definition(name, expression, is_locked))
        if decision:
            self.made.lines[name] = [decision.rows[0].line]
            self.made.values |= {} if is_locked else {name: decision}

    def _expression(self, decision: Decision, value: Callable[[Answer, str], Expression]) -> Expression:
        branches = []
        for row in (decision.rows[at] for at in decision.tested):
            body = conjunction([self._resolved(row.body)])
            branches.append(Branch(body.members[0] if body.count == 1 else body, value(row.answer, row.place)))
            self._follow(branches[-1].value.reads)
        if decision.policy == "sum":
            return sum_of(Addend("+", one.value if one.condition == TRUE else Cases((one,))) for one in branches)
        otherwise = value(NULL if decision.otherwise is None else decision.otherwise, decision.rows[-1].place)
        self._follow(otherwise.reads)
        return Cases((*branches, Branch(None, otherwise))) if branches else otherwise

    def _resolved(self, body: Condition) -> Condition:
        self._follow(name for atom in atoms(body) for name in atom.reads)
        return map_atoms(body, self._decoded)

    def _follow(self, names: Iterable[str]) -> None:
        """Gives a named value to each of these names that another decision works out."""
        for name in list(names):
            self._taken.add(name)
            found = [source for source in self._others if name in source.variables]
            if not found or self._seen.get(name):
                continue
            if name in self._seen:
                raise InputError(f"the decision {found[0].title!r} rests on itself")
            self._seen[name] = False
            try:
                if len(found) > 1:
                    raise InputError("several tables give it")
                upstream = found[0].read()
            except InputError as error:
                message = f"{name!r} is read from a column of the data, since kbref cannot work it out ({error})"
                warnings.warn(message, InputWarning, stacklevel=2)
                self.notes.append(f"The data must have a column {name!r}, with the outcome of that decision.")
            else:
                self._inline(name, upstream)
            self._seen[name] = True

    def _inline(self, name: str, upstream: Decision | Expression) -> None:
        if isinstance(upstream, Expression):
            self._follow(upstream.reads)
            return self._define(name, upstream, None, is_locked=True)
        answers = [*(row.answer for row in upstream.rows), upstream.default or NULL]
        if all(answer == NULL or amount(answer) for answer in answers):
            is_revised = self._revises_others and upstream.policy in ("first", "sum")
            return self._define(name, self._expression(upstream, _amount), upstream, is_locked=not is_revised)
        labels = list(dict.fromkeys(str(answer) for answer in answers if answer != NULL))

        def code(answer: Answer, place: str) -> Expression:
            if isinstance(answer, Expression):
                raise InputError(f"{place}: this answer is worked out, and others of the table are text")
            return UNKNOWN if answer == NULL else Number(labels.index(answer) + 1.0)

        self._define(name, self._expression(upstream, code), upstream, is_locked=True)
        self._codes[name] = labels
        self.notes.append(f"{name} numbers the answers of its table: " + ", ".join(labels) + ".")

    def _decoded(self, atom: Atom) -> Condition:
        name = next((name for name in atom.reads if name in self._codes), None)
        if name is None or isinstance(atom, Missing):
            return atom
        if not isinstance(atom, OneOf | Name):
            raise InputError(f"the decision {name!r} gives text, so it can only be tested for its values, not {atom}")
        tests = [atom] if isinstance(atom, Name) else [OneOf(name, (value,)) for value in atom.values]
        return either(Name(self._concept(name, test)) for test in tests)

    def _concept(self, name: str, test: Atom) -> str:
        if head := next((head for head, meaning in self.made.coded.items() if meaning == test), None):
            return head
        label, labels = test.values[0] if isinstance(test, OneOf) else "true", self._codes[name]
        head = self._name(re.sub(r"\W+", "_", f"{name} is {label}"))
        self.made.coded[head], self.made.lines[head] = test, self.made.lines[name]
        code = labels.index(label) + 1.0 if label in labels else 0.0
        self.rules.append(Rule(head, conjunction([Among(Named(name), (code,))]), locked=True))
        return head


def _amount(answer: Answer, place: str) -> Expression:
    if (found := UNKNOWN if answer == NULL else amount(answer)) is None:
        raise InputError(f"{place}: the table is to give a number, and {answer!r} is none")
    return found
