"""The SQLite file of the embedded store. Reading it directly avoids importing MLflow, which takes seconds."""

import os
import sqlite3
from collections.abc import Generator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from oilcast.errors import OilcastError
from oilcast.runtime.files import write_atomic

BUSY_TIMEOUT_SECONDS = 20
# MLflow stores absolute paths in these columns, which are invalid in a moved or copied workspace.
LOCATION_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


class CorruptStoreError(OilcastError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(
            f"The MLflow database {path} is corrupt ({cause}). Restore it from a backup, or rename the file "
            "and run `dvc repro`, which publishes the current runs and champions to a new database."
        )


def get_sqlite_uri(path: Path) -> str:
    # SQLAlchemy percent-decodes the path and splits it at "?".
    return "sqlite:///" + path.as_posix().replace("%", "%25").replace("?", "%3F")


@dataclass(frozen=True)
class Database:
    directory: Path

    @property
    def path(self) -> Path:
        return self.directory / "mlflow.db"

    @property
    def artifact_root(self) -> Path:
        return self.directory / "artifacts"

    @property
    def recorded_artifact_uri(self) -> str | None:
        """The artifact root to which the stored paths refer."""
        file = self.directory / "location"
        return file.read_text() if file.exists() else None

    @contextmanager
    def open_connection(self) -> Generator[sqlite3.Connection]:
        """A connection whose statements form one transaction. It never creates the file."""
        uri = f"{self.path.as_uri()}?mode=rw"
        try:
            connection = sqlite3.connect(uri, timeout=BUSY_TIMEOUT_SECONDS, uri=True, autocommit=False)
            with closing(connection):
                yield connection
                connection.commit()
        except sqlite3.DatabaseError as error:
            # The error for text that cannot be decoded has no SQLite name.
            is_corrupt = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT").startswith(
                ("SQLITE_CORRUPT", "SQLITE_NOTADB")
            )
            if is_corrupt or str(error).startswith("no such table"):
                raise CorruptStoreError(self.path, str(error)) from None
            raise

    def check_integrity(self) -> None:
        with self.open_connection() as connection:
            connection.execute("SELECT * FROM alembic_version")  # an empty file passes quick_check
            (result,) = connection.execute("PRAGMA quick_check(1)").fetchone()
        if result != "ok":
            raise CorruptStoreError(self.path, result.splitlines()[-1])

    def create_file(self) -> None:
        """Migrate under a temporary name, because an interrupted migration leaves an unusable file."""
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        temporary_path = self.path.with_name(f".new-{os.getpid()}.db")
        self.artifact_root.mkdir(parents=True, exist_ok=True)
        SqlAlchemyStore(get_sqlite_uri(temporary_path), self.artifact_root.as_uri()).engine.dispose()
        temporary_path.replace(self.path)
        with suppress(OSError):  # the default location for MLflow's own commands
            (self.directory.parent / "mlflow.db").symlink_to(f"{self.directory.name}/mlflow.db")

    def relocate_artifacts(self) -> None:
        """Rewrite the stored paths if the workspace was moved or copied."""
        old_uri, new_uri = self.recorded_artifact_uri, self.artifact_root.as_uri()
        if old_uri == new_uri:
            return
        if old_uri:
            with self.open_connection() as connection:
                for table, column in LOCATION_COLUMNS.items():
                    statement = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
                    connection.execute(statement, (old_uri, new_uri))
        write_atomic(self.directory / "location", new_uri)

    def find_completed_run_id(self, experiment_name: str, key: str) -> str | None:
        if not self.path.exists():
            return None
        with self.open_connection() as connection:
            row = connection.execute(
                "SELECT run_uuid FROM tags JOIN runs USING (run_uuid) JOIN experiments USING (experiment_id) "
                "WHERE key = 'key' AND value = ? AND experiments.name = ? "
                "AND runs.lifecycle_stage = 'active' AND status IN ('FINISHED', 'FAILED')",
                (key, experiment_name),
            ).fetchone()
        return row[0] if row else None
