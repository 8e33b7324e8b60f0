"""A market's stored backtests through the last complete month, and results cached by their content.

A new day adds only rows after that month, so leaderboards and the report's backtest sections are computed
once a month, and are the same whether they come from the cache or not.
"""

import io
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from oilcast.backtesting.outputs import Outputs, read_tables
from oilcast.evaluation.leaderboard import AlignedForecasts, iter_aligned_forecasts, rank_models
from oilcast.forecasting.cache import Cache
from oilcast.markets.periods import DAY
from oilcast.runtime.files import hash_values
from oilcast.runtime.fingerprint import hash_package_code

NO_CUTOFF = np.datetime64("9999-12-31")


@dataclass(frozen=True, eq=False)
class StoredBacktests:
    outputs: Outputs
    market: str
    cache: Cache

    @property
    def cutoff(self) -> np.datetime64:
        """The last target date that is scored."""
        return np.datetime64(self.identity[0])

    @cached_property
    def comparisons(self) -> list[AlignedForecasts]:
        """One for each sampling and horizon, finest and shortest first."""
        table = self.outputs.read_backtests(self.market)
        return list(iter_aligned_forecasts(table[table["target"] <= self.cutoff])) if len(table) else []

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        """Empty if no outcome is known."""
        return self.load_table(
            "leaderboard", lambda: concatenate_tables(list(map(rank_models, self.comparisons)))
        )

    def load_result(self, name: Any, compute: Callable[[], bytes]) -> bytes:
        """`name` identifies the computation, and every input of it other than the backtests."""
        return self.cache.get_or_compute(("evidence", name, hash_package_code(), self.identity), compute)

    def load_table(self, name: Any, compute: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        return pd.read_parquet(io.BytesIO(self.load_result(name, lambda: compute().to_parquet())))

    @cached_property
    def identity(self) -> list[str]:
        """The cutoff and the hash of the rows up to it. Files with unchanged metadata are not read again."""
        files = self.outputs.list_backtest_files(self.market)
        statuses = [
            (file, (status := file.stat()).st_size, status.st_mtime_ns, status.st_ino) for file in files
        ]
        inputs = ("evidence identity", statuses, self.outputs.params.backtest.end, hash_package_code())
        return json.loads(
            self.cache.get_or_compute(inputs, lambda: json.dumps(self._compute_identity()).encode())
        )

    def _compute_identity(self) -> list[str]:
        import pyarrow.parquet as pq

        files = self.outputs.list_backtest_files(self.market)
        dates = [pq.ParquetFile(file).read(["origin", "target"], use_threads=False) for file in files]
        cutoff = NO_CUTOFF
        if files and not self.outputs.params.backtest.end:
            month_end = get_last_month_end(max(table["origin"].to_numpy().max() for table in dates))
            if any(table["target"].to_numpy().min() <= month_end for table in dates):
                cutoff = month_end
        hashes = []
        for file, table in zip(files, dates, strict=True):
            is_scored = table["target"].to_numpy() <= cutoff
            if is_scored.all():
                hashes.append(hash_values(file.read_bytes()))
            elif is_scored.any():
                row_hashes = pd.util.hash_pandas_object(read_tables([file])[is_scored], index=False)
                hashes.append(hash_values(row_hashes.to_numpy().tobytes()))
        return [str(cutoff), hash_values(self.market, hashes)]


def get_last_month_end(date: np.datetime64) -> np.datetime64:
    """The latest last day of a month that is not after `date`."""
    return (date + DAY).astype("datetime64[M]").astype("datetime64[D]") - DAY


def concatenate_tables(tables: list[pd.DataFrame]) -> pd.DataFrame:
    tables = [table for table in tables if len(table)]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def list_fit_failures(fits: Mapping[str, Any], market: str) -> list[str]:
    """`fits` is the result of `Outputs.read_fits`."""
    errors = {model: markets.get(market, {}).get("error") for model, markets in fits.items()}
    return [f"{model} is not scored on {market}: {error}" for model, error in errors.items() if error]
