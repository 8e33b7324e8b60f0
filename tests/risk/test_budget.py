from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from simulated_books import get_irregular_models, make_context, simulate_snapshot
from simulated_requests import EURO_VOLATILITY, get_context, get_forwards, make_request

from oilcast.data.snapshot import Snapshot
from oilcast.errors import OilcastError
from oilcast.markets.curves import Curve
from oilcast.production.live import list_model_notes
from oilcast.risk.book.reader import read_positions
from oilcast.services.book.budget import compute_budget, compute_coverage

FUEL = "fuel,jet,physical,-42000,gal,2024-04,2024-09"
OUTPUT = "output,wti,physical,1000,bbl,2024-04,2024-06"
PRICE = round(simulate_snapshot()["wti"].iloc[-1])
STATISTICS = ["hedged_low", "hedged_mean", "hedged_high"]


def compute_table(*rows, mean="curve", **options):
    return compute_budget(make_request(*rows, **options), mean=mean).table.set_index("period")


def test_monthly_cash_flows_equal_forecast_table_at_the_model_mean():
    request = make_request("fuel,jet,physical,-1000,bbl,2024-01,2024-12", model="ensemble")
    table, model = (
        compute_budget(request, mean="model").table.set_index("period"),
        request.load_models(["jet"])["jet"],
    )
    forecasts, rows = model.forecast("monthly", range(1, 11)), table.loc["2024-03":"2024-12"]
    assert rows["unhedged_low"].tolist() == pytest.approx((-42_000 * forecasts["q0.95"]).tolist(), rel=1e-3)
    assert rows["unhedged_mean"].tolist() == pytest.approx((-42_000 * forecasts["mean"]).tolist(), rel=1e-4)
    assert table.loc["2024-01", "unhedged_mean"] == pytest.approx(
        -42_000 * simulate_snapshot()["jet"]["2024-01"].mean()
    )
    assert table.loc["2024-01", "unhedged_cfar"] == 0
    for sampling in ("quarterly", "yearly", "total"):
        total = table.loc[table["sampling"] == sampling, "unhedged_mean"].sum()
        assert total == pytest.approx(table["unhedged_mean"][:12].sum())
    quarter = model.forecast("quarterly", [3]).iloc[0]
    expected = 3 * 42_000 * (quarter["q0.95"] - quarter["mean"])
    assert table.loc["2024-Q3", "unhedged_cfar"] == pytest.approx(expected, rel=0.12)
    assert table.loc["2024", "unhedged_cfar"] < rows["unhedged_cfar"].sum()


def test_mean_is_the_curve_for_60_months_and_risk_keeps_growing():
    result = compute_budget(make_request("output,wti,physical,1,bbl,2024-03,2029-03"))
    months = result.table[result.table["sampling"] == "monthly"]
    expected = get_forwards("wti", "spot_average", "2024-03", "2029-03")
    assert months["unhedged_mean"].to_numpy() == pytest.approx(expected, abs=0.006)
    assert (np.diff(months["unhedged_cfar"].to_numpy()[::6]) > 0).all()
    assert months["unhedged_low"].min() > 0
    assert "past_forecasts" in [note.code for note in result.notes]
    years = result.table[result.table["sampling"] == "yearly"]
    assert years["partial"].tolist() == [True, False, False, False, False, True]


def test_swap_struck_at_the_curve_has_no_expected_gain_and_leaves_basis_risk():
    strike = get_forwards("wti", "futures_average", "2024-04", "2024-06").mean()
    row = compute_table(OUTPUT, f"swap,wti,swap,-1000,bbl,2024-04,2024-06,{strike}").loc["total"]
    assert row["hedged_mean"] == pytest.approx(row["unhedged_mean"], abs=0.1)
    assert 0.005 < row["hedged_cfar"] / row["unhedged_cfar"] < 0.2


def test_basis_risk_does_not_grow_as_a_random_walk():
    rows = [
        "output,wti,physical,1000,bbl,2024-06,2025-12",
        f"swap,wti,swap,-1000,bbl,2024-06,2025-12,{PRICE}",
    ]
    table = compute_table(*rows)
    growth = (
        table.loc["2025-12"][["hedged_cfar", "unhedged_cfar"]]
        / table.loc["2024-06"][["hedged_cfar", "unhedged_cfar"]]
    )
    assert growth["hedged_cfar"] < 1.5 < 1.8 < growth["unhedged_cfar"]


def test_swap_on_spot_fixes_the_price():
    result = compute_budget(
        make_request(OUTPUT, f"swap,wti,swap,-1000,bbl,2024-04,2024-06,{PRICE + 2},,,spot")
    )
    assert result.table.iloc[-1][STATISTICS].tolist() == pytest.approx([3000 * (PRICE + 2)] * 3)
    assert result.prices.iloc[-1][["low", "hedged", "high"]].tolist() == pytest.approx([PRICE + 2] * 3)
    assert result.prices.iloc[-1]["unhedged"] == pytest.approx(result.table.iloc[-1]["unhedged_mean"] / 3000)


def test_three_way_collar_bounds_the_price_down_to_its_sub_floor():
    collar = {
        "name": "collar",
        "market": "wti",
        "instrument": "collar",
        "quantity": -1000,
        "settlement": "spot",
    }
    collar |= {"start": "2024-05", "floor": PRICE - 1, "ceiling": PRICE + 1, "premium": 0.5}
    rows = []
    for terms in ({}, {"sub_floor": PRICE - 1.5}):
        request = make_request(OUTPUT)
        positions = (*request.book.positions, *read_positions([collar | terms]).positions)
        rows.append(
            compute_budget(replace(request, book=replace(request.book, positions=positions))).table.iloc[1]
        )
    assert rows[0][["hedged_low", "hedged_high"]].tolist() == pytest.approx(
        [1000 * (PRICE - 1.5), 1000 * (PRICE + 0.5)]
    )
    assert rows[1]["hedged_low"] == pytest.approx(rows[1]["unhedged_low"] + 1000 * (0.5 - 0.5), abs=1)


def test_crack_swap_and_crude_swap_together_fix_a_product():
    rows = [
        "crack,jet-wti,swap,1000,bbl,2024-04,2024-09,0.4,,,spot",
        f"swap,wti,swap,1000,bbl,2024-04,2024-09,{PRICE},,,spot",
    ]
    result = compute_budget(make_request(FUEL, *rows))
    assert result.table.iloc[-1][STATISTICS].tolist() == pytest.approx([-6000 * (42 * 0.4 + PRICE)] * 3)
    assert result.coverage["coverage"].tolist() == pytest.approx([1] * 6)


def test_swap_on_a_quoted_basis_has_no_risk_and_says_so():
    quotes = [{"market": "wcs-wti", "month": month, "price": -13} for month in ("2024-06", "2024-07")]
    result = compute_budget(make_request("basis,wcs-wti,swap,-1000,bbl,2024-06,2024-07,-12", quotes=quotes))
    assert result.table.iloc[-1][STATISTICS].tolist() == pytest.approx([2000] * 3, abs=0.1)
    assert "not_simulated" in [note.code for note in result.notes]


def test_roll_swap_has_a_small_risk_and_covers_no_volume():
    result = compute_budget(make_request(OUTPUT, "roll,wti,roll_swap,-1000,bbl,2024-06,2024-07,0.1"))
    july = result.table.set_index("period").loc["2024-07"]
    assert july["hedged_mean"] == pytest.approx(
        1000 * (0.1 - get_forwards("wti", "roll", "2024-07", "2024-07")[0]), abs=0.1
    )
    assert 0 < july["hedged_cfar"] < 0.2 * result.table["unhedged_cfar"][2]
    assert result.coverage["coverage"].tolist() == [0, 0, 0]


def test_future_pays_in_its_expiry_month_from_its_entry_price():
    rows = ["output,wti,physical,1000,bbl,2024-08", "hedge,wti,future,-1000,bbl,2024-09"]
    table = compute_table(*rows)
    assert table.index[0] == "2024-08"
    assert table["hedged_cfar"].iloc[0] < 0.3 * table["unhedged_cfar"].iloc[0]
    assert table["hedged_mean"].iloc[0] == pytest.approx(table["unhedged_mean"].iloc[0], abs=0.1)
    entered = compute_table(rows[0], f"{rows[1]},,{simulate_snapshot().curves['wti'].settlements[-1, 5] + 3}")
    assert entered["hedged_mean"].iloc[0] == pytest.approx(table["hedged_mean"].iloc[0] + 3000)


def test_paths_do_not_depend_on_row_order_or_on_other_trades():
    rows = [FUEL, OUTPUT, f"call,brent,call,500,bbl,2024-04,2024-09,{PRICE + 8},2"]
    table = compute_table(*rows)
    cold_context = replace(get_context())
    pd.testing.assert_frame_equal(compute_table(*rows[::-1], context=cold_context), table)
    later_trade = f"swap,brent,swap,500,bbl,2027-01,2027-02,{PRICE}"
    pd.testing.assert_frame_equal(compute_table(*rows, later_trade)[:6], table[:6])
    alone = compute_table(*rows[:2], context=replace(get_context()))
    pd.testing.assert_frame_equal(alone.filter(like="unhedged"), table.filter(like="unhedged"))


def test_other_currency_converts_at_todays_rate_and_adds_its_risk():
    rows = ["output,wti,physical,1000,bbl,2025-03", "swap,wti,swap,-1000,bbl,2025-03,,{},,,spot,{}"]
    row = compute_table(rows[0], rows[1].format(PRICE, ""), currency="eur").loc["total"]
    assert row["hedged_mean"] == pytest.approx(1000 * PRICE / 1.25, rel=0.015)
    deviation = np.log(row["hedged_high"] / row["hedged_low"]) / (2 * norm.ppf(0.95))
    assert deviation == pytest.approx(EURO_VOLATILITY, rel=0.25)
    row = compute_table(rows[0], rows[1].format(50, "eur/bbl"), currency="eur").loc["total"]
    assert row[STATISTICS].tolist() == pytest.approx([50_000] * 3)


def test_shifts_move_the_mean_and_the_range():
    base, higher, wider = (
        compute_table("output,wti,physical,1,bbl,2025-03", shifts=shifts).loc["total"]
        for shifts in ([], ["+10%"], ["vol=+10"])
    )
    assert higher[STATISTICS].tolist() == pytest.approx((1.1 * base[STATISTICS]).tolist(), abs=0.02)
    assert wider["hedged_mean"] == pytest.approx(base["hedged_mean"], abs=0.02)
    deviations = [
        np.log(row["hedged_high"] / row["hedged_low"]) / (2 * norm.ppf(0.95)) for row in (base, wider)
    ]
    assert deviations[1] - deviations[0] == pytest.approx(0.1, abs=0.03)


def test_coverage_counts_options_by_delta_and_futures_by_expiry():
    request = make_request(
        "fuel,jet,physical,-42000,gal,2024-08,2024-10",
        f"call,wti,call,500,bbl,2024-10,,{PRICE + 3},2",
        "future,wti,future,250,bbl,2024-09",
    )
    coverage = compute_coverage(request).set_index("month")["coverage"]
    state = request.state
    deviation = state.get_term_structure("wti").compute_volatilities(np.array(0.6)) * 0.585**0.5
    forward = get_forwards("wti", "futures_average", "2024-10", "2024-10")[0]
    delta = norm.cdf(np.log(forward / (PRICE + 3)) / deviation + deviation / 2)
    assert coverage.tolist() == pytest.approx([0.25, 0, 0.5 * delta], abs=0.003)


def test_future_that_offsets_inventory_covers_no_output():
    rows = [OUTPUT, "tank,wti,spot,4000", "tank hedge,wti,future,-4500,bbl,2024-06"]
    result = compute_budget(make_request(*rows))
    assert result.coverage["coverage"].tolist() == pytest.approx([0, 0.5, 0])
    assert "inventory_hedge" in [note.code for note in result.notes]
    pd.testing.assert_frame_equal(result.table.set_index("period"), compute_table(*rows[::2]), atol=0.02)


def test_best_ratio_minimizes_cash_flow_at_risk_beside_the_hedges_held():
    def compute_with_swap(ratio):
        swap = f"swap,brent,swap,{1000 * ratio},bbl,2024-04,2024-09,{PRICE}"
        return compute_budget(make_request(FUEL, swap, "futures,jet,swap,21000,gal,2024-04,2024-09,2"))

    hedges = compute_with_swap(0.2).hedges.set_index("hedge")
    assert hedges["current_ratio"].tolist() == pytest.approx([0.5, 0.2])
    brent, prices = (
        hedges.loc["brent"],
        {name: values.iloc[-1] for name, values in simulate_snapshot().items()},
    )
    assert brent["optimal_ratio"] == pytest.approx(0.5 * 42 * prices["jet"] / prices["brent"], rel=0.3)
    assert brent["residual_cfar"] < brent["current_cfar"] < brent["unhedged_cfar"]
    cfars = [
        compute_with_swap(f * brent["optimal_ratio"]).table["hedged_cfar"].iloc[-1] for f in (0.7, 1, 1.3)
    ]
    assert cfars[1] == pytest.approx(brent["residual_cfar"], rel=1e-3)
    assert np.argmin(cfars) == 1


def test_scenario_raises_fuel_cost_and_hedge_offsets_it():
    rows = (FUEL, f"swap,brent,swap,1150,bbl,2024-04,2024-09,{PRICE}")
    before, after = (compute_table(*rows, scenarios=texts).loc["total"] for texts in ([], ["brent=+50%"]))
    assert after["unhedged_mean"] / before["unhedged_mean"] == pytest.approx(1.5, abs=0.2)
    assert after["hedged_mean"] / before["hedged_mean"] == pytest.approx(1, abs=0.2)


def test_two_dated_scenarios_both_apply():
    scenarios = [f"wti={1.5 * PRICE}@2024-05-15", f"wti={0.8 * PRICE}@2024-11-15"]
    table = compute_table("output,wti,physical,1,bbl,2024-05,2024-11", scenarios=scenarios)
    assert table["hedged_mean"][["2024-05", "2024-11"]].tolist() == pytest.approx(
        [1.47 * PRICE, 0.81 * PRICE], rel=0.03
    )


@pytest.mark.parametrize("market", ["spread", "slow", "late"])
def test_negative_monthly_and_lagging_markets(market):
    rows = [f"output,{market},physical,1,bbl,2024-02,2024-05", "hedge,wti,future,-1,bbl,2024-05"]
    request = make_request(*rows, context=get_irregular_models()[0])
    row = compute_budget(request, mean="model").table.set_index("period").loc["2024-05"]
    forecast = request.load_models([market])[market].forecast("monthly").set_index("period").loc["May 2024"]
    assert row["unhedged_low"] == pytest.approx(forecast["q0.05"], abs=0.03)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("tank,wti,spot,1", "only spot positions"),
        ("old,wti,physical,1,bbl,2017-11,2024-06", "no price in 2017-11"),
    ],
)
def test_book_without_known_cash_flows_is_refused(row, message):
    with pytest.raises(OilcastError, match=message):
        compute_table(row)


def test_budget_carries_the_notes_of_its_models_and_its_state():
    request = make_request(FUEL)
    expected = [
        *request.list_notes(),
        *list_model_notes(request.context, request.load_models(["jet"]).values()),
    ]
    assert "no_curve" in [note.code for note in expected]
    assert set(expected) <= set(compute_budget(request).notes)


@pytest.mark.parametrize(("ratio", "is_noted"), [(1.0, False), (0.8, True)])
def test_model_mean_far_from_the_forward_price_is_noted(ratio, is_noted):
    snapshot = simulate_snapshot()
    frame = snapshot.curves["wti"].to_frame()
    frame["settlement"] = snapshot["wti"][frame["date"]].to_numpy()
    frame.loc[frame["contract"] > "2024-08", "settlement"] *= ratio
    context = make_context(Snapshot({"wti": snapshot["wti"]}, {"wti": Curve.from_frame(frame, rule="cl")}))
    request = make_request("fuel,wti,physical,-1000,bbl,2024-11,2024-12", context=context)
    assert (
        "mean_far_from_curve" in [note.code for note in compute_budget(request, mean="model").notes]
    ) == is_noted
