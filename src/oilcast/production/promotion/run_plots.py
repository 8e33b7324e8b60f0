"""The page of charts that backtest runs store as plots.html."""

from collections.abc import Iterator, Mapping

import pandas as pd

from oilcast.evaluation.leaderboard import iter_aligned_forecasts
from oilcast.forecasting.cache import Cache
from oilcast.params import BENCHMARKS
from oilcast.reporting import plots
from oilcast.reporting.page import Block, Section, render_page

OUTCOME_KEY = ["sampling", "horizon", "origin", "target", "last"]


def render_run_plots(
    market: str,
    tables: Mapping[str, pd.DataFrame],
    benchmark_table: pd.DataFrame | None,
    unit: str,
    cache: Cache,
) -> str:
    """A tab for each model in `tables`. One page serves all their runs, because plotly.js takes 2 MB."""
    sections = [
        section
        for model in sorted(tables, key=lambda model: model in BENCHMARKS)
        for section in _build_sections(model, tables[model], benchmark_table, unit)
    ]
    return render_page(f"Backtests of {market}", sections, cache=cache)


def _build_sections(
    model: str, table: pd.DataFrame, benchmark_table: pd.DataFrame | None, unit: str
) -> Iterator[Section]:
    """Each sampling at its shortest horizon."""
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
        # A page's first group of tabs is that of `market`.
        yield Section(model, layout, market=model, sampling=aligned.key["sampling"])
