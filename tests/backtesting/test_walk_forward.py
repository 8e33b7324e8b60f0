import datetime as dt
import os
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from simulated import (
    PARAMS,
    compound_returns,
    make_series,
    make_walk_forward,
    simulate_oil_markets,
)
from workspaces import make_workspace

from oilcast.api import Model, Steps, backtest
from oilcast.environment import create_context
from oilcast.errors import FitError, OilcastError
from oilcast.evaluation.metrics import crps
from oilcast.features.returns import compute_base, compute_floor, compute_returns, from_log, to_log
from oilcast.forecasting.cache import Cache
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.forecasting.targets import build_targets
from oilcast.params.forecasting import FeatureParams
from oilcast.pipeline.stages import run_stages
from oilcast.runtime import executors

SIGMA = 0.004


@pytest.fixture(scope="module")
def random_walk():
    return {"wti": compound_returns(np.random.default_rng(0).normal(0, SIGMA, 9000), start="1990-01-01")}


@given(st.lists(st.floats(-200, 200).map(lambda price: round(price, 2)), min_size=2, max_size=30))
def test_returns_are_finite_at_any_price_and_invert_exactly(values):
    prices = make_series(values, "wti")
    floor = compute_floor(prices.to_numpy())
    rebuilt = (
        values[:-1] + compute_base(prices.to_numpy(), floor)[:-1] * compute_returns(prices.to_numpy())[1:]
    )
    np.testing.assert_allclose(rebuilt, values[1:], atol=1e-9)
    np.testing.assert_allclose(from_log(to_log(prices.to_numpy(), floor), floor), values, atol=1e-9)


def test_outcomes_are_later_prices_and_the_averages_of_finished_periods():
    prices = simulate_oil_markets(1000)["wti"].drop(
        pd.to_datetime(["2013-03-29", "2013-05-31", "2013-07-04"])
    )
    table = (
        make_walk_forward("no_change", {"wti": prices})
        .backtest(["daily", "weekly", "monthly"])
        .set_index("sampling")
    )
    daily = table.loc["daily"].query("horizon == 5")
    np.testing.assert_array_equal(daily["actual"], prices.shift(-5)[daily["origin"]])
    for sampling, rule in (("weekly", "W-FRI"), ("monthly", "ME")):
        finished = prices.resample(rule).mean()[: prices.index[-1]]
        rows = table.loc[sampling]
        np.testing.assert_allclose(rows["actual"], finished.reindex(rows["target"]))
        np.testing.assert_allclose(rows["mean"], prices[rows["origin"]])  # the last daily close
        assert rows["actual"].isna().any()


def test_inside_a_period_the_known_days_count_and_the_range_narrows(random_walk):
    prices = random_walk["wti"]
    table = make_walk_forward("garch", random_walk).backtest(["monthly"], [1], every_origin=True)
    march = table[(table["target"] == "2023-03-31") & (table["origin"] >= "2023-03-01")]
    assert (np.diff(march["q0.9"] - march["q0.1"]) < 0).all()
    # One day is left, so the month's 23 prices are 22 known ones and that day's forecast.
    day = make_walk_forward("garch", random_walk).backtest(
        ["daily"], [1], dt.date(2023, 3, 31), dt.date(2023, 3, 31)
    )
    expected = (prices["2023-03-01":"2023-03-30"].sum() + day[QUANTILE_COLUMNS].iloc[0]) / 23
    np.testing.assert_allclose(march[QUANTILE_COLUMNS].iloc[-1], expected)
    # With n days left, their moves count n, n - 1, ... 1 times in the month's sum.
    deviations = SIGMA * march["last"] * np.sqrt(np.cumsum(np.arange(1, 23) ** 2))[::-1] / 23
    np.testing.assert_allclose(march["q0.9"] - march["q0.1"], 2 * stats.norm.ppf(0.9) * deviations, rtol=0.07)


@pytest.mark.parametrize("model", ["no_change", "garch", "ridge", "ensemble"])
def test_a_random_walk_gets_its_known_ranges(model, random_walk):
    start = dt.date(2023, 1, 1)
    table = make_walk_forward(model, random_walk).backtest(["daily", "weekly"], start=start)
    table = table[table["origin"] < "2024-01-01"].assign(width=lambda t: (t["q0.9"] - t["q0.1"]) / t["last"])
    widths = table.groupby(["sampling", "horizon"])["width"].median() / (2 * stats.norm.ppf(0.9) * SIGMA)
    # A week's average takes 5/5, 4/5, ... 1/5 of its five days' moves.
    true_variances = {("daily", 1): 1, ("daily", 21): 21, ("weekly", 1): 2.2, ("weekly", 4): 17.2}
    for key, variance in true_variances.items():
        assert widths[key] == pytest.approx(np.sqrt(variance), rel=0.12)


@pytest.mark.parametrize("model", ["garch", "ridge", "ensemble"])
def test_a_process_pool_changes_no_forecast(model, monkeypatch):
    monkeypatch.setattr(executors, "MIN_PARALLEL_SECONDS", 0)
    monkeypatch.setattr(executors, "count_workers", lambda: 2)
    series, process_ids = simulate_oil_markets(1500), set()

    def run_and_record(jobs):
        for process_id, result in executors.run_parallel(
            [lambda job=job: (os.getpid(), job()) for job in jobs]
        ):
            process_ids.add(process_id)
            yield result

    table = make_walk_forward(model, series, executor=run_and_record).backtest(["daily"])
    assert process_ids - {os.getpid()}
    pd.testing.assert_frame_equal(
        table, make_walk_forward(model, series).backtest(["daily"]), check_exact=True
    )


@pytest.mark.parametrize("model", ["garch", "ridge", "ensemble"])
def test_dates_horizons_and_the_cache_change_no_forecast(model, tmp_path):
    series, first, last = simulate_oil_markets(1500), dt.date(2013, 12, 20), dt.date(2014, 2, 1)
    full_table = make_walk_forward(model, series).backtest(["daily"])
    expected = full_table[
        (full_table["horizon"] == 1) & full_table["target"].between(str(first), str(last))
    ].reset_index(drop=True)
    for options in ({"one_step": True}, *[{"cache": Cache(tmp_path)}] * 2):
        pd.testing.assert_frame_equal(
            make_walk_forward(model, series, **options).backtest(["daily"], [1], first, last), expected
        )


def test_one_more_day_refits_nothing_and_a_corrupt_cache_entry_is_recomputed(tmp_path):
    series, cache = simulate_oil_markets(1200), Cache(tmp_path)
    make_walk_forward("ridge", {name: values[:-1] for name, values in series.items()}, cache=cache).backtest(
        ["daily"]
    )
    stored = {file: file.stat().st_ino for file in tmp_path.iterdir()}
    table = make_walk_forward("ridge", series, cache=cache).backtest(["daily"])
    assert {file: file.stat().st_ino for file in tmp_path.iterdir()} == stored
    for file in stored:
        file.write_bytes(file.read_bytes()[:-9] + b"corrupted")
    pd.testing.assert_frame_equal(make_walk_forward("ridge", series, cache=cache).backtest(["daily"]), table)


def test_a_driver_enters_at_the_first_refit_that_has_two_years_of_it():
    series = simulate_oil_markets(1800)
    walk = make_walk_forward("ridge", series | {"ovx": series["ovx"]["2012-06-01":]})
    assert [walk.load_fit(year).drivers for year in (2014, 2015)] == [("brent",), ("brent", "ovx")]
    assert len(walk.history) == 1800


def test_features_are_as_declared():
    series = simulate_oil_markets(600)
    features = FeatureParams(
        lags=2, windows=(5,), driver_lags={"brent": 2}, interactions=("brent",), drivers=("brent",)
    )
    actual = make_walk_forward(
        "ridge", series, params=PARAMS.model_copy(update={"features": features})
    ).history.features
    own, other = series["wti"].pct_change(), series["brent"].pct_change()
    expected = {"return_lag1": own, "return_lag2": own.shift(), "mean_5": own.rolling(5).mean()}
    expected |= {"deviation_5": own.rolling(5).std(), "mean_abs_5": own.abs().rolling(5).mean()}
    expected |= {
        "brent.lag1": other,
        "brent.lag2": other.shift(),
        "brent.times_abs_return": other * own.abs(),
    }
    assert list(actual) == list(expected)
    np.testing.assert_allclose(actual[6:], pd.DataFrame(expected)[6:], atol=1e-9)


def test_live_targets_skip_expected_holidays():
    history = make_walk_forward(
        "no_change", {"wti": simulate_oil_markets(1300)["wti"][:"2014-11-26"]}
    ).history
    targets = build_targets(history, "daily", [1, 5], np.array([len(history) - 1]))
    assert targets["target"].astype(str).tolist() == ["2014-11-28", "2014-12-04"]


def test_a_monthly_series_has_only_the_monthly_task():
    series = {"wti": simulate_oil_markets(3000)["wti"].resample("MS").mean()}
    assert len(make_walk_forward("garch", series).backtest(["monthly"]))
    with pytest.raises(OilcastError, match="monthly series, so it has no daily task"):
        make_walk_forward("garch", series).backtest(["daily"])


class Broken(Model):
    def fit(self, history, steps):
        pass

    def predict(self, history, origins, steps):
        return Steps(np.full(len(origins), np.nan))


def test_a_forecast_that_is_not_finite_is_refused():
    with pytest.raises(FitError, match=r"broken failed on wti.*Steps.mean is not finite"):
        backtest("wti", Broken, data=simulate_oil_markets(700))


def test_direct_fits_the_averages_themselves():
    prices = simulate_oil_markets(3000)["wti"]
    averages = prices.resample("ME").mean()
    table = backtest("wti", "no_change", "monthly", [1], data={"wti": prices}, direct=True).dropna()
    np.testing.assert_allclose(table["last"], averages.shift()[table["target"]])
    np.testing.assert_allclose(table["actual"], averages[table["target"]])


def test_tuned_takes_the_settings_of_the_search_and_refuses_its_years(tmp_path, monkeypatch):
    ridge = {"settings": {"alpha": 1e9}, "trials": 2, "space": {"alpha": [7.0]}}
    models = {"no_change": {}, "garch": {}, "ridge": ridge}
    monkeypatch.chdir(
        make_workspace(tmp_path, models=models, backtest={"start": "2015-01-01"}, tune={"folds": 1})
    )
    run_stages(create_context(), ["fingerprint", "prepare", "tune"])
    run_backtest = partial(backtest, "brent", "ridge", horizons=[1], track=False)
    tuned = run_backtest(tuned=True)
    pd.testing.assert_frame_equal(tuned, run_backtest(settings={"alpha": 7.0}))
    assert not tuned.equals(run_backtest())
    with pytest.raises(OilcastError, match="start=2014-01-01 is before 2015-01-01"):
        run_backtest(tuned=True, start=dt.date(2014, 1, 1))


@pytest.mark.parametrize(("market", "reference"), [("wti", 0.8499), ("brent", 0.8374)])
def test_garch_scores_as_a_direct_arch_loop_on_real_prices(real_data, market, reference):
    table = backtest(
        market, "garch", "daily", [1], dt.date(2016, 1, 1), dt.date(2026, 1, 9), data=real_data / "markets"
    )
    assert crps(table).mean() == pytest.approx(reference, rel=0.002)


@pytest.mark.parametrize("model", ["no_change", "garch", "ensemble"])
def test_a_spread_that_crosses_zero_gets_bounded_ranges_a_year_ahead(model):
    spread = make_series(np.cumsum(np.random.default_rng(4).normal(0, 1, 1300)), "wti")
    spread -= spread[600:].median()
    table = make_walk_forward(model, {"wti": spread}).backtest(["monthly"], [12])
    assert (table["last"] < 0).any() and (table["last"] > 0).any()
    assert ((table["q0.5"] - table["mean"]).abs() < (table["q0.75"] - table["q0.25"])).all()
    assert (table["q0.9"] - table["q0.1"]).max() < 10 * np.sqrt(
        252
    )  # the true_variances is 2.5 times the root


def test_pruning_drops_only_large_entries_that_were_not_used(tmp_path):
    cache = Cache(tmp_path)
    for key, size in (("small", 10), ("unused", 200_000), ("used", 200_000)):
        cache.put(key, bytes(size))
        os.utime(tmp_path / key, (0, 0))
    cache.get("used")
    cache.prune()
    assert {file.name for file in tmp_path.iterdir()} == {"small", "used"}
