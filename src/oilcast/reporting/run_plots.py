"""The page of charts that backtest runs store as plots.html."""

import pandas as pd

from oilcast.evaluation.leaderboard import iter_aligned_forecasts
from oilcast.forecasting.cache import Cache
from oilcast.forecasting.specification import ModelSpec
from oilcast.reporting import plots
from oilcast.reporting.page import Block, Section, render_page
from oilcast.reporting.tables import UNKNOWN_UNIT

OUTCOME_KEY = ["sampling", "horizon", "origin", "target", "last"]


def render_run_plots(
    model_spec: ModelSpec, table: pd.DataFrame, benchmark_table: pd.DataFrame | None, cache: Cache
) -> str:
    """A tab for each sampling, at its shortest horizon."""
    model, market, sections = model_spec.model, model_spec.market, []
    unit = model_spec.series[market].unit or UNKNOWN_UNIT
    rows = table[table["horizon"] == table.groupby("sampling")["horizon"].transform("min")]
    if benchmark_table is not None and model != "garch":
        # A backtest of other dates, or from other last prices as in real time, is not comparable.
        benchmark_rows = benchmark_table.merge(rows[OUTCOME_KEY])
        if len(benchmark_rows) == len(rows):
            rows = pd.concat([rows, benchmark_rows], ignore_index=True)
    for aligned in iter_aligned_forecasts(rows):
        models, forecasts = list(dict.fromkeys([model, *aligned.tables])), aligned.tables[model]
        first_row: list[Block] = [plots.build_outcome_chart(forecasts, unit)]
        if aligned.benchmark not in (None, model):
            first_row.append(plots.build_skill_chart(aligned, models, str(aligned.benchmark)))
        second_row: list[Block] = [
            plots.build_calibration_chart(aligned, models),
            plots.build_pit_chart(aligned, model),
        ]
        layout: list[list[Block]] = [first_row, second_row, [plots.build_var_chart(forecasts, unit)]]
        sections.append(Section("", layout, sampling=aligned.key["sampling"]))
    return render_page(f"Backtest of {model} on {market}", sections, cache=cache)
