"""One row gets the answer, the warnings and the error that the evaluator gives it, whichever way it goes."""

import os
import pickle
import random
import warnings
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from itertools import cycle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from kbref import InputError, Theory
from kbref.data.frames import table_from_frame
from kbref.data.one_row import is_record
from kbref.syntax.printer import format_directive, format_rule
from tests import random_values
from tests.random_rules import random_rows, random_rules
from tests.test_one_answer import DAYS, FLAGS, NUMBERS, WORDS

# More rounds make a longer search.
ROUNDS = int(os.environ.get("KBREF_ROUNDS", "1"))
STORED = [
    *(None, float("nan"), pd.NA, pd.NaT, True, False, np.True_, 0, 1, 7, -3, 2, 0.0, -0.0, 1.0, 0.5, 250.1, 1e-7, 1e22),
    *(10115.0, 20240301, 2**53 + 1, 10**400, float("inf"), Decimal("7.00"), b"basic", [1], np.str_("basic")),
    *(np.float32(0.1), np.float16(0.1), np.float32(1 / 3), np.int8(1), np.datetime64("2024-03-01"), timedelta(1)),
    *(date(2024, 3, 1), datetime(2024, 3, 1, 12), datetime(2024, 3, 1, 23, tzinfo=timezone(timedelta(hours=-5)))),
    *(datetime(9999, 12, 31, 1, 2, 3, 4, UTC), pd.Timestamp("2024-03-01 13:00"), pd.Timestamp(-1)),
]
TEXTS = [
    *("", "1,5", "1,234", "1.234", "$7", "(3)", "7-", "1 000", "\uff17", "12 kg", "01/03/2024", "13/03/2024"),
    *("01.03.29", "01.03.45", "1 Mar 2024", "20240301", "2024-02-30", "2024-03-01T24:00", "0000-01-01", "E11.9"),
    *("low", "High", "ACGT", "acgn", "AC", "AXGT", "a\nb", "\ud800", "a\0", "1e999", "-nan", "+nan", "Infinity"),
    *("2", "\x0c1", "1."),
]
CELLS = [*WORDS, *NUMBERS, *FLAGS, *DAYS, *TEXTS, *STORED * 2]
TYPES = [
    *[""] * 7,
    *("number", "text", "text(a, A)", "text(NA)", "yes/no", "yes/no(2, 1)", "date", 'date("%d/%m/%Y")'),
    *('date("%d.%m.%y")', 'date("%Y%m%d")', "ordered(low, high)", "ordered(0, 1, 2)"),
]
CONDITIONS = [
    *("x", "missing(x)", "x > 0.1", "x <= 1", "x = 7", "x = 1", "x = yes", "x = n", "x = basic", "x = NA", "x = high"),
    *('x in ("007", 250.1, "a b")', 'x = "1,5"', "x = 1234", 'x like "%1%"', 'x like "t_u%"', "x = col(y)", "x < y"),
    *("x > 2024-03-01", "x = 2024-03-01", 'x <= "2024-03-01 12:00"', "hour(x) >= 12", "month(x) = 3", "x - y > 0"),
    *('@2 "CG"', "x >= high", "1 / x > 0", "round(x) = 1", "coalesce(x, y) > 1", 'x = "\'); 1/0 #"'),
]
FORMS = {
    "a record": lambda row: row if is_record(row) else [row],
    "a list": lambda row: [row],
    "columns": lambda row: {name: [cell] for name, cell in row.items()},
    "pandas": lambda row: pd.DataFrame([row]),
    "pandas categories": lambda row: pd.DataFrame([row]).astype("category"),
    "pandas on Arrow": lambda row: pa.Table.from_pylist([row]).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda row: pl.DataFrame([row]),
    "Arrow": lambda row: pa.Table.from_pylist([row]),
}


def outcome(ask, frame, **options):
    with warnings.catch_warnings(record=True, action="always") as warned:
        try:
            found = ask(frame, **options)
            found = repr(found.tolist()), found.dtype
        except InputError as error:
            found = str(error)
    return found, [str(warning.message) for warning in warned]


def is_compiled(theory, frame, method="predict", **options):
    """Whether the compiled function takes the frame. It must fare as its table does, which the evaluator takes."""
    ask, table = getattr(theory, method), table_from_frame([frame] if is_record(frame) else frame)
    expected = outcome(ask, table, **options)
    assert outcome(ask, frame, **options) == expected, (theory.text, frame)
    return theory._compiled.output("undecided", frame, options.get("target"), options.get("positive")) is not None


def test_every_kind_of_cell_under_every_type():
    rng, compiled = random.Random(ROUNDS), []
    while len(compiled) < 900 * ROUNDS:
        lines = "".join(f":- column({name}, {kind})." for name in "xy" if (kind := rng.choice(TYPES)))
        body = " ".join(f"hit :- {condition}." for condition in rng.sample(CONDITIONS, rng.choice([1, 1, 2])))
        try:
            theory = Theory.parse(f"{lines} :- sequence(x, 1). :- class(1, hit). :- class(0). :- unknown(2). {body}")
            theory.predict({"x": None, "y": None})
        except InputError:
            continue
        for x in rng.sample(CELLS, 12):
            row, form = {"x": x, "y": rng.choice([x, 1, rng.choice(CELLS)])}, rng.choice([*FORMS, *["a list"] * 9])
            try:
                frame = FORMS[form](row)
            except (TypeError, ValueError, OverflowError, NotImplementedError, pa.ArrowException):
                continue  # this container cannot hold the cell
            compiled.append(is_compiled(theory, frame))
    assert np.mean(compiled) > 0.3


@pytest.mark.parametrize("form", FORMS)
def test_random_rules_in_each_container(form):
    for seed in range(ROUNDS):
        seed = seed * len(FORMS) + list(FORMS).index(form)
        rules, columns = random_rules(seed), random_rows(seed, 8)
        theory = Theory.parse("\n".join([*map(format_directive, rules.directives), *map(format_rule, rules.rules)]))
        rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
        for row, method in zip(rows, cycle(["predict", "undecided"])):
            assert is_compiled(theory, FORMS[form](row), method)


def test_estimates_agree_to_the_last_digit():
    rng = random.Random(0)
    for _ in range(15 * ROUNDS):
        theory = Theory.parse(f":- estimate(v). v := {random_values.expression(rng)}.")
        for _ in range(5):
            row = {name: rng.choice([None, 0, 2, rng.uniform(-3, 9), rng.random(), 1e14]) for name in "abc"}
            assert is_compiled(theory, row | {"flag": rng.random() < 0.5, "kind": rng.choice(["x", "y", None])})


@pytest.mark.parametrize(
    ("text", "rows", "options"),
    [
        (":- target(y). hit :- x > 1.", [{"x": 2, "y": "yes"}, {"x": 2, "y": "1"}, {"x": 2}, {"x": 0}], {}),
        ("hit :- x > 1.", [{"x": 2}, {"X": 2}, {"z": 2}, {"x": 2, "X": 0}, {"X": 2, " x": 0}], {"positive": "bad"}),
        (":- class(a, hit). hit :- x > 1.", [{"x": 2}], {"positive": "b"}),
        ("hit :- x > 1.", [{"x": 2}], {"target": "x"}),
        (":- column(X, text). hit :- x = 1.", [{"x": "1e0", "X": 1}, {"x": "1e0"}], {}),
        (":- risk(yes, s). s := cases(x > 1: 2).", [{"x": 2}, {"x": None}], {}),
        (":- risk(yes, s). :- curve(yes, -1, 1). s := cases(x > 1: 2).", [{"x": 2}, {"x": 0}], {}),
        (":- recursive. :- class(1, a). a :- b. b :- a. b :- x > 1.", [{"x": 2}], {}),
        ("hit :- x > 0.1.", [pd.DataFrame({"x": np.float32([0.1]), "z": [kind(1)]}) for kind in (str, float)], {}),
        ("hit :- x > 0.1.", [pl.DataFrame({"x": np.float32([0.1])}), pa.table({"x": np.float32([0.1])})], {}),
        ("hit :- x > 0.1.", [pd.DataFrame({"x": [0.1]}, dtype=kind) for kind in ("Float32", "float[pyarrow]")], {}),
        (":- column(y, yes/no(2, 1)). hit :- x = col(y).", [{"x": 1, "y": 1}, {"x": 1, "y": 2}], {}),
        ("hit :- x0 > 0.1.", [np.float32([[0.1]]), np.array([[0.2]]), np.array([["0.2"]])], {}),
    ],
)
def test_headers_labels_and_options(text, rows, options):
    theory = Theory.parse(text)
    for row in rows * 2:
        is_compiled(theory, row, **options)


def test_a_theory_that_has_answered_can_be_pickled():
    theory = Theory.parse("hit :- x > 1.")
    assert [theory.predict({"x": x})[0] for x in (0, 2, 0)] == [False, True, False]
    assert pickle.loads(pickle.dumps(theory)).predict({"x": 2}).tolist() == [True]
