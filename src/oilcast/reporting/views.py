"""The columns of each view of a leaderboard."""

import pandas as pd

from oilcast.params import BENCHMARKS
from oilcast.reporting.summaries import CONFIDENCE_SET_LEVEL
from oilcast.reporting.tables import format_level
from oilcast.results import Column


def _list_skill_columns(score: str) -> list[Column]:
    return [Column(f"{score}_skill_{name}", f"vs {name}", "gain") for name in BENCHMARKS]


MODEL = Column("model", "model")
CRPS = [Column("crps", "CRPS", "number"), *_list_skill_columns("crps")]
RMSE = Column("rmse", "RMSE", "number")
COVERAGE = [Column("coverage_80", "in 80%", "percent"), Column("coverage_95", "in 95%", "percent")]
BEST_SET = Column("p_best", "best set", lambda pvalue: "yes" if pvalue >= CONFIDENCE_SET_LEVEL else "no")
PERIOD_VIEW = [
    Column("period", "period"),
    MODEL,
    Column("outcomes", "outcomes", "integer"),
    *CRPS,
    RMSE,
    *COVERAGE,
]
VIEWS: dict[str, list[Column]] = {
    "leaderboard": [MODEL, *CRPS, Column("p_better_garch", "p", "pvalue"), BEST_SET, RMSE, *COVERAGE],
    "tests": [
        MODEL,
        *(
            column
            for name in BENCHMARKS
            for column in (
                Column(f"crps_skill_{name}", f"vs {name}", "gain"),
                Column(f"crps_low_{name}", "from", "gain"),
                Column(f"crps_high_{name}", "to", "gain"),
                Column(f"p_better_{name}", "p better", "pvalue"),
                Column(f"p_worse_{name}", "p worse", "pvalue"),
            )
        ),
        Column("p_best", "p best set", "pvalue"),
    ],
    "point": [
        MODEL,
        Column("mse", "MSE", "number"),
        RMSE,
        Column("mae", "MAE", "number"),
        Column("mape", "MAPE", "{:.2f}%".format),
        Column("r2", "R2", "{:z.4f}".format),
        Column("r2_oos", "R2 vs last", "{:+z.4f}".format),
        Column("p_mse_no_change", "p", "pvalue"),
    ],
    "direction": [
        MODEL,
        *(Column(name, name, "percent") for name in ("accuracy", "precision", "recall")),
        Column("f1", "F1", "ratio"),
        Column("auc", "AUC", "ratio"),
        Column("p_direction", "p", "pvalue"),
        *(
            Column(name, name.replace("_", " "), "integer")
            for name in ("true_up", "false_up", "false_down", "true_down")
        ),
    ],
    "ranges": [
        MODEL,
        Column("coverage_50", "in 50%", "percent"),
        *COVERAGE,
        *(Column(f"width_{width}", f"width {width}%", "number") for width in (80, 95)),
        Column("pit_distance", "PIT gap", "ratio"),
        *(Column(f"pinball_{tail:02}", f"pinball {tail}%", "number") for tail in (1, 99)),
    ],
    "volatility": [
        MODEL,
        Column("magnitude_rmse", "RMSE", "number"),
        *_list_skill_columns("magnitude_rmse"),
        Column("magnitude_mae", "MAE", "number"),
        Column("qlike", "QLIKE", "ratio"),
        Column("qlike_gain_garch", "below garch", "{:+z.3f}".format),
    ],
    "extremes": [
        MODEL,
        Column("extreme_share_mse", "share of MSE", "percent"),
        RMSE,
        Column("trimmed_rmse", "without", "number"),
        Column("extreme_share_crps", "share of CRPS", "percent"),
        Column("crps", "CRPS", "number"),
        Column("trimmed_crps", "without", "number"),
        Column("trimmed_skill_garch", "then vs garch", "gain"),
    ],
    "years": PERIOD_VIEW,
    "stress": PERIOD_VIEW,
    "risk": [
        MODEL,
        Column("side", "side"),
        Column("confidence", "VaR", format_level),
        Column("exceedances", "exceeded", "integer"),
        Column("expected", "expected", "{:.1f}".format),
        Column("p_kupiec", "p Kupiec", "pvalue"),
        Column("p_christoffersen", "p Christoffersen", "pvalue"),
        Column("shortfall_ratio", "loss/ES", "{:.2f}".format),
        Column("p_shortfall", "p ES", "pvalue"),
        Column("p_holm", "p Holm", "pvalue"),
        Column("fz_loss", "FZ loss", "ratio"),
        Column("basel", "Basel"),
    ],
}
VIEWS_WITHOUT_UNIT = ("tests", "direction", "volatility", "risk")  # no column is in the price's unit


def list_partial_columns(board: pd.DataFrame) -> list[Column]:
    """The leaderboard's columns if a model has only points or a few quantiles."""
    return [
        MODEL,
        Column("quantile_loss", "quantile loss", "number"),
        Column("quantile_loss_skill_garch", "vs garch", "gain"),
        RMSE,
        Column("rmse_skill_no_change", "vs no_change", "gain"),
        Column("mae", "MAE", "number"),
        Column("bias", "bias", "{:+z.3f}".format),
        Column("p_first", "p vs first", "pvalue"),
        *(
            Column(name, f"in {name.removeprefix('coverage_')}%", "percent")
            for name in board.columns
            if name.startswith("coverage_")
        ),
    ]
