from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from kbref.cli import options
from kbref.cli.actions import policy_in_words
from kbref.cli.numbers import card_in_words, metrics_table, unknown_in_words
from kbref.cli.output import calibration_in_words, say_result, table
from kbref.errors import LimitError
from kbref.figures import Shown, percent
from kbref.syntax.wording import counted


@options.command("eval")
@options.rules_and_data
@options.target
@click.option(
    "--fail-under",
    multiple=True,
    metavar="[SCORE=]RATE",
    help="Exit with 1 if the file's own limits are not met, or a score is lower: "
    "macro_f1 (the default), accuracy, balanced_accuracy, auc, average_precision, r2, "
    "or recall:LABEL, precision:LABEL, f1:LABEL.",
)
@options.as_json
@options.reading
def command(rules: Path, data: Path, fail_under: tuple[str, ...], as_json: bool, reading: options.DataOptions) -> None:
    """Score the rules on labelled rows."""
    from kbref.review.floors import Floor
    from kbref.review.scoring import score_file

    floors = [Floor.parse(text) for text in fail_under]
    scores = score_file(options.document(rules), data, reading.options, reading.target, is_gate=bool(floors))
    shortfalls = [words for floor in floors if (words := floor.shortfall(scores))]
    shortfalls += scores["unmet_limits"] if floors else []
    say_result(scores, _in_words(scores), as_json)
    if shortfalls:
        raise LimitError("\n".join(shortfalls))


def _in_words(scores: dict[str, Any]) -> Iterator[str]:
    yield from _of_answers(scores) if "undecided" in scores else [counted(scores["rows"], "labelled row")]
    if "rmse" in scores:
        yield metrics_table({"estimate": scores}, metric=scores["metric"])
        yield from unknown_in_words(scores)
    for label, found in scores.get("risks", {}).items():
        yield "\n" + metrics_table({f"risk of {label}": found})
        yield from unknown_in_words(found)
        yield from card_in_words(label, found["card"], "on these rows") if "card" in found else ()
    for words in scores["unmet_limits"]:
        yield f"Not met: {words}"


def _of_answers(scores: dict[str, Any]) -> Iterator[str]:
    yield f"{scores['rows']:,} labelled rows, {scores['undecided']:,} of them undecided because of missing values"
    yield from policy_in_words(scores) if "actions" in scores else _by_class(scores)
    if (show := Shown(scores["metric"])).name not in ("accuracy", "macro-F1", "balanced accuracy"):
        yield f"\nBy the file's own metric: {show.name} {show(scores['score'])}"
    if "calibration" in scores:
        yield calibration_in_words(scores["calibration"])


def _by_class(scores: dict[str, Any]) -> Iterator[str]:
    yield (
        f"accuracy {percent(scores['accuracy'])}   macro-F1 {percent(scores['macro_f1'])}   "
        f"balanced accuracy {percent(scores['balanced_accuracy'])}\n"
    )
    counts, rates = ("rows", "answered", "correct"), ("precision", "recall", "f1")
    rows = [
        [label, *(f"{found[name]:,.0f}" for name in counts), *(percent(found[name]) for name in rates)]
        for label, found in scores["classes"].items()
    ]
    yield table(["class", *counts, "precision", "recall", "F1"], rows)
