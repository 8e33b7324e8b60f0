"""The monitor's false-alarm rate over years of daily runs, on a market whose champion is the true model.

Prices follow a GARCH(1,1) process with Student-t shocks. `garch` is refitted each January and issues the
daily, weekly and monthly horizons on every weekday. Spot follows EIA's release schedule, and futures give
the unpublished prices exactly.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd

from oilcast.backtesting.walk_forward import WalkForward, get_cutoff
from oilcast.data.snapshot import Snapshot
from oilcast.evaluation.metrics import crps
from oilcast.forecasting.specification import ModelSpec
from oilcast.forecasting.targets import MAX_HORIZONS, build_targets
from oilcast.markets.calendars import get_release_dates
from oilcast.params import BENCHMARKS, load_params
from oilcast.production.monitoring import checks
from oilcast.production.monitoring.outcomes import LOOKBACK_YEARS, MIN_OUTCOMES
from oilcast.runtime.executors import run_serially

MARKET = "simulated"
FIRST_YEAR, TRAINING_YEARS, YEARS_PER_PATH = 2000, 15, 10
# Daily volatility of 2% on average, with the persistence and tails of crude oil.
OMEGA, ALPHA, BETA, NU = 6e-6, 0.07, 0.915, 6
HORIZONS = {"daily": None, "weekly": None, "monthly": range(1, MAX_HORIZONS["monthly"] + 1)}
PARAMS = load_params()


def simulate_prices(seed: int) -> pd.Series:
    last_year = FIRST_YEAR + YEARS_PER_PATH - 1
    dates = pd.bdate_range(f"{FIRST_YEAR - TRAINING_YEARS}-01-01", f"{last_year}-12-31", name="date")
    returns = np.random.default_rng(seed).standard_t(NU, len(dates)) * np.sqrt((NU - 2) / NU)
    variance = OMEGA / (1 - ALPHA - BETA)
    for index in range(len(dates)):
        returns[index] *= np.sqrt(variance)
        variance = OMEGA + ALPHA * returns[index] ** 2 + BETA * variance
    return pd.Series(60 * np.cumprod(1 + returns), dates, name=MARKET)


def simulate_alarms(seed: int) -> Iterator[dict[str, object]]:
    """A row for each day of one path: its year, and whether each check raised an alarm."""
    snapshot = Snapshot({MARKET: simulate_prices(seed)})
    model_specs = {name: ModelSpec.from_params(name, MARKET, snapshot, PARAMS) for name in BENCHMARKS}
    history = model_specs["garch"].build_history(snapshot)
    walks = {
        name: WalkForward(model_spec, history, executor=run_serially)
        for name, model_spec in model_specs.items()
    }
    origins = np.arange(history.count_rows_until(get_cutoff(FIRST_YEAR - LOOKBACK_YEARS)), len(history))
    targets = pd.concat(
        [build_targets(history, sampling, horizons, origins) for sampling, horizons in HORIZONS.items()]
    ).sort_values("origin", kind="stable", ignore_index=True)
    forecasts = walks["garch"].forecast(targets)
    ranges = forecasts[["sampling", "origin", "target", "actual", checks.LOWER_BOUND, checks.UPPER_BOUND]]
    release_dates, prices = get_release_dates(history.dates, "eia_weekly"), history.frame["price"]

    for year in range(FIRST_YEAR, FIRST_YEAR + YEARS_PER_PATH):
        is_in_ledger = forecasts["origin"].dt.year.between(year - LOOKBACK_YEARS, year)
        # Later outcomes do not change which earlier ones are selected, so one selection serves the year.
        outcomes = checks.select_independent_outcomes(forecasts[is_in_ledger], len(forecasts))
        outcomes = outcomes[
            outcomes.groupby(["sampling", "horizon"])["actual"].transform("size") >= MIN_OUTCOMES
        ]
        scores = checks.score_outcomes(outcomes).assign(
            garch=crps(outcomes), no_change=crps(walks["no_change"].forecast(targets.loc[outcomes.index]))
        )
        tasks = list(scores.groupby(["sampling", "horizon"]).groups)
        year_ranges = ranges[ranges["target"].between(f"{year - 1}-12-01", f"{year + 1}-02-28")]
        for row in np.flatnonzero(prices.index.year == year):
            observed_count = int(np.searchsorted(release_dates, history.dates[row], side="right"))
            last_date = prices.index[observed_count - 1]
            issued = year_ranges[year_ranges["origin"] <= prices.index[row]]
            known_scores = scores[scores["target"] <= last_date]
            known_scores = known_scores.groupby(["sampling", "horizon"]).tail(PARAMS.monitor.window)
            results = [
                checks.check_exceedance(issued[issued["target"] <= last_date], last_date),
                checks.check_futures(issued, prices.iloc[observed_count : row + 1]),
                checks.check_drift(history.slice_rows(row + 1), get_cutoff(last_date.year), ()),
                *checks.check_scores(known_scores, tasks, PARAMS.monitor),
            ]
            alarms = {result.check for result in results if result.status == "alarm"}
            statuses = {result.check: result.check in alarms for result in results}
            yield {"seed": seed, "year": year, **statuses, "any": bool(alarms)}


def summarize_alarms(days: pd.DataFrame) -> pd.DataFrame:
    """An episode starts with an alarm that follows five days without one."""
    alarms = days.set_index(["seed", "year"])
    is_start = alarms & (alarms.rolling(6, min_periods=1).sum() == 1)
    episode_counts = is_start.groupby(["seed", "year"]).sum()
    return pd.DataFrame(
        {
            "episodes_per_year": episode_counts.mean(),
            "standard_error": episode_counts.sem(),
            "years_with_an_alarm": alarms.groupby(["seed", "year"]).any().mean(),
            "days_in_alarm": alarms.mean(),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paths", type=int, default=4, help=f"independent paths of {YEARS_PER_PATH} years")
    path_count = parser.parse_args().paths
    days = pd.DataFrame(row for seed in range(path_count) for row in simulate_alarms(seed))
    print(f"{path_count * YEARS_PER_PATH} simulated years of one market")
    print(summarize_alarms(days).to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
