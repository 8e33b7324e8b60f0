"""From the cells of one row to a Position."""

import math
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from oilcast.data.parsing.values.cells import format_cell, normalize_text, quote_cell, strip_text_marker
from oilcast.data.parsing.values.numbers import CURRENCY, parse_number
from oilcast.errors import OilcastError
from oilcast.risk.book import fields
from oilcast.risk.book.columns import COLUMNS, PRICE_COLUMNS, Header
from oilcast.risk.book.position import OPTIONS, TOTAL_NAME, Position, RowError

MAX_AMOUNT = 1e13
MAX_TEXT_LENGTH = 200
VOLATILITY_RANGE = (0.01, 4.0)
NUMBER_COLUMNS = ("quantity", "lots", "contract_size", "volatility", *PRICE_COLUMNS)
DENOMINATOR = re.compile(r"/ ?[a-z]+$", re.I)
CELL_UNIT = re.compile(f"{CURRENCY}|{DENOMINATOR.pattern}")
_OPTION_COLUMNS = ("start", "end", "settlement", "volatility", "premium", "premium_deferred")
APPLICABLE_COLUMNS = {
    "spot": (),
    "future": ("start", "end", "strike"),
    "physical": ("start", "end"),
    "swap": ("start", "end", "strike", "settlement"),
    "roll_swap": ("start", "end", "strike"),
    "call": (*_OPTION_COLUMNS, "strike", "ceiling"),
    "put": (*_OPTION_COLUMNS, "strike", "floor"),
    "collar": (*_OPTION_COLUMNS, "floor", "ceiling", "sub_floor", "cap"),
}
REQUIRED_COLUMNS = {
    "spot": (),
    **dict.fromkeys(("future", "physical"), ("start",)),
    **dict.fromkeys(("swap", "roll_swap", "call", "put"), ("start", "strike")),
    "collar": ("start", "floor", "ceiling"),
}
IMPLIED_SETTLEMENTS = {"spot": "spot", "physical": "spot", "future": "futures", "roll_swap": "futures"}


def strip_denominator(cell: Any) -> Any:
    """$490/t as $490."""
    return DENOMINATOR.sub("", cell) if isinstance(cell, str) else cell


class RowReader:
    """Holds what the file as a whole determines."""

    def __init__(self, header: Header, decimal_mark: str, date_orders: list[str]) -> None:
        self.header, self.decimal_mark, self.date_orders = header, decimal_mark, date_orders
        # Most cells of a large file repeat. Typed, because True equals 1 and is not a number.
        self._get_terms = lru_cache(maxsize=None, typed=True)(self._read_terms)

    def read_row(self, row: int, cells: Mapping[str, Any]) -> Position | list[RowError]:
        """`cells` holds the filled cells by column."""
        terms: dict[str, Any] = {}
        causes = []
        if "instrument" not in self.header.column_indices and "market" in cells:
            market, _, instrument = format_cell(cells["market"]).rpartition(" ")
            if market and fields.find_choice("instrument", instrument):  # a product, such as "Brent swap"
                cells = {**cells, "market": market, "instrument": instrument}
        for column, cell in cells.items():
            try:
                fields.merge_terms(terms, self._get_terms(column, cell))
            except OilcastError as error:
                causes.append((column, f"{column}={quote_cell(cell)} {error}"))
        for column in ("market", "instrument", "lots" if "lots" in cells else "quantity"):
            if column not in cells:
                causes.append((column, f"{column} is empty."))
        if not causes:
            causes += [*self._resolve_quantity(terms), *_resolve_contract(terms, cells)]
        label = terms.get("name") or terms.get("id")
        if causes:
            prefix = f"Row {row} ({quote_cell(label)})" if label else f"Row {row}"
            return [RowError(row, column, f"{prefix}: {cause}") for column, cause in causes]
        terms["name"] = label or f"{terms['market']} {terms['instrument']} {terms.get('start', '')}".strip()
        return Position(row=row, **{column: terms[column] for column in COLUMNS if column in terms})

    def _read_terms(self, column: str, cell: Any) -> dict[str, Any]:
        """Those that the cell and its header state."""
        terms = dict(self.header.implied_terms.get(column, {}))
        fields.merge_terms(terms, self._parse_cell(column, cell))
        return terms

    def _parse_cell(self, column: str, cell: Any) -> dict[str, Any]:
        if column in NUMBER_COLUMNS:
            return self._parse_amount(column, cell)
        if column in fields.CHOICES:
            return {column: fields.parse_choice(column, cell)}
        match column:
            case "market":
                return {column: fields.parse_market(cell)}
            case "start" | "end":
                return {column: fields.parse_period(cell)}
            case "trade_date":
                return {column: fields.parse_day(cell, self.date_orders)}
            case "currency" | "price_unit":
                return fields.parse_price_unit(cell)
        text = strip_text_marker(format_cell(cell))
        if len(text) > MAX_TEXT_LENGTH:
            raise OilcastError(f"has {len(text):,} characters; expected at most {MAX_TEXT_LENGTH}.")
        if column in ("name", "id") and text.lower() == TOTAL_NAME:
            raise OilcastError("is reserved for the book's total. Rename the position.")
        return {column: text}

    def _parse_amount(self, column: str, cell: Any) -> dict[str, Any]:
        value = parse_number(strip_denominator(cell), self.decimal_mark)
        text = normalize_text(cell) if isinstance(cell, str) else ""
        unit = "".join(CELL_UNIT.findall(text))
        if (
            value is None
            or abs(value) > MAX_AMOUNT
            or ("%" in text and column != "volatility")
            or (unit and column not in PRICE_COLUMNS)
        ):
            raise OilcastError("is not a valid number.")
        if column == "volatility" and value:
            has_percent_header = "volatility_unit" in self.header.implied_terms.get(column, {})
            value /= 100 if "%" in text or (has_percent_header and value > 1) else 1
            if not VOLATILITY_RANGE[0] <= value <= VOLATILITY_RANGE[1]:
                raise OilcastError(
                    f"is out of range; expected a fraction from {VOLATILITY_RANGE[0]:g} to "
                    f"{VOLATILITY_RANGE[1]:g}, or a percentage such as 32%."
                )
        return {column: value} | (fields.parse_price_unit(unit) if unit else {})

    def _resolve_quantity(self, terms: dict[str, Any]) -> Iterator[tuple[str, str]]:
        """Sets the signed quantity, and yields each error's column and cause."""
        if "lots" in terms:
            if terms.get("contract_size", 0) <= 0:
                yield "contract_size", "contract_size must be a positive number where lots is given."
                return
            quantity = terms["lots"] * terms["contract_size"]
            if not math.isclose(abs(stated := terms.get("quantity", quantity)), abs(quantity)):
                yield "quantity", f"quantity={stated:g} is not lots times contract_size, {quantity:g}."
            terms["quantity"] = min(stated, quantity)
        side, instrument, quantity = terms.get("side"), terms["instrument"], terms["quantity"]
        if side is None:
            if "side" in self.header.column_indices and quantity > 0 and instrument != "spot":
                yield "side", "side is empty. Write long or short; a producer's swap or collar is short."
            return
        if side == "buy" and instrument in ("collar", "three_way"):
            yield "side", "side=buy is ambiguous for a collar. Write producer (short) or consumer (long)."
        if side.endswith("fixed") and not instrument.endswith("swap"):
            yield "side", f"side={side} applies only to a swap. Write long or short."
        # Whoever buys fuel pays each month's price, and so is short.
        buyer = "sell" if instrument == "physical" else "buy"
        is_long = side in (buyer, "long", "pay_fixed")
        if is_long and quantity < 0:
            yield "side", f"side={side} contradicts quantity={quantity:g}. Give the quantity without a sign."
        terms["quantity"] = abs(quantity) if is_long else -abs(quantity)


def _resolve_contract(terms: dict[str, Any], cells: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Turns `terms` into the fields of a Position, and yields each error's column and cause."""
    written = terms["instrument"]
    instrument = terms["instrument"] = {"three_way": "collar", "basis_swap": "swap"}.get(written, written)
    is_difference = "-" in terms["market"]
    if written == "basis_swap" and not is_difference:
        yield "market", f"market={terms['market']} must be a difference for this swap, such as midland-wti."
    if instrument == "roll_swap" and is_difference:
        yield "market", f"market={terms['market']} must be one market for a roll_swap."
    # A spreadsheet's 0 stands for an empty cell, unless the instrument needs that price.
    required = REQUIRED_COLUMNS[instrument]
    for column in (*PRICE_COLUMNS, "volatility"):
        if terms.get(column) == 0 and column not in required and (column, is_difference) != ("strike", True):
            del terms[column]
    if terms.pop("premium_deferred", "no") == "yes":
        terms["premium_deferred"] = True
    if terms.get("settlement", "") == IMPLIED_SETTLEMENTS.get(instrument):
        del terms["settlement"]
    for column in ("strike", *APPLICABLE_COLUMNS["collar"]):
        if column in terms and column in cells and column not in APPLICABLE_COLUMNS[instrument]:
            cause = f"does not apply to instrument={instrument}. Leave it empty."
            yield column, f"{column}={quote_cell(cells[column])} {cause}"
    if (column := {"call": "ceiling", "put": "floor"}.get(instrument, "")) in terms:
        price = terms.pop(column)
        terms["strike"] = terms.get("strike") or price
        if terms["strike"] != price:
            yield column, f"{column}={price:g} differs from strike={terms['strike']:g}. Give one."
    for column in required:
        if column not in terms:
            yield column, f"{column} is empty; instrument={instrument} needs it."
    if instrument == "collar":
        yield from _validate_collar(terms, written == "three_way")
    elif instrument in OPTIONS and terms.get("premium", 0) < 0:
        yield "premium", f"premium={terms['premium']:g} is negative. The quantity's sign says who pays it."
    if terms.get("premium_deferred") and "premium" not in terms and "premium_deferred" in cells:
        yield "premium", "premium is empty, but premium_deferred is set."
    if instrument in ("spot", "future") and terms.pop("quantity_per", "") == "day":
        yield "quantity_per", f"A quantity per day does not apply to instrument={instrument}."
    if "start" in terms:
        start, end = terms["start"], terms["end"] = terms["start"][0], terms.get("end", terms["start"])[1]
        if end < start:
            yield "end", f"end={end} is before start={start}."
        elif instrument == "future" and end != start:
            yield "end", f"end={end} differs from start={start}. Give each futures contract its own row."
    unit = "/".join([terms.get("currency", "usd"), *filter(None, [terms.get("denominator")])])
    if unit != "usd" and any(column in terms for column in PRICE_COLUMNS):
        terms["price_unit"] = unit


def _validate_collar(terms: Mapping[str, Any], is_three_way: bool) -> Iterator[tuple[str, str]]:
    columns = [column for column in ("sub_floor", "floor", "ceiling", "cap") if column in terms]
    if sorted(prices := [terms[column] for column in columns]) != prices:
        stated = ", ".join(f"{column}={terms[column]:g}" for column in columns)
        yield "floor", f"The collar's prices must rise in this order: {stated}."
    if is_three_way and "sub_floor" not in terms and "cap" not in terms:
        yield "sub_floor", "A three-way collar needs sub_floor (a producer's) or cap (a consumer's)."
    column, sign = ("sub_floor", "negative") if terms["quantity"] > 0 else ("cap", "positive")
    if column in terms and terms["quantity"]:
        yield "quantity", f"{column} is a sold option only if quantity is {sign}. A producer's is negative."
