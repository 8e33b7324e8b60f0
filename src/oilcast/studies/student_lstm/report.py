"""The report of student-lstm."""

from collections.abc import Mapping
from itertools import batched

import numpy as np
import pandas as pd

from oilcast.evaluation.diagnostics import GRANGER_LAGS
from oilcast.reporting.charts import Chart, Line
from oilcast.reporting.page import Section
from oilcast.reporting.plots import build_learning_chart, build_roc_chart
from oilcast.reporting.views import MODEL
from oilcast.results import Column
from oilcast.studies.fits import FitResult
from oilcast.studies.results import Results
from oilcast.studies.sections import (
    DM_CAPTION,
    build_dm_columns,
    build_metric_columns,
    build_score_table,
    build_seed_columns,
    plot_forecasts,
)
from oilcast.studies.student_lstm.scores import (
    CONFUSION_CELLS,
    NETWORK,
    NETWORK_WITHOUT_DRIVERS,
    compute_rise_scores,
    estimate_magnitude,
)

SERIES_COLUMN = Column("model", "series")


def build_sections(results: Results, returns: pd.DataFrame, market: str, draw_count: int) -> list[Section]:
    table = results.to_wide_table()
    scores = table[table["variant"] == "test"]
    fits = {key.model: fit for key, fit in results.fits.items() if key.variant == "test"}
    outcomes = returns[market].tail(len(fits[NETWORK].returns))
    return [
        _build_forecast_section(scores, fits, outcomes, draw_count),
        _build_direction_section(scores[scores["model"] != "no_change"], fits, outcomes.to_numpy()),
        _build_training_section(table[table["model"] == NETWORK], fits[NETWORK]),
        _build_data_section(table, returns),
    ]


def _build_forecast_section(
    scores: pd.DataFrame, fits: Mapping[str, FitResult], outcomes: pd.Series, draw_count: int
) -> Section:
    columns = [MODEL, *build_seed_columns(5, "rmse", "RMSE"), *build_metric_columns(5, mae="MAE")]
    columns += build_metric_columns(3, r2_oos="R2") + build_dm_columns()
    caption = f"R2 is out of sample, against the historical mean. {DM_CAPTION}"
    return_table = build_score_table("The return", scores, columns, caption)
    columns = [
        MODEL,
        *build_seed_columns(5, "rmse_abs", "RMSE"),
        *build_metric_columns(5, mae_abs="MAE"),
    ]
    columns += build_dm_columns("dm_abs") + build_dm_columns("dm_abs_garch", "DM against garch")
    caption = (
        "no_change and hist_mean forecast the mean of all past absolute returns. "
        "arima and var are fitted a second time, to absolute returns."
    )
    magnitude_table = build_score_table("The absolute return", scores, columns, caption)
    dates, actual = outcomes.index.to_numpy(), outcomes.to_numpy()
    magnitudes = {name: estimate_magnitude(fits[name], draw_count) for name in (NETWORK, "garch")}
    charts = [
        plot_forecasts(
            "The return, first seed", dates, actual, {NETWORK: fits[NETWORK].returns}, "log return"
        ),
        plot_forecasts("The absolute return, first seed", dates, np.abs(actual), magnitudes, "log return"),
    ]
    span = f"{len(outcomes):,} test days, from {outcomes.index[0].date()} to {outcomes.index[-1].date()}."
    return Section("Forecasts", [[return_table], [magnitude_table], charts], span)


def _build_direction_section(
    scores: pd.DataFrame, fits: Mapping[str, FitResult], actual: np.ndarray
) -> Section:
    columns = [MODEL, *build_seed_columns(3, "direction", "accuracy")]
    columns += build_metric_columns(3, "precision", "recall", f1="F1", auc="AUC")
    network = scores.set_index("model").loc[NETWORK]
    counts = pd.DataFrame(
        {
            "name": name.replace("_", " ").replace("calls", "total"),
            "days": network[name],
            "published_days": network.get(f"published_{name}"),
        }
        for name in (*CONFUSION_CELLS, "calls")
    )
    confusion_table = build_score_table(
        f"Confusion matrix of {NETWORK}",
        counts,
        [Column("name", "prediction"), *build_metric_columns(0, "days")],
        "The mean over seeds. Days with a zero return are excluded.",
    )
    rise_scores = {name: compute_rise_scores(fits[name]) for name in (NETWORK, NETWORK_WITHOUT_DRIVERS)}
    chart = build_roc_chart("ROC, first seed", actual, rise_scores)
    score_table = build_score_table("Predictions of a positive return", scores, columns)
    return Section("Direction", [[score_table], [chart, confusion_table]])


def _build_training_section(scores: pd.DataFrame, fit: FitResult) -> Section:
    chart = build_learning_chart("Learning curves, first seed", fit.loss_curves, "negative log-likelihood")
    columns = [
        Column("variant", "changed setting"),
        Column("rmse", "RMSE", "{:.5f}".format),
        *build_seed_columns(5, "rmse_abs", "RMSE of the absolute return"),
        *build_dm_columns("dm_abs"),
        Column("direction", "accuracy", "ratio"),
        Column("nu", "nu", "{:.2f}".format),
    ]
    rows = scores.assign(variant=scores["variant"].replace("test", "none"))
    table = build_score_table("One setting at a time", rows, columns, "DM is that of the absolute return.")
    return Section("Training and robustness", [[chart], [table]])


def _build_data_section(table: pd.DataFrame, returns: pd.DataFrame) -> Section:
    statistics = table[table["variant"] == "returns"]
    columns = [SERIES_COLUMN, *build_metric_columns(4, "mean", "deviation", "minimum", "maximum", iqr="IQR")]
    columns += [
        *build_metric_columns(2, "skewness", "kurtosis", adf="ADF"),
        Column("adf_p", "ADF, p", "pvalue"),
    ]
    statistics_table = build_score_table(
        "Statistics", statistics, columns, "Our kurtosis is excess kurtosis."
    )

    tests = table[table["p_lag1"].notna()]
    lag_columns = build_metric_columns(
        3, **{f"p_lag{lag + 1}": f"lag {lag + 1}" for lag in range(GRANGER_LAGS)}
    )
    granger_table = build_score_table(
        "Granger tests",
        tests.assign(name=tests["model"] + " " + tests["variant"].str.replace("_", " the ")),
        [Column("name", "test"), *lag_columns, Column("p_robust_holm", "robust", "pvalue")],
        "The p-value of the SSR F-test. Robust is the row's lowest p-value after correction for "
        "heteroscedasticity and multiple testing (Holm).",
    )
    correlation_columns = [Column(f"correlation_{name}", name, "{:z.2f}".format) for name in returns.columns]
    correlation_table = build_score_table("Correlations", statistics, [SERIES_COLUMN, *correlation_columns])
    criteria = table[table["model"] == "lag_order"].set_index("variant").filter(regex=r"^lag\d").T
    criteria_table = build_score_table(
        "Lag order of a vector autoregression",
        criteria.assign(lags=range(len(criteria))),
        [Column("lags", "lags", "integer"), Column("aic", "AIC", "ratio"), Column("bic", "BIC", "ratio")],
    )
    dates = returns.index.to_numpy()
    charts = [
        Chart(name, [Line(dates, returns[name], name, width=1)], y_label="log return", y_format=".0%")
        for name in returns.columns
    ]
    return Section(
        "The data",
        [
            [statistics_table],
            *batched(charts, 3, strict=False),
            [granger_table],
            [correlation_table, criteria_table],
        ],
        f"{len(returns):,} log returns, between days on which every series has a positive value.",
    )
