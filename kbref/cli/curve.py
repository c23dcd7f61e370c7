from pathlib import Path
from typing import Any

import click

from kbref.cli import options
from kbref.cli.limits import limit_options
from kbref.cli.output import heading, say_result, table
from kbref.figures import Shown, percent
from kbref.methods import DEFAULT_METHOD, METHODS

FORMATS = (".png", ".svg", ".pdf")


def _sizes(context: click.Context, option: click.Parameter, listed: str | None) -> list[int]:
    sizes = options.names(listed) if listed else ()
    for size in sizes:
        if not size.isdecimal() or int(size) < 2:
            raise click.BadParameter(f"{size!r} is not a whole number of at least 2 rows")
    return list(map(int, sizes))


@options.command("curve")
@options.rules_and_data
@click.option("-o", "--output", type=options.OUTPUT, help="The plot to write: .png, .svg or .pdf.")
@options.target
@click.option("--method", type=click.Choice(list(METHODS)), help=f"How to refine.  [default: {DEFAULT_METHOD}]")
@click.option("--sizes", metavar="30,100,300", callback=_sizes, help="Numbers of training rows; by default up to 3000.")
@click.option("--repeats", type=click.IntRange(2, 1_000), default=5, show_default=True, help="Runs at each size.")
@options.seed
@options.as_json
@limit_options
@options.workers
@options.reading
def command(
    rules: Path,
    data: Path,
    output: Path | None,
    sizes: list[int],
    repeats: int,
    as_json: bool,
    workers: "options.Workers",
    reading: options.DataOptions,
    **named: Any,
) -> None:
    """Plot error against training rows: the rules as given, data alone, and refinement."""
    if output and output.suffix.lower() not in FORMATS:
        raise click.BadParameter(f"the name must end in one of {', '.join(FORMATS)}", param_hint="-o")

    from kbref.experiments.curve import curve
    from kbref.refine.job import Options
    from kbref.refine.prepare import prepare

    job = prepare(options.document(rules), reading.table(data), Options(reading.target, **named))
    result = curve(job, sizes, repeats, workers)
    if output:
        from kbref.experiments.plot import save_plot

        save_plot(result, f"{rules.name} on {data.name}", output)
    say_result(result, [_in_words(result), *[f"\nWrote {output}"] * bool(output)], as_json)


def _in_words(result: dict[str, Any]) -> str:
    is_error, show = result["shows"] == "error", Shown(result["metric"])

    def cell(found: dict[str, Any]) -> str:
        if not is_error:
            return f"{show(found['score'])} ({show.span(found['interval'])})"
        low, high = found["interval"]
        return f"{percent(found['error'])} ({100 * low:.1f} to {100 * high:.1f})"

    rows = [
        [
            f"{point['rows']:,}",
            *(cell(point[name]) for name in result["series"]),
            *(f"{point['revised'][name]:.1f}" for name in ("edits", "touched")),
        ]
        for point in result["points"]
    ]
    subject = "Error" if is_error else show.name[0].upper() + show.name[1:]
    title = f"{subject} on held-out rows, with {result['confidence']:.0%} intervals over {result['repeats']} repeats"
    return f"{heading(title)}\n" + table(["rows", *result["series"].values(), "edits", "conditions touched"], rows)
