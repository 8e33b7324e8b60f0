import datetime as dt

import numpy as np
import pytest
import QuantLib as ql
from scipy.stats import norm
from simulated_books import ORIGIN, get_models, make_book

from oilcast.risk.valuation.legs import split_book
from oilcast.risk.valuation.options import price_option
from oilcast.risk.var.exposures import list_book_factors
from oilcast.risk.var.portfolio import value_book


def price_with_quantlib(
    instrument, today, forward, strike, volatility, dates, known_prices=(), monte_carlo=False
):
    ql.Settings.instance().evaluationDate = reference_date = ql.Date.from_date(today)
    rates = ql.YieldTermStructureHandle(ql.FlatForward(reference_date, 0.0, ql.Actual365Fixed()))
    surface = ql.BlackConstantVol(reference_date, ql.NullCalendar(), volatility, ql.Actual365Fixed())
    process = ql.BlackScholesMertonProcess(
        ql.QuoteHandle(ql.SimpleQuote(forward)), rates, rates, ql.BlackVolTermStructureHandle(surface)
    )
    fixing_dates = [ql.Date.from_date(date) for date in dates]
    payoff = ql.PlainVanillaPayoff(ql.Option.Call if instrument == "call" else ql.Option.Put, strike)
    option = ql.DiscreteAveragingAsianOption(
        ql.Average.Arithmetic,
        float(sum(known_prices)),
        len(known_prices),
        fixing_dates,
        payoff,
        ql.EuropeanExercise(fixing_dates[-1]),
    )
    if monte_carlo:
        option.setPricingEngine(
            ql.MCDiscreteArithmeticAPEngine(
                process, "lowdiscrepancy", requiredSamples=2**15, brownianBridge=True
            )
        )
    else:
        option.setPricingEngine(ql.TurnbullWakemanAsianEngine(process))
    return option.NPV()


def value_option(instrument, month, strike, volatility, days=1):
    models = get_models()  # Brent has no curve, so its forward price is flat, as QuantLib's is here
    legs = split_book(make_book(f"option,brent,{instrument},1,bbl,{month},,{strike},{volatility}"), models)
    return value_book(legs, models, list_book_factors(models, ("brent",), np.datetime64(ORIGIN)), days)


def list_fixings(month, after=ORIGIN):
    history = get_models()["brent"].history
    dates = history.calendar.add_steps(history.dates[-1:], np.arange(1, 500)).tolist()
    return [date for date in dates if f"{date:%Y-%m}" == month and date > after]


@pytest.mark.parametrize("instrument", ["call", "put"])
@pytest.mark.parametrize("month", ["2024-03", "2024-04", "2025-06"])
@pytest.mark.parametrize("moneyness", [0.9, 1.0, 1.1])
def test_value_matches_quantlib(instrument, month, moneyness):
    prices = get_models()["brent"].history.frame["price"]
    forward, known_prices = prices.iloc[-1], prices[prices.index.strftime("%Y-%m") == month].tolist()
    strike = round(moneyness * forward, 2)
    value = value_option(instrument, month, strike, 0.4).option_groups[0].values.item()
    arguments = (instrument, ORIGIN, forward, strike, 0.4, list_fixings(month), known_prices)
    assert value == pytest.approx(price_with_quantlib(*arguments), abs=1e-6)
    if instrument == "call":
        assert value == pytest.approx(price_with_quantlib(*arguments, monte_carlo=True), rel=0.01, abs=0.005)


@pytest.mark.parametrize("sample_count", [5, 1000])  # valued directly, and through the grid
def test_revaluation_after_a_move_matches_quantlib(sample_count):
    forward = get_models()["brent"].history.prices[-1]
    strike, moves = round(forward), np.linspace(-0.3, 0.3, sample_count)
    pnl = value_option("put", "2024-09", strike, 0.35, days=10).compute_total(moves[None, None])[0]
    today = price_with_quantlib("put", ORIGIN, forward, strike, 0.35, list_fixings("2024-09"))
    for index in range(0, sample_count, sample_count // 5):
        price = forward * (1 + moves[index])
        later = price_with_quantlib("put", dt.date(2024, 3, 26), price, strike, 0.35, list_fixings("2024-09"))
        assert pnl[index] == pytest.approx(later - today, abs=0.002)


def test_option_without_volatility_is_valued_at_the_models():
    model = get_models()["brent"]
    row, strike = model.forecast("monthly", [4]).iloc[0], round(model.history.prices[-1], 2)
    value = value_option("call", "2024-06", strike, "").option_groups[0].values.item()
    deviation = (row["q0.84"] - row["q0.16"]) / 2
    assert value == pytest.approx(deviation * norm.pdf(0), rel=0.25)


def test_displaced_value_for_negative_forward_matches_normal_model():
    forward, strike, base, deviation = np.array(-5.0), np.array(-4.0), np.array(1000.0), 2.0
    values = price_option(np.array([1, -1]), forward, base, strike, (deviation / base) ** 2)
    expected = [
        ql.bachelierBlackFormula(side, -4.0, -5.0, deviation) for side in (ql.Option.Call, ql.Option.Put)
    ]
    assert values == pytest.approx(expected, rel=0.002)
