import random
import subprocess
import sys

import pytest

from kbref.analysis import subsumption
from kbref.analysis.audit import audit
from kbref.logic.conditions import All
from kbref.logic.spelling import format_condition
from kbref.syntax.document import Document
from kbref.syntax.printer import format_rules
from tests.conftest import example
from tests.random_rules import random_rows, random_rules, truth


def found(text):
    return [(finding.line, finding.kind) for finding in audit(Document.parse(text))]


@pytest.mark.parametrize(
    "text",
    [
        "a :- x > 5, x <= 5.",
        "a :- x = 3, x > 7.",
        "a :- x < y, x >= y.",
        "a :- abs(x - y) < 0.",
        "a :- p, not p.",
        "a :- x = Gold, x = gold.",
        'a :- x = "007", x = 7.',
        "a :- plan in (u, v), plan != u, plan != v.",
        "a :- missing(x), x != 3.",
        "a :- 3 of (p, q).",
        "a :- 2 of (plan = u, plan = v).",
        "a :- 2 of (p, q, r), not p, not q.",
        "a :- b, x < 0, y < 0. b :- x > 1. b :- y > 1.",
        "a :- not b, x > 3. b :- x > 1.",
        'a :- @1 "R", @1 "Y". :- sequence(dna, 1).',
        "a :- size > big. :- column(size, ordered(small, big)).",
    ],
)
def test_rules_that_can_never_fire(text):
    assert found(text) == [(1, "never_fires")]


@pytest.mark.parametrize(
    "text",
    [
        "a :- x >= 5, x <= 5.",
        "a :- x > 5, x < 6.",
        "a :- x = 1, x = 1.0.",
        "a :- x = yes, x = true.",
        "a :- x = yes, x = Y.",
        'a :- x = "1,5", x = 1.5.',
        'a :- x = "007", x = 7. :- column(x, number).',
        'a :- day = "2024-01-02", day = "2 Jan 2024".',
        "a :- x = si, x = yes. :- column(x, yes/no(si, non)).",
        'a :- not @1 "A", not @1 "C", not @1 "G", not @1 "T". :- sequence(dna, 1).',
        "a :- false.",
    ],
)
def test_rules_that_only_look_impossible(text):
    assert (1, "never_fires") not in found(text)


def test_each_kind_of_finding_is_placed(kbref):
    kbref.write(
        "r.kb",
        """:- class(high, high).
        :- class(top, top).
        :- class(mid, mid).
        :- class(low, low).
        high :- x > 10, autopay.
        high :- autopay, 10 < x.
        high :- 3 of (p, q, r, s), x > 10.
        high :- 2 of (p, q, r, s), x > 9.
        top :- x > 20, autopay, x > 15.
        mid :- x > 5, unhapy.
        low :- x <= 5.
        unhappy :- calls > 3.""",
    )
    assert [(one["line"], one["kind"], one["other_line"]) for one in kbref.json("check", "r.kb")["findings"]] == [
        (2, "shadowed_class", 1),
        (3, "classes_overlap", 1),
        (6, "duplicate", 5),
        (7, "subsumed", 8),
        (9, "redundant_condition", None),
        (10, "likely_misspelling", None),
        (12, "unused_concept", None),
    ]
    assert "r.kb:9: x > 15 is redundant" in kbref.run("check", "r.kb").stdout


def test_the_promoter_theory_has_three_subsumed_rules(kbref):
    findings = kbref.json("check", example("promoters")[0])["findings"]
    assert [(one["kind"], one["line"]) for one in findings] == [("subsumed", 13), ("subsumed", 15), ("subsumed", 21)]


def test_no_row_contradicts_a_finding():
    kinds = set()
    columns = random_rows(0, 120)
    for seed in range(100):
        document = Document.parse(format_rules(random_rules(seed)))
        rules, rows = (
            document.rules,
            [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
        )
        for row in rows:
            for head in rules.levels:
                values = [truth(rule.body, row) for rule in rules.concepts[head]]
                row[head] = True if True in values else None if None in values else False
        bodies = {document.line(one): one.meaning.body for own in document.rule_statements.values() for one in own}
        findings = audit(document)
        for finding in (finding for finding in findings if finding.rule is not None):
            body = bodies[finding.line]
            fires = [bool(truth(body, row)) for row in rows]
            kinds.add(finding.kind)
            if finding.kind == "never_fires":
                assert not any(fires), (seed, finding)
            elif finding.kind == "redundant_condition":
                rest = list(body.members)
                rest.remove(next(one for one in rest if finding.message.startswith(f"{format_condition(one)} is")))
                assert fires == [bool(truth(All(tuple(rest)), row)) for row in rows], (seed, finding)
            else:
                wider = [bool(truth(bodies[finding.other_line], row)) for row in rows]
                assert fires == wider if finding.kind == "duplicate" else all(map(bool.__le__, fires, wider)), seed
        if len(rules.classes) == 2 and any(row["c-4"] and row["c-3"] for row in rows):
            assert {"classes_overlap", "shadowed_class"} & {finding.kind for finding in findings}, seed
    assert kinds >= {"never_fires", "redundant_condition", "subsumed"}


def test_the_index_for_many_rules_finds_what_all_pairs_do(monkeypatch):
    rng = random.Random(0)
    conditions = [f"{column} {sign} {at}" for column in "uvwxyz" for sign in "<>" for at in range(9)]
    text = "\n".join(f"a :- {', '.join(rng.sample(conditions, 3))}, plan = p{rng.randrange(3)}." for _ in range(300))
    monkeypatch.setattr(subsumption, "_PER_INDEX", 128)
    indexed = [line for line, kind in found(text) if kind in ("subsumed", "duplicate")]
    monkeypatch.setattr(subsumption, "FEW_RULES", 300)
    monkeypatch.setattr(subsumption, "MOST_TRIED", 300)
    assert indexed == [line for line, kind in found(text) if kind in ("subsumed", "duplicate")] != []


def test_with_data_each_rule_has_its_record(kbref):
    kbref.write("r.kb", "yes :- x > 1.\nyes :- x > 3, not calm.\nyes :- z > 8.\ncalm :- z < 5.\nyes :- x < -9.")
    kbref.write("d.csv", "x,z,y\n2,0,yes\n4,9,no\n0,9,yes\n,0,no\n5,0,\n")
    result = kbref.json("check", "r.kb", "d.csv", "--target", "y")
    assert (result["rows"], result["undecided"]) == (5, 1)
    assert [(one["fires"], one["only_rows"], one["precision"]) for one in result["coverage"]] == [
        (3, [1, 5], 0.5),
        (1, [], 0.0),
        (2, [3], 0.5),
        (3, [1, 4, 5], None),
        (0, [], None),
    ]
    assert [(one["line"], one["kind"]) for one in result["findings"]] == [(2, "subsumed"), (5, "no_rows")]
    assert "precision" not in kbref.run("check", "r.kb", "d.csv").stdout


def test_bad_input_exits_2(kbref):
    assert "no rules" in kbref.error("check", kbref.write("empty.kb", ""))
    assert "r.kb:1:" in kbref.error("check", kbref.write("r.kb", "a :- x >."))
    kbref.write("r.kb", ":- class(yes, a).\na :- x > 1.\nunused :- colour = red.")
    assert "r.kb:3:" in kbref.error("check", "r.kb", kbref.write("d.csv", "x\n1\n"))
    assert "no target column" in kbref.error("check", "r.kb", "d.csv", "--target", "y")


@pytest.mark.parametrize("command", ["check", "diff"])
def test_without_data_nothing_heavy_is_imported(command):
    arguments = [command, *[str(example("splice")[0])] * (1 + (command == "diff"))]
    code = f"import sys, kbref.cli; kbref.cli.main({arguments}, standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "kbref.cli" in loaded and not {"numpy", "z3", "torch", "pyarrow"} & set(loaded)
