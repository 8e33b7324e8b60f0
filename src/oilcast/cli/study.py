"""`oilcast study`"""

import textwrap
from typing import Annotated

import typer

from oilcast.runtime.console import print_note

app = typer.Typer()


@app.command()
def study(
    name: Annotated[str, typer.Argument(description="bayesian-dl, ml-comparison or student-lstm.")],
) -> None:
    """Reproduce a published study under the protocol in pipelines/NAME/params.yaml."""
    from oilcast.api import run_study

    output = run_study(name)
    for claim in output.claims:
        print(f"{claim.verdict}: {claim.text}")
        print(textwrap.fill(claim.evidence, 100, initial_indent="  ", subsequent_indent="  "))
    print_note(f"Wrote results.csv and report.html in {output.output_directory}")
