"""Scores, risks and estimates through the commands: their evidence, their curves, and accepting some of their edits."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import clone

from kbref import InputError, RuleRefiner, RuleRegressor, Theory
from kbref.logic.risks import curves

SCORE = """\
:- target(died).
:- risk(yes, points).

points := cases(bilirubin > 3: 3, bilirubin >= 2: 2, else: 1)  % mg/dl
        + cases(albumin < 3.6: 2)  % g/dl
        + cases(ascites: 2).
"""
SOUND = SCORE.replace("3.6", "2.8").replace("2).", "2) + cases(age > 70: 2).")
BANDS = ":- class(yes, severe).\n:- class(no).\nsevere :- points >= 5.\n"
TARIFF = ":- target(fare).\n:- estimate(price).\nprice := 3 + 1.5 * km + cases(night: 2).\n"
FIXTURE = Path(__file__).parent / "fixtures" / "revision-v3.json"


def patients(rows=1_200, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "bilirubin": random.lognormal(0.5, 0.6, rows).round(1),
            "albumin": random.normal(3.2, 0.6, rows).round(1),
            "ascites": random.choice(["yes", "no"], rows),
            "age": random.integers(30, 90, rows),
        }
    )
    risk = 1 / (1 + np.exp(5 - Theory.parse(SOUND).values(frame)["points"]))
    return frame.assign(died=np.where(random.random(rows) < risk, "yes", "no"))


def trips(rows=400, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"km": random.gamma(2, 4, rows).round(1), "night": random.choice(["yes", "no"], rows)})
    frame["zone"] = random.choice(["town", "airport", "suburb"], rows)
    fare = 3 + 1.8 * frame.km + 2 * (frame.night == "yes") + 6 * (frame.zone == "airport")
    return frame.assign(fare=(fare + random.normal(0, 1, rows)).round(2), km=frame.km.mask(frame.index < 3))


@pytest.fixture
def kbref(kbref):
    patients().to_csv("patients.csv", index=False)
    trips().to_csv("trips.csv", index=False)
    return kbref


def predicted(kbref, rules, data):
    kbref.run("predict", rules, data, "-o", "out.csv")
    with open("out.csv") as file:
        return list(csv.DictReader(file))


def test_the_figures_for_a_risk_are_scikit_learns(kbref):
    kbref.write("s.kb", SCORE + ":- curve(yes, -4, 0.7).\n:- weight(age).\n")
    frame, found = patients(), kbref.json("eval", "s.kb", "patients.csv")["risks"]["yes"]
    rows = predicted(kbref, "s.kb", "patients.csv")
    risks, totals = (np.array([float(row[name]) for row in rows]) for name in ("probability_yes", "score_yes"))
    np.testing.assert_allclose(risks, 1 / (1 + np.exp(4 - 0.7 * totals)), atol=1e-8)
    assert [row["prediction"] == "yes" for row in rows] == list(risks >= 0.5)
    theirs = {"auc": metrics.roc_auc_score, "average_precision": metrics.average_precision_score}
    for name, score in (theirs | {"brier": metrics.brier_score_loss, "log_loss": metrics.log_loss}).items():
        assert found[name] == pytest.approx(score(frame.died == "yes", risks, sample_weight=frame.age))
    assert [line["from"] for line in found["card"]["totals"]] == sorted(set(totals))
    assert "auc is 0." in kbref.run("eval", "s.kb", "patients.csv", "--fail-under", "auc=0.99", exit_code=1).stderr


def test_the_figures_for_an_estimate_leave_out_and_count_unknown_rows(kbref):
    found, frame = kbref.json("eval", kbref.write("t.kb", TARIFF), "trips.csv"), trips()[3:]
    stated = Theory.parse(TARIFF).predict(frame)
    assert (found["rows"], found["unknown"]) == (397, 3)
    assert found["rmse"] == pytest.approx(metrics.root_mean_squared_error(frame.fare, stated))
    assert found["mae"] == pytest.approx(metrics.mean_absolute_error(frame.fare, stated))
    assert found["poisson"] == pytest.approx(metrics.mean_poisson_deviance(frame.fare, stated))
    rows = predicted(kbref, "t.kb", "trips.csv")
    assert rows[0] == {"prediction": "", "undecided": "true"}
    assert [row["prediction"] for row in rows[3:]] == [f"{value:.10g}" for value in stated]


def test_a_score_is_mended_and_each_choice_of_edits_gets_its_own_curve(kbref):
    kbref.write("s.kb", SCORE)
    arguments = ("-o", "all.kb", "--save-revision", "r.json", "--report", "page.html", "--subgroups", "ascites")
    result = kbref.json("refine", "s.kb", "patients.csv", *arguments)
    assert not Theory.parse(SOUND).diff(Theory.load("all.kb")) and len(result["edits"]) == 2
    assert result["held_out"]["metric"] == "AUC" and result["held_out"]["gain_interval"][0] > 0
    assert "Observed against stated risk" in Path("page.html").read_text()
    kbref.run("apply", "s.kb", "r.json", "-o", "same.kb")
    assert Path("same.kb").read_text() == Path("all.kb").read_text()
    for number in ("1", "2"):
        kbref.run("apply", "s.kb", "r.json", "--edits", number, "-o", "one.kb")
        theory, frame = Theory.load("one.kb"), patients()
        assert "  % g/dl" in theory.text and curves(theory.rules) != curves(Theory.load("all.kb").rules)
        assert theory.predict_proba(frame)["yes"].mean() == pytest.approx(np.mean(frame.died == "yes"), abs=0.002)
    again = kbref.json("refine", "s.kb", "patients.csv", "-o", "next.kb", "--reject", "r.json:1,2")
    assert not {edit["summary"] for edit in again["edits"]} & {edit["summary"] for edit in result["edits"]}


@pytest.mark.parametrize(("curve", "edits"), [("-5, 1", []), ("-3, 1", ["curve"])])
def test_a_sound_score_keeps_its_curve_unless_that_is_off(curve, edits):
    frame, text = patients(), f"{SOUND}:- curve(yes, {curve}).\n"
    model = RuleRefiner(text).fit(frame.drop(columns="died"), frame.died)
    assert [edit.head for edit in model.revision_.edits] == edits
    assert curves(model.theory_.rules)["yes"] == pytest.approx((-5, 1), abs=0.5)
    assert (f":- curve(yes, {curve})." in model.theory_.text) != bool(edits)


def test_a_new_score_leaves_the_answers_and_gives_the_probabilities():
    frame, new, rules = patients(300), patients(2_000, seed=1), "bad :- bilirubin > 3, ascites.\nbad :- albumin < 2.5."
    model = clone(RuleRefiner(rules, risk=1)).fit(frame.drop(columns="died"), (frame.died == "yes").astype(int))
    assert model.theory_.rules.rules == Theory.parse(rules).rules.rules
    risks = model.predict_proba(new)
    np.testing.assert_allclose(risks[:, 1], model.theory_.predict_proba(new)[1])
    np.testing.assert_allclose(risks.sum(1), 1)
    before = metrics.roc_auc_score(new.died, model.predict(new))
    assert metrics.roc_auc_score(new.died, risks[:, 1]) > before + 0.08


def test_a_tariff_is_mended_without_a_copy_of_its_target(kbref):
    trips().assign(with_tax=lambda frame: frame.fare * 1.2).to_csv("trips.csv", index=False)
    arguments = ("-o", "new.kb", "--metric", "mae", "--save-revision", "r.json", "--report", "page.html")
    result = kbref.json("refine", kbref.write("t.kb", TARIFF), "trips.csv", *arguments)
    assert "price := 3 + 1.8 * km + cases(night: 2) + cases(zone = airport: 6)." in Path("new.kb").read_text()
    assert list(result["leaks"]) == ["with_tax"] and result["held_out"]["revised"]["mae"] < 0.9
    scores = kbref.json("apply", "t.kb", "r.json", "--edits", "1", "-o", "one.kb", "--data", "trips.csv")["scores"]
    assert scores["chose_the_edits"] and scores["given"]["score"] < scores["chosen"]["score"] < scores["all"]["score"]


def test_the_regressor_predicts_with_the_revised_formula():
    frame, new = trips(), trips(seed=1)[3:]
    for rules in (TARIFF, None):
        model = clone(RuleRegressor(rules)).fit(frame[3:].drop(columns="fare"), frame.fare[3:])
        assert metrics.root_mean_squared_error(new.fare, model.predict(new)) < 1.1
    with pytest.raises(InputError, match="use RuleRegressor"):
        RuleRefiner(TARIFF).fit(frame, frame.night)


@pytest.mark.parametrize(
    ("rules", "data", "options", "message"),
    [
        (TARIFF, "trips.csv", ("--metric", "auc"), "an estimate is judged by rmse"),
        (TARIFF, "trips.csv", ("--risk", "yes"), "estimates a number"),
        (TARIFF, "trips.csv", ("--min-recall", "0.5"), "min_recall is about answers"),
        (TARIFF, "trips.csv", ("--method", "neither"), "cannot revise named values"),
        (TARIFF, "trips.csv", ("--target", "zone"), "trips.csv:2"),
        (TARIFF.replace("km", "log(0 * km)"), "trips.csv", (), "a number on none of the rows"),
        (SCORE, "patients.csv", ("--metric", "rmse"), "a score without bands is judged by auc"),
        (SCORE + BANDS, "patients.csv", ("--pareto",), "--pareto cannot honour a score"),
        (SCORE + BANDS, "patients.csv", ("--risk", "dead"), "--risk names 'dead'"),
        (SCORE.replace("risk(yes", "risk(dead") + BANDS, "patients.csv", (), "the risk is 'dead'"),
        (":- target(died).\npoints := age.", "patients.csv", (), "nothing says what they are for"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(kbref, rules, data, options, message):
    assert message in kbref.error("refine", kbref.write("r.kb", rules), data, "-o", "new.kb", *options)
    assert not Path("new.kb").exists()


def test_a_revision_of_format_3_opens(kbref):
    record = json.loads(FIXTURE.read_text())
    kbref.run("apply", kbref.write("s.kb", record["given"]), FIXTURE, "-o", "all.kb")
    assert record["version"] == 3 and Path("all.kb").read_text() == record["revised"]
    kbref.run("apply", "s.kb", FIXTURE, "--edits", "1", "-o", "one.kb")
    assert "cases(albumin < 2.8: 2)" in Path("one.kb").read_text() and "age" not in Theory.load("one.kb").rules.columns
