"""Decision tables, both ways, and scikit-learn trees."""

import csv
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier

from kbref import InputError, Theory
from kbref.syntax.printer import format_rules
from tests.conftest import example
from tests.random_rules import random_rules

AWKWARD = """
:- target("=label"). :- column(level, ordered(low, mid, high)). :- min_recall(0.9).
:- class("=1+1", "@head"). :- class(-1, "(answer)"). :- class("+").
"@head" :- "=cmd" = "=2+2", a = any, b in ("true", Missing), c != "-", d in (1, 2), level >= mid, e = "18-25".
"(answer)" ::- -1 * x > 2, x > 1, x <= 5, x = 3, " y " = "a, b", day < "2025-01-01 10:00", not missing(z).
"(answer)" :- n = -3, "two\nlines" = "50%", "@head", f != "not", g = "x or y".
"""


def write_book(rows, merged=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    if merged:
        book.active.merge_cells(merged)
    book.save("table.xlsx")
    return "table.xlsx"


@pytest.mark.parametrize("name", ["table.xlsx", "table.csv"])
def test_an_exported_table_imports_with_no_edit(kbref, name):
    texts = [format_rules(random_rules(seed)) for seed in range(12)]
    texts += [example(base)[0].read_text() for base in ("splice", "soybean")]
    for text in [*texts, "ok :- x > 1.", "ok :- true.", AWKWARD]:
        kbref.run("export", kbref.write("old.kb", text), "-o", name)
        kbref.run("import", name, "-o", "new.kb")
        old, new = Theory.load("old.kb"), Theory.load("new.kb")
        assert old.diff(new) == []
        assert (set(new.rules.directives), new.rules.classes) == (set(old.rules.directives), old.rules.classes)
    if name.endswith("csv"):
        cells = [cell for row in csv.reader(Path(name).read_text().splitlines(True)) for cell in row]
        assert {cell for cell in cells if cell.startswith(("=", "+", "-", "@"))} == {"-1", "-3"}
    else:
        assert {cell.data_type for row in openpyxl.load_workbook(name).active for cell in row if cell.value} == {"s"}


@pytest.mark.parametrize("kind", ["csv", "excel"])
def test_an_owners_table_answers_by_its_first_matching_row(kbref, kind):
    rows = [
        ["age", "city", "member", "offer"],
        ["< 18", "-", None, "none"],
        ["[18..25)", "New York, Rome", True, "student"],
        [">= 65", "not Rome", "any", "senior"],
        [40, None, None, "birthday"],
        ["missing", None, None, "none"],
        ["-", "-", "-", "standard"],
    ]
    with open("table.csv", "w", newline="") as file:
        csv.writer(file).writerows(rows)
    kbref.run("import", write_book(rows) if kind == "excel" else "table.csv", "-o", "rules.kb")
    theory = Theory.load("rules.kb")
    people = {
        "age": [17, 18, 25, 65, 70, 40, None],
        "city": ["Rome", "New York", "Rome", "Oslo", "Rome", "Oslo", "Oslo"],
        "member": [True] * 7,
    }
    offers = ["none", "student", "standard", "senior", "standard", "birthday", "none"]
    assert theory.predict(pa.table(people)).tolist() == offers
    assert theory.rules.setting("target") == "offer"


@pytest.mark.parametrize(
    ("row", "named"),
    [
        ("18-25,a,yes", "table.csv:3: '18-25' under 'age': write a range as [18..25]"),
        ('"1,000",a,yes', "'1,000' under 'age'"),
        ("> 5 kg,a,yes", "write a comparison"),
        ("> 5 or heavy,a,yes", "write a comparison"),
        ("> 1,contains(a),yes", "'contains(a)' under 'city'"),
        ("> 1,a,", "table.csv:3: a row needs one answer"),
        (",,no\n> 1,a,yes", "table.csv:4: this row can never answer"),
    ],
)
def test_a_doubtful_cell_is_refused_by_name(kbref, row, named):
    assert named in kbref.error("import", kbref.write("table.csv", f"age,city,offer\n> 1,b,no\n{row}\n"))


def test_a_cell_merged_down_holds_in_each_row_and_one_merged_across_is_refused(kbref):
    rows = [["age", "city", "offer"], ["> 1", "a", "x"], [None, "b", "y"]]
    assert "y :- age > 1, city = b." in kbref.run("import", write_book(rows, "A2:A3")).stdout
    assert "table.xlsx:2: unmerge" in kbref.error("import", write_book(rows, "A2:B2"))


@pytest.mark.parametrize("seed", range(6))
def test_a_tree_keeps_its_answers_at_the_cuts_and_on_missing_cells(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(300, 3)).round(2) * [1, 1e-3, 1e6]
    labels = np.array(["a", "b", "c"])[((rows[:, 0] > 0.3) + (rows[:, 1] > 0) + (rng.random(300) < 0.1) * 1) % 3]
    labels[:20], rows[:20, 2] = "c", np.nan if seed % 3 else 0
    tree = (ExtraTreeClassifier if seed > 3 else DecisionTreeClassifier)(max_depth=6, random_state=0).fit(rows, labels)
    theory = Theory.from_tree(tree, ["x", "y y", "z"])
    borders = [atom.right.value for rule in theory.rules.rules for atom in rule.atoms if hasattr(atom, "right")]
    cuts = np.array([*borders, *tree.tree_.threshold[np.isfinite(tree.tree_.threshold)]])
    near = np.concatenate([cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf), [np.nan] * len(cuts)])
    tried = np.where(rng.random((30_000, 3)) < 0.5, rng.choice(near, (30_000, 3)), rng.choice(rows, 30_000))
    frame = pa.table(dict(zip(["x", "y y", "z"], tried.T, strict=True)))
    assert (theory.predict(frame) == tree.predict(tried)).all()
    assert not theory.undecided(frame).any()


def test_a_tree_without_its_routing_of_missing_cells():
    tree = DecisionTreeClassifier().fit([[1], [2], [3], [4]], [False, False, True, True])
    theory = Theory.from_tree(tree, ["x"], missing=False)
    assert "missing" not in theory.text
    assert theory.predict(pa.table({"x": [2.5, 2.6, None]})).tolist() == [False, True, False]


def test_trees_that_cannot_be_imported():
    fitted = DecisionTreeClassifier().fit([[1], [2]], [0, 1])
    for tree, named in [
        (DecisionTreeRegressor(), "DecisionTreeRegressor cannot"),
        (DecisionTreeClassifier(), "not fitted"),
        (fitted, "columns="),
    ]:
        with pytest.raises(InputError, match=named):
            Theory.from_tree(tree)


def test_a_tree_that_splits_on_categories_is_refused():
    tree = DecisionTreeClassifier().fit([[1], [2]], [0, 1])
    tree.is_categorical_ = np.array([True])  # as scikit-learn 1.10 and later mark such a tree
    with pytest.raises(InputError, match="categorical_features"):
        Theory.from_tree(tree, ["x"])
