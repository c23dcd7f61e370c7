"""Other CASEs that repeat the tests of one that is edited. One that gives reason codes follows; the rest stay."""

from collections.abc import Iterator

from sqlglot import exp

from kbref.formats.sql.importing.reasons import Reasons
from kbref.formats.sql.importing.values import branches
from kbref.formats.sql.native.branches import Wanted, case_text
from kbref.formats.sql.native.printer import Printer
from kbref.formats.sql.native.text import Text


def in_step(printer: Printer, deciding: exp.Expr, wanted: Wanted, reasons: Reasons) -> str:
    """The reason must go on naming the branch that answers. A new branch has no code yet."""
    text, whens = printer.text, reasons.whens
    copy = Wanted({whens[at]: test for at, test in wanted.tests.items() if at in whens})
    for at, added in sorted(wanted.added.items()):
        if at - 1 in whens or at in whens:
            own = copy.added.setdefault(sum(other < at for other in whens), [])
            own += [(test, text.word("NULL")) for test, _ in added]
    if copy.added:
        text.notes.append(f"{text.script.line(reasons.case)}: {reasons.alias} is NULL for a new rule; give it a code")
    tests = [test for at, (test, _) in enumerate(branches(deciding)) if test and at in whens]
    return case_text(printer, reasons.case, copy, tests)


def left_behind(text: Text) -> Iterator[str]:
    """A note on each CASE that keeps a test which has changed elsewhere."""
    script = text.script
    changed = [_tests(own)[at] for case, at in text.retested if isinstance(own := script.original(case), exp.Case)]
    for case in (case for statement in script.statements for case in statement.find_all(exp.Case)):
        if (
            any(test in changed for test in _tests(case))
            and script.span(case)
            and not text.is_revised(*text.range(case))
        ):
            yield f"{script.line(case)}: this CASE repeats a test that changes, and stays as it is"


def _tests(case: exp.Case) -> list[tuple[exp.Expr | None, exp.Expr]]:
    return [(case.this, when.this) for when in case.args["ifs"]]
