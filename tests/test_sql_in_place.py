"""SQL as RULES: the same file comes back, with only the edits changed."""

import pickle
import random
import sqlite3
from pathlib import Path

import pandas as pd
import pytest

from kbref import InputError, InputWarning, RuleRefiner, Theory
from kbref.diff import diff
from kbref.formats.native import patched
from kbref.formats.shared.meaning import same_answers
from kbref.formats.sql.native import SqlFile
from kbref.syntax.document import Document
from kbref.syntax.splice import with_edits

pytestmark = pytest.mark.filterwarnings("ignore::kbref.InputWarning")

MODEL = """\ufeff{{ config(materialized='table') }}
with recent as (select * from {{ ref('payments') }} where amount >= 0)
select p.id,
  case when p.tries > 9 then 1 else 0 end as retried,
  case
    -- Hard limits
    when p.amount > 800 then 'block'  -- B1
    when p.tries >= 4
     and p.age > 25 then 'review'     -- R1
    else 'ok'
  end as decision
from recent p
""".replace("\n", "\r\n")
ONLY_SEARCH = ("--only-edits", "move_threshold,add_condition,drop_condition,add_rule")


@pytest.fixture
def payments(kbref):
    rng = random.Random(0)
    regions = ["North", " north", "east", "west"]
    rows = [
        (at, 10 * rng.randrange(100), rng.randrange(6), rng.randrange(18, 40), rng.choice(regions)) for at in range(400)
    ]
    frame = pd.DataFrame(rows, columns=["id", "amount", "tries", "age", "region"])
    is_blocked = (frame.amount > 400) & frame.region.str.contains("orth")
    frame["y"] = [
        "block" if blocked else "review" if tries >= 4 else "ok"
        for blocked, tries in zip(is_blocked, frame.tries, strict=True)
    ]
    frame.to_csv("d.csv", index=False)
    kbref.write("p.sql", MODEL)
    return frame


def revised(sql, *swaps, **reading):
    """The SQL after these swaps in the text of its rules."""
    Path("in.sql").write_bytes(sql.encode())
    given = Theory.load("in.sql", **reading)
    text = given.text
    for old, new in zip(swaps[::2], swaps[1::2], strict=True):
        assert old in text, text
        text = text.replace(old, new)
    return patched(with_edits(given.document, diff(given.rules, Document.parse(text).rules))).text


def test_a_dbt_model_goes_through_refine_and_apply(kbref, payments, monkeypatch):
    saving = ("--save-revision", "r.json", "--report", "r.html")
    out = kbref.run(
        "refine", "p.sql", "d.csv", "--rule", "decision", "--target", "y", "-o", "r.sql", *saving, *ONLY_SEARCH
    ).stdout
    new = "p.amount > 400 and lower(trim(p.region)) = 'north'"
    expected = MODEL.replace("p.amount > 800", new).replace("\r\n     and p.age > 25", "")
    assert Path("r.sql").read_bytes() == expected.encode()
    assert f"p.sql:7\n- when p.amount > 800 then 'block'  -- B1\n+ when {new} then" in out
    assert "-- Hard limits" in Path("r.html").read_text()

    database = sqlite3.connect(":memory:")
    payments.to_sql("payments", database)
    compiled = expected.partition("\n")[2].replace("{{ ref('payments') }}", "payments")
    kbref.run("predict", "r.sql", "d.csv", "--rule", "decision", "-o", "p.csv")
    assert [row[2] for row in database.execute(compiled)] == list(pd.read_csv("p.csv").prediction) == list(payments.y)

    kbref.run("apply", "p.sql", "r.json", "-o", "all.sql")
    assert Path("all.sql").read_bytes() == expected.encode()
    kbref.run("apply", "p.sql", "r.json", "--rule", "decision", "--edits", "3", "-o", "one.sql")
    assert Path("one.sql").read_bytes() == MODEL.replace("\r\n     and p.age > 25", "").encode()
    kbref.run("apply", "p.sql", "r.json", "-o", "all.kb")
    assert "block :- amount > 400, region = " in Path("all.kb").read_text()
    assert len(kbref.json("diff", "p.sql", "r.sql", "--rule", "decision")["edits"]) == 3
    assert "other rules" in kbref.error("apply", "p.sql", "r.json", "--rule", "retried", "-o", "x.sql")
    assert "name it .sql" in kbref.error("apply", "p.sql", "r.json", "-o", "x.xlsx")
    monkeypatch.setattr(SqlFile, "patched", lambda file, *_: file.content.replace(b"800", b"400"))
    assert "p.sql cannot be patched faithfully" in kbref.error("apply", "p.sql", "r.json", "-o", "x.sql")
    assert not Path("x.sql").exists()
    assert "is not the file" in kbref.error("apply", kbref.write("q.sql", "a > 1"), "r.json", "-o", "x.sql")
    kbref.write("p.sql", MODEL.replace("Hard", "Firm"))
    assert "has changed" in kbref.error("apply", "p.sql", "r.json", "-o", "x.sql")


def test_the_other_commands_speak_of_the_sqls_lines(kbref, payments):
    reading = ("--rule", "decision", "--target", "y")
    assert [one["line"] for one in kbref.json("check", "p.sql", "d.csv", *reading)["coverage"]] == [7, 8]
    assert kbref.json("check", "p.sql", *reading)["findings"] == []
    assert kbref.json("eval", "p.sql", "d.csv", *reading)["rows"] == 400
    assert "amount > 800" in kbref.run("explain", "p.sql", "d.csv", "--row", "1", *reading).stdout
    assert "def predict" in kbref.run("export", "p.sql", "--rule", "5", "--to", "python").stdout
    kbref.run("graph", "p.sql", "--rule", "decision", "-o", "g.dot")
    assert "--rule among retried, decision" in kbref.error("check", "p.sql")
    assert "did you mean 'decision'" in kbref.error("check", "p.sql", "--rule", "decison")
    assert "is a rule file" in kbref.error("check", kbref.write("a.kb", "a :- b."), "--rule", "a")
    assert "name the output .kb" in kbref.error("refine", "p.sql", "d.csv", *reading, "--risk", "block", "-o", "r.sql")
    payments.drop(columns="age").to_csv("d.csv", index=False)
    assert "p.sql:9:12: d.csv has no column 'age'" in kbref.error("eval", "p.sql", "d.csv", *reading)


REASONS = """SELECT
  CASE WHEN a > 1 THEN 'p'  -- P1: large
       WHEN b > 1 OR c > 1 THEN 'q'
       WHEN d > 1 THEN 'q'
  END AS y,
  CASE WHEN a > 1 THEN 'BIG'
       WHEN b > 1 OR c > 1 THEN 'ODD'
       WHEN d > 1 THEN 'OLD'
       ELSE 'OK'
  END AS reason_code,
  CASE WHEN a > 1 THEN 5 END AS fee
FROM t"""


@pytest.mark.parametrize(
    ("sql", "ids"),
    [
        (REASONS, ["BIG", "ODD", "ODD.2", "OLD"]),
        (REASONS.replace("reason_code", "size"), ["P1", None, None, None]),
        ("CASE\n-- [R-07] large\nWHEN a > 1 THEN 1\nWHEN b > 1 THEN 2 -- Over 1\nEND AS y", ["R-07", None]),
        ("CASE WHEN a > 1 THEN 1\n/* Dropped: WHEN c */ -- R2\nWHEN b > 1 THEN 2 END AS y", [None, None]),
    ],
)
def test_reason_codes_become_ids(kbref, sql, ids):
    assert [rule.id for rule in Theory.load(kbref.write("r.sql", sql), rule="y").rules.rules] == ids


def test_a_case_of_reason_codes_follows_the_edits_and_another_is_named(kbref):
    swaps = ("a > 1.", "a > 2.", "[OLD] q :- d > 1.", "q :- e > 1, f > 1.\n")
    with pytest.warns(InputWarning) as caught:
        new = revised(REASONS, *swaps, rule="y")
    assert [str(one.message) for one in caught] == [
        "in.sql:6: reason_code is NULL for a new rule; give it a code",
        "in.sql:11: this CASE repeats a test that changes, and stays as it is",
    ]
    expected = REASONS.replace("a > 1", "a > 2", 2).replace("d > 1", "e > 1 AND f > 1").replace("'OLD'", "NULL")
    assert new == expected


def test_a_new_score_is_written_once_with_a_line_for_each_item(kbref):
    sql = "CASE\n  WHEN a > 1 THEN 'p'\n  ELSE 'q'\nEND"
    score = "p_score := cases(b > 2: 3, b > 1: 1) + cases(c: 2).\n"
    assert revised(sql, "p :- a > 1.", f"{score}p :- a > 1.\np :- p_score >= 4.").splitlines()[2:6] == [
        "  WHEN ( /* p_score */",
        "        CASE WHEN b > 2 THEN 3 WHEN b > 1 THEN 1 ELSE 0 END",
        "      + CASE WHEN c THEN 2 ELSE 0 END",
        "  ) >= 4 THEN 'p'",
    ]
    with pytest.raises(InputError, match="cannot hold"):
        revised(sql, "p :- a > 1.", f"{score}p :- a > 1, p_score >= 2.")


def test_a_sum_without_an_alias_changes_among_the_reasons_too_and_is_not_copied(kbref):
    total = " + ".join(f"CASE WHEN {name} > 1 THEN 1 ELSE 0 END" for name in "abcd")
    case = f"CASE WHEN {total} > 2 THEN '{{}}' WHEN e > 1 THEN '{{}}' END"
    sql = f"SELECT {case.format('p', 'q')} AS y, {case.format('P1', 'Q1')} AS rule_id FROM t"
    assert revised(sql, "b > 1", "b > 5") == sql.replace("b > 1", "b > 5")
    with pytest.raises(InputError, match="cannot hold"):
        revised(sql, "e > 1", "e > 1, score > 1")


def test_the_page_quotes_the_comment_on_a_line_of_a_where_clause(kbref):
    sql = "SELECT * FROM t\nWHERE (a > 1 AND k = '--x') -- large ones\n   OR b > 1"
    kbref.run(
        "diff", kbref.write("a.sql", sql), kbref.write("b.sql", sql.replace("a > 1", "a > 2")), "--report", "p.html"
    )
    assert "(line 2, “large ones”)" in Path("p.html").read_text(encoding="utf-8")


def test_an_update_in_a_transaction_keeps_its_reasons_in_step(kbref):
    sql = "BEGIN; UPDATE t SET y = CASE a WHEN 'u' THEN 1 ELSE 0 END, reason = CASE a WHEN 'u' THEN 'U1' END; COMMIT;"
    assert revised(sql, "a = u", "a = u, b > 1") == sql.replace("a WHEN 'u'", "WHEN a = 'u' AND b > 1")


def test_a_score_of_named_items_keeps_its_name_and_shows_them_on_its_card(kbref):
    item = "CASE WHEN a > 1 THEN 2 WHEN a IS NULL THEN NULL ELSE 0 END"
    kbref.write("s.sql", f"WITH i AS (SELECT {item} AS liver FROM t) SELECT COALESCE(liver, 0) + b AS sofa FROM i")
    kbref.write("d.csv", "a,b,y\n" + "2,1,yes\n0,0,no\n,1,no\n" * 5)
    out = kbref.run("eval", "s.sql", "d.csv", "--target", "y", "--risk", "yes").stdout
    assert "a > 1" in out and "coalesce" not in out
    assert Theory.load("s.sql", risk="yes").rules.scores == {"yes": "sofa"}


def test_from_python_and_with_no_edit(kbref, payments):
    theory = pickle.loads(pickle.dumps(Theory.load("p.sql", rule="decision")))
    RuleRefiner(theory, max_edits=0).fit(payments.drop(columns="y"), payments.y).theory_.save("same.sql")
    assert Path("same.sql").read_bytes() == MODEL.encode()
    limits = {"only_edits": "drop_condition"}
    RuleRefiner(theory, limits=limits).fit(payments.drop(columns="y"), payments.y).theory_.save("new.sql")
    assert "p.age" not in Path("new.sql").read_text()


ALIGNED = """CASE
  WHEN a > 1.50 AND kind IN ('x', 'y') THEN 'p'  -- P1
  WHEN b BETWEEN 1 AND 5               THEN 'q'  -- Q1
  WHEN c != 2                          THEN 'q'
END"""
SCORE = """SELECT CASE WHEN a > 2 THEN 2
            WHEN a > 1 THEN 1 ELSE 0 END
     + IF(b, 3, 0)  -- frail
     - 0.5 * c AS points
FROM t ORDER BY 1"""
NESTED = "CASE WHEN a > 1 THEN CASE WHEN b > 1 THEN 'p' ELSE 'q' END ELSE 'r' END"
WINDOW = "SELECT CASE WHEN SUM(a) OVER (PARTITION BY id) > 9 AND id IN (SELECT id FROM u) THEN 1 END AS y FROM t"


@pytest.mark.parametrize(
    ("sql", "swaps", "old", "new"),
    [
        (
            ALIGNED,
            ("a > 1.5", "a > 2", "(x, y)", "(x, z)"),
            "1.50 AND kind IN ('x', 'y')",
            "2.00 AND kind IN ('x', 'z')",
        ),
        (ALIGNED, ("b <= 5", "b <= 7"), "1 AND 5", "1 AND 7"),
        (ALIGNED, ("b <= 5", "b <= 5, c != 3"), "5           ", "5 AND c != 3"),
        (
            ALIGNED,
            ("c != 2.", "c != 2.\nq :- d < 0."),
            "'q'\n",
            "'q'\n  WHEN d < 0                           THEN 'q'\n",
        ),
        (ALIGNED, ("q :- c != 2.", ""), "\n  WHEN c != 2                          THEN 'q'", ""),
        (
            ALIGNED,
            ("q :- b >= 1, b <= 5.", ""),
            "WHEN b BETWEEN 1 AND 5               THEN 'q'",
            "/* Dropped: WHEN b BETWEEN 1 AND 5 THEN 'q' */",
        ),
        (SCORE, ("a > 1: 1", "a > 1: 1, a > 0: 0.5"), "THEN 1 ", "THEN 1\n            WHEN a > 0 THEN 0.5 "),
        (SCORE, ("b: 3", "b: 4"), "b, 3", "b, 4"),
        (SCORE, ("0.5 * c", "0.5 * c + cases(d > 1: 2)"), "* c ", "* c\n     + CASE WHEN d > 1 THEN 2 ELSE 0 END "),
        ("SELECT 1 AS one, CASE WHEN a > 1 THEN 'p' END AS y FROM t", ("a > 1", "a > 2"), "a > 1", "a > 2"),
        ("SELECT a + 2 * b AS y FROM t", (" + 2 * b", ""), " + 2 * b", ""),
        (NESTED, ("a > 1", "a > 3"), "a > 1", "a > 3"),
        (WINDOW, ("> 9", "> 12"), "> 9", "> 12"),
        ("where a>1 or b>1", ("b > 1", "b > 1, not flag"), "b>1", "(b>1 and not flag)"),
        ("where (a>1 or b>1) and c>1", ("c > 1", "c > 1, order > 2"), "c>1", 'c>1 and "order">2'),
        ("x > DATE '2024-03-01'", ('"2024-03-01 00:00"', "2024-04-09"), "> DATE '2024-03-01'", ">= DATE '2024-04-10'"),
        ("UPPER(code) LIKE 'E%'", ('"E%"', '"E%", code != e1'), "'E%'", "'E%' AND UPPER(code) <> 'E1'"),
        ("CASE k WHEN 'x' THEN 1 END", ("k = x.", "k = x.\nis_1 :- k = y."), "1 END", "1 WHEN 'y' THEN 1 END"),
        ("k = 'X' OR LOWER(k) IN ('x', 'y')", ("(X, y)", "(X, z)"), "'y'", "'z'"),
        ("CASE k WHEN 'x' THEN 1 END", ("k = x.", "k = x, a > 1."), "k WHEN 'x'", "WHEN k = 'x' AND a > 1"),
        ("a > 1 AND b", ("a > 1, b", "2 of (a > 1, b, 2: c)"), "a > 1 AND b", None),
        (
            "SELECT CASE WHEN a > 1 THEN 'p' END AS y FROM t GROUP BY CASE WHEN a > 1 THEN 'p' END",
            ("a > 1", "a > 2"),
            "a > 1",
            "a > 2",
        ),
        (
            "WITH s AS (SELECT a > 1 AS big, b AS c FROM t) SELECT * FROM s WHERE big",
            ("a > 1", "a > 2"),
            "a > 1",
            "a > 2",
        ),
        (
            "WITH s AS (SELECT a, b AS c FROM t) SELECT * FROM s WHERE a",
            (":- a.", ":- a, b > 1."),
            "WHERE a",
            "WHERE a AND c > 1",
        ),
        (
            "SELECT TOP 5 [id], CASE WHEN t.a > 1 THEN 1 END AS y FROM #t WITH (NOLOCK)",
            ("a > 1", "a > 2"),
            "a > 1",
            "a > 2",
        ),
    ],
    ids=lambda part: part[:20] if isinstance(part, str) else None,
)
def test_only_the_edit_changes(kbref, sql, swaps, old, new):
    counted = "\n    + ".join(
        f"CASE WHEN {test} THEN {at // 2 + 1} ELSE 0 END" for at, test in enumerate(["a > 1", *"bc"])
    )
    assert revised(sql, *swaps) == sql.replace(old, f"({counted}) >= 2" if new is None else new)


@pytest.mark.parametrize(
    ("sql", "swaps"),
    [
        (NESTED, ("q :- high_a.", "q :- high_a, c.")),
        (NESTED, ("p :- high_a, b", "p :- b")),
        ("WITH s AS (SELECT a FROM t) SELECT * FROM s WHERE a > 1", ("a > 1", "a > 1, b > 1")),
        ("SELECT CASE WHEN MAX(a) > 1 THEN 1 END AS y FROM t GROUP BY id", ("max_a > 1", "max_a > 1, a > 0")),
        ("a > 1", ("matches :-", "matches ::-")),
    ],
)
def test_an_edit_that_sql_cannot_hold_is_refused_by_name(kbref, sql, swaps):
    with pytest.raises(InputError, match=r"in\.sql cannot be patched faithfully.*cannot hold the edit"):
        revised(sql, *swaps)


def test_the_search_keeps_to_the_columns_that_reach_the_case(kbref, payments):
    sql = "WITH s AS (SELECT amount FROM t)\nSELECT CASE WHEN amount > 800 THEN 'block' ELSE 'ok' END AS y FROM s"
    payments[payments.y != "review"].to_csv("d.csv", index=False)
    assert kbref.json("refine", kbref.write("p.sql", sql), "d.csv", "-o", "r.sql", *ONLY_SEARCH)["new_columns"] == []
    assert Theory.load("r.sql").rules.columns == ("amount",)


def test_the_query_is_followed_through_jinja_and_typed_answers(kbref):
    sql = """with s as (select a + 1 as b from t {% if x %}) {% else %} where c) {% endif %}
    select case when b > 1 then cast('p' as {{ dbt.type_string() }}) when d then cast(2 as int)
                else cast(null as varchar) end as y from s"""
    rules = Theory.load(kbref.write("in.sql", sql)).rules
    assert (set(rules.columns), rules.labels) == ({"a", "d"}, ("p", "2", "NULL"))


def test_a_score_is_revised_where_the_query_computes_it(kbref, payments):
    item = "CASE WHEN amount > 800 THEN 2 ELSE 0 END"
    sql = f"WITH s AS (SELECT amount, {item} AS big FROM t)\nSELECT 2 * big AS points FROM s"
    payments.assign(y=payments.amount > 400).to_csv("d.csv", index=False)
    arguments = ("refine", kbref.write("p.sql", sql), "d.csv", "--target", "y", "-o", "r.sql")
    assert "say --risk LABEL" in kbref.error(*arguments)
    kbref.run(*arguments, "--risk", "True", "--only-edits", "move_threshold")
    assert Path("r.sql").read_text() == sql.replace("800", "400")


def test_a_case_that_jinja_shapes_is_refused(kbref):
    sql = "select case {% if strict %} when a > 1 then 1 {% endif %} when b then 2 end as y from t"
    assert "depends on {% if strict %}" in kbref.error("check", kbref.write("in.sql", sql))


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("a :- x, b. b :- y. b :- z.", "c :- y, x. c :- x, z.", True),
        ("a :- 2 of (x, y, z).", "a :- x, y. a :- x, z. a :- z, y.", True),
        ("a :- x > 1, x > 2, k in (p, q).", "a :- x > 2, k = p. a :- x > 2, k = q.", True),
        ("a :- x > 1.", "a :- x >= 1.", False),
        ("a :- true.", "a :- x > 1. a :- x <= 1.", False),
        ("a :- not 2 of (x, y, z).", "a :- cases(x: 1) + cases(y: 1) + cases(z: 1) < 2.", False),
        (":- class(p, a). :- class(q, b). a :- x. b :- y.", ":- class(q, b). :- class(p, a). a :- x. b :- y.", False),
    ],
)
def test_meanings_are_compared_on_every_row_with_its_missing_cells(first, second, is_same):
    assert same_answers(Theory.parse(first).rules, Theory.parse(second).rules) == is_same
