"""Read a table of quotes."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from oilcast.data.parsing.named_tables import NamedTable, TableSource, read_named_table
from oilcast.data.parsing.values.cells import format_cell, split_words
from oilcast.errors import OilcastError, suggest_name
from oilcast.risk.book.fields import parse_market, parse_period, parse_price_unit
from oilcast.risk.book.position import BookError, RowError
from oilcast.risk.valuation.quotes import Quote

COLUMNS = ("market", "start", "end", "price", "volatility", "strike", "price_unit", "date", "notes")
NUMBER_COLUMNS = ("price", "volatility", "strike")
SYNONYMS = {"month": "start", "period": "start"} | dict.fromkeys(
    ["note", "remarks", "comment", "source"], "notes"
)
MAX_QUOTES, MAX_QUOTE_MONTHS = 50_000, 120
MIN_VOLATILITY, MAX_VOLATILITY = 0.01, 4


def read_quotes(source: TableSource, require_dates: bool = False) -> list[Quote]:
    """Raises a BookError with the errors of all rows."""
    label = str(source) if isinstance(source, Path | str) else "Quotes"
    try:
        table = read_named_table(source, lambda text: _normalize_header(text) in COLUMNS, 3)
        records = list(_iter_records(table))
    except OilcastError as error:
        raise BookError(label, [RowError(None, "", str(error))]) from None
    quotes: dict[tuple[object, ...], Quote] = {}
    errors, kinds = [], set()
    for row, record in zip(table.rows, records, strict=True):
        try:
            if require_dates and "date" not in record:
                raise OilcastError(
                    "date is empty. A quote in the data directory needs the date on which it was made."
                )
            for quote in _create_quotes(row, record):
                key = (quote.market, quote.start, quote.end, quote.date, quote.strike, quote.price is None)
                if quote.volatility and (*key[:4], "any" if quote.strike else "smile") in kinds:
                    raise OilcastError(
                        "its period has volatilities with and without a strike. Keep one kind."
                    )
                if quote.volatility:
                    kinds.add((*key[:4], "smile" if quote.strike else "any"))
                if (other := quotes.setdefault(key, quote))._replace(row=row) != quote:
                    raise OilcastError(f"it contradicts row {other.row}. Keep one, or give each a date.")
        except OilcastError as error:
            errors.append(RowError(row, "", f"Row {row}: {error}"))
    if errors:
        raise BookError(label, errors)
    return list(quotes.values())


def _normalize_header(text: str) -> str:
    name = "_".join(split_words(text))
    return SYNONYMS.get(name, name)


def _iter_records(table: NamedTable) -> Iterator[dict[str, Any]]:
    """Each row's filled cells by column."""
    if not 1 <= len(table.rows) <= MAX_QUOTES:
        raise OilcastError(f"There are {len(table.rows):,} quotes; expected 1 to {MAX_QUOTES:,}.")
    indices: dict[str, int] = {}
    for index in range(max(len(table.names), *map(len, table.rows.values()))):
        text = table.names[index] if index < len(table.names) else ""
        if not text and not any(map(format_cell, table.get_cells(index))):
            continue
        if (name := _normalize_header(text)) not in COLUMNS:
            raise OilcastError(f"Column {index + 1}, {text!r}, is unknown. {suggest_name(name, COLUMNS)}")
        if indices.setdefault(name, index) != index:
            raise OilcastError(f"There are two columns for {name}. Keep one.")
    if not ({"market", "start"} <= indices.keys() and {"price", "volatility"} & indices.keys()):
        raise OilcastError("Expected the columns market, start, and price or volatility.")
    columns = {name: table.get_cells(index) for name, index in indices.items()}
    number_names = [name for name in NUMBER_COLUMNS if name in indices]
    numbers = dict(
        zip(number_names, table.read_numbers(*map(indices.__getitem__, number_names)).T, strict=True)
    )
    if "volatility" in numbers:
        is_percent = ["%" in str(cell) for cell in columns["volatility"]]
        numbers["volatility"] = numbers["volatility"] / np.where(is_percent, 100, 1)
    columns |= {name: ["" if np.isnan(x) else x for x in values.tolist()] for name, values in numbers.items()}
    if any(map(format_cell, columns.get("date", ()))):
        columns["date"] = ["" if np.isnat(day) else day for day in table.read_dates(indices["date"])[:, 0]]
    for cells in zip(*columns.values(), strict=True):
        yield {name: cell for name, cell in zip(columns, cells, strict=True) if str(cell).strip()}


def _create_quotes(row: int, record: dict[str, Any]) -> Iterator[Quote]:
    def parse_cell[Value](name: str, parse_value: Callable[[Any], Value]) -> Value:
        if name not in record:
            raise OilcastError(f"{name} is empty.")
        try:
            return parse_value(record[name])
        except OilcastError as error:
            raise OilcastError(f"{name}={format_cell(record[name])[:50]!r} {error}") from None

    market, start = parse_cell("market", parse_market), parse_cell("start", parse_period)[0]
    end = parse_cell("end" if "end" in record else "start", parse_period)[1]
    unit = parse_cell("price_unit", parse_price_unit) if "price_unit" in record else {}
    price, volatility = record.get("price"), record.get("volatility")
    if not 0 <= (end - start).astype(int) < MAX_QUOTE_MONTHS:
        raise OilcastError(f"{start} to {end} is out of range; expected 1 to {MAX_QUOTE_MONTHS} months.")
    if unit.get("currency", "usd") != "usd":
        raise OilcastError(f"price_unit={record['price_unit']!r} is not in dollars. Convert the quote.")
    if volatility is None and (price is None or "strike" in record):
        raise OilcastError("expected a forward price without a strike, or a volatility.")
    if volatility is not None and not MIN_VOLATILITY <= volatility <= MAX_VOLATILITY:
        raise OilcastError(
            f"volatility={volatility:g} is out of range; expected a fraction from {MIN_VOLATILITY} to "
            f"{MAX_VOLATILITY}, or a percentage such as 32%."
        )
    if volatility is not None and price is not None and "strike" in record:
        raise OilcastError("price is a forward price, not an option's premium. Give it in a row of its own.")
    price_unit = f"usd/{unit['denominator']}" if "denominator" in unit else None
    quote = Quote(market, start, end, price_unit=price_unit, date=record.get("date"), row=row)
    if price is not None:
        yield quote._replace(price=price)
    if volatility is not None:
        yield quote._replace(volatility=volatility, strike=record.get("strike"))
