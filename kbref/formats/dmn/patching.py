"""Changes to a table, made in the bytes of its DMN file."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count

from kbref.formats.dmn.model import Site, text_of
from kbref.formats.shared.markup import Element, Markup, Splice, escaped, spliced
from kbref.formats.table.decision import ANSWER, Decision
from kbref.formats.table.revising import Changes, NewRow, further_output


class Patcher:
    def __init__(self, markup: Markup) -> None:
        self._markup = markup
        self._ids = {element.get("id") for element in markup.root.below()}
        self._declared: dict[str, str] = {one.get("name"): one.get("id") for one in markup.root.all("inputData")}

    def patched(self, tables: Sequence[tuple[Decision, Site, Changes]]) -> bytes:
        return spliced(self._markup.content, [splice for table in tables for splice in self._table(*table)])

    def _table(self, decision: Decision, site: Site, changes: Changes) -> Iterator[Splice]:
        markup, rules, known = self._markup, site.table.all("rule"), len(decision.inputs)
        blanks = dict.fromkeys(range(known, known + len(changes.inputs)), _blank(decision))
        written = [*changes.cells.values(), *(new.cells for new in changes.added)]
        for at, column in enumerate(changes.inputs, known):
            yield from self._new_input(site, column.header, _type_of([cells[at] for cells in written if at in cells]))
        for at, rule in enumerate(rules):
            if at in changes.dropped:
                yield markup.without(rule)
            else:
                yield from self._entries(rule, site, blanks | changes.cells.get(at, {}))
        for new in changes.added:
            model = rules[new.model]
            splices = [*self._entries(model, site, blanks | new.cells), *self._renewed(decision, site, new)]
            text, indent = markup.source(model, splices), markup.indent(model)
            if new.after < 0:
                yield (start := rules[0].start - len(markup.indent(rules[0]))), start, indent + text
            else:
                yield rules[new.after].end, rules[new.after].end, indent + text

    def _entries(self, rule: Element, site: Site, cells: Mapping[int, str]) -> Iterator[Splice]:
        entries = rule.all("inputEntry")
        for at, text in sorted(cells.items()):
            if at < len(entries):
                yield self._with_text(rule.all("outputEntry")[site.output] if at == ANSWER else entries[at], text)
            else:
                last = entries[-1]
                copy = self._markup.source(last, [self._with_text(last, text), *self._new_ids(last)])
                yield last.end, last.end, self._markup.indent(last) + copy

    def _renewed(self, decision: Decision, site: Site, new: NewRow) -> Iterator[Splice]:
        """What makes a copy of a rule another rule: its ids, its notes and its further outputs."""
        markup, rules = self._markup, site.table.all("rule")
        model = rules[new.model]
        notes = [] if new.is_piece else [part for part in model.below() if part.name == "description"]
        yield from map(markup.without, notes)
        yield from self._new_ids(model)
        for note in () if new.is_piece else model.all("annotationEntry"):
            yield self._with_text(note, "")
        for at, output in enumerate(site.table.all("output")):
            if at != site.output:
                cells = [text_of(rule.all("outputEntry")[at]) for rule in rules]
                text = further_output(decision, new, output.get("name") or output.get("label"), cells)
                if text != cells[new.model]:
                    yield self._with_text(model.all("outputEntry")[at], text or "null")

    def _with_text(self, entry: Element, text: str) -> Splice:
        """Escaped as the old text was, and with the white space that it had around it."""
        markup, inner = self._markup, entry.find("text")
        if inner is None:
            return markup.with_contents(
                entry, markup.encoded(f"<{entry.prefix}text>{escaped(text)}</{entry.prefix}text>")
            )
        old, new = markup.content[inner.opened : inner.closing], escaped(text)
        if b"<![CDATA[" in old and "]]>" not in text and markup.encoded(text).decode(markup.encoding) == text:
            new = f"<![CDATA[{text}]]>"
        else:
            quote = re.search(rb"&quot;|&#34;", old)
            new = new.replace('"', quote[0].decode()) if quote else new
            is_raw = b"<text>>" in markup.content and "]]>" not in text
            new = new.replace("&gt;", ">") if is_raw and b"&gt;" not in old else new
        lead, tail = (old[: len(old) - len(old.lstrip())], old[len(old.rstrip()) :]) if old.strip() else (b"", b"")
        return markup.with_contents(inner, lead + markup.encoded(new) + tail)

    def _new_ids(self, element: Element) -> list[Splice]:
        named = [part for part in element.below() if part.get("id")]
        return [self._markup.with_attribute(part, "id", self._fresh(part.get("id"))) for part in named]

    def _fresh(self, like: str) -> str:
        """After `rule7` comes the next free number, and after any other id `ID_2`."""
        found = re.fullmatch(r"(\D*|.*[-_])(\d{1,6})", like)
        stem, first, width = (found[1], int(found[2]), len(found[2])) if found else (f"{like}_", 2, 1)
        taken = [int(one[len(stem) :]) for one in self._ids if re.fullmatch(rf"{re.escape(stem)}\d{{1,6}}", one)]
        names = (f"{stem}{number:0{width}}" for number in count(max([first, *taken])))
        self._ids.add(name := next(name for name in names if name not in self._ids))
        return name

    def _new_input(self, site: Site, name: str, kind: str) -> Iterator[Splice]:
        markup, last = self._markup, site.table.all("input")[-1]
        stated = last.find("inputExpression") or last
        kind = "".join(stated.get("typeRef").rpartition(":")[:2]) + kind
        if kind == "number" and any(one.get("typeRef") in ("integer", "long", "double") for one in site.table.below()):
            kind = "double"
        outer, inner, innermost = (markup.indent(one).decode() for one in (last, stated, stated.find("text") or stated))
        prefix, quoted = last.prefix, escaped(name, True)
        ids = [f' id="{self._fresh(one.get("id"))}"' if one.get("id") else "" for one in (last, stated)]
        closing = inner if innermost else ""
        text = (
            f'{outer}<{prefix}input{ids[0]} label="{quoted}">{inner}<{prefix}inputExpression{ids[1]} typeRef="{kind}">'
            f"{innermost}<{prefix}text>{escaped(name)}</{prefix}text>{closing}</{prefix}inputExpression>"
            f"{outer if inner else ''}</{prefix}input>"
        )
        yield last.end, last.end, markup.encoded(text)
        yield from self._requirement(site.owner, name, kind)

    def _requirement(self, owner: Element, name: str, kind: str) -> Iterator[Splice]:
        """Where a file declares its inputs, an engine gives a decision only those that it requires."""
        markup, links = self._markup, owner.all("informationRequirement")
        declared = [one for one in markup.root.all("inputData") if one.find("variable")]
        if not (declared and links):
            return
        prefix, root = owner.prefix, name.partition(".")[0]
        if (root := root if root in self._declared else name) not in self._declared:
            self._declared[name], quoted = self._fresh("input_data_1"), escaped(name, True)
            text = (
                f'<{prefix}inputData id="{self._declared[name]}" name="{quoted}">'
                f'<{prefix}variable name="{quoted}" typeRef="{kind}"/></{prefix}inputData>'
            )
            yield declared[-1].end, declared[-1].end, markup.indent(declared[-1]) + markup.encoded(text)
        href = f"#{self._declared[root]}"
        if not any(part.get("href").endswith(href) for link in links for part in link.children):
            text = f'<{prefix}requiredInput href="{escaped(href, True)}"/>'
            text = f"<{prefix}informationRequirement>{text}</{prefix}informationRequirement>"
            yield links[-1].end, links[-1].end, markup.indent(links[-1]) + markup.encoded(text)


def _blank(decision: Decision) -> str:
    """Camunda leaves such an entry empty, and some engines need the dash."""
    cells = {cell for row in decision.rows for cell in row.cells}
    return "" if "" in cells and "-" not in cells else "-"


def _type_of(cells: Sequence[str]) -> str:
    text = " ".join(cells)
    marks = {"date and time(": "dateTime", "date(": "date", '"': "string", "true": "boolean", "false": "boolean"}
    return next((kind for mark, kind in marks.items() if mark in text), "number" if re.search(r"\d", text) else "Any")
