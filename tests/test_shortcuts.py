"""What saves time must not change a result."""

import time

import pytest

from benchmarks.planted import plant
from kbref import RuleRefiner, Theory, progress
from kbref.data.frames import table_from_frame
from kbref.evaluate.binding import bind
from kbref.evaluate.evaluation import Evaluation
from kbref.logic.conditions import FALSE, TRUE, conjunction
from kbref.logic.rules import Rule
from kbref.problem import Problem
from kbref.refine.job import Options
from kbref.refine.prepare import prepare
from kbref.search import proposals, shortlist
from kbref.search.judge import Judge
from kbref.search.versions import State
from kbref.syntax.printer import format_rules
from tests.random_rules import random_rows, random_rules
from tests.tables import HEADER, labelled


def outcome(answers):
    return answers.labels.tolist(), answers.in_doubt.tolist()


@pytest.mark.parametrize("seed", range(40))
def test_forcing_and_updating_answer_as_a_fresh_evaluation_does(seed):
    document = Theory.parse(format_rules(random_rules(seed, heads=8))).document
    rules, rows = document.rules, random_rows(seed, missing=0.1 * (seed % 2))
    given = Evaluation.of(rules, bind(document, table_from_frame(rows)))
    for head in reversed(list(rules.levels)):
        for holds in (True, False):
            forced = rules.with_concepts({head: [Rule(head, conjunction([TRUE if holds else FALSE]))]})
            expected = outcome(Evaluation(forced, given.facts).answers)
            assert outcome(given.answers_forcing(head, holds)) == expected
            assert outcome(Evaluation(forced, given.facts, given).answers) == expected


def revised(planted):
    return RuleRefiner(planted.given_rules).fit(planted.train, planted.labels)


def test_skipping_hopeless_places_changes_no_edit(monkeypatch):
    planted = plant(1, 25_000, rules=40, test_rows=1)
    quick = revised(planted).theory_.text
    monkeypatch.setattr(proposals.Proposer, "_misses", lambda *_: False)
    assert revised(planted).theory_.text == quick


def test_a_shortlist_still_finds_every_fault():
    planted = plant(2, 25_000, rules=140)
    assert Theory.parse(planted.given_rules).rules.size > shortlist.MOST_CONDITIONS_ALWAYS_SEARCHED
    model = revised(planted)
    assert {edit.head for edit in model.revision_.edits} == planted.faulty_heads
    assert model.score(planted.test, planted.test_labels) > 0.998


def test_a_bar_appears_while_work_goes_on(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    token = progress.shown.set(True)
    with progress.progress("Sifting [rows]"):
        appeared = any(time.sleep(0.05) or "Sifting [rows]" in capsys.readouterr().err for _ in range(600))
    progress.shown.reset(token)
    assert appeared


def test_a_version_has_one_score_whichever_way_it_is_reached():
    frame = labelled("a :- x > 50, z > 20.", 1_500, noise=0.3)
    job = prepare(Theory.parse(HEADER + "a :- b.\nb :- x > 10.").document, table_from_frame(frame), Options())
    problem = Problem(job.start.rules, job.dataset)
    given, scores = State.given(Judge.of(problem.constraints, problem.objective)), set()
    for way in (["b :- x > 50.", "a :- b, z > 20."], ["a :- z > 70.", "b :- x > 50.", "a :- b, z > 20."]):
        state = given
        for text in way:
            state = state.after(state.move(Theory.parse(text).rules.concepts))
            assert state.score == pytest.approx(State.of(state.judge, state.rules).score)
        scores.add(round(state.score, 6))
    assert len(scores) == 1 and scores.pop() > given.score == 0
