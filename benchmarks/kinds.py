"""Generated tables on which bins, groups or text could cost accuracy.

Each function gives a table as a user would have it, the same as numbers, and the target.
"""

import numpy as np
import pandas as pd


def _as_text(prefix, codes):
    return np.strings.add(prefix, np.strings.zfill(codes.astype(str), 4))


def _along_a_counter(rng, n, signal):
    X = rng.random((n, 6))
    X[:, 0] = order = rng.permutation(n)
    return None, X, signal[order] / signal.std() + X[:, 1] + 0.2 * rng.normal(size=n)


def wandering(rng, n):
    return _along_a_counter(rng, n, np.convolve(rng.normal(size=n + 199), np.ones(200), "valid"))


def cycles(rng, n):
    return _along_a_counter(rng, n, np.sin(np.arange(n) / n * 2 * np.pi * 104))


def towns(rng, n):
    town, offset = rng.integers(600, size=n), rng.normal(size=(n, 2))
    X = np.c_[10 * rng.random((600, 2))[town] + 0.003 * offset, rng.random((n, 3))]
    level, east = rng.normal(size=(2, 600))[:, town]
    return None, X, level + east * (offset[:, 0] > 0) + X[:, 2] + 0.2 * rng.normal(size=n)


def stores_and_flag(rng, n):
    store, flag = rng.integers(2000, size=n), rng.integers(2, size=n)
    y = rng.choice([-1, 1], 2000)[store] * (2 * flag - 1) + 0.3 * rng.normal(size=n)
    return pd.DataFrame({"store": _as_text("s", store), "flag": flag}), np.c_[store, flag], y


def stores_and_weekday(rng, n):
    store, day = rng.integers(1115, size=n), rng.integers(7, size=n)
    y = rng.normal(size=1115)[store] + 0.7 * rng.normal(size=(1115, 7))[store, day]
    frame = pd.DataFrame({"store": pd.Categorical(store), "day": day})
    return frame, np.c_[store, day], y + 0.3 * rng.normal(size=n)


def look_up(rng, n):
    product = rng.integers(1000, size=n)
    labels = rng.integers(500, size=1000)[product]
    return pd.DataFrame({"product": _as_text("p", product)}), product[:, None], labels


def numbers_as_text(rng, n):
    x = rng.uniform(0, 100, n).round(3)
    return pd.DataFrame({"x": x.astype(str)}), x[:, None], (x > 50).astype(int)


def dates_as_text(rng, n):
    seconds = rng.integers(365 * 86_400, size=n)
    dates = pd.Timestamp("2021-01-01") + pd.to_timedelta(seconds, "s")
    return pd.DataFrame({"when": dates.astype(str)}), seconds[:, None], (seconds > 1e7).astype(int)


KINDS = {
    "a signal that wanders along a counter": (wandering, 200_000),
    "104 cycles along a counter": (cycles, 200_000),
    "coordinates in 600 tight towns": (towns, 200_000),
    "2,000 stores and a flag": (stores_and_flag, 200_000),
    "1,115 stores and a weekday": (stores_and_weekday, 200_000),
    "1,000 products, each with one of 500 labels": (look_up, 30_000),
    "numbers as text": (numbers_as_text, 3000),
    "dates as text": (dates_as_text, 3000),
}
