"""The process whose ranks become prices, and draws of it that do not depend on a book."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from oilcast.features.history import History
from oilcast.forecasting.moments import StepMoments
from oilcast.markets.periods import DAY, MONTH, STEPS_PER_YEAR
from oilcast.models.base import Steps
from oilcast.simulation.copula import create_generator, iter_variance_multipliers
from oilcast.simulation.dependence import (
    Dependence,
    compute_nowcast_correlations,
    compute_root,
    estimate_dependence,
    get_days_per_step,
)
from oilcast.simulation.factors import SPOT, Factor, Models, get_joint_origin

YEAR_DAYS = STEPS_PER_YEAR["daily"]
# Weekdays after the origin: daily for two weeks, weekly for three months, fortnightly, and then monthly.
GRID_DAYS = np.r_[0:10, 10:70:5, 70:530:10, 530:1400:21]
FAR_RANKS = (4, 18)
BASIS_DAYS = 20  # the horizon whose estimate sets the size of a basis


def iter_latents(
    dependence: Dependence,
    variances: np.ndarray,
    days: Iterable[int],
    generator: np.random.Generator,
    path_count: int,
) -> Iterator[np.ndarray]:
    """By factor and path on each of `days`, a process that has the estimated correlations at every horizon.

    `variances` has an entry for each day. The state is a unit-variance vector along the one-day principal
    components. A component whose variance share falls with the horizon, as a spread's does, reverts just
    enough to keep its one-day variance.
    """
    eigenvalues, components = np.linalg.eigh(dependence.get_correlations(1)[0])
    multipliers, totals = iter_variance_multipliers(generator, path_count), variances.cumsum()
    state = np.zeros((len(eigenvalues), path_count), np.float32)
    for start, stop in pairwise([0, *days]):
        root = compute_root(dependence.get_correlations(stop)[0]) @ components
        reversion = np.maximum(eigenvalues / (root**2).sum(axis=0), 1)
        renewals = np.minimum(np.outer(reversion, variances[start:stop] / totals[start:stop]), 1)
        retention = (1 - renewals).prod(axis=1, keepdims=True).astype(np.float32)
        innovations = generator.standard_normal(state.shape, dtype=np.float32)
        innovations *= np.sqrt(np.mean([next(multipliers) for _ in range(start, stop)], axis=0))
        state = np.sqrt(retention) * state + np.sqrt(1 - retention) * innovations
        yield (np.sqrt(totals[stop - 1]) * root).astype(np.float32) @ state


def compute_variance_profile(variances: Iterable[tuple[History, np.ndarray]], day_count: int) -> np.ndarray:
    """The mean term structure of daily variance, relative to the first day's, from each market's steps."""
    profiles = [
        np.interp(np.arange(day_count), get_days_per_step(history.frequency) * np.arange(len(steps)), steps)
        / steps[0]
        for history, steps in variances
    ]
    return np.mean(profiles, axis=0)


@dataclass(frozen=True, eq=False)
class JointDraws:
    """The process for every market in the data, so that a market's draws are the same for every book."""

    models: Models  # for their errors only
    seed: int
    stream: int  # draws that differ in it are independent
    dates: np.ndarray  # the joint origin first
    days: np.ndarray  # weekdays since the origin
    variances: np.ndarray  # by day
    dependence: Dependence
    latents: np.ndarray  # by factor, date and path

    @classmethod
    def from_models(
        cls,
        models: Models,
        month_count: int,
        path_count: int,
        seed: int,
        stream: int,
        extra_dates: np.ndarray,
    ) -> JointDraws:
        """Draws through `month_count` months after the origin's. More months extend the same paths."""
        histories = [model.history for model in models.values()]
        origin = get_joint_origin(histories)
        end = (origin.astype("datetime64[M]") + (month_count + 1) * MONTH).astype("datetime64[D]")
        days = GRID_DAYS[: np.searchsorted(GRID_DAYS, np.busday_count(origin, end)) + 1]
        extra_days = np.busday_count(origin + DAY, extra_dates + DAY)
        days = np.union1d(days, extra_days.clip(0))
        dates = np.r_[origin, np.busday_offset(origin, days[1:], roll="backward")]
        factors = [Factor(market) for market in models]
        factors += [Factor(history.market, 1) for history in histories if _has_own_curve(history)]
        dependence = estimate_dependence(models, factors, np.array([origin]), YEAR_DAYS)
        variances = compute_variance_profile(map(_forecast_step_variances, histories), days[-1])
        generator = create_generator(seed, origin, stream)
        latents = np.zeros((len(factors), len(days), path_count), np.float32)
        nowcast_errors, lag_moves = _draw_initial_errors(models, dependence, origin, generator, path_count)
        for index, values in enumerate(iter_latents(dependence, variances, days[1:], generator, path_count)):
            latents[:, index + 1] = values
        for history in filter(_has_own_curve, histories):
            spot, prompt = (latents[factors.index(Factor(history.market, rank))] for rank in (SPOT, 1))
            followers = [
                item
                for item in histories
                if item.curve_market == history.market and item.market != history.market
            ]
            bases = [
                _revert_basis(latents[factors.index(Factor(item.market))] - prompt, item, days)
                for item in followers
            ]
            prompt[:] = spot + _revert_basis(prompt - spot, history, days)
            for item, basis in zip(followers, bases, strict=True):
                latents[factors.index(Factor(item.market))] = prompt + basis
        for latent, (market, _), errors, moves in zip(
            latents, factors, nowcast_errors, lag_moves, strict=True
        ):
            # A nowcast from futures errs in the basis, which reverts.
            history = models[market].history
            retentions = _get_retentions(history, days) if history.curve else np.ones(len(days))
            latent += np.outer(retentions, errors) + moves
        return cls(models, seed, stream, dates, days, variances, dependence, latents)

    def get_factor(self, factor: Factor) -> tuple[np.ndarray, np.ndarray] | None:
        """Its draws, and on each date its deviation over that of spot. None if it is not drawn jointly."""
        if factor not in self.dependence.factors:
            return None
        index = self.dependence.factors.index(factor)
        return self.latents[index], self._get_scales(self.dependence, index)

    def draw_curve(self, market: str) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """As `get_factor`, by rank, for the contracts that are drawn given the market's joint factors."""
        factors = [Factor(market, rank) for rank in (SPOT, 1, *FAR_RANKS)]
        anchor = int(factors[1] in self.dependence.factors)
        anchor_latents = self.latents[self.dependence.factors.index(factors[anchor])]
        dependence = estimate_dependence(self.models, factors, self.dates[:1], YEAR_DAYS)
        generator = create_generator(self.seed, self.dates[0], self.stream, market)
        latents = np.zeros((len(factors), *anchor_latents.shape), np.float32)
        draws = iter_latents(dependence, self.variances, self.days[1:], generator, latents.shape[-1])
        for index, values in enumerate(draws, 1):
            slopes = dependence.get_correlations(self.days[index])[0, :, anchor, None]
            latents[:, index] = values + slopes * (anchor_latents[index] - anchor_latents[0] - values[anchor])
        if not anchor:
            spot = anchor_latents - anchor_latents[0]
            latents[1] = spot + _revert_basis(latents[1] - spot, self.models[market].history, self.days)
        indices = range(anchor + 1, len(factors))
        return {
            factors[index].rank: (latents[index], self._get_scales(dependence, index)) for index in indices
        }

    def _get_scales(self, dependence: Dependence, index: int) -> np.ndarray:
        days, (market, rank) = self.days.clip(1), dependence.factors[index]
        if rank != 1:
            return np.array([dependence.get_scales(day)[0, index] for day in days])
        # The prompt contract differs from spot by a basis, which is an ever smaller part of a move.
        gaps = np.array([dependence.get_scales(min(day, BASIS_DAYS))[0, index] - 1 for day in days])
        growth = _compute_basis_growth(self.models[market].history, days) * np.sqrt(BASIS_DAYS / days)
        return 1 + gaps * np.where(days > BASIS_DAYS, growth, 1)


def _has_own_curve(history: History) -> bool:
    return history.frequency == "daily" and bool(history.curve) and history.curve_market == history.market


def _revert_basis(basis: np.ndarray, history: History, days: np.ndarray) -> np.ndarray:
    """After BASIS_DAYS, the difference of spot and its futures decays as it does in the forward curve.

    Correlations alone would let it grow as a random walk, to several times its past forward errors.
    """
    first, reverted = int(np.searchsorted(days, BASIS_DAYS)), basis.copy()
    retentions, growth = _get_retentions(history, np.diff(days)), _compute_basis_growth(history, days)
    for step in range(first + 1, len(days)):
        change = basis[step] - basis[step - 1]
        renewal = np.sqrt(growth[step] ** 2 - (retentions[step - 1] * growth[step - 1]) ** 2)
        innovations = change * (basis[first].std() / max(change.std(), 1e-9))
        reverted[step] = retentions[step - 1] * reverted[step - 1] + renewal * innovations
    return reverted


def _compute_basis_growth(history: History, days: np.ndarray) -> np.ndarray:
    """The deviation of a reverting basis after `days`, over that after BASIS_DAYS."""
    variances = 1 - _get_retentions(history, np.append(days, BASIS_DAYS)) ** 2
    return np.sqrt(variances[:-1] / variances[-1])


def _get_retentions(history: History, days: np.ndarray) -> np.ndarray:
    return history.forward_curve.get_basis_weights(np.round(days * 7 / 5).astype(int) * DAY)


def _forecast_step_variances(history: History) -> tuple[History, np.ndarray]:
    step_count = 2 * STEPS_PER_YEAR[history.frequency]
    moments = StepMoments(Steps(np.zeros((1, 1))), history, np.array([len(history) - 1]), step_count)
    return history, moments.variance[0]


def _draw_initial_errors(
    models: Models,
    dependence: Dependence,
    origin: np.datetime64,
    generator: np.random.Generator,
    path_count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """What is unknown on the joint origin: a nowcast's error, and the moves of a market that ends earlier."""
    nowcast_deviations, lag_days = np.zeros((2, len(dependence.factors), 1))
    for index, (market, rank) in enumerate(dependence.factors):
        history = models[market].history
        lag_days[index] = max(np.busday_count(history.dates[-1], origin), 0)
        if rank == SPOT:
            nowcast_deviations[index] = history.nowcast_errors[-1] / (
                history.bases[-1] * history.volatility[-1]
            )
    nowcast_draws, lag_draws = generator.standard_normal((2, len(dependence.factors), path_count))
    nowcast_root = compute_root(compute_nowcast_correlations(models, dependence))
    lag_root = compute_root(dependence.get_correlations(max(lag_days.max(), 1))[0])
    return nowcast_deviations * (nowcast_root @ nowcast_draws), np.sqrt(lag_days) * (lag_root @ lag_draws)
