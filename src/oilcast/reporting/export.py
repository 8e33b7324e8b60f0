"""Tables as CSV, JSON, Parquet and xlsx. Numbers stay numbers, and text never becomes a formula."""

import datetime as dt
import functools
import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oilcast.errors import OilcastError
from oilcast.runtime.files import write_atomic

SUFFIXES = (".csv", ".parquet", ".xlsx", ".json")
MAX_SHEET_ROWS = 1_048_575  # Excel's limit, less the header
FORMULA_PREFIX = re.compile(r"\s*[=+@-]|[\t\r]")
REQUIRES_QUOTES = re.compile(r'[,"\r\n]')


def validate_output_path(path: Path) -> None:
    """Call this before an expensive computation, so that a bad `--out` fails at once."""
    if path.is_dir():
        raise OilcastError(f"--out {path} is a directory; expected a file name.")
    if path.suffix.lower() not in SUFFIXES:
        raise OilcastError(f"--out {path} has an unknown suffix; expected one of {', '.join(SUFFIXES)}.")


def write_tables(path: Path, tables: Mapping[str, pd.DataFrame]) -> list[Path]:
    """Write the tables in the format of the suffix, and return the files' paths.

    A workbook has a sheet for each table. In other formats the first table goes to `path`, and each further
    one to `STEM-NAME.SUFFIX` in the same directory.
    """
    validate_output_path(path)
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        contents = {path: to_workbook(tables)}
    else:
        serialize = {".csv": to_csv, ".json": to_json, ".parquet": _to_parquet}[suffix]
        contents = {
            path.with_stem(f"{path.stem}-{to_file_stem(name)}") if index else path: serialize(table)
            for index, (name, table) in enumerate(tables.items())
        }
    for file, content in contents.items():
        write_atomic(file, content)
    return list(contents)


def to_file_stem(title: str) -> str:
    return "-".join(re.findall(r"\w+", title.lower()))[:80] or "table"


def to_csv(table: pd.DataFrame) -> bytes:
    """UTF-8 with every digit. Text that a spreadsheet would evaluate gets a leading apostrophe."""
    import pyarrow as pa
    from pyarrow import csv

    arrays, texts = [], [_escape_formula(str(name)) for name in table.columns]
    header = list(texts)
    for _, column in table.items():
        column = column.infer_objects()
        if column.dtype.kind in "iuf":
            arrays.append(pa.array(column))
            continue
        codes, values = pd.factorize(column)
        escaped = [_escape_formula(text) for text in _format_distinct_values(values)]
        arrays.append(pa.array(escaped, pa.string()).take(pa.array(codes, mask=codes < 0)))
        texts += escaped
    # pyarrow writes ten times as fast as pandas, but quotes either all text or none.
    quoting = "needed" if any(map(REQUIRES_QUOTES.search, texts)) else "none"
    buffer = io.BytesIO()
    options = csv.WriteOptions(quoting_style=quoting, quoting_header=quoting)
    csv.write_csv(pa.Table.from_arrays(arrays, header), buffer, options)
    return buffer.getvalue()


def to_json(table: pd.DataFrame) -> bytes:
    """A list of records, with ISO dates, and null for a missing value."""
    dates = {
        name: column.map(dict(zip(values, _format_distinct_values(values), strict=True)))
        for name, column in table.items()
        if _is_temporal(values := pd.Index(column.dropna().unique()))
    }
    return (table.assign(**dates).to_json(orient="records", double_precision=15) + "\n").encode()


def to_workbook(tables: Mapping[str, pd.DataFrame]) -> bytes:
    """A sheet for each table, with a frozen header, filters, and number and date formats."""
    import xlsxwriter

    for name, table in tables.items():
        if len(table) > MAX_SHEET_ROWS:
            raise OilcastError(
                f"Table '{name}' has {len(table):,} rows; an xlsx sheet holds {MAX_SHEET_ROWS:,}. "
                "Write a .parquet or .csv file."
            )
    buffer = io.BytesIO()
    options = {"in_memory": True, "nan_inf_to_errors": True, "remove_timezone": True}
    with xlsxwriter.Workbook(buffer, options) as workbook:
        # A fixed creation time makes the file a function of the tables alone.
        workbook.set_properties({"created": dt.datetime(2000, 1, 1)})
        for name, table in tables.items():
            _write_sheet(workbook, re.sub(r"[\[\]:*?/\\']", " ", name)[:31], table)
    return buffer.getvalue()


def _write_sheet(workbook: Any, name: str, table: pd.DataFrame) -> None:
    """Works on lists, since pandas' overhead for each column would exceed the cost of a report's cells."""
    sheet = workbook.add_worksheet(name)
    sheet.add_write_handler(str, lambda sheet, *arguments: sheet.write_string(*arguments))
    header_format = workbook.add_format({"bold": True, "bottom": 1, "bg_color": "#E8EEF2"})
    get_format = functools.cache(lambda number_format: workbook.add_format({"num_format": number_format}))
    columns = zip(table.columns, table.to_numpy(object).T, table.notna().to_numpy().T, strict=True)
    for column_index, (label, column, is_present) in enumerate(columns):
        values = column[is_present].tolist()
        method, number_format, width = _get_cell_format(values)
        write_cell, cell_format = getattr(sheet, method), get_format(number_format)
        sheet.set_column(column_index, column_index, min(max(width, len(str(label)) + 2), 60) + 2)
        sheet.write_string(0, column_index, str(label), header_format)
        if method == "write":
            values = [value if isinstance(value, int | float) else str(value) for value in values]
        for row_index, value in zip(np.flatnonzero(is_present).tolist(), values, strict=True):
            write_cell(row_index + 1, column_index, value, cell_format)
    sheet.freeze_panes(1, 0)
    if table.shape[1]:
        sheet.autofilter(0, 0, len(table), table.shape[1] - 1)


def _get_cell_format(values: list[Any]) -> tuple[str, str, int]:
    """The worksheet's method, Excel's number format and the width in characters. No value is missing."""
    match pd.api.types.infer_dtype(values):
        case "datetime" | "date":
            return "write_datetime", "yyyy-mm-dd", 10
        case "integer":
            magnitude = max(map(abs, values))
            return "write_number", "0" if magnitude < 10_000 else "#,##0", len(f"{magnitude:,}") + 1
        case "floating" | "mixed-integer-float":
            magnitude = max(map(abs, values))
            decimals = 0 if magnitude >= 10_000 else 2 if magnitude >= 10 else 4
            return "write_number", f"#,##{0:.{decimals}f}", len(f"{magnitude:,.{decimals}f}") + 1
    return "write", "General", max((len(str(value)) for value in values), default=8)


def _to_parquet(table: pd.DataFrame) -> bytes:
    return table.to_parquet(index=False)


def _is_temporal(values: pd.Index) -> bool:
    return values.inferred_type in ("datetime64", "datetime", "date", "period")


def _format_distinct_values(values: pd.Index) -> list[str]:
    if _is_temporal(values):
        return [str(value).removesuffix(" 00:00:00") for value in values]
    return [str(value) for value in values]


def _escape_formula(text: str) -> str:
    return f"'{text}" if FORMULA_PREFIX.match(text) else text
