"""Delimited text."""

import csv
import io
import re
from contextlib import suppress
from itertools import islice

from oilcast.data.parsing.files import formats
from oilcast.data.parsing.values.cells import Row, Sheet, sample_rows
from oilcast.data.parsing.values.dates import is_date
from oilcast.errors import OilcastError

SEPARATORS = "\t;|, "  # in order of preference
COMPACT_HEADER = re.compile(r"(?!.*, )\D+")  # a title has a space after a comma
# Dates and numbers need no other. Unrestricted detection reads a single "é" or "€" as another script.
ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


def decode_text(content: bytes) -> str:
    from charset_normalizer import from_bytes

    return str(from_bytes(content, cp_isolation=ENCODINGS, threshold=100, preemptive_behaviour=False).best())


def check_line_length(content: bytes) -> None:
    """Applies to the bytes, before the cost of decoding them."""
    step = formats.MAX_LINE_BYTES
    for start in range(0, len(content) - step, step):
        if all(content.find(end, start, start + step) < 0 for end in (b"\n", b"\r")):
            raise OilcastError(
                f"A line is longer than the limit of {step // 10**6} MB. Save the file with one row per line."
            )


def read_delimited(content: bytes) -> Sheet:
    check_line_length(content)
    formats.check_shape(content.count(b"\n"), 1)
    text = decode_text(content).rstrip("\x1a")
    if not text.strip():
        raise OilcastError("The file is empty.")
    lines = list(islice(io.StringIO(text, newline=None), formats.MAX_ROWS + 1))
    formats.check_shape(len(lines), 1)
    separator = _infer_separator([line[:2000] for line in sample_rows(lines) if line.strip()])
    if separator != " ":
        formats.check_shape(len(lines), text.count(separator) // len(lines))
    rows: list[Row] = []
    try:
        rows.extend(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        raise OilcastError(f"Row {len(rows) + 1} has an unclosed quote, or is not text.") from None
    formats.check_shape(1, max(map(len, rows)))
    if len(rows) < len(lines) or any("\n" in cell for cell in rows[-1]):
        _check_quotes(lines, separator)
    return Sheet(rows, separator=separator)


def _infer_separator(lines: list[str]) -> str:
    """The separator that isolates a date on the most lines; otherwise one that most lines contain."""
    # The search for dates is slow on text cells, and a header such as name,market leaves no doubt.
    present = [separator for separator in SEPARATORS.strip(" ") if any(separator in line for line in lines)]
    if len(present) == 1 and COMPACT_HEADER.fullmatch(lines[0]) and all(present[0] in line for line in lines):
        return present[0]
    counts = {separator: sum(_is_record(line, separator) for line in lines) for separator in SEPARATORS}
    best = max(counts, key=counts.__getitem__)
    if 2 * counts[best] > len(lines) or (counts[best] and best != " "):
        return best
    frequent = (s for s in SEPARATORS if 2 * sum(s in line for line in lines) >= len(lines))
    return next(frequent, best if counts[best] else ",")


def _is_record(line: str, separator: str) -> bool:
    if separator not in line:
        return False
    cells = next(csv.reader([line[:2000].rstrip("\n")], delimiter=separator, skipinitialspace=True), [])
    # Spaces also occur within cells, where a fragment such as "Jan-15" resembles a month.
    candidates = cells[:30]
    if separator == " ":
        candidates = [c for i, c in enumerate(candidates) if (i == 0 or len(c) >= 8) and "," not in c]
    return len(cells) > 1 and any(is_date(cell, allow_numeric=len(cell) > 8) for cell in candidates)


def _check_quotes(lines: list[str], separator: str) -> None:
    """A cell may span lines, but a stray quote must not consume records."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    row_count = 0
    with suppress(csv.Error):
        for row in reader:
            # Between two stray quotes lie the separators of a whole row.
            long_cells = (cell for cell in row if cell.count(separator) >= len(row) - 1)
            if any(_is_record(line, separator) for cell in long_cells for line in cell.split("\n")[1:]):
                break
            row_count += 1
        else:
            return
    raise OilcastError(f"Row {row_count + 1} has an unclosed quote. Close it or remove it.")
