"""Creation of a workspace: a git repository with DVC, the pipeline and data."""

import shutil
import subprocess
import uuid
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path

from oilcast.errors import OilcastError
from oilcast.params import TEMPLATE_DIRECTORY
from oilcast.runtime.files import remove_entries_except, write_atomic
from oilcast.workspace.paths import Workspace
from oilcast.workspace.versioning import query_git, track_data

# Path in a workspace: file name in the package's template directory.
TEMPLATE_FILES = {
    "dvc.yaml": "stages.yaml",  # DVC would load a packaged dvc.yaml as a second pipeline
    "params.yaml": "params.yaml",
    ".gitignore": "gitignore",
    ".gitattributes": "gitattributes",
    ".dvcignore": "dvcignore",
    ".dvc/config": "dvc-config",
    ".dvc/.gitignore": "dvc-gitignore",
    ".dvc/plots/by_series.json": "by_series.json",
    "mlruns/README.md": "mlruns.md",
    "positions.csv": "positions.csv",
}


def create_workspace(directory: Path, write_data: Callable[[Path], object]) -> Workspace:
    """Create and commit a workspace; `write_data` populates data/. A failure removes all created files."""
    if shutil.which("git") is None:
        raise OilcastError("A workspace is a git repository, and git is not on PATH. Install git.")
    if directory.exists() and not directory.is_dir():
        raise OilcastError(f"{directory} is a file. Choose a directory.")
    # The example positions are omitted where the user already has positions or prices of their own.
    has_user_files = any(directory.glob("positions.*")) or any(directory.glob("data/*"))
    template_files = [name for name in TEMPLATE_FILES if not (has_user_files and name == "positions.csv")]
    tracked_files = [*template_files, "data.dvc"]
    if existing_files := [name for name in tracked_files if (directory / name).exists()]:
        raise OilcastError(f"{directory} already has {', '.join(existing_files)}. Choose another directory.")
    try:
        with ExitStack() as rollback:
            _register_cleanup(rollback, directory)
            write_template(directory, template_files)
            _run_git(directory, "init")
            write_data(directory / "data")
            track_data(directory)
            rollback.callback(query_git, directory, "reset", "--", *tracked_files)
            _commit_files(directory, tracked_files)
            rollback.pop_all()
    except (OilcastError, OSError) as error:
        # A nested error's advice refers to the workspace that has just been removed.
        cause = str(error).removesuffix("\nRun `dvc add data`.")
        raise OilcastError(
            f"Cannot create a workspace in {directory}: {cause}\n"
            "No files were kept. Fix the cause and run `oilcast init` again."
        ) from None
    return Workspace(directory, directory / "params.yaml")


def write_template(directory: Path | str, names: Iterable[str] = TEMPLATE_FILES) -> None:
    for name in names:
        write_atomic(Path(directory, name), (TEMPLATE_DIRECTORY / TEMPLATE_FILES[name]).read_bytes())


def _register_cleanup(rollback: ExitStack, directory: Path) -> None:
    if missing_directories := [path for path in (directory, *directory.parents) if not path.exists()]:
        rollback.callback(shutil.rmtree, missing_directories[-1], ignore_errors=True)
        return
    for path in (directory, *(directory / name for name in ("data", "mlruns", ".dvc", ".dvc/plots"))):
        if path.is_dir():
            rollback.callback(remove_entries_except, path, {entry.name for entry in path.iterdir()})


def _commit_files(directory: Path, names: list[str]) -> None:
    """DVC experiments require an initial commit, also where git has no configured identity."""
    has_identity = query_git(directory, "var", "GIT_COMMITTER_IDENT") is not None
    identity = [] if has_identity else ["-c", "user.name=oilcast", "-c", "user.email=oilcast@localhost"]
    _run_git(directory, "add", "--", *names)
    # The first commit's hash identifies the workspace on a shared MLflow server, so it must be unique.
    message = f"Start an oilcast workspace\n\nWorkspace: {uuid.uuid4()}"
    _run_git(directory, *identity, "commit", "-m", message, "--", *names)


def _run_git(directory: Path, *arguments: str) -> None:
    result = subprocess.run(["git", *arguments], cwd=directory, capture_output=True, text=True)
    if result.returncode:
        raise OilcastError(f"git exited with status {result.returncode}: {result.stderr.strip()}")
