"""The format of a saved revision, which later releases must still read. Fields with a default came after version 1."""

from typing import Annotated, Literal

import msgspec

from kbref.syntax.native import Reading

FORMAT, VERSION = "kbref revision", 3
Index = Annotated[int, msgspec.Meta(ge=0)]


class Header(msgspec.Struct, frozen=True):
    format: str
    version: int


class MemberRecord(msgspec.Struct, frozen=True):
    points: int
    condition: str


class ChangeRecord(msgspec.Struct, frozen=True):
    """`group` leads from the rule's body to a group by member indexes, where each letter of a motif is a member."""

    group: list[Index]
    remove: list[Index]
    insert: list[MemberRecord]
    count: int | None


class StepRecord(msgspec.Struct, frozen=True):
    """`path` leads by operand indexes into a named value. `replaces` is false where `new` is put in before `at`."""

    path: list[Index]
    at: Index | None
    sort: Literal["expression", "branch", "term"]
    replaces: bool
    new: str | None


class EditRecord(msgspec.Struct, frozen=True):
    """`rule` says which of the head's rules `before` is. `after` is that rule with this edit alone.

    `needs` has the numbers of the edits that must be accepted with this one. An edit to a named value has `steps`.
    """

    number: int
    kind: str
    head: str
    summary: str
    rule: Index | None
    before: str | None
    after: str | None
    change: ChangeRecord | None
    mended: int
    broken: int
    needs: list[int] = []
    steps: list[StepRecord] | None = None


class HeldOutRecord(msgspec.Struct, frozen=True):
    source: str
    metric: str
    given: float
    revised: float
    gain_interval: tuple[float, float]


class RateRecord(msgspec.Struct, frozen=True):
    limit: Literal["min_recall", "min_precision", "max_alert_rate"]
    label: str
    asked: float
    reached: float


class SubsetRecord(msgspec.Struct, frozen=True):
    """The rates that these edits alone reach, and the curves of their scores, on the rows that chose them."""

    edits: list[int]
    rates: list[RateRecord]
    curves: list[str] = []


class NativeRecord(msgspec.Struct, frozen=True):
    """The SQL or table that the rules came from: how it was read, and the SHA-256 of its bytes."""

    reading: Reading
    digest: str


class RevisionRecord(Header, frozen=True):
    """`start` is `given` with its target and classes spelled out. `tallies` let the rows be recognised again."""

    written_by: str
    rules_file: str
    data_file: str
    method: str
    seed: int
    limits: list[str]
    given: str
    start: str
    revised: str
    column_lines: list[str]
    edits: list[EditRecord]
    tallies: list[list[list[int]]]
    held_out: HeldOutRecord
    id: str | None = None
    subsets: list[SubsetRecord] = []
    native: NativeRecord | None = None
