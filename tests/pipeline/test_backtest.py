"""The backtest stage's stored tables."""

import shutil

import numpy as np
import pandas as pd
import pytest
from simulated import make_walk_forward
from workspaces import SERIES, make_workspace, set_models, write_data

from oilcast.backtesting.outputs import Outputs
from oilcast.environment import create_context
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.pipeline.stages import run_stages
from oilcast.runtime.files import hash_path


def run_backtests(directory):
    """Return the inode of each stored table, which changes when the file is rewritten."""
    run_stages(create_context(directory=directory), ["prepare", "backtest"])
    files = (directory / "outputs" / "backtests").glob("*/*.parquet")
    return {f"{path.parent.name}/{path.stem}": path.stat().st_ino for path in files}


def list_rewritten_tables(directory, inodes):
    return {name for name, inode in run_backtests(directory).items() if inodes.get(name) != inode}


@pytest.fixture
def directory(tmp_path):
    return make_workspace(
        tmp_path, until="2015-01-02", backtest={"samplings": ["daily"], "start": "2013-06-01"}
    )


def test_new_days_rewrite_only_open_years_and_equal_a_full_run(directory):
    inodes = run_backtests(directory)
    write_data(directory, until="2015-02-10")
    expected = {f"{model}/brent-{year}" for model in ("garch", "no_change") for year in (2014, 2015)}
    assert list_rewritten_tables(directory, inodes) == expected
    inodes = run_backtests(directory)
    write_data(directory, until="2015-02-11")
    assert list_rewritten_tables(directory, inodes) == {"garch/brent-2015", "no_change/brent-2015"}
    incremental_hash = hash_path(directory / "outputs" / "backtests")
    shutil.rmtree(directory / "outputs")
    run_backtests(directory)
    assert hash_path(directory / "outputs" / "backtests") == incremental_hash


def test_revised_price_changed_model_and_damaged_file_are_recomputed(directory):
    inodes = run_backtests(directory)
    revised = SERIES["brent"].mask(SERIES["brent"].index == "2014-06-02", lambda prices: prices + 0.1)
    write_data(directory, SERIES | {"brent": revised}, until="2015-01-02")
    assert {name[-4:] for name in list_rewritten_tables(directory, inodes)} == {"2014", "2015"}
    inodes = run_backtests(directory)
    set_models(directory, garch={"settings": {"mean": "zero"}})
    (directory / "outputs" / "backtests" / "no_change" / "brent-2013.parquet").write_bytes(b"PAR1")
    (directory / "outputs" / "backtests" / "removed_model").mkdir()
    expected = {"no_change/brent-2013", *(f"garch/brent-{year}" for year in (2013, 2014, 2015))}
    assert list_rewritten_tables(directory, inodes) == expected
    assert not (directory / "outputs" / "backtests" / "removed_model").exists()


def test_stored_table_equals_the_walk_forward_to_single_precision(directory):
    run_backtests(directory)
    context = create_context(directory=directory)
    walk = make_walk_forward("garch", context.snapshot, "brent", params=context.params)
    expected = walk.backtest(["daily"], start=context.params.backtest.start)
    stored = Outputs(context.workspace).read_backtests("brent", "garch")
    expected[QUANTILE_COLUMNS] = expected[QUANTILE_COLUMNS].astype(np.float32).astype(float)
    pd.testing.assert_frame_equal(stored, expected, check_dtype=False, rtol=1e-12)
