"""What the reader of a result must know about the data behind it."""

from collections.abc import Iterable, Sequence

import numpy as np

from oilcast.simulation.factors import (
    SPOT,
    Factor,
    Models,
    count_settlements,
    get_joint_origin,
)
from oilcast.simulation.forwards import Forwards

MAX_LISTED_NAMES = 5
MIN_CURVE_ROWS = 60


def format_names(names: Sequence[str]) -> str:
    omitted_count = len(names) - MAX_LISTED_NAMES
    listed = ", ".join(map(repr, names[:MAX_LISTED_NAMES]))
    return f"{listed} and {omitted_count} more" if omitted_count > 0 else listed


def describe_origins(models: Models, markets: Sequence[str]) -> list[str]:
    origin = get_joint_origin(models[market].history for market in markets)
    return [
        f"{market} is forecast from its own last price, of {date}, not from {origin}."
        + (" Its prices up to then are known, and do not vary." if date > origin else "")
        for market in markets
        if (date := models[market].history.dates[-1]) != origin
    ]


def describe_curves(models: Models, markets: Iterable[str]) -> list[str]:
    notes = []
    for market in markets:
        history = models[market].history
        forwards = Forwards(history)
        row_counts = count_settlements(forwards, history.dates[-1])
        if not forwards.has_curve(np.array(-1)):
            moves = "as its past curves did" if row_counts.any() else "with it"
            notes.append(
                f"{market} has no current futures curve: later months are valued at the spot price, "
                f"and move {moves}."
            )
        elif ((row_counts > 0) & (row_counts < MIN_CURVE_ROWS)).any():
            notes.append(f"Contracts of {market} with little history move as a typical oil curve's do.")
    return notes


def describe_curve_starts(models: Models, factors: Iterable[Factor]) -> list[str]:
    markets = dict.fromkeys(factor.market for factor in factors if factor.rank != SPOT)
    starts = [
        f"{curve.dates[0]} ({market})"
        for market in markets
        if (curve := models[market].history.curve) and curve.dates[0] > models[market].history.dates[0]
    ]
    note = f"Curves start on {', '.join(starts)}. Before that, contracts follow the book's other prices."
    return [note] if starts else []
