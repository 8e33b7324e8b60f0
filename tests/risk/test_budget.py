import numpy as np
import pytest
from simulated_books import (
    fit_models,
    get_irregular_models,
    get_models,
    make_book,
    simulate_snapshot,
)

from oilcast.data.snapshot import Snapshot
from oilcast.errors import OilcastError
from oilcast.markets.curves import Curve
from oilcast.risk.budget import compute_budget
from oilcast.simulation.scenarios import parse_scenarios

FUEL = "fuel,jet,physical,-42000,gal,2024-04,2024-09"
OUTPUT = "output,wti,physical,1000,bbl,2024-04,2024-06"


def compute_table(*rows, models=None, **options):
    return compute_budget(models or get_models(), make_book(*rows), **options).table.set_index("period")


def get_price(market):
    return get_models()[market].history.prices[-1]


def test_monthly_cash_flows_equal_forecast_table():
    models = get_models("ensemble")
    table = compute_table("fuel,jet,physical,-1000,bbl,2024-01,2024-12", models=models)
    forecasts = models["jet"].forecast("monthly", range(1, 11))
    rows = table.loc["2024-03":"2024-12"]
    assert rows["unhedged_low"].tolist() == pytest.approx((-42_000 * forecasts["q0.95"]).tolist(), rel=1e-4)
    assert rows["unhedged_mean"].tolist() == pytest.approx((-42_000 * forecasts["mean"]).tolist(), rel=1e-3)
    assert table.loc["2024-01", "unhedged_mean"] == pytest.approx(
        -42_000 * simulate_snapshot()["jet"]["2024-01"].mean()
    )
    assert table.loc["2024-01", "unhedged_cfar"] == 0
    for sampling in ("quarterly", "yearly", "total"):
        assert table.loc[table["sampling"] == sampling, "unhedged_mean"].sum() == pytest.approx(
            table["unhedged_mean"][:12].sum()
        )
    quarter = models["jet"].forecast("quarterly", [3]).iloc[0]
    assert table.loc["2024-Q3", "unhedged_cfar"] == pytest.approx(
        3 * 42_000 * (quarter["q0.95"] - quarter["mean"]), rel=0.12
    )
    assert table.loc["2024", "unhedged_cfar"] < rows["unhedged_cfar"].sum()


def test_swap_fixes_the_price():
    strike = round(get_price("wti")) + 2
    table = compute_table(OUTPUT, f"swap,wti,swap,-1000,bbl,2024-04,2024-06,{strike}")
    assert table.loc["2024-Q2", ["hedged_low", "hedged_mean", "hedged_high"]].tolist() == pytest.approx(
        [3000 * strike] * 3
    )
    assert table.loc["2024-Q2", "unhedged_cfar"] > 0


def test_collar_bounds_the_price_and_premium_is_paid():
    floor, cap = round(get_price("wti")) - 1, round(get_price("wti")) + 1
    table = compute_table(
        OUTPUT,
        f"floor,wti,put,1000,bbl,2024-04,2024-06,{floor},,2",
        f"cap,wti,call,-1000,bbl,2024-04,2024-06,{cap},,1.5",
    )
    assert table.loc["2024-05", ["hedged_low", "hedged_high"]].tolist() == pytest.approx(
        [1000 * (floor - 0.5), 1000 * (cap - 0.5)]
    )


def test_future_pays_in_its_expiry_month_from_its_entry_price():
    rows = ["output,wti,physical,1000,bbl,2024-08", "hedge,wti,future,-1000,bbl,2024-09"]
    table = compute_table(*rows)
    assert table.index[0] == "2024-08"
    assert table["hedged_cfar"].iloc[0] < 0.3 * table["unhedged_cfar"].iloc[0]
    settlement = simulate_snapshot().curves["wti"].settlements[-1, 5]
    assert table["hedged_mean"].iloc[0] == pytest.approx(1000 * settlement, rel=0.005)
    entered = compute_table(rows[0], f"{rows[1]},,{settlement + 3}")
    assert entered["hedged_mean"].iloc[0] == pytest.approx(table["hedged_mean"].iloc[0] + 3000)


def test_optimal_ratio_minimizes_cash_flow_at_risk_and_leaves_basis_risk():
    def compute_with_swap(ratio):
        swap = f"swap,brent,swap,{1000 * ratio},bbl,2024-04,2024-09,{round(get_price('brent'))}"
        return compute_budget(get_models(), make_book(FUEL, swap))

    hedges = compute_with_swap(0.5).hedges.set_index("hedge")
    assert hedges.loc["jet", ["optimal_ratio", "residual_cfar"]].tolist() == pytest.approx([1, 0], abs=0.01)
    brent = hedges.loc["brent"]
    assert brent["current_ratio"] == pytest.approx(0.5)
    assert brent["optimal_ratio"] == pytest.approx(42 * get_price("jet") / get_price("brent"), rel=0.3)
    assert 0.15 < brent["residual_cfar"] / brent["unhedged_cfar"] < 0.7
    cfars = [
        compute_with_swap(factor * brent["optimal_ratio"]).table["hedged_cfar"].iloc[-1]
        for factor in (0.7, 1, 1.3)
    ]
    assert cfars[1] == pytest.approx(brent["residual_cfar"], rel=1e-3)
    assert np.argmin(cfars) == 1


def test_scenario_raises_fuel_cost_and_hedge_offsets_it():
    rows = (FUEL, f"swap,brent,swap,1150,bbl,2024-04,2024-09,{round(get_price('brent'))}")
    before, after = (
        compute_table(*rows, scenarios=parse_scenarios(texts)).loc["total"] for texts in ([], ["brent=+50%"])
    )
    assert after["unhedged_mean"] / before["unhedged_mean"] == pytest.approx(1.5, abs=0.2)
    assert after["hedged_mean"] / before["hedged_mean"] == pytest.approx(1, abs=0.2)


def test_negative_monthly_and_lagging_markets():
    _, models = get_irregular_models()
    for market in ("spread", "slow", "late"):
        book = make_book(f"output,{market},physical,1,bbl,2024-02,2024-05", "hedge,wti,future,-1,bbl,2024-05")
        row = compute_budget(models, book).table.set_index("period").loc["2024-05"]
        forecast = models[market].forecast("monthly").set_index("period").loc["May 2024"]
        assert row["unhedged_low"] == pytest.approx(forecast["q0.05"], abs=0.02)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("tank,wti,spot,1", "only spot positions"),
        ("far,wti,physical,1,bbl,2025-01,2026-03", "row 2 .* cover 2018-01 to 2026-02"),
    ],
)
def test_book_without_forecastable_cash_flows_is_refused(row, message):
    with pytest.raises(OilcastError, match=message):
        compute_table(row)


@pytest.mark.parametrize(("ratio", "is_noted"), [(1.0, False), (0.8, True)])
def test_mean_far_from_the_forward_price_is_noted(ratio, is_noted):
    snapshot = simulate_snapshot()
    frame = snapshot.curves["wti"].to_frame()
    frame["settlement"] = snapshot["wti"][frame["date"]].to_numpy()
    frame.loc[frame["contract"] > "2024-08", "settlement"] *= ratio
    models = fit_models(Snapshot({"wti": snapshot["wti"]}, {"wti": Curve.from_frame(frame, rule="cl")}))
    notes = compute_budget(models, make_book("fuel,wti,physical,-1000,bbl,2024-11,2024-12")).notes
    expected = f"its forward price is {ratio * snapshot['wti'].iloc[-1]:.2f} usd/bbl"
    assert any(expected in note for note in notes) == is_noted
