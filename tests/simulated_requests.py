"""Requests on the simulated markets, with one context, so that tests share its models and paths."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from simulated import PARAMS
from simulated_books import make_context, simulate_snapshot

from oilcast.risk.book.reader import read_positions
from oilcast.services.book.request import BookRequest

COLUMNS = "name,market,instrument,quantity,unit,start,end,strike,premium,counterparty,settlement,price_unit"
EURO_VOLATILITY = 0.1
THRESHOLDS = {"Bank A": 5000.0, "Bank B": float("inf")}


@cache
def get_context():
    snapshot = simulate_snapshot()
    dates = snapshot["wti"].index
    logs = np.random.default_rng(5).normal(0, EURO_VOLATILITY / 252**0.5, len(dates)).cumsum()
    rates = pd.Series(1.25 * np.exp(logs - logs[-1]), dates, name="eurusd")
    params = PARAMS.model_copy(update={"book": PARAMS.book.model_copy(update={"thresholds": THRESHOLDS})})
    return make_context(replace(snapshot, series={**snapshot.series, "eurusd": rates}), params)


def make_request(*rows, context=None, model="no_change", **options):
    """Rows with COLUMNS, whose empty last cells may be left out."""
    book = read_positions("\n".join([COLUMNS, *rows]).encode())
    return BookRequest(context or get_context(), book, model=model, **options)


def get_forwards(market, kind, first_month, last_month):
    state = make_request("tank,wti,spot,1").state
    months = np.arange(np.datetime64(first_month), np.datetime64(last_month) + np.timedelta64(1, "M"))
    return state.get_curve(market).price_months(kind, np.array(state.date), months)
