import numpy as np
import pandas as pd
import pytest
from known_forecasts import make_forecasts
from sklearn import metrics

from oilcast.evaluation.leaderboard import iter_aligned_forecasts
from oilcast.evaluation.metrics import crps
from oilcast.evaluation.partial import rank_partial_models
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.models.levels import PERCENTILES


def select_forecasts(table, *names):
    return table.assign(**{name: np.nan for name in ("mean", *QUANTILE_COLUMNS) if name not in names})


def rank_tables(*tables):
    (aligned,) = iter_aligned_forecasts(pd.concat(tables))
    return rank_partial_models(aligned).set_index("model")


def test_quantiles_are_ranked_by_their_loss_at_the_common_levels():
    desk = select_forecasts(make_forecasts("desk", scale=0.4, shift=0.5), "q0.1", "q0.25", "q0.5", "q0.9")
    vendor = select_forecasts(make_forecasts("vendor"), "q0.1", "q0.5", "q0.9")
    board = rank_tables(desk, vendor, make_forecasts("garch", scale=2))
    actual, row = desk["actual"], board.loc["desk"]
    losses = [metrics.mean_pinball_loss(actual, desk[f"q{level}"], alpha=level) for level in (0.1, 0.5, 0.9)]
    assert (board.index[0], row["ranked_by"], row["levels"]) == ("vendor", "quantile_loss", "0.1 0.5 0.9")
    assert row["quantile_loss"] == pytest.approx(2 * np.mean(losses))
    assert row["coverage_80"] == actual.between(desk["q0.1"], desk["q0.9"]).mean()
    assert row["rmse"] == pytest.approx(metrics.root_mean_squared_error(actual, desk["q0.5"]))
    assert row["p_first"] < 0.001
    assert "crps" not in board


def test_points_are_ranked_by_rmse_and_have_no_quantile_scores():
    points = select_forecasts(make_forecasts("points", shift=1), "mean")
    board = rank_tables(points, select_forecasts(make_forecasts("range"), "q0.1", "q0.5", "q0.9"))
    row = board.loc["points"]
    assert (list(board.index), row["ranked_by"]) == (["range", "points"], "rmse")
    assert row["mae"] == pytest.approx(metrics.mean_absolute_error(points["actual"], points["mean"]))
    assert row["bias"] == pytest.approx(1, abs=0.1)
    assert np.isnan(row[["quantile_loss", "coverage_80"]].astype(float)).all()


def test_the_quantile_loss_of_all_percentiles_is_crps():
    table = make_forecasts()
    board = rank_tables(select_forecasts(table, *(f"q{level:g}" for level in PERCENTILES)))
    assert board["quantile_loss"].iloc[0] == pytest.approx(crps(table).mean())


def test_a_small_sample_is_not_tested():
    points = select_forecasts(make_forecasts("points", rows=20, shift=3), "mean")
    assert rank_tables(points, make_forecasts(rows=20))["p_first"].isna().all()
