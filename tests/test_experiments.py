from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from kbref.data.files import ReadOptions, read_table
from kbref.experiments import learners
from kbref.experiments.bench import drawn_folds
from kbref.experiments.curve import repeated_folds
from kbref.experiments.networks import our_network, textbook_kbann
from kbref.experiments.protocols import PROTOCOLS
from kbref.methods import METHODS
from kbref.refine.job import Options
from kbref.refine.prepare import prepare
from kbref.refine.workers import Workers
from kbref.syntax.document import Document
from tests.conftest import example

RULES = ":- target(alarm).\n:- class(yes, hot).\n:- class(no).\nhot :- heat > 80, site != roof.\n"


@pytest.fixture
def files(kbref):
    """The true threshold is 50. Some cells and labels are missing, and every row occurs twice."""
    random = np.random.default_rng(0)
    lines = []
    for row in range(100):
        heat, site = round(random.uniform(0, 100), 1), random.choice(["roof", "hall", "yard", "shed"])
        alarm = "" if row % 20 == 0 else "yes" if heat > 50 and site != "roof" else "no"
        lines.append(f"{heat},{site},{random.choice(['1.5', '2.5', ''])},{alarm}\n")
    return kbref.write("rules.kb", RULES), kbref.write("data.csv", "heat,site,noise,alarm\n" + "".join(lines * 2))


def job_of(rules, data):
    return prepare(Document.load(Path(rules)), read_table(Path(data), ReadOptions()), Options())


def test_a_shortened_bench_says_so_and_runs_without_lightgbm(kbref, monkeypatch):
    monkeypatch.setattr(learners, "find_spec", lambda name: None)
    found = kbref.json("bench", "splice", "--folds", 1)
    assert found["shortened"] and "not the published protocol" in found["notes"][0]
    assert "'bench' extra" in found["notes"][-1]
    assert set(found["error"]) == {"network", "rules", "cluster", "given", "textbook_kbann", "plain_network", "tree"}
    for name, error in found["error"].items():
        by_class = sum(found["error_by_class"][name][label] * rows for label, rows in found["rows_by_class"].items())
        assert error * found["rows"] == pytest.approx(found["errors"][name]) == pytest.approx(by_class)
        assert name == "given" or error < found["error"]["given"] * 0.6
    assert found["published"]["kbann"]["error"] == pytest.approx(0.0625, abs=1e-4)


def test_bench_prints_the_published_counts(kbref):
    lines = [line.split() for line in kbref.run("bench", "promoters", "--folds", 1).stdout.splitlines()]
    assert ["published", "KBANN", "4", "3.8%", "-", "-"] in lines
    assert ["M-of-N", "from", "the", "weights"] in [line[:4] for line in lines]


@pytest.mark.parametrize(("name", "count", "rows"), [("promoters", 106, 106), ("splice", 10, 1_000)])
def test_protocols_score_each_row_once_and_never_beside_a_copy(name, count, rows):
    job, folds = drawn_folds(job_of(*example(name)), PROTOCOLS[name])
    sequences = job.dataset.table.column("sequence").categories()[0]
    assert len(folds) == count
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(rows))
    assert not any(set(sequences[train]) & set(sequences[test]) for train, test in folds)


@pytest.mark.parametrize("system", [textbook_kbann, lambda job, folds: our_network(job, folds, Workers())])
def test_a_stacked_network_learns_only_from_its_own_rows(files, system):
    job = job_of(*files)
    dataset = job.dataset.labelled()
    first, second = np.split(np.arange(len(dataset)), 2)
    # The second copy of each row gets the other label, so a network that keeps to its own is wrong on the rest.
    labels = np.concatenate([dataset.labels[first], 1 - dataset.labels[second]])
    opposed = replace(job, dataset=replace(dataset, labels=labels))
    for matrix in system(opposed, [(first, second), (second, first)]):
        assert matrix.trace() < 0.3 * matrix.sum()


def test_curve_shows_refinement_mending_the_rules(kbref, files):
    found = kbref.json("curve", *files, "--sizes", "120,20", "--repeats", 3, "-o", "curve.svg")
    assert [point["rows"] for point in found["points"]] == [20, 120]
    last = found["points"][-1]
    assert max(last["revised"]["error"], last["data"]["error"]) < last["given"]["error"]
    for name in found["series"]:
        assert len(last[name]["errors"]) == 3
        assert last[name]["interval"][0] <= last[name]["error"] <= last[name]["interval"][1]
    assert "rules as given" in Path("curve.svg").read_text()


def test_curve_names_the_learner_that_stands_in_for_lightgbm(kbref, files, monkeypatch):
    monkeypatch.setattr(learners, "find_spec", lambda name: None)
    assert "data alone (histogram boosting)" in kbref.run("curve", *files, "--sizes", 2, "--repeats", 2).stdout


def test_curve_keeps_copies_apart_and_every_class_in_the_smallest_sample(files):
    job = job_of(*files)
    folds = repeated_folds(job, 7)
    assert len({frozenset(test) for _, test in folds}) == 7
    for train, test in folds:
        assert not set(train % 100) & set(test % 100)
        assert set(job.dataset.labels[train[:2]]) == set(job.dataset.labels[train]) == {0, 1}


def test_compare_tabulates_methods_refusals_and_baselines(kbref, files):
    arguments = ("compare", *files, "--methods", "kbann,edit", "--max-edits", 1)
    found = kbref.json(*arguments)
    edit = found["methods"]["edit"]
    assert "max_edits" in found["methods"]["kbann"]["refused"]
    assert edit["score"] > found["given"]["score"] + 0.1
    assert (edit["edits"], edit["conditions"], len(edit["fold_scores"])) == (1, 2, 5)
    assert all(row["score"] > 0.85 and row["edits"] is None for row in found["baselines"].values())
    assert "kbann refused: method kbann cannot honour max_edits" in kbref.run(*arguments).stdout


def test_compare_lists_every_method_and_shares_the_folds_of_refine(kbref, files):
    limit = ("--min-recall", 0.5, "--seed", 3)
    found = kbref.json("compare", *files, *limit)
    assert list(found["methods"]) == list(METHODS)
    held_out = kbref.json("refine", *files, *limit, "-o", "out.kb")["held_out"]
    assert found["methods"]["edit"]["score"] == pytest.approx(held_out["revised"]["score"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("curve", "--sizes", "500"), "labelled rows are left"),
        (("curve", "--sizes", "ten"), "'ten'"),
        (("curve", "-o", "curve.txt"), ".png"),
        (("compare", "--methods", "edit,magic"), "'magic'"),
        (("compare", "--target", "alarms"), "no target column"),
        (("compare", "--device", "abacus"), "cannot be used"),
    ],
)
def test_bad_input_is_refused(kbref, files, arguments, message):
    assert message in kbref.error(arguments[0], *files, *arguments[1:])
