"""Paths, portfolio risk, budgets and a book's backtest, for a terminal."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from oilcast.markets.units import format_price
from oilcast.reporting.terminal import format_table

if TYPE_CHECKING:
    from oilcast.risk.budget import BudgetResult
    from oilcast.risk.simulation import SimulationResult
    from oilcast.risk.var.backtest import BookBacktest
    from oilcast.risk.var.portfolio import RiskResult

MAX_POSITION_ROWS = 40
MAX_EXCEEDANCE_ROWS = 10


def format_risk(result: RiskResult) -> str:
    money = {"var": "VaR", "es": "ES", "component_var": "component VaR", "stressed_var": "stressed VaR"}
    money |= {"scenario_pnl": "scenario P&L"} if "scenario_pnl" in result.table else {}
    blocks = [
        f"Value at risk (VaR) and expected shortfall (ES) at {100 * result.confidence:g}%, "
        f"from {result.origin}, in dollars."
    ]
    for horizon, rows in result.table.groupby("horizon", sort=False):
        positions, total = rows.iloc[:-1], rows.iloc[-1:]
        title = f"{horizon} trading day{'s' * (horizon != 1)}"
        if total["var"].iloc[0] >= 1:
            relative_error = total["sampling_error"].iloc[0] / total["var"].iloc[0]
            title += f" (sampling error {relative_error:.1%} of the total VaR)"
        if len(positions) > MAX_POSITION_ROWS:
            title += (
                f"\nThe {MAX_POSITION_ROWS} largest components of {len(positions):,}; --out writes them all."
            )
            positions = positions.loc[positions["component_var"].abs().nlargest(MAX_POSITION_ROWS).index]
        table = _format_columns(
            pd.concat([positions, total]),
            {"name": "position"} | money,
            dict.fromkeys(money, _format_money(rows["var"])),
        )
        blocks.append(f"{title}\n{table}")
    if len(crises := result.crises):
        labels = {
            "crisis": "crisis",
            "start": "from",
            "end": "to",
            "pnl": "P&L",
            "worst_pnl": "worst P&L",
            "worst_date": "on",
        }
        formats = dict.fromkeys(["pnl", "worst_pnl"], _format_money(crises["pnl"]))
        blocks.append(f"Today's book under past crises\n{_format_columns(crises, labels, formats)}")
    return "\n\n".join(blocks) + "\n"


def format_budget(result: BudgetResult) -> str:
    table, level = result.table, f"{100 * result.confidence:g}%"
    labels = {"period": "period"}
    for book in ("unhedged", "hedged"):
        labels |= {f"{book}_mean": book, f"{book}_low": f"{book} low", f"{book}_cfar": f"{book} CFaR"}
    format_money = _format_money(table["unhedged_mean"].abs() + table["hedged_cfar"])
    lines = _format_columns(table, labels, dict.fromkeys(list(labels)[1:], format_money)).splitlines()
    for row_index in reversed(table.drop_duplicates("sampling").index[1:]):
        lines.insert(row_index + 1, "")
    blocks = [
        f"Expected cash flows from {result.origin}, in dollars. A cash flow is above its low with "
        f"{level} probability.\nCash flow at risk (CFaR) is the expected cash flow less the low.",
        "\n".join(lines),
    ]
    if len(result.hedges):
        labels = {
            "exposure": "exposure",
            "hedge": "swaps on",
            "current_ratio": "ratio now",
            "optimal_ratio": "best ratio",
            "correlation": "correlation",
            "unhedged_cfar": "unhedged CFaR",
            "residual_cfar": "CFaR left (basis risk)",
        }
        formats: dict[str, Callable[[float], str]] = dict.fromkeys(
            ["current_ratio", "optimal_ratio", "correlation"], "{:z.2f}".format
        )
        formats |= dict.fromkeys(["unhedged_cfar", "residual_cfar"], format_money)
        blocks.append(
            f"Hedge ratios, by volume, that minimise CFaR\n{_format_columns(result.hedges, labels, formats)}"
        )
    return "\n\n".join(blocks) + "\n"


def format_book_backtest(result: BookBacktest) -> str:
    var, exceedances, level = result.var, result.exceedances, f"{100 * result.confidence:g}%"
    first = result.table.iloc[0]
    period = {"daily": "day", "weekly": "week", "monthly": "month"}[first["sampling"]]
    format_money = _format_money(var["var"])
    format_loss = _format_money(result.scores["tail_loss"])
    formats = {
        "crps": format_loss,
        "tail_loss": format_loss,
        **dict.fromkeys(
            ["energy", "variogram", "p_kupiec", "p_christoffersen", "p_shortfall"], "{:.3f}".format
        ),
        **dict.fromkeys(["coverage_80", "exceeded_long", "exceeded_short"], "{:.1%}".format),
    }
    accuracy = {
        "model": "method",
        "crps": "CRPS",
        "tail_loss": "tail loss",
        "energy": "energy score",
        "variogram": "variogram score",
        "coverage_80": "80% range held",
    }
    tests = {
        "model": "method",
        "exceeded_long": "VaR exceeded",
        "exceeded_short": "opposite book",
        "p_kupiec": "p Kupiec",
        "p_christoffersen": "p Christoffersen",
        "p_shortfall": "p shortfall",
        "basel": "Basel light",
    }
    blocks = [
        f"Backtest of the book's {first['horizon']}-{period} VaR at {level}: {len(var):,} outcomes from "
        f"{var['target'].iloc[0].date()} to {var['target'].iloc[-1].date()}, in dollars.",
        _format_columns(result.scores, tests, formats),
        f"Accuracy (lower scores are better)\n{_format_columns(result.scores, accuracy, formats)}",
    ]
    title = f"Exceedances: {len(exceedances)}, against {len(var) * (1 - result.confidence):.1f} expected"
    if len(exceedances) > MAX_EXCEEDANCE_ROWS:
        title += f". The last {MAX_EXCEEDANCE_ROWS} follow; --out writes every date."
    labels = {"target": "date", "var": "VaR", "es": "ES", "pnl": "P&L"}
    listing = _format_columns(
        exceedances.tail(MAX_EXCEEDANCE_ROWS), labels, dict.fromkeys(["var", "es", "pnl"], format_money)
    )
    return "\n\n".join([*blocks, f"{title}\n{listing}" if len(exceedances) else title]) + "\n"


def format_simulation(result: SimulationResult) -> str:
    records = []
    for row in result.summary.to_dict("records"):
        prices = {
            key: format_price(value, row["unit"], False)
            for key, value in row.items()
            if isinstance(value, float)
        }
        records.append(
            {
                "market": row["market"],
                "unit": row["unit"],
                "last": prices["last"],
                "mean": prices["mean"],
                "median": prices["q0.5"],
                "80% range": f"{prices['q0.1']} to {prices['q0.9']}",
                "95% range": f"{prices['q0.025']} to {prices['q0.975']}",
            }
        )
    last_date = result.summary["date"].iloc[0].date()
    title = f"{result.table['path'].iloc[-1]:,} paths from {result.origin}. Prices on {last_date}:"
    return f"{title}\n{format_table(pd.DataFrame(records))}\n"


def format_touches(result: SimulationResult) -> list[str]:
    units = dict(zip(result.summary["market"], result.summary["unit"], strict=True))
    return [
        f"{row['market']} closes at or {row['direction']} "
        f"{format_price(row['price'], units[row['market']])} by {row['date'].date()} "
        f"on {row['probability']:.1%} of paths (sampling error {row['sampling_error']:.1%})."
        for row in result.touches.to_dict("records")
    ]


def _format_money(amounts: pd.Series) -> Callable[[float], str]:
    """Whole dollars, unless `amounts` are as small as those of a few barrels."""
    return f"{{:z,.{0 if amounts.abs().max() >= 1000 else 3}f}}".format


def _format_columns(
    table: pd.DataFrame, labels: Mapping[str, str], formats: Mapping[str, Callable[[Any], str]]
) -> str:
    """The columns in `labels` that have any value."""
    columns = {
        label: table[name].map(formats[name], na_action="ignore") if name in formats else table[name]
        for name, label in labels.items()
        if table[name].notna().any()
    }
    return format_table(pd.DataFrame(columns))
