"""Issuing the champions' forecast: the ledger and outputs/forecast.csv."""

import pandas as pd

from oilcast.backtesting.outputs import Outputs
from oilcast.context import Context
from oilcast.production.isolation import is_production_run
from oilcast.production.monitoring.ledger import append_to_ledger
from oilcast.reporting.export import to_csv
from oilcast.risk.measures import add_risk_measures
from oilcast.runtime.files import write_atomic


def issue_forecast(context: Context, table: pd.DataFrame) -> int:
    """Record the live forecast table, and return the number of new ledger lines.

    Experiments and reruns of the past write only their own forecast.csv.
    """
    workspace, line_count = context.require_workspace(), 0
    if is_production_run(context):
        line_count = append_to_ledger(workspace, add_risk_measures(table, context.today), context.now)
    write_atomic(Outputs(workspace).forecast, to_csv(table))
    return line_count
