"""The result of `diff --logic`, for the terminal."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from kbref.cli.output import heading
from kbref.figures import plain_number
from kbref.logic.words import format_name, format_value

if TYPE_CHECKING:
    from kbref.analysis.equivalence import Meanings
    from kbref.analysis.symbols import Case

VERDICTS = {"neither": "neither wider nor narrower", "added": "is new", "dropped": "is gone"}
VALUE_VERDICTS = VERDICTS | {"same": "the same number on every possible row", "differ": "can differ"}


def verdicts_in_words(meanings: "Meanings") -> Iterator[str]:
    for value in meanings.values:
        verdict = VALUE_VERDICTS.get(value.verdict, value.verdict) + (f" ({value.reason})" if value.reason else "")
        yield f"{heading(format_name(value.name))}: {verdict}"
        if value.case is not None:
            yield f"  goes from {plain_number(value.before)} to {plain_number(value.after)} for {_spelled(value.case)}"
    for concept in meanings.concepts:
        verdict = VERDICTS.get(concept.verdict, concept.verdict) + (f" ({concept.reason})" if concept.reason else "")
        yield f"{heading(format_name(concept.head))}: {verdict}"
        cases = {
            "now holds, and did not, for": concept.gained,
            "held, and no longer does, for": concept.lost,
            "but is false in one version and unknown in the other for": concept.doubt,
        }
        yield from (f"  {lead} {_spelled(case)}" for lead, case in cases.items() if case is not None)
    answers = meanings.answers
    if answers.case is not None:
        yield f"{heading('The answer')} changes from {answers.before} to {answers.after} for {_spelled(answers.case)}"
    elif answers.verdict == "differ":
        yield f"{heading('The answer')} changes: {answers.reason}"
    elif answers.reason:
        yield f"{heading('The answer')}: unknown whether it ever changes ({answers.reason})"
    else:
        yield f"{heading('The answer')} is the same on every possible row."


def _spelled(case: "Case") -> str:
    def cell(column: str, value: object) -> str:
        if value is None:
            return f"missing({format_name(column)})"
        if isinstance(value, bool):
            return format_name(column) if value else f"not {format_name(column)}"
        return f"{format_name(column)} = {format_value(str(value))}"

    return ", ".join(cell(column, value) for column, value in case.items()) or "any row"
