"""The tables and charts that the studies' reports share."""

from collections.abc import Mapping, Sequence
from itertools import batched

import numpy as np
import pandas as pd

from oilcast.backtesting.sweeps import Sweep
from oilcast.reporting.charts import Chart, Line
from oilcast.reporting.page import Paragraphs, Section
from oilcast.reporting.summaries import SIGNIFICANCE
from oilcast.reporting.tables import style_cells
from oilcast.reporting.views import MODEL
from oilcast.results import Column, Table
from oilcast.studies.results import Claim, Publication, ResultKey

DM_CAPTION = (
    "DM is the Diebold-Mariano statistic of squared errors against no_change: below zero is better, "
    "and p is two-sided. A network's figures are means over its seeds."
)
QUICK_RUN_WARNING = "This is a quick run, with too little training and search to evaluate any claim."
CLAIMS_PER_ROW = 3
PRICE_UNIT = "$/bbl"


def build_claims_section(publication: Publication, claims: Sequence[Claim], is_quick: bool) -> Section:
    blocks = [Paragraphs(claim.text, [claim.verdict.capitalize(), claim.evidence]) for claim in claims]
    warning_rows = [(Paragraphs("", [], [QUICK_RUN_WARNING]),)] if is_quick else []
    rows = [*warning_rows, *batched(blocks, CLAIMS_PER_ROW, strict=False)]
    return Section("The paper's claims", rows, publication.source)


def build_metric_columns(decimals: int, /, *metrics: str, **labels: str) -> list[Column]:
    """Our figure and the paper's, for each metric. Those in `labels` are not labeled by their name."""
    return [
        Column(prefix + metric, label + suffix, f"{{:z,.{decimals}f}}".format)
        for metric, label in ({metric: metric for metric in metrics} | labels).items()
        for prefix, suffix in (("", ""), ("published_", ", paper"))
    ]


def build_seed_columns(decimals: int, metric: str, label: str) -> list[Column]:
    """A metric's columns, with its range over seeds."""
    own, published = build_metric_columns(decimals, **{metric: label})
    return [
        own,
        published,
        *(Column(f"{metric}_{end}", f"{end}est seed", own.kind) for end in ("low", "high")),
    ]


def build_dm_columns(name: str = "dm", label: str = "DM") -> list[Column]:
    formatter = "{:+z.2f}".format
    return [
        Column(name, label, formatter),
        Column(f"published_{name}", f"{label}, paper", formatter),
        Column(f"{name}_p", f"{label}, p", "pvalue"),
    ]


def build_score_table(
    title: str, rows: pd.DataFrame, columns: Sequence[Column], caption: str = "", collapsed: bool = False
) -> Table:
    """Styles a significant Diebold-Mariano p-value by the statistic's sign."""
    styles = {}
    for name in rows.filter(regex="^dm.*_p$"):
        is_significant, is_better = rows[name] < SIGNIFICANCE, rows[str(name).removesuffix("_p")] < 0
        styles |= style_cells(is_significant & is_better, str(name), "good")
        styles |= style_cells(is_significant & ~is_better, str(name), "bad")
    return Table("scores", title, rows, columns, caption, styles=styles, collapsed=collapsed)


def build_search_table(sweeps: Mapping[ResultKey, Sweep], initial_settings: str) -> Table:
    rows = pd.DataFrame(
        {
            "model": key.model,
            "sampler": sweep.sampler,
            "trials": len(sweep.trials),
            "first": sweep.trials[0]["loss"],
            "best": min(trial["loss"] for trial in sweep.trials if trial["loss"] is not None),
            "settings": ", ".join(f"{name} {value}" for name, value in sweep.best.items()),
        }
        for key, sweep in sweeps.items()
    )
    columns = [
        MODEL,
        Column("sampler", "sampler"),
        Column("trials", "trials", "integer"),
        Column("first", "first trial", "ratio"),
        Column("best", "best trial", "ratio"),
        Column("settings", "best settings"),
    ]
    caption = f"Validation RMSE in {PRICE_UNIT}. The first trial uses {initial_settings}."
    return build_score_table("Search results", rows, columns, caption, collapsed=True)


def plot_forecasts(
    title: str, dates: np.ndarray, actual: np.ndarray, forecasts: Mapping[str, np.ndarray], unit: str
) -> Chart:
    lines = [
        Line(dates, forecast, name, color=index, width=1)
        for index, (name, forecast) in enumerate(forecasts.items())
    ]
    return Chart(title, [Line(dates, actual, "actual", color="ink", width=1), *lines], y_label=unit)
