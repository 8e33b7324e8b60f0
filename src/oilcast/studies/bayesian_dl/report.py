"""The report of bayesian-dl."""

from itertools import batched

import pandas as pd

from oilcast.forecasting.table import TARGET_LABELS, TASK_COLUMNS
from oilcast.reporting.page import Section
from oilcast.results import Column
from oilcast.studies.bayesian_dl.claims import NAIVE_MODELS
from oilcast.studies.results import ResultKey, Results
from oilcast.studies.sections import (
    DM_CAPTION,
    PRICE_UNIT,
    build_dm_columns,
    build_metric_columns,
    build_score_table,
    build_search_table,
    build_seed_columns,
    plot_forecasts,
)

MOMENTS = ["mean", "deviation", "skewness", "kurtosis"]


def build_sections(results: Results) -> list[Section]:
    table = results.to_wide_table()
    is_statistic = table["model"] == "prices"
    statistics = build_score_table(
        f"Daily prices, in {PRICE_UNIT}",
        table[is_statistic],
        [Column("market", "market"), Column("variant", "span"), *build_metric_columns(2, *MOMENTS)],
        "Our kurtosis is excess kurtosis. The paper does not state which span it describes.",
    )
    tasks = table[~is_statistic].groupby(TASK_COLUMNS, sort=False)
    sections = [_build_task_section(results, rows) for _, rows in tasks]
    return [*sections, Section("Price statistics", [[statistics]])]


def _build_task_section(results: Results, rows: pd.DataFrame) -> Section:
    market, sampling = rows[TASK_COLUMNS].iloc[0]
    is_naive = rows["model"].isin(NAIVE_MODELS)
    rows = pd.concat([rows[is_naive & (rows["variant"] == "default")].assign(variant=""), rows[~is_naive]])
    columns = [
        Column("name", "model"),
        *build_seed_columns(4, "rmse", "RMSE"),
        *build_metric_columns(4, mad="MAD"),
        *build_metric_columns(1, mape="MAPE %"),
        *(Column(f"{name}_usd", f"{name.upper()} $", "ratio") for name in ("rmse", "mad")),
        Column("mape_usd", "MAPE $ %", "{:.2f}".format),
        *build_dm_columns(),
    ]
    caption = (
        "Columns with $ are on prices in dollars; the others are on prices standardised by the training "
        f"span, where values near zero inflate MAPE. {DM_CAPTION}"
    )
    names = (rows["model"] + " " + rows["variant"]).str.strip()
    scores = build_score_table("One step ahead", rows.assign(name=names), columns, caption)
    charts = []
    for model in rows.loc[rows["variant"] == "tuned", "model"]:
        fits = {name: results.fits[ResultKey(market, sampling, model, name)] for name in ("default", "tuned")}
        history, target_rows = fits["tuned"].task.history, fits["tuned"].task.origins + 1
        dates, actual = history.dates[target_rows], history.prices[target_rows]
        forecasts = {variant: fit.prices for variant, fit in fits.items()}
        charts.append(plot_forecasts(f"{model}, first seed", dates, actual, forecasts, PRICE_UNIT))
    task_sweeps = {key: sweep for key, sweep in results.sweeps.items() if key[:2] == (market, sampling)}
    return Section(
        f"{market} {TARGET_LABELS[sampling]}",
        [[scores], *batched(charts, 2, strict=False), [build_search_table(task_sweeps, "the defaults")]],
        f"{len(dates):,} test values, from {dates[0]}.",
    )
