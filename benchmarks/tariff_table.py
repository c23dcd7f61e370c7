"""Makes the table of the example `tariff`: `python -m benchmarks.tariff_table > rulebases/tariff/tariff.csv`."""

import sys

import numpy as np
import pandas as pd

from kbref import Theory

ROWS = 1_000
# Fares are this tariff plus noise. The shipped one has an old rate, an old start of the night, and no airport fee.
SOUND = """\
:- estimate(price).
price := 3.5 + 1.8 * km + 0.4 * waiting + cases(night: 2.5) + cases(passengers > 4: 5) + cases(zone = airport: 6).
night :- hour(started) >= 20.
night :- hour(started) < 6.
"""


def trips(random: np.random.Generator, rows: int = ROWS) -> pd.DataFrame:
    minutes = np.sort(random.integers(0, 90 * 24 * 60, rows))
    frame = pd.DataFrame(
        {
            "started": (pd.Timestamp("2025-01-01") + pd.to_timedelta(minutes, "min")).strftime("%Y-%m-%d %H:%M"),
            "km": (0.5 + random.gamma(2, 3, rows)).round(1),
            "waiting": random.poisson(random.gamma(1.5, 2, rows)),
            "passengers": random.choice(np.arange(1, 7), rows, p=[0.45, 0.25, 0.1, 0.1, 0.05, 0.05]),
            "zone": random.choice(["centre", "suburb", "airport"], rows, p=[0.55, 0.33, 0.12]),
            "payment": random.choice(["card", "cash"], rows, p=[0.7, 0.3]),
        }
    )
    return frame.assign(fare=(Theory.parse(SOUND).predict(frame) + random.normal(0, 1, rows)).round(2))


if __name__ == "__main__":
    trips(np.random.default_rng(0)).to_csv(sys.stdout, index=False)
