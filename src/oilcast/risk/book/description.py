"""A position in words, so that its owner can check how it was read."""

from oilcast.risk.book.position import Payoff, Position

PERIOD_WORDS = {"month": " a month", "day": " a day", "total": " in total"}
UNIT_WORDS = {"mmbtu": "MMBtu"}


def describe_position(position: Position) -> str:
    """Such as "buys 4.2 million gal a month of jet at each month's average, 2026-02 to 2026-12"."""
    is_long, start = position.quantity >= 0, position.start
    volume = f"{_format_quantity(abs(position.quantity))} {UNIT_WORDS.get(position.unit, position.unit)}"
    if position.instrument not in ("spot", "future"):
        volume += PERIOD_WORDS[position.quantity_per]
    volume += f" of {' less '.join(position.markets)}"
    strike = _format_price(position.strike or 0, position)
    match position.instrument:
        case "spot":
            return f"{'holds' if is_long else 'owes'} {volume}"
        case "future":
            entry = "" if position.strike is None else f", entered at {strike}"
            return f"is {'long' if is_long else 'short'} {volume} futures for {start}{entry}"
        case "physical":
            text = f"{'sells' if is_long else 'buys'} {volume} at each month's average"
        case "swap" | "roll_swap":
            floating = "the calendar-month roll" if position.instrument == "roll_swap" else "the average"
            sides = f"pays {strike} and receives" if is_long else f"receives {strike} and pays"
            text = f"{sides} {floating} on {volume}"
        case _:
            options = [_describe_option(payoff, position) for payoff in position.payoffs]
            text = f"{', '.join(options[:-1])} and {options[-1]}".removeprefix(" and ") + f" on {volume}"
    text += f", {start}" if position.end == start else f", {start} to {position.end}"
    if position.settlement:
        text += f", settled on {position.settlement}"
    if premium := position.premium:
        pays = premium > 0 if position.instrument == "collar" else is_long
        kind = "a deferred premium" if position.premium_deferred else "a premium"
        text += f"; {'pays' if pays else 'receives'} {kind} of {_format_price(abs(premium), position)}"
    return text


def _describe_option(payoff: Payoff, position: Position) -> str:
    verb = "buys" if payoff.weight * position.quantity >= 0 else "sells"
    kind = "call" if payoff.option_sign > 0 else "put"
    return f"{verb} a {kind} at {_format_price(payoff.strike or 0, position)}"


def _format_quantity(quantity: float) -> str:
    return f"{quantity / 1e6:,.6g} million" if quantity >= 1e6 else f"{quantity:,.7g}"


def _format_price(price: float, position: Position) -> str:
    return f"{price:,.7g} {position.price_unit or ''}".rstrip()
