"""Select the series to read: a value column and, in a long table, the rows of one key."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from oilcast.data.parsing.records import find_time_index, find_vintage_index
from oilcast.data.parsing.tables.discovery import FileTables
from oilcast.data.parsing.tables.layout import Table
from oilcast.data.parsing.values import labels
from oilcast.data.parsing.values.cells import format_cell, normalize_text, quote_cell, split_words
from oilcast.data.parsing.values.contracts import are_delivery_labels
from oilcast.data.parsing.values.dates import is_date
from oilcast.data.parsing.values.labels import has_name, normalize_label
from oilcast.data.parsing.values.numbers import is_missing
from oilcast.errors import OilcastError

COLUMN_OPTION = "with --column (column in params.yaml), by name, word or number"
MAX_LISTED_COLUMNS = 12
MIN_FRAGMENT_LENGTH = 3


@dataclass(frozen=True, eq=False)
class Column:
    table: Table
    index: int
    labels: list[str]  # the values of the series keys, then the header cells top down
    group_labels: list[str]  # the sheet's name and the titles that span the column
    is_numeric: bool
    record_indices: np.ndarray | None = None  # among the table's dated rows; None for all

    @property
    def all_labels(self) -> list[str]:
        return self.labels + self.group_labels

    @property
    def name(self) -> str:
        """All labels, or only the last one if they are long."""
        full_name = " ".join(self.group_labels + self.labels) or str(self.index + 1)
        if len(full_name) < 60 or not self.labels:
            return full_name
        return self.labels[-1] if self.record_indices is None else " ".join(self.labels)

    def has_name(self, pattern: str) -> bool:
        return has_name(self.labels, pattern)


def list_columns(file_tables: FileTables) -> list[Column]:
    """The columns that could hold values, without regard to series keys."""
    has_several_sheets = len({t.sheet for t in file_tables.tables}) + len(file_tables.unreadable_sheets) > 1
    columns = []
    for table in file_tables.tables:
        sheet_names = [table.sheet.name] if has_several_sheets and table.sheet.name else []
        excluded_indices = (find_time_index(table), find_vintage_index(table))
        for index in table.column_indices:
            names = table.get_labels(index)
            if index not in excluded_indices and (names or _has_unnamed_values(table, index)):
                group_labels = sheet_names + table.get_group_labels(index)
                columns.append(Column(table, index, names, group_labels, table.is_numeric(index)))
    return columns


def _has_unnamed_values(table: Table, index: int) -> bool:
    """False for an empty column, and for the unnamed row index that pandas and R write first."""
    cells = table.get_sample(index)
    is_row_index = index == 0 and bool(table.header) and all(format_cell(cell).isdecimal() for cell in cells)
    return len(cells) > 0 and not (is_row_index and len(cells) > 1)


def split_by_series(columns: list[Column], contract_index: int | None = None) -> list[Column]:
    """Replace each numeric column of a long table by one column for each series in it."""
    columns_by_table = defaultdict(list)
    for column in columns:
        columns_by_table[column.table].append(column)
    split_columns = []
    for table, table_columns in columns_by_table.items():
        key_columns = [
            column
            for column in table_columns
            if column.index != contract_index
            and (not column.is_numeric or column.has_name(r"id|code|(series|product|instrument) ?(id|code)"))
            and not all(is_date(cell) for cell in table.get_sample(column.index))
        ]
        value_columns = [
            column for column in table_columns if column.is_numeric and column not in key_columns
        ]
        groups = _group_rows(table, key_columns, contract_index) if key_columns and value_columns else {}
        if len(groups) > 1:
            split_columns += [
                replace(column, labels=[*keys, *column.labels], record_indices=record_indices)
                for keys, record_indices in groups.items()
                for column in value_columns
            ]
        else:
            keys = next(iter(groups), ())
            split_columns += [
                replace(column, group_labels=[*column.group_labels, *keys]) if column.is_numeric else column
                for column in table_columns
            ]
    return split_columns


def _group_rows(
    table: Table, key_columns: list[Column], contract_index: int | None
) -> dict[tuple[str, ...], np.ndarray]:
    """The record indices of each series' rows, by the text cells that describe that series."""

    def encode_cells(index: int) -> tuple[np.ndarray, list[str]]:
        codes, cells = pd.factorize(table.get_cells(index), use_na_sentinel=False)
        text_codes, texts = pd.factorize(np.array([format_cell(cell) for cell in cells], dtype=object))
        codes = text_codes[codes]
        # A merged cell has its value in the first row only.
        codes = codes[np.maximum.accumulate(np.where((texts != "")[codes], np.arange(len(codes)), 0))]
        return codes, list(texts)

    def combine_codes(*arrays: np.ndarray) -> np.ndarray:
        combined = np.zeros(len(arrays[0]), int)
        for codes in arrays:
            combined = pd.factorize(combined * (codes.max() + 1) + codes)[0]
        return combined

    identity_indices = (table.date_index, find_time_index(table), find_vintage_index(table), contract_index)
    identity_cells = (table.get_cells(index) for index in identity_indices if index is not None)
    identities = combine_codes(*(pd.factorize(cells, use_na_sentinel=False)[0] for cells in identity_cells))
    encoded = {column: encode_cells(column.index) for column in key_columns}
    groups = np.zeros(len(identities), int)
    for column, (codes, texts) in encoded.items():
        # The symbol of a front-month series changes at each roll.
        is_key = column.has_name(labels.SERIES_KEY_NAME) or (
            1 < len(texts) <= len(codes) / 2 and all(has_name([t], labels.COMMODITY_NAME) for t in texts)
        )
        if is_key and not are_delivery_labels(list(filter(None, texts))):
            groups = combine_codes(groups, codes)
    # Any other column is a key if it separates rows that have the same date.
    for codes, texts in sorted(encoded.values(), key=lambda item: len(item[1])):
        is_repeating = 2 * len(texts) <= len(codes) or len(codes) < 6
        separated_count = combine_codes(identities, groups, codes).max()
        if is_repeating and texts[0] and separated_count > combine_codes(identities, groups).max():
            groups = combine_codes(groups, codes)
    descriptions = [
        (codes, texts)
        for codes, texts in encoded.values()
        if combine_codes(groups, codes).max() == groups.max()
    ]
    if groups.max():
        descriptions = [(codes, texts) for codes, texts in descriptions if codes.min() < codes.max()]
    order = np.argsort(groups, kind="stable")
    indices_by_keys = {}
    for record_indices in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        keys = tuple(texts[codes[record_indices[0]]][:200] for codes, texts in descriptions)
        keys = tuple(key for key in keys if not is_missing(key) or key.isalpha())
        if keys in indices_by_keys:
            keys = (*keys, f"#{record_indices[0]}")
        indices_by_keys[keys] = record_indices
    return indices_by_keys


def select_column(
    file_tables: FileTables, columns: list[Column], requested: str | None, series_name: str, is_strict: bool
) -> Column:
    """The requested column, or the only plausible one. Unless `is_strict`, a sole column matches any name."""
    numeric_columns = [column for column in columns if column.is_numeric]
    unreadable_sheets = file_tables.unreadable_sheets
    if requested is not None and (is_strict or len(columns) > 1 or unreadable_sheets):
        columns = filter_requested_columns(file_tables, columns, requested)
    elif len(file_tables.tables) > 1 or unreadable_sheets:
        matches = _match_series_name(columns, series_name)
        if unreadable_sheets and not matches:
            raise build_unreadable_sheet_error(file_tables, numeric_columns)
        columns = matches or columns
    columns_with_values = [column for column in columns if column.is_numeric] or columns
    if len({column.table for column in columns_with_values}) > 1:
        raise build_ambiguity_error(columns_with_values)
    if len(columns) > 1 and requested is None:
        columns = _match_series_name(columns, series_name, exact=True) or columns
    candidates = filter_value_columns(columns, labels.VALUE_NAMES)
    if len(candidates) > 1:
        candidates = _match_series_name(candidates, series_name) or candidates
    if len(candidates) != 1:
        raise build_ambiguity_error(candidates or numeric_columns)
    return candidates[0]


def filter_value_columns(columns: list[Column], value_names: Sequence[str]) -> list[Column]:
    """The columns with the most preferred of `value_names`; otherwise those that are no secondary field."""
    if len(columns) == 1:
        return columns
    for pattern in value_names:
        if named := [column for column in columns if column.has_name(pattern)]:
            return named
    if all(any(column.has_name(f"(.* )?{letter}") for column in columns) for letter in "ohlc"):
        return [column for column in columns if column.has_name("(.* )?c")]
    candidates = [c for c in columns if c.is_numeric and not c.has_name(labels.SECONDARY_NAME)]
    if any(column.has_name(labels.BAR_FIELD_NAME) for column in columns):
        return [
            c for c in candidates if c.has_name("(?!.*(prev|prior|adj)).* (close|settle(ment)?)( price)?")
        ]
    return candidates


def filter_requested_columns(file_tables: FileTables, columns: list[Column], requested: str) -> list[Column]:
    words = set(split_words(requested))
    matches = _match_label(columns, requested) or [c for c in columns if requested == str(c.index + 1)]
    if not matches and any(words & set(split_words(sheet.name)) for sheet in file_tables.unreadable_sheets):
        raise build_unreadable_sheet_error(file_tables, columns)
    matches = matches or _match_words(columns, words)
    # "Prices 3" is column 3 of the sheet Prices.
    matches = matches or [
        c for c in columns if words == {*split_words(" ".join(c.group_labels)), f"{c.index + 1}"}
    ]
    if len(requested) >= MIN_FRAGMENT_LENGTH and requested.isalpha():  # brent in DCOILBRENTEU
        matches = matches or [c for c in columns if normalize_text(requested) in normalize_text(c.name)]
    if not matches:
        choices = _format_choices([column for column in columns if column.is_numeric])
        raise OilcastError(
            f"The file has no column {quote_cell(requested)}. Give one of {choices} {COLUMN_OPTION}."
        )
    return matches


def _match_label(columns: list[Column], name: str) -> list[Column]:
    # First with its unit: Price (EUR) is not Price (USD).
    text, key = normalize_text(name), " ".join(split_words(name))
    exact_matches = [c for c in columns if text in map(normalize_text, [c.name, *c.all_labels])]
    return exact_matches or [c for c in columns if key and key in map(normalize_label, c.all_labels)]


def _match_words(columns: list[Column], words: set[str]) -> list[Column]:
    return [c for c in columns if words and words <= set(split_words(" ".join(c.all_labels)))]


def _match_series_name(columns: list[Column], series_name: str, exact: bool = False) -> list[Column]:
    """The columns named like the series, except those that only mention it, such as its spread or volume."""
    excluded = f"{labels.SECONDARY_NAME}|{labels.BAR_FIELD_NAME}"
    columns = [column for column in columns if column.is_numeric and not column.has_name(excluded)]
    if (matches := _match_label(columns, series_name)) or exact:
        return matches
    matches = _match_words(columns, set(split_words(series_name)))
    difference = rf"\w ?[-/] ?{re.escape(series_name)}\b|\b{re.escape(series_name)} ?[-/] ?(wti|brent|dubai)"
    return [
        c for c in matches if not c.has_name(labels.DERIVED_NAME) and not re.search(difference, c.name, re.I)
    ]


def _format_choices(columns: list[Column]) -> str:
    """Each column's name, or its number and name where names repeat."""
    names = [column.name for column in columns[:MAX_LISTED_COLUMNS]]
    choices = [
        f"{column.index + 1} ({name!r})" if names.count(name) > 1 else repr(name)
        for column, name in zip(columns, names, strict=False)
    ]
    return ", ".join(choices) + (", ..." if len(columns) > len(names) else "")


def build_ambiguity_error(columns: list[Column]) -> OilcastError:
    return OilcastError(
        "The value column is ambiguous: the file holds several series. Give one of "
        f"{_format_choices(columns)} {COLUMN_OPTION}."
    )


def build_unreadable_sheet_error(file_tables: FileTables, columns: list[Column]) -> OilcastError:
    return OilcastError(
        f"Sheet {quote_cell(file_tables.unreadable_sheets[0].name)} has numbers but no readable dates. "
        f"Write its dates as 2024-01-31, or give one of {_format_choices(columns)} {COLUMN_OPTION}."
    )
