"""A book's volumes on past dates, the usual hedging rules, and what they paid."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from oilcast.errors import OilcastError
from oilcast.markets.periods import DAY, MONTH, get_period_end
from oilcast.notes import Note
from oilcast.risk.book.position import Book, Position
from oilcast.risk.collateral import Accounts
from oilcast.risk.coverage import assign_exposure, correlate_markets
from oilcast.risk.hedging.candidates import list_candidates, split_candidates
from oilcast.risk.hedging.policy import Policy
from oilcast.risk.valuation import Legs, MarketState, compute_cash_flows, get_inputs, value_legs
from oilcast.risk.valuation.market_data import get_latest
from oilcast.risk.valuation.underlyings import list_weekdays

MONTH_COUNT = 12
UNHEDGED, OPTIMISED = "unhedged", "optimised"
FIXED_RATIOS = {"fixed_50": 0.5, "fixed_100": 1.0}
LAYERED, LAYER = "layered", 0.2  # each quarter's end adds a layer to each of the next four quarters


def list_origins(start: np.datetime64, end: np.datetime64) -> np.ndarray:
    """The last days of the quarters that end from `start` to `end`."""
    months = np.arange(start.astype("datetime64[M]"), end.astype("datetime64[M]") + MONTH)
    origins = np.unique(get_period_end(months.astype("datetime64[D]"), "quarterly"))
    return origins[origins <= end]


def roll_book(book: Book, origin: np.datetime64) -> Book:
    """The physical volumes in the MONTH_COUNT months after `origin`.

    A month has the book's mean volume for that month of the year, or else its mean for all months.
    """
    volumes: dict[tuple[str, str], dict[int, float]] = {}
    for position in book.positions:
        if position.instrument == "physical":
            by_month = volumes.setdefault((position.market, position.unit), {})
            for month, quantity in zip(
                position.months.astype(int).tolist(), position.monthly_quantities, strict=True
            ):
                by_month[month] = by_month.get(month, 0) + quantity
    if not volumes:
        raise OilcastError("The book has no physical position, so there is nothing to hedge.")
    positions = []
    for (market, unit), by_month in sorted(volumes.items()):
        for month in origin.astype("datetime64[M]") + np.arange(1, MONTH_COUNT + 1) * MONTH:
            seasonal = [
                volume for number, volume in by_month.items() if (number - month.astype(int)) % 12 == 0
            ]
            quantity = float(np.mean(seasonal or list(by_month.values())))
            positions.append(
                Position(0, f"{market} {month}", market, "physical", quantity, unit, month, month)
            )
    return Book(tuple(positions), book.name)


def list_rule_trades(
    tradable: pd.DataFrame, markets: Sequence[str], policy: Policy, state: MarketState
) -> dict[str, list[Position]]:
    """By rule, monthly swaps at the policy's costs, on the hedge market that tracked each exposure best."""
    exposures = sorted(set(tradable["market"]))
    assigned = {market: assign_exposure(market, exposures, state) for market in markets}
    ranked = sorted(markets, key=lambda market: correlate_markets(market, assigned[market], state))
    best_markets = list({assigned[market]: market for market in ranked}.values())
    swap_policy = Policy(instruments=("swap",), markets=policy.markets, counterparty=policy.counterparty)
    swaps = list_candidates(tradable, best_markets, swap_policy, state)
    trades = {name: [swap.create_trade(ratio) for swap in swaps] for name, ratio in FIXED_RATIOS.items()}
    first_month = state.date.astype("datetime64[M]") + MONTH
    trades[LAYERED] = [
        swap.create_trade(LAYER * (4 - int((swap.position.months[0] - first_month) / MONTH) // 3))
        for swap in swaps
    ]
    return trades


def list_later_layers(
    tradable: pd.DataFrame, first_layers: Sequence[Position], policy: Policy, state: MarketState
) -> list[Position]:
    """The layered programme's trades of the next three quarters' ends, each at its own date's prices."""
    markets = list(dict.fromkeys(position.market for position in first_layers))
    swap_policy = Policy(instruments=("swap",), markets=policy.markets, counterparty=policy.counterparty)
    trades = []
    for quarter in range(1, 4):
        date = get_period_end(np.array([state.date]), "quarterly", quarter)[0]
        if len(rows := tradable[tradable["tenor"] > 3 * quarter]):
            swaps = list_candidates(rows, markets, swap_policy, state.with_date(date))
            trades += [replace(swap.create_trade(LAYER), trade_date=date.item()) for swap in swaps]
    return trades


def compute_realised_flow(legs: Legs, state: MarketState) -> float:
    """The total in the result's currency, at each month's average rate. `state` is after the last payment."""
    flows = compute_cash_flows(legs, state.price_underlyings(legs.underlyings).averages[:, None])[:, 0]
    if state.currency != "usd":
        dates, weights = list_weekdays(legs.months)
        rates = get_latest(state.data.snapshot.get_exchange_rates(state.currency), dates)
        flows /= np.average(rates, axis=1, weights=weights)
    return float(flows.sum())


def compute_peak_collateral(
    trades: Mapping[str, Sequence[Position]], thresholds: Mapping[str, float], state: MarketState
) -> dict[str, float]:
    """By method, the most that was owed at a week's end. All trades have one counterparty."""
    positions = [position for method_trades in trades.values() for position in method_trades]
    methods = np.repeat(np.arange(len(trades)), [len(method_trades) for method_trades in trades.values()])
    accounts = Accounts.from_legs(split_candidates(positions, state), thresholds)
    trade_dates = np.array([position.trade_date or state.date for position in positions], "datetime64[D]")
    legs, peaks = accounts.legs, np.zeros(len(trades))
    for date in np.arange(state.date, legs.payment_dates.max(), 7 * DAY):
        held = legs.select((trade_dates[legs.position_indices] <= date) & (legs.payment_dates >= date))
        values = value_legs(held, get_inputs(held, state.with_date(date))).value
        totals = np.bincount(methods[held.position_indices], values, len(trades))
        peaks = np.maximum(peaks, accounts.compute_owed(totals[None])[0])
    return dict(zip(trades, peaks.tolist(), strict=True))


def score_methods(table: pd.DataFrame) -> pd.DataFrame:
    records = []
    for method, rows in table.groupby("method", sort=False):
        errors, margin = rows["error"], 1e-6 * rows["budget"].abs()
        records.append(
            {
                "method": method,
                "rms_error": np.sqrt((errors**2).mean()),
                "worst_error": errors.min(),
                "worst_origin": rows["origin"].iloc[int(errors.argmin())],
                "premium": rows["premium"].mean(),
                "peak_collateral": rows["peak_collateral"].max(),
                "range_held": rows["realised"].between(rows["low"] - margin, rows["high"] + margin).mean(),
            }
        )
    scores = pd.DataFrame(records)
    scores.insert(2, "error_ratio", scores["rms_error"] / scores["rms_error"].iloc[0])
    return scores


def describe_winner(scores: pd.DataFrame, origin_count: int) -> Note:
    errors = scores.set_index("method")["rms_error"]
    rule = str(errors.drop(OPTIMISED).idxmin())
    verdict = (
        "had a smaller budget error than the optimiser"
        if errors[rule] < errors[OPTIMISED]
        else "did not beat the optimiser"
    )
    year_count = (origin_count + 3) // 4
    text = (
        f"The best simple rule, {rule}, {verdict}: {errors[rule]:,.0f} against {errors[OPTIMISED]:,.0f}. The "
        f"periods overlap, and span {year_count} independent years at most. The rules ignore the "
        "policy's limits."
    )
    return Note(
        "simple_rule_wins" if errors[rule] < errors[OPTIMISED] else "optimiser_wins", rule, "info", text
    )
