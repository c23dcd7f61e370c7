from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from kbref.cli import options
from kbref.cli.limits import limit_options
from kbref.cli.output import heading, say_result, table
from kbref.figures import Shown, percent
from kbref.methods import METHODS


def _methods(context: click.Context, option: click.Parameter, listed: str | None) -> list[str]:
    named = dict.fromkeys(options.names(listed) if listed else METHODS)
    return [click.Choice(list(METHODS)).convert(name, option, context) for name in named]


@options.command("compare")
@options.rules_and_data
@options.target
@click.option("--methods", metavar="A,B", callback=_methods, help=f"Some of {', '.join(METHODS)}; by default all.")
@options.seed
@options.as_json
@limit_options
@options.workers
@options.reading
def command(
    rules: Path,
    data: Path,
    methods: list[str],
    as_json: bool,
    workers: "options.Workers",
    reading: options.DataOptions,
    **named: Any,
) -> None:
    """Run the methods, and learners that use no rules, on the same folds."""
    from kbref.experiments.compare import compare
    from kbref.refine.job import Options

    result = compare(options.document(rules), reading.table(data), Options(reading.target, **named), methods, workers)
    say_result(result, _in_words(result), as_json)


def _in_words(result: dict[str, Any]) -> Iterator[str]:
    from kbref.experiments.learners import LEARNERS

    show, has_errors = Shown(result["metric"]), result["given"]["error"] is not None
    sizes = ["edits", "touched", "conditions", "seconds"]
    header = ["", show.name, "over folds", *["error"] * has_errors, *sizes]

    def figure(score: float) -> str:
        return show(score) if show.is_cost else f"{score:.3f}"

    def cells(found: dict[str, Any]) -> list[str]:
        if "refused" in found:
            return ["refused", *["-"] * (len(header) - 2)]
        means = [(found[name], 2 if name == "seconds" else 1) for name in sizes]
        ordered = sorted(found["fold_scores"], reverse=show.is_cost)
        return [
            figure(found["score"]),
            f"{figure(ordered[0])} to {figure(ordered[-1])}",
            *[percent(found["error"])] * has_errors,
            *("-" if mean is None else f"{mean:.{digits}f}" for mean, digits in means),
        ]

    baselines = {LEARNERS[name].title: found for name, found in result["baselines"].items()}
    entries = {"rules as given": result["given"], **result["methods"], **baselines}
    yield heading(f"Held-out scores from {result['from']}")
    yield table(header, [[title, *cells(found)] for title, found in entries.items()])
    yield "\nEdits, the conditions that they touch, the conditions of the result and seconds are means for one fit."
    yield from (f"{name} refused: {found['refused']}" for name, found in entries.items() if "refused" in found)
