"""Runs a tutorial's shell blocks in one shell. As a script, it rewrites the outputs that the pages show.

An output is a `text` block directly after an `sh` block. One that ends in "..." shows only its first lines.
"""

import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

REPOSITORY = Path(__file__).parents[1]
PAGES = sorted((REPOSITORY / "docs" / "tutorials").glob("*.md"))
STEP = re.compile(
    r"^```sh\n(?P<commands>(?:(?!```).*\n)*)```\n(?:\n```text\n(?P<output>(?:(?!```).*\n)*)```\n)?", re.M
)
SEPARATOR = "--- end of step ---"
ELLIPSIS = "...\n"
DOCUMENTED_PORT = "8765"


def run_tutorial(text: str, directory: Path) -> list[tuple[re.Match[str], str]]:
    """Each step that shows an output, with the output that it gave."""
    steps = list(STEP.finditer(text))
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = str(server.getsockname()[1])
    script = "".join(f"{step['commands']}echo '{SEPARATOR}'\n" for step in steps).replace(
        DOCUMENTED_PORT, port
    )
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": search_path, "OILCAST": str(REPOSITORY), "PYTHONUNBUFFERED": "1"}
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            ["bash", "-ec", script], cwd=directory, env=environment, stdout=log, stderr=log, process_group=0
        )
        try:
            exit_code = process.wait()
        finally:
            with suppress(ProcessLookupError):  # a server that a failed step left running
                os.killpg(process.pid, signal.SIGKILL)
        log.seek(0)
        output = log.read().replace(f":{port}", f":{DOCUMENTED_PORT}").replace(str(directory.resolve()), "~")
    if exit_code:
        raise RuntimeError(f"The tutorial exited with code {exit_code}:\n{output}")
    outputs = zip(steps, output.split(f"{SEPARATOR}\n")[:-1], strict=True)
    return [
        (step, _truncate_output(actual, step["output"]))
        for step, actual in outputs
        if step["output"] is not None
    ]


def _truncate_output(actual: str, shown: str) -> str:
    lines = [f"{line}\n" for line in actual.splitlines()]
    return "".join([*lines[: shown.count("\n") - 1], ELLIPSIS] if shown.endswith(ELLIPSIS) else lines)


def update_page(page: Path) -> None:
    text = page.read_text()
    with tempfile.TemporaryDirectory() as directory:
        for step, output in reversed(run_tutorial(text, Path(directory))):
            text = text[: step.start("output")] + output + text[step.end("output") :]
    page.write_text(text)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or PAGES):
        update_page(path)
