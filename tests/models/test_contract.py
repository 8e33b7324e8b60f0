"""What every model must do."""

import datetime as dt
import io
import pickletools
import zipfile
from functools import cache
from importlib.util import find_spec

import numpy as np
import pytest
from simulated import PARAMS, make_walk_forward, simulate_curve, simulate_oil_markets
from sklearn.neighbors import KNeighborsRegressor

from oilcast.data.snapshot import Snapshot
from oilcast.errors import FitError, ShortHistoryError
from oilcast.forecasting.artifact import ModelArtifact
from oilcast.forecasting.specification import ModelSpec
from oilcast.forecasting.table import COLUMNS, HORIZONS, QUANTILE_COLUMNS
from oilcast.forecasting.targets import build_targets
from oilcast.models.catalog import BUILT_IN
from oilcast.models.state import dump_state, load_state
from oilcast.params.tuning import ModelParams, Range

NETWORK_SETTINGS = {"epochs": 2, "hidden": 8}
FAST_SETTINGS = dict.fromkeys(
    ["rnn", "lstm", "gru", "cnn", "student_lstm", "quantile_lstm", "transformer"], NETWORK_SETTINGS
)
FAST_SETTINGS |= {"random_forest": {"trees": 5}, "gbm": {"trees": 5}, "chronos2": {"context": 64}}
VALUE_COLUMNS = ["last", "mean", *QUANTILE_COLUMNS]
ROWS = np.array([530, 560, 579, 580, 581, 640])  # the crash is at 580


def simulate_crash():
    series = simulate_oil_markets(700)
    series["wti"].iloc[580] = -37.0
    series["wti"].iloc[581:] *= 0.3
    return series


def add_curve(series):
    return Snapshot(series, {"wti": simulate_curve(series["wti"], 0.005 * series["wti"].iloc[0])})


def compute_forecasts(model, series, rows=ROWS):
    walk = make_walk_forward(model, add_curve(series), settings=FAST_SETTINGS.get(model))
    tables = [walk.forecast(build_targets(walk.history, sampling, rows=rows)) for sampling in HORIZONS]
    return walk, tables


@cache
def get_reference_forecasts(model):
    return compute_forecasts(model, simulate_crash())


@pytest.fixture(params=list(BUILT_IN))
def model(request):
    if request.param == "chronos2" and not find_spec("chronos"):
        pytest.skip("needs the chronos extra")
    return request.param


def assert_same(tables, others, factor=1.0, tolerance=3e-5):
    for table, other in zip(tables, others, strict=True):
        np.testing.assert_allclose(
            other[VALUE_COLUMNS].head(len(table)) / factor, table[VALUE_COLUMNS], tolerance, tolerance
        )


def test_every_task_gets_ordered_finite_quantiles_through_a_negative_price(model):
    for table, horizons in zip(get_reference_forecasts(model)[1], HORIZONS.values(), strict=True):
        assert list(table) == COLUMNS
        assert len(table) == len(ROWS) * len(horizons)
        assert np.isfinite(table[VALUE_COLUMNS]).all(axis=None)
        assert (np.diff(table[QUANTILE_COLUMNS], axis=1) >= 0).all()
        assert (table["q0.975"] > table["q0.025"]).all()
        assert (table["last"] == -37).any()


def test_later_data_moves_no_forecast(model):
    series = {name: values.iloc[:561] for name, values in simulate_crash().items()}
    assert_same(compute_forecasts(model, series, ROWS[:2])[1], get_reference_forecasts(model)[1])


def test_the_same_seed_gives_the_same_forecasts(model):
    assert_same(get_reference_forecasts(model)[1], compute_forecasts(model, simulate_crash())[1], tolerance=0)


def test_prices_in_cents_give_forecasts_in_cents(model):
    series = simulate_crash()
    series["wti"] *= 100
    assert_same(
        get_reference_forecasts(model)[1], compute_forecasts(model, series)[1], factor=100, tolerance=1e-4
    )


def test_a_saved_model_gives_the_backtests_numbers_and_holds_no_pickle(model, tmp_path):
    walk, tables = get_reference_forecasts(model)
    series = simulate_crash()
    known = {name: values.iloc[: ROWS[-1] + 1] for name, values in series.items()}
    for sampling, table in zip(HORIZONS, tables, strict=True):
        ModelArtifact.from_walk_forward(walk, sampling, add_curve(series)).write(
            tmp_path / sampling, walk.states[2012]
        )
        artifact = ModelArtifact.read(tmp_path / sampling)
        assert_same([table.tail(4)], [artifact.forecast(add_curve(known), HORIZONS[sampling])])
    with zipfile.ZipFile(tmp_path / "daily" / "state.npz") as saved:
        for name in saved.namelist():
            array = np.load(io.BytesIO(saved.read(name)), allow_pickle=False)
            with pytest.raises(ValueError):
                pickletools.dis(array.tobytes(), out=io.StringIO())


def test_too_little_history_is_named(model):
    with pytest.raises(ShortHistoryError, match=r"wti has too little history.*Add older prices"):
        make_walk_forward(model, simulate_oil_markets(300)).backtest(["daily"], start=dt.date(2010, 1, 1))


def test_both_ends_of_the_search_space_are_valid_settings(model):
    model_spec = ModelSpec.from_params(model, "wti", ["wti"], PARAMS)
    space = ModelParams(space=model_spec.create_model().space).space
    assert space or model in ("no_change", "hist_mean")  # these have nothing to set
    for name, values in space.items():
        for value in (values.low, values.high) if isinstance(values, Range) else values:
            assert model_spec.with_settings({name: value}).settings[name] == value


def test_a_users_attributes_survive_serialisation():
    model = ModelSpec.from_params("hist_mean", "wti", ["wti"], PARAMS).create_model()
    model.nested = {"a": (1, [2.5, None]), 3: b"bytes"}
    model.neighbours = KNeighborsRegressor(1).fit(np.arange(9.0)[:, None], np.arange(9.0) ** 2)
    loaded = load_state(type(model)(model.settings, 0), dump_state(model))
    assert (loaded.nested, loaded.neighbours.predict([[3.2]])) == (model.nested, [9])
    model.other = {1}
    with pytest.raises(FitError, match="A set cannot be saved without pickle"):
        dump_state(model)
