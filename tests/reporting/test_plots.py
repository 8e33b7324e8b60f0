import numpy as np
import pandas as pd
import pytest
from known_forecasts import make_forecasts, make_model_tables

from oilcast import api
from oilcast.backtesting.sweeps import Sweep
from oilcast.errors import OilcastError
from oilcast.evaluation.metrics import crps, is_covered
from oilcast.reporting.plots import build_progress_chart


def get_traces(figure):
    return {trace.meta: trace for trace in figure.data}


def test_the_fan_shows_the_latest_origin_and_no_later_price():
    table = pd.concat(make_forecasts(rows=50, horizon=horizon) for horizon in (5, 1))
    prices, latest = make_forecasts(rows=90).set_index("origin")["last"], table.loc[49].iloc[::-1]
    figure = api.plot_fan(table, prices)
    traces = get_traces(figure)
    assert traces["80% upper"].y == pytest.approx([latest["last"].iloc[0], *latest["q0.9"]], rel=1e-6)
    assert traces["published"].x[-1] == traces["median"].x[0] == str(latest["origin"].iloc[0].date())
    assert figure.layout.yaxis.title.text == "usd/bbl"


def test_calibration_and_skill_plots_show_the_scores():
    table = make_model_tables()
    truth, garch = (table[table["model"] == name] for name in ("truth", "garch"))
    calibration = get_traces(api.plot_calibration(table))["garch"]
    assert np.interp(0.5, calibration.x, calibration.y) == pytest.approx(is_covered(garch, 0.5).mean() - 0.5)
    skill = get_traces(api.plot_cumulative_skill(table))["truth"]
    assert skill.y[-1] == pytest.approx(1 - crps(truth).mean() / crps(garch).mean())


@pytest.mark.parametrize(
    ("plot", "options", "message"),
    [
        (api.plot_cumulative_skill, {}, "expected benchmark='garch'"),
        (api.plot_calibration, {"horizon": 5}, "horizon=5 is not in"),
        (api.plot_fan, {"market": "brent"}, "market='brent' is not in"),
    ],
)
def test_a_selection_that_the_table_lacks_is_refused(plot, options, message):
    with pytest.raises(OilcastError, match=message):
        plot(make_forecasts(rows=5), **options)


def test_search_progress_omits_failed_trials():
    results = [(2.0, "finished"), (None, "failed"), (2.5, "finished"), (1.5, "finished")]
    trials = [
        {"number": number, "loss": loss, "status": status} for number, (loss, status) in enumerate(results)
    ]
    best = get_traces(build_progress_chart(Sweep("lstm", "wti", trials=trials)).to_figure())["best so far"]
    assert (best.x, best.y) == ((0, 2, 3), (2, 2, 1.5))
