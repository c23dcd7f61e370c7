"""Policies, whose answers are actions, through the commands."""

import numpy as np
import pandas as pd
import pytest

from kbref import InputWarning, RuleRefiner, Theory
from tests.conftest import example

RULES, DATA = example("loans")
POLICY = """\
:- risk(bad). :- actions(approve, refer, decline). :- class(decline, no_way). :- class(refer, odd). :- class(approve).
no_way :- debt > 95.
odd :- age < 40.
"""


def applicants(rows=3_000, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"debt": random.integers(0, 100, rows), "age": random.integers(20, 70, rows)})
    risk = np.select([frame.debt > 80, frame.age < 40], [0.6, 0.3], 0.04)
    return frame, np.where(random.random(rows) < risk, "bad", "good")


def test_the_figures_of_a_policy_are_those_of_its_predictions(kbref):
    found, frame = kbref.json("eval", RULES, DATA), pd.read_csv(DATA)
    actions, is_bad = Theory.load(RULES).predict(frame), frame.status == "bad"
    for action, own in found["by_action"].items():
        rows = actions == action
        assert (own["rows"], own["rate"]) == pytest.approx((rows.sum(), is_bad[rows].mean()))
    costs = np.select([actions == "refer", actions == "approve"], [100, 1000 * is_bad], 200 * ~is_bad)
    assert -found["score"] == pytest.approx(costs.mean())


def test_only_a_milder_action_that_overrules_a_stricter_is_a_finding(kbref):
    assert not kbref.json("check", RULES)["findings"]
    swapped = RULES.read_text().replace("actions(approve, refer, decline)", "actions(approve, decline, refer)")
    assert [found["kind"] for found in kbref.json("check", kbref.write("r.kb", swapped))["findings"]] == [
        "classes_overlap"
    ]


def test_a_fault_is_mended_where_moving_any_rows_would_save_too():
    """Among the approved, so many go bad that referring them all would pay."""
    costs = [("bad", "approve", 5), ("good", "decline", 1), ("bad", "refer", 0.6), ("good", "refer", 0.6)]
    model, (new, _) = RuleRefiner(POLICY, limits={"cost": costs}).fit(*applicants()), applicants(seed=1)
    actions = model.predict(new)
    assert np.mean(actions[new.debt > 80] == "approve") < 0.05
    assert np.mean(actions[(new.debt <= 80) & (new.age >= 40)] == "approve") > 0.95


def test_an_action_without_a_cost_keeps_its_share_while_the_others_improve():
    model = RuleRefiner(POLICY, limits={"cost": [("bad", "approve", 5), ("good", "decline", 1)]})
    frame, labels = applicants()
    with pytest.warns(InputWarning, match="no cost names 'refer'"):
        before, after = Theory.parse(POLICY).predict(frame), model.fit(frame, labels).predict(frame)
    assert np.mean(after == "refer") == pytest.approx(np.mean(before == "refer"), abs=0.016)
    assert np.mean(after[frame.debt > 80] == "approve") < 0.05


@pytest.mark.parametrize(("name", "metric"), [("loans", "cost per row"), ("tariff", "RMSE"), ("cirrhosis", "AUC")])
def test_experiments_go_by_the_files_own_metric(kbref, name, metric):
    rules, data = example(name)
    kbref.write("rows.csv", "\n".join(data.read_text().splitlines()[:301]))
    arguments = (rules, "rows.csv", "--max-edits", 0)
    found = kbref.json("compare", *arguments, "--methods", "edit,kbann")
    assert found["given"]["score"] == pytest.approx(kbref.json("eval", rules, "rows.csv")["score"])
    assert found["methods"]["edit"]["score"] == found["given"]["score"] and "refused" in found["methods"]["kbann"]
    (trees,) = found["baselines"].values()
    assert trees["error"] is None and trees["score"] > {"loans": -120, "tariff": -3, "cirrhosis": 0.6}[name]
    assert (
        f"{metric} on held-out".lower() in kbref.run("curve", *arguments, "--sizes", 50, "--repeats", 2).stdout.lower()
    )
