"""The pipeline as DVC runs it."""

import json
import os
import re
import shutil
import subprocess

import pandas as pd
import pytest
from workspaces import make_workspace, open_registry, run_command, set_models, write_data

from oilcast.runtime.files import hash_path

PARAMS = {
    "models": {"no_change": {}, "garch": {}, "ridge": {"trials": 3}},
    "backtest": {"start": "2015-01-01", "samplings": ["daily", "weekly"]},
    "tune": {"folds": 2},
}
RESULTS = ("backtests", "tune", "leaderboard.csv", "diagnostics.json", "forecast.csv")
# Kills the process group once in each stage, just before a file is replaced, and once in a registration.
KILL_HOOK = """
import os, signal, sys

def kill_once(event, arguments):
    is_replacing = event == "os.rename" and str(arguments[0]).endswith(".tmp")
    is_registering = event in ("shutil.copyfile", "os.link") and "/models/m-" in str(arguments[1])
    stage = os.environ.get("DVC_STAGE")
    if stage and (is_replacing or is_registering) and sys.argv[0].endswith("oilcast"):
        marker = os.path.join(os.environ["MARKER_DIRECTORY"], stage + "-registering" * is_registering)
        if not os.path.exists(marker):
            open(marker, "w").close()
            os.killpg(0, signal.SIGKILL)

sys.addaudithook(kill_once)
"""


def run_repro(directory):
    """Return the stages that ran, other than those that always run."""
    stdout = run_command(directory, "dvc", "repro").stdout
    return set(re.findall(r"Running stage '(.+)':", stdout)) - {"fingerprint", "promote"}


def list_inodes(directory, pattern):
    return {path: path.stat().st_ino for path in directory.glob(pattern)}


def hash_results(directory):
    return {name: hash_path(directory / "outputs" / name) for name in RESULTS}


def count_versions(directory):
    return len(open_registry(directory).store.client.search_model_versions())


@pytest.fixture(scope="module")
def finished_workspace(tmp_path_factory):
    directory = make_workspace(tmp_path_factory.mktemp("dvc") / "mon pétrole", with_database=False, **PARAMS)
    strace = ["strace", "-f", "--seccomp-bpf", "-o", "../trace", "-e", "trace=connect,bind,sendto"]
    can_trace = shutil.which("strace") and not subprocess.run([*strace, "true"], cwd=directory).returncode
    # Libraries disable their telemetry when they see these variables.
    environment = {name: value for name, value in os.environ.items() if name != "CI" and "PYTEST" not in name}
    result = run_command(directory, *(strace if can_trace else []), "dvc", "repro", env=environment)
    assert "Warning" not in result.stderr
    sweeps = json.loads((directory / "outputs" / "tune" / "ridge.json").read_text())
    assert len(sweeps["brent"]["trials"]) == 3
    run_command(directory, "git", "config", "user.name", "A")
    run_command(directory, "git", "config", "user.email", "a@localhost")
    run_command(directory, "git", "add", "-A")
    run_command(directory, "git", "commit", "-m", "First results")
    return directory


@pytest.fixture
def directory(finished_workspace, tmp_path):
    return shutil.copytree(finished_workspace, tmp_path / "copy", symlinks=True)


def test_pipeline_connects_only_to_loopback(finished_workspace):
    if not (trace := finished_workspace.parent / "trace").exists() or not trace.stat().st_size:
        pytest.skip("requires strace")
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace.read_text()))
    assert "127.0.0.1" in addresses or "::ffff:127.0.0.1" in addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_large_outputs_are_not_copied_to_the_dvc_cache(finished_workspace):
    cached_prefixes = {path.read_bytes()[:4] for path in finished_workspace.glob(".dvc/cache/files/md5/*/*")}
    assert cached_prefixes and not cached_prefixes & {b"PAR1", b"<!do", b"<!DO"}


def test_trial_tables_are_stored_once(finished_workspace):
    tables = list(finished_workspace.glob("mlruns/**/folds.parquet"))
    assert len(tables) == 3
    for table in tables:
        entries = finished_workspace.glob(".oilcast/cache/*")
        (entry,) = [file for file in entries if file.read_bytes().endswith(table.read_bytes())]
        assert entry.samefile(table)


def test_new_day_causes_no_search_fit_or_mlflow_write(directory):
    assert run_repro(directory) == set()
    assert run_command(directory, "git", "status", "--porcelain").stdout == ""
    past_tables = list_inodes(directory, "outputs/backtests/*/*-2014.parquet")
    revision = hash_path(directory / "mlruns" / "mlflow.db")
    write_data(directory, until="2015-11-23")
    assert run_repro(directory) == {"features", "backtest", "compare", "forecast"}
    assert past_tables and list_inodes(directory, "outputs/backtests/*/*-2014.parquet") == past_tables
    assert hash_path(directory / "mlruns" / "mlflow.db") == revision
    assert pd.read_csv(directory / "ledger" / "brent-2015.csv")["origin"].iloc[-1] == "2015-11-23"


def test_changed_settings_recompute_only_that_model(directory):
    tables = list_inodes(directory, "outputs/backtests/*/*.parquet")
    set_models(directory, **PARAMS["models"] | {"garch": {"settings": {"mean": "zero"}}})
    assert run_repro(directory) == {"tune", "backtest", "compare", "forecast"}
    assert {path.parent.name for path, inode in tables.items() if path.stat().st_ino != inode} == {"garch"}
    assert "garch" in run_command(directory, "dvc", "metrics", "diff").stdout
    assert run_command(directory, "dvc", "plots", "show").stdout.strip().endswith("index.html")


def test_experiment_is_tracked_and_changes_neither_champion_nor_ledger(directory):
    champion = open_registry(directory).list_models()["oilcast-brent-daily"].champion
    shutil.rmtree(directory / "ledger")  # so that the experiment's forecast would be a new entry
    override = "+models.garch.settings.distribution=normal"
    run_command(directory, "dvc", "exp", "run", "--temp", "--name", "normal", "-S", override)
    registry = open_registry(directory)
    experiment_id = registry.store.get_experiment_id("brent")
    runs = registry.store.client.search_runs([experiment_id], "tags.dvc_experiment = 'normal'")
    assert [run.data.params["distribution"] for run in runs] == ["normal"]
    assert registry.list_models()["oilcast-brent-daily"].champion.number == champion.number
    assert not (directory / "ledger").exists()


def test_run_killed_in_each_stage_gives_the_same_results(finished_workspace, tmp_path):
    directory = make_workspace(tmp_path / "killed", **PARAMS)
    shutil.copytree(finished_workspace / ".oilcast" / "cache", directory / ".oilcast" / "cache")  # skips Ray
    (tmp_path / "sitecustomize.py").write_text(KILL_HOOK)
    (marker_directory := tmp_path / "markers").mkdir()
    python_path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": python_path, "MARKER_DIRECTORY": str(marker_directory)}
    options = {"cwd": directory, "env": environment, "start_new_session": True, "capture_output": True}
    while (result := subprocess.run(["dvc", "repro"], **options)).returncode:
        assert result.returncode == -9, result.stderr.decode()
    expected_markers = "fingerprint features tune backtest compare promote promote-registering forecast"
    assert {path.name for path in marker_directory.iterdir()} == set(expected_markers.split())
    assert hash_results(directory) == hash_results(finished_workspace)
    assert hash_path(directory / "data") == hash_path(finished_workspace / "data")
    assert len(pd.read_csv(directory / "ledger" / "brent-2015.csv")) == 8
    client = open_registry(directory).store.client
    runs = client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert count_versions(directory) == count_versions(finished_workspace)
