import numpy as np
import pandas as pd
import pytest
from known_forecasts import make_forecasts, make_model_tables

from oilcast.errors import OilcastError
from oilcast.evaluation import breakdown
from oilcast.evaluation.leaderboard import align_outcomes, iter_aligned_forecasts, leaderboard
from oilcast.evaluation.metrics import crps, score


def test_models_are_scored_on_common_dates_in_any_row_order():
    complete, late = make_forecasts("garch", scale=2), make_forecasts("late")[100:]
    complete.loc[490:, "actual"] = np.nan
    table = pd.concat([complete, late, make_forecasts("garch", horizon=5)]).sample(frac=1, random_state=0)
    board = leaderboard(table).set_index(["horizon", "model"])
    assert board["outcomes"].to_dict() == {(1, "late"): 390, (1, "garch"): 390, (5, "garch"): 500}
    late_scores, garch_scores = score(late[:390]), score(complete[100:])
    assert board.loc[(1, "late"), list(late_scores)].to_dict() == pytest.approx(late_scores, nan_ok=True)
    assert board.loc[(1, "late"), "crps_skill_garch"] == pytest.approx(
        1 - late_scores["crps"] / garch_scores["crps"]
    )


def test_tables_that_cannot_be_aligned_are_refused():
    table = make_forecasts()
    with pytest.raises(OilcastError, match="two forecasts"):
        align_outcomes(pd.concat([table, table]))
    with pytest.raises(OilcastError, match="share no date"):
        leaderboard(pd.concat([table[:10], table[10:].assign(model="other")]))


def test_models_are_ranked_by_crps_and_intervals_contain_their_skill():
    board = leaderboard(make_model_tables())
    assert list(board["model"][2:]) == ["garch", "no_change", "wide"]
    assert board["crps_skill_garch"].between(board["crps_low_garch"], board["crps_high_garch"]).all()


@pytest.mark.parametrize("options", [{"rows": 1}, {"rows": 29}, {"rows": 500, "horizon": 21}])
def test_too_few_nonoverlapping_outcomes_are_not_tested(options):
    board = leaderboard(make_model_tables(**options))
    assert board.filter(regex="^p_|_low_|_high_").isna().all(axis=None)


def test_trimmed_scores_exclude_the_largest_moves():
    table = make_model_tables()
    table.loc[[200, 201], "actual"] -= 40
    board = leaderboard(table)
    trimmed = score(table[table["model"] == board["model"][0]].drop([200, 201]))
    assert board.loc[0, ["trimmed_rmse", "trimmed_crps"]].tolist() == pytest.approx(
        [trimmed["rmse"], trimmed["crps"]]
    )
    assert board.loc[0, "extreme_dates"] == "2018-10-09 2018-10-10"


@pytest.mark.parametrize(("shift", "scale", "source_index"), [(1.0, 1.0, 0), (0.0, 3.0, 1)])
def test_skill_is_attributed_to_the_benchmarks_defect(shift, scale, source_index):
    table = pd.concat([make_forecasts(), make_forecasts("garch", shift=shift, scale=scale)])
    (aligned,) = iter_aligned_forecasts(table)
    parts = breakdown.decompose_skill(aligned, "truth", "garch")
    assert parts[source_index] == pytest.approx(leaderboard(table)["crps_skill_garch"][0])
    assert parts[1 - source_index] == pytest.approx(0, abs=1e-9)


def test_breakdowns_agree_with_scores_of_the_same_rows():
    (aligned,) = iter_aligned_forecasts(make_model_tables(rows=700))
    truth, garch = aligned.tables["truth"], aligned.tables["garch"]
    years, stress = (
        score_periods(aligned).set_index(["period", "model"])
        for score_periods in (breakdown.score_by_year, breakdown.score_stress_periods)
    )
    assert years.loc[("2019", "truth"), "crps"] == pytest.approx(
        crps(truth[truth["target"].dt.year == 2019]).mean()
    )
    covid = truth[truth["target"].between("2020-03-01", "2020-06-30")]
    assert stress.loc[("COVID-19", "truth"), "rmse"] == pytest.approx(score(covid)["rmse"])
    assert stress.loc[("Most volatile tenth", "truth"), "outcomes"] == 70
    skill = breakdown.compute_cumulative_skill(aligned, "garch")["truth"]
    assert skill.iloc[-1] == pytest.approx(1 - crps(truth).mean() / crps(garch).mean())
    assert breakdown.compute_calibration(aligned).loc[0.5, "truth"] == pytest.approx(
        score(truth)["coverage_50"]
    )
