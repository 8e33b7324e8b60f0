"""After a fault there is a clear error or a recovery, and the data, ledger and champion are intact."""

import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys

import pandas as pd
import pytest
from workspaces import (
    open_registry,
    run_command,
    run_stages,
    set_models,
    skip_verification,
    start_server,
    write_data,
)

from oilcast import api
from oilcast.environment import create_context
from oilcast.errors import OilcastError
from oilcast.pipeline import stages
from oilcast.runtime.files import hash_path
from oilcast.tracking import registration

NAME = "oilcast-brent-daily"
# Loads the libraries, reports that it is ready, and runs a stage for each line of input.
STAGE_RUNNER = """
import sys, mlflow, oilcast.pipeline.production
from oilcast.environment import create_context
from oilcast.pipeline.stages import run_stages
print("ready", flush=True)
for line in sys.stdin:
    run_stages(create_context(), line.split())
    print("ready", flush=True)
"""


def get_artifact_directory(root):
    registry = open_registry(root)
    return registry.get_model_directory(registry.list_models()[NAME].champion) / "artifacts" / "bundle"


def run_backtest_stages():
    stages.run_stages(create_context(), ["prepare", "backtest"])


def test_damaged_model_is_refused_and_then_registered_again(workspace_root):
    expected = api.forecast()
    for name in ("state.npz", "oilcast.json"):
        file = get_artifact_directory(workspace_root) / name
        file.write_bytes(file.read_bytes().replace(b"0", b"3"))
        with pytest.raises(OilcastError, match=f"{name} is corrupt"):
            api.forecast()
    with skip_verification():
        api.promote()
    pd.testing.assert_frame_equal(api.forecast().drop(columns="version"), expected.drop(columns="version"))


def test_rollback_to_a_damaged_version_is_refused(workspace_root):
    (get_artifact_directory(workspace_root) / "state.npz").unlink()
    with skip_verification():
        api.promote(model="no_change", force="A trial")  # registers garch again, as version 3
    registry = open_registry(workspace_root)
    shutil.rmtree(registry.get_model_directory(registry.get_version(NAME, 3)))
    with pytest.raises(OilcastError, match=r"version 3 are corrupt.*--model garch --force"):
        api.rollback()
    assert registry.list_models()[NAME].champion.model == "no_change"


def test_model_of_an_unknown_format_is_refused_and_not_replaced(workspace_root):
    manifest = get_artifact_directory(workspace_root) / "oilcast.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    for function in (api.forecast, api.promote):
        with pytest.raises(OilcastError, match=r"format 99.*Upgrade oilcast"):
            function()
    assert get_artifact_directory(workspace_root) == manifest.parent


def test_full_disk_loses_nothing(workspace_root):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    write_data(workspace_root, until="2016-01-15")
    champions = open_registry(workspace_root).list_champions()  # relocating the copy is a write too
    hashes = [hash_path(workspace_root / name) for name in ("data", "ledger")]
    run_backtest_stages()
    forecast_error, promotion_error = (
        run_command(workspace_root, "oilcast", *command, status=1, preexec_fn=limit_file_size).stderr
        for command in (["stage", "forecast"], ["promote"])
    )
    assert re.search(r"Cannot write \S.*/brent-2016\.csv: .*Free disk space", forecast_error)
    assert "disk" in promotion_error
    assert [hash_path(workspace_root / name) for name in ("data", "ledger")] == hashes
    assert not list(workspace_root.rglob("*.tmp"))
    assert open_registry(workspace_root).list_champions() == champions
    assert run_stages(workspace_root)[NAME]["fitted_until"] == "2015-12-31"


def test_interrupted_promotion_is_completed_by_a_rerun(workspace_root, monkeypatch):
    def raise_interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(registration, "set_alias", raise_interrupt)
        api.promote(model="no_change", force="A trial")
    api.promote(model="no_change", force="A trial")
    assert "garch (version 1) is champion" in api.rollback()
    with pytest.raises(OilcastError, match="no champion before garch"):
        api.rollback()


def test_concurrent_runs_register_and_issue_once(workspace_root):
    set_models(workspace_root, hist_mean={})
    write_data(workspace_root, until="2015-11-23")
    run_backtest_stages()
    ledger_file = workspace_root / "ledger" / "brent-2015.csv"
    row_count = len(pd.read_csv(ledger_file))
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with (
        subprocess.Popen([sys.executable, "-c", STAGE_RUNNER], **options) as first,
        subprocess.Popen([sys.executable, "-c", STAGE_RUNNER], **options) as second,
    ):
        # Both processes finish one step before either starts the next, so each stage starts twice at once.
        for stage in ("promote", "forecast", ""):
            assert [process.stdout.readline() for process in (first, second)] == ["ready\n"] * 2
            for process in (first, second):
                process.stdin.write(stage and f"{stage}\n")
    store = open_registry(workspace_root).store
    assert len(store.client.search_runs([store.get_experiment_id("brent")])) == 3
    versions = open_registry(workspace_root).list_versions(NAME)
    assert len({version.fit_key for version in versions}) == len(versions)
    assert (
        sum(len(version.events) for version in versions) == 3
    )  # the first incumbent, and two runs of the gate
    assert len(pd.read_csv(ledger_file)) == 2 * row_count


def test_unreachable_tracking_server_is_reported_without_its_password(workspace_root, tmp_path):
    open_registry(workspace_root).list_champions()  # relocates the copy
    shutil.copy(workspace_root / "mlruns" / "mlflow.db", tmp_path / "team.db")
    options = [
        "--backend-store-uri",
        f"sqlite:///{tmp_path}/team.db",
        "--workers",
        "1",
        "--host",
        "127.0.0.1",
    ]
    environment = os.environ | {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }
    with start_server(
        tmp_path, sys.executable, "-m", "mlflow", "server", *options, env=environment
    ) as client:
        uri = f"http://analyst:s3cr3t@127.0.0.1:{client.base_url.port}"
        environment |= {"MLFLOW_TRACKING_URI": uri, "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}
        assert "garch" in run_command(workspace_root, "oilcast", "forecast", env=environment).stdout
    ledger_hash = hash_path(workspace_root / "ledger")
    result = run_command(workspace_root, "oilcast", "stage", "promote", "forecast", env=environment, status=1)
    assert "The MLflow store failed" in result.stderr
    assert "s3cr3t" not in result.stderr + result.stdout
    assert hash_path(workspace_root / "ledger") == ledger_hash
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"s3cr3t" in file.read_bytes()]
