"""Sampled prices for a request, from draws that every request on the same data shares."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, get_args
from weakref import WeakKeyDictionary

import numpy as np

from oilcast.context import Context
from oilcast.errors import OilcastError, suggest_name
from oilcast.features.builder import list_markets
from oilcast.features.returns import compute_base
from oilcast.forecasting.predictor import Predictor
from oilcast.forecasting.targets import MAX_HORIZONS
from oilcast.markets.periods import MONTH, to_days
from oilcast.notes import Note
from oilcast.production.live import LiveModel, list_model_notes
from oilcast.risk.book.position import Position
from oilcast.risk.notes import describe_origins
from oilcast.risk.samples import PriceSamples
from oilcast.risk.valuation import Legs
from oilcast.runtime.console import track_progress
from oilcast.runtime.lru import LruCache
from oilcast.services.book.request import BookRequest
from oilcast.simulation.conditioning import condition_paths
from oilcast.simulation.latents import FAR_RANKS, JointDraws
from oilcast.simulation.market_samples import MarketSamples, sample_exchange_rates
from oilcast.simulation.paths import get_last_date
from oilcast.simulation.scenarios import parse_scenarios, validate_scenarios

Mean = Literal["curve", "model"]
PATH_COUNT = 2**14
MAX_MONTHS = 62
MAX_CACHED_DRAWS = 3  # a budget's, the optimiser's, and those of one dated scenario
DEPENDENCE_MODEL = "no_change"  # needs no fit, so every market in the data can take part


@dataclass(frozen=True)
class _Entry:
    draws: JointDraws
    markets: dict[str, tuple[Predictor, MarketSamples]] = field(default_factory=dict)


_entries: WeakKeyDictionary[Context, LruCache[_Entry]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Sampler:
    """The models and the options for sampling one request's legs, and swaps on `hedge_markets`."""

    request: BookRequest
    legs: Legs
    models: dict[str, LiveModel]
    mean: Mean
    min_month_count: int = MAX_HORIZONS["monthly"]  # so that a longer trade finds its months in the cache
    path_count: int = PATH_COUNT

    @classmethod
    def from_request(
        cls, request: BookRequest, legs: Legs, hedge_markets: Iterable[str] = (), mean: Mean = "curve"
    ) -> Sampler:
        if mean not in get_args(Mean):
            raise OilcastError(f"mean={mean!r} is invalid; expected curve or model.")
        known = list_markets(request.context.snapshot, request.context.params)
        scenarios = parse_scenarios(request.scenarios)
        others = dict.fromkeys(hedge_markets, "hedge") | {
            scenario.market: "scenario" for scenario in scenarios
        }
        for market, option in others.items():
            if market not in known:
                raise OilcastError(f"{option}={market!r} has no forecast. {suggest_name(market, known)}")
        # A difference from a market with no model moves with that market.
        referenced = {market for position in legs.positions for market in position.markets}
        markets = [market for market in known if market in {*legs.markets, *referenced, *others}]
        models = request.load_models(markets, sampling="monthly")
        validate_scenarios(scenarios, models)
        return cls(request, legs, models, mean)

    def sample_prices(self, stream: int = 0, has_far_contracts: bool = False) -> PriceSamples:
        """Each `stream` is an independent set of paths. 0 is the budget's."""
        request, state, legs = self.request, self.request.state, self.legs
        scenarios = parse_scenarios(request.scenarios)
        entry = self._get_entry(stream, tuple(sorted({s.date for s in scenarios if s.date})))
        roll_markets = {underlying.market for underlying in legs.underlyings if underlying.kind == "roll"}
        markets, paths = {}, {}
        for market, model in track_progress(self.models.items(), "Sampling prices", len(self.models)):
            if market not in entry.markets or entry.markets[market][0] is not model.predictor:
                entry.markets[market] = model.predictor, MarketSamples(model, entry.draws)
            markets[market] = entry.markets[market][1]
            if has_far_contracts or market in roll_markets:
                max_rank = FAR_RANKS[-1]
            else:
                max_rank = 1 if self._uses_futures(market) else 0
            paths[market] = markets[market].create_paths(
                max_rank, self.mean == "model", state.shifts.volatility
            )
        condition_paths(paths, self.models, scenarios)
        for market, samples in markets.items():
            forwards = samples.forwards.astype(np.float32)[:, None]
            for prices in paths[market].factor_prices.values():
                prices -= forwards
                prices /= compute_base(forwards, np.float32(samples.history.floors[-1]))
        exchange_ratios = {}
        for currency in {*np.unique(legs.currencies).tolist(), state.currency} - {"usd"}:
            rates = state.data.snapshot.get_exchange_rates(currency)
            exchange_ratios[currency] = sample_exchange_rates(
                entry.draws, rates.to_numpy(), to_days(rates.index), currency
            )
        return PriceSamples(
            state,
            entry.draws.dates,
            self.path_count,
            markets,
            {market: market_paths.factor_prices for market, market_paths in paths.items()},
            exchange_ratios,
            self.mean == "model",
            self._find_proxies(legs.positions),
        )

    def list_notes(self) -> list[Note]:
        """Everything that the samples rest on."""
        request, legs, notes = self.request, self.legs, []
        proxies, months = self._find_proxies(legs.positions), legs.payment_dates.astype("datetime64[M]")
        for market in sorted({item.market for item in legs.underlyings} - set(self.models)):
            moves = f"moves as {proxies[market]} does" if market in proxies else "stays at its forward price"
            text = f"{market} has no spot history, so it {moves}: its own risk is not counted."
            notes.append(Note("not_simulated", market, "warning", text))
        for basis in sorted({item.basis for item in legs.underlyings} - {""}):
            text = f"{basis} stays at its quotes: its own risk is not counted."
            notes.append(Note("not_simulated", basis, "warning", text))
        last_dates = [get_last_date(model.history) for model in self.models.values()]
        if (
            last_dates
            and len(legs)
            and months.max() > (last_month := min(last_dates).astype("datetime64[M]"))
        ):
            text = f"Forecasts end in {last_month}. Later months follow the curve, with extrapolated ranges."
            notes.append(Note("past_forecasts", "", "info", text))
        model_notes = list_model_notes(request.context, self.models.values(), request.as_of)
        return list(
            dict.fromkeys(
                [
                    *request.list_notes(),
                    *notes,
                    *describe_origins(self.models, list(self.models)),
                    *model_notes,
                ]
            )
        )

    def _uses_futures(self, market: str) -> bool:
        """Whether a leg on `market`, or a new swap on it, settles on futures."""
        kinds = [item.kind for item in self.legs.underlyings if item.market == market]
        return any(kind != "spot_average" for kind in (*kinds, self.request.state.get_swap_kind(market)))

    def _find_proxies(self, positions: Iterable[Position]) -> dict[str, str]:
        pairs = sorted({position.markets for position in positions if len(position.markets) == 2})
        pairs += [pair[::-1] for pair in pairs]
        return {name: other for name, other in pairs if name not in self.models and other in self.models}

    def _get_entry(self, stream: int, scenario_dates: tuple[object, ...]) -> _Entry:
        request, origin_month = self.request, self.request.state.date.astype("datetime64[M]")
        last_date = self.legs.payment_dates.max()
        month_count = int((last_date.astype("datetime64[M]") - origin_month) / MONTH)
        if month_count < 0:  # every payment is past
            month_count = 0
        elif month_count <= self.min_month_count:
            month_count = self.min_month_count
        else:
            month_count = max(month_count, MAX_MONTHS)
        seed, dates = request.context.params.seed, np.array(scenario_dates, "datetime64[D]")

        def create_entry() -> _Entry:
            models = self._load_all_markets()
            return _Entry(JointDraws.from_models(models, month_count, self.path_count, seed, stream, dates))

        key = (request.as_of, stream, scenario_dates, month_count, self.path_count)
        entries = _entries.setdefault(request.context, LruCache(MAX_CACHED_DRAWS))
        return entries.get_or_compute(key, create_entry)

    def _load_all_markets(self) -> dict[str, LiveModel]:
        request, models = replace(self.request, model=DEPENDENCE_MODEL), {}
        markets = list_markets(request.context.snapshot, request.context.params)
        for market in track_progress(markets, "Loading markets", len(markets)):
            try:
                models |= request.load_models([market])
            except OilcastError:
                if market in self.models:  # a market outside the book may be too short to model
                    raise
        return models
