from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from simulated_markets import (
    DATES,
    JET_RATIO,
    TODAY,
    build_curve,
    build_snapshot,
    list_trading_days,
    price_contract,
)

from oilcast.markets.calendars import Calendar
from oilcast.markets.forward_curve import ForwardCurve
from oilcast.markets.periods import DAY, MONTH

KINDS = ("contract", "futures_average", "spot_average", "roll")
ORIGIN = np.array(TODAY)


def to_months(*texts):
    return np.array(texts, "datetime64[M]")


def create_curve(market, **fields):
    curve = build_curve("diesel" if market == "jet" else market)
    prices = build_snapshot()[market].to_numpy()
    return replace(ForwardCurve(DATES, prices, Calendar("daily", "us"), curve, market == "jet"), **fields)


def interpolate_diesel(date, origin=TODAY):
    """A contract expires on the last trading day before its month. Spot moves from one expiry to the next."""
    months = np.arange("2022-11", "2025-06", dtype="datetime64[M]")
    expiries = [list_trading_days(month - MONTH)[-1].astype(int) for month in months]
    return np.interp(date.astype(int), expiries, price_contract("diesel", months, origin))


def test_futures_average_weights_contracts_by_their_trading_days():
    # June 2024: July's contract trades through the 20th, which is 13 of 19 days.
    expected = (13 * 78.5 + 6 * 78.0) / 19
    assert create_curve("wti").price_months("futures_average", ORIGIN, to_months("2024-06")) == pytest.approx(
        expected
    )


def test_brent_average_takes_second_contract_on_expiry_day_and_includes_us_holidays():
    expected = (19 * price_contract("brent", "2024-08") + price_contract("brent", "2024-09")) / 20
    actual = create_curve("brent").price_months("futures_average", ORIGIN, to_months("2024-06"))
    assert actual == pytest.approx(expected)


def test_current_month_averages_known_settlements_with_forward_prices():
    days = list_trading_days("2024-03")
    known = [price_contract("wti", "2024-04", day) for day in days[days <= TODAY]]
    later = np.where(days[days > TODAY] <= np.datetime64("2024-03-20"), 80, 79.5)
    fixings = create_curve("wti").list_fixings("futures_average", ORIGIN, to_months("2024-03"))
    assert fixings.averages == pytest.approx(np.mean([*known, *later]))
    assert fixings.weights.sum() == pytest.approx(len(later) / len(days))


def test_roll_weights_first_three_contracts():
    assert create_curve("wti").price_months("roll", ORIGIN, to_months("2024-08")) == pytest.approx(
        2 / 3 * 0.5 + 1 / 3
    )


def test_expired_contract_keeps_its_last_settlement():
    expected = price_contract("wti", "2024-03", "2024-02-20")
    assert create_curve("wti").price_contracts(ORIGIN, to_months("2024-03")) == pytest.approx(expected)


@pytest.mark.parametrize("month", ["2024-04", "2024-07", "2025-03"])
def test_jet_is_scaled_diesel_curve_plus_decaying_basis(month):
    jet = build_snapshot()["jet"].to_numpy()
    weights = 0.5 ** (np.arange(len(DATES))[::-1] / 250)
    ratio = weights @ jet / (weights @ [interpolate_diesel(day, day) for day in DATES])
    basis, days = jet[-1] - ratio * interpolate_diesel(TODAY), list_trading_days(month)
    expected = np.mean(ratio * interpolate_diesel(days) + basis * np.exp(-((days - TODAY) / DAY) / 90))
    assert ratio == pytest.approx(JET_RATIO, abs=0.01)
    assert basis == pytest.approx(0.2, abs=0.01)
    assert create_curve("jet").price_months("spot_average", ORIGIN, to_months(month)) == pytest.approx(
        expected
    )


def test_spot_premium_over_own_curve_decays_in_30_days():
    curve = create_curve("wti")
    raised = replace(curve, prices=curve.prices + 3 * (DATES == TODAY))
    dates = TODAY + np.array([0, 30, 60]) * DAY
    assert raised.price_spot(ORIGIN, dates) - curve.price_spot(ORIGIN, dates) == pytest.approx(
        3 * np.exp([0, -1, -2])
    )


@pytest.mark.parametrize("age", [1, 3, 4, 5, 20])
def test_old_curve_keeps_its_shape_and_moves_with_spot(age):
    curve, months = create_curve("wti"), to_months("2024-04", "2025-04")
    old = replace(curve, curve=curve.curve.truncate_after(DATES[-1 - age]))
    move = 80 - price_contract("wti", "2024-04", DATES[-1 - age])
    expected = [80, 74 - 0.45 * (1 - np.exp(-1)) * move]
    assert old.price_contracts(ORIGIN, months) == pytest.approx(expected, abs=0.01 * age + 0.2 * (age == 20))
    assert old.price_spot(ORIGIN, ORIGIN) == 80


def test_front_month_sets_level_of_old_or_missing_curve():
    front_month = build_snapshot()["wti"]
    curve = create_curve("wti", prices=front_month.to_numpy() + 9 * (DATES == TODAY), front_month=front_month)
    old = replace(curve, curve=curve.curve.truncate_after(DATES[-5]))
    missing = replace(curve, curve=None, expiry_rule="cl")
    assert old.price_contracts(ORIGIN, to_months("2024-04")) == pytest.approx(80)
    assert missing.price_months("spot_average", ORIGIN, to_months("2024-12")) == pytest.approx(80, abs=0.01)
    assert replace(missing, front_month=None).price_contracts(ORIGIN, to_months("2024-12")) == pytest.approx(
        89
    )


def test_missing_contracts_are_interpolated_and_far_slope_fades():
    stored = build_curve("wti")
    stored.settlements[:, 13:18] = np.nan
    prices = create_curve("wti", curve=stored).price_contracts(ORIGIN, to_months("2025-07", "2029-03"))
    assert prices == pytest.approx([72.5, 68.5 - 0.5 * 12 * (1 - np.exp(-3))])


def test_extrapolation_repeats_seasonal_premium():
    stored = build_curve("gas")
    is_january = (stored.first_months[:, None].astype(int) + np.arange(24)) % 12 == 0
    stored.settlements[is_january] += 1
    prices = create_curve("gas", curve=stored).price_contracts(ORIGIN, to_months("2029-01", "2029-02"))
    assert prices == pytest.approx(price_contract("gas", "2026-03") + 0.05 * 6 + np.array([1, 0]), abs=0.002)


def test_gap_in_seasonal_curve_takes_shape_of_year_before():
    stored = build_curve("gas")
    stored.settlements[-1, [9, 21]] += 1
    expected = stored.settlements[-1, 20:22].copy()
    stored.settlements[-1, 17:23] = np.nan
    prices = create_curve("gas", curve=stored).price_contracts(ORIGIN, to_months("2025-12", "2026-01"))
    assert prices == pytest.approx(expected)


def test_curve_without_prompt_contract_on_its_expiry_day_is_current():
    stored = build_curve("wti").truncate_after(np.datetime64("2024-02-20"))
    stored.settlements[-1, 0] = np.nan
    origin = np.array(stored.dates[-1])
    curve = create_curve("wti", curve=stored)
    assert curve.get_ages(origin) == 0
    assert curve.price_contracts(origin, to_months("2024-03")) == pytest.approx(
        price_contract("wti", "2024-03", origin)
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("market", ["wti", "jet"])
def test_prices_of_many_origins_equal_those_from_data_cut_at_each(kind, market):
    front_month = build_snapshot()["diesel" if market == "jet" else market].iloc[:-20] * 1.01
    curve = create_curve(market, front_month=front_month)
    curve = replace(curve, curve=curve.curve.truncate_after(DATES[-40]))
    rows = np.array([100, 250, 265, 270, 285, 299])
    months = DATES[rows, None].astype("datetime64[M]") + np.array([-1, 0, 1, 30]) * MONTH
    for row, row_months, prices in zip(
        rows, months, curve.price_months(kind, DATES[rows, None], months), strict=True
    ):
        known = replace(
            curve,
            dates=DATES[: row + 1],
            prices=curve.prices[: row + 1],
            curve=curve.curve.truncate_after(DATES[row]),
            front_month=front_month[: pd.Timestamp(DATES[row])],
        )
        assert known.price_months(kind, np.array(DATES[row]), row_months) == pytest.approx(prices, abs=1e-12)


def test_month_before_all_prices_is_nan():
    for kind in ("futures_average", "spot_average"):
        assert np.isnan(create_curve("wti").price_months(kind, ORIGIN, to_months("2020-01")))
