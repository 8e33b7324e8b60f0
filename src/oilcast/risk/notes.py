"""Data-quality notes for risk results."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from oilcast.notes import Note

if TYPE_CHECKING:
    from oilcast.simulation.factors import Models

MAX_LISTED_NAMES = 5


def format_names(names: Sequence[str]) -> str:
    omitted_count = len(names) - MAX_LISTED_NAMES
    listed = ", ".join(map(repr, names[:MAX_LISTED_NAMES]))
    return f"{listed} and {omitted_count} more" if omitted_count > 0 else listed


def describe_origins(models: Models, markets: Sequence[str]) -> list[Note]:
    from oilcast.simulation.factors import get_joint_origin

    origin, notes = get_joint_origin(models[market].history for market in markets), []
    for market in markets:
        if (date := models[market].history.dates[-1]) != origin:
            text = f"{market} is forecast from its own last price, of {date}, not from {origin}."
            text += " Its prices up to then are known, and do not vary." if date > origin else ""
            notes.append(Note("own_origin", market, "info", text))
    return notes
