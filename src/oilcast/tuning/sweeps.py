"""Labeled searches, reported to listeners and summarized as Sweep results."""

from collections.abc import Sequence
from dataclasses import replace

from oilcast.backtesting.sweeps import Sweep, SweepListener, Trial
from oilcast.models.epochs import Epoch
from oilcast.runtime.console import print_note
from oilcast.tuning.cluster import Cluster
from oilcast.tuning.search import Search, best_of, run_searches


class TrialPrinter(SweepListener):
    def finish_trial(self, sweep: Sweep, trial: Trial) -> None:
        result = trial["status"] if trial["loss"] is None else f"{sweep.score.upper()} {trial['loss']:.5g}"
        print_note(f"{sweep.title}: trial {trial['number']}, {result}")


def run_sweeps(
    requests: Sequence[tuple[Sweep, Search]],
    cluster: Cluster | None,
    listeners: Sequence[SweepListener] = (),
) -> list[Sweep]:
    """Run each search, and return its Sweep with the trials and the best settings filled in."""
    searches = [search for _, search in requests]
    sweeps = [
        replace(sweep, key=search.key, sampler=search.tune.sampler, seed=search.seed)
        for sweep, search in requests
    ]

    def report_progress(index: int, trial: Trial, epoch: Epoch | None) -> None:
        for listener in listeners:
            if epoch:
                listener.record_epoch(sweeps[index], trial["number"], epoch)
            else:
                listener.start_trial(sweeps[index], trial)

    def report_trial(index: int, trial: Trial) -> None:
        for listener in listeners:
            listener.finish_trial(sweeps[index], trial)

    results = run_searches(searches, cluster, report_trial, report_progress)
    return [_complete_sweep(*parts) for parts in zip(sweeps, searches, results, strict=True)]


def _complete_sweep(sweep: Sweep, search: Search, trials: list[Trial]) -> Sweep:
    sweep = replace(sweep, trials=trials, importance=search.sampler.compute_importance(trials))
    if best := best_of(trials):
        return replace(sweep, best=best["settings"], best_trial=best["number"])
    return replace(sweep, reason=f"Every trial failed. Trial 0: {trials[0]['error']}")
