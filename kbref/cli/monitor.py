from collections.abc import Iterator
from pathlib import Path
from textwrap import shorten
from typing import Any

import click

from kbref.cli import options
from kbref.cli.output import heading, say_result, table
from kbref.figures import MONITOR_SECTIONS, PERIODS, percent
from kbref.files import write_text

MOST_LISTED = 40
WIDTH = 50


@options.command("monitor")
@click.argument("rules", type=options.INPUT)
@click.argument("new", type=options.DATA)
@click.option("--baseline", type=options.DATA, required=True, help="Rows from a time when the rules were sound.")
@click.option("--time", metavar="COLUMN", help="Also compare each period of the new rows.")
@click.option("--period", type=click.Choice(PERIODS), help="Their length; by default it suits the dates.")
@click.option("--group", metavar="COLUMN", help="Rows with one value here, such as a customer's, go together.")
@click.option("--report", type=options.OUTPUT, metavar="FILE.html", help="Write a page.")
@options.target
@options.as_json
@options.reading
def command(
    rules: Path,
    new: Path,
    baseline: Path,
    report: Path | None,
    as_json: bool,
    reading: options.DataOptions,
    **named: Any,
) -> None:
    """Compare new rows with a baseline; exit with 1 where a rule or an input has moved."""
    from kbref.monitor import monitor

    found = monitor(options.document(rules), reading.table(new), reading.table(baseline), reading.target, **named)
    if report:
        write_text(report, found.html())
    result = found.as_json()
    say_result(result, [*_in_words(result), *[f"\nWrote {report}"] * bool(report)], as_json)
    if found.alerts:
        click.get_current_context().exit(1)


def _in_words(result: dict[str, Any]) -> Iterator[str]:
    from kbref.syntax.wording import counted

    for side in ("baseline", "new"):
        own = result[side]
        yield f"{side.capitalize()}: {counted(own['rows'], 'row')} of {own['file']}, {own['labelled']:,} labelled"
    if not (result["baseline"]["labelled"] and result["new"]["labelled"]):
        yield "Precision and errors are compared once both have labels."
    for title, kinds in MONITOR_SECTIONS.items():
        checks = [check for check in result["checks"] if check["kind"] in kinds]
        shown = sorted(sorted(range(len(checks)), key=lambda at: not checks[at]["alert"])[:MOST_LISTED])
        rows = [checks[at] for at in shown]
        yield from ["\n" + _table(title, rows)] if rows else ()
        yield from [f"--json and --report list the other {len(checks) - len(rows):,}."] * (len(rows) < len(checks))
    if result["periods"]:
        rows = [
            [own["period"], f"{own['rows']:,}", sum(own["period"] in alert["periods"] for alert in result["alerts"])]
            for own in result["periods"]
        ]
        yield "\n" + table(["period", "rows", "alerts"], rows[-MOST_LISTED:])
    alerts = result["alerts"]
    yield "\n" + heading(counted(len(alerts), "alert") if alerts else "No alerts: nothing has clearly moved.")
    yield from (f"  {alert['message']}" + click.style(f"  [{alert['kind']}]", dim=True) for alert in alerts)


def _table(title: str, checks: list[dict[str, Any]]) -> str:
    names = [shorten(check["name"], WIDTH, placeholder=" ...") for check in checks]
    width, rows = max(map(len, [title, *names])), []
    for check, name, above in zip(checks, names, ["", *names], strict=False):
        asked = f" ({check['limit']} {percent(check['asked'])})" if "asked" in check else ""
        shares = (percent(check[side]["share"]) for side in ("baseline", "new"))
        subject = f"{name * (name != above):{width}}  {check['share_of']}{asked}"
        rows.append([subject, *shares, "alert" * check["alert"]])
    return table([f"{title:{width}}  share of", "baseline", "new", ""], rows)
