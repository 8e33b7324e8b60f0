import numpy as np
import pytest
from scipy.stats import spearmanr
from simulated_books import ORIGIN, fit_models, get_irregular_models, get_models, simulate_snapshot

from oilcast.errors import OilcastError
from oilcast.forecasting.table import get_quantiles
from oilcast.markets.periods import get_period_end
from oilcast.models.base import Model, Steps
from oilcast.models.levels import LEVELS
from oilcast.simulation.copula import compute_quantiles
from oilcast.simulation.paths import get_last_date, simulate_paths

PATH_COUNT = 4000
CENTRAL_LEVELS = np.isin(LEVELS, [0.05, 0.25, 0.5, 0.75, 0.95])


class Drift(Model):
    """A user's point model."""

    def fit(self, history, steps):
        self.drift = 0.002

    def predict(self, history, origins, steps):
        return Steps(np.full((len(origins), steps), self.drift))


def simulate(models, end="2024-04-30", path_count=PATH_COUNT, **options):
    return simulate_paths(models, dict.fromkeys(models, np.datetime64(end)), path_count, **options)


def assert_marginals_match(models, paths, horizons):
    for market, model in models.items():
        table = model.forecast(model.history.frequency, horizons)
        steps = np.array(horizons) - 1
        assert (paths[market].dates[steps] == table["target"]).all()
        expected = get_quantiles(table)
        errors = (compute_quantiles(paths[market].prices[steps]) - expected) / np.ptp(expected, axis=1)[
            :, None
        ]
        assert np.abs(errors).max() < 0.003


@pytest.fixture(scope="module")
def long_paths():
    models = get_models("ensemble")
    end = get_last_date(models["wti"].history)
    return simulate(models, end, max_ranks={"wti": 18})


def test_marginals_equal_forecast_table(long_paths):
    assert_marginals_match(get_models("ensemble"), long_paths, [1, 2, 10, 21, 130, 480])


def test_marginals_equal_forecast_table_of_custom_point_model():
    models = fit_models(simulate_snapshot(), Drift)
    assert_marginals_match(models, simulate(models), [1, 5, 21])


def test_marginals_equal_forecast_table_for_negative_monthly_and_lagging_markets():
    _, models = get_irregular_models()
    paths = simulate(models)
    assert_marginals_match(models, paths, [1, 2])
    assert np.median(paths["spread"].prices) < 0
    assert paths["late"].dates[0] < np.datetime64(ORIGIN)
    april = np.array(["2024-04-01", "2024-04-30"], dtype="datetime64[D]")
    averages = [paths[market].compute_average(*april) for market in ("wti", "slow", "late")]
    assert spearmanr(averages, axis=1).statistic[0].min() > 0.6


@pytest.mark.parametrize(
    ("sampling", "horizons"),
    [("weekly", [1, 4]), ("monthly", [1, 2, 12, 24]), ("quarterly", [1, 4]), ("yearly", [1, 2])],
)
def test_path_averages_agree_with_analytic_forecasts(long_paths, sampling, horizons):
    for market, model in get_models("ensemble").items():
        table = model.forecast(sampling, horizons)
        ends = np.asarray(table["target"], "datetime64[D]")
        starts = get_period_end(ends, sampling, -1) + np.timedelta64(1, "D")
        for start, end, expected in zip(starts, ends, get_quantiles(table)[:, CENTRAL_LEVELS], strict=True):
            actual = np.quantile(long_paths[market].compute_average(start, end), LEVELS[CENTRAL_LEVELS])
            assert actual == pytest.approx(expected, abs=0.08 * np.ptp(expected))


def test_correlation_grows_with_horizon_as_in_data():
    series, paths = simulate_snapshot().series, simulate(get_models())
    logs = np.log(series["wti"].to_frame().join(series["brent"], how="inner"))
    for steps in (1, 10):
        expected = logs.diff(steps).corr("spearman").iloc[0, 1]
        actual = spearmanr(paths["wti"].prices[steps - 1], paths["brent"].prices[steps - 1]).statistic
        assert 1 - actual == pytest.approx(1 - expected, rel=0.4)


def test_volatility_clusters_and_tails_are_joint(long_paths):
    returns = np.diff(np.log(long_paths["wti"].prices[100:200]), axis=0)
    assert abs(np.corrcoef(returns[1:].ravel(), returns[:-1].ravel())[0, 1]) < 0.03
    assert np.corrcoef(np.abs(returns[5:]).ravel(), np.abs(returns[:-5]).ravel())[0, 1] > 0.07
    # A normal copula's spread would be as wide on calm days as on volatile ones.
    wti, jet = (np.log(long_paths[market].prices[0]) for market in ("wti", "jet"))
    residuals = jet - np.polyval(np.polyfit(wti, jet, 1), wti)
    is_extreme = np.abs(wti - wti.mean()) > 2 * wti.std()
    assert residuals[is_extreme].std() > 1.15 * residuals[~is_extreme].std()


def test_far_contracts_move_less_and_converge_to_spot_at_expiry(long_paths):
    paths = long_paths["wti"]
    near, far = (paths.price_contract(4, np.datetime64(month)) for month in ("2024-05", "2025-06"))
    assert 0.5 < np.log(far).std() / np.log(near).std() < 0.92
    month = np.datetime64("2025-01")
    step = paths.find_steps(paths.history.forward_curve.get_expiries(np.array([month])))[0]
    basis = np.log(paths.price_contract(step, month) / paths.prices[step])
    assert abs(basis.mean()) < 0.01
    assert basis.std() < 0.2 * np.log(paths.prices[step]).std()


def test_seed_determines_paths():
    first, same, other = (
        simulate(get_models(), path_count=300, seed=seed)["jet"].prices for seed in (1, 1, 2)
    )
    assert (first == same).all()
    assert (first != other).mean() > 0.9


def test_request_beyond_memory_limit_is_refused():
    with pytest.raises(OilcastError, match="paths=10,000,000 is too many"):
        simulate(get_models(), path_count=10_000_000)
