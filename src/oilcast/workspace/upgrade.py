"""Upgrade of an older workspace's template files. The user's stages, edits and comments are preserved."""

import itertools
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from oilcast.errors import OilcastError
from oilcast.params import TEMPLATE_DIRECTORY, read_yaml
from oilcast.runtime.files import hash_values, write_atomic
from oilcast.workspace.init import TEMPLATE_FILES

# Each current stage: the released stages that it replaces, and the hash of their unedited definitions.
RELEASED_STAGES = {
    "fingerprint": (("fingerprint",), "a9b3b9e9695270fabfa7"),
    "features": (("validate", "features"), "967ec8a1cc4b2565a32a"),
    "tune": (("tune",), "1f2faa6715a789c09de6"),
    "backtest": (("backtest",), "dc1f08515d357c0fe4cc"),
    "compare": (("diagnose", "compare"), "3d5dbeb9ba3662abfdb4"),
    "promote": (("promote",), "caa67a24495c2b5d05d0"),
    "forecast": (("forecast", "report"), "17778d3f7f3fe360bbf6"),
}
# Commands of release 0.1 that no longer exist, and their replacements.
REMOVED_COMMANDS = {
    re.compile(r"oilcast stage (?:validate|features)\b"): "oilcast stage prepare",
    re.compile(r"oilcast (compare|diagnose|tune)(?: --model \S+)? --save"): r"oilcast stage \1",
}


@dataclass(frozen=True)
class PipelineUpgrade:
    edited_stages: list[str]  # oilcast's stages that the user has changed
    backup: Path | None  # None if dvc.yaml was not modified


def add_missing_patterns(root: Path) -> list[str]:
    """Append the template's lines that git's and DVC's pattern files lack. Returns the changed files."""
    names = []
    for name in (".gitignore", ".gitattributes", ".dvcignore"):
        text = path.read_text("utf-8") if (path := root / name).exists() else ""
        template_lines = (TEMPLATE_DIRECTORY / TEMPLATE_FILES[name]).read_text().splitlines()
        patterns = [line for line in template_lines if line.strip() and not line.startswith("#")]
        if missing := [line for line in patterns if line not in text.splitlines()]:
            write_atomic(path, "\n".join([*text.splitlines(), *missing, ""]))
            names.append(name)
    return names


def reject_outdated_pipeline(path: Path) -> None:
    text = path.read_text("utf-8-sig") if path.exists() else ""
    if commands := [match[0] for pattern in REMOVED_COMMANDS if (match := pattern.search(text))]:
        raise OilcastError(f"dvc.yaml runs `{commands[0]}`, which has been removed. Run `oilcast upgrade`.")


def upgrade_pipeline(path: Path) -> PipelineUpgrade:
    """Replace oilcast's unedited stages in the dvc.yaml at `path` with the template's."""
    template_path = TEMPLATE_DIRECTORY / "stages.yaml"
    stages, template_stages = read_yaml(path).get("stages") or {}, read_yaml(template_path)["stages"]
    upgraded_stages, expected_stages = [], dict(stages)
    edited_stages: list[str] = []
    for name, (released_names, released_hash) in RELEASED_STAGES.items():
        definitions = {key: stages[key] for key in released_names if key in stages}
        if hash_values(definitions) == released_hash:
            upgraded_stages.append(name)
            expected_stages = {key: stage for key, stage in expected_stages.items() if key not in definitions}
            expected_stages[name] = template_stages[name]
        elif definitions != {name: template_stages[name]}:
            edited_stages += definitions
    content = path.read_bytes()
    new_text = _replace_stages(content.decode("utf-8-sig"), template_path.read_text(), upgraded_stages)
    if _parse_stages(new_text) != expected_stages:
        raise OilcastError(
            f"Cannot upgrade {path}: its stages are in YAML flow style or use anchors. "
            f"Copy the stages {', '.join(upgraded_stages)} from {template_path} by hand."
        )
    for pattern, replacement in REMOVED_COMMANDS.items():
        new_text = pattern.sub(replacement, new_text)
    if _parse_stages(new_text) == stages:
        return PipelineUpgrade(edited_stages, None)
    backups = (path.with_name(f"{path.name}.bak{index or ''}") for index in itertools.count())
    backup = next(candidate for candidate in backups if not candidate.exists())
    write_atomic(backup, content)
    write_atomic(path, new_text)
    return PipelineUpgrade(edited_stages, backup)


def _replace_stages(text: str, template: str, names: list[str]) -> str:
    """Edits lines, because a YAML round trip drops the comments that follow a replaced node."""
    lines, template_lines = text.splitlines(), template.splitlines()
    line_ranges, template_ranges = _locate_stages(lines), _locate_stages(template_lines)
    removed_names = [released_name for name in names for released_name in RELEASED_STAGES[name][0]]
    for name in sorted(removed_names, key=lambda name: -line_ranges[name].start):
        start, stop = line_ranges[name].start, line_ranges[name].stop
        if name in names:
            indentation = lines[start].removesuffix(lines[start].lstrip())
            definition = textwrap.dedent("\n".join(template_lines[template_ranges[name]]))
            lines[start:stop] = textwrap.indent(definition, indentation).splitlines()
        else:
            del lines[start if lines[start - 1].strip() else start - 1 : stop]
    return "\n".join(lines) + "\n"


def _locate_stages(lines: list[str]) -> dict[str, slice]:
    """Each stage's lines, without the blank lines and comments that follow it."""
    document = YAML().load("\n".join(lines))
    starts = {name: position[0] for name, position in document["stages"].lc.data.items()}
    boundaries = [*starts.values(), *(position[0] for position in document.lc.data.values()), len(lines)]
    line_ranges = {}
    for name, start in starts.items():
        stop = min(boundary for boundary in boundaries if boundary > start)
        while lines[stop - 1].strip()[:1] in ("", "#"):
            stop -= 1
        line_ranges[name] = slice(start, stop)
    return line_ranges


def _parse_stages(text: str) -> Any:
    try:
        return YAML(typ="safe").load(text)["stages"]
    except YAMLError, KeyError, TypeError:
        return None
