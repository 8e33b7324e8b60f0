"""Estimates and forecasts, against libraries that compute them another way."""

import numpy as np
import pytest
import torch
from arch import arch_model
from scipy import optimize, signal, stats
from simulated import compound_returns, make_walk_forward, simulate_garch_returns, simulate_oil_markets
from statsmodels.tsa.api import ARIMA, VAR
from statsmodels.tsa.arima.estimators.hannan_rissanen import hannan_rissanen

from oilcast.models.levels import LEVELS, PERCENTILES, QUANTILE_WEIGHTS, interpolate_quantiles
from oilcast.models.location_scale import NU, Design, estimate_residual_quantiles, fit_location_scale
from oilcast.models.networks.layers import StudentHead


@pytest.mark.parametrize(("model", "options"), [("garch", {"dist": "t"}), ("gjr", {"dist": "skewt", "o": 1})])
def test_garch_forecasts_match_arch(model, options):
    walk = make_walk_forward(model, {"wti": compound_returns(simulate_garch_returns(2000)[0])})
    history, fitted = walk.history, len(walk.get_training_history(2017))
    expected = arch_model(100 * history.returns[1:], **options).fit(disp="off", last_obs=fitted - 1)
    variance = expected.forecast(horizon=10, start=1900).variance.to_numpy()
    actual = walk.load_fit(2017).predict_steps(history, np.arange(1901, 2000), 10)
    np.testing.assert_allclose(100 * actual.volatility, np.sqrt(variance), rtol=0.005)


def test_arima_finds_the_order_and_forecasts_as_the_state_space_model_does():
    returns = signal.lfilter([1, 0.4], [1, -0.5], np.random.default_rng(0).normal(0, 0.003, 2200))
    walk = make_walk_forward("arima", {"wti": compound_returns(returns)})
    fit = walk.load_fit(2018)
    assert (list(fit.model.ar), list(fit.model.ma)) == (
        pytest.approx([0.5], abs=0.06),
        pytest.approx([0.4], abs=0.06),
    )
    expected = ARIMA(walk.history.returns, order=(1, 0, 1)).filter(
        [fit.model.mean, *fit.model.ar, *fit.model.ma, 1]
    )
    np.testing.assert_allclose(
        fit.predict_steps(walk.history, np.array([2199]), 5).mean[0], expected.forecast(5), atol=1e-9
    )


def test_var_forecasts_match_statsmodels():
    series = simulate_oil_markets(1500, lead=0.4)
    walk = make_walk_forward(
        "var", {name: series[name] for name in ("wti", "brent")}, "brent", {"max_lags": 1}
    )
    data = np.column_stack([walk.history.returns, walk.history.drivers["wti"]])
    expected = VAR(data[1 : len(walk.get_training_history(2015))]).fit(1).forecast(data[-1:], 3)[:, 0]
    np.testing.assert_allclose(
        walk.load_fit(2015).predict_steps(walk.history, np.array([1499]), 3).mean[0], expected, atol=3e-5
    )


def test_the_location_scale_regression_reaches_the_maximum_that_scipy_finds():
    random = np.random.default_rng(0)
    x, z = random.normal(size=(3000, 2)), np.column_stack([np.ones(3000), random.normal(size=3000)])
    outcome, weights = (
        x @ [0.3, 0] + np.exp(z @ [0.2, 0.4]) * random.standard_t(NU, 3000),
        random.uniform(size=3000),
    )

    def compute_loss(coefficients):
        likelihood = weights @ stats.t.logpdf(outcome, NU, x @ coefficients[:2], np.exp(z @ coefficients[2:]))
        return -likelihood - stats.t.logpdf(coefficients, 3, scale=0.1).sum()

    actual = fit_location_scale(
        outcome, *(Design(["a", "b"], values, np.full(2, 0.1)) for values in (x, z)), weights
    )
    np.testing.assert_allclose(
        np.concatenate(actual), optimize.minimize(compute_loss, np.zeros(4)).x, atol=1e-3
    )


def test_the_residual_shape_is_the_samples_when_it_is_large():
    errors = stats.skewnorm(-4).rvs(200_000, random_state=0)
    shape = estimate_residual_quantiles(errors, np.ones(len(errors)))
    np.testing.assert_allclose(shape, np.quantile(errors - errors.mean(), LEVELS), atol=0.03)
    assert shape @ QUANTILE_WEIGHTS == pytest.approx(0, abs=1e-12)


def test_the_student_heads_loss_is_the_negative_log_density():
    head, (location, log_scale, target) = (
        StudentHead(1, 1),
        torch.randn(3, 50, generator=torch.manual_seed(0)),
    )
    expected = -stats.t.logpdf(target, head.nu.item(), location, log_scale.exp())
    np.testing.assert_allclose(
        head.compute_loss((location, log_scale), target).detach(), expected, rtol=1e-4, atol=1e-5
    )


def test_tails_beyond_a_models_own_quantiles_are_those_of_a_student_t():
    np.testing.assert_allclose(
        interpolate_quantiles(stats.t.ppf(PERCENTILES, 4), PERCENTILES), stats.t.ppf(LEVELS, 4), atol=1e-9
    )


@pytest.mark.parametrize("model", ["svr", "random_forest", "gbm"])
def test_estimators_kept_as_arrays_predict_as_scikit_learn_does(model):
    from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
    from sklearn.svm import SVR

    actual = make_walk_forward(
        model, {"wti": compound_returns(simulate_garch_returns(700)[0])}
    ).model_spec.create_model()
    s, inputs = actual.settings, np.random.default_rng(0).normal(size=(1200, 4))
    target = 1 + np.sin(inputs[:, 0]) + inputs[:, 1] * inputs[:, 2]
    expected = {
        "svr": lambda: SVR(C=s.c, epsilon=s.epsilon),
        "random_forest": lambda: RandomForestRegressor(**actual.get_tree_options(), max_samples=s.rows),
        "gbm": lambda: GradientBoostingRegressor(
            **actual.get_tree_options(), learning_rate=s.learning_rate, subsample=s.rows
        ),
    }[model]().fit(inputs[:1000], target[:1000])
    fitted = actual.fit_estimator(inputs[:1000], target[:1000], 1)
    np.testing.assert_allclose(
        actual.apply_estimator(fitted, inputs[1000:]), expected.predict(inputs[1000:]), atol=1e-9
    )


@pytest.mark.parametrize(("p", "q"), [(0, 0), (2, 0), (0, 2), (1, 1), (3, 2)])
def test_arima_estimates_as_statsmodels_hannan_rissanen_does(p, q):
    returns = signal.lfilter([1, 0.4], [1, -0.5], np.random.default_rng(0).normal(0, 0.003, 1200))
    walk = make_walk_forward("arima", {"wti": compound_returns(returns)}, settings={"order": (p, q)})
    known, actual = walk.get_training_history(2014).returns[1:], walk.load_fit(2014).model
    expected, _ = hannan_rissanen(known, p, q, initial_ar_order=20 if q else None, unbiased=False)
    np.testing.assert_allclose(
        [*actual.ar, *actual.ma], [*expected.ar_params, *expected.ma_params], atol=1e-8
    )
