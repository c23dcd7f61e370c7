"""Makes the edit to a value that pays best, undoes those that no longer pay, and so on until none is left."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from kbref.diff import diff
from kbref.logic.edits import Edit, apply_edits
from kbref.search.values.guard import Guard
from kbref.search.values.losses import Loss
from kbref.search.values.materials import Materials
from kbref.search.values.pricing import price_of
from kbref.search.values.reshaping import Swaps
from kbref.search.values.screening import Proposal
from kbref.search.values.trace import Trace
from kbref.search.values.tuner import Tuner
from kbref.settings import tuning

# Gives rounds of proposals for a version. A later round is tried only if none of those before it pays.
Propose = Callable[[Trace, Loss, Tuner, Materials], Iterable[list[Proposal]]]


class Version(NamedTuple):
    trace: Trace
    edits: list[Edit]
    price: float


class ValueSearch:
    def __init__(self, loss: Loss, tuner: Tuner, materials: Materials, guard: Guard, propose: Propose) -> None:
        self._loss, self._tuner, self._materials, self._guard, self._propose = loss, tuner, materials, guard, propose
        self._given = Version(tuner.knobs.given, [], 0.0)

    def run(self) -> Version:
        current, seen = self._given, set()
        for _ in range(tuning().values.most_rounds):
            seen.add(current.trace.rules)
            found = (step(current) for step in (self._extended, self._refitted, self._swapped))
            pruned = (self._pruned(version) for version in found if version)
            if (following := next((one for one in pruned if one.trace.rules not in seen), None)) is None:
                break
            current = following
        while current.edits and not self._guard.keeps_numbers(current.trace):
            simpler = [version for version in self._simpler(current) if len(version.edits) < len(current.edits)]
            current = max(simpler or [self._given], key=lambda version: self._guard.keeps_numbers(version.trace))
        return current if current.edits and self._predicts(current) else self._given

    def _extended(self, current: Version, barred: Version | None = None) -> Version | None:
        loss = self._loss.at(current.trace.output)
        rounds = self._propose(current.trace, loss, self._tuner, self._materials)
        return next(filter(None, (self._with_best(current, loss, proposals, barred) for proposals in rounds)), None)

    def _with_best(
        self, current: Version, loss: Loss, proposals: list[Proposal], barred: Version | None
    ) -> Version | None:
        """With the best proposal, and then with any other that paid and still does."""
        settings, trace = tuning().values, current.trace
        paying: list[tuple[float, Version, Swaps]] = []
        failures = refusals = 0
        for proposal in proposals:
            version = self._version(trace.of(trace.swapped(proposal.swaps)), loss, trace)
            if version is None or (barred and version.trace.rules == barred.trace.rules):
                refusals += 1
            elif self._is_better(version, current, loss):
                paying.append((self._cost(version, loss), version, proposal.swaps))
            else:
                failures += 1
            if (
                failures + len(paying) >= settings.proposals_verified + trace.rules.size // 20
                or refusals >= settings.proposals_refused
            ):
                break
        best = None
        for _, version, swaps in sorted(paying, key=lambda found: found[0]):
            if best is None:
                best = version if self._guard.accepts(version.trace, version.edits) else None
            elif trace.rules.size > settings.most_fitted_together:
                best = self._also(best, trace, swaps) or best
        return best

    def _also(self, current: Version, earlier: Trace, swaps: Swaps) -> Version | None:
        """With a proposal that was made for an earlier version. A large value would otherwise need many rounds."""
        trace, loss = current.trace, self._loss.at(current.trace.output)
        moved = {at: new for old, new in swaps.items() if (at := trace.place(earlier.parts[old])) is not None}
        version = self._version(trace.of(trace.swapped(moved)), loss, trace) if len(moved) == len(swaps) else None
        return version if version and self._improves(version, current, loss) else None

    def _pruned(self, current: Version) -> Version:
        """Tuned again, and without the edits that the others have made needless."""
        loss = self._loss.at(current.trace.output)
        tuned = self._version(current.trace, loss)
        slack = tuning().candidates.indifference
        if tuned and self._cost(tuned, loss) < self._cost(current, loss) + slack:
            current = tuned if self._guard.accepts(tuned.trace, tuned.edits) else current
        while len(current.edits) > 1:
            loss = self._loss.at(current.trace.output)
            options = sorted(self._simpler(current), key=lambda version: self._cost(version, loss))
            simpler = (version for version in options if version.price < current.price)
            if (best := next((version for version in simpler if self._improves(version, current, loss)), None)) is None:
                break
            current = best
        return current

    def _refitted(self, current: Version) -> Version | None:
        """With all constants fitted at once, and perhaps without a new term, which may only stand in for several."""
        knobs, loss = self._tuner.knobs, self._loss.at(current.trace.output)
        added = [edit for edit in current.edits if edit.kind in ("add_term", "add_condition")]
        if knobs.is_score or not 0 < len(added) <= tuning().values.most_edits_swapped:
            return None
        traces = [current.trace, *(self._without(current, edit) for edit in added)]
        freed = (trace.of(trace.swapped(knobs.all_freed(trace))) for trace in traces)
        versions = filter(None, (self._version(trace, loss, current.trace) for trace in freed))
        best = min(versions, key=lambda version: self._cost(version, loss), default=None)
        return best if best and self._improves(best, current, loss) else None

    def _swapped(self, current: Version) -> Version | None:
        """With another edit in place of one, since the first that paid may only have stood in for the right one."""
        if not 0 < len(current.edits) <= tuning().values.most_edits_swapped:
            return None
        loss = self._loss.at(current.trace.output)
        for simpler in self._simpler(current):
            if other := self._extended(simpler, barred=current):
                other = self._pruned(other)
                if self._cost(other, loss) < self._cost(current, loss) - 0.5 and self._improves(other, current, loss):
                    return other
        return None

    def _simpler(self, current: Version) -> Iterator[Version]:
        """Without each edit in turn."""
        trace, loss = current.trace, self._loss.at(current.trace.output)
        for edit in current.edits:
            if version := self._version(self._without(current, edit), loss, trace, is_tuned=len(current.edits) <= 12):
                yield version

    def _without(self, current: Version, edit: Edit) -> Trace:
        others = [other for other in current.edits if other is not edit]
        return current.trace.of(apply_edits(self._given.trace.rules, others))

    def _version(self, trace: Trace, loss: Loss, settled: Trace | None = None, is_tuned: bool = True) -> Version | None:
        """None where the limits rule it out."""
        if not np.isfinite(trace.output).all():
            return None
        trace = self._tuner.tuned(trace, loss, settled) if is_tuned else trace
        edits = diff(self._given.trace.rules, trace.rules)
        if not (np.isfinite(trace.output).all() and self._guard.allows(trace, edits)):
            return None
        return Version(trace, edits, price_of(edits, self._materials.pool.prices, loss.least_gain))

    def _cost(self, version: Version, loss: Loss) -> float:
        return loss.total(version.trace.output) + version.price

    def _is_better(self, new: Version, old: Version, loss: Loss) -> bool:
        """Whichever has the higher price must earn the difference."""
        if new.price > old.price:
            return loss.pays(old.trace.output, new.trace.output, new.price - old.price)
        if new.price < old.price:
            return not loss.pays(new.trace.output, old.trace.output, old.price - new.price)
        return self._cost(new, loss) < self._cost(old, loss) - 0.5

    def _improves(self, new: Version, old: Version, loss: Loss) -> bool:
        return self._is_better(new, old, loss) and self._guard.accepts(new.trace, new.edits)

    def _predicts(self, revised: Version) -> bool:
        """Against a target that is only noise, shrinking a formula would pay, but mend nothing."""
        loss, least, given = self._loss.smooth, tuning().evidence.signal, self._given.trace.output
        is_flat_fee = not (np.ptp(given) or np.ptp(revised.trace.output))
        return is_flat_fee or loss.signal(given) > least or loss.signal(revised.trace.output) > least + revised.price
