"""Issuing the champions' forecast: the ledger and outputs/forecast.csv."""

from itertools import groupby

import pandas as pd

from oilcast.backtesting.outputs import Outputs
from oilcast.context import Context
from oilcast.errors import OilcastError
from oilcast.production.isolation import is_production_run
from oilcast.production.live import load_live_model
from oilcast.production.monitoring.ledger import append_to_ledger
from oilcast.reporting.export import to_csv
from oilcast.risk.measures import add_risk_measures
from oilcast.runtime.console import print_note
from oilcast.runtime.files import write_atomic
from oilcast.tracking.registry import Registry
from oilcast.tracking.store import Store


def issue_forecast(context: Context, table: pd.DataFrame) -> int:
    """Record the live forecast table, and return the number of new ledger lines.

    Experiments and reruns of the past write only their own forecast.csv.
    """
    workspace, line_count = context.require_workspace(), 0
    if is_production_run(context):
        line_count = append_to_ledger(workspace, add_risk_measures(table, context.today), context.now)
        if context.params.monitor.shadow:
            _record_challengers(context)
    write_atomic(Outputs(workspace).forecast, to_csv(table))
    return line_count


def _record_challengers(context: Context) -> None:
    """Each market's, at its finest sampling. A challenger's failure must not affect production."""
    workspace = context.require_workspace()
    registry = Registry(Store(workspace))
    models = registry.list_models()
    for market, champions in groupby(registry.list_active_champions(), lambda version: version.market):
        champion = next(champions)
        challenger = models[champion.name].challenger
        # In a new year, the gate registers the challenger's new fit.
        if challenger is None or challenger.fitted_until < champion.fitted_until:
            continue
        try:
            table = load_live_model(context, market, challenger).forecast(challenger.sampling)
            append_to_ledger(workspace, table, context.now, "challenger")
        except OilcastError as error:
            print_note(
                f"{market}: the forecast of the challenger {challenger.model} is not recorded. {error}"
            )
