"""Search spaces: their grids, their size and their members."""

import math
from typing import Any

import numpy as np

from oilcast.backtesting.sweeps import Settings
from oilcast.params.tuning import Range, Space

type Dimension = Range | list[Any]

GRID_POINT_COUNT = 5
MIN_REAL_VALUE_COUNT = 1000  # round_value leaves at least this many distinct values in a range


def is_integer_range(dimension: Range) -> bool:
    return isinstance(dimension.low, int) and isinstance(dimension.high, int)


def list_grid_points(dimension: Dimension) -> list[Any]:
    """Return a list's distinct choices, or evenly spaced values of a range including both bounds."""
    if isinstance(dimension, list):
        return [value for index, value in enumerate(dimension) if value not in dimension[:index]]
    values = (np.geomspace if dimension.log else np.linspace)(dimension.low, dimension.high, GRID_POINT_COUNT)
    return sorted({round_value(value, dimension) for value in values})


def round_value(value: float, dimension: Range) -> float:
    """Round to a resolution far below the range's width, so that the printed value is the one evaluated."""
    if is_integer_range(dimension):
        return round(value)
    width = dimension.high - dimension.low
    scale = min(value, width) if dimension.log else width
    value = round(float(value), 3 - math.floor(math.log10(scale)))
    return float(min(max(value, dimension.low), dimension.high))


def count_points(space: Space) -> int:
    return math.prod(_count_values(dimension) for dimension in space.values())


def is_in_space(settings: Settings, space: Space) -> bool:
    return all(_is_in_dimension(settings[name], dimension) for name, dimension in space.items())


def _count_values(dimension: Dimension) -> int:
    if isinstance(dimension, list):
        return len(dimension)
    return int(dimension.high - dimension.low) + 1 if is_integer_range(dimension) else MIN_REAL_VALUE_COUNT


def _is_in_dimension(value: Any, dimension: Dimension) -> bool:
    if isinstance(dimension, list):
        return value in dimension
    is_in_bounds = isinstance(value, int | float) and dimension.low <= value <= dimension.high
    return is_in_bounds and (not is_integer_range(dimension) or value == int(value))
