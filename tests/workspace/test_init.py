import pytest
from workspaces import REPOSITORY, get_template_workspace, run_command

from oilcast import api
from oilcast.errors import OilcastError
from oilcast.workspace.init import TEMPLATE_FILES, create_workspace

PRICES = "date,value\n2020-01-02,61.17\n"


def list_files(directory):
    return sorted(path for path in directory.rglob("*") if ".git" not in path.parent.parts)


@pytest.fixture
def rejected_commits(tmp_path, monkeypatch):
    """A git configuration whose pre-commit hook fails."""
    hook = tmp_path / "hooks" / "pre-commit"
    hook.parent.mkdir()
    hook.write_text("#!/bin/sh\necho rejected by policy >&2\nexit 1\n")
    hook.chmod(0o755)
    (tmp_path / "gitconfig").write_text(f"[core]\nhooksPath = {hook.parent}\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))


def test_new_workspace_matches_the_repository():
    if not (REPOSITORY / ".git").exists():
        pytest.skip("requires a git checkout")
    directory = get_template_workspace()
    for name in (*TEMPLATE_FILES, "data.dvc"):
        # A pipeline run may have modified the checkout's file, so the indexed version is compared.
        expected = run_command(REPOSITORY, "git", "show", f":{name}").stdout
        assert (directory / name).read_text() == expected, name
    assert run_command(directory, "git", "status", "--porcelain").stdout == ""


def test_init_rejects_an_existing_workspace():
    with pytest.raises(OilcastError, match=r"already has dvc\.yaml"):
        api.init(get_template_workspace())


def test_init_keeps_existing_data_and_positions(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "wti.csv").write_text(PRICES)
    (tmp_path / "positions.xlsx").write_text("book")
    api.init(tmp_path)
    assert [path.read_text() for path in (tmp_path / "data").iterdir()] == [PRICES]
    assert [path.read_text() for path in tmp_path.glob("positions.*")] == ["book"]


def test_failed_init_removes_the_new_directories(tmp_path, rejected_commits):
    with pytest.raises(OilcastError, match=r"(?s)rejected by policy.*run `oilcast init` again"):
        api.init(tmp_path / "desk" / "oil")
    assert not (tmp_path / "desk").exists()


def test_failed_init_restores_an_existing_repository(tmp_path, rejected_commits):
    (directory := tmp_path / "oil").mkdir()
    run_command(directory, "git", "init")
    (directory / "data").mkdir()
    (directory / "data" / "wti.csv").write_text(PRICES)
    original_files = list_files(directory)
    with pytest.raises(OilcastError, match="rejected by policy"):
        api.init(directory)
    assert list_files(directory) == original_files
    assert run_command(directory, "git", "ls-files").stdout == ""


def test_interrupted_init_removes_its_files(tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        create_workspace(tmp_path, interrupt)
    assert list(tmp_path.iterdir()) == []
