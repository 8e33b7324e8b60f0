"""From the rows of a curve file to a Curve: assigning delivery months and expiries."""

import re

import numpy as np
import pandas as pd

from oilcast.errors import OilcastError
from oilcast.markets.curves import Curve
from oilcast.markets.expiries import (
    EXPIRY_RULES,
    build_expiry_table,
    find_prompt_months,
    get_expiry_table,
    get_month_indices,
)
from oilcast.markets.periods import DAY, MONTH, to_days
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
MIN_ROLL_COUNT, MIN_EXPLAINED_ROLL_SHARE = 3, 0.6


class UnusableCurveError(OilcastError):
    """A curve of nearby contracts has no known expiry rule, so its rolls cannot be located."""


def build_curve(table: pd.DataFrame, market: str, spec: SeriesParams) -> Curve:
    """`table` is the result of `read_curve_table`, and `spec` the entry of `market`."""
    dates, settlements = to_days(table["date"]), table["settlement"].to_numpy(dtype=float)
    ranks, expiries = table["rank"].to_numpy(dtype=int), to_days(table["expiry"])
    rule = _select_rule(table, market, spec)
    if not ranks.any():
        months = to_days(table["delivery"]).astype("datetime64[M]")
    elif not np.isnat(expiries).any():
        months = _match_delivery_months(expiries, rule)
    else:
        rule = rule or _infer_rule(dates, ranks, settlements, market)
        months = find_prompt_months(get_expiry_table(rule), dates) + (ranks - 1) * MONTH
    expiry_table = _resolve_expiries(dates, months, expiries, rule)
    if (np.diff(expiry_table) <= 0 * DAY).any():
        raise OilcastError(
            "The expiry dates do not increase with the delivery month. Correct the expiry column."
        )
    contract_expiries = expiry_table[get_month_indices(months)]
    is_invalid = (dates > contract_expiries + MAX_DAYS_AFTER_EXPIRY * DAY) | (
        months - dates.astype("datetime64[M]") > MAX_MONTHS_AHEAD * MONTH
    )
    if is_invalid.any():
        index = is_invalid.argmax()
        raise OilcastError(
            f"The contract for {months[index]} has a settlement on {dates[index]}, but its last trading day "
            f"is {contract_expiries[index]}. Correct the date or the contract, or add an expiry column."
        )
    is_trading = dates <= contract_expiries
    return Curve.from_rows(dates[is_trading], months[is_trading], settlements[is_trading], expiry_table)


def _select_rule(table: pd.DataFrame, market: str, spec: SeriesParams) -> ExpiryRule | None:
    label = str(table["contract"].iloc[0])
    symbol = SYMBOL_PATTERN.match(label.upper())
    symbol_rule = SYMBOL_RULES[symbol[1]] if symbol else None
    if symbol_rule and spec.expiry and symbol_rule != spec.expiry:
        raise OilcastError(
            f"The contract {label!r} follows the expiry rule '{symbol_rule}', but {market} has "
            f"expiry={spec.expiry}. Use the file of {market}'s own futures, or set series.{market}.expiry."
        )
    return spec.expiry or symbol_rule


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
        given_dates = last_dates[is_near_delivery & (last_dates < last_dates.max())]
    return build_expiry_table(
        given_dates.index.to_numpy().astype("datetime64[M]"), to_days(given_dates), rule
    )


def _infer_rule(dates: np.ndarray, ranks: np.ndarray, settlements: np.ndarray, market: str) -> ExpiryRule:
    """The rule that explains the dates on which the curve's shape moves one column to the left."""
    by_rank = Curve.from_rows(dates, ranks.astype("datetime64[M]"), settlements, get_expiry_table("cl"))
    spreads = np.diff(by_rank.settlements, axis=1)
    unshifted_errors, shifted_errors = (
        np.nansum(np.abs(spreads[1:, :-1] - previous), axis=1)
        for previous in (spreads[:-1, :-1], spreads[:-1, 1:])
    )
    is_roll = 2 * shifted_errors < unshifted_errors
    if is_roll.sum() >= MIN_ROLL_COUNT:
        shares = {}
        for rule in EXPIRY_RULES:
            prompt_months = find_prompt_months(get_expiry_table(rule), by_rank.dates)
            shares[rule] = np.mean((prompt_months[1:] != prompt_months[:-1])[is_roll])
        best_rule = max(shares, key=lambda rule: shares[rule])
        if shares[best_rule] >= MIN_EXPLAINED_ROLL_SHARE:
            return best_rule
    raise UnusableCurveError(
        f"Its columns are nearby contracts, and their expiry rule is unknown. Set series.{market}.expiry in "
        f"params.yaml to one of {', '.join(EXPIRY_RULES)}, or use rows of date, contract and settlement."
    )
