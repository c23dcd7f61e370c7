"""What a value may gain: a tier or case, a further condition on a branch, an item or a term."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from kbref.evaluate.bits import pack
from kbref.evaluate.facts import Truth
from kbref.logic.canonical import subject
from kbref.logic.conditions import COMPARISONS, Compare, OneOf, as_cut, atoms, conjunction, negation
from kbref.logic.expressions import Arithmetic, Cell, Expression, Named, Number
from kbref.logic.values import Branch, Cases, Definition, addends, is_sum
from kbref.search.cuts import constant
from kbref.search.values.knobs import are_tiers, is_arithmetic, offset_of, takes_columns
from kbref.search.values.reshaping import with_term
from kbref.search.values.screening import Proposal, Screen
from kbref.search.values.trace import unshared
from kbref.settings import tuning

# New terms are tried in this many sums, from the outermost in.
MOST_SUMS = 6


class Additions:
    def __init__(self, screen: Screen) -> None:
        self._screen, self._trace, self._knobs = screen, screen.trace, screen.knobs

    def branches(self) -> Iterator[Proposal]:
        """A further tier or case in a `cases`."""
        trace = self._trace
        for at, cases in self._screen.cases:
            slope, waiting = trace.slope(at), [np.ones(trace.facts.rows, bool)]
            for place in trace.inputs[at][: len(cases.tested)]:
                waiting.append(waiting[-1] & ~trace.holds(place))
            yield from self._tiers(at, cases, slope, waiting)
            if not self._screen.may_grow(at):
                continue
            subjects = {subject(atom) for test, _ in cases.tested for atom in atoms(test)}
            if isinstance(cases.otherwise, Number) and (
                self._is_small or any(isinstance(test, OneOf) for test, _ in cases.tested)
            ):
                for gain, move, test in self._screen.best_tests(slope * waiting[-1], subjects):
                    branch = Branch(test, Number(cases.otherwise.value + move))
                    yield Proposal(
                        gain - self._screen.number_price, {at: _with_branch(cases, len(cases.tested), branch)}
                    )

    def narrowings(self) -> Iterator[Proposal]:
        """A further condition on a branch."""
        trace, never = self._trace, Truth(pack(np.zeros(self._trace.facts.rows, bool)))
        for at, cases in self._screen.cases:
            for place, (test, _) in zip(trace.inputs[at], cases.tested, strict=False):
                if self._screen.may_grow(at) and (self._is_small or self._knobs.given.place(test) is None):
                    lost = trace.having({place: never}).output - trace.output
                    for gain, _, other in self._screen.best_tests(np.nan_to_num(lost), is_narrowing=True):
                        yield Proposal(gain - self._screen.prices.place, {place: conjunction([test, other])})

    def terms(self) -> Iterator[Proposal]:
        trace, materials, prices = self._trace, self._screen.materials, self._screen.prices
        for at in self._sums:
            slope, terms = trace.slope(at), [term for _, term in addends(trace.parts[at])]
            places = trace.inputs[at] if is_sum(trace.parts[at]) else [at]
            # In a score, a column has one item, even if that has a name of its own.
            items = [cases for _, cases in self._screen.cases] if self._knobs.is_score else []
            tests = [test for term in (*terms, *items) if isinstance(term, Cases) for test, _ in term.tested]
            taken = {subject(atom) for test in tests for atom in atoms(test)}
            for gain, move, test in self._screen.best_tests(slope, barred=taken):
                # A test and its opposite would be a constant in disguise.
                if negation(test) not in tests:
                    item = Cases((Branch(test, Number(move)),))
                    yield Proposal(gain - self._screen.number_price, with_term(trace, at, item))
            scaled = {}
            for place, term in zip(places, terms, strict=True):
                gain = scaled[_names([term])] = self._screen.tested(
                    (slope * np.nan_to_num(trace.values[place]))[:, None]
                )[0]
                if isinstance(term, Cell | Named) and place != at:
                    yield Proposal(gain - self._screen.number_price, {place: _product(Number(1.0), unshared(term))})
            if self._knobs.is_score and not takes_columns(trace.parts[at]):
                continue
            options = materials.terms(is_score=self._knobs.is_score)
            if not (self._knobs.is_score or offset_of(trace, at) is not None):
                yield Proposal(
                    self._screen.tested(slope[:, None])[0] - self._screen.number_price,
                    with_term(trace, at, Number(0.0)),
                )
            for kind in options:
                gains, moves = self._screen.tested_each(kind.values * slope[:, None])
                # A new term must do more than another factor on the owner's own term for those columns would.
                least = np.array([scaled.get(_names(factors), -np.inf) for factors in kind.factors])
                gains[gains < least + tuning().evidence.threshold_price] = -np.inf
                best = int(gains.argmax())
                term = _product(Number(float(moves[best])), *map(unshared, kind.factors[best]))
                yield Proposal(gains[best] - self._screen.number_price - kind.price, with_term(trace, at, term))
            if not self._knobs.is_score:
                for factor, values in self._factors(at):
                    for gain, move, test in self._screen.best_tests(slope * values):
                        term = Cases((Branch(test, _product(Number(move), unshared(factor))),))
                        if gain > scaled.get(_names([factor]), -np.inf):
                            yield Proposal(gain - self._screen.number_price - prices.column, with_term(trace, at, term))

    @cached_property
    def _is_small(self) -> bool:
        return sum(len(cases.tested) for _, cases in self._screen.cases) <= tuning().values.most_branches_narrowed

    def _tiers(self, at: int, cases: Cases, slope: np.ndarray, waiting: Sequence[np.ndarray]) -> Iterator[Proposal]:
        trace, tests = self._trace, [test for test, _ in cases.tested]
        last = [
            index
            for index, test in enumerate(tests)
            if as_cut(test) and not any(are_tiers(test, other) for other in tests[index + 1 :])
        ]
        for index in last:
            cut = as_cut(lowest := tests[index])
            assert cut
            measure, operator, _ = cut
            if not set(measure.columns) <= self._screen.materials.usable or not isinstance(lowest, Compare):
                continue
            tiers = [
                (place, tier[2].value)
                for place, test in enumerate(tests)
                if are_tiers(test, tests[index]) and (tier := as_cut(test))
            ]
            values, sign = (
                trace.values[trace.inputs[trace.inputs[at][index]][lowest.right is measure]],
                1 if operator[0] == ">" else -1,
            )
            options = [
                new
                for new in self._screen.materials.cuts(measure, values, tuning().candidates.cuts)
                if new not in dict(tiers).values()
            ]
            places = [next((place for place, old in tiers if sign * old < sign * new), index + 1) for new in options]
            if not options:
                continue
            columns = np.column_stack(
                [
                    slope * (waiting[place] & COMPARISONS[operator](values, new))
                    for place, new in zip(places, options, strict=True)
                ]
            )
            gains, moves = self._screen.tested_each(columns)
            best = int(gains.argmax())
            after = [*(value for _, value in cases.tested), cases.otherwise][places[best]]
            if isinstance(after, Number):
                test = Compare(unshared(measure), operator, constant(options[best], measure, trace.facts.table))
                branch = Branch(test, Number(after.value + float(moves[best])))
                price = self._screen.number_price + tuning().evidence.threshold_price
                yield Proposal(gains[best] - price, {at: _with_branch(cases, places[best], branch)})

    def _factors(self, at: int) -> list[tuple[Expression, np.ndarray]]:
        """The columns and values that a sum reads, for a rate that holds only on some rows."""
        trace, found = self._trace, dict[Expression, np.ndarray]()
        for part in trace.parts[at].parts():
            place = trace.place(part)
            if isinstance(part, Cell | Named) and place is not None and np.isfinite(trace.values[place]).all():
                found[part] = trace.values[place]
        return list(found.items())[: tuning().values.most_factors // 2]

    @cached_property
    def _sums(self) -> list[int]:
        """Where a term may go: in a sum, but not the like of `km - 10`, or at the end of the value itself."""
        trace, found = self._trace, []
        for at, part in reversed(list(enumerate(trace.parts))):
            if not (isinstance(part, Expression) and is_arithmetic(trace, at)):
                continue
            user = trace.parts[trace.users[at][0]]
            if isinstance(user, Definition):
                is_whole = user.name in trace.aim.reads
                is_rounded_sum = part.word == "round" and is_sum(part.operands[0])
                takes_terms = isinstance(part, Cases) or not (self._knobs.is_score or is_rounded_sum)
                is_place = (is_sum(part) and not _is_difference(part)) or (is_whole and (takes_terms or is_sum(part)))
            else:
                is_compound = any(term.operands and term.word != "coalesce" for term in part.operands)
                is_place = is_sum(part) and (is_compound or getattr(user, "word", "") == "round")
            found += [at] * is_place
        return found[:MOST_SUMS]


def _is_difference(part: Expression) -> bool:
    """Such as `wanted - heat`, which is a measure and no list of charges."""
    return [(sign, bool(term.operands)) for sign, term in addends(part)] == [("+", False), ("-", False)]


def _names(parts: Sequence[Expression]) -> frozenset[str]:
    return frozenset(name for part in parts for name in part.reads)


def _product(first: Expression, *others: Expression) -> Expression:
    return Arithmetic(first, tuple(("*", other) for other in others))


def _with_branch(cases: Cases, index: int, branch: Branch) -> Cases:
    return Cases((*cases.branches[:index], branch, *cases.branches[index:]))
