"""Where the search need not look: at places that cannot gain enough, and in a large rule base at unpromising ones."""

from heapq import heappush, heappushpop

from kbref.logic.rules import Rule, RuleBase

# With more conditions than this, only the first round and the last ones look everywhere.
MOST_CONDITIONS_ALWAYS_SEARCHED = 300


class BestSoFar:
    """Tracks the worth that a proposal must beat to be among the best `most`, and to reach a `share` of the very best.

    It starts at `least`.
    """

    def __init__(self, most: int, least: float, share: float) -> None:
        self.most, self.to_beat, self._share = most, least, share
        self._worths: list[float] = []

    def admits(self, worth: float) -> bool:
        if not worth > self.to_beat:
            return False
        (heappush if len(self._worths) < self.most else heappushpop)(self._worths, worth)
        if len(self._worths) == self.most:
            self.to_beat = max(self.to_beat, self._worths[0])
        if self._share and worth > 0:
            self.to_beat = max(self.to_beat, self._share * worth)
        return True


class Shortlist:
    """The given rules that have had a good proposal, and the heads that have had one for a new rule."""

    def __init__(self, original: RuleBase) -> None:
        self.is_needed = original.size > MOST_CONDITIONS_ALWAYS_SEARCHED
        self._original = original
        self._places: dict[str, set[Rule | None]] = {}

    def note(self, head: str, rule: Rule | None) -> None:
        self._places.setdefault(head, set()).add(rule)

    def places(self, rules: RuleBase) -> dict[str, list[int]] | None:
        """By head, the indexes of the rules that were noted or have been edited. None stands for all of them."""
        if not self._places:
            return None
        found = {}
        for head, own in rules.concepts.items():
            given, noted = self._original.concepts.get(head, ()), self._places.get(head, set())
            if noted or own != given:
                skipped = {id(rule) for rule in given if not noted or rule not in noted}
                found[head] = [index for index, rule in enumerate(own) if id(rule) not in skipped]
        return found
