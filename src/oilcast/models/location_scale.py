"""A regression for both the location and the log scale of a fat-tailed outcome."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from oilcast.errors import FitError
from oilcast.models.levels import LEVELS, QUANTILE_WEIGHTS, compute_student_quantiles

NU = 6.0  # only downweights outliers; the shape of a forecast comes from the residuals
INPUT_LIMIT = 4.0
MAX_ITERATIONS = 1000
CONVERGENCE_TOLERANCE = 1e-3  # a gain in log likelihood
PRIOR_OUTCOMES = 3


@dataclass(frozen=True)
class Design:
    """A design matrix, with the prior scale of each coefficient."""

    names: list[str]
    values: np.ndarray
    prior: np.ndarray

    @classmethod
    def from_inputs(
        cls, inputs: Mapping[str, np.ndarray], prior: float, overrides: Mapping[str, float]
    ) -> Design:
        """`overrides` holds the priors that differ from `prior`, by name. A missing value becomes zero."""
        priors = [overrides.get(name, prior) for name in inputs]
        values = clip_inputs(np.array(list(inputs.values())))
        values[np.isnan(values)] = 0
        return cls(list(inputs), np.ascontiguousarray(values.T), np.array(priors))

    def select_rows(self, rows: np.ndarray) -> Design:
        return replace(self, values=self.values[rows])

    def scale_prior(self, factor: float) -> Design:
        return replace(self, prior=self.prior * factor)


def clip_inputs(values: np.ndarray) -> np.ndarray:
    return values.clip(-INPUT_LIMIT, INPUT_LIMIT)


def fit_location_scale(
    outcome: np.ndarray, location: Design, scale: Design, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Both sets of coefficients, by Fisher scoring of a weighted Student-t likelihood.

    The priors are fat-tailed too: they shrink small coefficients strongly and large ones very little.
    """
    x, z = location.values, scale.values
    beta, gamma = np.zeros(x.shape[1]), np.zeros(z.shape[1])
    x_information = (NU + 1) / (NU + 3) * (x.T * weights) @ x
    z_information = 2 * NU / (NU + 3) * (z.T * weights) @ z

    def evaluate_loss(beta: np.ndarray, gamma: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        logs = z @ gamma
        scales = np.exp(logs.clip(-30, 30))
        errors = (outcome - x @ beta) / scales
        ratios = np.r_[beta / location.prior, gamma / scale.prior]
        loss = weights @ (logs + (NU + 1) / 2 * np.log1p(errors**2 / NU)) + 2 * np.log1p(ratios**2 / 3).sum()
        return loss, scales, errors

    loss, scales, errors = evaluate_loss(beta, gamma)
    for _ in range(MAX_ITERATIONS):
        scores = weights * (NU + 1) / (NU + errors**2) * errors
        # Outcomes arrive in units of a first volatility estimate, so one factor rescales the information.
        precision = weights @ scales**-2 / weights.sum()
        beta_step = _compute_newton_step(
            beta, x.T @ (scores / scales), precision * x_information, location.prior
        )
        gamma_step = _compute_newton_step(
            gamma, z.T @ (scores * errors - weights), z_information, scale.prior
        )
        previous_loss = loss
        for step_size in 0.5 ** np.arange(30):  # halved until it does not overshoot
            loss, scales, errors = evaluate_loss(beta + step_size * beta_step, gamma + step_size * gamma_step)
            if loss <= previous_loss:
                break
        beta, gamma = beta + step_size * beta_step, gamma + step_size * gamma_step
        if previous_loss - loss < CONVERGENCE_TOLERANCE:
            return beta, gamma
    raise FitError(f"The likelihood did not converge in {MAX_ITERATIONS} iterations.")


def fit_location(outcome: np.ndarray, location: Design, weights: np.ndarray) -> np.ndarray:
    """The location's coefficients, under a constant scale."""
    scale = Design(["level"], np.ones((len(outcome), 1)), np.ones(1))
    return fit_location_scale(outcome, location, scale, weights)[0]


def _compute_newton_step(
    value: np.ndarray, gradient: np.ndarray, information: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    penalty = 4 / (3 * prior**2 + value**2)  # a Student-t prior with three degrees of freedom
    return np.linalg.solve(information + np.diag(penalty), gradient - penalty * value)


def estimate_residual_quantiles(errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted quantiles at LEVELS with mean zero, shrunk toward a Student-t where outcomes are few."""
    order = np.argsort(errors)
    weights = weights[order] / weights.max()
    probabilities = (np.cumsum(weights) - weights / 2) / weights.sum()
    sample = np.interp(LEVELS, probabilities, errors[order].clip(-12, 12))
    sample -= sample @ QUANTILE_WEIGHTS
    tail_counts = weights.sum() * np.minimum(LEVELS, 1 - LEVELS)
    prior = compute_student_quantiles(NU - 1) * np.sqrt(sample**2 @ QUANTILE_WEIGHTS)
    shape = np.sort((tail_counts * sample + PRIOR_OUTCOMES * prior) / (tail_counts + PRIOR_OUTCOMES))
    return shape - shape @ QUANTILE_WEIGHTS
