"""Tables as CSV, JSON, Parquet and xlsx. Numbers stay numbers, and text never becomes a formula."""

import datetime as dt
import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pydantic_core

from oilcast.errors import OilcastError
from oilcast.notes import Note
from oilcast.runtime.files import write_atomic

SUFFIXES = (".csv", ".parquet", ".xlsx", ".json")
MAX_SHEET_ROWS = 1_048_575  # Excel's limit, less the header
MAX_COLUMN_PIXELS = 450
NUMBER_FORMAT = "[>=10000]#,##0;[<=-10000]-#,##0;#,##0.00##"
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
        serialize = {
            ".csv": to_csv,
            ".json": to_json,
            ".parquet": lambda table: table.to_parquet(index=False),
        }[suffix]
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
        column = column.infer_objects() if column.dtype == object else column
        if column.dtype.kind in "iuf":
            arrays.append(pa.array(column))
            continue
        codes, values = column.array.factorize()
        escaped = [_escape_formula(_format_value(value)) for value in values]
        arrays.append(pa.array(escaped, pa.string()).take(pa.array(codes, mask=codes < 0)))
        texts += escaped
    # pyarrow writes ten times as fast as pandas, but quotes either all text or none.
    quoting = "needed" if any(map(REQUIRES_QUOTES.search, texts)) else "none"
    buffer = io.BytesIO()
    options = csv.WriteOptions(quoting_style=quoting, quoting_header=quoting)
    csv.write_csv(pa.Table.from_arrays(arrays, header), buffer, options)
    return buffer.getvalue()


def to_json(value: object) -> bytes:
    """A DataFrame, at any depth, becomes a list of rows with ISO dates, every digit and null for NaN."""
    return pydantic_core.to_json(value, inf_nan_mode="null", fallback=_to_builtin)


def _to_builtin(value: Any) -> object:
    if not isinstance(value, pd.DataFrame):
        return value.item() if isinstance(value, np.generic) else str(value)
    # One conversion for the whole table: pandas' own writers take a millisecond for 100 quantile columns.
    rows = _to_cells(value)
    for index, dtype in enumerate(value.dtypes):
        if dtype.kind == "M" or dtype == np.object_:
            rows[:, index] = [
                _format_value(cell) if isinstance(cell, dt.datetime) else cell for cell in rows[:, index]
            ]
    names = value.columns.tolist()
    return [dict(zip(names, row, strict=True)) for row in rows.tolist()]


def to_workbook(tables: Mapping[str, pd.DataFrame]) -> bytes:
    """A sheet for each table, with a frozen header, filters, and number and date formats."""
    import xlsxwriter

    for name, table in tables.items():
        if len(table) > MAX_SHEET_ROWS:
            raise OilcastError(
                f"Table '{name}' has {len(table):,} rows; an xlsx sheet holds {MAX_SHEET_ROWS:,}. "
                "Write a .parquet or .csv file."
            )
    options = {"in_memory": True, "nan_inf_to_errors": True, "remove_timezone": True}
    with xlsxwriter.Workbook(
        buffer := io.BytesIO(), options | {"default_date_format": "yyyy-mm-dd"}
    ) as workbook:
        # A fixed creation time makes the file a function of the tables alone.
        workbook.set_properties({"created": dt.datetime(2000, 1, 1)})
        header = workbook.add_format({"bold": True, "bottom": 1, "bg_color": "#E8EEF2"})
        number = workbook.add_format({"num_format": NUMBER_FORMAT})
        for name, table in tables.items():
            sheet = workbook.add_worksheet(re.sub(r"[\[\]:*?/\\']", " ", name)[:31])
            for text_type in (str, Note, pd.Period):  # never a formula or a link
                sheet.add_write_handler(text_type, _write_text)
            sheet.write_row(0, 0, list(map(str, table.columns)), header)
            for index, values in enumerate(_to_cells(table).T.tolist()):
                is_float = any(isinstance(value, float) for value in values)
                sheet.write_column(1, index, values, number if is_float else None)
            sheet.freeze_panes(1, 0)
            sheet.autofilter(0, 0, len(table), max(table.shape[1] - 1, 0))
            sheet.autofit(MAX_COLUMN_PIXELS)
    return buffer.getvalue()


def _to_cells(table: pd.DataFrame) -> np.ndarray:
    return table.to_numpy(object, copy=True, na_value=None)  # ty: ignore[invalid-argument-type]


def _write_text(sheet: Any, row: int, column: int, value: object, *cell_format: object) -> int:
    return sheet.write_string(row, column, str(value), *cell_format)


def _format_value(value: object) -> str:
    return str(value).removesuffix(" 00:00:00") if isinstance(value, dt.datetime) else str(value)


def _escape_formula(text: str) -> str:
    return f"'{text}" if FORMULA_PREFIX.match(text) else text
