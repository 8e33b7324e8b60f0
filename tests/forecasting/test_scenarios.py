import datetime as dt

import numpy as np
import pandas as pd
import pytest
from simulated_books import fit_models, get_irregular_models, get_models, simulate_snapshot

from oilcast.data.snapshot import Snapshot
from oilcast.errors import OilcastError
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.simulation.conditioning import apply_scenarios
from oilcast.simulation.scenarios import (
    Scenario,
    compute_log_shifts,
    compute_shift_schedule,
    get_shocked_price,
    parse_scenarios,
)


def forecast_under(texts, models=None, tasks=(("daily", [1, 21, 42]), ("monthly", [1, 12]))):
    """The tables before and after, indexed by market, sampling and horizon."""
    models = models or get_models()
    table = pd.concat(
        [model.forecast(*task) for model in models.values() for task in tasks], ignore_index=True
    )
    tables = (table, apply_scenarios(table, models, parse_scenarios(texts)))
    return [table.set_index(["market", "sampling", "horizon"]).sort_index() for table in tables]


def get_width(rows):
    return rows["q0.9"] - rows["q0.1"]


def test_scenario_syntax():
    assert parse_scenarios(["Brent = 130", "wti=-30%", "wti=-5.5@2026-06-30"]) == (
        Scenario("brent", 130),
        Scenario("wti", -30, is_relative=True),
        Scenario("wti", -5.5, date=dt.date(2026, 6, 30)),
    )


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["brent"], "expected the form"),
        (["brent=1,30"], "expected the form"),
        (["brent=30%"], "ambiguous"),
        (["brent=+30"], "ambiguous"),
        (["wti=-20"], "expected wti=-20% for a fall of 20%, or wti=-20usd"),
        (["wti=-20@2024-06-28"], "ambiguous"),
        (["brent=130@2024-13-01"], "invalid date"),
        (["brent=130@2024-03-12"], "from 2024-03-13 to 2026-02-28"),
        (["brent=130@2026-03-02"], "out of range"),
        (["brnet=130"], "Did you mean 'brent'"),
        (["jet=130"], "usd/gal"),
        (["brent=130", "brent=+5%"], "another scenario"),
    ],
)
def test_invalid_scenario_is_refused(texts, message):
    with pytest.raises(OilcastError, match=message):
        forecast_under(texts)


def test_scenario_that_implies_an_implausible_price_is_refused():
    series = simulate_snapshot().series
    wti = series["wti"].copy()
    wti.iloc[-1] = -37
    models = fit_models(Snapshot({"wti": wti, "brent": series["brent"]}))
    with pytest.raises(OilcastError, match=r"implies brent=.*Add a scenario for brent"):
        compute_log_shifts(models, models, parse_scenarios("wti=300"))
    shifts = compute_log_shifts(models, models, parse_scenarios(["wti=300", "brent=310"]))
    assert get_shocked_price(models["brent"].history, shifts) == pytest.approx(310)


def test_zero_shock_keeps_the_table():
    before, after = forecast_under(["brent=+0%"])
    assert after[QUANTILE_COLUMNS].to_numpy() == pytest.approx(before[QUANTILE_COLUMNS].to_numpy(), rel=0.002)


def test_shock_moves_other_markets_and_curve_without_raising_volatility():
    before, after = forecast_under(["brent=+50%"])
    growth = after["q0.5"] / before["q0.5"]
    assert (after["last"] / before["last"])["brent"].to_numpy() == pytest.approx(1.5)
    assert (get_width(after) / get_width(before))["brent", "daily", 1] == pytest.approx(1.5, rel=0.01)
    assert 1.35 < growth["wti", "daily", 1] < 1.6
    assert 1.3 < growth["jet", "daily", 1] < 1.7
    assert 1.1 < growth["wti", "monthly", 12] < growth["wti", "daily", 1] - 0.05  # fades along the curve
    assert (after["curve"] / before["curve"])["wti", "monthly", 12] == pytest.approx(
        growth["wti", "monthly", 12], rel=0.01
    )
    # Eight of March's twenty prices are known.
    assert (after["curve"] / before["curve"])["wti", "monthly", 1] == pytest.approx(
        growth["wti", "monthly", 1], rel=0.01
    )
    assert growth["brent", "monthly", 1] == pytest.approx(1.3, abs=0.02)


def test_dated_scenario_is_a_bridge_to_its_price():
    model = get_models()["brent"]
    price, date = 1.4 * model.history.prices[-1], model.forecast("daily", [42])["target"].iloc[0].date()
    before, after = forecast_under([f"brent={price:.6f}@{date}"])
    assert after.loc[("brent", "daily", 42), QUANTILE_COLUMNS].to_numpy(float) == pytest.approx(
        price, rel=1e-4
    )
    assert (after["last"] == before["last"]).all()
    growth, narrowing = after["q0.5"] / before["q0.5"], get_width(after) / get_width(before)
    assert growth["brent", "daily", 21] == pytest.approx(1.4**0.5, abs=0.05)
    assert (narrowing / growth)["brent", "daily", 21] == pytest.approx(0.5**0.5, abs=0.1)
    assert growth["wti", "daily", 42] == pytest.approx(1.4, abs=0.1)
    assert 0 < narrowing["wti", "daily", 42] < 0.5
    assert 1.2 < growth["brent", "monthly", 12] < 1.35  # it has no curve, so it fades as a typical one does
    # Month 12 is nine months after the date, and has faded along WTI's curve as month 10 does after a shock.
    baseline, shocked = forecast_under(["brent=+40%"], get_models(), [("monthly", [10])])
    expected = (shocked["q0.5"] / baseline["q0.5"])["wti"].item()
    assert growth["wti", "monthly", 12] == pytest.approx(expected, abs=0.04)
    assert growth["wti", "monthly", 12] < growth["wti", "daily", 42] - 0.05


def test_price_reached_tomorrow_has_the_later_effect_of_a_shock():
    date = get_models()["brent"].forecast("daily", [1])["target"].iloc[0].date()
    shocked, dated = (forecast_under([f"brent=+40%{suffix}"])[1]["q0.5"] for suffix in ("", f"@{date}"))
    for market in ("wti", "brent", "jet"):
        assert dated[market, "monthly", 12] == pytest.approx(shocked[market, "monthly", 12], rel=0.02)


def test_shocks_can_give_negative_prices_and_reach_monthly_markets():
    _, models = get_irregular_models()
    before, after = forecast_under(["wti=-10usd", "spread=-20"], models, [("monthly", [2])])
    assert after["last"][["wti", "spread"]].to_numpy() == pytest.approx([-10, -20])
    assert after["q0.5"]["spread"].item() == pytest.approx(-20, abs=0.5)
    assert after["q0.5"]["slow"].item() < 0.6 * before["q0.5"]["slow"].item()
    assert np.isfinite(after[QUANTILE_COLUMNS].to_numpy()).all()


def get_scheduled_prices(texts, market):
    models = get_models()
    schedule = compute_shift_schedule(models, models, parse_scenarios(texts))
    return [get_shocked_price(models[market].history, shifts) for shifts in schedule.log_shifts]


def test_schedule_reaches_each_of_two_dated_prices():
    texts = ["wti=50@2024-09-30", "wti=120@2024-05-31"]
    assert get_scheduled_prices(texts, "wti") == pytest.approx(
        [get_models()["wti"].history.prices[-1], 120, 50]
    )
    brent = get_scheduled_prices(texts, "brent")
    assert brent[1] / brent[2] == pytest.approx(120 / 50, rel=0.15)


def test_schedule_applies_a_shock_at_once_beside_a_dated_price():
    texts = ["wti=+30%", "brent=100@2024-09-30"]
    assert get_scheduled_prices(texts, "wti")[0] == pytest.approx(
        1.3 * get_models()["wti"].history.prices[-1]
    )
    shocked = get_scheduled_prices(texts[:1], "brent")[0]
    assert get_scheduled_prices(texts, "brent") == pytest.approx([shocked, 100])


def test_paths_reach_two_dated_prices_after_a_shock():
    dates = get_models()["wti"].forecast("daily", [21, 42])["target"].dt.date
    before, after = forecast_under(["brent=+30%", f"wti=120@{dates[0]}", f"wti=50@{dates[1]}"])
    assert after["q0.9"]["wti", "daily"][[21, 42]].tolist() == pytest.approx([120, 50], rel=1e-3)
    assert (after["last"] / before["last"])["brent"].to_numpy() == pytest.approx(1.3)
