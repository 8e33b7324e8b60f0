"""Read a positions file, however a spreadsheet saved it."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sized
from functools import lru_cache
from pathlib import Path
from typing import Any

from oilcast.data.parsing.named_tables import NamedTable, TableSource, read_named_table
from oilcast.data.parsing.values.cells import (
    Row,
    Sheet,
    format_cell,
    list_filled_indices,
    normalize_text,
    quote_cell,
)
from oilcast.data.parsing.values.numbers import GRAMMARS, is_missing, parse_number
from oilcast.errors import OilcastError, suggest_name
from oilcast.notes import Note
from oilcast.risk.book.columns import (
    IGNORE,
    ColumnMap,
    find_column,
    normalize_header,
    parse_column_map,
    propose_column,
    read_header,
)
from oilcast.risk.book.fields import find_choice, infer_date_orders
from oilcast.risk.book.position import INSTRUMENTS, Book, BookError, Position, RowError, SourceTable
from oilcast.risk.book.rows import NUMBER_COLUMNS, RowReader, strip_denominator

type PositionsSource = Book | TableSource
type Records = dict[int, dict[str, Any]]  # by row number, the filled cells by column

MAX_POSITIONS = 20_000
MAX_COLUMNS = 200
MAX_LISTED_TEXTS = 8
TEXT_COLUMNS = ("name", "id", "counterparty", "book")


def read_positions(
    source: PositionsSource, columns: ColumnMap | None = None, default_columns: ColumnMap | None = None
) -> Book:
    """The book in a CSV or xlsx file, its content, a DataFrame or a list of records.

    `columns` maps headers of this file, and `default_columns` those of any file. Raises a BookError.
    """
    if isinstance(source, Book):
        return source
    is_path = isinstance(source, Path | str)
    label = str(source) if is_path else "Positions"
    mapping = parse_column_map(columns)
    all_mapping = parse_column_map(default_columns) | mapping
    try:
        if not isinstance(source, Path | str | bytes) and isinstance(source, Sized):
            _validate_row_count(len(source))
        table = read_named_table(source, lambda text: _score_header(text, all_mapping), min_score=3)
        positions, notes = _read_table(label, table, all_mapping, mapping)
    except BookError:
        raise
    except OilcastError as error:
        raise BookError(label, [RowError(None, "", str(error))]) from None
    return Book(tuple(positions), Path(label).name if is_path else "", tuple(notes))


def _validate_row_count(row_count: int) -> None:
    if not 1 <= row_count <= MAX_POSITIONS:
        raise OilcastError(f"There are {row_count:,} positions; expected 1 to {MAX_POSITIONS:,}.")


@lru_cache(maxsize=4096)
def _score_unknown_header(text: str) -> float:
    return 0.1 if re.search("[a-z]", text, re.I) and propose_column(text) != IGNORE else 0


def _score_header(text: str, mapping: Mapping[str, str]) -> float:
    return 1 if find_column(text, mapping) else _score_unknown_header(text)


def _read_table(
    label: str, table: NamedTable, mapping: Mapping[str, str], required_mapping: Mapping[str, str]
) -> tuple[list[Position], list[Note]]:
    sheet, header_index, texts = table.sheet, table.header_index, list(table.names)
    if len(list(filter(None, texts))) < 3:
        raise OilcastError("There is no header row with the columns name, market, instrument and quantity.")
    rows, skipped_rows, errors = _split_rows(sheet, header_index)
    wide_rows = (row for row in rows.values() if len(row) > len(texts))
    column_count = max([len(texts), *(list_filled_indices(row)[-1] + 1 for row in wide_rows)])
    if column_count > MAX_COLUMNS:
        raise OilcastError(f"There are {column_count:,} columns; expected at most {MAX_COLUMNS}.")
    texts += [""] * (column_count - len(texts))
    columns = [_collect_cells(rows, index) for index in range(column_count)]
    header = read_header(texts, [list(cells.values()) for cells in columns], mapping)
    errors[:0] = header.errors
    for name in required_mapping:
        if not any(
            find_column(text or f"column {index + 1}", {name: name}) == name
            for index, text in enumerate(texts)
        ):
            hint = suggest_name(name, map(normalize_header, filter(None, texts)))
            errors.insert(0, RowError(None, name, f"The mapping names {name!r}, which is no header. {hint}"))

    def create_error() -> BookError:
        error = BookError(label, sorted(errors, key=lambda error: error.row or 0), header.proposals)
        text_rows = {number: list(map(format_cell, row)) for number, row in table.rows.items()}
        error.table = SourceTable(texts, text_rows, header.column_indices, sheet.separator)
        return error

    if header.missing_columns:
        raise create_error()
    records: Records = {number: {} for number in rows}
    for column, index in header.column_indices.items():
        missing_cells = _find_missing_cells(column, columns[index].values())
        for number, cell in columns[index].items():
            if cell not in missing_cells:
                records[number][column] = cell
    cancelled = [
        number
        for number, record in records.items()
        if "status" in record and find_choice("status", record["status"]) == "cancelled"
    ]
    for number in cancelled:
        del records[number]
    if (mark := _infer_decimal_mark(records, sheet.separator, errors)) is None:
        raise create_error()
    date_orders = infer_date_orders({record.get("trade_date", "") for record in records.values()})
    reader, positions = RowReader(header, mark, date_orders), []
    for number, record in records.items():
        if isinstance(result := reader.read_row(number, record), Position):
            positions.append(result)
        else:
            errors += result
    if errors:
        raise create_error()
    if not positions:
        raise OilcastError("Every position has a status such as cancelled or closed.")
    ignored = {
        "columns": ("Ignored columns", [repr(text) for text in header.ignored]),
        "rows": ("Ignored titles, headings and totals", skipped_rows),
        "status": ("Rows left out by their status", list(map(str, cancelled))),
        "sheets": ("Ignored sheets", list(map(repr, table.ignored_sheets))),
    }
    return positions, [
        Note(f"ignored_{code}", "", "info", f"{title}: {_format_list(items)}.")
        for code, (title, items) in ignored.items()
        if items
    ]


def _format_list(items: list[str]) -> str:
    omitted_count = len(items) - MAX_LISTED_TEXTS
    return ", ".join(items[:MAX_LISTED_TEXTS]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")


def _split_rows(sheet: Sheet, header_index: int) -> tuple[dict[int, Row], list[str], list[RowError]]:
    """The positions' rows by number, a description of each other row, and the rows that are too wide."""
    header_row = sheet.rows[header_index]
    rows, skipped_rows, errors = {}, [], []
    for row_index, row in enumerate(sheet.rows):
        if row == header_row or not (filled_indices := list_filled_indices(row)):
            continue
        number = sheet.get_row_number(row_index)
        if row_index < header_index or not _is_position([row[index] for index in filled_indices]):
            skipped_rows.append(f"row {number} ({quote_cell(row[filled_indices[0]])})")
        elif sheet.separator and filled_indices[-1] >= len(header_row):
            cause = f"Quote any text or number that contains {sheet.separator!r}."
            errors.append(RowError(number, "", f"Row {number} has more cells than the header. {cause}"))
        else:
            rows[number] = row
    if errors and not rows:
        raise OilcastError(errors[0].message)
    _validate_row_count(len(rows))
    return rows, skipped_rows, errors


def _is_position(cells: Row) -> bool:
    """False for a total, and for a heading or comment in a single cell."""
    first_text = normalize_text(str(cells[0]))
    if len(cells) == 1:
        # A row that was saved into one cell is a broken position, not a comment.
        return not first_text.startswith("#") and not set(
            re.split(r"\s*[,;\t|]\s*", first_text)[1:]
        ).isdisjoint(INSTRUMENTS)
    if not re.match(r"(grand |sub-?)?total\b|sum\b|#", first_text):
        return True
    return any(find_choice("instrument", format_cell(cell).rpartition(" ")[2]) for cell in cells[1:])


def _collect_cells(rows: Mapping[int, Row], index: int) -> dict[int, Any]:
    """A column's filled cells by row number. They are hashable, so that each distinct one is parsed once."""
    cells = {}
    for number, row in rows.items():
        if index < len(row) and (text := str(cell := row[index]).strip()):
            cells[number] = text if isinstance(cell, str) or not isinstance(cell, Hashable) else cell
    return cells


def _find_missing_cells(column: str, cells: Iterable[Any]) -> set[Any]:
    """Markers such as n/a. An error value such as #N/A is a fault to report, and a status can be "closed"."""
    if column in (*TEXT_COLUMNS, "status"):
        return set()
    return {cell for cell in set(cells) if is_missing(cell) and not str(cell).startswith("#")}


def _infer_decimal_mark(records: Records, separator: str, errors: list[RowError]) -> str | None:
    """The one mark that reads every number in the file. If there is none, the cause is added to `errors`."""
    cells = {
        record[column]: (number, column)
        for number, record in reversed(records.items())
        for column in NUMBER_COLUMNS
        if column in record and isinstance(record[column], str)
    }
    values = {
        cell: {mark: parse_number(strip_denominator(cell), mark) for mark in GRAMMARS} for cell in cells
    }
    evidence = {
        marks[0]: cell
        for cell, by_mark in values.items()
        if len(marks := [mark for mark, value in by_mark.items() if value is not None]) == 1
    }

    def describe_cell(cell: str) -> str:
        return f"row {cells[cell][0]} has {cells[cell][1]}={quote_cell(cell)}"

    if len(evidence) > 1:
        examples = " and ".join(map(describe_cell, evidence.values()))
        errors.append(RowError(None, "", f"The numbers mix decimal marks: {examples}. Use one."))
        return None
    if evidence:
        return next(iter(evidence))
    for cell, by_mark in values.items():
        # A comma-separated file comes from a locale with a decimal point. Other files may not.
        if by_mark["point"] != by_mark["comma"] and separator not in ("", ","):
            message = (
                f"The decimal mark is ambiguous: {describe_cell(cell)}, which could be {by_mark['point']:g} "
                f"or {by_mark['comma']:g}. Save the file as xlsx, or without thousands separators."
            )
            errors.append(RowError(*cells[cell], message))
            return None
    return "point"
