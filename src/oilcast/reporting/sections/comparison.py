"""A book's result as tiles and tables, beside the same result before a trade or a scenario."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from oilcast.reporting.charts import Chart, Trace
from oilcast.reporting.page import Block, Notes, Section, Tile
from oilcast.reporting.tables import format_rounded
from oilcast.results import Column, Result, Table

AMOUNT_FORMAT = ",.0f"

type Frames = Mapping[str, pd.DataFrame]


class ResultComparison:
    """Without `before`, it shows `result` alone. `remarks` are added to the result's warnings."""

    def __init__(self, result: Result, before: Result | None = None, remarks: Sequence[str] = ()) -> None:
        self.result, self.remarks = result, remarks
        self.currency = result.inputs.currency.upper()
        self.tables = {table.name: table for table in result.describe_tables()}
        self.frames: Frames = {name: table.rows for name, table in self.tables.items()}
        self.before_frames: Frames = before.tables if before else {}
        self._used_names: set[str] = set()

    def build_tile(
        self, label: str, select_figure: Callable[[Frames], float], remark: str = "", unit: str = ""
    ) -> Tile:
        figure = select_figure(self.frames)
        before = describe_change(select_figure(self.before_frames), figure) if self.before_frames else ""
        text = format_rounded(figure) if pd.notna(figure) else "none"
        return Tile(label, text, unit or self.currency, remark, before)

    def build_total_tile(self, label: str, table: str, column: str, remark: str = "", unit: str = "") -> Tile:
        """The figure in the last row, which is the total."""
        return self.build_tile(label, lambda frames: frames[table][column].iloc[-1], remark, unit)

    def build_chart(self, title: str, traces: Sequence[Trace], **options: Any) -> Chart:
        """A chart of amounts in the result's currency."""
        return Chart(title, traces, y_label=self.currency, y_format=AMOUNT_FORMAT, **options)

    def build_table(
        self, name: str, keys: Sequence[str] = (), measures: Sequence[str] = (), *, collapsed: bool = False
    ) -> list[Table]:
        """None or one. Each of `measures` gets columns before, after and change; `keys` match the rows."""
        self._used_names.add(name)
        table = self.tables.get(name)
        if table is None or table.rows.empty or not table.columns:
            return []
        if measures and name in self.before_frames:
            table = _compare_rows(table, self.before_frames[name], list(keys), measures)
        has_money = any(column.kind == "money" for column in table.columns)
        return [replace(table, collapsed=collapsed, unit=table.unit or (self.currency if has_money else ""))]

    def build_section(self, rows: Sequence[Sequence[Block]]) -> Section:
        """Warnings come first. Tables that are not in `rows` follow, collapsed."""
        names = [name for name in self.tables if name not in self._used_names]
        others = [table for name in names for table in self.build_table(name, collapsed=True)]
        notes = list(dict.fromkeys(self.result.notes))
        warnings = [note for note in notes if note.severity == "warning"]
        remarks = [note for note in notes if note not in warnings]
        first_row = [Notes([*self.remarks, *warnings])] if self.remarks or warnings else []
        last_row = [Notes([], remarks)] if remarks else []
        return Section("", [first_row, *rows, others, last_row], inputs=str(self.result.inputs))


def describe_change(before: float, after: float) -> str:
    if pd.isna(after - before):
        return ""
    change = format_rounded(after - before)
    sign = "+" if after > before else ""
    return "unchanged" if change == "0" else f"before {format_rounded(before)} ({sign}{change})"


def _compare_rows(table: Table, before: pd.DataFrame, keys: list[str], measures: Sequence[str]) -> Table:
    def index_rows(rows: pd.DataFrame) -> pd.DataFrame:
        """Positions may share a name."""
        return rows.set_index([*keys, rows.groupby(keys, dropna=False).cumcount()])

    matches = index_rows(before).reindex(index_rows(table.rows).index)
    rows, columns = table.rows.copy(), []
    for column in table.columns:
        name, label, kind = column
        if name.endswith("_change"):  # a shift's own effect, which the comparison includes
            continue
        if name not in measures or name not in before:
            columns.append(column)
            continue
        rows[f"{name}_before"] = matches[name].to_numpy()
        rows[f"{name}_difference"] = rows[name] - rows[f"{name}_before"]
        columns += [
            Column(f"{name}_before", f"{label}\nbefore", kind),
            Column(name, f"{label}\nafter", kind),
            Column(f"{name}_difference", "change", "gain" if kind == "percent" else kind),
        ]
    return replace(table, rows=rows, columns=columns)
