"""Which columns are shown, and how values are formatted: the same in a terminal and on a page."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from oilcast.params import BENCHMARKS
from oilcast.reporting.summaries import CONFIDENCE_SET_LEVEL, format_count, format_number

# A column's name, label and formatter. None selects the formatter by the column's type and magnitude.
type Column = tuple[str, str, Callable[[Any], str] | None]
STEP_NAMES = {"daily": "trading day", "weekly": "week", "monthly": "month"}
ABSENT = "-"
UNKNOWN_UNIT = "unit unknown"
NUMERIC_TEXT = re.compile(r"(?!\d{4} (?!to ))[-+<>$(]*\d|-?$")  # "2026 average" is a name

format_share, format_gain = "{:.1%}".format, "{:+z.1%}".format
format_integer, format_ratio = "{:z,.0f}".format, "{:z.3f}".format


def format_pvalue(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def format_level(value: float) -> str:
    return f"{value * 100:g}%"


def format_date(value: Any) -> str:
    return str(value)[:10]


def format_horizon(sampling: str, horizon: int) -> str:
    return f"{format_count(horizon, STEP_NAMES[sampling])} ahead"


def _list_skill_columns(score: str) -> list[Column]:
    return [(f"{score}_skill_{name}", f"vs {name}", format_gain) for name in BENCHMARKS]


MODEL: Column = ("model", "model", str)
CRPS: list[Column] = [("crps", "CRPS", None), *_list_skill_columns("crps")]
RMSE: Column = ("rmse", "RMSE", None)
COVERAGE: list[Column] = [("coverage_80", "in 80%", format_share), ("coverage_95", "in 95%", format_share)]
BEST_SET: Column = ("p_best", "best set", lambda pvalue: "yes" if pvalue >= CONFIDENCE_SET_LEVEL else "no")
PERIOD_VIEW: list[Column] = [
    ("period", "period", str),
    MODEL,
    ("outcomes", "outcomes", format_integer),
    *CRPS,
    RMSE,
    *COVERAGE,
]
VIEWS: dict[str, list[Column]] = {
    "leaderboard": [MODEL, *CRPS, ("p_better_garch", "p", format_pvalue), BEST_SET, RMSE, *COVERAGE],
    "tests": [
        MODEL,
        *(
            column
            for name in BENCHMARKS
            for column in (
                (f"crps_skill_{name}", f"vs {name}", format_gain),
                (f"crps_low_{name}", "from", format_gain),
                (f"crps_high_{name}", "to", format_gain),
                (f"p_better_{name}", "p better", format_pvalue),
                (f"p_worse_{name}", "p worse", format_pvalue),
            )
        ),
        ("p_best", "p best set", format_pvalue),
    ],
    "point": [
        MODEL,
        ("mse", "MSE", None),
        RMSE,
        ("mae", "MAE", None),
        ("mape", "MAPE", "{:.2f}%".format),
        ("r2", "R2", "{:z.4f}".format),
        ("r2_oos", "R2 vs last", "{:+z.4f}".format),
        ("p_mse_no_change", "p", format_pvalue),
    ],
    "direction": [
        MODEL,
        *((name, name, format_share) for name in ("accuracy", "precision", "recall")),
        ("f1", "F1", format_ratio),
        ("auc", "AUC", format_ratio),
        ("p_direction", "p", format_pvalue),
        *(
            (name, name.replace("_", " "), format_integer)
            for name in ("true_up", "false_up", "false_down", "true_down")
        ),
    ],
    "ranges": [
        MODEL,
        ("coverage_50", "in 50%", format_share),
        *COVERAGE,
        *((f"width_{width}", f"width {width}%", None) for width in (80, 95)),
        ("pit_distance", "PIT gap", format_ratio),
        *((f"pinball_{tail:02}", f"pinball {tail}%", None) for tail in (1, 99)),
    ],
    "volatility": [
        MODEL,
        ("magnitude_rmse", "RMSE", None),
        *_list_skill_columns("magnitude_rmse"),
        ("magnitude_mae", "MAE", None),
        ("qlike", "QLIKE", format_ratio),
        ("qlike_gain_garch", "below garch", "{:+z.3f}".format),
    ],
    "extremes": [
        MODEL,
        ("extreme_share_mse", "share of MSE", format_share),
        RMSE,
        ("trimmed_rmse", "without", None),
        ("extreme_share_crps", "share of CRPS", format_share),
        ("crps", "CRPS", None),
        ("trimmed_crps", "without", None),
        ("trimmed_skill_garch", "then vs garch", format_gain),
    ],
    "years": PERIOD_VIEW,
    "stress": PERIOD_VIEW,
    "risk": [
        MODEL,
        ("side", "side", str),
        ("confidence", "VaR", format_level),
        ("exceedances", "exceeded", format_integer),
        ("expected", "expected", "{:.1f}".format),
        ("p_kupiec", "p Kupiec", format_pvalue),
        ("p_christoffersen", "p Christoffersen", format_pvalue),
        ("shortfall_ratio", "loss/ES", "{:.2f}".format),
        ("p_shortfall", "p ES", format_pvalue),
        ("p_holm", "p Holm", format_pvalue),
        ("fz_loss", "FZ loss", format_ratio),
        ("basel", "Basel", str),
    ],
}


def list_partial_columns(board: pd.DataFrame) -> list[Column]:
    """The leaderboard's columns if a model has only points or a few quantiles."""
    return [
        MODEL,
        ("quantile_loss", "quantile loss", None),
        ("quantile_loss_skill_garch", "vs garch", format_gain),
        RMSE,
        ("rmse_skill_no_change", "vs no_change", format_gain),
        ("mae", "MAE", None),
        ("bias", "bias", "{:+z.3f}".format),
        ("p_first", "p vs first", format_pvalue),
        *(
            (name, f"in {name.removeprefix('coverage_')}%", format_share)
            for name in board
            if name.startswith("coverage_")
        ),
    ]


def select_columns(table: pd.DataFrame, columns: Sequence[Column]) -> list[Column]:
    """Those of `columns` that hold a value in `table`."""
    return [column for column in columns if column[0] in table and table[column[0]].notna().any()]


def format_columns(table: pd.DataFrame, columns: Sequence[Column]) -> pd.DataFrame:
    """The table as text. A column that is absent or entirely missing is omitted."""
    columns = select_columns(table, columns)
    texts = [format_values(table[name], formatter) for name, _, formatter in columns]
    return pd.DataFrame(
        list(zip(*texts, strict=True)), columns=[label for _, label, _ in columns], dtype=object
    )


def format_values(values: pd.Series, formatter: Callable[[Any], str] | None = None) -> list[str]:
    """A column as text. The default formatter depends on the column's type and typical magnitude."""
    if formatter is None:
        values = values.infer_objects()
        if values.dtype.kind == "f":
            formatter = make_number_formatter(values[np.isfinite(values)].abs().median())
        else:
            formatter = format_date if values.dtype.kind == "M" else str
    return [
        formatter(value) if present else ABSENT for value, present in zip(values, values.notna(), strict=True)
    ]


def make_number_formatter(typical: float, digits: int = 4) -> Callable[[float], str]:
    """A formatter with the decimals that give `typical` this many significant digits."""
    decimals = len(format_number(typical if np.isfinite(typical) else 0, digits).partition(".")[2])
    return f"{{:z,.{decimals}f}}".format


def is_numeric_text(cells: Sequence[str]) -> bool:
    """Whether a formatted column holds figures, and so is aligned right."""
    return all(NUMERIC_TEXT.match(cell) for cell in cells)
