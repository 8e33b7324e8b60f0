"""Atomic writes and content hashes."""

import hashlib
import json
import os
import uuid
from pathlib import Path
from typing import Any


def write_atomic(path: Path, content: bytes | str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        with temporary_path.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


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
