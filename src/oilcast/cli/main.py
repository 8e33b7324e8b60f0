"""The `oilcast` command. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import os
import sys

import typer

from oilcast.cli import backtest, book, daily, data, evaluate, forecast, registry, serve, tune, workspace
from oilcast.errors import OilcastError
from oilcast.runtime.console import mask_credentials, print_note
from oilcast.runtime.files import describe_os_error

app = typer.Typer(
    description="Forecast oil prices, value and hedge a book, and show which model deserves production.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command_group in (workspace, forecast, book, backtest, tune, evaluate, registry, daily, serve):
    app.add_typer(command_group.app)
app.add_typer(data.app, name="data")

STORE_LIBRARIES = ("mlflow", "sqlalchemy", "sqlite3", "alembic", "botocore", "boto3")


def main() -> None:
    # Work is spread over processes, and the matrices are too small to gain from threads.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    # Imports make many lasting objects. Collecting among them, and again at exit, adds a fifth to their time.
    gc.set_threshold(50_000)
    atexit.register(_freeze_objects)
    try:
        app()
    except OilcastError as error:
        _exit_with_error(str(error))
    except OSError as error:
        _exit_with_error(describe_os_error(error))
    except Exception as error:
        if type(error).__module__.partition(".")[0] not in STORE_LIBRARIES:
            raise
        cause = str(error).partition("\n")[0]
        _exit_with_error(f"The MLflow store failed. Check its disk or its server, and run again.\n{cause}")


def _freeze_objects() -> None:
    if "triton" not in sys.modules:  # it reports frozen objects as leaks
        gc.freeze()


def _exit_with_error(message: str) -> None:
    print_note(f"Error: {mask_credentials(message)}")
    sys.exit(1)
