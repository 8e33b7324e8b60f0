"""What git and DVC record about a workspace."""

import os
import subprocess
from pathlib import Path

from oilcast.errors import OilcastError
from oilcast.params import read_yaml
from oilcast.runtime.files import describe_os_error, hash_path
from oilcast.workspace.paths import Workspace

# Paths that a pipeline run itself modifies.
GENERATED_PATHS = ("*dvc.lock", "ledger")


def track_data(root: Path) -> None:
    """The equivalent of `dvc add data`."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    try:
        with Repo(str(root)) as repo:
            repo.scm_context.quiet = True
            repo.add(str(root / "data"))
    except (DvcException, OSError) as error:
        cause = describe_os_error(error) if isinstance(error, OSError) else error
        raise OilcastError(
            f"data/ is up to date, but data.dvc is not: {cause}\nRun `dvc add data`."
        ) from None


def require_pulled_data(root: Path) -> None:
    """In a clone that has not pulled, new data would replace the pointer to the remote's history."""
    if not (root / "data").exists() and (root / "data.dvc").exists():
        from dvc.config import Config

        if Config(str(root / ".dvc"))["remote"]:
            raise OilcastError(
                "data/ is missing, and data.dvc records data in a DVC remote. Run `dvc pull data.dvc`. "
                "To start without that data, run `mkdir data` first."
            )


def query_git(directory: Path, *arguments: str) -> str | None:
    """The command's output, or None if it fails."""
    try:
        result = subprocess.run(
            ["git", "--no-optional-locks", *arguments], cwd=directory, capture_output=True, text=True
        )
    except FileNotFoundError:
        return None
    return None if result.returncode else result.stdout.strip()


def get_workspace_id(directory: Path) -> str | None:
    """The repository's first commit, which all its clones share. None in a shallow clone."""
    if query_git(directory, "rev-parse", "--is-shallow-repository") != "false":
        return None
    return query_git(directory, "rev-list", "--first-parent", "--max-parents=0", "HEAD")


def is_head_behind(directory: Path, revision: str) -> bool:
    """Whether HEAD is a strict ancestor of `revision`."""
    counts = query_git(directory, "rev-list", "--left-right", "--count", f"HEAD...{revision}", "--")
    ahead_count, behind_count = map(int, (counts or "0 0").split())
    return ahead_count == 0 and behind_count > 0


def is_dvc_experiment(workspace: Workspace) -> bool:
    return workspace.root != workspace.home or any(
        os.environ.get(name) for name in ("DVC_EXP_NAME", "DVC_EXP_BASELINE_REV")
    )


def collect_lineage_tags(workspace: Workspace) -> dict[str, str]:
    """The commit, whether the tree differs from it, and the hashes of data/."""
    commit = query_git(workspace.root, "rev-parse", "HEAD")
    exclusions = [f":(exclude){path}" for path in GENERATED_PATHS]
    changes = query_git(workspace.root, "status", "--porcelain", "--", ".", *exclusions)
    dvc_hash = _get_verified_dvc_hash(workspace)
    tags = {
        "mlflow.source.git.commit": commit,
        "mlflow.source.git.dirty": commit and str(bool(changes) or dvc_hash is None).lower(),
        "data_hash": hash_path(workspace.data) if workspace.data.exists() else None,
        "data_dvc": dvc_hash,
        "dvc_experiment": os.environ.get("DVC_EXP_NAME"),
    }
    return {name: value for name, value in tags.items() if value}


def _get_verified_dvc_hash(workspace: Workspace) -> str | None:
    """The hash in data.dvc, or None if data/ has changed since `dvc add`."""
    pointer_file = workspace.root / "data.dvc"
    if not pointer_file.exists() or not workspace.data.exists():
        return None
    from dvc_data.hashfile.build import build
    from dvc_data.hashfile.db import HashFileDB
    from dvc_objects.fs import localfs

    database = HashFileDB(localfs, str(workspace.root / ".dvc" / "cache"))
    _, _, tree = build(database, str(workspace.data), localfs, "md5", dry_run=True)
    return tree.oid if read_yaml(pointer_file)["outs"][0].get("md5") == tree.oid else None
