"""The reason codes of a CASE's branches: in their comments, or in a second CASE that repeats their tests."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlglot import exp

from kbref.formats.shared.draft import Remark
from kbref.formats.sql.importing.script import Script
from kbref.formats.sql.importing.values import constant
from kbref.logic.naming import unique_ids
from kbref.logic.rules import Rule

_ALIAS = re.compile(r"reason|why|(?<![a-z])rule", re.IGNORECASE)
_CODE = re.compile(r"\s*[\[(]?([A-Z]{1,8}[-_]?\d{1,6}[a-z]?(?:[-_.]\d{1,6})*)(?:$|[\s:\])]|[.,] )")


class Reasons(NamedTuple):
    """`whens` has, by the index of a branch of the deciding CASE, that of the branch here with the same test."""

    case: exp.Case
    alias: str
    whens: dict[int, int]


def reason_cases(script: Script, deciding: exp.Expr) -> Iterator[Reasons]:
    """The columns beside it that are named for a reason or a rule, and have some or all of its tests, in order."""
    own = script.original(deciding)
    if not isinstance(own, exp.Case) or (query := own.find_ancestor(exp.Select, exp.Update)) is None:
        return
    for item in query.expressions:
        is_set = isinstance(query, exp.Update) and isinstance(item, exp.EQ)
        alias, case = (item.this.name, item.expression.unnest()) if is_set else (item.alias, item.unalias().unnest())
        if isinstance(case, exp.Case) and case is not own and case.this == own.this and _ALIAS.search(alias):
            left = iter(enumerate(own.args["ifs"]))
            found = [next((at for at, one in left if one.this == when.this), -1) for when in case.args["ifs"]]
            if -1 not in found:
                yield Reasons(case, alias, {at: index for index, at in enumerate(found)})


def codes(reasons: Sequence[Reasons]) -> dict[int, str]:
    """By the index of a branch. Of a code and a longer text, the code is taken."""
    found = [
        {
            at: result.text.strip()
            for at, index in one.whens.items()
            if (result := constant(one.case.args["ifs"][index].args["true"])) and result.text.strip().isprintable()
        }
        for one in reasons
    ]
    return min(filter(None, found), key=lambda own: max(map(len, own.values())), default={})


def code_in(remark: Remark) -> str | None:
    """One such as `R01` at the start of the comment behind a branch, or else of the one just above it."""
    is_own = not any(comment.lstrip().startswith("Dropped:") for comment in remark.above[-2:])
    comments = [*remark.beside, *(remark.above[-1:] if is_own else ())]
    return next((found[1] for comment in comments if (found := _CODE.match(comment))), None)


def with_ids(rules: Sequence[Rule], ids: Mapping[str, Sequence[str | None]]) -> tuple[Rule, ...]:
    """`ids` has, by head, one for each of its rules."""
    left = {head: iter(own) for head, own in ids.items()}
    return tuple(unique_ids([replace(rule, id=next(left.get(rule.head, iter(())), None) or None) for rule in rules]))
