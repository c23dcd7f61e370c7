"""An owner's decision table is imported with its meaning, or refused by name."""

import csv
import random
import zipfile
from contextlib import suppress

import openpyxl
import pytest

from kbref import InputError, Theory

pytestmark = pytest.mark.filterwarnings("ignore::kbref.InputWarning")

WEIGHTS = [0, 2, 4.5, 5, 6, 8, 10, 11]
STATES = ["Shipped", "Not Shipped", "not started", "started", "other", "5 kg", "a/b", "gold"]
ROWS = {"weight": [weight for weight in WEIGHTS for _ in STATES], "state": STATES * len(WEIGHTS)}
# What people write, with what they mean by it. The first of each pair of lists must be imported.
CLEAR = {
    "weight": [
        ("< 5|<5|under 5|Less than 5|below 5|not(>= 5)|not >= 5", lambda x: x < 5),
        (">= 5|[5..inf)|>= abs(-5)|=> 5|≥5|at least 5|5 or more|5 and over|>= $5", lambda x: x >= 5),
        ("[5..10]|5..10|between 5 and 10|>= 5 and <= 10|at least 5 and at most 10", lambda x: 5 <= x <= 10),
        ("(5..10]|]5..10]|> 5 AND ≤ 10", lambda x: 5 < x <= 10),
        ("< 2, > 8|not([2..8])|under 2, over 8", lambda x: x < 2 or x > 8),
        ("2, [6..8]|2, 6, 8", lambda x: x in (2, 6, 8)),
        ("5|= 5|== 5|5.0", lambda x: x == 5),
        ("!= 5|<> 5|not 5|not(5)", lambda x: x != 5),
        ("|-|*|any|ANY|\u2014", lambda x: True),
    ],
    "state": [
        ('Shipped|"Shipped"|\u201cShipped\u201d|= Shipped', lambda x: x == "Shipped"),
        ('"Not Shipped"', lambda x: x == "Not Shipped"),
        ('not Shipped|!= Shipped|not(Shipped)|not "Shipped"', lambda x: x != "Shipped"),
        ('not(gold, started)|not("gold","started")', lambda x: x not in ("gold", "started")),
        ('gold, "5 kg"|gold,"5 kg"', lambda x: x in ("gold", "5 kg")),
        ("|-|any", lambda x: True),
    ],
}
UNCLEAR = {
    "weight": [
        ("5-10|5 - 10|5 to 10|5\u201310|from 5 to 10|>= 5, <= 10|5 <= x <= 10|5 kg - 10 kg", lambda x: 5 <= x <= 10),
        ("5+|min 5|from 5|ab 5|>= 5 kg|>= 5kg|5 kg or more|>= 5%|5 and up", lambda x: x >= 5),
        ("up to 5|max. 5|5 max|bis 5|not more than 5|<= 5,0", lambda x: x <= 5),
        ("2; 6|2 or 6|2/6|2,6|2\n6|in (2, 6)", lambda x: x in (2, 6)),
        ("n/a|N/A|all|?|doesn't matter|any weight", lambda x: True),
    ],
    "state": [
        *((state, lambda x, state=state: x == state) for state in STATES),
        ("except gold|all but gold|!gold|other than gold|not gold|NOT gold|is not gold", lambda x: x != "gold"),
        ("gold or started|gold/started|gold; started|['gold', 'started']", lambda x: x in ("gold", "started")),
        ("contains Ship|*Shipped|%Shipped|ends with Shipped", lambda x: "Ship" in x),
    ],
}


def write(rows, name="table.csv"):
    if name.endswith(".xlsx"):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(name)
    else:
        with open(name, "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
    return name


def random_table(rng, cells):
    """Rows of text, and the answers that a reader of them gives."""
    rules = []
    while len(rules) < 3:
        chosen = [rng.choice(cells[name]) for name in ROWS]
        tests = [test for _, test in chosen]
        is_new = tests not in [earlier for _, earlier, _ in rules]
        if is_new and not all(all(map(test, column)) for test, column in zip(tests, ROWS.values(), strict=True)):
            rules.append(([rng.choice(texts.split("|")) for texts, _ in chosen], tests, f"box{len(rules)}"))
    answers = [
        next((box for _, (heavy, state), box in rules if heavy(row[0]) and state(row[1])), "crate")
        for row in zip(*ROWS.values(), strict=True)
    ]
    rows = [[*ROWS, "box"], *([*texts, box] for texts, _, box in rules), [rng.choice(["-", "otherwise"]), "", "crate"]]
    if rng.random() < 0.5:
        rows = [[*row, fee] for row, fee in zip(rows, ["fee", 3, 7, 7, 9], strict=True)]
    if rng.random() < 0.5:
        at, notes = rng.randrange(4), [rng.choice(["Notes", "comment"]), "legal", "", "see the memo, p. 3", ""]
        rows = [[*row[:at], note, *row[at:]] for row, note in zip(rows, notes, strict=True)]
    if rng.random() < 0.5:
        rows = [[at or rng.choice(["#", "Rule", "id", "F"]), *row] for at, row in enumerate(rows)]
    return rows, answers


def test_random_tables_give_the_answers_of_a_direct_reading(kbref):
    for seed in range(120):
        rows, answers = random_table(random.Random(seed), CLEAR)
        assert Theory.from_table(write(rows), "box").predict(ROWS).tolist() == answers, rows


@pytest.mark.parametrize("column", UNCLEAR)
def test_an_unclear_cell_is_right_or_refused_by_name(kbref, column):
    for texts, test in UNCLEAR[column]:
        for text in texts.split("|"):
            try:
                theory = Theory.from_table(write([[column, "box"], [text, "a"], ["-", "b"]]))
            except InputError as error:
                assert f"table.csv:2: {text!r} under {column!r}" in str(error)
            else:
                assert theory.predict(ROWS).tolist() == ["a" if test(cell) else "b" for cell in ROWS[column]], text


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("weight,box,fee\n< 5,small,3\n>= 5,large,7", "give --conditions weight,box; if not, --conditions weight"),
        ("weight,box,reason\n< 5,small,light\n-,large,heavy", "'box' may be a condition"),
        ("situation,weight,fee\nlight,< 5,3\nheavy,-,7", "'situation' may be a condition"),
        ("weight,note,fee\n< 5,A,3\n< 5,B,7", "'note' may be a condition"),
        ("weight,credit note,fee\n< 5,yes,3\n-,-,7", "'credit note' may be a condition"),
        ("R,weight,fee\n1,< 5,3\n2,< 9,7", "'R' cannot be imported"),
        ("Hit policy: Collect\n\nweight,fee\n< 5,3\n< 9,7", "'Collect' cannot be imported"),
        ("IF,THEN\n< 5,3\n>= 5,7", "one row of headers"),
        ("min_weight,max_weight,fee\n0,5,3\n5,-,7\n-,-,9", "may be a bound"),
        ("weight > 5,fee\nY,3\nN,7", "must name a column"),
        ("test,Rule 1,Rule 2\nheavy,Y,N\nfee,3,7", "a rule in each column"),
        ("weight,fee\n< 5,3\nheavy,7", "among comparisons"),
        ("member,fee\nX,3\n,7", "a tick"),
        ("weight,fee\n[9..5],3", "no value lies"),
        ("weight,zone,fee\n< 5,north,3\notherwise,south,7\n-,-,9", "'otherwise' under 'weight'"),
        ("day,fee\n> 01/02/2024,3", "a date as 2024-01-31"),
        ("weight;fee\n> 1.000;3\n-;7", "--decimal"),
        ("zone,weight,fee\nnorth,< 5,1\n,>= 5,2\nsouth,< 5,3\n,>= 5,4", "table.csv:5: this row can never answer"),
        ("box,weight\nsmall,< 5\nlarge,-", "name the answers with --target"),
        ("day,fee\n> 2024-03-01,3\n45322,7", "stands among dates"),
        ("state,fee\nMissing,3\n-,7", "write `missing`"),
        ("weight,fee\n< 5,#REF!", "an answer is a constant"),
    ],
)
def test_a_table_of_another_form_is_refused(kbref, text, named):
    assert named in kbref.error("import", kbref.write("table.csv", text))


def test_columns_named_like_rules_are_conditions_beside_an_answer(kbref):
    text = kbref.run("import", kbref.write("table.csv", "r1,r2,grade\n> 1,> abs(r1),a\n,,b")).stdout
    assert text.endswith("a :- r1 > 1, r2 > abs(r1).\n")


def test_a_long_sum_is_imported():
    theory = Theory.from_sql(" + ".join(["x - 1"] * 600) + " > 0")
    assert theory.predict({"x": [1, 2]}).tolist() == [False, True]


def test_columns_behind_the_answer(kbref):
    kbref.write("outputs.csv", "weight,box,fee,notes\n< 5,small,3,fits a locker\n>= 5,large,7,needs a van")
    result = kbref.run("import", "outputs.csv", "--target", "box")
    assert result.stdout.endswith("small :- weight < 5.  % fits a locker\nlarge :- weight >= 5.  % needs a van\n")
    assert "left out 'fee', 'notes'" in result.stderr
    kbref.write("late.csv", "weight,box,zone\n< 5,small,north\n-,large,-")
    assert "'zone' may be a condition" in kbref.error("import", "late.csv", "--target", "box")
    result = kbref.run("import", "late.csv", "--target", "box", "--conditions", "weight,zone")
    assert result.stdout.endswith("small :- weight < 5, zone = north.\n")


def test_the_decimal_mark_holds_for_text_and_not_for_stored_numbers(kbref):
    rows = [["x", "size"], ["> 1.000", "a"], ["[1,5..2,25]", "b"], [1.125, "c"], ["0,5, 3", "d"], ["-", "e"]]
    theory = Theory.from_table(write(rows, "table.xlsx"), decimal=",")
    assert theory.predict({"x": [1001, 999, 2.25, 1.125, 0.5, 3]}).tolist() == list("aebcdd")


@pytest.mark.parametrize(("cell", "named"), [("#REF!", "spreadsheet's error"), ('=">"&F1', "no stored value")])
def test_a_cell_that_a_workbook_could_not_work_out_is_refused(kbref, cell, named):
    table = write([["x", "y", "size"], [cell, "> 1", "a"], ["-", "-", "b"]], "table.xlsx")
    assert "table.xlsx:2: " in (message := kbref.error("import", table)) and named in message


def write_ods(*rows):
    """A cell is its text, or its XML."""
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    cells = ["".join(text if text[0] == "<" else cell.format(text) for text in row) for row in rows]
    spaces = (f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))
    with zipfile.ZipFile("table.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {" ".join(spaces)}><office:body><office:spreadsheet><table:table table:name="a">'
            + "".join(f"<table:table-row>{row}</table:table-row>" for row in cells)
            + "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    return "table.ods"


def test_an_opendocument_table(kbref):
    north = '<table:table-cell table:number-rows-spanned="2" office:value-type="string"><text:p>north</text:p>'
    head = [["zone", "x", "box"], [north + "</table:table-cell>", "over 5", "a"]]
    text = kbref.run("import", write_ods(*head, ["<table:covered-table-cell/>", "over 1", "b"])).stdout
    assert text.endswith("a :- zone = north, x > 5.\nb :- zone = north, x > 1.\n")
    formula = '<table:table-cell table:formula="of:=[.F1]"/>'
    assert "table.ods:3: column 2 holds a formula" in kbref.error("import", write_ods(*head, ["-", formula, "b"]))


def test_an_export_keeps_its_bare_words_and_takes_notes(kbref):
    table = "(concept),notes,id,state,(answer),comment\nlate,other,1,not started,,agreed in May\n"
    text = kbref.run("import", kbref.write("table.csv", table)).stdout
    assert text.endswith("late :- notes = other, id = 1, state != started.\n")


def test_no_cell_ends_in_a_traceback(kbref):
    rng = random.Random(0)
    pieces = [*"<>=!()[],\"'-.5a#$%\n ", "not ", " and ", "..", "2024-02-30", "1e999", "²", "missing", "or more"]
    for _ in range(400):
        cells = ["".join(rng.choices(pieces, k=rng.randint(0, 4))) for _ in range(3)]
        with suppress(InputError):
            assert Theory.from_table(write([["x", cells[2] or "y"], [cells[0], "a"], ["> 1", cells[1]]])).rules.rules
