"""Random edits are patched into random queries, which then run on their engines."""

import os
import random
import re
import sqlite3
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from kbref import Theory
from kbref.diff import diff
from kbref.logic.directives import Directive
from kbref.syntax.splice import with_directives, with_edits
from tests import random_sql
from tests.engines import on_postgres, table_script  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::kbref.InputWarning")
ROWS = random_sql.rows(random.Random(0))
SEEDS = int(os.environ.get("KBREF_SEEDS", 30))


def check(seed, dialect, run):
    rng = random.Random(f"{dialect} {seed}")
    Path("old.sql").write_bytes((old := random_sql.query(rng)).encode())
    given = Theory.load("old.sql", rule="answer", dialect=dialect)
    edits = [
        edit for edit in diff(given.rules, random_sql.mutated(rng, given.rules)) if given.document.native.holds(edit)
    ]
    classes = [Directive("class", ("true", "matches")), Directive("class", ("false",))] * (
        "matches" in given.rules.roots
    )
    revised = Theory(with_edits(with_directives(given.document, classes), edits))
    revised.save("new.sql")
    new = Path("new.sql").read_bytes().decode()
    assert set(re.findall(r"note\d+;", old)) <= set(re.findall(r"note\d+;", new)), (old, new)
    assert "\r" not in old or "\n" not in new.replace("\r\n", ""), (old, new)
    assert not old.islower() or new.replace("Outage", "").replace("Dropped", "").islower(), (old, new)
    found, expected = [answer for _, answer in sorted(run(new))], revised.predict(pa.table(ROWS)).tolist()
    if revised.rules.estimate:
        np.testing.assert_allclose(np.array(found, float), expected, atol=1e-9, err_msg=f"{old}\n{new}")
    else:
        assert [answer or "NULL" if given.rules.classes else bool(answer) for answer in found] == expected, (old, new)
    return len(edits)


def test_on_duckdb(kbref):
    with duckdb.connect(config={"threads": 1}) as database:
        database.execute(table_script(ROWS))
        assert sum(check(seed, "duckdb", lambda sql: database.execute(sql).fetchall()) for seed in range(SEEDS)) > SEEDS


def test_on_sqlite(kbref):
    database = sqlite3.connect(":memory:").executescript(table_script(ROWS))
    assert sum(check(seed, "sqlite", lambda sql: database.execute(sql).fetchall()) for seed in range(SEEDS)) > SEEDS


def test_on_postgres(kbref, on_postgres):  # noqa: F811
    assert sum(check(seed, "postgres", lambda sql: on_postgres(kbref, ROWS, sql=sql)) for seed in range(SEEDS // 5)) > 0
