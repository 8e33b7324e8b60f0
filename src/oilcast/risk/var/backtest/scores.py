"""The scores and tests of each method in a book's backtest."""

import pandas as pd

from oilcast.evaluation.metrics import compute_pinball_loss, crps, is_covered
from oilcast.evaluation.risk_backtests import (
    backtest_risk,
    compute_expected_shortfall,
    compute_var,
    find_exceedances,
)
from oilcast.forecasting.table import COLUMNS
from oilcast.notes import Note
from oilcast.risk.var.results import BookBacktest

JOINT_SCORES = ["energy", "variogram"]


def summarize_methods(table: pd.DataFrame, name: str, confidence: float, notes: list[Note]) -> BookBacktest:
    methods = {
        str(method): rows.reset_index(drop=True) for method, rows in table.groupby("model", sort=False)
    }
    tests = {method: backtest_risk(rows) for method, rows in methods.items()}
    scores = []
    for method, rows in methods.items():
        test = tests[method].set_index(["side", "confidence"])
        scores.append(
            {
                "model": method,
                "outcomes": len(rows),
                "crps": crps(rows).mean(),
                "tail_loss": (compute_pinball_loss(rows, 0.01) + compute_pinball_loss(rows, 0.99)).mean(),
                **rows[JOINT_SCORES].mean(),
                "coverage_80": is_covered(rows, 0.8).mean(),
                "exceeded_long": find_exceedances(rows, confidence, "long").mean(),
                "exceeded_short": find_exceedances(rows, confidence, "short").mean(),
                "p_kupiec": test.loc[("long", confidence), "p_kupiec"],
                "p_christoffersen": test.loc[("long", confidence), "p_christoffersen"],
                "p_shortfall": test.loc[("long", confidence), "p_shortfall"],
                "basel": test.loc[("long", 0.99), "basel"],
            }
        )
    own = methods.pop(name)
    var = own[["origin", "target"]].assign(
        var=compute_var(own, confidence, "long"),
        es=compute_expected_shortfall(own, confidence, "long"),
        pnl=own["actual"],
        exceeded=find_exceedances(own, confidence, "long"),
        **{f"var_{method}": compute_var(rows, confidence, "long") for method, rows in methods.items()},
    )
    test_table = pd.concat(tests, names=["model"]).reset_index("model").reset_index(drop=True)
    return BookBacktest(own[COLUMNS], pd.DataFrame(scores), test_table, var, confidence, notes=tuple(notes))
