"""Stressed VaR, crises and scenarios."""

import numpy as np
import pytest
from simulated_books import get_context, make_context, make_curve_context, make_request, simulate_snapshot

from oilcast.data.snapshot import Snapshot
from oilcast.services.book.risk import measure_risk

SPREAD = ("long,wti,spot,1000", "short,brent,spot,-1000")


def measure_scenarios(rows, scenarios):
    table = measure_risk(make_request(*rows, scenarios=scenarios), [1]).table
    return table.set_index("name")["scenario_pnl"]


def test_stressed_var_and_crises_match_direct_calculation():
    prices = simulate_snapshot()["brent"]
    result = measure_risk(make_request("tank,brent,spot,1000"), [10])
    losses = -1000 * prices.iloc[-1] * prices.pct_change(10).dropna().to_numpy()
    worst = -np.sort(-np.lib.stride_tricks.sliding_window_view(losses, 252))
    expected = (0.47 * worst[:, 1] + 0.53 * worst[:, 2]).max()  # (252 + 1) * 1% is the 2.53rd worst
    assert result.table["stressed_var"].tolist() == pytest.approx([expected] * 2)
    covid = result.crises.set_index("crisis").loc["COVID-19"]
    pnl = 1000 * prices.iloc[-1] * (prices["2020-03":"2020-06"] / prices["2020-02-28"] - 1)
    assert [covid["pnl"], covid["worst_pnl"]] == pytest.approx([pnl.iloc[-1], pnl.min()])
    assert covid["worst_date"] == pnl.idxmin()
    assert "Gulf War" not in result.crises["crisis"].tolist()


@pytest.mark.parametrize("barrels", [1, 100_000])
def test_market_with_a_short_history_removes_no_stress(barrels):
    series = dict(simulate_snapshot().series)
    series["wti"] = series["wti"] * np.where(
        series["wti"].index.isin(series["wti"]["2020-03"].index[::4]), 0.7, 1
    )
    context = make_context(Snapshot({"wti": series["wti"], "jet": series["jet"]["2021":]}))
    alone, together = (
        measure_risk(make_request("tank,wti,spot,100000", *rows, context=context), [1])
        for rows in ([], [f"new,jet,spot,{barrels}"])
    )
    assert together.table["stressed_var"][0] == pytest.approx(alone.table["stressed_var"][0])
    assert together.crises["crisis"].tolist() == alone.crises["crisis"].tolist()
    ratio = together.table["stressed_var"].iloc[-1] / alone.table["stressed_var"].iloc[-1]
    jet_share = barrels * 42 * series["jet"].iloc[-1] / (100_000 * series["wti"].iloc[-1])
    assert ratio == pytest.approx(1 + jet_share, abs=0.5 * jet_share)


def test_contract_follows_spot_in_a_crisis_before_its_curve():
    context = make_curve_context(simulate_snapshot().curves["wti"].to_frame().query("date >= '2022-01-01'"))
    actual, expected = (
        measure_risk(make_request("near,wti,future,1000,bbl,2024-05", context=item), [1]).crises.set_index(
            "crisis"
        )
        for item in (context, None)
    )
    assert actual["worst_pnl"]["COVID-19"] == pytest.approx(expected["worst_pnl"]["COVID-19"], rel=0.3)
    assert actual["pnl"].iloc[-1] == pytest.approx(expected["pnl"].iloc[-1])


@pytest.mark.parametrize("date", ["", "@2024-06-28"])
def test_scenario_moves_book_and_is_not_read_as_volatility(date):
    base, shocked = (
        measure_risk(make_request(*SPREAD, scenarios=texts), [1]) for texts in ([], [f"brent=+50%{date}"])
    )
    table, prices = shocked.table.set_index("name"), simulate_snapshot()
    pnl = table["scenario_pnl"]
    assert pnl["short"] == pytest.approx(-500 * prices["brent"].iloc[-1])
    assert pnl["long"] == pytest.approx(500 * prices["wti"].iloc[-1], rel=0.3)
    assert pnl["total"] == pytest.approx(pnl["long"] + pnl["short"])
    assert table["var"]["short"] == pytest.approx(1.5 * base.table["var"][1], rel=1e-3)
    assert table["component_var"].iloc[:-1].sum() == pytest.approx(table["var"]["total"])


def test_stressed_var_and_crises_start_from_scenario_prices():
    base, shocked = (
        measure_risk(make_request("tank,brent,spot,1000", scenarios=texts), [1])
        for texts in ([], ["brent=+50%"])
    )
    assert shocked.table["stressed_var"].tolist() == pytest.approx(
        (1.5 * base.table["stressed_var"]).tolist()
    )
    assert shocked.crises["pnl"].tolist() == pytest.approx((1.5 * base.crises["pnl"]).tolist())


def test_each_dated_scenario_sets_the_months_around_it():
    price = simulate_snapshot()["brent"].iloc[-1]
    rows = [f"{month},brent,physical,1,bbl,{month}" for month in ("2024-05", "2024-10")]
    scenarios = [
        "brent=+50%@2024-04-30",
        "brent=+50%@2024-05-31",
        "brent=-20%@2024-09-30",
        "brent=-20%@2024-10-31",
    ]
    assert measure_scenarios(rows, scenarios)[:2].tolist() == pytest.approx([0.5 * price, -0.2 * price])


def test_shock_stays_immediate_beside_a_dated_scenario():
    rows = ["april,brent,physical,1,bbl,2024-04"]
    shock = measure_scenarios(rows, ["brent=+50%"])["april"]
    assert measure_scenarios(rows, ["brent=+50%", "wti=+50%@2025-03-12"])["april"] == pytest.approx(
        shock, rel=0.1
    )


def test_future_converges_to_a_dated_spot_price_on_a_steep_curve():
    frame = simulate_snapshot().curves["wti"].to_frame()
    is_last = frame["date"] == frame["date"].max()
    frame.loc[is_last, "settlement"] *= 0.96 ** np.arange(is_last.sum())
    spot, settlement = (
        get_context().snapshot["wti"].iloc[-1],
        frame[is_last].set_index("contract")["settlement"]["2024-10"],
    )
    request = make_request(
        "october,wti,future,1,bbl,2024-10",
        context=make_curve_context(frame),
        scenarios=["wti=+0%@2024-09-20"],
    )
    assert measure_risk(request, [1]).table["scenario_pnl"][0] == pytest.approx(spot - settlement, rel=0.1)
