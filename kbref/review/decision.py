"""The file that the page saves: which edits of a revision its reader accepted. Later releases must still read it."""

import datetime
from pathlib import Path
from typing import Annotated

import msgspec

from kbref.errors import InputError
from kbref.review.records import Header
from kbref.review.saved import SavedRevision

FORMAT, VERSION = "kbref decision", 1
MOST_BYTES = 1_000_000


class Decision(Header, frozen=True):
    """Edits go by their numbers in the revision whose id is `revision`."""

    revision: str
    name: Annotated[str, msgspec.Meta(pattern=r"\A[^\x00-\x1f\x7f-\x9f]*\Z")]
    date: datetime.date
    accepted: list[int]
    rejected: list[int]

    @staticmethod
    def load(path: Path, saved: SavedRevision) -> "Decision":
        with path.open("rb") as file:
            content = file.read(MOST_BYTES).removeprefix(b"\xef\xbb\xbf")
        try:
            header = msgspec.json.decode(content, type=Header)
            if header.format != FORMAT:
                raise msgspec.DecodeError(f"it is a {header.format!r}")
            if not 1 <= header.version <= VERSION:
                raise InputError(f"{path} has format version {header.version}; this kbref reads up to {VERSION}")
            decision = msgspec.json.decode(content, type=Decision)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"{path} is not a decision as the review page saves it: {error}") from None
        if decision.revision != saved.record.id:
            raise InputError(
                f"{path} decides on revision {decision.revision!r}, but {saved.file} holds another, "
                "so the numbers would mean other edits; find that revision's file, or have the page of this one signed"
            )
        if sorted(decision.accepted + decision.rejected) != list(range(1, len(saved.edits) + 1)):
            raise InputError(f"{path} must list each of the {len(saved.edits)} edits once, as accepted or rejected")
        if not decision.name.strip():
            raise InputError(f"{path} does not name who decided")
        return decision

    def as_json(self) -> dict[str, str]:
        return {"name": self.name, "date": self.date.isoformat()}
