"""The errors that a fit would have made from earlier origins, for spot and along the curve."""

from collections.abc import Sequence

import numpy as np

from oilcast.forecasting.moments import StepMoments
from oilcast.models.base import Steps
from oilcast.simulation.factors import (
    SPOT,
    MarketModel,
    compute_contract_moves,
    compute_convergence,
    compute_spot_changes,
    find_rows,
)

MIN_CONVERGENCE = 0.02  # a smaller part of a week's drift is not worth pricing each origin's curve


def replay_moments(model: MarketModel, rows: np.ndarray, length: int) -> StepMoments:
    """The fit's forecasts from earlier rows, or no change if the model is too slow to replay."""
    predictor, history = model.predictor, model.history
    is_replayed = predictor.model.replays
    steps = predictor.predict_steps(history, rows, length) if is_replayed else Steps(np.zeros((len(rows), 1)))
    return StepMoments(steps, history, rows, length)


def compute_errors(
    model: MarketModel, ranks: Sequence[int], dates: np.ndarray, horizons: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Errors as returns, by horizon, outcome date and rank; and spot's forecast deviation by the first two.

    `horizons` count `dates`. Both arrays are NaN where a price is missing.
    """
    history, is_spot = model.history, np.array(ranks) == SPOT
    errors = np.full((len(horizons), len(dates), len(ranks)), np.nan)
    deviations, rows = np.full(errors.shape[:2], np.nan), find_rows(history, dates)
    burn_in_rows = min(60, history.count_rows_until(model.predictor.cutoff) // 10)
    if not (is_usable := rows >= burn_in_rows).any():
        return errors, deviations
    first_row = rows[is_usable][0]
    moments = replay_moments(model, np.arange(first_row, rows[-1] + 1), max(horizons))
    is_observed = (history.dates[rows] == dates) & (rows < history.observed_count)
    for index, steps in enumerate(horizons):
        if not len(starts := np.flatnonzero(is_usable[:-steps])):
            continue
        ends, start_rows = starts + steps, rows[starts]
        step_indices = (rows[ends] - start_rows).clip(1, steps) - 1
        deviations[index, ends] = np.sqrt(moments.cumulative_variance[start_rows - first_row, step_indices])
        step_indices = step_indices.clip(max=moments.growth.shape[1] - 1)
        drifts, bases = moments.growth[start_rows - first_row, step_indices] - 1, history.bases[start_rows]
        moves = np.empty((len(ranks), len(ends)))
        spot_moves = compute_spot_changes(history, start_rows, rows[ends]) / bases - drifts
        moves[is_spot] = np.where(is_observed[starts] & is_observed[ends], spot_moves, np.nan)
        if not is_spot.all():
            contract_ranks = [rank for rank in ranks if rank != SPOT]
            moves[~is_spot] = compute_contract_moves(history, contract_ranks, dates[starts], dates[ends])
        if not is_spot.all() and (convergence := compute_convergence(steps)) > MIN_CONVERGENCE:
            forwards = history.forward_curve.price_spot(history.dates[start_rows], dates[ends])
            moves[~is_spot] -= convergence * (drifts - (forwards - history.prices[start_rows]) / bases)
        errors[index, ends] = moves.T
    return errors, deviations
