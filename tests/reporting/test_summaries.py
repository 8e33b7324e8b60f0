import pandas as pd
import pytest
from known_forecasts import make_forecasts, make_model_tables

from oilcast.evaluation.leaderboard import leaderboard
from oilcast.evaluation.risk_backtests import backtest_risk
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.reporting.summaries import BRENT_CAUTION, summarize_leaderboard, summarize_risk_backtest


@pytest.fixture(scope="module")
def board():
    return leaderboard(make_model_tables())


def test_the_verdict_names_better_tied_and_worse_models(board):
    text = " ".join(summarize_leaderboard(board))
    first, second = board["model"][:2]
    assert text.startswith(f"{first} and {second} beat garch")
    assert f"{first} has the lowest CRPS, but cannot be told apart from {second}." in text
    assert "wide is worse than garch." in text
    assert "squared error" not in text


@pytest.mark.parametrize("p_best", [0.01, 0.5])
@pytest.mark.parametrize("p_better", [0.01, 0.07])
def test_ties_agree_with_the_headline_when_the_two_tests_disagree(board, p_best, p_better):
    pair = board[board["model"].isin(["truth", "garch"])]
    headline, ties, *_ = summarize_leaderboard(
        pair.assign(p_best=[1, p_best], p_better_garch=[p_better, None])
    )
    assert (headline == "No model is shown to beat garch.") == (p_better > 0.05)
    assert ("cannot be told apart from garch" in ties) == (p_better > 0.05)
    assert ("every other model is significantly worse" in ties) == (p_better < 0.05)


def test_a_small_sample_has_no_verdict():
    (line,) = summarize_leaderboard(leaderboard(make_model_tables(rows=29)))
    assert line.startswith("Too little data")


def test_outliers_that_dominate_the_error_are_named():
    table = make_model_tables()
    table.loc[[200, 201], "actual"] -= 40
    assert (
        "2 of 500 outcomes (2018-10-09 and 2018-10-10) hold 8"
        in summarize_leaderboard(leaderboard(table))[-1]
    )


@pytest.mark.parametrize("market", ["brent", "wti"])
def test_skill_at_brents_next_price_has_a_caveat(market):
    table = make_forecasts("informed", market=market)
    table[["mean", *QUANTILE_COLUMNS]] += 0.1 * (table["actual"] - table["last"]).to_numpy()[:, None]
    lines = summarize_leaderboard(leaderboard(pd.concat([table, make_forecasts("garch", market=market)])))
    assert (BRENT_CAUTION in lines) == (market == "brent")
    assert "no forecasts of no_change" in " ".join(lines)


def test_a_yellow_basel_zone_is_stated_although_the_tests_pass():
    table = make_forecasts(rows=2000)
    table.loc[1760:1999:45, "actual"] = table["q0.005"]
    tests = backtest_risk(table).assign(model="garch")
    text = summarize_risk_backtest(tests)
    assert tests["p_holm"].min() > 0.05
    assert text.startswith("For the last 250 days the Basel light is yellow for a long position")
    assert "No backtest rejects" not in text
