import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kbref import InputError, Theory
from tests.conftest import example
from tests.tables import HEADER, labelled, saved
from tests.test_report import MARKUP, Page

BODY = "[BIG] a :- x > 80.\na :- z > 90, plan = gold.\n"
RULES = Theory.parse(HEADER + BODY)


def rows(seed, count=1500):
    days = np.datetime64("2026-01-01") + np.random.default_rng(seed + 7).integers(0, 365, count)
    return labelled(BODY, count, seed * 10, noise=0.1).assign(day=days)


def subjects(alerts):
    return {(alert["kind"], alert.get("head") or alert["column"]) for alert in alerts}


def monitor(kbref, new, *more, exit_code=1):
    files = kbref.write("rules.kb", HEADER + BODY), saved(new, "new.csv"), "--baseline", saved(rows(0), "old.csv")
    return kbref.run("monitor", *files, *more, exit_code=exit_code).stdout


def test_a_rule_whose_precision_halves_is_named(kbref):
    new = rows(1)
    assert "No alerts" in monitor(kbref, new, exit_code=0)
    new.loc[(new.x > 80) & (new.index % 2 == 0), "y"] = "no"
    alert = json.loads(monitor(kbref, new, "--json"))["alerts"][0]
    assert (alert["kind"], alert["head"], alert["id"]) == ("precision", "a", "BIG")
    assert alert["new"] == {"rows": (new.x > 80).sum(), "share": pytest.approx((new[new.x > 80].y == "yes").mean())}


def test_a_column_that_goes_blank_is_found_by_period_before_labels_arrive(kbref):
    new = rows(1).drop(columns="y")
    new.loc[new.day >= "2026-12-01", "x"] = np.nan
    new.loc[:400, "plan"] = MARKUP
    found = json.loads(monitor(kbref, new, "--time", "day", "--report", "page.html", "--json"))
    assert {("blank", "x"), ("drift", "plan"), ("undecided", "undecided")} <= subjects(found["alerts"])
    assert found["alerts"][0]["periods"] == ["2026-12"] and len(found["periods"]) == 12
    page = Page(Path("page.html").read_text(encoding="utf-8"))
    assert "Column x: in 2026-12" in page.text and "no outcomes yet" in page.text
    assert "<img src" in page.text and not page.has("img", "script")
    assert "2026 Q4" in monitor(kbref, new, "--time", "day", "--period", "quarter")
    assert ("blank", "plan") in subjects(json.loads(monitor(kbref, rows(1).assign(plan=None), "--json"))["alerts"])


@pytest.mark.parametrize(("start", "end", "when"), [(8, 12, "since 2026-08"), (3, 5, "from 2026-03 to 2026-05")])
def test_an_alert_says_when_the_change_began(start, end, when):
    new = rows(1)
    new.loc[is_blank := new.day.dt.month.between(start, end), "x"] = np.nan
    alert = RULES.monitor(new, rows(0), time="day").alerts[0]
    assert (alert["when"], alert["new"]) == (when, {"rows": is_blank.sum(), "share": 1})


def test_rows_that_have_not_changed_seldom_raise_an_alert():
    tables = [rows(seed, 600) for seed in range(41)]
    assert sum(bool(RULES.monitor(new, old, time="day").alerts) for old, new in pairwise(tables)) <= 2


def test_a_slight_shift_in_a_large_table_is_no_alert_and_nor_are_copies():
    old, new = rows(0, 150_000), rows(1, 150_000)
    assert not RULES.monitor(new.assign(x=new.x + 1), old).alerts
    assert ("drift", "x") in subjects(RULES.monitor(new.assign(x=new.x + 10), old).alerts)
    old, new = (own.loc[own.index[:100].repeat(30)].reset_index(names="customer") for own in (old, new))
    assert RULES.monitor(new, old).alerts and not RULES.monitor(new, old, group="customer").alerts


def test_a_limit_of_the_file_must_be_clearly_broken():
    new = rows(1)
    rate = (RULES.predict(new) == "yes").mean()
    for cap, found in ((rate - 0.005, set()), (rate - 0.06, {("limit", "a")})):
        assert subjects(Theory.parse(f"{RULES}:- max_alert_rate({cap:.3f}).").monitor(new, new).alerts) == found


@pytest.mark.parametrize(
    ("name", "spoil", "wanted"),
    [
        ("tariff", lambda column: column + 6, {("error", "price")}),
        ("cirrhosis", lambda column: column[::-1].to_numpy(), {("risk", "points"), ("precision", "points")}),
        ("loans", lambda column: column[::-1].to_numpy(), {("risk", "unacceptable"), ("precision", "unacceptable")}),
    ],
)
def test_estimates_scores_and_policies_are_watched(name, spoil, wanted):
    rules, data = example(name)
    theory, frame = Theory.load(rules), pd.read_csv(data)
    target = theory.rules.setting("target")
    assert not theory.monitor(frame.drop(columns=target), frame).alerts
    assert wanted <= subjects(theory.monitor(frame.assign(**{target: spoil(frame[target])}), frame).alerts)


def test_bad_input_is_named():
    frame = rows(0, 50)
    for new, asked, message in [
        (frame[:0], {}, "has no rows"),
        (frame.drop(columns="x"), {}, "no column 'x'"),
        (frame, {"time": "when"}, "no column 'when'"),
        (frame, {"time": "x", "period": "week"}, "needs dates"),
        (frame, {"period": "week"}, "--time"),
    ]:
        with pytest.raises(InputError, match=message):
            RULES.monitor(new, frame, **asked)
