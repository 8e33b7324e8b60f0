"""The scores of student-lstm: return, magnitude and direction forecasts, and diagnostics of the data."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from oilcast.evaluation.diagnostics import (
    compute_lag_criteria,
    compute_moments,
    run_adf_tests,
    run_granger_tests,
)
from oilcast.evaluation.direction import compute_direction_scores, run_pesaran_timmermann_test
from oilcast.evaluation.distribution import evaluate_cdf
from oilcast.models.levels import LEVELS
from oilcast.studies.fits import FitResult
from oilcast.studies.results import ResultKey, Results
from oilcast.studies.scores import Scores, aggregate_seeds, compare_forecasts, compute_point_scores

NETWORK, NETWORK_WITHOUT_DRIVERS = "student_lstm", "student_lstm_no_drivers"
CONFUSION_CELLS = ("true_up", "false_up", "false_down", "true_down")
MAGNITUDE_BENCHMARKS = {
    "dm_abs": "no_change",
    "dm_abs_garch": "garch",
    "dm_abs_alone": NETWORK_WITHOUT_DRIVERS,
}


def estimate_magnitude(fit: FitResult, draw_count: int) -> np.ndarray:
    """The expected absolute return at each origin, by Monte Carlo sampling of its quantile function."""
    uniforms = np.random.default_rng(fit.task.model_spec.seed).random((len(fit.quantiles), draw_count))
    return np.array(
        [
            np.abs(np.interp(draws, LEVELS, quantiles)).mean()
            for draws, quantiles in zip(uniforms, fit.quantiles, strict=True)
        ]
    )


def compute_rise_scores(fit: FitResult) -> np.ndarray:
    """The probability of a positive return. A point model has none, so its forecast ranks the origins."""
    if not fit.quantiles.size:
        return fit.returns
    return 1 - evaluate_cdf(fit.quantiles, np.zeros(len(fit.quantiles)))


def add_forecast_scores(
    results: Results, fits: Mapping[ResultKey, list[FitResult]], market: str, draw_count: int
) -> None:
    def get_key(model: str, variant: str = "test") -> ResultKey:
        return ResultKey(market, "daily", model, variant)

    task, historical_mean = fits[get_key(NETWORK)][0].task, fits[get_key("hist_mean")][0]
    actual = task.history.returns[task.origins + 1]
    scored_fits = {get_key("no_change"): [replace(historical_mean, returns=0 * actual)]}
    scored_fits |= {key: by_seed for key, by_seed in fits.items() if key.variant != "magnitude"}
    means = {key: [fit.returns for fit in by_seed] for key, by_seed in scored_fits.items()}
    magnitudes = {}
    for key, by_seed in scored_fits.items():
        if by_seed[0].quantiles.size:
            magnitudes[key] = [estimate_magnitude(fit, draw_count) for fit in by_seed]
        else:
            # The distribution of no_change is that of all past returns, as for hist_mean.
            model = "hist_mean" if key.model == "no_change" else key.model
            magnitudes[key] = [fits[get_key(model, "magnitude")][0].returns]

    for key, by_seed in scored_fits.items():
        scores = aggregate_seeds(
            [
                _score_fit(actual, fit, magnitude, historical_mean.returns)
                for fit, magnitude in zip(by_seed, magnitudes[key], strict=True)
            ]
        )
        scores |= compare_forecasts(actual, means[key], means[get_key("no_change")])
        scores |= compare_forecasts(actual, means[key], means[get_key("hist_mean")], "dm_hist_mean")
        for name, benchmark in MAGNITUDE_BENCHMARKS.items():
            scores |= compare_forecasts(np.abs(actual), magnitudes[key], magnitudes[get_key(benchmark)], name)
        results.add_scores(key, scores, fits.get(key, ()))


def _score_fit(
    actual: np.ndarray, fit: FitResult, magnitude: np.ndarray, historical_mean: np.ndarray
) -> Scores:
    return_scores = compute_point_scores(actual, fit.returns)
    magnitude_scores = compute_point_scores(np.abs(actual), magnitude)
    direction_scores = compute_direction_scores(actual, fit.returns, compute_rise_scores(fit))
    return {
        **{name: return_scores[name] for name in ("rmse", "mae")},
        **{f"{name}_abs": magnitude_scores[name] for name in ("rmse", "mae")},
        "r2_oos": 1 - return_scores["mse"] / compute_point_scores(actual, historical_mean)["mse"],
        "direction": direction_scores.pop("accuracy"),
        "direction_p": run_pesaran_timmermann_test(actual, fit.returns),
        **direction_scores,
        "calls": sum(direction_scores[name] for name in CONFUSION_CELLS),
        **({"nu": fit.degrees_of_freedom} if fit.degrees_of_freedom else {}),
    }


def add_data_diagnostics(results: Results, returns: pd.DataFrame, market: str) -> None:
    """Statistics of the whole sample, as in the paper. No model uses them."""
    adf_tests = run_adf_tests(returns).rename(columns={"statistic": "adf", "p": "adf_p", "lags": "adf_lags"})
    statistics = compute_moments(returns).merge(adf_tests).set_index("series")
    for name, scores in statistics.to_dict("index").items():
        correlations = returns.corr()[str(name)].add_prefix("correlation_").to_dict()
        results.add_scores(ResultKey(market, "daily", str(name), "returns"), scores | correlations)
    granger_tests = run_granger_tests(returns, market).groupby(["driver", "leader", "of"], sort=False)
    for (driver, leader, quantity), tests in granger_tests:
        scores = {f"p_lag{test.lag}": test.p for test in tests.itertuples()}
        scores["p_robust_holm"] = tests["p_robust_holm"].min()
        variant = f"{'leads' if leader == 'driver' else 'follows'}_{quantity}"
        results.add_scores(ResultKey(market, "daily", str(driver), variant), scores)
    for criterion, values in compute_lag_criteria(returns).set_index("lags")[["aic", "bic"]].items():
        scores = values.add_prefix("lag").to_dict() | {"lags": values.idxmin()}
        results.add_scores(ResultKey(market, "daily", "lag_order", str(criterion)), scores)
