"""Three related markets and a curve with known dynamics, and fitted models of them."""

import datetime as dt
from functools import cache

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from simulated import PARAMS, simulate_garch_returns

from oilcast.context import Context
from oilcast.data.snapshot import Snapshot
from oilcast.markets.calendars import Calendar
from oilcast.markets.curves import Curve
from oilcast.markets.expiries import find_prompt_months, get_expiry_table, get_rule_expiries
from oilcast.production.live import load_live_models
from oilcast.risk.book.reader import read_positions
from oilcast.services.book.request import BookRequest

ORIGIN = dt.date(2024, 3, 12)
SPREAD_PERSISTENCE, SPREAD_DEVIATION = 0.6, 0.008
CURVE_DECAY_DAYS = 150
OVX_DEVIATION, EURO_DEVIATION = 0.08, 0.004
POSITION_COLUMNS = "name,market,instrument,quantity,unit,start,end,strike,volatility,premium"


@cache
def simulate_snapshot(seed=0):
    """WTI has a long-term and a reverting factor, and Brent and jet differ from it by reverting spreads."""
    dates = pd.bdate_range("2018-01-01", ORIGIN, name="date")
    days, generator = np.asarray(dates, "datetime64[D]"), np.random.default_rng(seed)

    def simulate_reversion(persistence, deviation):
        return lfilter([1], [1, -persistence], generator.normal(0, deviation, len(dates)))

    long_term = np.log(70) + np.cumsum(simulate_garch_returns(len(dates), seed + 1)[0])
    short_term = simulate_reversion(0.99, 0.008)
    wti = np.exp(long_term + short_term)
    prices = {
        "wti": wti,
        "brent": 1.07 * wti * np.exp(simulate_reversion(SPREAD_PERSISTENCE, SPREAD_DEVIATION)),
        "jet": 1.25 / 42 * wti * np.exp(simulate_reversion(0.99, 0.006)),
    }
    series = {}
    for market, values in prices.items():
        calendar = Calendar("daily", PARAMS.get_series(market).holidays)
        is_open = calendar.count_steps(days - np.timedelta64(1, "D"), days) > 0
        series[market] = pd.Series(values, dates, name=market)[is_open]
    rows = np.flatnonzero(dates.isin(series["wti"].index))
    expiry_table = get_expiry_table("cl")
    months = find_prompt_months(expiry_table, days[rows])[:, None] + np.arange(24).astype("timedelta64[M]")
    remaining_days = (get_rule_expiries("cl", months) - days[rows, None]).astype(int)
    logs = long_term[rows, None] + short_term[rows, None] * np.exp(-remaining_days / CURVE_DECAY_DAYS)
    frame = pd.DataFrame(
        {
            "date": dates[rows].repeat(24),
            "contract": months.astype(str).ravel(),
            "settlement": np.exp(logs).ravel(),
        }
    )
    return Snapshot(series, {"wti": Curve.from_frame(frame, rule="cl")})


def make_context(snapshot, params=PARAMS):
    return Context(None, params, dt.datetime.combine(ORIGIN, dt.time(23)).astimezone(), snapshot)


def fit_models(snapshot, model="no_change", params=PARAMS):
    return load_live_models(make_context(snapshot, params), model=model)


@cache
def get_models(model="no_change"):
    return fit_models(simulate_snapshot(), model)


def make_book(*rows, columns=POSITION_COLUMNS):
    """Rows of a positions file, whose empty last cells may be left out."""
    return read_positions("\n".join([columns, *rows]).encode())


@cache
def get_context():
    """The simulated markets, with OVX and the euro, which move independently of them."""
    snapshot, generator = simulate_snapshot(), np.random.default_rng(5)
    dates = snapshot["wti"].index
    log_levels = lfilter([1], [1, -0.98], generator.normal(0, OVX_DEVIATION, len(dates)))
    rates = 1.1 * np.exp(generator.normal(0, EURO_DEVIATION, len(dates)).cumsum())
    series = {"ovx": 30 * np.exp(log_levels), "eurusd": rates}
    series = {name: pd.Series(values, dates, name=name) for name, values in series.items()}
    return make_context(Snapshot({**snapshot.series, **series}, snapshot.curves))


def make_request(*rows, context=None, model="no_change", **options):
    """After the columns of `make_book`, a row may have price_unit, floor, ceiling and premium_deferred."""
    book = make_book(*rows, columns=f"{POSITION_COLUMNS},price_unit,floor,ceiling,premium_deferred")
    return BookRequest(context or get_context(), book, model=model, **options)


def make_curve_context(frame):
    """A context whose WTI curve has the rows of `frame`."""
    return make_context(Snapshot(simulate_snapshot().series, {"wti": Curve.from_frame(frame, rule="cl")}))


@cache
def get_irregular_models():
    """Beside WTI: `spread` is negative, `slow` is monthly, and `late` ends three weeks early."""
    series = simulate_snapshot().series
    markets = {
        "spread": (series["wti"] - series["brent"]).dropna(),
        "slow": pd.concat([series["brent"].shift(-2191, freq="D")[:"2017"], series["brent"]])
        .resample("ME")
        .mean()[:-1],
        "late": series["brent"][:"2024-02-20"],
    }
    entry = type(PARAMS.series["wti"])(role="market", unit="usd/bbl", calendar="uk")
    params = PARAMS.model_copy(update={"series": PARAMS.series | dict.fromkeys(markets, entry)})
    snapshot = Snapshot(
        {"wti": series["wti"]} | {name: values.rename(name) for name, values in markets.items()}
    )
    context = make_context(snapshot, params)
    models = load_live_models(context, model="no_change")
    # In a snapshot of its own, `late` is not nowcast from WTI.
    return context, models | fit_models(Snapshot({"late": snapshot["late"]}), params=params)
