"""Makes the example's table: `python -m benchmarks.cirrhosis_table > rulebases/cirrhosis/cirrhosis.csv`."""

import sys

import numpy as np
import pandas as pd

from kbref import Theory

ROWS = 2_000
# Deaths are drawn from this score. The shipped one has another cut for the INR, and lacks the last item.
SOUND = """\
:- risk(yes, points).
:- curve(yes, -7.5, 0.75).
points := cases(bilirubin > 3: 3, bilirubin >= 2: 2, else: 1)
        + cases(albumin < 2.8: 3, albumin <= 3.5: 2, else: 1)
        + cases(inr > 2.2: 3, inr >= 1.7: 2, else: 1)
        + cases(ascites = severe: 3, ascites = mild: 2, else: 1)
        + cases(encephalopathy = severe: 3, encephalopathy = mild: 2, else: 1)
        + cases(creatinine > 1.5: 2).
"""


def patients(random: np.random.Generator, rows: int = ROWS) -> pd.DataFrame:
    illness = random.normal(size=rows)

    def sign() -> np.ndarray:
        """A standard normal that rises with the illness, so that the signs go together."""
        return 0.5 * illness + 0.87 * random.normal(size=rows)

    def grade(mild: float, severe: float) -> np.ndarray:
        return np.array(["none", "mild", "severe"])[np.digitize(sign(), [mild, severe])]

    frame = pd.DataFrame(
        {
            "age": random.normal(58, 11, rows).clip(20, 90).astype(int),
            "sex": random.choice(["female", "male"], rows, p=[0.4, 0.6]),
            "bilirubin": np.exp(0.4 + 0.7 * sign()).round(1),
            "albumin": (3.5 - 0.6 * sign()).round(1),
            "inr": (0.9 + np.exp(-0.55 + 0.7 * sign())).round(1),
            "ascites": grade(0.3, 1.2),
            "encephalopathy": grade(0.6, 1.5),
            "creatinine": np.exp(0.05 + 0.4 * sign()).round(1),
            "platelets": np.exp(4.8 - 0.4 * sign()).astype(int),
        }
    )
    risk = Theory.parse(SOUND).predict_proba(frame)["yes"]
    return frame.assign(died=np.where(random.random(rows) < risk, "yes", "no"))


if __name__ == "__main__":
    patients(np.random.default_rng(0)).to_csv(sys.stdout, index=False)
