import datetime as dt
import json

import numpy as np
import pandas as pd
import pytest

from oilcast.data.expectations import evaluate_expectations, validate_directory, validate_features
from oilcast.data.snapshot import Snapshot, load_snapshot, validate_snapshot
from oilcast.data.sources.starter import write_starter_data
from oilcast.data.validation.anomalies import detect_anomalies
from oilcast.data.validation.evaluation import ValidationError, enforce_series_rules, find_failing_rows
from oilcast.data.validation.rules import build_series_rules
from oilcast.errors import OilcastError
from oilcast.features.builder import build_all_histories
from oilcast.params import load_params
from oilcast.params.series import SeriesParams

PARAMS, TODAY, DATE = load_params(), dt.date(2026, 6, 1), "2022-03-01"
MARKET = SeriesParams(role="market")
ACCEPTABLE_FAULTS = [
    (lambda s: s.mask(s.index == DATE, s * 10), "misplaced decimal point"),
    (lambda s: s.mask(s.index == DATE, s / 100), "misplaced decimal point"),
    (lambda s: s.mask(s.index == DATE, s / 6), "mistyped value"),
    (lambda s: s.mask(s.index == DATE, s * 16.92 / 61.92), "mistyped value"),
    (lambda s: s.mask(s.index == DATE, -s), "wrong sign"),
    (lambda s: s.mask(s.index == DATE, -100 * s), "mistyped value"),
    (lambda s: s.mask(s.index >= DATE, s / 42), "change of unit"),
    (lambda s: s.mask(s.index >= DATE, s * 7.33), "change of unit"),
    (lambda s: s.mask(s.index == DATE, -999), "missing value"),
    (lambda s: s.mask(s.index == DATE, 0), "missing value"),
    (lambda s: s.mask((s.index >= DATE) & (s.index < "2022-03-10"), s[DATE]), "stuck for 7 rows"),
    (lambda s: s[(s.index >= DATE) | (s.index < "2022-01-01")], "gap of 60 days"),
]
UNACCEPTABLE_FAULTS = [
    (lambda s: s[:100], "too little history"),
    (lambda s: s.mask(s.index == DATE), "is empty"),
    (lambda s: s.mask(s.index == DATE, np.inf), "not a usable number"),
    (lambda s: pd.concat([s[:DATE], s[DATE:]]), "not dated after"),
    (lambda s: s.resample("QE").mean(), "not daily, weekly or monthly"),
    (lambda s: s.shift(2000, freq="D"), "in the future"),
]


def replace_last(series, value, row_count=1):
    return series.mask(series.index >= series.index[-row_count], value)


def load_from_directory(series, directory):
    for name, values in series.items():
        values.to_csv(directory / f"{name}.csv")
    return dict(load_snapshot(directory, PARAMS, TODAY))


def load_from_frame(series, _):
    return dict(load_snapshot(pd.DataFrame(series), PARAMS, TODAY))


def load_from_request(series, _):
    return dict(validate_snapshot(Snapshot(series), PARAMS, TODAY))


@pytest.mark.parametrize("load", [load_from_directory, load_from_frame, load_from_request])
@pytest.mark.parametrize(
    ("name", "corrupt", "message"),
    [
        ("wti", lambda s: replace_last(s, s.iloc[-1] * 100), "decimal point"),
        ("wti", lambda s: s.rename({s.index[-1]: pd.Timestamp("2062-04-21")}), "2062-04-21.* in the future"),
        ("wti", lambda s: replace_last(s, s.iloc[-20], 20), "stuck for 20 rows"),
        ("ovx", lambda s: replace_last(s, s.iloc[-1] / 10), "decimal point"),
        ("ovx", lambda s: replace_last(s, 0), "missing value"),
        ("ovx", lambda s: replace_last(s, -999), "missing value"),
        ("jet", lambda s: s * 300, "too high for usd/gal"),
        ("wti", lambda s: s.shift(-1, freq="D"), "Sundays in place of Fridays"),
    ],
)
def test_every_entry_point_rejects_the_fault(make_random_walk, tmp_path, load, name, corrupt, message):
    levels = {"wti": 70, "ovx": 37, "jet": 3}
    series = {key: make_random_walk(level=level, seed=level) for key, level in levels.items()}
    assert load(series, tmp_path).keys() == series.keys()
    with pytest.raises(ValidationError, match=f"(?s){name}.*{message}"):
        load(series | {name: corrupt(series[name])}, tmp_path)


@pytest.mark.parametrize(("corrupt", "message"), ACCEPTABLE_FAULTS)
def test_fault_is_reported_once_and_can_be_accepted(make_random_walk, corrupt, message):
    series = corrupt(make_random_walk())
    with pytest.raises(ValidationError) as error:
        enforce_series_rules(series, MARKET, TODAY, "oil.csv")
    (line,) = error.value.lines
    assert "--accept" in str(error.value)
    assert line.startswith(f"oil.csv, {DATE}: {series[DATE]:.10g} ") and message in line

    result = enforce_series_rules(series, SeriesParams(role="market", accept=[DATE]), TODAY, "oil.csv")
    assert [(str(finding.date), finding.value) for finding in result.accepted] == [(DATE, series[DATE])]


@pytest.mark.parametrize(("corrupt", "message"), UNACCEPTABLE_FAULTS)
def test_fault_cannot_be_accepted(make_random_walk, corrupt, message):
    spec = SeriesParams(role="market", accept=[DATE])
    with pytest.raises(ValidationError, match=message):
        enforce_series_rules(corrupt(make_random_walk()), spec, TODAY, "oil.csv")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("spec", [MARKET, SeriesParams(transform="level"), SeriesParams(changes="additive")])
def test_huge_values_are_reported_once_without_overflow(make_random_walk, spec):
    series = make_random_walk()
    series.iloc[300:302] = 1.7e308, -1.7e308
    with pytest.raises(ValidationError) as error:
        enforce_series_rules(series, spec, TODAY, "oil.csv")
    assert [line.endswith("not a usable number.") for line in error.value.lines] == [True, True]
    assert "accept" not in str(error.value)


def test_great_expectations_and_numpy_find_the_same_rows(make_random_walk):
    for corrupt, _ in ACCEPTABLE_FAULTS[::3] + UNACCEPTABLE_FAULTS:
        rule_set = build_series_rules(corrupt(make_random_walk()), MARKET, TODAY)
        expected = [row_indices.tolist() for row_indices in find_failing_rows(rule_set)]
        assert any(expected)
        assert [row_indices.tolist() for row_indices in evaluate_expectations(rule_set)] == expected


def test_trusted_findings_pass_and_new_ones_do_not(make_random_walk):
    prices = make_random_walk()
    prices = prices.mask(prices.index == DATE, prices * 10)
    trusted = Snapshot({"wti": prices[:-1]})
    assert len(validate_snapshot(Snapshot({"wti": prices}), PARAMS, TODAY, trusted)["wti"]) == len(prices)
    with pytest.raises(ValidationError) as error:
        validate_snapshot(Snapshot({"wti": replace_last(prices, 7000)}), PARAMS, TODAY, trusted)
    assert len(error.value.lines) == 1


@pytest.mark.parametrize("seed", range(5))
def test_healthy_commodities_pass(make_random_walk, seed):
    random = np.random.default_rng(seed)
    gas = make_random_walk(3000, volatility=0.02, level=3, seed=seed) * np.exp(random.normal(0, 0.03, 3000))
    for index, spike in {500: [1.7, 1.6, 3, 6.3, 2.3, 1.3], 1500: [4.2], 2500: [2, 7, 8, 3]}.items():
        gas.iloc[index : index + len(spike)] *= spike
    power = make_random_walk(3000, volatility=0.01, level=40, seed=seed) + 12 * random.standard_t(3, 3000)
    power *= np.where(random.random(3000) < 0.01, np.exp(random.uniform(1, 5, 3000)), 1)
    crash = make_random_walk(level=20, seed=seed)
    crash.iloc[300:304] = [18.31, -36.98, 8.91, 13.64]
    gold = make_random_walk(3000, volatility=0.01, level=1200, seed=seed)
    for prices in (gas, power.round(2), crash, gold, make_random_walk(level=2.1, seed=seed)):
        assert not detect_anomalies(prices.to_numpy()).any()


@pytest.mark.parametrize("mean", [-4, 0, 1.5])
@pytest.mark.parametrize("seed", range(4))
def test_spread_passes_and_its_faults_do_not(make_random_walk, mean, seed):
    shocks = pd.Series(np.random.default_rng(seed).standard_t(4, 1200), make_random_walk(1200).index)
    spread = (mean + 10 * shocks.ewm(alpha=0.03, adjust=False).mean()).round(2)[100:]
    assert not enforce_series_rules(spread, MARKET, TODAY, "spread").accepted
    for value in (-999, 412):
        with pytest.raises(ValidationError, match=str(value)):
            enforce_series_rules(replace_last(spread, value), MARKET, TODAY, "spread")


def test_price_that_often_repeats_may_repeat_for_longer(make_random_walk):
    prices = make_random_walk()
    sticky = prices.mask(np.random.default_rng(0).random(len(prices)) < 0.4).ffill().dropna()
    assert not enforce_series_rules(replace_last(sticky, sticky.iloc[-8], 8), MARKET, TODAY, "oil").accepted


def test_drivers_may_be_short_old_paused_or_constant(make_random_walk):
    prices, rate_spec = make_random_walk(), SeriesParams(transform="change")
    rate = pd.Series(np.repeat([0, 0.25, 2.5], 200), prices.index)
    for series, spec in [
        (make_random_walk(30, start="1999-01-04"), SeriesParams()),
        (prices.drop(prices.index[50:90]), SeriesParams()),
        (rate, rate_spec),
    ]:
        assert "history" in enforce_series_rules(series, spec, TODAY, "driver").checks
    with pytest.raises(ValidationError, match="missing value"):
        enforce_series_rules(replace_last(rate, -999), rate_spec, TODAY, "driver")


def test_validate_stage_summarizes_the_starter(tmp_path):
    write_starter_data(tmp_path)
    _, summaries = validate_directory(tmp_path, PARAMS, TODAY)
    assert json.loads(json.dumps(summaries[0])) == {
        "name": "brent",
        "file": "brent.csv",
        "role": "both",
        "frequency": "monthly",
        "rows": 393,
        "first": "1987-05-15",
        "last": "2020-01-15",
        "checks": ["types", "dates", "gaps", "stuck", "jumps", "history"],
        "accepted": [],
    }


def test_validate_stage_lists_the_findings_of_all_files(make_random_walk, tmp_path):
    for name in ("wti", "ovx"):
        replace_last(make_random_walk(), -999).to_csv(tmp_path / f"{name}.csv")
    with pytest.raises(ValidationError) as error:
        validate_directory(tmp_path, PARAMS, TODAY)
    assert [line.partition(",")[0] for line in error.value.lines] == ["ovx.csv", "wti.csv"]


def test_invalid_features_are_named(make_random_walk):
    snapshot = Snapshot({"wti": make_random_walk(), "vix": make_random_walk(50)})
    frame = next(build_all_histories(snapshot, PARAMS)).to_frame()
    faults = {"price": np.nan, "volatility": 0.0, "features:vix.lag1": np.inf}
    frame.loc[DATE, list(faults)] = list(faults.values())
    with pytest.raises(OilcastError) as error:
        validate_features("wti", frame)
    assert [line.split(" is ")[0] for line in error.value.lines] == [
        f"wti's features, {DATE}: {value:g} in {key}" for key, value in faults.items()
    ]
