"""The ledger: an append-only CSV record of issued forecasts, one file for each market and year of origin.

The challengers' forecasts have files of the same format in ledger/challenger/.
"""

import csv
import datetime as dt
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from oilcast.errors import OilcastError
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.runtime.console import print_note
from oilcast.runtime.files import hash_values, write_atomic
from oilcast.tracking.versions import Alias
from oilcast.workspace.paths import Workspace

FORMAT_1_TYPES = {
    **dict.fromkeys(["issued", "entry", "market", "sampling", "model"], pa.string()),
    **dict.fromkeys(["origin", "target"], pa.date32()),
    "horizon": pa.int64(),
    **dict.fromkeys(["last", "mean", *QUANTILE_COLUMNS], pa.float64()),
    "version": pa.int64(),
    **dict.fromkeys(["drivers", "stale_drivers"], pa.string()),
}
# Columns are only ever appended, so that a migrated line starts with the original line.
COLUMN_TYPES = FORMAT_1_TYPES | {
    **dict.fromkeys(["late_drivers", "unit"], pa.string()),
    "calibrated": pa.bool_(),
    **dict.fromkeys(["fitted_until", "observed_date"], pa.date32()),
    **dict.fromkeys(["observed_price", "curve", "confidence"], pa.float64()),
    **dict.fromkeys(["var_long", "es_long", "var_short", "es_short"], pa.float64()),
    "nowcast_error": pa.float64(),
}
LEDGER_COLUMNS = list(COLUMN_TYPES)
RELEASED_HEADERS = (list(FORMAT_1_TYPES), LEDGER_COLUMNS[:-1])
HEADER = ",".join(LEDGER_COLUMNS).encode() + b"\n"
FILE_NAME_PATTERN = re.compile(r"(?P<market>\w+)-(?P<year>\d{4})\.csv")


class DamagedLedgerError(OilcastError):
    def __init__(self, path: Path, cause: str) -> None:
        name = "/".join(path.parts[-2 if path.parent.name == "ledger" else -3 :])
        super().__init__(
            f"Cannot read {path}: {cause} To recover, restore the file from a backup or with "
            f"`git checkout -- {name}`, or move it out of ledger/ to start a new one."
        )


def append_to_ledger(
    workspace: Workspace, table: pd.DataFrame, issued: dt.datetime, alias: Alias = "champion"
) -> int:
    """Append the live forecast table, and return the number of new lines.

    A task's rows are skipped if they repeat its last entry for that origin. A market is skipped if the
    ledger has a later origin, since such a forecast reruns the past. If a file is damaged, none is written.
    """
    new_contents, line_count = {}, 0
    with workspace.lock("ledger"):
        for market, rows in table.groupby("market", sort=False):
            origin = rows["origin"].max()
            entries = read_ledger(workspace, str(market), origin.year, ["entry", "sampling", "origin"], alias)
            if len(entries) and (latest_origin := entries["origin"].max()) > origin:
                print_note(
                    f"{market}: the forecast from {origin.date()} is not recorded, "
                    f"because the ledger already has one from {latest_origin.date()}."
                )
                continue
            if lines := _format_new_lines(rows, entries[entries["origin"] == origin], issued):
                path = _get_directory(workspace, alias) / f"{market}-{origin.year}.csv"
                new_contents[path] = _read_in_current_format(path) + lines
                line_count += lines.count(b"\n")
        for temporary_file in workspace.ledger.rglob(".*.tmp"):  # left by a killed process
            temporary_file.unlink()
        for path, content in new_contents.items():
            write_atomic(path, content)
    return line_count


def migrate_ledger(workspace: Workspace) -> list[Path]:
    """Add the current columns to files of an earlier format, and return those files."""
    with workspace.lock("ledger"):
        paths = [path for path in list_ledger_files(workspace) if _read_header(path) != LEDGER_COLUMNS]
        for path in paths:
            _read_file(path, LEDGER_COLUMNS)
        for path in paths:
            write_atomic(path, _read_in_current_format(path))
    return paths


def read_ledger(
    workspace: Workspace,
    market: str | None = None,
    first_year: int | None = None,
    columns: Sequence[str] | None = None,
    alias: Alias = "champion",
) -> pd.DataFrame:
    """The rows in order of issue within each market. Columns that an older file lacks are empty."""
    columns = list(columns or LEDGER_COLUMNS)
    schema = pa.schema({name: COLUMN_TYPES[name] for name in columns})
    tables = [_read_file(path, columns) for path in list_ledger_files(workspace, market, first_year, alias)]
    return pa.concat_tables(tables or [schema.empty_table()]).to_pandas(date_as_object=False)


def list_ledger_files(
    workspace: Workspace, market: str | None = None, first_year: int | None = None, alias: Alias = "champion"
) -> list[Path]:
    return [
        path
        for path in sorted(_get_directory(workspace, alias).glob("*.csv"))
        if (match := FILE_NAME_PATTERN.fullmatch(path.name))
        and market in (None, match["market"])
        and int(match["year"]) >= (first_year or 0)
        and path.stat().st_size
    ]


def _get_directory(workspace: Workspace, alias: Alias) -> Path:
    return workspace.ledger if alias == "champion" else workspace.ledger / alias


def _format_new_lines(table: pd.DataFrame, entries: pd.DataFrame, issued: dt.datetime) -> bytes:
    """`table` and `entries` have one market and one origin."""
    last_entries = dict(zip(entries["sampling"], entries["entry"], strict=True))
    timestamp = issued.astimezone(dt.UTC).isoformat(timespec="seconds")
    lines = []
    for sampling, rows in table.groupby("sampling", sort=False):
        quantiles = rows[QUANTILE_COLUMNS].to_csv(index=False, float_format="%.9g")
        entry = hash_values(sampling, str(rows["origin"].iloc[0].date()), rows["model"].iloc[0], quantiles)
        if last_entries.get(sampling) != entry:
            rows = rows.reindex(columns=LEDGER_COLUMNS).assign(issued=timestamp, entry=entry)
            lines.append(rows.to_csv(index=False, header=False, float_format="%.10g", lineterminator="\n"))
    return "".join(lines).encode()


def _read_in_current_format(path: Path) -> bytes:
    """The file's content with the current header and a final newline. Older lines get empty fields."""
    content = path.read_bytes() if path.exists() else b""
    if not content:
        return HEADER
    if padding := b"," * (len(LEDGER_COLUMNS) - len(_read_header(path))):
        return HEADER + b"".join(line + padding + b"\n" for line in content.splitlines()[1:] if line)
    return content if content.endswith(b"\n") else content + b"\n"


def _read_header(path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        line = file.readline(2 * len(HEADER))
    names = next(csv.reader([line]))
    if names in (LEDGER_COLUMNS, *RELEASED_HEADERS):
        return names
    if re.search(r"[;\t\ufffd]", line):
        cause = "it is not comma-separated UTF-8 text, as happens when a spreadsheet program saves it."
    else:
        cause = "line 1 is not the ledger's header; the file is truncated, or its columns were edited."
    raise DamagedLedgerError(path, cause)


def _read_file(path: Path, columns: list[str]) -> pa.Table:
    header, invalid_rows = _read_header(path), []

    def record_invalid_row(row: pyarrow.csv.InvalidRow) -> str:
        invalid_rows.append(row)
        return "error"

    try:
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(use_threads=False),  # line numbers are known only without threads
            pyarrow.csv.ParseOptions(invalid_row_handler=record_invalid_row),
            pyarrow.csv.ConvertOptions(
                column_types=COLUMN_TYPES, include_columns=columns, include_missing_columns=True
            ),
        )
    except pa.ArrowInvalid as error:
        if invalid_rows:
            row = invalid_rows[0]
            cause = (
                f"line {row.number} has {row.actual_columns} fields instead of {len(header)}, as after an "
                "interrupted write or copy. Deleting that line keeps all other entries."
            )
        else:
            cause = (
                "a date or number is no longer in its original format, as happens when a spreadsheet "
                f"program saves the file ({error})."
            )
        raise DamagedLedgerError(path, cause) from None
    for name in columns:
        if name in FORMAT_1_TYPES and table[name].null_count:
            raise DamagedLedgerError(path, f"column {name} has empty cells.")
    return table
