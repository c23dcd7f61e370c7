"""Policies, whose answers are actions."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PolicyTuning:
    # An action that keeps its share of the rows may move by this much. Rules come in lumps, so it cannot be exact.
    share_tolerance: float = 0.015
    # The search aims this far within the bounds.
    share_margin: float = 0.01
    # An action stays in use while it has this share of the rows, or this part of what the owner gave it.
    share_in_use: float = 0.05
    least_part_kept: float = 0.25
    # How hard the search is drawn toward the shares. It starts soft, so that one edit can wait for the next to
    # make up for it, and rises until they are kept.
    stiffness: tuple[float, ...] = (0.5, 1, 2, 4, 8, 16, 32, 64, 256)
