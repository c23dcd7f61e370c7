import hashlib
import os
import re
import shlex
from html import unescape
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kbref import RuleRefiner, Theory
from kbref.figures import Shown
from kbref.refine.verdict import revision_verdict
from tests.loans import FAULTY_RULES, TRUE_RULES, write_loans

MARKUP = "<img src=x onerror=alert(1)></pre><script>alert(2)</script>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.html, self.elements = html, []
        self.feed(html)
        self.text = _text(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def section(self, title):
        return next(text for text in map(_text, re.split("<h2[^>]*>", self.html)[1:]) if text.startswith(title))

    def has(self, *tags):
        return any(tag in tags for tag, _ in self.elements)


def _text(html):
    return " ".join(
        unescape(
            re.sub(r"<[^>]*>", " ", re.sub(r"(?s)<style>.*?</style>|<script>.*?</script>|<nav.*?</nav>", "", html))
        ).split()
    )


def read(path="page.html"):
    return Page(Path(path).read_text(encoding="utf-8"))


def refine(kbref, rules, *more):
    kbref.write("rules.kb", rules)
    result = kbref.json("refine", "rules.kb", "loans.csv", "-o", "out.kb", "--report", "page.html", *more)
    return result, read()


def compare(kbref, old, new, *more):
    kbref.run("diff", kbref.write("old.kb", old), kbref.write("new.kb", new), "--report", "page.html", *more)
    return read()


@pytest.fixture
def kbref(kbref):
    write_loans()
    return kbref


def test_the_page_has_the_verdict_first_and_all_the_evidence(kbref):
    result, page = refine(
        kbref, FAULTY_RULES, "--subgroups", "region", "--max-edits", "3", "--min-recall", "0.9", "--limit-costs"
    )
    held = result["held_out"]
    verdict = page.text[: page.text.index("Check first")]
    assert "The revised rules do better" in verdict
    (caught, _), (alarms, _) = np.subtract(*(held[side]["confusion"] for side in ("revised", "given")))
    assert f"{-alarms:.0f} fewer false alarms" in verdict and "debt is over 60, instead of over 35" in verdict
    assert ("more cases caught" in verdict) == (caught > 0) and "F1" not in verdict
    assert f"from {held['given']['score']:.1%} to {held['revised']['score']:.1%}" in page.section("How sure this is")
    first = page.section("Check first")
    assert "now read insured" in first and "max_edits(3)" in first and "recall of at least 90.0%" in first
    for number, edit in enumerate(result["edits"], 1):
        counts = (
            f"{edit['mended']} from wrong to right, {edit['broken']} from right to wrong. rows that chose the edits"
        )
        assert f"Edit {number}: {edit['summary']} Changes the answer on {edit['flipped']} rows: {counts}" in page.text
    assert "old: 35" in page.text and "new: 60" in page.text
    assert f"actually yes {held['given']['confusion'][0][0]} " in page.section("Right and wrong answers held out")
    assert "max_edits" in page.section("What each limit costs held out")
    assert "stretched" in page.section("The rules as a picture")
    assert " ".join(Path("out.kb").read_text().split()) in page.section("Revised rules in full")
    for name in ("rules.kb", "loans.csv"):
        assert hashlib.sha256(Path(name).read_bytes()).hexdigest() in page.section("To run this again")
    assert not re.search(r"(?:src|href)=\"(?!data:|#)|url\(|@import", page.html)


def test_the_command_on_the_page_makes_the_same_page(kbref):
    _, page = refine(kbref, FAULTY_RULES, "--seed", "3", "--forbid", "region")
    Path("page.html").unlink()
    kbref.run(*shlex.split(unescape(re.search(r"<code>kbref (refine .*?)</code>", page.html)[1])))
    assert read().html == page.html


def test_sound_rules_are_called_fine(kbref):
    _, page = refine(kbref, TRUE_RULES)
    assert "Your rules are fine" in page.text[:120] and "Edit 1" not in page.text


@pytest.mark.parametrize(
    ("edits", "given", "interval", "headline"),
    [
        (1, 0.7, (-0.01, 0.05), "The gain is not certain"),
        (1, 0.7, (-0.05, 0.01), "No gain is shown"),
        (1, 0.7, (-0.05, -0.01), "The revised rules do worse"),
        (1, 0.7, (0, 0), "The edits make no difference"),
        (0, 0.51, (0, 0), "No edit helps, but the rules do little better than guessing"),
    ],
)
def test_a_verdict_claims_no_more_than_the_scores_show(edits, given, interval, headline):
    side = {"score": given, "balanced_accuracy": given, "classes": {"yes": {"rows": 5}, "no": {"rows": 5}}}
    held = {"metric": "accuracy", "given": side, "revised": side, "gain": np.mean(interval), "gain_interval": interval}
    assert revision_verdict(edits, held, 500, False).headline == headline


def test_rows_and_lone_subgroups_show_only_when_asked(kbref):
    cells = {f"{debt:.4f}" for debt in pd.read_csv("loans.csv").debt}
    _, page = refine(kbref, FAULTY_RULES, "--subgroups", "region")
    assert not cells & set(re.findall(r"\d+\.\d{4}", page.html)) and "case-0" not in page.html
    assert "2 small groups left out" in page.text and "isle" not in page.html
    _, page = refine(kbref, FAULTY_RULES, "--subgroups", "region", "--report-rows")
    assert len(cells & set(page.section("Rows whose answer changes").split())) > 100 and "isle" in page.html


def test_a_threshold_plot_says_nothing_of_one_row(kbref):
    def plot():
        html = compare(kbref, TRUE_RULES.replace("60", "35"), TRUE_RULES, "--data", "loans.csv").html
        return re.search(r'(?s)<svg class="plot".*?</svg>', html)[0]

    rows = Path("loans.csv").read_text()
    kbref.write("loans.csv", rows + "rich,1000,no,0,east,yes\n")
    first = plot()
    kbref.write("loans.csv", rows + "rich,987654,no,0,east,yes\n")
    assert plot() == first
    areas = {}
    for bar in (attributes for tag, attributes in Page(first).elements if tag == "rect"):
        areas[bar["x"]] = areas.get(bar["x"], 0) + float(bar["width"]) * float(bar["height"])
    count = int(re.search(r"The (\d+) rows whose answer hangs", read().text)[1])
    assert min(areas.values()) / sum(areas.values()) * count > 9.8
    write_loans(rows=15)
    assert "too few rows to plot" in compare(kbref, FAULTY_RULES, TRUE_RULES, "--data", "loans.csv").text


def test_a_threshold_plot_has_no_bar_over_a_total_that_cannot_occur(kbref):
    kbref.write("d.csv", "total,y\n" + "".join(f"{n},{'yes' if n > 6 else 'no'}\n" for n in range(5, 9)) * 20)
    html = compare(kbref, ":- target(y).\nr :- total >= 6.", ":- target(y).\nr :- total >= 7.", "--data", "d.csv").html
    bars = Page(re.search(r'(?s)<svg class="plot".*?</svg>', html)[0]).elements
    widths = [float(bar["width"]) for tag, bar in bars if tag == "rect"]
    assert len(widths) == 4 and max(widths) - min(widths) < 1


def test_a_change_by_hand_is_never_called_held_out(kbref):
    page = compare(kbref, FAULTY_RULES, TRUE_RULES, "--data", "loans.csv")
    assert "The new rules do better on these rows" in page.text and "held out" not in page.text
    assert f"from {kbref.json('eval', 'old.kb', 'loans.csv')['macro_f1']:.1%} to 100.0%" in page.text
    assert "has not been scored" in compare(kbref, FAULTY_RULES, TRUE_RULES).text
    assert "The rules are the same" in compare(kbref, TRUE_RULES, TRUE_RULES, "--data", "loans.csv").text
    swapped = TRUE_RULES.replace("yes, risky", "no, risky").replace("class(no)", "class(yes)")
    assert "from 100.0% to 0.0%" in compare(kbref, TRUE_RULES, swapped, "--data", "loans.csv").text
    pd.read_csv("loans.csv").drop(columns="bad").to_csv("bare.csv", index=False)
    assert "have no labels" in compare(kbref, FAULTY_RULES, TRUE_RULES, "--data", "bare.csv", "--report-rows").text


def test_whole_conditions_are_marked_and_a_perfect_score_keeps_its_doubt(kbref):
    old = TRUE_RULES.replace("stretched, not insured", "region = east, stretched").replace("60", "35.5")
    page = compare(kbref, old, TRUE_RULES, "--data", write_loans(rows=40))
    assert [unescape(text) for text in re.findall("<del>(.*?)</del>", page.html)] == ["region = east", "debt > 35.5"]
    assert [unescape(text) for text in re.findall("<ins>(.*?)</ins>", page.html)] == ["not insured", "debt > 60"]
    assert "100.0%" in page.text and "100\N{EN DASH}100%" not in page.text


def test_dates_and_levels_are_plotted_in_their_own_words(kbref):
    rows = [
        f"{np.datetime64('2024-01-01') + day},{('low', 'mid', 'high')[day % 3]},{int(day > 150 and day % 3 > 0)}"
        for day in range(300)
    ]
    kbref.write("d.csv", "\n".join(["opened,grade,y", *rows]))
    rules = ':- target(y). :- column(grade, ordered(low, mid, high)).\ny1 :- opened > "{}", grade >= {}.\n'
    page = compare(kbref, rules.format("2024-03-01", "high"), rules.format("2024-05-30", "mid"), "--data", "d.csv")
    assert "low mid high grade" in page.text and "new: mid" in page.text and "2024-05-30" in page.text


def test_the_owners_text_stays_text(kbref):
    frame = pd.read_csv("loans.csv").replace({"bad": {"yes": MARKUP}, "region": {"east": MARKUP}})
    frame.rename(columns={"debt": f"d{MARKUP}"}).to_csv("loans.csv", index=False)
    rules = FAULTY_RULES.replace("debt", f'"d{MARKUP}"').replace("(yes", f'("{MARKUP}"') + f"% {MARKUP}\n"
    rules = rules.replace("stretched", f'"s{MARKUP}"')
    _, page = refine(kbref, rules, "--subgroups", "region", "--report-rows")
    for shown in (page, Page(Theory.parse(rules)._repr_html_())):
        assert MARKUP in shown.text and not shown.has("img") and "<script>alert" not in shown.html


def test_no_output_is_written_if_another_fails(kbref, monkeypatch):
    arguments = ("refine", kbref.write("rules.kb", FAULTY_RULES), "loans.csv", "-o", "out.kb")
    for more in (["--report", "gone/p.html"], ["--save-revision", "out.kb"], ["--report=loans.csv"], ["--report-rows"]):
        kbref.error(*arguments, *more)
    write_bytes = Path.write_bytes

    def disk_fills_up(path, content):
        if path.suffix == ".html":
            raise OSError(28, "No space left on device")
        return write_bytes(path, content)

    monkeypatch.setattr(Path, "write_bytes", disk_fills_up)
    assert "No space" in kbref.error(*arguments, "--save-revision", "r.json", "--report", "page.html")
    assert sorted(os.listdir()) == ["loans.csv", "rules.kb"]


def test_a_revision_from_python_shows_reports_and_saves(kbref):
    frame = pd.read_csv("loans.csv")
    revision = RuleRefiner(FAULTY_RULES).fit(frame.drop(columns="bad"), frame.bad).revision_
    shown = Page(revision._repr_html_()).text
    assert "move the threshold on debt" in shown and "Nothing has been scored on held-out rows" in shown
    revision.report("page.html")
    assert "The revised rules do better" in read().text
    assert "The revised rules do better" in Page(revision._repr_html_()).text
    revision.save("r.json")
    arguments = ("apply", kbref.write("rules.kb", FAULTY_RULES), "r.json", "-o", "out.kb", "--data", "loans.csv")
    assert kbref.json(*arguments)["scores"]["chose_the_edits"]
    assert Path("out.kb").read_text() == revision.after.text


def test_a_small_change_does_not_read_as_zero():
    show = Shown("accuracy")
    assert show.span((0.0003, 0.099), "+", "and") == "+0.03 and +9.9 points"
    assert [show(value, "+") for value in (-0.00002, 0, -1e-17)] == ["-0.002 points", *["+0.0 points"] * 2]
