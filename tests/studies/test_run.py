"""Each study from its shipped protocol to its output files, on simulated prices."""

import shutil
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
from statsmodels.tsa.stattools import grangercausalitytests
from workspaces import REPOSITORY, init_workspace, run_command, write_data

from oilcast.api import run_study
from oilcast.environment import create_context
from oilcast.errors import OilcastError
from oilcast.params import read_yaml
from oilcast.tracking.store import Store

INDEX_COLUMNS = ["market", "sampling", "model", "variant", "metric"]


def read_results(workspace_directory, name):
    table = pd.read_csv(workspace_directory / "outputs" / "studies" / name / "results.csv")
    assert list(table) == ["study", *INDEX_COLUMNS, "value", "published"]
    assert set(table["study"]) == {name}
    assert not table.duplicated(INDEX_COLUMNS).any()
    return table.set_index(INDEX_COLUMNS).sort_index()


def read_published_figures(name):
    figures = read_yaml(REPOSITORY / "pipelines" / name / "published.yaml")["figures"]
    return {(*key.split(), metric): value for key, row in figures.items() for metric, value in row.items()}


def assert_figures_are_reproduced(table, figures):
    rows = table.loc[list(figures)]
    assert rows["published"].tolist() == list(figures.values())
    assert rows["value"].notna().all()


def compute_rms(errors):
    return np.sqrt(np.mean(errors**2))


def test_bayesian_dl(study_workspace, write_quick_protocol, series):
    write_quick_protocol(
        "bayesian-dl",
        markets={"brent": "2010-01-01"},
        samplings=lambda samplings: {name: samplings[name] for name in ("daily", "weekly")},
        models=lambda models: {name: models[name] for name in ("cnn", "gru")},
        search=lambda plan: plan | {"parallel": 1},
    )
    output = run_study("bayesian-dl")
    first_results = (output.output_directory / "results.csv").read_bytes()
    run_study("bayesian-dl")
    assert (output.output_directory / "results.csv").read_bytes() == first_results
    assert "This is a quick run" in (output.output_directory / "report.html").read_text()
    assert [claim.holds for claim in output.claims if "WTI" in claim.text] == [None]

    table = read_results(study_workspace, "bayesian-dl")
    cells = {("brent", sampling, model) for sampling in ("daily", "weekly") for model in ("cnn", "gru")}
    figures = {key: value for key, value in read_published_figures("bayesian-dl").items() if key[:3] in cells}
    assert len(figures) == 24
    assert_figures_are_reproduced(table, figures)
    weeks, weekly_scores = series["brent"].resample("W-FRI"), table["value"].loc["brent", "weekly"]
    means = weeks.mean()
    training_count = int(len(means) * 0.8)
    for name, forecast in {"no_change": means, "last_close": weeks.last()}.items():
        rmse = compute_rms((means - forecast.shift()).iloc[training_count:])
        assert weekly_scores[name, "default", "rmse_usd"] == pytest.approx(rmse)
        assert weekly_scores[name, "default", "rmse"] == pytest.approx(rmse / means[:training_count].std())
    gru_scores = weekly_scores["gru", "tuned"]
    assert gru_scores["rmse_low"] < gru_scores["rmse"] < gru_scores["rmse_high"]

    store = Store(create_context().workspace)
    runs = store.client.search_runs([store.get_experiment_id("bayesian-dl")])
    assert len(runs) == 1 + 8  # the second call logged no run
    gru_run = next(run for run in runs if run.info.run_name == "brent weekly gru tuned")
    assert gru_run.data.metrics["rmse"] == pytest.approx(gru_scores["rmse"])
    trials = store.client.search_runs([store.get_experiment_id("bayesian-dl-sweeps")], "tags.kind = 'trial'")
    assert ["rmse" in trial.data.metrics for trial in trials] == [True] * 8


def test_ml_comparison(study_workspace, write_quick_protocol, series):
    def search_linear_only(models):
        models["linear"]["search"]["parallel"] = 1
        return {
            name: entry | ({} if name == "linear" else {"search": None}) for name, entry in models.items()
        }

    write_quick_protocol("ml-comparison", models=search_linear_only, seeds=[42])
    claims = run_study("ml-comparison").claims
    assert [claim.holds for claim in claims if "naive" in claim.text] == [False]  # a random walk

    table = read_results(study_workspace, "ml-comparison")
    assert_figures_are_reproduced(table, read_published_figures("ml-comparison"))
    assert table.loc[("brent", "daily", "linear", "test-shuffled-searched", "rmse"), "published"] == 1.552313
    scores, prices = table["value"].loc["brent", "daily"], series["brent"].to_numpy()
    training_count = int(699 * 0.8)
    slope, intercept = np.polyfit(prices[:training_count], prices[1 : training_count + 1], 1)
    errors = intercept + slope * prices[training_count:-1] - prices[training_count + 1 :]
    assert scores["least_squares", "test", "rmse"] == pytest.approx(compute_rms(errors))
    assert scores["coefficients", "train", "slope"] == pytest.approx(slope)
    assert scores["no_change", "test", "rmse"] == pytest.approx(compute_rms(np.diff(prices)[training_count:]))
    assert scores["no_change", "test-shuffled", "rmse"] != scores["no_change", "test", "rmse"]
    assert scores["linear", "test-shuffled", "dm_row_above"] < -5


def test_student_lstm_through_dvc(study_workspace, write_quick_protocol, series):
    write_quick_protocol(
        "student-lstm", robustness={"window": [5]}, settings=lambda settings: settings | {"hidden": 8}
    )
    stdout = run_command(study_workspace, "dvc", "repro", "pipelines/student-lstm/dvc.yaml").stdout
    assert "holds: Carbon allowances lead the mean" in stdout
    assert "does not hold: The mean return cannot be forecast." in stdout

    table = read_results(study_workspace, "student-lstm")
    assert_figures_are_reproduced(table, read_published_figures("student-lstm"))
    scores, prices = table["value"].loc["wti", "daily"], pd.DataFrame(series)
    returns = np.log(prices[prices["wti"] > 0]).diff().dropna()
    test_returns = returns["wti"].iloc[int(len(returns) * 0.8) :]
    assert scores["no_change", "test", "rmse"] == pytest.approx(compute_rms(test_returns))
    assert scores["var", "test", "r2_oos"] == pytest.approx(
        1 - (scores["var", "test", "rmse"] / scores["hist_mean", "test", "rmse"]) ** 2, abs=1e-6
    )
    expected_pvalue = grangercausalitytests(returns[["wti", "ai"]], [3])[3][0]["ssr_ftest"][1]
    assert scores["ai", "leads_return", "p_lag3"] == pytest.approx(expected_pvalue)
    labels = [("student_lstm", "test"), ("student_lstm", "window=5"), ("student_lstm_no_drivers", "test")]
    assert len({scores[*label, "rmse"] for label in labels}) == 3


def test_missing_data_is_named_before_any_fit(tmp_path, series):
    directory = tmp_path / "workspace"
    init_workspace(directory, with_database=False)
    with chdir(directory):
        with pytest.raises(OilcastError, match="has no pipelines/ml-comparison"):
            run_study("ml-comparison")
        (directory / "pipelines").symlink_to(REPOSITORY / "pipelines")
        with pytest.raises(OilcastError, match="brent, 2013-03-01 to 2024-02-29: found monthly values"):
            run_study("ml-comparison")
        write_data(directory, {"wti": series["wti"]}, None)
        with pytest.raises(OilcastError, match=r"(?s)found daily.*ets.*absent.*data fetch wti ets gpr ai ev"):
            run_study("student-lstm")
    assert not (directory / "outputs").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sedes": [1]}, "Did you mean 'seeds'"),
        ({"warm_up": 400}, "warm_up=400 and train=0.8 leave no training rows"),
        ({"search": {"sampler": "gp", "trials": 2, "space": {"hiden": [1]}}}, "Did you mean 'hidden'"),
    ],
)
def test_invalid_protocol_is_rejected_before_any_fit(write_quick_protocol, changes, message):
    write_quick_protocol("bayesian-dl", markets={"brent": "2010-01-01"}, **changes)
    with pytest.raises(OilcastError, match=message):
        run_study("bayesian-dl")


def test_default_pipeline_runs_no_study(tmp_path):
    directory = tmp_path / "workspace"
    init_workspace(directory, with_database=False)
    shutil.copytree(REPOSITORY / "pipelines", directory / "pipelines")
    stages = run_command(directory, "dvc", "stage", "list", "--all", "--fail").stdout
    assert stages.count("dvc.yaml:study") == 3
    graph = run_command(directory, "dvc", "dag", "--dot", "dvc.yaml").stdout
    assert "backtest" in graph
    assert "study" not in graph
