"""The faults that are planted in the generated examples are the ones that get mended."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import cirrhosis_table, loans_table, tariff_table
from kbref import RuleRefiner, RuleRegressor
from tests.conftest import example


@pytest.mark.parametrize(
    ("name", "make", "mends"),
    [
        ("cirrhosis", cirrhosis_table.patients, ["inr >= 1.7", "cases(creatinine > 1.5"]),
        ("loans", loans_table.applications, ["bureau_score < 620", "contract = temporary, deposit"]),
        ("tariff", tariff_table.trips, ["1.8 * km", "cases(zone = airport: 6)", "hour(started) >= 20"]),
    ],
)
def test_the_planted_faults_are_mended(name, make, mends):
    rules, data = example(name)
    frame = pd.read_csv(data)
    pd.testing.assert_frame_equal(frame, make(np.random.default_rng(0)), check_dtype=False)
    model = (RuleRegressor if name == "tariff" else RuleRefiner)(rules).fit(frame.iloc[:, :-1], frame.iloc[:, -1])
    assert [mend for mend in mends if mend not in model.theory_.text] == []


def test_diff_shows_the_terms_that_stay_once(kbref):
    rules = example("tariff")[0]
    kbref.write("new.kb", rules.read_text().replace("> 4: 5).", "> 4: 5) + 0.1 * km * km.").replace("1.5", "1.8"))
    lines = kbref.run("diff", rules, "new.kb").stdout.splitlines()
    assert [line[0] for line in lines[1:8]] == [" ", "-", "+", " ", " ", " ", "+"]
