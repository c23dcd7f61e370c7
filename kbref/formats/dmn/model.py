"""The decisions of a DMN file, in any version of the standard."""

import re
import warnings
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from kbref.errors import InputError, InputWarning, located
from kbref.formats.shared.markup import Element, Markup
from kbref.formats.table import feel
from kbref.formats.table.decision import (
    NULL,
    Answer,
    Decision,
    Input,
    Row,
    Source,
    hit_policy,
    priority,
    under_policy,
)
from kbref.formats.table.feel_cells import FeelCells, feel_answer, feel_input
from kbref.formats.table.feel_values import Truth
from kbref.logic.expressions import Cell, Expression

_OWNERS = ("decision", "businessKnowledgeModel")


@dataclass(frozen=True)
class Site:
    """Where a decision stands in the file."""

    owner: Element
    table: Element
    output: int


@dataclass(eq=False)
class Model:
    file: str
    markup: Markup
    sites: dict[Decision, Site] = field(default_factory=dict)

    @cached_property
    def tables(self) -> dict[Source, Site]:
        """Each output of each table."""
        found = {}
        for owner in self._owners:
            tables = [element for element in owner.below() if element.name == "decisionTable"]
            for number, table in enumerate(tables, 1):
                for at in range(len(table.all("output"))):
                    site = Site(owner, table, at)
                    found[self._source(site, f" {number}" * (len(tables) > 1))] = site
        return found

    def required(self, source: Source) -> list[Source]:
        """The decisions that it rests on. Another that has an output of the same name is not in its scope."""
        ids = set(source.reads)
        owners = [owner for owner in self._owners if owner.name == "decision" and owner.get("id") in ids]
        found = [one for one, site in self.tables.items() if site.owner in owners and one.variables]
        for owner in owners:
            if not owner.find("decisionTable"):
                names = _names(owner)
                found.append(Source(owner.get("name"), names, names, (), partial(self._literal, owner)))
        return found

    @cached_property
    def _owners(self) -> list[Element]:
        return [child for child in self.markup.root.children if child.name in _OWNERS]

    @cached_property
    def _scope(self) -> feel.Scope:
        elements = list(self.markup.root.below())
        declared = ("inputData", "variable", "formalParameter", "output", "decision")
        names = [element.get("name") for element in elements if element.name in declared]
        inputs = [text_of(element) for element in elements if element.name == "inputExpression"]
        names += [text for text in inputs if re.fullmatch(r"[\w.]+", text)]
        return feel.Scope(tuple(dict.fromkeys(" ".join(name.split()) for name in names if name)))

    def _source(self, site: Site, suffix: str) -> Source:
        owner, outputs = site.owner, site.table.all("output")
        title, own = (owner.get("name") or owner.get("id")) + suffix, outputs[site.output].get("name")
        variables = tuple(f"{name}.{own}" for name in _names(owner)) if outputs[1:] else _names(owner)
        names = (title, *_names(owner), *variables, own, outputs[site.output].get("label"))
        # A table inside another expression is not the decision's outcome.
        variables = (*variables, own) if site.table in owner.children else ()
        title = f"{title}.{own or outputs[site.output].get('label') or site.output + 1}" if outputs[1:] else title
        return Source(title, tuple(filter(None, names)), variables, self._needs(owner), partial(self._decision, site))

    def _needs(self, owner: Element) -> tuple[str, ...]:
        """The ids of all that it rests on."""
        by_id, found = {one.get("id"): one for one in self._owners}, [owner]
        for one in found:
            links = (link for part in one.children for link in part.children if link.name.startswith("required"))
            named = (by_id.get(link.get("href").rpartition("#")[2]) for link in links)
            found += [other for other in named if other and other not in found]
        return tuple(one.get("id") for one in found[1:])

    def _literal(self, owner: Element) -> Expression:
        if (literal := owner.find("literalExpression")) is None:
            raise InputError(f"{self.file}:{owner.line}: it is neither a decision table nor arithmetic")
        with self._at(literal):
            if not isinstance(value := feel.expression(self._feel(literal), self._scope), Expression):
                raise InputError("it is no arithmetic")
        if isinstance(value, Cell):
            raise InputError(f"{self.file}:{owner.line}: it is another name for {value.column!r}")
        return value

    def _decision(self, site: Site) -> Decision:
        table, outputs = site.table, site.table.all("output")
        output, place = outputs[site.output], f"{self.file}:{table.line}"
        stated = f"{table.get('hitPolicy') or 'UNIQUE'} {table.get('aggregation')}"
        if (policy := hit_policy(stated if "COLLECT" in stated.upper() else stated.split()[0])) is None:
            raise InputError(f"{place}: DMN has no hit policy {stated.strip()!r}")
        inputs = tuple(map(self._input, table.all("input")))
        allowed = [self._allowed(one, site) if policy == "priority" else [] for one in outputs]
        rows = tuple(
            self._row(rule, site, inputs, allowed if policy == "priority" else None) for rule in table.all("rule")
        )
        if not rows or not inputs:
            raise InputError(f"{place}: the table has no {'input' if rows else 'rule'}")
        default = output.find("defaultOutputEntry")
        name = output.get("name") if outputs[1:] else output.get("name") or _names(site.owner)[0]
        decision = Decision(
            name or output.get("label") or "answer",
            "first",
            inputs,
            rows,
            self._answer(default) if default else NULL,
            partial(_new_input, self._scope),
            tuple(one.get("name") for one in (*outputs, *self._owners)),
        )
        self.sites[decision := under_policy(decision, policy, place)] = site
        return decision

    def _input(self, element: Element) -> Input:
        stated = element.find("inputExpression") or element
        label, kind = element.get("label"), stated.get("typeRef").rpartition(":")[2].lower()
        text = re.sub(r"^[$#]\{(.*)\}$", r"\1", text_of(stated)) or element.get("inputVariable") or label
        if not text:
            raise InputError(f"{self.file}:{element.line}: this input has no expression")
        try:
            subject = feel.expression(text, self._scope)
            if not isinstance(subject, Expression | Truth):
                raise InputError("it is a constant")
        except InputError as error:
            subject = Cell(label or text)
            message = f"{self.file}:{stated.line}: {text!r} is read from the data's column {label or text!r}: {error}"
            warnings.warn(message, InputWarning, stacklevel=2)
        return feel_input(label or text, FeelCells(subject, self._scope), kind)

    def _row(self, rule: Element, site: Site, inputs: tuple[Input, ...], allowed: list[list[str]] | None) -> Row:
        entries, results, place = rule.all("inputEntry"), rule.all("outputEntry"), f"{self.file}:{rule.line}"
        if (len(entries), len(results)) != (len(inputs), len(site.table.all("output"))):
            raise InputError(f"{place}: this rule does not have one entry for each input and output")
        tests = []
        for entry, column in zip(entries, inputs, strict=True):
            with self._at(entry, f" under {column.header!r}"):
                tests.append(column.reader.test(self._feel(entry)))
        rank: tuple[float, ...] = ()
        if allowed is not None:
            answers = [self._answer(one) if values else NULL for one, values in zip(results, allowed, strict=True)]
            with located(place):
                rank = priority(answers, allowed)
        own, cells = results[site.output], tuple(map(text_of, entries))
        notes = map(text_of, [*rule.all("description"), *rule.all("annotationEntry")])
        row = Row(rule.line, place, cells, tuple(tests), self._answer(own), text_of(own), rule.get("id") or None, rank)
        return replace(row, note=next(filter(None, notes), ""))

    def _answer(self, entry: Element) -> Answer:
        with self._at(entry):
            return feel_answer(self._feel(entry), self._scope)

    def _allowed(self, output: Element, site: Site) -> list[str]:
        """Its own list of values, or that of its type. A table's only output has the type of the decision."""
        typed = [output] if site.table.all("output")[1:] else [output, site.table, *site.owner.all("variable")]
        kind = next(filter(None, (one.get("typeRef") for one in typed)), "").rpartition(":")[2]
        types = [one for one in self.markup.root.all("itemDefinition") if one.get("name") == kind]
        lists = [output.find("outputValues"), *(one.find("allowedValues") for one in types)]
        if (listed := next((one for one in lists if one and text_of(one)), None)) is None:
            return []
        with self._at(listed):
            values = [feel.constant(value) for value in feel.literals(text_of(listed), self._scope)]
            if None in values:
                raise InputError("a priority needs a list of single values")
        return list(map(str, values))

    def _feel(self, element: Element) -> str:
        """Its text. A constant is the same in any language, and so is a blank."""
        text, language = (
            text_of(element),
            element.get("expressionLanguage") or self.markup.root.get("expressionLanguage"),
        )
        is_constant = not text or (
            element.name != "inputEntry" and re.fullmatch(r"""(["']).*\1|[-\d.]+|true|false""", text)
        )
        if language and "feel" not in language.lower() and not is_constant:
            raise InputError(f"it is written in {language}, and kbref reads FEEL")
        return text

    def _at(self, element: Element, where: str = "") -> AbstractContextManager[None]:
        line = (element.find("text") or element).line
        return located(f"{self.file}:{line}: {text_of(element)[:70]!r}{where}")


def text_of(element: Element) -> str:
    return (element.find("text") or element).text.strip()


def _names(owner: Element) -> tuple[str, ...]:
    variable = owner.find("variable")
    names = (variable.get("name") if variable else "", owner.get("name"), owner.get("id"))
    return tuple(dict.fromkeys(filter(None, names))) or ("decision",)


def _new_input(scope: feel.Scope, name: str) -> Input:
    if feel.expression(name, scope) != Cell(name):
        raise InputError(f"{name!r} is no name in FEEL")
    return feel_input(name, FeelCells(Cell(name), scope), "")
