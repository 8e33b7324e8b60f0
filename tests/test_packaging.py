"""The wheel and the Dockerfile."""

import os
import re
import sys
import zipfile

from workspaces import REPOSITORY, run_command


def test_the_wheel_holds_every_file_of_the_package_and_creates_a_workspace(tmp_path):
    run_command(
        REPOSITORY, sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", str(tmp_path)
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")

    def list_files(directory):
        return {
            file.relative_to(directory)
            for file in directory.rglob("*")
            if file.is_file() and file.suffix != ".pyc"
        }

    assert list_files(tmp_path / "installed" / "oilcast") == list_files(REPOSITORY / "src" / "oilcast")
    script = "from oilcast import api; api.init('desk'); print(api.__file__)"
    result = run_command(tmp_path, sys.executable, "-c", script, env=os.environ | {"PYTHONPATH": "installed"})
    assert result.stdout.startswith(str(tmp_path / "installed"))
    assert '"backtest"' in run_command(tmp_path / "desk", "dvc", "dag", "--mermaid").stdout


def test_the_dockerfile_passes_hadolint_and_its_sources_exist():
    run_command(REPOSITORY, "hadolint", "Dockerfile")
    text, allowed = ((REPOSITORY / name).read_text() for name in ("Dockerfile", ".dockerignore"))
    sources = {
        name for line in re.findall(r"^COPY (?:--\S+ )?(.+) \S+$", text, re.M) for name in line.split()
    }
    assert all(f"!{name}\n" in allowed for name in sources)
    assert all((REPOSITORY / name).exists() for name in sources - {"model"})  # `oilcast export` creates that
    for target in re.split(r"^FROM base AS ", text, flags=re.M)[1:]:
        assert "\nUSER 1000\n" in target
        assert "\nHEALTHCHECK " in target
