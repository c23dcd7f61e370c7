"""Edits to a value that may pay: to its constants, thresholds and lists, and what it may lose or gain."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kbref.evaluate.bits import pack
from kbref.evaluate.facts import Truth
from kbref.logic.conditions import Among, OneOf
from kbref.logic.expressions import Number
from kbref.logic.values import Cases, is_sum
from kbref.search.cuts import constant, quantile_cuts
from kbref.search.values.additions import Additions
from kbref.search.values.knobs import (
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
from kbref.search.values.reshaping import without_branch, without_term
from kbref.search.values.screening import Proposal, Screen
from kbref.search.values.trace import Trace
from kbref.search.values.tuner import Tuner
from kbref.settings import tuning

# Multiples of a constant that are tried where its slope may mislead.
PROBES = (0.25, 0.5, 0.75, 1.33, 2.0, 4.0)


def proposals_by_slopes(trace: Trace, loss: Loss, tuner: Tuner, materials: Materials) -> Iterator[list[Proposal]]:
    """The best first. Conditions are narrowed only if nothing else pays, so that items stay apart."""
    screen = Screen(trace, loss, tuner, materials)
    own, new = _Changes(screen), Additions(screen)
    for kinds in ([own.constants, own.thresholds, own.drops, own.lists, new.branches, new.terms], [new.narrowings]):
        found = [one for kind in kinds for one in kind() if one.worth > -tuning().values.benefit_of_doubt]
        yield sorted(found, key=lambda proposal: -proposal.worth)


class _Changes:
    def __init__(self, screen: Screen) -> None:
        self._screen, self._trace, self._knobs = screen, screen.trace, screen.knobs

    def constants(self) -> Iterator[Proposal]:
        trace, settings = self._trace, tuning().values
        places = [at for at in constants(trace) if not self._knobs.is_free(trace.parts[at])]
        slopes = {at: trace.slope(at) for at in places}
        cuts = [at for at in thresholds(trace) if not self._knobs.is_free(trace.parts[at])]
        tied = [] if self._knobs.is_score else [group for group in ties(trace, places + cuts) if slopes.keys() & group]
        for group in [*([at] for at in places), *tied]:
            first = next(at for at in group if at in slopes)
            value, room = trace.number(first), self._knobs.constant_room(trace, first)
            gain, _ = self._screen.tested(
                np.sum([slopes[at] for at in group if at in slopes], 0)[:, None], room.low - value, room.high - value
            )
            start = value
            if bends(trace, first) or self._screen.loss.smooth is not self._screen.loss:
                near = [value + count * room.step for count in (-2, -1, 1, 2)] if room.step else self._probes(first)
                for probe in dict.fromkeys(map(room.nearest, near)):
                    if (
                        found := self._screen.total
                        - self._screen.loss.total(trace.having(dict.fromkeys(group, probe)).output)
                    ) > gain:
                        gain, start = found, probe
            price = self._screen.number_price + settings.odd_place_price * is_oddly_placed(trace, first)
            yield Proposal(gain - price, dict.fromkeys(group, self._freed(first, start)))
        for at, _ in self._screen.cases:
            own = [one for one in trace.inputs[at] if one in slopes]
            if self._knobs.is_score and trace.parts[at].branches[-1].condition is None and own:
                own.remove(min(own, key=trace.number))
            if len(own) > 1:
                price = self._screen.number_price + settings.further_number_price * (len(own) - 1)
                yield Proposal(
                    self._screen.jointly([slopes[one] for one in own]) - price, {one: self._freed(one) for one in own}
                )
        if not self._knobs.is_score and len(freed := self._knobs.all_freed(trace)) > 1:
            yield Proposal(
                self._screen.jointly([slopes[at] for at in freed]) - 2 * self._screen.number_price - len(freed) / 2,
                freed,
            )

    def _probes(self, at: int) -> list[float]:
        """Also the sizes of what a floor or a cap is set against."""
        trace, user = self._trace, self._trace.users[at][0]
        probes = [trace.number(at) * factor for factor in PROBES]
        if getattr(trace.parts[user], "word", "") in ("min", "max"):
            other = trace.values[next((one for one in trace.inputs[user] if one != at), at)]
            probes += quantile_cuts(other[:1_000], 5)
        return probes

    def thresholds(self) -> Iterator[Proposal]:
        trace, price = self._trace, self._screen.prices.place + tuning().evidence.threshold_price
        places = [at for at in thresholds(trace) if not self._knobs.is_free(trace.parts[at])]
        tied = ties(trace, places)
        # Two branches that meet at one number would otherwise part, and leave a gap.
        joined = {at for group in tied if len({item_of(trace, one) for one in group}) == 1 for at in group}
        for group in [*([at] for at in places if at not in joined), *tied]:
            least = price - tuning().values.benefit_of_doubt
            near = self._screen.tuner.best_threshold(trace, self._screen.loss, group, self._screen.basis, least)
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
        for cut in self._screen.materials.cuts(measure, values, tuning().values.far_cuts):
            if room.nearest((number := constant(cut, measure, trace.facts.table)).value) == number.value:
                yield (
                    number,
                    self._screen.total
                    - self._screen.loss.total(trace.having(dict.fromkeys(group, number.value)).output),
                )

    def drops(self) -> Iterator[Proposal]:
        trace, price = self._trace, self._screen.prices.place + tuning().evidence.sign_price
        never = Truth(pack(np.zeros(trace.facts.rows, bool)))
        for at, cases in self._screen.cases:
            for index in range(len(cases.tested)):
                if swaps := without_branch(trace, at, index, self._knobs.is_score):
                    yield Proposal(self._screen.gain_of(trace.having({trace.inputs[at][index]: never})) - price, swaps)
        for user in (at for at, part in enumerate(trace.parts) if is_sum(part) and is_arithmetic(trace, at)):
            for at in trace.inputs[user]:
                is_whole = not isinstance(trace.parts[at], Cases) or len(trace.parts[at].tested) > 1
                if is_whole and (swaps := without_term(trace, at)):
                    yield Proposal(self._screen.gain_of(trace.having({at: 0.0})) - price, swaps)

    def lists(self) -> Iterator[Proposal]:
        """One value more or less in `zone in (a, b)`."""
        trace, price = self._trace, self._screen.prices.place + tuning().evidence.threshold_price
        for at, part in enumerate(trace.parts):
            others: list[OneOf | Among] = []
            if isinstance(part, OneOf) and is_open(trace, at) and self._screen.may_grow(item_of(trace, at)):
                known = [
                    test.values[0] for test in self._screen.materials.tests_of(part.column) if isinstance(test, OneOf)
                ]
                fewer = [tuple(one for one in part.values if one != gone) for gone in part.values]
                more = [(*part.values, new) for new in known if new not in part.values]
                others += [replace(part, values=values) for values in fewer + more if values]
            for other in others:
                yield Proposal(self._screen.gain_of(trace.having({at: trace.facts.truth(other)})) - price, {at: other})

    def _freed(self, at: int, value: float | None = None) -> Number:
        number = self._trace.parts[at]
        return self._knobs.turned(number, Number(number.value if value is None else value))
