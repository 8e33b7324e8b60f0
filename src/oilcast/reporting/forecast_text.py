"""A live forecast and its explanation, as text."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product

import pandas as pd

from oilcast.forecasting.table import TARGET_LABELS, TASK_COLUMNS
from oilcast.markets.units import get_decimals
from oilcast.reporting.terminal import format_table

# The rows of the short view.
SHORT_HORIZONS = {"daily": (1, 5, 21), "monthly": (1, 2, 6, 12), "yearly": (1, 2)}


def select_short_rows(
    table: pd.DataFrame, horizons: Mapping[str, Sequence[int]] = SHORT_HORIZONS
) -> pd.DataFrame:
    """A market with none of `horizons` keeps its first row."""
    tasks = zip(table["sampling"], table["horizon"], strict=True)
    is_selected = pd.Series(
        [horizon in horizons.get(sampling, ()) for sampling, horizon in tasks], table.index
    )
    has_selection = is_selected.groupby(table["market"]).transform("any")
    return table[is_selected | (~has_selection & ~table["market"].duplicated())]


def format_forecast(table: pd.DataFrame, is_short: bool = False) -> str:
    """A block for each task. The short view has one for each market, and risk only for a position."""
    if is_short:
        table = select_short_rows(table)
    groups = table.groupby(["market", "model"] if is_short else TASK_COLUMNS, sort=False)
    blocks = [_format_block(rows, is_short) for _, rows in groups]
    if is_short:
        blocks.append("A range holds the outcome with that probability. --all prints every row, with VaR.")
        if "barrels" not in table:
            return "\n\n".join(blocks)
    first_row = table.iloc[0]
    position = "one unit"
    if "barrels" in table:
        side = "short" if first_row["barrels"] < 0 else "long"
        position = f"{abs(first_row['barrels']):,.10g} barrels {side}, in dollars"
    legend = (
        f"VaR and ES (expected shortfall) at {100 * first_row['confidence']:g}%: the loss on {position}, "
        "from the price at the origin, or from an average's mean."
    )
    return "\n\n".join([*blocks, legend])


def format_explanation(table: pd.DataFrame) -> str:
    blocks = []
    for _, rows in table.groupby([*TASK_COLUMNS, "horizon"], sort=False):
        first_row = rows.iloc[0]
        decimals = get_decimals(first_row["unit"], rows["median"].iloc[-1])
        signs = ["", *["+"] * (len(rows) - 2), ""]
        columns = {
            label: [f"{value:{sign}z.{decimals}f}" for value, sign in zip(rows[name], signs, strict=True)]
            for label, name in (("median", "median"), ("width of 80% range", "width_80"))
        }
        title = f"{_describe_task(first_row)}, {first_row['period']}"
        blocks.append(f"{title}\n{format_table(pd.DataFrame({'cause': rows['cause'].to_numpy()} | columns))}")
    legend = "The first row has the market's long-run volatility. Each later cause adds to the rows above it."
    return "\n\n".join([*blocks, legend])


def describe_past_targets(table: pd.DataFrame) -> list[str]:
    advice = "Targets marked * are past. `oilcast data fetch` gets newer prices; --price takes a quote."
    return [advice] if table["past"].any() else []


def label_targets(rows: pd.DataFrame) -> pd.Series:
    is_named_period = rows["sampling"].isin(["monthly", "quarterly", "yearly"])
    labels = rows["period"].where(~is_named_period, rows["period"] + " average")
    known = ", " + rows["known_days"].astype(str) + " of " + rows["period_days"].astype(str) + " days known"
    return labels + known.where(rows["known_days"] > 0, "") + rows["past"].map({True: "*", False: ""})


def format_range(rows: pd.DataFrame, low: str, high: str) -> pd.Series:
    format_price = make_price_formatter(rows.iloc[0])
    return rows[low].map(format_price) + " to " + rows[high].map(format_price)


def _format_block(rows: pd.DataFrame, is_short: bool) -> str:
    first_row, format_price = rows.iloc[0], make_price_formatter(rows.iloc[0])
    is_daily = (rows["sampling"] == "daily").all()
    columns = {"date" if is_daily else "period": label_targets(rows)}
    columns |= {"days": rows["horizon"].astype(str)} if is_daily else {}
    columns |= {"median": rows["q0.5"].map(format_price), "mean": rows["mean"].map(format_price)}
    if rows["curve"].notna().any():
        columns["curve"] = rows["curve"].map(format_price)
    for label, low, high in (("80% range", "q0.1", "q0.9"), ("95% range", "q0.025", "q0.975")):
        columns[label] = format_range(rows, low, high)
    if "barrels" in rows:
        for label in ("VaR", "ES"):
            columns[label] = rows[f"{label.lower()}_money"].map(_format_loss)
    elif not is_short:
        for side, label in product(("long", "short"), ("VaR", "ES")):
            columns[f"{label} {side}"] = rows[f"{label.lower()}_{side}"].map(format_price)
    for side in ("above", "below", "touch"):
        if side in rows:
            columns[f"{side} {first_row[side]:g}"] = rows[f"chance_{side}"].map(_format_probability)
    source = "fitted here" if pd.isna(first_row["version"]) else f"version {first_row['version']}"
    if pd.notna(first_row["version"]) and not rows["calibrated"].all():
        source += ", not calibrated: see below"
    title = (
        f"{_describe_task(first_row, is_short)}: {first_row['model']} "
        f"({source}), from {format_price(first_row['last'])} on {first_row['origin'].date()}"
    )
    if "scenario" in rows:
        title += f", under the scenario ({format_price(first_row['baseline_last'])} without it)"
    return f"{title}\n{format_table(pd.DataFrame(columns))}"


def _describe_task(row: pd.Series, is_short: bool = False) -> str:
    unit = f"in {row['unit']}" if row["unit"] else "(unit unknown)"
    return (
        f"{row['market']} {unit}" if is_short else f"{row['market']} {TARGET_LABELS[row['sampling']]} {unit}"
    )


def make_price_formatter(row: pd.Series) -> Callable[[float], str]:
    decimals = get_decimals(row["unit"], row["last"])
    return lambda price: "-" if pd.isna(price) else f"{price:z.{decimals}f}"


def _format_loss(loss: float) -> str:
    return "no unit" if pd.isna(loss) else f"{loss:,.0f}"


def _format_probability(value: float) -> str:
    """The quantiles end at one in a thousand."""
    return "<0.1%" if value <= 0.001 else ">99.9%" if value >= 0.999 else f"{value:.1%}"
