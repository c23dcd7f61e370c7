import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kbref import RuleRefiner, Theory
from kbref.logic.conditions import as_cut
from tests.conftest import example, shared
from tests.tables import HEADER, cases, error_against, labelled, saved

DEEP = "a :- m, z < 80. a :- n, d. m :- low, b. m :- w > 90. n :- low, c. "


def refined(given, frame, **settings):
    return RuleRefiner(HEADER + given, **settings).fit(frame.drop(columns="y"), frame.y)


@pytest.mark.parametrize(
    ("truth", "given", "edits"),
    [
        (DEEP + "low :- x < 60.", DEEP + "low :- x < 35.", [("move_threshold", "low")]),
        (DEEP + "low :- x < 60, e. low :- w < 20.", DEEP + "low :- x < 60. low :- w < 20.", [("add_condition", "low")]),
        (DEEP + "low :- x < 60.", DEEP + "low :- x < 60, e.", [("drop_condition", "low")]),
        (DEEP + "low :- x < 40.", DEEP + "low :- x < 40. low :- e, f.", [("drop_rule", "low")]),
        ("a :- b, c. a :- x > 50, z < 40, plan = gold.", "a :- b, c.", [("add_rule", "a")]),
        ("a :- plan in (basic, plus), b.", "a :- plan in (basic, gold), b.", [("change_condition", "a")]),
        ("a :- 3 of (b, c, d, e, f).", "a :- 4 of (b, c, d, e, f).", [("change_count", "a")]),
        ("a :- 3 of (b, c, d, e, f, x > 50).", "a :- b, c, d, e, f, x > 50.", [("change_count", "a")]),
        ("a :- 4 of (3: b, 2: c, d, e).", "a :- 4 of (1: b, 2: c, d, e).", [("change_points", "a")]),
    ],
)
def test_a_planted_fault_is_mended_where_it_lies(truth, given, edits):
    model = refined(given, labelled(truth, 900))
    assert [(edit.kind, edit.head) for edit in model.revision_.edits] == edits
    assert error_against(truth, model.theory_) < 0.01


@pytest.mark.parametrize(
    ("truth", "given"),
    [
        ("a :- x > 20, k. k :- b, c. k :- d, z > 50.", "a :- x > 20."),
        ("a :- b, k. k :- c, d. k :- w < 30.", "a :- b, k. k :- false."),
        ("a :- x > 60, b. a :- plan = gold.", ""),
    ],
)
def test_a_missing_concept_and_an_empty_theory(truth, given):
    model = refined(given, labelled(truth, 1500))
    assert error_against(truth, model.theory_) < 0.01
    assert len(model.revision_.edits) <= 4


def test_thresholds_are_round_and_none_is_redundant():
    model = refined("a :- x < 80, x < 70, z > 30.", labelled("a :- x < 40, z > 30."))
    assert [as_cut(atom)[2].value for atom in model.theory_.rules.rules[0].atoms] == [40, 30]


def test_sound_rules_and_meaningless_labels_get_no_edit(kbref):
    rules = kbref.write("r.kb", HEADER + DEEP + "low :- x < 60.  % as agreed\n")
    frame = labelled(DEEP + "low :- x < 60.", 300, noise=0.08)
    assert "rules are unchanged" in kbref.run("refine", rules, saved(frame), "-o", "new.kb").stdout
    assert re.sub(r":- column.*\n", "", Path("new.kb").read_text()) == Path(rules).read_text()
    shuffled = frame.assign(y=np.random.default_rng(0).choice(["yes", "no"], len(frame)))
    assert refined("a :- b.", shuffled).revision_.edits == []


def test_evidence_and_the_file(kbref):
    text = "% Owner: risk\r\nrisk :-\tx > 70 ,b.   % keep\r\nrisk :- z<10.\r\nrisk ::- c, d, e, f.\r\n"
    frame = labelled("a :- x > 50, b. a :- z < 10, plan != gold. a :- c, d, e.", 800, noise=0.02)
    frame["y"] = frame.y.map({"yes": 2, "no": 1})
    arguments = "refine", kbref.write("r.kb", text), saved(frame), "--target", "y", "--positive", "2", "-o", "new.kb"
    result = kbref.json(*arguments)
    written = Path("new.kb").read_bytes().decode()
    assert "% Owner: risk\r\nrisk :-\tx > 50 ,b.   % keep\r\n" in written and "risk ::- c, d, e, f.\r\n" in written
    assert result["new_columns"] == ["plan"]
    listed = kbref.json("diff", "r.kb", "new.kb", "--data", "d.csv")["edits"]
    assert [{key: edit[key] for key in listed[0]} for edit in result["edits"]] == listed
    assert all(edit["mended"] > edit["broken"] and edit["recurrence"] > 0.5 for edit in result["edits"])
    held = result["held_out"]
    assert (
        held["given"]["macro_f1"] == kbref.json("eval", "r.kb", "d.csv", "--target", "y", "--positive", "2")["macro_f1"]
    )
    assert held["given"]["interval"][1] < held["revised"]["interval"][0] < held["revised"]["score"]
    assert [step["edits"] for step in result["path"]] == list(range(len(listed) + 1))
    assert set(Theory.load("new.kb").predict(frame.drop(columns="y"))) == {1, 2}


def test_a_test_file_is_scored_as_eval_scores_it(kbref):
    rules, truth = kbref.write("r.kb", HEADER + "a :- x > 70."), "a :- x > 50."
    test = saved(labelled(truth, 200, seed=5), "t.csv")
    result = kbref.json("refine", rules, saved(labelled(truth, 200)), "-o", "new.kb", "--test", test)
    assert result["held_out"]["revised"]["confusion"] == kbref.json("eval", "new.kb", test)["confusion"]
    assert "cannot be the test file" in kbref.error("refine", rules, "d.csv", "-o", "new.kb", "--test", "d.csv")


def test_copies_of_a_row_do_not_inflate_the_held_out_score(kbref):
    frame = cases(60).assign(y=np.random.default_rng(0).choice(["yes", "no"], 60))
    result = kbref.json(
        "refine", kbref.write("r.kb", HEADER + "a :- b."), saved(pd.concat([frame] * 8)), "-o", "new.kb"
    )
    assert result["edits"] == []
    assert result["held_out"]["revised"]["accuracy"] < 0.68


def test_the_default_metric_keeps_a_rule_for_a_rare_class():
    frame = cases(3000)
    frame["y"] = np.where(np.random.default_rng(1).random(3000) < np.where(frame.x > 90, 0.35, 0.01), "yes", "no")
    assert np.mean(refined("a :- x > 90.", frame).predict(frame) == "yes") > 0.06
    assert np.mean(refined("a :- x > 90.", frame, metric="accuracy").predict(frame) == "yes") < 0.02


@pytest.mark.parametrize(("extractor", "floor"), [("mofn", 0.91), ("tree", 0.85)])
def test_kbann_on_splice(kbref, extractor, floor):
    rules, data = example("splice")
    sample = saved(pd.read_csv(data).sample(400, random_state=0))
    result = kbref.json("refine", rules, sample, "--method", "kbann", "--extract", extractor, "-o", "new.kb")
    held = result["held_out"]
    assert held["given"]["accuracy"] < 0.7 and held["network"]["accuracy"] > 0.91 and held["fidelity"] > floor
    assert kbref.json("eval", "new.kb", data)["accuracy"] > floor
    assert (
        Path("new.kb").read_text().endswith(rules.read_text().partition("% The three stop")[2]) or extractor == "tree"
    )


def test_the_name_column_of_the_published_file_is_left_out(kbref):
    columns = "--columns", "class,name,sequence"
    result = kbref.json("refine", example("promoters")[0], shared("promoters/promoters.data"), *columns, "-o", "new.kb")
    assert (result["identifiers"], result["new_columns"]) == (["name"], [])
    assert result["held_out"]["revised"]["accuracy"] > 0.8


def test_the_same_seed_gives_the_same_result_in_other_processes_and_on_a_cluster(kbref):
    distributed = pytest.importorskip("distributed")
    rules, data = kbref.write("r.kb", HEADER + "a :- x > 70, b."), saved(labelled("a :- x > 50, b. a :- c, d.", 200))
    arguments = "refine", rules, data, "--seed", 3, "-o", "new.kb"
    alone = kbref.json(*arguments), Path("new.kb").read_text()
    assert (kbref.json(*arguments, "--jobs", 2), Path("new.kb").read_text()) == alone
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        assert (kbref.json(*arguments, "--cluster", cluster.scheduler_address), Path("new.kb").read_text()) == alone


@pytest.mark.parametrize(
    ("rules", "data", "options", "message"),
    [
        ("a :- x > 1.", "x,y\n1,1\n2,1\n", (), "one class only"),
        (" \n", "x,y\n1,1\n2,0\n", (), "r.kb:1:1: the file is empty"),
        ("a :- x > 1.", "x,y\n1,1\n2,0\n", ("--forbid", "xx"), "no column 'xx'; did you mean 'x'?"),
        ("a :- x > 1.", "x,y\n1,1\n2,0\n", ("--metric", "lift"), "unknown metric 'lift'"),
        ("a :- x > 1.", "x,y\n1,1\n2,0\n", ("--device", "tpu9"), "device 'tpu9' cannot be used"),
        ("a :- x > 1.", "x,y\n1,1\n2,0\n", ("--min-recall", "80"), "min_recall must lie between 0 and 1"),
        ("a :- x > 1.", "x,y\n1,1\n2,0\n", ("--method", "kbann", "--max-edits", "2"), "cannot honour max_edits"),
    ],
)
def test_bad_input_leaves_the_output_alone(kbref, rules, data, options, message):
    files = kbref.write("r.kb", rules), kbref.write("d.csv", data), "-o", kbref.write("new.kb", "earlier")
    assert message in kbref.error("refine", *files, "--target", "y", *options)
    assert Path("new.kb").read_text() == "earlier"


def test_a_column_of_0_and_1_may_turn_out_to_be_a_count():
    frame = labelled("a :- x > 50, b.", 50, noise=0).astype({"b": int})
    model = refined("a :- x > 50.", frame)
    assert model.predict({"x": [60, 60, 60], "b": [0, 1, 3]}).tolist() == ["no", "yes", "yes"]


def test_rows_sent_to_review_are_not_edited_away():
    frame = labelled("a :- x > 50.")
    frame.loc[::4, "x"] = np.nan
    assert refined(":- unknown(review). a :- x > 50.", frame).revision_.edits == []


def test_a_test_file_may_lack_one_label_and_have_a_strange_one(kbref):
    rules, data = kbref.write("r.kb", HEADER + "a :- x > 50."), saved(labelled("a :- x > 50.", 100))
    run = ("refine", rules, data, "-o", "o.kb", "--test", "t.csv")
    saved(cases(3, 1).assign(x=1, y=["no", "no", "maybe"]), "t.csv")
    assert kbref.json(*run)["held_out"]["given"]["accuracy"] == pytest.approx(2 / 3)
    saved(cases(2, 1).assign(y=["good", "bad"]), "t.csv")
    assert "the rules answer 'yes', 'no'" in kbref.error(*run)


@pytest.mark.parametrize("others", ["a :- x > 50.\n", ""])
def test_the_comment_of_a_dropped_rule_stays_and_says_so(kbref, others):
    rules = kbref.write("r.kb", HEADER + "a :- b.   % a hunch\n" + others)
    kbref.run("refine", rules, saved(labelled("a :- x > 50.", 200, noise=0)), "-o", "o.kb", "--forbid", "b")
    assert "\n% a hunch (about a dropped rule)\na :- " in Path("o.kb").read_text()


def test_edits_that_only_folds_made_are_not_scored_as_revised_rules(kbref):
    data = saved(labelled("a :- x > 58.", 100, 5, 0.1))
    text = kbref.run("refine", kbref.write("r.kb", HEADER + "a :- x > 50."), data, "-o", "o.kb").stdout
    assert "the rules are unchanged" in text and "\nafter reruns " in text and "\nrevised rules " not in text
