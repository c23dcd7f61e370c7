"""The whole file with edits made: first the named values, then the computed conditions, then what answers."""

from collections import defaultdict
from collections.abc import Sequence

from sqlglot import exp

from kbref.errors import InputError
from kbref.formats.shared.draft import all_of, either
from kbref.formats.sql.importing import Answer
from kbref.formats.sql.importing.reasons import reason_cases
from kbref.formats.sql.importing.values import REFERENCE
from kbref.formats.sql.native.branches import Wanted, case_text
from kbref.formats.sql.native.copies import in_step, left_behind
from kbref.formats.sql.native.outline import Outline
from kbref.formats.sql.native.printer import Printer
from kbref.formats.sql.native.tests import Tests
from kbref.formats.sql.native.text import Text
from kbref.formats.sql.native.values import Values
from kbref.logic.conditions import Condition
from kbref.logic.edits import Edit, added_rules, by_head, edited_rules
from kbref.logic.rules import NEVER, Rule, RuleBase


def patched_text(outline: Outline, edits: Sequence[Edit], revised: RuleBase) -> tuple[str, list[str]]:
    """With notes on what its owner should check."""
    root = outline.imported.node
    text = Text(outline.script, root)

    def printer(node: exp.Expr) -> Printer:
        return Printer(outline, outline.scope(node), text, revised)

    for name, places in outline.places.items():
        for node, old in places if name in revised.definitions else ():
            _set(text, node, Values(printer(node), node).text(old, revised.definitions[name].expression), root)
    for head in outline.computed.keys() & revised.concepts.keys():
        node = outline.computed[head]
        own = node.copy()
        del own.meta[REFERENCE]
        _set(text, node, Tests(printer(node)).text(own, _either(revised.concepts[head])).text, root)
    if outline.imported.answers:
        for node, wanted in _wanted(outline, text, edits, revised):
            for reasons in reason_cases(outline.script, node) if node is root else ():
                _set(text, reasons.case, in_step(printer(node), node, wanted, reasons), reasons.case)
            _set(text, node, case_text(printer(node), node, wanted), root)
    elif outline.rules.answer_heads:
        words = Tests(printer(outline.root)).text(root, _either(revised.concepts[outline.rules.answer_heads[0]])).text
        _set(text, outline.root if REFERENCE in root.meta else root, words, root)
    return text.between(0, len(text.raw)), [*text.notes, *left_behind(text)]


def _either(rules: Sequence[Rule], guards: Sequence[Condition] = ()) -> Condition:
    return either(all_of(member for member in rule.body.members if member not in guards) for rule in rules)


def _wanted(outline: Outline, text: Text, edits: Sequence[Edit], revised: RuleBase) -> list[tuple[exp.Expr, Wanted]]:
    """For each CASE, an inner one before the one around it."""
    cases = {
        id(step.case): (len(one.way[: depth + 1]), step.case)
        for run in outline.imported.answers.values()
        for one in run
        for depth, step in enumerate(one.way)
    }
    wanted, own_edits = defaultdict[int, Wanted](Wanted), by_head(edits)
    for head, run in outline.imported.answers.items():
        rules = edited_rules(outline.rules.concepts[head], own_edits.get(head, ()))
        kept = defaultdict[int, list[Rule]](list)
        for rule, answer in zip(rules, outline.branches[head], strict=False):
            kept[id(answer)] += [rule] if rule else []
        for answer in run:
            if answer.test is not None and id(answer) in kept:
                wanted[id(answer.case)].tests[answer.way[-1].at] = _either(kept[id(answer)], answer.guards)
            for step, inner in zip(answer.way, answer.way[1:], strict=False):
                if len(inner.guards) > len(step.guards):
                    wanted[id(step.case)].tests[step.at] = _either(revised.concepts[inner.guards[-1].name])
        for rule in (rule for rule in added_rules(own_edits.get(head, ())) if rule.body != NEVER):
            if (slot := outline.slot_for(rule)) is None:
                raise InputError(f"a new rule for {head!r} has no place among its branches")
            added = wanted[id(slot.case)].added.setdefault(slot.at, [])
            added.append((_either([rule], slot.guards), _result(text, run[0])))
    return [(case, wanted[id(case)]) for _, case in sorted(cases.values(), key=lambda pair: -pair[0])]


def _result(text: Text, answer: Answer) -> str:
    written = text.script.written(answer.result)
    return text.word("NULL") if written is None else text.own(written)


def _set(text: Text, node: exp.Expr, words: str, root: exp.Expr) -> None:
    """The query's other copies of it change too, such as one in GROUP BY, or a score that is also shown."""
    script, own = text.script, text.range(node)
    if words == text.raw[slice(*own)]:
        return
    text.revised[own] = text.with_comments(*own, words)
    original, (start, end) = script.original(node), text.range(root)
    select = original and original.find_ancestor(exp.Select)
    if (
        original is None
        or select is None
        or not (node is root or original.find(exp.Case) or isinstance(original, exp.Binary))
    ):
        return
    for twin in select.find_all(type(original)):
        if twin is not original and twin.parent_select is select and twin == original:
            is_copy = not isinstance(twin.find_ancestor(exp.Alias, exp.Select), exp.Alias) or (
                node is not root and isinstance(_outside(twin), exp.Alias)
            )
            if is_copy and not start <= text.range(twin)[0] < end:
                text.revised[text.range(twin)] = text.with_comments(*text.range(twin), words)


def _outside(node: exp.Expr) -> exp.Expr | None:
    return _outside(node.parent) if isinstance(node.parent, exp.Paren) else node.parent
