"""The options that stand for limit directives."""

import math
from typing import Any

import click

from kbref.cli.options import handing, names
from kbref.logic.directives import Directive


def _number(text: str, option: str) -> str:
    try:
        if math.isfinite(float(text)):
            return text
    except ValueError:
        pass
    raise click.BadParameter(f"{text!r} is not a number", param_hint=option)


def _arguments(word: str, value: Any) -> tuple[str, ...]:
    option, text = f"--{word.replace('_', '-')}", str(value)
    subject, _, amount = text.rpartition("=")
    if word in ("min_recall", "min_precision", "max_alert_rate"):
        return (_number(amount, option), *([subject] if subject else []))
    if word == "cost":
        if len(labels := names(subject or ",,")) != 2:
            raise click.BadParameter("write ACTUAL,ANSWER=COST", param_hint=option)
        return (*labels, _number(amount, option))
    if word == "range":
        if not subject or ".." not in amount:
            raise click.BadParameter("write COLUMN=LOW..HIGH", param_hint=option)
        return (subject, *(_number(end, option) for end in amount.split("..", 1)))
    return names(text) if word in LISTS else (text,)


LISTS = {
    "forbid": "Columns that the revised rules must not use.",
    "only_columns": "The only columns that new conditions may use.",
    "allow": "Columns that may be used although they look like leaks or identifiers.",
    "increasing": "Columns of which more never lowers the answer.",
    "decreasing": "Columns of which more never raises the answer.",
    "only_edits": "The only kinds of edit to make, such as move_threshold.",
}
REPEATED = {
    "cost": ("ACTUAL,ANSWER=COST", "Minimise cost. Errors that are not named cost 1; in a policy, 0."),
    "min_recall": ("[LABEL=]RATE", "A floor on recall, met with a margin."),
    "min_precision": ("[LABEL=]RATE", "A floor on precision, met with a margin."),
    "max_alert_rate": ("[LABEL=]RATE", "A cap on the share of all rows that get the label."),
    "range": ("COLUMN=LOW..HIGH", "Where the thresholds on a column, or in a concept, may lie."),
} | {word: ("A,B", help) for word, help in LISTS.items()}
SINGLE = {
    "metric": (
        "NAME",
        "macro_f1 (the default), accuracy, balanced_accuracy, f2, f0.5; for risks auc, average_precision, log_loss; "
        "for an estimate rmse (the default), mae, poisson.",
    ),
    "max_edits": ("N", "Make at most N edits."),
    "max_conditions": ("N", "Touch at most N conditions."),
    "max_columns": ("N", "Read at most N columns in all."),
    "weight": ("COLUMN", "Row weights."),
    "group": ("COLUMN", "Hold out whole groups."),
    "time": ("COLUMN", "Hold out later rows."),
}


def _directives(given: dict[str, Any]) -> tuple[Directive, ...]:
    values = [(word, given.pop(word)) for word in SINGLE]
    values += [(word, value) for word in REPEATED for value in given.pop(word)]
    return tuple(Directive(word, _arguments(word, value)) for word, value in values if value is not None)


def _option(word: str, metavar: str, help: str) -> Any:
    kind = click.IntRange(0) if metavar == "N" else str
    return click.option(f"--{word.replace('_', '-')}", metavar=metavar, help=help, multiple=word in REPEATED, type=kind)


limit_options = handing("limits", _directives, *(_option(word, *about) for word, about in (SINGLE | REPEATED).items()))
