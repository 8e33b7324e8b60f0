import datetime as dt

import numpy as np
import pytest
from simulated import PARAMS, make_walk_forward, simulate_oil_markets
from sklearn.metrics import mean_pinball_loss

from oilcast.data.snapshot import Snapshot
from oilcast.errors import OilcastError, ShortHistoryError
from oilcast.forecasting.cache import Cache
from oilcast.forecasting.specification import ModelSpec
from oilcast.params.forecasting import BacktestParams
from oilcast.params.tuning import ModelParams, TuneParams
from oilcast.tuning.objective import create_search

SERIES = simulate_oil_markets(2200)  # 2010 to mid-2018


def make_search(model="ridge", series=SERIES, start=dt.date(2017, 1, 1), **entry):
    changes = {"backtest": BacktestParams(start=start), "tune": TuneParams(folds=2)}
    params = PARAMS.model_copy(update=changes | {"models": {model: ModelParams(**entry)}})
    spec = ModelSpec.from_params(model, "wti", series, params)
    return create_search(spec, spec.build_history(Snapshot(series)), params, 12, Cache())


def test_loss_equals_the_backtest_crps_on_the_folds():
    result = make_search().objective({"alpha": 50.0}, print)
    walk_forward = make_walk_forward("ridge", SERIES, settings={"alpha": 50.0})
    table = walk_forward.backtest(["daily"], [1], dt.date(2014, 1, 1))
    rows = table[(table["origin"] >= "2014-01-01") & (table["target"] <= "2015-12-31")]
    levels = np.arange(1, 100) / 100
    pinball = [mean_pinball_loss(rows["actual"], rows[f"q{level:g}"], alpha=level) for level in levels]
    assert result["loss"] == pytest.approx(2 * np.mean(pinball), rel=1e-9)
    assert {"crps/2014", "crps/2015"} < set(result)


def test_tuning_data_ends_before_the_first_backtest_origin():
    table = make_walk_forward("no_change", SERIES).backtest(["monthly"], [12], dt.date(2017, 1, 1))
    assert make_search().objective.history.dates[-1] < table["origin"].min()


def test_search_depends_only_on_data_before_the_cutoff():
    def perturb_from(date):
        return {
            name: values.where(values.index < date, values * 1.5)[:-30] for name, values in SERIES.items()
        }

    original = make_search()
    before, after = (make_search(series=perturb_from(date)) for date in ("2015-12-31", "2016-01-01"))
    assert after.key == original.key != before.key
    assert after.objective(after.defaults, print) == original.objective(original.defaults, print)


def test_network_reports_each_epoch_of_the_first_fold():
    search, curve = make_search("student_lstm", settings={"epochs": 3, "hidden": 4}), []
    search.objective(search.defaults, curve.append)
    assert [epoch.index for epoch in curve] == [0, 1, 2] and search.gpu and not make_search().gpu
    assert "hidden" not in search.space  # fixed in params.yaml


def test_short_history_is_not_tuned():
    with pytest.raises(ShortHistoryError, match="2011 to 2012"):
        make_search(start=dt.date(2014, 1, 1))


@pytest.mark.parametrize(
    ("model", "space", "message"),
    [
        ("ridge", {"alpah": [1.0]}, "Did you mean 'alpha'"),
        ("ridge", {"alpha": {"low": -1.0, "high": 1.0}}, "space.alpha contains the invalid value -1.0"),
        ("xgboost", {"depth": {"low": 1.0, "high": 4.0}}, "invalid value 1.75"),
        ("no_change", None, "nothing to tune"),
    ],
)
def test_invalid_space_is_rejected_before_any_trial(model, space, message):
    with pytest.raises(OilcastError, match=message):
        make_search(model, space=space)
