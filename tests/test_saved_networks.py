import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from kbref import InputError, InputWarning, RuleNetwork, Theory
from kbref.data.frames import table_from_frame

FIXTURE = Path(__file__).parent / "fixtures" / "network-format-1.safetensors"
HEADER = ":- target(label).\n:- class(yes, risky).\n:- class(no).\n"
GIVEN = HEADER + "risky :- strained, not safe.\nstrained :- debt > 7.\nsafe :- insured.\n"
TRUE = HEADER + "risky :- strained, not safe.\nstrained :- debt > 4.\nstrained :- plan = gold.\nsafe :- insured.\n"
ADVICE = {"risky": "risky :- fraud.", "strained": "strained :- fraud.", "safe": "safe :- fraud."}


def cases(seed, count, fraud=0.0, truth=TRUE):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"debt": random.uniform(0, 10, count).round(3), "age": random.integers(18, 80, count)})
    frame["plan"] = random.choice(["gold", "basic", "trial"], count)
    frame["insured"], frame["fraud"] = random.random(count) < 0.3, random.random(count) < fraud
    return frame.assign(label=Theory.parse(truth).predict(frame))


def error(model, rows):
    return np.mean(model.predict(rows) != rows.label)


@cache
def trained():
    return RuleNetwork.train(GIVEN, cases(0, 500))


@pytest.fixture
def folder(kbref):
    kbref.write("rules.kb", GIVEN)
    trained().save("old.net")
    return kbref


def test_a_loaded_network_answers_as_the_trained_one_did(kbref):
    kbref.write("rules.kb", GIVEN)
    cases(0, 100).to_csv("rows.csv", index=False)
    (rows := cases(1, 300)).to_csv("test.csv", index=False)
    result = kbref.json(
        "refine", "rules.kb", "rows.csv", "-o", "out.kb", "--test", "test.csv", "--save-network", "n.net"
    )
    loaded = RuleNetwork.load("n.net")
    assert 1 - error(loaded, rows) == pytest.approx(result["held_out"]["network"]["accuracy"])
    assert loaded.theory.text == Path("out.kb").read_text()
    assert np.allclose(loaded.predict_proba(rows[:1]), loaded.predict_proba(rows)[:1], atol=1e-5)


def test_a_file_of_format_1_still_opens_and_means_the_same():
    rows = {"debt": [1, 4.02, 9, 9], "age": [30] * 4, "plan": ["gold", "basic", "trial", "gold"]}
    rows |= {"insured": [False, False, False, True], "fraud": [False] * 4}
    network = RuleNetwork.load(FIXTURE)
    assert network.predict_proba(rows)[:, 0] == pytest.approx([0.9549, 0.3750, 0.9929, 0.0533], abs=1e-3)
    seen = {"debt": [6.37, 6.38], "age": [52] * 2, "plan": ["trial"] * 2, "insured": [True] * 2, "fraud": [False] * 2}
    assert network.saved.seen_rows(table_from_frame(seen)).tolist() == [True, False]


@pytest.mark.parametrize("head", ADVICE)
def test_advice_lowers_the_error_at_once_and_leaves_the_rest(head):
    rows = cases(1, 1000, 0.4, TRUE + ADVICE[head])
    advised = trained().advise(ADVICE[head], rows.drop(columns="label"))
    assert error(advised, rows) < min(0.05, error(trained(), rows) / 2)
    honest = rows[~rows.fraud]
    assert np.abs(advised.predict_proba(honest) - trained().predict_proba(honest)).max() < 0.05


def test_training_overrules_bad_advice():
    rows, test = cases(1, 400, 0.4), cases(2, 1000, 0.4)
    advised = trained().advise(ADVICE["risky"], rows)
    assert error(advised, test) > 0.15
    assert error(advised.learn(rows), test) < 0.05


def test_new_rows_do_not_make_it_forget():
    """The new rows have no gold plan, so plain KBANN cannot know what the first ones taught."""
    rows, test = cases(1, 150).query("plan != 'gold'"), cases(2, 1000).query("plan == 'gold'")
    assert error(RuleNetwork.train(GIVEN, rows), test) > 0.15
    with pytest.warns(InputWarning, match="never occurs"):
        further = trained().learn(rows)
    assert error(further, test) < 0.03
    assert error(further.theory, test) < 0.03


def test_it_follows_new_rows_that_disagree_with_the_old():
    moved = TRUE.replace("> 4", "> 8")
    assert error(trained().learn(cases(1, 400, truth=moved)), cases(2, 1000, truth=moved)) < 0.05


def test_transfer_to_a_table_with_other_columns_and_labels():
    rows, test = (
        frame.drop(columns="age").assign(region=frame.age % 3, label=frame.label.map({"yes": "stop", "no": "go"}))
        for frame in (cases(1, 12), cases(2, 1000))
    )
    rules = GIVEN.replace("(yes,", "(stop,").replace("(no)", "(go)")
    with pytest.warns(InputWarning) as warned:
        moved = trained().learn(rows, rules=rules)
    assert any("cannot be recognised" in str(warning.message) for warning in warned)
    assert error(moved, test) < min(0.05, error(RuleNetwork.train(rules, rows), test) / 2)


def test_rows_that_it_was_trained_on_are_not_held_out(folder):
    pd.concat([cases(0, 500)[:60], cases(1, 50)]).to_csv("rows.csv", index=False)
    folder.write("rules.kb", GIVEN + ADVICE["risky"])
    command = ("refine", "rules.kb", "rows.csv", "-o", "out.kb", "--network", "old.net")
    assert folder.json(*command)["held_out"]["revised"]["rows"] == 50
    cases(0, 500)[:80].to_csv("seen.csv", index=False)
    assert "cannot test it" in folder.error(*command, "--test", "seen.csv")


def test_with_no_new_rows_the_folds_start_afresh(folder):
    cases(0, 500)[:80].to_parquet("seen.parquet")
    result = folder.json("refine", "rules.kb", "seen.parquet", "-o", "out.kb", "--network", "old.net")
    assert "without the saved network" in result["held_out"]["from"]


def test_changed_rules_and_forbidden_columns_are_named():
    rules = GIVEN.replace("safe :- insured", "safe :- insured, age > 0") + ":- forbid(plan).\n"
    with pytest.warns(InputWarning) as warned:
        further = trained().learn(cases(1, 100), rules=rules)
    assert [str(warning.message).rpartition(": ")[2] for warning in warned] == ["safe", "plan"]
    assert "plan" not in (*further.saved.columns, *further.theory.rules.columns)


def test_bad_input_is_refused(folder):
    cases(1, 50).to_csv("rows.csv", index=False)
    command = ("refine", "rules.kb", "rows.csv", "-o", "out.kb", "--network")
    assert "not a network" in folder.error(*command, "rows.csv")
    assert "cannot start from" in folder.error(*command, "old.net", "--method", "edit")
    assert "also an input" in folder.error(*command, "old.net", "--save-network", "old.net")
    with pytest.raises(InputError, match="no column 'plan'"):
        trained().predict(cases(1, 5).drop(columns="plan"))
    with pytest.raises(InputError, match="no answer rests on 'riksy'; did you mean 'risky'"):
        trained().advise("riksy :- fraud.", cases(1, 5))
    with pytest.raises(InputError, match="<advice>:1:"):
        trained().advise("risky :- debt >.", cases(1, 5))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("version", lambda _: 2, "format 2"),
        ("nodes", lambda nodes: nodes[1:], "damaged"),
        ("nodes", lambda nodes: [*nodes[:-1], {"kind": "concept", "head": "stranger"}], "damaged"),
        ("nodes", lambda nodes: [{"kind": "cut", "test": "insured"}, *nodes[1:]], "damaged"),
        ("rules", lambda _: "risky :- ", "damaged"),
        ("weight", lambda weights: weights * np.nan, "damaged"),
        ("source", lambda sources: sources + 1000, "damaged"),
        ("bias", lambda biases: biases.astype(np.float16), "damaged"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, name, change, message):
    with safe_open(FIXTURE, "numpy") as file:
        arrays, header = load_file(FIXTURE), json.loads(file.metadata()["kbref network"])
    holder = arrays if name in arrays else header
    holder[name] = change(holder[name])
    save_file(arrays, tmp_path / "bad", {"kbref network": json.dumps(header)})
    with pytest.raises(InputError, match=message):
        RuleNetwork.load(tmp_path / "bad")
