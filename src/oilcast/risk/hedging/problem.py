"""The choice of trades as a convex programme on one set of paths."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from oilcast.errors import OilcastError
from oilcast.risk.book.position import Position
from oilcast.risk.cash_flows import index_cash_months
from oilcast.risk.collateral import PATH_COUNT, Accounts, iter_values
from oilcast.risk.coverage import measure_volumes, split_inventory_hedges
from oilcast.risk.hedging.basis import FittedSamples
from oilcast.risk.hedging.candidates import Candidate, split_candidates
from oilcast.risk.hedging.policy import DEFAULT_MAX_COVERAGE, MarketTerms, Policy
from oilcast.risk.hedging.solver import (
    Limit,
    Linear,
    Shortfall,
    Square,
    Term,
    find_conflict,
    minimize_terms,
    select_tail,
)
from oilcast.risk.samples import PriceSamples
from oilcast.risk.valuation import Legs

# The total barely depends on which month a trade is in, so alone it would leave that to sampling noise.
PERIOD_WEIGHT = 0.2
# Fractions of the notional, which break ties: towards fewer trades, swaps, and even coverage.
SWAP_PENALTY, OPTION_PENALTY, CONCENTRATION_PENALTY = 2e-4, 2e-2, 1e-4
MAX_DEFAULT_LOT = 0.01  # of the exposure; the default lot is the largest power of ten within it
MIN_SIZE = 0.02  # of the exposure; smaller trades are dropped if the limits allow it


@dataclass(frozen=True, eq=False)
class PeakCollateral:
    """The mean of the highest peaks. Arrays are indexed by date and path."""

    others: np.ndarray  # owed to the counterparties that take no new trade
    deficits: np.ndarray  # the held positions' negative value beyond the threshold, for the one that does
    values: np.ndarray  # with the candidates in a last axis
    confidence: float

    def compute_tangent(self, sizes: np.ndarray) -> tuple[float, np.ndarray]:
        owed = np.maximum(self.deficits - self.values @ sizes.astype(np.float32), 0)
        totals = self.others + owed
        paths, weights = select_tail(-totals.max(axis=0), self.confidence)
        steps = totals[:, paths].argmax(axis=0)
        gradient = -(weights * (owed[steps, paths] > 0)) @ self.values[steps, paths]
        return float(weights @ totals[steps, paths]), gradient


@dataclass(frozen=True, eq=False)
class HedgeProblem:
    """The variables are the sizes of `candidates`. Money is in the result's currency."""

    legs: Legs  # the book's cash flows
    tradable: pd.DataFrame  # from `select_tradable`
    candidates: Sequence[Candidate]
    policy: Policy
    samples: PriceSamples
    confidence: float
    thresholds: Mapping[str, float]

    @cached_property
    def candidate_legs(self) -> Legs:
        return split_candidates([candidate.position for candidate in self.candidates], self.samples.state)

    @cached_property
    def premiums(self) -> np.ndarray:
        legs = self.candidate_legs
        return legs.sum_by_position(legs.premiums) / self.samples.state.get_exchange_rate()

    @cached_property
    def costs(self) -> np.ndarray:
        return self._volumes * [candidate.cost for candidate in self.candidates]

    @cached_property
    def outlays(self) -> np.ndarray:
        """Premiums and costs, counted once: an option's premium includes its cost."""
        return np.maximum(self.premiums, self.costs)

    @cached_property
    def worst_case(self) -> Shortfall:
        """Of the book's total cash flow, as the budget reports it."""
        return Shortfall(_sample_months(self.legs, self.samples).sum(axis=0), self._payoffs, self.confidence)

    @cached_property
    def neutral_worst_case(self) -> Shortfall:
        return Shortfall(self._book_flows.sum(axis=0), self._neutral_payoffs, self.confidence)

    @cached_property
    def peak_collateral(self) -> PeakCollateral:
        samples, count = self.samples, PATH_COUNT
        new = Accounts.from_legs(self.candidate_legs, self.thresholds)
        held = Accounts.from_legs(self.legs.select_open(samples.state.date), self.thresholds)
        is_same = np.array([name.casefold() == new.names[0].casefold() for name in held.names], bool)
        last_date = max(legs.payment_dates.max() for legs in (self.legs, self.candidate_legs))
        steps = zip(
            samples.dates[samples.dates <= last_date],
            iter_values(held.legs, held.indices, len(held.names), samples, count),
            iter_values(new.legs, new.legs.position_indices, len(self.candidates), samples, count),
            strict=False,
        )
        records = [
            (
                held.compute_owed(values)[~is_same].sum(axis=0),
                -values[is_same].sum(axis=0) - new.thresholds[0],
                added.T,
            )
            for _, values, added in steps
        ]
        others, deficits, values = map(np.array, zip(*records, strict=True))
        return PeakCollateral(others, deficits, values, self.confidence)

    @cached_property
    def coverages(self) -> tuple[np.ndarray, np.ndarray]:
        """By row of `tradable` and candidate, the coverage that it adds: by delta, and by volume."""
        legs, rows = self.candidate_legs, self.tradable
        volumes = measure_volumes(legs, self.samples.state, rows["market"])
        keys = pd.MultiIndex.from_arrays([volumes.exposure_markets, volumes.months.astype(str)])
        row_indices = pd.MultiIndex.from_frame(rows[["market", "month"]]).get_indexer(keys)
        # A collar's volume is that of its bought option.
        notionals = np.where(
            legs.option_signs == 0, volumes.volumes, volumes.volumes.clip(0) * legs.option_signs
        )
        matrices = np.zeros((2, len(rows), len(self.candidates)))
        for matrix, values in zip(matrices, (volumes.deltas, notionals), strict=True):
            np.add.at(
                matrix,
                (row_indices, legs.position_indices),
                -values / rows["exposure"].to_numpy()[row_indices],
            )
        return matrices[0], matrices[1]

    def list_limits(self) -> list[Limit]:
        policy, limits = self.policy, []
        for row, deltas, volumes in zip(self.tradable.to_dict("records"), *self.coverages, strict=True):
            if not (band := policy.find_band(row["tenor"])) or not deltas.any():
                continue
            held, scope = row["coverage"], f" up to month {band.months}" if policy.coverage else ""
            maximum = DEFAULT_MAX_COVERAGE if band.max is None else band.max
            limits.append(Limit(f"coverage max={maximum:g}{scope}", Linear(deltas, held), maximum))
            name = f"a hedged volume of at most {max(maximum, 1):.0%} of the exposure"
            limits.append(Limit(name, Linear(volumes, held), max(maximum, 1)))
            if band.min is not None:
                limits.append(Limit(f"coverage min={band.min:g}{scope}", Linear(-deltas, -held), -band.min))
        if (maximum := policy.max_premium) is not None:
            limits.append(Limit(f"max_premium={maximum:,.0f}", Linear(self.premiums), maximum))
        if (maximum := policy.max_collateral) is not None:
            limits.append(Limit(f"max_collateral={maximum:,.0f}", self.peak_collateral, maximum))
        if (minimum := policy.worst_case) is not None:
            limits.append(Limit(f"worst_case={minimum:,.0f}", self.worst_case, -minimum))
        return limits

    def list_terms(self, objective: str) -> list[Term]:
        notionals = self._volumes * [abs(candidate.forward) for candidate in self.candidates]
        is_swap = np.array([candidate.position.instrument == "swap" for candidate in self.candidates])
        starts, ends = np.array(
            [(c.position.start, c.position.end) for c in self.candidates], "datetime64[M]"
        ).T
        period_length = 3 if self.policy.period == "quarter" else 1
        periods = starts.astype(int) // period_length
        groups = [np.flatnonzero(periods == period) for period in np.unique(periods)]
        if objective == "premium":
            terms = [Term(1, Linear(self.outlays + SWAP_PENALTY * notionals))]
            for indices in groups:
                indicators = np.isin(np.arange(len(periods)), indices).astype(float)
                terms.append(Term(CONCENTRATION_PENALTY * notionals[indices].mean(), Square(indicators)))
            return terms
        months, payoffs = index_cash_months(self.legs)[0], self._neutral_payoffs
        terms, total = [Term(1, Linear(np.where(is_swap, SWAP_PENALTY, OPTION_PENALTY) * notionals))], 0
        for indices in groups:
            flows = self._book_flows[(months >= starts[indices].min()) & (months <= ends[indices].max())].sum(
                axis=0
            )
            shortfall = Shortfall(flows, np.ascontiguousarray(payoffs[:, indices]), self.confidence, indices)
            terms.append(Term(PERIOD_WEIGHT, shortfall))
            total = total + flows
        # Months that cannot be traded are left out, or other months would be overhedged for them.
        return [*terms, Term(1 - PERIOD_WEIGHT, Shortfall(np.asarray(total), payoffs, self.confidence))]

    @cached_property
    def max_sizes(self) -> np.ndarray:
        return np.array([candidate.max_size for candidate in self.candidates])

    def solve_sizes(self, limits: Sequence[Limit]) -> np.ndarray:
        """Raises an error that names the limits in conflict."""
        terms, positions = self.list_terms(self.policy.objective), [c.position for c in self.candidates]
        if (sizes := minimize_terms(terms, limits, self.max_sizes)) is None:
            raise OilcastError(self._describe_conflict(limits))
        quantities = np.abs([position.quantity for position in positions])
        markets = self.policy.markets
        given = np.array(
            [markets.get(position.market, MarketTerms()).lot_size or 0 for position in positions]
        )
        defaults = np.where(given, given, 10 ** np.floor(np.log10(MAX_DEFAULT_LOT * quantities) + 1e-9))
        for is_kept, lots in product(
            (sizes >= MIN_SIZE, sizes > 1e-6, self.max_sizes > 0), (defaults, given)
        ):
            rounded = minimize_terms(terms, limits, self.max_sizes * is_kept, lots / quantities)
            if rounded is not None:
                return np.where(rounded > 1e-6, rounded, 0)
        raise OilcastError(
            f"The policy cannot be met in whole lots of {given.max():,g}. Reduce lot_size, or widen the "
            "coverage bands."
        )

    def create_trades(self, sizes: np.ndarray) -> list[Position]:
        pairs = zip(self.candidates, sizes.tolist(), strict=True)
        return [candidate.create_trade(size) for candidate, size in pairs if size]

    def _describe_conflict(self, limits: Sequence[Limit]) -> str:
        *others, name = find_conflict(limits, self.max_sizes)
        company = f" together with {' and '.join(others)}" if others else ""
        text = f"The policy is infeasible: no set of trades meets {name}{company}."
        own, rest = ([limit for limit in limits if (limit.name == name) == flag] for flag in (True, False))
        if len(own) == 1 and not name.startswith(("coverage", "a hedged")):
            measure, sign = own[0].measure, -1 if own[0].measure is self.worst_case else 1
            if (sizes := minimize_terms([Term(1, measure)], rest, self.max_sizes)) is not None:
                text += (
                    f" The other limits allow about {sign * measure.compute_tangent(sizes)[0]:,.0f} at best."
                )
        return text

    @cached_property
    def _volumes(self) -> np.ndarray:
        """Over the exchange rate, so that a product with a price in dollars is money."""
        volumes = [np.abs(candidate.position.monthly_quantities).sum() for candidate in self.candidates]
        return np.array(volumes) / self.samples.state.get_exchange_rate()

    @cached_property
    def _book_flows(self) -> np.ndarray:
        """By month, with each exposure's fitted basis, and without the futures that offset inventory."""
        markets = {
            exposure: sorted({c.position.market for c in self.candidates if c.exposure == exposure})
            for exposure in {candidate.exposure for candidate in self.candidates}
        }
        legs = split_inventory_hedges(self.legs, self.samples.state)[0]
        return _sample_months(legs, FittedSamples.from_samples(self.samples, markets))

    @cached_property
    def _payoffs(self) -> np.ndarray:
        legs = self.candidate_legs
        flows = self.samples.sample_cash_flows(legs, legs.position_indices, len(self.candidates))
        return np.ascontiguousarray(flows.T, np.float32)

    @cached_property
    def _neutral_payoffs(self) -> np.ndarray:
        """Without a view, a trade is expected to lose its cost, whatever the model's volatility."""
        if self.samples.uses_model_mean:
            return self._payoffs
        return self._payoffs - (self._payoffs.mean(axis=0, dtype=float) + self.costs).astype(np.float32)


def _sample_months(legs: Legs, samples: PriceSamples) -> np.ndarray:
    months, month_indices = index_cash_months(legs)
    return samples.sample_cash_flows(legs, month_indices, len(months))
