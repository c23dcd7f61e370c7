"""TREPAN on any fitted classifier: rules that answer as the model does."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from kbref.data.frames import column_from_values, table_from_frame
from kbref.data.table import Table
from kbref.diff import diff
from kbref.errors import InputError
from kbref.evaluate.evaluation import Evaluation
from kbref.evaluate.labels import require_classes
from kbref.extractors import tree
from kbref.logic.directives import Directive
from kbref.logic.naming import listed
from kbref.network.distillation import DistillationSet
from kbref.objective.constraints import Constraints
from kbref.refine.fit import written
from kbref.refine.job import Options
from kbref.refine.prepare import prepare
from kbref.refine.splits import split
from kbref.syntax.splice import with_edits
from kbref.theory import Theory


def extract(
    model: Any,
    X: Any,
    rules: str | Path | Theory | None = None,
    *,
    classes: Sequence[Any] | None = None,
    forbid: Sequence[str] = (),
    seed: int = 0,
) -> Theory:
    """Rules for `model`: anything with `predict`, a torch module, or a function from rows like `X` to labels.

    A model that gives scores answers with the highest, or with 1 for a lone logit above 0; `classes` names those
    answers. `rules` lends its concepts and class lines. A fifth of `X` is kept back for the result's `fidelity`.
    """
    given_file = Theory.of(rules or "").document
    require_classes(given_file.rules, "extract")
    table, ask = table_from_frame(X), partial(_answers, model, classes)
    labels = column_from_values("the model's answers", ask(X))
    if len(labels) != len(table):
        raise InputError(f"X has {len(table)} rows, but the model gave {len(labels)} answers")
    limits = (Directive("metric", ("accuracy",)), *(Directive("forbid", (name,)) for name in listed(forbid)))
    options = Options(limits=limits, method="kbann", extractor="tree", seed=seed)
    job = prepare(given_file, table, options, labels)
    learning, held_out = (job.dataset.take(rows) for rows in split(job).folds[0])
    given, (codes, levels) = job.start.rules, labels.categories()
    positions = {levels[code]: label for code, label in zip(codes, job.dataset.labels, strict=True)}

    def one_hot(answers: np.ndarray) -> np.ndarray:
        """An answer that no real row gets has no class line, and counts for none."""
        codes, levels = column_from_values(labels.name, answers).categories()
        return np.eye(len(learning.classes) + 1)[[positions.get(level, -1) for level in levels]][codes, :-1]

    def oracle(rows: Table) -> np.ndarray:
        rows = _like(X, table.names, rows)
        answers = one_hot(ask(rows))
        if classes is not None or not (hasattr(model, "predict_proba") and hasattr(model, "classes_")):
            return answers
        # Splits that only follow the model's coin tosses are worth little. Its own answer still comes first.
        chances = model.predict_proba(rows) @ one_hot(np.asarray(model.classes_))
        return np.maximum(chances, answers * (chances.max(1, keepdims=True) + 1e-3))

    # The model is shown every column, whichever the rules may use.
    distilled = DistillationSet.of(oracle, given, replace(learning, usable=table.names), job.objective, seed)
    # The products are small, and on a busy machine threads spend their time waiting for one another.
    with threadpool_limits(1, "blas"):
        edits = diff(given, tree.extract(None, distilled, Constraints(given, job.limits, learning)))
    document = written(job, with_edits(job.start, edits))
    answers = Evaluation.of(document.rules.live, held_out.table).answers.labels
    return Theory(document, fidelity=float(np.mean(answers == held_out.labels)))


def _answers(model: Any, classes: Sequence[Any] | None, rows: Any) -> np.ndarray:
    ask: Callable[[Any], Any] = getattr(model, "predict", model)
    if not callable(ask):
        raise InputError(
            f"the model must have a predict method or be callable, which this {type(model).__name__} is not"
        )
    is_module = ask is model and hasattr(model, "named_parameters")
    found = np.asarray(_scores(model, rows) if is_module else ask(rows))
    if found.ndim == 2 and found.shape[1] > 1:
        found = found.argmax(1)
    elif is_module or (found.dtype.kind == "f" and np.any(found % 1)):
        # Scores that never leave 0 to 1 are probabilities, and others are logits.
        found = (found > (0.5 if found.min() >= 0 and found.max() <= 1 else 0)).astype(int)
    found = found.reshape(-1)
    if classes is None:
        return found
    if found.dtype.kind not in "biuf" or found.min() < 0 or found.max() >= len(classes):
        raise InputError(f"classes names the answers 0 to {len(classes) - 1}, but the model gives others")
    return np.asarray(classes)[found.astype(int)]


def _scores(module: Any, rows: Any) -> np.ndarray:
    """Of a torch module, which is left in the mode that it was in."""
    import torch

    like = next((weights for weights in module.parameters() if weights.is_floating_point()), torch.zeros(1))
    modes = [(part, part.training) for part in module.modules()]
    try:
        numbers = np.asarray(rows).astype(float)
    except (TypeError, ValueError):
        raise InputError(
            "a torch module takes numbers only; pass a function that encodes the rows and calls it"
        ) from None
    try:
        with torch.no_grad():
            return module.eval()(torch.from_numpy(numbers).to(like)).double().cpu().numpy()
    finally:
        for part, mode in modes:
            part.training = mode


def _like(X: Any, names: Sequence[str], rows: Table) -> Any:
    """Made-up rows in the kind of container that the model was first given."""
    cells = pa.table({name: rows.column(name).cells() for name in names})
    if hasattr(X, "iloc"):
        return cells.to_pandas().set_axis(X.columns, axis=1).astype(X.dtypes)
    if hasattr(X, "collect_schema"):
        return type(X)(cells.to_pydict(), schema=X.collect_schema())
    if isinstance(X, pa.Table | dict):
        return cells.to_pydict() if isinstance(X, dict) else cells.cast(X.schema)
    if isinstance(X, list) and isinstance(X[0], dict):
        return cells.to_pylist()
    grid = np.column_stack([column.to_numpy() for column in cells.columns]).astype(np.asarray(X).dtype)
    return X.new_tensor(grid) if hasattr(X, "new_tensor") else grid
