"""Match a rule base's answers to the labels in a table."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kbref.data.column import Column
from kbref.data.dataset import UNLABELLED, Dataset
from kbref.data.table import Table
from kbref.errors import InputError, InputWarning, suggestion
from kbref.logic.columns import folded
from kbref.logic.directives import Directive
from kbref.logic.rules import NO_YES_PAIRS, RuleBase

MOST_CLASSES = 1_000
LARGEST_AMOUNT = 1e100
NO_CLASS = "none"
ACTIONS_HINT = "; if the answers are actions, say so with :- actions(LOWEST_RISK, ...). and :- risk(OUTCOME)."


def label_values(column: Column) -> list[str]:
    """The distinct labels, each in its first spelling."""
    levels = column.categories()[1]
    if len(levels) > MOST_CLASSES:
        raise InputError(
            f"column {column.name!r} has {len(levels):,} distinct values; a target may have {MOST_CLASSES:,} at most"
        )
    if not levels:
        raise InputError(f"column {column.name!r} holds no label")
    spellings: dict[str, str] = {}
    for level in levels:
        spellings.setdefault(folded(level), level)
    return list(spellings.values())


def implied_classes(rules: RuleBase, column: Column | None = None, positive: str | None = None) -> list[Directive]:
    """The class lines that the file leaves unsaid, from the label column if there is one."""
    if rules.classes and rules.default is not None:
        return []
    if rules.actions:
        return _implied_actions(rules)
    labels = None if column is None else label_values(column)
    where = f"column {column.name!r}" if column is not None else ""
    stated = {} if column is None else _stated_spellings(rules, column)
    by_risk = list(rules.scores.items()) if rules.answers_by_risk else []
    classes = (
        list(rules.classes)
        or by_risk
        or [
            (stated.get(folded(label), label), root)
            for label, root in _root_classes(rules, labels, stated, positive, where)
        ]
    )
    lines = [] if rules.classes or by_risk else [Directive("class", pair) for pair in classes]
    if rules.default is not None:
        return lines
    taken = {folded(label) for label, _ in classes}
    left = [stated.get(folded(label), label) for label in labels or ()]
    left = [label for label in left if folded(label) not in taken]
    # The answer for unknown rows is the default too only where no other label is left.
    left = [label for label in left if label != rules.setting("unknown")] or left
    if len(left) > 1 and by_risk:
        left = [NO_CLASS]
    if len(left) > 1:
        raise InputError(
            f"{_listed(left)} in {where} have no rules, and only one label can be the default; "
            "name it with :- class(LABEL)."
        )
    default = left[0] if left else _opposite(classes[0][0]) if len(classes) == 1 else None
    return [*lines, Directive("class", (default or NO_CLASS,))]


def read_labels(rules: RuleBase, table: Table, column: Column, is_sequel: bool = False) -> Dataset:
    """`rules` has its class lines. Labels that they never answer come last among the classes.

    If `is_sequel`, earlier rows have matched the rules' labels, so one that is absent here is no sign of a misspelling.
    """
    if rules.estimate:
        return _with_amounts(table, column)
    values = label_values(column)
    codes, levels = column.categories()
    empty = without_labels(rules, table)
    actions, classes = empty.classes[: empty.risk], list(empty.classes[empty.risk :])
    exact = {label: index for index, label in enumerate(classes)}
    loose = {folded(label): index for index, label in enumerate(classes)}
    indexes = [exact.get(level, loose.get(folded(level))) for level in levels]
    for index, label in enumerate(classes):
        if index not in indexes and None in indexes:
            # By meaning: 1 is 1.0, and yes is TRUE.
            for code in _codes_meaning(label, column):
                indexes[code] = index if indexes[code] is None else indexes[code]
    strangers = [value for value in values if indexes[levels.index(value)] is None]
    unseen = [label for index, label in enumerate(classes) if index not in indexes]
    unseen = [label for label in unseen if label not in (NO_CLASS, rules.setting("unknown"))]
    if actions:
        if not is_sequel and 0 not in indexes:
            _report_absent_risk(classes[0], f"column {column.name!r} of {table.source}", values)
    elif strangers and unseen and (len(strangers) == len(values) or (len(classes) == 2 and not is_sequel)):
        hint = suggestion(unseen[0], strangers) or ACTIONS_HINT * (len(strangers) == len(values))
        raise InputError(
            f"the rules answer {_listed(unseen)}, but column {column.name!r} of {table.source} "
            f"holds {_listed(values)}{hint}"
        )
    elif strangers and not rules.answers_by_risk:
        message = f"no class line answers {_listed(strangers)}, so every row with such a label counts as an error"
        warnings.warn(message, InputWarning, stacklevel=2)
    loose |= {folded(label): len(classes) + index for index, label in enumerate(strangers)}
    lookup = [loose[folded(level)] if index is None else index for level, index in zip(levels, indexes, strict=True)]
    labels = np.array([*(len(actions) + index for index in lookup), UNLABELLED], np.int16)[codes]
    dataset = replace(empty, labels=labels, classes=(*empty.classes, *strangers))
    for label in () if is_sequel or actions else rules.scores:
        if (at := label_index(label, dataset.classes)) is None or not dataset.class_sizes[at]:
            _report_absent_risk(label, f"column {column.name!r} of {table.source}", values)
    return dataset


def observed(dataset: Dataset, label: str | None) -> np.ndarray:
    """1 on the rows that have this label and 0 on the others; without one, the target's amounts. NaN for a gap."""
    if label is None:
        assert dataset.amounts is not None
        return dataset.amounts
    index = label_index(label, dataset.classes[dataset.risk :])
    return np.where(dataset.labels == UNLABELLED, np.nan, index is not None and dataset.labels == dataset.risk + index)


def _with_amounts(table: Table, column: Column) -> Dataset:
    """The halves stand in for labels, so that each fold gets low and high rows."""
    amounts = column.numbers()
    if len(endless := np.flatnonzero(np.abs(amounts) > LARGEST_AMOUNT)):
        raise InputError(f"{column.place(int(endless[0]))}: {column.name!r} is too large to be estimated")
    known = ~np.isnan(amounts)
    middle = np.median(amounts[known]) if known.any() else 0
    is_high = amounts > middle if np.any(amounts > middle) else amounts >= middle
    return Dataset(table, np.where(known, is_high, UNLABELLED).astype(np.int16), ("low", "high"), amounts=amounts)


def without_labels(rules: RuleBase, table: Table) -> Dataset:
    """The rows as if none had a label, with the classes that the rules name."""
    labels = np.full(len(table), UNLABELLED, np.int16)
    if not rules.actions:
        return Dataset(table, labels, rules.labels, amounts=np.full(len(table), np.nan) if rules.estimate else None)
    if stray := [label for label in rules.labels if label not in rules.actions]:
        raise InputError(f"the rules answer {_listed(stray)}, but the actions are {_listed(rules.actions)}")
    actions = tuple(dict.fromkeys([*rules.labels, *rules.actions]))
    order = tuple(map(actions.index, dict.fromkeys(rules.actions)))
    return Dataset(table, labels, (*actions, next(iter(rules.risks))), actions=order)


def refuse_actions(rules: RuleBase, purpose: str) -> None:
    if rules.actions:
        raise InputError(f"{purpose} needs answers that are labels, and cannot honour :- actions(...)")


def require_labels(rules: RuleBase, purpose: str) -> None:
    refuse_actions(rules, purpose)
    if rules.estimate:
        raise InputError(f"{purpose} needs answers that are labels, and cannot honour :- estimate({rules.estimate}).")


def require_classes(rules: RuleBase, purpose: str) -> None:
    """Refuses files in which no rule gives a label."""
    require_labels(rules, purpose)
    if rules.answers_by_risk:
        raise InputError(f"{purpose} needs rules that answer, and cannot honour a score without bands; add one")


def find_action(label: str, classes: Sequence[str], actions: Sequence[int], what: str) -> int:
    """`classes` and `actions` are a dataset's. An action may be spelled like an outcome, so each is sought apart."""
    return find_label(label, classes[: len(actions)], what, "actions")


def find_label(label: str, labels: Sequence[str], what: str, noun: str = "labels") -> int:
    if (index := label_index(label, labels)) is None:
        raise InputError(f"{what} names {label!r}, but the {noun} are {_listed(labels)}")
    return index


def label_index(label: str, labels: Sequence[str]) -> int | None:
    """By spelling, else without case, else by meaning: yes finds TRUE or 1, where the labels are such a pair."""
    matches = [index for index, known in enumerate(labels) if known == label]
    matches = matches or [index for index, known in enumerate(labels) if folded(known) == folded(label)]
    if not matches and yes_label(labels):
        alike = next((side for side in zip(*NO_YES_PAIRS, strict=True) if folded(label) in side), ())
        matches = [index for index, known in enumerate(labels) if folded(known) in alike]
    return matches[0] if matches else None


def yes_label(labels: Sequence[str]) -> str | None:
    """The second of an exact pair such as 0/1 or no/yes, if the labels are one."""
    spellings = {folded(label): label for label in labels}
    return next((spellings.get(yes, yes) for no, yes in NO_YES_PAIRS if spellings.keys() <= {no, yes}), None)


def typed_labels(labels: Sequence[str]) -> np.ndarray:
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in labels):
        return np.array([int(label) for label in labels])
    if set(map(folded, labels)) <= {"true", "false"}:
        return np.array([folded(label) == "true" for label in labels])
    return np.array(labels, object)


def _implied_actions(rules: RuleBase) -> list[Directive]:
    """A head that no rule uses gives the action of its name, the highest first. The default is the lowest left."""
    roots = {folded(root): root for root in rules.roots}
    named = [(action, roots[folded(action)]) for action in reversed(rules.actions) if folded(action) in roots]
    if not rules.classes and (not named or len(named) < len(roots)):
        raise InputError("say which concept gives which action, with :- class(ACTION, CONCEPT). lines")
    lines = [] if rules.classes else [Directive("class", pair) for pair in named]
    taken = dict(rules.classes or named)
    default = next((action for action in rules.actions if action not in taken), rules.actions[0])
    return lines + [Directive("class", (default,))] * (rules.default is None)


def _report_absent_risk(risk: str, where: str, values: list[str]) -> None:
    message = f"the risk is {risk!r}, but {where} holds {_listed(values)}{suggestion(risk, values)}"
    # Rows that all turned out well are no sign of a misspelling.
    if len(values) > 1:
        raise InputError(message)
    warnings.warn(message, InputWarning, stacklevel=3)


def _stated_spellings(rules: RuleBase, column: Column) -> dict[str, str]:
    """By folded label of the column, the label of the file that means the same: yes for TRUE, say."""
    levels = column.categories()[1]
    found = {folded(levels[code]): label for label in rules.labels for code in _codes_meaning(label, column)}
    return found | {folded(label): label for label in rules.labels if folded(label) in found}


def _codes_meaning(label: str, column: Column) -> list[int]:
    """Among labels that all spell yes or no, 1 also finds Y."""
    typed = column.declare(column.type) if column.type.kind == "yes/no" else column
    return np.unique(column.categories()[0][typed.equals([label])]).tolist()


def _root_classes(
    rules: RuleBase, labels: Sequence[str] | None, stated: Mapping[str, str], positive: str | None, where: str
) -> list[tuple[str, str]]:
    roots, default = rules.roots, rules.default
    if not roots:
        raise InputError("the rule file has no rules")
    if labels is None:
        alone = positive or ("true" if default is None else _opposite(default) or roots[0])
        return [(root if len(roots) > 1 else alone, root) for root in roots]
    spellings = {folded(label): label for label in labels}
    if len(roots) > 1:
        for root in roots:
            if folded(root) not in spellings:
                raise InputError(
                    f"no rule uses {root!r}, so it is a class, but {where} holds {_listed(labels)}; "
                    "say what the answers are with :- class(LABEL, CONCEPT). lines"
                )
        return [(spellings[folded(root)], root) for root in roots]
    label = labels[find_label(positive, labels, "--positive")] if positive else None
    label = label or spellings.get(folded(roots[0]))
    if label is None and default is not None:
        others = [other for other in labels if stated.get(folded(other)) != default]
        label = others[0] if len(others) == 1 else None if others else _opposite(default) or roots[0]
    label = label or yes_label(labels)
    if label is None:
        raise InputError(
            f"{where} holds {_listed(labels)}; say which of them {roots[0]!r} means, "
            f"with --positive LABEL or :- class(LABEL, {roots[0]})."
        )
    return [(label, roots[0])]


def _opposite(label: str) -> str | None:
    return next((pair[1 - pair.index(folded(label))] for pair in NO_YES_PAIRS if folded(label) in pair), None)


def _listed(labels: Sequence[str]) -> str:
    return ", ".join(map(repr, labels[:8])) + (f" and {len(labels) - 8} more" if len(labels) > 8 else "")
