"""The transformer, the quantile head, and users' encoders and LightningModules."""

import importlib
import re
import signal
from pathlib import Path
from types import SimpleNamespace
from typing import ClassVar

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from scipy import stats
from simulated import PARAMS, compound_returns, make_walk_forward
from sklearn.metrics import mean_pinball_loss
from torch import nn

from oilcast.errors import FitError
from oilcast.forecasting.targets import build_targets
from oilcast.models.networks.base import get_training_device
from oilcast.models.networks.layers import (
    QUANTILE_HEAD_LEVELS,
    ConvolutionalEncoder,
    QuantileHead,
    TransformerEncoder,
)
from oilcast.models.networks.lightning_model import LightningModel
from oilcast.models.networks.model import Network
from oilcast.params.forecasting import FeatureParams

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
SIGNAL, NOISE = np.random.default_rng(1).normal(0, [[0.01], [0.005]], (2, 1300))
RETURNS = np.r_[0, SIGNAL[:-1]] + NOISE
SERIES = {"wti": compound_returns(RETURNS), "ets": compound_returns(SIGNAL, "ets")}
LAG_PARAMS = PARAMS.model_copy(update={"features": FeatureParams(lags=1, windows=())})
ROWS = np.arange(1060, 1299)  # in 2014


class BidirectionalEncoder(nn.Module):
    """Would leak later rows into a forecast if it were given more than the origin's window."""

    def __init__(self, input_size):
        super().__init__()
        self.lstm, self.norm = nn.LSTM(input_size, 4, batch_first=True, bidirectional=True), nn.BatchNorm1d(8)

    def forward(self, windows):
        state = torch.zeros(2, len(windows), 4)  # float32, whatever the inputs' type
        return self.norm(self.lstm(windows, (state, state))[0].mean(dim=1))


class Bidirectional(Network):
    def build_encoder(self, input_size):
        return BidirectionalEncoder(input_size)


class LinearModule(pl.LightningModule):
    """Has no validation_step and no standard deviation."""

    def __init__(self, input_size, output_size):
        super().__init__()
        self.save_hyperparameters()
        self.linear = nn.Linear(input_size, output_size)

    def forward(self, windows):
        return self.linear(windows[:, -1])

    def training_step(self, batch, batch_idx):
        loss = nn.functional.mse_loss(self(batch[0]), batch[1])
        self.log("train_loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.2)


class LinearModel(LightningModel):
    trainer_options: ClassVar = {"gradient_clip_val": 1.0}

    def build_module(self, input_size, output_size):
        return LinearModule(input_size, output_size)


@pytest.fixture
def model_class(request, monkeypatch):
    if not isinstance(request.param, str):
        return request.param
    monkeypatch.syspath_prepend(EXAMPLES)
    return getattr(importlib.import_module("my_networks"), request.param)


def create_walk_forward(model, series=SERIES, **settings):
    settings = {"window": 3, "batch_size": 128, "epochs": 15} | settings
    return make_walk_forward(model, series, settings=settings, params=LAG_PARAMS)


def predict_means(walk_forward, history=None):
    return walk_forward.load_fit(2014).predict_steps(history or walk_forward.history, ROWS, 1).mean[:, 0]


@pytest.mark.parametrize("model_class", ["Mlp", "GaussianGru", Bidirectional, LinearModel], indirect=True)
def test_user_network_learns_is_deterministic_and_has_no_look_ahead(model_class):
    walk_forward, losses = create_walk_forward(model_class), []
    walk_forward.on_epoch = lambda year, epoch: losses.append(epoch.metrics["validation"])
    means, model = predict_means(walk_forward), walk_forward.load_fit(2014).model
    assert 1 - np.mean((RETURNS[ROWS + 1] - means) ** 2) / np.mean(RETURNS[ROWS + 1] ** 2) > 0.5
    assert losses == model.curves["validation"]
    assert len(model.curves["train"]) == len(losses) > 1

    perturbed = {
        name: values.where(np.arange(1300) <= ROWS[99], 2 * values) for name, values in SERIES.items()
    }
    perturbed_means = predict_means(create_walk_forward(model_class, perturbed))
    np.testing.assert_array_equal(perturbed_means[:100], means[:100])
    assert perturbed_means[100] != means[100]


@pytest.mark.parametrize("model_class", ["GaussianGru"], indirect=True)
def test_lightning_module_forecasts_every_horizon_from_its_best_epoch(model_class):
    walk_forward = create_walk_forward(model_class, epochs=60, leads=[1, 5], learning_rate=0.03)
    history, model = walk_forward.get_training_history(2014), walk_forward.load_fit(2014).model
    curve = model.curves["validation"]
    assert np.argmin(curve) < len(curve) - 1 < 59

    rows = np.arange(10, len(history) - 1)
    validation_rows = rows[int(0.85 * len(rows)) :]
    examples = model.build_examples(
        model.build_inputs(history), model.build_targets(history), validation_rows
    )
    batch = tuple(torch.tensor(array, dtype=torch.float32) for array in examples)
    assert model.load_module().compute_loss(batch).item() == pytest.approx(min(curve), abs=1e-5)

    table = walk_forward.forecast(build_targets(walk_forward.history, "daily", rows=ROWS[:1]))
    assert np.diff(table["q0.9"] - table["q0.1"]).min() > 0


class ValidatedModule(LinearModule):
    """Its `val_loss` falls in every epoch, on another scale than the loss of its forecasts."""

    def validation_step(self, batch, batch_idx):
        self.log("val_loss", 100.0 - self.current_epoch)

    def on_train_epoch_end(self):
        self.log("epoch_number", self.current_epoch + 1.0)


def fit_validated_module(epochs, **trainer_options):
    def build_module(_, *sizes):
        return ValidatedModule(*sizes)

    model_class = create_model_class(
        LightningModel, build_module=build_module, trainer_options=trainer_options
    )
    walk_forward, reported = create_walk_forward(model_class, epochs=epochs, batch_size=512), []
    walk_forward.on_epoch = lambda year, epoch: reported.append(epoch)
    return walk_forward.load_fit(2014).model, reported


@pytest.mark.parametrize(
    ("options", "epochs", "expected"),
    [
        ({"check_val_every_n_epoch": 5}, 16, [96, 91, 86]),
        ({"check_val_every_n_epoch": 5}, 3, []),
        ({"val_check_interval": 0.5, "num_sanity_val_steps": 1}, 4, [100, 99, 98, 97]),
        ({"check_val_every_n_epoch": None, "val_check_interval": 6}, 9, [98, 95, 92]),
    ],
)
def test_early_stopping_follows_the_validation_schedule(options, epochs, expected):
    model, reported = fit_validated_module(epochs, **options)
    assert len(model.curves["train"]) == epochs and model.curves["validation"] == expected
    assert [epoch.metrics["validation"] for epoch in reported if "validation" in epoch.metrics] == expected
    assert set(model.weights) == {"linear.weight", "linear.bias"}


def test_logged_metrics_are_kept_and_reported():
    model, reported = fit_validated_module(4, check_val_every_n_epoch=2, callbacks=pl.Callback())
    assert model.curves["epoch_number"] == [1, 2, 3, 4] and model.curves["val_loss"] == [99, 97]
    assert [(epoch.index, epoch.metrics["train_loss"]) for epoch in reported] == list(
        enumerate(model.curves["train_loss"])
    )


def test_max_epochs_in_trainer_options_is_refused():
    with pytest.raises(FitError, match="Use the setting `epochs`"):
        fit_validated_module(4, max_epochs=9)


def test_interrupt_of_a_fit_is_raised_and_leaves_the_signal_handled():
    def interrupt_fit(year, epoch):
        raise KeyboardInterrupt

    walk_forward, handler = create_walk_forward("lstm"), signal.getsignal(signal.SIGINT)
    walk_forward.on_epoch = interrupt_fit
    with pytest.raises(KeyboardInterrupt):
        walk_forward.fit([2014])
    assert signal.getsignal(signal.SIGINT) is handler


def test_gpu_without_kernels_is_not_used(monkeypatch, capsys):
    def launch_kernel(*shape, device):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", launch_kernel)
    assert get_training_device.__wrapped__() == "cpu"
    assert "no kernel image" in capsys.readouterr().err


def create_model_class(base, **methods):
    return type("Invalid", (base,), {"__module__": __name__, **methods})


@pytest.mark.parametrize(
    ("invalid_class", "message"),
    [
        (create_model_class(Network), r"build_encoder\(input_size\) must return"),
        (
            create_model_class(Network, build_encoder=lambda _, size: nn.Linear(size, 4)),
            r"returned shape \(1, 3, 4\).*expected a tensor of shape \(1, size\)",
        ),
        (create_model_class(Network, build_encoder=lambda _, size: nn.GRU(size, 4)), "returned tuple"),
        (create_model_class(LightningModel, build_module=lambda *_: nn.Flatten()), "subclass Network"),
        (
            create_model_class(LightningModel, build_module=lambda _, size, __: LinearModule(size, 2)),
            r"forward returned \(\d+, 2\); expected",
        ),
    ],
)
def test_invalid_user_network_is_reported(invalid_class, message):
    with pytest.raises(FitError, match=message):
        predict_means(create_walk_forward(invalid_class))


@pytest.mark.parametrize("model", ["lstm", LinearModel])
def test_fit_runs_in_a_slurm_job_with_several_tasks(model, monkeypatch):
    from oilcast.models.networks.batch import _get_trainer_prototype

    expected = predict_means(create_walk_forward(model, epochs=2))
    slurm = {"NTASKS": "4", "NNODES": "1", "JOB_NAME": "sweep", "PROCID": "2", "LOCALID": "2", "NODEID": "0"}
    for name, value in slurm.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    _get_trainer_prototype.cache_clear()
    np.testing.assert_array_equal(predict_means(create_walk_forward(model, epochs=2)), expected)


def test_fit_leaves_the_global_random_state_and_thread_count_unchanged():
    state, thread_count = torch.get_rng_state(), torch.get_num_threads()
    predict_means(create_walk_forward("lstm", epochs=1))
    assert torch.equal(torch.get_rng_state(), state) and torch.get_num_threads() == thread_count


@pytest.mark.parametrize(("hidden", "heads"), [(8, 2), (7, 3)])
def test_transformer_output_depends_on_exactly_its_window(hidden, heads):
    torch.manual_seed(0)
    encoder = TransformerEncoder(2, SimpleNamespace(hidden=hidden, heads=heads, layers=1, window=4))
    inputs = torch.randn(1, 12, 2, requires_grad=True)
    encoder(inputs)[0, 5].sum().backward()  # step 8 of the sequence
    assert inputs.grad[0].abs().sum(dim=1).nonzero().flatten().tolist() == [5, 6, 7, 8]


def test_quantile_head_loss_is_the_pinball_loss_and_quantiles_do_not_cross():
    torch.manual_seed(0)
    head, target = QuantileHead(3, 1), torch.randn(50, 1)
    nn.init.normal_(head.linear.weight)
    with torch.no_grad():
        outputs = head(torch.randn(50, 3))
    quantiles = outputs[0][:, 0].numpy()
    losses = [
        mean_pinball_loss(target[:, 0], quantiles[:, index], alpha=level)
        for index, level in enumerate(QUANTILE_HEAD_LEVELS)
    ]
    assert head.compute_loss(outputs, target).mean().item() == pytest.approx(2 * np.mean(losses), rel=1e-5)
    assert np.diff(quantiles).min() > 0


def test_quantile_head_learns_a_skewed_distribution():
    distribution = stats.skewnorm(-8)
    returns = 0.01 * (distribution.rvs(4000, random_state=0) - distribution.mean())
    settings = {"head": "quantile", "target": "returns", "leads": [1], "min_gain": 0, "patience": 4}
    walk_forward = create_walk_forward("lstm", {"wti": compound_returns(returns)}, **settings)
    table = walk_forward.forecast(build_targets(walk_forward.history, "daily", [1], np.arange(3930, 3990)))
    for level in (0.05, 0.5, 0.95):
        predicted = (table[f"q{level}"] / table["last"] - 1).mean()
        assert 100 * predicted == pytest.approx(distribution.ppf(level) - distribution.mean(), abs=0.08)


def test_manual_shows_the_example_file():
    blocks = re.findall(r"```python\n(.*?)```", (EXAMPLES.parent / "networks.md").read_text(), re.S)
    examples = "".join(file.read_text() for file in EXAMPLES.glob("*.py"))
    assert len(blocks) == 3 and all(block in examples for block in blocks)


@pytest.mark.parametrize(("window", "kernel", "stride"), [(20, 3, 32), (3, 3, 4), (2, 5, 1), (6, 1, 2)])
def test_convolutional_encoder_matches_torch_convolutions(window, kernel, stride):
    torch.manual_seed(0)
    encoder = ConvolutionalEncoder(3, SimpleNamespace(hidden=4, window=window, kernel=kernel)).double()
    nn.init.normal_(encoder.places)
    sequences = torch.randn(5, window - 1 + stride, 3, dtype=torch.float64)
    filtered = encoder.filters[0](sequences.transpose(1, 2)[:, :, None])[:, :, 0]
    pooled = nn.functional.max_pool1d(filtered, encoder.pool_size, 1).relu()
    expected = nn.functional.conv1d(pooled, encoder.places[:, None], groups=4).transpose(1, 2)
    assert expected.shape == (5, stride, 4)
    torch.testing.assert_close(encoder(sequences), expected, rtol=0, atol=1e-12)
