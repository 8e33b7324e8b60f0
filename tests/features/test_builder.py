import datetime as dt

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from simulated import PARAMS, compound_returns, make_series, simulate_oil_markets

from oilcast.data.snapshot import Snapshot, load_snapshot
from oilcast.data.sources.starter import write_starter_data
from oilcast.errors import OilcastError
from oilcast.features.alignment import align_by_publication, shift_to_period_end
from oilcast.features.builder import build_all_histories, build_history
from oilcast.features.history import History
from oilcast.markets.periods import compute_period_averages, infer_frequency, to_days
from oilcast.params.forecasting import FeatureParams
from oilcast.params.series import SeriesParams

MARKET = SeriesParams(role="market")


def simulate_prices(row_count=600, start="2021-01-04", step="B"):
    values = compound_returns(np.random.default_rng(0).normal(0, 0.02, row_count)).to_numpy()
    return pd.Series(values, pd.date_range(start, periods=row_count, freq=step, name="date"))


def test_the_starters_monthly_brent_is_never_known_before_its_month_ends(tmp_path):
    write_starter_data(tmp_path)
    snapshot = load_snapshot(tmp_path, PARAMS, dt.date(2027, 1, 1))
    series = {name: snapshot[name] for name in ("wti", "brent")}
    wti, brent = build_all_histories(Snapshot(series), PARAMS)
    assert brent.frequency == "monthly" and brent.frame.index.is_month_end.all()

    published = wti.published["brent"]
    last_complete_month = (published.index + pd.Timedelta(days=1)).to_period("M") - 1
    np.testing.assert_array_equal(published, series["brent"].to_period("M").reindex(last_complete_month))

    altered = series | {"brent": series["brent"].mask(series["brent"].index >= "2008-07-01", 1.0)}
    other = next(build_all_histories(Snapshot(altered), PARAMS)).to_frame()
    pd.testing.assert_frame_equal(other[:"2008-07-30"], wti.to_frame()[:"2008-07-30"])
    assert other.loc["2008-07-31", "published:brent"] == 1.0


@given(
    step=st.sampled_from(["B", "D", "W-FRI"]),
    lag=st.integers(0, 12),
    stale=st.integers(1, 20),
    missing=st.sets(st.integers(0, 39), max_size=10),
)
def test_alignment_agrees_with_merge_asof(step, lag, stale, missing):
    driver = pd.Series(np.arange(40.0), pd.date_range("2020-02-03", periods=40, freq=step).as_unit("s"))
    driver = driver.drop(driver.index[list(missing)])
    dates = pd.bdate_range("2020-01-01", "2020-12-31").as_unit("s")
    releases = {"date": (driver.index + pd.Timedelta(days=lag)).as_unit("s"), "value": driver.to_numpy()}
    expected = pd.merge_asof(
        pd.DataFrame({"date": dates}), pd.DataFrame(releases), on="date", tolerance=pd.Timedelta(days=stale)
    )
    spec = SeriesParams(lag=lag, stale=stale)
    aligned = align_by_publication(Snapshot({"driver": driver}), "driver", spec, to_days(dates))
    np.testing.assert_array_equal(aligned.values, expected["value"])


def test_a_new_or_stopped_driver_does_not_change_the_markets_dates():
    market = simulate_prices(1400).drop(pd.Timestamp("2021-07-05"))
    series = {"oil": market, "new": simulate_prices(200, "2025-09-01"), "stopped": simulate_prices(step="D")}
    specs = {"oil": MARKET, "new": SeriesParams(), "stopped": SeriesParams()}
    history = build_history("oil", Snapshot(series), specs, FeatureParams())
    assert history.frame["price"].to_dict() == market.to_dict()
    assert history.published["new"].first_valid_index() == pd.Timestamp("2025-09-01")
    assert history.published["stopped"].last_valid_index() == series["stopped"].index[-1] + pd.Timedelta("7D")
    assert history.list_usable_drivers() == ()


@pytest.mark.parametrize(("sampling", "rule"), [("weekly", "W-FRI"), ("monthly", "ME")])
def test_averages_agree_with_resample(sampling, rule):
    prices = simulate_prices(step="D").sample(frac=0.8, random_state=0).sort_index()
    averages = compute_period_averages(prices, sampling)
    assert averages.to_dict() == pytest.approx(prices.resample(rule).mean().dropna().to_dict())
    assert infer_frequency(averages) == sampling


@pytest.mark.parametrize(("last", "expected"), [("2021-07-29", "2021-06-30"), ("2021-07-30", "2021-07-31")])
def test_an_unfinished_month_has_no_average(last, expected):
    snapshot = Snapshot({"oil": simulate_prices()[:last]})
    assert (
        str(build_history("oil", snapshot, {"oil": MARKET}, FeatureParams(), "monthly").dates[-1]) == expected
    )


def test_two_values_for_one_month_are_refused():
    monthly = simulate_prices(12, step="MS")
    monthly[pd.Timestamp("2022-01-20")] = 1
    with pytest.raises(OilcastError, match="two values for the period ending 2022-01-31"):
        shift_to_period_end(monthly)


def test_a_spread_gets_additive_changes_and_one_negative_price_does_not():
    series = simulate_oil_markets(1200)
    crash = series["wti"].copy()
    crash.iloc[600] = -37
    spread = make_series(np.random.default_rng(0).normal(0, 1, 1200), "spread")
    histories = [
        build_history("oil", Snapshot({"oil": prices}), {"oil": MARKET}, FeatureParams())
        for prices in (crash, spread)
    ]
    assert [history.additive_since for history in histories] == [None, 2012]
    np.testing.assert_allclose(histories[1].returns[1:] * histories[1].bases[:-1], np.diff(spread), atol=1e-6)


def test_a_front_months_returns_are_those_of_the_held_contract(real_data):
    data = {
        "wti": real_data / "markets" / "wti.csv",
        "wti_futures": real_data / "markets" / "wti_futures.csv",
        "wti_curve": real_data / "curves" / "wti_curve.csv",
    }
    tables = {name: pd.read_csv(path, index_col=0, parse_dates=True) for name, path in data.items()}
    snapshot = load_snapshot(tables, PARAMS, dt.date(2026, 1, 9))
    spec = PARAMS.get_series("wti_futures").model_copy(update={"role": "market"})
    frame = build_history("wti_futures", snapshot, {"wti_futures": spec}, FeatureParams()).frame
    assert frame["price"].diff()["2022-05-23"] == pytest.approx(-2.94)
    assert (frame["return"] * frame["price"].shift())["2022-05-23"] == pytest.approx(0.01, abs=1e-6)


def test_a_history_is_read_as_it_was_written(tmp_path):
    history = next(build_all_histories(Snapshot(simulate_oil_markets(300)), PARAMS))
    history.write(tmp_path / "wti.parquet")
    assert History.read(tmp_path / "wti.parquet").fingerprint == history.fingerprint
