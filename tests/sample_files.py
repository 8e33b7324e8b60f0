"""Builders of small files for the parsing tests."""

import datetime as dt
import io
import zipfile

import openpyxl

from oilcast.data.parsing.reader import parse_series
from oilcast.params.series import SeriesParams

EXPECTED = {"2024-01-12": 72.68, "2024-01-16": 72.4, "2024-01-17": 1072.56}
ROWS = [(dt.date.fromisoformat(date), value) for date, value in EXPECTED.items()]


def parse_content(content, name="prices", **options):
    content = content.encode() if isinstance(content, str) else content
    return parse_series(content, name, SeriesParams(**options), exact=True)


def read_values(content, name="prices", **options):
    return to_values(parse_content(content, name, **options).series)


def to_values(series):
    return {str(date.date()): value for date, value in series.items()}


def format_rows(line_format, header="Date,Price\n", footer=""):
    """ROWS as text. In `line_format`, `d` is the date and `v` the value."""
    return header + "".join(line_format.format(d=date, v=value) + "\n" for date, value in ROWS) + footer


def build_workbook(**rows_by_sheet):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


def build_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()
