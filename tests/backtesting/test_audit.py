import pytest
from simulated import PARAMS, make_series, simulate_curve, simulate_oil_markets, with_model

from oilcast.backtesting.audit import CHANGED, REMOVED, UNRELEASED, audit_look_ahead
from oilcast.data import publication
from oilcast.data.snapshot import Snapshot
from oilcast.features import alignment, builder
from oilcast.forecasting.specification import ModelSpec

MODEL = """
import pandas as pd
from oilcast.api import Model, Steps

class Mine(Model):
    def fit(self, history, steps):
        pass

    def predict(self, history, origins, steps):
        returns = history.frame["clipped"]
        signal = {signal}
        return Steps(0.1 * signal.fillna(0).to_numpy()[origins], history.volatility[origins])
"""
SIGNALS = {
    "causal": "returns.rolling(5).mean()",
    "scaler_on_all_data": "(returns - returns.mean()) / returns.std() / 100",
    "centred_window": "returns.rolling(3, center=True).mean()",
    "driver_before_publication": (
        "pd.read_csv('data/dollar.csv', index_col=0, parse_dates=True)['value']"
        ".pct_change().reindex(returns.index)"
    ),
}


@pytest.fixture(scope="module")
def series():
    dollar = make_series(simulate_oil_markets(900, seed=7)["wti"].to_numpy(), "dollar")
    return Snapshot(simulate_oil_markets(900) | {"dollar": dollar})


@pytest.mark.parametrize("kind", SIGNALS)
def test_a_users_model_fails_only_if_it_looks_ahead(kind, series, tmp_path, monkeypatch):
    (tmp_path / f"{kind}.py").write_text(MODEL.format(signal=SIGNALS[kind]))
    monkeypatch.syspath_prepend(tmp_path)
    probes = audit_look_ahead(
        ModelSpec.from_params("mine", "wti", series, with_model("mine", f"{kind}.Mine")), series
    )
    assert len(probes) == 7
    assert all(probe.forecasts for probe in probes)
    failed = {probe.future for probe in probes if probe.moved}
    assert failed == set() if kind == "causal" else failed >= {CHANGED, REMOVED}


def test_an_alignment_that_ignores_publication_lags_fails(series, monkeypatch):
    model_spec = ModelSpec.from_params("linear", "wti", series, PARAMS)
    assert not any(probe.moved for probe in audit_look_ahead(model_spec, series, dates=2))

    def align_without_lag(snapshot, name, spec, dates):
        return alignment.align_by_publication(snapshot, name, spec.model_copy(update={"lag": 0}), dates)

    monkeypatch.setattr(builder, "align_by_publication", align_without_lag)
    probes = audit_look_ahead(model_spec, series, dates=2)
    assert all(probe.moved for probe in probes if probe.future != UNRELEASED)


def test_a_real_time_backtest_that_ignores_the_release_schedule_fails(series, monkeypatch):
    monkeypatch.setattr(publication, "get_release_dates", lambda dates, release: dates)
    probes = audit_look_ahead(ModelSpec.from_params("garch", "wti", series, PARAMS), series, dates=2)
    assert [probe.future for probe in probes if probe.moved] == [UNRELEASED]


def test_the_ensemble_passes_on_daily_and_on_monthly_prices():
    series = simulate_oil_markets(2600)
    monthly = series["brent"].resample("MS").mean().shift(14, "D")
    with_curve = Snapshot(series, {"wti": simulate_curve(series["wti"], 0.3)})
    for market, known in (("wti", with_curve), ("brent", Snapshot(series | {"brent": monthly}))):
        assert not any(
            probe.moved
            for probe in audit_look_ahead(ModelSpec.from_params("ensemble", market, known, PARAMS), known, 2)
        )
