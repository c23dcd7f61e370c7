"""Makes the table of the example `loans`: `python -m benchmarks.loans_table > rulebases/loans/loans.csv`."""

import sys

import numpy as np
import pandas as pd

from kbref import Theory

ROWS = 2_000
# The outcomes are drawn by the band that this policy gives, so under its costs nothing can improve on it.
SOUND = """\
:- target(status).
:- risk(bad).
:- actions(approve, refer, decline).
:- class(decline, unacceptable).
:- class(refer, doubtful).
:- class(approve).

unacceptable :- bureau_score < 540.
unacceptable :- arrears >= 2, years_in_job < 3.
doubtful :- bureau_score < 620.
doubtful :- repayment / income > 0.35.
doubtful :- contract = temporary, deposit < 0.1.
"""
COSTS = (("bad", "approve", 1000), ("bad", "refer", 100), ("good", "refer", 100), ("good", "decline", 200))
RISKS = {"approve": 0.03, "refer": 0.28, "decline": 0.75}


def applications(random: np.random.Generator, rows: int = ROWS) -> pd.DataFrame:
    income = np.exp(random.normal(7.9, 0.35, rows)).round(-1).astype(int)
    frame = pd.DataFrame(
        {
            "bureau_score": random.normal(680, 85, rows).clip(300, 850).astype(int),
            "arrears": random.poisson(0.6, rows),
            "years_in_job": random.exponential(6, rows).astype(int),
            "contract": random.choice(["permanent", "temporary", "self_employed"], rows, p=[0.6, 0.25, 0.15]),
            "income": income,
            "repayment": (income * random.beta(4, 14, rows)).astype(int),
            "deposit": random.beta(1.3, 6, rows).round(2),
            "purpose": random.choice(["car", "furniture", "repairs", "travel"], rows),
            "months": random.choice([12, 24, 36, 48, 60], rows),
        }
    )
    risk = pd.Series(Theory.parse(SOUND).predict(frame)).map(RISKS)
    return frame.assign(status=np.where(random.random(rows) < risk, "bad", "good"))


if __name__ == "__main__":
    applications(np.random.default_rng(0)).to_csv(sys.stdout, index=False)
