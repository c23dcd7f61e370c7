"""Decision tables and DMN files come back with only the edits changed, and mean what the revised rules do."""

import csv
import io
import random
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.styles import PatternFill
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.table import Table

from kbref import InputError, Theory
from kbref.diff import diff
from kbref.formats.native import load, with_native_edits
from kbref.logic.edits import apply_edits
from kbref.logic.values import Addend, Branch, Cases, Definition, addends, sum_of
from kbref.syntax.native import Reading
from kbref.syntax.printer import format_rules
from tests.random_tables import (
    FRAME,
    HEADERS,
    dmn,
    drools,
    edited,
    in_notation,
    random_condition,
    random_edits,
    random_rows,
    run_dmn,
)

pytestmark = pytest.mark.filterwarnings("ignore::kbref.InputWarning")


def revised_at_random(rng, name, edits_of=random_edits):
    """The patched file, and the answers that it must give."""
    given = load(name, Reading())
    edits = list(filter(given.native.holds, edits_of(rng, given.rules)))
    answers = Theory.parse(format_rules(apply_edits(given.rules, edits))).predict(FRAME).tolist()
    return with_native_edits(given.native, given.rules, edits, given.rules), answers, len(edits)


@pytest.mark.parametrize("policy", ["FIRST", "UNIQUE", "ANY", "PRIORITY", "COLLECT MAX"])
def test_a_random_dmn_table_answers_as_the_standard_says_before_and_after_edits(kbref, policy):
    made = 0
    for rng in map(random.Random, range(7)):
        rows = random_rows(rng, is_disjoint=policy in ("UNIQUE", "ANY"))
        rows = [[*cells, str(len(label) + ord(label[0])) if "MAX" in policy else label] for *cells, label in rows]
        text = dmn(rows, policy)
        assert Theory.from_table(kbref.write("t.dmn", text)).predict(FRAME).tolist() == run_dmn(text)
        patched, answers, edits = revised_at_random(rng, "t.dmn")
        assert run_dmn(patched.content.decode()) == answers
        ids = re.findall(r' id="(.*?)"', patched.text)
        assert len(ids) == len(set(ids)) and "<!-- agreed in May -->" in patched.text
        made += edits
    assert made > 7


def test_a_random_sum_keeps_its_totals(kbref):
    def edits_of(rng, rules):
        terms, new = addends(rules.values[0].expression), random_condition(rng)
        (first,), (second,) = (term.expression.branches for term in terms[:2])
        terms[0] = Addend("+", Cases((Branch(first.condition, replace(first.value, value=-2.0)),)))
        terms[rng.randrange(1, 4)] = Addend(rng.choice("+-"), Cases((Branch(new, second.value),)))
        return diff(rules, rules.with_values({"box": Definition("box", sum_of(terms))}))

    for rng in map(random.Random, range(6)):
        text = dmn([[*cells, str(at)] for at, (*cells, _) in enumerate(random_rows(rng, False), 1)], "COLLECT SUM")
        assert Theory.from_table(kbref.write("t.dmn", text)).predict(FRAME).tolist() == run_dmn(text)
        patched, totals, edits = revised_at_random(rng, "t.dmn", edits_of)
        assert edits and run_dmn(patched.content.decode()) == totals


@pytest.mark.parametrize("kind", ["csv", "rows", "columns", "drools"])
def test_a_random_sheet_read_again_gives_the_revised_answers(kbref, kind):
    made = 0
    for seed in range(6):
        rng = random.Random(seed)
        rows, name = random_rows(rng, is_disjoint=seed % 2), "t.csv" if kind in ("csv", "drools") else "t.xlsx"
        if kind == "csv":
            lines = [["FU"[seed % 2], *HEADERS, "box"], *([at, *row] for at, row in enumerate(rows, 1))]
            csv.writer(text := io.StringIO(), delimiter=",;\t"[seed % 3]).writerows([*lines, [9, "-", "-", "-", "low"]])
            kbref.write(name, text.getvalue())
        elif kind == "drools":
            kbref.write(
                name, drools(["Sequential,true"], [[0, 5, "", "low"], [2, 8, "north", "mid"], [4, "", "", "high"]])
            )
        else:
            in_notation(name, "FU"[seed % 2], [*HEADERS, "box"], rows, is_turned=kind == "columns")
        patched, answers, edits = revised_at_random(rng, name)
        Path(name).write_bytes(patched.content)
        assert Theory.from_table(name).predict(FRAME).tolist() == answers
        made += edits
    assert made > 3


@pytest.mark.parametrize(
    ("cell", "old", "new", "written"),
    [
        ("under 5", "x < 5", "x < 7.5", "under 7.5"),
        (">=10_000", "x >= 10000", "x >= 2500000", ">=2_500_000"),
        ("5 or more", "x >= 5", "x > 6", "> 6"),
        ("between 2 and 5", "x <= 5", "x <= 9", "between 2 and 9"),
        ('"(2.50, 5.00]"', "x > 2.5", "x > 3", '"(3.00, 5.00]"'),
        ('"[5.00, inf)"', "x < inf", "x < 8", '"[5.00, 8.00)"'),
        ("> 2024-01-31", "2024-01-31", "2024-03-01", "> 2024-03-01"),
        ("\"['b', 'a']\"", "(b, a)", "(a, c, b)", "\"['b', 'a', 'c']\""),
        ("gold", "x = gold", 'x in (gold, "=1+1")', '"gold, ""=1+1"""'),
        ("gold", "x = gold", 'x = "@cmd"', '"""@cmd"""'),
        ("YES", "x = YES", "not x", "NO"),
        ("  < 5    ", "x < 5", "x < 12", "  < 12   "),
    ],
)
def test_a_cell_keeps_its_spelling_and_never_becomes_a_formula(kbref, cell, old, new, written):
    text = '\ufeffFees,,\r\n\r\nx,fee,comment\r\n{},3,"as agreed, in May"\r\n-,7,'
    assert edited(kbref.write("t.csv", text.format(cell)), {old: new}).decode() == text.format(written)


def test_new_rows_and_columns_look_like_their_neighbours(kbref):
    text = '"id";"größe";"box";"fee";"note"\n"R08";"<1,5";"small";"3";"legal"\n"R09";"";"large";"7";""\n'
    Path("t.csv").write_bytes(text.encode("cp1252"))
    reading = Reading(target="box", encoding="cp1252", decimal=",")
    assert edited("t.csv", {"< 1.5.": "< 1.5.\nsmall :- zone = süd, größe < 2.25."}, reading).decode("cp1252") == (
        '"id";"größe";"zone";"box";"fee";"note"\n"R08";"<1,5";"";"small";"3";"legal"\n'
        '"R10";"<2,25";"süd";"small";"3";""\n"R09";"";"";"large";"7";""\n'
    )


def test_a_footer_is_no_rule_and_notes_stay_with_their_rules(kbref):
    text = "x,box,queue,notes\n< 5,small,none,as agreed\n-,large,ops,\n,,,\nApproved by the board,,,\n"
    assert "small :- x < 5.  % as agreed" in load(kbref.write("t.csv", text), Reading(target="box")).text
    assert edited("t.csv", {"x < 5": "x < 7"}, Reading(target="box")).decode() == text.replace("< 5", "< 7")


def test_a_new_row_takes_the_next_id_of_its_series(kbref):
    kbref.write("t.csv", "id,x,box\nS01,< 5,small\nZ99,-,large\n")
    assert b"\nS02,> 50,small" in edited("t.csv", {"x < 5.": "x < 5.\nsmall :- x > 50."}, Reading(conditions=("x",)))


def test_a_workbook_with_a_glossary_gains_only_the_inputs_that_it_lists(kbref):
    book = openpyxl.load_workbook(
        in_notation("t.xlsx", "F", ["x", "w", "box"], [["< 5", "< 1", "small"], ["-", "-", "large"]])
    )
    glossary = book.create_sheet("Glossary")
    for row in (["Variable", "Business Concept", "Attribute"], *([name, "Parcel", name] for name in (*"xwy", "box"))):
        glossary.append(row)
    book.save("t.xlsx")
    Path("new.xlsx").write_bytes(edited("t.xlsx", {"x < 5": "x < 5, y > 1"}))
    assert "y" in Theory.load("new.xlsx").rules.columns
    with pytest.raises(InputError, match="cannot hold"):
        edited("t.xlsx", {"x < 5": "x < 5, z > 1"})


def test_a_cell_can_ask_for_any_known_value(kbref):
    kbref.write("t.csv", "x,y,box\n< 5,-,small\n-,-,large\n")
    assert b"< 5,not(missing),small" in edited("t.csv", {"x < 5": "x < 5, not missing(y)"})


def test_under_unique_the_neighbouring_row_gives_way(kbref):
    rows = [["< 5", "small"], ["[5..10)", "mid"], [">= 10", "large"]]
    text = dmn(rows, "UNIQUE", ["weight"]).replace("\n", "\r\n")
    patched = edited(kbref.write("t.dmn", text), {"weight < 5": "weight < 7"})
    assert patched.decode() == text.replace("&lt; 5", "&lt; 7").replace("[5..", "[7..")


def test_under_unique_no_edit_splits_the_whole_table(kbref):
    rows = "".join(f"{at + 1},[{at}..{at + 1}),{'small' if at == 0 else 'large'}\n" for at in range(8))
    kbref.write("t.csv", "U,x,box\n" + rows)
    assert edited("t.csv", {"[1] small": "small :- x >= 1, x < 2, y > 1.\n[1] small"}).count(b"\n") == 10
    with pytest.raises(InputError, match="cannot hold"):
        edited("t.csv", {"[1] small": "small :- y > 1, z > 1.\n[1] small"})


def test_a_table_of_amounts_takes_other_numbers_and_bounds(kbref):
    text = dmn([["< 5", "2.50"], ["[5..10)", "4.00"], [">= 10", "9.00"]], "UNIQUE", ["weight"])
    patched = edited(kbref.write("t.dmn", text), {"< 5: 2.5": "< 7: 3"}, Reading(estimate=True))
    assert patched.decode() == text.replace("&lt; 5", "&lt; 7").replace("[5..", "[7..").replace("2.50", "3.00")


def test_a_new_input_of_dmn_is_declared_and_required(kbref):
    text = dmn([["< 5", "small"], ["-", "large"]], "FIRST", ["weight"])
    need = '<informationRequirement><requiredInput href="#w"/></informationRequirement>'
    given = '<inputData id="w" name="weight"><variable name="weight"/></inputData>'
    text = text.replace("<decisionTable", f"{need}<decisionTable").replace("</definitions>", f"{given}</definitions>")
    patched = edited(kbref.write("t.dmn", text), {"weight < 5": 'weight < 5, zone = "a<b"'}).decode()
    found = re.search(r'<inputData id="(\w+)" name="zone"><variable name="zone" typeRef="string"/>', patched)
    assert f'<requiredInput href="#{found[1]}"/>' in patched and '<text>"a&lt;b"</text>' in patched


def workbook():
    book = openpyxl.Workbook()
    sheet, summary = book.active, book.create_sheet("Summary")
    sheet.title = "My rules"
    rows = [
        ["north", "< 2", "small"],
        [None, "< 5", "mid"],
        [None, "< 9", "mid"],
        ["south", "-", "big"],
        ["-", "-", "bulk"],
    ]
    for at, row in enumerate([["zone", "weight", "box", "fee", "notes"], *rows], 1):
        sheet.append(row if at == 1 else [*row, len(row[2]), f"=D{at}*2"])
    sheet.merge_cells("A2:A4")
    sheet["B2"].fill, sheet["C5"].comment = PatternFill("solid", fgColor="FFCC00"), Comment("ask Legal", "owner")
    sheet.column_dimensions["C"].width = 31
    sheet.add_data_validation(DataValidation(type="list", formula1='"small,mid,big,bulk"', sqref="C2:C6"))
    book.defined_names["fees"] = DefinedName("fees", attr_text="'My rules'!$D$2:$D$6")
    summary["A1"], summary["A2"] = "=SUM('My rules'!D2:D6)+D5", "='My rules'!D5&\"D5\""
    summary.add_chart(chart := BarChart())
    chart.add_data(Reference(sheet, 4, 2, 4, 6))
    book.save("t.xlsx")
    with zipfile.ZipFile("t.xlsx", "a") as archive:
        archive.writestr("xl/vbaProject.bin", b"\0macros")
    return "t.xlsx"


def parts(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_a_workbook_keeps_all_that_an_edit_does_not_touch(kbref):
    old, new = parts(Path(workbook()).read_bytes()), parts(edited("t.xlsx", {"< 2": "< 3"}, Reading(target="box")))
    assert {name for name in old if old[name] != new[name]} == {"xl/worksheets/sheet1.xml"}
    cell = re.compile(rb'<c r="B2".*?</c>')
    assert cell.sub(b"", old["xl/worksheets/sheet1.xml"]) == cell.sub(b"", new["xl/worksheets/sheet1.xml"])


def test_all_of_a_workbook_follows_a_new_row_and_a_new_column(kbref):
    swaps = {"< 2.": '< 2.\nsmall :- zone = north, "=x" = "=1+1".', "north, weight < 9": "east, weight < 9"}
    content = edited(workbook(), swaps, Reading(target="box"))
    book = openpyxl.load_workbook(io.BytesIO(content))
    sheet, summary = book.worksheets
    assert [list(row) for row in sheet.values] == [
        ["zone", "weight", '"=x"', "box", "fee", "notes"],
        ["north", "< 2", "-", "small", 5, "=E2*2"],
        [None, "-", '"=1+1"', "small", 5, "=E3*2"],
        [None, "< 5", "-", "mid", 3, "=E4*2"],
        ["east", "< 9", "-", "mid", 3, "=E5*2"],
        ["south", "-", "-", "big", 3, "=E6*2"],
        ["-", "-", "-", "bulk", 4, "=E7*2"],
    ]
    assert (str(sheet.merged_cells), sheet["D6"].comment.text) == ("A2:A4", "ask Legal")
    assert [sheet[at].fill.fgColor.rgb for at in ("B3", "B4")] == ["00FFCC00", "00000000"] and sheet.column_dimensions[
        "D"
    ].width == 31
    assert str(sheet.data_validations.dataValidation[0].sqref) == "D2:D7"
    assert book.defined_names["fees"].attr_text == "'My rules'!$E$2:$E$7"
    assert [summary["A1"].value, summary["A2"].value] == ["=SUM('My rules'!E2:E7)+D5", "='My rules'!E6&\"D5\""]
    assert b"$E$2:$E$7" in parts(content)["xl/charts/chart1.xml"] and parts(content)["xl/vbaProject.bin"] == b"\0macros"


def test_a_dropped_row_leaves_its_merged_value_and_breaks_no_formula(kbref):
    reading = Reading(target="box")
    content = edited(workbook(), {"small :- zone = north, weight < 2.": "small :- false."}, reading)
    sheet = openpyxl.load_workbook(io.BytesIO(content)).active
    assert (sheet["A2"].value, sheet["B2"].value, str(sheet.merged_cells)) == ("north", "< 5", "A2:A3")
    with pytest.raises(InputError, match="the formula in Summary!A2 reads D5"):
        edited("t.xlsx", {"big :- zone = south.": "big :- false."}, reading)


def test_formulas_as_excel_stores_them(kbref):
    """It keeps one text for those that were filled down, a list of them all, and their results."""
    old = parts(Path(workbook()).read_bytes())
    sheet = old["xl/worksheets/sheet1.xml"].replace(b"<f>D2*2</f>", b'<f t="shared" ref="E2:E6" si="0">D2*2</f>')
    sheet = re.sub(rb'<c r="B3".*?</c>', b'<c r="B3" t="str"><f>"&lt; "&amp;LEN(C2)</f><v>&lt; 5</v></c>', sheet)
    old["xl/worksheets/sheet1.xml"] = re.sub(rb"<f>D\d\*2</f>", b'<f t="shared" si="0"/>', sheet)
    old["xl/calcChain.xml"] = b'<calcChain><c r="E2" i="1"/></calcChain>'
    link = b'<Relationship Id="c" Type="x/calcChain" Target="calcChain.xml"/></Relationships>'
    old["xl/_rels/workbook.xml.rels"] = old["xl/_rels/workbook.xml.rels"].replace(b"</Relationships>", link)
    with zipfile.ZipFile("t.xlsx", "w") as archive:
        for name, content in old.items():
            archive.writestr(name, content)
    content = edited("t.xlsx", {"< 2.": "< 2.\nsmall :- zone = west."}, Reading(target="box"))
    sheet = openpyxl.load_workbook(io.BytesIO(content)).active
    assert [cell.value for cell in sheet["E"][1:]] == [f"=D{row}*2" for row in range(2, 8)]
    assert sheet["B4"].value == '="< "&LEN(C2)' and not any(b"calcChain" in part for part in parts(content).values())
    with pytest.raises(InputError, match="cannot hold"):
        edited("t.xlsx", {"< 5": "< 6"}, Reading(target="box"))


def test_an_excel_table_grows_with_its_rules(kbref):
    book = openpyxl.Workbook()
    for row in [["weight", "box"], ["< 5", "small"], [">= 5", "large"]]:
        book.active.append(row)
    book.active.add_table(Table(displayName="Rules", ref="A1:B3"))
    book.save("t.xlsx")
    content = edited("t.xlsx", {">= 5.": ">= 5.\nlarge :- age > 3."})
    table = openpyxl.load_workbook(io.BytesIO(content)).active.tables["Rules"]
    assert (table.ref, table.column_names) == ("A1:C4", ["weight", "age", "box"])


def test_an_exported_table_takes_any_edit(kbref):
    rules = ":- class(yes, risky). :- class(no).\nrisky :- debt > 35, young.\nyoung :- age < 30.\nyoung :- student.\n"
    kbref.run("export", kbref.write("r.kb", rules), "-o", "t.csv")
    swaps = {"debt > 35": "debt > 60, 2 of (a, b, old)", "young :- student.": "old :- age > 70."}
    Path("new.csv").write_bytes(edited("t.csv", swaps))
    for old, new in swaps.items():
        rules = rules.replace(old, new)
    assert Theory.from_table("new.csv").diff(Theory.parse(rules)) == []


@pytest.mark.parametrize("name", ["t.dmn", "t.csv"])
def test_refine_apply_and_diff_take_the_owners_file(kbref, name):
    def table(cut):
        rows = [[f"< {cut}", "small"], [f">= {cut}", "large"]]
        return (
            dmn(rows, "UNIQUE", ["weight"])
            if name == "t.dmn"
            else f"U,weight,box\n1,{rows[0][0]},small\n2,{rows[1][0]},large"
        )

    kbref.write(
        "rows.csv", "weight,size\n" + "".join(f"{at % 20},{'small' if at % 20 < 9 else 'large'}\n" for at in range(200))
    )
    common, out = [kbref.write(name, table(5)), "rows.csv", "--target", "size"], f"new{name[1:]}"
    shown = kbref.run("refine", *common, "--method", "edit", "-o", out, "--save-revision", "r.json").stdout
    assert Path(out).read_text() == table(9) and "+ weight: < 9 -> " in shown
    assert len(kbref.json("diff", name, out)["edits"]) == 2
    kbref.run("apply", name, "r.json", "-o", f"all{name[1:]}")
    assert Path(f"all{name[1:]}").read_text() == table(9)
    kbref.run("refine", out, *common[1:], "--method", "edit", "-o", f"same{name[1:]}")
    assert Path(f"same{name[1:]}").read_text() == table(9)
