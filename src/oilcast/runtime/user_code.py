"""The files of a user's model: their hash, and a warning when it reads a file that the hash omits."""

import os
import sys
import traceback
from functools import cache
from pathlib import Path
from typing import Any

from oilcast.runtime.console import print_note
from oilcast.runtime.files import hash_path, hash_values
from oilcast.runtime.fingerprint import PACKAGE_DIRECTORY

MAX_REHASHED_BYTES = 2**20  # a larger file is read again only if its size or modification time has changed
_watched_code: set[Path] = set()
_ignored_files: set[Path] = set()  # opened before, so a file that the model wrote is not reported


def hash_user_files(code: Path) -> str:
    """The hash of a module, or of a package with its data files. From now on, other reads are reported."""
    if not _watched_code:
        sys.addaudithook(_report_unhashed_read)
    _watched_code.add(code)
    if not code.is_dir():
        return hash_path(code)
    files = sorted(file for file in code.rglob("*") if file.is_file() and not _is_generated(file, code))
    return hash_values([(file.relative_to(code).as_posix(), _hash_file(file)) for file in files])


def _is_generated(file: Path, directory: Path) -> bool:
    return any(part.startswith((".", "__pycache__")) for part in file.relative_to(directory).parts)


def _hash_file(file: Path) -> str:
    if (status := file.stat()).st_size <= MAX_REHASHED_BYTES:
        return hash_path(file)
    return _hash_large_file(file, status.st_size, status.st_mtime_ns)


@cache
def _hash_large_file(file: Path, size: int, modification_time: int) -> str:
    return hash_path(file)


def _report_unhashed_read(event: str, arguments: tuple[Any, ...]) -> None:
    """A key is needed before the model runs, so it cannot include the files that the model then opens."""
    if event != "open" or not isinstance(arguments[0], str) or not (code := _find_calling_code()):
        return
    file, code, flags = Path(arguments[0]).resolve(), code.resolve(), arguments[2]
    if file in _ignored_files or not file.is_relative_to(code.parent):
        return
    _ignored_files.add(file)
    is_code = any(map(file.is_relative_to, (code, sys.prefix, PACKAGE_DIRECTORY)))
    is_written = flags & (os.O_WRONLY | os.O_RDWR)
    if file.is_file() and not (is_code or is_written or _is_generated(file, code.parent)):
        print_note(
            f"Warning: {code.name} reads {file.relative_to(code.parent)}, which is not hashed, so cached "
            "fits are reused after that file changes. Move the model and the file into one package."
        )


def _find_calling_code() -> Path | None:
    """The user's module or package that is opening a file, directly or through a library."""
    for frame, _ in traceback.walk_stack(sys._getframe(1).f_back):
        if (source := frame.f_code.co_filename).startswith(f"{PACKAGE_DIRECTORY}{os.sep}"):
            return None
        for code in tuple(_watched_code):
            if source == str(code) or source.startswith(f"{code}{os.sep}"):
                return code
    return None
