"""From the rows of a curve file to a Curve: assigning delivery months and expiries."""

import re

import numpy as np
import pandas as pd

from oilcast.errors import OilcastError
from oilcast.markets.curves import Curve
from oilcast.markets.expiries import (
    DELIVERY_MONTHS,
    EXPIRY_RULES,
    build_expiry_table,
    find_prompt_months,
    get_expiry_table,
    get_month_indices,
)
from oilcast.markets.periods import DAY, MONTH, infer_period, to_days
from oilcast.params.series import ExpiryRule, SeriesParams

# Exchange and vendor symbols, which a month code, a nearby number or Refinitiv's c may follow.
SYMBOL_PATTERN = re.compile(r"(RCL|CL|BRN|BZ|LCO|CO|HO|RB|XB|NG|LGO|QS)(?:[FGHJKMNQUVXZC_ ]?\d)")
SYMBOL_RULES: dict[str, ExpiryRule] = {
    **dict.fromkeys(("RCL", "CL"), "cl"),
    **dict.fromkeys(("BRN", "BZ", "LCO", "CO"), "brent"),
    **dict.fromkeys(("RB", "XB"), "rb"),
    **dict.fromkeys(("LGO", "QS"), "gasoil"),
    "HO": "ho",
    "NG": "ng",
}
MAX_MONTHS_AHEAD = 240
# A vendor may publish a final settlement for some days after the last trading day.
MAX_DAYS_AFTER_EXPIRY = 7
COMPARED_RANKS = np.arange(1, 19).astype("datetime64[M]")
MAX_ROLL_OFFSET = 15  # rows before an expiry on which a vendor may roll
MIN_ROLL_GAIN = 0.001  # as a share of the price; less may be rounding
MIN_ROLL_COUNT, MIN_EXPLAINED_ROLL_SHARE = 3, 0.6


class UnusableCurveError(OilcastError):
    """The file is readable, but its values cannot be assigned to dates and delivery months."""


def build_curve(table: pd.DataFrame, market: str, series_params: SeriesParams) -> Curve:
    """`table` is the result of `read_curve_table`, and `series_params` the entry of `market`."""
    dates, settlements = to_days(table["date"]), table["settlement"].to_numpy(dtype=float)
    ranks, expiries = table["rank"].to_numpy(dtype=int), to_days(table["expiry"])
    rule = _select_rule(table, market, series_params)
    _require_daily_settlements(table)
    if not ranks.any():
        months = to_days(table["delivery"]).astype("datetime64[M]")
    elif not np.isnat(expiries).any():
        months = _match_delivery_months(expiries, rule)
    else:
        by_rank = Curve.from_rows(dates, ranks.astype("datetime64[M]"), settlements, DELIVERY_MONTHS)
        rule = _check_rolls(by_rank, rule, market)
        months = find_prompt_months(get_expiry_table(rule), dates) + (ranks - 1) * MONTH
    expiry_table = _resolve_expiries(dates, months, expiries, rule)
    if (np.diff(expiry_table) <= 0 * DAY).any():
        raise OilcastError(
            "The expiry dates do not increase with the delivery month. Correct the expiry column."
        )
    contract_expiries = expiry_table[get_month_indices(months)]
    is_too_distant = months - dates.astype("datetime64[M]") > MAX_MONTHS_AHEAD * MONTH
    is_invalid = is_too_distant | (dates > contract_expiries + MAX_DAYS_AFTER_EXPIRY * DAY)
    if is_invalid.any():
        index = is_invalid.argmax()
        raise OilcastError(
            f"The contract for {months[index]} has a settlement on {dates[index]}, but its last trading day "
            f"is {contract_expiries[index]}. Correct the date or the contract, or add an expiry column."
        )
    is_trading = dates <= contract_expiries
    return Curve.from_rows(dates[is_trading], months[is_trading], settlements[is_trading], expiry_table)


def _select_rule(table: pd.DataFrame, market: str, series_params: SeriesParams) -> ExpiryRule | None:
    label = str(table["contract"].iloc[0])
    symbol = SYMBOL_PATTERN.match(label.upper())
    symbol_rule = SYMBOL_RULES[symbol[1]] if symbol else None
    if symbol_rule and series_params.expiry and symbol_rule != series_params.expiry:
        raise OilcastError(
            f"The contract {label!r} follows the expiry rule '{symbol_rule}', but {market} has "
            f"expiry={series_params.expiry}. Use the file of {market}'s own futures, or set "
            f"series.{market}.expiry."
        )
    return series_params.expiry or symbol_rule


def _match_delivery_months(expiries: np.ndarray, rule: ExpiryRule | None) -> np.ndarray:
    """The months whose last trading days are about `expiries`; without `rule`, the months after them."""
    if rule is None:
        return (expiries - MAX_DAYS_AFTER_EXPIRY * DAY).astype("datetime64[M]") + MONTH
    return find_prompt_months(get_expiry_table(rule), expiries - MAX_DAYS_AFTER_EXPIRY * DAY)


def _resolve_expiries(
    dates: np.ndarray, months: np.ndarray, expiries: np.ndarray, rule: ExpiryRule | None
) -> np.ndarray:
    """The expiry table from the file's column, else from `rule`, else from each contract's last date."""
    if rule is not None and np.isnat(expiries).all():
        return get_expiry_table(rule)
    contracts = pd.DataFrame({"last_date": dates, "expiry": expiries}).groupby(months.astype(int)).max()
    given_dates = contracts["expiry"].dropna()
    if given_dates.empty:
        last_dates, starts = contracts["last_date"], contracts.index.to_numpy().astype("datetime64[M]")
        # A contract whose quotes stop months before delivery was dropped by the source, not expired.
        is_near_delivery = to_days(last_dates) >= (starts - 2 * MONTH).astype("datetime64[D]") + 14 * DAY
        # Nor does a file with occasional quotes show the last trading day.
        has_next_day = np.isin(np.busday_offset(to_days(last_dates), 1, roll="backward"), dates)
        given_dates = last_dates[is_near_delivery & has_next_day]
        if given_dates.empty and (dates >= months).any():  # quotes of monthly averages, traded to their end
            return np.busday_offset((DELIVERY_MONTHS + MONTH).astype("datetime64[D]"), -1, roll="forward")
    given_months = given_dates.index.to_numpy().astype("datetime64[M]")
    return build_expiry_table(given_months, to_days(given_dates), rule)


def _require_daily_settlements(table: pd.DataFrame) -> None:
    dates = pd.DatetimeIndex(table["date"].unique())
    if table.attrs.get("is_own") or len(table) < 3:
        return
    if len(dates) == len(table) == table["contract"].nunique():
        raise UnusableCurveError(
            "Each contract has a date of its own, so the dates are not those of the settlements. Add a "
            "column named date."
        )
    period = infer_period(dates.to_series())
    if period != "daily" and len(dates) > 2 and (table["rank"].any() or (dates.day_of_week > 4).any()):
        raise UnusableCurveError(
            f"The rows are {period}, like averages, and a curve needs the settlements of a trading "
            "day. Use daily rows, or delivery months with trading days as dates."
        )


def _check_rolls(by_rank: Curve, rule: ExpiryRule | None, market: str) -> ExpiryRule:
    """`rule`, or the one that explains the dates on which the curve's shape moves one column to the left."""
    spreads = np.diff(by_rank.get_settlements(np.arange(len(by_rank))[:, None], COMPARED_RANKS), axis=1)
    errors = np.abs(spreads[1:, :-1] - np.stack([spreads[:-1, :-1], spreads[:-1, 1:]]))
    unshifted_errors, shifted_errors = np.where(np.isnan(errors).any(axis=0), 0, errors).sum(axis=2)
    is_roll = 2 * shifted_errors < unshifted_errors

    def mask_expiries(rule: ExpiryRule) -> np.ndarray:
        return np.diff(find_prompt_months(get_expiry_table(rule), by_rank.dates)) > 0 * MONTH

    if rule is None:
        shares = {rule: mask_expiries(rule)[is_roll].sum() / max(is_roll.sum(), 1) for rule in EXPIRY_RULES}
        rule = max(shares, key=shares.__getitem__)
        if is_roll.sum() < MIN_ROLL_COUNT or shares[rule] < MIN_EXPLAINED_ROLL_SHARE:
            raise UnusableCurveError(
                "Its columns are nearby contracts, and their expiry rule is unknown. Set "
                f"series.{market}.expiry in params.yaml to one of {', '.join(EXPIRY_RULES)}, or use rows of "
                "date, contract and settlement."
            )
    is_clear = np.abs(unshifted_errors - shifted_errors) > MIN_ROLL_GAIN * np.abs(by_rank.settlements[1:, 0])
    is_roll, is_still = is_roll & is_clear, (2 * unshifted_errors < shifted_errors) & is_clear
    expiry_rows = np.flatnonzero(mask_expiries(rule))
    missed_rows = [
        row
        for row in expiry_rows[is_still[expiry_rows]]
        if is_roll[max(row - MAX_ROLL_OFFSET, 0) : row + 4].any()
    ]
    if len(missed_rows) > is_roll[expiry_rows].sum():
        raise UnusableCurveError(
            f"Its columns do not roll when contracts expire under the rule '{rule}', as on "
            f"{by_rank.dates[missed_rows[-1]]}, so their delivery months are unknown. Export generics that "
            "roll at expiry, or rows of date, contract and settlement."
        )
    return rule
