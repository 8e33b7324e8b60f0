"""Values and table descriptions as displayed text: the same in a terminal and on a page."""

import math
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from oilcast.results import Table

STEP_NAMES = {"daily": "trading day", "weekly": "week", "monthly": "month"}
ABSENT = "-"
UNKNOWN_UNIT = "unit unknown"
NUMERIC_TEXT = re.compile(r"(?!\d{4} (?!to ))[-+<>$(]*\d|-?$")  # "2026 average" is a name


class FormattedColumn(NamedTuple):
    name: str
    label: str
    cells: list[str]

    @property
    def is_numeric(self) -> bool:
        return all(map(NUMERIC_TEXT.match, self.cells))


class FormattedTable(NamedTuple):
    columns: list[FormattedColumn]
    is_total: list[bool]  # for each displayed row
    caption: str


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def join_names(names: Iterable[str], conjunction: str = "and") -> str:
    *others, last = names
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def format_number(value: float, digits: int = 4) -> str:
    """`digits` significant digits, without an exponent."""
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value) or 1)))}f}"


def format_pvalue(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def format_level(value: float) -> str:
    return f"{value * 100:g}%"


def format_date(value: Any) -> str:
    return str(value)[:10]


def format_horizon(sampling: str, horizon: int) -> str:
    return f"{format_count(horizon, STEP_NAMES[sampling])} ahead"


def format_rounded(amount: float) -> str:
    """Three significant digits from 10,000 up, as in 12.3m."""
    rounded = float(f"{amount:.3g}")
    for scale, minimum, suffix in ((1e9, 1e9, "bn"), (1e6, 1e6, "m"), (1e3, 1e4, "k")):
        if minimum <= abs(rounded) < np.inf:
            return format_number(rounded / scale, 3) + suffix
    return f"{amount:z,.{2 if abs(amount) < 10 and round(amount, 2) % 1 else 0}f}"


FORMATTERS: dict[object, Callable[[Any], str]] = {
    "text": str,
    "date": format_date,
    "price": lambda price: f"{price:z,.{2 if abs(price) >= 10 or round(price, 2) == price else 4}f}",
    "integer": "{:z,.0f}".format,
    "percent": "{:z.1%}".format,
    "gain": "{:+z.1%}".format,
    "ratio": "{:z.3f}".format,
    "pvalue": format_pvalue,
}


def style_cells(is_styled: ArrayLike, column: str, style: str) -> dict[tuple[int, str], str]:
    """Entries of `Table.styles` for the rows of one column."""
    return {(index, column): style for index in np.flatnonzero(is_styled).tolist()}


def drop_display_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """A column whose name starts with an underscore holds text for a page, and stays out of downloads."""
    return rows.iloc[:, [not str(name).startswith("_") for name in rows]]


def format_cells(table: Table, is_money_rounded: bool = False) -> FormattedTable:
    """Omits empty columns, and all but `max_rows` rows and the totals."""
    rows, captions = table.rows.reset_index(drop=True), [table.caption]
    columns = [column for column in table.columns if column.name in rows and _has_value(rows[column.name])]
    is_total = np.zeros(len(rows), bool)
    for column in columns:
        if column.kind == "text":
            is_total |= rows[column.name].to_numpy(object, na_value="") == "total"
    if table.max_rows and (~is_total).sum() > table.max_rows:
        details = rows[~is_total]
        if table.rank_by:
            details = details.sort_values(table.rank_by, key=abs, ascending=False)
        selection = "largest" if table.rank_by else "first"
        captions.append(f"The {selection} {table.max_rows} of {len(details):,} rows; a file holds all.")
        rows = rows[is_total | rows.index.isin(details.index[: table.max_rows])]
    money = [column.name for column in columns if column.kind == "money"]
    if money and (rows[money].astype(float).abs() >= 1000).any(axis=None):  # cents are noise beside thousands
        rows = rows.round(dict.fromkeys(money, 0))
    formatted = []
    for name, label, kind in columns:
        formatter = format_rounded if is_money_rounded and kind == "money" else kind
        formatted.append(FormattedColumn(name, label, format_values(rows[name], formatter)))
    return FormattedTable(formatted, is_total[rows.index].tolist(), " ".join(filter(None, captions)))


def _has_value(column: pd.Series) -> bool:
    values = column.to_numpy()
    return any(value != "" for value in values[pd.notna(values)])


def format_values(values: pd.Series, kind: str | Callable[[Any], str] = "number") -> list[str]:
    """Money, quantities and plain numbers get one precision for the whole column, by its magnitude."""
    values = values.infer_objects() if values.dtype == object else values
    formatter = FORMATTERS.get(kind) if isinstance(kind, str) else kind
    if formatter is None and values.dtype.kind in "if" and (values.dtype.kind, kind) != ("i", "number"):
        magnitudes = values[np.isfinite(values)].abs()
        magnitude = magnitudes.median() if kind == "number" else magnitudes.max()
        decimals = len(format_number(magnitude if pd.notna(magnitude) else 0).partition(".")[2])
        is_whole = kind != "number" and (magnitudes % 1 == 0).all()
        formatter = f"{{:z,.{0 if is_whole else decimals}f}}".format
    formatter = formatter or (format_date if values.dtype.kind == "M" else str)
    return [
        ABSENT if is_missing else formatter(value)
        for value, is_missing in zip(values.tolist(), values.array.isna(), strict=True)
    ]
