"""More rows to train on: synthetic ones that the rules label, and variants of real ones."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from kbref.data.frames import column_from_values
from kbref.errors import InputError, InputWarning
from kbref.evaluate.evaluation import Evaluation
from kbref.evaluate.labels import typed_labels
from kbref.logic.answers import answer_gates
from kbref.logic.conditions import Lacking, Name
from kbref.logic.expressions import Named
from kbref.logic.gates import Gate, Literal, Node, literals
from kbref.logic.rules import RuleBase
from kbref.syntax.document import Document
from kbref.tabular.mosaic import Mosaic
from kbref.tabular.proofs import passed_down
from kbref.tabular.rows import classifying, evaluate, label_indexes
from kbref.theory import Theory

MOST_CELLS = 200_000_000
MENDING_ROUNDS = 8
DRAWS = 10


def synthesize(
    theory: str | Path | Theory, X: Any, count: int, y: Any = None, *, positive: str | None = None, seed: int = 0
) -> tuple[Any, np.ndarray]:
    """`count` new rows and the rules' labels for them, equally many of each label.

    Cells are drawn column by column from `X`, then redrawn until the rules give the label that is wanted, so that
    even a rule that fires on no real row gets examples. `y` only spells the labels. A target column is left out.
    """
    document = Theory.of(theory).document.plain("synthesize")
    labels = None if y is None else column_from_values("y", y)
    rules = classifying(document, "synthesize", labels, positive)
    mosaic = _mosaic(document, X, rules, count)
    random = np.random.default_rng(seed)
    spelled = dict(enumerate(typed_labels(rules.labels)))
    if labels is not None:
        seen = dict(zip(label_indexes(rules, labels).tolist(), np.asarray(y).ravel(), strict=True))
        spelled = {index: seen.get(index, label) for index, label in spelled.items()}
    wanted = list(answer_gates(rules))
    blocks, answers = [], []
    for at, label in enumerate(wanted):
        share = len(range(at, count, len(wanted)))
        blocks.append(_draw(mosaic, label, share, random))
        answers += [spelled[rules.labels.index(label)]] * len(blocks[-1])
        if len(blocks[-1]) < share:
            message = f"the cells of the data gave {len(blocks[-1])} of {share} rows that the rules label {label!r}"
            warnings.warn(message, InputWarning, stacklevel=2)
    order = random.permutation(len(answers))
    return mosaic.rows(X, np.concatenate(blocks)[order], _target(mosaic)), np.array(answers)[order]


def perturb(
    theory: str | Path | Theory, X: Any, y: Any, copies: int = 1, *, share: float = 0.5, seed: int = 0
) -> tuple[Any, np.ndarray]:
    """Copies of the rows, with their own labels, in which about `share` of the cells are drawn from other rows.

    A change stands only if every condition of every rule keeps its truth, and so the row keeps its proof.
    A score or an estimate must keep its value too.
    """
    document = Theory.of(theory).document.plain("perturb")
    document.require_rules()
    if not 0 <= share <= 1:
        raise InputError(f"share must lie between 0 and 1, not {share}")
    rules = document.rules
    mosaic = _mosaic(document, X, rules, copies, per_row=True)
    rows = mosaic.real.facts.rows
    if len(y) != rows:
        raise InputError(f"there are {rows} rows, but {len(y)} labels")
    random = np.random.default_rng(seed)
    own = np.tile(np.arange(rows), copies)
    shape = len(own), mosaic.slots
    donors = np.where(random.random(shape) < share, random.integers(rows, size=shape), own[:, None])
    for column in filter(None, (mosaic.sequence, _target(mosaic))):
        donors[:, mosaic.slot(column)] = own
    atoms = [atom for atom in rules.all_atoms if rules.columns_of(atom)]
    amounts = [Named(name) for name in (*rules.scores.values(), rules.estimate) if name]
    # Putting a cell back can change a condition that reads it together with another, hence the rounds.
    settled = False
    while not settled:
        new = mosaic.evaluate(before := donors.copy(order="F"))
        for atom in atoms:
            holds, fails = (np.tile(mosaic.real.holds(atom, side), copies) for side in (True, False))
            changed = np.flatnonzero((new.holds(atom) != holds) | (new.holds(atom, False) != fails))
            donors[changed[:, None], mosaic.slots_of(atom)] = own[changed, None]
        for amount in amounts:
            now, was = new.facts.values(amount), mosaic.real.facts.values(amount)[own]
            changed = ~np.isclose(now, was, rtol=0, atol=0, equal_nan=True)
            donors[np.ix_(changed, mosaic.slots_of(Lacking(amount)))] = own[changed, None]
        settled = np.array_equal(before, donors)
    return mosaic.rows(X, donors), np.asarray(y)[own]


def _mosaic(document: Document, X: Any, rules: RuleBase, count: int, per_row: bool = False) -> Mosaic:
    real = evaluate(document, X, rules)
    if not real.facts.rows:
        raise InputError("the data has no rows to draw cells from")
    mosaic = Mosaic(real)
    most = MOST_CELLS // (mosaic.slots * (real.facts.rows if per_row else 1))
    if not isinstance(count, int | np.integer) or not 0 < count <= most:
        raise InputError(f"ask for 1 to {most:,} {'copies' if per_row else 'rows'} at a time, not {count!r}")
    return mosaic


def _target(mosaic: Mosaic) -> str | None:
    name = mosaic.real.rules.setting("target")
    return name and mosaic.real.facts.table.find(name)


def _draw(mosaic: Mosaic, label: str, count: int, random: np.random.Generator) -> np.ndarray:
    """The donors of up to `count` rows that get this label beyond doubt."""
    rules = mosaic.real.rules
    goal = answer_gates(rules)[label]
    needed = rules.only(literal.atom.name for literal in literals(goal) if isinstance(literal.atom, Name))
    found = np.empty((0, mosaic.slots), np.intp)
    for _ in range(DRAWS):
        if len(found) >= count:
            break
        donors = random.integers(mosaic.real.facts.rows, size=(max(count, 64), mosaic.slots))
        wrong = np.arange(len(donors))
        for mendings in range(MENDING_ROUNDS + 1):
            state = mosaic.evaluate(donors[wrong], needed)
            is_wrong = ~state.rows(goal)
            if is_wrong.any() and mendings < MENDING_ROUNDS:
                for literal, rows in _to_mend(state, goal, is_wrong, random).items():
                    mosaic.redraw(donors, wrong[rows], literal, random)
            if not len(wrong := wrong[is_wrong]):
                break
        found = np.concatenate([found, np.delete(donors, wrong, axis=0)])
    return found[:count]


def _to_mend(
    state: Evaluation, goal: Node, wrong: np.ndarray, random: np.random.Generator
) -> dict[Literal, np.ndarray]:
    """Picks for each wrong row some failing conditions that would make the goal hold."""

    def lacking(gate: Gate[Node], reached: np.ndarray) -> np.ndarray:
        """The parts that hold count first. Of the others, as many as are still needed are picked at random."""
        rows, held = np.flatnonzero(reached), np.stack([state.rows(part) for part in gate.parts])
        draws = random.random((len(rows), len(held)))
        if gate.kind == "and":
            return reached & ~held
        order = np.argsort(draws - held[:, rows].T, axis=1)
        weights, picked = np.array(gate.weights)[order], np.zeros_like(held)
        picked[order, rows[:, None]] = weights.cumsum(axis=1) - weights < gate.threshold
        return picked & ~held

    reached = passed_down(state.rules, goal, wrong, lacking)
    return {literal: rows for literal, rows in reached.items() if rows.any() and state.rules.columns_of(literal.atom)}
