"""Quick deduction about rules, without data or a solver. What it concludes is certain; it may miss some things."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, product

from kbref.analysis.regions import Regions
from kbref.logic.conditions import Condition, Name
from kbref.logic.fold import Side, fold_rules, needed_sides
from kbref.logic.gates import Gate, Literal, lower
from kbref.logic.rules import RuleBase

# A subject is something that conditions test, such as `age`, and its regions are the ranges that they tell apart.
# This has, by subject, the regions in which a row may still lie, as bits. A subject that is not listed may lie in any.
Known = dict[int, int]
ANY = -1
# A concept passes this much of what it implies to its users, which keeps long chains linear.
MOST_IMPLIED = 48
MOST_RULES_OPENED = 12
_MOST_POINTS = 1_000


@dataclass(frozen=True, eq=False, slots=True)
class Claim:
    """A literal or a gate, as the reasoner sees it: it holds exactly where `subject` lies in `regions`.

    `implied` is what is certain wherever it holds, and None if it never does. A gate also has its `threshold` and
    `inputs`, and a concept's inputs are its rules.
    """

    subject: int
    regions: int
    implied: Known | None
    threshold: int = 0
    inputs: Sequence[tuple[int, "Claim"]] = field(default=(), repr=False)
    is_concept: bool = False


class Reasoner:
    def __init__(self, rules: RuleBase) -> None:
        self._regions = Regions(rules)
        self._subjects: dict[Hashable, int] = {}
        sides = needed_sides(rules, [*product(rules.concepts, [True]), *product(rules.derived, [False])])
        self._claim = fold_rules(rules, self._literal, self._gate, sides, self._named)

    def concept(self, head: str) -> Claim:
        return self._claim(Literal(Name(head)))

    def condition(self, condition: Condition) -> Claim:
        """Of a branch of `cases` in the rule base."""
        return self._claim(lower(condition))

    def rules(self, head: str) -> list[Claim]:
        """Each has the members of its rule's body as inputs."""
        return [rule for _, rule in self.concept(head).inputs]

    def _subject(self, name: Hashable) -> int:
        return self._subjects.setdefault(name, len(self._subjects))

    def _literal(self, literal: Literal) -> Claim:
        subject, regions = self._regions.exactly(*literal)
        found = [(subject, regions), *self._regions.consequences(*literal)]
        implied = {self._subject(name): inside for name, inside in found}
        return Claim(self._subject(subject), regions, implied if regions else None)

    def _gate(self, gate: Gate[Claim]) -> Claim:
        """The subject is the gate's score, so that 3 of some conditions implies 2 of them."""
        threshold, inputs = gate.threshold, gate.inputs
        members = tuple(sorted((weight, part.subject, part.regions) for weight, part in inputs))
        subject = self._subject(("score", members, max(threshold, _MOST_POINTS)))
        regions = ANY << min(max(threshold, 0), _MOST_POINTS)
        known = _implied(threshold, inputs, {}, 0)
        return Claim(subject, regions, None if known is None else known | {subject: regions}, threshold, inputs)

    def _named(self, side: Side, rules: Claim) -> Claim:
        """A concept is the OR of its rules, under a subject of its own so that its two sides exclude each other."""
        name, regions = self._regions.exactly(Name(side[0]), side[1])
        subject, implied = self._subject(name), rules.implied
        if implied is not None:
            beyond_score = (item for item in implied.items() if item[0] != rules.subject)
            implied = {subject: regions, **dict(islice(beyond_score, MOST_IMPLIED))}
        return replace(rules, subject=subject, regions=regions, implied=implied, is_concept=True)


def supposing(claims: Iterable[Claim], depth: int = 1) -> Known | None:
    """What is certain where all the claims hold; None if they never do. Looks into `depth` levels of concepts."""
    inputs = [(1, claim) for claim in claims]
    return _implied(len(inputs), inputs, {}, depth)


def follows(claim: Claim, known: Mapping[int, int], depth: int = 2) -> bool:
    if not known.get(claim.subject, ANY) & ~claim.regions:
        return True
    if not claim.inputs or (claim.is_concept and not (depth and len(claim.inputs) <= MOST_RULES_OPENED)):
        return False
    spare = sum(weight for weight, _ in claim.inputs) - claim.threshold
    for weight, part in claim.inputs:
        if not follows(part, known, depth - claim.is_concept) and (spare := spare - weight) < 0:
            return False
    return spare >= 0


def _narrow(known: Known, by: Known | None) -> bool:
    """Adds `by` to what is known, in place. Returns False if the two contradict each other."""
    if by is None:
        return False
    for subject, regions in by.items():
        known[subject] = left = known.get(subject, ANY) & regions
        if not left:
            return False
    return True


def _assume(claim: Claim, known: Known, depth: int) -> Known | None:
    if not _narrow(known, claim.implied):
        return None
    if claim.inputs and depth and not (claim.is_concept and len(claim.inputs) > MOST_RULES_OPENED):
        return _implied(claim.threshold, claim.inputs, known, depth - claim.is_concept)
    return known


def _implied(threshold: int, inputs: Sequence[tuple[int, Claim]], known: Known, depth: int) -> Known | None:
    """Narrows `known`, in place, to the rows where the inputs weigh `threshold` or more."""
    if threshold <= 0:
        return known
    if threshold == sum(weight for weight, _ in inputs):
        needed = [part for weight, part in inputs if weight]
        holds = all(_narrow(known, part.implied) for part in needed)
        opened = (part for part in needed if part.inputs and depth)
        return known if holds and all(_assume(part, known, depth) is not None for part in opened) else None
    cases = [(weight, part, _assume(part, dict(known), depth)) for weight, part in inputs if weight]
    open_cases = [(weight, part, case) for weight, part, case in cases if case is not None]
    if _highest_score((weight, part) for weight, part, _ in open_cases) < threshold:
        return None
    spare = sum(weight for weight, *_ in open_cases) - threshold
    common = open_cases[0][2]
    for *_, case in open_cases[1:]:
        common = {subject: regions | case[subject] for subject, regions in common.items() if subject in case}
    certain = [common, *(case for weight, _, case in open_cases if weight > spare)]
    return known if all(_narrow(known, case) for case in certain) else None


def _highest_score(inputs: Iterable[tuple[int, Claim]]) -> int:
    """Of inputs that exclude each other, only the heaviest can count."""
    score = 0
    rivals: dict[int, tuple[int, int]] = {}
    for weight, part in inputs:
        covered, heaviest = rivals.get(part.subject, (0, 0))
        if covered & part.regions:
            score += weight
        else:
            rivals[part.subject] = covered | part.regions, max(heaviest, weight)
    return score + sum(heaviest for _, heaviest in rivals.values())
