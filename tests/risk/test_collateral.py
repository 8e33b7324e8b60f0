import numpy as np
import pytest
from simulated_books import simulate_snapshot
from simulated_requests import get_forwards, make_request

from oilcast.errors import OilcastError
from oilcast.risk.collateral import iter_values
from oilcast.risk.valuation import value_positions
from oilcast.services.book.collateral import compute_collateral, compute_collateral_owed
from oilcast.services.book.sampling import Sampler

PRICE = round(simulate_snapshot()["wti"].iloc[-1])
FORWARDS = get_forwards("wti", "futures_average", "2024-04", "2024-09")


def make_swap(quantity, counterparty, strike=PRICE + 10):
    return f"swap,wti,swap,{quantity},bbl,2024-04,2024-09,{strike},,{counterparty}"


def test_collateral_is_the_net_loss_beyond_each_threshold():
    rows = [make_swap(1000, "Bank A"), make_swap(-400, "bank a"), make_swap(1000, "Bank B")]
    rows += [make_swap(-1000, "Bank C"), "fuel,wti,physical,-5000,bbl,2024-04,2024-09"]
    result = compute_collateral(make_request(*rows, shifts=["+30%"]))
    table = result.table.set_index("counterparty").rename(str.title)
    loss, shifted_loss = ((PRICE + 10 - factor * FORWARDS).sum() for factor in (1, 1.3))
    assert table["value"].tolist() == pytest.approx([-600 * loss, -1000 * loss, 1000 * loss, -600 * loss])
    assert table["collateral"].tolist() == pytest.approx([600 * loss - 5000, 0, 0, 600 * loss - 5000])
    assert table["shifted_collateral"].tolist() == pytest.approx(
        [0, 0, -1000 * shifted_loss, -1000 * shifted_loss]
    )
    assert table.loc["Bank B", "peak_tail"] == 0
    assert list(compute_collateral_owed(make_request(*rows)).values()) == pytest.approx(
        [600 * loss - 5000, 0, 0]
    )
    assert [note.code for note in result.notes if "Bank C" in note] == ["no_threshold"]


def test_peak_of_a_future_follows_the_reflection_principle():
    request = make_request("future,wti,future,1000,bbl,2024-07")
    result = compute_collateral(request)
    # The maximum of a random walk exceeds a level twice as often as its last value does.
    samples = Sampler.from_request(request, request.legs).sample_prices()
    losses = -samples.sample_cash_flows(request.legs, np.zeros(1, int), 1)[0]
    assert result.table["counterparty"].tolist() == ["exchange", "total"]
    assert result.table["peak_high"][0] == pytest.approx(np.quantile(losses, 0.975), rel=0.15)
    assert result.profile["high"].iloc[-1] == pytest.approx(np.quantile(losses, 0.95), rel=0.1)


def test_opposite_trades_with_two_counterparties_do_not_net():
    strike = FORWARDS.mean()
    rows = [make_swap(1000, "X", strike), make_swap(-1000, "Y", strike)]
    peaks = compute_collateral(make_request(*rows)).table["peak_mean"]
    assert max(peaks[:2]) < peaks[2] < sum(peaks[:2])
    assert (
        compute_collateral(make_request(rows[0], make_swap(-1000, "X", strike))).table["peak_tail"].max()
        < 0.1
    )


def test_option_values_along_paths_start_at_the_mark_and_end_at_the_payoff():
    request = make_request(f"call,wti,call,-1000,bbl,2024-08,,{PRICE}")
    legs, groups = request.legs, np.zeros(1, int)
    samples = Sampler.from_request(request, legs).sample_prices(has_far_contracts=True)
    values = np.array(list(iter_values(legs, groups, 1, samples, 2000)))[
        samples.dates <= legs.payment_dates[0], 0
    ]
    assert values[0] == pytest.approx(value_positions(legs, request.state)["value"][0], rel=1e-5)
    payoffs = samples.sample_cash_flows(legs, groups, 1)[0, :2000]
    assert np.abs(values[-1] - payoffs).mean() < 0.1 * np.abs(payoffs).mean()
    assert values.max() <= 1e-3


def test_book_without_derivatives_is_refused():
    with pytest.raises(OilcastError, match="no open future, swap or option"):
        compute_collateral(make_request("fuel,wti,physical,-1000,bbl,2024-04"))
