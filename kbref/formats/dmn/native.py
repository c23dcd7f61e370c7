"""A DMN file as RULES."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kbref.errors import InputError
from kbref.formats.dmn.model import Model, Site
from kbref.formats.dmn.patching import Patcher
from kbref.formats.shared.markup import Markup
from kbref.formats.shared.purpose import Purpose
from kbref.formats.table.decision import Decision, chosen
from kbref.formats.table.owned import TableFile
from kbref.formats.table.revising import Changes
from kbref.formats.table.translation import translated
from kbref.syntax.native import Reading


@dataclass(frozen=True, eq=False)
class DmnFile(TableFile):
    markup: Markup = field(repr=False)
    sites: Mapping[Decision, Site] = field(repr=False)

    def changed(self, changes: Mapping[Decision, Changes]) -> bytes:
        return Patcher(self.markup).patched([(one, self.sites[one], own) for one, own in changes.items()])


def read(file: str, content: bytes, reading: Reading) -> DmnFile:
    if reading.conditions:
        raise InputError("--conditions is not for DMN, which says what its inputs are")
    markup = Markup.parse(content, file)
    model = Model(file, markup)
    source = chosen(list(model.tables), file, reading.rule, reading.target)
    decision = source.read()
    assert isinstance(decision, Decision)
    made = translated(decision, Purpose.read(reading), file, model.required(source), revises_others=True)
    text = content.decode(markup.encoding, "replace")
    return DmnFile(file, content, reading, text, made.text, made.lines, made, markup, model.sites)
