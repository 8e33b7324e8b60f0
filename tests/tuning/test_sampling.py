import math
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oilcast.params.tuning import Range, TuneParams
from oilcast.tuning.search import Search, best_of
from oilcast.tuning.space import is_in_space, list_grid_points
from oilcast.tuning.trials import Outcome

QUADRATIC_SPACE = {"x": Range(low=-5.0, high=5.0), "rate": Range(low=1e-4, high=1.0, log=True)}
QUADRATIC_DEFAULTS = {"x": 0.0, "rate": 0.1}


def compute_quadratic_loss(settings):
    return (settings["x"] - 2) ** 2 + (math.log10(settings["rate"]) + 3) ** 2


def run_without_ray(space, defaults, trial_count, loss=lambda settings: 1.0, seed=0, batch_size=1, **tune):
    journal = Search(loss, space, defaults, trial_count, seed, TuneParams(**tune), "test").load_journal()
    while batch := journal.suggest_trials(batch_size):
        journal.record_outcomes({number: Outcome("finished", loss(batch[number])) for number in batch})
    return journal


def find_best_loss(sampler, trial_count, seed):
    journal = run_without_ray(
        QUADRATIC_SPACE, QUADRATIC_DEFAULTS, trial_count, compute_quadratic_loss, seed, sampler=sampler
    )
    return best_of(journal.trials)["loss"]


@pytest.mark.parametrize(("sampler", "trial_count", "seed_count"), [("gp", 12, 3), ("tpe", 30, 8)])
def test_guided_search_outperforms_random_search(sampler, trial_count, seed_count):
    guided, random = (
        sum(find_best_loss(name, trial_count, seed) for seed in range(seed_count))
        for name in (sampler, "random")
    )
    assert guided < random / 2


@pytest.mark.parametrize("parallel", [1, 2, 32])
def test_default_budget_has_more_guided_than_random_trials(parallel):
    tune = TuneParams(parallel=parallel)
    sampler = Search(None, QUADRATIC_SPACE, QUADRATIC_DEFAULTS, 12, 0, tune, "test").sampler
    assert [sampler.get_origin(number) for number in range(12)] == [
        "default",
        *["random"] * 3,
        *["guided"] * 8,
    ]
    assert all(4 <= sampler.count_required_results(number) <= number for number in range(4, 12))


@pytest.mark.parametrize("batch_size", [2, 3, 5])
def test_batch_size_changes_no_trial(batch_size):
    arguments = QUADRATIC_SPACE, QUADRATIC_DEFAULTS, 16, compute_quadratic_loss
    single, batched = (
        [
            trial["settings"]
            for trial in run_without_ray(*arguments, 0, size, sampler="tpe", parallel=5).trials
        ]
        for size in (1, batch_size)
    )
    assert batched == single and len(single) == 16


def test_grid_search_visits_each_point_once_after_the_defaults():
    space = {
        "depth": Range(low=1, high=3),
        "rate": Range(low=0.001, high=10.0, log=True),
        "leads": [[1], [1, 5]],
    }
    journal = run_without_ray(space, {"depth": 9, "rate": 0.5, "leads": [1]}, 100, sampler="grid")
    points = [tuple(trial["settings"].values()) for trial in journal.trials]
    assert points[0] == (9, 0.5, [1])
    assert sorted(points[1:]) == list(product([1, 2, 3], [0.001, 0.01, 0.1, 1.0, 10.0], [[1], [1, 5]]))


@pytest.mark.parametrize("sampler", ["gp", "tpe", "random"])
def test_search_ends_when_the_space_is_exhausted(sampler):
    space, defaults = {"order": Range(low=0, high=2), "kind": ["a", None, "a"]}, {"order": 1, "kind": None}
    trials = run_without_ray(space, defaults, 50, lambda settings: settings["order"], sampler=sampler).trials
    assert len(trials) == len({str(trial["settings"]) for trial in trials}) == 6


@given(
    low=st.floats(1e-9, 1e6),
    ratio=st.floats(1.0001, 1e6),
    log=st.booleans(),
    is_integer=st.booleans(),
    seed=st.integers(0, 2**31 - 1),
)
def test_suggestions_have_the_bounds_and_type_of_their_range(low, ratio, log, is_integer, seed):
    low, high = (math.ceil(low), math.ceil(low * ratio) + 1) if is_integer else (low, low * ratio)
    space = {"x": Range(low=low, high=high, log=log)}
    trials = run_without_ray(space, {"x": "auto"}, 6, seed=seed, sampler="tpe").trials
    for value in [trial["settings"]["x"] for trial in trials[1:]] + list_grid_points(space["x"]):
        assert is_in_space({"x": value}, space) and type(value) is type(low)


def test_importance_identifies_the_influential_setting():
    journal = run_without_ray(
        QUADRATIC_SPACE, QUADRATIC_DEFAULTS, 60, lambda settings: abs(settings["x"]), sampler="random"
    )
    assert journal.sampler.compute_importance(journal.trials)["x"] > 0.8
    assert journal.sampler.compute_importance(journal.trials[:5]) == {}


def test_tie_selects_the_lower_trial_number():
    trials = [{"number": 2, "loss": 1.0}, {"number": 0, "loss": None}, {"number": 1, "loss": 1.0}]
    assert best_of(trials)["number"] == 1
