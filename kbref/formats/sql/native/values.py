"""The text of a score or a formula, changed as little as it takes to be another."""

from typing import final

from sqlglot import exp

from kbref.diff.values import aligned_branches, paired_terms
from kbref.formats.sql.importing.values import ORIGINAL, REFERENCE, branches, constant
from kbref.formats.sql.native.branches import Wanted, case_text
from kbref.formats.sql.native.leaves import number_change
from kbref.formats.sql.native.printer import PRODUCT, SUM, WHOLE, Printer
from kbref.formats.sql.native.text import Change
from kbref.logic.conditions import FALSE
from kbref.logic.expressions import Arithmetic, Expression, Number
from kbref.logic.values import ZERO, Branch, Cases, addends, is_sum


@final
class Values:
    def __init__(self, printer: Printer, root: exp.Expr) -> None:
        self._printer, self._text, self._root = printer, printer.text, root
        # An expression that several nodes came to, as `x` and `1.0 * x` do, belongs to the innermost.
        sources = reversed(printer.outline.translator.numbers.sources)
        self._nodes = {id(expression): node for node, expression in sources if ORIGINAL in node.meta}

    def text(self, old: Expression, new: Expression) -> str:
        """`old` is the very object that the root was translated to."""
        return self._text.between(*self._text.range(self._root), self._changes(old, new, self._root) or ())

    def _normal(self, expression: Expression) -> Expression:
        expression = expression.with_operands([self._normal(operand) for operand in expression.operands])
        if not isinstance(expression, Cases):
            return expression
        return Cases(tuple(Branch(test and self._printer.normal(test), value) for test, value in expression.branches))

    def _original(self, node: exp.Expr) -> exp.Expr | None:
        script = self._text.script
        return script.original(node) if node is self._root else script.written(node)

    def _changes(self, old: Expression, new: Expression, outer: exp.Expr | None = None) -> list[Change] | None:
        """None where the old expression has no text of its own."""
        if self._normal(old) == self._normal(new):
            return []
        if (node := self._nodes.get(id(old), outer)) is None:
            return None
        is_open = node is self._root or REFERENCE not in node.meta
        if isinstance(old, Number) and isinstance(new, Number) and is_open and constant(node):
            return [number_change(self._printer, node, new)]
        changes = None
        if is_open and (is_sum(old) or is_sum(new)):
            changes = self._terms(old, new, node)
        elif isinstance(old, Cases) and isinstance(new, Cases) and isinstance(node, exp.Case | exp.If):
            changes = self._branches(old, new, node)
        elif old.operands and not isinstance(old, Cases) and _shape(old) == _shape(new):
            changes = self._operands(old, new)
        if changes is not None:
            return changes
        original = self._original(node)
        words = self._printer.number(new).within(_level_needed(original))
        return [Change(*self._text.range(original), f"({words})" if words[0] == "-" else words)]

    def _operands(self, old: Expression, new: Expression) -> list[Change] | None:
        """To spell out how LEAST passes over NULL, rules may have one part twice. Then both must change alike."""
        pairs = list(zip(old.operands, new.operands, strict=True))
        for was, now in pairs:
            spare = was.operands[-1] if was.word == "coalesce" else None
            if any(one is spare and (other != one or now.operands[-1:] != (one,)) for one, other in pairs):
                return None
        found = [self._changes(*pair) for pair in pairs]
        return None if None in found else [change for own in found for change in own or ()]

    def _branches(self, old: Cases, new: Cases, node: exp.Expr) -> list[Change]:
        printer, wanted, results, place = self._printer, Wanted(), [result for _, result in branches(node)], 0
        old = Cases(tuple(Branch(test and printer.normal(test), value) for test, value in old.branches))
        new = Cases(tuple(Branch(test and printer.normal(test), value) for test, value in new.branches))
        for at, other in aligned_branches(old, new):
            if at is None and other is not None:
                test, value = new.tested[other]
                wanted.added.setdefault(place, []).append((test, printer.number(value).text))
            elif at is not None:
                place, wanted.tests[at] = at + 1, FALSE if other is None else new.tested[other][0]
                if other is not None:
                    wanted.results += self._changes(old.tested[at][1], new.tested[other][1], results[at]) or ()
        if ORIGINAL in results[-1].meta:
            wanted.results += self._changes(old.otherwise, new.otherwise, results[-1]) or ()
        elif old.otherwise != new.otherwise:
            wanted.otherwise = printer.number(new.otherwise).text
        return [Change(*self._text.range(node), case_text(printer, node, wanted))]

    def _terms(self, old: Expression, new: Expression, node: exp.Expr) -> list[Change] | None:
        text, before, after = self._text, addends(old), addends(new)
        pairs = paired_terms(addends(self._normal(old)), addends(self._normal(new)))
        pairs = {at: other for at, other in pairs.items() if before[at].sign == after[other].sign}
        original = self._original(node)
        parts = _summands(original) if is_sum(old) else [original]
        kept = sorted(pairs)
        if not kept or before[kept[0]].sign == "-" or (len(kept) < len(before) and len(parts) != len(before)):
            return None
        found = [
            self._changes(before[at].expression, after[pairs[at]].expression, None if is_sum(old) else node)
            for at in kept
        ]
        if None in found:
            return None
        ranges = [text.range(part) for part in parts]
        changes = [change for own in found for change in own or ()]
        changes += text.removals(ranges, kept) if len(kept) < len(before) else []
        last = text.span(parts[-1]).first
        lead, trail = (text.gap(last - 1), text.gap(last)) if parts[1:] else (" ", " ")
        words = text.between(ranges[0][0], ranges[-1][1], changes)
        for at, (sign, term) in enumerate(after):
            if at not in pairs.values() and term != ZERO:
                part = self._printer.number(term).within(PRODUCT)
                words += lead + sign + (trail or " " * part.startswith("-")) + part
        is_bracketed = not is_sum(old) and _level_needed(original) > SUM
        return [Change(ranges[0][0], ranges[-1][1], f"({words})" if is_bracketed else words)]


def _shape(expression: Expression) -> tuple[object, ...]:
    operators = [operator for operator, _ in expression.rest] if isinstance(expression, Arithmetic) else []
    return expression.word, len(expression.operands), *operators


def _summands(node: exp.Expr | None) -> list[exp.Expr | None]:
    found = []
    while isinstance(node, exp.Add | exp.Sub):
        found.append(node.expression)
        node = node.this
    return [node, *reversed(found)]


def _level_needed(node: exp.Expr | None) -> int:
    """How tightly what takes a node's place must hold together."""
    parent = node.parent if node else None
    if isinstance(parent, exp.Add | exp.Sub | exp.Mul | exp.Div):
        return (SUM if isinstance(parent, exp.Add | exp.Sub) else PRODUCT) + (node is not parent.this)
    return WHOLE if isinstance(parent, exp.Neg | exp.Cast) else SUM
