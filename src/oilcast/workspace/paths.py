"""The locations of a workspace's files."""

import sys
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from oilcast.params import Params, load_params


@dataclass(frozen=True)
class Workspace:
    root: Path
    params_file: Path  # the root's, or that of an additional pipeline below it

    @classmethod
    def locate(cls, start: Path | None = None) -> Workspace | None:
        """The workspace that holds `start` (by default the working directory), if there is one."""
        start = (start or Path.cwd()).resolve()
        ancestors = [start, *start.parents]
        pipeline_directory = next(
            (path for path in ancestors if (path / "params.yaml").exists() and (path / "dvc.yaml").exists()),
            None,
        )
        root = next((path for path in ancestors if (path / ".dvc").is_dir()), None)
        if pipeline_directory is None or root is None:
            return None
        _add_import_root(str(root))
        return cls(root, pipeline_directory / "params.yaml")

    @cached_property
    def params(self) -> Params:
        files = dict.fromkeys([self.root / "params.yaml", self.params_file])
        return load_params(*(file for file in files if file.exists()))

    @property
    def data(self) -> Path:
        return self.root / "data"

    @property
    def outputs(self) -> Path:
        return self.root / self.params.outputs

    @property
    def home(self) -> Path:
        """The root, or the original workspace if this is the temporary copy of `dvc exp run --temp`."""
        return next((path.parent for path in self.root.parents if path.name == ".dvc"), self.root)

    @property
    def mlruns(self) -> Path:
        return self.home / "mlruns"

    @property
    def ledger(self) -> Path:
        return self.home / "ledger"

    @property
    def cache(self) -> Path:
        return self.home / ".oilcast" / "cache"

    @contextmanager
    def lock(self, name: str) -> Generator[None]:
        """Hold an exclusive lock that all processes and threads in this workspace share."""
        from filelock import FileLock

        directory = self.home / ".oilcast"
        directory.mkdir(exist_ok=True)
        with FileLock(directory / f"{name}.lock"):
            yield


_import_roots: set[str] = set()


def _add_import_root(root: str) -> None:
    """Users' models are named by import path. `root` follows installed packages, but no other root."""
    entries = [entry for entry in sys.path if entry != root or root not in _import_roots]
    if root not in entries:
        index = next((index for index, entry in enumerate(entries) if entry in _import_roots), len(entries))
        sys.path[:] = [*entries[:index], root, *entries[index:]]
        _import_roots.add(root)
