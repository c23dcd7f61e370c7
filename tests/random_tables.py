"""Random decision tables in each kind of file, random edits to rules, and a DMN engine of a few lines to judge them."""

import itertools
import re
from dataclasses import replace
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import openpyxl
from openpyxl.styles import Border, Side

from kbref import Theory
from kbref.diff import diff
from kbref.formats.native import load, with_native_edits
from kbref.logic.conditions import Compare, Name, Not, OneOf, as_cut, conjunction, with_threshold
from kbref.logic.expressions import Cell, Number
from kbref.logic.rules import Rule
from kbref.syntax.native import Reading

LABELS = ["low", "mid", "high"]
ZONES = ["north", "south", "far east", "=1+1"]
CELLS = {
    "weight": [None, 0, 2, 3, 4, 5, 6, 7.5, 8, 10, 11],
    "zone": [None, *ZONES],
    "member": [None, True, False],
    "age": [None, 2, 5, 9],
}
ROWS = [dict(zip(CELLS, cells, strict=True)) for cells in itertools.product(*CELLS.values())]
FRAME = {name: [row[name] for row in ROWS] for name in CELLS}
HEADERS = ["weight", "zone", "member"]


def random_rows(rng, is_disjoint):
    """Cells in FEEL, which plain tables read too."""
    if is_disjoint:
        low, high = sorted(rng.sample([2, 4, 5, 8, 10], 2))
        weights, zones = [f"< {low}", f"[{low}..{high})", f">= {high}"], ['"north"', '"south","far east"']
        cells = [[weight, zone, "-"] for weight in weights[:2] for zone in zones] + [[weights[2], "-", "true"]]
    else:
        weights = ["-", "< 5", "<=8", "> 2", "[2..8)", "(4..10]", "< 2, > 8", "5"]
        zones = ["-", '"north"', '"north", "south"', 'not("south")']
        options = [list(one) for one in itertools.product(weights, zones, ["-", "true", "false"])]
        cells = rng.sample(options[1:], 4)
    rows = [[*row, label] for row, label in zip(cells, [*LABELS, *rng.choices(LABELS, k=2)], strict=False)]
    rng.shuffle(rows)
    return rows


def dmn(rows, policy, headers=HEADERS, values='"high","mid","low"'):
    def entry(name, text):
        return f"<{name}><text>{escape(text)}</text></{name}>"

    stated = "".join(
        f' {key}="{word}"' for key, word in zip(["hitPolicy", "aggregation"], policy.split(), strict=False)
    )
    lines = [f"<input>{entry('inputExpression', header)}</input>" for header in headers]
    lines.append(f'<output name="box">{entry("outputValues", values) if policy == "PRIORITY" else ""}</output>')
    for at, (*cells, label) in enumerate(rows, 1):
        answer = entry("outputEntry", f'"{label}"' if label.isalpha() else label)
        lines.append(f'<rule id="R{at}">{"".join(entry("inputEntry", cell) for cell in cells)}{answer}</rule>')
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<definitions xmlns="https://www.omg.org/spec/DMN/20191111/MODEL/">\n'
        f' <!-- agreed in May -->\n <decision id="d" name="box"><decisionTable{stated}>\n'
        + "".join(f"  {line}\n" for line in lines)
        + " </decisionTable></decision>\n</definitions>\n"
    )


def in_notation(name, letter, headers, rows, is_turned=False, allowed=None):
    """A sheet in DMN's notation, with its one output last."""
    book, double = openpyxl.Workbook(), Side("double")
    lines = [
        [letter, *headers],
        *[[None, *(allowed or ())]] * bool(allowed),
        *([at, *row] for at, row in enumerate(rows, 1)),
    ]
    book.active["B2"] = "Boxes"
    for rule, line in enumerate(lines):
        for at, text in enumerate(line):
            row, column = ((at - 1) % len(line), rule) if is_turned else (rule, at)
            ends = (double if is_end else Side() for is_end in (rule == bool(allowed), at == len(headers) - 1))
            sides = dict(zip(["right", "bottom"] if is_turned else ["bottom", "right"], ends, strict=True))
            book.active.cell(row + 3, column + 2, text).border = Border(left=Side(), top=Side(), **sides)
    book.save(name)
    return name


def drools(settings, rows, action='p.setBox("$param");'):
    lines = ["RuleSet,boxes", *settings, "", "RuleTable Boxes", "CONDITION,CONDITION,CONDITION,ACTION"]
    lines += ["p: Parcel,p: Parcel,p: Parcel"]
    lines += [
        f"weight >= $param,weight <,zone,{action}",
        "from,below,where,box",
        *(",".join(map(str, row)) for row in rows),
    ]
    return "\n".join(lines) + "\n"


def edited(name, swaps, reading=None):
    """The bytes of the owner's file, with the edits that these changes to the text of its rules amount to."""
    given = load(name, reading or Reading())
    text = given.text
    for old, new in swaps.items():
        assert old in text, text
        text = text.replace(old, new)
    return with_native_edits(
        given.native, given.rules, diff(given.rules, Theory.parse(text).rules), given.rules
    ).content


def run_dmn(text):
    """Each row's answer by the standard. A hit policy that is broken fails the test."""
    table = ElementTree.fromstring(text).find(".//{*}decisionTable")

    def texts(element, name):
        return [part.findtext(".//{*}text") or "" for part in element.findall(f"{{*}}{name}")]

    names, policy = texts(table, "input"), table.get("aggregation") or table.get("hitPolicy", "UNIQUE")
    rules = [
        (
            [{value: _accepts(cell, value) for value in CELLS[name]} for name, cell in zip(names, cells, strict=True)],
            hit,
        )
        for rule in table.findall("{*}rule")
        for cells, hit in [(texts(rule, "inputEntry"), texts(rule, "outputEntry")[0].strip('"'))]
    ]
    answers = []
    for row in ROWS:
        hits = [hit for cells, hit in rules if all(cell[row[name]] for name, cell in zip(names, cells, strict=True))]
        assert len(hits if policy == "UNIQUE" else set(hits) if policy == "ANY" else "") < 2, (row, text)
        if policy == "PRIORITY":
            hits.sort(key=texts(table, "output")[0].index)
        if policy in ("MIN", "MAX"):
            hits.sort(key=float, reverse=policy == "MAX")
        answers.append(sum(map(float, hits)) if policy == "SUM" else hits[0] if hits else "NULL")
    return answers


def _accepts(cell, value):
    if cell in ("", "-"):
        return True
    inner = re.fullmatch(r"not\((.*)\)", cell)
    tests = [_passes(item.strip(), value) for item in (inner[1] if inner else cell).split(",")]
    return all(test is False for test in tests) if inner else any(tests)


def _passes(item, value):
    if span := re.fullmatch(r"([\[(])(.+)\.\.(.+)([\])])", item):
        return _passes(f">{'=' * (span[1] == '[')}{span[2]}", value) and _passes(
            f"<{'=' * (span[4] == ']')}{span[3]}", value
        )
    if cut := re.fullmatch(r"([<>])(=?)(.+)", item):
        bound = float(cut[3])
        return None if value is None else bool(cut[2]) if value == bound else (value < bound) == (cut[1] == "<")
    words = {"null": None, "true": True, "false": False}
    return value == (words[item] if item in words else item[1:-1] if item[0] == '"' else float(item))


def random_condition(rng):
    cut = Compare(Cell(rng.choice(["weight", "weight", "age"])), rng.choice(["<", "<=", ">", ">="]), _bound(rng))
    word = OneOf("zone", tuple(rng.sample(ZONES, rng.randint(1, 2))))
    return rng.choice([cut, cut, word, Not(word), Name("member"), Not(Name("member"))])


def random_body(rng, body):
    members, at = list(body.members), rng.randrange(len(body.members) or 1)
    cuts = [index for index, member in enumerate(members) if as_cut(member)]
    if cuts and rng.random() < 0.5:
        members[cuts[0]] = with_threshold(members[cuts[0]], _bound(rng))
    else:
        members[at : at + rng.randint(0, 1)] = [random_condition(rng)] * rng.randint(0, 1)
    return conjunction(members)


def random_edits(rng, rules):
    found = list(rules.rules)
    for _ in range(rng.randint(1, 3)):
        at, chance = rng.randrange(len(found)), rng.random()
        if chance < 0.2:
            found.append(Rule(found[at].head, conjunction(random_condition(rng) for _ in range(2))))
        elif chance < 0.3 and len(found) > 2:
            del found[at]
        else:
            found[at] = replace(found[at], body=random_body(rng, found[at].body))
    return diff(rules, replace(rules, rules=tuple(found)))


def _bound(rng):
    return Number(rng.choice([2.0, 3.0, 5.0, 6.0, 7.5, 10.0]))
