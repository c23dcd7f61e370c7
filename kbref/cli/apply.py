import shlex
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kbref.cli import options
from kbref.cli.actions import changes_in_words
from kbref.cli.output import heading, rate_asked, say_result, table
from kbref.cli.reviewing import edit_numbers
from kbref.errors import InputError, LimitError
from kbref.figures import Shown, percent
from kbref.files import write_together

if TYPE_CHECKING:
    from kbref.review.accepting import Acceptance
    from kbref.review.saved import SavedRevision

VERSIONS = {"given": "rules as given", "chosen": "chosen edits", "all": "all edits"}


@options.command("apply")
@click.argument("rules", type=options.INPUT)
@click.argument("revision", type=options.INPUT)
@click.option("-o", "--output", type=options.OUTPUT, required=True, help="The file to write: like RULES, or .kb.")
@click.option("--edits", multiple=True, metavar="1,3", help="Make these edits, numbered as refine printed them.")
@click.option("--except", "excepted", multiple=True, metavar="2,4", help="Make all edits but these.")
@click.option("--decision", type=options.INPUT, metavar="FILE.json", help="Make the edits ticked on the page.")
@click.option("--keep-rejections", is_flag=True, help="List the edits left out in the file, so refine avoids them.")
@click.option("--id", "revision_id", metavar="ID", help="Refuse any revision but this one, which its page names.")
@click.option("--data", type=options.DATA, help="Score the chosen edits on this file.")
@click.option("--target", metavar="COLUMN", help="The label column, where the revision does not name it.")
@options.as_json
@options.reading
def command(
    rules: Path,
    revision: Path,
    output: Path,
    edits: tuple[str, ...],
    excepted: tuple[str, ...],
    decision: Path | None,
    keep_rejections: bool,
    revision_id: str | None,
    data: Path | None,
    as_json: bool,
    reading: options.DataOptions,
) -> None:
    """Make chosen edits of a saved revision; by default all."""
    from kbref.formats.native import content_for, is_patched, load
    from kbref.review.accepting import accept, with_rejections
    from kbref.review.decision import Decision
    from kbref.review.saved import SavedRevision

    if sum(map(bool, (edits, excepted, decision))) > 1:
        raise click.UsageError("give either --edits or --except or --decision")
    saved = SavedRevision.load(revision, revision_id)
    chosen = set(range(len(saved.edits)))
    signed = Decision.load(decision, saved) if decision else None
    if signed:
        chosen = saved.indexes(set(signed.accepted))
    elif edits:
        chosen = saved.indexes(edit_numbers(",".join(edits), "--edits"))
    elif excepted:
        chosen -= saved.indexes(edit_numbers(",".join(excepted), "--except"))
    native = saved.record.native
    try:
        document = load(rules, options.native_reading(native.reading if native else None))
    except InputError:
        # What the revision says about reading its own file makes no sense for another.
        if native and sha256(rules.read_bytes()).hexdigest() != native.digest:
            raise InputError(f"{rules} is not the file that {saved.file} was made from") from None
        raise
    if is_patched(document, output) and keep_rejections:
        raise click.UsageError(f"{output} has no place for --keep-rejections; give refine --reject on each run")
    acceptance = accept(document, saved, chosen, reading.table(data) if data else None, reading.target)
    acceptance = with_rejections(acceptance, saved) if keep_rejections else acceptance
    if not acceptance.unmet:
        write_together({output: content_for(acceptance.document, output)})
    wrote = [f"\nWrote {output}"] * (not acceptance.unmet)
    lines = [*_choices(saved, acceptance), "", *_scores(saved, acceptance.scores, data), *wrote]
    lines[1:1] = [f"Decided by {signed.name} on {signed.date}."] if signed else []
    say_result(acceptance.as_json() | {"decision": signed and signed.as_json()}, lines, as_json)
    if acceptance.unmet:
        raise LimitError("\n".join([f"{output} was not written, since these edits break a limit:", *acceptance.unmet]))


def _choices(saved: "SavedRevision", acceptance: "Acceptance") -> Iterator[str]:
    from kbref.syntax.wording import numbered

    yield heading(f"Chose {len(acceptance.chosen)} of {len(saved.edits)} edits")
    for index, edit in enumerate(saved.record.edits):
        fate = "chosen" if index in acceptance.chosen else "left out"
        yield f"  {fate:8}  {edit.number}. {edit.head}: {edit.summary}"
    for index, others in sorted(acceptance.helps_only_with.items()):
        yield f"Edit {index + 1} helps only together with {numbered(others)}, which you left out."
    if acceptance.kept:
        yield f"The file lists {numbered(acceptance.kept)} as rejected, so refine will not propose the like again."
    elif acceptance.left_out:
        rejected = f"{saved.file}:{','.join(str(index + 1) for index in acceptance.left_out)}"
        yield f"To keep what you left out from coming back, refine with --reject {shlex.quote(rejected)}"
        yield "In a .kb file, apply --keep-rejections notes them once and for all."


def _scores(saved: "SavedRevision", scores: dict[str, Any] | None, data: Path | None) -> Iterator[str]:
    record = saved.record
    if scores is None:
        yield "The chosen edits were not scored; --data FILE does that."
    else:
        show, rows = Shown(scores["metric"]), f"{scores['given']['rows']:,} rows"
        if scores["chose_the_edits"]:
            yield heading(f"On the {rows} that chose the edits: not held out, so these scores flatter the edits")
        else:
            yield heading(f"On the {rows} of {data}: held out only if none of them was in {record.data_file}")
        others = ["accuracy"] * (scores["metric"] != "accuracy" and "accuracy" in scores["given"])
        cells = [
            [words, show(scores[side]["score"]), *(percent(scores[side][key]) for key in others)]
            for side, words in VERSIONS.items()
        ]
        yield table(["", show.name, *others], cells)
        yield from (
            f"{rate_asked(rate)} The chosen edits reach {percent(rate['reached'])}." for rate in scores["rates"]
        )
        yield from changes_in_words(scores.get("actions"))
    held = record.held_out
    show = Shown(held.metric)
    yield (
        f"Held out when it was made ({held.source}), the whole revision took {show.name} "
        f"from {show(held.given)} to {show(held.revised)}."
    )
