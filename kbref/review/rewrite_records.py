"""Edits to named values, as a saved revision holds them."""

from collections.abc import Callable

from kbref.errors import InputError
from kbref.logic.expressions import Expression
from kbref.logic.rewrites import Part, Step, part_at
from kbref.logic.values import Addend, Branch, Cases, addends
from kbref.review.records import StepRecord


def step_record(step: Step) -> StepRecord:
    part = step.old or step.new
    sort = "branch" if isinstance(part, Branch) else "term" if isinstance(part, Addend) else "expression"
    return StepRecord(list(step.path), step.at, sort, step.old is not None, None if step.new is None else str(step.new))  # type: ignore[arg-type]


def read_step(record: StepRecord, whole: Expression, parse: Callable[[str], Expression]) -> Step:
    """`whole` is the old expression, and `parse` reads the text of another."""
    old: Part | None
    new: Part | None
    try:
        there, at, text = part_at(whole, tuple(record.path)), record.at, record.new
        if record.sort == "expression" and at is None and text:
            return Step(tuple(record.path), None, there, parse(text))
        if record.sort == "branch" and at is not None and isinstance(there, Cases):
            made = parse(f"cases({text})") if text else None
            old, new = (
                there.branches[at] if record.replaces else None,
                made.branches[0] if isinstance(made, Cases) else None,
            )
        elif record.sort == "term" and at is not None:
            old, new = addends(there)[at] if record.replaces else None, addends(parse(f"0 {text}"))[1] if text else None
        else:
            raise IndexError
    except IndexError:
        raise InputError("a step points outside its value") from None
    return Step(tuple(record.path), at, old, new)
