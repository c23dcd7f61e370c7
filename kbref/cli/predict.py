from pathlib import Path

import click

from kbref.cli import options
from kbref.cli.output import say


@options.command("predict")
@options.rules_and_data
@click.option("-o", "--output", type=options.OUTPUT, required=True, help="The CSV file to write.")
@click.option("--keep", multiple=True, metavar="COLUMN", help="Copy this column to the output. May be repeated.")
@options.target
@options.reading
def command(rules: Path, data: Path, output: Path, keep: tuple[str, ...], reading: options.DataOptions) -> None:
    """Write each row's answer and the rule that gave it; also any scores and probabilities."""
    from kbref.evaluate.streaming import predict_file
    from kbref.syntax.wording import counted

    rows = predict_file(options.document(rules), data, reading.options, reading.target, keep, output)
    say(f"Wrote {counted(rows, 'row')} to {output}")
