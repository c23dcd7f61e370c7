"""DMN files, sheets in DMN's notation, Drools' sheets, and what other tools write in a cell."""

import random
from contextlib import suppress

import openpyxl
import pandas as pd
import pytest
from openpyxl.styles import Border, Side

from kbref import InputError, Theory
from tests.random_tables import dmn, drools, in_notation

pytestmark = pytest.mark.filterwarnings("ignore::kbref.InputWarning")


def answers(name, rows, **options):
    return Theory.from_table(name, **options).predict(rows).tolist()


@pytest.mark.parametrize(
    ("cell", "values", "accepted"),
    [
        ("]2..5[, 9", [2, 3, 5, 9], "-x-x"),
        ("? > 2 and ? < 5", [2, 3, 5, None], "-x--"),
        ('not("a")', ["a", "b", None], "-xx"),
        ('not("a", null)', ["a", "b", None], "-x-"),
        ("not(< 5)", [4, 5, None], "-x-"),
        ('not in("a", "b")', ["a", "c"], "-x"),
        (r'"say \"hi\", then"', ['say "hi", then', "then"], "x-"),
        ('[date("2024-01-01")..date("2024-01-31")]', ["2024-01-31 12:00", "2024-02-01"], "x-"),
        ('starts with(?, "E1")', ["E11", "XE1"], "x-"),
        ("null", [1, None], "-x"),
        ("<= -1.5", [-2, -1], "x-"),
    ],
)
def test_a_unary_test(kbref, cell, values, accepted):
    name = kbref.write("t.dmn", dmn([[cell, "x"], ["-", "no"]], "FIRST", ["Monthly income"]))
    assert answers(name, {"Monthly income": values}) == [mark.replace("-", "no") for mark in accepted]


@pytest.mark.parametrize(
    ("policy", "rows", "named"),
    [
        ("COLLECT", [["< 5", "a"]], "t.dmn:4: the hit policy 'collect' gives a list"),
        ("RULE_ORDER", [["< 5", "a"]], "'rule order' gives a list"),
        ("UNIQUE", [["<= 5", "a"], [">= 5", "b"]], "t.dmn:8: this row and that of line 7 can hold together"),
        ("PRIORITY", [["< 5", "other"]], "'other' has no priority"),
        ("COLLECT SUM", [["< 5", "a"]], "each answer must be a number"),
        ("COLLECT COUNT", [["< 5", "a"], ["< 9", "a"]], "engines differ"),
        ("FIRST", [["gold", "a"]], "t.dmn:7: 'gold' under 'x': the file has no variable 'gold'"),
        ("FIRST", [['> duration("P1D")', "a"]], "no function like this duration"),
        ("FIRST", [["< 5", "if x then 1 else 2"]], "cannot read 'if'"),
    ],
)
def test_what_has_no_single_answer_is_refused_by_name(kbref, policy, rows, named):
    assert named in kbref.error("import", kbref.write("t.dmn", dmn(rows, policy, ["x"])))


def test_entities_are_never_read(kbref):
    kbref.write("other.txt", "< 5")
    text = dmn([["CELL", "a"]], "FIRST", ["x"]).replace("CELL", "&e;")
    text = text.replace("<definitions", '<!DOCTYPE d [<!ENTITY e SYSTEM "other.txt">]><definitions')
    assert "t.dmn:2: remove the DOCTYPE" in kbref.error("import", kbref.write("t.dmn", text))
    assert "t.dmn:1: this is not XML" in kbref.error("import", kbref.write("t.dmn", "x,box"))


def decision(name, needs, *table):
    inner = dmn(*table).partition("<decisionTable")[2].partition("</decision>")[0].replace('"box"', f'"{name}"')
    links = "".join(
        f'<informationRequirement><requiredDecision href="#{one}"/></informationRequirement>' for one in needs
    )
    return f'<decision id="{name}" name="{name}">{links}<decisionTable{inner}</decision>'


def test_a_decision_reads_those_that_it_requires(kbref):
    points = decision("points", [], [["< 30", "-", "2"], ["-", "> 5", "3"]], "COLLECT SUM", ["age", "debt"])
    band = decision("band", ["points"], [[">= 5", "bad"], [">= 2", "fair"], ["-", "good"]], "FIRST", ["points"])
    offer = decision("offer", ["band"], [['not("bad")', "> 1", "loan"], ["-", "-", "none"]], "FIRST", ["band", "debt"])
    name = kbref.write("t.dmn", f"<definitions>{offer}{band}{points}</definitions>")
    rows = {"age": [20, 20, 50], "debt": [9, 2, 0]}
    assert answers(name, rows) == ["none", "loan", "none"]
    assert answers(name, rows, rule="band") == ["bad", "fair", "good"]
    assert answers(name, rows, rule="points") == [5, 2, 0]
    assert Theory.from_table(name, "paid", rule="points", risk="no").rules.scores == {"no": "points"}
    other = decision("other", [], [["< 1", "a"]], "FIRST", ["age"])
    message = kbref.error("import", kbref.write("t.dmn", f"<definitions>{points}{other}</definitions>"))
    assert "choose with --rule among 'points', 'other'" in message


@pytest.mark.parametrize("is_turned", [False, True])
def test_a_sheet_in_dmn_notation_with_priorities(kbref, is_turned):
    rows = [["<10", "-", "small"], ["<5", "north,south", "tiny"], ["-", "-", "large"]]
    allowed = [None, "north,south,east", "tiny,small,large"]
    name = in_notation("t.xlsx", "P", ["Weight", "Zone", "Box"], rows, is_turned, allowed)
    assert answers(name, {"Weight": [2, 2, 20], "Zone": ["north", "east", "north"]}) == ["tiny", "small", "large"]


def test_drools_gives_the_last_word_to_the_last_row_that_fires(kbref):
    rows, parcels = [[0, 9, "", "small"], [5, "", "north", "large"]], {"weight": [2, 6], "zone": ["north"] * 2}
    assert "does not say which wins" in kbref.error("import", kbref.write("t.csv", drools([], rows)))
    assert answers(kbref.write("t.csv", drools(["Sequential,true"], rows)), parcels) == ["small", "large"]
    grouped = drools(["Sequential,true"], [[*row, "one"] for row in rows]).replace("ACTION", "ACTION,ACTIVATION-GROUP")
    assert answers(kbref.write("t.csv", grouped), parcels) == ["small", "small"]
    added = drools([], [[*row[:3], 2] for row in rows], "p.setFee(p.getFee() + $param);")
    assert answers(kbref.write("t.csv", added), parcels) == [2, 4]
    assert "must set one field" in kbref.error("import", kbref.write("t.csv", drools([], rows, "log($param);")))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["== 0", "> 10_000", "$ > 5 and $ <= 7", "[1, 2, 3]", "== null"], [0, 10_001, 7, 2, None]),
        (["['a', 'b']", "in ['c']", "not in ['a', 'b', 'c']"], ["b", "c", "d"]),
        (["(-inf, 2.50)", "[2.50, 7.00)", "[7.00, inf)", "Missing"], [2, 2.5, 7, None]),
        (["['a' 'b']", "['c']"], ["b", "c"]),
        (["< 1 or > 9", "(1,5]"], [10, 5]),
        (list(map(str, pd.cut([1, 5], [1, 3, 5], include_lowest=True))), [1, 5]),
    ],
)
def test_cells_as_gorules_pandas_and_optbinning_write_them(kbref, cells, values):
    name = kbref.write("t.csv", "x,bin\n" + "".join(f'"{cell}",{at}\n' for at, cell in enumerate(cells)))
    assert answers(name, {"x": values}) == list(map(str, range(len(cells))))


def test_two_numbers_in_brackets_may_be_a_list_or_a_range(kbref):
    assert "t.csv:2: '[1, 5]' under 'x'" in kbref.error("import", kbref.write("t.csv", 'x,bin\n"[1, 5]",a\n-,b'))


def test_a_priority_may_come_from_the_type_of_the_decision(kbref):
    text = dmn([["-", "low"], ["< 5", "high"]], "PRIORITY", ["x"], values="")
    kind = '<itemDefinition name="t"><allowedValues><text>"high","low"</text></allowedValues></itemDefinition>'
    text = text.replace("<decision ", f"{kind}<decision ").replace("<decisionTable", '<decisionTable typeRef="t"')
    assert answers(kbref.write("t.dmn", text), {"x": [1, 9]}) == ["high", "low"]


def test_roles_above_the_headers_and_ids(kbref):
    name = kbref.write("t.csv", "Note,IF,THEN,THEN\nRule ID,weight,box,fee\nW1,< 5,small,3\nW2,>= 5,large,7\n")
    assert "choose with --rule among 'box', 'fee'" in kbref.error("import", name)
    assert "[W2] large :- weight >= 5." in kbref.run("import", name, "--rule", "box").stdout
    name = kbref.write("t.csv", ",Conditions,,Outputs,\nRule,zone,weight,box,fee\nA,north,< 5,small,3\nB,-,-,large,7\n")
    assert answers(name, {"zone": ["north"], "weight": [2]}, rule="fee") == [3]
    name = kbref.write("t.csv", "#,weight,box,reason code\n1,< 5,small,LIGHT\n2,< 9,mid,FITS\n3,-,large,\n")
    assert [rule.id for rule in Theory.from_table(name).rules.rules] == ["LIGHT", "FITS"]


def test_a_grade_below_a_double_line_is_no_hit_policy(kbref):
    book = openpyxl.Workbook()
    for row in [["grade", "band"], ["A", 3], ["B", 2], ["F", 1]]:
        book.active.append(row)
    book.active["A1"].border = book.active["A4"].border = Border(bottom=Side("double"), right=Side("double"))
    book.save("t.xlsx")
    assert answers("t.xlsx", {"grade": ["F", "A"]}) == ["1", "3"]


def test_a_column_named_a_is_no_hit_policy_beside_b(kbref):
    name = kbref.write("t.csv", "A,B,box\n1,> 5,small\n2,> 5,large")
    assert "large :- A = 2, B > 5." in kbref.run("import", name).stdout


def test_no_text_ends_in_a_traceback(kbref, tries=60):
    rng = random.Random(0)
    pieces = [*"<>=!()[],\"'-.5a?$*/;_X ", "not", " and ", "..", " in ", "null", "true", "date(", "1e999", "\\+", "->"]
    pieces += [" is ", "=<", "b(X)", "member(", "$1", "\\", "0"]
    for _ in range(tries):
        first, second = ("".join(rng.choices(pieces, k=rng.randint(0, 5))) for _ in range(2))
        template = drools([], [[1, 2, "", "a"]]).replace("weight <", '"' + first.replace('"', '""') + '"')
        files = [("t.dmn", dmn([[first, "a"]], "FIRST", ["x"])), ("t.dmn", dmn([["5", "a"]], "ANY", [first]))]
        files += [("t.dmn", dmn([["> 1", first]], "FIRST", ["x"])), ("t.csv", template)]
        for name, text in [*files, ("r.pl", f"h :- {first}."), ("r.pl", f"h :- b(X), {first} = {second}.")]:
            with suppress(InputError):
                assert Theory.load(kbref.write(name, text)).text
