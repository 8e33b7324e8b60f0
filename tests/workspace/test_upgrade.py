import tarfile

import pytest
from ruamel.yaml import YAML
from workspaces import REPOSITORY, init_workspace, run_command

from oilcast import api
from oilcast.errors import OilcastError
from oilcast.params import TEMPLATE_DIRECTORY, read_yaml
from oilcast.workspace.upgrade import reject_outdated_pipeline, upgrade_pipeline

TEMPLATE = read_yaml(TEMPLATE_DIRECTORY / "stages.yaml")
USER_STAGE = """\
  # Copies the forecast to the desk's share.
  share:
    cmd: cp outputs/forecast.csv shared.csv  # overwrites
    deps: [outputs/forecast.csv, outputs/backtests/garch]

"""


@pytest.fixture(scope="module")
def released_text():
    with tarfile.open(REPOSITORY / "tests" / "released" / "format-1.tar.xz") as archive:
        member = next(member for member in archive if member.name == "workspace/dvc.yaml")
        return archive.extractfile(member).read().decode()


@pytest.fixture
def pipeline_file(tmp_path, released_text):
    (tmp_path / "dvc.yaml").write_text(released_text)
    return tmp_path / "dvc.yaml"


@pytest.mark.parametrize("next_line", ["  validate:\n", "  compare:\n", "  report:\n", "metrics:\n"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_upgrade_keeps_user_stages_comments_and_a_backup(pipeline_file, released_text, next_line, newline):
    original = released_text.replace(f"\n{next_line}", f"\n{USER_STAGE}{next_line}").replace("\n", newline)
    pipeline_file.write_bytes(original.encode())
    result = upgrade_pipeline(pipeline_file)
    document = read_yaml(pipeline_file)
    assert document["stages"].pop("share") and document == TEMPLATE
    assert USER_STAGE in pipeline_file.read_text()
    assert (result.backup.read_bytes(), result.edited_stages) == (original.encode(), [])


def test_upgrade_is_idempotent_and_overwrites_no_backup(pipeline_file):
    pipeline_file.with_name("dvc.yaml.bak").write_text("earlier")
    assert upgrade_pipeline(pipeline_file).backup.name == "dvc.yaml.bak1"
    upgraded_text = pipeline_file.read_text()
    assert upgrade_pipeline(pipeline_file).backup is None
    assert pipeline_file.read_text() == upgraded_text
    assert pipeline_file.with_name("dvc.yaml.bak").read_text() == "earlier"


def test_edited_stage_is_kept_in_a_valid_pipeline(tmp_path, released_text, monkeypatch):
    monkeypatch.chdir(init_workspace(tmp_path, with_database=False))
    command = "oilcast report && cp outputs/report.html /srv"
    (tmp_path / "dvc.yaml").write_text(released_text.replace("oilcast report", command))
    assert "Kept the stages forecast, report, because" in api.upgrade()[-1]
    stages = read_yaml(tmp_path / "dvc.yaml")["stages"]
    assert (stages["report"]["cmd"], stages["backtest"]) == (command, TEMPLATE["stages"]["backtest"])
    assert '"compare" -> "report"' in run_command(tmp_path, "dvc", "dag", "--dot").stdout


def test_flow_style_is_rejected_without_a_change(pipeline_file):
    YAML(typ="safe").dump(read_yaml(pipeline_file), pipeline_file)  # block style with sorted keys is accepted
    flow_file = pipeline_file.with_name("flow.yaml")
    yaml = YAML(typ="safe")
    yaml.default_flow_style = True
    yaml.dump(read_yaml(pipeline_file), flow_file)
    upgrade_pipeline(pipeline_file)
    assert read_yaml(pipeline_file) == TEMPLATE
    original = flow_file.read_text()
    with pytest.raises(OilcastError, match="flow style"):
        upgrade_pipeline(flow_file)
    assert flow_file.read_text() == original


def test_removed_commands_are_replaced_in_edited_stages(pipeline_file, released_text):
    pipeline_file.write_text(released_text.replace("    cmd: oilcast", "    cmd: nice oilcast"))
    with pytest.raises(OilcastError, match="oilcast upgrade"):
        reject_outdated_pipeline(pipeline_file)
    assert upgrade_pipeline(pipeline_file).backup
    reject_outdated_pipeline(pipeline_file)
    stages = read_yaml(pipeline_file)["stages"]
    commands = [stage["cmd"] for stage in (stages["features"], stages["tune"]["do"], stages["compare"])]
    assert commands == [f"nice oilcast stage {name}" for name in ("prepare", "tune", "compare")]


def test_missing_patterns_are_appended_to_the_users_own(tmp_path, monkeypatch):
    monkeypatch.chdir(init_workspace(tmp_path, with_database=False))
    expected = {"secrets.env", *(tmp_path / ".gitignore").read_text().splitlines()}
    (tmp_path / ".gitignore").write_text("/data\nsecrets.env")
    assert api.upgrade() == ["Added the new patterns to .gitignore."]
    assert sorted((tmp_path / ".gitignore").read_text().splitlines()) == sorted(expected)
