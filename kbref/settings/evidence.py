"""How much evidence an edit needs. Evidence is counted in nats: e nats arise by chance about once in exp(e) tries."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EvidenceTuning:
    # An edit's price is the log of the number of edits like it. Once a new condition's column is known, these are
    # the prices of choosing its threshold, its value, each further value, its sign and its points.
    threshold_price: float = 2.0
    value_price: float = 1.3
    further_value_price: float = 0.5
    sign_price: float = 0.7
    points_price: float = 1.0
    # Choosing the new count of an `of` group.
    count_price: float = 1.0
    # Experts seldom have a direction wrong, so turning a condition round costs more than its sign.
    reversal_price: float = 2.5
    # Even an empty rule file offers some places to edit.
    spare_places: int = 10

    # A gain must also beat this many standard errors, plus a share of those that the best blind edit would reach.
    base_errors: float = 0.45
    share_of_luck: float = 0.32
    # Where the rules are little better than chance, it must beat this share of them.
    share_of_luck_in_doubt: float = 0.9
    # A price under this is for retuning an edit that has been paid for, which needs fewer standard errors.
    whole_edit_price: float = 3.0

    # The least and the most evidence that one mended row can carry.
    row_evidence: tuple[float, float] = (0.05, 4.5)
    # Rules that are often wrong probably do have faults, so their rows count this many times more, up to a cap.
    lenience: float = 2.2
    lenient_row_evidence: float = 2.0
    # A row always counts this much in the search. What that overstates is made up for in standard errors.
    least_row_evidence: float = 0.8

    # On much data nearly anything is significant. To be worth a reader's time, an edit must also remove this share
    # of what the rules get wrong, unless it is clear-cut: its net gain is this share of all that it changes.
    least_share_of_loss: float = 0.015
    clear_cut: float = 0.6

    # Where flipping rows at random would gain too, the metric proves nothing. An edit is then credited with at most
    # this many times the evidence that its rows differ from the others.
    contrast_credit: float = 1.5

    # How surprising the best predictor of the labels must be, beyond the log of the number tried, before any edit
    # is made. With this, labels drawn at random pass about once in 30 runs.
    signal: float = 4.0
    # A curve has two numbers, so chance gains this many nats from refitting it about once in 100 runs. On much data
    # the refit must also take this share off the log loss.
    curve_price: float = 4.6
    least_curve_gain: float = 0.002
    # A column that ranks the rows this much as a numeric target does, and better than the formula, is a copy of it.
    leak_correlation: float = 0.995

    # Standard errors of margin on a rate. A rate met exactly on the training rows fails on new ones half the time.
    rate_margin: float = 1.8
    # The rows by which an edit overstates a rate on the rows that chose it, for each nat of its price.
    rate_optimism: float = 0.27
    # A rate with less slack than this already steers the proposals.
    rate_slack: float = 0.01

    # A part of the table has no outcomes to speak of if it has fewer labels than this, and under this share of
    # those that the rest would lead one to expect.
    few_labels: int = 10
    least_share_of_labels: float = 0.1
    # However many there are, labels under this share of the rate elsewhere are taken to be overrides.
    sparse_labels: float = 0.3

    # A rule that the owner has locked, or refused to drop, may lose this share of its rows as a side effect, and
    # must keep at least as many. In between, the rows that it loses must be worse by this many standard errors.
    incidental_share: float = 0.1
    contrast_errors: float = 2.5

    # In a table of this many rows, a rule that fires on just one is as good as silent.
    rows_for_a_stray: int = 300
    # An edit needs another when, without it, it costs as much as getting this many rows wrong.
    harmful_rows: int = 2

    # A leak is wrong on at most this share of the rows that chance would get wrong: 1 row in 100 at even odds.
    leak_errors: float = 0.02
    # It must be this surprising, which is 20 rows at even odds, and show on this many rows or on most of the class.
    leak_evidence: float = 13.8
    leak_rows: int = 20
    # Fewer rows do if they are this surprising, which is 6 rows of a class of 1 in 100.
    short_evidence: float = 27.0
    # A sign that takes in this share of a class takes in all of it.
    whole_class: float = 0.95
    # A noisy copy of the label takes in this share of a class, and at most this share of the other rows.
    copy_recall: float = 0.9
    copy_false_alarms: float = 0.025
    # A pure tail of an honest measurement seldom holds this share of a class.
    long_tail: float = 0.6
    # A class is rare when it is at most this share of itself and the largest class together.
    rare_class: float = 0.25
    # Where this many columns each have a value that settles the class, with this much evidence, the class is
    # simply easy to tell. Leaks come a few at a time.
    telling_columns: int = 5
    telling_evidence: float = 7.0
    # A certain sign is a missing rule when the other rows are explained but for this share of their smaller side,
    # or this share where labels slip, with at most this chance of luck,
    exact_errors: float = 0.01
    near_exact_errors: float = 0.05
    exact_luck: float = 0.01
    # when it is at most this many times as common with the other causes as without them, or the reverse,
    cause_imbalance: float = 3.0
    # and when this share of its rows cannot be got right without it.
    cause_needed: float = 0.2
