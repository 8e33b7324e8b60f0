"""What a registered version carries, and its verification in a fresh process."""

import io
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from simulated_books import simulate_snapshot
from workspaces import (
    REPOSITORY,
    make_workspace,
    open_registry,
    run_command,
    run_stages,
    set_models,
    set_params,
    skip_verification,
)

from oilcast import api
from oilcast.environment import create_context
from oilcast.errors import OilcastError
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.pipeline import stages
from oilcast.production.promotion.promote import refit_champions

NAME = "oilcast-brent-daily"
NUMERIC_COLUMNS = ["last", "mean", *QUANTILE_COLUMNS]


def test_model_with_a_nowcast_passes_verification(tmp_path, monkeypatch):
    snapshot = simulate_snapshot()
    make_workspace(tmp_path, {"wti": snapshot["wti"]}, "2024-03-04")
    set_params(
        tmp_path, series={"wti": {"role": "market"}}, backtest={"samplings": ["daily"], "start": "2024-01-10"}
    )
    curve = snapshot.curves["wti"].to_frame()
    curve[curve["date"] <= "2024-03-11"].to_csv(tmp_path / "data" / "wti_curve.csv", index=False)
    assert run_stages(tmp_path, verify=True)["oilcast-wti-daily"]["model"] == "garch"
    assert set(pd.read_csv(tmp_path / "outputs" / "forecast.csv")["origin"]) == {"2024-03-11"}


def test_versions_share_the_disk_space_of_their_code(trained_workspace):
    registry = open_registry(trained_workspace)
    first, second = (
        registry.get_model_directory(version) / "code" for version in registry.list_versions(NAME)
    )
    paths = [file.relative_to(first) for file in first.rglob("*.py")]
    assert len(paths) > 100
    assert all((first / path).samefile(second / path) for path in paths)


def test_samplings_share_one_saved_fit_and_each_answers_for_itself(workspace_root):
    import mlflow.pyfunc

    set_params(workspace_root, backtest={"samplings": ["daily", "monthly"]}, seed=1)
    run_stages(workspace_root)
    registry = open_registry(workspace_root)
    daily, monthly = (
        registry.get_model_directory(registry.list_versions(f"oilcast-brent-{sampling}")[-1])
        for sampling in ("daily", "monthly")
    )
    assert (daily / "artifacts/bundle/series.parquet").samefile(monthly / "artifacts/bundle/series.parquet")
    for sampling, directory in (("daily", daily), ("monthly", monthly)):
        model = mlflow.pyfunc.load_model(str(directory))
        assert set(model.predict(model.input_example)["sampling"]) == {sampling}


def test_user_model_keeps_its_code_when_the_source_changes(workspace_root, tmp_path, monkeypatch):
    source = workspace_root / "reversal.py"
    shutil.copy(REPOSITORY / "docs" / "examples" / "reversal.py", source)
    set_models(workspace_root, reversal={"class": "reversal.Reversal"})
    run_stages(workspace_root)
    with skip_verification():
        api.promote(model="reversal", force="A trial")
    expected = api.forecast()[NUMERIC_COLUMNS]
    source.write_text(source.read_text().replace("mean=self.slope", "mean=100 * self.slope"))
    assert "keeps its fit until January" in refit_champions(create_context())[0]
    np.testing.assert_allclose(api.forecast()[NUMERIC_COLUMNS], expected, rtol=1e-10)

    # From another store than the embedded one, a forecast downloads no copy of oilcast.
    shutil.copy(workspace_root / "mlruns" / "mlflow.db", tmp_path / "team.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/team.db")
    np.testing.assert_allclose(api.forecast()[NUMERIC_COLUMNS], expected, rtol=1e-10)
    downloads = (workspace_root / ".oilcast" / "cache" / "models").glob("*/code/*")
    assert {path.name for path in downloads} - {"__pycache__"} == {"reversal.py"}

    api.export(tmp_path / "exported")
    shutil.rmtree(workspace_root)
    script = (
        "import sys, mlflow.pyfunc; model = mlflow.pyfunc.load_model('exported'); "
        "print(model.predict(model.input_example).to_csv()); "
        "assert 'exported' in sys.modules['oilcast'].__file__"
    )
    actual = pd.read_csv(io.StringIO(run_command(tmp_path, sys.executable, "-c", script).stdout))
    np.testing.assert_allclose(actual[NUMERIC_COLUMNS], expected, rtol=1e-10)
    assert not list((tmp_path / "exported").rglob("*.pkl"))
    requirements = (tmp_path / "exported" / "requirements.txt").read_text().split()
    assert all("==" in requirement and "+" not in requirement for requirement in requirements)


def test_model_that_fails_in_a_fresh_process_gets_no_alias(workspace_root):
    (workspace_root / "sibling.py").write_text("from oilcast.models.naive import NoChange\n")
    (workspace_root / "dependent.py").write_text(
        "import sibling\n\nclass Dependent(sibling.NoChange):\n    pass\n"
    )
    set_models(workspace_root, dependent={"class": "dependent.Dependent"})
    stages.run_stages(create_context(), ["backtest"])
    with pytest.raises(OilcastError, match=r"dependent cannot be champion.*No module named 'sibling'"):
        api.promote(model="dependent", force="A trial")
    registry = open_registry(workspace_root)
    assert [version.model for version in registry.list_versions(NAME)] == ["garch", "no_change"]
    assert registry.list_models()[NAME].champion.model == "garch"
