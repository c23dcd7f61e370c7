"""Edits to a value that may pay, each with an estimate of its gain from the slopes of the loss."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kbref.evaluate.bits import pack
from kbref.evaluate.facts import Truth
from kbref.logic.canonical import subject
from kbref.logic.conditions import COMPARISONS, Among, Compare, Condition, OneOf, as_cut, atoms, conjunction, negation
from kbref.logic.expressions import Arithmetic, Cell, Expression, Named, Number
from kbref.logic.values import Branch, Cases, Definition, addends, is_sum
from kbref.search.cuts import constant, quantile_cuts
from kbref.search.values.knobs import (
    are_tiers,
    bends,
    constants,
    cut_of,
    is_arithmetic,
    is_oddly_placed,
    is_open,
    item_of,
    thresholds,
    ties,
)
from kbref.search.values.losses import Loss
from kbref.search.values.materials import Materials
from kbref.search.values.reshaping import Swaps, with_term, without_branch, without_term
from kbref.search.values.trace import Trace, unshared
from kbref.search.values.tuner import Tuner
from kbref.settings import tuning

# Multiples of a constant that are tried where its slope may mislead.
PROBES = (0.25, 0.5, 0.75, 1.33, 2.0, 4.0)
# New terms are tried in this many sums, from the outermost in.
MOST_SUMS = 6


class Proposal(NamedTuple):
    """`worth` is the estimated gain less a rough price."""

    worth: float
    swaps: Swaps


def proposals_by_slopes(trace: Trace, loss: Loss, tuner: Tuner, materials: Materials) -> Iterator[list[Proposal]]:
    return _Proposer(trace, loss, tuner, materials).rounds()


class _Proposer:
    def __init__(self, trace: Trace, loss: Loss, tuner: Tuner, materials: Materials) -> None:
        self._trace, self._loss, self._tuner, self._materials = trace, loss, tuner, materials
        self._knobs, self._prices = tuner.knobs, materials.pool.prices
        self._pull, self._curvature = loss.scouting(trace.output)
        self._basis = tuner.basis(trace, loss, tuner.knobs.free(trace, constants))
        self._pull = self._pull - self._curvature * (self._basis @ (self._pull @ self._basis))
        self._total = loss.total(trace.output)
        self._number_price = self._prices.place + tuning().values.number_price

    def rounds(self) -> Iterator[list[Proposal]]:
        """The best first. Conditions are narrowed only if nothing else pays, so that items stay apart."""
        plain = self._constants, self._thresholds, self._drops, self._lists, self._branches, self._terms
        for kinds in (plain, [self._narrowings]):
            found = [one for kind in kinds for one in kind() if one.worth > -tuning().values.benefit_of_doubt]
            yield sorted(found, key=lambda proposal: -proposal.worth)

    def _constants(self) -> Iterator[Proposal]:
        trace, settings = self._trace, tuning().values
        places = [at for at in constants(trace) if not self._knobs.is_free(trace.parts[at])]
        slopes = {at: trace.slope(at) for at in places}
        cuts = [at for at in thresholds(trace) if not self._knobs.is_free(trace.parts[at])]
        tied = [] if self._knobs.is_score else [group for group in ties(trace, places + cuts) if slopes.keys() & group]
        for group in [*([at] for at in places), *tied]:
            first = next(at for at in group if at in slopes)
            value, room = trace.number(first), self._knobs.constant_room(trace, first)
            gain, _ = self._tested(
                np.sum([slopes[at] for at in group if at in slopes], 0)[:, None], room.low - value, room.high - value
            )
            start = value
            if bends(trace, first) or self._loss.smooth is not self._loss:
                near = [value + count * room.step for count in (-2, -1, 1, 2)] if room.step else self._probes(first)
                for probe in dict.fromkeys(map(room.nearest, near)):
                    if (
                        found := self._total - self._loss.total(trace.having(dict.fromkeys(group, probe)).output)
                    ) > gain:
                        gain, start = found, probe
            price = self._number_price + settings.odd_place_price * is_oddly_placed(trace, first)
            yield Proposal(gain - price, dict.fromkeys(group, self._freed(first, start)))
        for at, _ in self._cases:
            own = [one for one in trace.inputs[at] if one in slopes]
            if self._knobs.is_score and trace.parts[at].branches[-1].condition is None and own:
                own.remove(min(own, key=trace.number))
            if len(own) > 1:
                price = self._number_price + settings.further_number_price * (len(own) - 1)
                yield Proposal(
                    self._jointly([slopes[one] for one in own]) - price, {one: self._freed(one) for one in own}
                )
        if not self._knobs.is_score and len(freed := self._knobs.all_freed(trace)) > 1:
            yield Proposal(self._jointly([slopes[at] for at in freed]) - 2 * self._number_price - len(freed) / 2, freed)

    def _probes(self, at: int) -> list[float]:
        """Also the sizes of what a floor or a cap is set against."""
        trace, user = self._trace, self._trace.users[at][0]
        probes = [trace.number(at) * factor for factor in PROBES]
        if getattr(trace.parts[user], "word", "") in ("min", "max"):
            other = trace.values[next((one for one in trace.inputs[user] if one != at), at)]
            probes += quantile_cuts(other[:1_000], 5)
        return probes

    def _thresholds(self) -> Iterator[Proposal]:
        trace, price = self._trace, self._prices.place + tuning().evidence.threshold_price
        places = [at for at in thresholds(trace) if not self._knobs.is_free(trace.parts[at])]
        tied = ties(trace, places)
        # Two branches that meet at one number would otherwise part, and leave a gap.
        joined = {at for group in tied if len({item_of(trace, one) for one in group}) == 1 for at in group}
        for group in [*([at] for at in places if at not in joined), *tied]:
            least = price - tuning().values.benefit_of_doubt
            near = self._tuner.best_threshold(trace, self._loss, group, self._basis, least)
            options = [*filter(None, [near]), *(self._far_cuts(group) if self._knobs.is_score else ())]
            if found := max(options, key=lambda option: option[1], default=None):
                number = self._knobs.turned(trace.parts[group[0]], found[0])
                yield Proposal(found[1] - price, dict.fromkeys(group, number))

    def _far_cuts(self, group: list[int]) -> Iterator[tuple[Number, float]]:
        """A few thresholds with their exact gains. A long move shifts a score's curve too far for slopes to tell."""
        trace, room = self._trace, self._knobs.cut_room(self._trace, group)
        test = trace.users[group[0]][0]
        measure = cut_of(trace.parts[test])[0]
        values = trace.values[next(at for at in trace.inputs[test] if at != group[0])]
        for cut in self._materials.cuts(measure, values, tuning().values.far_cuts):
            if room.nearest((number := constant(cut, measure, trace.facts.table)).value) == number.value:
                yield number, self._total - self._loss.total(trace.having(dict.fromkeys(group, number.value)).output)

    def _drops(self) -> Iterator[Proposal]:
        trace, price = self._trace, self._prices.place + tuning().evidence.sign_price
        never = Truth(pack(np.zeros(trace.facts.rows, bool)))
        for at, cases in self._cases:
            for index in range(len(cases.tested)):
                if swaps := without_branch(trace, at, index, self._knobs.is_score):
                    yield Proposal(self._gain_of(trace.having({trace.inputs[at][index]: never})) - price, swaps)
        for user in (at for at, part in enumerate(trace.parts) if is_sum(part) and is_arithmetic(trace, at)):
            for at in trace.inputs[user]:
                is_whole = not isinstance(trace.parts[at], Cases) or len(trace.parts[at].tested) > 1
                if is_whole and (swaps := without_term(trace, at)):
                    yield Proposal(self._gain_of(trace.having({at: 0.0})) - price, swaps)

    def _lists(self) -> Iterator[Proposal]:
        """One value more or less in `zone in (a, b)`."""
        trace, price = self._trace, self._prices.place + tuning().evidence.threshold_price
        for at, part in enumerate(trace.parts):
            others: list[OneOf | Among] = []
            if isinstance(part, OneOf) and is_open(trace, at) and self._may_grow(item_of(trace, at)):
                known = [test.values[0] for test in self._materials.tests_of(part.column) if isinstance(test, OneOf)]
                fewer = [tuple(one for one in part.values if one != gone) for gone in part.values]
                more = [(*part.values, new) for new in known if new not in part.values]
                others += [replace(part, values=values) for values in fewer + more if values]
            for other in others:
                yield Proposal(self._gain_of(trace.having({at: trace.facts.truth(other)})) - price, {at: other})

    def _branches(self) -> Iterator[Proposal]:
        """A further tier or case in a `cases`."""
        trace = self._trace
        for at, cases in self._cases:
            slope, waiting = trace.slope(at), [np.ones(trace.facts.rows, bool)]
            for place in trace.inputs[at][: len(cases.tested)]:
                waiting.append(waiting[-1] & ~trace.holds(place))
            yield from self._tiers(at, cases, slope, waiting)
            if not self._may_grow(at):
                continue
            subjects = {subject(atom) for test, _ in cases.tested for atom in atoms(test)}
            if isinstance(cases.otherwise, Number) and (
                self._is_small or any(isinstance(test, OneOf) for test, _ in cases.tested)
            ):
                for gain, move, test in self._best_tests(slope * waiting[-1], subjects):
                    branch = Branch(test, Number(cases.otherwise.value + move))
                    yield Proposal(gain - self._number_price, {at: _with_branch(cases, len(cases.tested), branch)})

    def _narrowings(self) -> Iterator[Proposal]:
        """A further condition on a branch."""
        trace, never = self._trace, Truth(pack(np.zeros(self._trace.facts.rows, bool)))
        for at, cases in self._cases:
            for place, (test, _) in zip(trace.inputs[at], cases.tested, strict=False):
                if self._may_grow(at) and (self._is_small or self._knobs.given.place(test) is None):
                    lost = trace.having({place: never}).output - trace.output
                    for gain, _, other in self._best_tests(np.nan_to_num(lost), is_narrowing=True):
                        yield Proposal(gain - self._prices.place, {place: conjunction([test, other])})

    @cached_property
    def _is_small(self) -> bool:
        return sum(len(cases.tested) for _, cases in self._cases) <= tuning().values.most_branches_narrowed

    def _may_grow(self, at: int) -> bool:
        """A new item counts as one edit, so under a cap on edits it would come to hold all the others."""
        trace, knobs = self._trace, self._knobs
        values = cases.operands if isinstance(cases := trace.parts[at], Cases) else ()
        is_new = values and all(isinstance(value, Number) and not knobs.origin(value) for value in values)
        return knobs.constraints.limits.max_edits is None or not is_new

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
            if not set(measure.columns) <= self._materials.usable or not isinstance(lowest, Compare):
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
                for new in self._materials.cuts(measure, values, tuning().candidates.cuts)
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
            gains, moves = self._tested_each(columns)
            best = int(gains.argmax())
            after = [*(value for _, value in cases.tested), cases.otherwise][places[best]]
            if isinstance(after, Number):
                test = Compare(unshared(measure), operator, constant(options[best], measure, trace.facts.table))
                branch = Branch(test, Number(after.value + float(moves[best])))
                price = self._number_price + tuning().evidence.threshold_price
                yield Proposal(gains[best] - price, {at: _with_branch(cases, places[best], branch)})

    def _terms(self) -> Iterator[Proposal]:
        trace, materials, prices = self._trace, self._materials, self._prices
        for at in self._sums:
            slope, terms = trace.slope(at), [term for _, term in addends(trace.parts[at])]
            places = trace.inputs[at] if is_sum(trace.parts[at]) else [at]
            tests = [test for term in terms if isinstance(term, Cases) for test, _ in term.tested]
            taken = {subject(atom) for test in tests for atom in atoms(test)}
            for gain, move, test in self._best_tests(slope, barred=taken):
                # A test and its opposite would be a constant in disguise.
                if negation(test) not in tests:
                    item = Cases((Branch(test, Number(move)),))
                    yield Proposal(gain - self._number_price, with_term(trace, at, item))
            scaled = {}
            for place, term in zip(places, terms, strict=True):
                gain = scaled[_names([term])] = self._tested((slope * np.nan_to_num(trace.values[place]))[:, None])[0]
                if isinstance(term, Cell | Named) and place != at:
                    yield Proposal(gain - self._number_price, {place: _product(Number(1.0), unshared(term))})
            if self._knobs.is_score and all(isinstance(term, Cases | Number | Named) for term in terms):
                continue
            options = materials.terms(is_score=self._knobs.is_score)
            if not (self._knobs.is_score or any(isinstance(term, Number) for term in terms)):
                yield Proposal(self._tested(slope[:, None])[0] - self._number_price, with_term(trace, at, Number(0.0)))
            for kind in options:
                gains, moves = self._tested_each(kind.values * slope[:, None])
                # A new term must do more than another factor on the owner's own term for those columns would.
                least = np.array([scaled.get(_names(factors), -np.inf) for factors in kind.factors])
                gains[gains < least + tuning().evidence.threshold_price] = -np.inf
                best = int(gains.argmax())
                term = _product(Number(float(moves[best])), *map(unshared, kind.factors[best]))
                yield Proposal(gains[best] - self._number_price - kind.price, with_term(trace, at, term))
            if not self._knobs.is_score:
                for factor, values in self._factors(at):
                    for gain, move, test in self._best_tests(slope * values):
                        term = Cases((Branch(test, _product(Number(move), unshared(factor))),))
                        if gain > scaled.get(_names([factor]), -np.inf):
                            yield Proposal(gain - self._number_price - prices.column, with_term(trace, at, term))

    def _factors(self, at: int) -> list[tuple[Expression, np.ndarray]]:
        """The columns and values that a sum reads, for a rate that holds only on some rows."""
        trace, found = self._trace, dict[Expression, np.ndarray]()
        for part in trace.parts[at].parts():
            place = trace.place(part)
            if isinstance(part, Cell | Named) and place is not None and np.isfinite(trace.values[place]).all():
                found[part] = trace.values[place]
        return list(found.items())[: tuning().values.most_factors // 2]

    @cached_property
    def _cases(self) -> list[tuple[int, Cases]]:
        trace = self._trace
        return [
            (at, part) for at, part in enumerate(trace.parts) if isinstance(part, Cases) and is_arithmetic(trace, at)
        ]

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

    def _best_tests(
        self,
        change: np.ndarray,
        among: set[object] | None = None,
        barred: set[object] | None = None,
        is_narrowing: bool = False,
    ) -> Iterator[tuple[float, float, Condition]]:
        """The conditions under which a multiple of this change gains most beyond their price, with the multiple.

        In narrowing, the change is made whole, and where the condition does not hold.
        """
        pool, rows = self._materials.pool, np.flatnonzero(change)
        if not (pool.conditions and len(rows)):
            return
        size = float(np.sqrt(self._curvature @ change**2)) or 1.0
        weighted = self._curvature[rows] * change[rows] / size
        lines = np.vstack(
            [self._pull[rows] * change[rows] / size, weighted * change[rows] / size, self._basis[rows].T * weighted]
        )
        if is_narrowing:
            now = self._trace.output
            lines[0] = (self._loss.rows(now) - self._loss.rows(now + change))[rows]
        totals = pool.totals(lines.astype(np.float32), rows).astype(float)
        if is_narrowing:
            gains = moves = lines[0].sum() - totals[0]
        else:
            curvatures = totals[1] - (totals[2:] ** 2).sum(0)
            moves = np.where(curvatures > 1e-3 * totals[1] + 1e-9, totals[0] / np.maximum(curvatures, 1e-9), 0.0)
            gains = moves * totals[0] / 2
        worth = gains - pool.costs
        is_known = np.array([one in (among or barred or ()) for one in self._materials.subjects], bool)
        if among:
            is_own_kind = is_known & self._materials.is_listed
            worth = np.where(is_own_kind, worth + self._prices.column, worth if self._is_factor(change) else -np.inf)
        elif barred and self._knobs.is_score:
            worth[is_known] = -np.inf
        # `cases(not member: -5)` says the same as `cases(member: 5)`, and reads worse.
        worth = worth - tuning().values.odd_place_price * (self._materials.is_negated + (moves < 0) / 2)
        seen = set[int]()
        for best in np.argsort(-worth)[:12]:
            if worth[best] > 0 and pool.subjects[best] not in seen and len(seen) < 2:
                seen.add(pool.subjects[best])
                yield float(worth[best]), float(moves[best] / size), unshared(pool.conditions[best])

    def _is_factor(self, slope: np.ndarray) -> bool:
        """Whether a change by this slope is more than adding the same to each row."""
        return bool(np.ptp(slope[slope != 0]) > 1e-3 * np.abs(slope).max())

    def _freed(self, at: int, value: float | None = None) -> Number:
        number = self._trace.parts[at]
        return self._knobs.turned(number, Number(number.value if value is None else value))

    def _beyond_basis(self, columns: np.ndarray) -> np.ndarray:
        return np.asarray(columns - self._basis @ ((self._basis.T * self._curvature) @ columns))

    def _tested_each(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each column, the gain of adding its best multiple to the output, and that multiple."""
        whole, pulls = self._curvature @ columns**2, self._pull @ columns
        curvatures = whole - (((self._basis.T * self._curvature) @ columns) ** 2).sum(0)
        moves = np.where(curvatures > 1e-7 * whole, pulls / np.maximum(curvatures, 1e-300), 0.0)
        return moves * pulls / 2, moves

    def _tested(self, column: np.ndarray, low: float = -np.inf, high: float = np.inf) -> tuple[float, float]:
        (gain,), (move,) = self._tested_each(column)
        share = float(np.clip(move, low, high) / move) if move else 0.0
        return float(gain) * share * (2 - share), float(move) * share

    def _jointly(self, slopes: Sequence[np.ndarray]) -> float:
        roots = np.sqrt(self._curvature) + 1e-150
        columns = self._beyond_basis(np.column_stack(slopes)) * roots[:, None]
        columns /= np.sqrt(self._curvature @ np.column_stack(slopes) ** 2) + 1e-150
        pulls = (self._pull / roots) @ columns
        return float(pulls @ np.linalg.solve(columns.T @ columns + 1e-7 * np.eye(len(pulls)), pulls)) / 2

    def _gain_of(self, changed: Trace) -> float:
        """With what the curve of a score, or the free numbers of an estimate, can make up for."""
        loss, now, then = self._loss, self._trace.output, changed.output
        if not np.isfinite(then).all():
            return -np.inf
        if self._knobs.is_score:
            return self._total - loss.total(then)
        made_up = (loss.scouting(then)[0] - loss.scouting(now)[0]) @ self._basis
        return float(np.sum(loss.rows(now) - loss.rows(then)) + made_up @ made_up / 2)


def _is_difference(part: Expression) -> bool:
    """Such as `wanted - heat`, which is a measure and no list of charges."""
    return [(sign, bool(term.operands)) for sign, term in addends(part)] == [("+", False), ("-", False)]


def _names(parts: Sequence[Expression]) -> frozenset[str]:
    return frozenset(name for part in parts for name in part.reads)


def _product(first: Expression, *others: Expression) -> Expression:
    return Arithmetic(first, tuple(("*", other) for other in others))


def _with_branch(cases: Cases, index: int, branch: Branch) -> Cases:
    return Cases((*cases.branches[:index], branch, *cases.branches[index:]))
