"""Named values, `cases`, the functions and `like`: what they mean, and how their edits are found and written."""

import math
import re
from random import Random

import numpy as np
import pytest

from kbref import InputError, Theory
from kbref.data.frames import table_from_frame
from kbref.diff import diff
from kbref.evaluate.binding import bind
from kbref.evaluate.evaluation import Evaluation
from kbref.logic.edits import apply_edits
from kbref.logic.values import Definition
from kbref.syntax import wording
from kbref.syntax.document import Document
from kbref.syntax.printer import format_definition
from kbref.syntax.splice import with_edits
from tests.random_values import changed, expression

NAN = math.nan
ROWS = {
    "a": [2.5, -2.5, 0, None],
    "b": [1, 2, None, 4],
    "c": [3, 0.25, 10, -1],
    "flag": [True, False, None, True],
    "kind": ["x", "E11.9", "e110", None],
    "at": ["2024-03-03 13:00", "1969-12-29 23:59", "2024-12-31 00:00", None],
}
SCORE = """\
score := cases(bilirubin > 3: 3, bilirubin >= 2: 2, else: 1)  % mg/dl
       + cases(albumin < 2.80: 3, else: 1)  % g/dl
       + cases(ascites: 2).  % on the scan
severe :- score >= 7.
"""


def values(text, rows=ROWS):
    document = Document.parse(text)
    return Evaluation.of(document.rules, bind(document, table_from_frame(rows))).value("v")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("v := cases(a > 0: b, a > -9: 7, else: 1).", [1, 7, 7, 1]),
        ("v := cases(a > 0, flag: 1, not flag: 2).", [1, 2, 0, 0]),
        ("v := cases(big: 2) + w. w := b * 2. big :- w > 3.", [2, 6, NAN, 10]),
        ("v := min(a, b).", [1, -2.5, NAN, NAN]),
        ("v := max(coalesce(a, b), 0).", [2.5, 0, 0, 4]),
        ("v := log(a).", [math.log(2.5), NAN, NAN, NAN]),
        ("v := round(a) + round(2.675, 2).", [5.68, -0.32, 2.68, NAN]),
        ("v := hour(at) * 10000 + weekday(at) * 100 + month(at).", [130703, 230112, 212, NAN]),
        ('v := cases(kind like "E11%": 1) + cases(kind like "e11_": 2, not kind like "_": 4).', [0, 5, 3, 0]),
        ("v := cases(weekday(at) in (6, 7): 1, w = 4: 2, missing(w): 3). w := 2 * b.", [1, 2, 3, 0]),
    ],
)
def test_values_mean_what_the_manual_says(text, expected):
    np.testing.assert_allclose(values(text), expected)


def test_no_new_word_is_reserved():
    rows = {"min": [1, 5], "else": [True, False], "like": [2, 3], "cases": [0, 1]}
    assert values('v := cases("else": min, else: like + cases).', rows).tolist() == [1, 4]


def test_a_long_chain_of_values_is_worked_out():
    chain = "".join(f"w{at} := w{at + 1} + w{at + 1} - w{at + 1}.\n" for at in range(1_500))
    assert values(f"v := w0.\n{chain}w1500 := c.").tolist() == ROWS["c"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("v := w + 1. w := v.", "cannot rest on itself"),
        ("v := cases(high: 1). high :- v > 0.", "cannot rest on itself"),
        ("v := 1. v := 2.", "'v' is defined here and by an earlier line"),
        ("v := kind + 1.", "kind"),
        ("v := hour(a).", "hour needs a date"),
        ("v := sqrt(a).", "unknown function 'sqrt'"),
        ("v := log(a, 2).", "log takes one argument"),
        ("v := cases(else: 1, flag: 2).", "else must be the last"),
        ("v := a. r :- v.", "compare it"),
        ("v := a. r :- v = high.", "cannot be compared with text"),
        ("v := big + 1. big :- a > 1.", "cases(big: 1)"),
        (":- risk(yes, w). v := a.", "no value is named 'w'"),
        (":- actions(go, stop). :- class(stop, r). :- class(go). r :- flag.", "outcome at risk"),
        (":- estimate(v). :- class(no). v := a.", "can have no class line"),
    ],
)
def test_what_has_no_meaning_is_refused_with_its_place(text, message):
    with pytest.raises(InputError, match=rf"(?s):1:\d+: .*{re.escape(message)}"):
        values(text)


@pytest.mark.parametrize("seed", range(6))
def test_any_subset_of_edits_is_written_as_it_is_meant(seed):
    random = Random(seed)
    for _ in range(40):
        start = expression(random)
        old, new = (
            Document.parse(format_definition(Definition("v", side))) for side in (start, changed(random, start))
        )
        assert old.rules.values[0].expression == start
        text = re.sub(
            r" (?=[+-] )|(?<=,) ",
            lambda _: random.choice([" ", "\n  ", "  % note\n  ", "\r\n  % note\r\n  "]),
            old.text,
        )
        old = Document.parse(text + random.choice(["", "  % last"]))
        edits = diff(old.rules, new.rules)
        assert all(map(wording.summary, edits))
        np.testing.assert_allclose(values(with_edits(old, edits).text), values(new.text), atol=1e-9)
        for chosen in (edits, [edit for edit in edits if random.random() < 0.5]):
            written = with_edits(old, chosen)
            assert written.rules == apply_edits(old.rules, chosen)
            assert all(written.text.count(word) == old.text.count(word) for word in ("% note", "% last"))


def test_edits_to_a_score_keep_its_layout_and_comments():
    new = (
        SCORE.replace(">= 2: 2", ">= 1.5: 2")
        .replace("2.80: 3", "2.8: 4")
        .replace("2).  %", "2) + cases(age > 70: 1). %")
    )
    edits = Theory.parse(SCORE).diff(Theory.parse(new))
    assert [(wording.summary(edit), edit.conditions) for edit in edits] == [
        ("move the threshold on bilirubin from 2 to 1.5", 1),
        ("change the value for albumin < 2.8 from 3 to 4", 1),
        ("add the term cases(age > 70: 1)", 1),
    ]
    assert with_edits(Document.parse(SCORE), edits).text.splitlines() == [
        "score := cases(bilirubin > 3: 3, bilirubin >= 1.5: 2, else: 1)  % mg/dl",
        "       + cases(albumin < 2.80: 4, else: 1)  % g/dl",
        "       + cases(ascites: 2)  % on the scan",
        "       + cases(age > 70: 1).",
        "severe :- score >= 7.",
    ]
