"""A trained network as plain arrays over named nodes, and its file: safetensors, with JSON as the metadata.

Weights are whole weights, not departures from the expert's, and nodes are named in the rule language. So the
file does not depend on how a release lays a network out. docs/network-methods.md describes the format.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
from safetensors.numpy import save

from kbref.data.hashes import row_hashes
from kbref.data.table import Table
from kbref.errors import InputError
from kbref.logic.conditions import Condition, as_cut, atoms, conjunction
from kbref.logic.naming import unused_name
from kbref.logic.rules import Rule, RuleBase
from kbref.logic.spelling import format_condition
from kbref.syntax.document import Document
from kbref.syntax.printer import format_rules

FORMAT, VERSION = "kbref network", 1
INPUT_KINDS, UNIT_KINDS = ("test", "number", "cut"), ("concept", "part", "spare")
NODE_ARRAYS = ("bias", "slope", "middle", "spread", "mean", "evidence")
TYPES = dict.fromkeys((*NODE_ARRAYS, "weight"), "F64") | {"source": "I64", "target": "I64", "rows": "U64"}


class SavedNode(NamedTuple):
    """An input has a `test`; that of a number is `measure > 0`. A spare unit has its number as `rule`."""

    kind: str
    test: Condition | None = None
    head: str = ""
    rule: int = 0
    path: tuple[int, ...] = ()
    positive: bool = True


class Seen(NamedTuple):
    """The rows of one training, as hashes of their cells in these columns."""

    columns: tuple[str, ...]
    hashes: np.ndarray

    @staticmethod
    def of(table: Table, columns: Sequence[str]) -> "Seen":
        return Seen(tuple(columns), np.unique(row_hashes(table, columns)))

    def among(self, table: Table) -> np.ndarray | None:
        """For each row, whether it is one of these; None if the table lacks a column that tells."""
        if not all(map(table.find, self.columns)):
            return None
        return np.isin(row_hashes(table, self.columns), self.hashes)


@dataclass(frozen=True, eq=False)
class SavedNetwork:
    """`rules` gave the network its shape, and `revised` were read from it. If it grew, `given` is what it grew from.

    `arrays` has NODE_ARRAYS, with an entry for each node, and each link's `source`, `target` and `weight`.
    `sharpness` is already in the weights; it only sets the pace of further training.
    """

    rules: RuleBase
    revised: Document
    nodes: Sequence[SavedNode]
    arrays: Mapping[str, np.ndarray]
    seen: Sequence[Seen]
    sharpness: float
    given: RuleBase | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that the network reads."""
        tested = (atom for node in self.nodes if node.test for atom in atoms(node.test))
        return tuple(
            dict.fromkeys([*self.rules.columns, *(name for atom in tested for name in self.rules.columns_of(atom))])
        )

    def seen_rows(self, table: Table) -> np.ndarray:
        """For each row, whether the network is known to have learned from it."""
        found = [rows for seen in self.seen if (rows := seen.among(table)) is not None]
        return np.any([np.zeros(len(table), bool), *found], axis=0)

    def to_bytes(self) -> bytes:
        header = {
            "version": VERSION,
            "rules": format_rules(self.rules),
            "revised": self.revised.text,
            "sharpness": self.sharpness,
            "nodes": [_node_json(node) for node in self.nodes],
            "seen": [{"columns": seen.columns, "rows": len(seen.hashes)} for seen in self.seen],
        }
        header |= {"given": format_rules(self.given)} if self.given else {}
        rows = np.concatenate([np.zeros(0, np.uint64), *(seen.hashes for seen in self.seen)])
        arrays = {name: np.ascontiguousarray(array) for name, array in self.arrays.items()}
        return save(arrays | {"rows": rows}, {FORMAT: json.dumps(header)})

    @staticmethod
    def load(path: str | Path) -> "SavedNetwork":
        try:
            with safetensors.safe_open(path, "numpy") as file:
                header = json.loads((file.metadata() or {})[FORMAT])
                if (version := header["version"]) == VERSION:
                    _require(all(file.get_slice(name).get_dtype() == TYPES[name] for name in TYPES), "array types")
                    return _checked(header, {name: file.get_tensor(name) for name in TYPES})
        except OSError as error:
            raise InputError(f"{path}: {error.strerror or 'cannot be read'}") from None
        except (safetensors.SafetensorError, LookupError, TypeError, ValueError, RecursionError) as error:
            raise InputError(f"{path} is not a network that kbref saved, or is damaged: {error}") from None
        raise InputError(f"{path} has network format {version!r}; this kbref reads format {VERSION}")


def _node_json(node: SavedNode) -> dict[str, Any]:
    stated = {name: value for name, value in node._asdict().items() if value != SavedNode._field_defaults.get(name)}
    return stated | ({"test": format_condition(node.test)} if node.test else {})


def _checked(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> SavedNetwork:
    rules, revised = Document.parse(header["rules"], "rules").rules, Document.parse(header["revised"], "revised")
    _require(rules.default is not None and revised.rules.default is not None, "class lines")
    nodes = _nodes(header["nodes"], rules)
    sizes = dict.fromkeys(NODE_ARRAYS, len(nodes)) | dict.fromkeys(
        ("source", "target", "weight"), arrays["weight"].size
    )
    counts = [int(seen["rows"]) for seen in header["seen"]]
    for name, size in (sizes | {"rows": sum(counts)}).items():
        _require(arrays[name].shape == (size,) and (np.abs(arrays[name]) < 1e30).all(), f"array {name!r}")
    source, target = arrays["source"], arrays["target"]
    _require(((source >= 0) & (source < target) & (target < len(nodes))).all(), "links")
    _require(all(nodes[index].kind in UNIT_KINDS for index in np.unique(target)), "links")
    _require((arrays["spread"] > 0).all() and (arrays["slope"] > 0).all() and (arrays["evidence"] >= 0).all(), "scales")
    hashes = np.split(arrays.pop("rows"), np.cumsum(counts, dtype=int))
    seen = [Seen(tuple(map(str, entry["columns"])), own) for entry, own in zip(header["seen"], hashes, strict=False)]
    _require(1 <= header["sharpness"] <= 1e3, "sharpness")
    given = Document.parse(header["given"], "given").rules if "given" in header else None
    return SavedNetwork(rules, revised, nodes, arrays, seen, float(header["sharpness"]), given)


def _nodes(entries: list[dict[str, Any]], rules: RuleBase) -> list[SavedNode]:
    """The tests are parsed as rules beside the network's own, whose directives say how to read them."""
    head = unused_name("input of the network", rules, ())
    lines = "".join(f"{head} :- {entry['test']}.\n" for entry in entries if entry["kind"] in INPUT_KINDS)
    tests: Sequence[Rule] = Document.parse(format_rules(rules) + lines, "nodes").rules.concepts.get(head, ())
    _require(len(tests) == sum(entry["kind"] in INPUT_KINDS for entry in entries), "tests")
    bodies, nodes = (test.body for test in tests), []
    for entry in entries:
        node = SavedNode(**entry)
        if node.kind in INPUT_KINDS:
            body = next(bodies)
            node = node._replace(test=body.members[0] if len(body.members) == 1 else conjunction(body.members))
            _require(node.kind == "test" or (node.test and as_cut(node.test)), "tests")
        elif node.kind != "spare":
            _require(node.kind in UNIT_KINDS and 0 <= node.rule < len(rules.concepts[node.head]), "nodes")
        nodes.append(node._replace(path=tuple(node.path)))
    _require(len(set(nodes)) == len(nodes), "nodes")
    return nodes


def _require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"bad {what}")
