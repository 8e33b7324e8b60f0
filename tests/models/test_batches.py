"""Networks that train as one batch equal those that train alone."""

from dataclasses import replace

import numpy as np
import pytest
from simulated import make_walk_forward, simulate_oil_markets

from oilcast.errors import FitError
from oilcast.forecasting.fitting import FitRequest, fit_states, try_fits
from oilcast.forecasting.predictor import load_fitted_model
from oilcast.models.networks import batch

SERIES = simulate_oil_markets(1500)
VARIANTS = [
    (2013, {"hidden": 8}),
    (2015, {"hidden": 8, "dropout": 0.0, "epochs": 2}),
    (2014, {"hidden": 5, "dropout": 0.4, "learning_rate": 0.02}),
    (2015, {"hidden": 3, "weight_decay": 0.5, "validation": 0.3}),
]


@pytest.fixture(autouse=True)
def stack_small_batches(monkeypatch):
    monkeypatch.setattr("oilcast.models.networks.stack.MIN_STACK_SIZE", len(VARIANTS))


def create_requests(model, variants=VARIANTS, **settings):
    settings = {"window": 4, "stride": 8, "batch_size": 256, "epochs": 4} | settings
    walk_forward = make_walk_forward(model, SERIES, settings=settings)
    return [
        FitRequest(walk_forward.model_spec.with_settings(changes), walk_forward.get_training_history(year), 1)
        for year, changes in variants
    ]


def assert_fits_agree(requests, states, tolerance):
    for request, state in zip(requests, states, strict=True):
        actual, expected = load_fitted_model(request.model_spec, state), request.model_spec.create_model()
        expected.fit(request.training, 1)
        for name, curve in expected.curves.items():
            np.testing.assert_allclose(actual.curves[name], curve, rtol=tolerance)
        origins = np.arange(len(request.training) - 50, len(request.training))
        actual_means, means = (
            model.predict(request.training, origins, 1).mean for model in (actual, expected)
        )
        np.testing.assert_allclose(actual_means, means, rtol=0, atol=tolerance * np.abs(means).max())


@pytest.mark.parametrize("thread_count", [1, 3])
def test_cpu_batch_equals_single_fits_exactly(thread_count, monkeypatch):
    monkeypatch.setattr("os.process_cpu_count", lambda: thread_count)
    requests = create_requests("student_lstm") + create_requests("cnn", VARIANTS[:1])
    assert_fits_agree(requests, fit_states(requests), 0)


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("student_lstm", {"layers": 2}),
        ("quantile_lstm", {}),
        ("gru", {"layers": 2}),
        ("rnn", {}),
        ("cnn", {"head": "student"}),
        ("transformer", {}),
    ],
)
def test_stacked_weights_equal_single_fits_to_rounding(model, settings, monkeypatch):
    variants = (
        VARIANTS
        if model != "transformer"
        else [(year, changes | {"hidden": 8}) for year, changes in VARIANTS]
    )
    requests = create_requests(model, variants, **settings)
    with monkeypatch.context() as patch:
        patch.setattr(batch, "STACKING_DEVICES", {"cpu"})
        patch.setattr(batch, "SeparateNetworks", None)
        states = fit_states(requests)
        assert fit_states(requests) == states
    assert_fits_agree(requests, states, 1e-3)


@pytest.mark.parametrize("stacking_devices", [set(), {"cpu"}])
def test_failed_members_leave_the_others_unchanged(stacking_devices, monkeypatch):
    monkeypatch.setattr(batch, "STACKING_DEVICES", stacking_devices)
    requests = create_requests("lstm", [*VARIANTS, (2014, {"learning_rate": 1e30}), (2014, {})])
    requests[-1] = replace(requests[-1], on_epoch=lambda epoch: 1 / 0)
    *states, diverged, interrupted = try_fits(requests)
    assert isinstance(diverged, FitError) and "Training diverged" in str(diverged)
    assert "ZeroDivisionError" in str(interrupted)
    assert_fits_agree(requests[:-2], states, 1e-3)
