"""A policy's volumes, outcome rates and moves, in words. The figures come from `kbref.evaluate.actions`."""

from collections.abc import Iterator
from textwrap import shorten
from typing import Any

from kbref.cli.output import heading, table
from kbref.figures import percent

Json = dict[str, Any]
SIDES = ("given", "revised")
MOST_RULES_LISTED = 40
RULE_WIDTH = 70


def policy_in_words(scores: Json) -> Iterator[str]:
    """One version, from what `eval --json` prints."""
    risk, own = scores["actions"]["risk"], scores["actions"]["given"]
    yield f"AUC of the actions {percent(scores['auc_of_actions'])}\n"
    rows = [[found["action"], *_cells(found), f"{found['with_outcome']:,}"] for found in own["actions"]]
    yield table(["action", "rows", "share", f"rate of {risk}", "with outcome"], rows)
    yield from _rules(risk, [("", rule) for rule in own["rules"]])


def changes_in_words(found: Json | None) -> Iterator[str]:
    """Two versions. Actions and moves are the held-out ones, where there are any."""
    if found is None:
        return
    from kbref.evaluate.actions import marked_rules

    risk, shown, where = found["risk"], found.get("held_out", found), ", held out" * ("held_out" in found)
    yield "\n" + heading(f"Actions{where} (as given -> revised)")
    rows = [
        [old["action"], *map(" -> ".join, zip(_cells(old), _cells(new), strict=True))]
        for old, new in zip(*(shown[side]["actions"] for side in SIDES), strict=True)
    ]
    yield table(["action", "rows", "share", f"rate of {risk}"], rows)
    for old, new in zip(*(found[side]["actions"] for side in SIDES), strict=True):
        if old["rows"] and not new["rows"]:
            yield f"The revised rules no longer give {old['action']!r} to any of these rows."
    if shown["moves"]:
        yield "\n" + heading(f"Who moves{where}")
        rows = [[f"{move['from']} -> {move['to']}", *_cells(move)] for move in shown["moves"]]
        yield table(["from -> to", "rows", "share", f"rate of {risk}"], rows)
    yield from _rules(risk, marked_rules(found), ", on the rows that chose the edits" * bool(where))


def subgroups_in_words(column: str, groups: Json) -> str:
    """Each action's share and outcome rate, among the rows of each value that have outcomes."""
    first = next(iter(groups.values()))["given"]
    rows = [
        [f"{value}: {action}"]
        + [" -> ".join(percent(sides[side]["by_action"][action][key]) for side in SIDES) for key in ("share", "rate")]
        for value, sides in groups.items()
        for action in first["by_action"]
    ]
    return table([column, "share", f"rate of {first['risk']}"], rows)


def _rules(risk: str, marked: list[tuple[str, Json]], where: str = "") -> Iterator[str]:
    """Of many rules, those that changed and those that fire most."""
    if not marked:
        return
    ranked = sorted(range(len(marked)), key=lambda at: (not marked[at][0].strip(), -marked[at][1]["rows"]))
    rows = [
        [
            f"{mark} " * bool(mark) + shorten(rule["rule"], RULE_WIDTH, placeholder=" ..."),
            *_cells(rule)[::2],
            *_cells(rule["decides"])[::2],
        ]
        for mark, rule in (marked[at] for at in sorted(ranked[:MOST_RULES_LISTED]))
    ]
    yield "\n" + heading(f"Rules{where}")
    yield table(["rule", "fires", f"rate of {risk}", "decides", f"rate of {risk}"], rows)
    if len(marked) > len(rows):
        yield f"--json lists the other {len(marked) - len(rows):,}."


def _cells(volume: Json | None) -> list[str]:
    return [f"{volume['rows']:,}", percent(volume["share"]), percent(volume["rate"])] if volume else [""] * 3
