"""Scores, comparisons, diagnostics, plots, the report and the published studies."""

import datetime as dt
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from oilcast.context import DataSource
from oilcast.environment import create_context
from oilcast.errors import OilcastError, suggest_name
from oilcast.evaluation.leaderboard import AlignedForecasts, iter_aligned_forecasts, leaderboard
from oilcast.evaluation.metrics import crps, score
from oilcast.models.base import Model
from oilcast.params.base import Sampling

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from oilcast.studies.run import StudyOutput

__all__ = [
    "compare",
    "crps",
    "diagnose",
    "leaderboard",
    "plot_calibration",
    "plot_cumulative_skill",
    "plot_fan",
    "report",
    "run_study",
    "score",
]


def compare(
    *forecasts: pd.DataFrame | Path | str,
    market: str | None = None,
    sampling: Sampling | None = None,
    horizons: Sequence[int] | None = None,
    start: dt.date | None = None,
    end: dt.date | None = None,
    show: str = "leaderboard",
    models: Sequence[str | type[Model]] = (),
    data: DataSource | None = None,
    alone: bool = False,
) -> pd.DataFrame:
    """The table of `oilcast compare`, with its notes in `attrs["notes"]`.

    `forecasts` are tables or files of full forecasts, a few quantiles or points; without any, the workspace's
    backtests are compared. With `data` or a workspace, outcomes are checked and filled in, and `models`
    forecast from the tables' origins. `alone` compares the tables only with each other.
    """
    from oilcast.reporting.views import VIEWS
    from oilcast.services.compare import Selection, compare_models

    if show not in VIEWS:
        raise OilcastError(f"show={show!r} is unknown. {suggest_name(show, VIEWS)}")
    sources = [Path(source) if isinstance(source, str) else source for source in forecasts]
    selection = Selection(market, sampling, horizons, start, end)
    result = compare_models(create_context(data), sources, selection, show, alone, models)
    result.table.attrs["notes"] = result.notes
    return result.table


def diagnose(
    market: str | None = None,
    start: dt.date | None = None,
    end: dt.date | None = None,
    *,
    data: DataSource | None = None,
) -> dict[str, dict[str, pd.DataFrame]]:
    """By market, the tables `statistics`, `correlations`, `stationarity`, `granger` and `lag_order`."""
    from oilcast.evaluation.diagnostics import TABLE_NAMES
    from oilcast.services.diagnose import diagnose_data

    result = diagnose_data(create_context(data), market, start, end)
    return {
        name: {table: pd.DataFrame(diagnostics[table]) for table in TABLE_NAMES}
        for name, diagnostics in result.diagnostics.items()
    }


def report() -> Path:
    """Write the report, and return its path."""
    from oilcast.services.report.page import save_report

    return save_report(create_context())


def run_study(name: str, *, data: DataSource | None = None) -> StudyOutput:
    """Reproduce bayesian-dl, ml-comparison or student-lstm under the workspace's pipelines/NAME/params.yaml.

    Returns the verdicts, the result table and the directory of results.csv and report.html.
    """
    from oilcast.studies import run

    return run.run_study(create_context(data), name)


def plot_fan(
    table: pd.DataFrame,
    prices: pd.Series | None = None,
    *,
    market: str | None = None,
    sampling: str | None = None,
    model: str | None = None,
) -> Figure:
    """The ranges of a forecast table's latest origin, after the latest of `prices`.

    A selector that is None takes the first value in the table.
    """
    from oilcast.reporting.plots import build_fan_chart

    rows = _select_rows(table, market=market, sampling=sampling, model=model)
    rows = rows[rows["origin"] == rows["origin"].max()].sort_values("horizon")
    unit = (
        rows["unit"].iloc[0]
        if "unit" in rows
        else create_context().params.get_series(rows["market"].iloc[0]).unit
    )
    prices = None if prices is None else prices.set_axis(pd.DatetimeIndex(prices.index)).dropna().sort_index()
    return build_fan_chart(rows, prices, unit if pd.notna(unit) else None).to_figure()


def plot_calibration(
    table: pd.DataFrame,
    *,
    market: str | None = None,
    sampling: Sampling | None = None,
    horizon: int | None = None,
) -> Figure:
    """For each model of a backtest table, the coverage of its central ranges less their probability.

    A selector that is None takes the first value in the table.
    """
    from oilcast.reporting.plots import build_calibration_chart

    aligned = _align_rows(table, market=market, sampling=sampling, horizon=horizon)
    return build_calibration_chart(aligned, list(aligned.tables)).to_figure()


def plot_cumulative_skill(
    table: pd.DataFrame,
    benchmark: str = "garch",
    *,
    market: str | None = None,
    sampling: Sampling | None = None,
    horizon: int | None = None,
) -> Figure:
    """For each model of concatenated backtest tables, the CRPS saved against `benchmark` over time.

    A selector that is None takes the first value in the table.
    """
    from oilcast.reporting.plots import build_skill_chart

    aligned = _align_rows(table, market=market, sampling=sampling, horizon=horizon)
    if benchmark not in aligned.tables or len(aligned.tables) < 2:
        raise OilcastError(
            f"`table` has {', '.join(aligned.tables)}; expected benchmark={benchmark!r} and another. "
            "Join their backtests with pandas.concat."
        )
    return build_skill_chart(aligned, list(aligned.tables), benchmark).to_figure()


def _select_rows(table: pd.DataFrame, **selectors: Any) -> pd.DataFrame:
    from oilcast.forecasting.table import COLUMNS

    missing = [name for name in COLUMNS if name not in table and name != "actual"]
    if missing or table.empty:
        cause = f"it lacks the column {missing[0]}" if missing else "it has no rows"
        raise OilcastError(f"`table` is not a result of `backtest` or `forecast`: {cause}.")
    for name, value in selectors.items():
        values = table[name].unique().tolist()
        if value is not None and value not in values:
            raise OilcastError(f"{name}={value!r} is not in `table`; expected one of {values}.")
        table = table[table[name] == (values[0] if value is None else value)]
    return table


def _align_rows(table: pd.DataFrame, **selectors: Any) -> AlignedForecasts:
    rows = _select_rows(table, **selectors)
    if "actual" not in rows or (aligned := next(iter_aligned_forecasts(rows), None)) is None:
        raise OilcastError("The models in `table` share no known outcome. Pass results of `backtest`.")
    return aligned
