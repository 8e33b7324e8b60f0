"""The manual's links resolve, and its examples run on the starter data."""

import re
import shlex
import shutil
import sys
from itertools import pairwise

import nbformat
import pytest
import typer
from nbclient import NotebookClient
from typer.testing import CliRunner
from workspaces import REPOSITORY, init_workspace, run_command, run_stages, set_params, start_server

from oilcast.cli.main import app
from oilcast.environment import create_context
from oilcast.pipeline import stages
from tools import commands_page

DOCS = REPOSITORY / "docs"
PAGES = [*REPOSITORY.glob("*.md"), *DOCS.rglob("*.md")]
# The others download, search, listen or change the champion, and have tests of their own.
EXECUTED_COMMANDS = (
    "forecast",
    "backtest",
    "audit",
    "export",
    "compare",
    "models",
    "risk",
    "budget",
    "simulate",
    "value",
    "pnl",
    "hedge",
    "collateral",
    "limits",
    "summary",
)
INPUT_FILE = re.compile(r"[\w/.-]+\.(csv|xlsx|parquet)|[A-Z_]{3,}")


def list_blocks(page):
    """Each fenced block's language and text."""
    return re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text(), re.S | re.M)


def get_block(page_name, language):
    return next(text for tag, text in list_blocks(DOCS / page_name) if tag == language)


def list_commands():
    lines = (
        line.strip()
        for page in PAGES
        if page.parent.name != "tutorials"
        for language, text in list_blocks(page)
        if language == "sh"
        for line in re.split(r"\n| && ", text.replace("\\\n", " "))
    )
    return sorted({tuple(shlex.split(line, comments=True)) for line in lines if line.startswith("oilcast ")})


def parse_command(words):
    """Raises for an unknown subcommand or option."""
    command, arguments = typer.main.get_command(app), list(words[1:])
    while hasattr(command, "commands"):
        command = command.commands[arguments.pop(0)]
    known_options = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
    for word in arguments:
        if word.startswith("--") and word.partition("=")[0] not in known_options:
            raise KeyError(word)


@pytest.fixture(scope="module")
def starter_directory(tmp_path_factory):
    directory = init_workspace(tmp_path_factory.mktemp("starter"))
    shutil.copy(DOCS / "examples" / "reversal.py", directory)
    models = {"no_change": {}, "garch": {}, "reversal": {"class": "reversal.Reversal"}}
    set_params(directory, models=models, backtest={"start": "2016-01-01"})
    run_stages(directory)
    stages.run_stages(create_context(directory=directory), ["compare"])
    return directory


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve_and_blocks_have_a_language(page):
    assert all(language for language, _ in list_blocks(page))
    for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if heading:
            titles = re.findall(r"^#+ (.+)", target.read_text(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], (
                file
            )


def test_every_import_in_the_manual_resolves():
    lines = {line for page in PAGES for line in re.findall(r"^from oilcast.*", page.read_text(), re.M)}
    assert "from oilcast.params import ComputeParams, Range, TuneParams" in lines
    for line in lines:
        exec(line, {})


def test_the_model_in_the_manual_is_the_example_file():
    assert (DOCS / "examples" / "reversal.py").read_text().endswith(get_block("models.md", "python"))


@pytest.mark.parametrize("line", ["oilcast forcast", "oilcast data fetsh", "oilcast forecast --markt wti"])
def test_an_unknown_subcommand_or_option_is_detected(line):
    with pytest.raises(KeyError):
        parse_command(line.split())


@pytest.mark.parametrize("words", list_commands(), ids=" ".join)
def test_a_command_parses_and_runs(words, starter_directory, monkeypatch):
    parse_command(words)
    monkeypatch.chdir(starter_directory)
    inputs = [word for previous, word in pairwise(words) if previous != "--out"]
    needs_user_file = any(INPUT_FILE.fullmatch(word) and word != "positions.csv" for word in inputs)
    needs_user_file |= not {"--held", "--currency"}.isdisjoint(words)  # a book's history; an exchange rate
    if words[1] in EXECUTED_COMMANDS and not needs_user_file:
        arguments = [*words[1:], *["--no-track"] * (words[1] == "backtest")]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output


@pytest.mark.parametrize("page_name", ["api.md", "serving.md", "sweeps.md"])
def test_a_python_example_runs(page_name, starter_directory):
    run_command(starter_directory, sys.executable, "-c", get_block(page_name, "python"))


def test_the_request_in_the_manual_is_answered(starter_directory):
    body = re.search(r"/invocations .*?-d '(.*?)'", (DOCS / "serving.md").read_text(), re.S)[1]
    with start_server(starter_directory, "oilcast", "serve") as client:
        response = client.post("/invocations", content=body, headers={"Content-Type": "application/json"})
    assert [row["target"] for row in response.json()["predictions"]][:2] == ["2019-01-07", "2019-01-11"]


def test_the_notebook_runs_without_a_workspace(tmp_path):
    notebook = nbformat.read(DOCS / "examples" / "research.ipynb", as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("application/vnd.plotly.v1+json" in output.get("data", {}) for output in outputs) == 3
    assert any("none moved" in output.get("text", "") for output in outputs)
    assert not list(tmp_path.iterdir())


def test_page_of_commands_is_current():
    assert commands_page.PAGE.read_text() == commands_page.build_page(), "run `make docs`"


def test_site_has_every_page_in_its_navigation_and_search(tmp_path):
    shutil.copy(REPOSITORY / "zensical.toml", tmp_path)
    shutil.copytree(DOCS, source := tmp_path / "build" / "manual" / "docs")
    for path in [*REPOSITORY.glob("*.md"), REPOSITORY / "LICENSE"]:
        shutil.copy(path, source.parent)
    run_command(tmp_path, sys.executable, "-m", "zensical", "build", "--strict")
    home, search_index = (
        (tmp_path / "build" / "site" / name).read_text() for name in ("index.html", "search.json")
    )
    for page in DOCS.rglob("*.md"):
        url = page.relative_to(REPOSITORY).with_suffix(".html").as_posix()
        assert url in home and url in search_index
    assert not re.search(r"<(script|link)[^>]*(src|href)=.https?:", home)
