"""The history of a series' values: rows of date, known, value and kind, in the order they were recorded.

The kind is `released` if the source's file gave the date `known`, `stored` if that is the day of a fetch or
an import (NaT for a backfill), and `corrected` for a user's correction, which overrides all other rows.
"""

from typing import Literal

import numpy as np
import pandas as pd

from oilcast.markets.periods import to_days

# Yahoo's adjusted closes differ by about 1e-5 between identical requests.
NOISE_TOLERANCE = 1e-4
ROUNDING_TOLERANCE = 1e-12
MIN_NOISY_SHARE = 0.05
UNKNOWN_DATE = np.datetime64("NaT", "D")


def create_vintages(
    values: pd.Series, kind: str, known: np.ndarray | np.datetime64 = UNKNOWN_DATE
) -> pd.DataFrame:
    known_dates = np.broadcast_to(np.asarray(known, dtype="datetime64[D]"), len(values))
    columns = {"date": to_days(values.index), "known": known_dates, "value": values.to_numpy(dtype=float)}
    return pd.DataFrame(columns).assign(kind=kind)


def convert_released_vintages(table: pd.DataFrame | None) -> pd.DataFrame | None:
    """From `ParsedSeries.vintages`. A single date for all rows is that of the download, so it is ignored."""
    if table is None or table["known"].nunique() < 2:
        return None
    rows = table.dropna(subset="value")
    return create_vintages(rows.set_index("date")["value"], "released", to_days(rows["known"]))


def find_changed_values(previous: pd.Series, current: pd.Series) -> pd.Series:
    """The values of `current` that differ from `previous` on a shared date by more than noise.

    Noise affects many values. An isolated difference is a change however small it is.
    """
    previous, current = previous.align(current, join="inner")
    differences, magnitudes = (current - previous).abs(), previous.abs()
    is_changed = differences > ROUNDING_TOLERANCE * magnitudes
    is_small = is_changed & (differences <= NOISE_TOLERANCE * magnitudes)
    if is_small.sum() > max(2, MIN_NOISY_SHARE * len(previous)):
        is_changed &= ~is_small
    return current[is_changed]


def select_latest_values(vintages: pd.DataFrame, include_corrections: bool = True) -> pd.Series:
    return _select_values(vintages, "last", include_corrections)


def select_first_values(vintages: pd.DataFrame) -> pd.Series:
    return _select_values(vintages, "first", include_corrections=True)


def _select_values(
    vintages: pd.DataFrame, keep: Literal["first", "last"], include_corrections: bool
) -> pd.Series:
    is_correction = vintages["kind"] == "corrected"
    rows = vintages[~is_correction].drop_duplicates("date", keep=keep)
    if include_corrections and is_correction.any():
        rows = pd.concat([rows, vintages[is_correction]]).drop_duplicates("date", keep="last")
    return rows.set_index("date")["value"].sort_index()


def reconcile_vintages(vintages: pd.DataFrame, current: pd.Series) -> pd.DataFrame:
    """`vintages` after the user's edits to the series' file, whose values are `current`."""
    vintages = vintages[vintages["date"].isin(current.index)]
    expected = select_latest_values(vintages)
    additions = create_vintages(current[~current.index.isin(expected.index)], "stored")
    corrections = create_vintages(find_changed_values(expected, current), "corrected")
    return pd.concat([vintages, additions, corrections], ignore_index=True)


def apply_revisions(series: pd.Series, vintages: pd.DataFrame, date: np.datetime64) -> pd.Series:
    """`series` with the revisions that were known on `date`, for the values of that calendar year.

    Earlier years keep their first values, since the year's fit was made from them.
    """
    year_start = date.astype("datetime64[Y]").astype("datetime64[D]")
    rows = vintages[(to_days(vintages["date"]) >= year_start) & ~(to_days(vintages["known"]) > date)]
    revised = select_latest_values(rows).reindex(series.index)
    return series.where(revised.isna(), revised)


def restate_previous_values(series: pd.Series, vintages: pd.DataFrame) -> np.ndarray:
    """For each value of `series` but the first, the value before it as of the later of their two vintages."""
    is_correction = vintages["kind"] == "corrected"
    rows = vintages[~is_correction].assign(day=to_days(vintages["known"][~is_correction]).view(np.int64))
    rows["row"] = series.index.get_indexer(pd.Index(rows["date"]))
    rows = rows[rows["row"] >= 0].sort_values("day", kind="stable")
    values, is_corrected = series.to_numpy(), series.index.isin(vintages["date"][is_correction])
    used = rows[is_corrected[rows["row"]] | (rows["value"] == values[rows["row"]])].drop_duplicates("row")
    days = np.full(len(series), np.iinfo(np.int64).min)  # NaT, which precedes every date
    days[used["row"]] = used["day"]
    max_days = np.maximum(days, np.r_[days[1:], days[-1]])
    is_known = (rows["day"] <= max_days[rows["row"]]) & ~is_corrected[rows["row"]]
    latest = rows[is_known].drop_duplicates("row", keep="last")
    previous = values.copy()
    previous[latest["row"]] = latest["value"]
    return previous[:-1]
