from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from simulated_books import ORIGIN, fit_models, get_irregular_models, get_models, make_book, simulate_snapshot

from oilcast.data.snapshot import Snapshot
from oilcast.errors import OilcastError
from oilcast.markets.curves import Curve
from oilcast.risk.measures import add_risk_measures
from oilcast.risk.var.portfolio import compute_risk
from oilcast.risk.var.stress import PastPrices
from oilcast.simulation.factors import Factor
from oilcast.simulation.paths import simulate_paths
from oilcast.simulation.scenarios import parse_scenarios

SPREAD = ("long,wti,spot,1000", "short,brent,spot,-1000")


def get_strike(market, moneyness=1.0):
    return round(moneyness * get_models()[market].history.prices[-1], 2)


def compute_table(*rows, models=None, scenarios=(), **options):
    result = compute_risk(
        models or get_models(), make_book(*rows), scenarios=parse_scenarios(scenarios), **options
    )
    return result.table.set_index(["horizon", "name"])


def list_mixed_rows():
    return (
        "tank,wti,spot,200000",
        "hedge,wti,future,-150000,bbl,2024-06",
        "fuel,jet,physical,-420000,gal,2024-03,2024-12",
        f"swap,brent,swap,5000,bbl,2024-04,2024-12,{get_strike('brent')}",
        f"cap,brent,call,2500,bbl,2024-03,2024-12,{get_strike('brent', 1.1)},0.32",
        f"floor,wti,put,-2500,bbl,2024-04,2024-12,{get_strike('wti', 0.9)}",
    )


@pytest.mark.parametrize("confidence", [0.95, 0.99])
@pytest.mark.parametrize(("market", "barrels"), [("wti", 1000), ("jet", -1000)])
def test_single_position_equals_forecast_table(market, barrels, confidence):
    models = get_models("ensemble")
    expected = add_risk_measures(models[market].forecast("daily", [1, 10]), ORIGIN, confidence, barrels)
    table = compute_table(f"tank,{market},spot,{barrels}", models=models, confidence=confidence)
    for name in ("tank", "total"):
        rows = table.xs(name, level="name")
        assert rows["var"].tolist() == pytest.approx(expected["var_money"].tolist(), rel=1e-3)
        assert rows["es"].tolist() == pytest.approx(expected["es_money"].tolist(), rel=2e-3)


def test_var_agrees_with_paths():
    models = get_models()
    paths = simulate_paths(models, dict.fromkeys(["wti", "brent"], np.datetime64("2024-03-26")), 100_000)
    table = compute_table(*SPREAD)
    for days in (1, 10):
        wti, brent = (
            paths[name].prices[days - 1] - models[name].history.prices[-1] for name in ("wti", "brent")
        )
        assert table["var"][days, "total"] == pytest.approx(-1000 * np.quantile(wti - brent, 0.01), rel=0.03)


def test_reverting_spread_grows_slower_than_square_root_of_time():
    var = compute_table(*SPREAD)["var"]
    assert var[10, "total"] < 2.3 * var[1, "total"]
    assert var[10, "total"] < 0.3 * (var[10, "long"] + var[10, "short"])


def test_components_add_up_to_total():
    table = compute_risk(get_models(), make_book(*list_mixed_rows()), horizons=[10]).table
    assert list(table)[:6] == ["name", "horizon", "var", "es", "component_var", "stressed_var"]
    assert table["component_var"][:-1].sum() == pytest.approx(table["var"].iloc[-1])
    assert (table["es"] >= table["var"]).all()


def test_component_is_derivative_of_total_var():
    def compute_with_hedge(barrels):
        hedge = f"hedge,brent,put,{barrels},bbl,2024-09,,{get_strike('brent')},0.3"
        return compute_table("tank,wti,spot,1000", hedge, horizons=[10]).loc[10]

    smaller, table, larger = map(compute_with_hedge, (250, 500, 750))
    expected = larger["var"]["total"] - smaller["var"]["total"]
    assert table["component_var"]["hedge"] == pytest.approx(expected, rel=0.05)


def test_standalone_var_equals_that_of_the_position_alone():
    rows = list_mixed_rows()
    together = compute_table(*rows, horizons=[10])[["var", "es"]].to_numpy()
    for row, values in zip(rows, together, strict=False):
        assert values == pytest.approx(
            compute_table(row, horizons=[10]).iloc[-1][["var", "es"]].to_numpy(), rel=0.04
        )


def test_sampling_error_is_below_one_percent_and_matches_spread_over_seeds():
    totals = pd.DataFrame([compute_table(*SPREAD, horizons=[1], seed=seed).iloc[-1] for seed in range(12)])
    assert (totals["sampling_error"] < 0.01 * totals["var"]).all()
    assert 0.4 < totals["var"].std() / totals["sampling_error"].mean() < 1.6


def test_offsetting_positions_have_no_risk():
    strike = get_strike("wti")
    table = compute_table(
        f"call,wti,call,1000,bbl,2024-05,2024-08,{strike},0.3",
        f"put,wti,put,-1000,bbl,2024-05,2024-08,{strike},0.3",
        "fuel,wti,physical,-42000,gal,2024-05,2024-08",
    )
    assert table["var"][10, "total"] == pytest.approx(0, abs=1e-4 * table["var"][10, "fuel"])


def test_bought_option_loses_at_most_its_value():
    table = compute_table(
        f"call,brent,call,1000,bbl,2024-04,,{get_strike('brent', 1.2)},0.2", "tank,brent,spot,1000"
    )
    assert 0 < table["es"][10, "call"] < 20 < table["es"][10, "tank"]


def test_running_month_counts_only_its_unknown_days():
    model = get_models()["brent"]
    row = add_risk_measures(model.forecast("monthly", [1]), ORIGIN, barrels=1000).iloc[0]
    table = compute_table("march,brent,physical,1000,bbl,2024-03", horizons=[12])  # to the month's end
    assert table["var"].iloc[0] == pytest.approx(row["var_money"], rel=0.12)


def test_average_does_not_gain_from_spot_converging_to_its_curve():
    snapshot = simulate_snapshot()
    curve = snapshot.curves["wti"]
    settlements = curve.settlements.copy()
    settlements[-1, 1:] *= 1.3  # a steep contango, which the ensemble's spot forecast follows
    models = fit_models(
        Snapshot({"wti": snapshot["wti"]}, {"wti": replace(curve, settlements=settlements)}), "ensemble"
    )
    drift = models["wti"].forecast("daily", [15]).eval("mean - last").item()
    var = compute_table(
        "long,wti,physical,1,bbl,2024-04", "short,wti,physical,-1,bbl,2024-04", models=models, horizons=[15]
    )["var"][15]
    assert drift > 10
    assert abs(var["short"] - var["long"]) / 2 < 0.35 * drift


def test_far_futures_carry_less_risk_and_calendar_spread_some():
    var = compute_table(
        "near,wti,future,1000,bbl,2024-05",
        "far,wti,future,-1000,bbl,2025-05",
        "long far,wti,future,1000,bbl,2025-05",
    )["var"][10]
    assert 0.5 < var["long far"] / var["near"] < 0.95
    spread = compute_table("near,wti,future,1000,bbl,2024-05", "far,wti,future,-1000,bbl,2025-05")["var"][
        10, "total"
    ]
    assert 0.2 < spread / var["near"] < 0.9


@pytest.mark.parametrize("history_end", ["2000-01-01", "2023-01-01"])
def test_curve_of_one_day_has_nearly_the_risk_of_a_curve_with_history(history_end):
    """With or without an earlier history of four contracts, as EIA published."""
    snapshot = simulate_snapshot()
    frame = snapshot.curves["wti"].to_frame()
    is_history = (frame.groupby("date").cumcount() < 4) & (frame["date"] < history_end)
    settlements = frame[is_history | (frame["date"] == frame["date"].max())]
    models = fit_models(Snapshot(snapshot.series, {"wti": Curve.from_frame(settlements, rule="cl")}))
    rows = ("near,wti,future,1000,bbl,2024-09", "far,wti,future,-1000,bbl,2025-05")
    actual, expected = (compute_table(*rows, models=item)["var"][10] for item in (models, get_models()))
    assert actual["far"] < 0.95 * actual["near"]
    assert 0.9 < actual["far"] / expected["far"] < 1.25  # the simulated curve is steeper than the prior
    assert 0.5 < actual["total"] / expected["total"] < 2


def test_missing_contract_moves_are_their_conditional_expectation():
    """Before the curve's first date, a contract follows the prices that its past errors followed."""
    snapshot = simulate_snapshot()
    curve = Curve.from_frame(snapshot.curves["wti"].to_frame().query("date >= '2022-01-01'"), rule="cl")
    models = fit_models(Snapshot(snapshot.series, {"wti": curve}))
    past = PastPrices.from_histories({market: models[market].history for market in ("wti", "brent")})
    factors, starts = [Factor("wti"), Factor("brent"), Factor("wti", 9)], np.arange(0, 1400, 100)
    covariances = np.array([[1, 0, 0.3], [0, 1, 0.6], [0.3, 0.6, 1]])
    moves = past.compute_moves(factors, starts, starts + 10, covariances)
    is_missing = past.dates[starts] < curve.dates[0]
    assert moves[2, is_missing] == pytest.approx([0.3, 0.6] @ moves[:2, is_missing], rel=0.03)
    complete = PastPrices.from_histories({market: get_models()[market].history for market in past.histories})
    expected = complete.compute_moves(factors, starts, starts + 10, covariances)
    assert moves[2, ~is_missing] == pytest.approx(expected[2, ~is_missing])


def test_stressed_var_and_crises_match_direct_calculation():
    prices = simulate_snapshot()["brent"]
    result = compute_risk(get_models(), make_book("tank,brent,spot,1000"), horizons=[10])
    losses = -1000 * prices.iloc[-1] * prices.pct_change(10).dropna().to_numpy()
    expected = np.quantile(np.lib.stride_tricks.sliding_window_view(losses, 252), 0.99, axis=1).max()
    assert result.table["stressed_var"].tolist() == pytest.approx([expected] * 2)
    covid = result.crises.set_index("crisis").loc["COVID-19"]
    pnl = 1000 * prices.iloc[-1] * (prices["2020-03":"2020-06"] / prices["2020-02-28"] - 1)
    assert [covid["pnl"], covid["worst_pnl"]] == pytest.approx([pnl.iloc[-1], pnl.min()])
    assert covid["worst_date"] == pnl.idxmin()
    assert "Gulf War" not in result.crises["crisis"].tolist()


@pytest.mark.parametrize("date", ["", "@2024-06-28"])
def test_scenario_moves_book_and_is_not_read_as_volatility(date):
    base, table = compute_table(*SPREAD), compute_table(*SPREAD, scenarios=[f"brent=+50%{date}"])
    pnl = table["scenario_pnl"][1]
    assert pnl["short"] == pytest.approx(-500 * get_models()["brent"].history.prices[-1])
    assert pnl["long"] == pytest.approx(500 * get_models()["wti"].history.prices[-1], rel=0.25)
    assert pnl["total"] == pytest.approx(pnl["long"] + pnl["short"])
    assert table["var"][1, "short"] == pytest.approx(1.5 * base["var"][1, "short"], rel=1e-3)
    assert table["component_var"][1].iloc[:-1].sum() == pytest.approx(table["var"][1, "total"])


def test_stressed_var_and_crises_start_from_scenario_prices():
    base, shocked = (
        compute_risk(
            get_models(), make_book("tank,brent,spot,1000"), horizons=[1], scenarios=parse_scenarios(texts)
        )
        for texts in ([], ["brent=+50%"])
    )
    assert shocked.table["stressed_var"].tolist() == pytest.approx(
        (1.5 * base.table["stressed_var"]).tolist()
    )
    assert shocked.crises["pnl"].tolist() == pytest.approx((1.5 * base.crises["pnl"]).tolist())


def test_negative_monthly_and_lagging_markets():
    _, models = get_irregular_models()
    rows = [f"{market},{market},spot,1000" for market in models]
    result = compute_risk(models, make_book(*rows, "cap,spread,call,1000,bbl,2024-05,,-4"), horizons=[1, 21])
    table = result.table.set_index(["name", "horizon"])
    for market, model in models.items():
        row = model.forecast(model.history.frequency, [1 if market == "slow" else 21]).iloc[0]
        assert table["var"][market, 21] == pytest.approx(1000 * (row["last"] - row["q0.01"]), rel=1e-3)
    assert (table[["var", "es", "stressed_var"]] > 0).all(axis=None)
    assert table["var"]["cap", 21] < table["var"]["spread", 21]
    assert "late is forecast from its own last price, of 2024-02-20" in "".join(result.notes)


def test_nowcast_error_enters_spot_but_not_futures():
    snapshot = simulate_snapshot()
    models = fit_models(Snapshot({"wti": snapshot["wti"].iloc[:-4]}, snapshot.curves))
    assert models["wti"].history.nowcast_count == 4
    table = compute_table("tank,wti,spot,1000", "future,wti,future,1000,bbl,2024-06", models=models)["var"][1]
    expected = add_risk_measures(models["wti"].forecast("daily", [1]), ORIGIN, barrels=1000)[
        "var_money"
    ].item()
    assert table["tank"] == pytest.approx(expected, rel=1e-3)
    assert table["future"] == pytest.approx(
        compute_table("future,wti,future,1000,bbl,2024-06")["var"][1, "future"], rel=0.1
    )


def test_markets_nowcast_from_one_proxy_share_their_errors():
    series = simulate_snapshot().series
    noise = np.random.default_rng(0).normal(0, 0.002, len(series["jet"])).cumsum()
    products = {"jet": series["jet"][:-15], "diesel": (series["jet"] * np.exp(noise)).rename("diesel")[:-15]}
    models = fit_models(Snapshot({"wti": series["wti"]} | products))
    table = compute_table("long,jet,spot,1000", "short,diesel,spot,-1000", models=models, horizons=[1])[
        "var"
    ][1]
    # With independent errors, the spread would be riskier than either leg.
    assert table["total"] < 0.75 * table["long"]
    paths = simulate_paths(models, dict.fromkeys(products, np.datetime64("2024-03-13")), 50_000)
    jet, diesel = (paths[name].prices[0] - models[name].history.prices[-1] for name in products)
    assert table["total"] == pytest.approx(-42_000 * np.quantile(jet - diesel, 0.01), rel=0.06)


def test_settled_positions_are_named():
    result = compute_risk(
        get_models(), make_book("old,wti,future,1000,bbl,2024-03", "past,jet,physical,5,t,2023-01,2024-02")
    )
    assert (result.table[["var", "es", "component_var", "stressed_var"]] == 0).all(axis=None)
    assert "have settled, and carry no risk: 'old', 'past'" in "".join(result.notes)


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ("a,brnet,spot,1", {}, r"row 2 \('a'\): market='brnet' has no forecast. Did you mean 'brent'"),
        ("a,jet,swap,1,bbl,2024-05,,95", {}, r"strike=95 is far from the last price of jet.*usd/gal"),
        ("a,wti,swap,1,bbl,2024-05,,1.9", {}, r"strike=1.9 is far"),
        ("a,wti,physical,1,bbl,2024-05,2042-05", {}, "2042-05 is out of range"),
        ("a,wti,spot,1", {"horizons": [0]}, "horizon=0"),
        ("a,wti,spot,1", {"confidence": 99}, "confidence=99"),
    ],
)
def test_invalid_input_is_named(row, options, message):
    with pytest.raises(OilcastError, match=message):
        compute_table(row, **options)
