"""A book as the rows of a positions file, which read back as the same book."""

import csv
import io
from collections.abc import Iterable
from dataclasses import MISSING, fields

from oilcast.risk.book.columns import COLUMNS
from oilcast.risk.book.position import Position

type Record = dict[str, str | float]

DEFAULTS = {field.name: field.default for field in fields(Position) if field.default is not MISSING}
BASIC_COLUMNS = ("name", "market", "instrument", "quantity", "unit", "start", "end", "strike")


def to_record(position: Position) -> Record:
    """`unit`, and each other column whose value is not the default."""
    record: Record = {}
    for column in COLUMNS:
        value = getattr(position, column)
        if value is not None and (column in BASIC_COLUMNS or value != DEFAULTS[column]):
            is_number = isinstance(value, int | float) and not isinstance(value, bool)
            record[column] = value if is_number else "yes" if value is True else str(value)
    return record


def format_positions(positions: Iterable[Position]) -> bytes:
    """CSV with the columns in use. Text that a spreadsheet would evaluate gets a leading apostrophe."""
    records = [to_record(position) for position in positions]
    used_columns = set(BASIC_COLUMNS).union(*records)
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, [name for name in COLUMNS if name in used_columns], lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _format_value(value) for name, value in record.items()} for record in records)
    return buffer.getvalue().encode()


def _format_value(value: str | float) -> str:
    if isinstance(value, str):
        return f"'{value}" if value.startswith(("=", "+", "-", "@")) else value
    return repr(float(value)).removesuffix(".0")
