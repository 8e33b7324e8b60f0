from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from simulated import PARAMS
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict

from oilcast.data.snapshot import Snapshot
from oilcast.forecasting.cache import Cache
from oilcast.forecasting.specification import ModelSpec
from oilcast.models.levels import compute_student_quantiles
from oilcast.runtime.executors import run_serially
from oilcast.studies.fits import FitResult, FitTask, run_fits
from oilcast.studies.ml_comparison.reproduction import split_rows
from oilcast.studies.searches import ValidationRmse
from oilcast.studies.student_lstm.scores import compute_rise_scores, estimate_magnitude

LEVEL_SETTINGS = {"target": "levels", "leads": [1]}
RIDGE_SETTINGS = LEVEL_SETTINGS | {"standardise": False, "alpha": 50.0}
NETWORK_SETTINGS = LEVEL_SETTINGS | {"stride": 1, "window": 4, "hidden": 4, "epochs": 2, "batch_size": 128}


def build_task(prices, model, settings=None, refit_interval=None):
    model_spec = ModelSpec.from_params(model, "brent", ["brent"], PARAMS, settings)
    history = model_spec.build_history(Snapshot({"brent": prices}))
    return FitTask(model_spec, history, np.arange(500), np.arange(500, 699), refit_interval)


def run_task(task):
    return FitResult.from_bytes(task, task.compute_forecasts())


def discard_loss(loss):
    pass


@pytest.mark.parametrize(
    ("model", "settings", "refit_interval"),
    [("ridge", RIDGE_SETTINGS, None), ("gru", NETWORK_SETTINGS, None), ("garch", None, 50)],
)
def test_forecasts_ignore_later_prices(series, model, settings, refit_interval):
    perturbed_prices = series["brent"].copy()
    perturbed_prices.iloc[551:] *= 1.2
    original, perturbed = (
        run_task(build_task(prices, model, settings, refit_interval))
        for prices in (series["brent"], perturbed_prices)
    )
    np.testing.assert_allclose(original.prices[:51], perturbed.prices[:51], rtol=1e-12)
    np.testing.assert_allclose(original.quantiles[:51], perturbed.quantiles[:51], rtol=1e-12)
    assert original.prices[51] != perturbed.prices[51]


@pytest.mark.parametrize(("model", "settings"), [("ridge", RIDGE_SETTINGS), ("gru", NETWORK_SETTINGS)])
def test_search_objective_ignores_test_prices(series, model, settings):
    losses = []
    for first_perturbed_row in (700, 501, 500):
        prices = series["brent"].copy()
        prices.iloc[first_perturbed_row:] *= 1.2
        losses.append(ValidationRmse(build_task(prices, model, settings), 5)({}, discard_loss))
    assert losses[0] == losses[1] != losses[2]


def test_cross_validation_matches_scikit_learn(series):
    prices = series["brent"].to_numpy()
    predicted = cross_val_predict(Ridge(7.0), prices[:500, None], prices[1:501], cv=5)
    loss = ValidationRmse(build_task(series["brent"], "ridge", RIDGE_SETTINGS), 5)(
        {"alpha": 7.0}, discard_loss
    )
    assert loss == pytest.approx(np.sqrt(np.mean((predicted - prices[1:501]) ** 2)))


def test_network_objective_is_validation_rmse_in_dollars(series):
    task = build_task(series["brent"], "gru", NETWORK_SETTINGS | {"validation": 0.2})
    errors = run_task(replace(task, origins=np.arange(400, 500))).prices - task.history.prices[401:501]
    assert ValidationRmse(task, 1)({}, discard_loss) == pytest.approx(np.sqrt(np.mean(errors**2)), 1e-4)


def test_daily_refits_use_every_return_up_to_the_origin(series):
    expected = series["brent"].pct_change().expanding().mean().iloc[500:699]
    fit = run_task(build_task(series["brent"], "hist_mean", refit_interval=1))
    np.testing.assert_allclose(fit.returns, expected, atol=1e-9)


def test_interrupted_run_resumes_with_the_missing_fits(series, tmp_path):
    tasks = {
        "ridge": build_task(series["brent"], "ridge", RIDGE_SETTINGS),
        "gru": build_task(series["brent"], "gru", NETWORK_SETTINGS),
    }
    resumed_jobs = []

    def run_and_interrupt(jobs):
        yield from run_serially(jobs[:2])
        raise KeyboardInterrupt

    def run_and_record(jobs):
        resumed_jobs.extend(jobs)
        return run_serially(jobs)

    with pytest.raises(KeyboardInterrupt):
        run_fits(tasks, [1, 2], Cache(tmp_path), run_and_interrupt)
    resumed = run_fits(tasks, [1, 2], Cache(tmp_path), run_and_record)
    expected = run_fits(tasks, [1, 2], Cache(), run_serially)
    assert (len(resumed_jobs), len(resumed["ridge"])) == (1, 1)
    np.testing.assert_array_equal(*([fit.returns for fit in fits["gru"]] for fits in (resumed, expected)))
    assert resumed["gru"][0].returns[0] != resumed["gru"][1].returns[0]


@given(st.integers(20, 3000), st.floats(0.2, 0.9), st.none() | st.integers(0, 1000))
def test_split_partitions_the_rows(row_count, training_fraction, seed):
    training_rows, test_rows = split_rows(row_count, training_fraction, seed)
    assert sorted([*training_rows, *test_rows]) == list(range(row_count))
    assert len(training_rows) == int(row_count * training_fraction)
    assert seed is not None or training_rows.max() < test_rows.min()


def test_magnitude_and_rise_probability_match_student_t(series):
    degrees_of_freedom, mean, deviation = 4.24, 0.003, 0.02
    quantiles = np.tile(mean + deviation * compute_student_quantiles(degrees_of_freedom), (100, 1))
    fit = FitResult(build_task(series["brent"], "garch"), np.full(100, mean), quantiles, {}, None)
    expected = stats.t(degrees_of_freedom, mean, deviation * np.sqrt(1 - 2 / degrees_of_freedom))
    assert estimate_magnitude(fit, 2000).mean() == pytest.approx(expected.expect(abs), rel=0.01)
    assert compute_rise_scores(fit) == pytest.approx(expected.sf(0), abs=1e-3)
