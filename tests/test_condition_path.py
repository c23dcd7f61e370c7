from pathlib import Path

import pytest

from kbref import RuleRefiner
from tests.tables import HEADER, labelled, saved

TRUTH = "a :- x > 50, b. a :- z < 50, c. a :- w > 50, d."
GIVEN = HEADER + "a :- x > 80, b, e. a :- z < 20, c, f. a :- w > 80, d, e."
# Few kinds of edit keep the many fits quick.
QUICK = "--only-edits", "move_threshold,drop_condition"


@pytest.fixture
def files(kbref):
    test = saved(labelled(TRUTH, 400, seed=5), "test.csv")
    return kbref.write("r.kb", GIVEN), saved(labelled(TRUTH, 300, noise=0)), "-o", "new.kb", "--test", test


def test_each_line_of_the_path_is_what_its_cap_writes(kbref, files):
    plain = kbref.json("refine", *files, *QUICK)
    text = Path("new.kb").read_text()
    result = kbref.json("refine", *files, *QUICK, "--path")
    assert result | {"condition_path": None} == plain and Path("new.kb").read_text() == text
    given, short, *_, longest = versions = result["condition_path"]["versions"]
    assert result["condition_path"]["caps"] == [4, 8, 16, 32, 64]
    assert given["conditions"] == 0 < short["conditions"] <= short["cap"] == 4 < longest["conditions"]
    assert plain["held_out"]["given"]["score"] == given["score"] < short["score"] < longest["score"]
    assert [one["conditions"] for one in versions if one["written"]] == [plain["conditions"]]
    assert len(versions) < 7, "the largest caps give the same rules"
    picked = kbref.json("refine", *files, *QUICK, "--max-conditions", 4)
    held = picked["held_out"]["revised"]
    assert (short["conditions"], short["edits"]) == (picked["conditions"], len(picked["edits"]))
    assert (short["score"], short["interval"]) == (held["score"], held["interval"])


def test_the_path_names_caps_under_which_a_limit_is_not_met(kbref):
    rules = kbref.write("r.kb", HEADER + "a :- x > 50, b, c, d, e, f.")
    files = rules, saved(labelled("a :- x > 50.", 200, noise=0)), "-o", "new.kb"
    limits = "--min-recall", 0.8, "--only-edits", "drop_condition"
    said = kbref.run("refine", *files, *limits, "--path", "--report", "p.html").stdout
    for shown in (said, Path("p.html").read_text()):
        for words in ("--max-conditions N", "With N = 4, the other limits are not met", "(this run)", "flatters it"):
            assert words in shown


def test_the_path_from_python_is_scored_on_the_revisions_own_folds():
    frame = labelled("a :- x > 40, b, c.", 200)
    revision = (
        RuleRefiner(HEADER + "a :- x > 85, b, c.", method="neither").fit(frame.drop(columns="y"), frame.y).revision_
    )
    path = revision.condition_path()
    assert [one.score for one in path.versions] == [revision.held_out.value(side) for side in ("given", "revised")]
    assert revision.as_json()["condition_path"] == path.as_json()


def test_what_the_path_refuses(kbref, files):
    assert "method kbann cannot honour --path" in kbref.error("refine", *files, "--path", "--method", "kbann")
    assert "--path cannot be used with --pick" in kbref.error("refine", *files, "--path", "--pick", 1)
    assert "--by cannot be used with --path" in kbref.error("refine", *files[:4], "--path", "--by", "plan")
