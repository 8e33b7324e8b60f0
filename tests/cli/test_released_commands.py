"""Scripts and dvc.yaml files that were written for the first release still parse."""

import shlex
from pathlib import Path

import pytest
import typer

from oilcast.cli.main import app
from oilcast.pipeline.stages import STAGE_FUNCTIONS

COMMAND_LINES = Path(__file__).with_name("released_commands.txt").read_text().splitlines()[1:]


@pytest.fixture(scope="module")
def root_command():
    return typer.main.get_command(app)


@pytest.mark.parametrize("command_line", COMMAND_LINES)
def test_released_command_parses(root_command, command_line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command, arguments = root_command, shlex.split(command_line)
    (tmp_path / "data").mkdir()
    for argument in arguments:
        if argument.endswith((".csv", ".parquet", ".xlsx")):
            (tmp_path / argument).touch()
    while hasattr(command, "commands"):
        command = command.commands[arguments.pop(0)]
    # Raises on an unknown option, a missing argument or an invalid value, and does not run the command.
    assert command.make_context(command.name, list(arguments)).args == []
    if command.name == "stage":
        assert arguments[0] in STAGE_FUNCTIONS
