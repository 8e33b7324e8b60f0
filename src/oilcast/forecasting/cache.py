"""A content-addressed cache of results."""

import hashlib
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from oilcast.runtime.files import hash_values, write_atomic

CHECKSUM_BYTES = hashlib.sha256().digest_size
RETENTION_DAYS = 30
MIN_PRUNED_BYTES = 100_000  # most fits and searches are smaller, and more expensive to recompute


@dataclass(frozen=True)
class Cache:
    """With `directory=None` it stores nothing. `get` treats a corrupt entry as a cache miss."""

    directory: Path | None = None

    def get(self, key: str) -> bytes | None:
        if self.directory is None:
            return None
        try:
            stored = (self.directory / key).read_bytes()
        except FileNotFoundError:
            return None
        with suppress(OSError):  # for `prune`; a workspace may be read-only
            os.utime(self.directory / key)
        content = stored[CHECKSUM_BYTES:]
        return content if hashlib.sha256(content).digest() == stored[:CHECKSUM_BYTES] else None

    def put(self, key: str, content: bytes) -> None:
        self.put_file(key, hashlib.sha256(content).digest() + content)

    def get_or_compute(self, inputs: Sequence[object], compute: Callable[[], bytes]) -> bytes:
        """`inputs` holds everything that can change the result."""
        if (content := self.get(key := hash_values(*inputs))) is None:
            self.put(key, content := compute())
        return content

    def put_file(self, name: str, content: bytes) -> None:
        """Without a checksum, so that MLflow's store can hard-link the file instead of copying it."""
        if self.directory is not None:
            write_atomic(self.directory / name, content)

    def find_file(self, name: str) -> Path | None:
        return self.directory / name if self.directory and (self.directory / name).is_file() else None

    def prune(self) -> None:
        """Delete large entries that have not been read for RETENTION_DAYS."""
        if self.directory is None:
            return
        oldest = time.time() - RETENTION_DAYS * 86400
        for file in self.directory.glob("*"):
            with suppress(FileNotFoundError):
                status = file.stat()
                if file.is_file() and status.st_size > MIN_PRUNED_BYTES and status.st_mtime < oldest:
                    file.unlink()
