"""Read futures settlements: a column for each contract (wide), or a row for each date and contract (long)."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from oilcast.data.parsing.columns import (
    COLUMN_OPTION,
    Column,
    build_ambiguity_error,
    build_unreadable_sheet_error,
    filter_requested_columns,
    filter_value_columns,
    list_columns,
    split_by_series,
)
from oilcast.data.parsing.files.formats import detect_suffix
from oilcast.data.parsing.files.sheets import (
    Content,
    Source,
    open_source,
    read_parquet_table,
    translate_errors,
)
from oilcast.data.parsing.observations import mask_filled_days, select_unique_rows
from oilcast.data.parsing.records import Records, read_date_column, read_records
from oilcast.data.parsing.tables.discovery import FileTables, read_tables
from oilcast.data.parsing.tables.layout import Table
from oilcast.data.parsing.values import labels
from oilcast.data.parsing.values.cells import format_cell, quote_cell, split_words
from oilcast.data.parsing.values.contracts import (
    Contract,
    are_delivery_labels,
    is_non_contract,
    parse_contracts,
    resolve_delivery_months,
)
from oilcast.errors import OilcastError
from oilcast.markets.periods import to_days
from oilcast.params.series import SeriesParams

OWN_COLUMNS = ("date", "contract", "settlement", "expiry")
OWN_CONTRACT = re.compile(r"\d{4}-(0[1-9]|1[0-2])")
LABEL_EXAMPLES = "a position such as CL01 or M1, or a delivery month such as CLZ26 or 2026-12"
IGNORED_NAME = f"{labels.SECONDARY_NAME}|{labels.BAR_FIELD_NAME}|{labels.DERIVED_NAME}|{labels.EXPIRY_NAME}"


@dataclass(frozen=True)
class _Settlements:
    """The settlements of one table. `codes` indexes `labels` and broadcasts to `records.values`."""

    records: Records
    codes: np.ndarray
    labels: list[str]
    contracts: dict[str, Contract]
    expiries: np.ndarray | None = None


def read_curve_table(source: Source, series_params: SeriesParams | None = None) -> pd.DataFrame:
    """One row for each settlement, sorted by date and position on the curve.

    The columns are `date`, `contract` (the label), `rank` (1 for the front month; 0 if labels name months),
    `delivery` (the first day of the month; NaT if labels are ranks), `settlement` and `expiry` (NaT if
    absent). `series_params.column` selects a product, a sheet or a price column.
    """
    series_params = series_params or SeriesParams()
    with open_source(source) as content:
        if (table := _read_own_table(content)) is not None:
            return table
        file_tables = read_tables(content, series_params)
        columns = list_columns(file_tables)
        if file_tables.unreadable_sheets and series_params.column is None:
            raise build_unreadable_sheet_error(file_tables, [c for c in columns if c.is_numeric])
        if isinstance(source, Path) and are_delivery_labels([source.stem]):  # as for a zipped file
            columns = [replace(c, group_labels=[*c.group_labels, source.stem]) for c in columns]
        quotes = _read_long_quotes(file_tables, columns, series_params)
        return _build_curve_table(quotes or _read_wide_quotes(file_tables, columns, series_params))


def _read_own_table(content: Content) -> pd.DataFrame | None:
    """Rows as `Curve.to_frame` gives them and the store writes them, which need no inference."""
    if isinstance(content, bytes):
        if detect_suffix(content) != ".parquet":
            return None
        with translate_errors(".parquet"):
            content = read_parquet_table(content).to_pandas()
    if "".join(dtype.kind for dtype in content.dtypes) != "MOfM" or tuple(content) != OWN_COLUMNS:
        return None
    codes, names = pd.factorize(content["contract"], sort=True, use_na_sentinel=False)
    is_sorted = (np.diff(to_days(content["date"]).astype(int) * len(names) + codes) > 0).all()
    if not len(names) or not is_sorted or not all(OWN_CONTRACT.fullmatch(str(name)) for name in names):
        return None
    months = _to_seconds(np.asarray(names).astype("datetime64[M]"))
    table = content.assign(rank=0, delivery=months[codes]).dropna(subset="settlement")
    table.attrs["is_own"] = True
    return table


def _read_wide_quotes(
    file_tables: FileTables, columns: list[Column], series_params: SeriesParams
) -> list[_Settlements]:
    columns = split_by_series(_drop_contract_labels(columns))
    columns = [column for column in columns if len(column.table.get_sample(column.index))]
    if (requested := series_params.column) is not None:
        contracts = parse_contracts(label for column in columns for label in column.all_labels)
        requested_labels = _filter_by_root(contracts, requested).keys()
        matches = [column for column in columns if requested_labels & column.all_labels]
        columns = matches or filter_requested_columns(file_tables, columns, requested)
    contracts = parse_contracts(label for column in columns for label in column.all_labels)
    columns_by_label = defaultdict(list)
    for column in columns:
        names = [label for label in column.all_labels if label in contracts]
        # A delivery month is more specific than a position, which may only number the columns.
        if label := max(names, key=lambda n: (contracts[n].month > 0, contracts[n].rank > 0), default=None):
            columns_by_label[column.table, label].append(column)
        elif column.is_numeric and not column.has_name(IGNORED_NAME) and not is_non_contract(column.name):
            raise OilcastError(
                f"Column {quote_cell(column.name)} does not name a contract. Name it with {LABEL_EXAMPLES}, "
                "or use rows of date, contract and settlement."
            )
    columns_by_table: defaultdict[Table, dict[str, Column]] = defaultdict(dict)
    for (table, label), candidates in columns_by_label.items():
        columns_by_table[table][label] = _select_settlement_column(candidates, series_params)
    quotes = []
    for table, selected in columns_by_table.items():
        first, *others = selected.values()
        if any(column.record_indices is not first.record_indices for column in others):
            raise build_ambiguity_error([first, *others])
        records = read_records(
            table, [column.index for column in selected.values()], first.record_indices, series_params
        )
        quotes.append(_Settlements(records, np.arange(len(selected)), list(selected), contracts))
    return quotes


def _drop_contract_labels(columns: list[Column]) -> list[Column]:
    """A further column of contract labels repeats the contract, and does not identify a product."""
    return [
        column
        for column in columns
        if column.is_numeric
        or not (names := set(map(format_cell, column.table.get_sample(column.index))))
        or len(parse_contracts(names)) < len(names)
    ]


def _filter_by_root(contracts: dict[str, Contract], root: str) -> dict[str, Contract]:
    return {label: c for label, c in contracts.items() if split_words(c.root) == split_words(root)}


def _select_settlement_column(columns: list[Column], series_params: SeriesParams) -> Column:
    candidates = filter_value_columns(columns, labels.SETTLEMENT_NAMES)
    if len(candidates) != 1:
        raise build_ambiguity_error(candidates or columns)
    (column,) = candidates
    if series_params.column is None and column.has_name(f"{labels.BAR_FIELD_NAME}|{labels.VOLUME_NAME}"):
        raise OilcastError(f"Column {quote_cell(column.name)} is not a settlement. Add the settlements.")
    return column


def _read_long_quotes(
    file_tables: FileTables, columns: list[Column], series_params: SeriesParams
) -> list[_Settlements]:
    contract_columns = {}
    for table in file_tables.tables:
        if column := _find_contract_column([column for column in columns if column.table is table]):
            contract_columns[table] = column
    if not contract_columns:
        return []
    candidates = [
        candidate
        for table, key in contract_columns.items()
        for candidate in split_by_series(
            _drop_contract_labels([c for c in columns if c.table is table and c is not key]), key.index
        )
        if candidate.is_numeric
    ]
    if not candidates:
        raise OilcastError("The file has contracts but no settlements. Add a column named settlement.")
    root = None
    if (requested := series_params.column) is not None:
        label_sets = (map(format_cell, set(c.table.get_cells(c.index))) for c in contract_columns.values())
        if any(_filter_by_root(parse_contracts(names), requested) for names in label_sets):
            root = requested
        try:
            candidates = filter_requested_columns(file_tables, candidates, requested)
        except OilcastError:
            if root is None:
                raise
    if len({candidate.table for candidate in candidates}) > 1:
        raise build_ambiguity_error(candidates)
    column = _select_settlement_column(candidates, series_params)
    table = column.table
    records = read_records(table, [column.index], column.record_indices, series_params)
    codes, names = _encode_contract_labels(contract_columns[table], records)
    contracts = parse_contracts(names)
    for code, name in enumerate(names):
        if name not in contracts and not is_non_contract(name):
            raise OilcastError(
                f"Row {records.row_numbers[(codes == code).argmax()]} has {quote_cell(name)} where a "
                f"contract is expected. Write {LABEL_EXAMPLES}."
            )
    if root is not None:
        contracts = _filter_by_root(contracts, root)
    quotes = _Settlements(records, codes[:, None], names, contracts)
    expiry_index = table.find_index(labels.EXPIRY_NAME)
    if expiry_index in (None, contract_columns[table].index) or table.is_numeric(expiry_index):
        return [quotes]
    cells = table.get_cells(expiry_index)[records.record_indices]
    date_order = series_params.date_order or records.date_order
    return [replace(quotes, expiries=read_date_column(cells, records.row_numbers, date_order))]


def _find_contract_column(columns: list[Column]) -> Column | None:
    """The column of contract labels. One with delivery months takes precedence over one with positions."""
    scores = {}
    for column in columns:
        is_named = column.has_name(f"{labels.CONTRACT_NAME}|month")
        # "1st contract" and "Front month" head the prices of a wide table.
        if column.is_numeric and (not is_named or parse_contracts(column.labels)):
            continue
        names = set(map(format_cell, column.table.get_sample(column.index)))
        contracts = parse_contracts(names)
        has_contracts = 2 * len(contracts) > len(names)
        is_expiry = column.has_name(labels.EXPIRY_NAME)
        if has_contracts or (is_named and not is_expiry and len(names) > 1):
            has_months = any(contract.month for contract in contracts.values())
            scores[column] = (has_contracts, not is_expiry, has_months, is_named)
    is_wide = sum(bool(parse_contracts(column.labels)) for column in columns if column.is_numeric) > 1
    return max(scores, key=scores.__getitem__) if scores and not is_wide else None


def _encode_contract_labels(column: Column, records: Records) -> tuple[np.ndarray, list[str]]:
    table = column.table
    cells = table.get_cells(column.index)[records.record_indices]
    year_index = table.find_index("((contract|delivery) )?year")
    is_month = column.has_name("(.* )?month")
    if is_month and year_index is not None and not re.search(r"\D\d\d|\d{4}", format_cell(cells[0])):
        years = table.get_cells(year_index)[records.record_indices]
        pairs = zip(map(format_cell, cells), map(format_cell, years), strict=True)
        cells = np.array([f"{y}-{m}" if m.isdecimal() else f"{m}{y}" for m, y in pairs], dtype=object)
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    names = [format_cell(cell) for cell in distinct]
    if is_month and all(map(str.isdecimal, names)) and max(map(int, names)) <= 12:
        # Positions start at 1 on every date; calendar months do not.
        first_numbers = pd.Series(np.array(list(map(int, names)))[codes]).groupby(records.dates).first()
        if (first_numbers != 1).mean() > 0.1:
            raise OilcastError(
                f"Column {quote_cell(column.name)} could hold positions or calendar months. "
                f"Write {LABEL_EXAMPLES}."
            )
    return codes, names


def _build_curve_table(quotes: list[_Settlements]) -> pd.DataFrame:
    contracts = {name: q.contracts[name] for q in quotes for name in q.labels if name in q.contracts}
    _check_contracts(contracts)
    names, parts = {name: code for code, name in enumerate(contracts)}, []
    for quote in quotes:
        records = quote.records
        codes = np.array([names.get(name, -1) for name in quote.labels])[quote.codes]
        codes = np.broadcast_to(codes, records.values.shape)
        # Vendors write 0 for a contract that is not listed.
        mask = np.isfinite(records.values) & (records.values != 0) & (codes >= 0)
        row_count, counts = len(mask), mask.sum(axis=1)
        expiries = np.full(row_count, "NaT", "datetime64[D]") if quote.expiries is None else quote.expiries
        times = np.zeros(row_count, int) if records.intraday_order is None else records.intraday_order
        row_fields = (field.repeat(counts) for field in (records.dates, records.row_numbers, expiries, times))
        parts.append((codes[mask], records.values[mask], *row_fields))
    codes, values, dates, row_numbers, expiries, times = map(np.concatenate, zip(*parts, strict=True))
    if not len(values):
        raise OilcastError("The file has no settlements.")
    ranks = np.array([contract.rank for contract in contracts.values()])[codes]
    deliveries, keys = np.full(len(codes), "NaT", "datetime64[s]"), ranks
    first_contract = next(iter(contracts.values()))
    if first_contract.month:
        months = resolve_delivery_months(list(contracts.values()), codes, dates)
        deliveries, keys = _to_seconds(months), months.astype(int)
    elif first_contract.expiry:
        # The delivery month depends on the product's expiry rule, which the caller applies.
        expiries = _get_expiry_labels(contracts)[codes]
        keys = expiries.astype(int)
        ranks = pd.Series(keys).groupby(dates.astype(int)).rank("dense").to_numpy(int)
    indices = select_unique_rows(dates, values, row_numbers, keys, times)
    starts = np.flatnonzero(np.r_[True, np.diff(dates[indices].astype(int)) > 0])
    is_filled = mask_filled_days(dates[indices[starts]], values[indices[starts]])
    indices = indices[~is_filled.repeat(np.diff(starts, append=len(indices)))]
    columns = {
        "date": _to_seconds(dates[indices]),
        "contract": pd.Categorical.from_codes(codes[indices], pd.Index(list(names))),
        "rank": ranks[indices],
        "delivery": deliveries[indices],
        "settlement": values[indices],
        "expiry": _to_seconds(expiries[indices]),
    }
    return pd.DataFrame(columns, copy=False)


def _to_seconds(dates: np.ndarray) -> np.ndarray:
    return dates.astype("datetime64[s]")  # faster than pandas' own conversion


def _get_expiry_labels(contracts: dict[str, Contract]) -> np.ndarray:
    """Rejects dates that stand for delivery months, such as each month's 15th or last day."""
    expiries = np.array([contract.expiry for contract in contracts.values()], "datetime64[D]")
    index = pd.DatetimeIndex(expiries)
    has_fixed_day = len(index) > 1 and (index.day.nunique() == 1 or index.is_month_end.all())
    if has_fixed_day or not np.is_busday(expiries).all():
        raise OilcastError(
            f"Contract labels such as {quote_cell(next(iter(contracts)))} could be expiry dates or delivery "
            f"months. Write {LABEL_EXAMPLES}."
        )
    return expiries


def _check_contracts(contracts: dict[str, Contract]) -> None:
    if not contracts:
        raise OilcastError(f"The file names no contract. Label each column or row with {LABEL_EXAMPLES}.")
    labels_by_kind = {
        "a position" if contract.rank else "a delivery month" if contract.month else "an expiry date": label
        for label, contract in contracts.items()
    }
    if len(labels_by_kind) > 1:
        kinds = " and ".join(f"{quote_cell(label)} is {kind}" for kind, label in labels_by_kind.items())
        raise OilcastError(f"The contract labels are mixed: {kinds}. Use one kind of label.")
    if len(roots := sorted({contract.root.upper() for contract in contracts.values()} - {""})) > 1:
        raise OilcastError(
            f"The product is ambiguous: the file has contracts of {', '.join(map(quote_cell, roots[:12]))}. "
            f"Give one {COLUMN_OPTION}."
        )
