"""Scores, formulas, functions and patterns in SQL are imported with their meaning, in a form that reads well."""

import random
import sqlite3
from datetime import datetime, timedelta

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from kbref import Theory
from kbref.data.frames import table_from_frame
from kbref.evaluate.evaluation import Evaluation
from tests.engines import table_script

pytestmark = pytest.mark.filterwarnings("ignore::kbref.InputWarning")

SUM = "CASE WHEN a > 2 THEN 2 WHEN a > 1 THEN 1 ELSE 0 END + CASE WHEN b > 0 OR c > 0 THEN 3 ELSE 0 END"
BANDS = "CASE WHEN {0} >= 4 THEN 'high' WHEN {0} >= 2 THEN 'mid' ELSE 'low' END AS band"
_RNG = random.Random(0)
ROWS = {name: [_RNG.choice([None, -2.5, 0.0, 0.5, 1.0, 1.25, 3.0]) for _ in range(120)] for name in "abc"}
ROWS["seen"] = [None, *(datetime(1969, 11, 1) + timedelta(hours=29 * at) for at in range(119))]
ROWS["code"] = [_RNG.choice([None, "e11.9", "e1", "xe11", "a\\b", "i10"]) for _ in range(120)]


def computed(dialect, sql):
    if dialect == "sqlite":
        return [row[0] for row in sqlite3.connect(":memory:").executescript(table_script(ROWS)).execute(sql)]
    with duckdb.connect(config={"threads": 1}) as database:
        return [row[0] for row in database.execute(table_script(ROWS)).execute(sql).fetchall()]


FORMULAS = {
    "duckdb": [
        *("LEAST(a, b)", "GREATEST(a, b, c)", "LEAST(GREATEST(a, 0), b, 2)", "COALESCE(a, b, -1) * 2", "ROUND(a)"),
        *("ROUND(a * 10, -1) + ROUND(b, 1)", "LN(ABS(a) + 1)", "EXTRACT(DOW FROM seen)", "ISODOW(seen)", SUM),
        *("HOUR(seen) + DATE_PART('month', seen)", "CASE WHEN a > 0 THEN 2 * b WHEN c > 0 THEN 1 END"),
        *(f"({SUM}) * 1.0 / NULLIF(c, 0)", "CASE a WHEN 1 THEN b ELSE 0 END", "1.0 * (a + b) * 1 - c"),
    ],
    "sqlite": ["MIN(a, b)", "MAX(a, 0)", "LN(a)", "ROUND(a * 10, -1)", "CAST(STRFTIME('%w', seen) AS INT)"],
}


@pytest.mark.parametrize(("dialect", "sql"), [(one, sql) for one, own in FORMULAS.items() for sql in own])
def test_a_formula_is_an_estimate_with_the_engines_values(dialect, sql):
    query = f'SELECT {sql} AS y FROM "my rows"'
    rules = Theory.from_sql(query, dialect=dialect).rules
    found = Evaluation.of(rules, table_from_frame(pa.table(ROWS))).value(rules.estimate)
    np.testing.assert_allclose(found, np.array(computed(dialect, query), float))
    for test in (f"({sql}) IS NULL", f"(({sql}) > 1) IS NOT TRUE", f"({sql}) NOT IN (0, 1)"):
        assert_same_rows(test, dialect)


def assert_same_rows(test, dialect="duckdb"):
    expected = computed(dialect, f'SELECT ({test}) IS TRUE FROM "my rows"')
    assert Theory.from_sql(test, dialect=dialect).predict(pa.table(ROWS)).tolist() == expected, test


@pytest.mark.parametrize(
    "test",
    [
        *("code LIKE 'e1_%'", "code NOT ILIKE '%E11%'", "UPPER(code) LIKE 'E%'", "code LIKE 'a\\b'"),
        *("code LIKE 'e!1%' ESCAPE '!'", "SUBSTR(code, 2, 2) IN ('e1', '11')", "LEFT(code, 1) <> 'e'"),
        *("RIGHT(code, 2) = '11'", "STARTS_WITH(code, 'e1')", "DAYOFWEEK(seen) IN (0, 6)"),
        *("EXTRACT(DOW FROM seen) NOT BETWEEN 1 AND 5", "DAYOFWEEK(seen) < 2", "MONTH(seen) = 12"),
        *("YEAR(seen) <> 1970", "EXTRACT(YEAR FROM seen) <= 1969", "QUARTER(seen) > 1", "UPPER(LEFT(code, 1)) = 'E'"),
    ],
)
def test_patterns_and_days(test):
    assert_same_rows(test)
    assert_same_rows(f"({test}) IS NOT FALSE")


def test_what_differs_by_dialect():
    def imported(sql, dialect):
        return str(Theory.from_sql(sql, dialect=dialect).rules.atoms[0])

    assert imported("EXTRACT(DAYOFWEEK FROM d) IN (1, 7)", "bigquery") == "weekday(d) in (6, 7)"
    assert imported("EXTRACT(DOW FROM d) IN (1, 6)", "postgres") == "weekday(d) in (1, 6)"
    assert (
        imported("LEAST(a, b) > 1", "snowflake").lower() == imported("LEAST(a, b) > 1", "bigquery") == "min(a, b) > 1"
    )
    assert imported("LEAST(a, b) > 1", "postgres") == "coalesce(min(a, b), a, b) > 1"
    assert imported(r"a LIKE 'x\\y'", "postgres") == r'a like "x\y"'


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT {SUM} AS points, {BANDS.format('points')} FROM t",
        f"SELECT {SUM} AS points, {BANDS.format(f'({SUM})')} FROM t",
        f"WITH s AS (SELECT *, {SUM} AS points FROM t) SELECT id, {BANDS.format('s.points')} FROM s",
        f"SELECT * FROM (SELECT {BANDS.format('points')} FROM (SELECT {SUM} AS points FROM t))",
    ],
)
def test_bands_share_one_score(kbref, sql):
    text = kbref.run("import", kbref.write("in.sql", sql), "--actions", "low,mid,high", "--risk", "died").stdout
    assert ":- actions(low, mid, high).\n:- risk(died, points).\n" in text and "target" not in text
    assert text.endswith(
        "points := cases(a > 2: 2, a > 1: 1) + cases(high_b_or_high_c: 3).\n\n"
        "high :- points >= 4.\nmid :- points >= 2.\nhigh_b_or_high_c :- b > 0.\nhigh_b_or_high_c :- c > 0.\n"
    )


def test_what_a_number_is_for():
    assert Theory.from_sql(f"{SUM} >= 3", risk=1).rules.scores == {"1": "score"}
    assert Theory.from_sql(f"{SUM} < 3", risk="bad").rules.risks == {"bad": None}
    assert Theory.from_sql(f"SELECT {SUM} AS points FROM t", "died", risk="yes").rules.scores == {"yes": "points"}
    fee = "CASE WHEN a > 2 THEN 7.5 ELSE 4.9 END AS fee"
    assert Theory.from_sql(fee).rules.labels == ("7.5", "4.9")
    assert Theory.from_sql(fee, estimate=True).rules.estimate == "fee_estimate"


def test_a_policy_keeps_its_comments_and_gets_a_hint(kbref):
    sql = "CASE\n-- Hard\nWHEN a < 1 THEN 'decline' -- D1\nWHEN COALESCE(b, 0) = 0 THEN 'refer' ELSE 'approve' END"
    result = kbref.run("import", kbref.write("in.sql", sql))
    assert result.stdout.endswith("% Hard\n[D1] decline :- a < 1.  % D1\nrefer :- coalesce(b, 0) = 0.\n")
    assert "--actions" in result.stderr
    assert "lacks decline" in kbref.error("import", "in.sql", "--actions", "approve,refer", "--risk", "bad")
    assert "needs --risk" in kbref.error("import", "in.sql", "--actions", "approve,refer,decline")
    kbref.write("t.csv", "a,decision\n< 1,decline\n-,approve")
    rules = Theory.from_table("t.csv", "status", actions=["approve", "decline"], risk="bad").rules
    assert (rules.setting("target"), rules.actions, rules.risks) == ("status", ("approve", "decline"), {"bad": None})


@pytest.mark.parametrize(
    ("sql", "named"),
    [
        ("code ILIKE 'a%' AND code IN ('x', 'X')", "ignores the column's case"),
        ("LEAST(" * 20 + "a" + ", b)" * 20 + " > 1", "too many"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals(kbref, sql, named):
    assert named in kbref.error("import", kbref.write("in.sql", sql))
