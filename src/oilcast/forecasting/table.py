"""The forecast table: one format for backtests, live forecasts and the server."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from oilcast.models.levels import LEVELS

HORIZONS: dict[str, tuple[int, ...]] = {
    "daily": (1, 5, 10, 21),
    "weekly": (1, 2, 3, 4),
    "monthly": (1, 3, 6, 12),
}
TARGET_LABELS = {
    "daily": "daily price",
    "weekly": "weekly average",
    "monthly": "monthly average",
    "quarterly": "quarterly average",
    "yearly": "yearly average",
}
TASK_COLUMNS = ["market", "sampling"]
QUANTILE_COLUMNS = [f"q{level:g}" for level in LEVELS]
COLUMNS = [*TASK_COLUMNS, "model", "origin", "target", "horizon", "last", "mean", *QUANTILE_COLUMNS, "actual"]

# A table, or its columns by name: a DataFrame of a few rows takes longer to build than their forecast.
type TableLike = pd.DataFrame | Mapping[str, Any]


def get_quantiles(table: pd.DataFrame) -> np.ndarray:
    return table[QUANTILE_COLUMNS].to_numpy(dtype=float)


def to_parquet(table: pd.DataFrame) -> bytes:
    # Quantiles do not repeat or compress, and trying costs most of the time.
    return table.to_parquet(
        index=False, compression=None, use_dictionary=TASK_COLUMNS, write_statistics=False
    )
