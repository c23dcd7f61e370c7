"""What `check` reports."""

from dataclasses import dataclass

from kbref.syntax.document import Document


@dataclass(frozen=True)
class Finding:
    """`head` is a concept or a named value. `rule` counts the head's rules from 0.

    `branch` is a branch's condition. `other_line` is that of the rule, class or branch to compare with.
    """

    kind: str
    line: int
    head: str
    message: str
    rule: int | None = None
    other_line: int | None = None
    branch: str | None = None


def rule_lines(document: Document, head: str) -> list[int]:
    return [document.line(statement) for statement in document.rule_statements[head]]
