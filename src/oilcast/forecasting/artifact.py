"""What a registered model holds: a model spec's fit, and the data that it needs. None of it is pickled."""

import io
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NotRequired, Protocol, TypedDict

import numpy as np
import pandas as pd

from oilcast.data.snapshot import Snapshot
from oilcast.errors import OilcastError
from oilcast.features.history import History
from oilcast.forecasting.live_forecast import LiveForecaster
from oilcast.forecasting.predictor import Predictor, load_fitted_model
from oilcast.forecasting.specification import ModelSpec
from oilcast.markets.curves import Curve
from oilcast.models.base import Model
from oilcast.models.catalog import load_carried_class
from oilcast.models.ensemble import Ensemble
from oilcast.params.base import Sampling
from oilcast.runtime.files import hash_values, write_atomic, write_json
from oilcast.runtime.fingerprint import hash_forecasting_code

FORMAT = 2
MANIFEST = "oilcast.json"


class Manifest(TypedDict):
    """The content of MANIFEST, without its checksum."""

    format: int
    code: str
    recipe: dict[str, object]  # the model spec
    sampling: Sampling
    frequency: Sampling
    additive: NotRequired[bool]
    cutoff: str
    drivers: Sequence[str]
    files: dict[str, str]  # each file's hash


class DamagedModelError(OilcastError):
    def __init__(self, file: Path) -> None:
        super().__init__(
            f"The model file {file} is corrupt or missing. `oilcast promote` registers it again."
        )


class FitSource(Protocol):
    """A walk-forward."""

    model_spec: ModelSpec
    history: History

    def get_predictor(self, year: int) -> Predictor: ...


@dataclass(frozen=True)
class ModelArtifact:
    predictor: Predictor
    sampling: Sampling
    frequency: Sampling  # of the prices that it was fitted to
    series: Snapshot
    is_additive: bool = False

    @classmethod
    def from_walk_forward(cls, walk: FitSource, sampling: Sampling, snapshot: Snapshot) -> ModelArtifact:
        """The latest scheduled fit: the one that the backtest used for the last price."""
        history = walk.history
        predictor = walk.get_predictor(history.frame.index[history.observed_count - 1].year)
        carried = walk.model_spec.select_inputs(snapshot)
        return cls(predictor, sampling, history.frequency, carried, history.additive_since is not None)

    def forecast(self, snapshot: Snapshot, horizons: Iterable[int] | None = None) -> pd.DataFrame:
        """The live forecast table from the newest origin in `snapshot`."""
        history = self.predictor.model_spec.build_live_history(snapshot)
        self.validate_history(history)
        return LiveForecaster(self.predictor, history).forecast(self.sampling, horizons)

    def validate_history(self, history: History) -> None:
        """Raise unless the prices are of the kind that the model was fitted to."""
        fitted = _describe_prices(self.frequency, self.is_additive)
        present = _describe_prices(history.frequency, history.additive_since is not None)
        if fitted != present:
            raise OilcastError(
                f"This model of {history.market} was fitted to {fitted}, and the data now holds {present}. "
                "Run `dvc repro` to fit it again."
            )

    def write(self, directory: Path, state: bytes) -> None:
        predictor, snapshot = self.predictor, self.series
        tables = {"series": snapshot.to_frame()}
        tables |= {f"curve.{market}": curve.to_frame() for market, curve in snapshot.curves.items()}
        tables |= {f"vintages.{name}": table for name, table in snapshot.vintages.items()}
        files = {
            "state.npz": state,
            "record.parquet": predictor.out_of_sample_means.rename(columns=str).to_parquet(),
        }
        files |= {
            f"{name}.parquet": table.to_parquet(index=False, compression="zstd")
            for name, table in tables.items()
        }
        for name, content in files.items():
            write_atomic(directory / name, content)
        manifest: Manifest = {
            "format": FORMAT,
            "code": hash_forecasting_code(),
            "recipe": predictor.model_spec.model_dump(mode="json"),
            "sampling": self.sampling,
            "frequency": self.frequency,
            "additive": self.is_additive,
            "cutoff": str(predictor.cutoff),
            "drivers": predictor.drivers,
            "files": {name: hash_values(content) for name, content in files.items()},
        }
        write_json(directory / MANIFEST, {**manifest, "checksum": hash_values(manifest)})

    @classmethod
    def read(
        cls, directory: Path, snapshot: Snapshot | None = None, code_directory: Path | None = None
    ) -> ModelArtifact:
        """Read any format with this release's code. `snapshot` replaces the carried data.

        A user's model whose code has changed since is loaded from its copy in `code_directory`.
        """
        manifest, files = read_verified_files(directory)
        model_spec = ModelSpec.model_validate(manifest["recipe"])
        model_class = (
            load_carried_class(model_spec.import_path, code_directory)
            if code_directory and not model_spec.is_current
            else None
        )
        model = load_fitted_model(model_spec, files["state.npz"], model_class)
        if manifest["format"] == 1:
            _migrate_format_1(model)
        means = pd.read_parquet(io.BytesIO(files["record.parquet"]))
        predictor = Predictor(
            model_spec, model, np.datetime64(manifest["cutoff"]), tuple(manifest["drivers"]), means
        )
        series = _read_snapshot(files) if snapshot is None else snapshot
        return cls(
            predictor, manifest["sampling"], manifest["frequency"], series, manifest.get("additive", False)
        )


def read_verified_files(directory: Path) -> tuple[Manifest, dict[str, bytes]]:
    """The manifest, and the files that it lists."""
    try:
        manifest = json.loads((directory / MANIFEST).read_bytes())
        stored_format, checksum = manifest["format"], manifest.pop("checksum", None)
    except FileNotFoundError, ValueError, KeyError, TypeError:
        raise DamagedModelError(directory / MANIFEST) from None
    if stored_format not in range(1, FORMAT + 1):
        raise OilcastError(
            f"The model has format {stored_format}, and this oilcast reads 1 to {FORMAT}. Upgrade oilcast."
        )
    if checksum != hash_values(manifest):
        raise DamagedModelError(directory / MANIFEST)
    files = {
        name: (directory / name).read_bytes() for name in manifest["files"] if (directory / name).exists()
    }
    for name, expected in manifest["files"].items():
        if hash_values(files.get(name, b"")) != expected:
            raise DamagedModelError(directory / name)
    return manifest, files


def _describe_prices(frequency: Sampling, is_additive: bool) -> str:
    return f"{frequency} prices with additive changes" if is_additive else f"{frequency} prices"


def _read_snapshot(files: Mapping[str, bytes]) -> Snapshot:
    def read_tables(kind: str) -> dict[str, pd.DataFrame]:
        names = [name for name in files if name.startswith(f"{kind}.")]
        return {name.split(".")[1]: pd.read_parquet(io.BytesIO(files[name])) for name in names}

    groups = pd.read_parquet(io.BytesIO(files["series.parquet"])).set_index("date").groupby("series")["value"]
    series = {str(name): values.sort_index().rename(name) for name, values in groups}
    curves = {market: Curve.from_frame(table) for market, table in read_tables("curve").items()}
    return Snapshot(series, curves, read_tables("vintages"))


def _migrate_format_1(model: Model) -> None:
    if isinstance(model, Ensemble):
        model.log_level_drivers = vars(model).pop("gauges")
        model.median_weight = 0.0  # as in the backtest that it was promoted on
