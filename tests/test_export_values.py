"""Named values, scores, estimates and strengths: each export, on its real engine, gives the columns of `predict`."""

import csv
import os
import random
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet
import pytest
import sqlglot

from kbref import Theory
from kbref.syntax.printer import format_rules
from tests.engines import each_condition, for_each, quoted
from tests.random_rules import random_rows, random_rules
from tests.random_values import NUMBERS, expression

pytest_plugins = ["tests.engines"]
pytestmark = pytest.mark.filterwarnings("ignore::kbref.InputWarning")

SEEDS = range(int(os.environ.get("KBREF_SEEDS", 2)))


@pytest.fixture
def same(on_engine, kbref):
    def check(text, columns):
        pyarrow.parquet.write_table(pa.table(columns), "rows.parquet")
        kbref.run("predict", kbref.write("rules.kb", text), "rows.parquet", "-o", "out.csv")
        rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
        names = [name for name in rows[0] if name != "rule"]
        found = dict(zip(names, zip(*on_engine(kbref, columns, names), strict=True), strict=True))
        for name, cells in found.items():
            expected = [row[name] for row in rows]
            if name == "undecided":
                assert [str(bool(cell)).lower() for cell in cells] == expected, text
            elif name == "prediction" and "estimate(" not in text:
                assert [str(cell).lower() for cell in cells] == [label.lower() for label in expected], text
            else:
                numbers = [None if cell in (None, "null") else float(cell) for cell in cells]
                assert numbers == pytest.approx([float(one) if one else None for one in expected], abs=1e-9), (
                    name + text
                )
        return {name: [row[name] for row in rows] for name in names}

    return check


def scores(expressions):
    return "".join(f"v{at} := {one}.\n:- risk(l{at}, v{at}).\n" for at, one in enumerate(expressions))


def value_rows(seed):
    rng = random.Random(seed)
    cells = dict.fromkeys(NUMBERS, (-2.5, -1.0, 0.0, 0.5, 1.0, 2.0, 3.0)) | {"flag": (True, False), "kind": "xy"}
    cells["c"] = (-1, 0, 2, 3)
    return {name: [rng.choice([*own, None]) for _ in range(50)] for name, own in cells.items()}


def random_scores(seed):
    rng = random.Random(seed)
    text = scores([*(expression(rng) for _ in range(12)), "cases(odd: v0, not odd: v1 / v2, else: min(v3, v4))"])
    text += "odd :- v5 > v6. odd :- missing(v7), v8 != 0. odd :- not v9 in (0, 1), cases(flag: a) = 1.\n"
    return text + "top :- odd. top :- v12 < 1. :- class(yes, top). :- class(no). :- curve(l0, -1, 0.5)."


def test_random_values(same):
    for seed in SEEDS:
        same(random_scores(seed), value_rows(seed))


def test_the_edges_of_each_function(same):
    x = [0.0, -0.5, 0.5, 1.5, 2.5, -2.5, 2.675, 1.005, 1250.0, 1e18, float("inf"), -float("inf"), None]
    columns = {"x": x, "n": [7, 1, 0, -7, 3, 2, None, 5, 2**40, 9, 1, 1, 4]}
    columns["at"] = [None, *(datetime(1969, 12, 29, 13) + timedelta(hours=1013 * step) for step in range(12))]
    columns["zoned"] = ["2024-03-31T23:30:00-02:00", "2024-01-01", "1960-02-29 23:59:59"] * 4 + ["?"]
    formulas = ["log(x)", "log(0)", "1 / x", "n / 2", "1 / 2", "n * n", "cases(x > 0: 1) / cases(n > 0: 2, else: 4)"]
    formulas += ["round(x)", "round(x, 2)", "round(x, -2)", "min(round(x), 3)", "min(x, n)", "max(n, 1, x)"]
    formulas += ["max(x - x, 1)", "coalesce(x - x, n, 7)", "coalesce(log(x), 0 / 0)", "min(1, 2) / max(3, 4)"]
    formulas += [f"{word}({name})" for word in ("hour", "weekday", "month") for name in ("at", "zoned")]
    formulas += ["hour(at) / month(at)", "at - 1970-02-01", "x"]
    curves = [f":- curve(l{at}, -3, {at / 4})." for at in range(len(formulas))]
    found = same(scores(formulas) + "".join(curves), columns)
    assert found["score_l7"][:6] == ["0", "-1", "1", "2", "3", "-3"]


def test_what_a_file_answers_with(same):
    columns = {"x": [0.0, 1.0, 4.0, None, float("inf")]}
    assert same(":- estimate(v). v := 2 * x.", columns)["prediction"] == ["0", "2", "8", "", ""]
    score = ':- risk("It\'s", v). v := 2 * x.'
    assert list(same(score, columns)) == ["undecided", "score_It's"]
    found = same(score + ':- curve("It\'s", -3, 1). :- class(fine). :- cutoff(0.2). :- unknown(ask).', columns)
    assert found["prediction"][:4] == ["fine", "It's", "It's", "ask"]
    assert same(score + ":- actions(go, stop). stop :- v > 3.", columns)["prediction"][1:3] == ["go", "stop"]


def test_long_and_deep_values(same):
    wide = f"cases({', '.join(f'a = {at / 2}: {at}' for at in range(250, -5, -1))}, else: b)"
    deep = "coalesce(1 + cases(flag, 1 of (b > 0, c > 0): " * 10 + "a" + "), 2)" * 10
    chain = "".join(f"w{at + 1} := cases(w{at} > 1: w{at} / 2, else: w{at} + b).\n" for at in range(60))
    same(scores([wide, deep, "w60", f"min({'a, b, ' * 70}c)"]) + "w0 := a.\n" + chain, value_rows(0))


def test_patterns(agrees):
    texts = [
        "E11.9",
        " e11 ",
        "a\\b",
        "it's",
        "50%",
        "a*b",
        "[x]",
        "a?b",
        "x!\\",
        "Größe",
        "ÉTÉ",
        "7.0",
        "a\nb",
        "?",
        None,
    ]
    patterns = [
        "e11%",
        "_11",
        "%\\%",
        "a\\_",
        "%'%",
        "%0_",
        "a*%",
        "[x]",
        "a?b",
        "%!\\",
        "%SS%",
        "é_é",
        "_",
        "a_b",
        "%",
    ]
    tests = [f"{sign}code like {quoted(pattern, chr(34))}" for pattern in patterns for sign in ("", "not ")]
    tests += ['grade like "a%"']
    columns = {"code": texts, "grade": ["ab", "Ab", "b"] * 5}
    answers = agrees(":- column(grade, text(a, A))." + each_condition(tests), for_each(tests, columns))
    assert [test for at, test in enumerate(tests) if f"c{at}" not in answers] == ['not code like "%"']


def random_strengths(seed):
    rng, rules = random.Random(seed), random_rules(seed)
    graded = [replace(rule, strength=rng.choice([1, 1, 0.9, 0.5, 0.3, -0.6])) for rule in rules.rules]
    lines = f":- combine({('noisy_or', 'certainty')[seed % 2]}). :- cutoff({rng.choice([0.5, 0.3])}).\n"
    return lines + format_rules(replace(rules, rules=tuple(graded)))


def test_random_strengths(same):
    for seed in SEEDS:
        same(random_strengths(seed), random_rows(seed, 60))


@pytest.mark.parametrize("combination", ["noisy_or", "certainty"])
def test_points_and_values_among_strengths(same, combination):
    text = f""":- combine({combination}). :- class(x, top). :- class(z, q). :- class(y, r). :- class(z).
        :- unknown(ask).
        0.9 :: top :- 4 of (2: p, q, q, not r, -1: flag, 1 of (p), 2: v > 1).
        -0.4 :: top :- 1 of (r, big).
        0.9 :: p :- a > 0. 0.5 :: p :- b > 0. 0.5 :: q :- c > 0. 0.7 :: r :- kind = x, not q.
        v := cases(big: b, else: 1). big :- a > 1. :- risk(x, v)."""
    assert len(set(same(text, value_rows(1))["prediction"])) == 4


def test_an_exact_pattern_and_the_tables_own_score(kbref):
    kbref.write("r.kb", 'v := cases(code like "E%": 1). :- risk(yes, v).')
    with duckdb.connect() as database:
        database.sql("CREATE TABLE data AS SELECT unnest(['E1', 'e1']) AS code, 9 AS score_yes")
        found = database.sql(kbref.run("export", "r.kb", "--to", "sql", "--exact").stdout)
        assert found.fetchall() == [("E1", False, 1), ("e1", False, 0)]
    assert "clashes" in kbref.error("export", "r.kb", "--to", "sql", "--keep", "score_yes")


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake"])
def test_cloud_dialects_parse(kbref, dialect):
    dated = ':- estimate(v). v := cases(a like "%\\": hour(t) + weekday(t) + month(t)).'
    for text, last in ((dated, "undecided"), (random_scores(0), "probability_l0"), (random_strengths(0), "prob")):
        sql = kbref.run("export", kbref.write("r.kb", text), "--to", "sql", "--dialect", dialect).stdout
        assert sqlglot.parse_one(sql, dialect).named_selects[-1].startswith(last)


@pytest.mark.parametrize("name", ["table.csv", "table.xlsx"])
def test_a_table_holds_values_and_imports_back(kbref, name):
    for text in (random_scores(0), ":- estimate(v). v ::= 2 * x."):
        kbref.run("export", kbref.write("r.kb", text), "-o", name)
        back, given = Theory.from_table(name).rules, Theory.parse(text).rules
        assert (back.values, {*back.directives}, {*back.atoms}) == (given.values, {*given.directives}, {*given.atoms})
    assert "a decision table cannot honour rules with strengths" in kbref.error(
        "export", kbref.write("r.kb", random_strengths(0)), "-o", name
    )
