import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from simulated_books import get_irregular_models, get_models, simulate_snapshot

from oilcast import api
from oilcast.errors import OilcastError
from oilcast.risk.simulation import parse_touches, simulate_markets


def test_forecast_touch_probability_bounds_the_terminal_probability():
    data = {"wti": simulate_snapshot()["wti"]}
    options = {"data": data, "model": "no_change", "horizons": [1, 5, 21]}
    barrier = 1.01 * data["wti"].iloc[-1]
    table = api.forecast("wti", "daily", above=barrier, touch=barrier, **options)
    assert table["chance_touch"][0] == pytest.approx(table["chance_above"][0], abs=0.003)
    ratios = (table["chance_touch"] / table["chance_above"]).tolist()
    assert ratios[0] < ratios[1] < ratios[2] < 2
    # After a shock the same barrier is below the price, and far from it.
    shocked = api.forecast("wti", "daily", touch=barrier, scenarios="wti=+30%", **options)
    assert shocked["chance_touch"][0] == 0


def test_touch_probability_follows_reflection_principle():
    model = get_models()["wti"]
    barrier = model.forecast("daily", [63])["q0.85"].item()
    touches = parse_touches([f"wti={barrier:.4f}", f"wti={barrier:.4f}@2024-04-12"])
    result = simulate_markets(get_models(), ["wti"], path_count=5000, day_count=63, touches=touches)
    # Twice the terminal probability, with Broadie, Glasserman and Kou's correction for daily closes.
    expected = 2 * norm.sf(norm.ppf(0.85) + 0.5826 / 63**0.5)
    assert result.touches["probability"][0] == pytest.approx(expected, abs=0.035)
    assert result.touches["probability"][1] < 0.6 * result.touches["probability"][0]
    assert result.touches["probability"][0] == pytest.approx(
        (result.table.groupby("path")["price"].max() >= barrier).mean(), abs=1e-3
    )


def test_closed_market_keeps_its_price_and_contracts_follow_curve():
    table = simulate_markets(
        get_models(), ["wti", "brent"], path_count=500, day_count=15, contract_count=6
    ).table
    brent = table[(table["market"] == "brent") & table["contract"].isna()].pivot(
        index="path", columns="date", values="price"
    )
    assert (brent["2024-04-01"] == brent["2024-03-28"]).all()  # Easter Monday
    means = (
        table[(table["market"] == "wti") & (table["date"] == "2024-03-13")]
        .groupby("contract", observed=True)["price"]
        .mean()
    )
    assert means.index[0] == "2024-04"
    assert means.to_numpy() == pytest.approx(simulate_snapshot().curves["wti"].settlements[-1, :6], rel=1e-3)


def test_irregular_markets_share_one_date_index():
    _, models = get_irregular_models()
    table = simulate_markets(models, list(models), path_count=3, day_count=30, contract_count=1).table
    assert table["date"].min() == pd.Timestamp("2024-03-13")
    assert np.isfinite(table["price"]).all()
    with pytest.raises(OilcastError, match="late, which ends on 2024-02-20, is forecast to 2026-01-31"):
        simulate_markets(models, ["wti", "late"], day_count=495)


def test_negative_barrier_is_ambiguous():
    with pytest.raises(OilcastError, match="touch=wti=-20 is ambiguous"):
        simulate_markets(get_models(), ["wti"], touches=parse_touches("wti=-20"))
