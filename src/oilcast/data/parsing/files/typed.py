"""The vectorized path for clean files: one header row, a date in the first column and typed values.

Each function returns None for any other file, including every file that the general path would reject.
"""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from oilcast.data.parsing.files import formats
from oilcast.data.parsing.files.delimited import check_line_length
from oilcast.data.parsing.files.sheets import Content, read_parquet_table, translate_errors
from oilcast.data.parsing.values.cells import Sheet, sample_rows
from oilcast.data.parsing.values.dates import MAX_YEAR, MIN_YEAR
from oilcast.data.parsing.values.numbers import has_thousands_point

CLEAN_CSV_START = re.compile(rb"[A-Za-z][ -~]*\r?\n\d{4}-\d\d-\d\d,")


def read_typed_sheet(content: Content) -> Sheet | None:
    if isinstance(content, pd.DataFrame):
        if content.columns.nlevels > 1 or any(map(pd.api.types.is_object_dtype, content.dtypes)):
            return None
        try:
            arrays = [pa.chunked_array([pa.array(column)]) for _, column in content.items()]
        except pa.ArrowException:
            return None
        sheet = _convert_table(pa.table(arrays, names=list(map(str, content.columns))))
        return replace(sheet, row_numbers=range(len(content) + 1)) if sheet else None
    if formats.detect_suffix(content) == ".parquet":
        with translate_errors(".parquet"):
            return _convert_table(read_parquet_table(content))
    table = _read_clean_csv(content)
    sheet = None if table is None else _convert_table(table)
    numbers = [column for column in sheet.columns or () if column.dtype.kind == "f"] if sheet else []
    return None if any(has_thousands_point(n, np.abs(n - n.round()) > 0) for n in numbers) else sheet


def _read_clean_csv(content: bytes) -> pa.Table | None:
    """An unquoted ASCII file with ISO dates."""
    if not CLEAN_CSV_START.match(content, 0, formats.MAX_LINE_BYTES) or not content.isascii():
        return None
    if any(text in content for text in (b'"', b"0x", b"0X")):  # Arrow would parse hexadecimal integers
        return None
    from pyarrow import csv

    check_line_length(content)
    formats.check_shape(content.count(b"\n"), content.count(b",", 0, content.find(b"\n")) + 1)
    try:
        return csv.read_csv(
            pa.BufferReader(content),
            csv.ReadOptions(use_threads=False, block_size=len(content) + 1),
            csv.ParseOptions(ignore_empty_lines=False),
            csv.ConvertOptions(null_values=["", ".", "NA"], true_values=[], false_values=[]),
        )
    except pa.ArrowException:
        return None


def _convert_table(table: pa.Table) -> Sheet | None:
    columns = [column for array in table.columns if (column := _convert_column(array)) is not None]
    if not table.num_rows or len(columns) < table.num_columns:
        return None
    indices = sample_rows(range(table.num_rows), 6)
    sample = zip(*(column[indices].tolist() for column in columns), strict=True)
    rows = [["" if cell is None or cell != cell else cell for cell in row] for row in sample]
    return Sheet([table.column_names, *rows], columns=columns)


def _convert_column(column: pa.ChunkedArray) -> np.ndarray | None:
    """Floats, datetime64[D] or text."""
    types, kind = pa.types, column.type
    if types.is_null(kind):
        return np.full(len(column), np.nan)
    if types.is_integer(kind) or types.is_floating(kind):
        numbers = column.to_numpy().astype(float, copy=False)
        return None if np.isinf(numbers).any() else numbers
    if types.is_date(kind) or (types.is_timestamp(kind) and kind.tz is None):
        times = column.to_numpy()
        dates = times.astype("datetime64[D]", copy=False)
        min_date, max_date = np.array([f"{MIN_YEAR}-01-01", f"{MAX_YEAR}-12-31"], "datetime64[D]")
        return None if ((dates < min_date) | (dates > max_date) | (dates < times)).any() else dates
    if types.is_string(kind) or types.is_large_string(kind) or types.is_dictionary(kind):
        # Encoding creates one Python string for each distinct text, not for each row.
        encoded = column.combine_chunks().dictionary_encode()
        texts = np.array([*encoded.dictionary.to_pylist(), ""], dtype=object)
        return texts[encoded.indices.fill_null(len(texts) - 1).to_numpy()]
    return None
