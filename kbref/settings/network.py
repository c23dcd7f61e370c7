"""How a network is built, trained and grown.

A penalty draws the parameters back toward the expert's. It is in nats for each unit of weight.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    """The course of one training."""

    # The biases move first, and alone, since a theory that is too strict needs little else.
    bias_steps: int = 15
    bias_rate: float = 0.4
    steps: int = 100
    rate: float = 0.25
    # The penalty fades as training goes on, so stopping early picks its strength.
    first_penalty: float = 4.0
    last_penalty: float = 0.5
    # Each network has this many companions, which hold out a fold each. It stops where they do best.
    folds: int = 4
    # They are checked every few steps. Past the warm-up, a few checks without progress end the training.
    check_every: int = 10
    warm_up: float = 0.25
    patience: int = 3


@dataclass(frozen=True)
class NetworkTuning:
    # Saturated units barely learn, so links start far below the weight that makes them exact.
    link_weight: float = 1.5
    cut_slope: float = 2.5
    # A locked rule starts near its exact meaning, since training cannot correct it.
    locked_weight: float = 6.0
    # Spare units can learn what no rule has a place for.
    spare_units: int = 3
    # A number is also read as a ramp, so a few thresholds on it are enough.
    cuts: int = 3
    # New links into a unit add up to little. A spare unit's start at random, or all would learn alike.
    feature_noise: float = 0.05
    concept_noise: float = 0.1
    spare_noise: float = 2.0
    # Soft units blur a deep theory that is nearly exact, so a network this much sharper is tried too.
    sharpness: float = 4.0
    # It must lead by this many standard errors, since the soft one has more to gain from training.
    sharp_lead: float = 1.5
    # A sharp network takes a label that it cannot reach for noise, or such rows would rule its training.
    label_noise: float = 0.05

    schedule: Schedule = Schedule()
    # Training is short, so Adam's averages have short memories, and its steps shrink by this share to settle.
    gradient_decay: float = 0.8
    square_decay: float = 0.9
    cooling: float = 0.75
    # A large epsilon keeps links with next to no gradient from taking whole steps.
    epsilon: float = 0.05
    # The expert's links, and a spare unit's, bear only a share of the fading L1 penalty on new links.
    own_link_share: float = 0.1
    spare_link_share: float = 0.05
    # An L2 penalty this many times as large spreads weight over links that say the same.
    l2_share: float = 2.0
    # Steady L2 penalties. Biases are nearly free; rescaling a whole rule or moving a threshold is not.
    own_link_penalty: float = 0.2
    bias_penalty: float = 0.03
    gain_penalty: float = 3.0
    cut_penalty: float = 4.0

    # Advice is nearly crisp, so that it acts at once.
    advice_weight: float = 12.0
    advice_slope: float = 30.0
    # Typical variances of a link's source and of a unit's net input, which scale how firmly old rows hold a weight.
    source_variance: float = 0.2
    net_variance: float = 10.0
    # Old rows count in full, unless the new rows are this many standard errors better off with a fainter memory.
    memories: tuple[float, ...] = (1.0, 0.05, 0.0)
    forgetting_lead: float = 2.0
    # In that comparison no row counts as less likely than this, so that one row cannot decide it.
    least_chance: float = 0.01

    # Growth is judged on every fourth row, which it does not learn from.
    tuning_stride: int = 4
    # What a mended row counts for, against the price of a new unit's conditions: about right for 8% label noise.
    nats_per_row: float = 2.5
    # A row that a new unit breaks counts for more than one that it mends. Else a broad rule that is right a little
    # more often than not would take the place of several exact ones.
    breaking_cost: float = 2.0
    # A unit in an answer's own rules may have to repeat a condition of the concept that it stands in for.
    grown_conditions: int = 4
    # Missing rules can cancel out in every single condition, so the beam that looks for them is wide.
    conjunction_beam: int = 24
    # Thresholds offered to a new unit on each number. The chosen one is then tuned.
    growth_cuts: int = 9
    # Each round looks for a unit at this many sites, and trains the best few briefly.
    sites_tried: int = 24
    children: int = 2
    growth_schedule: Schedule = Schedule(steps=30, last_penalty=1.0, folds=0)
    # The search keeps a few networks, and ends after this many rounds that find no better one, or at this size.
    growth_beam: int = 3
    growth_patience: int = 2
    most_grown: int = 16
    # A site in the highest concept counts for only this much, since every wrong label blames the answer.
    top_discount: float = 0.75

    # DAID gives this weight to a link whose input follows the errors perfectly: well above the expert's links.
    daid_weight: float = 4.0
    # A correlation counts only for what it exceeds this many standard errors by.
    daid_errors: float = 2.0

    # The network of a score or a formula. A cut learns from the rows within about this many spreads of it.
    cut_width: float = 0.15
    # Its steps start large, and shrink to this share, since a formula may fit far better than it did.
    value_steps: int = 150
    value_rate: float = 0.1
    value_cooling: float = 0.02
    # A cut moves by at most this many spreads for a step of 1, or it would jump over its rows.
    cut_step: float = 1.0
    # The standard score that moves a weight, a cut, or one of the many new links. Reading back asks for more.
    constant_penalty: float = 1.5
    shift_penalty: float = 1.0
    link_penalty: float = 2.5
    # Errors past this multiple of the mean one count by their size, and not its square.
    error_reach: float = 3.0
    # This many of the largest changes are offered at once.
    most_changes: int = 8

    # C-IL2P reads a number only through thresholds, so it needs more of them.
    cilp_cuts: int = 7
    # Its exact weight saturates the units, so training uses this one.
    cilp_weight: float = 2.5
    cilp_steps: int = 120
    cilp_rate: float = 0.06
    # Its L1 penalties, per square root of the rows: light on a rule's own links and bias, and heavy on new links.
    cilp_own_penalty: float = 0.06
    cilp_new_penalty: float = 0.5
