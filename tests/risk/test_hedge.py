import datetime as dt
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from simulated import PARAMS
from simulated_books import make_context, simulate_snapshot
from simulated_requests import get_forwards, make_request

from oilcast.data.snapshot import Snapshot
from oilcast.errors import OilcastError
from oilcast.markets.curves import Curve
from oilcast.params.series import SeriesParams
from oilcast.reporting.export import to_csv
from oilcast.risk.book.reader import read_positions
from oilcast.risk.coverage import correlate_markets
from oilcast.risk.hedging.basis import fit_basis
from oilcast.risk.hedging.policy import read_policy
from oilcast.risk.valuation import value_positions
from oilcast.services.book.budget import compute_budget
from oilcast.services.book.hedge import optimize_hedge
from oilcast.services.book.hedge_backtest import backtest_hedge

FUEL = "fuel,jet,physical,-42000,gal,2024-04,2024-09"
OUTPUT = "output,wti,physical,1000,bbl,2024-04,2024-09"
PRICE = round(simulate_snapshot()["wti"].iloc[-1])


def optimize_rows(*rows, markets=(), **settings):
    return optimize_hedge(make_request(*rows), read_policy(settings), markets)


def value_trades(result):
    request = make_request(OUTPUT)
    request = replace(request, book=read_positions(to_csv(result.table)))
    return value_positions(request.legs, request.state)["value"].to_numpy()


def test_exact_swaps_complete_the_hedges_held_and_ignore_the_running_month():
    result = optimize_rows(FUEL.replace("2024-04", "2024-03"), "held,jet,swap,12000,gal,2024-04,2024-06,2")
    assert set(result.table["instrument"]) == {"swap"}
    assert result.table["quantity"].tolist() == [30_000] * 3 + [42_000] * 3
    assert result.budget["after_cfar"][1:7].max() < 0.1
    assert result.summary["mean"][1] == pytest.approx(result.summary["mean"][0], rel=1e-4)


@pytest.mark.parametrize("last_date", ["2024-03-01", "2024-03-12"])
def test_market_with_monthly_prices_is_hedged_on_a_daily_one(last_date):
    snapshot = simulate_snapshot()
    daily = snapshot["wti"][:last_date]
    monthly = snapshot["jet"][:"2024-02"].resample("MS").mean()
    context = make_context(Snapshot({"wti": daily, "jet": monthly}))
    request = replace(make_request(FUEL), context=context, hedge_markets=["wti"])
    changes = pd.concat([daily.resample("MS").mean(), monthly], axis=1, join="inner").diff().dropna()
    expected = stats.spearmanr(changes["wti"], changes["jet"]).statistic
    assert correlate_markets("wti", "jet", request.state) == pytest.approx(expected)
    result = optimize_hedge(request, read_policy({"instruments": ["swap"]}), ["wti"])
    assert result.summary["es"][1] < 0.7 * result.summary["es"][0]


def test_trades_read_back_and_reproduce_the_budget():
    result, request = optimize_rows(FUEL, markets=["wti"], period="quarter"), make_request(FUEL)
    positions = (*request.book.positions, *read_positions(to_csv(result.table)).positions)
    table = compute_budget(replace(request, book=replace(request.book, positions=positions))).table
    assert result.table[["start", "end"]].to_numpy().tolist() == [
        ["2024-04", "2024-06"],
        ["2024-07", "2024-09"],
    ]
    assert result.budget["after_cfar"].tolist() == pytest.approx(table["hedged_cfar"].tolist())
    assert result.summary["es"][1] < 0.5 * result.summary["es"][0]
    frontier = result.frontier
    assert frontier["es"][:-1].is_monotonic_decreasing
    assert frontier["es"][0] == pytest.approx(result.summary["es"][0], rel=1e-4)


def test_trades_are_struck_at_the_latest_price_of_a_hedge_market_that_is_newer_than_the_book():
    jet = simulate_snapshot()["jet"]
    bunker = 42 * jet * np.where(jet.index > "2024-03-01", 1.1, 1)
    series_params = {**PARAMS.series, "bunker": SeriesParams(role="market", unit="usd/bbl")}
    context = make_context(
        Snapshot({"jet": jet[:"2024-02-28"], "bunker": bunker.rename("bunker")}),
        PARAMS.model_copy(update={"series": series_params}),
    )
    result = optimize_hedge(make_request(FUEL, context=context), hedge_markets=["bunker"])
    assert result.origin == jet.index[-1].date()
    assert result.table["strike"].tolist() == pytest.approx([bunker.iloc[-1]] * 6, abs=0.01)
    assert result.summary["mean"][1] == pytest.approx(result.summary["mean"][0], rel=1e-4)


def test_fitted_ratio_recovers_the_simulated_one():
    # Jet is 1.25 times WTI, for the same volume, with a reverting spread.
    fit = fit_basis("jet", ["wti"], make_request(FUEL).state)
    assert 42 * fit.ratios["wti"] == pytest.approx(1.25, abs=0.12)


@pytest.mark.parametrize("row", [OUTPUT, OUTPUT.replace("1000", "-1000")])
def test_collars_cost_nothing_and_protect_the_right_side(row):
    result = optimize_rows(
        row, instruments=["collar"], strikes=[0.1], period="quarter", coverage=[{"months": 6, "max": 1}]
    )
    trades, is_sale = result.table, row == OUTPUT
    forwards = get_forwards("wti", "futures_average", "2024-04", "2024-09").reshape(2, 3).mean(axis=1)
    assert ((trades["quantity"] < 0) == is_sale).all()
    bought = trades["floor" if is_sale else "ceiling"].to_numpy()
    assert bought == pytest.approx((0.9 if is_sale else 1.1) * forwards, abs=0.01)
    assert np.abs(value_trades(result) / (3 * trades["quantity"])).max() < 0.002


def test_costs_and_lots_enter_strikes_and_sizes():
    terms = {"wti": {"cost": 0.25, "lot_size": 300}}
    result = optimize_rows(OUTPUT, instruments=["swap"], markets=(), coverage=[{"months": 6, "max": 1}])
    costly = optimize_hedge(
        make_request(OUTPUT), read_policy({"markets": terms, "coverage": [{"months": 6, "max": 1}]})
    )
    assert costly.table["quantity"].tolist() == [-900] * 6
    assert (result.table["strike"] - costly.table["strike"]).tolist() == pytest.approx([0.25] * 6, abs=0.011)
    assert costly.summary["cost"][1] == pytest.approx(0.25 * 5400)
    assert value_trades(costly).sum() == pytest.approx(-0.25 * 5400, abs=0.005 * 5400)


def test_coverage_bands_hold_and_later_months_are_not_traded():
    bands = [{"months": 2, "min": 0.5, "max": 0.8}, {"months": 4, "max": 0.3}]
    coverage = optimize_rows(OUTPUT, coverage=bands, instruments=["swap"]).coverage
    assert coverage["coverage"].tolist() == pytest.approx([0.8, 0.8, 0.3, 0.3, 0, 0])


def test_excess_hedges_are_reversed_but_not_a_hedge_of_inventory():
    bands = [{"months": 6, "max": 0.8}]
    result = optimize_rows(OUTPUT, f"held,wti,swap,-1500,bbl,2024-04,2024-09,{PRICE}", coverage=bands)
    assert result.table["quantity"].tolist() == [700] * 6
    result = optimize_rows(
        OUTPUT,
        "tank,wti,spot,4000",
        "hedge,wti,future,-4000,bbl,2024-06",
        coverage=bands,
        instruments=["swap"],
    )
    assert result.table["quantity"].tolist() == [-800] * 6


def test_gas_month_whose_contract_has_expired_is_not_traded():
    snapshot = simulate_snapshot()
    gas = (snapshot["wti"][:"2024-02-29"] / 20).rename("gas")
    frame = pd.DataFrame(
        {"date": pd.Timestamp("2024-02-27"), "contract": ["2024-03", "2024-04"], "settlement": gas.iloc[-3]}
    )
    context = make_context(Snapshot({"gas": gas}, {"gas": Curve.from_frame(frame, rule="ng")}))
    request = make_request("output,gas,physical,1000,mmbtu,2024-03,2024-04", context=context)
    result = optimize_hedge(request, read_policy({"coverage": [{"months": 2, "min": 0.5, "max": 0.5}]}))
    assert set(result.table["start"]) == {"2024-04"}


def test_least_premium_meets_the_worst_case_on_the_reported_paths():
    unhedged = compute_budget(make_request(OUTPUT)).table.iloc[-1]
    premiums = []
    for fraction in (0.85, 0.7):
        floor = unhedged["hedged_mean"] - fraction * unhedged["hedged_es"]
        result = optimize_rows(
            OUTPUT, objective="premium", instruments=["put"], worst_case=floor, period="quarter"
        )
        assert floor <= result.summary["worst_case"][1] < floor + 0.04 * unhedged["hedged_es"]
        premiums.append(result.summary["premium"][1])
        assert value_trades(result).sum() == pytest.approx(premiums[-1], rel=0.005)
    assert 0 < premiums[0] < premiums[1]


def test_premium_and_collateral_limits_bind():
    free = optimize_rows(OUTPUT, period="quarter").summary.iloc[1]
    limits = {"max_collateral": free["peak_collateral"] / 3, "max_premium": 2000}
    limited = optimize_rows(OUTPUT, period="quarter", **limits).summary.iloc[1]
    assert 0.9 * limits["max_collateral"] < limited["peak_collateral"] <= limits["max_collateral"]
    assert 1500 < limited["premium"] <= 2000.5
    assert limited["es"] > free["es"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"instruments": ["put"], "max_premium": 10, "coverage": [{"months": 3, "min": 0.2, "max": 0.9}]},
            r"meets max_premium=10 together with coverage min=0.2 up to month 3\. .* about [\d,]+ at best",
        ),
        ({"worst_case": 1e7, "period": "quarter"}, "meets worst_case=10,000,000. The other limits"),
        (
            {"markets": {"wti": {"lot_size": 5000}}, "coverage": [{"months": 3, "min": 0.5, "max": 1}]},
            "lots of 5,000",
        ),
        ({"instruments": ["call"]}, "a sale a swap or a put"),
        ({"objective": "premium"}, "needs worst_case"),
        ({"coverage": [{"months": 6, "max": 80}]}, "expected rising fractions"),
        ({"max_premum": 1}, "Did you mean 'max_premium'"),
        ({"markets": {"wit": {}}}, "Did you mean 'wti'"),
    ],
)
def test_impossible_policy_is_refused_with_its_cause(settings, message):
    with pytest.raises(OilcastError, match=message):
        optimize_hedge(make_request(OUTPUT), read_policy(settings))


@cache
def replay_fuel(later_factor=1.0):
    """Prices after the second origin, and an undated quote, are multiplied by `later_factor`."""
    snapshot, cutoff = simulate_snapshot(), pd.Timestamp("2022-03-31")
    frame = snapshot.curves["wti"].to_frame()
    frame.loc[frame["date"] > cutoff, "settlement"] *= later_factor
    series = {
        name: snapshot[name].mask(snapshot[name].index > cutoff, later_factor * snapshot[name])
        for name in ("wti", "jet")
    }
    context = make_context(Snapshot(series, {"wti": Curve.from_frame(frame, rule="cl")}))
    quotes = [{"market": "jet", "month": "2022-09", "price": 2 * later_factor}]
    request = make_request(FUEL, f"held,wti,swap,100,bbl,2024-04,,{PRICE}", context=context, quotes=quotes)
    return backtest_hedge(request, dt.date(2021, 12, 1), cutoff.date(), hedge_markets=["wti"]), request


def test_replay_pays_what_a_hand_calculation_does():
    result, request = replay_fuel()
    rows = result.table[result.table["origin"] == "2021-12-31"].set_index("method")
    snapshot = simulate_snapshot()
    jet = snapshot["jet"]["2022"].resample("ME").mean().sum()
    assert rows.loc["unhedged", "realised"] == pytest.approx(-42_000 * jet)
    settlements = snapshot.curves["wti"].to_frame().groupby("date")["settlement"].first()
    months = np.arange("2022-01", "2023-01", dtype="datetime64[M]")
    strikes = request.state.get_curve("wti").price_months(
        "futures_average", np.array("2021-12-31", "M8[D]"), months
    )
    gain = 1000 * (settlements["2022"].resample("ME").mean().sum() - strikes.round(2).sum())
    gains = rows["realised"] - rows.loc["unhedged", "realised"]
    assert gains[["fixed_50", "fixed_100"]].tolist() == pytest.approx([gain / 2, gain], abs=100)
    assert rows["peak_collateral"]["fixed_100"] == pytest.approx(
        2 * rows["peak_collateral"]["fixed_50"], abs=0.1
    )
    assert result.scores["method"].tolist() == ["unhedged", "fixed_50", "fixed_100", "layered", "optimised"]
    assert "hedges_omitted" in [note.code for note in result.notes]


def test_replay_uses_no_later_price():
    tables = [replay_fuel(factor)[0].table for factor in (1.0, 1.15)]
    pd.testing.assert_frame_equal(*(table[["budget", "low", "high", "premium"]] for table in tables))
    assert (tables[0]["realised"] != tables[1]["realised"]).all()


def test_replay_without_a_finished_year_is_refused():
    with pytest.raises(OilcastError, match="must end by 2023-02-28"):
        backtest_hedge(make_request(FUEL), dt.date(2023, 3, 1))
