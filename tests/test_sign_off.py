"""The page's first screen, in a browser, and the decision that it saves."""

import json
import random
import re
from html import unescape
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from kbref import Theory
from kbref.data.frames import table_from_frame
from kbref.diff import diff
from kbref.evaluate.binding import bind
from kbref.evaluate.evaluation import Evaluation
from kbref.logic.edits import decisions, prerequisites
from kbref.report.subsets import Versions
from kbref.syntax.document import Document
from kbref.syntax.printer import format_rules
from tests.browser import CHROMIUM, browser
from tests.conftest import example
from tests.loans import FAULTY_RULES, write_loans
from tests.random_rules import random_rows, random_rules
from tests.test_diff import mutated
from tests.test_report import MARKUP, compare

FIXTURES = Path(__file__).parent / "fixtures"
LAYOUT = """({
  spill: document.documentElement.scrollWidth - document.documentElement.clientWidth,
  graph: (box => box.scrollWidth - box.clientWidth)(document.querySelector(".wide .scroll")),
  labels: [...document.querySelectorAll(".scroll:has(table)")].every(box => (box.scrollLeft = 999, Math.abs(
    box.querySelector("tbody th").getBoundingClientRect().left - box.getBoundingClientRect().left) < 1)),
  links: [...document.querySelectorAll("a")].every(link => document.querySelector(link.hash)),
  paper: getComputedStyle(document.body).backgroundColor,
})"""


def ticked(tab):
    """The figures of the ticked changes, by name."""
    rows = "[...document.querySelector('#ticked tbody').rows].map(row => [...row.cells].map(cell => cell.innerText))"
    return {name: after.split("\n")[0] for name, _, after, _ in tab.value(rows)}


def _signs_off(kbref, tab):
    pd.read_csv(write_loans()).rename(columns={"debt": MARKUP}).to_csv("loans.csv", index=False)
    pd.read_csv(write_loans("new.csv", seed=1)).rename(columns={"debt": MARKUP}).to_csv("new.csv", index=False)
    kbref.write("rules.kb", FAULTY_RULES.replace("debt", f'"{MARKUP}"'))
    outputs = ("-o", "all.kb", "--report", "page.html", "--save-revision", "r.json")
    kbref.run("refine", "rules.kb", "loans.csv", "--test", "new.csv", *outputs)
    tab.open("page.html")
    assert tab.value("document.querySelector('button').getBoundingClientRect().bottom") < 800
    assert MARKUP in tab.text(".choices") and "held out" in tab.text("#status")
    tab.click("#accept-1")
    tab.type("#name", f"Zoë {MARKUP}")
    tab.open("page.html")
    tab.download("button")
    (saved,) = Path().glob("decision-*.json")
    result = kbref.json("apply", "rules.kb", "r.json", "--decision", saved, "-o", "new.kb", "--data", "new.csv")
    assert result["applied"] == [2] and result["decision"]["name"] == f"Zoë {MARKUP}"
    (caught, missed), (alarms, _) = result["scores"]["chosen"]["confusion"]
    figures = ticked(tab)
    assert [int(figures[name]) for name in ("Cases caught", "Cases missed", "False alarms")] == [caught, missed, alarms]


def _reads_many_classes(kbref, tab):
    rules, data = example("soybean")
    old = rules.read_text()
    # Each of these rules loses its last condition.
    lines = re.findall(r"(?m)^\w+ :- [^()\n]+, [^()\n]+\.$", old)[:13]

    def shortened(chosen):
        return "\n".join(line.rpartition(",")[0] + "." if line in chosen else line for line in old.split("\n"))

    assert "brown-spot" in compare(kbref, old, shortened(lines), "--data", data).section("Index of classes")
    tab.open("page.html", 360)
    assert tab.value(LAYOUT).items() >= {"spill": 0, "labels": True, "links": True}.items()
    tab.send("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": "dark"}])
    tab.open("page.html")
    assert tab.value(LAYOUT).items() >= {"spill": 0, "graph": 0, "paper": "rgb(21, 25, 31)"}.items()
    nodes = tab.send("Accessibility.getFullAXTree")["nodes"]
    names = [node["name"]["value"] for node in nodes if node.get("role", {}).get("value") in ("checkbox", "link")]
    assert len(set(names)) == len(names) > 2 * len(lines)
    for number in range(1, len(lines) + 1, 2):
        tab.click(f"#accept-{number}")
    scores = kbref.json("eval", kbref.write("half.kb", shortened(lines[1::2])), data)
    assert ticked(tab)["Right answers"] == f"{scores['accuracy'] * scores['rows']:.0f}"
    tab.send("Emulation.setEmulatedMedia", media="print")
    tab.open("page.html", 673)
    sizes = tab.value(
        "[...document.querySelectorAll('.graph text')].filter(text => text.getBoundingClientRect().height)"
        ".map(text => text.getScreenCTM().a * text.getAttribute('font-size') * 0.75)"
    )
    assert min(sizes) > 6


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_a_manager_signs_off_in_a_browser(kbref, tmp_path):
    with browser(tmp_path / "profile") as tab:
        _signs_off(kbref, tab)
        _reads_many_classes(kbref, tab)
    events = {event.get("method") for event in tab.events}
    assert events.isdisjoint({"Runtime.exceptionThrown", "Page.javascriptDialogOpening"})
    asked = [event["params"]["request"]["url"] for event in tab.events if "request" in event.get("params", {})]
    assert all(url.startswith(("file:", "data:", "blob:")) for url in asked)


@pytest.mark.parametrize("seed", range(6))
def test_the_scored_choices_tell_all_the_others(seed):
    rules = random_rules(seed, locks=False)
    old = Document.parse(format_rules(rules) + ":- unknown(review).\n" * (seed % 2 > bool(rules.setting("unknown"))))
    edits = diff(old.rules, mutated(old.rules, random.Random(seed)))
    groups = decisions(prerequisites(old.rules, edits))
    versions = Versions(
        Evaluation.of(old.rules, bind(old, table_from_frame(pa.table(random_rows(seed))))), edits, groups
    )

    def answers(chosen):
        return Evaluation(versions.rules(chosen), versions.given.facts).answers.labels.astype(int)

    effects = {}
    for chosen in sorted(versions._joint(10_000), key=len):
        effects[chosen] = answers(chosen) - sum(effect for few, effect in effects.items() if few < chosen)
    for chosen in map(frozenset, combinations(range(len(groups)), min(len(groups), 4))):
        assert np.array_equal(sum(effect for few, effect in effects.items() if few <= chosen), answers(chosen))


@pytest.mark.parametrize(
    ("name", "old", "new", "sentence", "line"),
    [
        ("loans", "score < 700", "score < 620", "is under 620, instead of under 700", "rows given “refer”"),
        ("tariff", "1.5 * km", "1.8 * km", "change 1.5 to 1.8", "average error in fare"),
        ("cirrhosis", "> 3: 3", "> 3: 4", "4 instead of 3 when bilirubin is over 3", "“yes” cases given “C”"),
    ],
)
def test_the_first_screen_suits_policies_estimates_and_scores(kbref, name, old, new, sentence, line):
    rules, data = example(name)
    page = compare(kbref, rules.read_text(), rules.read_text().replace(old, new), "--data", data)
    assert sentence in page.section("The changes")
    held = json.loads(unescape(re.search(r'data-page="([^"]*)"', page.html)[1]))
    figure = held["figures"]["1"][[own["words"] for own in held["lines"]].index(line)]
    frame = pd.read_csv(data)
    found = Theory.load("new.kb").predict(frame)
    if name == "tariff":
        assert figure == pytest.approx(np.abs(found - frame.fare).mean())
    else:
        target = frame[Theory.load(rules).rules.setting("target")]
        assert figure == ((found == "refer") if name == "loans" else (found == "C") & (target == "yes")).sum()


def test_a_decision_of_format_1_is_applied_to_its_own_revision_only(kbref):
    revision, text = FIXTURES / "revision-v3.json", (FIXTURES / "decision-v1.json").read_text()
    kbref.write("rules.kb", json.loads(revision.read_text())["given"])
    arguments = ("apply", "rules.kb", revision, "-o", "new.kb", "--decision", "d.json")
    for change, message in [
        ({"revision": "0" * 12}, "decides on revision"),
        ({"rejected": []}, "must list each"),
        ({"name": " "}, "who decided"),
        ({"date": "soon"}, "is not a decision"),
        ({"version": 2}, "format version 2"),
    ]:
        kbref.write("d.json", json.dumps(json.loads(text) | change))
        assert message in kbref.error(*arguments) and not Path("new.kb").exists()
    kbref.write("d.json", "\ufeff" + text.replace("\n", "\r\n"))
    assert "Decided by Rule owner on 2027-01-04" in kbref.run(*arguments).stdout
    kbref.run(*arguments[:4], "same.kb", "--edits", "1")
    assert Path("new.kb").read_text() == Path("same.kb").read_text()
