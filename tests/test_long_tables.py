"""The shortcuts for long tables and large files give what the plain ways give."""

import random
import re
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from kbref import Theory
from kbref.cli import main
from kbref.data import source, views
from kbref.evaluate import columnwise, evaluation
from kbref.syntax.printer import format_directive, format_rule
from tests.random_rules import expected_answers, random_rows, random_rules


@pytest.mark.parametrize("seed", range(4))
def test_atoms_tested_together(monkeypatch, seed):
    monkeypatch.setattr(evaluation, "LEAST_ROWS", 1)
    monkeypatch.setattr(columnwise, "STRETCH", 64)
    monkeypatch.setattr(columnwise, "LEAST_ATOMS", 1)
    rules, columns = random_rules(seed, heads=12), random_rows(seed, missing=0.1 * (seed % 2))
    theory = Theory.parse("\n".join([*map(format_directive, rules.directives), *map(format_rule, rules.rules)]))
    frame = pd.DataFrame(columns).astype({"plan": "category"})
    found = zip(theory.predict(frame), theory.undecided(frame), strict=True)
    assert list(found) == expected_answers(rules, columns)


CELLS = {
    "x": (["1.5", "2", "0.25", "7e0", "-3.50"], ["", "NA", " 4 ", "n.a.", "true", '"5"', "007", "Nan", "heavy"]),
    "code": (["1", "2.50", "3"], ["2.5", "A7"]),
    "note": (["a", "b c", '"d, e"'], ['"two\nlines"', '"ends\n"', '5" disk', '"say ""hi"""', "\xe9", ""]),
    "y": (["yes", "no"], ['"no"', ""]),
}


@pytest.mark.parametrize("seed", range(8))
def test_a_file_in_blocks_reads_as_it_does_whole(kbref, monkeypatch, seed):
    """Odd cells come late, when the reader has settled on a form for each column."""
    rng = random.Random(seed)
    names = rng.sample(list(CELLS), len(CELLS))
    odd = {name: rng.sample(CELLS[name][1], 2) for name in names}

    def row(at):
        cells = [rng.choice(odd[name] if at > 150 and rng.random() < 0.05 else CELLS[name][0]) for name in names]
        return rng.choice([",".join(cells)] * 60 + ["", ",,,"] * (at > 150))

    ending = rng.choice(["\n", "\r\n", "\r"])
    Path("d.csv").write_bytes(ending.join([",".join(names), *map(row, range(300))]).encode())
    kbref.write("r.kb", ':- target(y). :- class(yes, hit). :- class(no). hit :- x > 1, not code like "%.50".')

    def outcome():
        lines = ("eval", f"predict -o o.csv --keep {names[1]}")
        done = [CliRunner().invoke(main, f"{line} r.kb d.csv", catch_exceptions=False) for line in lines]
        if done[0].exit_code:
            return [re.findall(r"d.csv:\d+: '.*' in column", one.stderr)[-1] for one in done]
        return done[0].stdout, Path("o.csv").read_text().replace(" 4", "4")

    whole = outcome()
    monkeypatch.setattr(source, "BATCH_BYTES", 1024)
    assert outcome() == whole


def test_a_revision_is_the_same_when_few_views_are_kept(kbref, monkeypatch):
    rows = (f"{at % 97},{at * 7 % 31},{'abc'[at % 3]},{int(at % 97 > 60 and at % 3 > 0)}" for at in range(300))
    kbref.write("d.csv", "\n".join(["x,z,kind,y", *rows]))
    line = ("refine", kbref.write("r.kb", ":- target(y). hit :- x > 40, kind != a."), "d.csv", "-o", "o.kb")
    expected = kbref.json(*line)
    assert expected["edits"]
    monkeypatch.setattr(views, "MANY_ROWS", 100)
    monkeypatch.setattr(views, "MOST_BYTES", 5_000)
    assert kbref.json(*line) == expected
