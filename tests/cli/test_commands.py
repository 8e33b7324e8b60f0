"""Start-up cost and error output of the command line."""

import sys

import pytest
from workspaces import init_workspace, run_command

from oilcast.cli.main import main
from oilcast.models.catalog import BUILT_IN


@pytest.fixture(scope="module")
def starter_workspace(tmp_path_factory):
    return init_workspace(tmp_path_factory.mktemp("starter"), with_database=False)


@pytest.fixture
def run_main(monkeypatch, capsys):
    """Run a command line in this process, and return its exit status, stdout and stderr."""

    def run_in_directory(directory, command):
        monkeypatch.chdir(directory)
        monkeypatch.setattr(sys, "argv", ["oilcast", *command.split()])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run_in_directory


def test_help_imports_no_large_library(tmp_path):
    script = "import sys, oilcast.cli.main; print(*sys.modules)"
    modules = run_command(tmp_path, sys.executable, "-c", script).stdout.split()
    assert not {"numpy", "pandas", "torch", "mlflow", "ray", "dvc", "pydantic"} & set(modules)


def test_models_are_listed_by_name(tmp_path, run_main):
    lines = run_main(tmp_path, "models")[1].splitlines()
    assert [name for line in lines if (name := line.split(" ")[0]) in BUILT_IN] == list(BUILT_IN)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("backtest --model gach", "Did you mean 'garch'?"),
        ("backtest --model garch --market wit", "Did you mean 'wti'?"),
        ("backtest --model garch --market brent --sampling daily", "monthly series"),
        ("backtest --model garch --start 2030-01-01", "nothing to forecast from 2030-01-01"),
        ("forecast", "no champion yet"),
        ("promote", "Run `dvc repro`"),
        ("promote --force", "--reason"),
        ("monitor", "No forecast has been issued"),
        ("stage prepar", "Did you mean 'prepare'?"),
    ],
)
def test_user_error_prints_one_line(starter_workspace, run_main, command, cause):
    status, stdout, stderr = run_main(starter_workspace, command)
    assert cause in stderr
    assert (status, stdout, stderr.count("\n")) == (1, "", 1)


def test_compare_does_not_overwrite_an_input(tmp_path, run_main):
    (tmp_path / "forecasts.csv").write_text("original")
    status, _, stderr = run_main(tmp_path, "compare forecasts.csv --out forecasts.csv")
    assert status == 1 and "would overwrite the input" in stderr
    assert (tmp_path / "forecasts.csv").read_text() == "original"


def test_backtest_needs_no_workspace_and_writes_only_its_table(starter_workspace, tmp_path):
    options = ["--model", "no_change", "--horizon", "1", "--start", "2019-01-01", "--out", "table.csv"]
    run_command(tmp_path, "oilcast", "backtest", "--data", starter_workspace / "data", *options)
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]
    header, first_line, _, live_line = (tmp_path / "table.csv").read_text().splitlines()
    assert header.startswith("market,sampling,model,origin,target,horizon,last,mean,q0.001,q0.005,q0.01,")
    assert first_line.startswith("wti,daily,no_change,2018-12-28,2019-01-02,1,45.15,45.15,")
    assert (first_line.endswith(",46.31"), live_line.endswith(",")) == (True, True)
