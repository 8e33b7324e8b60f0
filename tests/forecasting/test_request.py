"""Request rows, from parsing through the overlay on known data to the forecast."""

import datetime as dt
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from simulated import PARAMS, make_walk_forward, simulate_oil_markets

from oilcast.data.snapshot import Snapshot, load_snapshot
from oilcast.errors import OilcastError
from oilcast.forecasting.artifact import ModelArtifact
from oilcast.forecasting.overlay import apply_request, list_input_names
from oilcast.forecasting.request import MAX_ROWS, build_request_rows, parse_request
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.markets.curves import Curve

TODAY = dt.date(2026, 1, 12)
SERIES = dict(simulate_oil_markets(920))
KNOWN_END = "2013-06-14"


def truncate_series(end, series=SERIES):
    return {name: values[:end] for name, values in series.items()}


@cache
def fit_artifact(model="ensemble"):
    known = Snapshot(truncate_series(KNOWN_END))
    return ModelArtifact.from_walk_forward(make_walk_forward(model, known), "daily", known)


def overlay_rows(rows, base, input_names=("wti",)):
    request = parse_request(rows, "wti", list(PARAMS.series), TODAY)
    return apply_request(request, base, "wti", input_names, PARAMS, TODAY)


def forecast_rows(rows, base=None, model="ensemble"):
    artifact = fit_artifact(model)
    base = artifact.series if base is None else base
    return artifact.forecast(overlay_rows(rows, base, list_input_names(artifact.predictor.model_spec)))


def to_request(series):
    return build_request_rows(Snapshot(series), MAX_ROWS)


def select_rows(first, last, names=SERIES):
    return to_request({name: SERIES[name][first:last] for name in names})


def build_settlements(first, last):
    """The three nearest WTI contracts, in contango over the spot price."""
    spot = SERIES["wti"][first:last]
    dates = spot.index.to_numpy().astype("datetime64[D]")
    empty_curve = Curve.from_frame(
        pd.DataFrame({"date": dates, "contract": "2020-01", "settlement": 1.0}), "cl"
    )
    prompt_months = empty_curve.get_prompt_months(dates)
    return pd.concat(
        pd.DataFrame(
            {
                "date": spot.index,
                "contract": (prompt_months + np.timedelta64(offset, "M")).astype(str),
                "settlement": spot.to_numpy() + 0.1 * (offset + 1),
            }
        )
        for offset in range(3)
    )


def to_settlement_rows(settlements):
    return settlements.rename(columns={"settlement": "value"}).astype({"date": str})


@pytest.mark.parametrize(
    ("first", "last"),
    [("2013-06-17", "2013-06-28"), ("2013-05-01", "2013-06-28"), ("2013-03-05", "2013-03-05")],
)
def test_new_overlapping_shuffled_and_repeated_rows_match_the_whole_history(first, last):
    rows = select_rows(first, last)
    expected = fit_artifact().forecast(Snapshot(truncate_series(last)))
    pd.testing.assert_frame_equal(
        forecast_rows(pd.concat([rows, rows]).sample(frac=1, random_state=0)), expected
    )


def test_whole_history_needs_no_known_data():
    expected = fit_artifact().forecast(Snapshot(truncate_series("2013-06-28")))
    pd.testing.assert_frame_equal(forecast_rows(select_rows(None, "2013-06-28"), Snapshot({})), expected)


def test_rows_default_to_the_market_and_omitted_drivers_become_stale():
    table = forecast_rows(select_rows(KNOWN_END, "2013-07-05", ["wti"]).drop(columns="series"))
    assert (str(table["origin"][0].date()), table["stale_drivers"][0]) == ("2013-07-05", "brent ovx")


def test_unused_drivers_are_accepted_and_change_nothing():
    rows = select_rows(KNOWN_END, "2013-06-21")
    expected = forecast_rows(rows[rows["series"] == "wti"], model="garch")
    pd.testing.assert_frame_equal(forecast_rows(rows, model="garch"), expected)


def test_driver_that_is_dated_a_day_early_is_dropped_as_its_file_would_be():
    prices = SERIES["wti"][:"2013-06-28"]
    early_futures = SERIES["wti"].shift(-1)[:"2013-06-28"].rename("wti_futures")
    base, names = Snapshot(truncate_series(KNOWN_END)), ["wti", "wti_futures"]
    snapshot = overlay_rows(to_request({"wti": prices, "wti_futures": early_futures}), base, names)
    assert (list(snapshot), "wti_futures is not used for wti" in snapshot.notes[0]) == (["wti"], True)
    assert list(overlay_rows(to_request({"wti": prices, "wti_futures": prices}), base, names)) == names


def test_settlements_move_the_origin_as_a_curve_file_does():
    def build_snapshot(curve_end):
        curve = Curve.from_frame(build_settlements(None, curve_end), "cl")
        return Snapshot(truncate_series(KNOWN_END), {"wti": curve})

    rows = to_settlement_rows(build_settlements("2013-06-13", "2013-06-20"))
    table = forecast_rows(rows, build_snapshot(KNOWN_END))
    pd.testing.assert_frame_equal(table, fit_artifact().forecast(build_snapshot("2013-06-20")))
    assert [str(table[name][0].date()) for name in ("observed_date", "origin")] == [KNOWN_END, "2013-06-20"]
    assert table["last"][0] == pytest.approx(SERIES["wti"]["2013-06-20"], abs=0.2)


@pytest.mark.parametrize("fresher_input", ["curve", "brent"])
def test_example_rows_reproduce_a_nowcast(fresher_input):
    series, curves = truncate_series(KNOWN_END), {}
    if fresher_input == "curve":
        curves["wti"] = Curve.from_frame(build_settlements(None, "2013-06-19"), "cl")
    else:
        series["brent"] = SERIES["brent"][:"2013-06-19"]
    snapshot = Snapshot(series, curves)
    table = forecast_rows(build_request_rows(snapshot, 10), snapshot)
    pd.testing.assert_frame_equal(table, fit_artifact().forecast(snapshot))
    assert str(table["origin"][0].date()) == "2013-06-19"


def test_front_month_prices_move_the_origin():
    futures = (SERIES["wti"]["2012-01-01":"2013-06-19"] + 0.1).rename("wti_futures")
    table = forecast_rows(to_request({"wti_futures": futures}), model="garch")
    assert str(table["origin"][0].date()) == "2013-06-19"
    assert table["last"][0] == pytest.approx(SERIES["wti"]["2013-06-19"], abs=0.2)


def test_known_data_after_the_requested_origin_is_hidden():
    curve = Curve.from_frame(build_settlements(None, KNOWN_END), "cl")
    base = Snapshot(truncate_series(KNOWN_END), {"wti": curve})
    snapshot = overlay_rows(select_rows("2013-03-05", "2013-03-05", ["wti"]), base, SERIES)
    ends = {str(values.index[-1].date()) for values in snapshot.values()} | {
        str(snapshot.curves["wti"].dates[-1])
    }
    assert ends == {"2013-03-05"}


def test_closure_after_the_known_history_needs_an_overlap():
    rows = select_rows(KNOWN_END, "2013-06-21", ["wti"]).query("date != '2013-06-17'")
    assert len(forecast_rows(rows)) == 4
    with pytest.raises(OilcastError, match="gap in wti between 2013-06-14 and 2013-06-18"):
        forecast_rows(rows[1:])


def test_monthly_average_replaces_the_known_one_on_any_day():
    monthly = SERIES["wti"][:70].set_axis(pd.date_range(end="2013-04-01", periods=70, freq="MS", name="date"))
    base, rows = Snapshot({"wti": monthly}), {"date": ["2013-04-15", "2013-05-31"], "value": [58.0, 59.0]}
    assert overlay_rows(rows, base)["wti"].tolist() == [*monthly[:-1], 58.0, 59.0]
    with pytest.raises(OilcastError, match="gap in wti"):
        overlay_rows({"date": ["2013-06-01"], "value": [59.0]}, base)
    with pytest.raises(OilcastError, match="two values for one period"):
        overlay_rows(rows | {"date": ["2013-04-15", "2013-04-16"]}, base)


ROWS = select_rows(KNOWN_END, "2013-06-18", ["wti"])
OVX_ROWS = select_rows("2013-06-17", "2013-06-18", ["ovx"])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS[:0], "has 0 rows"),
        ({"date": [KNOWN_END] * (MAX_ROWS + 1), "value": []}, "expected 1 to 500,000"),
        (ROWS.assign(market="brent"), "'market' is not a known column"),
        (ROWS.drop(columns="value"), "must have the columns date and value"),
        (ROWS.assign(date="06/07/2013"), "of the form YYYY-MM-DD"),
        (ROWS[:1].assign(date="2062-06-14"), "in the future"),
        (ROWS.assign(value=[50, None, 51]), "Row 2: value=nan is not a finite number"),
        (ROWS.assign(date=KNOWN_END), "wti has two values for 2013-06-14"),
        (ROWS.assign(series="brnt"), "Did you mean 'brent'"),
        (OVX_ROWS, "no price of wti"),
        (ROWS.assign(value=ROWS["value"] * 100), "2013-06-14: .* looks like a misplaced decimal"),
        (ROWS.assign(value=ROWS["value"] * [1, 1, 100]), "2013-06-18: .* looks like a misplaced decimal"),
        (
            pd.concat([ROWS, OVX_ROWS.assign(value=OVX_ROWS["value"] * [1, 0.1])]),
            "ovx, 2013-06-18: .* decimal",
        ),
        (pd.concat([ROWS, OVX_ROWS[1:].assign(value=0)]), "ovx, 2013-06-18: .* placeholder"),
        (pd.concat([ROWS, OVX_ROWS[1:].assign(value=-999)]), "ovx, 2013-06-18: .* placeholder"),
        (select_rows(KNOWN_END, "2013-07-11", ["wti"]).assign(value=ROWS["value"][0]), "is stuck"),
        (ROWS.assign(date=[KNOWN_END, "2013-06-15", "2013-06-17"]), "does not trade on Saturdays"),
        (select_rows(KNOWN_END, "2013-07-05", ["wti"])[::3], "gap in wti"),
        (select_rows(KNOWN_END, "2013-07-05", ["wti"]).iloc[[0, -1]], "gap in wti"),
        (pd.concat([ROWS, select_rows("2013-07-01", "2013-07-05", ["ovx"])]), "gap in ovx"),
        (select_rows("2012-06-01", "2012-06-05"), "cut-off, 2012-12-31"),
        (ROWS.assign(contract="CLQ13"), "not a delivery month of the form YYYY-MM"),
        (ROWS.assign(contract="2013-06"), "expired on 2013-05-21"),
        (ROWS.assign(contract="2099-01"), "not within 12 years"),
        (ROWS.assign(contract="2013-08", value=ROWS["value"] * 42), "times its market's prices"),
    ],
)
def test_invalid_request_is_rejected_with_its_cause(rows, message):
    with pytest.raises(OilcastError, match=message):
        forecast_rows(rows)


near_dates = st.dates(dt.date(2013, 6, 10), dt.date(2013, 6, 19)).map(str)
series_names = st.sampled_from(["wti", "wti", "wti", "brent", "ovx", "wti_futures", None])
contracts = st.sampled_from([None, None, None, "2013-07", "2013-08"])
plausible_rows = st.tuples(near_dates, series_names, st.floats(-100, 200) | st.floats(), contracts)
arbitrary_rows = st.tuples(
    st.text(max_size=12) | st.dates().map(str) | st.none(),
    series_names | st.text(max_size=3),
    st.floats(),
    contracts | st.text(max_size=7),
)


@given(st.lists(plausible_rows, max_size=6) | st.lists(plausible_rows | arbitrary_rows, max_size=4))
@example([("1950-01-02", "wti", 2.0, None)])
@example([("1950-01-02", "wti", 60.0, "1950-03")])
@example([(KNOWN_END, "wti", 60.0, None), (KNOWN_END, "ovx", 1e308, None)])
def test_any_request_gives_ordered_quantiles_or_a_short_error(rows):
    try:
        table = forecast_rows(pd.DataFrame(rows, columns=["date", "series", "value", "contract"]))
    except OilcastError as error:
        assert len(str(error)) < 1500
    else:
        assert (table[QUANTILE_COLUMNS].diff(axis=1).iloc[:, 1:] >= 0).all(axis=None)


@pytest.mark.parametrize("last", ["2020-04-20", "2020-04-21", "2020-04-22", "2026-01-09"])
def test_real_crashes_and_closures_are_accepted(real_data, last):
    prices = load_snapshot(real_data / "markets", PARAMS, TODAY)["wti"]
    rows = to_request({"wti": prices["2020-01-02":last]})
    snapshot = overlay_rows(rows, Snapshot({"wti": prices[:"2020-01-02"]}))
    pd.testing.assert_series_equal(snapshot["wti"], prices[:last], check_index_type=False)
