"""VaR, expected shortfall and exceedance probabilities for the rows of a forecast table."""

import datetime as dt
import math
from typing import Any

import numpy as np
import pandas as pd

from oilcast.errors import OilcastError
from oilcast.evaluation.distribution import compute_probability_below
from oilcast.evaluation.risk_backtests import CONFIDENCES, SIDES, compute_expected_shortfall, compute_var
from oilcast.forecasting.table import QUANTILE_COLUMNS, TableLike
from oilcast.markets.units import convert_quantity


def validate_confidence(confidence: float) -> None:
    if confidence not in CONFIDENCES:
        raise OilcastError(
            f"confidence={confidence} is invalid; expected one of {', '.join(map(str, CONFIDENCES))}."
        )


def compute_risk_columns(table: TableLike, today: dt.date, confidence: float) -> dict[str, Any]:
    """`past`, `confidence`, and the VaR and expected shortfall of one unit on each side.

    A daily price's loss is measured from `last`. An average's loss is measured from `mean`, because `last`
    can lie outside the whole distribution of an average whose period is nearly over.
    """
    validate_confidence(confidence)
    marked = {name: table[name] for name in QUANTILE_COLUMNS}
    marked["last"] = np.where(table["sampling"] == "daily", table["last"], table["mean"])
    columns = {"past": table["target"] < np.datetime64(today), "confidence": confidence}
    for side in SIDES:
        columns[f"var_{side}"] = compute_var(marked, confidence, side)
        columns[f"es_{side}"] = compute_expected_shortfall(marked, confidence, side)
    return columns


def add_risk_measures(
    table: pd.DataFrame,
    today: dt.date,
    confidence: float = 0.99,
    barrels: float | None = None,
    above: float | None = None,
    below: float | None = None,
) -> pd.DataFrame:
    """`table` with the risk columns. `barrels` is negative if short, and needs the column `unit`."""
    columns = compute_risk_columns(table, today, confidence)
    for name, value in (("barrels", barrels), ("above", above), ("below", below)):
        if value is not None and not math.isfinite(value):
            raise OilcastError(f"{name}={value} is invalid; expected a finite number.")
    if barrels is not None:
        side = "short" if barrels < 0 else "long"
        quantities = _convert_barrels(table, abs(barrels))
        columns["barrels"] = barrels
        columns |= {f"{name}_money": quantities * columns[f"{name}_{side}"] for name in ("var", "es")}
    if above is not None:
        columns |= {"above": above, "chance_above": 1 - compute_probability_below(table, above)}
    if below is not None:
        columns |= {"below": below, "chance_below": compute_probability_below(table, below)}
    return pd.concat([table, pd.DataFrame(columns, table.index)], axis=1)


def _convert_barrels(table: pd.DataFrame, barrels: float) -> np.ndarray:
    """`barrels` in each row's price unit. NaN where it cannot be converted, or an error if it is nowhere."""
    quantities, errors = np.full(len(table), np.nan), []
    units = table["unit"].to_numpy() if "unit" in table else np.full(len(table), None)
    for market, row_indices in table.groupby("market", sort=False).indices.items():
        unit = units[row_indices[0]]
        try:
            quantities[row_indices] = convert_quantity(
                barrels, "bbl", None if pd.isna(unit) else unit or None, str(market)
            )
        except OilcastError as error:
            errors.append(error)
    if errors and np.isnan(quantities).all():
        raise errors[0]
    return quantities
