"""Read a file of any supported format into sheets."""

import gzip
import io
import re
import zipfile
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath

import pandas as pd
import pyarrow as pa

from oilcast.data.parsing.files import formats
from oilcast.data.parsing.files.delimited import read_delimited
from oilcast.data.parsing.files.documents import read_html, read_json, read_xml
from oilcast.data.parsing.files.workbooks import read_workbook
from oilcast.data.parsing.values.cells import Sheet
from oilcast.errors import OilcastError

AUXILIARY_MEMBER = re.compile(r"(.*/)?([._~]|read_?me|licen[cs]e|metadata)", re.I)


type Source = Path | bytes | pd.Series | pd.DataFrame
type Content = bytes | pd.DataFrame


@contextmanager
def open_source(source: Source) -> Generator[Content]:
    """A file's bytes, or a frame whose index is a column. Each OilcastError then starts with the path."""
    try:
        if isinstance(source, pd.Series | pd.DataFrame):
            yield _flatten_index(source.to_frame("value") if isinstance(source, pd.Series) else source)
        else:
            yield source if isinstance(source, bytes) else formats.read_bytes(source)
    except OilcastError as error:
        if not isinstance(source, Path):
            raise
        raise type(error)(f"{source}: {error}") from None


def _flatten_index(frame: pd.DataFrame) -> pd.DataFrame:
    """An unnamed integer index is omitted, and a period becomes its last day."""
    if isinstance(frame.index, pd.PeriodIndex):
        frame = frame.set_axis(frame.index.to_timestamp(how="end").normalize())
    if pd.api.types.is_integer_dtype(frame.index) and frame.index.name is None:
        return frame
    if frame.index.name is None and frame.index.nlevels == 1:
        frame = frame.rename_axis("date")
    return frame.reset_index(allow_duplicates=True)


def read_sheets(content: Content) -> list[Sheet]:
    """The visible sheets of a workbook, the tables of a document, or the one table of anything else."""
    if isinstance(content, pd.DataFrame):
        header = [list(content.columns.get_level_values(level)) for level in range(content.columns.nlevels)]
        rows = content.astype(object).where(content.notna(), "").to_numpy().tolist()
        rows = [[str(cell) if isinstance(cell, list | dict) else cell for cell in row] for row in rows]
        return [Sheet([*header, *rows], row_numbers=range(1 - len(header), len(rows) + 1))]
    formats.check_size(len(content))
    suffix = formats.detect_suffix(content)
    if suffix == ".csv":
        return [read_delimited(content)]
    with translate_errors(suffix):
        return READERS[suffix](content)


@contextmanager
def translate_errors(suffix: str) -> Generator[None]:
    """Report any failure of a format's library as a damaged file."""
    try:
        yield
    except OilcastError, KeyboardInterrupt:
        raise
    except BaseException as error:  # a panic in calamine is not an Exception
        raise OilcastError(
            f"The file starts like a {suffix} file, but is damaged or encrypted. Save it again, or as CSV."
        ) from error


def read_parquet_table(content: bytes) -> pa.Table:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(pa.BufferReader(content))
    metadata = file.metadata
    formats.check_shape(metadata.num_rows, metadata.num_columns)
    row_groups = map(metadata.row_group, range(metadata.num_row_groups))
    formats.check_unpacked_size(sum(row_group.total_byte_size for row_group in row_groups))
    return file.read(use_threads=False)


def _read_parquet(content: bytes) -> list[Sheet]:
    table = read_parquet_table(content)
    columns = [["" if cell is None else cell for cell in column.to_pylist()] for column in table.columns]
    return [Sheet([table.column_names, *map(list, zip(*columns, strict=True))])]


def _read_gzip(content: bytes) -> list[Sheet]:
    return _read_member(gzip.GzipFile(fileobj=io.BytesIO(content)).read(formats.MAX_BYTES + 1))


def _read_zip(content: bytes) -> list[Sheet]:
    archive = zipfile.ZipFile(io.BytesIO(content))
    members = [
        member
        for member in archive.infolist()
        if member.filename.lower().endswith((*formats.SUFFIXES, ".dat", ".prn"))
        and not AUXILIARY_MEMBER.match(member.filename)
    ]
    if not members:
        raise OilcastError("The archive holds no CSV file, workbook or other supported file.")
    formats.check_size(sum(member.file_size for member in members))
    return [
        replace(sheet, name=f"{PurePosixPath(member.filename).stem} {sheet.name}".strip())
        for member in members
        for sheet in _read_member(archive.read(member))
    ]


def _read_member(content: bytes) -> list[Sheet]:
    if formats.detect_suffix(content) in (".zip", ".gz"):
        raise OilcastError("The archive holds another archive. Unpack it first.")
    return read_sheets(content)


READERS = {
    ".xls": read_workbook,
    ".xlsx": read_workbook,
    ".parquet": _read_parquet,
    ".json": read_json,
    ".xml": read_xml,
    ".html": read_html,
    ".gz": _read_gzip,
    ".zip": _read_zip,
}
