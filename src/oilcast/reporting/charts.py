"""Charts as Plotly specifications. Plotly itself is imported only for a notebook's figure."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

type Color = int | Literal["ink", "muted", "alarm"]

PALETTE = ("#1785b5", "#e08a1e", "#2a9d78", "#a565c9", "#d6607f", "#9a8a4a")
# charts.js replaces the ink colour in dark mode.
NAMED_COLORS = {"ink": "#1b2430", "muted": "#8b95a3", "alarm": "#d9480f"}
MAX_UNIT_TICKS = 10  # Plotly would give so few epochs or trials fractional ticks
GRID_COLOR = "rgba(139,149,163,0.22)"


@dataclass(frozen=True)
class Line:
    x: Any
    y: Any
    label: str = ""
    color: Color = 0
    width: float = 2
    dashed: bool = False

    def build_traces(self, value_format: str) -> list[dict[str, Any]]:
        line = {
            "color": _get_color(self.color),
            "width": self.width,
            "dash": "dash" if self.dashed else "solid",
        }
        return [_build_trace(self.x, self.y, self.label) | {"mode": "lines", "line": line}]


@dataclass(frozen=True)
class Points:
    x: Any
    y: Any
    label: str = ""
    color: Color = 0
    size: float = 7

    def build_traces(self, value_format: str) -> list[dict[str, Any]]:
        marker = {"color": _get_color(self.color), "size": self.size}
        return [_build_trace(self.x, self.y, self.label) | {"mode": "markers", "marker": marker}]


@dataclass(frozen=True)
class Bars:
    """`x` holds the categories, also if the bars are horizontal."""

    x: Any
    y: Any
    label: str = ""
    color: Color = 0
    horizontal: bool = False

    def build_traces(self, value_format: str) -> list[dict[str, Any]]:
        trace = _build_trace(self.x, self.y, self.label)
        trace |= {"type": "bar", "marker": {"color": _get_color(self.color)}}
        horizontal = {"x": trace["y"], "y": trace["x"], "orientation": "h", "hoverinfo": "x+y"}
        return [trace | horizontal if self.horizontal else trace]


@dataclass(frozen=True)
class Band:
    """Translucent, so that nested bands darken towards the centre."""

    x: Any
    lower: Any
    upper: Any
    label: str = ""
    color: Color = 0
    opacity: float = 0.17

    def build_traces(self, value_format: str) -> list[dict[str, Any]]:
        red, green, blue = bytes.fromhex(_get_color(self.color)[1:])
        style = {"mode": "lines", "line": {"width": 0}, "legendgroup": html.escape(self.label)}
        lower = _build_trace(self.x, self.lower, "") | style | {"meta": f"{self.label} lower".strip()}
        upper = _build_trace(self.x, self.upper, self.label) | style
        upper |= {
            "meta": f"{self.label} upper".strip(),
            "fill": "tonexty",
            "fillcolor": f"rgba({red},{green},{blue},{self.opacity})",
            "customdata": lower["y"],
            "hovertemplate": f"%{{customdata:{value_format}}} to %{{y:{value_format}}}",
        }
        return [lower | {"hoverinfo": "skip"}, upper]


type Trace = Line | Points | Bars | Band


@dataclass(frozen=True)
class Chart:
    """The formats are d3-format specifiers, such as `.0%`, for the tick labels and the hover labels."""

    title: str
    traces: Sequence[Trace]
    caption: str = ""
    x_label: str = ""
    y_label: str = ""  # names the unit
    x_format: str = ""
    y_format: str = ""
    categories: Sequence[str] = ()  # in order, such as months, of which only some are labelled
    is_stacked: bool = False
    download: pd.DataFrame | None = None  # by default, the traces

    @property
    def is_zoomable(self) -> bool:
        return all(np.asarray(trace.x).dtype.kind not in "OU" for trace in self.traces)

    def build_specification(self) -> dict[str, Any]:
        """Plotly's `data` and `layout`, as JSON values."""
        value_format = ".2%" if self.y_format.endswith("%") else self.y_format or ",.5~r"
        data = [item for trace in self.traces for item in trace.build_traces(value_format)]
        x_axis = _build_axis(self.x_label, self.x_format, self.x_format) | {"showgrid": False}
        y_axis = _build_axis(self.y_label, self.y_format, value_format)
        x_kind = np.asarray(self.traces[0].x).dtype.kind if self.traces else "f"
        if x_kind == "M":
            x_axis |= {"type": "date", "hoverformat": "%a %Y-%m-%d"}
        elif x_kind in "OU":
            x_axis["type"] = "category"
            if self.categories:
                x_axis |= {"categoryarray": _to_json_values(self.categories), "tickangle": 0, "nticks": 5}
        elif x_kind == "i" and len(self.traces[0].x) <= MAX_UNIT_TICKS:
            x_axis["dtick"] = 1
        is_horizontal = any(isinstance(trace, Bars) and trace.horizontal for trace in self.traces)
        if is_horizontal:
            x_axis, y_axis = y_axis, x_axis | {"autorange": "reversed"}
        is_scatter = x_kind == "f" and any(isinstance(trace, Points) for trace in self.traces)
        layout = {
            "xaxis": x_axis,
            "yaxis": y_axis,
            "hovermode": "closest" if is_horizontal or is_scatter else "x unified",
            "barmode": "relative" if self.is_stacked else "group",
            "hoverlabel": {"namelength": -1},
            "showlegend": any(trace.label for trace in self.traces),
            "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
            "margin": {"l": 10, "r": 10, "t": 10, "b": 10},
        }
        return {"data": data, "layout": layout}

    def to_figure(self) -> Figure:
        from plotly.graph_objects import Figure

        title = {"text": html.escape(self.title, quote=False)}
        return Figure(self.build_specification()).update_layout(
            title=title, template="plotly_white", margin_t=90
        )


def _build_trace(x: Any, y: Any, label: str) -> dict[str, Any]:
    """Plotly parses tags in a `name`, so that is escaped. `meta` is the plain header of the CSV download."""
    return {
        "type": "scatter",
        "x": _to_json_values(x),
        "y": _to_json_values(y),
        "name": html.escape(label, quote=False),
        "meta": label,
        "showlegend": bool(label),
    }


def _build_axis(label: str, tick_format: str, hover_format: str) -> dict[str, Any]:
    return {
        "title": {"text": html.escape(label, quote=False), "standoff": 6, "font": {"size": 12}}
        if label
        else {},
        "ticklabelstandoff": 4,
        # Ticks drop trailing zeros, and gain decimals on zoom where a format would repeat a label.
        "tickformat": ".2~%" if tick_format.endswith("%") else "",
        "hoverformat": hover_format,
        "gridcolor": GRID_COLOR,
        "zerolinecolor": GRID_COLOR,
        "automargin": True,
    }


def _get_color(color: Color) -> str:
    return NAMED_COLORS[color] if isinstance(color, str) else PALETTE[color % len(PALETTE)]


def _to_json_values(values: Any) -> list[Any]:
    """ISO dates, escaped text, or numbers with seven significant digits and null if not finite."""
    values = np.asarray(values)
    if values.dtype.kind == "M":
        return values.astype("datetime64[D]").astype(str).tolist()
    if values.dtype.kind in "OU" and all(isinstance(value, str) for value in values):
        return [html.escape(value, quote=False) for value in values.tolist()]
    numbers = values.astype(float)
    return [
        float(f"{value:.7g}") if is_finite else None
        for value, is_finite in zip(numbers.tolist(), np.isfinite(numbers).tolist(), strict=True)
    ]
