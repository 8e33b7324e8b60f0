"""The curve's drift after a model's own steps, and the curve as features."""

import datetime as dt
from pathlib import Path

import numpy as np
import pytest
from simulated import (
    PARAMS,
    make_series,
    make_walk_forward,
    simulate_curve,
    simulate_garch_returns,
    simulate_oil_markets,
)
from workspaces import make_workspace, open_registry, run_stages, set_models, set_params

from oilcast import api
from oilcast.backtesting.audit import audit_look_ahead
from oilcast.data.snapshot import Snapshot
from oilcast.evaluation.metrics import crps
from oilcast.markets.periods import to_days

WTI, ORIGIN = simulate_oil_markets(1500)["wti"][:"2015-03-10"], dt.date(2015, 3, 10)
SLOPE = -0.5
SNAPSHOT = Snapshot({"wti": WTI}, {"wti": simulate_curve(WTI[-1:], SLOPE)})
CURVE_PARAMS = PARAMS.model_copy(update={"features": PARAMS.features.model_copy(update={"curve": True})})


class Jump(api.Model):
    """It expects a rise of 2% on the next day."""

    def fit(self, history, steps):
        pass

    def predict(self, history, origins, steps):
        return api.Steps(np.full(len(origins), 0.02), history.volatility[origins])


def forecast(model, sampling, horizons, data=SNAPSHOT):
    return api.forecast("wti", sampling, ORIGIN, horizons=horizons, data=data, model=model)


@pytest.mark.parametrize("model", ["arima", "gjr", "har", "ridge"])
def test_distant_medians_follow_the_curve(model):
    strip = forecast(model, "monthly", [6, 12, 24])
    np.testing.assert_allclose(strip["q0.5"], strip["curve"], rtol=0.015)
    assert strip["curve"].iloc[1] < 0.9 * WTI.iloc[-1]


@pytest.mark.parametrize(
    ("model", "horizons"), [("garch", [1, 252]), ("no_change", [1, 252]), ("ridge", [1, 21]), (Jump, [1])]
)
def test_curve_changes_neither_a_benchmark_nor_a_models_own_steps(model, horizons):
    with_curve, without = (
        forecast(model, "daily", [*horizons, 300], data) for data in (SNAPSHOT, {"wti": WTI})
    )
    columns = ["mean", "q0.01", "q0.5", "q0.99"]
    np.testing.assert_allclose(with_curve[columns][:-1], without[columns][:-1], rtol=1e-12)


def test_own_drift_is_kept_and_the_explanation_separates_it_from_the_curve():
    row = forecast(Jump, "monthly", [12]).iloc[0]
    assert row["q0.5"] == pytest.approx(row["curve"] + 0.02 * WTI.iloc[-1], rel=0.003)
    causes = api.explain("wti", "monthly", ORIGIN, horizons=[12], data=SNAPSHOT, model=Jump).set_index(
        "cause"
    )
    expected = [0.02 * WTI.iloc[-1], row["curve"] - WTI.iloc[-1]]
    assert causes["median"][["recent moves", "curve"]].tolist() == pytest.approx(expected, rel=0.03)


def simulate_planted_market(row_count=2900):
    """Prices drift along a curve whose slope changes each year, and `signal` leads them by a day."""
    random = np.random.default_rng(3)
    noise, deviations = simulate_garch_returns(row_count, seed=3)
    signal = random.normal(size=row_count)
    slopes = 0.025 * np.sin(np.arange(row_count) / 200)  # a month
    returns = noise + slopes / 21 + 0.4 * deviations * np.roll(signal, 1)
    prices = make_series(60 * np.cumprod(1 + returns), "brent")
    curve = simulate_curve(prices, rule="brent")
    expiry_days = (
        curve.get_expiries(curve.first_months[:, None] + np.arange(26) * np.timedelta64(1, "M"))
        - to_days(prices.index)[:, None]
    ).astype(int)
    later_rows = np.arange(row_count)[:, None] + expiry_days * 261 / 365
    curve.settlements[:] *= np.exp(
        0.025 * 200 / 21 * (np.cos(np.arange(row_count) / 200)[:, None] - np.cos(later_rows / 200))
    )
    return Snapshot({"brent": prices, "signal": make_series(signal, "signal")}, {"brent": curve})


def test_lightning_module_with_a_one_day_signal_becomes_champion_and_harms_no_month(tmp_path, monkeypatch):
    snapshot, root = simulate_planted_market(), tmp_path / "workspace"
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "docs" / "examples")
    module = {"class": "my_networks.GaussianGru", "settings": {"window": 1, "epochs": 6}}
    make_workspace(
        root,
        snapshot,
        "2021-12-31",
        features={"lags": 1, "windows": []},
        backtest={"samplings": ["daily", "monthly"], "start": "2016-01-01"},
        models={"no_change": {}, "garch": {}, "ensemble": {}},
    )
    # The ensemble reads no driver in levels.
    set_params(
        root, series={"brent": {"role": "market"}, "signal": {"transform": "level", "timing_verified": True}}
    )
    snapshot.curves["brent"].to_frame().to_csv(root / "data" / "brent_curve.csv", index=False)
    run_stages(root)
    set_models(root, ensemble={}, mine=module)
    run_stages(root)
    for champion in open_registry(root).list_active_champions():
        assert champion.reason.startswith("beat ensemble: its error (CRPS) is"), champion.reason
        assert (champion.model, champion.figures["audit"]) == ("mine", "passed")

    monkeypatch.chdir(root)
    losses = {}
    for model in ("garch", "ensemble", "mine"):
        table = api.backtest("brent", model, "monthly", range(1, 13), track=False).dropna(subset="actual")
        losses[model] = table.assign(crps=crps(table)).groupby("horizon")["crps"].mean()
    assert (losses["mine"] < 1.03 * losses["ensemble"]).all()
    assert losses["garch"][12] > 1.2 * losses["ensemble"][12]  # the harm of ignoring the curve


def test_curve_features_are_the_slopes_in_units_of_volatility():
    snapshot = Snapshot({"wti": WTI}, {"wti": simulate_curve(WTI["2012":], SLOPE)})
    walk = make_walk_forward("ridge", snapshot, params=CURVE_PARAMS)
    slopes = walk.history.features["curve_slope_126"] * walk.history.volatility * WTI
    assert slopes[:"2011"].isna().all()
    assert slopes["2012":].median() == pytest.approx(6 * SLOPE, rel=0.02)
    assert walk.model_spec.id != make_walk_forward("ridge", snapshot).model_spec.id
    assert not any(probe.moved for probe in audit_look_ahead(walk.model_spec, snapshot, dates=1))
