from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from simulated_books import (
    EURO_DEVIATION,
    ORIGIN,
    OVX_DEVIATION,
    fit_models,
    get_context,
    get_irregular_models,
    get_models,
    make_context,
    make_curve_context,
    make_request,
    simulate_snapshot,
)

from oilcast.data.snapshot import Snapshot
from oilcast.errors import OilcastError
from oilcast.risk.measures import add_risk_measures
from oilcast.risk.valuation import value_positions
from oilcast.risk.var.portfolio import compute_risk
from oilcast.services.book.risk import measure_risk
from oilcast.simulation.paths import simulate_paths

SPREAD = ("long,wti,spot,1000", "short,brent,spot,-1000")


def get_strike(market, moneyness=1.0):
    return round(moneyness * get_models()[market].history.prices[-1], 2)


def compute_table(*rows, horizons=(1, 10), confidence=0.99, **options):
    return measure_risk(make_request(*rows, **options), horizons, confidence).table.set_index(
        ["horizon", "name"]
    )


def list_straddle_rows():
    return [f"{kind},wti,{kind},-1000,bbl,2024-06,,{get_strike('wti')}" for kind in ("call", "put")]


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
    model = make_request(*SPREAD, model="ensemble").load_models([market])[market]
    expected = add_risk_measures(model.forecast("daily", [1, 10]), ORIGIN, confidence, barrels)
    table = compute_table(f"tank,{market},spot,{barrels}", model="ensemble", confidence=confidence)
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
        assert table["var"][days, "total"] == pytest.approx(-1000 * np.quantile(wti - brent, 0.01), rel=0.15)


def test_reverting_spread_grows_slower_than_square_root_of_time():
    var = compute_table(*SPREAD)["var"]
    assert var[10, "total"] < 2.3 * var[1, "total"]
    assert var[10, "total"] < 0.3 * (var[10, "long"] + var[10, "short"])


def test_components_add_up_to_total():
    table = measure_risk(make_request(*list_mixed_rows()), [10]).table
    assert list(table)[:6] == ["name", "horizon", "var", "es", "component_var", "stressed_var"]
    assert table["component_var"][:-1].sum() == pytest.approx(table["var"].iloc[-1])
    assert (table["es"] >= table["var"]).all()


@pytest.mark.parametrize(
    "hedge", ["brent,spot,{}", "wti,future,{},bbl,2024-09", "brent,future,{},bbl,2024-09"]
)
def test_component_is_derivative_of_total_var(hedge):
    smaller, table, larger = (
        compute_table("tank,wti,spot,1000", f"hedge,{hedge.format(-barrels)}", horizons=[10]).loc[10]
        for barrels in (475, 500, 525)
    )
    expected = 10 * (larger["var"]["total"] - smaller["var"]["total"])
    assert table["component_var"]["hedge"] == pytest.approx(expected, rel=0.05)


def test_rows_of_a_large_book_have_the_same_var_from_fewer_paths():
    rows = list_mixed_rows()
    expected = compute_table(*rows, horizons=[10])["var"][10][:-1]
    others = [
        f"{index},wti,put,10,bbl,2024-04,2025-03,{get_strike('wti', 1 + index / 100)}" for index in range(30)
    ]
    actual = compute_table(*rows, *others, horizons=[10])["var"][10][expected.index]
    assert actual.tolist() == pytest.approx(expected.tolist(), rel=0.06)


def test_quoted_basis_moves_with_its_reference_market():
    quotes = pd.DataFrame({"market": ["wcs-wti"], "start": "2024-06", "price": -13})
    result = measure_risk(make_request("basis,wcs-wti,swap,1000,bbl,2024-06,,-12", quotes=quotes), [1])
    assert result.table["var"].tolist() == pytest.approx([0, 0], abs=1e-3)
    assert "quoted_basis" in [note.code for note in result.notes]


def test_standalone_var_equals_that_of_the_position_alone():
    rows = [row.replace("brent", "wti").replace("jet", "wti") for row in list_mixed_rows()]
    together = compute_table(*rows, horizons=[10])[["var", "es"]].to_numpy()
    for row, values in zip(rows, together, strict=False):
        assert values == pytest.approx(
            compute_table(row, horizons=[10]).iloc[-1][["var", "es"]].to_numpy(), rel=0.04
        )


def test_offsetting_positions_have_no_risk():
    strike = get_strike("wti")
    table = compute_table(
        f"call,wti,call,1000,bbl,2024-05,2024-08,{strike},0.3",
        f"put,wti,put,-1000,bbl,2024-05,2024-08,{strike},0.3",
        f"fuel,wti,swap,-42000,gal,2024-05,2024-08,{strike}",
    )
    assert table["var"][10, "total"] == pytest.approx(0, abs=1e-4 * table["var"][10, "fuel"])


def test_bought_option_loses_at_most_its_value():
    request = make_request(f"call,brent,call,1000,bbl,2024-04,,{get_strike('brent', 1.1)},0.2")
    value = value_positions(request.legs, request.state)["value"].item()
    assert measure_risk(request, [10]).table["es"].between(0.9 * value, 1.001 * value).all()


def test_running_month_counts_only_its_unknown_days():
    model = get_models()["brent"]
    row = add_risk_measures(model.forecast("monthly", [1]), ORIGIN, barrels=1000).iloc[0]
    table = compute_table("march,brent,physical,1000,bbl,2024-03", horizons=[12])  # to the month's end
    assert table["var"].iloc[0] == pytest.approx(row["var_money"], rel=0.12)


def test_average_does_not_gain_from_spot_converging_to_its_curve():
    snapshot = simulate_snapshot()
    curve = snapshot.curves["wti"]
    settlements = curve.settlements.copy()
    settlements[-1] *= 1.15 ** np.arange(24).clip(
        max=2
    )  # a steep contango, which the ensemble's spot forecast follows
    snapshot = Snapshot({"wti": snapshot["wti"]}, {"wti": replace(curve, settlements=settlements)})
    models, options = (
        fit_models(snapshot, "ensemble"),
        {"context": make_context(snapshot), "model": "ensemble"},
    )
    drift = models["wti"].forecast("daily", [15]).eval("mean - last").item()
    var = compute_table(
        "long,wti,physical,1,bbl,2024-04", "short,wti,physical,-1,bbl,2024-04", horizons=[15], **options
    )["var"][15]
    assert drift > 5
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


def test_nowcast_error_enters_spot_but_not_futures():
    snapshot = simulate_snapshot()
    snapshot = Snapshot({"wti": snapshot["wti"].iloc[:-4]}, snapshot.curves)
    models, context = fit_models(snapshot), make_context(snapshot)
    assert models["wti"].history.nowcast_count == 4
    table = compute_table("tank,wti,spot,1000", "future,wti,future,1000,bbl,2024-06", context=context)["var"][
        1
    ]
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
    snapshot = Snapshot({"wti": series["wti"]} | products)
    models, context = fit_models(snapshot), make_context(snapshot)
    table = compute_table("long,jet,spot,1000", "short,diesel,spot,-1000", context=context, horizons=[1])[
        "var"
    ][1]
    # With independent errors, the spread would be riskier than either leg.
    assert table["total"] < 0.75 * table["long"]
    paths = simulate_paths(models, dict.fromkeys(products, np.datetime64("2024-03-13")), 50_000)
    jet, diesel = (paths[name].prices[0] - models[name].history.prices[-1] for name in products)
    assert table["total"] == pytest.approx(-42_000 * np.quantile(jet - diesel, 0.01), rel=0.15)


def test_sampling_error_is_below_one_percent_and_matches_spread_over_seeds():
    request = make_request(*list_straddle_rows())
    arguments = (request.load_models(["wti"]), request.legs, request.state)
    totals = pd.DataFrame(
        [compute_risk(*arguments, horizons=[1], seed=seed).table.iloc[-1] for seed in range(8)]
    )
    assert (totals["sampling_error"] < 0.01 * totals["var"]).all()
    assert 0.3 < totals["var"].std() / totals["sampling_error"].mean() < 1.8


def test_row_order_changes_nothing():
    tables = [compute_table(*list_mixed_rows()[::step], horizons=[10]).sort_index() for step in (1, -1)]
    pd.testing.assert_frame_equal(*tables, rtol=1e-5)


@pytest.mark.parametrize("trade", ["new,wti,future,1,bbl,2025-09", "new,gasoil,spot,1"])
def test_one_more_barrel_adds_no_sampling_noise(trade):
    snapshot = get_context().snapshot
    entry = type(get_context().params.series["wti"])(role="market", unit="usd/bbl")
    params = get_context().params.model_copy(
        update={"series": get_context().params.series | {"gasoil": entry}}
    )
    prices = (snapshot["jet"] * 42 + snapshot["brent"]).dropna().rename("gasoil") / 2
    context = make_context(Snapshot({**snapshot.series, "gasoil": prices}, snapshot.curves), params)
    before, after = (
        compute_table(
            *(row for row in list_mixed_rows() if ",wti," in row),
            *SPREAD,
            *extra,
            horizons=[1],
            context=context,
        )["var"][1, "total"]
        for extra in ([], [trade])
    )
    assert after == pytest.approx(before, rel=3e-3)


def test_contract_has_the_same_var_at_every_horizon_after_its_expiry():
    rows = ("april,wti,future,1000,bbl,2024-04", "tank,brent,spot,1000")  # six trading days are left
    var = compute_table(*rows, horizons=[6, 10, 60])["var"]
    assert var[:, "april"].tolist() == pytest.approx([var[6, "april"]] * 3)
    alone = compute_table(rows[0], horizons=[10, 60])["var"]
    assert alone.tolist() == pytest.approx([alone.iloc[0]] * 4, rel=1e-3)
    assert alone.iloc[0] == pytest.approx(var[6, "april"], rel=0.02)


def test_inventory_is_unhedged_after_its_future_expires():
    var = compute_table("tank,wti,spot,1000", "april,wti,future,-1000,bbl,2024-04", horizons=[5, 24])["var"]
    assert var[5, "total"] < 0.2 * var[5, "tank"]
    assert var[24, "total"] == pytest.approx((18 / 24) ** 0.5 * var[24, "tank"], rel=0.12)


def test_straddle_has_the_vega_risk_of_ovx():
    request = make_request(*list_straddle_rows())
    level_change = 1 + norm.ppf(0.99) * OVX_DEVIATION
    series = dict(request.context.snapshot.series)
    series["ovx"] = series["ovx"] * np.where(series["ovx"].index == str(ORIGIN), level_change, 1)
    later = make_request(
        *list_straddle_rows(), context=make_context(Snapshot(series, simulate_snapshot().curves))
    )
    before, after = (value_positions(item.legs, item.state)["value"].sum() for item in (request, later))
    # The rest is gamma, and tails that are heavier than this index's.
    assert 1 < measure_risk(request, [1]).table["var"].iloc[-1] / (before - after) < 2


def test_fixed_dollar_amount_has_only_currency_risk():
    request = make_request(
        "sold,wti,swap,-1000,bbl,2024-09,,80", "bought,wti,swap,1000,bbl,2024-09,,50", currency="eur"
    )
    value = value_positions(request.legs, request.state)["value"].sum()
    expected = norm.ppf(0.99) * EURO_DEVIATION * value
    assert measure_risk(request, [1]).table["var"].iloc[-1] == pytest.approx(expected, rel=0.35)
    assert measure_risk(replace(request, currency="usd"), [1]).table["var"].iloc[-1] == pytest.approx(
        0, abs=1e-3
    )


def test_shift_scales_var():
    base, shifted = (compute_table(*SPREAD, shifts=shifts)["var"] for shifts in ([], ["+50%"]))
    assert shifted.tolist() == pytest.approx((1.5 * base).tolist(), rel=1e-4)


@pytest.mark.parametrize("day_count", [0, 1, 20])
def test_short_curve_has_nearly_the_risk_of_a_curve_with_history(day_count):
    snapshot = simulate_snapshot()
    frame, dates = snapshot.curves["wti"].to_frame(), snapshot.curves["wti"].dates
    context = (
        make_curve_context(frame[frame["date"] >= dates[-day_count]])
        if day_count
        else make_context(Snapshot(snapshot.series))
    )
    for hedge in ("tank,wti,spot,1000", "near,wti,future,1000,bbl,2024-09"):
        rows = (hedge, "far,wti,future,-1000,bbl,2025-05")
        actual, expected = (
            compute_table(*rows, context=item, horizons=[1])["var"][1] for item in (context, None)
        )
        assert 0.8 < actual["far"] / expected["far"] < 1.5  # the simulated curve is steeper than the prior
        assert 0.5 < actual["total"] / expected["total"] < 2


def test_inventory_hedged_without_a_curve_has_basis_risk():
    request = make_request("tank,brent,spot,1000", "hedge,brent,future,-1000,bbl,2024-05")
    result = measure_risk(request, [1])
    table = result.table.set_index("name")
    for column in ("var", "stressed_var"):
        assert 0.3 < table[column]["total"] / table[column]["tank"] < 1
    assert ("curve_prior", "brent") in {(note.code, note.subject) for note in result.notes}


def test_market_without_a_spot_price_is_in_no_total():
    snapshot = simulate_snapshot()
    context = make_context(Snapshot(snapshot.series, {**snapshot.curves, "midland": snapshot.curves["wti"]}))
    params = context.params
    entry = type(params.series["wti"])(role="market", unit="usd/bbl")
    context = replace(
        context, params=params.model_copy(update={"series": params.series | {"midland": entry}})
    )
    result = measure_risk(
        make_request(SPREAD[0], "basis,midland-wti,swap,9000,bbl,2024-06,,0", context=context), [1]
    )
    assert result.table["var"].tolist() == pytest.approx(
        [result.table["var"][0], np.nan, result.table["var"][0]], nan_ok=True, rel=1e-3
    )
    assert "not_measured" in [note.code for note in result.notes]


def test_negative_monthly_and_lagging_markets():
    context, models = get_irregular_models()
    request = make_request(
        *(f"{market},{market},spot,1000" for market in models),
        "cap,spread,call,1000,bbl,2024-05,,-4",
        context=context,
    )
    result = compute_risk(models, request.legs, request.state, horizons=[1, 21])
    table = result.table.set_index(["name", "horizon"])
    for market, model in models.items():
        row = model.forecast(model.history.frequency, [1 if market == "slow" else 21]).iloc[0]
        price = (
            request.state.get_curve(market).price_spot(*np.array([request.state.date] * 2)[:, None]).item()
        )
        expected = 1000 * (row["last"] - row["q0.01"]) * (price / row["last"] if market != "spread" else 1)
        assert table["var"][market, 21] == pytest.approx(expected, rel=1e-3)
    assert (table[["var", "es"]] > 0).all(axis=None)
    assert table["stressed_var"].notna().all()
    assert table["var"]["cap", 21] < table["var"]["spread", 21]
    assert "late is forecast from its own last price, of 2024-02-20" in "".join(result.notes)


def test_settled_positions_are_named():
    result = measure_risk(
        make_request("old,wti,future,1000,bbl,2024-03", "past,jet,physical,5,t,2023-01,2024-02")
    )
    assert (result.table[["var", "es", "component_var", "stressed_var"]] == 0).all(axis=None)
    assert "have settled, and carry no risk: 'old', 'past'" in "".join(result.notes)


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ("a,brnet,spot,1", {}, "brnet is not a market in the data. Did you mean 'brent'"),
        ("a,wti,spot,1", {"horizons": [0]}, "horizon=0"),
        ("a,wti,spot,1", {"confidence": 99}, "confidence=99"),
    ],
)
def test_invalid_input_is_named(row, options, message):
    with pytest.raises(OilcastError, match=message):
        compute_table(row, **options)
