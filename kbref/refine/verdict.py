"""What the scores come to, in plain words."""

from collections.abc import Collection
from typing import Any, NamedTuple

from kbref.figures import Shown
from kbref.syntax.wording import counted

# On fewer rows than this, finding nothing to change says little.
FEW_ROWS = 200
GUESSING_MARGIN = 0.05


class Verdict(NamedTuple):
    """`tone` is good, doubt, bad or plain."""

    tone: str
    headline: str
    reason: str


def revision_verdict(
    edits: int, held: dict[str, Any], rows: int, is_limited: bool, predicts: bool = True, leaks: Collection[str] = ()
) -> Verdict:
    """`held` is `HeldOut.as_json()`. `predicts` says whether the rules or any column beat chance."""
    show, is_partial = Shown(held["metric"]), bool(held.get("rows_without_outcomes"))
    few = " So few rows can bring only large faults to light." * (rows < FEW_ROWS)
    forced = " Edits may also have been made to keep to the limits set." * is_limited
    names = ", ".join(map(repr, leaks))
    withheld = f" Left out as suspected leaks: {names}. --allow lets in any that is known before the outcome."
    withheld *= bool(leaks and not edits)
    if not predicts:
        on = f"On the {rows:,} rows {'that have outcomes' if is_partial else 'given'}"
        done = "The edits only keep to the limits set." if edits else "So nothing was changed."
        reason = f"{on}, neither the rules nor any usable column beats chance. {done}{few}{withheld}"
        return Verdict("doubt", f"Nothing predicts the {'known outcomes' if is_partial else 'label'}", reason)
    if edits:
        lead = (
            f"{counted(edits, 'edit')} {'is' if edits == 1 else 'are'} proposed. On rows kept apart from choosing edits"
        )
        verdict = _compared_in_full(held, lead, "revised")
        return verdict._replace(reason=verdict.reason + forced * (verdict.tone != "good"))
    reason = (
        f"No edit is supported by these {rows:,} rows{' within the limits and locks' * is_limited}, so nothing was "
        f"changed. The rules' {_the_score(held).removeprefix('the ')} is {show(held['given']['score'])}"
        f"{' on the rows that have outcomes' * is_partial}.{few}{withheld}"
    )
    if held["gain_interval"][0] > 0:
        reruns = f" Yet reruns on parts of the rows made edits that did help, by {show(held['gain'], '+')}."
        return Verdict("doubt", "No edit is certain, but the rules can probably be improved", reason + reruns)
    if is_limited:
        return Verdict("plain", "Nothing to change within the limits set", reason)
    if is_partial:
        return Verdict("plain", "Nothing to change where the outcomes are known", reason)
    if _lead_over_guessing(held["given"]) < GUESSING_MARGIN:
        return Verdict("doubt", "No edit helps, but the rules do little better than guessing", reason)
    if leaks:
        return Verdict("plain", "Nothing to change without the suspected leaks", reason)
    return Verdict("good", "Your rules are fine, as far as these rows can tell", reason)


def comparison_verdict(edits: int, scores: dict[str, Any] | None, flipped: int | None) -> Verdict:
    """`scores` is None without labels, and `flipped` without rows."""
    if not edits:
        return Verdict("plain", "The rules are the same", "The two files differ at most in order, layout and comments.")
    made = f"The new file makes {counted(edits, 'edit')}."
    if scores is not None:
        verdict = _compared_in_full(scores, f"{made} On the rows given", "new")
        caveat = " That holds only if these rows played no part in choosing the edits." * (verdict.tone == "good")
        return Verdict(verdict.tone, f"{verdict.headline} on these rows", verdict.reason + caveat)
    reason = "No rows were given"
    if flipped is not None:
        reason = f"The answer changes on {counted(flipped, 'row')}. The rows have no labels"
    return Verdict("plain", "The change has not been scored", f"{made} {reason}, so whether it helps is not known.")


def _the_score(scores: dict[str, Any]) -> str:
    """The word would be confusing where the rules have a score of their own, or where lower is better."""
    name = Shown(scores["metric"]).name
    return f"the {name}" if "label" in scores or "risks" in scores else f"the score ({name})"


def _lead_over_guessing(scores: dict[str, Any]) -> float:
    if "auc" in scores:
        return float(scores["auc"] - 1 / 2)
    if "r2" in scores:
        return float(scores["r2"] or 0)
    if "by_action" in scores:
        return float(scores["auc_of_actions"] - 1 / 2)
    return float(scores["balanced_accuracy"] - 1 / sum(found["rows"] > 0 for found in scores["classes"].values()))


def _compared_in_full(scores: dict[str, Any], lead: str, word: str) -> Verdict:
    """A gain in the risks must not hide a loss in the answers, nor the other way round."""
    verdict = _compared(scores, lead, word)
    others = {
        f"the risk of {label}": own for label, own in scores.get("risks", {}).items() if label != scores.get("label")
    }
    for subject, own in (others | ({"the answers": scores["answers"]} if "answers" in scores else {})).items():
        if any(own["gain_interval"]):
            show = Shown(own["metric"])
            start, end = (show(own[side]["score"]) for side in ("given", "revised"))
            verdict = verdict._replace(
                reason=f"{verdict.reason} For {subject}, {show.name} goes from {start} to {end}."
            )
            if verdict.tone == "good" and own["gain_interval"][1] < 0:
                verdict = Verdict(
                    "doubt", f"The {word} rules do better in one way and worse in another", verdict.reason
                )
    return verdict


def _compared(scores: dict[str, Any], lead: str, word: str) -> Verdict:
    show, unknown = Shown(scores["metric"]), scores.get("rows_without_outcomes")
    start, end = (show(scores[side]["score"]) for side in ("given", "revised"))
    low, high = scores["gain_interval"]
    if low == high == 0:
        return Verdict("doubt", "The edits make no difference", f"{lead}, {_the_score(scores)} stays at {start}.")
    moved = f"{lead}, {_the_score(scores)} goes from {start} to {end}."
    if unknown and "label" not in scores and "by_action" not in scores["given"]:
        moved = (
            f"{lead}, the score ({show.name}) changes by {show(scores['gain'], '+')}, if the rules are taken to be "
            f"right on the {counted(unknown, 'held-out row')} whose outcomes nobody knows."
        )
    moved += f" Allowing for chance, the change lies between {show.span((low, high), '+', 'and')}"
    if low > 0 and scores.get("beyond_chance", scores)["gain_interval"][0] <= 0:
        reason = f"{moved}. But changing as many answers at random might have gained as much."
        return Verdict("doubt", "The gain may be no more than chance", reason)
    if low > 0:
        return Verdict("good", f"The {word} rules do better", f"{moved}, so the gain is unlikely to be luck.")
    if high < 0:
        return Verdict("bad", f"The {word} rules do worse", f"{moved}, so the loss is unlikely to be luck.")
    headline = "The gain is not certain" if scores["gain"] > 0 else "No gain is shown"
    advice = "so there may be no gain at all. Accept only the edits that make sense to you."
    return Verdict("doubt", headline, f"{moved}, {advice}")
