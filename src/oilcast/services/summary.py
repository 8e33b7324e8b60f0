"""What a finished pipeline run has produced, and what to do with it."""

from dataclasses import dataclass

import pandas as pd

from oilcast.backtesting.outputs import Outputs, require_output
from oilcast.context import Context
from oilcast.data.sources.starter import is_starter_file
from oilcast.notes import Note
from oilcast.risk.book.store import WORKSPACE_BOOK
from oilcast.services.forecast import ForecastRequest, compute_forecast


@dataclass(frozen=True, eq=False)
class WorkspaceSummary:
    models: tuple[str, ...]  # those on the leaderboard
    champions: pd.DataFrame  # market, model, reason
    forecasts: pd.DataFrame
    notes: tuple[Note, ...]
    next_commands: dict[str, str]  # each with its purpose


def summarize_workspace(context: Context) -> WorkspaceSummary:
    workspace = context.require_workspace()
    outputs = Outputs(workspace)
    board = pd.read_csv(require_output(outputs.directory / "leaderboard.csv"))
    forecast = compute_forecast(context, ForecastRequest())
    versions = {model.market: model.version for model, _ in reversed(forecast.tasks) if model.version}
    records = [
        (market, versions[market].model, versions[market].reason)
        for market in forecast.table["market"].unique()
    ]
    champions = pd.DataFrame(records, columns=["market", "model", "reason"])

    notes = [note for note in forecast.notes if note.severity == "warning"]
    report, origin = outputs.report.relative_to(workspace.root), forecast.table["origin"].min().date()
    commands = {
        "oilcast serve": "the desk, in a browser: outlook, book, budget, hedging and models",
        f"oilcast value {WORKSPACE_BOOK}": "what a book is worth; then risk, budget and hedge",
        "oilcast compare": f"the leaderboard; {report} has it with charts",
    }
    if all(map(is_starter_file, workspace.data.iterdir())):
        text = (
            f"These are the bundled prices, which end on {origin}. "
            "For today's, run `make refresh`, or `oilcast data fetch` and `dvc repro`."
        )
        notes.append(Note("starter_data", "", "info", text))
    elif forecast.table["past"].any():
        text = f"The prices end on {origin}. `oilcast update` fetches newer ones."
        notes.append(Note("old_data", "", "info", text))
    return WorkspaceSummary(tuple(board["model"].unique()), champions, forecast.table, tuple(notes), commands)
