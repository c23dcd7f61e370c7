"""`check`, `explain` and `diff --logic` on named values, scores, actions, estimates and strengths."""

import math
from importlib.util import find_spec
from itertools import product
from random import Random

import numpy as np
import pytest

from kbref.analysis.audit import audit
from kbref.analysis.bounds import bounds_in
from kbref.analysis.branches import branches_on
from kbref.analysis.reasoner import Reasoner, follows, supposing
from kbref.data.frames import table_from_frame
from kbref.evaluate.evaluation import Evaluation
from kbref.logic.expressions import Named
from kbref.logic.rules import RuleBase
from kbref.syntax.document import Document
from tests.random_values import changed, expression

needs_z3 = pytest.mark.skipif(not find_spec("z3"), reason="z3 is not installed")
SCORE = """\
:- target(died). :- risk(yes, score). :- curve(yes, -4, 0.5).
:- actions(A, B, C). :- class(C, severe). :- class(B, moderate). :- class(A).
score := cases(bilirubin > 3: 3, bilirubin >= 2: 2, else: 1)
       + cases(albumin < 2.8: 3, albumin <= 3.5: 2, else: 1)
       + cases(frail: 2).
frail :- age > 70.
severe :- score >= 8.
moderate :- score >= 5.
"""
FARE = ":- target(paid). :- estimate(fare).\nfare := 20 + age * cases(bilirubin > 3: 2, else: 1) - log(albumin)."
GRADED = """\
:- combine(noisy_or). :- class(yes, risk). :- class(no).
0.8 :: risk :- old, bilirubin > 3.
0.05 :: risk :- true.
-0.6 :: risk :- albumin < 3.
0.9 :: old :- age > 70.
"""
ROWS = "bilirubin,albumin,age,died,paid\n3.4,1,80,yes,170\n1.0,,50,no,80\n2.2,0,60,no,\n0.5,4.1,30,no,50\n"
CELLS = [-3, -2, -1, 0, 0.25, 0.5, 1, 2, 2.5, 3, 10, 11, None]
GRID = table_from_frame(
    dict(
        zip(
            ("a", "b", "c", "flag", "kind"),
            map(list, zip(*product(CELLS, CELLS, CELLS, [True, False, None], ["x", "y"]), strict=True)),
            strict=True,
        )
    )
)


def explained(kbref, rules, row, rows=ROWS):
    files = "explain", kbref.write("r.kb", rules), kbref.write("d.csv", rows), "--row", row
    return kbref.json(*files), kbref.run(*files).stdout


def findings(kbref, rules, *data):
    return [
        (found["kind"], found["line"]) for found in kbref.json("check", kbref.write("r.kb", rules), *data)["findings"]
    ]


def logic(kbref, old, new):
    return kbref.json("diff", kbref.write("old.kb", old), kbref.write("new.kb", new), "--logic")["logic"]


def test_a_score_is_explained_item_by_item(kbref):
    found, text = explained(kbref, SCORE, 2)
    [score] = found["values"]
    assert [(item["branch"], item["amount"]) for item in score["items"]] == [("else", 1), ("else", 1), ("else", 0)]
    assert found["risks"][0]["probability"] == pytest.approx(1 / (1 + math.exp(3)))
    assert found["nearest"]["label"] == "B"
    for part in (
        "gets the action A; its outcome is no",
        "score >= 5  (score is 2)",
        "+1  else, as albumin < 2.8 and albumin <= 3.5 are unknown  (albumin is missing)",
        "no  age > 70  (age is 50)",
        "the risk of yes is 4.7%",
    ):
        assert part in text


def test_a_flip_through_a_long_score_takes_the_fewest_items(kbref):
    items = " + ".join(f"cases(x{at} > 5: {1 + at % 3})" for at in range(30))
    rows = ",".join(f"x{at}" for at in range(30)) + "\n" + ",".join("2" * 30) + "\n"
    found, _ = explained(kbref, f":- risk(yes, s). :- curve(yes, -20, 1). s := {items}.", 1, rows)
    assert found["flip"]["answer"] == "yes"
    assert len(found["flip"]["changes"]) == 7
    assert sum(1 + int(change["column"][1:]) % 3 for change in found["flip"]["changes"]) >= 20


@pytest.mark.parametrize(
    ("rules", "after"),
    [
        ("v := 2 * n + 1. r :- v > 20.", "10"),
        ("v := n + 1. r :- missing(v).", None),
        ('v := cases(code like "E11%": 1). r :- v = 1.', "E11"),
        ("r :- hour(at) >= 15.", "2024-03-05T15:00"),
        ("r :- weekday(at) in (6, 7).", "2024-03-03T13:00"),
    ],
)
def test_a_flip_passes_through_values_and_functions(kbref, rules, after):
    found, _ = explained(kbref, rules, 1, "n,code,at\n3,I10,2024-03-05 13:00\n")
    assert [change["after"] for change in found["flip"]["changes"]] == [after]


def test_an_estimate_has_its_terms_and_its_error(kbref):
    found, text = explained(kbref, FARE, 1)
    assert (found["prediction"], found["error"], found["flip"]) == (180, 10, None)
    assert [item["amount"] for item in found["values"][0]["items"]] == [20, 160, 0]
    assert "+160  age * 2  (age is 80)" in text
    reasons = [explained(kbref, FARE, row)[0]["values"][0]["reason"] for row in (2, 3)]
    assert reasons == ["albumin is missing", "log(albumin) takes the log of 0"]


def test_strengths_are_shown_as_they_combine(kbref):
    found, text = explained(kbref, GRADED, 1)
    assert found["probabilities"]["yes"] == pytest.approx(0.2936)
    assert [rule["degree"] for rule in found["degrees"][0]["proof"]["parts"]] == pytest.approx([0.72, 0.05, 0.6])
    assert "(1 - (1 - 0.72) x (1 - 0.05)) x (1 - 0.6)" in text
    assert [change["column"] for change in found["flip"]["changes"]] == ["albumin"]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (SCORE, []),
        (FARE, []),
        (SCORE.replace("> 3: 3, bilirubin >= 2: 2", ">= 2: 2,\nbilirubin > 3: 3"), [("never_taken", 4)]),
        ("r :- cases(x > 5: 1, x <= 5: 2, x > 3: 3, else: 4) > 2.", [("never_taken", 1)]),
        (SCORE.replace(">= 8", "> 8"), [("never_reached", 7)]),
        (SCORE.replace(">= 5", ">= 2"), [("always_reached", 8)]),
        (SCORE.replace(">= 8", ">= 4"), [("shadowed_class", 2)]),
        (SCORE + "spare := age.", [("unused_value", 9)]),
        (SCORE.replace("0.5)", "-0.5)"), [("falling_curve", 1)]),
        ("z := 2 - 2.\nr :- x / z > log(0).", [("never_known", 2)] * 2),
        ("v := x. r :- v = 3, v > 4.", [("never_fires", 1)]),
        ("v := x. r :- v > 3, missing(v).", [("never_fires", 1)]),
        ("v := cases(x > 1: 2, else: 1). r :- v < 2, missing(x). r :- coalesce(y, 0) < 1, missing(y).", []),
        (GRADED + "0.5 :: risk :- old, not old.\n0.9 :: old :- age > 80.", []),
        (GRADED + "0.5 :: risk :- old, age > 5, age < 3.", [("never_fires", 6)]),
    ],
)
def test_findings_without_data(kbref, rules, expected):
    assert findings(kbref, rules) == expected


def test_findings_with_data(kbref):
    data = kbref.write("d.csv", ROWS)
    assert findings(kbref, SCORE, data) == [("no_rows", 4), ("missing_falls_through", 4)]
    result = kbref.json("check", "r.kb", data)
    assert [record["rows"] for record in result["branches"]] == [1, 1, 2, 2, 0, 2, 1, 3]
    assert [(record["label"], record["precision"]) for record in result["coverage"]][-1] == ("yes", 0.5)
    said = SCORE.replace("3.5: 2,", "4.5: 2, missing(albumin): 1,")
    assert findings(kbref, said, data) == []
    assert "fare is unknown on 2 rows; on row 2, albumin" in kbref.run("check", kbref.write("r.kb", FARE), data).stdout
    graded = kbref.json("check", kbref.write("r.kb", GRADED), data)
    assert [record["fires"] for record in graded["coverage"]] == [1, 4, 2, 1]


def test_no_claim_about_a_random_value_is_false():
    random, claims = Random(0), 0
    for _ in range(150):
        # A line for each branch, so that a line tells which is meant.
        text = str(expression(random)).replace(", ", ",\n").replace("cases(", "cases(\n")
        document = Document.parse(f":- estimate(v). v := {text}.")
        evaluation = Evaluation.of(document.rules, GRID)
        low, high = bounds_in(document.rules)(Named("v"))
        assert not ((evaluation.value("v") < low) | (evaluation.value("v") > high)).any()
        taken = {(record.line, record.branch) for record in branches_on(document, evaluation)[0] if record.rows}
        dead = {(found.line, found.branch) for found in audit(document) if found.kind == "never_taken"}
        assert not dead & taken
        claims += len(dead)
    assert claims > 5


def test_a_value_without_its_definition_is_opaque():
    rules = Document.parse("v := cases(x > 1: 2). r :- v > 1. r :- v > 0. r :- v > 1, missing(x).").rules
    high, low, gapped = Reasoner(RuleBase(rules.rules)).rules("r")
    assert follows(low, supposing([high]))
    assert not follows(high, supposing([low]))
    assert supposing([gapped]) is not None


@needs_z3
@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ("cases(x > 3: 2, x > 1: 1)", "cases(x > 3: 1) + cases(x > 1: 1)", "same"),
        ("cases(x > 3: 2, else: 1)", "cases(x <= 3: 1, else: 2)", "differ"),
        ("max(x, y)", "x + y - min(y, x)", "same"),
        ("coalesce(x, 0)", "cases(missing(x): 0, else: x)", "same"),
        ("round(x / 2)", "round(x / 3)", "differ"),
        ("2 * log(x)", "log(x) + log(x)", "same"),
        ("2 * log(x)", "3 * log(x)", "differ"),
        ("log(2 * x)", "log(x) + log(2)", "unknown"),
        ("cases(hour(at) > 21: 1)", "cases(hour(at) >= 22: 1)", "same"),
        ("cases(weekday(at) = 7: 1)", "cases(weekday(at) in (6, 7): 1)", "differ"),
        ("cases(month(at) = 12: 1)", "cases(month(at) >= 11: 1)", "differ"),
        ('cases(code like "E1%": 1)', 'cases(code like "E11%": 1)', "differ"),
    ],
)
def test_whether_an_estimate_can_differ(kbref, old, new, verdict):
    found = logic(kbref, *(f":- estimate(v). v := w. w := {side}." for side in (old, new)))
    assert [value["verdict"] for value in found["values"]] == [verdict] * 2
    assert found["answers"]["verdict"] == verdict


@needs_z3
def test_a_change_beneath_a_score_reaches_its_bands(kbref):
    found = logic(kbref, SCORE, SCORE.replace("age > 70", "age > 65"))
    assert {concept["verdict"] for concept in found["concepts"]} == {"wider"}
    assert found["values"][0]["after"] - found["values"][0]["before"] == 2
    assert 65 < found["answers"]["case"]["age"] <= 70
    assert "score: can differ\n  goes from" in kbref.run("diff", "old.kb", "new.kb", "--logic").stdout
    found = logic(kbref, *(f"s := cases(p: {points}). r :- s > 1." for points in (2, 3)))
    assert (found["values"][0]["verdict"], found["answers"]["verdict"]) == ("differ", "same")
    curved = (f":- risk(yes, s). :- curve(yes, {start}, 1). s := cases(p: 2)." for start in (-1, -3))
    assert logic(kbref, *curved)["answers"]["case"] == {"p": True}


@needs_z3
def test_points_that_agree_only_on_paper_are_not_called_the_same(kbref):
    old, new = (f"s := cases(p: {a}) + cases(q: {b}). r :- s > 0.3." for a, b in ((0.1, 0.2), (0.15, 0.15)))
    assert logic(kbref, old, new)["answers"]["case"] == {"p": True, "q": True}
    assert logic(kbref, old.replace("0.3", "0.25"), new.replace("0.3", "0.25"))["answers"]["verdict"] == "same"


@needs_z3
def test_random_values_that_differ_on_some_row_are_never_called_the_same():
    from kbref.analysis.equivalence import compare

    random, verdicts = Random(1), []
    for _ in range(40):
        start = expression(random, 2)
        versions = [Document.parse(f":- estimate(v). v := {side}.").rules for side in (start, changed(random, start))]
        verdicts.append(compare(*versions, 5).answers.verdict)
        if verdicts[-1] == "same":
            np.testing.assert_allclose(*(Evaluation.of(rules, GRID).value("v") for rules in versions), atol=1e-9)
    assert {"same", "differ"} <= set(verdicts)
