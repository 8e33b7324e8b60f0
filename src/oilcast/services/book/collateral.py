"""Collateral by counterparty."""

from dataclasses import replace

from oilcast.errors import OilcastError
from oilcast.risk.collateral import Accounts, CollateralResult, describe_thresholds, tabulate_collateral
from oilcast.risk.measures import validate_confidence
from oilcast.risk.valuation import Shifts
from oilcast.services.book.request import BookRequest
from oilcast.services.book.sampling import Sampler


def compute_collateral(request: BookRequest, confidence: float = 0.95) -> CollateralResult:
    validate_confidence(confidence)
    thresholds = get_thresholds(request)
    accounts = Accounts.from_legs(request.legs.select_open(request.state.date), thresholds)
    if not accounts.names:
        raise OilcastError("The book has no open future, swap or option, so it needs no collateral.")
    sampler = Sampler.from_request(request, accounts.legs)
    result = tabulate_collateral(accounts, sampler.sample_prices(has_far_contracts=True), confidence)
    notes = (*describe_thresholds(accounts, thresholds), *sampler.list_notes())
    return replace(result, inputs=request.describe_inputs(result.origin), notes=notes)


def compute_collateral_owed(request: BookRequest) -> dict[str, float]:
    """What each counterparty can call now. It needs no model."""
    accounts = Accounts.from_legs(request.legs.select_open(request.state.date), get_thresholds(request))
    owed = accounts.compute_owed(accounts.compute_values(request.state))
    return dict(zip(accounts.names, owed.tolist(), strict=True))


def get_thresholds(request: BookRequest) -> dict[str, float]:
    """In the result's currency. params.yaml has them in `book.currency`."""
    book, state = request.context.params.book, request.state.with_shifts(Shifts())
    rate = state.get_exchange_rate(book.currency) / state.get_exchange_rate() if book.thresholds else 1.0
    return {name: amount * rate for name, amount in book.thresholds.items()}
