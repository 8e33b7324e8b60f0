"""EIA's Short-Term Energy Outlook against the ensemble, from the dates on which each issue was completed.

python -m benchmarks.outlook STEO.csv --data DIR

The file has the columns vintage (YYYY-MM), forecast_completed (a date, or empty), month, wti and brent.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from oilcast import api
from oilcast.reporting.terminal import format_table

HORIZONS = (1, 3, 6, 12)
SHOWN_COLUMNS = ["market", "horizon", "model", "outcomes", "separate", "rmse", "mae", "bias", "p_first"]


def read_outlook(path: Path) -> pd.DataFrame:
    """Point forecasts for `oilcast compare`. An unknown completion date is the month's first Thursday."""
    issues = pd.read_csv(path, parse_dates=["forecast_completed"])
    months = issues["vintage"].to_numpy("datetime64[M]").astype("datetime64[D]")
    first_thursdays = pd.Series(np.busday_offset(months, 0, roll="forward", weekmask="Thu"))
    issues = issues.assign(
        origin=issues["forecast_completed"].fillna(first_thursdays), target=issues["month"]
    )
    table = issues.melt(["origin", "target"], ["wti", "brent"], "market", "mean").dropna()
    return table.assign(sampling="monthly", model="EIA")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outlook", type=Path)
    parser.add_argument("--data", type=Path, default=Path("data"))
    arguments = parser.parse_args()
    board = api.compare(
        read_outlook(arguments.outlook),
        horizons=HORIZONS,
        models=["ensemble", "futures"],
        data=arguments.data,
    )
    print(format_table(board[SHOWN_COLUMNS]))


if __name__ == "__main__":
    main()
