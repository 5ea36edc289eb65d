"""Generated tables for the demo and the benchmarks: noisy and nonlinear, so trees grow deep."""

import numpy as np
from joblib import cpu_count

from gputree.kernels.cpu.threads import Threads

_CHUNK_CELLS = 1 << 20  # each chunk has its own random stream, so threads cannot change the table
_DRAW_VISITS = 10  # what drawing a cell costs, in visits to a binned one
_MOST_INFORMATIVE = 32
_PILOT_ROWS = 1 << 15
_NOISE = 0.7  # its standard deviation, as a share of the signal's


def make_table(
    n_rows: int, n_features: int, n_classes: int | None = 2, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """A C-ordered float32 table of normal features, and a target that up to 32 of them decide.

    The target is int32 labels of about equally common classes, or float64 values for
    `n_classes=None`. With the same other arguments, a longer table begins with a shorter one.
    """
    if n_rows < 1 or n_features < 1:
        raise ValueError(f"A table needs a row and a feature; got {n_rows} x {n_features}.")
    if n_classes is not None and n_classes < 2:
        raise ValueError(f"n_classes must be at least 2, or None for regression; got {n_classes}.")

    rng = np.random.default_rng([seed, 0])
    informative = rng.permutation(n_features)[:_MOST_INFORMATIVE]
    pilot = _signal(rng.standard_normal((len(informative), _PILOT_ROWS), np.float32))
    # Narrow classes would drown in the noise that suits two.
    noise = _NOISE * pilot.std() * np.sqrt(2 / (n_classes or 2))
    pilot += noise * rng.standard_normal(_PILOT_ROWS)
    cuts = np.quantile(pilot, np.linspace(0, 1, (n_classes or 1) + 1)[1:-1])

    X = np.empty((n_rows, n_features), np.float32)
    y = np.empty(n_rows, np.float64 if n_classes is None else np.int32)
    step = max(1, _CHUNK_CELLS // n_features)

    def fill(start: int) -> None:
        rows = X[start : start + step]
        np.random.default_rng([seed, 1, start]).standard_normal(dtype=np.float32, out=rows)
        score = _signal(rows.T[informative])
        score += noise * np.random.default_rng([seed, 2, start]).standard_normal(len(rows))
        y[start : start + step] = score if n_classes is None else np.searchsorted(cuts, score)

    threads = Threads(cpu_count())
    with threads.running():
        threads.each(fill, range(0, n_rows, step), _DRAW_VISITS * X.size)
    return X, y


def _signal(features: np.ndarray) -> np.ndarray:
    """A sum of slopes, folds, products and steps of (features, rows), with fading weights."""
    total = np.zeros(features.shape[1])
    for index, feature in enumerate(features):
        previous = features[index - 1]
        match index % 4:
            case 0:
                term = feature
            case 1:
                term = 1.5 * np.abs(feature)
            case 2:
                term = feature * previous
            case _:
                term = np.where(previous > 0, feature, -0.5 * feature)
        total += term * (index + 2) ** -0.6
    return total
