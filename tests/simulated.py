"""Simulated markets, and functions that build walk-forwards on them."""

import numpy as np
import pandas as pd

from oilcast.backtesting.walk_forward import WalkForward
from oilcast.data.snapshot import Snapshot
from oilcast.forecasting.specification import ModelSpec
from oilcast.markets.curves import Curve
from oilcast.markets.expiries import find_prompt_months, get_expiry_table
from oilcast.markets.periods import to_days
from oilcast.params import load_params
from oilcast.runtime.executors import run_serially

PARAMS = load_params()


def make_series(values, name, start="2010-01-01"):
    return pd.Series(values, pd.bdate_range(start, periods=len(values), name="date"), name=name, dtype=float)


def compound_returns(returns, name="wti", start="2010-01-01"):
    return make_series(60 * np.cumprod(1 + returns), name, start)


def simulate_garch_returns(count, seed=0, nu=6.0):
    """Returns, and the true deviation of each."""
    shocks = np.random.default_rng(seed).standard_t(nu, count) * np.sqrt((nu - 2) / nu)
    deviations, variance = np.empty(count), 1e-4
    for step, shock in enumerate(shocks):
        deviations[step] = np.sqrt(variance)
        variance = 2e-6 + (0.1 * shock**2 + 0.88) * variance
    return shocks * deviations, deviations


def simulate_oil_markets(count=1200, seed=0, lead=0.0):
    """WTI, Brent and OVX. Brent follows the fraction `lead` of WTI's move a day later."""
    returns, deviations = simulate_garch_returns(count + 1, seed)
    random = np.random.default_rng(seed + 1)
    brent = (1 - lead) * returns[:-1] + lead * np.r_[0, returns[:-2]] + random.normal(0, 0.003, count)
    implied = 100 * np.sqrt(252) * deviations[1:] * np.exp(random.normal(0, 0.03, count))
    return {
        "wti": compound_returns(returns[:-1]),
        "brent": compound_returns(brent, "brent"),
        "ovx": make_series(implied, "ovx"),
    }


def simulate_curve(prices, monthly_slope=0.0, contract_count=26, rule="cl"):
    """A curve whose prompt contract equals `prices`, and each later one is `monthly_slope` dollars higher."""
    dates, expiry_table = to_days(prices.index), get_expiry_table(rule)
    settlements = prices.to_numpy()[:, None] + monthly_slope * np.arange(contract_count)
    return Curve(dates, find_prompt_months(expiry_table, dates), settlements, expiry_table)


def make_walk_forward(model, series, market="wti", settings=None, params=PARAMS, **options):
    snapshot = series if isinstance(series, Snapshot) else Snapshot(series)
    model_spec = ModelSpec.from_params(model, market, series, params, settings)
    return WalkForward(model_spec, model_spec.build_history(snapshot), **{"executor": run_serially} | options)


def with_model(name, path):
    """The default parameters, with a user's model class."""
    entry = type(PARAMS.models["garch"]).model_validate({"class": path})
    return PARAMS.model_copy(update={"models": {**PARAMS.models, name: entry}})
