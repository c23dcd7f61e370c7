"""Limits on form hold inside scores and formulas, as they do in rules."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

from kbref import InputWarning, LimitError, RuleRefiner, RuleRegressor
from tests.conftest import example

RIDES, PATIENTS = (pd.read_csv(example(name)[1]).head(300) for name in ("tariff", "cirrhosis"))
TARIFF, BANDED = (example(name)[0].read_text() for name in ("tariff", "cirrhosis"))
RATIO = """\
:- target(died). :- risk(yes, points). :- class(yes, bad). :- class(no).
ratio := bilirubin / albumin.
points := cases(ratio > 1: 2) + cases(inr > 1.7: 1).
bad :- points >= 2.
bad :- ratio > 3, age > 50.
"""


def tariff(text=TARIFF, **limits):
    return RuleRegressor(text, limits=limits).fit(RIDES.drop(columns="fare"), RIDES.fare).theory_


def score(text, **limits):
    return RuleRefiner(text, limits=limits).fit(PATIENTS.drop(columns="died"), PATIENTS.died).theory_


@pytest.mark.parametrize("column", ["waiting", "started", "passengers"])
def test_a_forbidden_column_leaves_a_formula(column):
    revised = tariff(forbid=[column])
    assert column not in revised.rules.columns and "km" in revised.rules.columns and "true" not in revised.text


def test_a_product_loses_only_the_forbidden_factor():
    revised = tariff(":- estimate(price). price := 8 + 1.8 * km * passengers.", forbid=["passengers"], max_edits=1)
    assert "8 + 1.8 * km." in revised.text


def test_a_formula_keeps_to_a_number_of_columns():
    assert sorted(tariff(max_columns=2).rules.columns) == ["km", "waiting"]


@pytest.mark.parametrize("text", [TARIFF, TARIFF.replace("cases(passengers > 4: 5)", "0")])
def test_a_direction_holds_for_old_terms_and_new(text):
    revised = tariff(text, decreasing=["passengers"])
    assert (revised.predict(RIDES.assign(passengers=6)) <= revised.predict(RIDES.assign(passengers=1))).all()


def test_a_direction_holds_through_values_and_follows_the_label():
    revised = score(RATIO, increasing=["albumin"], max_edits=4)
    low, high = (revised.predict_proba(PATIENTS.assign(albumin=level))["yes"] for level in (2, 5))
    assert (low <= high).all() and "ratio" not in revised.text
    safe = ":- risk(no, points). points := cases(inr < 1.7: 1)."
    assert "inr < " in score(safe, increasing=["inr"], max_edits=0).text


def test_the_cuts_of_a_score_move_into_their_range():
    revised = score(BANDED, range=[("inr", 1.5, 2)], only_edits=["move_threshold"], max_edits=2)
    assert "cases(inr > 2: 3, inr >= 1.5: 2, else: 1)" in revised.text


def test_tiers_stay_apart_within_a_range():
    tiers = "cases(bilirubin > 3: 3, bilirubin >= 2: 2) + cases(inr > 2.3: 2, inr >= 1.7: 1)"
    text = f":- target(died). :- risk(yes, points). points := {tiers}."
    revised = score(text, range=[("points", 3, 4)], only_edits=["move_threshold", "drop_condition"], max_edits=3)
    (first, second) = re.findall(r"inr >=? ([\d.]+)", revised.text)
    assert 4 >= float(first) > float(second) >= 3 and "cases(bilirubin > 3: 3)" in revised.text


def test_bands_follow_a_score_that_loses_an_item():
    revised = score(BANDED, forbid=["albumin"], max_edits=3)
    assert "albumin" not in revised.rules.columns
    assert "severe :- points >= 8.\nmoderate :- points >= 6." in revised.text


def test_a_value_of_which_nothing_is_left_goes_with_its_uses(kbref):
    PATIENTS[:200].to_csv("rows.csv", index=False)
    PATIENTS[200:].to_csv("test.csv", index=False)
    kbref.write("r.kb", RATIO + ":- forbid(albumin).\n")
    unmet = json.loads(kbref.run("eval", "r.kb", "rows.csv", "--json").stdout)["unmet_limits"]
    assert unmet == ["forbid rules out `albumin` in 'ratio'"]
    options = ("--test", "test.csv", "--max-edits", "3")
    edits = kbref.json("refine", "r.kb", "rows.csv", "-o", "new.kb", *options)["edits"]
    assert "drop_value" in [edit["kind"] for edit in edits] and all(edit["demanded_by"] for edit in edits)
    assert "ratio" not in Path("new.kb").read_text()


def test_a_locked_value_that_breaks_a_limit_is_named():
    with pytest.raises(LimitError, match="`waiting` in 'price', but it stands in a locked value"):
        tariff(TARIFF.replace(":=", "::="), forbid=["waiting"])


def test_a_score_or_policy_that_is_the_wrong_way_round_is_named():
    with pytest.warns(InputWarning, match="the risk of yes falls as points rises"):
        score(":- risk(yes, points). points := cases(albumin > 3: 2) + cases(bilirubin < 2: 2).", max_edits=0)
    with pytest.warns(InputWarning, match="the risk of yes falls from C to A"):
        score(BANDED.replace("(A, B, C)", "(C, B, A)"), max_edits=0)
