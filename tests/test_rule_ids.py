"""Ids and rejections: what an owner keeps in a rule file beside its meaning."""

import csv
import random
from pathlib import Path

import pytest

from kbref import Theory
from kbref.diff import diff
from kbref.diff.rejections import rejected_edits, rejection
from kbref.logic.likeness import repeats, touches
from kbref.logic.naming import unique_ids
from kbref.syntax.document import Document
from kbref.syntax.printer import format_rules
from kbref.syntax.splice import with_directives, with_edits
from tests.engines import rows_of
from tests.loans import write_loans
from tests.random_rules import random_rules
from tests.test_diff import mutated

pytest_plugins = ["tests.engines"]

CODED = """:- class(decline, high). :- class(refer, odd). :- class(approve).
[042] high :- x > 5.
["it's <b>"] high ::- y > 5.
odd :- x < 0.
"""
LOANS = """:- target(bad). :- class(yes, risky). :- class(no).
[R1] risky :- stretched.  % the main rule
risky :- arrears >= 3.
[DEBT-2] stretched :- debt > 35.
"""
COLUMNS = {"x": [9, 1, -1, 1, -1, None], "y": [9, 9, 1, 1, None, 9]}


@pytest.mark.parametrize(("line", "fifth"), [("", "odd (line 4)"), (":- unknown(review).", None)])
def test_predict_and_every_export_name_the_rule_by_its_id(kbref, on_engine, line, fifth):
    kbref.write("rules.kb", CODED + line)
    kbref.write("d.csv", "x,y\n" + "".join(f"{row['x'] or ''},{row['y'] or ''}\n" for row in rows_of(COLUMNS)))
    kbref.run("predict", "rules.kb", "d.csv", "-o", "p.csv")
    wanted = ["042", "it's <b>", "odd (line 4)", None, fifth, "it's <b>"]
    assert [row["rule"] or None for row in csv.DictReader(Path("p.csv").read_text().splitlines())] == wanted
    assert [None if name == "null" else name for (name,) in on_engine(kbref, COLUMNS, ("rule",))] == wanted


def test_ids_show_in_other_commands_and_survive_a_table(kbref):
    kbref.write("rules.kb", CODED)
    kbref.write("d.csv", "x,y\n9,1\n")
    assert "(rule 042)" in kbref.run("explain", "rules.kb", "d.csv", "--row", 1).stdout
    assert "high:042" in kbref.run("check", "rules.kb", "d.csv").stdout
    kbref.run("export", "rules.kb", "-o", "table.csv")
    kbref.run("import", "table.csv", "-o", "back.kb")
    assert [rule.id for rule in Theory.load("back.kb").rules.rules] == ["042", "it's <b>", None]


def test_an_id_is_unique_and_only_for_a_rule(kbref):
    for text, message in [
        ("[A] a :- x.\n[A] b :- y.", "2:1: the rule on line 1 has the id 'A' too"),
        ("[A] v := x + 1.", "only a rule takes an id"),
        ("[two words] a :- x.", "quote an id that has spaces"),
        ('[""] a :- x.', "cannot be empty"),
    ]:
        assert message in kbref.error("check", kbref.write("rules.kb", text))
    one, other = Theory.parse("[A] a :- x. [A.2] a :- y.").rules.rules
    assert [rule.id for rule in unique_ids([one, one, other])] == ["A", "A.3", "A.2"]


def test_diff_follows_a_rule_by_its_id():
    def edits(old, new):
        old, new = (Theory.parse(f":- combine(noisy_or).\n{text}") for text in (old, new))
        assert with_edits(old.document, old.diff(new)).text == new.text
        return [(edit.kind, edit.before.id) for edit in old.diff(new)]

    assert edits("[A] a :- x. [B] a :- y.", "[A] a :- z. [B] a :- y.") == [
        ("drop_condition", "A"),
        ("add_condition", "A"),
    ]
    assert edits("[A] a :- x. [B] a :- y.", "[B] a :- x. a :- y.") == [("change_setting", "A"), ("change_setting", "B")]
    assert edits("[A] 0.5 :: a :- x.", "[A] 0.7 :: a :- x.") == [("change_setting", "A")]


def test_ids_survive_and_a_rejection_kept_in_the_file_holds(kbref):
    refine = (write_loans(), "-o")
    found = kbref.json("refine", kbref.write("rules.kb", LOANS), *refine, "all.kb", "--save-revision", "r.json")
    numbers = {(edit["id"], edit["kind"]): number for number, edit in enumerate(found["edits"], 1)}
    moved = numbers["DEBT-2", "move_threshold"]
    assert "[DEBT-2] stretched :- debt > 60" in Path("all.kb").read_text()
    kbref.run("apply", "rules.kb", "r.json", "--except", moved, "--keep-rejections", "-o", "new.kb")
    text = Path("new.kb").read_text()
    assert "[R1] risky :- stretched" in text and "[DEBT-2] stretched :- debt > 35" in text and "not insured" in text
    assert ':- rejected(change, "[DEBT-2] stretched :- debt > 35.", "[DEBT-2] stretched :- debt > 60.").' in text
    kbref.run("refine", "new.kb", *refine, "next.kb")
    assert {str(atom) for atom in Theory.load("next.kb").rules.atoms if "debt" in str(atom)} == {"debt > 35"}
    kbref.run("export", "next.kb", "--to", "sql")
    for line, message in [
        ('add, "a :- x"', "is not one rule"),
        ('change, "a :- x."', "write rejected(change"),
        ('change, "a :- x.", "b :- x."', "the same concept"),
    ]:
        error = kbref.error("refine", kbref.write("bad.kb", f"{LOANS}:- rejected({line}).\n"), *refine, "next.kb")
        assert "bad.kb:5:1" in error and message in error


def test_a_rejection_of_a_value_quotes_only_its_term():
    text = ':- estimate(v).\nv := x + cases(plan = "a b": 2) + cases(age > 70: 1){}.\n'
    old = Document.parse(text.format(""))
    new = Document.parse(text.format(" + z").replace(": 2", ": 3").replace("70", "65"))
    edits = diff(old.rules, new.rules)
    kept = with_directives(old, [rejection(edit, old.rules) for edit in edits])
    assert """rejected(change, 'v := cases(plan = "a b": 2).', 'v := cases(plan = "a b": 3).')""" in kept.text
    assert list(map(touches, rejected_edits(kept))) == list(map(touches, edits)) and len(edits) == 3


@pytest.mark.parametrize("seed", range(12))
def test_any_rejected_edit_is_read_back(seed):
    old = Document.parse(format_rules(random_rules(seed)))
    for edit in diff(old.rules, Document.parse(format_rules(mutated(old.rules, random.Random(seed)))).rules):
        found = rejected_edits(with_directives(old, [rejection(edit, old.rules)]))
        for alone in diff(old.rules, with_edits(old, [edit]).rules):
            assert any(repeats(alone, own, old.rules) for own in found) or not repeats(alone, alone, old.rules)
