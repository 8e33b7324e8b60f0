"""A Student-t LSTM on WTI returns and four drivers, against rolling benchmarks."""

import datetime as dt
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

from oilcast.backtesting.sweeps import Settings
from oilcast.data.snapshot import Snapshot
from oilcast.features.builder import build_features
from oilcast.features.history import History
from oilcast.forecasting.specification import ModelSpec
from oilcast.params.base import Name
from oilcast.params.forecasting import FeatureParams
from oilcast.studies.fits import FitTask
from oilcast.studies.protocol import StudyProtocol
from oilcast.studies.results import ResultKey
from oilcast.studies.student_lstm.claims import evaluate_claims
from oilcast.studies.student_lstm.report import build_sections
from oilcast.studies.student_lstm.scores import (
    NETWORK,
    NETWORK_WITHOUT_DRIVERS,
    add_data_diagnostics,
    add_forecast_scores,
)
from oilcast.studies.study import Findings, Study

QUICK_REFIT_INTERVAL = 100


class StudentLstmProtocol(StudyProtocol):
    market: Name
    drivers: Annotated[tuple[Name, ...], Field(min_length=1)]
    start: dt.date
    features: FeatureParams
    settings: Settings
    draws: PositiveInt
    robustness: dict[Name, list[Any]]  # alternative values, applied to one setting at a time
    refit: PositiveInt
    arima: Settings
    garch: Settings
    var: Settings


def reproduce_study(study: Study[StudentLstmProtocol]) -> Findings:
    protocol, market, results = study.protocol, study.protocol.market, study.results
    series = study.select_series(dict.fromkeys((market, *protocol.drivers), protocol.start))
    levels = pd.concat(series, axis=1, sort=True)
    levels = levels[(levels > 0).all(axis=1)]  # common dates on which the logarithm exists
    returns = np.log(levels).diff()

    fits = study.fit_tasks(_build_tasks(study, levels[market], returns))
    add_forecast_scores(results, fits, market, protocol.draws)
    add_data_diagnostics(results, returns.iloc[1:], market)
    return evaluate_claims(results, market), build_sections(results, returns.iloc[1:], market, protocol.draws)


def _build_tasks(
    study: Study[StudentLstmProtocol], prices: pd.Series, returns: pd.DataFrame
) -> dict[ResultKey, FitTask]:
    protocol, market = study.protocol, study.protocol.market
    network_spec = study.build_model_spec(
        NETWORK, market, protocol.settings, protocol.drivers, protocol.features
    )
    history = _build_log_return_history(network_spec, prices, returns)
    absolute_returns = returns.assign(**{market: returns[market].abs()})
    magnitude_history = _build_log_return_history(network_spec, prices, absolute_returns)
    first_origin = int((len(history) - 1) * protocol.train)
    training_rows = np.arange(max(protocol.features.windows, default=1), first_origin)
    network_task = FitTask(network_spec, history, training_rows, np.arange(first_origin, len(history) - 1))

    tasks: dict[tuple[str, str], FitTask] = {}
    refit_interval = QUICK_REFIT_INTERVAL if protocol.quick else protocol.refit
    benchmarks = {"hist_mean": {}, "arima": protocol.arima, "garch": protocol.garch, "var": protocol.var}
    for name, settings in benchmarks.items():
        model_spec = study.build_model_spec(name, market, settings, protocol.drivers)
        task = replace(network_task, model_spec=model_spec, refit_interval=refit_interval)
        tasks[name, "test"] = replace(task, history=model_spec.narrow_history(history))
        if name != "garch":  # a point model forecasts the magnitude by a second fit, to absolute returns
            tasks[name, "magnitude"] = replace(task, history=model_spec.narrow_history(magnitude_history))
    tasks[NETWORK, "test"] = network_task
    tasks[NETWORK_WITHOUT_DRIVERS, "test"] = replace(network_task, history=history.with_drivers(()))
    for name, values in protocol.robustness.items():
        tasks |= {(NETWORK, f"{name}={value}"): network_task.with_settings({name: value}) for value in values}
    return {ResultKey(market, "daily", *label): task for label, task in tasks.items()}


def _build_log_return_history(model_spec: ModelSpec, prices: pd.Series, returns: pd.DataFrame) -> History:
    """A history with the paper's unclipped log returns instead of clipped simple returns."""
    history = model_spec.build_history(Snapshot({model_spec.market: prices}))
    market_returns = returns[model_spec.market].fillna(0.0).to_numpy()
    frame = history.frame.assign(**{"return": market_returns, "clipped": market_returns})
    drivers = returns[list(model_spec.drivers)].set_axis(frame.index)
    features = build_features(frame, drivers, model_spec.features)
    return replace(history, frame=frame, published=drivers, drivers=drivers, features=features)
