"""How many CASE expressions with constant answers, in other people's SQL, load and take edits in place.

    python -m benchmarks.public_sql FOLDER... [--without FOLDER_OR_FILE...]

The CASEs are found by their words alone, so that one which kbref cannot parse still counts. Copies count once.
"""

import argparse
import re
import warnings
from collections import Counter
from pathlib import Path

from kbref import InputError, Theory
from kbref.diff import diff
from kbref.formats.native import patched
from kbref.logic.conditions import Compare, Not, as_cut, conjunction, with_threshold
from kbref.logic.expressions import Cell, Number
from kbref.logic.rules import Rule
from kbref.syntax.splice import with_edits

WORD = re.compile(r"--[^\n]*|/\*.*?\*/|\{\{.*?\}\}|\{[%#].*?[%#]\}|'(?:[^']|'')*'|\"[^\"]*\"|`[^`]*`|[\w.]+|\S", re.S)
CONSTANT = re.compile(r"(- )?[\d.]+|'(?:[^']|'')*'|null|true|false")


def cases(text):
    """Each as its LINE:COLUMN and its words."""
    found = [word for word in WORD.finditer(text) if not word[0].startswith(("--", "/*", "{#"))]
    words, opened = [word[0].lower() for word in found], []
    for at, word in enumerate(words):
        if word == "case":
            opened.append([at])
        elif opened and word in ("when", "then", "else"):
            opened[-1].append(at)
        elif opened and word == "end":
            first, *marks = opened.pop()
            parts = zip(marks, [*marks[1:], at], strict=False)
            answers = [" ".join(words[start + 1 : end]) for start, end in parts if words[start] != "when"]
            if answers and all(map(CONSTANT.fullmatch, answers)):
                before = text[: found[first].start()].split("\n")
                yield f"{len(before)}:{len(before[-1]) + 1}", tuple(words[first : at + 1])


def edits_to(rules):
    """A threshold moves if there is one, and the last answer gains two rules."""
    head = rules.answer_heads[-1]
    first, *others = rules.concepts[head]
    for atom in [atom for atom in first.atoms if (cut := as_cut(atom)) and not cut[2].label][:1]:
        first = first.with_atom(atom, with_threshold(atom, Number(as_cut(atom)[2].value + 1)))
    bodies = [[*first.atoms[:1], Compare(Cell("extra"), ">", Number(1.0))], [Not(atom) for atom in rules.atoms[:1]]]
    return diff(rules, rules.with_concepts({head: [first, *others, *(Rule(head, conjunction(one)) for one in bodies)]}))


def stages(path, place):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        document = Theory.load(path, rule=place).document
    yield "load"
    yield from ["read some part from a column"] * any("kept as it stands" in str(one.message) for one in said)
    if edits := list(filter(document.native.holds, edits_to(document.rules))):
        patched(with_edits(document, edits))
        yield "take the edits and read back the same"


def files(paths):
    return [file for path in paths for file in (sorted(path.rglob("*.sql")) if path.is_dir() else [path])]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--without", nargs="*", type=Path, default=[], help="leave out the CASEs of these files")
    options, counts = parser.parse_args(), Counter()
    seen = {words for path in files(options.without) for _, words in cases(path.read_bytes().decode())}
    for path in files(options.paths):
        for place, words in cases(path.read_bytes().decode()):
            if words not in seen:
                seen.add(words)
                counts["CASEs"] += 1
                try:
                    counts.update(stages(path, place))
                except InputError as error:
                    print(f"{path}:{place}: {error}")
    print(", ".join(f"{count} {stage}" for stage, count in counts.items()))


if __name__ == "__main__":
    main()
