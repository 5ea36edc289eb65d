import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gputree.kernels.columns.grid import cell_of, grid_over, upper_edge
from gputree.kernels.job import MISSING

finite = st.floats(allow_nan=False, allow_infinity=False)


@settings(max_examples=300)
@given(start=finite, gap=finite, ulps=st.integers(0, 50_000))
def test_an_edge_parts_the_values_as_their_cells_do(start, gap, ulps):
    with np.errstate(all="ignore"):
        low, high = sorted([start, start + (ulps * np.spacing(start) if ulps else gap)])
        shares = np.r_[0, 1, np.random.default_rng(0).random(60) ** 4]
        values = np.r_[low * (1 - shares) + high * shares, high * (1 - shares) + low * shares]
    if not np.isfinite([low, high]).all():
        return
    values, grid = np.sort(np.r_[-np.inf, values.clip(low, high), np.inf]), grid_over(low, high)
    cells = np.array([cell_of(grid, value) for value in values])
    assert (np.diff(cells) >= 0).all() and cells[0] == 0 and cells[-1] < MISSING
    for cell in np.unique(cells)[:-1]:
        np.testing.assert_array_equal(values <= upper_edge(grid, cell), cells <= cell)


def test_cells_are_finest_at_the_ends():
    grid = grid_over(0.0, 16_000.0)
    widths = np.bincount([cell_of(grid, value) for value in np.arange(16_001.0)])
    assert (widths[0], widths[-1], widths.max()) == (1, 1, 128)
