"""The default method: a few edits, each verified on the rows.

The exact search always runs. Where it may have stalled, a network proposes a second revision, and the one that is
expected to score better on new rows is kept.
"""

from dataclasses import replace

import numpy as np

from kbref.diff import diff
from kbref.evaluate.scores import tally_of
from kbref.logic.rules import RuleBase
from kbref.objective.objective import row_value
from kbref.problem import Problem, Refinement
from kbref.search.greedy import Search
from kbref.search.values import revised_values
from kbref.search.versions import State
from kbref.search.vetting import vetted
from kbref.settings import tuning


def refine(problem: Problem) -> Refinement:
    search = Search(problem.constraints, problem.objective, problem.seed)
    given, searched = search.given, search.first_pass()
    # Finishing mostly simplifies, so where the network is likely to win it can wait.
    can_wait = _is_too_strict(given) and not problem.objective.rates
    searched = searched if can_wait else search.finished(searched)
    proposed = _proposed(problem, search, searched) if _network_may_help(problem, given, searched) else None
    return proposed or Refinement((search.finished(searched) if can_wait else searched).rules)


def refine_values(problem: Problem) -> RuleBase:
    return revised_values(problem.constraints, None if problem.rules.estimate else problem.objective, problem.seed)


def _is_too_strict(given: State) -> bool:
    """Whether the rules seldom give some large class, which leaves single edits little to build on."""
    settings, sizes, answered = tuning().search, given.tally[:-1].sum(1), given.tally[:-1].sum(0)
    seldom = (answered < settings.strict_recall * sizes)[: len(given.rules.labels)]
    return bool(sizes[: len(seldom)][seldom].sum() > settings.strict_share * sizes.sum())


def _network_may_help(problem: Problem, given: State, searched: State) -> bool:
    settings, constraints = tuning().search, problem.constraints
    is_allowed = constraints.allows_kind("change_points") and constraints.limits.max_edits != 0
    # A network learns to answer with labels, and a policy's actions are none.
    if not is_allowed or problem.dataset.actions or problem.rules.size > settings.most_conditions_for_network:
        return False
    is_small = len(problem.dataset) <= settings.most_rows_for_network
    return searched.loss > searched.prices.place and (is_small or _is_too_strict(given))


def _proposed(problem: Problem, search: Search, searched: State) -> Refinement | None:
    """The network's revision, if it is expected to score better than the searched one."""
    from kbref.extractors import mofn
    from kbref.methods import kbann

    settings, objective, is_strict = tuning().search, problem.objective, _is_too_strict(search.given)
    sample = problem.sample
    trained = kbann.trained_network(problem)
    distilled = kbann.distillation_set(trained.network, problem)
    held_out = tally_of(sample, (trained.held_out[0] @ distilled.utilities).argmax(1))
    expected = objective.score(held_out) + is_strict * settings.network_credit * _standard_error(searched)
    to_beat = objective.score(searched.tally) - _optimism(searched)
    if expected <= to_beat and not objective.rates:
        return None
    penalty = settings.complexity_penalty_if_strict if is_strict else settings.complexity_penalty
    read = mofn.extract(trained.network, distilled, replace(problem.constraints, dataset=sample), penalty)
    state = search.judge.state(vetted(read, problem.constraints, replace(objective, rates=())))
    expected -= settings.share_of_reading_loss * distilled.shortfall(state.rules, objective.metric)
    expected = min(expected, objective.score(state.tally) - _standard_error(state))
    if objective.rates:
        fitted = tally_of(sample, (distilled.oracle(sample.table) @ distilled.utilities).argmax(1))
        rates = tuple(replace(rate, optimism=rate.lead(fitted, held_out)) for rate in objective.rates)
        second = Search(
            replace(problem.constraints, original=state.rules), replace(objective, rates=rates), problem.seed
        )
        meeting = second.meeting_rates(second.given)
        expected += objective.score(meeting.tally) - objective.score(state.tally) - _optimism(meeting)
        state = meeting
    standings = (-objective.shortfall(state.tally), expected), (-objective.shortfall(searched.tally), to_beat)
    if standings[0] > standings[1] and problem.constraints.allows(diff(problem.rules, state.rules)):
        return Refinement(state.rules, distilled.oracle)
    return None


def _optimism(state: State) -> float:
    """By how much searched edits overstate their score on the rows that chose them."""
    return tuning().search.optimism * state.price / state.scale


def _standard_error(state: State) -> float:
    matrix, row_weight = state.tally[:-1], state.judge.constraints.dataset.row_weight
    return row_value(state.utilities) * float(np.sqrt((matrix.sum() - matrix.trace() + 1) * row_weight))
