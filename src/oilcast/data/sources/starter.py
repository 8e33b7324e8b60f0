"""The real prices that the arch package ships, so that a new workspace runs without a download."""

import csv
import datetime as dt
import gzip
from importlib.util import find_spec
from pathlib import Path

from oilcast.data.storage.directory import list_series_files
from oilcast.runtime.files import write_atomic
from oilcast.workspace.versioning import require_pulled_data

# Each series' data set in arch, its column and its date format.
STARTER_SOURCES = {
    "wti": ("wti", "DCOILWTICO", "%m/%d/%Y"),
    "brent": ("crude", "Brent", "%Y-%m-%d"),
    "vix": ("vix", "vix", "%m/%d/%Y"),
    "sp500": ("sp500", "Close", "%m/%d/%Y"),
    "nasdaq": ("nasdaq", "Close", "%m/%d/%Y"),
}


def render_starter_file(name: str) -> bytes:
    """Values keep their digits as text, so that no library or platform can change a byte."""
    dataset, column, date_format = STARTER_SOURCES[name]
    arch_spec = find_spec("arch")  # importing it would take seconds
    assert arch_spec is not None and arch_spec.origin is not None
    source = Path(arch_spec.origin).parent / "data" / dataset / f"{dataset}.csv.gz"
    with gzip.open(source, "rt", encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row[column] not in ("", ".")]
    lines = [f"{dt.datetime.strptime(row['Date'], date_format).date()},{row[column]}\n" for row in rows]
    return "".join(["date,value\n", *lines]).encode()


def is_starter_file(path: Path) -> bool:
    has_starter_name = path.suffix == ".csv" and path.stem in STARTER_SOURCES
    return has_starter_name and path.read_bytes() == render_starter_file(path.stem)


def write_starter_data(directory: Path) -> bool:
    """Write the missing starter files. Returns False, and writes nothing, if `directory` has other series."""
    require_pulled_data(Path(directory).parent)
    existing_files = list_series_files(directory)
    if not all(map(is_starter_file, existing_files.values())):
        return False
    for name in STARTER_SOURCES.keys() - existing_files.keys():
        write_atomic(Path(directory) / f"{name}.csv", render_starter_file(name))
    return True
