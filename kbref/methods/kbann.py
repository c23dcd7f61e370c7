"""KBANN: compile the rules to a network, train it, and read rules back. TopGen and DAID build on these steps."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from importlib import import_module

from kbref.extractors.values import NetworkProposals
from kbref.logic.rules import RuleBase
from kbref.network.advice import restore
from kbref.network.distillation import DistillationSet
from kbref.network.growth import grown_rules
from kbref.network.model import Network
from kbref.network.snapshot import snapshot
from kbref.network.train import Trained, starting_network, train
from kbref.problem import Problem, Refinement
from kbref.search.values import revised_values


def refine(problem: Problem) -> Refinement:
    """A saved network is trained further, with any rules that it has not met as advice."""
    if problem.saved is None:
        return read_rules(trained_network(problem).network, problem)
    restored = restore(problem.saved, problem.rules, problem.sample)
    return read_rules(restored.trained(problem.sample, problem.seed, problem.device), problem)


def refine_values(problem: Problem) -> RuleBase:
    """Each score or formula is trained as a network, whose changes are then rounded and put to the test."""
    objective = None if problem.rules.estimate else problem.objective
    return revised_values(problem.constraints, objective, problem.seed, NetworkProposals(problem.device))


def refine_grown(problem: Problem, heads: Iterable[str]) -> Refinement:
    """KBANN, on a network that has first grown new units in these concepts."""
    grown = grown_rules(replace(problem.constraints, dataset=problem.sample), heads, problem.seed, problem.device)
    network = trained_network(replace(problem, rules=grown.rules)).network
    saving = partial(snapshot, network, problem.sample, given=problem.rules)
    return replace(read_rules(network, problem), snapshot=saving, grown_units=grown.units)


def trained_network(problem: Problem) -> Trained:
    network = starting_network(problem.rules, problem.sample, problem.seed)
    return train(network, problem.sample, seed=problem.seed, device=problem.device)


def read_rules(network: Network, problem: Problem) -> Refinement:
    """Rules for the network, by the problem's extractor."""
    distilled = distillation_set(network, problem)
    extract = import_module(f"kbref.extractors.{problem.extractor}").extract
    rules = extract(network, distilled, replace(problem.constraints, dataset=problem.sample))
    return Refinement(rules, distilled.oracle, partial(snapshot, network, problem.sample, earlier=problem.saved))


def distillation_set(network: Network, problem: Problem) -> DistillationSet:
    oracle = partial(network.answers, classes=len(problem.sample.classes))
    return DistillationSet.of(oracle, problem.rules, problem.sample, problem.objective, problem.seed)
