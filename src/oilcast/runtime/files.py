"""Atomic writes and content hashes."""

import errno
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Collection
from pathlib import Path
from typing import Any

from oilcast.errors import OilcastError

DISK_FULL_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def write_atomic(path: Path, content: bytes | str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        with temporary_path.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        error.filename = str(path)  # a failed write has none, and a failed open has the temporary name
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def link_file(source: Path | str, destination: Path | str) -> None:
    try:
        os.link(source, destination)
    except OSError:  # a different file system, or one without hard links
        shutil.copyfile(source, destination)


def remove_entries_except(directory: Path, names: Collection[str]) -> None:
    for path in [path for path in directory.iterdir() if path.name not in names]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def describe_os_error(error: OSError) -> str:
    """The error's message, with the remedy if the disk is full."""
    if error.errno not in DISK_FULL_ERRORS:
        return str(error)
    return (
        f"Cannot write {error.filename or 'a file'}: {os.strerror(error.errno or 0)}. The stored files are "
        "intact. Free disk space or raise the quota, and run the command again. In a workspace, "
        ".oilcast/cache can be deleted; set TMPDIR if the temporary directory is the one that is full."
    )


def write_json(path: Path, value: Any) -> None:
    write_atomic(path, json.dumps(value, indent=1, default=str) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def hash_values(*parts: Any) -> str:
    """A short hash of bytes and JSON-like values."""
    hasher = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else json.dumps(part, sort_keys=True, default=str).encode()
        hasher.update(len(data).to_bytes(8))
        hasher.update(data)
    return hasher.hexdigest()[:20]


def hash_path(path: Path, pattern: str = "*") -> str:
    """The hash of a file, or of the names and contents of a directory's non-hidden files."""
    if not path.exists():
        raise FileNotFoundError(f"Cannot hash {path}: it does not exist.")
    if path.is_file():
        return hash_values(path.read_bytes())
    files = sorted(file for file in path.rglob(pattern) if file.is_file() and not file.name.startswith("."))
    return hash_values(
        [(file.relative_to(path).as_posix(), hash_values(file.read_bytes())) for file in files]
    )


def require_empty_directory(path: Path) -> None:
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise OilcastError(f"{path} already exists and is not an empty directory. Choose a new one.")
