"""The speed benchmark's logic: the same task and score for both sides, and a fair choice of settings."""

import sys

import numpy as np
import pandas as pd
import pytest
from simulated import compound_returns, simulate_garch_returns

from benchmarks import ours
from benchmarks.choice import read_tried, select_setting
from benchmarks.measure import measure_command
from benchmarks.peers import classical
from benchmarks.speed import JOBS, PEER_FUNCTIONS, build_table, select_oilcast_row, select_peer_rows
from benchmarks.task import SweepResult, Task
from benchmarks.workspaces import extend_prices
from oilcast import api

PRICES = compound_returns(simulate_garch_returns(1800)[0])


def make_task(prices, directory):
    directory.mkdir(exist_ok=True)
    prices.to_csv(directory / "wti.csv")
    return Task(directory, range(2014, 2016))


def test_both_sides_forecast_the_same_dates_and_are_scored_like_the_product(tmp_path):
    task = make_task(PRICES, tmp_path)
    table = api.backtest("wti", "garch", "daily", [1], *task.target_range, data=tmp_path)
    expected = api.crps(table).mean()
    assert list(table["origin"]) == list(task.prices.index[task.origins])
    assert task.compute_crps(ours.run_walk_forward(task, "garch")) == pytest.approx(expected)
    assert task.compute_crps(classical.run_garch(task, warm=False)) == pytest.approx(expected, rel=0.002)


def test_peer_has_no_look_ahead(tmp_path):
    is_known = PRICES.index <= "2014-01-15"
    perturbed = PRICES.where(is_known, PRICES * 1.1)
    tasks = make_task(PRICES, tmp_path / "original"), make_task(perturbed, tmp_path / "perturbed")
    np.testing.assert_array_equal(*(np.array(task.build_target(True))[:, is_known] for task in tasks))
    rows = is_known[tasks[0].origins]
    np.testing.assert_allclose(*(classical.run_garch(task, False)[rows] for task in tasks), 1e-6)


@pytest.mark.parametrize(("oilcast_crps", "seconds"), [(1.0, 2), (2.0, 2), (0.9975, 5), (0.9, 5)])
def test_peer_gets_its_fastest_accurate_setting_or_else_its_most_accurate(oilcast_crps, seconds):
    tried = pd.DataFrame({"seconds": [1, 2, 5, 9], "crps": [1.01, 1.002, 1.0, 1.001]})
    assert select_setting(tried, oilcast_crps)["seconds"] == seconds


def test_target_requires_both_the_time_and_the_accuracy():
    rows = [
        {"seconds": 1, "peer_seconds": peer_seconds, "target": 5, "qualifies": is_accurate}
        for peer_seconds, is_accurate in ((6, True), (4, True), (6, False))
    ]
    assert list(build_table(rows)["met"]) == [True, False, False]


def test_every_job_has_recorded_settings_for_each_target():
    tried = read_tried()
    assert set(tried["peer"]) == {"oilcast", *PEER_FUNCTIONS}
    for job in JOBS:
        assert select_oilcast_row(tried, job).sum() == 1
        variants = {"scaled" in settings for settings in tried["settings"][select_peer_rows(tried, job)]}
        assert variants >= {bool(index) for index, target in enumerate(job.targets) if target}


def test_trial_rate_excludes_start_up():
    assert SweepResult(np.empty(0), [10.0, 10.5, 11.0]).trials_per_second == 2


def test_memory_includes_child_processes(tmp_path):
    child = "import time; data = b'x' * 200_000_000; time.sleep(1.5)"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    assert 200 < measure_command([sys.executable, "-c", parent], tmp_path).megabytes < 300


def test_extended_market_keeps_its_range_and_last_date():
    longer = extend_prices(PRICES, 18000, shift=500)
    assert (len(longer), longer.index[-1]) == (18000, PRICES.index[-1])
    assert (longer.min(), longer.max()) == (PRICES.min(), PRICES.max())
