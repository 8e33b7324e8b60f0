"""Read a positions file, however a spreadsheet saved it."""

import calendar
import datetime as dt
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oilcast.data.parsing.cells import (
    Row,
    Sheet,
    format_cell,
    get_cell,
    list_filled_indices,
    normalize_text,
    quote_cell,
    strip_text_marker,
)
from oilcast.data.parsing.contracts import parse_contracts
from oilcast.data.parsing.dates import PART_INDICES, QUARTER, Month, parse_date
from oilcast.data.parsing.formats import read_bytes
from oilcast.data.parsing.numbers import GRAMMARS, is_missing, parse_number
from oilcast.data.parsing.sheets import read_sheets
from oilcast.errors import OilcastError, suggest_name
from oilcast.markets.units import QUANTITY_UNITS
from oilcast.risk.book.position import INSTRUMENTS, OPTIONS, TOTAL_NAME, Book, Position

type PositionsSource = Book | Path | str | bytes | pd.DataFrame | Sequence[Mapping[str, Any]]

MAX_POSITIONS = 20_000
MAX_HEADER_ROW = 50
MAX_QUANTITY = 1e13
VOLATILITY_RANGE = (0.01, 4.0)
REQUIRED_COLUMNS = ("name", "market", "instrument", "quantity")
COLUMNS = (*REQUIRED_COLUMNS, "unit", "start", "end", "strike", "volatility", "premium")
NUMBER_COLUMNS = ("quantity", "strike", "volatility", "premium")
COLUMN_ALIASES = {"qty": "quantity", "units": "unit", "uom": "unit", "vol": "volatility"}
# Ignoring such a column would silently reverse or rescale positions.
SIGN_COLUMNS = re.compile(r"side|direction|buy.?sell|b/s|long.?short|l/s|lots|contracts|multiplier")
HEADER_PATTERN = re.compile(r"(?P<label>.*?)[ _]*(?:[(\[](?P<qualifier>.*)[)\]])?[:*]?")
UNIT_ALIASES = {"barrel": "bbl", "gallon": "gal", "usg": "gal", "tonne": "t", "mt": "t", "metric ton": "t"}
APPLICABLE_COLUMNS = {
    "spot": (),
    "future": ("start", "end", "strike"),
    "physical": ("start", "end"),
    "swap": ("start", "end", "strike"),
    **dict.fromkeys(OPTIONS, ("start", "end", "strike", "volatility", "premium")),
}


@dataclass(frozen=True)
class _Header:
    row_index: int
    column_indices: dict[str, int]
    qualifiers: dict[str, str]  # the text in brackets, as in "quantity (gal)"


def read_positions(source: PositionsSource) -> Book:
    """The book in a CSV or xlsx file, its content, a DataFrame or a list of records."""
    if isinstance(source, Book):
        return source
    label = str(source) if isinstance(source, Path | str) else "Positions"
    try:
        sheet, header = _find_table(_load_sheets(source))
        return Book(tuple(_read_rows(sheet, header)))
    except OilcastError as error:
        raise OilcastError(f"{label}: {error}") from None


def _load_sheets(source: PositionsSource) -> list[Sheet]:
    if isinstance(source, Path | str | bytes):
        return read_sheets(source if isinstance(source, bytes) else read_bytes(Path(source)))
    if not isinstance(source, pd.DataFrame | Sequence):
        raise OilcastError(f"Expected a path, a DataFrame or a list of records, not {type(source).__name__}.")
    _validate_row_count(len(source))
    frame = pd.DataFrame(source)
    frame = frame.reset_index() if frame.index.name == "name" and "name" not in frame else frame
    rows = frame.astype(object).where(frame.notna(), "").to_numpy().tolist()
    return [Sheet([list(frame.columns), *rows], row_numbers=range(len(frame) + 1))]


def _validate_row_count(row_count: int) -> None:
    if not 1 <= row_count <= MAX_POSITIONS:
        raise OilcastError(f"There are {row_count:,} positions; expected 1 to {MAX_POSITIONS:,}.")


def _split_label(cell: Any) -> tuple[str, str]:
    match = HEADER_PATTERN.fullmatch(normalize_text(str(cell)[:100]))
    assert match is not None
    label = re.sub(r"[ _](month|date|price)$", "", match["label"])
    return COLUMN_ALIASES.get(label, label), match["qualifier"] or ""


def _find_table(sheets: list[Sheet]) -> tuple[Sheet, _Header]:
    tables = []
    for sheet in sheets:
        for row_index, row in enumerate(sheet.rows[:MAX_HEADER_ROW]):
            labels = [_split_label(cell) for cell in row[:200]]
            if len({label for label, _ in labels} & set(REQUIRED_COLUMNS)) >= len(REQUIRED_COLUMNS) - 1:
                tables.append((sheet, _read_header(row_index, labels)))
                break
    if not tables:
        raise OilcastError(f"There is no header row with the columns {', '.join(REQUIRED_COLUMNS)}.")
    if len(tables) > 1:
        names = ", ".join(repr(sheet.name) for sheet, _ in tables)
        raise OilcastError(f"The sheets {names} each hold positions. Keep one, or hide the others.")
    return tables[0]


def _read_header(row_index: int, labels: list[tuple[str, str]]) -> _Header:
    names = [label for label, _ in labels]
    absent_columns = [column for column in COLUMNS if column not in names]
    for name in names:
        if name in COLUMNS and names.count(name) > 1:
            raise OilcastError(f"The column {name!r} appears twice. Remove one.")
        if SIGN_COLUMNS.fullmatch(name):
            raise OilcastError(
                f"The column {name!r} is not supported. Remove it, and give each quantity in its unit, "
                "negative if short."
            )
        if name not in COLUMNS and (matches := get_close_matches(name, absent_columns, 1, 0.8)):
            raise OilcastError(f"The column {name!r} is unknown. Did you mean {matches[0]!r}?")
    if missing_columns := [column for column in REQUIRED_COLUMNS if column in absent_columns]:
        raise OilcastError(f"The column {missing_columns[0]!r} is missing.")
    column_indices = {name: index for index, name in enumerate(names) if name in COLUMNS}
    return _Header(
        row_index, column_indices, {name: labels[index][1] for name, index in column_indices.items()}
    )


def _read_rows(sheet: Sheet, header: _Header) -> list[Position]:
    header_row = sheet.rows[header.row_index]
    rows = {
        sheet.get_row_number(row_index): row
        for row_index, row in enumerate(sheet.rows)
        if row_index > header.row_index and row != header_row and _is_position(row, header)
    }
    _validate_row_count(len(rows))
    records = {}
    for number, row in rows.items():
        if sheet.separator and list_filled_indices(row)[-1] >= len(header_row):
            raise OilcastError(
                f"Row {number} has more cells than the header. Quote any text or number that contains "
                f"{sheet.separator!r}."
            )
        cells = {column: get_cell(row, index) for column, index in header.column_indices.items()}
        cells = {column: cell.strip() if isinstance(cell, str) else cell for column, cell in cells.items()}
        # An error value such as #N/A or #REF! is a fault to report, not an empty cell.
        records[number] = {
            column: cell
            for column, cell in cells.items()
            if cell != "" and (column == "name" or str(cell).startswith("#") or not is_missing(cell))
        }
    mark = _infer_decimal_mark(records, sheet.separator)
    positions = []
    for number, record in records.items():
        try:
            positions.append(_create_position(number, record, mark, header))
        except OilcastError as error:
            name = f" ({quote_cell(format_cell(record['name']))})" if "name" in record else ""
            raise OilcastError(f"Row {number}{name}: {error}") from None
    return positions


def _is_position(row: Row, header: _Header) -> bool:
    """False for an empty row, a total, and a heading or comment in a single cell."""
    filled_indices = list_filled_indices(row)
    if not filled_indices:
        return False
    if header.column_indices["instrument"] in filled_indices and len(filled_indices) > 1:
        return True
    first_text = normalize_text(str(row[filled_indices[0]]))
    if re.match(r"(grand |sub-?)?total\b|sum\b|#", first_text):
        return False
    # A row that was saved into one cell is a broken position, not a comment.
    is_unsplit = any(instrument in re.split(r"\s*[,;\t|]\s*", first_text)[1:] for instrument in INSTRUMENTS)
    return len(filled_indices) > 1 or is_unsplit


def _infer_decimal_mark(records: Mapping[int, Mapping[str, Any]], separator: str) -> str:
    """The one mark that reads every number in the file."""
    cells = {
        record[column]: (number, column)
        for number, record in reversed(list(records.items()))
        for column in NUMBER_COLUMNS
        if isinstance(record.get(column), str)
    }
    values = {cell: {mark: parse_number(cell, mark) for mark in GRAMMARS} for cell in cells}
    evidence = {
        marks[0]: cell
        for cell, by_mark in values.items()
        if len(marks := [mark for mark, value in by_mark.items() if value is not None]) == 1
    }

    def describe_cell(cell: str) -> str:
        return f"row {cells[cell][0]} has {cells[cell][1]}={quote_cell(cell)}"

    if len(evidence) > 1:
        raise OilcastError(
            f"The numbers mix decimal marks: {' and '.join(map(describe_cell, evidence.values()))}. Use one."
        )
    if evidence:
        return next(iter(evidence))
    for cell, by_mark in values.items():
        # A comma-separated file comes from a locale with a decimal point. Other files may not.
        if by_mark["point"] != by_mark["comma"] and separator not in ("", ","):
            raise OilcastError(
                f"The decimal mark is ambiguous: {describe_cell(cell)}, which could be {by_mark['point']:g} "
                f"or {by_mark['comma']:g}. Save the file as xlsx, or without thousands separators."
            )
    return "point"


def _create_position(row: int, record: Mapping[str, Any], mark: str, header: _Header) -> Position:
    for column in REQUIRED_COLUMNS:
        if column not in record:
            raise OilcastError(f"{column} is empty.")
    name = strip_text_marker(format_cell(record["name"]))
    if name.lower() == TOTAL_NAME:
        raise OilcastError(f"name={name!r} is reserved for the book's total. Rename the position.")
    instrument = normalize_text(str(record["instrument"])).removesuffix("s")
    if instrument not in INSTRUMENTS:
        suggestion = suggest_name(instrument, INSTRUMENTS)
        raise OilcastError(f"instrument={quote_cell(record['instrument'])} is unknown. {suggestion}")
    numbers = {
        column: _parse_amount(column, record[column], mark) for column in NUMBER_COLUMNS if column in record
    }
    for column in COLUMNS[5:]:
        if column in record and column not in APPLICABLE_COLUMNS[instrument] and numbers.get(column) != 0:
            raise OilcastError(
                f"{column}={quote_cell(record[column])} does not apply to instrument={instrument}. "
                "Leave it empty."
            )
    for column in {"spot": (), "future": ("start",), "physical": ("start",)}.get(
        instrument, ("start", "strike")
    ):
        if column not in record:
            raise OilcastError(f"{column} is empty; instrument={instrument} needs it.")
    start = end = None
    if "start" in record:
        start, end = (
            _parse_month("start", record["start"]),
            _parse_month("end", record.get("end", record["start"])),
        )
        if end < start:
            raise OilcastError(f"end={end} is before start={start}.")
        if instrument == "future" and end != start:
            raise OilcastError(
                f"end={end} differs from start={start}. Give each futures contract its own row."
            )
    volatility = numbers.get("volatility") if instrument in OPTIONS else None
    if volatility is not None:
        is_percent = "%" in str(record["volatility"]) or (
            header.qualifiers["volatility"] == "%" and volatility > 1
        )
        volatility /= 100 if is_percent else 1
        if not VOLATILITY_RANGE[0] <= volatility <= VOLATILITY_RANGE[1]:
            raise OilcastError(
                f"volatility={quote_cell(record['volatility'])} is out of range; expected a fraction from "
                f"{VOLATILITY_RANGE[0]:g} to {VOLATILITY_RANGE[1]:g}, or a percentage such as 32%."
            )
    if numbers.get("premium", 0) < 0:
        raise OilcastError(
            f"premium={numbers['premium']:g} is negative. The quantity's sign says who pays it."
        )
    return Position(
        row=row,
        name=name,
        market=normalize_text(str(record["market"])).replace(" ", "_"),
        instrument=instrument,
        quantity=numbers["quantity"],
        unit=_parse_unit(record.get("unit"), header.qualifiers["quantity"]),
        start=start,
        end=end,
        # A spreadsheet's 0 for an empty cell must not become a future's entry price.
        strike=numbers.get("strike") if instrument in ("swap", *OPTIONS) else numbers.get("strike") or None,
        volatility=volatility,
        premium=numbers.get("premium", 0.0),
    )


def _parse_amount(column: str, cell: Any, mark: str) -> float:
    value = parse_number(cell, mark)
    if value is None or abs(value) > MAX_QUANTITY or (column != "volatility" and "%" in str(cell)):
        raise OilcastError(f"{column}={quote_cell(cell)} is not a valid number.")
    if column in ("strike", "premium") and re.search(r"[€£¥₹]|eur|gbp|jpy|cny|cad|chf", str(cell), re.I):
        raise OilcastError(f"{column}={quote_cell(cell)} is not in US dollars. Convert it.")
    return value


def _parse_unit(cell: Any, qualifier: str) -> str:
    """From the unit column, or from the quantity column's header."""
    units = set()
    for text in filter(None, (cell, re.sub(r"[ /]*(per )?month(ly)?$", "", qualifier))):
        unit = normalize_text(str(text)).removesuffix("s")
        if (unit := UNIT_ALIASES.get(unit, unit)) not in QUANTITY_UNITS:
            raise OilcastError(
                f"unit={quote_cell(text)} is unknown; expected one of {', '.join(QUANTITY_UNITS)}."
            )
        units.add(unit)
    if len(units) > 1:
        raise OilcastError(f"unit={quote_cell(cell)} contradicts the header's {qualifier!r}. Remove one.")
    return units.pop() if units else "bbl"


def _parse_month(column: str, cell: Any) -> np.datetime64:
    """A month, or its first or last day: a spreadsheet turns 2026-06 into 01/06/2026 or 6/1/2026."""
    text = format_cell(cell)
    parsed = parse_date(cell, allow_numeric=True)
    dates = [parsed]
    if isinstance(parsed, tuple):
        dates = [_order_date_parts(parsed, indices) for indices in PART_INDICES.values()]
    elif parsed is None and (contract := parse_contracts([text]).get(text)) and len(contract.year) > 1:
        dates = [parse_date(f"20{contract.year[-2:]}-{contract.month}")]
    months = {
        np.datetime64(date, "M") for date in dates if isinstance(date, dt.date) and _is_month_boundary(date)
    }
    if len(months) != 1 or QUARTER.fullmatch(normalize_text(text)):
        raise OilcastError(f"{column}={quote_cell(cell)} is not a month; expected the form YYYY-MM.")
    return months.pop()


def _order_date_parts(parts: tuple[str, str, str], indices: tuple[int, ...]) -> dt.date | None:
    year, month, day = (int(parts[index]) for index in indices)
    year += 2000 if year < 100 else 0
    try:
        # A two-digit number below 13 is a day or a month: no position dates from those years.
        return dt.date(year, month, day) if year > 2012 or len(parts[indices[0]]) == 4 else None
    except ValueError:
        return None


def _is_month_boundary(date: dt.date) -> bool:
    return isinstance(date, Month) or date.day in (1, calendar.monthrange(date.year, date.month)[1])
