"""A book's budget, and its coverage."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from oilcast.risk.cash_flows import (
    BudgetResult,
    describe_curve_gaps,
    describe_omissions,
    select_cash_legs,
    tabulate_budget,
)
from oilcast.risk.coverage import measure_volumes, tabulate_coverage
from oilcast.risk.measures import validate_confidence
from oilcast.services.book.request import BookRequest
from oilcast.services.book.sampling import Mean, Sampler


def compute_budget(
    request: BookRequest, confidence: float = 0.95, mean: Mean = "curve", hedge_markets: Sequence[str] = ()
) -> BudgetResult:
    """`hedge_markets` are evaluated as hedges beside those that the book holds."""
    validate_confidence(confidence)
    legs = select_cash_legs(request.legs, request.state)
    sampler = Sampler.from_request(request, legs, hedge_markets, mean)
    samples = sampler.sample_prices()
    result = tabulate_budget(legs, samples, confidence, hedge_markets)
    gaps = [] if request.scenarios else describe_curve_gaps(legs, samples)
    notes = (*sampler.list_notes(), *gaps, *describe_omissions(legs, request.state), *result.notes)
    return replace(result, inputs=request.describe_inputs(result.origin), notes=notes)


def compute_coverage(request: BookRequest) -> pd.DataFrame:
    """The budget's table `coverage`. It needs no model."""
    legs, state = request.legs, request.state
    legs = legs.select(~np.isnat(legs.payment_dates)).select_open(state.date)
    return tabulate_coverage(measure_volumes(legs, state), state)
