"""Leaderboards and risk backtests as sentences."""

import pandas as pd

from oilcast.evaluation.leaderboard import MIN_OUTCOMES
from oilcast.evaluation.risk_backtests import BASEL_DAYS
from oilcast.params import BENCHMARKS
from oilcast.reporting.tables import format_count, format_level, format_number, join_names

SIGNIFICANCE = 0.05
CONFIDENCE_SET_LEVEL = 0.1  # the 90% set
MIN_EXTREME_SHARE = 0.25
BRENT_CAUTION = (
    "Brent is assessed hours before WTI settles, so WTI's move predicts part of Brent's next. "
    "Skill from that is real information, but no trading profit: that Brent price can no longer be traded."
)


def summarize_leaderboard(board: pd.DataFrame) -> list[str]:
    """Sentences on the leaderboard's rows of one task and horizon. The first is the headline."""
    best = board.iloc[0]
    benchmarks = [name for name in BENCHMARKS if name in set(board["model"])]
    if best["separate"] < MIN_OUTCOMES:
        return [_describe_small_sample(best["separate"])]
    lines = []
    if len(board) > 1:
        lines = [line for name in reversed(benchmarks) for line in _describe_benchmark_tests(board, name)]
        lines.insert(1, _describe_leader(board, benchmarks))
    if missing := [name for name in BENCHMARKS if name not in benchmarks]:
        lines.append(f"There are no forecasts of {join_names(missing, 'or')} here to measure skill against.")
    lines += _describe_extremes(board, benchmarks)
    return [*lines, BRENT_CAUTION] if _has_brent_lag(board) else lines


def summarize_partial_leaderboard(board: pd.DataFrame) -> list[str]:
    """Sentences on one task and horizon in which a model has only points or a few quantiles."""
    best = board.iloc[0]
    loss = "RMSE" if best["ranked_by"] == "rmse" else f"quantile loss at {best['levels']}"
    lines = [f"CRPS needs all 99 percentiles, so models are ranked by {loss}."]
    if best["separate"] < MIN_OUTCOMES:
        return [*lines, _describe_small_sample(best["separate"])]
    if board["p_first"].notna().any():
        lines.append(_describe_ties(best["model"], loss, board["model"][board["p_first"] >= SIGNIFICANCE]))
    return lines


def _describe_small_sample(outcome_count: int) -> str:
    outcomes = format_count(outcome_count, "non-overlapping outcome")
    return f"Too little data to say which model is best: {outcomes}, and the tests need {MIN_OUTCOMES}."


def _describe_leader(board: pd.DataFrame, benchmarks: list[str]) -> str:
    """Ties come from the confidence set. For a benchmark the pairwise tests decide, as in the headline."""
    best = board.iloc[0]
    is_tied = board["p_best"] >= CONFIDENCE_SET_LEVEL
    if best["model"] in benchmarks:
        is_tied = ~(board[f"p_worse_{best['model']}"] < SIGNIFICANCE)
    else:
        for name in benchmarks:
            is_tied[board["model"] == name] = not best[f"p_better_{name}"] < SIGNIFICANCE
    return _describe_ties(best["model"], "CRPS", board["model"].iloc[1:][is_tied.iloc[1:]])


def _describe_ties(leader: str, loss: str, tied_models: pd.Series) -> str:
    if tied_models.empty:
        return f"{leader} has the lowest {loss}, and every other model is significantly worse."
    return f"{leader} has the lowest {loss}, but cannot be told apart from {join_names(tied_models, 'or')}."


def _describe_benchmark_tests(board: pd.DataFrame, benchmark: str) -> list[str]:
    better, worse = (board[board[f"p_{side}_{benchmark}"] < SIGNIFICANCE] for side in ("better", "worse"))
    max_skill = better[f"crps_skill_{benchmark}"].max()
    if better.empty:
        lines = [f"No model is shown to beat {benchmark}."]
    elif len(better) == 1:
        lines = [f"{join_names(better['model'])} beats {benchmark}, by {max_skill:.1%} of its CRPS."]
    else:
        subject = "All other models" if len(better) == len(board) - 1 else join_names(better["model"])
        lines = [f"{subject} beat {benchmark}, by up to {max_skill:.1%} of its CRPS."]
    if names := [name for name in worse["model"] if name not in BENCHMARKS]:
        lines.append(f"{join_names(names)} {'is' if len(names) == 1 else 'are'} worse than {benchmark}.")
    return lines


def _describe_extremes(board: pd.DataFrame, benchmarks: list[str]) -> list[str]:
    best = board.iloc[0]
    dates = best["extreme_dates"].split()
    # In a small sample, a large share is expected.
    if not best["extreme_share_mse"] >= max(MIN_EXTREME_SHARE, 15 * len(dates) / best["outcomes"]):
        return []
    line = (
        f"{len(dates)} of {best['outcomes']:,} outcomes ({join_names(dates)}) hold "
        f"{best['extreme_share_mse']:.0%} of {best['model']}'s squared error. Without them its RMSE is "
        f"{format_number(best['trimmed_rmse'])}, not {format_number(best['rmse'])}"
    )
    if benchmarks and (name := benchmarks[-1]) != best["model"]:
        line += f", and its skill against {name} {best[f'trimmed_skill_{name}']:+.1%}"
    leader = board["model"].iloc[board["trimmed_crps"].argmin()]
    return [line + ("." if leader == best["model"] else f"; {leader} then leads.")]


def _has_brent_lag(board: pd.DataFrame) -> bool:
    """Whether a model has a lower squared error than the last price for Brent's next price."""
    task = tuple(board.iloc[0][["market", "sampling", "horizon"]])
    return task in (("brent", "daily", 1), ("brent", "weekly", 1)) and bool((board["r2_oos"] > 0.001).any())


def describe_skill_sources(model: str, benchmark: str, center_skill: float, spread_skill: float) -> str:
    """The result of `decompose_skill`, for a model whose CRPS is below the benchmark's."""
    source = (
        "where it centres its forecasts"
        if center_skill > spread_skill
        else "the width and shape of its ranges"
    )
    return (
        f"{model}'s gain over {benchmark} comes mainly from {source}: of {center_skill + spread_skill:+.1%}, "
        f"its median gives {center_skill:+z.1%} and its spread {spread_skill:+z.1%}."
    )


def list_averaging_caveats(market: str, frequency: str) -> list[str]:
    """For a market whose own values are averages."""
    caution = (
        f"{market} has only {frequency} averages, so its benchmarks start from the last average, not the "
        "last close. Skill that comes from fresher prices is no trading profit."
    )
    return [caution] if frequency != "daily" else []


def summarize_risk_backtest(tests: pd.DataFrame) -> str:
    """One model's risk backtest: any Basel zone other than green, and the tests on the whole sample."""
    subject = f"the VaR or expected shortfall of {tests['model'].iloc[0]}"
    outcome_count = tests["outcomes"].iloc[0]
    if tests["p_holm"].isna().all() or outcome_count < MIN_OUTCOMES:
        return f"There are too few outcomes to test {subject}."
    rejected = tests[tests["p_holm"] < SIGNIFICANCE]
    zones = [
        f"{row.basel} for a {row.side} position ({row.basel_exceedances:.0f} exceedances of the 99% VaR)"
        for row in tests[tests["basel"].isin(["yellow", "red"])].itertuples()
    ]
    if not rejected.empty:
        levels = (
            f"{row['side']} at {format_level(row['confidence'])}" for row in rejected.to_dict("records")
        )
        text = f"Backtests reject {subject}: {join_names(levels)}."
    elif zones:
        text = f"Over all {outcome_count:,} outcomes, {subject.replace(' or ', ' and ', 1)} pass their tests."
    else:
        text = f"No backtest rejects {subject}."
    if zones:
        text = f"For the last {BASEL_DAYS} days the Basel light is {join_names(zones)}. {text}"
    if len(untested := tests["confidence"][tests["p_holm"].isna()]):
        text += f" From {format_level(untested.min())} up, outcomes are too few to test."
    return text
