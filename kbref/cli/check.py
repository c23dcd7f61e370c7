import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from kbref.cli import options
from kbref.cli.output import say_result, table
from kbref.figures import percent

LONGEST_BRANCH = 45


@options.command("check")
@click.argument("rules", type=options.INPUT)
@click.argument("data", type=options.DATA, required=False)
@options.target
@options.as_json
@options.reading
def command(rules: Path, data: Path | None, as_json: bool, reading: options.DataOptions) -> None:
    """Find faults in the rules, with no training. With DATA, show what each rule catches."""
    from kbref.analysis.checking import check

    result = check(options.document(rules), (reading.table(data), reading.target) if data else None)
    say_result(result, _in_words(result, rules), as_json)


def _in_words(result: dict[str, Any], rules: Path) -> Iterator[str]:
    from kbref.syntax.wording import counted

    for found in (findings := result["findings"]):
        yield f"{rules}:{found['line']}: {found['message']}" + click.style(f"  [{found['kind']}]", dim=True)
    if "coverage" in result:
        yield from [""] * bool(findings)
        yield from [_coverage_table(result["coverage"], bool(result["actions"])), ""] if result["coverage"] else ()
        yield from [_branch_table(result["branches"]), ""] if result["branches"] else ()
        yield f"{counted(result['rows'], 'row')}, {result['undecided']:,} undecided because of missing values"
    sizes = [f"{counted(result['rules'], 'rule')} for {counted(result['concepts'], 'concept')}"] * bool(result["rules"])
    sizes += [counted(result["values"], "named value")] * bool(result["values"])
    yield f"{', '.join(sizes)}: {counted(len(findings), 'finding') if findings else 'no findings'}"


def _branch_table(records: list[dict[str, Any]]) -> str:
    def short(text: str) -> str:
        return textwrap.shorten(text, LONGEST_BRANCH, placeholder=" ...")

    places = [f"{record['head']}:{record['line']}" for record in records]
    width = max(map(len, [*places, "value:line"]))
    rows = [
        [f"{place:{width}}  {short(one['branch'])}", short(one["gives"]), f"{one['rows']:,}", percent(one["coverage"])]
        for place, one in zip(places, records, strict=True)
    ]
    return table([f"{'value:line':{width}}  branch", "gives", "rows", "coverage"], rows)


def _coverage_table(records: list[dict[str, Any]], is_policy: bool) -> str:
    scored = any(record["precision"] is not None for record in records)
    rows = [
        [
            f"{record['head']}:{record['id'] or record['line']}",
            f"{record['fires']:,}",
            percent(record["coverage"]),
            f"{record['only']:,}",
        ]
        + [percent(record["precision"]), record["label"] or "-"] * scored
        for record in records
    ]
    last = ["rate", "of"] if is_policy else ["precision", "for"]
    return table(
        ["head:id" if any(record["id"] for record in records) else "head:line", "fires", "coverage", "only it"]
        + last * scored,
        rows,
    )
