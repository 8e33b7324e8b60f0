"""The layout of a data directory: NAME.* is a series, MARKET_curve.* a curve, vintages/ their history."""

import re
from collections.abc import Collection
from pathlib import Path

from oilcast.data.parsing.files.formats import SUFFIXES
from oilcast.errors import OilcastError
from oilcast.params.base import NAME_PATTERN

NAME_RULE = "A name is up to 40 lower-case letters, digits and underscores, and starts with a letter."
CURVE_SUFFIX = "_curve"
QUOTES_NAME = "quotes"  # the user's option and forward quotes, which are no series
BACKUP_NAME = re.compile(r"(\w+?)_?(old|new|bak|backup|copy|orig|original|prev|previous|tmp|temp)_?\d*")


def is_valid_name(text: str) -> bool:
    return re.fullmatch(NAME_PATTERN, text) is not None


def get_curve_market(name: str, entries: Collection[str] = ()) -> str | None:
    """The market if `name` is MARKET_curve. A name among `entries`, such as yield_curve, is a series."""
    return name.removesuffix(CURVE_SUFFIX) if name.endswith(CURVE_SUFFIX) and name not in entries else None


def get_vintages_path(directory: Path, name: str) -> Path:
    return directory / "vintages" / f"{name}.parquet"


def is_general_format(path: Path) -> bool:
    """Whether the suffix is one that archives, metadata and notes have too."""
    return path.suffix.lower() in (".json", ".jsonl", ".xml", ".html", ".htm", ".zip", ".gz")


def list_input_files(directory: Path) -> dict[str, Path]:
    """The series and curve files by name, without hidden files, Excel's lock files and other formats."""
    files: dict[str, Path] = {}
    for path in sorted(Path(directory).glob("[!.~]*"), key=lambda path: (is_general_format(path), path)):
        if path.suffix.lower() not in SUFFIXES or not path.is_file():
            continue
        is_archive = path.suffix.lower() in (".gz", ".zip")
        name = (path.name.partition(".")[0] if is_archive else path.stem).lower()
        if is_general_format(path) and (name in files or not is_valid_name(name)):
            continue
        if not is_valid_name(name):
            raise OilcastError(f"{path} cannot be a series. {NAME_RULE} Rename the file, or move it away.")
        if name in files:
            raise OilcastError(
                f"{directory} has two files for '{name}': {files[name].name} and {path.name}. Remove one."
            )
        files[name] = path
    return dict(sorted(files.items()))


def list_series_files(directory: Path, entries: Collection[str] = ()) -> dict[str, Path]:
    """Each series' file, by name. `entries` are the names under `series` in params.yaml."""
    files = list_input_files(directory)
    return {
        name: path
        for name, path in files.items()
        if not get_curve_market(name, entries) and name != QUOTES_NAME
    }


def find_backup_original(name: str, names: Collection[str]) -> str | None:
    """The name among `names` that `name` is a copy of, such as wti for wti_old."""
    match = BACKUP_NAME.fullmatch(name)
    return match[1] if match and match[1] in names else None
