"""Join the sections of one table, such as a sheet, a block of columns or a zipped file for each year."""

import re

import numpy as np

from oilcast.data.parsing.tables.layout import Table, find_tables
from oilcast.data.parsing.values.cells import Sheet, get_cell, split_words
from oilcast.data.parsing.values.dates import resolve_dates
from oilcast.data.parsing.values.locales import get_month_number
from oilcast.errors import OilcastError

MAX_GAP_DAYS = 21


def join_sections(tables: list[Table], date_order: str | None) -> list[Table]:
    """One table, if `tables` differ only in their headings' numbers and months, and follow each other."""
    if len(tables) < 2 or any(table.ambiguous_date_index is not None for table in tables):
        return tables
    indices = {table: [table.date_index, *_list_filled_columns(table)] for table in tables}
    names = {tuple("".join(table.get_labels(i)[-1:]) for i in indices[table]) for table in tables}
    if len(names) > 1 or len({_get_title(table, indices[table]) for table in tables}) > 1:
        return tables
    if not _are_consecutive(tables, date_order):
        return tables
    first = tables[0]
    rows, row_numbers = [list(names.pop())], [first.start]
    for table in tables:
        for row_index in range(table.start, len(table.sheet.rows)):
            rows.append([get_cell(table.sheet.rows[row_index], index) for index in indices[table]])
            row_numbers.append(table.sheet.get_row_number(row_index))
    return find_tables(Sheet(rows, "", first.sheet.separator, row_numbers)) or tables


def _are_consecutive(tables: list[Table], date_order: str | None) -> bool:
    """Whether the tables share no date, and leave no unusual gap together."""
    parsed = [date for table in tables for date in table.dates_by_row.values()]
    try:
        days = resolve_dates(parsed, parsed, range(len(parsed)), date_order)[0].astype(int)
    except OilcastError:
        return False
    steps = np.diff(np.unique(days))
    if sum(len(set(table.dates_by_row.values())) for table in tables) > len(steps) + 1:
        return False
    return bool(steps.max() <= max(MAX_GAP_DAYS, 2 * np.median(steps)))


def _list_filled_columns(table: Table) -> list[int]:
    return [index for index in table.column_indices if len(table.get_sample(index))]


def _get_title(table: Table, indices: list[int]) -> str:
    """The words of the headings above the columns' names, without those that name a period."""
    headings = [table.sheet.name, *(label for index in indices for label in table.get_labels(index)[:-1])]
    words = split_words(re.sub(r"\d", " ", " ".join(headings)))
    return " ".join(word for word in words if not get_month_number(word))
