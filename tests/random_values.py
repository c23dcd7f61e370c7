"""Seeded random definitions of named values, and random changes to them."""

from kbref.logic.conditions import Compare, Missing, Name, Not, OneOf, conjunction
from kbref.logic.expressions import Absolute, Arithmetic, Call, Cell, Number
from kbref.logic.values import Addend, Branch, Cases, addends, is_sum, sum_of

NUMBERS = ("a", "b", "c")


def number(random):
    return Number(float(random.choice([-2, 0, 1, 2, 3, 0.5, 10])))


def condition(random):
    cut = Compare(Cell(random.choice(NUMBERS)), random.choice(["<", "<=", ">", ">="]), number(random))
    others = [Name("flag"), Not(Name("flag")), OneOf("kind", ("x",)), Missing("a"), conjunction([cut, Name("flag")])]
    return random.choice([cut] * 5 + others)


def expression(random, depth=3):
    kind = random.randrange(8 if depth else 2)
    parts = [expression(random, depth - 1) for _ in range(random.randint(2, 3) if kind > 1 else 0)]
    if kind < 2:
        return Cell(random.choice(NUMBERS)) if kind else number(random)
    if kind < 5:
        return Arithmetic(parts[0], tuple((random.choice("+-" if kind < 4 else "*/"), part) for part in parts[1:]))
    if kind < 7:
        values = [random.choice([number(random), number(random), part]) for part in parts]
        branches = [Branch(condition(random), value) for value in values]
        return Cases((*branches, *[Branch(None, number(random))] * random.randrange(2)))
    word = random.choice(["min", "max", "coalesce", "log", "round", "abs"])
    return Absolute(parts[0]) if word == "abs" else Call(word, tuple(parts[:1] if word in ("log", "round") else parts))


def changed(random, old):
    if random.random() < 0.08:
        return expression(random, 1)
    new = old.with_operands([changed(random, operand) for operand in old.operands])
    if isinstance(new, Cases):
        kept = [Branch(random.choice([test, test, condition(random)]), value) for test, value in new.tested]
        kept = [branch for branch in kept if random.random() < 0.8]
        for _ in range(random.randrange(2) or not kept):
            kept.insert(random.randint(0, len(kept)), Branch(condition(random), number(random)))
        return Cases((*kept, *[Branch(None, random.choice([new.otherwise, number(random)]))] * random.randrange(2)))
    if random.random() < (0.6 if is_sum(new) else 0.1):
        terms = [term for term in addends(new) if random.random() < 0.8]
        return sum_of(terms + [Addend(random.choice("+-"), expression(random, 1))] * random.randrange(2))
    return new
