"""Named values in the losses and the rule layer."""

import math
from itertools import product
from random import Random

import numpy as np
import pytest
import torch

from kbref import InputError, Theory
from kbref.data.frames import table_from_frame
from kbref.evaluate.evaluation import Evaluation
from kbref.logic.conditions import Name
from kbref.losses import DL2Loss, RuleDistillation, RuleLayer, SemanticLoss, TNormLoss, input_names, observed
from tests.random_values import expression

SCORE = """
:- risk(yes, score). :- curve(yes, -3, 0.8).
score := cases(a: 3, b: 2, else: 1) + 2 * cases(frail: 1) - cases(c: 0.5).
frail :- not a, d.
severe :- score >= 3.
"""
TARIFF = ":- estimate(price). price := round(base + km * cases(km > 10: 1.5, else: 2) + cases(night: 5), 2). base := 3."


def evaluated(text, names, rows):
    cells = {
        name: [None if math.isnan(cell) else cell for cell in own]
        for name, own in zip(names, rows.T.tolist(), strict=True)
    }
    return Evaluation.of(Theory.parse(text).rules, table_from_frame(cells))


def random_case(seed):
    random = Random(seed)
    text = f"v := {expression(random)}. w := {expression(random, 2)}. ok :- 1 of (v > 1, not v + w <= 0, w = 2)."
    cells = [[random.choice([math.nan, -2, 0, 1, 2, 3, 0.5]) for _ in "abc"] + [random.randrange(2)] for _ in range(40)]
    return (
        text.replace("kind = x", "c = 2") + " sum := a + b + c.",
        ["a", "b", "c", "flag"],
        torch.tensor(cells, dtype=torch.float64),
    )


@pytest.mark.parametrize("logic", ["exact", "product", "godel", "lukasiewicz"])
def test_at_hard_inputs_the_layer_is_the_evaluator_and_gradients_are_finite(logic):
    for seed in range(3 if logic == "exact" else 40):
        text, names, rows = random_case(seed)
        evaluation = evaluated(text, names, rows)
        found = RuleLayer(text, names, ["v", "ok", "w"], logic=logic)(rows.requires_grad_())
        wanted = np.stack([evaluation.value("v"), evaluation.holds(Name("ok")), evaluation.value("w")], 1)
        np.testing.assert_allclose(found.detach(), wanted, atol=1e-9, err_msg=text)
        assert not found.requires_grad or torch.autograd.grad(found.nansum(), rows)[0].isfinite().all(), text


def test_dl2_is_zero_just_where_the_concept_holds():
    for seed in range(60):
        text, names, rows = random_case(seed)
        costs = DL2Loss(text, "ok", names, reduction="none")(rows.requires_grad_())
        assert (costs == 0).tolist() == evaluated(text, names, rows).holds(Name("ok")).tolist(), text
        assert not costs.requires_grad or torch.autograd.grad(costs.sum(), rows)[0].isfinite().all(), text


def test_a_band_has_its_exact_probability_and_a_score_its_mean():
    chances = torch.tensor([0.2, 0.7, 0.4, 0.9], dtype=torch.float64)
    worlds = torch.tensor(list(product([0, 1], repeat=4)))
    masses = torch.where(worlds == 1, chances, 1 - chances).prod(1).numpy()
    scores = evaluated(SCORE, "abcd", worlds).value("score")
    found = RuleLayer(SCORE, list("abcd")).named(chances)
    assert float(found["severe"]) == pytest.approx(masses @ (scores >= 3))
    assert float(found["score"]) == pytest.approx(masses @ scores)
    assert float(found["probability_yes"]) == pytest.approx(1 / (1 + math.exp(3 - 0.8 * masses @ scores)))
    loss = SemanticLoss(SCORE, "severe", list("abcd"), logits=True)(chances.logit())
    assert float(loss) == pytest.approx(-math.log(masses @ (scores >= 3)))


def test_a_file_with_only_a_score_answers_with_its_risk():
    text = ":- risk(yes, s). :- class(no). :- curve(yes, -1, 1). s := cases(age > 70: 2)."
    layer = RuleLayer(text, ["age"], answers=True)
    assert layer.outputs == ("yes", "no")
    np.testing.assert_allclose(layer(torch.tensor([[80.0], [math.nan]])), [[0.731, 0.269], [0.269, 0.731]], atol=1e-3)
    assert RuleDistillation(text, ["no", "yes"]).violations({"age": [80, 60]}).tolist() == [[1, 0], [0, 0]]


def test_an_estimate_passes_gradients_to_numbers_and_probabilities():
    assert input_names(TARIFF) == ["night", "km"]
    rows = observed(TARIFF, {"km": [4, 20, None], "night": ["yes", "no", "no"]}, ["night", "km"]).requires_grad_()
    prices = RuleLayer(TARIFF, ["night", "km"], answers=True)(rows)
    np.testing.assert_allclose(prices.detach()[:, 0], [16, 33, math.nan])
    np.testing.assert_allclose(torch.autograd.grad(prices.nansum(), rows)[0], [[5, 2], [5, 1.5], [0, 0]], atol=1e-5)


def test_cuts_inside_a_score_can_be_crossed_by_descent():
    text = "s := cases(x > 3: 2, x > 1: 1) + cases(y < 0: 1). ok :- s >= 3."
    soft = {"softness": {"x": 1, "y": 0.5}}
    for loss in (
        DL2Loss(text, "ok", ["x", "y"]),
        TNormLoss(text, "ok", ["x", "y"], "godel", **soft),
        SemanticLoss(text, "ok", ["x", "y"], **soft),
    ):
        point = torch.tensor([0.0, 1.0], requires_grad=True)
        for _ in range(40):
            point = point - 0.3 * torch.autograd.grad(loss(point), point)[0].sign()
        assert point[0] > 3 and point[1] < 0


def test_values_text_and_dates_may_be_columns_of_their_own():
    text = 's := cases(code like "E1%": 2, weekday(at) in (6, 7): 1) + t. t := log(x). ok :- s >= 2.'
    names = ['code like "E1%"', "at", "t"]
    rows = observed(
        text, {"code": ["E11", "F", "F"], "at": ["2024-03-01", "2024-03-02", "2024-03-04"], "x": [1, 3, 3]}, names
    )
    assert RuleLayer(text, names, ["ok"], logic="godel")(rows)[:, 0].tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: RuleLayer(":- risk(yes, s). s := cases(a: 1).", ["a"], answers=True), "no curve"),
        (lambda: RuleLayer(TARIFF, ["night"], logic="godel"), "'km', which is not among the names"),
        (lambda: RuleLayer(TARIFF, ["night", "km"], logic="godel")(torch.ones(2), log=True), "'price' is a number"),
        (lambda: RuleLayer(TARIFF, ["night", "km"], softness={"kn": 1}), "softness is given for 'kn'"),
        (lambda: SemanticLoss(SCORE, "score", list("abcd")), "needs a concept"),
        (lambda: DL2Loss('s := cases(a like "x%": 1). ok :- s > 0.', "ok", ["a"]), "DL2 compares numbers"),
        (lambda: RuleDistillation(TARIFF, ["no", "yes"]), "estimate"),
    ],
)
def test_what_has_no_meaning_is_refused_by_name(make, message):
    with pytest.raises(InputError, match=message):
        make()
