"""`refine --by`: the options that it refuses, and what it prints."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from kbref.cli.output import heading, say_result, table
from kbref.figures import percent
from kbref.refine.job import Job
from kbref.refine.people import People, Survey
from kbref.refine.workers import Workers
from kbref.syntax.wording import counted

# The options that are about one revision of the rules.
NOT_WITH_BY = (
    *("extractor", "network", "save_network", "test", "subgroups"),
    *("path", "pareto", "pick", "report", "save_revision"),
)
MOST_NAMED = 8


def check_options() -> None:
    context = click.get_current_context()
    for option in context.command.params:
        if option.name in NOT_WITH_BY and context.get_parameter_source(option.name) is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--by cannot be used with {option.opts[0]}")


def refine_by(job: Job, output: Path, inputs: Sequence[Path | None], workers: Workers, as_json: bool) -> None:
    people, folder = People.of(job), output.with_name(f"{output.stem}-people")
    files = people.files(folder, inputs)
    survey = Survey.of(people, workers)
    survey.save(output, files)
    result, common = survey.as_json(files), f"{counted(len(survey.common), 'deviation')} that most people share"
    wrote = f"\nWrote {output} ({common}), and each person's rules in {folder}"
    say_result(result, [*_account(result, int(people.sizes.sum())), wrote], as_json)


def _account(result: dict[str, Any], all_rows: int) -> Iterator[str]:
    people, deviations, held = result["people"], result["deviations"], result["held_out"]
    yield heading(f"{counted(len(deviations), 'deviation')} from the rules, by {result['by']}; the most shared first")
    for number, found in enumerate(deviations, 1):
        who = found["people"]
        yield f"  {number}. {found['head']}: {found['summary']}" + click.style(f"  [{found['kind']}]", dim=True)
        yield f"     {found['after'] or found['before']}"
        yield f"     {len(who)} of {len(people)}: {', '.join(who[:MOST_NAMED])}{', ...' * (len(who) > MOST_NAMED)}"
    yield "\n" + heading(f"Agreement with each person's decisions, held out ({held['from']})")
    rows = [
        [
            name,
            f"{own['rows']:,}",
            *(percent(own["held_out"][side]) for side in ("given", "revised")),
            ", ".join(str(at) for at, found in enumerate(deviations, 1) if name in found["people"]) or "-",
        ]
        for name, own in people.items()
    ]
    rows.append(["all", f"{all_rows:,}", percent(held["given"]), percent(held["revised"]), ""])
    yield table([result["by"], "rows", "rules as given", "own rules", "deviations"], rows)
