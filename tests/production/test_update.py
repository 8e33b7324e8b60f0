import datetime as dt
import json
import shutil
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest
from typer.testing import CliRunner
from workspaces import SERIES, open_registry, run_command, set_params, skip_verification, write_data

from oilcast import api
from oilcast.cli.main import app
from oilcast.environment import create_context
from oilcast.errors import OilcastError
from oilcast.runtime.files import hash_path
from oilcast.services import update

# Runs `oilcast update`, and kills it just before it replaces the file named by the argument.
KILLED_UPDATE = """
import os, signal, sys
from oilcast import api

def kill_before_replace(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill_before_replace)
api.update(fetch=False)
"""
# Runs `oilcast update`, and prints a line when it finds the lock taken. Before it replaces the ledger file,
# it prints a line and waits for the end of its standard input.
PAUSED_UPDATE = """
import os, sys
from oilcast import api

attempt_count = 0

def report_event(event, arguments):
    global attempt_count
    if event == "open" and str(arguments[0]).endswith("update.lock"):
        attempt_count += 1
        if attempt_count == 20:
            print("blocked", flush=True)
    if event == "os.rename" and str(arguments[1]).endswith("ledger/brent-2015.csv"):
        print("paused", flush=True)
        sys.stdin.read()

sys.addaudithook(report_event)
print(api.update(fetch=False).ledger_line_count)
"""


class RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.server.files.get(self.path, "").encode()
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.server.payloads.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(self.server.webhook_status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(workspace_root, monkeypatch):
    """A loopback server that is the webhook and the only source of data."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("oilcast.data.sources.fetch.DEFAULT_URLS", {})
    with ThreadingHTTPServer(("127.0.0.1", 0), RequestHandler) as server:
        server.files, server.payloads, server.webhook_status = {}, [], 204
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("OILCAST_WEBHOOK", f"{url}/hooks/s3cr3t")
        addresses = {name: f"{url}/{name}" for name in SERIES}
        set_params(
            workspace_root,
            fetch={"addresses": addresses, "retries": 0},
            monitor={"webhook": "$OILCAST_WEBHOOK"},
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def run_update(today, fetch=False):
    now = dt.datetime.fromisoformat(f"{today}T22:00").astimezone()
    return update.run_update(replace(create_context(), now=now), fetch)


def list_alarms(result):
    return result.checks.loc[result.checks["alarm"], ["market", "check"]].to_numpy().tolist()


def read_ledger_origins(directory):
    ledger = pd.concat(map(pd.read_csv, sorted(directory.glob("ledger/*.csv"))))
    return ledger.loc[ledger["horizon"] == 1, "origin"].tolist()


def test_update_fetches_forecasts_and_reports_once(workspace_root, server):
    server.files = {
        f"/{name}": values[:"2015-11-23"].to_csv(float_format="%.4f") for name, values in SERIES.items()
    }
    open_registry(workspace_root).list_active_champions()  # rewrites the paths of the copied store
    revision = hash_path(workspace_root / "mlruns" / "mlflow.db")
    results = [run_update("2015-11-23", fetch=True) for _ in range(2)]
    assert [(result.ledger_line_count, result.refits, list_alarms(result)) for result in results] == [
        (4, [], []),
        (0, [], []),
    ]
    assert read_ledger_origins(workspace_root) == ["2015-11-20", "2015-11-23"]
    assert set(pd.read_csv(workspace_root / "outputs" / "forecast.csv")["origin"]) == {"2015-11-23"}
    assert "2015-11-23" in results[0].report.read_text()
    assert (hash_path(workspace_root / "mlruns" / "mlflow.db"), server.payloads) == (revision, [])


def test_failed_fetch_still_forecasts_and_notifies_once(workspace_root, server):
    server.files = {
        f"/{name}": SERIES[name][:"2015-11-23"].to_csv(float_format="%.4f") for name in ("brent", "wti")
    }
    result = run_update("2015-11-23", fetch=True)
    assert (list_alarms(result), result.ledger_line_count) == ([["ovx", "fetch"]], 4)
    assert result.report.exists() and "calibration" in set(result.checks["check"])
    run_update("2015-11-23", fetch=True)
    (payload,) = server.payloads
    assert "ovx fetch: the download failed" in payload["text"] and "404" in payload["alarms"][0]["detail"]


def test_book_is_recorded_and_a_breached_limit_reaches_the_webhook(workspace_root, server):
    (workspace_root / "positions.csv").write_text("name,market,instrument,quantity\ntank,brent,spot,1000\n")
    set_params(workspace_root, book={"limits": {"delta": {"brent": 500}}})
    results = [run_update("2015-11-20") for _ in range(2)]
    assert [len(result.books) for result in results] == [1, 0]
    assert list_alarms(results[0]) == [["positions.csv", "delta limit brent"]]
    (payload,) = server.payloads
    assert "1,000 bbl, against a limit of 500 bbl" in payload["text"]
    assert "delta limit brent" in set(api.monitor().query("alarm")["check"])


def test_failed_webhook_is_an_alarm_without_its_url_and_is_retried(workspace_root, server):
    server.webhook_status = 500
    result = CliRunner().invoke(app, ["update", "--no-fetch"])
    assert (result.exit_code, "HTTP status 500" in result.output, "s3cr3t" in result.output) == (
        3,
        True,
        False,
    )
    server.webhook_status = 200
    assert "HTTP status" not in CliRunner().invoke(app, ["update", "--no-fetch"]).output
    assert len(server.payloads) == 2


def test_unexpected_error_in_a_step_is_an_alarm_without_its_password(workspace_root, monkeypatch):
    def raise_error(context):
        raise RuntimeError("no route to postgresql://analyst:s3cr3t@db/mlflow\nsecond line")

    monkeypatch.setattr(update, "refit_champions", raise_error)
    write_data(workspace_root, until="2015-11-23")
    result = run_update("2015-11-23")
    assert (list_alarms(result), result.ledger_line_count) == ([["all", "refit"]], 4)
    assert (
        result.checks["detail"][0] == "the step failed: RuntimeError: no route to postgresql://***@db/mlflow"
    )


def test_invalid_data_issues_nothing_and_notifies(workspace_root, server):
    hashes = [hash_path(workspace_root / name) for name in ("ledger", "outputs")]
    with (workspace_root / "data" / "brent.csv").open("a") as file:
        file.write("2015-11-23,4016.05\n")
    with pytest.raises(OilcastError, match=r"4016\.05"):
        run_update("2015-11-23")
    assert [hash_path(workspace_root / name) for name in ("ledger", "outputs")] == hashes
    assert "no forecast was issued" in server.payloads[0]["text"]


def test_new_market_without_a_champion_is_named(workspace_root, capsys):
    (SERIES["wti"][:"2015-11-20"] / 42).to_csv(workspace_root / "data" / "jet.csv")
    assert set(run_update("2015-11-20").forecast["market"]) == {"brent"}
    assert "jet has no champion, so it is not forecast. Run `dvc repro`." in capsys.readouterr().err


def test_challenger_is_recorded_in_shadow_and_its_failure_raises_no_alarm(workspace_root, capsys):
    write_data(workspace_root, until="2015-11-23")
    run_update("2015-11-23")
    shadow = pd.read_csv(workspace_root / "ledger" / "challenger" / "brent-2015.csv").query("horizon == 1")
    assert shadow[["origin", "model"]].to_numpy().tolist() == [
        ["2015-11-20", "no_change"],
        ["2015-11-23", "no_change"],
    ]
    assert set(pd.read_csv(workspace_root / "ledger" / "brent-2015.csv")["model"]) == {"garch"}

    registry = open_registry(workspace_root)
    shutil.rmtree(registry.get_model_directory(registry.get_version("oilcast-brent-daily", 2)))
    write_data(workspace_root, until="2015-11-24")
    result = run_update("2015-11-24")
    assert (list_alarms(result), result.ledger_line_count) == ([], 4)
    assert "the challenger no_change is not recorded" in capsys.readouterr().err


def test_earlier_data_is_an_alarm_and_is_not_recorded(workspace_root):
    write_data(workspace_root, until="2015-11-19")
    assert ["all", "ledger"] in list_alarms(run_update("2015-11-20"))
    assert read_ledger_origins(workspace_root) == ["2015-11-20"]


def test_champion_is_refitted_once_in_january(workspace_root):
    results = {}
    for date in ("2015-12-31", "2016-01-04", "2016-01-05"):
        write_data(workspace_root, until=date)
        with skip_verification():
            results[date] = run_update(date)
    assert [len(result.refits) for result in results.values()] == [0, 1, 0]
    fits = [result.forecast.iloc[0]["fitted_until"] for result in results.values()]
    assert fits == ["2014-12-31", "2015-12-31", "2015-12-31"]
    assert read_ledger_origins(workspace_root) == ["2015-11-20", *results]


def test_ordinary_day_imports_no_large_library(workspace_root):
    run_update("2015-11-20")  # the fixture has no cached leaderboard or report yet
    write_data(workspace_root, until="2015-11-23")
    script = "import sys; from oilcast import api; api.update(fetch=False); print(*sys.modules)"
    modules = set(run_command(workspace_root, sys.executable, "-c", script).stdout.split())
    large_libraries = {"mlflow", "torch", "dvc", "great_expectations", "ray", "statsmodels", "arch"}
    assert sorted(large_libraries & modules) == []


def test_killed_runs_record_the_forecast_once(workspace_root):
    write_data(workspace_root, until="2015-11-23")
    for file_name in ("brent-2015.csv", "forecast.csv"):
        run_command(workspace_root, sys.executable, "-c", KILLED_UPDATE, file_name, status=-signal.SIGKILL)
    assert run_update("2015-11-23").ledger_line_count == 0
    assert read_ledger_origins(workspace_root) == ["2015-11-20", "2015-11-23"]
    assert set(pd.read_csv(workspace_root / "outputs" / "forecast.csv")["origin"]) == {"2015-11-23"}
    assert {path.name for path in workspace_root.glob("ledger/**/*.*")} == {"brent-2015.csv"}


def test_overlapping_runs_record_the_forecast_once(workspace_root):
    write_data(workspace_root, until="2015-11-23")
    command = [sys.executable, "-c", PAUSED_UPDATE]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as first:
        assert first.stdout.readline() == "paused\n"
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as second:
            event = second.stdout.readline()
            first.stdin.close()
            assert (event, first.stdout.read(), second.stdout.read()) == ("blocked\n", "4\n", "0\n")
    assert read_ledger_origins(workspace_root) == ["2015-11-20", "2015-11-23"]
