"""The report of ml-comparison."""

from collections.abc import Sequence
from itertools import batched

import numpy as np
import pandas as pd

from oilcast.reporting.charts import Chart, Line, Points
from oilcast.reporting.page import Block, Section
from oilcast.reporting.views import MODEL
from oilcast.results import Column, Table
from oilcast.studies.fits import FitResult
from oilcast.studies.ml_comparison.claims import SETTINGS_LABELS, SPLIT_LABELS, TERMS
from oilcast.studies.results import Results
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


def build_sections(results: Results) -> list[Section]:
    table = results.to_wide_table()
    is_coefficient = table["model"] == "coefficients"
    shuffles = table[table["variant"] == "shuffles"].iloc[0]
    introductions = {
        "": "All test days follow all training days, as in real forecasting.",
        "-shuffled": (
            "Test days are interleaved with training days, so these are not forecasts. Over many shuffles "
            f"the test RMSE of no_change ranges from {shuffles['rmse_q05']:.2f} to "
            f"{shuffles['rmse_q95']:.2f} (5% to 95%)."
        ),
    }
    sections = []
    for split, split_label in SPLIT_LABELS.items():
        tables = [
            _build_error_table(
                f"{title} days, with {label}", table[~is_coefficient], subset + split + settings
            )
            for subset, title in (("test", "Test"), ("train", "Training"))
            for settings, label in SETTINGS_LABELS.items()
        ]
        split_sweeps = {key: sweep for key, sweep in results.sweeps.items() if key.variant == f"test{split}"}
        tables.append(build_search_table(split_sweeps, "the midpoint of the space"))
        charts = [
            _plot_test_forecasts(key.model, fit, is_shuffled=bool(split))
            for key, fit in results.fits.items()
            if key.variant == f"test{split}"
        ]
        rows: list[Sequence[Block]] = [
            *([block] for block in tables if len(block.rows)),
            *batched(charts, 2, strict=False),
        ]
        sections.append(Section(f"The {split_label} split", rows, introductions[split]))
    return [*sections, Section("Least squares", [[_build_coefficient_table(table[is_coefficient])]])]


def _build_error_table(title: str, scores: pd.DataFrame, variant: str) -> Table:
    rows = scores[scores["variant"] == variant]
    columns = [
        MODEL,
        *build_seed_columns(3, "rmse", "RMSE"),
        *build_metric_columns(2, mse="MSE"),
        *build_metric_columns(3, mae="MAE"),
        *build_metric_columns(2, mape="MAPE %"),
        *build_metric_columns(4, r2="R2"),
    ]
    caption = f"Errors are in {PRICE_UNIT}."
    if variant.startswith("train"):
        return build_score_table(title, rows, columns, caption, collapsed=True)
    return build_score_table(title, rows, columns + build_dm_columns(), f"{caption} {DM_CAPTION}")


def _plot_test_forecasts(model: str, fit: FitResult, is_shuffled: bool) -> Chart:
    history, title = fit.task.history, f"{model}, with the paper's parameters"
    rows = np.setdiff1d(fit.task.origins, fit.task.training_rows)
    actual, forecast = history.prices[rows + 1], fit.prices[rows]
    if not is_shuffled:
        return plot_forecasts(title, history.dates[rows + 1], actual, {"predicted": forecast}, PRICE_UNIT)
    bounds = [actual.min(), actual.max()]
    diagonal = Line(bounds, bounds, "no error", color="muted", dashed=True)
    return Chart(
        title,
        [diagonal, Points(actual, forecast, "predicted", size=4)],
        x_label=f"actual, {PRICE_UNIT}",
        y_label=f"predicted, {PRICE_UNIT}",
    )


def _build_coefficient_table(fits: pd.DataFrame) -> Table:
    rows = pd.DataFrame(
        {str(name).replace(term, "value"): value for name, value in fit.items()}
        | {"name": f"{term}, {SPLIT_LABELS[fit['variant'].removeprefix('train')]}"}
        for fit in fits.to_dict("records")
        for term in TERMS
    )
    columns = [
        Column("name", "term"),
        *build_metric_columns(5, value="estimate"),
        Column("value_from", "95% from", "{:.5f}".format),
        Column("value_to", "to", "{:.5f}".format),
        Column("value_se", "standard error", "{:.5f}".format),
        Column("value_t", "t", "{:.2f}".format),
        Column("value_p", "p", "pvalue"),
        *build_metric_columns(4, r2="R2"),
    ]
    return build_score_table(
        "The price regressed on the previous price, over the training days", rows, columns
    )
