import numpy as np
import pytest
import QuantLib as ql
from simulated_markets import (
    DATES,
    EURO_RATE,
    TODAY,
    build_snapshot,
    compute_discount,
    create_request,
    get_growth,
    list_trading_days,
    price_contract,
    to_series,
)

from oilcast.markets.periods import DAY
from oilcast.risk.valuation import compute_cash_flows, get_inputs, value_positions
from oilcast.risk.valuation.options import price_option

JUNE_AVERAGE, JUNE_DISCOUNT = (13 * 78.5 + 6 * 78.0) / 19, compute_discount("2024-06")


def value_rows(*rows, **options):
    request = create_request(*rows, **options)
    return value_positions(request.legs, request.state)


def price_with_quantlib(instrument, month, strike, volatility, bump=0.0, day_count=0, monte_carlo=False):
    """An undiscounted WTI option. QuantLib's dividend curve gives each fixing its contract's price."""
    today, days = TODAY + day_count * DAY, list_trading_days(month)
    expiry = (
        create_request("wti spot 1")
        .state.get_curve("wti")
        .get_expiries(np.datetime64(month) + np.timedelta64(1, "M"))
    )
    contracts = np.datetime64(month) + np.where(days <= expiry, 1, 2).astype("timedelta64[M]")
    prices = price_contract("wti", contracts, np.minimum(days, TODAY)) + bump * (days > TODAY)
    ql.Settings.instance().evaluationDate = reference_date = ql.Date.from_date(today.item())
    is_later, day_counter = days > today, ql.Actual365Fixed()
    dates = [ql.Date.from_date(day) for day in days[is_later].tolist()]
    process = ql.BlackScholesMertonProcess(
        ql.QuoteHandle(ql.SimpleQuote(100)),
        ql.YieldTermStructureHandle(
            ql.DiscountCurve([reference_date, *dates], [1, *prices[is_later] / 100], day_counter)
        ),
        ql.YieldTermStructureHandle(ql.FlatForward(reference_date, 0.0, day_counter)),
        ql.BlackVolTermStructureHandle(
            ql.BlackConstantVol(reference_date, ql.NullCalendar(), volatility, day_counter)
        ),
    )
    payoff = ql.PlainVanillaPayoff(ql.Option.Call if instrument == "call" else ql.Option.Put, strike)
    known = prices[~is_later]
    option = ql.DiscreteAveragingAsianOption(
        ql.Average.Arithmetic, float(known.sum()), len(known), dates, payoff, ql.EuropeanExercise(dates[-1])
    )
    option.setPricingEngine(
        ql.MCDiscreteArithmeticAPEngine(process, "lowdiscrepancy", requiredSamples=2**14, brownianBridge=True)
        if monte_carlo
        else ql.TurnbullWakemanAsianEngine(process)
    )
    return option.NPV()


@pytest.mark.parametrize("instrument", ["call", "put"])
@pytest.mark.parametrize("month", ["2024-03", "2024-04", "2025-06"])
@pytest.mark.parametrize("strike", [76, 80, 83])
def test_option_on_sloped_curve_and_its_greeks_match_quantlib(instrument, month, strike):
    def compute_value(volatility=0.4, **changes):
        date = TODAY + changes.get("day_count", 0) * DAY
        return compute_discount(month, date) * price_with_quantlib(
            instrument, month, strike, volatility, **changes
        )

    row = value_rows(f"wti {instrument} 1 {month} strike={strike} volatility=0.4").iloc[0]
    assert row["value"] == pytest.approx(compute_value(), abs=1e-9)
    assert row["delta"] == pytest.approx(
        (compute_value(bump=0.01) - compute_value(bump=-0.01)) / 0.02, rel=1e-3
    )
    assert row["gamma"] == pytest.approx(
        (compute_value(bump=0.01) + compute_value(bump=-0.01) - 2 * compute_value()) / 1e-4, rel=2e-3
    )
    assert row["vega"] == pytest.approx((compute_value(0.4001) - compute_value(0.3999)) / 0.02, rel=1e-4)
    assert row["theta"] == pytest.approx(compute_value(day_count=1) - compute_value(), abs=1e-9)
    if instrument == "call" and strike == 80:
        assert row["value"] == pytest.approx(compute_value(monte_carlo=True), rel=0.01)


def test_gas_option_is_european_on_delivery_months_contract():
    years = (np.datetime64("2024-05-29") - TODAY) / DAY / 365
    expected = ql.blackFormula(ql.Option.Put, 3, 3.1, 0.6 * years**0.5, JUNE_DISCOUNT)
    values = value_rows(
        "gas put 1 2024-06 strike=3 volatility=0.6 unit=mmbtu", "gas swap -1 2024-06 strike=3 unit=mmbtu"
    )
    assert values["value"].tolist() == pytest.approx([expected, -0.1 * JUNE_DISCOUNT])


def test_displaced_value_for_negative_forward_matches_normal_model():
    forward, strike, base, deviation = np.array(-5.0), np.array(-4.0), np.array(1000.0), 2.0
    values = price_option(np.array([1, -1]), forward, base, strike, (deviation / base) ** 2)
    expected = [
        ql.bachelierBlackFormula(side, -4.0, -5.0, deviation) for side in (ql.Option.Call, ql.Option.Put)
    ]
    assert values == pytest.approx(expected, rel=0.002)


def test_single_precision_price_matches_double_precision():
    generator = np.random.default_rng(0)
    signs = generator.choice([-1.0, 1.0], 20_000)
    averages, strikes = generator.uniform(-20, 150, (2, len(signs)))
    floating = averages * generator.choice([0, 0.3, 1], len(signs))
    variances = generator.choice([0, 1e-6, 0.01, 0.3, 4], len(signs))
    arguments = np.array([signs, averages, floating, strikes, variances], np.float32)
    actual, expected = price_option(*arguments), price_option(*arguments.astype(float))
    assert actual.dtype == np.float32 and actual == pytest.approx(expected, abs=1e-4)
    is_certain = (variances == 0) | (floating <= 0) | (strikes - averages + floating <= 0)
    intrinsic = np.maximum(signs * (averages - strikes), 0)
    assert expected[is_certain] == pytest.approx(intrinsic[is_certain], abs=1e-4)


def test_missing_volatility_gives_no_price():
    assert np.isnan(price_option(*np.array([1, 80, 80, 70, np.nan])))


@pytest.mark.parametrize(
    ("row", "value", "delta"),
    [
        (
            "wti swap -1000 2024-06 strike=75",
            -1000 * (JUNE_AVERAGE - 75) * JUNE_DISCOUNT,
            -1000 * JUNE_DISCOUNT,
        ),
        (
            "wti swap 10 2024-06 strike=75 quantity_per=day",
            300 * (JUNE_AVERAGE - 75) * JUNE_DISCOUNT,
            300 * JUNE_DISCOUNT,
        ),
        (
            "wti swap 10 2024-06 strike=500 unit=t price_unit=eur/t",
            (76.3 * JUNE_AVERAGE - 5000 * EURO_RATE) * JUNE_DISCOUNT,
            76.3 * JUNE_DISCOUNT,
        ),
        ("wti future 1000 2024-12 strike=70", 6000, 1000),
        ("wti future 1000 2024-12", 0, 1000),
        ("diesel spot 4200 unit=gal", 4200 * 2.6, 100),
        ("wti roll_swap -900 2024-06 strike=1", 300 * JUNE_DISCOUNT, 0),
        ("wti swap 1000 2023:2024-02 strike=75", 0, 0),
        ("wti swap 1000 2019 strike=75", 0, 0),
    ],
)
def test_linear_position_matches_hand_calculation(row, value, delta):
    assert value_rows(row).loc[0, ["value", "delta"]].tolist() == pytest.approx([value, delta])


def test_total_quantity_is_spread_over_calendar_days():
    legs = create_request("wti swap 910 2024-Q2 strike=75 quantity_per=total").legs
    assert legs.quantities == pytest.approx([300, 310, 300])


def test_swap_settles_on_futures_and_physical_on_spot():
    rows = [
        "wti swap 1 2024-04 strike=80",
        "wti swap 1 2024-04 strike=80 settlement=spot",
        "wti physical 1 2024-04",
    ]
    squeezed = build_snapshot(wti=build_snapshot()["wti"] + 10 * (DATES == TODAY))
    changes = value_rows(*rows, snapshot=squeezed)["value"] - value_rows(*rows)["value"]
    expected = (
        10 * np.exp(-((list_trading_days("2024-04") - TODAY) / DAY) / 30).mean() * compute_discount("2024-04")
    )
    assert changes.tolist() == pytest.approx([0, expected, expected])


def test_crack_swap_is_difference_of_two_swaps():
    values = value_rows(
        "jet-brent swap 1000 2024-Q3 strike=15 price_unit=usd/bbl",
        "jet swap 42000 2024-Q3 strike=2.5 unit=gal",
        "brent swap -1000 2024-Q3 strike=90",
    )["value"]
    assert values[0] == pytest.approx(values[1] + values[2])


def test_three_way_collar_is_sum_of_its_options():
    table = value_rows(
        "wti collar -1000 2024-Q3 floor=70 ceiling=90 sub_floor=60",
        "wti put 1000 2024-Q3 strike=70",
        "wti call -1000 2024-Q3 strike=90",
        "wti put -1000 2024-Q3 strike=60",
    )
    assert table.iloc[0].tolist() == pytest.approx(table.iloc[1:].sum().tolist())


@pytest.mark.parametrize(
    ("row", "paid"),
    [
        ("put 1000 2024-06 strike=70", 2000),
        ("put -1000 2024-06 strike=70", -2000),
        ("collar -1000 2024-06 floor=70 ceiling=90", 2000),
    ],
)
def test_only_deferred_premium_counts_in_value(row, paid):
    values = value_rows(f"wti {row}", f"wti {row} premium=2", f"wti {row} premium=2 premium_deferred=yes")[
        "value"
    ]
    assert (values - values[0]).tolist() == pytest.approx([0, 0, -paid * JUNE_DISCOUNT])


def test_cash_flows_are_payoffs_less_premiums_in_dollars():
    legs = create_request(
        "wti collar -10 2024-06 floor=70 ceiling=90 premium=1", "wti swap 10 2024-06 strike=70 price_unit=eur"
    ).legs
    flows = compute_cash_flows(legs, np.array([[60.0, 80, 100]]), {"eur": np.array([1, 1.1, 1.2])})
    assert flows[:2].sum(axis=0) == pytest.approx([90, -10, -110])
    assert flows[2] == pytest.approx([-100, 30, 160])


def get_volatilities(*rows, **options):
    request = create_request(*rows, **options)
    return get_inputs(request.legs, request.state).volatilities


def test_volatility_starts_at_ovx_and_a_spike_fades_with_maturity():
    rows = [f"wti call 1 {month} strike=80" for month in ("2024-03", "2024-09", "2026-03")]
    calm = get_volatilities(*rows)
    ratios = (
        get_volatilities(
            *rows, snapshot=build_snapshot(ovx=to_series(35 * get_growth(9) + 35 * (DATES == TODAY)))
        )
        / calm
    )
    assert calm[0] == pytest.approx(0.35)
    assert 0.35 > calm[1] > calm[2] > 0.2
    assert ratios[0] == pytest.approx(2)
    assert 2 > ratios[1] > ratios[2] > 1


@pytest.mark.parametrize("ovx", [None, to_series(90).iloc[:-30]])
def test_volatility_without_current_ovx_follows_price_changes(ovx):
    snapshot = build_snapshot(["ovx"]) if ovx is None else build_snapshot(ovx=ovx)
    volatility = get_volatilities("wti call 1 2024-04 strike=80", snapshot=snapshot)[0]
    assert volatility == pytest.approx(1.18 * 0.012 * 252**0.5, rel=0.3)


def test_volatility_scales_ovx_by_markets_own_variability():
    jet = to_series(2.3 * get_growth(0) ** 2)
    volatilities = get_volatilities("jet call 1 2024-03 strike=2.3", snapshot=build_snapshot(jet=jet))
    assert volatilities[0] == pytest.approx(0.7, rel=0.1)
