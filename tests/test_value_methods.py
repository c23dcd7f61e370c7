"""Files with named values under the methods, the saved networks and the tools for other models."""

import numpy as np
import pandas as pd
import pytest

import kbref as library
from kbref import InputError, RuleFeatures, RuleNetwork, Theory
from kbref.data.frames import table_from_frame
from kbref.extractors import EXTRACTORS
from kbref.methods import METHODS
from kbref.refine.fit import fit_all
from kbref.refine.job import Options
from kbref.refine.prepare import prepare
from kbref.syntax.document import Document

VALUES = """\
ratio ::= bilirubin / albumin.
score ::= cases(bilirubin > 3: 2, bilirubin >= 2: 1) + cases(frail: 2) + cases(code like "E1%": 1).
"""
TRUE = f"""\
:- target(ill). :- class(yes, sick). :- class(no).
{VALUES}frail :- age > 40, falls.
sick :- score >= 3.
sick :- ratio > 1, weekday(at) in (6, 7), not missing(ratio).
"""
FAULTY = TRUE.replace("score >= 3", "score >= 2").replace("age > 40", "age > 60")
SCORE = f":- target(ill). :- risk(yes, score). :- class(no). :- curve(yes, -5, 2).\n{VALUES}frail :- age > 40, falls."
ESTIMATE = ":- target(age). :- estimate(guess). guess := 40 + 3 * bilirubin."
POLICY = ":- target(ill). :- risk(yes). :- actions(home, ward). :- class(ward, old). :- class(home). old :- age > 60."


def patients(count=400, seed=0):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "age": random.integers(20, 90, count),
            "bilirubin": random.gamma(2, 1.2, count).round(1),
            "albumin": np.where(random.random(count) < 0.05, np.nan, random.normal(3.4, 0.6, count).round(1)),
            "falls": random.random(count) < 0.4,
            "code": random.choice(["E11.9", "E10", "I10", "J45"], count),
            "at": [f"2024-03-{day:02}" for day in random.integers(1, 29, count)],
        }
    )
    return rows, np.array(Theory.parse(TRUE).predict(rows))


def accuracy(answer):
    rows, labels = patients(seed=1)
    return np.mean(np.array(answer(rows)) == labels)


@pytest.mark.parametrize(
    "choice", [*(f"--method {name}" for name in METHODS), *(f"--extract {name}" for name in EXTRACTORS[1:])]
)
def test_every_method_refines_the_rules_around_locked_values(choice):
    rows, labels = patients()
    options = Options(**{"method" if "method" in choice else "extractor": choice.split()[1]})
    revised = fit_all(prepare(Document.parse(FAULTY), table_from_frame(rows.assign(ill=labels)), options)).document
    assert VALUES in revised.text
    assert accuracy(Theory(revised).predict) > accuracy(Theory.parse(FAULTY).predict) + 0.03


def test_a_saved_network_keeps_its_values_and_can_do_without_one(tmp_path):
    rows, labels = patients()
    network = RuleNetwork.train(FAULTY, rows, labels)
    network.save(tmp_path / "net")
    loaded = RuleNetwork.load(tmp_path / "net")
    assert VALUES in loaded.theory.text and accuracy(loaded.predict) > 0.85
    np.testing.assert_allclose(loaded.predict_proba(rows), network.predict_proba(rows), atol=1e-5)
    advised = loaded.advise("decades ::= age / 10. sick :- decades >= 8.", rows)
    assert set(advised.predict(rows[rows.age > 84])) == {"yes"}
    without = "".join(line for line in FAULTY.splitlines(True) if "ratio" not in line)
    with pytest.warns(library.InputWarning):
        assert "ratio" not in loaded.learn(rows, labels, rules=without).theory.text


def test_rules_extracted_from_a_model_may_use_values():
    theory = library.extract(Theory.parse(TRUE).predict, patients()[0], FAULTY.replace("age > 60", "age > 40"))
    assert VALUES in theory.text and "score" in theory.rules.live.definitions and theory.fidelity > 0.85


def test_values_and_risks_become_features():
    rows = {"bilirubin": [4, 1], "albumin": [2, None], "age": [50, 50], "falls": [False, True], "code": ["E10", "I10"]}
    features = RuleFeatures(SCORE, keep=False, nearness=False).fit_transform(rows)
    assert list(features) == ["holds_frail", "value_ratio", "value_score", "probability_yes"]
    np.testing.assert_allclose(list(features.values()), [[0, 1], [2, np.nan], [3, 2], [0.731, 0.269]], atol=1e-3)


@pytest.mark.parametrize("text", [TRUE, SCORE])
def test_made_up_rows_keep_to_the_values(text):
    rows, labels = patients(100)
    theory = Theory.parse(text)
    drawn, answers = library.synthesize(theory, rows, 60)
    assert list(theory.predict(drawn)) == list(answers) and list(answers).count("yes") == 30
    varied, _ = library.perturb(theory, rows, labels)
    scores = RuleFeatures(theory).fit(rows).transform
    assert not varied.equals(rows) and scores(varied).value_score.equals(scores(rows).value_score)
    assert not any(found.broken for found in library.violations(theory, theory.predict, rows))
    assert all(
        found.rate == 1
        for found in library.violations(
            theory, lambda rows: np.where(np.array(theory.predict(rows)) == "no", "yes", "no"), rows
        )
        if found.rows
    )


def test_a_variant_keeps_its_estimate():
    rows, labels = patients(50)
    varied, _ = library.perturb(ESTIMATE, rows, labels)
    assert varied.bilirubin.equals(rows.bilirubin) and not varied.code.equals(rows.code)


@pytest.mark.parametrize(("text", "word"), [(ESTIMATE, "estimate"), (POLICY, "actions"), (SCORE, "without bands")])
def test_tools_that_count_errors_refuse_other_answers_by_name(text, word):
    rows, _ = patients(100)
    tools = [lambda: library.extract(Theory.parse(TRUE).predict, rows, text)]
    tools += [
        lambda: library.synthesize(text, rows, 10),
        lambda: library.violations(text, Theory.parse(TRUE).predict, rows),
    ] * (text != SCORE)
    for tool in tools:
        with pytest.raises(InputError, match=word):
            tool()


def test_a_score_that_no_rule_uses_outlasts_reading_the_network():
    rows, labels = patients(150)
    text = ":- target(ill). :- risk(yes, points). :- class(yes, sick). :- class(no). sick :- age > 60."
    document = Document.parse(f"{text}\npoints ::= cases(falls: 2).")
    revised = fit_all(prepare(document, table_from_frame(rows.assign(ill=labels)), Options(method="kbann"))).document
    assert "points ::= cases(falls: 2)." in revised.text
