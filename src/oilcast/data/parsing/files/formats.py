"""File formats and size limits. The content determines the format, not the file name."""

import io
import re
import zipfile
from pathlib import Path

from oilcast.errors import OilcastError

SUFFIXES: tuple[str, ...] = (".csv", ".tsv", ".txt", ".xls", ".xlsx", ".xlsm", ".xlsb", ".ods", ".parquet")
SUFFIXES += (".json", ".jsonl", ".xml", ".html", ".htm", ".zip", ".gz")
SIGNATURES = {b"\xd0\xcf\x11\xe0": ".xls", b"PAR1": ".parquet", b"\x1f\x8b": ".gz"}
WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}

MAX_BYTES = 64_000_000
MAX_UNPACKED_BYTES = 256_000_000
MAX_LINE_BYTES = 1_000_000
MAX_ROWS = 1_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 10_000_000


def detect_suffix(content: bytes) -> str:
    if content.startswith(b"PK\x03\x04"):
        return _detect_zip_suffix(content)
    for signature, suffix in SIGNATURES.items():
        if content.startswith(signature):
            return suffix
    # Only ASCII punctuation is tested, so byte-order marks and UTF-16 padding can be deleted.
    head = content[:8192].translate(None, b"\x00\xef\xbb\xbf\xfe\xff").lstrip().lower()
    if re.match(rb'\{\s*["}]|\[\s*[{\["\]]', head):
        return ".json"
    # A CSV header such as <DATE>,<CLOSE> is not markup.
    if re.match(rb"<[!?]|<html|<[a-z][^<>]*>\s*(<|$)", head) and re.search(rb"</|/>|<[!?]|<html", head):
        return ".html" if re.search(rb"<(!doctype html|html|table)\b(?!.*<row\b)", head, re.S) else ".xml"
    return ".csv"


def _detect_zip_suffix(content: bytes) -> str:
    try:
        names = zipfile.ZipFile(io.BytesIO(content)).namelist()
    except zipfile.BadZipFile, ValueError, NotImplementedError:
        return ".zip"
    return ".xlsx" if WORKBOOK_MEMBERS.intersection(names) else ".zip"


def read_bytes(path: Path) -> bytes:
    if not path.exists() or path.is_dir():
        raise OilcastError("There is no such file.")
    check_size(path.stat().st_size)
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)  # a pipe reports no size
    check_size(len(content))
    return content


def check_size(byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise OilcastError(f"The file is larger than the limit of {MAX_BYTES // 10**6} MB.")


def check_unpacked_size(byte_count: int) -> None:
    if byte_count > MAX_UNPACKED_BYTES:
        raise OilcastError(f"The file unpacks to more than the limit of {MAX_UNPACKED_BYTES // 10**6} MB.")


def check_shape(row_count: int, column_count: int) -> None:
    if row_count > MAX_ROWS or column_count > MAX_COLUMNS or row_count * column_count > MAX_CELLS:
        raise OilcastError(
            f"The table extends to row {row_count:,} and column {column_count:,}, past the limit of "
            f"{MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells. "
            "Delete any stray cell far from the data, or split the file."
        )
