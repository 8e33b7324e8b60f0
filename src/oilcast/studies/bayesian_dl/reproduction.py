"""Four networks on price levels, with default and with Bayesian-optimised settings."""

import datetime as dt
from itertools import product
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt

from oilcast.backtesting.sweeps import Settings
from oilcast.data.snapshot import Snapshot
from oilcast.errors import OilcastError
from oilcast.evaluation.diagnostics import compute_moments
from oilcast.markets.periods import compute_period_averages, get_period_end, to_days
from oilcast.params.base import Name, Sampling
from oilcast.studies.bayesian_dl.claims import evaluate_claims
from oilcast.studies.bayesian_dl.report import MOMENTS, build_sections
from oilcast.studies.fits import FitTask
from oilcast.studies.protocol import SearchPlan, StudyProtocol
from oilcast.studies.results import ResultKey
from oilcast.studies.scores import Scores, aggregate_seeds, compare_forecasts, compute_point_scores
from oilcast.studies.study import Findings, Study

METRIC_NAMES = {"rmse": "rmse", "mad": "mae", "mape": "mape"}  # the paper's name: compute_point_scores' name


class BayesianDlProtocol(StudyProtocol):
    markets: Annotated[dict[Name, dt.date], Field(min_length=1)]  # the start date of each market
    samplings: Annotated[dict[Sampling, Settings], Field(min_length=1)]
    models: Annotated[dict[Name, Settings], Field(min_length=1)]
    settings: Settings
    warm_up: NonNegativeInt  # the number of initial rows that only fill input windows
    search: SearchPlan


def reproduce_study(study: Study[BayesianDlProtocol]) -> Findings:
    protocol, results = study.protocol, study.results
    prices = study.select_series(protocol.markets)
    default_tasks = {
        ResultKey(market, sampling, model, "default"): build_task(
            study, prices[market], market, sampling, model
        )
        for market, sampling, model in product(protocol.markets, protocol.samplings, protocol.models)
    }
    tuned_tasks = study.tune_tasks({key: (task, protocol.search) for key, task in default_tasks.items()})
    tasks: dict[ResultKey, FitTask] = {}
    for key, task in default_tasks.items():
        tasks |= {key: task, key._replace(variant="tuned"): tuned_tasks[key]}

    for key, fits in study.fit_tasks(tasks).items():
        task = fits[0].task
        for name, forecast in build_naive_forecasts(task, prices[key.market]).items():
            results.add_scores(key._replace(model=name), compute_scores(task, [forecast]))
        results.add_scores(key, compute_scores(task, [fit.prices for fit in fits]), fits)
    for market, daily_prices in prices.items():
        test_prices = daily_prices.iloc[int(len(daily_prices) * protocol.train) :]
        moments = compute_moments(pd.DataFrame({"all": daily_prices, "test": test_prices}))
        for span, scores in moments.set_index("series")[MOMENTS].to_dict("index").items():
            results.add_scores(ResultKey(market, "daily", "prices", str(span)), scores)
    return evaluate_claims(results), build_sections(results)


def build_naive_forecasts(task: FitTask, daily_prices: pd.Series) -> dict[str, np.ndarray]:
    """The previous value and, for averages, the last daily price of the previous period."""
    history = task.history
    forecasts = {"no_change": history.prices[task.origins]}
    if history.frequency != "daily":
        closes = daily_prices.groupby(get_period_end(to_days(daily_prices.index), history.frequency)).last()
        forecasts["last_close"] = closes.to_numpy()[task.origins]
    return forecasts


def build_task(
    study: Study[BayesianDlProtocol], daily_prices: pd.Series, market: str, sampling: Sampling, model: str
) -> FitTask:
    protocol = study.protocol
    settings = protocol.settings | protocol.samplings[sampling] | protocol.models[model]
    model_spec = study.build_model_spec(model, market, settings)
    # The last week or month is included even if the sample ends inside it.
    history = model_spec.build_history(Snapshot({market: compute_period_averages(daily_prices, sampling)}))
    first_origin = int(len(history) * protocol.train) - 1
    if first_origin - protocol.warm_up < 2:
        raise OilcastError(
            f"warm_up={protocol.warm_up} and train={protocol.train} leave no training rows among the "
            f"{len(history)} {sampling} prices of {market}. Decrease warm_up or increase train."
        )
    training_rows = np.arange(protocol.warm_up, first_origin)
    return FitTask(model_spec, history, training_rows, np.arange(first_origin, len(history) - 1))


def compute_scores(task: FitTask, forecasts: list[np.ndarray]) -> Scores:
    """Errors in dollars, and standardised by the training prices, which matches the paper's magnitudes."""
    prices = task.history.prices
    training_prices, actual = prices[: task.origins[0] + 1], prices[task.origins + 1]
    mean, deviation = training_prices.mean(), training_prices.std(ddof=1)
    scores_by_seed = []
    for forecast in forecasts:
        scores_by_suffix = {
            "": compute_point_scores((actual - mean) / deviation, (forecast - mean) / deviation),
            "_usd": compute_point_scores(actual, forecast),
        }
        scores_by_seed.append(
            {
                paper_name + suffix: scores[name]
                for suffix, scores in scores_by_suffix.items()
                for paper_name, name in METRIC_NAMES.items()
            }
        )
    return aggregate_seeds(scores_by_seed) | compare_forecasts(actual, forecasts, [prices[task.origins]])
