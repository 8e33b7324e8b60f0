"""Commands that create a workspace and run its stages."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command("init")
def init_workspace(
    directory: Annotated[Path, typer.Argument(metavar="DIR", description="A new or existing directory.")],
) -> None:
    """Create a workspace with git, DVC, the pipeline and the starter data."""
    from oilcast.api import init
    from oilcast.data.sources.starter import is_starter_file

    workspace = init(directory)
    print(f"Created a workspace in {workspace.root}. Change to it and run `dvc repro`.")
    if all(map(is_starter_file, workspace.data.iterdir())):
        print("The starter data ends in January 2019; `oilcast data fetch` downloads current prices.")


@app.command("upgrade")
def upgrade_workspace() -> None:
    """Bring an older workspace's dvc.yaml and ledger up to date. Your own stages and a backup are kept."""
    from oilcast.api import upgrade

    print(*upgrade(), sep="\n")


@app.command("stage")
def run_stages(
    names: Annotated[
        list[str], typer.Argument(description="Stage names. Model names may follow `backtest`.")
    ],
) -> None:
    """Run stages of the pipeline in one process. `dvc repro` calls this."""
    from oilcast.environment import create_context
    from oilcast.pipeline import stages

    stages.run_stages(create_context(), names)
