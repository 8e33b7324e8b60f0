import datetime as dt

import numpy as np
import pandas as pd
import pytest

from oilcast.data.parsing.curves import read_curve_table
from oilcast.data.snapshot import Snapshot, load_snapshot, validate_snapshot
from oilcast.data.storage.curve_tables import build_curve
from oilcast.data.validation.settlements import score_settlements
from oilcast.errors import OilcastError
from oilcast.markets.curves import Curve
from oilcast.markets.expiries import find_prompt_months, get_expiry_table, get_rule_expiries
from oilcast.markets.periods import MONTH, to_days
from oilcast.params import load_params

PARAMS, TODAY = load_params(), dt.date(2026, 6, 1)
CONTRACT_COUNT = 8


def simulate_rows(spot, rule="cl"):
    """Each contract is the spot price plus a premium of its own, so that a roll is visible."""
    ranks = np.tile(np.arange(CONTRACT_COUNT), len(spot))
    dates = np.repeat(to_days(spot.index), CONTRACT_COUNT)
    months = find_prompt_months(get_expiry_table(rule), dates) + ranks * MONTH
    premiums = np.random.default_rng(1).uniform(1, 4, 1000).round(2)[months.astype(int)]
    settlements = (np.repeat(spot.to_numpy(), CONTRACT_COUNT) + premiums).round(2)
    return pd.DataFrame({"date": dates, "contract": months.astype(str), "settlement": settlements})


def to_nearby_columns(rows, prefix):
    columns = [f"{prefix}{rank + 1:02}" for rank in range(CONTRACT_COUNT)]
    values = rows["settlement"].to_numpy().reshape(-1, CONTRACT_COUNT)
    return pd.DataFrame(values, pd.Index(rows["date"].unique(), name="date"), columns)


def load_curve(spot, table, market="wti"):
    snapshot = load_snapshot({market: spot, f"{market}_curve": table}, PARAMS, TODAY)
    return snapshot.curves.get(market), snapshot.notes


@pytest.fixture
def spot(make_random_walk):
    return make_random_walk()


def test_gather_matches_a_dictionary(spot):
    rows = simulate_rows(spot).sample(frac=0.7, random_state=0)
    curve = Curve.from_frame(rows, "cl")
    expected = {(str(date.date()), month): value for date, month, value in rows.itertuples(index=False)}
    row_indices, months = (
        np.arange(-1, len(curve) + 1),
        np.arange("2020-11", "2024-06", dtype="datetime64[M]"),
    )
    dates = ["before", *curve.dates.astype(str), "after"]
    np.testing.assert_array_equal(
        curve.get_settlements(row_indices[:, None], months),
        [[expected.get((date, str(month)), np.nan) for month in months] for date in dates],
    )
    np.testing.assert_array_equal(
        curve.find_exact_rows(np.array(["2021-01-03", "2021-01-05"], "M8[D]")), [-1, 1]
    )


def test_frame_round_trip_recovers_the_rule(spot):
    curve = Curve.from_frame(simulate_rows(spot, "brent"), "brent")
    restored = Curve.from_frame(curve.to_frame())
    assert (restored.rule, restored.fingerprint) == ("brent", curve.fingerprint)
    np.testing.assert_array_equal(restored.expiry_table, curve.expiry_table)


def test_with_rows_equals_a_curve_of_all_rows(spot):
    curve = Curve.from_frame(simulate_rows(spot), "cl")
    dates = np.array([curve.dates[-3], curve.dates[-1] + np.timedelta64(1, "D")])
    added = (dates, curve.first_months[-3] + np.array([0, 60]) * MONTH, np.array([55.0, 56.0]))
    all_rows = [np.concatenate(pair) for pair in zip(curve.to_rows(), added, strict=True)]
    assert curve.with_rows(*added).fingerprint == Curve.from_rows(*all_rows, curve.expiry_table).fingerprint
    assert curve.with_rows(*(values[:0] for values in added)).fingerprint == curve.fingerprint


def test_later_rows_leave_no_trace_after_truncation(spot):
    rows = simulate_rows(spot)
    distant_contract = pd.DataFrame({"date": [spot.index[-1]], "contract": "2030-12", "settlement": 70.0})
    curve = Curve.from_frame(pd.concat([rows, distant_contract]), "cl")
    expected = Curve.from_frame(rows[rows["date"] <= "2021-12-31"], "cl")
    assert curve.truncate_after(np.datetime64("2021-12-31")).fingerprint == expected.fingerprint


def test_contract_is_prompt_through_its_expiry(spot):
    months = Curve.from_frame(simulate_rows(spot), "cl").get_prompt_months(["2022-05-20", "2022-05-21"])
    assert months.astype(str).tolist() == ["2022-06", "2022-07"]


@pytest.mark.parametrize(
    ("market", "rule", "prefix"),
    [("wti", "cl", "CL"), ("brent", "brent", "M"), ("henry", "ng", "NG"), ("singapore", "gasoil", "M")],
)
def test_both_layouts_give_the_same_curve(spot, market, rule, prefix):
    rows = simulate_rows(spot, rule)
    expiries = get_rule_expiries(rule, rows["contract"].to_numpy().astype("datetime64[M]"))
    for table in (to_nearby_columns(rows, prefix), rows, rows.assign(expiry=expiries)):
        assert load_curve(spot, table, market)[0].fingerprint == Curve.from_frame(rows, rule).fingerprint


def test_nearby_columns_without_detectable_rolls_are_not_used(spot):
    table = pd.DataFrame({f"M{rank}": spot + rank for rank in (1, 2, 3)})
    curve, notes = load_curve(spot, table, "dubai")
    assert curve is None and "series.dubai.expiry" in notes[0]


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda table: table.rename(columns=lambda name: name.replace("CL", "BRN")), "expiry=cl"),
        (lambda table: table * 100, "times its market's prices"),
        (lambda table: table.assign(CL05=table["CL05"].mask(table.index == "2022-03-01", 7250)), "7250"),
        (lambda table: table.assign(CL01=table["CL01"].mask(table.index == "2022-03-01", -999)), "-999"),
        (lambda table: table.mul(np.where(table.index == "2022-03-01", 10, 1), axis=0), "decimal point"),
        (lambda table: table.rename(index={table.index[-1]: pd.Timestamp("2062-04-21")}), "future"),
    ],
)
def test_corrupt_curve_is_rejected(spot, corrupt, message):
    with pytest.raises(OilcastError, match=message):
        load_curve(spot, corrupt(to_nearby_columns(simulate_rows(spot), "CL")))


def test_findings_of_a_trusted_curve_are_accepted(spot):
    rows = simulate_rows(spot)
    rows.loc[100, "settlement"] = 7250
    curve = Curve.from_frame(rows, "cl")
    snapshot = Snapshot({"wti": spot}, {"wti": curve})
    with pytest.raises(OilcastError, match="7250"):
        validate_snapshot(snapshot, PARAMS, TODAY)
    trusted = Snapshot({"wti": spot}, {"wti": curve.truncate_after(np.datetime64("2022-01-01"))})
    assert validate_snapshot(snapshot, PARAMS, TODAY, trusted).curves["wti"] is curve


def test_settlement_long_after_expiry_is_rejected(spot):
    rows = simulate_rows(spot)
    rows.loc[len(rows) - 1, "contract"] = "2022-01"
    with pytest.raises(OilcastError, match="2022-01"):
        load_curve(spot, rows)


def test_curve_dated_a_day_early_is_not_used(spot):
    curve, notes = load_curve(spot, simulate_rows(spot.shift(-1).dropna()))
    assert curve is None and "dates probably precede" in notes[0]


@pytest.mark.parametrize("early_roll_days", [0, 3])
def test_roll_gaps_leave_the_change_of_one_contract(spot, early_roll_days):
    curve = Curve.from_frame(simulate_rows(spot), "cl")
    held_months = curve.get_prompt_months(np.busday_offset(curve.dates, early_roll_days))
    front_month = pd.Series(curve.get_settlements(np.arange(len(curve)), held_months), spot.index)
    snapshot = Snapshot({"wti_futures": front_month}, {"wti": curve})
    gaps = snapshot.get_roll_gaps("wti_futures", PARAMS.get_series("wti_futures"))
    np.testing.assert_allclose(front_month.diff() - gaps, spot.diff(), atol=1e-9)


def test_roll_gaps_are_unknown_without_a_curve(spot):
    snapshot = Snapshot({"wti_futures": spot, "wti": spot})
    gaps = snapshot.get_roll_gaps("wti_futures", PARAMS.get_series("wti_futures"))["2022-05-01":"2022-05-31"]
    assert gaps.index[gaps != 0].tolist() == [pd.Timestamp("2022-05-23")] and gaps.isna().sum() == 1
    assert snapshot.get_roll_gaps("wti", PARAMS.get_series("wti")) is None


def test_real_front_month_change_across_the_may_2022_roll(real_data, tmp_path):
    for path in ("markets/wti_futures.csv", "curves/wti_curve.csv"):
        (tmp_path / path.partition("/")[2]).symlink_to(real_data / path)
    snapshot = load_snapshot(tmp_path, PARAMS, TODAY)
    changes = snapshot["wti_futures"].diff()
    gaps = snapshot.get_roll_gaps("wti_futures", PARAMS.get_series("wti_futures"))
    assert (changes["2022-05-23"], (changes - gaps)["2022-05-23"]) == pytest.approx((-2.94, 0.01), abs=1e-4)


@pytest.mark.parametrize(
    ("column", "factor"),
    [("CL01", 16.92 / 61.92), ("CL01", 1.4), ("CL01", -1), ("CL04", 0.85), ("CL08", 1.2)],
)
@pytest.mark.parametrize("date", ["2022-03-01", "2023-04-04"])
def test_mistyped_settlement_is_rejected(spot, column, factor, date):
    table = to_nearby_columns(simulate_rows(spot), "CL")[:"2023-04-04"]
    table.loc[date, column] *= factor
    with pytest.raises(OilcastError, match=rf"{date}: .* {table.loc[date, column]:.10g} is out of line"):
        load_curve(spot, table)


def test_mistyped_settlement_on_a_single_date_is_rejected(spot):
    with pytest.raises(OilcastError, match=r"2023-06 contract's 16\.92"):
        load_curve(spot, pd.DataFrame({"CLK23": 62.1, "CLM23": 16.92, "CLN23": 61.7}, spot.index[-10:-9]))


@pytest.mark.parametrize("early_roll_days", [1, 5, -1])
def test_columns_that_do_not_roll_at_expiry_are_not_used(spot, early_roll_days):
    curve = Curve.from_frame(simulate_rows(spot), "cl")
    held_months = curve.get_prompt_months(np.busday_offset(curve.dates, early_roll_days))
    columns = {
        f"CL{k + 1}": curve.get_settlements(np.arange(len(curve)), held_months + k * MONTH) for k in range(5)
    }
    curve, notes = load_curve(spot, pd.DataFrame(columns, spot.index))
    assert (curve, notes[0].code) == (None, "unusable_curve") and "do not roll" in notes[0]


def test_month_end_quotes_by_delivery_month_are_a_curve_without_spot_prices():
    dates = pd.to_datetime(["2025-06-30", "2025-07-31", "2025-08-29"])
    quotes = pd.DataFrame({"2026-01": [66.0, 69.1, 64.2], "2026-02": [65.8, 68.8, 64.0]}, dates)
    snapshot = load_snapshot({"midland_curve": quotes}, PARAMS, TODAY)
    assert not list(snapshot)
    assert snapshot.curves["midland"].get_settlements(2, np.datetime64("2026-02")) == 64


@pytest.mark.parametrize("market", ["wti", "brent", "diesel", "gasoline", "gas"])
def test_real_curve_passes_in_every_window_of_30_days(real_data, market):
    spec, directory = PARAMS.get_series(market), "gas" if market == "gas" else "curves"
    table = read_curve_table(real_data / directory / f"{market}_curve.csv")
    for _, rows in table.groupby(to_days(table["date"]).astype(int) // 30):
        curve = build_curve(rows, market, spec)
        dates, months, values = curve.to_rows()
        is_listed = (months.astype(int) % 12 == 11) | (months < curve.get_prompt_months(dates) + 4 * MONTH)
        sparse = Curve.from_rows(dates[is_listed], months[is_listed], values[is_listed], curve.expiry_table)
        assert score_settlements(curve).max() < 1 and score_settlements(sparse).max() < 1, dates[0]


def test_curve_in_another_unit_is_rejected_before_its_spot_prices_are_published(spot):
    with pytest.raises(OilcastError, match="times its market's prices"):
        load_curve(spot[:-5], simulate_rows(100 * spot[-2:]))


def test_quote_for_the_running_month_is_kept():
    quotes = pd.DataFrame(
        {"2026-01": [66.0, 67.0], "2026-02": [65.8, 66.9]}, pd.to_datetime(["2026-01-05", "2026-01-20"])
    )
    curve = load_snapshot({"midland_curve": quotes}, PARAMS, TODAY).curves["midland"]
    assert curve.settlements.tolist() == quotes.to_numpy().tolist()
