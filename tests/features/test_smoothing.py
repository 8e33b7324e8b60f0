"""The exponentially weighted sums and means against pandas and against their recursion."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oilcast.features.smoothing import compute_decayed_products, compute_decayed_sum, compute_ewma

HALF_LIVES = st.sampled_from([0.7, 2, 60, 500])


def draw_values(seed, row_count, missing_fraction):
    generator = np.random.default_rng(seed)
    return np.where(generator.random(row_count) < missing_fraction, np.nan, generator.normal(size=row_count))


def apply_recursion(values, half_life):
    sums = np.nan_to_num(values)
    for row in range(1, sums.shape[-1]):
        sums[..., row] += 0.5 ** (1 / half_life) * sums[..., row - 1]
    return sums


@given(
    st.integers(0, 99), st.integers(1, 2500), st.sampled_from([0, 0.3, 0.999, 1]), HALF_LIVES, st.floats(0, 1)
)
def test_any_first_row_gives_the_rows_of_the_full_series(seed, row_count, missing_fraction, half_life, start):
    values, first_row = draw_values(seed, row_count, missing_fraction), int(start * (row_count - 1))
    means = pd.Series(values).ewm(halflife=half_life, ignore_na=True).mean()
    np.testing.assert_allclose(compute_ewma(values, half_life, first_row), means[first_row:], atol=1e-12)
    sums = apply_recursion(values, half_life)[first_row:]
    np.testing.assert_allclose(compute_decayed_sum(values, half_life, first_row), sums, atol=1e-11)


@pytest.mark.parametrize("first_row", [0, 1, 1199])
def test_products_match_the_recursion(first_row):
    left, right = (draw_values(count, count * 1200, 0).reshape(count, -1) for count in (3, 2))
    expected = apply_recursion(left[:, None] * right, 2)[..., first_row:]
    np.testing.assert_allclose(compute_decayed_products(left, right, 2, first_row), expected, atol=1e-12)


@given(st.integers(1, 1999), HALF_LIVES)
def test_later_rows_change_no_bit(row_count, half_life):
    values = 1e30 * draw_values(0, 2000, 0.1)
    np.testing.assert_array_equal(
        compute_ewma(values[:row_count], half_life), compute_ewma(values, half_life)[:row_count]
    )
