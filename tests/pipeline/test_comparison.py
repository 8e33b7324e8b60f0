"""compare and diagnose, through the command line and the API, on a workspace made by the real stages."""

import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from known_forecasts import make_forecasts
from simulated import simulate_oil_markets
from typer.testing import CliRunner

from oilcast import api
from oilcast.backtesting.outputs import Outputs
from oilcast.cli.main import app
from oilcast.environment import create_context
from oilcast.errors import OilcastError
from oilcast.evaluation.metrics import score
from oilcast.pipeline.stages import run_stages
from oilcast.runtime.files import read_json, write_json

SERIES = simulate_oil_markets(1200, lead=0.5)  # to 2014-08-07
SAVED_FILES = (
    "leaderboard.csv",
    "metrics.json",
    "plots/skill.csv",
    "plots/calibration.csv",
    "diagnostics.json",
)
FAILING_MODEL = """
from oilcast.errors import FitError
from oilcast.models.naive import NoChange

class Failing(NoChange):
    def fit(self, *arguments):
        raise FitError("it did not converge")
"""


def run_cli(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def run_backtests(root, end_date):
    for name, series in SERIES.items():
        series[:end_date].to_csv(root / "data" / f"{name}.csv")
    context = create_context(directory=root)
    run_stages(context, ["prepare", "backtest", *context.params.models])
    run_stages(context, ["compare", "diagnose"])


def read_saved_files(root):
    return {name: (root / "outputs" / name).read_bytes() for name in SAVED_FILES}


@pytest.fixture(scope="module")
def backtested_root(tmp_path_factory):
    root = tmp_path_factory.mktemp("comparison")
    for name in ("data", ".dvc"):
        (root / name).mkdir()
    (root / "dvc.yaml").touch()
    (root / "never_fits.py").write_text(FAILING_MODEL)
    models = {"no_change": {}, "garch": {}, "linear": {}, "failing": {"class": "never_fits.Failing"}}
    write_json(root / "params.yaml", {"models": models, "backtest": {"start": "2013-01-01"}})
    run_backtests(root, "2014-08-06")
    return root


@pytest.fixture
def outputs(backtested_root, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(backtested_root, tmp_path / "copy", symlinks=True))
    return Outputs(create_context().workspace)


def test_compare_prints_verdicts_units_failures_and_the_data_age(outputs):
    text = run_cli("compare")
    assert text.count(" ahead: ") == text.count("in usd/bbl") == 6
    for phrase in (
        "linear beats garch",
        "no trading profit",
        "Too little data",
        "2014-08-06",
        "oilcast data fetch",
    ):
        assert phrase in " ".join(text.split())
    assert text.count("failing is not scored") == 2
    assert "  failing" not in text


@pytest.mark.parametrize(
    ("view", "phrase"),
    [
        ("tests", "p worse"),
        ("point", "MAPE"),
        ("direction", "AUC"),
        ("ranges", "PIT gap"),
        ("volatility", "QLIKE"),
        ("extremes", "largest moves"),
        ("years", "2014"),
        ("stress", "Most volatile"),
        ("risk", "Basel"),
    ],
)
def test_each_view_prints(outputs, view, phrase):
    assert phrase in run_cli("compare", "--market", "wti", "--sampling", "daily", "--show", view)


def test_options_select_the_scored_rows(outputs):
    command = "compare --market wti --sampling daily --horizon 5 --start 2013-03-01 --end 2013-12-31"
    rows = json.loads(run_cli(*command.split(), "--format", "json"))
    table = outputs.read_backtests("wti", rows[0]["model"]).query("sampling == 'daily' and horizon == 5")
    assert len(rows) == 3
    assert rows[0]["crps"] == pytest.approx(
        score(table[table["target"].between("2013-03-01", "2013-12-31")])["crps"]
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("compare --market wit", "Did you mean 'wti'"),
        ("compare --start 2030-01-01", "nothing to compare"),
        ("compare absent.csv", "no file"),
        ("compare --alone", "need the forecast tables"),
        ("compare --alone a.csv --model garch", "excludes --model"),
        ("diagnose --start 2030-01-01", "diagnostics need 60"),
    ],
)
def test_invalid_options_are_refused(outputs, command, message):
    with pytest.raises(OilcastError, match=message):
        run_cli(*command.split())


def test_saved_files_are_reproducible_and_cover_complete_months(backtested_root, outputs):
    shutil.rmtree(".oilcast")
    run_cli("stage", "compare", "diagnose")
    assert read_saved_files(outputs.directory.parent) == read_saved_files(backtested_root)
    board = pd.read_csv(outputs.directory / "leaderboard.csv")
    printed = pd.read_csv(io.StringIO(run_cli("compare", "--end", "2014-07-31", "--format", "csv")))
    pd.testing.assert_frame_equal(board, printed, check_dtype=False)
    skill = read_json(outputs.directory / "metrics.json")["brent"]["daily"]["linear"]["crps_skill_garch"]
    curve = pd.read_csv(outputs.directory / "plots/skill.csv").query("series == 'brent linear'")
    assert curve["skill"].iloc[-1] == pytest.approx(skill, rel=1e-4)


def test_a_new_day_is_not_scored_again_but_a_changed_backtest_is(backtested_root, outputs, monkeypatch):
    root = outputs.directory.parent
    with monkeypatch.context() as patch:
        patch.delattr("oilcast.evaluation.significance.bootstrap_means")
        patch.delattr("oilcast.evaluation.diagnostics.run_granger_tests")
        run_backtests(root, "2014-08-07")
    assert outputs.read_backtests("wti", "garch")["origin"].max() == pd.Timestamp("2014-08-07")
    assert read_saved_files(root) == read_saved_files(backtested_root)
    outputs.list_backtest_files("wti", "garch")[-1].unlink()
    run_cli("stage", "compare")
    assert read_json(outputs.directory / "metrics.json")["wti"]["daily"]["scored until"] < "2014-02"


def test_a_file_is_compared_with_the_stored_backtests_on_its_dates(outputs):
    table = outputs.read_backtests("wti", "garch").query("sampling == 'weekly' and horizon == 2")[:50]
    table.assign(actual=None).to_csv("vendor.csv", index=False)
    board = pd.read_csv(io.StringIO(run_cli("compare", "vendor.csv", "--format", "csv")), index_col="model")
    assert board["outcomes"].to_dict() == dict.fromkeys(
        ["garch", "garch (file 1)", "linear", "no_change"], 50
    )
    assert board.loc["garch (file 1)", "crps"] == pytest.approx(score(table)["crps"])
    assert "forecasts are left out" in run_cli("compare", "vendor.csv")


def test_points_from_other_origins_get_forecasts_from_those_origins(outputs):
    origins = pd.date_range("2013-01-01", "2014-05-31", freq="WOM-1THU").drop(["2013-07-04"])
    points = pd.DataFrame({"market": "wti", "sampling": "monthly", "origin": origins, "mean": 60.0})
    points["target"] = (origins.to_period("M") + 1).astype(str)
    points.to_csv("outlook.csv", index=False)
    assert "ranked by RMSE" in run_cli("compare", "outlook.csv", "--model", "garch")
    with pytest.raises(OilcastError, match="needs all 105 quantiles"):
        run_cli("compare", "outlook.csv", "--model", "garch", "--show", "risk")

    board = api.compare("outlook.csv", models=["garch"]).set_index("model")
    expected = api.backtest("wti", "garch", "monthly", [2], every_origin=True, track=False)
    expected = expected[expected["origin"].isin(origins)]
    assert board.loc["garch", "rmse"] == pytest.approx(score(expected)["rmse"])
    assert board.loc["outlook", "mae"] == pytest.approx((expected["actual"] - 60).abs().mean())
    assert board["outcomes"].tolist() == [len(origins)] * 3


def test_files_and_a_data_directory_need_no_workspace(backtested_root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_forecasts("garch", scale=2).to_csv("a.csv", index=False)
    make_forecasts("Desk view").to_parquet("b.parquet")
    assert "Desk view beats garch" in run_cli("compare", "a.csv", "b.parquet")
    make_forecasts("other", seed=1).to_csv("c.csv", index=False)
    with pytest.raises(OilcastError, match=r"c\.csv, row \d: its last"):
        run_cli("compare", "a.csv", "c.csv")
    options = ("diagnose", "--data", backtested_root / "data")
    assert "wti leads the return" in run_cli(*options, "--market", "brent")
    diagnostics = json.loads(run_cli(*options, "--end", "2014-07-31", "--format", "json"))
    assert diagnostics == read_json(backtested_root / "outputs" / "diagnostics.json")


def test_the_api_takes_pandas_objects_and_model_classes_without_a_workspace():
    class Rising(api.Model):
        uses_features = False

        def fit(self, history, steps):
            pass

        def predict(self, history, origins, steps):
            return api.Steps(mean=np.full(len(origins), 0.01))

    prices = SERIES["wti"]["2013"]
    points = pd.DataFrame(
        {"origin": prices.index[:-1], "target": prices.index[1:], "mean": prices.to_numpy()[1:] + 0.01}
    )
    board = api.compare(
        points.assign(market="wti", sampling="daily", model="oracle"), data=SERIES, models=[Rising]
    )
    assert board.loc[0, ["model", "rmse", "outcomes"]].tolist() == [
        "oracle",
        pytest.approx(0.01),
        len(points),
    ]
    biases = board.set_index(board["model"].str.lower())["bias"]
    assert biases["rising"] - biases["no_change"] == pytest.approx(0.01 * prices.mean(), rel=0.1)
    granger = api.diagnose("brent", data=SERIES)["brent"]["granger"]
    assert granger.query("driver == 'wti' and leader == 'driver' and of == 'return'")["p"].max() < 1e-6
