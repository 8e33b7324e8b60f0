"""Writes docs/commands.md from the command line's own definitions."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer

from oilcast.cli.main import app

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
INTRODUCTION = "`make docs` generates this page from the code. `oilcast COMMAND --help` prints the same."


def iter_commands(command: Any, name: str) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from iter_commands(subcommand, f"{name} {word}")


def format_row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.replace("|", r"\|").split()) for cell in cells) + " |"


def format_parameter(parameter: Any) -> str:
    is_option = parameter.param_type_name == "option"
    name = " / ".join([*parameter.opts, *parameter.secondary_opts]) if is_option else parameter.name.upper()
    text = parameter.help or ""
    annotation = parameter.type_descriptor.annotation
    if get_origin(annotation) is Literal and (choices := get_args(annotation)):
        text += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
    elif is_option and parameter.metavar:
        name += f" {parameter.metavar}"
    default = "" if parameter.default is None or parameter.default is False else f"`{parameter.default}`"
    return format_row(f"`{name}`", text, "required" if parameter.required else default)


def build_page() -> str:
    commands = dict(iter_commands(typer.main.get_command(app), "oilcast"))
    lines = ["# Commands", "", INTRODUCTION, "", "| command | does |", "|---|---|"]
    for name, command in commands.items():
        lines.append(format_row(f"[`{name}`](#{name.replace(' ', '-')})", command.help.split("\n\n")[0]))
    for name, command in commands.items():
        lines += ["", f"## {name}", "", command.help]
        if rows := [format_parameter(parameter) for parameter in command.params if not parameter.hidden]:
            lines += ["", "| parameter | meaning | default |", "|---|---|---|", *rows]
    return "\n".join([*lines, ""])


if __name__ == "__main__":
    PAGE.write_text(build_page())
