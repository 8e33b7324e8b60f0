"""The example positions.csv, whose months and strikes are those of the starter data."""

import csv
import datetime as dt
import io

from oilcast.params import TEMPLATE_DIRECTORY
from oilcast.runtime.console import print_note
from oilcast.runtime.files import write_atomic
from oilcast.workspace.paths import Workspace

FILE_NAME = "positions.csv"
EXAMPLE_MARKET = "wti"
STARTER_DATE, STARTER_PRICE = dt.date(2019, 1, 3), 46.92  # the last row of the starter's WTI


def shift_example_positions(workspace: Workspace, last_date: dt.date, last_price: float) -> None:
    """Shift the example's months and scale its prices to WTI's last price, unless the user has edited it."""
    path, template = workspace.root / FILE_NAME, (TEMPLATE_DIRECTORY / FILE_NAME).read_bytes()
    month_count = 12 * (last_date.year - STARTER_DATE.year) + last_date.month - STARTER_DATE.month
    if month_count <= 0 or last_price <= 0 or not path.is_file() or path.read_bytes() != template:
        return
    rows = list(csv.DictReader(template.decode().splitlines()))
    for row in rows:
        row |= {key: _add_months(row[key], month_count) for key in ("start", "end") if row[key]}
        row |= {
            key: f"{float(row[key]) * last_price / STARTER_PRICE:.1f}"
            for key in ("strike", "premium")
            if row[key]
        }
    writer = csv.DictWriter(text := io.StringIO(), rows[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_atomic(path, text.getvalue())
    print_note(
        f"{FILE_NAME} was the unedited example. Its months and strikes now follow {last_date}'s price."
    )


def _add_months(month: str, month_count: int) -> str:
    year_count, month_index = divmod(int(month[5:]) - 1 + month_count, 12)
    return f"{int(month[:4]) + year_count}-{month_index + 1:02}"
