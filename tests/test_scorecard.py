from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from kbref import InputError, RuleRefiner, Theory
from kbref.data.frames import table_from_frame
from kbref.diff import diff
from kbref.evaluate.evaluation import Evaluation
from kbref.logic.conditions import as_cut, size
from kbref.logic.risks import curves
from kbref.logic.values import addends, conditions_in
from kbref.refine.fit import fit
from kbref.refine.job import Options
from kbref.refine.prepare import prepare
from kbref.settings import tuned_as
from kbref.syntax.printer import format_rules
from tests.conftest import example

RULES = """
:- target(ill).
:- class(yes, refer).
:- class(no).
refer :- old, smoker.
refer :- pressure >= 145.
old :- age >= 58.
"""


def patients(rows, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": random.integers(20, 90, rows),
            "pressure": random.normal(135, 15, rows).round(1),
            "smoker": random.choice(["yes", "no"], rows),
            "ward": random.choice(["east", "north", "south", "west"], rows),
            "noise": random.normal(size=rows).round(2),
        }
    )
    odds = -3 + 0.05 * (frame.age - 20) + 1.2 * (frame.smoker == "yes") + 1.5 * (frame.pressure >= 145)
    return with_labels(frame, odds - 1.2 * frame.ward.isin(["east", "west"]), seed)


def with_labels(frame, odds, seed=0):
    is_ill = np.random.default_rng([seed, 1]).random(len(frame)) < 1 / (1 + np.exp(-odds))
    return frame.assign(ill=np.where(is_ill, "yes", "no"))


def scored(text, frame, label="yes", **options):
    """One fit, without the five more that give its evidence."""
    job = prepare(Theory.parse(text).document, table_from_frame(frame), Options(risk=label, **options))
    return fit(job).document.rules


def score_of(rules):
    return rules.definitions[next(iter(rules.scores.values()))].expression


def cuts_on(column, rules):
    return [cut for test in conditions_in(score_of(rules)) if (cut := as_cut(test)) and str(cut[0]) == column]


def risks_on(frame, rules):
    return next(iter(Evaluation.of(rules, table_from_frame(frame)).risks.values()))


def test_refine_adds_a_score_that_can_be_used_by_hand(kbref):
    rules, data = example("german")
    kbref.run("refine", rules, data, "--risk", "bad", "-o", "scored.kb")
    revised = Theory.load("scored.kb").rules
    assert revised.rules == Theory.load(rules).rules.rules
    assert revised.scores == {"bad": "bad_score"}
    assert 6 <= sum(map(size, conditions_in(score_of(revised)))) <= 12
    assert "short_of_cash" in score_of(revised).reads or "checking" in score_of(revised).reads
    for _, item in addends(score_of(revised)):
        points = [value.value for _, value in item.tested]
        assert set(points) <= set(range(1, 10)) and points == sorted(set(points), reverse=True)


def test_risks_hold_on_new_rows_and_tiers_share_one_cases():
    rules, new = scored(RULES, patients(1_500)), patients(20_000, seed=1)
    risks, is_ill = risks_on(new, rules), (new.ill == "yes").to_numpy()
    assert roc_auc_score(is_ill, risks) > 0.79
    for fifth in np.array_split(np.argsort(risks), 5):
        assert risks[fifth].mean() == pytest.approx(is_ill[fifth].mean(), abs=0.04)
    items = [str(item) for _, item in addends(score_of(rules))]
    assert sum("age" in item or "old:" in item for item in items) == 1
    assert any("pressure >= 145" in item for item in items) and any("ward in (north, south)" in item for item in items)
    assert "noise" not in str(score_of(rules))


def test_random_labels_change_nothing(kbref):
    for seed in range(4):
        assert not scored(RULES, with_labels(patients(400, seed), -1.0, seed + 10)).values
    rare = with_labels(patients(100), -2.5)
    assert not scored(":- target(ill).", rare).values and "ward" not in format_rules(scored(RULES, rare))
    frame = with_labels(patients(300), -1.0, 7)
    frame.to_csv("rows.csv", index=False)
    Path("rules.kb").write_text(RULES)
    kbref.run("refine", "rules.kb", "rows.csv", "--risk", "yes", "-o", "scored.kb")
    assert not Theory.parse(RULES).diff(Theory.load("scored.kb"))
    risks = RuleRefiner(RULES, risk="yes").fit(frame.drop(columns="ill"), frame.ill).predict_proba(frame)
    assert risks[:, 1].max() < 0.45


def test_predict_proba_is_the_curve_of_the_label_however_it_is_spelled():
    frame = patients(600)
    model = RuleRefiner(RULES, risk="YES").fit(frame.drop(columns="ill"), frame.ill)
    assert model.predict_proba(frame)[:, 1] == pytest.approx(risks_on(frame, model.theory_.rules))
    assert list(model.predict(frame)) == list(Theory.parse(RULES).predict(frame))


def test_one_of_many_classes_gets_a_score():
    frame = patients(800)
    frame["ill"] = np.where(frame.noise > 1, "at-risk", frame.ill)
    rules = scored(RULES + ":- class(at-risk, watch).\nwatch :- noise > 1.5.", frame, "at-risk")
    assert rules.scores == {"at-risk": "at_risk_score"}
    assert roc_auc_score(frame.ill == "at-risk", risks_on(frame, rules)) > 0.99
    assert curves(scored(format_rules(rules), frame))["at-risk"] == curves(rules)["at-risk"]


def test_a_new_column_earns_its_place_or_stays_out():
    for seed in range(6):
        frame, random = patients(150 if seed % 2 else 600, seed), np.random.default_rng([seed, 2])
        frame = frame.assign(sex=random.choice(["f", "m"], len(frame)), shoe=random.integers(36, 47, len(frame)))
        reads = set(score_of(scored(RULES, frame)).reads)
        assert reads and not reads & {"noise", "sex", "shoe"}
        assert "ward" in reads or len(frame) < 600


def test_the_owners_conditions_come_first_and_counts_keep_the_owners_spelling():
    frame = patients(3_000).assign(falls=np.random.default_rng(5).poisson(1.2, 3_000))
    odds = -3.5 + (frame.falls >= 1) + 1.5 * (frame.falls >= 3) + 3 * (frame.ward == "east") + (frame.age > 70)
    score = score_of(scored(":- target(ill).\nunsteady :- falls >= 1.", with_labels(frame, odds)))
    assert [next(iter(item.reads)) for _, item in addends(score)] == ["falls", "ward", "age"]
    assert "falls >= 3" in str(score)


def test_a_direction_of_the_owner_is_not_reversed():
    frame = patients(800)
    frame = with_labels(frame, (55 - frame.age) / 10 - 2 * (frame.smoker == "yes") + frame.noise)
    score = str(score_of(scored(RULES, frame)))
    assert "noise >" in score and not any(word in score for word in ("age <", "not old", "not smoker"))
    assert "age <" in str(score_of(scored(":- target(ill).", frame)))


def test_the_score_of_the_default_label_counts_the_other_way():
    rules = scored(RULES, patients(800), "no")
    assert rules.scores == {"no": "no_ill_score"}
    assert "not smoker" in str(score_of(rules)) and "pressure < 145" in str(score_of(rules))


def test_a_sharp_cut_is_found_in_a_sample_of_many_rows():
    frame = patients(12_000)
    frame = with_labels(frame, np.where(frame.age > 73, 1.0, -4.0))
    with tuned_as(scorecard={"sample_rows": 3_000}):
        rules = scored(RULES, frame)
    assert [cut[2].value for cut in cuts_on("age", rules)] == [73]
    assert risks_on(frame, rules).mean() == pytest.approx(np.mean(frame.ill == "yes"), abs=0.002)


def test_limits_on_size_and_columns():
    frame = patients(800)
    assert len(conditions_in(score_of(scored(RULES + ":- max_conditions(3).", frame)))) == 3
    assert "ward" not in str(score_of(scored(RULES + ":- forbid(ward).", frame)))
    assert "ward" not in str(score_of(scored(RULES + ":- max_columns(3).", frame)))
    assert set(score_of(scored(RULES + ":- only_columns(ward, smoker).", frame)).reads) == {"ward", "smoker"}


@pytest.mark.parametrize("limit", ["max_edits(0)", "max_conditions(0)", "only_edits(move_threshold)"])
def test_limits_that_leave_no_room_for_a_score(limit):
    assert not scored(f"{RULES}:- {limit}.", patients(200)).values


def test_a_score_that_also_answers_keeps_to_the_limits():
    frame = patients(500)
    assert len(conditions_in(score_of(scored(":- target(ill).\n:- max_conditions(4).", frame)))) == 3
    assert "ill_score" not in str(scored(":- target(ill).\n:- max_edits(1).", frame).rules)
    with pytest.raises(InputError, match="min_recall is about answers"):
        RuleRefiner(RULES, risk="yes", limits={"min_recall": 0.9}).fit(frame.drop(columns="ill"), frame.ill)


def test_limits_on_cuts_and_directions():
    frame = patients(800)
    cuts = cuts_on("age", scored(RULES + ":- range(age, 50, 65).", frame))
    assert cuts and all(50 <= cut[2].value <= 65 for cut in cuts)
    assert not cuts_on("age", scored(":- target(ill).\n:- decreasing(age).", frame))
    assert cuts_on("age", scored(RULES + ":- increasing(age).", frame, "no"))


def test_a_rejected_condition_stays_out():
    given = Theory.parse(RULES).rules
    rejected = diff(given, Theory.parse(RULES + "refer :- ward = north.").rules)
    assert "ward" not in str(score_of(scored(RULES, patients(800), rejected=tuple(rejected))))
    rejected = diff(given, Theory.parse(RULES + ":- risk(yes, ill_score).\nill_score := cases(old: 1).").rules)
    score = str(score_of(scored(RULES, patients(800), rejected=tuple(rejected))))
    assert "old" not in score and "58" not in score


def test_rows_count_by_their_weights_and_unlabelled_rows_not_at_all():
    frame = patients(1_500)
    frame["weight"] = np.where(frame.ill == "yes", 1, 4)
    frame.loc[:300, "ill"] = None
    stated = np.average(risks_on(frame, scored(RULES + ":- weight(weight).", frame))[301:], weights=frame.weight[301:])
    assert stated == pytest.approx(np.average(frame.ill[301:] == "yes", weights=frame.weight[301:]), abs=0.01)


def test_gaps_dates_levels_cycles_and_letters_earn_points():
    random, rows = np.random.default_rng(0), 2_000
    frame = pd.DataFrame(
        {
            "income": np.where(random.random(rows) < 0.2, np.nan, random.normal(size=rows)),
            "opened": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 700, rows), "D"),
            "grade": random.choice(["low", "mid", "high"], rows),
            "hour": random.integers(0, 24, rows),
            "dna": ["".join(letters) for letters in random.choice(list("ACGT"), (rows, 6))],
        }
    )
    signs = frame.income.isna(), frame.opened > "2025-03-01", frame.grade == "high", frame.hour.between(8, 15)
    frame = with_labels(frame, 2 * (sum(signs) + frame.dna.str[2].isin(["A", "G"])) - 3.5)
    types = ":- column(grade, ordered(low, mid, high)).\n:- column(hour, cycle(0, 23)).\n:- sequence(dna, 1).\n"
    score = str(score_of(scored(":- target(ill).\n" + types, frame)))
    for part in ("missing(income)", 'opened > "2025-0', "grade > mid", "hour >= 8, hour < 16", '@3 "R"'):
        assert part in score


def test_a_policy_gets_a_score_for_its_risk():
    text = RULES.replace("class(yes,", "class(call,").replace("class(no)", "class(wait)")
    rules = scored(text + ":- actions(wait, call).\n:- risk(yes).", patients(800))
    assert rules.said("risk") == [("yes", "ill_score")]
    assert "pressure >= 145" in str(score_of(rules))


@pytest.mark.parametrize(
    "more",
    [
        ":- combine(noisy_or).\n0.6 :: refer :- age > 80.",
        ":- recursive.\nold :- refer, age > 40.",
        "load := cases(smoker: 2) + age / 20.\nrefer :- load > 5.",
    ],
)
def test_strengths_cycles_and_values_are_read(more):
    frame = patients(800)
    assert roc_auc_score(frame.ill == "yes", risks_on(frame, scored(RULES + more, frame))) > 0.77
