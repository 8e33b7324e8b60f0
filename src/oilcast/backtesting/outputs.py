"""The files that the stages write, and their readers."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from oilcast.errors import OilcastError
from oilcast.forecasting.cache import Cache
from oilcast.runtime.files import hash_values, read_json
from oilcast.workspace.paths import Workspace

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from oilcast.backtesting.results import BacktestDescription
    from oilcast.backtesting.sweeps import Settings, Sweep
    from oilcast.features.history import History


class Outputs:
    def __init__(self, workspace: Workspace) -> None:
        self.params = workspace.params
        self.directory = directory = workspace.outputs
        self.code = directory / "code"
        self.validation = directory / "validation.json"
        self.features = directory / "features"
        self.tuning_data = directory / "tuning-data.json"
        self.backtests = directory / "backtests"
        self.diagnostics = directory / "diagnostics.json"
        self.champions = directory / "champions.json"
        self.forecast = directory / "forecast.csv"
        self.report = directory / "report.html"
        self._cache = Cache(workspace.cache)

    def get_sweep_file(self, model: str) -> Path:
        return self.directory / "tune" / f"{model}.json"

    def get_backtest_directory(self, model: str) -> Path:
        """Contains fits.json, and MARKET-YEAR.parquet for each market and year of origin."""
        return self.backtests / model

    def list_markets(self) -> list[str]:
        from oilcast.features.builder import list_markets

        names = (file.stem for file in require_output(self.features).glob("*.parquet"))
        return list_markets(names, self.params)

    def read_history(self, market: str) -> History:
        from oilcast.features.history import History

        return History.read(require_output(self.features / f"{market}.parquet"))

    def read_histories(self) -> dict[str, History]:
        return {market: self.read_history(market) for market in self.list_markets()}

    def list_backtest_files(self, market: str | None = None, model: str | None = None) -> list[Path]:
        pattern = f"{market or '*'}-*.parquet"
        return [
            file
            for name in ([model] if model else self.params.models)
            for file in sorted(require_output(self.get_backtest_directory(name)).glob(pattern))
        ]

    def read_backtests(
        self, market: str | None = None, model: str | None = None, horizons: Sequence[int] | None = None
    ) -> pd.DataFrame:
        """The concatenated forecast tables of the models in params.yaml."""
        return read_tables(self.list_backtest_files(market, model), horizons)

    def read_fits(self) -> dict[str, dict[str, BacktestDescription]]:
        """By model and market."""
        return {
            name: read_json(require_output(self.get_backtest_directory(name) / "fits.json"))
            for name in self.params.models
        }

    def read_sweeps(self) -> dict[str, dict[str, Sweep]]:
        """By model and market. Models without a search are omitted."""
        from oilcast.backtesting.sweeps import Sweep

        files = {
            name: self.get_sweep_file(name) for name, entry in self.params.models.items() if entry.trials
        }
        return {
            name: {market: Sweep.from_dict(values) for market, values in sweeps.items()}
            for name, file in files.items()
            if file.exists() and (sweeps := read_json(file))
        }

    def write_backtest_duration(self, model: str, market: str, seconds: float) -> None:
        """Durations are kept in the cache, so that outputs stay reproducible."""
        self._cache.put(hash_values("duration", model, market), str(seconds).encode())

    def read_backtest_duration(self, model: str, market: str) -> float | None:
        """The seconds that the latest backtest with new fits took, if known."""
        content = self._cache.get(hash_values("duration", model, market))
        return float(content) if content else None


def require_output(path: Path) -> Path:
    if not path.exists():
        raise OilcastError(f"The output {path.parent.name}/{path.name} does not exist. Run `dvc repro`.")
    return path


def encode_table(table: pd.DataFrame, metadata: Mapping[str, str] | None = None) -> bytes:
    """A forecast table as compressed Parquet. Quantiles are float32; all other columns are exact."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from oilcast.forecasting.table import QUANTILE_COLUMNS

    columns = _cast_quantiles(pa.Table.from_pandas(table, preserve_index=False), pa.float32())
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        columns.schema,
        compression="zstd",
        use_dictionary=[name for name in table if name not in QUANTILE_COLUMNS],
        use_byte_stream_split=QUANTILE_COLUMNS,
        write_statistics=False,
        store_schema=False,
    ) as writer:
        writer.write_table(columns)
        writer.add_key_value_metadata(dict(metadata or {}))
    return sink.getvalue().to_pybytes()


def read_tables(files: Iterable[Path], horizons: Sequence[int] | None = None) -> pd.DataFrame:
    import numpy as np
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet as pq

    from oilcast.forecasting.table import COLUMNS

    tables = [pq.ParquetFile(file).read(use_threads=False) for file in files]
    if horizons:  # before the conversion, which takes most of the time
        tables = [table.filter(np.isin(table["horizon"], horizons)) for table in tables]
    if not tables:
        return pd.DataFrame(columns=COLUMNS)
    return _cast_quantiles(pa.concat_tables(tables, promote_options="permissive"), pa.float64()).to_pandas()


def get_best_settings(outputs: Outputs, model: str, market: str) -> Settings:
    sweep = outputs.read_sweeps().get(model, {}).get(market)
    return sweep.best if sweep else {}


def _cast_quantiles(table: pa.Table, data_type: pa.DataType) -> pa.Table:
    import pyarrow as pa

    from oilcast.forecasting.table import QUANTILE_COLUMNS

    names = set(QUANTILE_COLUMNS)
    fields = [field.with_type(data_type) if field.name in names else field for field in table.schema]
    return table.cast(pa.schema(fields))
