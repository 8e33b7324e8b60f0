"""Aligned forecasts in detail: by year, under stress, over time, by probability level and as a risk model."""

import numpy as np
import pandas as pd

from oilcast.evaluation.leaderboard import AlignedForecasts
from oilcast.evaluation.metrics import compute_grid_crps
from oilcast.evaluation.risk_backtests import backtest_risk
from oilcast.forecasting.table import get_quantiles
from oilcast.params import BENCHMARKS

STRESS_PERIODS = {
    "Gulf War": ("1990-08-02", "1991-02-28"),
    "Financial crisis": ("2008-07-15", "2009-03-31"),
    "OPEC price war": ("2014-11-27", "2016-02-29"),
    "Late 2018 fall": ("2018-10-04", "2018-12-31"),
    "COVID-19": ("2020-03-01", "2020-06-30"),
    "Invasion of Ukraine": ("2022-02-24", "2022-08-31"),
}
RANGE_PROBABILITIES = np.arange(2, 100, 4) / 100


def score_by_year(aligned: AlignedForecasts, directions: bool = True) -> pd.DataFrame:
    years = aligned.targets.astype("datetime64[Y]")
    return _score_periods(aligned, {str(year): years == year for year in np.unique(years)}, directions)


def score_stress_periods(aligned: AlignedForecasts, directions: bool = True) -> pd.DataFrame:
    """Named crises, and the decile of dates with the highest forecast volatility.

    Selecting dates by their outcomes would favour the model with the widest distributions.
    """
    masks = {
        name: (aligned.targets >= np.datetime64(start)) & (aligned.targets <= np.datetime64(end))
        for name, (start, end) in STRESS_PERIODS.items()
    }
    volatility = aligned.stack_scores("expected_magnitude").mean(axis=1)
    masks["Most volatile tenth"] = volatility >= np.quantile(volatility, 0.9)
    return _score_periods(aligned, masks, directions)


def _score_periods(aligned: AlignedForecasts, masks: dict[str, np.ndarray], directions: bool) -> pd.DataFrame:
    parts = [
        {"period": name, **aligned.compute_scores(mask, BENCHMARKS, directions)}
        for name, mask in masks.items()
        if mask.any()
    ]
    model_count = len(aligned.tables)
    return pd.DataFrame(
        {
            name: np.concatenate([np.broadcast_to(part[name], model_count) for part in parts])
            for name in parts[0]
        }
    )


def backtest_all_risk(aligned: AlignedForecasts) -> pd.DataFrame:
    """Every model's backtests of VaR and expected shortfall."""
    parts = {model: backtest_risk(table) for model, table in aligned.tables.items()}
    table = pd.concat(parts, names=["model"]).reset_index("model").reset_index(drop=True)
    return pd.concat([pd.DataFrame(aligned.key, table.index), table], axis=1)


def compute_cumulative_skill(aligned: AlignedForecasts, benchmark: str) -> pd.DataFrame:
    """Each model's cumulative CRPS reduction over the benchmark's total CRPS. The last row is its skill."""
    benchmark_losses = aligned.row_scores[benchmark]["crps"]
    reductions = np.cumsum(benchmark_losses[:, None] - aligned.stack_scores("crps"), axis=0)
    dates = pd.DatetimeIndex(aligned.targets, name="date")
    return pd.DataFrame(reductions / benchmark_losses.sum(), dates, list(aligned.tables))


def compute_calibration(aligned: AlignedForecasts) -> pd.DataFrame:
    """The coverage of each model's central ranges, indexed by their nominal probability."""
    distance = 2 * np.abs(aligned.stack_scores("pit") - 0.5)
    coverage = [(distance <= probability).mean(axis=0) for probability in RANGE_PROBABILITIES]
    return pd.DataFrame(coverage, pd.Index(RANGE_PROBABILITIES, name="range"), list(aligned.tables))


def decompose_skill(aligned: AlignedForecasts, model: str, benchmark: str) -> tuple[float, float]:
    """The CRPS skill due to the model's median, and that due to its spread. They add up to its skill.

    The first is the skill of the benchmark's distribution after a shift to the model's median.
    """
    table, reference = aligned.tables[model], aligned.tables[benchmark]
    shift = table["q0.5"].to_numpy() - reference["q0.5"].to_numpy()
    shifted = compute_grid_crps(get_quantiles(reference) + shift[:, None], table["actual"].to_numpy()).mean()
    model_loss, benchmark_loss = (aligned.row_scores[name]["crps"].mean() for name in (model, benchmark))
    return float(1 - shifted / benchmark_loss), float((shifted - model_loss) / benchmark_loss)
