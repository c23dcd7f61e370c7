"""How the named values of a file are revised: its scores and formulas."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ValueTuning:
    # The search sees about this many rows. They show any fault that is worth a reader's time.
    sample_rows: int = 20_000
    # Proposals that are tuned and judged exactly in each round, and how many more the limits may turn down.
    proposals_verified: int = 6
    proposals_refused: int = 24
    # A proposal is ranked by an estimate, so it may fall this many nats short of its price and still be tried.
    benefit_of_doubt: float = 2.0
    # Each threshold of a score is also tried at this many places across its column.
    far_cuts: int = 5
    most_rounds: int = 40

    # Nats for picking a number's new size, once its place is known, and for each further number of one `cases`.
    number_price: float = 1.5
    further_number_price: float = 2.0
    # A number that repeats another's change is no new guess.
    tie_price: float = 0.5
    # Of two numbers that do the same work, the owner would sooner change a factor than a unit, or a branch than `else`.
    odd_place_price: float = 0.3
    # A further condition on a branch can mimic most other edits, and is harder to read than any.
    narrowing_price: float = 3.0
    # Each finer step, from 1 to 0.5 to 0.1, offers about three times as many numbers.
    step_price: float = 1.2
    # A term that the rows cannot tell from nothing is dropped, and not left as `0.006 * bags`.
    zero_credit: float = 2.5
    # The 10 of `max(km - 10, 0)` leaves at least this share of the rows on each side.
    knee_tail: float = 0.05
    # On much data, an edit must gain this many nats a row. For an estimate, that is half a percent of squared error.
    least_gain_of_estimate: float = 0.0025
    least_gain_of_score: float = 0.0005

    # Points are counted in the owner's steps where the largest is at most this many, and may grow to this multiple.
    most_steps: int = 30
    most_growth: float = 3.0
    # In a formula with no more constants than this, all are also fitted at once, since large faults hide each other.
    most_fitted_together: int = 40
    # Products are tried among this many columns, and further conditions on this many branches.
    most_factors: int = 12
    most_branches_narrowed: int = 40
    # A value with no more edits than this has each one weighed against the best other edit in its place.
    most_edits_swapped: int = 8

    # Residuals past this multiple of their 95th percentile are outliers, and count less the further out they lie.
    outlier_reach: float = 2.0
    # Tails are even when the smaller one has this share of the largest residuals. Only then may they be cut short.
    even_tails: float = 0.33
    # With this share of zeros the large amounts are the signal, as with claims, and none is an outlier.
    many_zeros: float = 0.25
    # A gain that rests on a few rows counts for at most this many times its squared standard score.
    sandwich_credit: float = 2.6
    # An edit may not worsen the owner's own metric by more standard errors than this.
    metric_errors: float = 2.0
    # Rows that lie this many times further out than the outliers begin have no say in that.
    typo_reach: float = 5.0
    # Where only the answers judge a value, the edit must also sort the rows better, by this share of its price.
    share_for_sorting: float = 0.5
    # After a score's points change, a band follows them if that mends this many rows.
    rows_for_a_band: float = 4.0
