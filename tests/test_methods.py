"""What every method and every extractor must do."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from kbref import Theory
from kbref.data.frames import table_from_frame
from kbref.extractors import DEFAULT_EXTRACTOR, EXTRACTORS
from kbref.logic.directives import Directive
from kbref.methods import METHODS
from kbref.refine.fit import fit_all
from kbref.refine.job import Options
from kbref.refine.prepare import prepare

# The locked rule is wrong on purpose, and oddly spaced.
LOCKED = "urgent ::-   kind = 'legal' ,\tload >9.50.   % keep\n"
GIVEN = f"""% Triage.
:- target(queue).
:- class(now, urgent).
:- class(soon, busy).
:- class(later).

{LOCKED}urgent :- late, load > 8.
late :- wait > 5.
busy :- load > 6, not calm.
calm :- quiet, secret < 0.2.
"""
FORBID = (Directive("forbid", ("secret", "hint")),)
LIMITS = {
    "min_recall": "now=0.5",
    "min_precision": "now=0.5",
    "max_alert_rate": "now=0.5",
    "only_edits": "add_rule",
    "max_edits": "2",
    "max_conditions": "2",
    "max_columns": "3",
    "range": "load=0..9",
    "increasing": "load",
    "decreasing": "load",
}
WAYS = [(method, None) for method in METHODS] + [("kbann", name) for name in EXTRACTORS if name != DEFAULT_EXTRACTOR]
each_way = pytest.mark.parametrize(("method", "extractor"), WAYS)


def tickets(seed, count):
    """`hint` and `secret` tell more than any other column, and are forbidden."""
    random = np.random.default_rng(seed)
    wait, load = random.uniform(0, 10, (2, count)).round(1)
    quiet = random.random(count) < 0.3
    queue = np.where((wait > 5) & (load > 5), "now", np.where((load > 3) & ~quiet, "soon", "later"))
    frame = pd.DataFrame({"wait": wait, "load": load, "quiet": quiet.astype(object)})
    frame["kind"] = random.choice(["legal", "billing", "other"], count)
    frame = frame.mask(random.random(frame.shape) < 0.04)
    noise = random.normal(0, 0.3, count)
    return frame.assign(secret=(queue == "soon") + noise, hint=(queue == "now") + noise, queue=queue)


def refined(method, extractor):
    settings = Options(limits=FORBID, method=method, extractor=extractor, seed=3)
    return fit_all(prepare(Theory.parse(GIVEN).document, table_from_frame(tickets(0, 300)), settings)).document.text


first_run = cache(refined)


@each_way
def test_writes_a_rule_file_that_predicts_alone(kbref, method, extractor):
    kbref.write("out.kb", first_run(method, extractor))
    tickets(1, 50).drop(columns=["queue", "secret", "hint"]).to_csv("new.csv", index=False)
    kbref.run("predict", "out.kb", "new.csv", "-o", "answers.csv")
    assert len(pd.read_csv("answers.csv")) == 50


@each_way
def test_keeps_locked_rules_and_comments_byte_for_byte(method, extractor):
    assert LOCKED in first_run(method, extractor)
    assert first_run(method, extractor).startswith("% Triage.\n")


@each_way
def test_uses_no_forbidden_column(method, extractor):
    assert not {"secret", "hint"} & set(Theory.parse(first_run(method, extractor)).rules.columns)


@each_way
def test_improves_every_class_despite_missing_values(method, extractor):
    rows = tickets(2, 1000)
    given, revised = (Theory.parse(text).predict(rows) == rows.queue for text in (GIVEN, first_run(method, extractor)))
    assert revised.mean() > given.mean() + 0.1
    assert revised.groupby(rows.queue).mean().min() > 0.5
    assert revised[rows.isna().any(axis=1)].mean() > 0.4


@each_way
def test_same_seed_same_file(method, extractor):
    assert refined(method, extractor) == first_run(method, extractor)


@pytest.mark.parametrize("method", METHODS)
def test_refuses_by_name_what_it_cannot_honour(kbref, method):
    kbref.write("rules.kb", GIVEN)
    tickets(0, 40).to_csv("rows.csv", index=False)
    command = ("refine", "rules.kb", "rows.csv", "-o", "out.kb", "--method", method)
    # Rejections come from a saved revision, and are tested with those.
    for word in set(METHODS[method].refuses) - {"reject"}:
        assert f"method {method} cannot honour {word}" in kbref.error(
            *command, f"--{word.replace('_', '-')}", LIMITS[word]
        )
    if not METHODS[method].extracts:
        assert "takes no extractor" in kbref.error(*command, "--extract", "tree")
        assert "no network to save" in kbref.error(*command, "--save-network", "net.safetensors")
