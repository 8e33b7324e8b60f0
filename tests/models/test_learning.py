"""Models recover the known structure of simulated data."""

import datetime as dt

import numpy as np
import pytest
from simulated import (
    PARAMS,
    compound_returns,
    make_series,
    make_walk_forward,
    simulate_garch_returns,
    simulate_oil_markets,
)

from oilcast.errors import FitError
from oilcast.evaluation.metrics import crps, is_covered
from oilcast.params.forecasting import FeatureParams

NETWORKS = ["rnn", "lstm", "gru", "cnn", "student_lstm", "transformer", "quantile_lstm"]
# The defaults are regularized for a weak signal, and these data have a strong one.
STRONG_SIGNAL_SETTINGS = {
    **{name: {} for name in ("var", "linear", "ensemble")},
    "ridge": {"alpha": 10.0},
    "svr": {"c": 1.0},
    "gbm": {"learning_rate": 0.1},
    "xgboost": {"learning_rate": 0.1},
    "random_forest": {"trees": 15, "columns": 1.0},
    **{name: {"window": 3, "batch_size": 256, "hidden": 8, "epochs": 25} for name in NETWORKS},
}


def predict_steps(walk_forward, year, rows, steps=1):
    return walk_forward.load_fit(year).predict_steps(walk_forward.history, rows, steps)


@pytest.mark.parametrize("model", STRONG_SIGNAL_SETTINGS)
def test_model_learns_a_leading_driver(model):
    generator = np.random.default_rng(1)
    signal = generator.normal(0, 0.01, 1800)
    returns = np.r_[0, signal[:-1]] + generator.normal(0, 0.005, 1800)
    series = {"wti": compound_returns(returns), "ets": compound_returns(signal, "ets")}
    params = PARAMS.model_copy(update={"features": FeatureParams(lags=1, windows=())})
    walk_forward = make_walk_forward(model, series, settings=STRONG_SIGNAL_SETTINGS[model], params=params)
    rows = np.arange(1600, 1799)
    predicted = predict_steps(walk_forward, 2016, rows).mean[:, 0]
    # The true model has an R-squared of 0.8.
    assert 1 - np.mean((returns[rows + 1] - predicted) ** 2) / np.mean(returns[rows + 1] ** 2) > 0.55


@pytest.mark.parametrize("head", ["student", "quantile"])
def test_distribution_head_recovers_garch_volatility(head):
    returns, deviations = simulate_garch_returns(9000, seed=3, nu=5.0)
    series = {"wti": compound_returns(returns + 5e-5, start="1990-01-01")}
    walk_forward, rows = make_walk_forward("lstm", series, settings={"head": head}), np.arange(8200, 8999)
    ratio = predict_steps(walk_forward, 2021, rows).volatility[:, 0] / deviations[rows + 1]
    assert walk_forward.load_fit(2021).model.nu == (
        pytest.approx(5.0, abs=1.0) if head == "student" else None
    )
    assert np.median(ratio) == pytest.approx(1, abs=0.07)
    assert np.log(ratio).std() < 0.4 * np.log(deviations[rows]).std()


@pytest.mark.parametrize("model", ["har", "ensemble"])
def test_implied_volatility_lowers_crps(model):
    generator = np.random.default_rng(2)
    deviations = 0.01 * np.exp(np.repeat(generator.normal(0, 0.6, 500), 5))
    series = {"wti": compound_returns(deviations * generator.normal(size=2500))}
    implied = {"ovx": make_series(100 * np.sqrt(252) * np.r_[deviations[1:], 0.01], "ovx")}
    without_implied, with_implied = (
        np.nanmean(crps(make_walk_forward(model, data).backtest(["daily"], [1], dt.date(2016, 1, 1))))
        for data in (series, series | implied)
    )
    assert with_implied < 0.96 * without_implied


def test_ensemble_uses_a_leading_market_and_tolerates_discontinued_drivers():
    series, start = simulate_oil_markets(2600, lead=0.4), dt.date(2018, 3, 1)
    truncated = {
        name: values if name == "brent" else values[:"2018-01-15"] for name, values in series.items()
    }
    garch, complete, discontinued = (
        make_walk_forward(model, data, "brent").backtest(["daily"], [1], start, dt.date(2018, 12, 31))
        for model, data in (("garch", series), ("ensemble", series), ("ensemble", truncated))
    )
    assert crps(complete).mean() < 0.9 * crps(garch).mean()
    assert crps(discontinued).mean() < 1.1 * crps(garch).mean()
    assert is_covered(discontinued, 0.95).mean() > 0.85


def test_ensemble_without_drivers_matches_the_true_model():
    series = {"wti": compound_returns(simulate_garch_returns(4000, seed=5)[0])}
    garch, ensemble = (
        np.nanmean(crps(make_walk_forward(model, series).backtest(["daily"], [1])))
        for model in ("garch", "ensemble")
    )
    assert ensemble < 1.004 * garch


def test_trees_extrapolate_a_trend_unless_the_target_is_levels():
    series = {"wti": compound_returns(np.random.default_rng(0).normal(0.002, 0.005, 1000))}
    errors = {}
    for target in ("scaled_returns", "levels"):
        settings = {"target": target, "trees": 100, "learning_rate": 0.1}
        walk_forward = make_walk_forward("xgboost", series, settings=settings)
        table = walk_forward.backtest(["daily"], [1], dt.date(2013, 6, 1))
        errors[target] = (table["actual"] / table["mean"] - 1).abs().mean()
    assert errors["scaled_returns"] < 0.006 < 0.1 < errors["levels"]


def test_fit_error_names_the_model_market_and_cutoff():
    with pytest.raises(FitError, match="garch failed on wti, fitting on data to 2011-12-30"):
        make_walk_forward("garch", {"wti": make_series(np.full(700, 50.0), "wti")}).backtest(["daily"])


@pytest.mark.parametrize("model", ["linear", "xgboost"])
def test_burn_in_rows_cause_no_drift(model):
    returns = np.r_[0.05, simulate_garch_returns(1500, seed=1)[0]]
    returns[1:3] = 0.05
    walk_forward, rows = make_walk_forward(model, {"wti": compound_returns(returns)}), np.arange(1400, 1500)
    drift = predict_steps(walk_forward, 2015, rows, 21).mean / walk_forward.history.volatility[rows, None]
    assert np.abs(drift).mean() < 0.1
