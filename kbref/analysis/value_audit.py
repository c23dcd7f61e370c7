"""Faults in named values, and in the bands on them, that show in the rules alone."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

from kbref.analysis.bounds import Bounds, bounds_in
from kbref.analysis.finding import Finding, rule_lines
from kbref.analysis.reasoner import ANY, Claim, Reasoner, follows, supposing
from kbref.analysis.sites import Site, sites
from kbref.figures import plain_number
from kbref.logic.conditions import COMPARISONS, Among, Atom, as_cut, atoms
from kbref.logic.expressions import Arithmetic, Expression
from kbref.logic.risks import curves
from kbref.logic.values import Cases
from kbref.logic.words import format_name
from kbref.syntax.document import Document

MOST_EARLIER_BRANCHES = 200
BoundsOf = Callable[[Expression], Bounds]


def audit_values(document: Document, reasoner: Reasoner) -> Iterator[Finding]:
    rules = document.rules
    bounds = bounds_in(rules)
    for site in sites(document):
        yield from _undefined(site, bounds)
        if isinstance(site.expression, Cases):
            yield from _dead_branches(site, site.expression, reasoner)
            for line, (test, _) in zip(site.lines, site.expression.tested, strict=False):
                yield from (Finding(kind, line, site.head, text) for kind, text in _bands(atoms(test), bounds))
    for head, own in rules.concepts.items():
        for index, (rule, line) in enumerate(zip(own, rule_lines(document, head), strict=True)):
            yield from (Finding(kind, line, head, text, index) for kind, text in _bands(rule.atoms, bounds))
    for name, statement in document.value_statements.items():
        if name not in rules.live.definitions:
            message = f"{format_name(name)} is unused: no answer, score or estimate rests on it"
            yield Finding("unused_value", document.line(statement), name, message)
    for statement, directive in document.directives():
        if directive.word == "curve" and curves(rules)[label := directive.texts[0]].slope < 0:
            name = rules.scores[label]
            message = f"the risk of {format_name(label)} should rise with {format_name(name)}, but this curve falls"
            yield Finding("falling_curve", document.line(statement), name, message)


def _dead_branches(site: Site, cases: Cases, reasoner: Reasoner) -> Iterator[Finding]:
    claims = [reasoner.condition(test) for test, _ in cases.tested]
    for at, (branch, line) in enumerate(zip(cases.branches, site.lines, strict=True)):
        known, other = supposing(claims[at : at + 1]), None
        earlier = claims[: min(at, MOST_EARLIER_BRANCHES)]
        if known is None:
            why = "its condition never holds"
        elif (first := next((first for first, claim in enumerate(earlier) if follows(claim, known)), None)) is not None:
            why, other = f"{cases.branches[first].label} comes first, and holds wherever it does", site.lines[first]
        elif _cover(earlier, known):
            why = "the branches before it take all its rows"
        else:
            continue
        message = f"the branch {branch.label} of {format_name(site.head)} is never taken: {why}"
        yield Finding("never_taken", line, site.head, message, other_line=other, branch=branch.label)


def _cover(claims: Sequence[Claim], known: dict[int, int]) -> bool:
    """Whether, between them, the claims on one subject hold in all the regions that are left."""
    left = dict(known)
    for claim in claims:
        left[claim.subject] = left.get(claim.subject, ANY) & ~claim.regions
    return not all(left.values())


def _bands(tests: Iterable[Atom], bounds: BoundsOf) -> Iterator[tuple[str, str]]:
    for atom in tests:
        if not any(measure.is_derived or measure.word not in ("", "abs") for measure in atom.measures):
            continue
        if cut := as_cut(atom):
            ends = bounds(measure := cut[0])
            truths = {COMPARISONS[cut[1]](end, cut[2].value) for end in ends}
        elif isinstance(atom, Among):
            ends = bounds(measure := atom.measure)
            truths = {False, any(ends.low <= number <= ends.high for number in atom.numbers)}
        else:
            continue
        if len(truths) == 1 and ends != Bounds():
            kind, verb = ("always_reached", "never fails") if True in truths else ("never_reached", "never holds")
            yield kind, f"{atom} {verb}: {measure} {_between(ends)}"


def _between(ends: Bounds) -> str:
    low, high = map(plain_number, ends)
    if math.isinf(ends.low) or math.isinf(ends.high):
        return f"is at most {high}" if math.isinf(ends.low) else f"is at least {low}"
    return f"is always {low}" if ends.low == ends.high else f"lies between {low} and {high}"


def _undefined(site: Site, bounds: BoundsOf) -> Iterator[Finding]:
    part, faults = site.expression, []
    if isinstance(part, Arithmetic):
        divisors = [operand for operator, operand in part.rest if operator == "/"]
        faults = [(divisor, "divides by zero") for divisor in divisors if bounds(divisor) == (0, 0)]
    elif part.word == "log" and bounds(part.operands[0]).high <= 0:
        faults = [(part.operands[0], "takes the log of a number that is not above zero")]
    for operand, fault in faults:
        cause = f", since {operand} {_between(bounds(operand))}" * bool(operand.reads)
        yield Finding("never_known", site.line, site.head, f"{part} is never known: it {fault}{cause}")
