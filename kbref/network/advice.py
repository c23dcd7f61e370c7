"""Bring a saved network back under today's rules and columns. Rules that it has not met are advice.

Advice becomes new, nearly crisp units with a strong link into their concept's unit, so it acts at once and leaves
the rest as it was. A link from a column that is gone is held at its mean.
"""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kbref.data.dataset import Dataset
from kbref.errors import InputError, InputWarning
from kbref.evaluate.evaluation import Evaluation
from kbref.logic.conditions import Atom, Condition, Letter, Name, as_cut, atoms, signed
from kbref.logic.expressions import Named
from kbref.logic.rules import NEVER, Rule, RuleBase, reach
from kbref.logic.values import with_inner
from kbref.network.compile import LinkSource, Wiring, compile_rules
from kbref.network.inputs import Inputs, Ramp, SoftCut
from kbref.network.model import Network
from kbref.network.saved import SavedNetwork, SavedNode
from kbref.network.snapshot import nodes_of, whole_weights, with_whole_weights
from kbref.network.train import train
from kbref.settings import tuning


@dataclass(frozen=True, eq=False)
class Restored:
    """`firmness` says how well the earlier rows fixed each parameter. `rewritten` concepts start afresh."""

    network: Network
    firmness: Tensor
    rewritten: Sequence[str]
    lost_columns: Sequence[str]

    def warn_of_losses(self) -> None:
        for names, message in (
            (self.rewritten, "saved rules were changed or removed, so these start afresh"),
            (self.lost_columns, "the saved network can no longer read these, and takes their mean"),
        ):
            if names:
                warnings.warn(f"{message}: {', '.join(names)}", InputWarning, stacklevel=3)

    def trained(self, dataset: Dataset, seed: int, device: str) -> Network:
        """Trained on new rows, and held as firmly by the earlier ones as the new rows allow."""
        settings = tuning().network
        firmness = self.firmness * torch.tensor(settings.memories)[:, None]
        everyone = np.ones((len(firmness), len(dataset)))
        stack, held_out = train(self.network, dataset, everyone, seed=seed, device=device, firmness=firmness)
        fits = np.log(held_out[:, np.arange(len(dataset)), dataset.labels] + settings.least_chance)
        gains = (fits - fits[0]) * dataset.row_weights
        return stack.member(int(np.argmax(gains.sum(1) - settings.forgetting_lead * np.linalg.norm(gains, axis=1))))


def restore(saved: SavedNetwork, rules: RuleBase, dataset: Dataset) -> Restored:
    """`rules` has its class lines. The network reads their columns and the dataset's usable ones."""
    readable = {dataset.table.find(name) for name in (*rules.columns, *dataset.usable)}
    rules, kept = _merged(saved, rules, lambda name: dataset.table.find(name) in readable)
    wiring = compile_rules(rules, dataset, sum(node.kind == "spare" for node in saved.nodes))
    evaluation, compiled = Evaluation.of(wiring.rules, dataset.table), set(nodes_of(wiring))

    def successor(node: SavedNode) -> SavedNode | None:
        """What a saved node is today, if anything. A concept that has since been locked is now a plain input."""
        if node.test:
            return node if _can_read(node.test, evaluation, readable) else None
        if node.kind == "concept" and node not in compiled and node.head in wiring.rules.concepts:
            return SavedNode("test", signed(Name(node.head), node.positive))
        return node if node.kind != "part" or node.head in kept else None

    successors = [successor(node) for node in saved.nodes]
    heirs = np.array([node.kind == "spare" or node.head in kept for node in saved.nodes], bool)
    wiring = _with_inputs(wiring, saved, successors)
    wiring = _with_links(wiring, _Links.of(saved, wiring, successors, heirs))
    network = replace(Network.of(wiring, dataset.table), sharpness=saved.sharpness)
    links = _Links.of(saved, wiring, successors, heirs)
    gone = [node.test for node, now in zip(saved.nodes, successors, strict=True) if node.test and not now]
    lost = dict.fromkeys(name for test in gone for atom in atoms(test) for name in saved.rules.columns_of(atom))
    rewritten = [head for head in wiring.rules.concepts if head in saved.rules.concepts and head not in kept]
    return Restored(_weighted(network, saved, links), _firmness(network, saved, links), rewritten, list(lost))


class _Links(NamedTuple):
    """Where each saved node, and both ends of each saved link, are among a wiring's nodes; -1 if nowhere.

    `heirs` marks the saved units that keep their weights.
    """

    places: np.ndarray
    heirs: np.ndarray
    sources: np.ndarray
    targets: np.ndarray

    @staticmethod
    def of(saved: SavedNetwork, wiring: Wiring, successors: Sequence[SavedNode | None], heirs: np.ndarray) -> "_Links":
        index = {node: at for at, node in enumerate(nodes_of(wiring)) if node}
        places = np.array([index.get(node, -1) if node else -1 for node in successors], int)
        heirs = heirs & (places >= wiring.inputs.first_unit)
        return _Links(
            places, heirs, places[saved.arrays["source"]], np.where(heirs, places, -1)[saved.arrays["target"]]
        )


def _merged(saved: SavedNetwork, rules: RuleBase, is_readable: Callable[[str], bool]) -> tuple[RuleBase, set[str]]:
    """The rules to compile, and the concepts that keep their weights: those that still have all their saved rules.

    Rules that were read from the network, or that it grew from, stand for those that it was built from.
    """
    built_from = saved.rules, saved.given or saved.rules
    for versions in ((saved.revised.rules, *built_from), built_from):
        kept = {}
        for head, own in saved.rules.concepts.items():
            now = rules.concepts.get(head, ())
            for known in ({*version.concepts.get(head, own)} for version in versions):
                if head not in kept and now and known <= {*now, Rule(head, NEVER)}:
                    kept[head] = (*own, *(rule for rule in now if rule not in known and rule not in own))
        gone = saved.rules.below(kept) - rules.concepts.keys()
        kept |= {head: own for head, own in saved.rules.concepts.items() if head in gone}
        merged = rules.with_concepts(kept)
        has_values = all(_has_values(atom, merged) for atom in merged.atoms)
        if has_values and not merged.cycles and all(map(is_readable, merged.live.columns)):
            return merged, set(kept)
    return rules, set()


def _has_values(atom: Atom, rules: RuleBase) -> bool:
    """Whether the rules still define the values that a saved atom names."""
    parts = (part for inner in with_inner([atom]) for side in inner.measures for part in side.parts())
    return all(part.name in rules.definitions for part in parts if isinstance(part, Named))


def _can_read(test: Condition, evaluation: Evaluation, readable: set[str | None]) -> bool:
    rules, table = evaluation.rules, evaluation.facts.table
    for atom in atoms(test):
        if not _has_values(atom, rules):
            return False
        if (isinstance(atom, Letter) and not rules.sequence) or not readable.issuperset(
            map(table.find, rules.columns_of(atom))
        ):
            return False
    with suppress(InputError):
        return evaluation.holds(test) is not None
    return False


def _with_inputs(wiring: Wiring, saved: SavedNetwork, successors: Sequence[SavedNode | None]) -> Wiring:
    """The saved inputs join the wiring's own, and numbers keep the scale that they were trained on."""
    conditions = dict.fromkeys(wiring.inputs.conditions)
    ramps = {ramp.measure: ramp for ramp in wiring.inputs.ramps}
    cuts = {cut.condition: cut for cut in wiring.inputs.cuts}
    for node, middle, spread in zip(successors, saved.arrays["middle"], saved.arrays["spread"], strict=True):
        if node and node.test and node.kind == "test":
            conditions[node.test] = None
        elif node and node.test and (cut := as_cut(node.test)):
            ramp = Ramp(cut[0], float(middle), float(spread))
            if node.kind == "cut":
                cuts[node.test] = SoftCut(node.test, ramp)
            else:
                ramps[ramp.measure] = ramp
    old = len(wiring.inputs.conditions)
    opened = [*(index for index in wiring.open_features if index < old), *range(old, len(conditions) + len(ramps))]
    return replace(wiring, inputs=Inputs([*conditions], [*ramps.values()], [*cuts.values()]), open_features=opened)


def _with_links(wiring: Wiring, links: _Links) -> Wiring:
    """Makes room for the saved links from cuts and units, as links of no points, and sorts the units again."""
    first_cut, first_unit, units = wiring.inputs.first_cut, wiring.inputs.first_unit, list(wiring.units)
    feeds = {at: {source.number for _, source in unit.links if source.kind == "unit"} for at, unit in enumerate(units)}
    for source, target in zip(
        (links.sources - first_unit).tolist(), (links.targets - first_unit).tolist(), strict=True
    ):
        start = LinkSource("unit", source) if source >= 0 else LinkSource("cut", source + first_unit - first_cut)
        if target < 0 or start.number < 0 or not units[target].level:
            continue
        if source >= 0:
            # Advice may have made the source rest on the target.
            if target in reach([source], feeds):
                continue
            feeds[target].add(source)
        units[target] = replace(units[target], links=(*units[target].links, (0, start)))
    for at in TopologicalSorter(feeds).static_order():
        units[at] = replace(units[at], level=max([units[at].level, *(units[part].level + 1 for part in feeds[at])]))
    return replace(wiring, units=units).sorted_by_level()


def _weighted(network: Network, saved: SavedNetwork, links: _Links) -> Network:
    """The network with the saved weights on the units that inherit them, and with the other units as advice."""
    wiring, arrays, settings = network.wiring, saved.arrays, tuning().network
    first_cut, first_unit = wiring.inputs.first_cut, wiring.inputs.first_unit
    weights, bias = whole_weights(replace(network, parameters=network.zeros()))
    heirs = links.places[links.heirs] - first_unit
    weights[heirs], bias[heirs] = 0, arrays["bias"][links.heirs]
    for at, unit in enumerate(wiring.units):
        if unit.head is not None and at not in heirs:
            weights[at], bias[at] = 0, settings.advice_weight * (0.5 - unit.threshold)
            for points, source in unit.links:
                weights[at, wiring.node(source)] += settings.advice_weight * points
        elif unit.head is not None and unit.rule is None:
            for points, source in unit.links:
                rule = wiring.units[source.number].rule if points else None
                if rule is not None and rule >= len(saved.rules.concepts[unit.head]):
                    weights[at, wiring.node(source)] = settings.advice_weight
                    bias[at] -= settings.advice_weight * (not unit.positive)
    wanted, targets = links.targets >= 0, links.targets - first_unit
    placed = wanted & (links.sources >= 0)
    # With every parameter at 1, just those links have a weight that the network has room for.
    has_room = whole_weights(replace(network, parameters=network.zeros() + 1))[0] != 0
    placed[placed] = has_room[targets[placed], links.sources[placed]]
    np.add.at(weights, (targets[placed], links.sources[placed]), arrays["weight"][placed])
    # Any other link is held at its mean, which goes into the bias.
    lost = wanted & ~placed
    np.add.at(bias, targets[lost], (arrays["weight"] * arrays["mean"][arrays["source"]])[lost])
    slopes, shifts = np.full(first_unit - first_cut, settings.advice_slope), np.zeros(first_unit - first_cut)
    is_cut = (links.places >= first_cut) & (links.places < first_unit)
    slopes[links.places[is_cut] - first_cut] = arrays["slope"][is_cut]
    shifts[links.places[is_cut] - first_cut] = -(arrays["bias"] / arrays["slope"])[is_cut]
    return with_whole_weights(network, weights, bias, slopes, shifts)


def _firmness(network: Network, saved: SavedNetwork, links: _Links) -> Tensor:
    """How well the earlier rows fixed each parameter: its unit's Fisher information, times its source's variance."""
    inputs, settings = network.wiring.inputs, tuning().network
    evidence = torch.zeros(inputs.first_unit + len(network.wiring.units), 1)
    counted = links.heirs | ((links.places >= inputs.first_cut) & (links.places < inputs.first_unit))
    evidence[links.places[counted], 0] = torch.from_numpy(saved.arrays["evidence"][counted]).float()
    of_cuts, of_units = (
        evidence[inputs.first_cut : inputs.first_unit],
        evidence[inputs.first_unit :] * network.sharpness**2,
    )
    parts = network.parts(firmness := network.zeros())
    parts.shift[0], parts.steepness[0] = of_cuts, of_cuts * settings.source_variance
    parts.bias[0], parts.gain[0] = of_units, of_units * settings.net_variance
    parts.features[0] = of_units * settings.source_variance
    for block, own in zip(network.blocks, parts.blocks, strict=True):
        own[0] = of_units[block.start : block.end] * settings.source_variance
    return firmness
