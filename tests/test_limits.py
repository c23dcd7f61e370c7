from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score, recall_score

from kbref import InputWarning, LimitError, RuleRefiner, Theory
from kbref.logic.conditions import as_cut
from tests.conftest import ROOT, example, shared
from tests.tables import HEADER, cases, labelled, saved

TRUTH = "a :- x > 50, b. a :- z < 20, c. a :- plan = gold, d."
GIVEN = "a :- x > 75, b. a :- z < 20."


def refined(given, frame, sample_weight=None, **settings):
    return RuleRefiner(HEADER + given, **settings).fit(frame.drop(columns="y"), frame.y, sample_weight)


def graded(rows, seed=0):
    """A rare class whose chance rises smoothly, so that recall must be paid for."""
    frame = cases(rows, seed)
    chance = 1 / (1 + np.exp(-(frame.x - 95) / 7 - frame.b))
    return frame.assign(y=np.where(np.random.default_rng(seed + 1).random(rows) < chance, "yes", "no"))


def test_limits_on_columns_and_edits():
    frame = labelled(TRUTH)
    free = refined(GIVEN, frame)
    assert set(free.revision_.new_columns) == {"c", "d", "plan"}
    assert not {"plan", "z"} & set(refined(GIVEN, frame, limits={"forbid": ["PLAN", "z"]}).theory_.rules.columns)
    assert refined(":- only_columns(c)." + GIVEN, frame).revision_.new_columns == ["c"]
    assert len(refined(GIVEN, frame, limits={"max_columns": 2}).theory_.rules.live.columns) == 2
    assert [len(refined(GIVEN, frame, max_edits=cap).revision_.edits) for cap in (0, 1, 2)] == [0, 1, 2]
    kinds = {edit.kind for edit in refined(":- only_edits(move_threshold)." + GIVEN, frame).revision_.edits}
    assert kinds == {"move_threshold"}
    ranged = refined(GIVEN, frame, limits={"range": ("x", 60, 70)}).theory_.rules
    assert {as_cut(atom)[2].value for rule in ranged.rules for atom in rule.atoms if "x" in atom.columns} == {60}


def test_locks():
    frame = labelled(TRUTH)
    assert refined(GIVEN.replace(":-", "::-"), frame).revision_.edits == []
    assert "a ::- x > 75, b." in refined(GIVEN.replace(":-", "::-", 1), frame).theory_.text
    with pytest.raises(LimitError, match="locked rule"):
        refined(GIVEN.replace(":-", "::-", 1), frame, limits={"forbid": "x"})


@pytest.mark.parametrize("given", ["a :- x > 20.", "a :- not k. k :- x * 2 - z > 100. a :- x > 90, b."])
def test_a_monotone_column_never_lowers_the_answer(given):
    frame = labelled("a :- x > 30, x < 70. a :- x > 90, b.")

    def is_monotone(model):
        answers = np.array([model.predict(frame.assign(x=float(x))) == "yes" for x in range(0, 101, 5)], int)
        return (np.diff(answers, axis=0) >= 0).all()

    assert not is_monotone(refined(given, frame))
    assert is_monotone(refined(given, frame, limits={"increasing": "x"}))


def test_a_stretch_of_a_cycle_wraps():
    frame = cases(1500).assign(hour=np.random.default_rng(2).integers(0, 24, 1500))
    frame["y"] = np.where(frame.b & ((frame.hour >= 21) | (frame.hour < 5)), "yes", "no")
    model = refined(":- column(hour, cycle(0, 23)). a :- b.", frame)
    assert len(model.revision_.edits) == 1 and (model.predict(frame) == frame.y).all()


def test_dates_and_levels_move_in_their_own_terms():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 60, 900), "D")})
    frame["level"] = random.choice(["low", "mid", "high", "top"], 900)
    frame["y"] = np.where((frame.day >= "2024-01-20") & (frame.level != "low"), "yes", "no")
    given = ":- column(level, ordered(low, mid, high, top)). a :- day >= 2024-02-05, level >= high."
    assert 'a :- day >= "2024-01-20", level >= mid.' in refined(given, frame).theory_.text


def test_costs_weights_and_a_function_all_move_the_bar():
    frame, new = graded(2000), graded(5000, seed=7)

    def recall(**settings):
        return recall_score(new.y, refined("a :- x > 85.", frame, **settings).predict(new), pos_label="yes")

    def caught_less_alerts(y_true, y_pred):
        return np.mean((y_pred == "yes") * (12 * (y_true == "yes") - 1))

    plain = recall()
    assert recall(limits={"cost": ("yes", "no", 12)}) > plain + 0.1
    assert recall(metric="accuracy", sample_weight=np.where(frame.y == "yes", 12, 1)) > plain + 0.1
    assert recall(metric=caught_less_alerts) > plain + 0.1
    assert recall(metric="f0.3") < plain - 0.1


def test_rates_hold_on_new_rows():
    frame, new = graded(3000), graded(20_000, seed=7)

    def answers(**limits):
        return refined("a :- x > 85.", frame, limits=limits).predict(new)

    assert 0.9 <= recall_score(new.y, answers(min_recall=0.9), pos_label="yes") < 0.97
    assert precision_score(new.y, answers(min_precision=0.6), pos_label="yes") >= 0.6
    assert 0.02 < np.mean(answers(max_alert_rate=0.05) == "yes") <= 0.05


def test_unlabelled_rows_count_in_the_alert_rate():
    frame = graded(3000)
    frame["y"] = frame.y.where((frame.x > 85) | (np.arange(3000) % 10 == 0))
    with pytest.warns(InputWarning, match="labels exist mostly where the rules fired"):
        model = refined("a :- x > 85.", frame, limits={"max_alert_rate": 0.08})
    assert 0.05 < np.mean(model.predict(frame) == "yes") <= 0.08


def test_limits_that_cannot_be_met_exit_1_with_the_nearest_that_can(kbref):
    files = kbref.write("r.kb", HEADER + "a :- x > 85."), saved(graded(600)), "-o", "new.kb"
    message = kbref.run("refine", *files, "--min-recall", 0.95, "--max-alert-rate", 0.05, exit_code=1).stderr
    assert not Path("new.kb").exists()
    kbref.run("refine", *files, *message.partition("nearest found:")[2].split())


def test_what_a_limit_costs_and_scores_by_subgroup(kbref):
    files = kbref.write("r.kb", HEADER + ":- forbid(plan).\n" + GIVEN), saved(labelled(TRUTH, 400)), "-o", "new.kb"
    result = kbref.json("refine", *files, "--subgroups", "plan", "--limit-costs")
    (cost,) = result["limit_costs"]
    assert cost["limit"] == "forbid" and cost["score_without"] > cost["score_with"] + 0.03
    accuracy = {value: sides["revised"]["accuracy"] for value, sides in result["subgroups"]["plan"].items()}
    assert min(accuracy, key=accuracy.get) == "gold"


def test_pareto_set_and_pick(kbref):
    files = kbref.write("r.kb", HEADER + "a :- x > 85."), saved(graded(800)), "-o", "new.kb"
    options = kbref.json("refine", *files, "--pareto")["pareto"]
    assert len(options) > 2 and options[0]["precision"] > options[-1]["precision"]
    picked = kbref.json("refine", *files, "--pick", len(options))
    assert picked["held_out"]["revised"]["classes"]["yes"]["recall"] == options[-1]["recall"]
    assert len(picked["edits"]) == options[-1]["edits"]


def test_splits_by_group_and_by_time_expose_what_does_not_carry_over(kbref):
    frame = cases(480).assign(site=np.repeat(np.arange(12), 40))
    frame = frame.assign(y=np.where(frame.site % 2, "yes", "no"), town=frame.site.map("town {}".format))
    files = kbref.write("r.kb", HEADER + "a :- b."), saved(frame), "-o", "new.kb"

    def accuracy(*options):
        return kbref.json("refine", *files, *options)["held_out"]["revised"]["accuracy"]

    assert accuracy() > 0.9
    assert accuracy("--group", "site") < 0.7 and accuracy("--time", "site") < 0.7


def test_a_leak_is_named_and_kept_out_unless_allowed():
    frame = graded(1500)
    frame["refund"] = np.where((frame.y == "yes") & frame.c, "issued", "none")
    with pytest.warns(InputWarning, match="'refund' looks like a leak .the value 'issued' means 'yes'"):
        assert "refund" not in refined("a :- x > 85.", frame).theory_.text
    assert "refund" in refined("a :- x > 85.", frame, limits={"allow": "refund"}).theory_.text


def test_the_leak_guard_lets_the_real_signal_in_mushroom_through():
    frame = pd.read_csv(example("mushroom")[1], keep_default_na=False)
    model = RuleRefiner().fit(frame.drop(columns="class"), frame["class"])
    assert "odor" in model.theory_.rules.columns and model.score(frame, frame["class"]) > 0.995


def test_thresholds_on_arithmetic_are_recovered_from_ai4i2020(kbref):
    rules = ROOT / "benchmarks" / "rules" / "ai4i-wrong-thresholds.kb"
    result = kbref.json("refine", rules, shared("ai4i2020/ai4i2020.csv"), "-o", "new.kb")
    assert (set(result["leaks"]), result["identifiers"]) == ({"TWF", "HDF", "PWF", "OSF"}, ["UDI", "Product ID"])
    found = [cut[2].value for rule in Theory.load("new.kb").rules.rules for atom in rule.atoms if (cut := as_cut(atom))]
    # Too few rows of type H lie near its limit of 13,000 to place it.
    for documented in (8.6, 1380, 3500, 9000, 11000, 12000):
        assert min(abs(value / documented - 1) for value in found) <= 0.02


@pytest.mark.parametrize("options", [[], ["--time", "day"], ["--method", "kbann"]])
def test_rows_of_weight_zero_make_up_no_fold(kbref, options):
    frame = labelled("a :- x > 50.", noise=0)[:100].assign(day=range(100), w=[0] * 90 + [1] * 10)
    run = ["refine", kbref.write("r.kb", HEADER + "a :- x > 50."), "d.csv", "-o", "o.kb", "--weight", "w", *options]
    frame.to_csv("d.csv", index=False)
    assert kbref.json(*run, "--report", "p.html")["held_out"]["given"]["accuracy"] == 1
    frame.assign(w=[0] * 99 + [1]).to_csv("d.csv", index=False)
    assert "only one class has weights above zero" in kbref.error(*run)


def test_a_test_file_needs_weight_on_rows_that_can_be_scored(kbref):
    frame = labelled("a :- x > 50.")[:120].assign(w=[1] * 100 + [0] * 20)
    frame[:100].to_csv("d.csv", index=False)
    run = ["refine", kbref.write("r.kb", HEADER + "a :- x > 50."), "d.csv", "-o", "o.kb", "--weight", "w"]
    for first, message in ((100, "t.csv: every labelled row has a weight of zero"), (95, "cannot be the test file")):
        frame[first:].to_csv("t.csv", index=False)
        assert message in kbref.error(*run, "--test", "t.csv", "--report", "p.html")


@pytest.mark.parametrize(("word", "value"), [("forbid", "b"), ("max_columns", 1), ("min_recall", 0.9)])
def test_an_edit_that_a_limit_demands_says_so(kbref, word, value):
    frame = graded(600) if word == "min_recall" else labelled("a :- x > 50, b.", 300)
    run = ["refine", kbref.write("r.kb", HEADER + "a :- x > 90, b."), saved(frame), "-o", "o.kb"]
    assert "needed to keep" not in kbref.run(*run).stdout
    text = kbref.run(*run, f"--{word.replace('_', '-')}", value, "--report", "p.html").stdout
    assert f"needed to keep to the limits: {word}\n" in text
    assert f"Needed to keep to the limits:</b> {word}." in Path("p.html").read_text("utf-8")
