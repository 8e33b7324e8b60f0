"""From the markets' models, their dependence and the indices to the distribution of a book's factors."""

from collections.abc import Iterable, Mapping

import numpy as np

from oilcast.features.history import History
from oilcast.markets.contract_matrix import CASH_ROLL_DAYS
from oilcast.markets.periods import DAY, MONTH
from oilcast.models.levels import LEVELS, QUANTILE_WEIGHTS
from oilcast.risk.valuation import Legs, MarketState
from oilcast.risk.var.model.distribution import Distribution
from oilcast.risk.var.model.imputation import Imputation
from oilcast.risk.var.model.indices import IndexSeries, extend_correlations
from oilcast.risk.var.model.widths import PastErrors
from oilcast.simulation.dependence import (
    Dependence,
    compute_nowcast_correlations,
    compute_root,
    get_days_per_step,
    get_finest_frequency,
)
from oilcast.simulation.factors import (
    SPOT,
    Factor,
    Models,
    compute_rank_weights,
    find_rows,
    list_market_factors,
)
from oilcast.simulation.moves import forecast_marginals
from oilcast.simulation.past_errors import compute_errors
from oilcast.simulation.priors import compute_prior_residuals

CASH_ROLL_ERROR = 0.38  # the mean absolute error, as a fraction of the spread at expiry
LOOKBACK_STEPS = 730  # within the dependence's, so that one replay of the model serves both


class FactorModel:
    """The markets' forecasts over `days`, from each of the origins of `dependence`.

    `steps` counts each market's own periods. A fraction of one scales by the square root of time.
    """

    def __init__(
        self,
        models: Models,
        state: MarketState,
        dependence: Dependence,
        origins: np.ndarray,
        rows: Mapping[str, np.ndarray],
        steps: Mapping[str, np.ndarray],
        days: float,
    ) -> None:
        self.models, self.state, self.dependence, self.origins, self.days = (
            models,
            state,
            dependence,
            origins,
            days,
        )
        self.histories = {market: models[market].history for market in rows}
        self.frequency = get_finest_frequency(list(self.histories.values()))
        self.scales, self.series = dependence.get_scales(days), {}
        self.means, self.nowcast_scales, self.roll_errors = np.zeros((3, *self.scales.shape))
        self.quantiles = np.zeros((*self.scales.shape, len(LEVELS)))
        for market, history in self.histories.items():
            whole_steps = np.ceil(steps[market] - 1e-9).astype(int)
            marginals = forecast_marginals(models[market], rows[market], whole_steps)
            fractions, bases = steps[market] / whole_steps, history.bases[rows[market]]
            quantiles = (marginals.quantiles - marginals.means[:, None]) * (np.sqrt(fractions) / bases)[
                :, None
            ]
            indices = [index for index, factor in enumerate(dependence.factors) if factor.market == market]
            spot_index, scales = (
                dependence.factors.index(Factor(market)),
                np.abs(quantiles) @ QUANTILE_WEIGHTS,
            )
            # A settlement is observed, so it has no nowcast error, and no drift is forecast for it.
            multipliers = self.scales[:, indices] * marginals.move_fractions[:, None]
            self.quantiles[:, indices] = multipliers[..., None] * quantiles[:, None]
            self.quantiles[:, spot_index], self.scales[:, indices] = quantiles, multipliers * scales[:, None]
            self.means[:, spot_index] = fractions * (marginals.means - history.prices[rows[market]]) / bases
            self.nowcast_scales[:, spot_index] = scales * np.sqrt(1 - marginals.move_fractions**2)
            self.roll_errors[:, spot_index] = (
                _forecast_roll_errors(history, rows[market], whole_steps) / bases
            )

    def get_series(self, factor: Factor) -> IndexSeries:
        if factor not in self.series:
            self.series[factor] = IndexSeries.from_state(factor, self.state)
        return self.series[factor]

    def build_distribution(self, factors: list[Factor], selection: slice = slice(None)) -> Distribution:
        """For a selection of the origins. `factors` lists the prices before the indices."""
        used, nodes, weights = self._select_nodes(factors)
        origins, index_nodes, block = self.origins[selection], nodes[len(used) :], (..., *np.ix_(used, used))
        index_quantiles = [
            self.get_series(n).forecast_quantiles(origins, self.days)[:, None] for n in index_nodes
        ]
        quantiles = np.concatenate([self.quantiles[selection][:, used], *index_quantiles], axis=1)
        means, scales, nowcast_scales, roll_errors = (
            np.pad(array[selection][:, used], ((0, 0), (0, len(index_nodes))))
            for array in (self.means, self.scales, self.nowcast_scales, self.roll_errors)
        )
        scales[:, len(used) :] = np.abs(quantiles[:, len(used) :]) @ QUANTILE_WEIGHTS
        correlations = [
            extend_correlations(
                self.dependence.get_correlations(days)[selection][block], [n.rank for n in index_nodes]
            )
            for days in (get_days_per_step(self.frequency), self.days)
        ]
        nowcast_correlations = np.pad(
            compute_nowcast_correlations(self.models, self.dependence)[block], (0, len(index_nodes))
        )
        return Distribution(
            nodes,
            weights,
            self.days,
            means,
            quantiles,
            scales,
            np.array(correlations),
            nowcast_correlations * nowcast_scales[..., None] * nowcast_scales[:, None],
            compute_prior_residuals(factors) * (scales @ weights.T),
            roll_errors @ weights.T,
            self._list_past_errors(factors, origins),
        )

    def estimate_covariances(self, factors: list[Factor], days: float) -> np.ndarray:
        """Of a day's returns at the first origin: long-run volatilities, and correlations over `days`."""
        used, nodes, weights = self._select_nodes(factors)
        spot_deviations = {
            market: history.frame["long_volatility"].iloc[find_rows(history, self.origins)[0]]
            / np.sqrt(get_days_per_step(history.frequency))
            for market, history in self.histories.items()
        }
        deviations = np.r_[
            self.dependence.get_scales(days)[0, used]
            * [spot_deviations[n.market] for n in nodes[: len(used)]],
            [
                self.get_series(node).forecast_deviations(self.origins[:1], 1)[0]
                for node in nodes[len(used) :]
            ],
        ]
        correlations = self.dependence.get_correlations(days)[:1, used][..., used]
        correlations = extend_correlations(correlations, [node.rank for node in nodes[len(used) :]])
        roots = weights @ (compute_root(correlations[0]) * deviations[:, None])
        return roots @ roots.T + np.diag((compute_prior_residuals(factors) * (weights @ deviations)) ** 2)

    def _select_nodes(self, factors: list[Factor]) -> tuple[np.ndarray, list[Factor], np.ndarray]:
        """Indices of the used factors of `dependence`, all used nodes, and the factors' weights on them."""
        index_nodes = [factor for factor in factors if factor.rank < SPOT]
        nodes = [*self.dependence.factors, *index_nodes]
        weights = np.zeros((len(factors), len(nodes)))
        for row, factor in zip(weights, factors, strict=True):
            if factor in nodes:
                row[nodes.index(factor)] = 1
            else:
                row[: len(self.dependence.factors)] = compute_rank_weights(
                    self.dependence.factors, factor.market, np.array(factor.rank)
                )
        used = np.flatnonzero(weights.any(axis=0))
        return used[: len(used) - len(index_nodes)], [nodes[index] for index in used], weights[:, used]

    def _list_past_errors(self, factors: list[Factor], origins: np.ndarray) -> PastErrors:
        """From a fixed time before the origins' year, so that no origin's estimate depends on another."""
        markets = {factor.market for factor in factors if factor.rank == SPOT}
        histories = [self.histories[market] for market in sorted(markets)]
        histories = [history for history in histories if history.frequency == self.frequency] or histories
        days_per_step = get_days_per_step(histories[0].frequency)
        dates = np.unique(np.concatenate([history.dates for history in histories]))
        first_index = np.searchsorted(dates, origins[0].astype("datetime64[Y]").astype("datetime64[D]"))
        dates = dates[max(first_index - LOOKBACK_STEPS, 0) : np.searchsorted(dates, origins[-1] + DAY)]
        horizons = sorted({1, max(round(self.days / days_per_step), 1)})
        errors, deviations = np.full((2, len(horizons), len(dates), len(factors)), np.nan)
        for history in histories:
            indices = [
                i
                for i, factor in enumerate(factors)
                if factor.market == history.market and factor.rank >= SPOT
            ]
            ranks = [factors[index].rank for index in indices]
            errors[..., indices], spot_deviations = compute_errors(
                self.models[history.market], ranks, dates, horizons
            )
            deviations[..., indices] = spot_deviations[..., None]
        for index in np.flatnonzero([factor.rank < SPOT for factor in factors]):
            series = self.get_series(factors[index])
            for row, steps in enumerate(horizons):
                errors[row, steps:, index] = series.compute_moves(dates[:-steps], dates[steps:])
                deviations[row, steps:, index] = series.forecast_deviations(
                    dates[:-steps], steps * days_per_step
                )
        covariances = self.estimate_covariances(factors, days_per_step)
        typical = np.sqrt(np.outer(horizons, days_per_step * np.diag(covariances)))[:, None]
        return PastErrors(
            [Imputation.from_moves(array.T, factors, covariances) for array in errors],
            np.where(np.isnan(deviations), typical, deviations).mT,
            np.searchsorted(dates, origins, "right") - 1,
            horizons[-1],
        )


def list_nodes(books: Iterable[Legs]) -> list[Factor]:
    """Each market's spot price, and its whole curve unless the books hold only inventory of it."""
    pairs = {(item.market, item.kind != "spot") for legs in books for item in legs.underlyings}
    nodes = list_market_factors(sorted({market for market, _ in pairs}))
    return [node for node in nodes if node.rank == SPOT or (node.market, True) in pairs]


def _forecast_roll_errors(history: History, rows: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Cash WTI leaves an expired contract on an uncertain day, which matters only against futures."""
    curve, origins, errors = history.forward_curve, history.dates[rows], np.zeros(len(rows))
    if not (curve.matrix and curve.matrix.has_cash_roll and history.frequency == "daily"):
        return errors
    ends = history.calendar.add_steps(origins, steps)
    for dates, max_days in ((origins, CASH_ROLL_DAYS), (ends, CASH_ROLL_DAYS + 1)):
        months = curve.get_prompt_months(dates) - MONTH
        expiries = curve.get_expiries(months)
        expired, prompt = (
            curve.price_contracts(np.minimum(origins, expiries), m) for m in (months, months + MONTH)
        )
        errors = np.fmax(errors, np.abs(expired - prompt) * (np.busday_count(expiries, dates) <= max_days))
    return CASH_ROLL_ERROR * errors
