import random

import pytest

from kbref import InputError, Theory
from kbref.diff import diff
from kbref.syntax.printer import format_rule, format_rules
from tests.random_rules import random_rules


@pytest.mark.parametrize("seed", range(60))
def test_printed_rules_parse_back_to_the_same_meaning(seed):
    rules = random_rules(seed)
    parsed = Theory.parse(format_rules(rules)).rules
    assert diff(rules, parsed) == []
    assert [rule.atoms for rule in parsed.rules] == [rule.atoms for rule in rules.rules]


@pytest.mark.parametrize("seed", range(30))
def test_damaged_text_gives_a_placed_error_or_parses(seed):
    rng = random.Random(seed)
    text = format_rules(random_rules(seed, heads=2))
    for _ in range(10):
        at = rng.randrange(len(text))
        try:
            Theory.parse(text[:at] + rng.choice(["", *"(),.:\"'%@-=0"]) + text[at + rng.randint(0, 2) :])
        except InputError as error:
            assert str(error).startswith("<rules>:") and str(error).endswith("^")


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        ("a :- x > 200.", "a :- x > 200."),
        ("a:-x>=-1.5e3,y<.5.", "a :- x >= -1500, y < 0.5."),
        ("EI-stop ::- p-37 = c, p - 37 > 0.", "EI-stop ::- p-37 = c, p - 37 > 0."),
        ("a :- (b + c) / 2 > abs(d - -1), (e, f).", "a :- (b + c) / 2 > abs(d - -1), e, f."),
        ("a :- not(b), not (c, d), e != 'it''s'.", 'a :- not b, not (c, d), e != "it\'s".'),
        ("a :- 4 of (3: y > 5, 2: p, q, -2: r).", "a :- 4 of (3: y > 5, 2: p, 1: q, -2: r)."),
        (
            'a :- "not", notes, in-stock, x = col(y), z in (1, "b c").',
            'a :- "not", notes, in-stock, x = col(y), z in (1, "b c").',
        ),
        ('उम्र :- 年齢 > 3, x = "5%". % it\'s a comment', 'उम्र :- 年齢 > 3, x = "5%".'),
        (":- sequence(s, -3). a :- @-2 'agNt', 2 of (@1 \"YY\").", 'a :- @-2 "AGNT", 2 of (@1 "YY").'),
        ("a :- opened >= 2024-03-01.", 'a :- opened >= "2024-03-01".'),
        (":- column(s, ordered(low, mid, high)). a :- s >= Mid.", "a :- s >= mid."),
    ],
)
def test_spellings(written, printed):
    assert format_rule(Theory.parse(written).rules.rules[0]) == printed


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("a :- b,\n\tx >> 3.", "r.kb:2:5: expected a number or a column"),
        ("a :- b\nc :- d.", "r.kb:1:7: expected ',' or a full stop"),
        ("a :- b, .", "r.kb:1:9: expected a condition"),
        ("a :- x + 1 = high.", "r.kb:1:12: expected <, <=, > or >="),
        ("The theory:\na :- b.", "r.kb:1:5: expected ':-'"),
        (":- taget(y).", "r.kb:1:4: unknown directive 'taget'; did you mean 'target'?"),
        (":- class(yes, risk).\nrisky :- b.", "r.kb:1:15: no rule has the head 'risk'; did you mean 'risky'?"),
        (":- target(y).\n:- target(z).", "r.kb:2:1: a second target line"),
        (":- column(x, numbr).", "r.kb:1:14: unknown column type 'numbr'; did you mean 'number'?"),
        ("a :- b.\nb :- c, not a.", "r.kb:1:6: these rules form a cycle: a -> b -> a"),
        ('a :- @1 "AC".', "r.kb:1:7: a motif needs a line"),
        (':- sequence(s, 1).\na :- @1 "AXC".', "r.kb:2:11: 'X' is not an IUPAC letter"),
        (':- sequence(s, -3).\na :- @0 "A".', "r.kb:2:6: there is no position 0"),
        ("a :- b > 1.\nb :- c.", "r.kb:1:6: 'b' is a concept"),
        ("a :- " + "(" * 40 + "b" + ")" * 40 + ".", "r.kb:1:38: brackets may nest 32 deep"),
    ],
)
def test_errors_name_place_and_cause(kbref, text, start):
    message = kbref.error("diff", kbref.write("r.kb", text), "r.kb")
    assert message.startswith(start)
    assert message.splitlines()[-1].strip() == "^"
