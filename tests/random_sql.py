"""Seeded random queries in random layouts, and random changes to the rules that they give."""

import re
from dataclasses import replace
from itertools import count

from kbref.logic.conditions import (
    AtLeast,
    Compare,
    Like,
    Missing,
    Name,
    Not,
    OneOf,
    as_cut,
    conjunction,
    groups,
    with_group,
    with_terms,
    with_threshold,
)
from kbref.logic.expressions import Arithmetic, Cell, Number
from kbref.logic.rules import NEVER, Rule
from tests.random_values import changed

KINDS = ["x", "y", "it's", "z 1"]


def rows(rng, size=120):
    cells = dict.fromkeys(["a", "b", "c", "Outage [min]"], (-2.0, -0.5, 0.0, 1.0, 1.5, 2.0, 3.0, 12.0))
    cells |= {"order": (0, 1, 2, 3, 7), "kind": KINDS, "flag": (True, False)}
    return {
        name: [None if rng.random() < 0.15 else rng.choice(own) for _ in range(size)] for name, own in cells.items()
    }


def test(rng, depth=2, extra=()):
    def part():
        return test(rng, depth - 1, extra)

    def either(*texts):
        return rng.choice(texts)

    column, bound = either("a", "b", "c"), either("-1", "0", "1", "1.50", "2")
    sign, no = either("<", "<=", ">", ">="), either("", "", "NOT ")
    makers = [lambda: either(f"{column} {sign} {bound}", f"{bound} {sign} {column}", f"{no}{column}{sign} {bound}")] * 4
    makers += [
        lambda: f"{column} {no}BETWEEN -1 AND {either('1.5', '2')}",
        lambda: either(f"kind {no}IN ('x', 'it''s')", "kind = 'y'", "LOWER(kind) <> 'x'", f"kind {no}LIKE 'z%'"),
        lambda: either(f"{no}flag", "flag = FALSE", "flag IS NOT TRUE", f"{column} IS {no}NULL", '"order" IN (1, 2)'),
        lambda: either(f"1.0 * a / NULLIF(b, 0) {sign} 1", f"COALESCE({column}, 0) {sign} b - 1", *extra),
    ]
    makers += [lambda: rng.choice(extra)] * 3 * bool(extra)
    if depth:
        makers += [lambda: f"{part()} AND {part()}"] * 6 + [lambda: f"{part()} OR {part()}"] * 2
        makers += [lambda: f"{no}({part()} {either('AND', 'OR', 'OR')} {part()})"] * 3
    return rng.choice(makers)()


def case(rng, answers, depth=1, extra=()):
    def answer():
        return case(rng, answers, 0, extra) if depth and rng.random() < 0.15 else rng.choice(answers)

    ending = f"{rng.choice(['', *[f'ELSE {answer()} '] * 4])}END"
    if rng.random() < 0.15:
        return f"CASE kind WHEN 'x' THEN {answer()} WHEN 'y' THEN {answer()} {ending}"
    whens = " ".join(f"WHEN {test(rng, depth + 1, extra)} THEN {answer()}" for _ in range(rng.randint(1, 3)))
    return f"CASE {whens} {ending}"


def query(rng):
    """It gives the id of each row of "my rows", and `answer`."""
    labels = ["'p'", "'q'", "'r''s'", "NULL"]
    points = " + ".join(f"COALESCE({case(rng, ['1', '2', '-1'], 0)}, 0)" for _ in range(2)) + " - 0.5 * c"
    inner = f'SELECT *, {points} AS points, {test(rng, 1)} AND a > b AS big FROM "my rows"'
    computed = ["s.points >= 2", "big", "NOT big"]
    sql = rng.choice(
        [f'SELECT id, {case(rng, labels)} AS answer FROM "my rows"'] * 3
        + [
            f'SELECT id, ({test(rng, 3)}) AND c < 9 AS answer FROM "my rows"',
            f'SELECT id, {case(rng, ["1", "2.5", "b"], 0)} + {points} AS answer FROM "my rows"',
            f'SELECT id, {case(rng, labels, 0, [f"{points} >= 2"])} AS answer FROM "my rows"',
            f"WITH s AS ({inner}) SELECT id, {case(rng, labels, 1, computed)} AS answer FROM s",
        ]
    )
    notes, ending, noise = count(), rng.choice(["\n", "\r\n"]), rng.choice([0, 0.03, 0.15])

    def spaced(found):
        if found[0] != " " or rng.random() >= noise:
            return found[0]
        return rng.choice([f"{ending}    ", "  ", f" -- note{next(notes)};{ending}  ", f" /* note{next(notes)}; */ "])

    sql = re.sub(r"'[^']*'|\"[^\"]*\"| ", spaced, sql)
    sql = re.sub(" (?=WHEN|ELSE|END)", f"{ending}  ", sql) if rng.random() < 0.5 else sql
    return (sql.lower() if rng.random() < 0.5 else sql) + ending


def condition(rng, depth=1):
    measure = rng.choice(
        [*map(Cell, ["a", "b", "order", "Outage [min]"]), Arithmetic(Cell("c"), (("/", Cell("order")),))]
    )
    found = [Compare(measure, rng.choice(["<", "<=", ">", ">="]), Number(rng.choice([-1.0, 0.5, 2.0])))] * 4
    found += [
        Name("flag"),
        Missing("c"),
        OneOf("kind", tuple(rng.sample(KINDS, rng.randint(1, 2)))),
        Like("kind", "%s"),
    ]
    if depth and rng.random() < 0.2:
        terms = tuple((rng.choice([1, 1, 2, -1]), condition(rng, 0)) for _ in range(3))
        found = [AtLeast(rng.randint(1, 2), terms)]
    return Not(rng.choice(found)) if rng.random() < 0.25 else rng.choice(found)


def varied(rng, member):
    if as_cut(member) and rng.random() < 0.8:
        return with_threshold(member, Number(rng.choice([-1.5, 0.25, 3.0])))
    inner = member.inner if isinstance(member, Not) else member
    if isinstance(inner, OneOf) and inner.column == "kind":
        inner = OneOf("kind", tuple(rng.sample(KINDS, rng.randint(1, 3))))
        return Not(inner) if isinstance(member, Not) else inner
    return condition(rng)


def mutated(rng, rules):
    for _ in range(rng.randint(1, 4)):
        name = rng.choice(list(rules.rests_on))
        if name in rules.definitions:
            old = rules.definitions[name]
            rules = rules.with_values({name: replace(old, expression=changed(rng, old.expression))})
            continue
        own = list(rules.concepts[name])
        at, roll = rng.randrange(len(own)), rng.random()
        path, group = rng.choice(list(groups(own[at].body)))
        terms = list(group.terms)
        if roll < 0.2 or own[at].body == NEVER or not terms:
            own.append(Rule(name, conjunction([*rng.choice([(), own[at].body.members[:1]]), condition(rng)])))
        elif roll < 0.35:
            del own[at]
        else:
            index = rng.randrange(len(terms))
            points, member = terms[index]
            ways = [[(points, varied(rng, member))]] * 2 + [[], [(points, member), (1, condition(rng))]]
            terms[index : index + 1] = rng.choice(ways)
            group = AtLeast(2, (*terms, (1, condition(rng, 0)))) if roll > 0.9 else with_terms(group, terms)
            own[at] = replace(own[at], body=conjunction([with_group(own[at].body, path, group)]))
        rules = rules.with_concepts({name: own})
    return rules
