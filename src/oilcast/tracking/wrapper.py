"""The MLflow wrapper for every model family."""

import datetime as dt
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import PythonModel, PythonModelContext

from oilcast.data.snapshot import Snapshot
from oilcast.errors import OilcastError
from oilcast.forecasting.artifact import ModelArtifact
from oilcast.forecasting.overlay import apply_request, list_input_names
from oilcast.forecasting.request import parse_request
from oilcast.params import load_params
from oilcast.risk.measures import add_risk_measures
from oilcast.runtime.files import read_json
from oilcast.tracking.replies import DEFAULT_CONFIDENCE, NULLABLE_COLUMNS, REGISTRATION_FILE


class OilcastModel(PythonModel):
    _skip_type_hint_validation = True  # the signature is explicit

    def load_context(self, context: PythonModelContext) -> None:
        directory = Path(context.artifacts["bundle"])
        self.artifact = ModelArtifact.read(directory)
        self.registration = read_json(path) if (path := directory / REGISTRATION_FILE).exists() else {}
        model_spec, defaults = self.artifact.predictor.model_spec, load_params()
        self.params = defaults.model_copy(update={"series": defaults.series | model_spec.series})
        self.input_names = list_input_names(model_spec)
        self.series_names = sorted(
            {*self.params.series, *self.input_names, *self.registration.get("series", ())}
        )

    def predict(self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> Any:
        try:
            table = self._forecast_request(model_input, params or {})
        except OilcastError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        columns = {
            str(name): dates.dt.strftime("%Y-%m-%d")
            for name, dates in table.select_dtypes("datetime").items()
        }
        for name in NULLABLE_COLUMNS:  # JSON has null, but no NaN
            columns[name] = table[name].astype(object).where(table[name].notna(), None)
        return table.assign(**columns)

    def _forecast_request(self, rows: pd.DataFrame, options: dict[str, Any]) -> pd.DataFrame:
        artifact, market = self.artifact, self.artifact.predictor.model_spec.market
        task = {"market": market, "sampling": artifact.sampling}
        for key, expected in task.items():
            values = [options.get(key, expected), *(rows[key].dropna() if key in rows else ())]
            if invalid := [value for value in values if value != expected]:
                raise OilcastError(f"{key}={invalid[0]!r:.40} is invalid: this model has {key}={expected!r}.")
        today = dt.date.today()  # MLflow calls this wrapper directly, so no command supplies the date
        rows = rows.drop(columns=list(task), errors="ignore")
        request = parse_request(rows, market, self.series_names, today)
        base = artifact.series if options.get("extend", True) else Snapshot({})
        table = artifact.forecast(apply_request(request, base, market, self.input_names, self.params, today))
        table = table.assign(**{name: self.registration.get(name) for name in ("version", "calibrated")})
        return add_risk_measures(table, today, options.get("confidence", DEFAULT_CONFIDENCE))
