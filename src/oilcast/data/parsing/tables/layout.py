"""Locate a sheet's tables: blocks of rows and columns with a date column and a header each."""

import datetime as dt
import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from oilcast.data.parsing.values import labels
from oilcast.data.parsing.values.cells import (
    Cells,
    Row,
    Sheet,
    format_cell,
    get_cell,
    list_filled_indices,
    sample_rows,
    split_words,
)
from oilcast.data.parsing.values.dates import Month, ParsedDate, is_date, parse_date, parse_unix_time
from oilcast.data.parsing.values.labels import has_name
from oilcast.data.parsing.values.numbers import is_missing, is_number
from oilcast.errors import OilcastError

MAX_SEARCHED_COLUMNS = 3000
MAX_HEADER_ROWS = 4
MAX_TITLE_WORDS = 5
MIN_NUMERIC_DATES = 10
NOTE = re.compile(r"\W|(notes?|source|page|continued)\b", re.I)


@dataclass(frozen=True, eq=False)
class Table:
    sheet: Sheet
    date_index: int
    allows_numeric_dates: bool
    header: list[Row]
    start: int  # the index of the first row below the header
    sample: list[Row]  # dated rows from the whole table
    column_indices: tuple[int, ...] = ()  # without date_index
    # A further date column that may or may not date the columns to its right.
    ambiguous_date_index: int | None = None
    is_side_by_side: bool = False

    def get_labels(self, index: int) -> list[str]:
        """A column's header cells, top down."""
        return [label for row in self.header if (label := format_cell(get_cell(row, index))[:200])]

    def get_group_labels(self, index: int) -> list[str]:
        """The cells of upper header rows that span a column from its left, as merged cells do."""
        first = self.date_index if self.is_side_by_side else self.date_index + 1
        spans = ([get_cell(row, i) for i in range(first, index + 1)] for row in self.header[:-1])
        filled = ([cell for cell in span if cell != ""] for span in spans if span and span[-1] == "")
        group_labels = [format_cell(cells[-1])[:200] for cells in filled if cells]
        # A block may have its only name above its dates.
        is_unnamed = self.is_side_by_side and not group_labels and not self.get_labels(index)
        return self.get_labels(self.date_index) if is_unnamed else group_labels

    def find_index(self, pattern: str) -> int | None:
        return next(
            (index for index in self.column_indices if has_name(self.get_labels(index), pattern)), None
        )

    def get_sample(self, index: int) -> Cells:
        """Some of a column's non-missing cells."""
        if cells := [cell for row in self.sample if not is_missing(cell := get_cell(row, index))]:
            return cells
        table = self
        if self.sheet.columns is None:  # so that only the dates beside a sparse column's cells are parsed
            rows = [row for row in self.sheet.rows[self.start :] if get_cell(row, index) != ""]
            table = replace(self, sheet=Sheet(rows), start=0)
        return sample_rows([cell for cell in table.get_cells(index) if cell != "" and cell == cell], 6)

    def is_numeric(self, index: int) -> bool:
        if self.sheet.columns is not None and self.sheet.columns[index].dtype.kind == "f":
            return not np.isnan(self.sheet.columns[index]).all()
        cells = [cell for cell in self.get_sample(index) if not is_missing(cell)]
        return 2 * sum(is_number(cell) and not is_date(cell) for cell in cells) >= max(len(cells), 1)

    @cached_property
    def dates_by_row(self) -> dict[int, ParsedDate]:
        """The parsed date of each dated row, by row index. Not used for typed columns."""
        cells = [get_cell(row, self.date_index) for row in self.sheet.rows[self.start :]]
        dates = {cell: parse_date(cell, self.allows_numeric_dates) for cell in set(cells)}
        return {index: date for index, cell in enumerate(cells, self.start) if (date := dates[cell])}

    def get_cells(self, index: int) -> np.ndarray:
        """A column's cells in the dated rows."""
        if self.sheet.columns is not None:
            return self.sheet.columns[index]
        rows = self.sheet.rows
        cells = [row[index] if index < len(row) else "" for row in map(rows.__getitem__, self.dates_by_row)]
        return np.fromiter(cells, object, len(cells))


def find_tables(sheet: Sheet) -> list[Table]:
    tables = _find_side_by_side_tables(sheet)
    if len(tables) != 1:
        return tables
    sections = _split_stacked_sections(tables[0])
    return [table for section in sections for table in _find_side_by_side_tables(section)] or tables


def _find_side_by_side_tables(sheet: Sheet) -> list[Table]:
    sample = sample_rows([row for row in sheet.rows if row.count("") < len(row) - 1])
    width = min(max(map(len, sample), default=0), MAX_SEARCHED_COLUMNS)
    candidates = [table for index in range(width) if (table := _find_date_column(sheet, index, sample))]
    if not candidates:
        return []
    tables, ambiguous_indices = _select_date_columns(candidates)
    first, last = tables[0], tables[-1]
    # Each block normally starts with its date column, but it may end with it.
    ends_with_date = len(tables) > 1 and not any(map(last.is_numeric, range(last.date_index + 1, width)))
    inner_bounds = (
        [t.date_index + 1 for t in tables[:-1]] if ends_with_date else [t.date_index for t in tables[1:]]
    )
    width = max([width, *map(len, first.header)])
    blocks = []
    for table, (low, high) in zip(tables, pairwise([0, *inner_bounds, width]), strict=True):
        indices = tuple(index for index in range(low, high) if index != table.date_index)
        ambiguous = [i for i in indices if i in ambiguous_indices or _has_unreadable_dates(table, i)]
        blocks.append(
            replace(
                table,
                column_indices=indices,
                ambiguous_date_index=next((i for i in ambiguous if i > table.date_index), None),
                is_side_by_side=len(tables) > 1,
            )
        )
    return blocks


def _find_date_column(sheet: Sheet, index: int, sample: list[Row]) -> Table | None:
    cells = [get_cell(row, index) for row in sample]
    for allow_numeric in (False, True):
        dated_rows = [row for row, cell in zip(sample, cells, strict=True) if is_date(cell, allow_numeric)]
        # A few prices or volumes resemble dates.
        is_other_number = (is_number(cell) and not is_date(cell, allow_numeric) for cell in cells)
        if not dated_rows or len(dated_rows) < sum(is_other_number):
            continue
        table = _locate_header(sheet, index, allow_numeric, dated_rows)
        if table is None:
            continue
        if not allow_numeric:
            # A spreadsheet shows a date as its serial number where the cell's format was lost.
            return replace(table, allows_numeric_dates=_is_named(table, labels.DATE_NAME))
        if _is_named(table, labels.DATE_WORD) or _has_numeric_dates(table):
            return table
    return None


def _has_numeric_dates(table: Table) -> bool:
    """Whether numbers that are not named as dates are too regular to be anything else."""
    cells, dates = [format_cell(row[table.date_index]) for row in table.sample], _parse_sample(table)
    if len(set(cells)) < 2:
        return False
    is_monotonic = len(set(cells)) == len(cells) and cells in (sorted(cells), sorted(cells, reverse=True))
    is_long = len(set(cells)) >= MIN_NUMERIC_DATES
    if all(time and not time.second for time in map(parse_unix_time, cells)):
        return is_monotonic or is_long
    if not is_long or not all(map(str.isdecimal, cells)):
        return False
    if all(isinstance(date, Month) for date in dates):
        return True
    return is_monotonic and all(isinstance(date, dt.date) and date.weekday() < 5 for date in dates)


def _locate_header(sheet: Sheet, date_index: int, allow_numeric: bool, sample: list[Row]) -> Table | None:
    def is_record(row: Row) -> bool:
        return is_date(get_cell(row, date_index), allow_numeric) and any(
            is_number(cell) for index, cell in enumerate(row) if index != date_index
        )

    first_record = next((index for index, row in enumerate(sheet.rows) if is_record(row)), None)
    if first_record is None:
        return None
    header: list[Row] = []
    start = 0
    for row_index in reversed(range(first_record)):
        row = sheet.rows[row_index]
        date_cell, filled_count = get_cell(row, date_index), len(list_filled_indices(row))
        # A block that starts later has empty cells next to another block's records.
        is_other_record = is_missing(date_cell) and any(map(is_date, row)) and any(map(is_number, row))
        if not header and (not filled_count or is_date(date_cell, allow_numeric) or is_other_record):
            continue
        has_names = any(len(list_filled_indices(header_row)) > 1 for header_row in header)
        if len(header) == MAX_HEADER_ROWS or (filled_count < 2 and has_names):
            break
        start = start or row_index + 1
        header.insert(0, row)
    return Table(sheet, date_index, allow_numeric, header, start, sample)


def _select_date_columns(candidates: list[Table]) -> tuple[list[Table], set[int]]:
    """The date columns that each date a block, and the indices of those whose role is unclear."""
    candidates = [t for t in candidates if not _is_named(t, labels.AUXILIARY_DATE_NAME)] or candidates
    if len(candidates) == 1:
        return candidates, set()
    # A constant column, such as an export date, dates nothing.
    varying = [t for t in candidates if _is_named(t, labels.DATE_NAME) or len(set(_parse_sample(t))) > 1]
    tables: list[Table] = []
    ambiguous_indices = set()
    for candidate in varying or candidates:
        if not tables:
            tables.append(candidate)
            continue
        previous = tables[-1]
        if not any(map(previous.is_numeric, range(previous.date_index + 1, candidate.date_index))):
            tables[-1] = _select_adjacent_date_column(previous, candidate)
        elif _is_block_start(previous, candidate):
            tables.append(candidate)
        elif not _has_same_dates(previous, candidate):
            has_repeats = len(set(_parse_sample(previous))) < len(previous.sample)
            if _is_named(candidate, labels.DATE_NAME) and has_repeats:
                tables[-1] = candidate
            else:
                ambiguous_indices.add(candidate.date_index)
    return tables, ambiguous_indices


def _is_named(table: Table, pattern: str) -> bool:
    return has_name(table.get_labels(table.date_index), pattern)


def _parse_sample(table: Table) -> list[ParsedDate | None]:
    return [parse_date(row[table.date_index], table.allows_numeric_dates) for row in table.sample]


def _has_same_dates(first: Table, second: Table) -> bool:
    return all(
        parse_date(get_cell(row, first.date_index), first.allows_numeric_dates)
        == parse_date(get_cell(row, second.date_index), second.allows_numeric_dates)
        for row in first.sample + second.sample
    )


def _select_adjacent_date_column(first: Table, second: Table) -> Table:
    named = [table for table in (first, second) if _is_named(table, labels.DATE_NAME)]
    if len(named) == 1 or _has_same_dates(first, second):
        return (named or [first])[0]
    if _is_named(first, labels.PERIOD_START_NAME) and _is_named(second, labels.PERIOD_END_NAME):
        return second
    counts = [len(set(_parse_sample(table))) for table in (first, second)]
    if min(counts) < 0.5 * max(counts):  # the month next to the day
        return first if counts[0] > counts[1] else second
    raise OilcastError(
        f"Columns {first.date_index + 1} and {second.date_index + 1} hold different dates. "
        "Keep one date column, or name only the right one 'date'."
    )


def _is_block_start(previous: Table, candidate: Table) -> bool:
    """Whether a date column starts (or ends) a block with values of its own."""
    index = candidate.date_index

    def get_words(column_index: int) -> set[str]:
        names = " ".join(candidate.get_labels(column_index)[-1:])
        return {word.rstrip("0123456789") for word in split_words(names)} - {""}

    last_index = max(map(len, candidate.sample))
    has_values_after = any(map(candidate.is_numeric, range(index + 1, last_index)))
    has_values_before = any(map(previous.is_numeric, range(previous.date_index)))
    words, previous_words = get_words(index), get_words(previous.date_index)
    if not has_values_after:
        return has_values_before and words == previous_words
    follows_empty_column = not candidate.get_labels(index - 1) and not len(candidate.get_sample(index - 1))
    names_its_values = bool((words - previous_words) & get_words(index + 1))
    is_date_name = words <= previous_words or words <= {"unnamed"} or _is_named(candidate, labels.DATE_NAME)
    has_unnamed_values = not get_words(index + 1) and not get_words(index - 1)
    return follows_empty_column or names_its_values or is_date_name or has_unnamed_values


def _has_unreadable_dates(table: Table, index: int) -> bool:
    names = table.get_labels(index)
    is_date_name = has_name(names, f"(.* )?{labels.DATE_NAME}( ?\\d+)?")
    if not is_date_name or has_name(names, labels.AUXILIARY_DATE_NAME):
        return False
    cells = table.get_sample(index)
    return any(re.search(r"\d", str(cell)) for cell in cells) and not any(
        is_date(cell, True) or is_number(cell) for cell in cells
    )


def _split_stacked_sections(table: Table) -> list[Sheet]:
    """One sheet for each series stacked under its own title or header; empty if there is only one."""
    sheet, row_indices = table.sheet, list(table.dates_by_row)
    if not row_indices or row_indices[-1] - row_indices[0] < len(row_indices):
        return []
    initial_titles, initial_headers = _classify_headings(sheet.rows[: row_indices[0]])
    signatures = {_get_signature(row) for row in initial_titles + initial_headers}
    starts, titles = [0], [initial_titles[-1:]]
    for above, below in pairwise(row_indices):
        if below == above + 1:
            continue
        new_titles, headers = _classify_headings(sheet.rows[above + 1 : below])
        if not headers:
            new_titles = [row for row in new_titles if initial_titles and _is_short_title(row)]
        # A page header repeats the headings above it; a new series does not.
        if new_signatures := {_get_signature(row) for row in new_titles + headers} - signatures:
            signatures = new_signatures | {_get_signature(row) for row in headers}
            starts.append(above + 1)
            titles.append(new_titles[-1:])
    if len(starts) == 1:
        return []
    sections = []
    for (start, stop), title in zip(pairwise([*starts, len(sheet.rows)]), titles, strict=True):
        name = " ".join(format_cell(cell) for row in [[sheet.name], *title] for cell in row if cell != "")
        row_numbers = [sheet.get_row_number(index) for index in range(start, stop)]
        sections.append(Sheet(sheet.rows[start:stop], name, sheet.separator, row_numbers))
    return sections


def _classify_headings(rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """The rows without numbers, as titles (one cell) and headers (several cells)."""
    headings = [
        row
        for row in rows
        if _get_signature(row)
        and not any(is_number(cell) or is_date(cell) for cell in row)
        and not NOTE.match(" ".join(map(str, row)).strip())
    ]
    titles = [row for row in headings if len(list_filled_indices(row)) == 1]
    return titles, [row for row in headings if sum(not is_missing(cell) for cell in row) > 1]


def _get_signature(row: Row) -> str:
    """A heading's words without years, which differ between the sections of one series."""
    return " ".join(word for word in split_words(" ".join(map(str, row))) if not re.fullmatch(r"\d{4}", word))


def _is_short_title(row: Row) -> bool:
    text = " ".join(map(str, row)).strip()
    is_malformed_record = text[:1].isdigit()
    return len(text.split()) <= MAX_TITLE_WORDS and not is_malformed_record and not is_date(f"{text} 2000")
