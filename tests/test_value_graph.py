"""Named values in drawings."""

from pathlib import Path
from random import Random

from kbref import draw
from kbref.draw.cards import marked_value
from kbref.draw.marks import Mark
from kbref.logic.values import Definition
from kbref.syntax.document import Document
from tests.random_values import changed, expression
from tests.test_graph import drawn, texts
from tests.test_value_analysis import FARE, SCORE


def test_a_score_is_a_card_between_its_concepts_and_its_bands(kbref):
    shown = " | ".join(drawn(kbref, SCORE))
    for part in ("SUM of 3", "bilirubin > 3 | 3 | bilirubin >= 2 | 2 | else | 1", "bounds: 2 to 8", "4.7% to 50.0%"):
        assert part in shown
    # Two classes and the risk, the two bands, and the concept.
    assert draw.source(Document.parse(SCORE).rules).count(" -> ") == 6
    assert "severe" not in drawn(kbref, SCORE, "--focus", "score")
    assert "3 items folded" in drawn(kbref, SCORE, "--depth", 1, "--focus", "severe")


def test_changed_cuts_points_and_items_are_marked(kbref):
    new = SCORE.replace("< 2.8: 3", "< 3: 4").replace("cases(frail: 2)", "cases(smoker: 1)")
    shown = " ".join(drawn(kbref, new, old=SCORE))
    for part in ("Δ albumin < 3 (was 2.8)", "Δ 4 (was 3)", "+ smoker", "\N{MINUS SIGN} frail"):
        assert part in shown
    assert "Δ 3 (was 2)" in " ".join(drawn(kbref, FARE.replace("3: 2", "3: 3"), old=FARE))


def test_what_lowers_a_value_counts_against_it(kbref):
    kbref.run("graph", kbref.write("r.kb", "v := 9 - cases(c: 1). c :- p. r :- v < 9."), "-o", "out.dot")
    assert Path("out.dot").read_text().count("style=dashed") == 2


def test_text_on_a_card_stays_text(kbref):
    shown = drawn(kbref, ':- estimate("<B>&"). "<B>&" := cases(x = "</TD>": "<a>" * 2) + "]\\N".')
    assert {"<B>&", 'x = "</TD>"', '"<a>" * 2', '"]\\N"'} <= set(shown)


def test_every_random_change_is_marked_and_drawn():
    def marks(item):
        own = [part.mark for tier in item.tiers for part in tier] or [item.text.mark]
        return {*own, *(mark for member in item.members for mark in marks(member))}

    random = Random(0)
    for _ in range(30):
        start = expression(random)
        sides = start, changed(random, start)
        card = marked_value(*(Definition("v", side) for side in sides))
        assert card.touched == (marks(card) != {Mark.SAME})
        old, new = (Document.parse(f":- estimate(v). v := {side}.").rules for side in sides)
        assert "estimate" in texts(draw.svg(new, old))
