"""A book's cash flows by period, with and without its hedges, and the best hedge ratios."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from oilcast.errors import OilcastError
from oilcast.markets.periods import MONTH
from oilcast.markets.units import format_price
from oilcast.notes import Note
from oilcast.results import Column, Result, Table
from oilcast.risk.book.position import TOTAL_NAME
from oilcast.risk.coverage import (
    LegVolumes,
    convert_volume,
    describe_coverage,
    measure_volumes,
    split_inventory_hedges,
    tabulate_coverage,
)
from oilcast.risk.notes import format_names
from oilcast.risk.samples import PriceSamples
from oilcast.risk.valuation import Legs, MarketState, Underlying
from oilcast.runtime.console import track_progress

BATCH_COUNT = 16  # whose spread gives the sampling error
MAX_CURVE_GAP = 0.1  # of the forward price; a model's mean that is further from it gets a note
RATIO_MULTIPLES = np.r_[0, np.linspace(0.76, 1.24, 17)]  # of the added ratio that minimises variance
PRICE_COLUMNS = ["period", "sampling", "market", "unit", "volume", "unhedged", "hedged", "low", "high"]
HEDGE_COLUMNS = (
    Column("exposure", "exposure"),
    Column("hedge", "swaps on"),
    Column("current_ratio", "ratio now", "ratio"),
    Column("optimal_ratio", "best ratio", "ratio"),
    Column("correlation", "correlation", "ratio"),
    Column("unhedged_cfar", "unhedged CFaR", "money"),
    Column("current_cfar", "CFaR now", "money"),
    Column("residual_cfar", "CFaR at best ratio", "money"),
)


@dataclass(frozen=True, kw_only=True)
class BudgetResult(Result):
    """A payment is negative. `low` and `high` are the quantiles at 1 - confidence and at confidence. `cfar`,
    the cash flow at risk, is `mean` less `low`, and `es` is `mean` less the mean of the flows below `low`.
    """

    table: pd.DataFrame
    prices: pd.DataFrame
    coverage: pd.DataFrame
    hedges: pd.DataFrame
    origin: dt.date
    confidence: float
    mean: str = "curve"

    def describe_tables(self) -> list[Table]:
        price_columns = [
            *(Column(name, name) for name in ("period", "market", "unit")),
            Column("volume", "volume", "quantity"),
            *(Column(name, name, "price") for name in ("unhedged", "hedged")),
            *(Column(name, f"hedged {name}", "price") for name in ("low", "high")),
        ]
        hedge_caption = "By volume. The best ratio minimises CFaR, with the other hedges as they are."
        return [
            describe_budget(self.table, self.confidence, self.mean),
            Table("prices", "Price per unit", self.prices, price_columns),
            describe_coverage(self.coverage),
            Table("hedges", "Hedge ratios", self.hedges, HEDGE_COLUMNS, hedge_caption),
        ]


def describe_budget(
    rows: pd.DataFrame, confidence: float, mean: str, books: Sequence[str] = ("unhedged", "hedged")
) -> Table:
    columns = [Column("period", "period"), Column("partial", "partial", lambda value: "yes" if value else "")]
    for book in books:
        labels = {"mean": book, "low": f"{book} low", "cfar": f"{book} CFaR"}
        columns += [Column(f"{book}_{name}", label, "money") for name, label in labels.items()]
    caption = (
        f"Expected at the {'forward curve' if mean == 'curve' else 'forecasts'}. A cash flow is above its "
        f"low with {100 * confidence:g}% probability. Cash flow at risk (CFaR) is the mean less the low."
    )
    return Table("budget", "Cash flows", rows, columns, caption, max_rows=None)


class Periods(NamedTuple):
    """The months, quarters, years and total of a range of months."""

    labels: pd.DataFrame  # period, sampling, months and partial
    indicators: np.ndarray  # by period and month

    @classmethod
    def from_months(cls, months: np.ndarray) -> Periods:
        texts = months.astype(str).tolist()
        groups = {
            ("monthly", 1): texts,
            ("quarterly", 3): [f"{text[:4]}-Q{(int(text[5:]) + 2) // 3}" for text in texts],
            ("yearly", 12): [text[:4] for text in texts],
            (TOTAL_NAME, 0): [TOTAL_NAME] * len(texts),
        }
        records, indicators = [], []
        for (sampling, full_count), labels in groups.items():
            for label in dict.fromkeys(labels):
                indicators.append([other == label for other in labels])
                records.append((label, sampling, count := labels.count(label), count < full_count))
        columns = ["period", "sampling", "months", "partial"]
        return cls(pd.DataFrame(records, columns=columns), np.array(indicators, float))

    def summarize_flows(self, flows: dict[str, np.ndarray], confidence: float) -> pd.DataFrame:
        """`flows` are by month and path."""
        columns = {}
        for name, monthly_flows in flows.items():
            statistics = summarize_paths(self.indicators @ monthly_flows, confidence)
            columns |= {f"{name}_{label}": values.round(2) + 0.0 for label, values in statistics.items()}
        return pd.concat([self.labels, pd.DataFrame(columns)], axis=1)


def summarize_paths(flows: np.ndarray, confidence: float) -> dict[str, np.ndarray]:
    """Along the last axis: mean, low, high, cfar and es."""
    ordered, tail_count = np.sort(flows), round((1 - confidence) * flows.shape[-1])
    means, tail_means = ordered.mean(axis=-1), ordered[..., :tail_count].mean(axis=-1)
    low, high = (ordered[..., [index - 1, index]].mean(axis=-1) for index in (tail_count, -tail_count))
    return {"mean": means, "low": low, "high": high, "cfar": means - low, "es": means - tail_means}


def select_cash_legs(legs: Legs, state: MarketState) -> Legs:
    """All but inventory. A month with no price is an error, because its cash flow is unknown."""
    if not len(legs := legs.select(~np.isnat(legs.payment_dates))):
        raise OilcastError("The book has only spot positions, so no cash flow. Add a physical position.")
    is_missing = np.isnan(state.price_underlyings(legs.underlyings).averages)[legs.underlying_indices]
    if is_missing.any():
        index = is_missing.argmax()
        market, _, month, basis = legs.underlyings[legs.underlying_indices[index]]
        raise legs.positions[legs.position_indices[index]].create_error(
            f"{basis or market} has no price in {month}. Add its prices, or change start."
        )
    return legs


def index_cash_months(legs: Legs) -> tuple[np.ndarray, np.ndarray]:
    """The months from the first payment to the last, and each leg's index in them."""
    paid = legs.payment_dates.astype("datetime64[M]")
    return np.arange(paid.min(), paid.max() + MONTH), (paid - paid.min()).astype(int)


def tabulate_budget(
    legs: Legs, samples: PriceSamples, confidence: float, hedge_markets: Sequence[str] = ()
) -> BudgetResult:
    """`legs` are from `select_cash_legs`. `hedge_markets` are evaluated beside the hedges that are held."""
    state, volumes = samples.state, measure_volumes(legs, samples.state)
    months, month_indices = index_cash_months(legs)
    periods, totals = Periods.from_months(months), np.zeros((2, len(months), samples.path_count))
    legs, inventory_hedges = split_inventory_hedges(legs, state)
    inventory_months = (inventory_hedges.payment_dates.astype("datetime64[M]") - months[0]).astype(int)
    totals[1] = samples.sample_cash_flows(inventory_hedges, inventory_months, len(months))
    groups = month_indices + len(months) * ~volumes.is_physical
    markets, prices, ratios = np.unique(volumes.exposure_markets).tolist(), [], []
    for market in track_progress(markets, "Summing cash flows", len(markets)):
        is_selected = volumes.exposure_markets == market
        flows = samples.sample_cash_flows(legs.select(is_selected), groups[is_selected], 2 * len(months))
        physical, hedges = flows = flows.reshape(totals.shape)
        totals += flows
        if (is_physical := is_selected & volumes.is_physical).any():
            quantities = np.bincount(month_indices[is_physical], legs.quantities[is_physical], len(months))
            prices.append(_tabulate_prices(market, periods, quantities, flows, state, confidence))
            ratios += _list_ratios(
                market, hedge_markets, volumes, physical.sum(axis=0), hedges.sum(axis=0), samples, confidence
            )
    hedged = totals.sum(axis=0)
    return BudgetResult(
        table=periods.summarize_flows({"unhedged": totals[0], "hedged": hedged}, confidence),
        prices=pd.concat(prices, ignore_index=True) if prices else pd.DataFrame(columns=PRICE_COLUMNS),
        coverage=tabulate_coverage(volumes, state),
        hedges=pd.DataFrame(ratios, columns=[column.name for column in HEDGE_COLUMNS]),
        origin=state.date.item(),
        confidence=confidence,
        mean="model" if samples.uses_model_mean else "curve",
        notes=(_describe_sampling_error(hedged.sum(axis=0), confidence, state),),
    )


def _tabulate_prices(
    market: str,
    periods: Periods,
    quantities: np.ndarray,
    flows: np.ndarray,
    state: MarketState,
    confidence: float,
) -> pd.DataFrame:
    """Cash flows over the physical volume: what a unit is sold or bought for."""
    volumes = periods.indicators @ quantities
    weights = periods.indicators[volumes != 0] / volumes[volumes != 0, None]
    hedged = summarize_paths(weights @ flows.sum(axis=0), confidence)
    return periods.labels[volumes != 0].assign(
        market=market,
        unit=(state.get_unit(market) or "").replace("usd", state.currency),
        volume=volumes[volumes != 0],
        unhedged=(weights @ flows[0].mean(axis=1)).round(6),
        hedged=hedged["mean"].round(6),
        low=hedged["low"].round(6),
        high=hedged["high"].round(6),
    )[PRICE_COLUMNS]


def _list_ratios(
    market: str,
    hedge_markets: Sequence[str],
    volumes: LegVolumes,
    physical: np.ndarray,
    hedges: np.ndarray,
    samples: PriceSamples,
    confidence: float,
) -> list[tuple[object, ...]]:
    """Swaps follow the open physical volumes month by month, and are added to the hedges that are held."""
    state, is_open = samples.state, (volumes.exposure_markets == market) & (volumes.volumes != 0)
    is_physical = is_open & volumes.is_physical
    months, month_indices = np.unique(volumes.months[is_physical], return_inverse=True)
    open_volumes = np.bincount(month_indices, volumes.volumes[is_physical])
    if not open_volumes.sum() or market not in samples.markets:
        return []
    rates, held, records = samples.sample_exchange_rates(state.currency, months), physical + hedges, []
    others = {*volumes.markets[is_open].tolist(), *hedge_markets} & set(samples.markets) - {market}
    for hedge_market in (market, *sorted(others)):
        underlyings = [Underlying(hedge_market, state.get_swap_kind(hedge_market), month) for month in months]
        forwards = state.price_underlyings(underlyings)
        quantities = open_volumes / np.where(
            forwards.unknown_fractions > 0, forwards.unknown_fractions, np.inf
        )
        payoffs = np.nan_to_num(samples.sample_settlements(underlyings) - forwards.averages[:, None]) / rates
        swaps = convert_volume(market, hedge_market, state) * quantities @ payoffs
        if np.ptp(swaps) and np.ptp(physical):
            covariances = np.cov([swaps, held, physical])
            added = RATIO_MULTIPLES * covariances[0, 1] / covariances[0, 0]
            flows = np.vstack([held - added[:, None] * swaps, physical])
            cfars = summarize_paths(flows, confidence)["cfar"].round(2) + 0.0
            is_held = is_open & ~volumes.is_physical & (volumes.markets == hedge_market)
            current, best = (
                -volumes.deltas[is_held].sum() / open_volumes.sum() + 0.0,
                int(cfars[:-1].argmin()),
            )
            correlation = covariances[0, 2] / np.sqrt(covariances[0, 0] * covariances[2, 2])
            ratios = np.round([current, current + added[best], correlation], 6)
            records.append((market, hedge_market, *ratios, cfars[-1], cfars[0], cfars[best]))
    return records


def _describe_sampling_error(flows: np.ndarray, confidence: float, state: MarketState) -> Note:
    error = summarize_paths(flows.reshape(BATCH_COUNT, -1), confidence)["cfar"].std(ddof=1) / BATCH_COUNT**0.5
    text = (
        f"The hedged total's cash flow at risk has a sampling error of {error:,.0f} {state.currency.upper()}."
    )
    return Note("sampling_error", "", "info", text)


def describe_omissions(legs: Legs, state: MarketState) -> list[Note]:
    notes, matched = [], split_inventory_hedges(legs, state)[1]
    if names := sorted({legs.positions[index].name for index in matched.position_indices}):
        text = (
            f"These futures offset inventory, wholly or in part: {format_names(names)}. That part is in the "
            "hedged cash flows, but not in coverage, prices per unit or hedge ratios."
        )
        notes.append(Note("inventory_hedge", "", "info", text))
    if names := sorted(p.name for p in legs.positions if p.instrument == "spot"):
        text = f"Inventory has no cash flow, and is left out: {format_names(names)}."
        notes.append(Note("inventory_omitted", "", "info", text))
    if names := sorted(p.name for p in legs.positions if p.instrument in ("call", "put") and not p.premium):
        text = f"These options have no premium, so their cost is left out: {format_names(names)}."
        notes.append(Note("no_premium", "", "warning", text))
    return notes


def describe_curve_gaps(legs: Legs, samples: PriceSamples) -> list[Note]:
    """A model that ignores the curve, as garch does, budgets at prices that no hedge can fix."""
    notes, state = [], samples.state
    months = np.unique(legs.months[legs.payment_dates > state.date])
    for market in samples.markets if samples.uses_model_mean and len(months) else ():
        underlyings = [Underlying(market, "spot_average", month) for month in months]
        mean = samples.sample_settlements(underlyings).mean()
        forward = state.price_underlyings(underlyings).averages.mean()
        if abs(mean - forward) > MAX_CURVE_GAP * abs(forward):
            expected, quoted = (format_price(price, state.get_unit(market)) for price in (mean, forward))
            text = (
                f"The model expects {market} to average {expected}, and its forward price is {quoted}. "
                "The expected cash flows are the model's."
            )
            notes.append(Note("mean_far_from_curve", market, "warning", text))
    return notes
