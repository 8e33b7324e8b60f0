"""Seven models on the previous Brent price, on a chronological and on a shuffled split."""

import datetime as dt
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from oilcast.backtesting.sweeps import Settings
from oilcast.data.snapshot import Snapshot
from oilcast.params.base import Name, Strict
from oilcast.studies.fits import FitTask
from oilcast.studies.ml_comparison.claims import TERMS, evaluate_claims
from oilcast.studies.ml_comparison.report import build_sections
from oilcast.studies.protocol import SearchPlan, StudyProtocol
from oilcast.studies.results import ResultKey
from oilcast.studies.scores import Scores, aggregate_seeds, compare_forecasts, compute_point_scores
from oilcast.studies.study import Findings, Study
from oilcast.tuning.space import list_grid_points

SHUFFLE_COUNT = 1000


class ModelEntry(Strict):
    model: Name
    settings: Settings
    search: SearchPlan | None = None


class MlComparisonProtocol(StudyProtocol):
    market: Name
    start: dt.date
    folds: Annotated[int, Field(ge=2)]
    settings: Settings
    models: Annotated[dict[Name, ModelEntry], Field(min_length=1)]


def split_rows(row_count: int, training_fraction: float, seed: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Training and test row indices. A seed shuffles them, so that training rows can follow test rows."""
    from sklearn.model_selection import train_test_split

    rows = np.arange(row_count)
    return tuple(
        train_test_split(rows, train_size=training_fraction, shuffle=seed is not None, random_state=seed)
    )


def reproduce_study(study: Study[MlComparisonProtocol]) -> Findings:
    protocol, market, results = study.protocol, study.protocol.market, study.results
    snapshot = Snapshot(study.select_series({market: protocol.start}))
    history = study.build_model_spec("no_change", market, {}).build_history(snapshot)
    prices, all_rows = history.prices, np.arange(len(history) - 1)
    splits = {  # by variant suffix
        "": split_rows(len(all_rows), protocol.train, None),
        "-shuffled": split_rows(len(all_rows), protocol.train, protocol.seeds[0]),
    }
    tasks: dict[ResultKey, FitTask] = {}
    plans: dict[ResultKey, tuple[FitTask, SearchPlan]] = {}
    for split_suffix, (training_rows, test_rows) in splits.items():
        for name, entry in protocol.models.items():
            key = ResultKey(market, "daily", name, f"test{split_suffix}")
            model_spec = study.build_model_spec(entry.model, market, protocol.settings | entry.settings)
            tasks[key] = FitTask(model_spec, history, training_rows, all_rows)
            if entry.search:
                # The search starts at the midpoint, so that it is independent of the paper's settings.
                initial_task = tasks[key].with_settings(_get_midpoint(entry.search))
                plans[key] = replace(initial_task, origins=test_rows), entry.search
    tuned_tasks = study.tune_tasks(plans, protocol.folds)
    for key, task in tuned_tasks.items():
        tasks[key._replace(variant=f"{key.variant}-searched")] = replace(task, origins=all_rows)

    for key, fits in study.fit_tasks(tasks).items():
        suffix = key.variant.removeprefix("test")
        for subset, rows in zip(("train", "test"), splits[suffix.removesuffix("-searched")], strict=True):
            subset_key = key._replace(variant=subset + suffix)
            naive_scores = _compute_scores(prices, rows, [prices[rows]])
            results.add_scores(subset_key._replace(model="no_change"), naive_scores)
            scores = _compute_scores(prices, rows, [fit.prices[rows] for fit in fits])
            results.add_scores(subset_key, scores, fits if subset == "test" else ())
    for split_suffix, (training_rows, _) in splits.items():
        key = ResultKey(market, "daily", "coefficients", f"train{split_suffix}")
        results.add_scores(key, _fit_least_squares(prices, training_rows))
    shuffle_scores = _compute_shuffle_quantiles(prices, protocol.train)
    results.add_scores(ResultKey(market, "daily", "no_change", "shuffles"), shuffle_scores)
    return evaluate_claims(results), build_sections(results)


def _get_midpoint(plan: SearchPlan) -> Settings:
    grids = {name: list_grid_points(dimension) for name, dimension in plan.space.items()}
    return {name: points[len(points) // 2] for name, points in grids.items()}


def _compute_scores(prices: np.ndarray, rows: np.ndarray, forecasts: list[np.ndarray]) -> Scores:
    from scipy.stats import ttest_rel

    actual = prices[rows + 1]
    # The probable source of the paper's statistics: the previous test row used as the naive forecast.
    previous_row_test = ttest_rel(np.mean((forecasts - actual) ** 2, axis=0)[1:], np.diff(actual) ** 2)
    return (
        aggregate_seeds([compute_point_scores(actual, forecast) for forecast in forecasts])
        | compare_forecasts(actual, forecasts, [prices[rows]])
        | {"dm_row_above": previous_row_test.statistic, "variance": actual.var()}
    )


def _fit_least_squares(prices: np.ndarray, rows: np.ndarray) -> Scores:
    from statsmodels.regression.linear_model import OLS

    fit = OLS(prices[rows + 1], np.column_stack([np.ones(len(rows)), prices[rows]])).fit()
    lower_bounds, upper_bounds = fit.conf_int().T
    values_by_suffix = {
        "": fit.params,
        "_se": fit.bse,
        "_t": fit.tvalues,
        "_p": fit.pvalues,
        "_from": lower_bounds,
        "_to": upper_bounds,
    }
    return {"r2": fit.rsquared} | {
        term + suffix: values[index]
        for index, term in enumerate(TERMS)
        for suffix, values in values_by_suffix.items()
    }


def _compute_shuffle_quantiles(prices: np.ndarray, training_fraction: float) -> Scores:
    """Quantiles of the test RMSE of no_change over shuffled splits."""
    squared_errors = np.diff(prices) ** 2
    rmses = [
        np.sqrt(squared_errors[split_rows(len(squared_errors), training_fraction, seed)[1]].mean())
        for seed in range(SHUFFLE_COUNT)
    ]
    return {f"rmse_q{percent:02}": np.quantile(rmses, percent / 100) for percent in (5, 50, 95)}
