"""Download a curve from one URL: a whole curve file, or a file for each `{rank}` or `{contract}`."""

import datetime as dt

import numpy as np
import pandas as pd

from oilcast.data.parsing.curves import read_curve_table
from oilcast.data.parsing.reader import parse_series
from oilcast.data.parsing.values.contracts import MONTH_CODES
from oilcast.data.sources.download import FetchContext, download_url
from oilcast.data.sources.retries import NotFoundError
from oilcast.errors import OilcastError
from oilcast.markets.expiries import find_prompt_months, get_expiry_table
from oilcast.markets.periods import DAY, MONTH, to_days
from oilcast.params.series import SeriesParams

RANK_COUNT = 4
CONTRACT_COUNT = 27  # includes the contracts that are prompt 24 months ahead
DISTANT_MONTH_COUNT = 67  # beyond those, June and December, so that a book 60 months long has a curve
MAX_CONSECUTIVE_MISSING = 4
DAYS_AFTER_EXPIRY = 4  # for which a contract is still requested, for its final settlement


def download_curve(url: str, market: str, context: FetchContext) -> tuple[pd.DataFrame, str | None]:
    """The result of `read_curve_table`, and the reason why some contracts are absent, if any."""
    if "{contract}" in url:
        return _download_listed_contracts(url, market, context)
    if "{rank}" in url:
        ranks = range(1, RANK_COUNT + 1)
        prices = {f"M{rank}": _download_prices(url.replace("{rank}", str(rank)), context) for rank in ranks}
        return read_curve_table(pd.DataFrame(prices)), None
    return read_curve_table(download_url(url, context.params.fetch, context.now)), None


def _download_prices(url: str, context: FetchContext, start: dt.date | None = None) -> pd.Series:
    content = download_url(url, context.params.fetch, context.now, start)
    return parse_series(content, "settlement", SeriesParams()).series


def _download_listed_contracts(
    url: str, market: str, context: FetchContext
) -> tuple[pd.DataFrame, str | None]:
    if (rule := context.params.get_series(market).expiry) is None:
        raise OilcastError(f"A URL with {{contract}} requires an expiry rule. Set series.{market}.expiry.")
    expiry_table, today = get_expiry_table(rule), np.datetime64(context.today)
    first_month, prompt_month = find_prompt_months(
        expiry_table, np.array([today - DAYS_AFTER_EXPIRY * DAY, today])
    )
    prices_by_month, missing_count, failure = {}, 0, None
    for month in np.arange(first_month, prompt_month + DISTANT_MONTH_COUNT * MONTH, MONTH):
        is_semiannual = month.item().month % 6 == 0
        rank_count = DISTANT_MONTH_COUNT if is_semiannual else CONTRACT_COUNT
        if month >= prompt_month + rank_count * MONTH or (
            missing_count >= MAX_CONSECUTIVE_MISSING and not is_semiannual
        ):
            continue
        # Always the whole history, which completes whatever an earlier fetch missed.
        start = context.today - dt.timedelta(31 * rank_count)
        code = f"{MONTH_CODES[month.item().month - 1].upper()}{month.item():%y}"
        try:
            prices = _drop_stale_prices(_download_prices(url.replace("{contract}", code), context, start))
        except NotFoundError:
            missing_count += 1
            continue
        except OilcastError as error:
            # The later contracts would probably fail too, each after its own retries.
            failure = f"contract {code} and later ones are not updated. {error}"
            break
        missing_count = missing_count if is_semiannual else 0
        # Without this bound, each newly requested contract would add rows to past years and cause a refit.
        is_near = month < find_prompt_months(expiry_table, to_days(prices.index)) + rank_count * MONTH
        if is_near.any():
            prices_by_month[str(month)] = prices[is_near]
    if not prices_by_month:
        raise OilcastError(failure or f"No contract from {prompt_month} on is listed.")
    return read_curve_table(pd.DataFrame(prices_by_month)), failure


def _drop_stale_prices(prices: pd.Series) -> pd.Series:
    """An illiquid contract may have a single old price, or repeat its last trade for days."""
    run_numbers = (prices.diff() != 0).cumsum()
    is_stale = (run_numbers.map(run_numbers.value_counts()) > 2) & run_numbers.duplicated()
    return prices[~is_stale] if run_numbers.iloc[-1] > 1 else prices[:0]
