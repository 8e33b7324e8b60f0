"""`oilcast tune` and `api.tune`."""

import json
import re
import shutil
import signal
import socket
import subprocess
import sys

import psutil
import pytest
from ruamel.yaml import YAML
from simulated import simulate_oil_markets
from typer.testing import CliRunner
from workspaces import REPOSITORY, init_workspace, make_workspace, run_command, set_params

from oilcast import api
from oilcast.cli.main import app
from oilcast.environment import create_context
from oilcast.errors import OilcastError
from oilcast.pipeline.stages import run_stages
from oilcast.pipeline.tune import save_sweeps
from oilcast.tracking.runs.backtests import load_run_table
from oilcast.tracking.runs.sweeps import publish_sweep
from oilcast.tracking.store import Store

SLOW_MODEL = """
import time
from oilcast.models.naive import HistoricalMean

class Slow(HistoricalMean):
    class Settings(HistoricalMean.Settings):
        shrinkage: float = 1.0
        delay: float = 0.0

    space = {"shrinkage": {"low": 0.0, "high": 20.0}}

    def fit(self, history, steps):
        time.sleep(self.settings.delay)
        super().fit(history, steps)

    def predict(self, history, origins, steps):
        steps = super().predict(history, origins, steps)
        return type(steps)(steps.mean * 20 * (self.settings.shrinkage - 10), history.volatility[origins])
"""
NOTEBOOK = """
import sys
import numpy as np, pandas as pd
from oilcast import api

class Constant(api.Model):
    class Settings(api.Settings):
        drift: float = 0.01

    space = {"drift": [-0.01, 0.0, 0.01]}

    def fit(self, history, steps):
        assert sys.executable == PYTHON, sys.executable

    def predict(self, history, origins, steps):
        return api.Steps(np.full(len(origins), self.settings.drift), history.volatility[origins], SHAPE)

PYTHON, SHAPE = sys.executable, np.linspace(-1.7, 1.7, len(api.LEVELS))
returns = np.random.default_rng(0).normal(0, 0.01, 4200)
prices = pd.DataFrame({"wti": 60 * np.cumprod(1 + returns)}, pd.bdate_range("2005-01-03", periods=4200))
(sweep,) = api.tune(Constant, data=prices, sampler="grid", folds=1, parallel=1, cpus=0.5)
print(sweep["best"], [trial["error"] for trial in sweep.trials])
"""


def run_oilcast(directory, *arguments):
    """Return standard output, standard error, and the names of the imported packages."""
    command = [sys.executable, "-X", "importtime", shutil.which("oilcast"), *arguments]
    result = run_command(directory, *command, timeout=300)
    packages = set(re.findall(r"\| +(\w+)\n", result.stderr))
    return result.stdout, re.sub(r"import time:.*\n", "", result.stderr), packages


def list_runs(store):
    return store.client.search_runs([store.get_experiment_id("wti-sweeps")])


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    series = simulate_oil_markets(1700)
    directory = make_workspace(
        tmp_path_factory.mktemp("workspace"),
        {"wti": series["wti"], "brent": series["brent"]["2013":]},
        until="2016-12-31",
        backtest={"start": "2016-01-01"},
        tune={"folds": 1, "sampler": "tpe"},
    )
    slow = {"class": "slow_model.Slow", "trials": 9, "settings": {"delay": 0.3}}
    set_params(
        directory,
        series={"wti": {"role": "market"}, "brent": {"role": "market"}},
        models={"no_change": {}, "garch": {}, "slow": slow},
    )
    (directory / "slow_model.py").write_text(SLOW_MODEL)
    return directory


def test_sweep_resumes_after_an_interrupt_and_is_published_to_a_new_store(workspace, tmp_path):
    context = create_context(directory=workspace)
    command = ["oilcast", "tune", "--cpus", "0.9"]  # a resource request selects Ray
    with subprocess.Popen(command, cwd=workspace, stderr=subprocess.PIPE, text=True) as process:
        first_log = "".join(process.stderr.readline() for _ in range(3))
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        first_log += process.communicate(timeout=120)[1]
    assert process.returncode == 130 and "Traceback" not in first_log, first_log
    alive = [child for child in psutil.wait_procs(children, timeout=10)[1] if child.status() != "zombie"]
    assert len(children) > 3 and alive == []
    store = Store(context.workspace)
    assert {run.info.status for run in list_runs(store)} == {"FINISHED", "KILLED"}

    output, second_log, packages = run_oilcast(workspace, "tune")
    assert "ray" not in packages
    assert sorted(re.findall(r"trial (\d+), CRPS", first_log + second_log)) == list("012345678")
    cached_output, cached_log, packages = run_oilcast(workspace, "tune")
    assert cached_output == output and "trial" not in cached_log and not packages & {"ray", "torch", "mlflow"}

    run_stages(context, ["prepare"])
    save_sweeps(context)
    saved = json.loads((workspace / "outputs" / "tune" / "slow.json").read_text())
    sweep, untuned = (api.Sweep.from_dict(saved[market]) for market in ("wti", "brent"))
    assert sweep.is_tuned and not untuned.is_tuned and "Add older prices" in untuned.reason
    best = min(sweep.trials, key=lambda trial: trial["loss"])
    suggested_params = YAML(typ="safe").load(output.partition("`dvc repro`:")[2])
    assert suggested_params == {"settings": {"delay": 0.3, **best["settings"]}, "trials": 0}
    assert (sweep.best, sweep.best_trial) == (best["settings"], best["number"])

    run_ids = {run.info.run_id for run in list_runs(store)}
    publish_sweep(store, sweep)
    assert {run.info.run_id for run in list_runs(store)} == run_ids and len(run_ids) == 10
    (parent,) = [run for run in list_runs(store) if run.data.tags["kind"] == "sweep"]
    assert {file.path for file in store.client.list_artifacts(parent.info.run_id)} == {
        "sweep.json",
        "plots.html",
    }

    shutil.copytree(context.workspace.cache, init_workspace(tmp_path) / ".oilcast" / "cache")
    publish_sweep(store := Store(create_context(directory=tmp_path).workspace), sweep)
    runs = {run.info.run_id: run for run in list_runs(store)}
    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    assert not any("error" in run.data.tags for run in runs.values())
    parent = runs.pop(next(run_id for run_id, run in runs.items() if run.data.tags["kind"] == "sweep"))
    assert {run.data.tags["mlflow.parentRunId"] for run in runs.values()} == {parent.info.run_id}
    assert {(float(run.data.params["shrinkage"]), run.data.metrics["crps"]) for run in runs.values()} == {
        (trial["settings"]["shrinkage"], trial["loss"]) for trial in sweep.trials
    }
    best_run = runs[parent.data.tags["best_run_id"]]
    assert parent.data.tags["best_trial"] == best_run.data.tags["trial"] == str(best["number"])
    assert parent.data.tags["mlflow.note.content"].startswith(f"The best is trial {best['number']},")
    assert parent.data.metrics["best_crps"] == best["loss"]
    table = load_run_table(store, best_run.info.run_id)
    assert api.crps(table).mean() == pytest.approx(best["loss"], rel=1e-5)


def test_notebook_class_is_tuned_on_a_data_frame_under_uv_run_with_a_space_in_the_path(tmp_path):
    (tmp_path / "mon env").symlink_to(sys.prefix)
    (tmp_path / "notebook.py").write_text(NOTEBOOK)
    uv = shutil.which("uv") or shutil.which(REPOSITORY / ".uv" / "bin" / "uv")
    launcher = [uv, "run", "--offline", "--no-project", "--python", sys.executable] if uv else []
    result = run_command(
        tmp_path, *launcher, tmp_path / "mon env" / "bin" / "python", "notebook.py", timeout=240
    )
    assert result.stdout.strip() == "{'drift': 0.0} [None, None, None]"
    assert {path.name for path in tmp_path.iterdir()} == {"mon env", "notebook.py"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--model ridg", "Did you mean 'ridge'"),
        ("--market wit", "Did you mean 'wti'"),
        ("--market brent", "Add older prices"),
        ("--sampler bayes", "'gp', 'tpe'"),
        ("--trials 5000", "trials=5000 is out of range; expected 1 to 1000"),
        ("--trials 20 --address ray://127.0.0.1:{port}", "HOST:PORT"),
        ("--trials 20 --address 127.0.0.1:{port}", "No Ray cluster responds"),
    ],
)
def test_invalid_option_is_reported(workspace, arguments, message, monkeypatch):
    monkeypatch.chdir(workspace)
    with socket.socket() as unlistened:
        unlistened.bind(("127.0.0.1", 0))
        result = CliRunner().invoke(
            app, ["tune", *arguments.format(port=unlistened.getsockname()[1]).split()]
        )
    assert isinstance(result.exception, OilcastError) and message in result.stderr + str(result.exception)
