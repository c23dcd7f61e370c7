"""Policies, whose answers are actions."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PolicyTuning:
    # An action that keeps its share of the rows may move by this much. Rules come in lumps, so it cannot be exact.
    share_tolerance: float = 0.015
    # An action stays in use while it has this share of the rows, or this part of what the owner gave it.
    share_in_use: float = 0.05
    least_part_kept: float = 0.25
    # Actions, or a score, are said to be the wrong way round where their AUC is this many standard errors below a half.
    backward_errors: float = 3.0

    # Outcomes are noisy even under a sound policy, so how often it is wrong says nothing of how much a row can tell.
    # A row that gains one standard deviation, between two neighbouring actions, counts this many nats.
    row_evidence: float = 0.6
    # A gain must beat this share of the standard errors that the best blind edit would reach. At 0.7 the costs on
    # real tables stayed 4% higher, and at 0.55 sound policies were still left alone.
    share_of_luck: float = 0.55
    # Where moving rows at random would gain too, the moved rows must differ from the rest by this many nats.
    # That is about the price of a new rule of three conditions.
    clear_contrast: float = 18.0
    # A move that upsets the shares is made up for by others. So many such moves are followed up in each round,
    exchanges_tried: int = 3
    # each by one more move for each of these pulls toward the shares, in units of the metric.
    pulls: tuple[float, ...] = (0.3, 0.6, 1.2)
