"""Cached fits of a user's model that reads a data file."""

import datetime as dt

import numpy as np
import pytest
from simulated import make_walk_forward, simulate_oil_markets, with_model

from oilcast.forecasting.cache import Cache
from oilcast.runtime import user_code
from oilcast.runtime.files import hash_path

SOURCE = """
from pathlib import Path

import numpy as np

from oilcast.api import Model, Steps


class Drift(Model):
    uses_features = False

    def fit(self, history, steps):
        self.drift = float(np.loadtxt(Path(__file__).with_name("drift.txt")))
        (checkpoint := Path(CHECKPOINT)).write_text("weights")
        checkpoint.read_text()

    def predict(self, history, origins, steps):
        return Steps(np.full(len(origins), self.drift), history.volatility[origins])
"""


def write_model(file, directory):
    file.parent.mkdir(exist_ok=True)
    file.write_text(SOURCE.replace("CHECKPOINT", repr(str(directory / "checkpoint.txt"))))


def compute_mean_return(import_path, cache):
    params = with_model("drift", import_path)
    walk = make_walk_forward("drift", simulate_oil_markets(1500), params=params, cache=cache)
    table = walk.backtest(["daily"], [1], start=dt.date(walk.history.frame.index[-1].year, 1, 1))
    return np.median(table["mean"] / table["last"] - 1)


@pytest.mark.parametrize("max_rehashed_bytes", [user_code.MAX_REHASHED_BYTES, 0])
def test_edited_data_file_of_a_package_refits(max_rehashed_bytes, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(user_code, "MAX_REHASHED_BYTES", max_rehashed_bytes)
    monkeypatch.syspath_prepend(tmp_path)
    package, cache = tmp_path / f"drift_package_{max_rehashed_bytes}", Cache(tmp_path / "cache")
    write_model(package / "__init__.py", tmp_path)
    for drift in (0.001, -0.002):
        (package / "drift.txt").write_text(str(drift))
        assert compute_mean_return(f"{package.name}.Drift", cache) == pytest.approx(drift, abs=1e-4)
    assert "not hashed" not in capsys.readouterr().err


def test_file_beside_a_module_is_reported_once(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(tmp_path)
    write_model(tmp_path / "drift_module.py", tmp_path)
    (tmp_path / "drift.txt").write_text("0.001")
    for _ in range(2):
        compute_mean_return("drift_module.Drift", Cache())
    (warning,) = capsys.readouterr().err.splitlines()
    assert warning.startswith("Warning: drift_module.py reads drift.txt, which is not hashed")


def test_package_without_data_files_keeps_the_hash_that_versions_store(tmp_path):
    for name in ("__init__.py", "layers/dense.py", "__pycache__/x.pyc", ".git/index", ".DS_Store"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    assert user_code.hash_user_files(tmp_path) == hash_path(tmp_path, "*.py")
