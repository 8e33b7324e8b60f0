"""After each kind of change to the inputs, a warm cache gives what a cold one gives."""

import ast
import datetime as dt
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from simulated import PARAMS, make_walk_forward, simulate_curve, simulate_oil_markets

from oilcast.backtesting.real_time import forecast_real_time
from oilcast.data.snapshot import Snapshot
from oilcast.data.vintages import create_vintages
from oilcast.features.history import History
from oilcast.forecasting.cache import Cache
from oilcast.markets.expiries import get_expiry_table
from oilcast.runtime.fingerprint import FORECASTING_CODE, PACKAGE_DIRECTORY

SERIES = simulate_oil_markets(830)  # to March 2013
SERIES["wti_futures"] = (SERIES["wti"] + np.random.default_rng(1).normal(0, 0.2, 830)).rename("wti_futures")
CURVE = simulate_curve(SERIES["wti_futures"], -0.5)
START, END = dt.date(2013, 2, 20), dt.date(2013, 2, 28)


def scale_curve(rows):
    settlements = CURVE.settlements.copy()
    settlements[rows, 1:] *= 1.03
    return replace(CURVE, settlements=settlements)


def scale_series(name, start, end):
    values = SERIES[name].copy()
    values[start:end] *= 1.05
    return SERIES | {name: values}


def revise_driver(factor):
    values = SERIES["ovx"]["2013-02-11":"2013-02-15"]
    first = create_vintages(SERIES["ovx"], "stored")
    revised = create_vintages(values * factor, "stored", np.datetime64("2013-02-18"))
    return Snapshot(SERIES, {"wti": CURVE}, {"ovx": pd.concat([first, revised], ignore_index=True)})


BASE = Snapshot(SERIES, {"wti": CURVE})
CHANGES = {
    "curve added": (Snapshot(SERIES), BASE),
    "old settlements": (BASE, Snapshot(SERIES, {"wti": scale_curve(slice(300, 500))})),
    "new settlements": (BASE, Snapshot(SERIES, {"wti": scale_curve(slice(810, None))})),
    "expiries": (BASE, Snapshot(SERIES, {"wti": replace(CURVE, expiry_table=get_expiry_table("ho"))})),
    "old price": (BASE, Snapshot(scale_series("wti", "2012-06-01", "2012-06-05"), BASE.curves)),
    "new driver value": (BASE, Snapshot(scale_series("ovx", "2013-02-18", "2013-02-22"), BASE.curves)),
    "revision": (revise_driver(1.1), revise_driver(1.5)),
}


def run_backtests(model, market, snapshot, cache):
    """The same-day and real-time tables, and the key under which the pipeline stores the first."""
    walk = make_walk_forward(model, snapshot, market, cache=cache)
    targets = walk.list_targets(["daily", "monthly"], [1], START, END)
    real_time = forecast_real_time(walk, snapshot, targets[targets["sampling"] == "daily"])
    return walk.forecast(targets), real_time, walk.get_forecast_key(2013, targets)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(("model", "market"), [("ridge", "wti"), ("ensemble", "brent")])
def test_warm_cache_equals_cold_cache(model, market, change, tmp_path):
    before, after = CHANGES[change]
    old, warm, cold = (
        run_backtests(model, market, snapshot, cache)
        for snapshot, cache in ((before, Cache(tmp_path)), (after, Cache(tmp_path)), (after, Cache()))
    )
    pd.testing.assert_frame_equal(warm[0], cold[0])
    pd.testing.assert_frame_equal(warm[1], cold[1])
    assert old[0].equals(cold[0]) or old[2] != cold[2]


@pytest.mark.parametrize("model", ["garch", "gjr"])
def test_curve_does_not_refit_a_model_that_is_not_fitted_to_it(model):
    walks = [make_walk_forward(model, snapshot) for snapshot in CHANGES["curve added"]]
    assert walks[0].get_fit_key(2013) == walks[1].get_fit_key(2013)
    assert (walks[0].history.fingerprint == walks[1].history.fingerprint) == (model == "garch")


def test_fingerprint_survives_a_file(tmp_path):
    params = PARAMS.model_copy(update={"features": PARAMS.features.model_copy(update={"curve": True})})
    history = make_walk_forward("ridge", BASE, params=params).history
    history.write(tmp_path / "wti.parquet")
    assert History.read(tmp_path / "wti.parquet").fingerprint == history.fingerprint


def test_code_hash_covers_the_modules_that_fits_and_forecasts_import():
    paths = [PACKAGE_DIRECTORY / name for name in FORECASTING_CODE]
    files = {file for path in paths for file in ([path] if path.is_file() else path.rglob("*.py"))}
    assert all(path.exists() for path in paths)
    modules = {
        node.module.removeprefix("oilcast.")
        for file in files
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("oilcast.")
    }
    # These compute nothing, or only values that a key holds.
    exempt = (
        "data.",
        "params",
        "runtime.",
        "errors",
        "notes",
        "forecasting.cache",
        "forecasting.table",
        "markets.definitions",
    )
    imported = {name for name in modules if not name.startswith(exempt)}
    assert {
        name for name in imported if PACKAGE_DIRECTORY / f"{name.replace('.', '/')}.py" not in files
    } == set()
