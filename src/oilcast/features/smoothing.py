"""Exponentially weighted sums and means along the last axis.

Each function returns the rows from `first_row` on. Earlier rows enter through one dot product, so a live
forecast does not pay for a recursion over decades.
"""

import math
from functools import cache

import numpy as np

MEMORY_HALF_LIVES = 64  # an older value's weight is below the rounding error
BLOCK_HALF_LIVES, MAX_BLOCK_ROWS = 512, 16_384  # so that the weights within a block do not overflow


def compute_ewma(values: np.ndarray, half_life: float, first_row: int = 0) -> np.ndarray:
    """The exponentially weighted moving average of a vector, skipping NaN."""
    is_known = np.isfinite(values)
    earlier_count = int(np.count_nonzero(is_known[:first_row]))
    start = max(earlier_count - 1, 0)
    known_values = values if is_known.all() else values[is_known]
    growth, counts = _get_growth(half_life), earlier_count + is_known[first_row:].cumsum()
    sums = np.append(_sum_finite_values(known_values, half_life, start), np.nan)[counts - 1 - start]
    return sums * (1 - 1 / growth[1]) / (1 - 1 / growth.take(counts, mode="clip"))


def compute_decayed_sum(values: np.ndarray, half_life: float, first_row: int = 0) -> np.ndarray:
    """NaN counts as zero."""
    return _sum_finite_values(np.where(np.isnan(values), 0.0, values), half_life, first_row)


def compute_decayed_products(
    left: np.ndarray, right: np.ndarray, half_life: float, first_row: int = 0
) -> np.ndarray:
    """The decayed sum of `left[i] * right[j]`, with the axes i, j and row. The values must be finite."""
    rows, weights = _get_memory(half_life, first_row)
    products = left[:, None, first_row:] * right[:, first_row:]
    return _accumulate_blocks(products, half_life, (left[:, rows] * weights) @ right[:, rows].T)


def _sum_finite_values(values: np.ndarray, half_life: float, first_row: int) -> np.ndarray:
    rows, weights = _get_memory(half_life, first_row)
    return _accumulate_blocks(values[..., first_row:], half_life, values[..., rows] @ weights)


@cache
def _get_growth(half_life: float) -> np.ndarray:
    """The weight of each row relative to the first, for a block and for the memory."""
    row_count = max(_count_block_rows(half_life), math.ceil(MEMORY_HALF_LIVES * half_life))
    return (2 ** (1 / half_life)) ** np.arange(row_count + 1)


def _count_block_rows(half_life: float) -> int:
    return min(math.ceil(BLOCK_HALF_LIVES * half_life), MAX_BLOCK_ROWS)


def _get_memory(half_life: float, first_row: int) -> tuple[slice, np.ndarray]:
    """The earlier rows that still count at `first_row`, and their weights there."""
    growth, row_count = _get_growth(half_life), min(first_row, math.ceil(MEMORY_HALF_LIVES * half_life))
    return slice(first_row - row_count, first_row), growth[:row_count] / growth[row_count]


def _accumulate_blocks(values: np.ndarray, half_life: float, carry: np.ndarray) -> np.ndarray:
    """The recursion as cumulative sums. `carry` is the earlier rows' part of the first sum."""
    growth, block_length, sums = _get_growth(half_life), _count_block_rows(half_life), np.empty(values.shape)
    for start in range(0, values.shape[-1], block_length):
        block = values[..., start : start + block_length]
        weights = growth[: block.shape[-1]]
        totals = (carry[..., None] + (block * weights).cumsum(axis=-1)) / weights
        sums[..., start : start + block_length], carry = totals, totals[..., -1] / growth[1]
    return sums
